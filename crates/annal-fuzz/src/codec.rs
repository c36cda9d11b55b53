//! Columns and snappy. What decodes must decode to the same after it is encoded again.

use annal_codec::raw::{Reader, put_nanos, put_value, put_varint};
use annal_codec::{BodyPlace, Decoder, Effort, Encoder, MAX_SLICE_SAMPLES, bodies_start};
use annal_model::{Kind, Samples, TimeRange, Timestamp};
use annal_wire::compression::{Compressed, Decompressor, Encoding};
use fastrand::Rng;

use crate::{Target, Verdict, generate};

pub const TARGETS: &[Target] = &[
    Target { name: "values", seeds: || seeded(400, values_seed), run: values },
    Target { name: "times", seeds: || seeded(100, times_seed), run: times },
    Target { name: "value", seeds: || seeded(100, value_seed), run: value },
    Target { name: "snappy", seeds: || seeded(30, snappy_seed), run: snappy },
];

fn seeded(count: u64, seed: fn(&mut Rng, Encoder, &mut Vec<u8>)) -> Vec<Vec<u8>> {
    let one = |number: u64| {
        let (mut out, effort) = (Vec::new(), [Effort::Fast, Effort::Small][number as usize % 2]);
        seed(&mut Rng::with_seed(number), Encoder::new(effort), &mut out);
        out
    };
    (0..count).map(one).collect()
}

fn values_seed(random: &mut Rng, mut encoder: Encoder, out: &mut Vec<u8>) {
    let count = generate::count(random).min(200);
    put_varint(out, count as u64);
    encoder.values(&generate::samples(random, count), 0..count, out);
}

fn values(input: &[u8]) -> Verdict {
    let (mut reader, mut decoder) = (Reader::new(input), Decoder::default());
    let times: Vec<_> =
        (0..reader.varint()?.min(MAX_SLICE_SAMPLES as u64 + 1) as i64).map(Timestamp).collect();
    let (bytes, place) = (reader.rest(), BodyPlace { segment: 1, offset: 12 });
    let columns = bodies_start(bytes).and_then(|start| bytes.get(..start as usize)).unwrap_or(bytes);
    decoder.values_without_bodies(columns, place, &times, &mut Samples::default()).ok();
    if let Ok(Some((objects, _))) = decoder.objects(columns, place, times.len()) {
        for object in [0, times.len() - 1].into_iter().filter_map(|row| objects.object(row).ok()) {
            object.attributes.iter().take(4).for_each(|(name, _)| drop(objects.attribute(name)));
        }
    }
    let (mut read, mut again, mut encoded) = (Samples::default(), Samples::default(), Vec::new());
    decoder.values(bytes, &times, &mut read).inspect_err(|_| assert!(read.is_empty()))?;
    Encoder::new([Effort::Fast, Effort::Small][input.len() % 2]).values(&read, 0..times.len(), &mut encoded);
    decoder.values(&encoded, &times, &mut again).expect("an encoder wrote it");
    assert!(read.iter().eq(again.iter()), "encoding changed the values");
    Ok(())
}

fn times_seed(random: &mut Rng, mut encoder: Encoder, out: &mut Vec<u8>) {
    let count = generate::count(random).min(200);
    let times = generate::times(random, count);
    put_varint(out, times.len() as u64);
    [times[0], times[times.len() - 1]].into_iter().for_each(|time| put_nanos(out, time.0));
    encoder.times(&times, out);
}

fn times(input: &[u8]) -> Verdict {
    let (mut reader, mut read) = (Reader::new(input), Vec::new());
    let count = reader.varint()? as usize;
    let span = TimeRange { first: Timestamp(reader.nanos()?), last: Timestamp(reader.nanos()?) };
    Decoder::default().times(reader.rest(), count, span, &mut read)?;
    assert!(read.len() == count && read.is_sorted_by(|a, b| a < b) && TimeRange::spanning(&read) == span);
    Ok(())
}

fn value_seed(random: &mut Rng, _: Encoder, out: &mut Vec<u8>) {
    let kind = Kind::ALL[random.usize(..Kind::ALL.len())];
    put_value(out, &generate::values(random, kind, 1)[0]);
}

fn value(input: &[u8]) -> Verdict {
    let (read, mut encoded) = (Reader::new(input).value()?, Vec::new());
    put_value(&mut encoded, &read);
    assert_eq!(Reader::new(&encoded).value(), Ok(read));
    Ok(())
}

fn snappy_seed(random: &mut Rng, _: Encoder, out: &mut Vec<u8>) {
    let words: Vec<_> = (0..8).map(|_| random.u64(..).to_string().repeat(random.usize(..8))).collect();
    let plain: String = (0..random.usize(1..40)).map(|_| &*words[random.usize(..8)]).collect();
    *out = snap::raw::Encoder::new().compress_vec(plain.as_bytes()).expect("it is short");
}

/// Agrees with the `snap` crate.
fn snappy(input: &[u8]) -> Verdict {
    const LIMIT_BYTES: usize = 1 << 20;
    let mut decompressor = Decompressor::default();
    Compressed::encoded(Encoding::Gzip, input, LIMIT_BYTES).and_then(|it| decompressor.decompress(it)).ok();
    let ours = decompressor.decompress(Compressed::inspect(input, LIMIT_BYTES)?);
    if !input.starts_with(&zstd::zstd_safe::MAGICNUMBER.to_le_bytes()) {
        assert_eq!(
            ours.as_ref().ok().copied(),
            snap::raw::Decoder::new().decompress_vec(input).ok().as_deref()
        );
    }
    Ok(ours.map(drop)?)
}
