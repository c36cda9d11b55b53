//! What every protocol's writes share: buffers, limits and the outcome.

use annal_store::{Batch, NameHash, SeriesId, Store, Unnamed};

use crate::refusals::{Refusals, abridged};

/// The reason for refusing what is older than its retention.
pub const EXPIRED: &str = "expired";
/// The reason for refusing what would replace an object.
pub const CONFLICT: &str = "conflict";

/// A long request is committed in parts of about this many bytes, so that memory stays in proportion to its size.
pub(crate) const COMMIT_BYTES: usize = 4 << 20;
pub(crate) const BYTES_A_SAMPLE: usize = 24;
/// The limit on one text, histogram or exemplar, as it is sent.
pub(crate) const MAX_ITEM_BYTES: usize = 1 << 20;

/// Stores requests of any protocol. It holds buffers that are worth keeping from one to the next.
#[derive(Default)]
pub struct Receiver {
    pub(crate) hashes: Vec<NameHash>,
    pub(crate) ids: Vec<Option<SeriesId>>,
    pub(crate) batch: Batch,
}

/// What became of a request.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Samples stored, other than histograms.
    pub samples: u64,
    /// Histogram samples stored.
    pub histograms: u64,
    /// Exemplars stored.
    pub exemplars: u64,
    /// What was not stored.
    pub refusals: Refusals,
}

impl Outcome {
    /// Writes rows that have been counted. Those that would replace an object, or have expired, count as refused instead.
    pub fn store(&mut self, store: &Store, batch: &mut Batch) -> annal_store::Result<()> {
        loop {
            let written = store.write(batch);
            let Err(annal_store::Error::Conflict { series, time, all }) = written else {
                return self.settle(written);
            };
            let conflicts = foldhash::HashSet::from_iter(all);
            let (rows, [histograms, exemplars]) = (batch.len(), batch.histograms_and_exemplars());
            batch.retain(|series, time| !conflicts.contains(&(series, time)));
            let (rows, kept) = ((rows - batch.len()) as u64, batch.histograms_and_exemplars());
            self.refuse_counted(CONFLICT, rows, [histograms - kept[0], exemplars - kept[1]], format!(
                "{} has another object at {time}, stored or in this request; to replace a stored one, delete it first, \
                 or use the object route with overwrite=true",
                abridged(series)
            ));
        }
    }

    /// Takes the result of writing rows that have been counted, and counts those that had expired as refused instead.
    pub fn settle<T>(&mut self, written: annal_store::Result<T>) -> annal_store::Result<()> {
        let Err(annal_store::Error::Expired(expired)) = written else { return written.map(drop) };
        self.refuse_counted(
            EXPIRED,
            expired.rows,
            [expired.histograms, expired.exemplars],
            abridged(expired.example),
        );
        Ok(())
    }

    fn refuse_counted(
        &mut self,
        reason: &'static str,
        rows: u64,
        [histograms, exemplars]: [u64; 2],
        example: String,
    ) {
        self.samples -= rows - histograms - exemplars;
        self.histograms -= histograms;
        self.exemplars -= exemplars;
        self.refusals.add(reason, rows, || example);
    }
}

/// What the labels of a series or an exemplar may not exceed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many there are, the metric's name included.
    pub max_labels: usize,
    /// The length of a name.
    pub max_label_name_bytes: usize,
    /// The length of a value.
    pub max_label_value_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_labels: 256, max_label_name_bytes: 1 << 10, max_label_value_bytes: 64 << 10 }
    }
}

/// Why labels name no series.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum LabelFault {
    #[error("it has no metric name")]
    NoMetricName,
    #[error("a label has an empty name")]
    EmptyName,
    #[error("it has more than the limit of {0} labels")]
    TooMany(usize),
    #[error("a label's name has {0} bytes, over the limit of {1}")]
    LongName(usize, usize),
    #[error("the value of label {0:?} has {1} bytes, over the limit of {2}")]
    LongValue(String, usize, usize),
    #[error(transparent)]
    Unnamed(#[from] Unnamed),
}

impl LabelFault {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Unnamed(Unnamed::ActiveSeries(_)) => "active_series_limit",
            Self::Unnamed(Unnamed::Forbidden) => "forbidden",
            Self::Unnamed(Unnamed::OtherSource(_)) => "other_source",
            Self::Unnamed(Unnamed::LabelNames)
            | Self::TooMany(_)
            | Self::LongName(..)
            | Self::LongValue(..) => "label_limit",
            Self::NoMetricName | Self::EmptyName | Self::Unnamed(_) => "invalid_labels",
        }
    }
}

impl Limits {
    /// Checks a label that follows `earlier` others.
    #[inline]
    pub(crate) fn check(&self, earlier: usize, name: &str, value: &str) -> Result<(), LabelFault> {
        if earlier >= self.max_labels {
            Err(LabelFault::TooMany(self.max_labels))
        } else if name.is_empty() {
            Err(LabelFault::EmptyName)
        } else if name.len() > self.max_label_name_bytes {
            Err(LabelFault::LongName(name.len(), self.max_label_name_bytes))
        } else if value.len() > self.max_label_value_bytes {
            Err(LabelFault::LongValue(name.to_owned(), value.len(), self.max_label_value_bytes))
        } else {
            Ok(())
        }
    }

    /// Checks labels that are [encoded](annal_model::Labels::decode), in any order, and names the first fault.
    pub fn check_encoded(&self, labels: &str) -> Result<(), String> {
        self.check_all(annal_model::Labels::decode(labels)).map_err(|fault| fault.to_string())
    }

    pub(crate) fn check_all<'a>(
        &self,
        labels: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<(), LabelFault> {
        labels.enumerate().try_for_each(|(earlier, (name, value))| self.check(earlier, name, value))
    }
}
