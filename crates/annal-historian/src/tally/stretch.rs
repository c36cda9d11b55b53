//! Consecutive samples that the rules treat alike: of one type and quality, and all finite or all the same.

use std::ops::Range;

use annal_model::{Kind, Sample, Samples, Sum, Timestamp};
use annal_store::Summary;

use crate::number::same;
use crate::statistics::Detail;

pub(crate) struct Stretch<'a> {
    pub ends: [Sample; 2],
    pub count: u64,
    /// If they are finite numbers, and more than [`Detail::Counts`] is wanted.
    pub summary: Option<Summary>,
    /// Absent only if the summary serves the rules.
    pub decoded: Option<(&'a Samples, Range<usize>)>,
}

impl Stretch<'_> {
    pub fn summarized(summary: Summary) -> Self {
        let ends = [summary.first.clone(), summary.last.clone()];
        Self { ends, count: summary.count as u64, summary: Some(summary), decoded: None }
    }

    /// The type, times and bits of its samples, if they are decoded.
    pub fn columns(&self) -> Option<(Kind, &[Timestamp], &[u64])> {
        let (samples, rows) = self.decoded.clone()?;
        Some((self.ends[0].value.kind(), &samples.times()[rows.clone()], &samples.bits()[rows]))
    }

    /// If these are texts, the first that differs from those before it.
    pub fn new_text(&self) -> Option<Sample> {
        let first = Some(&self.ends[0].value).filter(|first| first.kind() == Kind::Text)?;
        let (samples, mut rows) = self.decoded.clone()?;
        rows.find(|&row| samples.compound(row) != Some(first)).map(|row| samples.get(row))
    }

    /// The sum of the squared distances from the mean.
    pub fn squares(&self, summary: &Summary) -> f64 {
        let columns = self.columns().filter(|_| !same(&summary.min.value, &summary.max.value));
        let Some((kind, _, bits)) = columns else { return 0.0 };
        let mean = summary.sum / summary.count as f64;
        let square = |value: f64| (value - mean) * (value - mean);
        match kind {
            Kind::Float => Sum::of(bits, |bits| square(f64::from_bits(bits))).total(),
            _ => Sum::of(bits, |bits| kind.to_f64(bits).map_or(0.0, square)).total(),
        }
    }
}

/// Divides some rows into stretches.
pub(crate) fn for_each_stretch(
    samples: &Samples,
    rows: Range<usize>,
    detail: Detail,
    mut visit: impl FnMut(Stretch),
) {
    let mut give = |rows: Range<usize>, is_finite: bool| {
        let summary =
            (is_finite && detail > Detail::Counts).then(|| Summary::of(samples, rows.clone())).flatten();
        let ends = [samples.get(rows.start), samples.get(rows.end - 1)];
        visit(Stretch { ends, count: rows.len() as u64, summary, decoded: Some((samples, rows)) });
    };
    let is_finite = |bits: u64| f64::from_bits(bits).is_finite();
    let mut start = rows.start;
    while start < rows.end {
        let tag = samples.tag(start);
        let other_tag = || (start + 1..rows.end).find(|&row| samples.tag(row) != tag);
        let end = samples.common_tag().is_none().then(other_tag).flatten().unwrap_or(rows.end);
        let bits = &samples.bits()[start..end];
        if tag.kind != Kind::Float || bits.iter().fold(true, |all, &bits| all & is_finite(bits)) {
            give(std::mem::replace(&mut start, end)..end, true);
            continue;
        }
        for alike in bits.chunk_by(|&a, &b| a == b || (is_finite(a) && is_finite(b))) {
            give(start..start + alike.len(), is_finite(alike[0]));
            start += alike.len();
        }
    }
}
