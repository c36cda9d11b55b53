//! Every bit comes back.

use std::sync::Arc;

use annal_codec::raw::{self, Reader};
use annal_codec::{Decoder, Encoder, MAX_SLICE_SAMPLES};
use annal_model::{Attribute, Kind, Object, ObjectBody, Samples, Timestamp, Value};
use fastrand::Rng;

use crate::{EFFORTS, encoded, encoded_times, generate, good, sizes};

#[test]
fn any_rows_come_back_through_reused_coders() {
    let (mut encoders, mut decoder) = (EFFORTS.map(Encoder::new), Decoder::default());
    for seed in 0..4000 {
        let rng = &mut Rng::with_seed(seed);
        let (before, count, after) = (rng.usize(..3), generate::count(rng), rng.usize(..3));
        let (samples, rows) = (generate::samples(rng, before + count + after), before..before + count);
        for encoder in &mut encoders {
            let (mut bytes, mut read) = (vec![0xee], Samples::default());
            encoder.values(&samples, rows.clone(), &mut bytes);
            read.extend_from(&samples, 0..before);
            assert_eq!(
                decoder.values(&bytes[1..], &samples.times()[rows.clone()], &mut read),
                Ok(()),
                "seed {seed}"
            );
            assert!(bytes[0] == 0xee && read.iter().eq(samples.iter().take(rows.end)), "seed {seed}");
        }
    }
}

#[test]
fn bytes_do_not_depend_on_earlier_slices() {
    for effort in EFFORTS {
        let mut reused = Encoder::new(effort);
        for seed in 0..300 {
            let (samples, mut bytes) = (generate::samples(&mut Rng::with_seed(seed), 200), Vec::new());
            reused.values(&samples, 0..200, &mut bytes);
            assert_eq!(bytes, encoded(effort, &samples), "seed {seed}");
        }
    }
}

#[test]
fn any_ascending_times_come_back() {
    for effort in EFFORTS {
        for seed in 0..2000 {
            let rng = &mut Rng::with_seed(seed);
            let count = generate::count(rng);
            encoded_times(effort, &generate::times(rng, count));
        }
        encoded_times(effort, &[i64::MIN, i64::MAX].map(Timestamp));
        encoded_times(effort, &[i64::MIN, i64::MAX - 1, i64::MAX].map(Timestamp));
    }
}

#[test]
fn columns_that_would_expand_too_far_are_kept_as_rows() {
    let object = |attributes| {
        let body = ObjectBody::Inline(Vec::new().into());
        Value::Object(Arc::new(Object { content_type: String::new(), attributes, body }))
    };
    let long_text = object(vec![("note".into(), Attribute::Text("x".repeat(9000)))]);
    let repeated_name = object(vec![("flag".into(), Attribute::Bool(true)); 2]);
    for value in [long_text, repeated_name, sizes::histogram(0, vec![1; 1100])] {
        let bytes = encoded(EFFORTS[0], &good(vec![value; MAX_SLICE_SAMPLES]));
        assert_eq!(bytes[1], 1, "the column's mode");
    }
}

#[test]
fn raw_pieces_come_back() {
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let number = [generate::any_width(rng), 1 << 63, u64::MAX >> 1][seed as usize % 50 / 24];
        let nanos = (number as i64).saturating_mul(1000i64.pow(rng.u32(..4)));
        let value = generate::values(rng, Kind::ALL[seed as usize % Kind::ALL.len()], 1).remove(0);
        let mut bytes = Vec::new();
        raw::put_varint(&mut bytes, number);
        raw::put_signed(&mut bytes, number as i64);
        raw::put_nanos(&mut bytes, nanos);
        raw::put_value(&mut bytes, &value);
        raw::put_bytes(&mut bytes, "größer".as_bytes());
        let mut reader = Reader::new(&bytes);
        let read = (reader.varint(), reader.signed(), reader.nanos(), reader.value(), reader.text());
        assert_eq!(read, (Ok(number), Ok(number as i64), Ok(nanos), Ok(value), Ok("größer")), "seed {seed}");
        assert!(reader.is_empty());
    }
}
