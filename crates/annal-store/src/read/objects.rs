//! Reads a series' objects by column, and builds only those that are asked for.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use annal_codec::{Malformed, ObjectColumns};
use annal_model::{AttributeRef, Object, Quality, Sample, Samples, TimeRange, Timestamp, Value};

use super::{TimelineReader, marked};
use crate::error::{Error, Result};
use crate::ids::SeriesId;
use crate::object::as_object;
use crate::segment::{Direction, Segment};

/// Consecutive objects of one series, in order of time. There is at least one.
pub struct Objects<'a> {
    times: Vec<Timestamp>,
    /// The row of each in the source.
    rows: Vec<usize>,
    source: Source<'a>,
    mark: u64,
}

/// Hides how long the columns' bytes live, which callers then need not name.
pub(super) trait Columns {
    fn attribute(&self, name: &str) -> Result<Vec<Option<AttributeRef<'_>>>, Malformed>;
    fn object(&self, row: usize) -> Result<Object, Malformed>;
}

impl Columns for ObjectColumns<'_> {
    fn attribute(&self, name: &str) -> Result<Vec<Option<AttributeRef<'_>>>, Malformed> {
        ObjectColumns::attribute(self, name)
    }

    fn object(&self, row: usize) -> Result<Object, Malformed> {
        ObjectColumns::object(self, row)
    }
}

pub(super) enum Source<'a> {
    Columns { columns: &'a dyn Columns, quality: Quality, segment: &'a Segment, offset: u64 },
    Samples(&'a Samples),
}

impl<'a> Objects<'a> {
    /// Those of `rows` that hold objects, if any does.
    pub(super) fn among(source: Source<'a>, times: &[Timestamp], mut rows: Vec<usize>) -> Option<Self> {
        if let Source::Samples(samples) = source {
            rows.retain(|&row| samples.compound(row).and_then(as_object).is_some());
        }
        (!rows.is_empty()).then(|| Self {
            times: rows.iter().map(|&row| times[row]).collect(),
            rows,
            source,
            mark: 0,
        })
    }

    pub(super) fn of_mount(self, mark: u64) -> Self {
        Self { mark, ..self }
    }

    /// How many there are.
    #[allow(clippy::len_without_is_empty, reason = "it is never empty")]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Their times.
    pub fn times(&self) -> &[Timestamp] {
        &self.times
    }

    /// The quality of one.
    pub fn quality(&self, row: usize) -> Quality {
        match self.source {
            Source::Columns { quality, .. } => quality,
            Source::Samples(samples) => samples.tag(self.rows[row]).quality,
        }
    }

    /// Each one's attribute of this name. No other attribute is decoded.
    pub fn attribute(&self, name: &str) -> Result<Vec<Option<AttributeRef<'_>>>> {
        match self.source {
            Source::Columns { columns, segment, offset, .. } => {
                let all = columns.attribute(name).map_err(|cause| segment.file.damage(offset, cause))?;
                Ok(if all.len() == self.len() {
                    all
                } else {
                    self.rows.iter().map(|&row| all[row]).collect()
                })
            }
            Source::Samples(samples) => {
                let attribute = |&row: &usize| {
                    let mut all = as_object(samples.compound(row)?)?.attributes.iter();
                    all.find(|attribute| attribute.0 == name).map(|attribute| attribute.1.borrowed())
                };
                Ok(self.rows.iter().map(attribute).collect())
            }
        }
    }

    /// One of them as a sample.
    pub fn sample(&self, row: usize) -> Result<Sample> {
        self.stored_sample(row).map(|sample| Sample { value: marked(sample.value, self.mark), ..sample })
    }

    fn stored_sample(&self, row: usize) -> Result<Sample> {
        match self.source {
            Source::Columns { columns, quality, segment, offset } => {
                let object =
                    columns.object(self.rows[row]).map_err(|cause| segment.file.damage(offset, cause))?;
                Ok(Sample { time: self.times[row], value: Value::Object(Arc::new(object)), quality })
            }
            Source::Samples(samples) => Ok(samples.get(self.rows[row])),
        }
    }
}

impl TimelineReader<'_> {
    /// Like [`Self::scan`], but visits only objects, and reads none of their bytes.
    pub fn scan_objects<E: From<Error>>(
        &mut self,
        series: SeriesId,
        range: TimeRange,
        direction: Direction,
        mut visit: impl FnMut(&mut Objects<'_>) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        self.merger.gives_whole_slices = true;
        let scanned = self.scan(series, range, direction, |run| {
            run.with_objects(|objects| objects.map_or(Ok(Continue(())), |mut objects| visit(&mut objects)))?
        });
        self.merger.gives_whole_slices = false;
        scanned
    }

    /// The last object in `range`.
    pub fn newest_object(&mut self, series: SeriesId, range: TimeRange) -> Result<Option<Sample>> {
        let mut newest = None;
        self.scan_objects(series, range, Direction::Backward, |objects| {
            newest = Some(objects.sample(objects.len() - 1)?);
            Ok::<_, Error>(Break(()))
        })?;
        Ok(newest)
    }
}
