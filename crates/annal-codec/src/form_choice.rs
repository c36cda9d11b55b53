//! Works out from a few floats how they were made, and so which [`Form`] suits them.

use crate::estimate::{BIT, magnitude, spread};
use crate::forms::{Form, INTEGER_LIMIT, MAX_DIGITS, MAX_EXPONENT, POWERS, Precision, round};

/// Sums of decimals drift, and parsers err, by about this share of a value.
const DOUBLE: Tolerance = Tolerance { share: 1.0 / (1u64 << 48) as f64, limit: (1u64 << 43) as f64 };
/// What rounding to 32 bits does to a decimal.
const SINGLE: Tolerance = Tolerance { share: 1.0 / (1u64 << 24) as f64, limit: (1u64 << 22) as f64 };
/// What one more decimal place costs, and what a value costs that its form misses.
const PLACE_BITS: usize = 3;
const MISS_BITS: usize = 56;

#[derive(Clone, Copy)]
struct Tolerance {
    share: f64,
    /// From here on, a value would be near a whole number by chance.
    limit: f64,
}

impl Tolerance {
    /// The fewest decimal places, from `least` on, that come near `value`.
    #[inline(always)]
    fn places(self, value: f64, least: u8) -> Option<u8> {
        for exponent in least..=MAX_EXPONENT {
            let scaled = value.abs() * POWERS[usize::from(exponent)];
            let error = (scaled - round(scaled)).abs();
            if scaled >= self.limit {
                return (exponent == 0 && error == 0.0 && scaled < INTEGER_LIMIT).then_some(0);
            } else if error <= scaled * self.share {
                return Some(exponent);
            }
        }
        None
    }

    /// Enough places for all the sampled values but `misses` of them.
    #[inline(always)]
    fn common_places(self, mut sample: impl Iterator<Item = f64>, mut misses: usize) -> Option<u8> {
        sample.try_fold(0, |least, value| {
            self.places(value, least).or_else(|| {
                misses = misses.checked_sub(1)?;
                Some(least)
            })
        })
    }

    /// The number of places that costs least, given that rarer finer values can be patched.
    fn cheapest_places(self, sample: impl Iterator<Item = f64>) -> Option<u8> {
        let (mut needing, mut count) = ([0; MAX_EXPONENT as usize + 1], 0);
        for value in sample {
            count += 1;
            self.places(value, 0).into_iter().for_each(|places| needing[usize::from(places)] += 1);
        }
        let mut misses = count;
        let costs =
            (0..=MAX_EXPONENT).zip(needing).filter(|&(_, needing)| needing > 0).map(|(places, needing)| {
                misses -= needing;
                (usize::from(places) * PLACE_BITS * count + misses * MISS_BITS, places)
            });
        costs.min().map(|(_, places)| places)
    }
}

/// The fewest places with which a decimal has exactly these bits.
#[inline(always)]
pub(crate) fn exact_places(bits: u64) -> Option<u8> {
    let is_exact = |&places: &u8| Form::Decimal(places).float(Form::Decimal(places).integer(bits)) == bits;
    DOUBLE.places(f64::from_bits(bits), 0).filter(is_exact)
}

fn is_near_single(value: f64) -> bool {
    f64::from(value as f32).to_bits().abs_diff(value.to_bits()) <= 8
}

/// A form from a look at five values.
#[inline(always)]
pub(crate) fn quick(values: &[u64]) -> Form {
    let sample = spread(values.len(), 5).map(|place| f64::from_bits(values[place]));
    let misses = usize::from(values.len() > 2);
    match DOUBLE.common_places(sample.clone(), misses) {
        Some(places) if places <= 6 || !sample.clone().all(is_near_single) => Form::Decimal(places),
        _ if sample.clone().filter(|&value| !is_near_single(value)).count() > misses => Form::Bits,
        _ => SINGLE.common_places(sample, 0).map_or(Form::SingleBits, Form::SingleDecimal),
    }
}

