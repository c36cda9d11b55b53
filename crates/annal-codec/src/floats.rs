//! A column of 1 to 4,096 floats, whose count the reader knows. Its first byte is its mode.
//!
//! | mode       | column | then |
//! |------------|--------|------|
//! | `0x00 + e` | constant | a signed number, to be divided by `10^e`; `e` is at most 22 |
//! | `0x18`     | all 0  | nothing |
//! | `0x19`     | all 1  | nothing |
//! | `0x1a`     | constant | its 8 bytes |
//! | `0x20 + e` | decimals | an integer column, to be divided by `10^e` |
//! | `0x38`     | plain  | 8 bytes each |
//! | `0x39`     | runs   | a varint count of changes; an integer column of the repeats before each; a float column of the first value and each new one |
//! | `0x3a`     | dictionary | a varint count; a float column of that many; an integer column of places in it |
//! | `0x40 + f` | [form](crate::forms) `f` | its parameters; an integer column; an integer column of *corrections*, which are added to the floats' bits |
//!
//! Corrections make every form exact: a sum that has drifted takes a small one, and a NaN a large one.
//! Float columns nest at most three deep. Modes from `0x80` belong to the [slice](crate::slice).

use foldhash::{HashMap, HashMapExt};

use crate::estimate::{changes, is_constant, median, recurrences, spread};
use crate::forms::{Form, MAX_EXPONENT};
use crate::integers::{self, gather, scatter, with_decoded};
use crate::raw::{Reader, put_signed, put_varint};
use crate::scratch::{Scratch, Shortest};
use crate::{Effort, Malformed, form_choice};

const CONSTANT_DECIMAL: u8 = 0x00;
const ALL_ZERO: u8 = 0x18;
const ALL_ONE: u8 = 0x19;
const CONSTANT_BITS: u8 = 0x1a;
const DECIMALS: u8 = 0x20;
const LAST_DECIMALS: u8 = DECIMALS + MAX_EXPONENT;
const PLAIN: u8 = 0x38;
const RUNS: u8 = 0x39;
const DICTIONARY: u8 = 0x3a;
const CORRECTED: u8 = 0x40;

const MAX_DEPTH: u8 = 3;
const ONE: u64 = 1f64.to_bits();
/// A correction beyond this, either way, means that the form has missed the value.
const NEAR: u64 = 1 << 12;

#[inline]
pub(crate) fn encode(scratch: &mut Scratch, effort: Effort, values: &[u64], out: &mut Vec<u8>) {
    if is_constant(values) { put_constant(values[0], out) } else { varying(scratch, effort, values, out) }
}

