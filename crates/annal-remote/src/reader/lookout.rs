//! Watches a writer's record, on a thread of its own so that no read waits for it.
//!
//! A writer that is cut off from the bucket goes on answering after another process has taken its name, and can start
//! without saying so. Neither process takes a write until [`SILENCE`] has passed, so a look holds for that long.

use std::io::{ErrorKind, Result};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::ReaderOptions;
use crate::node::SILENCE;
use crate::{Bucket, Node, NodeName};

/// Together they leave a look most of [`SILENCE`] to spare.
const INTERVAL: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

/// Dropping it ends the thread.
pub(super) struct Lookout {
    /// The record has changed.
    pub has_changed: AtomicBool,
    /// The record says that the writer has stopped, but some server answers at its address.
    pub may_be_back: AtomicBool,
    /// When the last look began, unless the bucket has failed since.
    looked: Mutex<Option<Instant>>,
}

impl Lookout {
    /// The caller takes the first look.
    pub fn start(name: &NodeName, options: &ReaderOptions) -> Result<Arc<Self>> {
        let looked = Mutex::new(Some(Instant::now()));
        let lookout = Arc::new(Self { has_changed: false.into(), may_be_back: false.into(), looked });
        let (bucket, agent) = (options.bucket.clone(), options.agent.clone());
        let (key, weak) = (name.key(Node::FILE), Arc::downgrade(&lookout));
        std::thread::Builder::new().spawn(move || watch(&bucket, &agent, &key, &weak)).map(|_| lookout)
    }

    /// Whether a change may have gone unseen, of which every answer must warn.
    pub fn is_blind(&self) -> bool {
        self.looked.lock().is_none_or(|looked| looked.elapsed() >= SILENCE)
    }

    /// Learns that the record could not be read, so that it must be again.
    pub fn note_failure(&self) {
        self.has_changed.store(true, SeqCst);
        *self.looked.lock() = None;
    }
}

fn watch(bucket: &Bucket, agent: &ureq::Agent, key: &str, lookout: &Weak<Lookout>) {
    let (mut known, mut stopped_at) = (None, None);
    while let Some(lookout) = lookout.upgrade() {
        let (began, found) = (Instant::now(), bucket.get_if_changed(key, known.as_deref()));
        let is_seen = found.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::NotFound);
        if let Ok(Some((json, tag))) = found {
            (known, stopped_at) = (tag, Node::decode(&json).ok().filter(|it| !it.is_live).map(|it| it.url));
            lookout.has_changed.store(true, SeqCst);
        }
        let probe = |url| agent.get(format!("{url}/-/ready")).config().timeout_global(Some(PROBE_TIMEOUT));
        let is_answered = stopped_at.as_ref().is_some_and(|url| probe(url).build().call().is_ok());
        lookout.may_be_back.store(is_answered, SeqCst);
        *lookout.looked.lock() = is_seen.then_some(began);
        drop(lookout);
        std::thread::sleep(INTERVAL.saturating_sub(began.elapsed()));
    }
}
