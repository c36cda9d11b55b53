//! What all the cells of one point say about its type and its decimal mark.

use annal_model::Kind;

use crate::cells::{BadValues, is_null};
use crate::number::{self, Mark, Number, Plain};
use crate::rows::{Cell, trim};
use crate::vocabulary::{boolean, failure, infinity};

/// A column with more different words than this is no list of a few states.
const FEW_WORDS: usize = 3;

/// What numbers say about one decimal mark.
#[derive(Clone, Default)]
pub struct MarkEvidence {
    /// Whether some can be read with no other.
    pub is_needed: bool,
    /// How many have it where it could also group thousands.
    pub unclear: u64,
    /// The first of those, with its line.
    pub example: Option<(u64, String)>,
}

#[derive(Clone, Default)]
pub struct Evidence {
    numbers: u64,
    pub has_fraction: bool,
    has_negative: bool,
    has_leading_zero: bool,
    /// Whether a number from 1 to 999 is written with no mark.
    pub has_small_whole: bool,
    /// The greatest size of a whole number that a float may round.
    largest: u128,
    /// The type of cells that have one of their own.
    typed: Option<Kind>,
    /// By [`Mark`].
    pub marks: [MarkEvidence; 2],
    booleans: u64,
    failures: u64,
    others: u64,
    /// The first few of those.
    pub words: Vec<String>,
    /// The first two units that stand beside its numbers.
    pub units: Vec<String>,
    /// The first line on which a cell holds a line break.
    pub broken_line: Option<u64>,
}

impl Evidence {
    #[inline(always)]
    pub fn add(&mut self, line: u64, cell: Cell<&str>, bad: &BadValues) {
        let Cell::Text(text) = cell else { return self.add_slowly(line, cell, bad) };
        let point = &mut self.marks[Mark::Point as usize];
        match number::plain(text) {
            Some(_) if self.has_fraction && point.is_needed => {}
            Some(Plain { has_point: false, digits: value, .. }) => {
                self.has_negative |= value < 0.0;
                self.has_leading_zero |= text.len() > 1 && text.starts_with('0');
                self.has_small_whole |= (1.0..1e3).contains(&value.abs());
            }
            Some(_) if self.has_fraction && point.example.is_some() && is_unclear(text) => point.unclear += 1,
            Some(plain) if point.is_needed => {
                self.has_fraction |= plain.value() as i64 as f64 != plain.value()
            }
            _ => return self.add_slowly(line, cell, bad),
        }
        self.numbers += 1;
    }

    fn add_slowly(&mut self, line: u64, cell: Cell<&str>, bad: &BadValues) {
        match cell {
            _ if is_null(cell) => {}
            Cell::Text(text) => self.add_text(line, trim(text), bad),
            Cell::Float(_) => (self.numbers, self.has_fraction) = (self.numbers + 1, true),
            Cell::Int(_) => (self.numbers, self.typed) = (self.numbers + 1, Some(Kind::Int)),
            Cell::Uint(_) => (self.numbers, self.typed) = (self.numbers + 1, Some(Kind::Uint)),
            Cell::Bool(_) => self.booleans += 1,
            Cell::Time(..) => self.others += 1,
        }
    }

    fn add_text(&mut self, line: u64, text: &str, bad: &BadValues) {
        if bad.has_word(text) {
            self.failures += 1;
        } else if self.add_digits(line, text) {
        } else if let Some((_, unit)) =
            number::split_unit(text).filter(|(digits, _)| self.add_digits(line, digits))
        {
            add_distinct(&mut self.units, unit, 2);
        } else if boolean(text).is_some() {
            self.booleans += 1;
        } else if let Some(value) = infinity(text) {
            self.add_number(Number::Float(value));
        } else if !self.words.iter().any(|word| word == text) && failure(text).is_some() {
            self.failures += 1;
        } else {
            self.others += 1;
            add_distinct(&mut self.words, text, FEW_WORDS + 1);
            self.broken_line = self.broken_line.or(text.contains(['\n', '\r']).then_some(line));
        }
    }

