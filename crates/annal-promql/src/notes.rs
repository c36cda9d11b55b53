//! Warnings and infos. Clients match their texts, which are therefore Prometheus's.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::error::Position;
use crate::syntax::literal::{format_general, quote};

const MAX_SHOWN: usize = 10;
const MAX_KEPT: usize = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    /// Holds the bits of the quantile, so that NaN equals itself.
    InvalidQuantile(u64),
    BadBucketLabel(String),
    FloatsAndHistograms,
    FloatsAndHistogramsInAggregation,
    ClassicAndNative,
    NotCounter,
    NotGauge,
    ExponentialAndCustom,
    IncompatibleLayouts(&'static str),
    ConflictingResets(&'static str),
    SortInRangeQuery,
    MaybeNotCounter,
    ForcedMonotonicity,
    IncompatibleTypes([&'static str; 3]),
    IgnoredInAggregation(&'static str),
    IgnoredInRange,
    Reconciled(&'static str),
    QuantileIsNan,
    QuantileIsSkewed,
    FractionOmitsNan,
}

impl Note {
    /// The warnings for those of some quantiles that are the furthest from valid.
    pub fn invalid_quantiles(quantiles: &[f64]) -> Vec<Self> {
        let nan = quantiles.iter().copied().find(|quantile| quantile.is_nan());
        let high = quantiles.iter().copied().reduce(f64::max).filter(|&highest| highest > 1.0);
        let low = quantiles.iter().copied().reduce(f64::min).filter(|&lowest| lowest < 0.0);
        [nan, high, low].into_iter().flatten().map(|it| Self::InvalidQuantile(it.to_bits())).collect()
    }

    fn text(&self, metric: &str) -> String {
        let name = quote(metric);
        let named = if metric.is_empty() { String::new() } else { format!(" for metric name {name}") };
        let warning = |text: &str, detail: &str| format!("PromQL warning: {text}{detail}");
        let info = |text: &str, detail: &str| format!("PromQL info: {text}{detail}");
        match self {
            Self::InvalidQuantile(bits) => warning(
                "quantile value should be between 0 and 1, got ",
                &format_general(f64::from_bits(*bits)),
            ),
            Self::BadBucketLabel(value) => warning(
                "bucket label \"le\" is missing or has a malformed value of ",
                &(quote(value) + &named),
            ),
            Self::FloatsAndHistograms => {
                warning("encountered a mix of histograms and floats for metric name ", &name)
            }
            Self::FloatsAndHistogramsInAggregation => {
                warning("encountered a mix of histograms and floats for aggregation", "")
            }
            Self::ClassicAndNative => {
                warning("vector contains a mix of classic and native histograms", &named)
            }
            Self::NotCounter => warning("this native histogram metric is not a counter: ", &name),
            Self::NotGauge => warning("this native histogram metric is not a gauge: ", &name),
            Self::ExponentialAndCustom => warning(
                "vector contains a mix of histograms with exponential and custom buckets schemas",
                &named,
            ),
            Self::IncompatibleLayouts(op) => {
                warning("incompatible bucket layout encountered for binary operator ", op)
            }
            Self::ConflictingResets(during) => {
                warning("conflicting counter resets during histogram ", during)
            }
            Self::SortInRangeQuery => warning(
                "sort is ineffective for range queries since results are always ordered by labels",
                "",
            ),
            Self::MaybeNotCounter => info(
                "metric might not be a counter, name does not end in _total/_sum/_count/_bucket: ",
                &name,
            ),
            Self::ForcedMonotonicity => info(
                "input to histogram_quantile needed to be fixed for monotonicity (see \
                 https://prometheus.io/docs/prometheus/latest/querying/functions/#histogram_quantile)",
                &named,
            ),
            Self::IncompatibleTypes([left, op, right]) => info(
                "incompatible sample types encountered for binary operator ",
                &format!("{op:?}: {left} {op} {right}"),
            ),
            Self::IgnoredInAggregation(name) => info("ignored histogram in ", &format!("{name} aggregation")),
            Self::IgnoredInRange => info(
                "ignored histograms in a range containing both floats and histograms for metric name ",
                &name,
            ),
            Self::Reconciled(during) => info("mismatched custom buckets were reconciled during ", during),
            Self::QuantileIsNan => {
                info("input to histogram_quantile has NaN observations, result is NaN", &named)
            }
            Self::QuantileIsSkewed => {
                info("input to histogram_quantile has NaN observations, result is skewed higher", &named)
            }
            Self::FractionOmitsNan => info(
                "input to histogram_fraction has NaN observations, which are excluded from all fractions",
                &named,
            ),
        }
    }
}

/// The notes on one series, before they are put in words.
#[derive(Default)]
pub struct Notes {
    raised: Vec<Note>,
    /// Neighbouring series tend to repeat these notes for this metric.
    filed: (Vec<Note>, String),
}

impl Notes {
    pub fn is_empty(&self) -> bool {
        self.raised.is_empty()
    }

    pub fn raise(&mut self, note: Note) {
        if !self.raised.contains(&note) {
            self.raised.push(note);
        }
    }

    /// Moves the notes to the query's notebook. They are about the series with these encoded labels,
    /// in the expression at `offset`.
    #[inline]
    pub fn file(&mut self, notebook: &Notebook, labels: &str, offset: usize) {
        if self.raised.is_empty() {
            return;
        }
        let metric = crate::labels::metric(labels);
        if self.raised != self.filed.0 || metric != self.filed.1 {
            self.raised.iter().for_each(|note| notebook.write(note, metric, offset));
            self.filed = (self.raised.clone(), metric.to_owned());
        }
        self.raised.clear();
    }
}

/// A query's notes, each with the last offset that it is about.
#[derive(Default)]
pub struct Notebook(Mutex<BTreeMap<String, usize>>);

impl Notebook {
    pub fn write(&self, note: &Note, metric: &str, offset: usize) {
        let (text, mut all) = (note.text(metric), self.0.lock());
        if all.len() < MAX_KEPT {
            all.entry(text).and_modify(|known| *known = offset.max(*known)).or_insert(offset);
        }
    }

    /// The notes of one kind, `warning` or `info`.
    pub fn read(&self, kind: &str, query: &str) -> Vec<String> {
        let all = self.0.lock();
        let mut of_kind = all.iter().filter(|(text, _)| text["PromQL ".len()..].starts_with(kind));
        let placed = |(text, &offset)| format!("{text} ({})", Position::of(query, offset));
        let mut shown: Vec<_> = of_kind.by_ref().take(MAX_SHOWN).map(placed).collect();
        if let omitted @ 1.. = of_kind.count() {
            shown.push(format!("{omitted} more {kind} annotations omitted"));
        }
        shown
    }
}
