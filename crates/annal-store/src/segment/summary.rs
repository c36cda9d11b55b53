//! What a slice's directory entry knows of its values, so that an aggregate need not decode them.
//!
//! | field                        | encoding                                 |
//! |------------------------------|------------------------------------------|
//! | kind and flags               | 1 byte, with the kind in its low 4 bits  |
//! | sum, stepped and sloped area | a little-endian float each               |
//! | first, last, min and max     | the value's 8 bytes each, little-endian  |
//! | times of the min and the max | nanos each, since the slice's first time |
//! | shortest step                | nanos                                    |
//!
//! The flags are bit 4 if the min repeats, bit 5 if the max does, and bit 6 if no value falls.

use std::ops::Range;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_nanos};
use annal_model::{Kind, Quality, Sample, Samples, Sum, TimeRange, Timestamp, Value};

const KIND_BITS: u8 = 0x0F;
const MIN_REPEATS: u8 = 1 << 4;
const MAX_REPEATS: u8 = 1 << 5;
const NEVER_FALLS: u8 = 1 << 6;
/// Independent accumulators, which the processor can advance at once.
const LANES: usize = 8;

/// Describes consecutive samples of one quality that are all finite numbers or booleans of one type.
/// One is stored only if they are Good.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// How many there are.
    pub count: usize,
    /// The sum of their values.
    pub sum: f64,
    /// Value × seconds from the first to the last, if each value lasts until the next.
    pub stepped_area: f64,
    /// Value × seconds from the first to the last, if straight lines join them.
    pub sloped_area: f64,
    /// The earliest.
    pub first: Sample,
    /// The latest.
    pub last: Sample,
    /// The earliest of those with the least value.
    pub min: Sample,
    /// The earliest of those with the greatest value.
    pub max: Sample,
    /// Whether a later one has the least value too.
    pub min_repeats: bool,
    /// Whether a later one has the greatest value too.
    pub max_repeats: bool,
    /// Whether no value is less than the one before it.
    pub never_falls: bool,
    /// The least time between two of them, or `i64::MAX` if there is only one.
    pub shortest_step_nanos: i64,
}

impl Summary {
    /// Describes some rows that are in order of time and share a tag, if they are numbers or booleans.
    /// A value that is not finite leaves the sum not finite, and the rest without meaning.
    pub fn of(samples: &Samples, rows: Range<usize>) -> Option<Self> {
        match samples.tag(rows.start).kind {
            Kind::Float => Some(measure(samples, rows, f64::from_bits, |value| value)),
            Kind::Int => Some(measure(samples, rows, |bits| bits as i64, |value| value as f64)),
            Kind::Uint | Kind::Bool => Some(measure(samples, rows, |bits| bits, |value| value as f64)),
            _ => None,
        }
    }

    /// A slice with few samples and few bytes decodes too quickly to need one.
    pub(crate) fn is_worth_it(samples: usize, values_bytes: usize) -> bool {
        samples.max(values_bytes) >= 2048
    }

    /// Appends the summary of some rows, if they can have one.
    pub(crate) fn encode(samples: &Samples, rows: Range<usize>, out: &mut Vec<u8>) {
        let tag = samples.tag(rows.start);
        let uniform = samples.common_tag().is_some() || rows.clone().all(|row| samples.tag(row) == tag);
        if !uniform || tag.quality != Quality::GOOD {
            return;
        }
        let Some(it) = Self::of(samples, rows) else { return };
        let totals = [it.sum, it.stepped_area, it.sloped_area];
        if totals.iter().all(|total| total.is_finite()) {
            let flags =
                [(it.min_repeats, MIN_REPEATS), (it.max_repeats, MAX_REPEATS), (it.never_falls, NEVER_FALLS)];
            out.push(flags.iter().filter(|(is_set, _)| *is_set).fold(tag.kind as u8, |all, it| all | it.1));
            let values = [&it.first, &it.last, &it.min, &it.max].map(|it| it.value.scalar_bits());
            let words = totals.map(f64::to_bits).into_iter().chain(values.into_iter().flatten());
            out.extend(words.flat_map(u64::to_le_bytes));
            for extreme in [&it.min, &it.max] {
                put_nanos(out, extreme.time.0.wrapping_sub(it.first.time.0));
            }
            put_nanos(out, it.shortest_step_nanos);
        }
    }

