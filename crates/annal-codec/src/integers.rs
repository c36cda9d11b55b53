//! A column of 1 to 4,096 integers, whose count the reader knows. All arithmetic wraps at 64 bits.
//!
//! | field   | present     | content |
//! |---------|-------------|---------|
//! | header  |             | one byte: bits 0-2 the *coder*, bits 3-4 the *order* (0 to 2), bit 5 *strided*, bit 6 *based* |
//! | start   | order 1, 2  | signed: the first number |
//! | slope   | order 2     | signed: the first difference |
//! | base    | if based    | signed; otherwise it is 0 |
//! | body    |             | the other numbers, differenced *order* times, as the coder writes them |
//! | stride  | if strided  | varint, by which every number is multiplied |
//! | addends | if strided  | a column, which is then added |
//!
//! | coder | body |
//! |-------|------|
//! | 0     | nothing: each is the base |
//! | 1     | see [`packed`] |
//! | 2     | see [`golomb`] |
//! | 3     | see [`bins`] |
//! | 4     | sparse: a varint count of those that differ from the base; a column of how many lie between each and the one before; a column of their differences from the base |
//!
//! Columns nest at most four deep.

use crate::bits::bit_length;
use crate::estimate::{BIT, changes, is_constant, log2, magnitude, median, rough_median, spread};
use crate::raw::{Reader, put_signed, put_varint, zigzag};
use crate::scratch::{Scratch, Shortest};
use crate::stride::{self, Divisor};
use crate::{Effort, Malformed, bins, golomb, packed};

const CONSTANT: u8 = 0;
const PACKED: u8 = 1;
const GOLOMB: u8 = 2;
const BINS: u8 = 3;
const SPARSE: u8 = 4;
const CODER_MASK: u8 = 7;
const ORDER_SHIFT: u8 = 3;
const STRIDED: u8 = 0x20;
const BASED: u8 = 0x40;
const RESERVED: u8 = 0x80;
/// The whole of a column of zeros.
pub(crate) const ZEROS: u8 = CONSTANT;

const MAX_DEPTH: u8 = 4;
/// Below this count, no search repays its time or a table its bytes.
const SEARCH_FROM: usize = 24;

pub(crate) fn encode(scratch: &mut Scratch, effort: Effort, values: &[u64], out: &mut Vec<u8>) {
    Column { effort, depth: 1 }.encode(scratch, values, out);
}

#[derive(Clone, Copy)]
struct Column {
    effort: Effort,
    depth: u8,
}

/// Numbers differenced as often as there are `starts`.
#[derive(Clone, Copy)]
struct Residuals<'a> {
    starts: &'a [u64],
    values: &'a [u64],
    /// A typical value.
    centre: u64,
}

#[inline(always)]
fn put_header(coder: u8, starts: &[u64], base: u64, out: &mut Vec<u8>) {
    out.push(coder | (starts.len() as u8) << ORDER_SHIFT | if base == 0 { 0 } else { BASED });
    starts.iter().for_each(|&start| put_signed(out, start as i64));
    if base != 0 {
        put_signed(out, base as i64);
    }
}

#[inline(always)]
pub(crate) fn differences(values: &[u64]) -> impl Iterator<Item = u64> {
    values.iter().zip(&values[1..]).map(|(before, value)| value.wrapping_sub(*before))
}

impl Column {
    fn nested(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }

    fn searches(self, values: &[u64]) -> bool {
        self.effort == Effort::Small && values.len() >= SEARCH_FROM
    }

    fn encode(self, scratch: &mut Scratch, values: &[u64], out: &mut Vec<u8>) {
        if is_constant(values) {
            return put_header(CONSTANT, &[], values[0], out);
        }
        let exact = if values.len() > 3 && self.depth < MAX_DEPTH { stride::of_all(values) } else { None };
        let shortest = Shortest::at_end_of(out);
        match exact {
            // Differences of a straight line are constant as they are.
            Some(stride) if !differences(values).all(|step| step == values[1].wrapping_sub(values[0])) => {
                self.on_grid(scratch, values, stride, out);
            }
            _ => differenced(self, scratch, values, out),
        }
        if self.depth == 1
            && self.searches(values)
            && let Some(stride) = stride::of_most(values, exact.unwrap_or(1))
        {
            shortest.offer(out, |out| self.near_grid(scratch, values, stride, out));
        }
    }

