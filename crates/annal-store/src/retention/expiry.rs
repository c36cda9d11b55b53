//! Says where each series starts, once what has expired is left out.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use annal_model::{TimeRange, Timestamp};

use super::clock::Reading;
use super::groups::Groups;
use super::rules::nanos;
use super::{Keep, Policy};
use crate::catalog::CatalogView;
use crate::error::Result;
use crate::ids::{IdSet, SeriesId, Track};
use crate::object::as_object;
use crate::read::{Sources, TimelineReader};
use crate::segment::Direction;

/// How long a mistake in the rules can be undone.
pub(crate) const GRACE: Duration = Duration::from_secs(3600);

/// What has expired at one moment. It asks the catalog only once a read reaches back that far.
pub(crate) struct Expiry {
    pub policy: Arc<Policy>,
    pub reading: Reading,
    /// Everything before this is to make room under the quota.
    horizon: Timestamp,
    /// Nothing from here on has expired.
    pub latest_cutoff: Timestamp,
    catalog: Arc<CatalogView>,
    /// All samples, expired or not.
    all: Sources,
    groups: OnceLock<Result<Arc<Groups>>>,
    holding: OnceLock<Result<IdSet>>,
}

impl Expiry {
    /// `catalog` must be no older than `policy`.
    pub fn new(
        policy: Arc<Policy>,
        reading: Reading,
        horizon: Timestamp,
        catalog: Arc<CatalogView>,
        all: Sources,
    ) -> Self {
        let latest_cutoff =
            policy.lengths.first().map_or(horizon, |&length| reading.cutoff(length).max(horizon));
        let (groups, holding) = Default::default();
        Self { policy, reading, horizon, latest_cutoff, catalog, all, groups, holding }
    }

    pub fn groups(&self) -> Result<&Groups> {
        self.groups.get_or_init(|| self.policy.groups(&self.catalog)).as_deref().map_err(Clone::clone)
    }

    /// The series whose value in force is spared.
    pub fn holding(&self) -> Result<&IdSet> {
        let holding = self.holding.get_or_init(|| self.catalog.holding(&self.catalog.every_id()));
        holding.as_ref().map_err(Clone::clone)
    }

    pub fn cutoff(&self, keep: Keep) -> Timestamp {
        keep.length().map_or(self.horizon, |length| self.reading.cutoff(length).max(self.horizon))
    }

    /// Whether something from `time` on had expired as soon as the rules changed, and that was a short while ago.
    pub fn is_in_grace(&self, keep: Keep, time: Timestamp) -> bool {
        let Some((changed, length)) = self.policy.changed.zip(keep.length()) else { return false };
        self.reading.cutoff(GRACE) < changed && time.0 < changed.0.saturating_sub(nanos(length))
    }

    /// The part of `range` in which none of the series' samples has expired.
    pub fn unexpired(&self, series: SeriesId, range: TimeRange) -> Result<TimeRange> {
        if range.first >= self.latest_cutoff {
            return Ok(range);
        }
        Ok(TimeRange { first: range.first.max(self.cutoff(self.groups()?.keep(series))), ..range })
    }

    /// Those of `tracks` whose samples at `time` have not expired.
    pub fn alive_at(&self, tracks: Arc<IdSet>, time: Timestamp) -> Result<Arc<IdSet>> {
        if time >= self.latest_cutoff {
            return Ok(tracks);
        }
        let alive = self.groups()?.split(&tracks).filter(|&(keep, _)| self.cutoff(keep) <= time);
        Ok(Arc::new(alive.fold(IdSet::new(), |all, (_, tracks)| all | tracks)))
    }
}

/// Finds each track's *floor*: its cutoff, or the time of the value that is in force there.
pub(crate) struct Floors<'a> {
    pub expiry: &'a Expiry,
    reader: Option<Box<TimelineReader<'a>>>,
    last: Option<(Track, Timestamp)>,
}

impl<'a> Floors<'a> {
    pub fn new(expiry: &'a Expiry) -> Self {
        Self { expiry, reader: None, last: None }
    }

    /// The part of `range` from the track's floor on.
    #[inline]
    pub fn clamp(&mut self, track: Track, range: TimeRange) -> Result<TimeRange> {
        if self.expiry.unexpired(track.series(), range)? == range {
            return Ok(range);
        }
        Ok(TimeRange { first: range.first.max(self.of(track)?), ..range })
    }

    pub fn of(&mut self, track: Track) -> Result<Timestamp> {
        if let Some((_, floor)) = self.last.filter(|last| last.0 == track) {
            return Ok(floor);
        }
        let (expiry, series) = (self.expiry, track.series());
        let mut floor = expiry.unexpired(series, TimeRange::ALL)?.first;
        if floor > Timestamp::MIN && expiry.holding()?.contains(track.0) {
            let reader = self.reader.get_or_insert_with(|| Box::new(TimelineReader::new(&expiry.all)));
            let up_to_cutoff = TimeRange { first: Timestamp::MIN, last: floor };
            let in_force = reader.find(series, up_to_cutoff, Direction::Backward, |_| true)?;
            floor = in_force.filter(|it| as_object(&it.value).is_none()).map_or(floor, |it| it.time);
        }
        self.last = Some((track, floor));
        Ok(floor)
    }
}
