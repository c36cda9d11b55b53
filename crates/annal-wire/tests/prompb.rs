//! Native histograms cross the protobuf form bit for bit.

use annal_model::{Buckets, Counts, InvalidHistogram, NativeHistogram, ResetHint, STALE_MARKER_BITS, Span};
use annal_wire::prompb::{Histogram, HistogramError, Sample};
use prost::Message;

fn whole_counts() -> NativeHistogram {
    NativeHistogram {
        schema: -2,
        zero_threshold: -0.0,
        sum: -0.0,
        reset_hint: ResetHint::Gauge,
        positive_spans: vec![Span { offset: -3, length: 2 }, Span { offset: 4, length: 1 }],
        negative_spans: vec![Span { offset: 0, length: 1 }],
        custom_bounds: vec![],
        counts: Counts::Int(Buckets { total: 20, zero: 1, positive: vec![9, 2, 3], negative: vec![5] }),
    }
}

#[test]
fn histograms_and_negative_zero_survive_the_wire() {
    let floats = Buckets { total: 0.0, zero: -0.0, positive: vec![0.1, -0.0, 3.0], negative: vec![5e-324] };
    for histogram in [whole_counts(), NativeHistogram { counts: Counts::Float(floats), ..whole_counts() }] {
        let message = Histogram::decode(&*Histogram::from((&histogram, -7)).encode_to_vec()).unwrap();
        assert_eq!(message.timestamp, -7);
        assert_eq!(NativeHistogram::try_from(message), Ok(histogram));
    }
    assert_eq!(Histogram::from((&whole_counts(), 0)).positive_deltas, [9, -7, 1]);
    let sample = Sample::decode(&*Sample { value: -0.0, timestamp: 0 }.encode_to_vec()).unwrap();
    assert!(sample.value.is_sign_negative());
}

#[test]
fn an_invalid_histogram_passes_only_as_a_stale_marker() {
    let valid = Histogram::from((&whole_counts(), 0));
    for (message, error) in [
        (Histogram { schema: 9, ..valid.clone() }, InvalidHistogram::Schema(9).into()),
        (Histogram { negative_deltas: vec![-1], ..valid.clone() }, InvalidHistogram::NegativeCount.into()),
        (Histogram { positive_counts: vec![1.0], ..valid.clone() }, HistogramError::MixedCounts),
        (Histogram { reset_hint: 4, ..valid }, HistogramError::ResetHint(4)),
    ] {
        let stale = Histogram { sum: f64::from_bits(STALE_MARKER_BITS), ..message.clone() };
        assert!(NativeHistogram::try_from(stale).unwrap().is_stale());
        assert_eq!(NativeHistogram::try_from(message), Err(error));
    }
}
