//! The time that retention goes by, which a jump of the system's clock does not move.

use std::fmt::Debug;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use annal_model::Timestamp;
use parking_lot::Mutex;

use super::rules::nanos;
use crate::options::Options;

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// A step of the clock beyond this is doubted.
const MAX_STEP: Duration = HOUR;
/// So is a longer stop, since nothing tells it from a jump.
const MAX_STOP: Duration = Duration::from_secs(7 * 24 * 3600);
const MARK_INTERVAL: Duration = HOUR;

/// Tells the time.
///
/// Retention follows [`Self::now`] only while that keeps pace with [`Self::uptime`]. After a jump it counts on from
/// where it was. For each length of retention it takes up the new time once that long has passed, a day at least,
/// without a write that is nearer to the old one: what expires then is truly as old as the rule says.
pub trait Clock: Debug + Send + Sync {
    /// The date and time, which may be wrong.
    fn now(&self) -> Timestamp;
    /// Time that has passed since any fixed moment. It never jumps.
    fn uptime(&self) -> Duration;
}

/// The operating system's clocks.
#[derive(Debug)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn uptime(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }
}

/// What a start needs to know. Stored as one or two decimal counts of nanoseconds, with a space between.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Mark {
    trusted: Timestamp,
    /// While the system's clock differs: since when nothing has spoken against that one.
    doubted_since: Option<Timestamp>,
}

impl Mark {
    pub fn encode(self) -> String {
        let times = [self.trusted].into_iter().chain(self.doubted_since);
        times.map(|time| time.0.to_string()).collect::<Vec<_>>().join(" ")
    }

    pub fn decode(text: &str) -> Option<Self> {
        let mut times = text.split(' ').map(|nanos| nanos.parse().ok().map(Timestamp));
        Some(Self { trusted: times.next()??, doubted_since: times.next().flatten() })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Reading {
    system: Timestamp,
    mark: Mark,
}

impl Reading {
    /// Samples before this have expired, if they are kept for `length`.
    pub fn cutoff(self, length: Duration) -> Timestamp {
        let now = if self.has_outlasted(length) { self.system } else { self.system.min(self.mark.trusted) };
        Timestamp(now.0.saturating_sub(nanos(length)))
    }

    fn has_outlasted(self, length: Duration) -> bool {
        let Mark { trusted, doubted_since } = self.mark;
        doubted_since.is_none_or(|since| trusted.0.saturating_sub(since.0) >= nanos(length.max(DAY)))
    }
}

pub(crate) struct GuardedClock {
    source: Arc<dyn Clock>,
    state: Mutex<State>,
}

struct State {
    mark: Mark,
    uptime: Duration,
    stored: Option<Mark>,
}

impl GuardedClock {
    pub(super) fn new(options: &Options) -> Self {
        let source = options.clock.clone();
        let mark = Mark { trusted: source.now(), doubted_since: None };
        Self { state: Mutex::new(State { mark, uptime: source.uptime(), stored: None }), source }
    }

    pub(super) fn resume(&self, stored: Option<Mark>) {
        let mut state = self.state.lock();
        let now = state.mark.trusted;
        let is_plausible = |mark: &Mark| {
            mark.doubted_since.is_none()
                && (0..=nanos(MAX_STOP)).contains(&now.0.saturating_sub(mark.trusted.0))
        };
        state.mark = stored.filter(|mark| !is_plausible(mark)).unwrap_or(state.mark);
        state.stored = stored;
        if state.mark.doubted_since.is_some() {
            warn(now, state.mark);
        }
    }

    /// `written` is the earliest time of a write that has just come.
    pub fn read(&self, written: Option<Timestamp>) -> Reading {
        let state = &mut *self.state.lock();
        let (system, uptime) = (self.source.now(), self.source.uptime());
        let passed = uptime.saturating_sub(std::mem::replace(&mut state.uptime, uptime));
        let mark = &mut state.mark;
        mark.trusted.0 = mark.trusted.0.saturating_add(nanos(passed));
        if system.0.abs_diff(mark.trusted.0) <= nanos(MAX_STEP) as u64 {
            *mark = Mark { trusted: system, doubted_since: None };
        } else if mark.doubted_since.is_none() {
            mark.doubted_since = Some(mark.trusted);
            warn(system, *mark);
        } else if written.is_some_and(|time| time.0.abs_diff(mark.trusted.0) < time.0.abs_diff(system.0)) {
            mark.doubted_since = Some(mark.trusted);
        }
        Reading { system, mark: *mark }
    }

    pub fn doubt(&self) -> Duration {
        let Reading { system, mark } = self.read(None);
        Duration::from_nanos(system.0.saturating_sub(mark.trusted.0).max(0) as u64)
    }

    pub(super) fn trust(&self) {
        let mut state = self.state.lock();
        (state.mark, state.uptime) =
            (Mark { trusted: self.source.now(), doubted_since: None }, self.source.uptime());
    }

    /// What to store in place of the last mark, if that is out of date. Without a `longest` retention, that is none.
    pub(super) fn due_mark(&self, longest: Option<Duration>, is_closing: bool) -> Option<Option<Mark>> {
        let reading = longest.map(|longest| (self.read(None), longest));
        if reading.is_none_or(|(it, longest)| it.mark.doubted_since.is_some() && it.has_outlasted(longest)) {
            self.trust();
        }
        let mut state = self.state.lock();
        let is_due = match state.stored {
            Some(stored) if longest.is_some() => {
                is_closing
                    || stored.doubted_since.is_some() != state.mark.doubted_since.is_some()
                    || stored.trusted.0.abs_diff(state.mark.trusted.0) >= nanos(MARK_INTERVAL) as u64
            }
            stored => stored.is_some() != longest.is_some(),
        };
        is_due.then(|| {
            state.stored = longest.map(|_| state.mark);
            state.stored
        })
    }
}

fn warn(system: Timestamp, Mark { trusted, .. }: Mark) {
    if system > trusted {
        tracing::warn!(
            "the clock says {system}, which is far ahead of {trusted}, so retention goes by the latter; \
             if the clock is right, run `annal retention trust-clock`"
        );
    }
}