    fn on_grid(self, scratch: &mut Scratch, values: &[u64], stride: u64, out: &mut Vec<u8>) {
        let (divisor, addend) = (Divisor::new(stride), (values[0] as i64).rem_euclid(stride as i64) as u64);
        scratch.with(|scratch, quotients| {
            quotients.extend(values.iter().map(|value| divisor.quotient(value.wrapping_sub(addend))));
            self.strided(scratch, quotients, stride, out);
        });
        put_header(CONSTANT, &[], addend, out);
    }

    fn near_grid(self, scratch: &mut Scratch, values: &[u64], stride: u64, out: &mut Vec<u8>) {
        scratch.with(|scratch, parts| {
            parts.extend(values.iter().map(|&value| (value as i64).div_euclid(stride as i64) as u64));
            self.strided(scratch, parts, stride, out);
            parts
                .iter_mut()
                .zip(values)
                .for_each(|(part, value)| *part = value.wrapping_sub(part.wrapping_mul(stride)));
            self.nested().encode(scratch, parts, out);
        });
    }

    fn strided(self, scratch: &mut Scratch, quotients: &[u64], stride: u64, out: &mut Vec<u8>) {
        let header = out.len();
        differenced(self, scratch, quotients, out);
        out[header] |= STRIDED;
        put_varint(out, stride);
    }

