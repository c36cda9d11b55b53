//! The lines of JSON that VictoriaMetrics exports.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use annal_model::{STALE_MARKER_BITS, Samples, Timestamp};
use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};

use crate::remote_read::received::Fetched;

const BUFFER_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: u64 = 64 << 20;

/// Parameters of the request. With `reduce_mem_usage` the first line comes at once, but the source's deduplication is not applied.
pub fn options(is_probe: bool) -> &'static str {
    if is_probe { "max_rows_per_line=1&reduce_mem_usage=1" } else { "max_rows_per_line=10000" }
}

#[derive(Deserialize)]
struct Line {
    metric: BTreeMap<String, String>,
    values: Vec<Number>,
    timestamps: Vec<i64>,
}

/// What each line of a reply holds.
pub fn pieces(body: impl Read) -> impl Iterator<Item = io::Result<Fetched>> {
    let (mut body, mut line) = (BufReader::with_capacity(BUFFER_BYTES, body), Vec::new());
    std::iter::from_fn(move || {
        line.clear();
        let read = body.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
        read.and_then(|length| (length > 0).then(|| parse(&line)).transpose()).transpose()
    })
}

fn parse(line: &[u8]) -> io::Result<Fetched> {
    // A failure in the middle of an export is written into it.
    let parsed: Line = serde_json::from_slice(line).map_err(|cause| {
        let text = String::from_utf8_lossy(&line[..line.len().min(300)]);
        io::Error::other(format!("a line is no export of VictoriaMetrics ({cause}): {text:?}"))
    })?;
    if parsed.values.len() != parsed.timestamps.len() {
        return Err(io::Error::new(ErrorKind::InvalidData, "a line has unequal numbers of values and times"));
    }
    let mut samples = Samples::default();
    for (millis, Number(value)) in parsed.timestamps.into_iter().zip(parsed.values) {
        samples.push_float(Timestamp::from_millis(millis).ok_or(ErrorKind::InvalidData)?, value);
    }
    Ok((parsed.metric.into_iter().collect(), samples))
}

/// Infinities are text, and a stale marker is `null`.
struct Number(f64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberVisitor).map(Self)
    }
}

struct NumberVisitor;

impl Visitor<'_> for NumberVisitor {
    type Value = f64;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a number")
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_unit<E>(self) -> Result<f64, E> {
        Ok(f64::from_bits(STALE_MARKER_BITS))
    }
}
