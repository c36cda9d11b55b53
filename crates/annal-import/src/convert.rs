//! The second pass over a table: it turns rows into columns of samples, and gives those to the sink.
//!
//! Chunks reach the sink at the same time unless they may hold the same sample, so the later row always wins.

use std::convert::Infallible;

use annal_model::{Kind, Quality, Samples, Tag, Timestamp, Value};
use annal_store::cores;
use parking_lot::RwLock;

use crate::cells::is_null;
use crate::error::{Error, Result, unreadable};
use crate::layout::Group;
use crate::number::Mark;
use crate::parallel::for_each_chunk;
use crate::plan::TablePlan;
use crate::report::{FIRST_ROWS, FirstRow, Report, SHARED_TIME};
use crate::rows::{Chunk, at};
use crate::source::Progress;
use crate::time::{Local, Localizer};
use crate::timeline::{Pace, Timeline};
use crate::walk::{TrackName, Visited, Visitor, Walked, find_track, walk};
use crate::{Sink, quality};

/// Threads that wait for the sink leave their cores to these.
const SPARE_THREADS: usize = 2;
/// The rows of a chunk may be far shorter than the header.
const MAX_RESERVED_SAMPLES: usize = 1 << 19;

struct Track<'a> {
    number: usize,
    pace: Pace,
    times: Vec<Timestamp>,
    lines: Vec<u64>,
    /// By value column.
    points: &'a [Option<usize>],
    samples: Vec<Samples>,
}

struct Converter<'a, 'b> {
    plan: &'a TablePlan,
    /// What came before the chunk, if that is known yet.
    timeline: Option<&'b Timeline>,
    /// By group.
    localizers: Vec<Option<Localizer<'a>>>,
    twice_shown: Vec<u64>,
    /// The words that stood in place of values, with how often.
    words: Vec<(String, u64)>,
    rows_a_track: usize,
    next_track: usize,
}

struct Converted<'a> {
    walked: Walked<Track<'a>>,
    twice_shown: Vec<u64>,
    words: Vec<(String, u64)>,
}

pub fn run(plan: &TablePlan, sink: &dyn Sink, progress: Progress) -> Result<Report> {
    let (state, sending) = ((Report::of_table(plan), Timeline::new(plan.tracks.len())), RwLock::new(()));
    let read = |emit: crate::source::Emit<Chunk>| plan.table.read(progress, emit);
    let (mut report, timeline) = for_each_chunk(read, cores() + SPARE_THREADS, state, |chunk, turn| {
        let mut converted = convert(plan, chunk, None)?;
        let _permit = turn.take(|(report, timeline)| {
            if !converted.twice_shown.is_empty() {
                converted.start_late_tracks(plan, timeline);
                converted = convert(plan, chunk, Some(timeline))?;
            }
            let overlaps = record(&mut converted, report, timeline);
            // The chunk waits for all before it, but need not keep later ones from starting: those wait if they must.
            drop(overlaps.then(|| sending.write()));
            Result::Ok(sending.read())
        })?;
        let columns = converted.walked.tracks.iter().flat_map(|(_, track)| track.columns());
        let columns: Vec<_> = columns.map(|(point, samples)| (&plan.points[point].series, samples)).collect();
        sink.write_columns(&columns).map_err(Error::Sink)
    })?;
    if timeline.is_incomplete {
        report.notes.push("its rows are too many and too disordered to find all that share a time".into());
    }
    Ok(report)
}

fn convert<'a>(plan: &'a TablePlan, chunk: &Chunk, timeline: Option<&Timeline>) -> Result<Converted<'a>> {
    let localizers = plan.clocks.iter().map(|clock| clock.zone.as_ref().map(Localizer::new)).collect();
    let rows_a_track = chunk.approximate_rows() * plan.clocks.len() / plan.tracks.len() + 1;
    let mut converter = Converter {
        plan,
        timeline,
        localizers,
        twice_shown: Vec::new(),
        words: Vec::new(),
        rows_a_track,
        next_track: 0,
    };
    let walked = walk(&plan.layout, chunk, &mut converter)?;
    Ok(Converted { walked, twice_shown: converter.twice_shown, words: converter.words })
}

/// Adds a chunk to the report and the timeline. Returns whether it may share a sample with an earlier one.
fn record(converted: &mut Converted, report: &mut Report, timeline: &mut Timeline) -> bool {
    let Converted { walked, twice_shown, words } = converted;
    let (mut repeats, mut overlaps, is_first) = (Vec::new(), false, report.rows == 0);
    for (_, track) in &walked.tracks {
        overlaps |= timeline.add(track.number, &track.times, |row| repeats.push(track.lines[row]));
        for (point, samples) in track.columns() {
            report.points[point].count(samples);
        }
        if is_first {
            report.first_rows.extend((0..track.times.len().min(FIRST_ROWS)).map(|row| track.first_row(row)));
        }
    }
    report.first_rows.sort_by_key(|row| row.line);
    report.first_rows.truncate(FIRST_ROWS);
    repeats.sort_unstable();
    repeats.into_iter().for_each(|line| report.remarked.add(SHARED_TIME, line));
    twice_shown.iter().for_each(|&line| {
        report.remarked.add("in an hour that the clock showed twice, placed by the order of rows", line)
    });
    words.iter().for_each(|(word, count)| count_word(&mut report.words, word, *count));
    report.rows += walked.rows;
    report.skipped.append(&walked.skipped);
    report.remarked.append(&walked.remarked);
    overlaps
}

fn count_word(words: &mut Vec<(String, u64)>, word: &str, count: u64) {
    const MAX_WORDS: usize = 12;
    let word =
        if words.len() < MAX_WORDS || words.iter().any(|known| known.0 == word) { word } else { "…" };
    match words.iter_mut().find(|known| known.0 == word) {
        Some(known) => known.1 += count,
        None => words.push((word.into(), count)),
    }
}

