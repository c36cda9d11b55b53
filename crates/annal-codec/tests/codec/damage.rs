//! Decoders survive any bytes, and append all or nothing.

use annal_codec::raw::{self, Reader};
use annal_codec::{Decoder, MAX_SLICE_SAMPLES};
use annal_model::{Kind, Samples, TimeRange, Timestamp};
use fastrand::Rng;

use crate::{EFFORTS, encoded, encoded_times, generate, span};

/// Changes a few bytes, mostly among the headers at the front.
fn damaged(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.u8(1..4) {
        let reach = if rng.bool() { bytes.len().min(12) } else { bytes.len() };
        let place = rng.usize(..=reach);
        match (rng.u8(..6), bytes.get_mut(place)) {
            (0 | 1, Some(byte)) => *byte ^= 1 << rng.u8(..8),
            (2, Some(byte)) => *byte = rng.u8(..),
            (3, Some(_)) => drop(bytes.remove(place)),
            (4, _) => drop(bytes.splice(place..place, vec![[0, 0xff][rng.usize(..2)]; rng.usize(1..10)])),
            _ => bytes.insert(place, rng.u8(..)),
        }
    }
    bytes
}

#[test]
fn damaged_values_give_all_rows_or_none() {
    let mut decoder = Decoder::default();
    for seed in 0..2500 {
        let rng = &mut Rng::with_seed(seed);
        let count = generate::count(rng).min(300);
        let samples = generate::samples(rng, count);
        let bytes = encoded(EFFORTS[seed as usize % 2], &samples);
        for attempt in 0..60 {
            let times = &samples.times()[..if attempt % 8 == 0 { rng.usize(..=count) } else { count }];
            let mut read = Samples::default();
            let result = decoder.values(&damaged(rng, &bytes), times, &mut read);
            assert_eq!(read.iter().count(), result.map_or(0, |()| times.len()), "seed {seed}");
        }
        let (cut, longer) = (&bytes[..rng.usize(..bytes.len())], &[&bytes[..], &[0]].concat());
        for bytes in [cut, longer] {
            assert!(decoder.values(bytes, samples.times(), &mut Samples::default()).is_err(), "seed {seed}");
        }
    }
}

#[test]
fn damaged_times_are_refused_or_still_ascend() {
    let mut decoder = Decoder::default();
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let count = generate::count(rng).min(300);
        let times = generate::times(rng, count);
        let bytes = encoded_times(EFFORTS[seed as usize % 2], &times);
        for attempt in 0..60 {
            let count = if attempt % 8 == 0 { rng.usize(..=count) } else { times.len() };
            let mut read = Vec::new();
            match decoder.times(&damaged(rng, &bytes), count, span(&times), &mut read) {
                Ok(()) => assert!(read.len() == count && read.is_sorted_by(|a, b| a < b), "seed {seed}"),
                Err(_) => assert!(read.is_empty(), "seed {seed}"),
            }
        }
    }
}

#[test]
fn even_times_must_fit_their_span() {
    let too_many = MAX_SLICE_SAMPLES + 1;
    for (count, first, last) in
        [(0, 0, 0), (1, 0, 1), (2, 5, 5), (2, 5, 4), (3, 0, 5), (too_many, 1, too_many as i64)]
    {
        let span = TimeRange { first: Timestamp(first), last: Timestamp(last) };
        assert!(Decoder::default().times(&[], count, span, &mut Vec::new()).is_err(), "{count} in {span:?}");
    }
}

#[test]
fn endless_nesting_is_refused() {
    let times = [0, 1, 2].map(Timestamp);
    // Strided integers whose addends are strided, and dictionaries of dictionaries.
    for bytes in [[&[0xc1][..], &[0x20, 2].repeat(100_000)].concat(), [0x3a, 1].repeat(100_000)] {
        assert!(Decoder::default().values(&bytes, &times, &mut Samples::default()).is_err());
    }
}

#[test]
fn a_damaged_value_is_refused_or_is_another_value() {
    for seed in 0..20_000 {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = Vec::new();
        raw::put_value(&mut bytes, &generate::values(rng, Kind::ALL[seed as usize % Kind::ALL.len()], 1)[0]);
        if let Ok(value) = Reader::new(&damaged(rng, &bytes)).value() {
            bytes.clear();
            raw::put_value(&mut bytes, &value);
            assert_eq!(Reader::new(&bytes).value(), Ok(value), "seed {seed}");
        }
    }
}

#[test]
fn oversized_raw_pieces_are_refused() {
    assert!(Reader::new(&[&[0xff; 9][..], &[2]].concat()).varint().is_err());
    assert!(Reader::new(&[&[0xfc][..], &[0xff; 7], &[1]].concat()).nanos().is_err());
    assert!(Reader::new(&[3, 0, 0]).count().is_err());
    assert!(Reader::new(&[1, 0xff]).text().is_err());
}
