//! Deletes objects for what they are, and not for where they are.

use std::ops::ControlFlow::Continue;

use annal_model::{TimeRange, Timestamp};

use crate::error::{Error, Result};
use crate::ids::{SeriesId, Track};
use crate::read::{Objects, TimelineReader};
use crate::segment::Direction;
use crate::store::Store;

const OBJECTS_A_COMMIT: usize = 1 << 20;

/// What [`Store::delete_objects`] removed, or would.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeletedObjects {
    /// How many they are.
    pub objects: u64,
    /// How many series had some.
    pub series: u64,
    last_series: Option<SeriesId>,
}

impl Store {
    /// Durably removes the objects whose rows `choose` gives. It may be asked twice about an object: one that is
    /// overwritten meanwhile goes only if it is chosen as it then is.
    pub fn delete_objects(
        &self,
        series: &[SeriesId],
        range: TimeRange,
        is_dry_run: bool,
        choose: impl Fn(&Objects<'_>) -> Result<Vec<usize>>,
    ) -> Result<DeletedObjects> {
        let (timeline, mut deleted, mut chosen) = (self.timeline(), DeletedObjects::default(), Vec::new());
        let mut delete = |chosen: Vec<_>| {
            for (id, _) in if is_dry_run { chosen } else { self.delete_still_chosen(&chosen, &choose)? } {
                deleted.objects += 1;
                deleted.series += u64::from(deleted.last_series.replace(id) != Some(id));
            }
            Ok(())
        };
        let mut reader = timeline.reader();
        for &id in series {
            each_chosen(&mut reader, id, range, &choose, |time| {
                chosen.push((id, time));
                if chosen.len() < OBJECTS_A_COMMIT { Ok(()) } else { delete(std::mem::take(&mut chosen)) }
            })?;
        }
        delete(chosen).map(|()| deleted)
    }

    /// Gives those that it deleted. No write reaches their times between this second look and the commit.
    fn delete_still_chosen(
        &self,
        chosen: &[(SeriesId, Timestamp)],
        choose: &impl Fn(&Objects<'_>) -> Result<Vec<usize>>,
    ) -> Result<Vec<(SeriesId, Timestamp)>> {
        let _held =
            self.shared.claims.hold(chosen.iter().map(|&(id, time)| (Track::samples(id), time)).collect());
        let (timeline, mut still) = (self.timeline(), Vec::new());
        let mut reader = timeline.reader();
        for own in chosen.chunk_by(|a, b| a.0 == b.0) {
            let (id, span) = (own[0].0, TimeRange { first: own[0].1, last: own[own.len() - 1].1 });
            each_chosen(&mut reader, id, span, choose, |time| {
                still.extend(own.binary_search(&(id, time)).map(|_| (id, time)));
                Ok(())
            })?;
        }
        self.delete_samples(&still).map(|()| still)
    }
}

fn each_chosen(
    reader: &mut TimelineReader<'_>,
    series: SeriesId,
    range: TimeRange,
    choose: &impl Fn(&Objects<'_>) -> Result<Vec<usize>>,
    mut visit: impl FnMut(Timestamp) -> Result<()>,
) -> Result<()> {
    reader.scan_objects(series, range, Direction::Forward, |objects| {
        choose(objects)?.into_iter().try_for_each(|row| visit(objects.times()[row]))?;
        Ok::<_, Error>(Continue(()))
    })
}
