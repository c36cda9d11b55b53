//! Walks through a source's history in windows of time, whose width follows what the source has and allows.

use std::collections::BTreeSet;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use annal_model::{METRIC_NAME, Timestamp};
use anyhow::{Error, Result};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::bookmark::Bookmark;
use super::selection::Selection;
use super::source::{Failure, Source};
use super::window::{self, Copied, instant};
use crate::client::Session;

/// Prometheus's blocks end at multiples of this.
const FIRST_WIDTH_MILLIS: i64 = 2 * 3_600_000;
/// A window should be soon done again after a kill, and yet make each series' labels worth sending.
const SAMPLES_A_WINDOW: u64 = 8 << 20;
const SAMPLES_A_SERIES: u64 = 1000;
/// After a failure, so many windows pass before a wider one is tried.
const CAUTIOUS_WINDOWS: u32 = 8;
const PATIENCE: Duration = Duration::from_secs(300);
/// A source that has never answered is more likely misnamed than down.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
const PAUSES: Range<Duration> = Duration::from_millis(100)..Duration::from_secs(10);
/// How often progress is told where there is no terminal.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

struct Walk<'a> {
    source: &'a Source,
    annal: Option<&'a Session>,
    selections: Vec<Selection>,
    width_millis: i64,
    cautious_windows: u32,
    patience: Duration,
    failing_since: Option<Instant>,
    bar: ProgressBar,
    reported: Instant,
}

pub fn copy(
    source: &Source,
    selections: Vec<Selection>,
    annal: Option<&Session>,
    bookmark: &mut Bookmark,
) -> Result<()> {
    let style = ProgressStyle::with_template("{wide_bar} {percent}%, {msg}")?;
    let mut walk = Walk {
        source,
        annal,
        selections,
        width_millis: FIRST_WIDTH_MILLIS,
        cautious_windows: 0,
        patience: if bookmark.samples() > 0 { PATIENCE } else { FIRST_PATIENCE },
        failing_since: None,
        bar: ProgressBar::no_length().with_style(style),
        reported: Instant::now(),
    };
    walk.heed_external_labels(&bookmark.left())?;
    let end = bookmark.left().end;
    let first = walk.skip_gap(bookmark.left())?;
    walk.bar.set_length((end.min(Timestamp::now().millis()) - first).max(1) as u64);
    let mut next = first;
    while next < end {
        let window = next..end.min((next.div_euclid(walk.width_millis) + 1) * walk.width_millis);
        let Some(copied) = walk.copy(&window, bookmark.samples())? else { continue };
        next = if copied.samples == 0 { walk.skip_gap(window.end..end)? } else { window.end };
        walk.pace(&copied);
        bookmark.advance(window.end, copied)?;
        walk.bar.set_position((next - first) as u64);
    }
    walk.bar.finish_and_clear();
    Ok(())
}

