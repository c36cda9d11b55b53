//! Spells numbers, times and labels as Prometheus's JSON does.
//!
//! ```
//! use annal_wire::json;
//!
//! let mut out = Vec::new();
//! json::put_point(&mut out, 1_500, 2e-7);
//! assert_eq!(out, br#"[1.500,"2e-07"]"#);
//! ```

use std::io::Write;

use annal_model::Labels;

/// Below this, every whole number is a float, so all its digits are needed.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

/// Appends the shortest decimal that reads back as `value`, without quotes. It has an exponent if its
/// magnitude is below 1e-6 or from 1e21.
#[inline]
pub fn put_float(out: &mut Vec<u8>, value: f64) {
    let (whole, magnitude) = (value as i64, value.abs());
    if (whole as f64).to_bits() == value.to_bits() && magnitude < EXACT_INTEGERS {
        out.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
    } else if (1e-5..EXACT_INTEGERS).contains(&magnitude) {
        out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
    } else {
        put_unusual_float(out, value);
    }
}

fn put_unusual_float(out: &mut Vec<u8>, value: f64) {
    if !value.is_finite() || value == 0.0 || (1.0..1e21).contains(&value.abs()) {
        return put_plain_float(out, value);
    }
    let mut buffer = zmij::Buffer::new();
    let (digits, exponent) = buffer.format_finite(value).split_once('e').expect("it is far from 1");
    if exponent == "-6" {
        out.extend_from_slice(if value < 0.0 { b"-0.00000" } else { b"0.00000" });
        return out.extend(digits.bytes().filter(u8::is_ascii_digit));
    }
    let sign: &[u8] = if exponent.starts_with('-') { b"e-" } else { b"e+" };
    let exponent = exponent.trim_start_matches(['-', '+']).as_bytes();
    for part in [digits.as_bytes(), sign, if exponent.len() == 1 { b"0" } else { b"" }, exponent] {
        out.extend_from_slice(part);
    }
}

/// Like [`put_float`], but never with an exponent, as a scalar result is spelled.
pub fn put_plain_float(out: &mut Vec<u8>, value: f64) {
    match value {
        f64::INFINITY => out.extend_from_slice(b"+Inf"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-Inf"),
        _ => write!(out, "{value}").expect("writing to memory succeeds"),
    }
}

/// Appends Unix milliseconds as seconds, with three decimals or none.
#[inline]
pub fn put_time(out: &mut Vec<u8>, millis: i64) {
    out.extend((millis < 0).then_some(b'-'));
    let (seconds, fraction) = (millis.unsigned_abs() / 1000, millis.unsigned_abs() % 1000);
    out.extend_from_slice(itoa::Buffer::new().format(seconds).as_bytes());
    if fraction != 0 {
        let digit = |place| b'0' + (fraction / place % 10) as u8;
        out.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
    }
}

/// Appends `[time,"value"]`.
pub fn put_point(out: &mut Vec<u8>, millis: i64, value: f64) {
    out.push(b'[');
    put_time(out, millis);
    out.extend_from_slice(b",\"");
    put_float(out, value);
    out.extend_from_slice(b"\"]");
}

/// Appends a string in quotes.
#[inline]
pub fn put_text(out: &mut Vec<u8>, text: &str) {
    // Without an early exit, the test runs on whole vectors.
    if text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        return serde_json::to_writer(out, text).expect("writing to memory succeeds");
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// Appends an object of the labels that [`Labels::encoded`] gave.
pub fn put_labels(out: &mut Vec<u8>, encoded: &str) {
    put_list(out, *b"{}", Labels::decode(encoded), |out, (name, value)| {
        put_text(out, name);
        out.push(b':');
        put_text(out, value);
    });
}

/// Appends items between brackets, with commas.
#[inline]
pub fn put_list<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    mut put: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        put(out, item);
    }
    out.push(close);
}

/// Writes the points of many series, spelling each time once for as long as series share their times.
#[derive(Default)]
pub struct PointWriter {
    /// For each time, `[time,"` and its length. The fixed size makes a copy two instructions.
    openings: Vec<([u8; 31], u8)>,
}

impl PointWriter {
    /// Sets the Unix milliseconds that the following series' points refer to.
    pub fn set_times(&mut self, times: &[i64]) {
        let mut text = Vec::with_capacity(32 * (times.len() + 1));
        self.openings.clear();
        self.openings.extend(times.iter().map(|&millis| {
            let start = text.len();
            text.push(b'[');
            put_time(&mut text, millis);
            text.extend_from_slice(b",\"");
            ([0; 31], (text.len() - start) as u8)
        }));
        // Reading bytes back just after they were written one by one would stall.
        text.extend([0; 31]);
        let mut rest = &text[..];
        for (opening, len) in &mut self.openings {
            (*opening, rest) = (*rest.first_chunk().expect("zeros follow"), &rest[usize::from(*len)..]);
        }
    }

    /// Appends `[[time,"value"],...]` for values that each come with an index into the times.
    pub fn put_points(&self, out: &mut Vec<u8>, points: impl Iterator<Item = (usize, f64)>) {
        /// More than the longest value with its `"],`.
        const ENDING_BYTES: usize = 32;
        let mut previous = None;
        out.push(b'[');
        points.for_each(|(index, value)| {
            let (opening, opening_len) = &self.openings[index];
            let value_start = out.len() + usize::from(*opening_len);
            out.extend_from_slice(opening);
            out.truncate(value_start);
            // Most series repeat their values, and copying one is quicker than spelling it.
            match previous {
                Some((bits, start, len))
                    if bits == value.to_bits() && start + ENDING_BYTES <= value_start =>
                {
                    out.extend_from_within(start..start + ENDING_BYTES);
                    out.truncate(value_start + len);
                }
                Some((bits, start, len)) if bits == value.to_bits() => {
                    out.extend_from_within(start..start + len)
                }
                _ => {
                    put_float(out, value);
                    out.extend_from_slice(b"\"],");
                    previous = Some((value.to_bits(), value_start, out.len() - value_start));
                }
            }
        });
        out.pop_if(|last| *last == b',');
        out.push(b']');
    }
}
