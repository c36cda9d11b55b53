//! The codec, through its public interface.

mod damage;
mod generate;
mod known_bytes;
mod recordings;
mod round_trip;
mod sizes;

use annal_codec::{Decoder, Effort, Encoder};
use annal_model::{Quality, Samples, TimeRange, Timestamp, Value};

const EFFORTS: [Effort; 2] = [Effort::Fast, Effort::Small];

fn tagged(rows: impl IntoIterator<Item = (Value, Quality)>) -> Samples {
    let mut samples = Samples::default();
    rows.into_iter()
        .zip(0..)
        .for_each(|((value, quality), time)| samples.push(Timestamp(time), value, quality));
    samples
}

fn good(values: impl IntoIterator<Item = Value>) -> Samples {
    tagged(values.into_iter().map(|value| (value, Quality::GOOD)))
}

fn floats(values: impl IntoIterator<Item = f64>) -> Samples {
    good(values.into_iter().map(Value::Float))
}

fn span(times: &[Timestamp]) -> TimeRange {
    TimeRange { first: times[0], last: times[times.len() - 1] }
}

/// Encodes values, and checks that they come back.
fn encoded(effort: Effort, samples: &Samples) -> Vec<u8> {
    let (mut bytes, mut read) = (Vec::new(), Samples::default());
    Encoder::new(effort).values(samples, 0..samples.len(), &mut bytes);
    Decoder::default().values(&bytes, samples.times(), &mut read).unwrap();
    assert!(read.iter().eq(samples.iter()), "{effort:?} changed a value");
    bytes
}

/// Encodes times, and checks that they come back.
fn encoded_times(effort: Effort, times: &[Timestamp]) -> Vec<u8> {
    let (mut bytes, mut read) = (Vec::new(), Vec::new());
    Encoder::new(effort).times(times, &mut bytes);
    Decoder::default().times(&bytes, times.len(), span(times), &mut read).unwrap();
    assert_eq!(read, times);
    bytes
}
