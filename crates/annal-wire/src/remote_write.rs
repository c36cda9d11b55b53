//! Receives Prometheus remote write, 1.0 and 2.0: stores what is valid, and names the rest.
//!
//! A series' labels are only hashed as they lie in the request. They are parsed and checked when the
//! store does not know that hash.

mod dialect;
mod fields;
mod pairs;

use std::sync::Arc;

use annal_codec::Malformed;
use annal_model::{
    DuplicateLabel, Exemplar, Labels, METRIC_NAME, NativeHistogram, Quality, Timestamp, Value,
};
use annal_store::{Batch, Name, NameHash, Naming, SeriesId, Store, Unnamed};
use prost::Message;

use self::dialect::{Content, Dialect, LabelList, SAMPLES, V1, V2};
use self::fields::{Field, Fields, value_and_time};
use self::pairs::{MAX_CLUSTERS, Sieve, Verdict};
pub use self::pairs::{Pairs, Sifted};
use crate::intake::{BYTES_A_SAMPLE, COMMIT_BYTES, LabelFault, Limits, MAX_ITEM_BYTES, Outcome, Receiver};
use crate::prompb;
use crate::refusals::abridged;

/// A request is taken this many series at a time, so that memory stays in proportion to its size.
const SERIES_AT_ONCE: usize = 16 << 10;
/// How much a histogram or an exemplar can grow when it is decoded.
const DECODED_GROWTH: usize = 8;

const MAX_METADATA_BYTES: usize = 64 << 10;

/// Which message a request holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// `prometheus.WriteRequest`
    V1,
    /// `io.prometheus.write.v2.Request`
    V2,
}

/// Why a request as a whole failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Nothing of it was stored.
    #[error("the body is not a remote write request: {}", .0.0)]
    Malformed(#[from] Malformed),
    /// Some of it may have been stored; sending it again is harmless.
    #[error(transparent)]
    Store(#[from] annal_store::Error),
}

/// Why a part of a request is refused.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("its message is malformed: {}", .0.0)]
    Malformed(#[from] Malformed),
    #[error("it refers to symbol {0}, which the request does not have")]
    NoSuchSymbol(u64),
    #[error("it has text that is not UTF-8")]
    NotUtf8,
    #[error(transparent)]
    Labels(#[from] LabelFault),
    #[error("the time {0} ms is outside the years 1678 to 2261")]
    Time(i64),
    #[error("{0}")]
    Histogram(String),
    #[error("a histogram or exemplar is over the limit of {MAX_ITEM_BYTES} bytes")]
    LargeItem,
    #[error("its name, help and unit are over the limit of {MAX_METADATA_BYTES} bytes")]
    LongMetadata,
    #[error("its cluster is new, and {MAX_CLUSTERS} others are sending")]
    Clusters,
}

impl Fault {
    fn reason(&self) -> &'static str {
        match self {
            Self::Malformed(_) | Self::NoSuchSymbol(_) => "malformed_series",
            Self::NotUtf8 => "invalid_labels",
            Self::Labels(fault) => fault.reason(),
            Self::Clusters => "cluster_limit",
            Self::Time(_) => "time_out_of_range",
            Self::Histogram(_) => "invalid_histogram",
            Self::LargeItem | Self::LongMetadata => "size_limit",
        }
    }
}

impl From<DuplicateLabel> for Fault {
    fn from(duplicate: DuplicateLabel) -> Self {
        Self::Labels(Unnamed::DuplicateLabel(duplicate).into())
    }
}

impl Receiver {
    /// Returns once the valid part of a decompressed remote write request is durable.
    pub fn write(
        &mut self,
        store: &Store,
        version: Version,
        request: &[u8],
        limits: &Limits,
    ) -> Result<Outcome, Error> {
        Ok(self.write_sifting(store, version, request, limits, None)?.0)
    }

    /// Like [`Self::write`], but of a series that has the replica label of `pairs`, it stores only what the followed
    /// replica sends, and without that label. All writes to one open store must name the same label.
    pub fn write_sifting(
        &mut self,
        store: &Store,
        version: Version,
        request: &[u8],
        limits: &Limits,
        pairs: Option<&Pairs>,
    ) -> Result<(Outcome, Sifted), Error> {
        let (hasher, sieve) = (store.hasher(), pairs.map(|pairs| Sieve::new(pairs, store)));
        match version {
            Version::V1 => self.receive(store, V1::new(hasher), request, limits, sieve),
            Version::V2 => self.receive(store, V2::new(hasher, request, limits)?, request, limits, sieve),
        }
    }

    fn receive<'a, D: Dialect<'a>>(
        &mut self,
        store: &Store,
        dialect: D,
        request: &'a [u8],
        limits: &Limits,
        sieve: Option<Sieve<'a, '_>>,
    ) -> Result<(Outcome, Sifted), Error> {
        let series = Vec::with_capacity((request.len() / 32).min(SERIES_AT_ONCE));
        let mut intake = Intake {
            dialect,
            limits,
            series,
            labels: Vec::new(),
            sieve,
            outcome: Outcome::default(),
            uncommitted_bytes: 0,
        };
        let mut fields = Fields::new(request);
        let mut unchecked = None;
        self.batch.clear();
        while !fields.rest().is_empty() {
            intake.outline(&mut fields, &mut self.hashes)?;
            // Nothing is stored of a request that turns out to be none.
            while let Some((number, field)) = unchecked.get_or_insert_with(|| fields.clone()).next()? {
                D::series(number, field)?;
            }
            if !intake.dialect.descriptions().is_empty() {
                store.describe_metrics(intake.dialect.descriptions())?;
                intake.dialect.descriptions().clear();
            }
            store.resolve(&self.hashes, &mut intake, &mut self.ids)?;
            for (index, id) in self.ids.iter().enumerate() {
                if let Some(id) = *id {
                    intake.add_items(index, id, &mut self.batch, store)?;
                }
            }
        }
        intake.outcome.store(store, &mut self.batch)?;
        self.batch.clear();
        Ok((intake.outcome, intake.sieve.map(|sieve| sieve.sifted).unwrap_or_default()))
    }
}

/// The work on one request.
struct Intake<'a, 'l, D> {
    dialect: D,
    limits: &'l Limits,
    series: Vec<Series<'a>>,
    /// Scratch for the labels of a new series.
    labels: LabelList<'a>,
    sieve: Option<Sieve<'a, 'l>>,
    outcome: Outcome,
    uncommitted_bytes: usize,
}

#[derive(Clone, Copy)]
struct Series<'a> {
    message: &'a [u8],
    content: Content<'a>,
}

