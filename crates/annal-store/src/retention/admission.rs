//! Keeps samples that have already expired out of a write.

use std::fmt::{self, Display};

use annal_model::{Kind, TimeRange, Timestamp};

use super::{Expiry, Keep};
use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::ids::SeriesId;
use crate::read::Sources;
use crate::shared::Shared;
use crate::store::Store;

/// The rows of a write that were too old to be stored.
#[derive(Clone, Debug, Default)]
pub struct Expired {
    /// How many there were.
    pub rows: u64,
    /// Of those, the histograms.
    pub histograms: u64,
    /// Of those, the exemplars.
    pub exemplars: u64,
    /// Explains the first.
    pub example: String,
}

impl Display for Expired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "refused {} for expired; any others are stored. {}", self.rows, self.example)
    }
}

/// Tells in advance what a write would refuse as expired.
pub struct Admission(Expiry);

impl Admission {
    /// The series' retention, if a sample at `time` is older than that.
    pub fn refuses(&self, series: SeriesId, time: Timestamp) -> Result<Option<Keep>> {
        if self.0.unexpired(series, TimeRange { first: time, last: time })?.is_empty() {
            Ok(Some(self.0.groups()?.keep(series)))
        } else {
            Ok(None)
        }
    }
}

impl Store {
    /// For series that exist by now, and times from `earliest` on. Gives nothing if none of those can be refused.
    pub fn admission(&self, earliest: impl FnOnce() -> Timestamp) -> Option<Admission> {
        self.shared.admission(earliest)
    }
}

impl Shared {
    fn admission(&self, earliest: impl FnOnce() -> Timestamp) -> Option<Admission> {
        let policy = self.retention.policy();
        let (&shortest, earliest) = (policy.lengths.first()?, earliest());
        let reading = self.retention.clock.read(Some(earliest));
        (earliest < reading.cutoff(shortest)).then(|| {
            Admission(Expiry::new(policy, reading, Timestamp::MIN, self.catalog.view(), Sources::default()))
        })
    }

    /// If some rows have expired: the others, and the error for once those are stored.
    pub fn without_expired(&self, batch: &Batch) -> Result<Option<(Batch, Error)>> {
        let times = batch.samples.times();
        let Some(admission) = self.admission(|| TimeRange::spanning(times).first) else { return Ok(None) };
        let (mut refused, mut expired) = (Vec::new(), Expired::default());
        for (row, (track, &time)) in batch.tracks.iter().zip(times).enumerate() {
            let Some(keep) = admission.refuses(track.series(), time)? else { continue };
            if refused.is_empty() {
                let name = self.catalog.view().name(track.series())?;
                expired.example = format!("{name} at {time} is older than its retention of {keep}");
            }
            refused.push(row);
            expired.histograms += u64::from(batch.samples.tag(row).kind == Kind::Histogram);
            expired.exemplars += u64::from(batch.samples.tag(row).kind == Kind::Exemplar);
        }
        if refused.is_empty() {
            return Ok(None);
        }
        expired.rows = refused.len() as u64;
        let (mut rest, mut start) = (Batch::default(), 0);
        for end in refused.into_iter().chain([batch.len()]) {
            rest.tracks.extend_from_slice(&batch.tracks[start..end]);
            rest.samples.extend_from(&batch.samples, start..end);
            start = end + 1;
        }
        Ok(Some((rest, Error::Expired(expired))))
    }
}