    pub(crate) fn decode(bytes: &[u8], count: usize, span: TimeRange) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let flags = reader.byte()?;
        let kind = Kind::ALL.get(usize::from(flags & KIND_BITS)).copied();
        let mut words = [0; 7];
        for word in &mut words {
            *word = u64::from_le_bytes(reader.array()?);
        }
        let [sum, stepped_area, sloped_area, first, last, min, max] = words;
        let mut time = || reader.nanos().map(|offset| Timestamp(span.first.0.wrapping_add(offset)));
        let sample = |time, bits| match kind.and_then(|kind| Value::from_scalar_bits(kind, bits)) {
            Some(value) => Ok(Sample { time, value, quality: Quality::GOOD }),
            None => Err(Malformed("a summary has an unknown kind")),
        };
        Ok(Self {
            count,
            sum: f64::from_bits(sum),
            stepped_area: f64::from_bits(stepped_area),
            sloped_area: f64::from_bits(sloped_area),
            first: sample(span.first, first)?,
            last: sample(span.last, last)?,
            min: sample(time()?, min)?,
            max: sample(time()?, max)?,
            min_repeats: flags & MIN_REPEATS != 0,
            max_repeats: flags & MAX_REPEATS != 0,
            never_falls: flags & NEVER_FALLS != 0,
            shortest_step_nanos: reader.nanos()?,
        })
    }
}

fn measure<T: PartialOrd + Copy>(
    samples: &Samples,
    rows: Range<usize>,
    typed: impl Fn(u64) -> T + Copy,
    float: impl Fn(T) -> f64 + Copy,
) -> Summary {
    let (times, bits) = (&samples.times()[rows.clone()], &samples.bits()[rows.clone()]);
    let value = |bits: u64| float(typed(bits));
    let sum = Sum::of(bits, value);
    let steps = times.windows(2).map(|pair| pair[1].0.wrapping_sub(pair[0].0) as u64);
    let first_step = steps.clone().next().unwrap_or(u64::MAX);
    let is_regular = steps.clone().fold(0, |differences, step| differences | (step ^ first_step)) == 0;
    let ([stepped, sloped_twice], shortest_step) = if is_regular {
        let [stepped, but_first] = [bits[bits.len() - 1], bits[0]].map(|left_out| {
            let mut others = sum;
            others.add(-value(left_out));
            others.total()
        });
        ([stepped, stepped + but_first].map(|sum| sum * first_step as f64), first_step)
    } else {
        let (mut stepped, mut sloped, mut shortest) = (Sum::default(), Sum::default(), u64::MAX);
        for (pair, step) in bits.windows(2).zip(steps) {
            stepped.add(value(pair[0]) * step as f64);
            sloped.add((value(pair[0]) + value(pair[1])) * step as f64);
            shortest = shortest.min(step);
        }
        ([stepped.total(), sloped.total()], shortest)
    };
    let (min, min_repeats) = extreme(bits, typed, |a, b| a < b);
    let (max, max_repeats) = extreme(bits, typed, |a, b| a > b);
    let [first, last, min, max] = [0, bits.len() - 1, min, max].map(|row| samples.get(rows.start + row));
    Summary {
        count: bits.len(),
        sum: sum.total(),
        stepped_area: stepped / 1e9,
        sloped_area: sloped_twice / 2e9,
        first,
        last,
        min,
        max,
        min_repeats,
        max_repeats,
        never_falls: bits.is_sorted_by_key(|&bits| typed(bits)),
        shortest_step_nanos: shortest_step.try_into().unwrap_or(i64::MAX),
    }
}

/// The first row of the value that `beats` all others, and whether a later row has it too.
#[inline]
fn extreme<T: PartialEq + Copy>(
    bits: &[u64],
    typed: impl Fn(u64) -> T,
    beats: impl Fn(T, T) -> bool,
) -> (usize, bool) {
    let better = |best: T, other: T| if beats(other, best) { other } else { best };
    let ((groups, rest), mut lanes) = (bits.as_chunks::<LANES>(), [typed(bits[0]); LANES]);
    for group in groups {
        lanes = std::array::from_fn(|lane| better(lanes[lane], typed(group[lane])));
    }
    let best = lanes.into_iter().chain(rest.iter().map(|&bits| typed(bits))).fold(lanes[0], better);
    let is_in = |group: &[u64]| group.iter().fold(false, |found, &bits| found | (typed(bits) == best));
    let skipped = LANES * groups.iter().take_while(|group| !is_in(*group)).count();
    let first = bits[skipped..].iter().position(|&bits| typed(bits) == best).map_or(0, |row| skipped + row);
    (first, is_in(&bits[first + 1..]))
}
