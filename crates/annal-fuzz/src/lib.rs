//! One fuzz target for each parser and decoder. `fuzz/run` drives them with libFuzzer, and this crate's test with
//! seeded mutations. Whatever the input, none may panic, hang or take much memory.
//!
//! ```
//! let times = annal_fuzz::targets().find(|target| target.name == "time").unwrap();
//! assert!((times.run)(b"2026-03-01T08:00:00Z").is_ok() && (times.run)(b"\xff").is_err());
//! ```

mod codec;
mod files;
mod generate;
mod imports;
mod iotdb;
mod names;
mod parcels;
mod queries;
mod replies;
mod site;
mod upkeep;
mod writes;

use annal_model::{Quality, Samples, Timestamp, Value};

/// An error is a refusal of the input, which is no fault.
pub type Verdict<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// A parser or decoder, with what uses its result.
pub struct Target {
    /// What it reads.
    pub name: &'static str,
    /// Makes inputs that it accepts.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics at a fault.
    pub run: fn(&[u8]) -> Verdict,
}

/// All of them.
pub fn targets() -> impl Iterator<Item = &'static Target> {
    [
        codec::TARGETS,
        files::TARGETS,
        upkeep::TARGETS,
        writes::TARGETS,
        iotdb::TARGETS,
        imports::TARGETS,
        replies::TARGETS,
        queries::TARGETS,
        names::TARGETS,
        parcels::TARGETS,
    ]
    .into_iter()
    .flatten()
}

/// Makes one input of two.
fn join(first: &[u8], second: &[u8]) -> Vec<u8> {
    [&u16::try_from(first.len()).expect("a seed is short").to_le_bytes(), first, second].concat()
}

fn split(input: &[u8]) -> Verdict<(&[u8], &[u8])> {
    let (len, rest) = input.split_first_chunk().ok_or("too short")?;
    Ok(rest.split_at_checked(u16::from_le_bytes(*len).into()).ok_or("too short")?)
}

fn each_line(text: &str) -> Vec<Vec<u8>> {
    text.lines().map(|line| line.trim().into()).collect()
}

/// For [`generate`].
fn tagged(rows: impl IntoIterator<Item = (Value, Quality)>) -> Samples {
    let mut samples = Samples::default();
    (0..).zip(rows).for_each(|(time, (value, quality))| samples.push(Timestamp(time), value, quality));
    samples
}
