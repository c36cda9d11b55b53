//! Samples held as columns.

use std::ops::Range;

use crate::{Kind, Quality, TimeRange, Timestamp, Value};

/// One row of [`Samples`].
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// When it was taken.
    pub time: Timestamp,
    /// What it holds.
    pub value: Value,
    /// How far it can be trusted.
    pub quality: Quality,
}

/// The parts of a sample that seldom change. The default is a Good float.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tag {
    /// The type of its value.
    pub kind: Kind,
    /// Its quality.
    pub quality: Quality,
}

/// Samples of any types, as columns. While all have one [`Tag`], a sample costs only its time and its bits.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    times: Vec<Timestamp>,
    /// A scalar's bits, or an index into `compounds`.
    bits: Vec<u64>,
    compounds: Vec<Value>,
    /// The tag of every row while `tags` is empty.
    common_tag: Tag,
    tags: Vec<Tag>,
}

impl Samples {
    /// The number of samples.
    #[inline]
    pub fn len(&self) -> usize {
        self.times.len()
    }

    /// Whether there is no sample.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// Removes every sample and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.times.clear();
        self.bits.clear();
        self.compounds.clear();
        self.tags.clear();
        self.common_tag = Tag::default();
    }

    /// The time column.
    #[inline]
    pub fn times(&self) -> &[Timestamp] {
        &self.times
    }

    /// Each scalar's [`Value::scalar_bits`]. The entries of other values mean nothing.
    #[inline]
    pub fn bits(&self) -> &[u64] {
        &self.bits
    }

    /// The value column, if every sample is known to be a Good float.
    #[inline]
    pub fn floats(&self) -> Option<&[f64]> {
        (self.common_tag() == Some(Tag::default())).then(|| bytemuck::cast_slice(&self.bits))
    }

    /// The tag of every sample, if they are known to share one.
    #[inline]
    pub fn common_tag(&self) -> Option<Tag> {
        self.tags.is_empty().then_some(self.common_tag)
    }

    /// The tag of each sample, or none if they have a [common one](Self::common_tag).
    #[inline]
    pub fn tags(&self) -> &[Tag] {
        &self.tags
    }

    /// Gives each sample, all being scalars, its own scalar tag.
    pub fn retag_scalars(&mut self, tags: Vec<Tag>) {
        let are_scalars = tags.iter().fold(self.compounds.is_empty(), |all, tag| all & tag.kind.is_scalar());
        assert!(are_scalars && tags.len() == self.len(), "each scalar needs a scalar tag");
        self.tags = tags;
    }

    /// The tag of one sample.
    #[inline]
    pub fn tag(&self, row: usize) -> Tag {
        self.tags.get(row).copied().unwrap_or(self.common_tag)
    }

    /// The value of one sample, unless it is a scalar.
    #[inline]
    pub fn compound(&self, row: usize) -> Option<&Value> {
        (!self.tag(row).kind.is_scalar()).then(|| &self.compounds[self.bits[row] as usize])
    }

    /// The values that are not scalars, in no particular order.
    pub fn compounds(&self) -> &[Value] {
        &self.compounds
    }

    /// One sample.
    pub fn get(&self, row: usize) -> Sample {
        let (Tag { kind, quality }, bits) = (self.tag(row), self.bits[row]);
        let value =
            Value::from_scalar_bits(kind, bits).unwrap_or_else(|| self.compounds[bits as usize].clone());
        Sample { time: self.times[row], value, quality }
    }

    /// Every sample.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Sample> + ExactSizeIterator {
        (0..self.len()).map(|row| self.get(row))
    }

    /// Appends a sample.
    #[inline]
    pub fn push(&mut self, time: Timestamp, value: Value, quality: Quality) {
        let tag = Tag { kind: value.kind(), quality };
        let bits = value.scalar_bits().unwrap_or_else(|| {
            self.compounds.push(value);
            self.compounds.len() as u64 - 1
        });
        self.push_row(time, bits, tag);
    }

    /// Appends a Good float.
    #[inline]
    pub fn push_float(&mut self, time: Timestamp, value: f64) {
        self.push_row(time, value.to_bits(), Tag::default());
    }

    /// Appends a scalar, given its [`Value::scalar_bits`].
    #[inline(always)]
    pub fn push_scalar(&mut self, time: Timestamp, bits: u64, tag: Tag) {
        assert!(tag.kind.is_scalar(), "only a scalar has bits");
        self.push_row(time, bits, tag);
    }

    #[inline(always)]
    fn push_row(&mut self, time: Timestamp, bits: u64, tag: Tag) {
        self.times.push(time);
        self.bits.push(bits);
        if !self.tags.is_empty() {
            self.tags.push(tag);
        } else if self.common_tag != tag {
            self.tag_rows_from(self.len() - 1, tag);
        }
    }

    #[inline]
    fn tag_rows_from(&mut self, first: usize, tag: Tag) {
        if first == 0 {
            self.common_tag = tag;
        } else if first < self.len() && (tag != self.common_tag || !self.tags.is_empty()) {
            self.tags.resize(first, self.common_tag);
            self.tags.resize(self.times.len(), tag);
        }
    }

    /// Lets `fill` append equally many times and scalar bits, all of which get `tag`.
    /// If it fails, what it appended is removed.
    #[inline]
    pub fn extend_scalars<E>(
        &mut self,
        tag: Tag,
        fill: impl FnOnce(&mut Vec<Timestamp>, &mut Vec<u64>) -> Result<(), E>,
    ) -> Result<(), E> {
        assert!(tag.kind.is_scalar(), "{:?} is no scalar", tag.kind);
        let first = self.len();
        fill(&mut self.times, &mut self.bits).inspect_err(|_| self.truncate(first))?;
        assert_eq!(self.times.len(), self.bits.len(), "columns differ in length");
        self.tag_rows_from(first, tag);
        Ok(())
    }

    /// Appends some rows of `other`.
    pub fn extend_from(&mut self, other: &Self, rows: Range<usize>) {
        match other.common_tag() {
            Some(tag) if tag.kind.is_scalar() => {
                let first = self.len();
                self.times.extend_from_slice(&other.times[rows.clone()]);
                self.bits.extend_from_slice(&other.bits[rows]);
                self.tag_rows_from(first, tag);
            }
            _ => rows.map(|row| other.get(row)).for_each(|row| self.push(row.time, row.value, row.quality)),
        }
    }

    /// Keeps the first `len` rows.
    pub fn truncate(&mut self, len: usize) {
        self.times.truncate(len);
        self.bits.truncate(len);
        self.tags.truncate(len);
    }

    /// Removes some rows.
    #[inline]
    pub fn remove(&mut self, rows: Range<usize>) {
        if rows.is_empty() {
            return;
        }
        if !self.tags.is_empty() {
            self.tags.drain(rows.clone());
        }
        self.times.drain(rows.clone());
        self.bits.drain(rows);
    }

    /// The rows inside `range`, given that the samples are in order of time.
    #[inline]
    pub fn rows_in(&self, range: TimeRange) -> Range<usize> {
        let start = self.times.partition_point(|&time| time < range.first);
        start..start + self.times[start..].partition_point(|&time| time <= range.last)
    }

    /// Puts the samples in order of time. Of those that share a time, the last one pushed stays.
    pub fn sort_keeping_last(&mut self) {
        if self.times.is_sorted_by(|a, b| a < b) {
            return;
        }
        let mut order: Vec<(Timestamp, usize)> = self.times.iter().copied().zip(0..).collect();
        // The stable sort merges runs that are already in order.
        order.sort_by_key(|&(time, _)| time);
        order.dedup_by(|later, kept| {
            let same_time = later.0 == kept.0;
            if same_time {
                *kept = *later;
            }
            same_time
        });
        self.times.clear();
        self.times.extend(order.iter().map(|&(time, _)| time));
        self.bits = order.iter().map(|&(_, row)| self.bits[row]).collect();
        if !self.tags.is_empty() {
            self.tags = order.iter().map(|&(_, row)| self.tags[row]).collect();
        }
    }
}

impl FromIterator<Sample> for Samples {
    fn from_iter<I: IntoIterator<Item = Sample>>(rows: I) -> Self {
        let mut samples = Self::default();
        rows.into_iter().for_each(|row| samples.push(row.time, row.value, row.quality));
        samples
    }
}
