//! Repeats a look at a writer or the bucket on a thread of its own. All reads that wait share the next round.

use std::io::Result;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::node::NOTICE;

/// A read does without a round that takes longer.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often a writer is asked when no read asks. That keeps the part of its log that a read waits for short.
const WRITER_INTERVAL: Duration = Duration::from_millis(500);
/// The same of the bucket, whose requests cost money.
const BUCKET_INTERVAL: Duration = Duration::from_secs(10);

/// Who has answered a round.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Witness {
    /// What it said may be out of date at once.
    Writer,
    /// What it said holds for [`NOTICE`].
    Bucket,
}

/// Why a read has to do without a round.
pub(super) enum Trouble {
    Failed,
    Slow,
}

/// Dropping it ends the thread.
pub(super) struct Rounds {
    status: watch::Receiver<Status>,
    thread: Thread,
}

#[derive(Clone, Copy, Default)]
struct Status {
    /// When the last round began, and its witness unless it failed.
    last: Option<(Instant, Option<Witness>)>,
    running_since: Option<Instant>,
}

impl Status {
    /// The last round's outcome, unless a read at `time` needs a later one. After a failure, no read waits.
    fn outcome(&self, time: Instant) -> Option<Option<Trouble>> {
        match self.last? {
            (_, None) => Some(Some(Trouble::Failed)),
            (began, Some(Witness::Writer)) => (began > time).then_some(None),
            (began, Some(Witness::Bucket)) => (began + NOTICE > time).then_some(None),
        }
    }
}

impl Rounds {
    /// `subject` is what the log calls the thing that is looked at.
    pub fn start(
        subject: String,
        mut round: impl FnMut() -> Result<Witness> + Send + 'static,
    ) -> Result<Self> {
        let (sender, status) = watch::channel(Status::default());
        let run = move || {
            let mut has_failed = false;
            while !sender.is_closed() {
                let began = Instant::now();
                // Nobody waits for this change.
                sender.send_if_modified(|status| status.running_since.replace(began).is_some());
                let outcome = round();
                match (&outcome, std::mem::replace(&mut has_failed, outcome.is_err())) {
                    (Err(error), false) => tracing::warn!("cannot follow {subject}: {error}"),
                    (Ok(_), true) => tracing::info!("can follow {subject} again"),
                    _ => {}
                }
                let witness = outcome.ok();
                sender.send_replace(Status { last: Some((began, witness)), running_since: None });
                thread::park_timeout(if witness == Some(Witness::Bucket) {
                    BUCKET_INTERVAL
                } else {
                    WRITER_INTERVAL
                });
            }
        };
        let thread = thread::Builder::new().name("annal-follow".to_owned()).spawn(run)?.thread().clone();
        Ok(Self { status, thread })
    }

    pub fn wait_for_first(&self) {
        while self.status.borrow().last.is_none() && self.status.has_changed().is_ok() {
            thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.status.borrow().last, Some((_, None)))
    }

    /// Starts the round that a read at `time` needs, or that the next ones will.
    pub fn ask(&self, time: Instant) {
        let status = *self.status.borrow();
        let is_enough = match status.last {
            Some((_, Some(Witness::Bucket))) => {
                status.outcome(time + NOTICE / 2).is_some()
                    || status.running_since.is_some_and(|since| since + NOTICE > time)
            }
            _ => status.outcome(time).is_some() || status.running_since.is_some_and(|since| since > time),
        };
        if !is_enough {
            self.thread.unpark();
        }
    }

    /// Waits for that round.
    pub async fn trouble(&self, time: Instant) -> Option<Trouble> {
        let mut status = self.status.clone();
        let deadline = status.borrow().running_since.map_or(time, |since| since.min(time)) + PATIENCE;
        let settled = async {
            loop {
                if let Some(outcome) = status.borrow_and_update().outcome(time) {
                    return outcome;
                }
                self.ask(time);
                if status.changed().await.is_err() {
                    return Some(Trouble::Failed);
                }
            }
        };
        tokio::time::timeout_at(deadline.into(), settled).await.unwrap_or(Some(Trouble::Slow))
    }
}
