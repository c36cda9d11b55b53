//! What a slice's directory entry knows of its values, so that an aggregate need not decode them.
//!
//! | field                        | encoding                                 |
//! |------------------------------|------------------------------------------|
//! | kind                         | 1 byte                                   |
//! | sum, stepped and sloped area | a little-endian float each               |
//! | first, last, min and max     | the value's 8 bytes each, little-endian  |
//! | times of the min and the max | nanos each, since the slice's first time |
//! | shortest step                | nanos                                    |

use std::ops::Range;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_nanos};
use annal_model::{Kind, Quality, Sample, Samples, TimeRange, Timestamp, Value};

/// Describes consecutive samples that are all Good, finite, and numbers or booleans of one type.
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
    /// The least time between two of them, or `i64::MAX` if there is only one.
    pub shortest_step_nanos: i64,
}

/// A sum that keeps what rounding takes from it (Knuth's two-sum).
#[derive(Default)]
struct Sum {
    rounded: f64,
    error: f64,
}

impl Sum {
    #[inline]
    fn add(&mut self, term: f64) {
        let rounded = self.rounded + term;
        let taken = rounded - self.rounded;
        self.error += (self.rounded - (rounded - taken)) + (term - taken);
        self.rounded = rounded;
    }

    fn total(&self) -> f64 {
        self.rounded + self.error
    }
}

impl Summary {
    /// Appends the summary of some rows, if they can have one.
    pub(crate) fn encode(samples: &Samples, rows: Range<usize>, out: &mut Vec<u8>) {
        let tag = samples.tag(rows.start);
        let uniform = samples.common_tag().is_some() || rows.clone().all(|row| samples.tag(row) == tag);
        if !uniform || tag.quality != Quality::GOOD {
            return;
        }
        let (times, bits) = (&samples.times()[rows.clone()], &samples.bits()[rows]);
        let ([sum, stepped, sloped], min, max) = match tag.kind {
            Kind::Float => measure(times, bits, f64::from_bits, |value| value),
            Kind::Int => measure(times, bits, |bits| bits as i64, |value| value as f64),
            Kind::Uint | Kind::Bool => measure(times, bits, |bits| bits, |value| value as f64),
            _ => return,
        };
        // A value that is not finite leaves no sum finite.
        if [sum, stepped, sloped].iter().all(|total| total.is_finite()) {
            out.push(tag.kind as u8);
            let values = [0, bits.len() - 1, min, max].map(|row| bits[row]);
            out.extend(
                [sum, stepped, sloped].map(f64::to_bits).into_iter().chain(values).flat_map(u64::to_le_bytes),
            );
            [min, max].into_iter().for_each(|row| put_nanos(out, times[row].0.wrapping_sub(times[0].0)));
            put_nanos(
                out,
                times.windows(2).map(|pair| pair[1].0.saturating_sub(pair[0].0)).min().unwrap_or(i64::MAX),
            );
        }
    }

    pub(crate) fn decode(bytes: &[u8], count: usize, span: TimeRange) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let kind = Kind::ALL.get(usize::from(reader.byte()?)).copied();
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
            shortest_step_nanos: reader.nanos()?,
        })
    }
}

/// The sum and the two areas, and the rows of the min and the max.
fn measure<T: PartialOrd + Copy>(
    times: &[Timestamp],
    bits: &[u64],
    typed: impl Fn(u64) -> T,
    float: impl Fn(T) -> f64,
) -> ([f64; 3], usize, usize) {
    let (mut sum, mut stepped, mut sloped) = (Sum::default(), Sum::default(), Sum::default());
    let first = typed(bits[0]);
    let (mut previous, mut min, mut max) = ((times[0], float(first)), (0, first), (0, first));
    for (row, (&time, &bits)) in times.iter().zip(bits).enumerate() {
        let exact = typed(bits);
        let (value, nanos) = (float(exact), time.0.abs_diff(previous.0.0) as f64);
        sum.add(value);
        stepped.add(previous.1 * nanos);
        sloped.add((previous.1 + value) * nanos);
        previous = (time, value);
        min = if exact < min.1 { (row, exact) } else { min };
        max = if exact > max.1 { (row, exact) } else { max };
    }
    ([sum.total(), stepped.total() / 1e9, sloped.total() / 2e9], min.0, max.0)
}