impl<'a, D: Dialect<'a>> Intake<'a, '_, D> {
    /// Replaces the series at hand, and `hashes`, with the request's next ones.
    fn outline(&mut self, fields: &mut Fields<'a>, hashes: &mut Vec<NameHash>) -> Result<(), Error> {
        self.series.clear();
        hashes.clear();
        for _ in 0..SERIES_AT_ONCE {
            let Some((number, field)) = fields.next()? else { break };
            let Some(message) = D::series(number, field)? else {
                if let Err(fault) = self.dialect.other_field(number, field) {
                    self.outcome.refusals.add("invalid_metadata", 1, || format!("Metadata: {fault}"));
                }
                continue;
            };
            if let Some(sieve) = &mut self.sieve {
                match sieve.judge(&self.dialect, message)? {
                    Verdict::Store => {}
                    Verdict::Discard => continue,
                    Verdict::TooManyClusters => {
                        self.refuse(message, 1, &Fault::Clusters);
                        continue;
                    }
                }
            }
            let outline = self.dialect.guess_outline(message).or_else(|| self.outline_exactly(message));
            if let Some((hash, content)) = outline {
                hashes.push(hash);
                self.series.push(Series { message, content });
            }
        }
        Ok(())
    }

    /// Gives nothing for a series that is refused, or has nothing to store.
    #[inline]
    fn outline_exactly(&mut self, message: &'a [u8]) -> Option<(NameHash, Content<'a>)> {
        let outline =
            self.dialect.outline(message).inspect_err(|fault| self.refuse(message, 1, fault)).ok()?;
        if let Some(fault) = outline.metadata_fault {
            let example = || format!("Metadata of {}: {fault}", name(&self.dialect, message));
            self.outcome.refusals.add("invalid_metadata", 1, example);
        }
        (outline.content.items() > 0).then_some((outline.hash, outline.content))
    }

