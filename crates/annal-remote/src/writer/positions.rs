//! The key `positions`, which gives every writer the same tree: a [`Table`], as JSON. It only grows, by conditional puts.

use std::io::{Error, Result};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use annal_store::{Arbiter, LabelTables, Store};
use foldhash::HashSet;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::refusal;
use crate::Bucket;
use crate::node::{self, VERSION};

const KEY: &str = "positions";
/// How long a write with a new label name waits for the bucket.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
struct Table {
    version: u32,
    storage_groups: u32,
    metrics: LabelTables,
}

pub(super) struct Positions {
    bucket: Arc<Bucket>,
    storage_groups: u32,
    /// The table and its ETag, as last seen. It is held through a request.
    known: Mutex<Option<(Table, String)>>,
    /// While this is set, writes do not wait for the bucket.
    is_out_of_reach: AtomicBool,
    has_given_up: AtomicBool,
}

fn read(bucket: &Bucket) -> Result<Option<(Table, String)>> {
    bucket.get(KEY)?.map(|(json, tag)| Ok((node::decode(&json)?, tag))).transpose()
}

/// The storage groups of the bucket's writers, if it has had any.
pub fn storage_groups(bucket: &Bucket) -> Result<Option<u32>> {
    Ok(read(bucket)?.map(|(table, _)| table.storage_groups))
}

impl Positions {
    pub fn share(bucket: Arc<Bucket>, store: &Store) -> Arc<Self> {
        let positions = Arc::new(Self {
            bucket,
            storage_groups: store.storage_groups(),
            known: Mutex::default(),
            is_out_of_reach: false.into(),
            // The last process may have.
            has_given_up: true.into(),
        });
        store.share_label_positions(Arc::new(Impatient(positions.clone())));
        positions
    }

    /// Adds the tables of a store that is new to the bucket, unless one of its paths would have to change.
    pub fn join(&self, store: &Store) -> Result<()> {
        let own = LabelTables::from_iter(store.position_tables().map_err(Error::other)?);
        let check = |table: &Table| {
            let url = self.bucket.url();
            if table.storage_groups != self.storage_groups {
                let (theirs, ours) = (table.storage_groups, self.storage_groups);
                return Err(refusal(format!(
                    "the writers of {url} have {theirs} storage groups, and this store has {ours}"
                )));
            }
            for (metric, ours) in &own {
                if let Some(theirs) =
                    table.metrics.get(metric).filter(|it| it.iter().zip(ours).any(|(a, b)| a != b))
                {
                    return Err(refusal(format!(
                        "this store's paths would change: it orders the labels of {metric:?} as {ours:?}, and the writers \
                         of {url} as {theirs:?}. Start a writer on an empty folder, and copy the data with `annal import`"
                    )));
                }
            }
            Ok(())
        };
        self.extend(&own, check).map(drop)
    }

    /// Places the names that a write could not wait for.
    pub fn catch_up(&self, store: &Store) -> Result<()> {
        if !self.has_given_up.swap(false, Relaxed) {
            return Ok(());
        }
        let place = || {
            let wanted = store.unplaced_labels().map_err(Error::other)?;
            // Here, where no write waits for it.
            self.extend(&wanted, |_| Ok(()))?;
            self.is_out_of_reach.store(false, Relaxed);
            if wanted.is_empty() { Ok(()) } else { store.place_labels().map_err(Error::other) }
        };
        place().inspect_err(|_| self.has_given_up.store(true, Relaxed))
    }

    fn extend(&self, wanted: &LabelTables, check: impl Fn(&Table) -> Result<()>) -> Result<LabelTables> {
        let known = &mut *self.known.lock();
        loop {
            let (mut table, mut tag) =
                match known.take().map_or_else(|| read(&self.bucket), |it| Ok(Some(it)))? {
                    Some((table, tag)) => (table, Some(tag)),
                    None => (
                        Table {
                            version: VERSION,
                            storage_groups: self.storage_groups,
                            metrics: LabelTables::new(),
                        },
                        None,
                    ),
                };
            check(&table)?;
            let (mut has_grown, mut answer) = (tag.is_none(), LabelTables::new());
            for (metric, names) in wanted.iter().filter(|(_, names)| !names.is_empty()) {
                let placed = table.metrics.entry(metric.clone()).or_default();
                let taken = HashSet::from_iter(placed.iter().cloned());
                placed.extend(names.iter().filter(|name| !taken.contains(*name)).cloned());
                has_grown |= placed.len() > taken.len();
                answer.insert(metric.clone(), placed.clone());
            }
            if has_grown {
                tag = self.bucket.put_if(KEY, serde_json::to_vec(&table)?.into(), tag.as_deref())?;
            }
            if let Some(tag) = tag {
                *known = Some((table, tag));
                return Ok(answer);
            }
        }
    }
}

struct Impatient(Arc<Positions>);

impl Arbiter for Impatient {
    fn place(&self, wanted: LabelTables) -> Option<LabelTables> {
        let (positions, (sender, answer)) = (self.0.clone(), mpsc::channel());
        let ask = move || sender.send(positions.extend(&wanted, |_| Ok(()))).ok();
        let asking = (!self.0.is_out_of_reach.load(Relaxed)).then(|| std::thread::Builder::new().spawn(ask));
        let placed = asking.and_then(|_| answer.recv_timeout(PATIENCE).ok()?.ok());
        if placed.is_none() {
            self.0.is_out_of_reach.store(true, Relaxed);
            self.0.has_given_up.store(true, Relaxed);
        }
        placed
    }
}