    /// Returns whether `text` is a number.
    fn add_digits(&mut self, line: u64, text: &str) -> bool {
        let readings = [Mark::Point, Mark::Comma].map(|mark| number::read(text, mark));
        let mark = match readings {
            [None, None] => return false,
            [Some(_), Some(_)] => usize::from(text.contains(',')),
            [point, _] => usize::from(point.is_none()),
        };
        let evidence = &mut self.marks[mark];
        if readings.contains(&None) {
            evidence.is_needed = true;
        } else if readings[0] != readings[1] {
            evidence.unclear += 1;
            evidence.example.get_or_insert_with(|| (line, text.into()));
        }
        readings[mark].into_iter().for_each(|number| self.add_number(number));
        true
    }

    fn add_number(&mut self, number: Number) {
        self.numbers += 1;
        match number {
            Number::Float(value) => {
                let is_whole = value as i64 as f64 == value && value.abs() <= number::EXACT_IN_A_FLOAT as f64;
                self.has_fraction |= !is_whole;
                self.has_negative |= value < 0.0;
            }
            Number::Large(whole) => {
                self.has_negative |= whole < 0;
                // The least integer is one further from 0 than the greatest.
                self.largest = self.largest.max(whole.unsigned_abs() - u128::from(whole < 0));
            }
        }
    }

    /// Adds that of later rows.
    pub fn merge(&mut self, later: Self) {
        self.numbers += later.numbers;
        self.booleans += later.booleans;
        self.failures += later.failures;
        self.others += later.others;
        self.has_fraction |= later.has_fraction;
        self.has_negative |= later.has_negative;
        self.has_leading_zero |= later.has_leading_zero;
        self.has_small_whole |= later.has_small_whole;
        self.largest = self.largest.max(later.largest);
        self.typed = self.typed.or(later.typed);
        self.broken_line = self.broken_line.or(later.broken_line);
        for (mark, later) in self.marks.iter_mut().zip(later.marks) {
            mark.is_needed |= later.is_needed;
            mark.unclear += later.unclear;
            mark.example = mark.example.take().or(later.example);
        }
        later.words.iter().for_each(|word| add_distinct(&mut self.words, word, FEW_WORDS + 1));
        later.units.iter().for_each(|unit| add_distinct(&mut self.units, unit, 2));
    }

    pub fn is_empty(&self) -> bool {
        self.numbers + self.booleans + self.failures + self.others == 0
    }

    /// Whether its numbers are all whole, and some are written with zeros in front.
    pub fn is_padded(&self) -> bool {
        self.has_leading_zero && !self.has_fraction && !self.has_negative
    }

    pub fn has_numbers(&self) -> bool {
        self.numbers > 0
    }

    /// The type of the point. Words that `stand_among_numbers` in other columns are failed readings here too.
    pub fn kind(&self, stand_among_numbers: impl Fn(&String) -> bool) -> Kind {
        let are_few = self.words.len() <= FEW_WORDS;
        let are_failures = are_few && !self.words.is_empty() && self.words.iter().all(stand_among_numbers);
        let others = if are_failures || are_few && self.has_fraction { 0 } else { self.others };
        match self.typed {
            _ if others > self.numbers + self.booleans || self.units.len() > 1 => Kind::Text,
            _ if self.numbers == 0 => {
                if self.booleans > 0 {
                    Kind::Bool
                } else {
                    Kind::Absent
                }
            }
            _ if self.has_fraction => Kind::Float,
            _ if self.largest > u128::from(u64::MAX) => Kind::Text,
            Some(kind) => kind,
            None if self.largest == 0 => Kind::Float,
            None if self.largest > i64::MAX as u128 && !self.has_negative => Kind::Uint,
            None => Kind::Int,
        }
    }
}

/// Whether a plain number's point could group thousands.
#[inline]
fn is_unclear(text: &str) -> bool {
    matches!(text.as_bytes().strip_prefix(b"-").unwrap_or(text.as_bytes()), [b'1'..=b'9', whole @ .., b'.', _, _, _] if whole.len() < 3)
}

fn add_distinct(texts: &mut Vec<String>, text: &str, most: usize) {
    if texts.len() < most && !texts.iter().any(|known| known == text) {
        texts.push(text.into());
    }
}