#[inline]
fn put_constant(bits: u64, out: &mut Vec<u8>) {
    if bits == 0 || bits == ONE {
        out.push(if bits == 0 { ALL_ZERO } else { ALL_ONE });
    } else if let Some(places) = form_choice::exact_places(bits) {
        out.push(CONSTANT_DECIMAL + places);
        put_signed(out, Form::Decimal(places).integer(bits) as i64);
    } else {
        out.push(CONSTANT_BITS);
        out.extend(bits.to_le_bytes());
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn varying(scratch: &mut Scratch, effort: Effort, values: &[u64], out: &mut Vec<u8>) {
    let (shortest, changes) = (Shortest::at_end_of(out), changes(values));
    let has_runs = values.len() >= 16 && changes * 3 <= values.len();
    if has_runs {
        runs(scratch, effort, values, changes, out);
    }
    // Long runs are only bettered where they are spikes from one level.
    let is_spiky = || {
        let level = median(values);
        values.iter().filter(|&&value| value != level).count() <= changes
    };
    if !has_runs || effort == Effort::Small && (changes * 6 > values.len() || is_spiky()) {
        shortest.offer(out, |out| unrepeated(scratch, effort, values, out));
    }
}

fn runs(scratch: &mut Scratch, effort: Effort, values: &[u64], changes: usize, out: &mut Vec<u8>) {
    out.push(RUNS);
    put_varint(out, changes as u64);
    scratch.with_len(2 * changes + 3, |scratch, buffer| {
        let (repeats, heads) = buffer.split_at_mut(changes + 1);
        heads[0] = values[0];
        gather(values.windows(2).map(|pair| (pair[1], pair[0] != pair[1])), repeats, &mut heads[1..]);
        integers::encode(scratch, effort, &repeats[..changes], out);
        unrepeated(scratch, effort, &heads[..=changes], out);
    });
}

fn unrepeated(scratch: &mut Scratch, effort: Effort, values: &[u64], out: &mut Vec<u8>) {
    let shortest = Shortest::at_end_of(out);
    if effort == Effort::Fast {
        in_form(scratch, effort, values, out);
        if values.len() >= 128 && shortest.len(out) > values.len() * 5 / 8 && recurrences(values) >= 12 {
            shortest.offer(out, |out| dictionary(scratch, effort, values, out));
        }
        return;
    }
    if values.len() >= 16 && recurrences(values) >= 2 {
        dictionary(scratch, effort, values, out);
    }
    shortest.offer(out, |out| in_form(scratch, effort, values, out));
}

/// Appends nothing if too many values differ.
fn dictionary(scratch: &mut Scratch, effort: Effort, values: &[u64], out: &mut Vec<u8>) {
    let most = values.len() * if effort == Effort::Fast { 3 } else { 4 } / 6;
    scratch.with(|scratch, places| {
        let mut arrivals = HashMap::with_capacity(most + 1);
        for &value in values {
            let next = arrivals.len();
            places.push(*arrivals.entry(value).or_insert(next as u16) as u64);
            if next >= most {
                return;
            }
        }
        // In order of size, the entries are close together, and near values have near places.
        let order = |bits: u64| bits as i64 ^ ((bits as i64 >> 63) as u64 >> 1) as i64;
        let mut entries: Vec<(i64, u16)> =
            arrivals.into_iter().map(|(bits, arrival)| (order(bits), arrival)).collect();
        entries.sort_unstable_by_key(|entry| entry.0);
        out.push(DICTIONARY);
        put_varint(out, entries.len() as u64);
        scratch.with(|scratch, buffer| {
            buffer.extend(entries.iter().map(|entry| order(entry.0 as u64) as u64));
            in_form(scratch, effort, buffer, out);
            entries.iter().zip(0..).for_each(|(entry, place)| buffer[usize::from(entry.1)] = place);
            places.iter_mut().for_each(|place| *place = buffer[*place as usize]);
        });
        integers::encode(scratch, effort, places, out);
    });
}

/// Whether neighbours share so few bits that no form could save a tenth.
fn is_noise(values: &[u64]) -> bool {
    let mut pairs = spread(values.len() - 1, 4).map(|place| values[place].abs_diff(values[place + 1]));
    pairs.all(|distance| distance >> 46 != 0) && values.iter().fold(0, |any, bits| any | bits) & 0xf != 0
}

fn in_form(scratch: &mut Scratch, effort: Effort, values: &[u64], out: &mut Vec<u8>) {
    let start = out.len();
    let quick = form_choice::quick(values);
    // Many decimal places often hide a narrower form, which a long slice has the time to find.
    let is_promising = values.len() >= 128
        && matches!(quick, Form::Decimal(5..))
        && form_choice::has_wide_steps(quick, values);
    let searches = effort == Effort::Small && values.len() >= 16 || is_promising;
    let form = if searches { form_choice::thorough(values) } else { quick };
    if searches || form != Form::Bits || !is_noise(values) {
        scratch.with_len(2 * values.len(), |scratch, buffer| {
            let (numbers, corrections) = buffer.split_at_mut(values.len());
            let (form, is_exact) = fit(scratch, form, values, numbers, corrections);
            if let (Form::Decimal(places), true) = (form, is_exact) {
                out.push(DECIMALS + places);
                integers::encode(scratch, effort, numbers, out);
            } else {
                form.put(CORRECTED, out);
                integers::encode(scratch, effort, numbers, out);
                integers::encode(scratch, effort, corrections, out);
            }
        });
    }
    if !(1..=8 * values.len()).contains(&(out.len() - start)) {
        out.truncate(start);
        out.push(PLAIN);
        out.extend(values.iter().flat_map(|bits| bits.to_le_bytes()));
    }
}

/// Fills both columns in `form`, or in a finer one if it misses too many. Also tells if no value needs correcting.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn fit(
    scratch: &mut Scratch,
    mut form: Form,
    values: &[u64],
    numbers: &mut [u64],
    corrections: &mut [u64],
) -> (Form, bool) {
    let is_miss = |correction: u64| correction.wrapping_add(NEAR) >= 2 * NEAR;
    loop {
        let (mut any, mut any_far) = (0, 0);
        form.specialised(
            #[inline(always)]
            |form| {
                for ((&bits, number), correction) in values.iter().zip(&mut *numbers).zip(&mut *corrections) {
                    *number = form.integer(bits);
                    *correction = bits.wrapping_sub(form.float(*number));
                    any |= *correction;
                    any_far |= correction.wrapping_add(NEAR);
                }
            },
        );
        if any_far < 2 * NEAR {
            return (form, any == 0);
        }
        let finer = scratch.with(|_, missed| {
            missed
                .extend(values.iter().zip(&*corrections).filter(|pair| is_miss(*pair.1)).map(|pair| pair.0));
            form_choice::finer(form, values.len(), missed)
        });
        match finer {
            Some(finer) => form = finer,
            None => break,
        }
    }
    // A missed value repeats its neighbour's number, which keeps differences small and any stride whole.
    let mut neighbour =
        corrections.iter().position(|&correction| !is_miss(correction)).map_or(0, |place| numbers[place]);
    for ((&bits, number), correction) in values.iter().zip(numbers).zip(corrections) {
        if is_miss(*correction) {
            (*number, *correction) = (neighbour, bits.wrapping_sub(form.float(neighbour)));
        }
        neighbour = *number;
    }
    (form, false)
}

/// Appends the bits of `count` floats.
#[inline]
pub(crate) fn append(
    scratch: &mut Scratch,
    reader: &mut Reader,
    count: usize,
    out: &mut Vec<u64>,
) -> Result<(), Malformed> {
    decode_nested(scratch, reader, count, out, 1)
}

fn decode_nested(
    scratch: &mut Scratch,
    reader: &mut Reader,
    count: usize,
    out: &mut Vec<u64>,
    depth: u8,
) -> Result<(), Malformed> {
    let (mode, start) = (reader.byte()?, out.len());
    let constant = match mode {
        CONSTANT_DECIMAL..=MAX_EXPONENT => Form::Decimal(mode).float(reader.signed()? as u64),
        ALL_ONE => ONE,
        CONSTANT_BITS => u64::from_le_bytes(reader.array()?),
        _ => 0,
    };
    out.resize(start + count, constant);
    let out = &mut out[start..];
    match mode {
        CONSTANT_DECIMAL..=MAX_EXPONENT | ALL_ZERO | ALL_ONE | CONSTANT_BITS => Ok(()),
        DECIMALS..=LAST_DECIMALS => decode_form(scratch, reader, Form::Decimal(mode - DECIMALS), out),
        PLAIN => {
            let words = reader.take(8 * count)?.as_chunks().0;
            out.iter_mut().zip(words).for_each(|(bits, &word)| *bits = u64::from_le_bytes(word));
            Ok(())
        }
        RUNS if depth < MAX_DEPTH && count > 0 => decode_runs(scratch, reader, out, depth + 1),
        DICTIONARY if depth < MAX_DEPTH => scratch.with(|scratch, entries| {
            let len = reader.at_most(count)?;
            decode_nested(scratch, reader, len, entries, depth + 1)?;
            integers::decode(scratch, reader, out)?;
            for value in out {
                *value = *entries.get(*value as usize).ok_or(Malformed::NOT_IN_DICTIONARY)?;
            }
            Ok(())
        }),
        CORRECTED.. => {
            let form = Form::take(mode - CORRECTED, reader)?;
            decode_form(scratch, reader, form, out)?;
            if reader.rest().first() == Some(&integers::ZEROS) {
                return reader.byte().map(drop);
            }
            with_decoded(scratch, reader, count, |_, _, corrections| {
                out.iter_mut()
                    .zip(corrections)
                    .for_each(|(bits, correction)| *bits = bits.wrapping_add(*correction));
                Ok(())
            })
        }
        _ => Err(Malformed("unknown float column")),
    }
}

#[multiversion::multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx512vbmi2+avx2+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"
))]
fn decode_form(
    scratch: &mut Scratch,
    reader: &mut Reader,
    form: Form,
    out: &mut [u64],
) -> Result<(), Malformed> {
    integers::decode(scratch, reader, out)?;
    form.specialised(
        #[inline(always)]
        |form| out.iter_mut().for_each(|value| *value = form.float(*value)),
    );
    Ok(())
}

/// Turns zeros into runs. Summing the changes of bits needs no branch on a run's length.
fn decode_runs(
    scratch: &mut Scratch,
    reader: &mut Reader,
    out: &mut [u64],
    depth: u8,
) -> Result<(), Malformed> {
    let changes = reader.at_most(out.len() - 1)?;
    with_decoded(scratch, reader, changes, |scratch, reader, repeats| {
        scratch.with(|scratch, heads| {
            decode_nested(scratch, reader, changes + 1, heads, depth)?;
            out[0] = heads[0];
            scatter(repeats, integers::differences(heads), &mut out[1..])?;
            integers::accumulate(out);
            Ok(())
        })
    })
}
