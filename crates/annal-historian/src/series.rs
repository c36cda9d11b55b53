//! What a read needs to know of a series.

use annal_model::Samples;
use annal_store::{Point, Result, Run, SeriesId};

/// Stands between the store and every read, to leave samples out or to change their values.
/// A read through one decodes every slice, since summaries describe what is stored.
pub trait Transform: Sync {
    /// Appends what `run` becomes. It may drop samples, but not add, move or reorder any.
    /// `scratch` is empty, and may take the run's samples.
    fn apply(&self, run: Run, scratch: &mut Samples, out: &mut Samples) -> Result<()>;
}

impl<F: Fn(&Samples, &mut Samples) + Sync> Transform for F {
    fn apply(&self, run: Run, scratch: &mut Samples, out: &mut Samples) -> Result<()> {
        run.append_to(scratch).map(|()| self(scratch, out))
    }
}

/// A series, and how to read it.
#[derive(Clone, Copy)]
pub struct Series<'a> {
    /// Its id in the store.
    pub id: SeriesId,
    /// Whether a value lasts until the next one. By default floats slope, and the rest are stepped.
    pub stepped: Option<bool>,
    /// Whether its last value is still in force now. If not, its data ends with its last sample.
    pub holds: bool,
    /// What its samples pass through.
    pub transform: Option<&'a dyn Transform>,
}

impl Series<'_> {
    /// A series that does not hold, as it is stored.
    pub fn new(id: SeriesId) -> Self {
        Self { id, stepped: None, holds: false, transform: None }
    }
}

impl From<&Point> for Series<'_> {
    fn from(point: &Point) -> Self {
        Self { id: point.id, stepped: point.settings.stepped, holds: point.holds(), transform: None }
    }
}
