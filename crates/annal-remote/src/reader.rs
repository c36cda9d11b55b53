//! A reader: answers from the files of all writers in a bucket, and asks the live ones for the rest.

mod follower;
mod link;
mod lookout;
mod rounds;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::Result;
use std::sync::Arc;
use std::time::Instant;

use annal_store::Store;
use parking_lot::Mutex;

use self::follower::Follower;
use self::lookout::Lookout;
use self::rounds::{Rounds, Trouble, Witness};
use crate::{Bucket, Cache, NodeName};

/// What a [`Reader`] works with.
pub struct ReaderOptions {
    /// Where the writers are.
    pub bucket: Arc<Bucket>,
    /// For their files.
    pub cache: Arc<Cache>,
    /// It will show all their series, and must have none of its own.
    pub store: Store,
    /// The memory for each writer's decoded blocks.
    pub memory_bytes_each: usize,
    /// Reaches the writers.
    pub agent: ureq::Agent,
    /// The `Authorization` header for them.
    pub authorization: Option<String>,
}

struct Followed {
    rounds: Rounds,
    lookout: Arc<Lookout>,
}

type Writers = Mutex<BTreeMap<NodeName, Arc<Followed>>>;

/// Keeps a store in step with the writers for as long as it lives.
pub struct Reader {
    options: Arc<ReaderOptions>,
    listing: Rounds,
    writers: Arc<Writers>,
}

fn find_writers(writers: &Writers, options: &Arc<ReaderOptions>) -> Result<Witness> {
    let names = NodeName::all_in(&options.bucket)?;
    let mut writers = writers.lock();
    writers.retain(|name, _| names.contains(name));
    for name in names {
        if let Entry::Vacant(place) = writers.entry(name.clone()) {
            place.insert(Arc::new(follow(&name, options)?));
        }
    }
    Ok(Witness::Bucket)
}

fn follow(name: &NodeName, options: &Arc<ReaderOptions>) -> Result<Followed> {
    let lookout = Lookout::start(name, options)?;
    let mut follower = Follower::new(name.clone(), options.clone(), lookout.clone());
    Ok(Followed { rounds: Rounds::start(format!("the writer {name}"), move || follower.round())?, lookout })
}

impl Reader {
    /// Returns once each writer that the bucket has now is mounted, or known to be out of reach.
    pub fn start(options: ReaderOptions) -> Result<Self> {
        let (options, writers) = (Arc::new(options), Arc::<Writers>::default());
        find_writers(&writers, &options)?;
        if writers.lock().is_empty() {
            tracing::warn!("{} has no writers, so answers are empty until one starts", options.bucket.url());
        }
        let shared = (writers.clone(), options.clone());
        let listing = Rounds::start("the bucket".to_owned(), move || find_writers(&shared.0, &shared.1))?;
        let reader = Self { options, listing, writers };
        reader.all().iter().for_each(|(_, writer)| writer.rounds.wait_for_first());
        Ok(reader)
    }

    fn all(&self) -> Vec<(NodeName, Arc<Followed>)> {
        self.writers.lock().iter().map(|(name, writer)| (name.clone(), writer.clone())).collect()
    }

    /// Returns once the store shows every write that any writer had acknowledged before the call.
    /// Where that is not sure, it gives warnings. They are in ASCII and name no address, so any client may see them.
    pub async fn catch_up(&self) -> Vec<String> {
        let (now, mut troubles) = (Instant::now(), Vec::new());
        let is_blind = || self.writers.lock().values().any(|it| it.lookout.is_blind());
        let was_blind = is_blind();
        self.writers.lock().values().map(|it| &it.rounds).chain([&self.listing]).for_each(|it| it.ask(now));
        let is_unlisted = self.listing.trouble(now).await.is_some();
        for (name, writer) in self.all() {
            troubles.extend(writer.rounds.trouble(now).await.map(|trouble| match trouble {
                Trouble::Failed => format!("the writer {name} cannot be reached"),
                Trouble::Slow => format!("the writer {name} is still being caught up with"),
            }));
        }
        let is_unsure = is_unlisted || was_blind || is_blind();
        troubles.extend(is_unsure.then(|| "the bucket cannot be asked for new writers".to_owned()));
        troubles.iter().map(|it| format!("{it}, so the answer may lack recent writes and deletes")).collect()
    }

    /// Each writer, and whether the last attempt to follow it failed.
    pub fn writers(&self) -> Vec<(NodeName, bool)> {
        self.all().into_iter().map(|(name, writer)| (name, writer.rounds.has_failed())).collect()
    }

    /// What it was started with.
    pub fn options(&self) -> &ReaderOptions {
        &self.options
    }
}
