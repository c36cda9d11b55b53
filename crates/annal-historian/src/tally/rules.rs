//! Which samples a read uses, and what it needs to know of them.

use annal_model::{Kind, Quality, STALE_MARKER_BITS, Sample, Value};
use annal_store::Summary;

use crate::number::{Number, float, same};
use crate::statistics::Detail;

/// The status of a result that has nothing to go on.
pub const NO_DATA: Quality = Quality(0x809B_0000);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Good,
    Uncertain,
    /// By its quality, or because its value is of no use.
    Bad,
    /// A `BadNoData` entry, which marks where there is no data and is no sample of it.
    NoData,
}

/// What is made of the time between two samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Joining {
    Nothing,
    /// Area and quality between neighbours: OPC UA's simple bounds.
    Simple,
    /// How long each sample's value and quality lasted.
    States,
    /// Area under straight lines between usable samples: OPC UA's interpolated bounds.
    Bridged,
    Transitions,
    Increase,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub uncertain_is_bad: bool,
    /// Whether usable Uncertain samples enter the statistics, as Good ones do.
    pub gathers_uncertain: bool,
    /// Whether a value that is no finite number or boolean makes a sample Bad.
    pub needs_numbers: bool,
    pub stepped: Option<bool>,
    pub detail: Detail,
    pub joining: Joining,
}

impl Rules {
    /// For the statistics of all that is not Bad.
    pub fn plain(detail: Detail) -> Self {
        Self {
            uncertain_is_bad: false,
            gathers_uncertain: true,
            needs_numbers: false,
            stepped: None,
            detail,
            joining: Joining::Nothing,
        }
    }

    #[inline]
    pub fn class(&self, sample: &Sample) -> Class {
        let has_value = match sample.value {
            _ if self.needs_numbers => Number::of(&sample.value).is_some(),
            Value::Float(float) => float.to_bits() != STALE_MARKER_BITS,
            Value::Absent => false,
            _ => true,
        };
        match sample.quality {
            quality if quality.without_flags() == NO_DATA => Class::NoData,
            quality if quality.is_bad() || !has_value => Class::Bad,
            quality if quality.is_good() => Class::Good,
            _ => Class::Uncertain,
        }
    }

    #[inline]
    pub fn is_usable(&self, class: Class) -> bool {
        class == Class::Good || (class == Class::Uncertain && !self.uncertain_is_bad)
    }

    pub fn uses(&self, sample: &Sample) -> bool {
        self.is_usable(self.class(sample))
    }

    /// Whether a straight line leads from this sample to the next.
    pub fn slopes(&self, from: &Sample) -> bool {
        !self.stepped.unwrap_or(from.value.kind() != Kind::Float) && Number::of(&from.value).is_some()
    }

    /// Whether the summary says all that these rules need of its samples.
    pub fn is_served_by(&self, summary: &Summary) -> bool {
        let (min, max) = (&summary.min.value, &summary.max.value);
        same(min, max)
            || match self.joining {
                Joining::States if self.needs_numbers => float(min) > 0.0 || float(max) < 0.0,
                Joining::Transitions => false,
                Joining::Increase => summary.never_falls,
                _ => self.detail != Detail::Spread,
            }
    }
}
