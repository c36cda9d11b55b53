//! Prometheus's native histograms, exactly as they were sent.

/// A histogram with exponential or custom buckets. Equality compares bits.
#[derive(Clone, Debug)]
pub struct NativeHistogram {
    /// From -4 to 8, where bucket `i` ends at `2^(i * 2^-schema)`; or [`Self::CUSTOM_SCHEMA`].
    pub schema: i32,
    /// Observations no further than this from zero are in the zero bucket.
    pub zero_threshold: f64,
    /// The sum of the observations, or the stale marker.
    pub sum: f64,
    /// What the sender knew of a counter reset.
    pub reset_hint: ResetHint,
    /// Which positive buckets have counts.
    pub positive_spans: Vec<Span>,
    /// Which negative buckets have counts.
    pub negative_spans: Vec<Span>,
    /// The ascending upper bounds of custom buckets, without the last, which is infinite.
    pub custom_bounds: Vec<f64>,
    /// The counts.
    pub counts: Counts,
}

/// A run of consecutive buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The first span's first index, or the gap since the previous span.
    pub offset: i32,
    /// How many buckets it has.
    pub length: u32,
}

/// A histogram's counts, in the type that they were sent in.
#[derive(Clone, Debug)]
pub enum Counts {
    /// Whole counts.
    Int(Buckets<u64>),
    /// Fractional counts, as rules produce.
    Float(Buckets<f64>),
}

/// Absolute counts: neither cumulative nor differences.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Buckets<Count> {
    /// All observations, which includes NaNs that are in no bucket.
    pub total: Count,
    /// The zero bucket.
    pub zero: Count,
    /// One count for each bucket of the positive spans.
    pub positive: Vec<Count>,
    /// One count for each bucket of the negative spans.
    pub negative: Vec<Count>,
}

/// Whether a counter histogram was reset. The numbers are remote write's, and are stored on disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum ResetHint {
    /// The counts must tell.
    #[default]
    Unknown = 0,
    /// It was reset since the previous sample.
    Yes = 1,
    /// It was not.
    No = 2,
    /// It is a gauge, which has no resets.
    Gauge = 3,
}

impl ResetHint {
    /// Every hint, indexed by its number.
    pub const ALL: [Self; 4] = [Self::Unknown, Self::Yes, Self::No, Self::Gauge];
}

/// Why a histogram cannot be interpreted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum InvalidHistogram {
    #[error("histogram schema {0} is neither from -4 to 8 nor -53")]
    Schema(i32),
    #[error("histogram spans cover {spans} buckets, but {counts} counts came")]
    BucketCount { spans: u64, counts: usize },
    #[error("histogram spans overlap or reach past the last possible bucket")]
    Spans,
    #[error("histogram has a negative count")]
    NegativeCount,
    #[error("histogram count is {total}, but its buckets hold {in_buckets}")]
    Total { total: u64, in_buckets: u128 },
    #[error("histogram's custom bounds must ascend, and be neither NaN nor +Inf")]
    CustomBounds,
    #[error("histogram mixes custom bounds with exponential, zero or negative buckets")]
    MixedBuckets,
}

impl<Count: Copy> Buckets<Count> {
    /// Every count: the total, the zero bucket, the positive buckets, then the negative ones.
    pub fn iter(&self) -> impl Iterator<Item = Count> {
        [self.total, self.zero].into_iter().chain(self.positive.iter().chain(&self.negative).copied())
    }
}

impl NativeHistogram {
    /// The schema of histograms with custom bounds.
    pub const CUSTOM_SCHEMA: i32 = -53;

    /// Whether this marks the end of its series.
    pub fn is_stale(&self) -> bool {
        self.sum.to_bits() == crate::STALE_MARKER_BITS
    }

    /// Checks what Prometheus checks before it stores a histogram.
    pub fn validate(&self) -> Result<(), InvalidHistogram> {
        let (positive, negative, has_zero) = match &self.counts {
            Counts::Int(counts) => {
                let in_buckets: u128 = counts.iter().skip(1).map(u128::from).sum();
                let total = u128::from(counts.total);
                // An observed NaN is in no bucket, and makes the sum NaN.
                if in_buckets > total || (in_buckets < total && !self.sum.is_nan()) {
                    return Err(InvalidHistogram::Total { total: counts.total, in_buckets });
                }
                (counts.positive.len(), counts.negative.len(), counts.zero != 0)
            }
            Counts::Float(counts) => {
                if counts.iter().any(|count| count < 0.0) {
                    return Err(InvalidHistogram::NegativeCount);
                }
                (counts.positive.len(), counts.negative.len(), counts.zero != 0.0)
            }
        };
        let positive_end = check_spans(&self.positive_spans, positive)?;
        check_spans(&self.negative_spans, negative)?;
        let bounds = &self.custom_bounds;
        match self.schema {
            -4..=8 if bounds.is_empty() => Ok(()),
            -4..=8 => Err(InvalidHistogram::MixedBuckets),
            Self::CUSTOM_SCHEMA => {
                if has_zero || self.zero_threshold != 0.0 || !self.negative_spans.is_empty() {
                    Err(InvalidHistogram::MixedBuckets)
                } else if !bounds.is_sorted_by(|a, b| a < b) || !bounds.iter().all(|&b| b < f64::INFINITY) {
                    Err(InvalidHistogram::CustomBounds)
                } else if self.positive_spans.first().is_some_and(|span| span.offset < 0)
                    || positive_end > bounds.len() as i64 + 1
                {
                    Err(InvalidHistogram::Spans)
                } else {
                    Ok(())
                }
            }
            schema => Err(InvalidHistogram::Schema(schema)),
        }
    }
}

/// Returns the index after the last bucket.
fn check_spans(spans: &[Span], counts: usize) -> Result<i64, InvalidHistogram> {
    let covered = spans.iter().map(|span| u64::from(span.length)).sum();
    if covered != counts as u64 {
        return Err(InvalidHistogram::BucketCount { spans: covered, counts });
    }
    let end = spans.iter().map(|span| i64::from(span.offset) + i64::from(span.length)).sum();
    if spans.iter().skip(1).any(|span| span.offset < 0) || end > i64::from(i32::MAX) {
        return Err(InvalidHistogram::Spans);
    }
    Ok(end)
}

impl PartialEq for NativeHistogram {
    fn eq(&self, other: &Self) -> bool {
        fn float_bits(histogram: &NativeHistogram) -> impl Iterator<Item = u64> {
            let bounds = histogram.custom_bounds.iter().copied();
            [histogram.zero_threshold, histogram.sum].into_iter().chain(bounds).map(f64::to_bits)
        }
        let same_counts = match (&self.counts, &other.counts) {
            (Counts::Int(a), Counts::Int(b)) => a == b,
            (Counts::Float(a), Counts::Float(b)) => {
                a.positive.len() == b.positive.len()
                    && a.iter().map(f64::to_bits).eq(b.iter().map(f64::to_bits))
            }
            _ => false,
        };
        same_counts
            && (self.schema, self.reset_hint) == (other.schema, other.reset_hint)
            && (&self.positive_spans, &self.negative_spans) == (&other.positive_spans, &other.negative_spans)
            && float_bits(self).eq(float_bits(other))
    }
}