    fn sparse(self, scratch: &mut Scratch, residuals: Residuals, others: usize, out: &mut Vec<u8>) {
        let Residuals { starts, values, centre } = residuals;
        put_header(SPARSE, starts, centre, out);
        put_varint(out, others as u64);
        scratch.with(|scratch, buffer| {
            buffer.resize(2 * others + 2, 0);
            let (gaps, kept) = buffer.split_at_mut(others + 1);
            gather(values.iter().map(|&value| (value.wrapping_sub(centre), value != centre)), gaps, kept);
            self.nested().encode(scratch, &gaps[..others], out);
            self.nested().encode(scratch, &kept[..others], out);
        });
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn differenced(column: Column, scratch: &mut Scratch, values: &[u64], out: &mut Vec<u8>) {
    let starts = [values[0], values[1].wrapping_sub(values[0])];
    scratch.with(|scratch, buffer| {
        if !column.searches(values) {
            let (order, centre) = guess_order(values);
            match order {
                0 => {}
                1 => buffer.extend(differences(values)),
                _ => buffer.extend(
                    differences(&values[1..]).zip(differences(values)).map(|(a, b)| a.wrapping_sub(b)),
                ),
            }
            let values = if order == 0 { values } else { buffer };
            return code(column, scratch, Residuals { starts: &starts[..order], values, centre }, out);
        }
        buffer.extend(differences(values));
        scratch.with(|scratch, second| {
            second.extend(differences(buffer));
            let mut orders = [(0, values), (1, buffer), (2, second)].map(|(order, values)| {
                let residuals = Residuals { starts: &starts[..order], values, centre: median(values) };
                (residuals.estimated_bits(), residuals)
            });
            orders.sort_by(|a, b| a.0.total_cmp(&b.0));
            let shortest = Shortest::at_end_of(out);
            for (_, residuals) in orders.iter().take(2).filter(|order| order.0 <= orders[0].0 * 1.01) {
                shortest.offer(out, |out| code(column, scratch, *residuals, out));
            }
        });
    });
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn code(column: Column, scratch: &mut Scratch, residuals: Residuals, out: &mut Vec<u8>) {
    let Residuals { starts, values, centre } = residuals;
    let others = values.iter().filter(|&&value| value != centre).count();
    if others == 0 {
        return put_header(CONSTANT, starts, centre, out);
    }
    let shortest = Shortest::at_end_of(out);
    // Two more columns have about eight bytes of headers.
    let (may_nest, saved_bits) = (column.depth < MAX_DEPTH - 1, values.len().saturating_sub(2 * others));
    if column.searches(values) {
        if may_nest && others * 5 <= values.len() * 3 {
            column.sparse(scratch, residuals, others, out);
        }
        if !may_nest || others * 8 > values.len() {
            let rival_bytes = shortest.len(out);
            shortest.offer(out, |out| residuals.dense(Some(scratch), rival_bytes, out));
        }
    } else if may_nest && saved_bits >= 16 + others {
        column.sparse(scratch, residuals, others, out);
    } else {
        residuals.dense(None, usize::MAX, out);
    }
}

/// Collects the wanted values, and how many others came before each. Both outputs need one spare slot.
#[inline(always)]
pub(crate) fn gather(values: impl Iterator<Item = (u64, bool)>, gaps: &mut [u64], kept: &mut [u64]) {
    let (mut count, mut gap) = (0, 0);
    for (value, wanted) in values {
        (gaps[count], kept[count]) = (gap, value);
        count += usize::from(wanted);
        gap = std::hint::select_unpredictable(wanted, 0, gap + 1);
    }
}

/// Chooses an order and its typical residual from a few places.
#[inline(always)]
fn guess_order(values: &[u64]) -> (usize, u64) {
    let step = |place: usize| values[place + 1].wrapping_sub(values[place]);
    let level = rough_median(values.len(), |place| values[place]);
    let slope = rough_median(values.len() - 1, step);
    if slope == 0 {
        let changes = changes(values);
        if changes * 2 < values.len() {
            let off_level = values.iter().filter(|&&value| value != level).count();
            return if off_level <= changes { (0, level) } else { (1, 0) };
        }
    }
    let mut costs = [0, BIT, 4 * BIT];
    for place in spread(values.len() - 2, 6 + values.len() / 16) {
        costs[0] += magnitude(values[place + 2].wrapping_sub(level));
        costs[1] += magnitude(step(place + 1).wrapping_sub(slope));
        costs[2] += magnitude(step(place + 1).wrapping_sub(step(place))) + BIT / 2;
    }
    if costs[2] < costs[0].min(costs[1]) {
        (2, 0)
    } else if costs[1] < costs[0] {
        (1, slope)
    } else {
        (0, level)
    }
}

impl Residuals<'_> {
    /// What bins of one octave each would take.
    #[inline(always)]
    fn estimated_bits(&self) -> f32 {
        let mut octaves = [[0u16; 2]; 65];
        let mut any_bits = 0;
        // A part of a long column tells as much as all of it.
        let thinning = 1 + self.values.len() / 1024 * 2;
        for value in self.values.iter().step_by(thinning) {
            let distance = zigzag(value.wrapping_sub(self.centre) as i64);
            octaves[bit_length(distance) as usize][distance as usize & 1] += 1;
            any_bits |= distance;
        }
        let log_total = log2(self.values.len().div_ceil(thinning));
        let used = octaves[..=bit_length(any_bits) as usize]
            .as_flattened()
            .iter()
            .enumerate()
            .filter(|(_, count)| **count > 0);
        let codes = used.map(|(index, &count)| {
            f32::from(count) * ((index / 2).saturating_sub(2) as f32 + log_total - log2(count.into())) + 6.0
        });
        codes.sum::<f32>() * thinning as f32
            + self.starts.iter().map(|&start| 8 + magnitude(start) / BIT).sum::<u64>() as f32
    }

    /// Writes a code for every value, unless that would take more than `rival_bytes`. Bins need `scratch`.
    #[inline(always)]
    fn dense(&self, scratch: Option<&mut Scratch>, rival_bytes: usize, out: &mut Vec<u8>) {
        let &Self { starts, values, centre } = self;
        let signed = values.iter().map(|&value| value as i64);
        let (least, most) =
            signed.fold((i64::MAX, i64::MIN), |(least, most), value| (least.min(value), most.max(value)));
        let (least, width) = (least as u64, bit_length(most.abs_diff(least)));
        let lean = spread(values.len(), 4 + values.len() / 32).map(|place| {
            let (above_least, off_centre) =
                (values[place].wrapping_sub(least), values[place].wrapping_sub(centre));
            magnitude(above_least) as i64 - magnitude(off_centre.wrapping_mul(2)) as i64
        });
        let two_sided = lean.sum::<i64>() > 0;
        let golomb = golomb::Plan::new(values, if two_sided { centre } else { least }, two_sided);
        // Packed numbers need no lanes, and are the quickest to read.
        let packed_bits = (values.len() * width as usize).saturating_sub(values.len() / 16 + 8);
        let plain_bits = golomb.bits.min(packed_bits);
        let bins = scratch.map(|scratch| scratch.with(|_, sorted| bins::Plan::new(values, centre, sorted)));
        if let Some(bins) = bins.as_ref().filter(|bins| bins.bits < plain_bits) {
            if bins.bits / 8 < rival_bytes {
                put_header(BINS, starts, centre, out);
                bins.encode(values, out);
            }
        } else if packed_bits <= golomb.bits {
            put_header(PACKED, starts, least, out);
            packed::encode(values, least, width, out);
        } else {
            put_header(GOLOMB, starts, golomb.base, out);
            golomb.encode(values, out);
        }
    }
}

/// Fills `out`.
pub(crate) fn decode(scratch: &mut Scratch, reader: &mut Reader, out: &mut [u64]) -> Result<(), Malformed> {
    decode_nested(scratch, reader, out, 1)
}

/// Appends `count` numbers.
pub(crate) fn append(
    scratch: &mut Scratch,
    reader: &mut Reader,
    count: usize,
    out: &mut Vec<u64>,
) -> Result<(), Malformed> {
    let start = out.len();
    out.resize(start + count, 0);
    decode(scratch, reader, &mut out[start..])
}

/// Undoes [`differences`], given the first number before them.
#[inline(always)]
pub(crate) fn accumulate(values: &mut [u64]) {
    let mut sum = 0u64;
    for value in values {
        sum = sum.wrapping_add(*value);
        *value = sum;
    }
}

/// Runs `work` on a column of `count` numbers.
#[inline(always)]
pub(crate) fn with_decoded<T>(
    scratch: &mut Scratch,
    reader: &mut Reader,
    count: usize,
    work: impl FnOnce(&mut Scratch, &mut Reader, &mut [u64]) -> Result<T, Malformed>,
) -> Result<T, Malformed> {
    scratch.with_len(count, |scratch, column| {
        decode(scratch, reader, column)?;
        work(scratch, reader, column)
    })
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn decode_nested(
    scratch: &mut Scratch,
    reader: &mut Reader,
    out: &mut [u64],
    depth: u8,
) -> Result<(), Malformed> {
    let header = reader.byte()?;
    let order = usize::from(header >> ORDER_SHIFT & 3);
    if header & RESERVED != 0 || order > 2 || order > out.len() || depth > MAX_DEPTH {
        return Err(Malformed("unknown integer column"));
    }
    let (starts, body) = out.split_at_mut(order);
    for start in starts {
        *start = reader.signed()? as u64;
    }
    let base = if header & BASED == 0 { 0 } else { reader.signed()? as u64 };
    match header & CODER_MASK {
        CONSTANT => body.fill(base),
        PACKED => packed::decode(reader, base, body)?,
        GOLOMB => golomb::decode(reader, base, body)?,
        BINS => scratch.tables.decode(reader, base, body)?,
        SPARSE => decode_sparse(scratch, reader, base, body, depth + 1)?,
        _ => return Err(Malformed("unknown integer coder")),
    }
    for first in (0..order).rev() {
        accumulate(&mut out[first..]);
    }
    if header & STRIDED != 0 {
        let stride = reader.varint()?;
        scratch.with_len(out.len(), |scratch, addends| {
            decode_nested(scratch, reader, addends, depth + 1)?;
            out.iter_mut()
                .zip(addends)
                .for_each(|(value, addend)| *value = value.wrapping_mul(stride).wrapping_add(*addend));
            Ok(())
        })?;
    }
    Ok(())
}

fn decode_sparse(
    scratch: &mut Scratch,
    reader: &mut Reader,
    base: u64,
    out: &mut [u64],
    depth: u8,
) -> Result<(), Malformed> {
    let others = reader.at_most(out.len())?;
    out.fill(base);
    scratch.with_len(2 * others, |scratch, buffer| {
        let (gaps, kept) = buffer.split_at_mut(others);
        decode_nested(scratch, reader, gaps, depth)?;
        decode_nested(scratch, reader, kept, depth)?;
        scatter(gaps, kept.iter().map(|kept| kept.wrapping_add(base)), out)
    })
}

/// Puts back what [`gather`] collected.
#[inline(always)]
pub(crate) fn scatter(
    gaps: &[u64],
    kept: impl Iterator<Item = u64>,
    out: &mut [u64],
) -> Result<(), Malformed> {
    let mut place = 0usize;
    for (&gap, value) in gaps.iter().zip(kept) {
        place = place.saturating_add(gap as usize);
        *out.get_mut(place).ok_or(Malformed("a gap leaves its column"))? = value;
        place += 1;
    }
    Ok(())
}