/// Whether some steps in `form` have more bits than a 32-bit float could give them.
pub(crate) fn has_wide_steps(form: Form, values: &[u64]) -> bool {
    let steps = spread(values.len() - 1, 4)
        .map(|place| form.integer(values[place + 1]).wrapping_sub(form.integer(values[place])));
    steps.map(magnitude).any(|bits| bits > 24 * BIT)
}

/// A finer form, if that would be cheaper than patching the `missed` ones of `count` values.
pub(crate) fn finer(form: Form, count: usize, missed: &[u64]) -> Option<Form> {
    let sample = spread(missed.len(), 5).map(|place| f64::from_bits(missed[place]));
    let misses = missed.len().min(5) / 2;
    let (places, finer_places, finer): (_, _, fn(u8) -> Form) = match form {
        Form::Decimal(places) => (places, DOUBLE.common_places(sample, misses), Form::Decimal),
        Form::SingleDecimal(places) => (places, SINGLE.common_places(sample, misses), Form::SingleDecimal),
        _ => (0, None, Form::Decimal),
    };
    match finer_places.filter(|&finer| finer > places) {
        Some(finer_places) => {
            let added_bits = usize::from(finer_places - places) * PLACE_BITS * count;
            (added_bits < missed.len() * MISS_BITS).then(|| finer(finer_places))
        }
        None => (missed.len() * 4 > count * 3 && form != Form::Bits).then_some(Form::Bits),
    }
}

/// The form that does best on a few dozen pairs of neighbours.
pub(crate) fn thorough(values: &[u64]) -> Form {
    let places = spread(values.len() - 1, 12 + values.len() / 32);
    let sample = places.clone().map(|place| f64::from_bits(values[place]));
    let cost = |form: Form| {
        form.specialised(|form| {
            let costs = places.clone().map(|place| {
                let (integer, next) = (form.integer(values[place]), form.integer(values[place + 1]));
                let correction = magnitude(values[place].wrapping_sub(form.float(integer)));
                magnitude(next.wrapping_sub(integer)) + correction + correction.min(2 * BIT)
            });
            costs.sum::<u64>()
        })
    };
    let mut best = (cost(Form::Bits), Form::Bits);
    // Forms that are slower to read must save this many eighths of a bit a value.
    let mut consider = |form: Form, eighths: u64| {
        let cost = cost(form) + eighths * places.clone().count() as u64 * BIT / 8;
        if cost <= best.0 {
            best = (cost, form);
        }
    };
    if sample.clone().filter(|&value| is_near_single(value)).count() * 2 > places.clone().count() {
        consider(Form::SingleBits, 1);
        SINGLE
            .cheapest_places(sample.clone())
            .into_iter()
            .for_each(|places| consider(Form::SingleDecimal(places), 1));
    }
    if let Some(exponent) = DOUBLE.cheapest_places(sample.clone()) {
        if exponent > 0 {
            consider(Form::Product(exponent), 0);
            if let Some(precision) = precision(sample) {
                consider(Form::Significant(precision), 3);
                consider(Form::Printed { precision, ties_away: false }, 3);
                consider(Form::Printed { precision, ties_away: true }, 3);
            }
        }
        consider(Form::Decimal(exponent), 0);
    }
    best.1
}

/// The most places and the most digits that any decimal of the sample has.
fn precision(sample: impl Iterator<Item = f64>) -> Option<Precision> {
    let (mut exponent, mut greatest) = (0, 0.0f64);
    for (value, places) in sample.filter_map(|value| Some((value, DOUBLE.places(value, 0)?))) {
        exponent = places.max(exponent);
        greatest = greatest.max(round(value.abs() * POWERS[usize::from(places)]));
    }
    let digits = POWERS.partition_point(|&power| power <= greatest) as u8;
    (3..=MAX_DIGITS).contains(&digits).then_some(Precision { exponent, digits })
}
