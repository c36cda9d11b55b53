//! A reader: answers from the files of all writers in a bucket, and asks the live ones for the rest.

mod follower;
mod link;
mod rounds;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::Result;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use annal_store::Store;
use parking_lot::Mutex;

use self::follower::{Follower, Hints};
use self::rounds::{Rounds, Trouble, Witness};
use crate::{Bucket, Cache, Node, NodeName};

/// A rival asks for longer than this before it takes a name.
const RECORD_INTERVAL: Duration = Duration::from_secs(2);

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

type Writers = Mutex<BTreeMap<NodeName, Arc<Rounds>>>;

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

fn follow(name: &NodeName, options: &Arc<ReaderOptions>) -> Result<Rounds> {
    let hints = Arc::default();
    let (bucket, agent) = (options.bucket.clone(), options.agent.clone());
    let (key, weak) = (name.key(Node::FILE), Arc::downgrade(&hints));
    std::thread::Builder::new().spawn(move || watch_record(&bucket, &agent, &key, &weak))?;
    let mut follower = Follower::new(name.clone(), options.clone(), hints);
    Rounds::start(format!("the writer {name}"), move || follower.round())
}

/// A writer that is cut off from the bucket goes on answering after another process has taken its name, and can start
/// without saying so. This has a thread of its own, so that no read waits for it.
fn watch_record(bucket: &Bucket, agent: &ureq::Agent, key: &str, hints: &Weak<Hints>) {
    let (mut known, mut stopped_at) = (None, None);
    while let Some(hints) = hints.upgrade() {
        if let Ok(Some((json, tag))) = bucket.get_if_changed(key, known.as_deref()) {
            (known, stopped_at) = (tag, Node::decode(&json).ok().filter(|it| !it.is_live).map(|it| it.url));
            hints.has_changed.store(true, Relaxed);
        }
        let probe = |url| agent.get(format!("{url}/-/ready")).config().timeout_global(Some(RECORD_INTERVAL));
        let is_answered = stopped_at.as_ref().is_some_and(|url| probe(url).build().call().is_ok());
        hints.may_be_back.store(is_answered, Relaxed);
        drop(hints);
        std::thread::sleep(RECORD_INTERVAL);
    }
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
        reader.all().iter().for_each(|(_, rounds)| rounds.wait_for_first());
        Ok(reader)
    }

    fn all(&self) -> Vec<(NodeName, Arc<Rounds>)> {
        self.writers.lock().iter().map(|(name, rounds)| (name.clone(), rounds.clone())).collect()
    }

    /// Returns once the store shows every write that any writer had acknowledged before the call.
    /// Where that is not sure, it gives warnings. They are in ASCII and name no address, so any client may see them.
    pub async fn catch_up(&self) -> Vec<String> {
        let (now, mut troubles) = (Instant::now(), Vec::new());
        self.writers.lock().values().map(|it| &**it).chain([&self.listing]).for_each(|it| it.ask(now));
        let is_unlisted = self.listing.trouble(now).await.is_some();
        for (name, rounds) in self.all() {
            troubles.extend(rounds.trouble(now).await.map(|trouble| match trouble {
                Trouble::Failed => format!("the writer {name} cannot be reached"),
                Trouble::Slow => format!("the writer {name} is still being caught up with"),
            }));
        }
        troubles.extend(is_unlisted.then(|| "the bucket cannot be asked for new writers".to_owned()));
        troubles.iter().map(|it| format!("{it}, so the answer may lack recent writes and deletes")).collect()
    }

    /// Each writer, and whether the last attempt to follow it failed.
    pub fn writers(&self) -> Vec<(NodeName, bool)> {
        self.all().into_iter().map(|(name, rounds)| (name, rounds.has_failed())).collect()
    }

    /// What it was started with.
    pub fn options(&self) -> &ReaderOptions {
        &self.options
    }
}
