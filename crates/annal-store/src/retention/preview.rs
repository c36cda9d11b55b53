//! A dry run: counts what other rules would hide, and changes nothing.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use annal_model::{TimeRange, Timestamp, Value};

use super::{Floors, Keep, Policy, Target};
use crate::error::{Error, Result};
use crate::ids::{IdSet, SeriesId, Track};
use crate::segment::Direction;
use crate::shared::Shared;

/// The samples that can be read now, and could not under other rules.
#[derive(Debug, Default)]
pub struct Preview {
    /// How many series the rule matches.
    pub matched: u64,
    /// How many series have any.
    pub series: u64,
    /// How many there are, objects included.
    pub samples: u64,
    /// The objects among them.
    pub objects: u64,
    /// The size of those.
    pub object_bytes: u64,
    /// The series that lose most, in that order.
    pub largest: Vec<Loss>,
}

/// What one series would lose.
#[derive(Debug)]
pub struct Loss {
    /// The series.
    pub series: SeriesId,
    /// How long it would be kept.
    pub keep: Keep,
    /// How many samples.
    pub samples: u64,
    /// The times of the first and the last of them.
    pub span: TimeRange,
}

impl Shared {
    pub(super) fn preview(&self, policy: Arc<Policy>, target: &Target, listed: usize) -> Result<Preview> {
        let mut old = IdSet::new();
        let timeline = self.timeline(|head| old |= &*head.tracks);
        let expiry = self.expiry(policy, self.retention.clock.read(None), Timestamp::MIN);
        let segments = &timeline.sources.segments;
        for index in segments
            .overlapping(TimeRange::half_open(Timestamp::MIN, expiry.latest_cutoff), Direction::Forward)
        {
            old |= &*segments[index].header()?.tracks;
        }
        let (mut floors, mut reader, mut preview) =
            (Floors::new(&expiry), timeline.reader(), Preview::default());
        preview.matched = expiry.policy.count(target, &self.catalog.view())?;
        let trim = |largest: &mut Vec<Loss>| {
            largest.sort_by_key(|loss| std::cmp::Reverse(loss.samples));
            largest.truncate(listed);
        };
        for series in Track::series_of(&old).iter().map(SeriesId) {
            let (track, keep) = (Track::samples(series), expiry.groups()?.keep(series));
            let range = TimeRange::half_open(Timestamp::MIN, floors.of(track)?);
            let mut loss = Loss { series, keep, samples: 0, span: TimeRange::EMPTY };
            reader.scan(series, range, Direction::Forward, |run| {
                (loss.samples, loss.span) = (loss.samples + run.count() as u64, loss.span.hull(run.span()));
                Ok::<_, Error>(Continue(()))
            })?;
            if loss.samples == 0 {
                continue;
            }
            if self.object_series.contains(track) {
                reader.scan_objects(series, range, Direction::Forward, |objects| {
                    preview.objects += objects.len() as u64;
                    for row in 0..objects.len() {
                        if let Value::Object(object) = objects.sample(row)?.value {
                            preview.object_bytes += object.body.size_bytes();
                        }
                    }
                    Ok::<_, Error>(Continue(()))
                })?;
            }
            (preview.series, preview.samples) = (preview.series + 1, preview.samples + loss.samples);
            preview.largest.push(loss);
            if preview.largest.len() > listed.saturating_mul(2) {
                trim(&mut preview.largest);
            }
        }
        trim(&mut preview.largest);
        Ok(preview)
    }
}
