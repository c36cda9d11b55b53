//! Seeded columns of every shape that the encoders tell apart, and some that they cannot.

use std::sync::Arc;

use annal_codec::MAX_SLICE_SAMPLES;
use annal_model::{
    Attribute, Buckets, Counts, Exemplar, Kind, Labels, NativeHistogram, Object, ObjectBody, Quality,
    ResetHint, STALE_MARKER_BITS, Samples, Span, Timestamp, Value,
};
use fastrand::Rng;

const AWKWARD: [u64; 12] = [
    0,
    1,
    u64::MAX,
    1 << 63,
    (1 << 63) - 1,
    STALE_MARKER_BITS,
    0xfff8_0000_dead_beef,
    f64::INFINITY.to_bits(),
    f64::MIN.to_bits(),
    0.30000000000000004f64.to_bits(),
    2251799813685248f64.to_bits(),
    1e-22f64.to_bits(),
];

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub fn count(rng: &mut Rng) -> usize {
    let most = pick(rng, &[4, 30, 30, 130, 130, 700, 2 * MAX_SLICE_SAMPLES]);
    rng.usize(1..=most).min(MAX_SLICE_SAMPLES)
}

pub fn any_width(rng: &mut Rng) -> u64 {
    (rng.i64(..) >> rng.u32(..64)) as u64
}

/// Repeats some values, and replaces some with outliers.
fn disturb(rng: &mut Rng, values: &mut [u64]) {
    let (repeats, outliers) = (pick(rng, &[0.0, 0.0, 0.6, 0.97]), pick(rng, &[0.0, 0.0, 0.01, 0.3]));
    let reach = pick(rng, &[1, 1, 20]);
    for row in 0..values.len() {
        if rng.f64() < repeats {
            values[row] = values[row.saturating_sub(rng.usize(1..=reach))];
        } else if rng.f64() < outliers {
            values[row] = if rng.bool() { pick(rng, &AWKWARD) } else { any_width(rng) };
        }
    }
}

fn integers(rng: &mut Rng, count: usize) -> Vec<u64> {
    let (shift, tail) = (pick(rng, &[0, 20, 40, 50, 56, 60, 62, 63]), pick(rng, &[1, 8, 64]));
    let mut values: Vec<u64> = (0..count).map(|_| (rng.i64(..) >> shift >> rng.u32(..tail)) as u64).collect();
    disturb(rng, &mut values);
    for _ in 0..rng.u8(..3) {
        let mut sum = any_width(rng) >> pick(rng, &[0, 50]);
        for value in &mut values {
            sum = sum.wrapping_add(*value);
            *value = sum;
        }
    }
    let (stride, addend) = (pick(rng, &[1, 1, 1, 10, 4096, 12345, 1 << 62]), pick(rng, &[0, 0, 7]));
    values.iter_mut().for_each(|value| *value = value.wrapping_mul(stride).wrapping_add(addend));
    disturb(rng, &mut values);
    values
}

fn float_bits(rng: &mut Rng, count: usize) -> Vec<u64> {
    let (power, style, digits) = (10f64.powi(rng.i32(..).rem_euclid(12)), rng.u8(..8), rng.usize(2..11));
    let (printed, mut sum) = (|value: f64| format!("{value:.digits$e}").parse().unwrap(), 0.0);
    let values = integers(rng, count).into_iter().map(|bits| {
        let decimal = bits as i64 as f64 / power;
        sum += decimal;
        f64::to_bits(match style {
            0 => f64::from_bits(bits),
            1 => bits as i64 as f64 * (1.0 / power),
            2 => f64::from(decimal as f32),
            3 => sum,
            4 => printed(decimal / 7.0),
            5 => printed(f64::from((decimal / 7.0) as f32)),
            _ => decimal,
        })
    });
    let mut values: Vec<u64> = values.collect();
    disturb(rng, &mut values);
    values
}

fn text(rng: &mut Rng) -> String {
    if rng.bool() {
        pick(rng, &["", "open", "größer"]).into()
    } else {
        (0..rng.u8(..9)).map(|_| rng.char(..)).collect()
    }
}

fn few<T>(rng: &mut Rng, item: impl Fn(&mut Rng) -> T) -> Vec<T> {
    (0..rng.u8(..4)).map(|_| item(rng)).collect()
}