impl Walk<'_> {
    /// Prometheus adds its external labels after it has matched, so conditions on those must be tested here.
    fn heed_external_labels(&mut self, range: &Range<i64>) -> Result<()> {
        let labels: BTreeSet<_> =
            self.selections.iter().flat_map(Selection::matchers).map(|it| it.name().to_owned()).collect();
        for label in labels.iter().filter(|label| *label != METRIC_NAME) {
            let is_added = loop {
                match self.source.adds_label(label, range) {
                    Ok(is_added) => break is_added,
                    Err(Failure::Passing(error)) => self.wait(error)?,
                    // To test it here is always right, and only slower.
                    Err(Failure::TooMuch(_)) => break true,
                    Err(Failure::Lasting(error)) => return Err(error),
                }
            };
            self.selections.iter_mut().filter(|_| is_added).for_each(|selection| selection.withhold(label));
        }
        Ok(())
    }

    /// The time before which `range` has no sample, to within a window.
    fn skip_gap(&mut self, Range { mut start, end }: Range<i64>) -> Result<i64> {
        let mut span = self.width_millis;
        while start < end && !self.may_have_samples(&(start..end.min(start + span)))? {
            (start, span) = (start + span, 4 * span);
        }
        while start < end && span > self.width_millis {
            span /= 2;
            if !self.may_have_samples(&(start..end.min(start + span)))? {
                start += span;
            }
        }
        Ok(start.min(end))
    }

    fn may_have_samples(&mut self, window: &Range<i64>) -> Result<bool> {
        let mut index = 0;
        while let Some(selection) = self.selections.get(index) {
            match self
                .source
                .read(selection, window, true)
                .and_then(|mut pieces| Ok(pieces.next().transpose()?))
            {
                Ok(None) => index += 1,
                Ok(Some(_)) | Err(Failure::TooMuch(_)) => break,
                // It may have failed for the length of the window, so that is not asked for again.
                Err(Failure::Passing(error)) => return self.wait(error).map(|()| true),
                Err(Failure::Lasting(error)) => return Err(error),
            }
        }
        (self.patience, self.failing_since) = (PATIENCE, None);
        Ok(index < self.selections.len())
    }

    /// Gives nothing if the window, or a narrower one, must be tried again.
    fn copy(&mut self, window: &Range<i64>, earlier_samples: u64) -> Result<Option<Copied>> {
        let (mut copied, mut index) = (Copied::default(), 0);
        while let Some(selection) = self.selections.get(index) {
            let (bar, reported, earlier) = (&self.bar, &mut self.reported, earlier_samples + copied.samples);
            let advance = |samples| report(bar, reported, earlier + samples, window.start);
            let pieces = self.source.read(selection, window, false);
            match pieces.and_then(|pieces| window::copy(pieces, self.annal, bar, &mut copied, advance)) {
                Ok(()) => index += 1,
                Err(Failure::TooMuch(error)) => {
                    let is_narrow = self.width_millis <= self.source.kind.least_useful_millis();
                    match is_narrow.then(|| self.source.halves(selection, window)).flatten() {
                        Some(halves) => _ = self.selections.splice(index..=index, halves),
                        None if self.width_millis == 1 => {
                            return Err(error.context("even a millisecond of the fewest series that the source lists is over its limits"));
                        }
                        None => return Ok(self.narrow(1)),
                    }
                    self.cautious_windows = CAUTIOUS_WINDOWS;
                }
                Err(Failure::Passing(error)) => {
                    self.wait(error)?;
                    return Ok(self.narrow(FIRST_WIDTH_MILLIS / 8));
                }
                Err(Failure::Lasting(error)) => return Err(error),
            }
        }
        (self.patience, self.failing_since) = (PATIENCE, None);
        Ok(Some(copied))
    }

    fn narrow(&mut self, least_millis: i64) -> Option<Copied> {
        self.width_millis = (self.width_millis / 2).max(least_millis).min(self.width_millis);
        self.cautious_windows = CAUTIOUS_WINDOWS;
        None
    }

    fn pace(&mut self, copied: &Copied) {
        let wanted = SAMPLES_A_WINDOW.max(SAMPLES_A_SERIES * copied.series);
        if self.cautious_windows > 0 {
            self.cautious_windows -= 1;
        } else if (1..wanted).contains(&copied.samples) {
            self.width_millis *= 2;
        }
    }

    /// Pauses for as long as the source has been failing, within bounds.
    fn wait(&mut self, error: Error) -> Result<()> {
        let failing = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        if failing > self.patience {
            return Err(error);
        }
        self.bar.suspend(|| {
            eprintln!("annal: {error:#}; retrying for {} s more", (self.patience - failing).as_secs())
        });
        thread::sleep(failing.clamp(PAUSES.start, PAUSES.end));
        Ok(())
    }
}

fn report(bar: &ProgressBar, reported: &mut Instant, samples: u64, millis: i64) {
    if reported.elapsed() >= if bar.is_hidden() { REPORT_INTERVAL } else { REPORT_INTERVAL / 100 } {
        *reported = Instant::now();
        let message = format!("{} samples, at {}", HumanCount(samples), instant(millis));
        if bar.is_hidden() { eprintln!("annal: {message}") } else { bar.set_message(message) }
    }
}
