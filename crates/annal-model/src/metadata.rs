//! What is known about a series or a metric, apart from its samples.

use std::collections::BTreeMap;

/// A series' settings. `None` leaves the default in force.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The engineering unit.
    pub unit: Option<String>,
    /// What the series measures.
    pub description: Option<String>,
    /// The type that its creator declared.
    pub declared_type: Option<DeclaredType>,
    /// Whether a value lasts until the next one, instead of sloping toward it.
    pub stepped: Option<bool>,
    /// Whether it is reported on change, so that its last value stays in force.
    pub hold: Option<bool>,
    /// What a protocol mapped to its name. Any other source that maps to the same name is refused.
    pub source: Option<String>,
    /// A second name for the last node of its path, in tree SQL.
    pub alias: Option<String>,
    /// Pairs that tree SQL can search by. They are no part of its name.
    pub tags: Option<BTreeMap<String, String>>,
    /// Pairs that tree SQL only shows.
    pub attributes: Option<BTreeMap<String, String>>,
}

impl Settings {
    /// Takes over the fields that `changes` has. An empty text or map clears a field.
    pub fn update(&mut self, changes: &Self) {
        for (text, change) in [
            (&mut self.unit, &changes.unit),
            (&mut self.description, &changes.description),
            (&mut self.source, &changes.source),
            (&mut self.alias, &changes.alias),
        ] {
            if let Some(change) = change {
                *text = (!change.is_empty()).then(|| change.clone());
            }
        }
        for (pairs, change) in [(&mut self.tags, &changes.tags), (&mut self.attributes, &changes.attributes)]
        {
            if let Some(change) = change {
                *pairs = (!change.is_empty()).then(|| change.clone());
            }
        }
        self.declared_type = changes.declared_type.or(self.declared_type);
        self.stepped = changes.stepped.or(self.stepped);
        self.hold = changes.hold.or(self.hold);
    }
}

/// A type that a client can declare, which may be narrower than the stored one. The numbers are stored on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[allow(missing_docs, reason = "the names are those of the types")]
pub enum DeclaredType {
    Bool = 0,
    Int32 = 1,
    Int64 = 2,
    Uint64 = 3,
    Float32 = 4,
    Float64 = 5,
    Text = 6,
    String = 7,
    Timestamp = 8,
    Date = 9,
    Blob = 10,
}

impl DeclaredType {
    /// Every type, indexed by its number.
    pub const ALL: [Self; 11] = [
        Self::Bool,
        Self::Int32,
        Self::Int64,
        Self::Uint64,
        Self::Float32,
        Self::Float64,
        Self::Text,
        Self::String,
        Self::Timestamp,
        Self::Date,
        Self::Blob,
    ];
}

/// A metric family's type. The numbers are Prometheus's, and are stored on disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
#[allow(missing_docs, reason = "the names are those of OpenMetrics")]
pub enum MetricType {
    #[default]
    Unknown = 0,
    Counter = 1,
    Gauge = 2,
    Histogram = 3,
    GaugeHistogram = 4,
    Summary = 5,
    Info = 6,
    StateSet = 7,
}

impl MetricType {
    /// Every type, indexed by its number.
    pub const ALL: [Self; 8] = [
        Self::Unknown,
        Self::Counter,
        Self::Gauge,
        Self::Histogram,
        Self::GaugeHistogram,
        Self::Summary,
        Self::Info,
        Self::StateSet,
    ];
}

/// One description of a metric family, in owned or borrowed text. Senders may give a family several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MetricMetadata<Text = String> {
    /// The family's name.
    pub metric: Text,
    /// Its type.
    pub metric_type: MetricType,
    /// Its help text.
    pub help: Text,
    /// Its unit.
    pub unit: Text,
}
