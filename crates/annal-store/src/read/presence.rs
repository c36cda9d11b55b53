//! Which series one segment or head has near a selection's range.

use std::sync::Arc;

use annal_model::TimeRange;

use crate::ids::{EXEMPLARS_HIGH, IdSet, Sequence};
use crate::tombstone::Tombstone;

/// A source's tracks as they were when the selection was made.
pub(super) struct Presence {
    pub tracks: Arc<IdSet>,
    pub span: TimeRange,
    pub clean_through: Sequence,
    pub is_head: bool,
}

impl Presence {
    /// Those of `series` that have samples or exemplars here, unless a delete hides all that lies in `range`.
    pub fn of(&self, series: &IdSet, range: TimeRange, tombstones: &[Arc<Tombstone>]) -> IdSet {
        let with_exemplars = self.tracks.bitmaps();
        let with_exemplars =
            with_exemplars.filter_map(|(high, low)| Some((high.checked_sub(EXEMPLARS_HIGH)?, low.clone())));
        let mut present = (series & &*self.tracks) | (series & IdSet::from_bitmaps(with_exemplars));
        let wanted = self.span.intersection(range);
        for tombstone in tombstones {
            if tombstone.reaches(wanted, self.clean_through) && tombstone.covers(wanted) {
                present -= &tombstone.tracks;
            }
        }
        present
    }

    /// Whether [`Self::of`] has any. One look usually tells, where the sets may have millions.
    pub fn has_any(&self, series: &IdSet, range: TimeRange, tombstones: &[Arc<Tombstone>]) -> bool {
        let in_both = |id: u64| series.contains(id) && self.tracks.contains(id);
        (tombstones.is_empty() && [series.min(), self.tracks.min()].into_iter().flatten().any(in_both))
            || !self.of(series, range, tombstones).is_empty()
    }
}