impl Converted<'_> {
    /// A track that starts in a repeated hour, and leaves it without turning back, starts in its second half.
    fn start_late_tracks(&self, plan: &TablePlan, timeline: &mut Timeline) {
        for (name, track) in &self.walked.tracks {
            let inside =
                track.lines.iter().take_while(|line| self.twice_shown.binary_search(line).is_ok()).count();
            let is_descending = plan.clocks[name.group].is_descending;
            if (1..track.lines.len()).contains(&inside)
                && track.times[..=inside].is_sorted_by(|a, b| a != b && (a > b) == is_descending)
            {
                timeline.start_late(track.number);
            }
        }
    }
}

impl Track<'_> {
    /// The samples that there are, with the index of their point.
    fn columns(&self) -> impl Iterator<Item = (usize, &Samples)> {
        self.points
            .iter()
            .zip(&self.samples)
            .filter_map(|(point, samples)| Some(((*point)?, samples)))
            .filter(|it| !it.1.is_empty())
    }

    fn first_row(&self, row: usize) -> FirstRow {
        let (time, earlier) =
            (self.times[row], self.times[..row].iter().filter(|&&it| it == self.times[row]).count());
        let samples = self.columns().filter_map(|(point, samples)| {
            Some((point, samples.iter().take(FIRST_ROWS).filter(|sample| sample.time == time).nth(earlier)?))
        });
        FirstRow { line: self.lines[row], time, samples: samples.collect() }
    }
}

impl<'a> Visitor for Converter<'a, '_> {
    type Track = Track<'a>;

    fn start(&mut self, name: &TrackName) -> Result<Track<'a>> {
        let number = find_track(&self.plan.tracks, &mut self.next_track, name)
            .ok_or_else(|| unreadable!("it changed while it was read"))?;
        let points = &self.plan.tracks[number];
        let rows = self.rows_a_track.min(MAX_RESERVED_SAMPLES / points.len().max(1));
        let reserved = |_| {
            let mut samples = Samples::default();
            let Ok(()) = samples.extend_scalars(Tag::default(), |times, bits| {
                times.reserve(rows);
                bits.reserve(rows);
                std::result::Result::<_, Infallible>::Ok(())
            });
            samples
        };
        Ok(Track {
            number,
            pace: self.timeline.map_or_else(Pace::default, |timeline| timeline.pace(number)),
            times: Vec::with_capacity(rows),
            lines: Vec::with_capacity(rows),
            points,
            samples: points.iter().map(reserved).collect(),
        })
    }

    #[inline(always)]
    fn visit(&mut self, track: &mut Track<'a>, row: Visited) -> std::result::Result<(), &'static str> {
        let (plan, cells) = (self.plan, row.cells);
        let time = self.place(&row, track.pace)?;
        if let Some(export) = &plan.layout.export {
            let mark = track.points[0].map_or(Mark::Point, |point| plan.points[point].reading.mark);
            let (value, quality) = export.read(cells, mark)?;
            track.samples[0].push(time, value, quality);
        } else {
            let Group { values, doubt, .. } = &plan.layout.groups[row.group];
            let is_doubted =
                doubt.is_some_and(|column| quality::code(at(cells, column)).is_some_and(|code| code != 0));
            for ((column, point), samples) in values.iter().zip(track.points).zip(&mut track.samples) {
                let Some(point) = *point else { continue };
                let (cell, reading) = (column.cell(cells), &plan.points[point].reading);
                let quality =
                    column.quality.map_or(Quality::GOOD, |column| plan.scheme.read(at(cells, column)));
                let quality = if is_doubted && quality.is_good() { Quality::UNCERTAIN } else { quality };
                match reading.plain_float(cell) {
                    Some(value) if !plan.bad.has_number(value) => {
                        samples.push_scalar(time, value.to_bits(), Tag { kind: Kind::Float, quality })
                    }
                    // Where a column of its own says that a value is Bad, the missing value is a sample.
                    _ if is_null(cell)
                        && (quality.is_good()
                            || values.len() > 1 && values.iter().all(|it| it.quality == column.quality)) => {}
                    _ if is_null(cell) => samples.push(time, Value::Absent, quality),
                    _ => match reading.read(cell, &plan.bad) {
                        Ok(value) => samples.push(time, value, quality),
                        Err(failure) => {
                            count_word(&mut self.words, &cell.text(), 1);
                            samples.push(
                                time,
                                Value::Absent,
                                if quality.is_bad() { quality } else { failure },
                            );
                        }
                    },
                }
            }
        }
        if self.timeline.is_some() {
            track.pace.advance(time);
        }
        track.times.push(time);
        track.lines.push(row.line);
        Ok(())
    }
}

impl Converter<'_, '_> {
    #[inline(always)]
    fn place(&mut self, row: &Visited, pace: Pace) -> std::result::Result<Timestamp, &'static str> {
        const IMPOSSIBLE: &str = "a date that is impossible, or outside the years 1678 to 2261";
        let clock = &self.plan.clocks[row.group];
        let nanos = row.time.nanos(clock.order).ok_or(IMPOSSIBLE)?;
        let (None, Some(localizer)) = (row.time.offset, &mut self.localizers[row.group]) else {
            return Ok(Timestamp(nanos));
        };
        match localizer.place(nanos).ok_or(IMPOSSIBLE)? {
            Local::Once(time) => Ok(time),
            Local::Twice(earlier, later) => {
                self.twice_shown.push(row.line);
                Ok(pace.choose(earlier, later, clock.is_descending))
            }
            Local::Never => Err(
                "a time that the zone's clocks skipped; if this one kept no summer time, give --timezone as an offset",
            ),
        }
    }
}
