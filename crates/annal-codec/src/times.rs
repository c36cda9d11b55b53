//! The times of a slice, whose count, first and last the reader knows.
//!
//! Evenly spaced times take no bytes. Any others are:
//!
//! | field      | content |
//! |------------|---------|
//! | mode       | the byte 0 |
//! | step       | nanos: the usual distance between times |
//! | deviations | an integer column: for each time `i` but the first and last, `time - first - i * step`, wrapping at 64 bits |

use annal_model::{TimeRange, Timestamp};

use crate::estimate::{median, rough_median};
use crate::raw::{Reader, put_nanos};
use crate::scratch::Scratch;
use crate::{Effort, Malformed, integers};

const DEVIATIONS: u8 = 0;
const DISORDERED: Malformed = Malformed("times do not ascend from the first to the last");

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub(crate) fn encode(scratch: &mut Scratch, effort: Effort, times: &[Timestamp], out: &mut Vec<u8>) {
    let times: &[u64] = bytemuck::cast_slice(times);
    let [first, inner @ .., _] = times else { return };
    let first_step = times[1].wrapping_sub(*first);
    if integers::differences(times).fold(0, |any, step| any | step ^ first_step) == 0 {
        return;
    }
    scratch.with(|scratch, buffer| {
        let step = if effort == Effort::Fast {
            rough_median(times.len() - 1, |place| times[place + 1].wrapping_sub(times[place]))
        } else {
            buffer.extend(integers::differences(times));
            median(buffer)
        };
        out.push(DEVIATIONS);
        put_nanos(out, step as i64);
        buffer.clear();
        buffer.extend(inner.iter().zip(grid(*first, step).skip(1)).map(|(time, due)| time.wrapping_sub(due)));
        integers::encode(scratch, effort, buffer, out);
    });
}

#[inline(always)]
fn grid(first: u64, step: u64) -> impl Iterator<Item = u64> {
    (0..usize::MAX).map(move |place| first.wrapping_add(step.wrapping_mul(place as u64)))
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub(crate) fn decode(
    scratch: &mut Scratch,
    bytes: &[u8],
    count: usize,
    span: TimeRange,
    out: &mut Vec<Timestamp>,
) -> Result<(), Malformed> {
    let (first, start) = (span.first.0 as u64, out.len());
    if bytes.is_empty() {
        let (length, steps) = (span.length_nanos(), count as u64 - 1);
        let step = length.checked_div(steps).unwrap_or(0);
        if span.is_empty() || step * steps != length || length < steps {
            return Err(DISORDERED);
        }
        out.extend(grid(first, step).take(count).map(|time| Timestamp(time as i64)));
        return Ok(());
    }
    let mut reader = Reader::new(bytes);
    if reader.byte()? != DEVIATIONS || count < 3 {
        return Err(Malformed("unknown time column"));
    }
    let step = reader.nanos()? as u64;
    out.resize(start + count, span.last);
    out[start] = span.first;
    let inner: &mut [u64] = bytemuck::cast_slice_mut(&mut out[start + 1..start + count - 1]);
    integers::decode(scratch, &mut reader, inner)?;
    inner
        .iter_mut()
        .zip(grid(first.wrapping_add(step), step))
        .for_each(|(time, due)| *time = time.wrapping_add(due));
    let times = &out[start..];
    if times.iter().zip(&times[1..]).fold(false, |any, (before, time)| any | (before >= time)) {
        return Err(DISORDERED);
    }
    reader.finish()
}