    #[inline]
    fn add_items(
        &mut self,
        index: usize,
        id: SeriesId,
        batch: &mut Batch,
        store: &Store,
    ) -> Result<(), Error> {
        let Series { message, content } = self.series[index];
        let mut fields = match content {
            Content::Fields(fields, _) => Fields::new(fields),
            Content::Sample(value, millis) => {
                self.add_sample((value, millis), id, batch).expect("six bytes hold no time out of range");
                return self.commit_if_large(batch, store);
            }
        };
        while let Some((number, field)) = fields.next()? {
            let added = if number == SAMPLES {
                let sample = field.bytes().and_then(|message| value_and_time(message, 1));
                sample.map_err(Fault::from).and_then(|sample| self.add_sample(sample, id, batch))
            } else if number == D::HISTOGRAMS || number == D::EXEMPLARS {
                self.add_compound(number, field, id, batch)
            } else {
                continue;
            };
            if let Err(fault) = added {
                self.refuse(message, 1, &fault);
            }
            self.commit_if_large(batch, store)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn commit_if_large(&mut self, batch: &mut Batch, store: &Store) -> Result<(), Error> {
        if self.uncommitted_bytes >= COMMIT_BYTES {
            self.outcome.store(store, batch)?;
            batch.clear();
            self.uncommitted_bytes = 0;
        }
        Ok(())
    }

    #[inline(always)]
    fn add_sample(
        &mut self,
        (value, millis): (f64, i64),
        id: SeriesId,
        batch: &mut Batch,
    ) -> Result<(), Fault> {
        batch.push_float(id, time(millis)?, value);
        self.outcome.samples += 1;
        self.uncommitted_bytes += BYTES_A_SAMPLE;
        Ok(())
    }

    #[inline(never)]
    fn add_compound(
        &mut self,
        number: u64,
        field: Field<'a>,
        id: SeriesId,
        batch: &mut Batch,
    ) -> Result<(), Fault> {
        let message = field.bytes()?;
        if message.len() > MAX_ITEM_BYTES {
            return Err(Fault::LargeItem);
        }
        if number == D::HISTOGRAMS {
            let sent =
                prompb::Histogram::decode(message).map_err(|error| Fault::Histogram(error.to_string()))?;
            let time = time(sent.timestamp)?;
            let histogram =
                NativeHistogram::try_from(sent).map_err(|error| Fault::Histogram(error.to_string()))?;
            batch.push(id, time, Value::Histogram(Arc::new(histogram)), Quality::GOOD);
            self.outcome.histograms += 1;
            self.uncommitted_bytes += message.len() * DECODED_GROWTH + size_of::<NativeHistogram>();
            return Ok(());
        }
        let ((value, millis), mut labels) = (value_and_time(message, 2)?, Vec::new());
        self.dialect.labels(message, self.limits, &mut labels)?;
        let exemplar = Exemplar { labels: Labels::new(labels)?, value };
        let time =
            time(millis)?.0.checked_add(nanos_within_millisecond(&exemplar)).ok_or(Fault::Time(millis))?;
        self.uncommitted_bytes += exemplar.labels.encoded().len() + 4 * BYTES_A_SAMPLE;
        batch.push_exemplar(id, Timestamp(time), exemplar);
        self.outcome.exemplars += 1;
        Ok(())
    }

    #[cold]
    fn refuse(&mut self, series: &'a [u8], items: u64, fault: &Fault) {
        self.outcome
            .refusals
            .add(fault.reason(), items, || format!("{}: {fault}", name(&self.dialect, series)));
    }
}

impl<'a, D: Dialect<'a>> Naming for Intake<'a, '_, D> {
    fn labels(&mut self, index: usize, name: &mut Name) -> Option<NameHash> {
        let message = self.series[index].message;
        // The outline may have been a guess.
        let outline =
            self.dialect.outline(message).inspect_err(|fault| self.refuse(message, 1, fault)).ok()?;
        let series = Series { message, content: outline.content };
        self.series[index] = series;
        let labels = &mut self.labels;
        labels.clear();
        let checked = self.dialect.labels(series.message, self.limits, labels).and_then(|()| {
            if let Some(sieve) = &self.sieve {
                labels.retain(|label| label.0 != sieve.pairs.replica_label);
            }
            name.extend(labels.iter().copied());
            let named = labels.iter().any(|&(name, value)| name == METRIC_NAME && !value.is_empty());
            if named { Ok(()) } else { Err(LabelFault::NoMetricName.into()) }
        });
        checked
            .inspect_err(|fault| self.refuse(series.message, series.content.items(), fault))
            .ok()
            .map(|()| outline.hash)
    }

    fn refused(&mut self, index: usize, why: Unnamed) {
        self.refuse(
            self.series[index].message,
            self.series[index].content.items(),
            &Fault::Labels(why.into()),
        );
    }
}

#[inline]
fn time(millis: i64) -> Result<Timestamp, Fault> {
    Timestamp::from_millis(millis).ok_or(Fault::Time(millis))
}

/// A series can have several exemplars in one millisecond, such as one for each bucket of a native
/// histogram. Their content picks the nanosecond, so that they stay apart and a retry replaces its own.
fn nanos_within_millisecond(exemplar: &Exemplar) -> i64 {
    let hash =
        xxhash_rust::xxh3::xxh3_64_with_seed(exemplar.labels.encoded().as_bytes(), exemplar.value.to_bits());
    (hash % 1_000_000) as i64
}

/// As much as can be read of a series' labels, as sent.
fn name<'a>(dialect: &impl Dialect<'a>, series: &'a [u8]) -> String {
    const SHOWN_LABELS: usize = 32;
    let mut labels = Vec::new();
    let shown = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(100)]).into_owned();
    let whole = dialect.each_label(series, |name, value| {
        labels.push(format!("{}={:?}", shown(name).escape_debug(), shown(value)));
        if labels.len() < SHOWN_LABELS { Ok(()) } else { Err(LabelFault::TooMany(SHOWN_LABELS).into()) }
    });
    labels.extend(whole.is_err().then(|| "…".to_owned()));
    abridged(format_args!("{{{}}}", labels.join(", ")))
}
