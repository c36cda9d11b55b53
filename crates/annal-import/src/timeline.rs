//! The times that each track has had so far, which tell a repeated hour's two halves apart and find rows that share one.
//!
//! Evenly spaced times cost one run. Others are forgotten beyond a limit, so that memory stays flat.

use std::collections::VecDeque;

use annal_model::{TimeRange, Timestamp};
use foldhash::HashSet;

const MAX_REMEMBERED: usize = 1 << 19;

/// The last step of a track.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    last: Option<Timestamp>,
    step_nanos: Option<u64>,
    /// Whether its first time is the one that the clock showed second.
    starts_late: bool,
}

impl Pace {
    #[inline]
    pub fn advance(&mut self, time: Timestamp) {
        let step = self.last.replace(time).map(|last| last.0.abs_diff(time.0));
        self.step_nanos = step.filter(|&step| step > 0).or(self.step_nanos);
    }

    /// Of two instants with one local time, the first that does not turn the track around.
    pub fn choose(self, earlier: Timestamp, later: Timestamp, is_descending: bool) -> Timestamp {
        let (near, far) = if is_descending { (later, earlier) } else { (earlier, later) };
        let Some(last) = self.last else { return if self.starts_late { far } else { near } };
        // A time that comes twice in a row is a step only if the track's steps are that long.
        let is_step =
            last == near && self.step_nanos.is_none_or(|step| 2 * step > later.0.abs_diff(earlier.0));
        let is_between = earlier <= last && last <= later;
        let is_just_past =
            last.0.abs_diff(far.0) < later.0.abs_diff(earlier.0) && (last > near) != is_descending;
        if is_step || last != near && (is_between || is_just_past) { far } else { near }
    }
}

#[derive(Clone, Copy)]
struct Run {
    first: i64,
    last: i64,
    step: u64,
}

#[derive(Clone)]
struct Track {
    pace: Pace,
    span: TimeRange,
    /// In order.
    runs: VecDeque<Run>,
}

impl Default for Track {
    fn default() -> Self {
        Self { pace: Pace::default(), span: TimeRange::EMPTY, runs: VecDeque::new() }
    }
}

pub struct Timeline {
    tracks: Vec<Track>,
    /// Times that came inside their track's span.
    strays: HashSet<(usize, i64)>,
    runs: usize,
    has_forgotten: bool,
    /// Whether a time may have been repeated unnoticed.
    pub is_incomplete: bool,
}

impl Timeline {
    pub fn new(tracks: usize) -> Self {
        Self {
            tracks: vec![Track::default(); tracks],
            strays: HashSet::default(),
            runs: 0,
            has_forgotten: false,
            is_incomplete: false,
        }
    }

    /// Returns its number.
    pub fn add_track(&mut self) -> usize {
        self.tracks.push(Track::default());
        self.tracks.len() - 1
    }

    pub fn start_late(&mut self, track: usize) {
        self.tracks[track].pace.starts_late = true;
    }

    pub fn pace(&self, track: usize) -> Pace {
        self.tracks[track].pace
    }

    /// Adds a track's next times, and names the index of each that it has had. Returns whether any lies among those.
    pub fn add(&mut self, number: usize, times: &[Timestamp], mut repeated: impl FnMut(usize)) -> bool {
        if self.runs + self.strays.len() > MAX_REMEMBERED {
            self.tracks
                .iter_mut()
                .for_each(|track| track.runs = track.runs.back().copied().into_iter().collect());
            (self.strays, self.runs, self.has_forgotten) = (HashSet::default(), 0, true);
        }
        let (Track { pace, span, runs }, mut overlaps) = (&mut self.tracks[number], false);
        let runs_before = runs.len();
        for (index, &Timestamp(time)) in times.iter().enumerate() {
            pace.advance(Timestamp(time));
            let single = Run { first: time, last: time, step: 0 };
            if span.is_empty() || time > span.last.0 {
                match runs.back_mut().filter(|run| [0, time.abs_diff(run.last)].contains(&run.step)) {
                    Some(run) => (run.step, run.last) = (time.abs_diff(run.last), time),
                    None => runs.push_back(single),
                }
                (span.first.0, span.last.0) = (span.first.0.min(time), time);
            } else if time < span.first.0 {
                match runs.front_mut().filter(|run| [0, time.abs_diff(run.first)].contains(&run.step)) {
                    Some(run) => (run.step, run.first) = (time.abs_diff(run.first), time),
                    None => runs.push_front(single),
                }
                span.first.0 = time;
            } else {
                let run =
                    runs.get(runs.partition_point(|run| run.last < time)).filter(|run| run.first <= time);
                if run.is_some_and(|run| time.abs_diff(run.first).is_multiple_of(run.step))
                    || !self.strays.insert((number, time))
                {
                    repeated(index);
                } else {
                    self.is_incomplete |= self.has_forgotten;
                }
                overlaps = true;
            }
        }
        self.runs += runs.len() - runs_before;
        overlaps
    }
}
