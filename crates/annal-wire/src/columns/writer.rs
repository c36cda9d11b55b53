//! Packs series into requests that any server's limits admit.

use std::ops::Range;

use annal_codec::raw::{put_bytes, put_nanos, put_value, put_varint};
use annal_model::{Samples, Settings, Timestamp};

use super::{BY_LABELS, BY_PATH, EMPTY_REQUEST, OWN_TIMES, SAME_TIMES, Series, SeriesName};

/// A request ends once it has this many bytes: enough to spread the cost of a sync, and few enough to stay in cache.
const REQUEST_BYTES: usize = 480 << 10;

const SCALAR_BYTES: usize = 8;

/// Gives `send` each request as it fills, in the order of the samples.
pub struct Writer<Send> {
    send: Send,
    body: Vec<u8>,
    /// Those of the request's last series.
    times: Vec<Timestamp>,
    scratch: Vec<u8>,
}

impl<E, Send: FnMut(&[u8]) -> Result<(), E>> Writer<Send> {
    /// Makes a writer that holds nothing.
    pub fn new(send: Send) -> Self {
        Self { send, body: Vec::new(), times: Vec::new(), scratch: Vec::new() }
    }

    /// Adds any number of samples. Without any, the series is still created and given its settings.
    pub fn add(&mut self, series: &Series, samples: &Samples) -> Result<(), E> {
        let mut start = 0;
        loop {
            let end = self.fitting(samples, start);
            self.put_series(series, samples, start..end);
            if end < samples.len() || self.body.len() >= REQUEST_BYTES {
                self.flush()?;
            }
            if end == samples.len() {
                return Ok(());
            }
            start = end;
        }
    }

    /// Sends what is left. Dropping a writer does not.
    pub fn flush(&mut self) -> Result<(), E> {
        let sent = if self.body.is_empty() { Ok(()) } else { (self.send)(&self.body) };
        self.body.clear();
        self.times.clear();
        sent
    }

    /// The end of the rows from `start` that fill the request.
    fn fitting(&mut self, samples: &Samples, start: usize) -> usize {
        let mut room = REQUEST_BYTES - self.body.len();
        if samples.compounds().is_empty() {
            return samples.len().min(start + room.div_ceil(SCALAR_BYTES));
        }
        let last = (start..samples.len()).find(|&row| {
            self.scratch.clear();
            samples.compound(row).into_iter().for_each(|value| put_value(&mut self.scratch, value));
            room = room.saturating_sub(SCALAR_BYTES + self.scratch.len());
            room == 0
        });
        last.map_or(samples.len(), |row| row + 1)
    }

    fn put_series(&mut self, series: &Series, samples: &Samples, rows: Range<usize>) {
        let out = &mut self.body;
        if out.is_empty() {
            out.reserve(2 * REQUEST_BYTES);
            out.extend_from_slice(EMPTY_REQUEST);
        }
        self.scratch.clear();
        put_name(&mut self.scratch, &series.name);
        put_bytes(out, &self.scratch);
        put_settings(out, &series.settings);
        put_varint(out, rows.len() as u64);
        let times = &samples.times()[rows.clone()];
        if bytemuck::cast_slice::<_, i64>(times) == bytemuck::cast_slice::<_, i64>(&self.times) {
            out.push(SAME_TIMES);
        } else {
            out.push(OWN_TIMES);
            put_times(out, times);
            times.clone_into(&mut self.times);
        }
        put_values(out, samples, rows);
    }
}

fn put_name(out: &mut Vec<u8>, name: &SeriesName) {
    match name {
        SeriesName::Path(path) => {
            out.push(BY_PATH);
            put_bytes(out, path.as_str().as_bytes());
        }
        SeriesName::Labels(labels) => {
            out.push(BY_LABELS);
            let texts = labels.iter().flat_map(|(name, value)| [name, value]);
            texts.for_each(|text| put_bytes(out, text.as_bytes()));
        }
    }
}

fn put_settings(out: &mut Vec<u8>, Settings { unit, description, stepped, hold, .. }: &Settings) {
    let given = [unit.is_some(), description.is_some(), stepped.is_some(), hold.is_some()];
    out.push(given.iter().rfold(0, |bits, &is_given| bits << 1 | u8::from(is_given)));
    unit.iter().chain(description).for_each(|text| put_bytes(out, text.as_bytes()));
    out.extend(stepped.iter().chain(hold).map(|&is_set| u8::from(is_set)));
}

fn put_times(out: &mut Vec<u8>, mut times: &[Timestamp]) {
    let mut previous = 0;
    while let Some(first) = times.first() {
        let step = first.0.wrapping_sub(previous);
        let rows = 1 + times.windows(2).take_while(|pair| pair[1].0.wrapping_sub(pair[0].0) == step).count();
        put_varint(out, rows as u64);
        put_nanos(out, step);
        (previous, times) = (times[rows - 1].0, &times[rows..]);
    }
}

fn put_values(out: &mut Vec<u8>, samples: &Samples, mut rows: Range<usize>) {
    while !rows.is_empty() {
        let tag = samples.tag(rows.start);
        let others = samples.tags().get(rows.clone()).unwrap_or_default();
        let run =
            rows.start..rows.start + others.iter().position(|&other| other != tag).unwrap_or(rows.len());
        rows.start = run.end;
        put_varint(out, run.len() as u64);
        out.push(tag.kind as u8);
        put_varint(out, tag.quality.0.into());
        if tag.kind.is_scalar() {
            out.extend(samples.bits()[run].iter().flat_map(|bits| bits.to_le_bytes()));
        } else {
            run.filter_map(|row| samples.compound(row)).for_each(|value| put_value(out, value));
        }
    }
}
