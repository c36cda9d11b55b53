//! Each kind of data costs about what it holds, with either effort.

use std::sync::Arc;

use annal_codec::Effort;
use annal_model::{
    Attribute, Buckets, Counts, NativeHistogram, Object, ObjectBody, Quality, ResetHint, STALE_MARKER_BITS,
    Samples, Span, Timestamp, Value,
};
use fastrand::Rng;

use crate::{EFFORTS, encoded, encoded_times, floats, generate, good, tagged};

const ROWS: usize = 1000;
const STALE: f64 = f64::from_bits(STALE_MARKER_BITS);

#[track_caller]
fn assert_at_most(bytes: usize, samples: &Samples) {
    let sizes = EFFORTS.map(|effort| encoded(effort, samples).len());
    assert!(sizes.iter().all(|&size| size <= bytes), "{sizes:?} bytes");
}

/// A walk whose steps hold four bits, so 500 bytes in all.
fn walk() -> impl Iterator<Item = f64> {
    let (mut rng, mut level) = (Rng::with_seed(1), 20_000);
    (0..ROWS).map(move |_| {
        level += rng.i32(-8..8);
        f64::from(level)
    })
}

pub fn histogram(offset: i32, positive: Vec<u64>) -> Value {
    Value::Histogram(Arc::new(NativeHistogram {
        schema: 3,
        zero_threshold: 0.0,
        sum: 1.0,
        reset_hint: ResetHint::No,
        positive_spans: vec![Span { offset, length: positive.len() as u32 }],
        negative_spans: vec![],
        custom_bounds: vec![],
        counts: Counts::Int(Buckets { total: positive.iter().sum(), zero: 0, positive, negative: vec![] }),
    }))
}

#[test]
fn a_constant_takes_at_most_nine_bytes() {
    let rng = &mut Rng::with_seed(1);
    for bits in (0..300).map(|_| generate::any_width(rng)) {
        let float = [f64::from_bits(bits), bits as f64, bits as f64 / 1e5].map(Value::Float);
        for value in float.into_iter().chain([Value::Int(bits as i64), Value::Uint(bits)]) {
            assert_at_most(9, &good(vec![value; 50]));
        }
    }
    for value in [Value::Float(0.0), Value::Float(1.0), Value::Int(0), Value::Bool(false), Value::Absent] {
        assert_at_most(1, &good(vec![value; ROWS]));
    }
}

#[test]
fn decimals_cost_their_steps() {
    assert_at_most(520, &floats(walk().map(|level| level / 100.0)));
    assert_at_most(520, &floats(walk().map(|level| level * 4096.0)));
    assert_at_most(520, &floats(walk().map(|level| f64::from((level / 1000.0) as f32))));
    let sums = walk().scan(0.0, |sum, level| {
        *sum += level / 1000.0;
        Some(*sum)
    });
    assert_at_most(900, &floats(sums));
}

#[test]
fn outliers_spoil_nothing_else() {
    let spoilt = |mut values: Vec<f64>| {
        (values[0], values[400], values[ROWS - 1]) = (std::f64::consts::PI, -0.0, STALE);
        floats(values)
    };
    assert_at_most(60, &spoilt(vec![21.5; ROWS]));
    // The double step across an outlier can cost the fast effort a fifth bit.
    assert_at_most(680, &spoilt(walk().map(|level| level / 100.0).collect()));
    assert_at_most(680, &spoilt(walk().map(|level| level * 4096.0).collect()));
}

#[test]
fn bad_absent_samples_cost_a_bit_each() {
    let rows =
        walk().flat_map(|level| [(Value::Float(level / 10.0), Quality::GOOD), (Value::Absent, Quality::BAD)]);
    assert_at_most(790, &tagged(rows));
}

#[test]
fn a_converter_s_few_levels_make_a_dictionary() {
    let samples = floats(walk().map(|level| (level / 4.0).round() * std::f64::consts::PI));
    assert!(encoded(Effort::Small, &samples).len() < 500);
}

#[test]
fn noise_grows_by_one_byte() {
    let mut rng = Rng::with_seed(1);
    assert_at_most(8 * ROWS + 1, &floats((0..ROWS).map(|_| f64::from_bits(rng.u64(..)))));
}

#[test]
fn repeated_texts_are_stored_once() {
    let states = (0..ROWS).map(|row| Value::Text(["running", "stopped", "tripped"][row / 100 % 3].into()));
    assert_at_most(50, &good(states));
}

#[test]
fn buckets_keep_their_columns_as_spans_grow() {
    let rows = (0..ROWS as u64).map(|row| {
        let added = row / 100;
        histogram(-(added as i32), vec![1_000_000 + 3 * row; 50 + added as usize])
    });
    assert_at_most(700, &good(rows));
}

#[test]
fn attributes_lie_apart_from_bodies() {
    let rows = walk().map(|level| {
        let attributes = vec![
            ("speed".into(), Attribute::Float(level / 10.0)),
            ("colour".into(), Attribute::Text("red".into())),
        ];
        let body = ObjectBody::Inline("frame".into());
        Value::Object(Arc::new(Object { content_type: "image/jpeg".into(), attributes, body }))
    });
    let samples = good(rows);
    assert_at_most(5 * ROWS + 570, &samples);
    assert!(encoded(Effort::Fast, &samples).ends_with("frame".repeat(ROWS).as_bytes()));
}

#[test]
fn times_cost_only_their_jitter() {
    let at_millis = |millis: i64| Timestamp::from_millis(1_800_000_000_123 + millis).unwrap();
    for effort in EFFORTS {
        let mut times: Vec<_> = (0..ROWS as i64).map(|row| at_millis(row * 15_000)).collect();
        for count in [1, 2, 3, ROWS] {
            assert_eq!(encoded_times(effort, &times[..count]).len(), 0);
        }
        let mut rng = Rng::with_seed(1);
        for _ in 0..50 {
            times[rng.usize(1..ROWS)].0 += rng.i64(3..7) * 1_000_000;
        }
        assert!(encoded_times(effort, &times).len() < 80);
    }
}