fn any_float(rng: &mut Rng) -> f64 {
    f64::from_bits(if rng.bool() { pick(rng, &AWKWARD) } else { rng.u64(..) })
}

/// Seldom a valid one.
fn histogram(rng: &mut Rng) -> NativeHistogram {
    fn buckets<T>(rng: &mut Rng, count: fn(&mut Rng) -> T) -> Buckets<T> {
        Buckets { total: count(rng), zero: count(rng), positive: few(rng, count), negative: few(rng, count) }
    }
    let span = |rng: &mut Rng| Span {
        offset: pick(rng, &[0, 1, -1, i32::MIN, i32::MAX]),
        length: pick(rng, &[0, 1, 2, u32::MAX]),
    };
    NativeHistogram {
        schema: any_width(rng) as i32,
        zero_threshold: any_float(rng),
        sum: any_float(rng),
        reset_hint: pick(rng, &ResetHint::ALL),
        positive_spans: few(rng, span),
        negative_spans: few(rng, span),
        custom_bounds: few(rng, any_float),
        counts: if rng.bool() {
            Counts::Int(buckets(rng, any_width))
        } else {
            Counts::Float(buckets(rng, any_float))
        },
    }
}

fn object(rng: &mut Rng) -> Object {
    let attribute = |rng: &mut Rng| match rng.u8(..4) {
        0 => Attribute::Int(any_width(rng) as i64),
        1 => Attribute::Float(any_float(rng)),
        2 => Attribute::Bool(rng.bool()),
        _ => Attribute::Text(text(rng)),
    };
    let body = if rng.bool() {
        ObjectBody::Inline(text(rng).into())
    } else {
        let [pack, ordinal, size_bytes] = [(); 3].map(|()| any_width(rng));
        ObjectBody::Packed { pack, ordinal, size_bytes, hash: rng.u128(..) }
    };
    Object { content_type: text(rng), attributes: few(rng, |rng| (text(rng), attribute(rng))), body }
}

pub fn values(rng: &mut Rng, kind: Kind, count: usize) -> Vec<Value> {
    let bits = if matches!(kind, Kind::Float | Kind::Exemplar) {
        float_bits(rng, count)
    } else {
        integers(rng, count)
    };
    let values = bits.into_iter().map(|bits| {
        // Equal bits make equal values, so these repeat too.
        let rng = &mut Rng::with_seed(bits);
        match kind {
            Kind::Text => Value::Text(text(rng).into()),
            Kind::Histogram => Value::Histogram(Arc::new(histogram(rng))),
            Kind::Object => Value::Object(Arc::new(object(rng))),
            Kind::Exemplar => {
                let labels = Labels::from([("trace_id", text(rng).as_str())]);
                Value::Exemplar(Arc::new(Exemplar { labels, value: f64::from_bits(bits) }))
            }
            scalar => Value::from_scalar_bits(scalar, bits).unwrap(),
        }
    });
    values.collect()
}

pub fn samples(rng: &mut Rng, count: usize) -> Samples {
    let (kinds, qualities) = (pick(rng, &[1, 1, 1, 3]), pick(rng, &[1, 1, 1, 3]));
    let mut column = || {
        let any = pick(rng, &Kind::ALL);
        let kind = pick(rng, &[Kind::Float, Kind::Float, Kind::Int, any, any]);
        values(rng, kind, count)
    };
    let columns: Vec<_> = (0..kinds).map(|_| column()).collect();
    let qualities: Vec<_> =
        (0..qualities).map(|_| Quality(pick(rng, &[0, 0, 0, 1 << 31, u32::MAX]))).collect();
    let tags = integers(rng, count).into_iter().map(|tag| tag as usize).enumerate();
    crate::tagged(
        tags.map(|(row, tag)| (columns[tag % kinds][row].clone(), qualities[tag / 3 % qualities.len()])),
    )
}

/// At most `count` times.
pub fn times(rng: &mut Rng, count: usize) -> Vec<Timestamp> {
    let step = pick(rng, &[0, 1, 15_000_000_000, 1 << 60]);
    let on_grid = integers(rng, count)
        .into_iter()
        .zip(0u64..)
        .map(|(offset, row)| offset.wrapping_add(row.wrapping_mul(step)));
    let mut times: Vec<_> = on_grid.map(|time| Timestamp(time as i64)).collect();
    times.sort();
    times.dedup();
    times
}
