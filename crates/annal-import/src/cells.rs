//! From a cell to a sample's value, once the whole column has said what it holds.

use annal_model::{Kind, Quality, Value};

use crate::number::{self, Mark, Number};
use crate::rows::{Cell, trim};
use crate::vocabulary::{NULL, boolean, failure, infinity, is_system_state};

/// Whether a cell makes no sample.
#[inline]
pub fn is_null(cell: Cell<&str>) -> bool {
    matches!(cell, Cell::Text(text) if trim(text).is_empty() || NULL.contains(&trim(text)))
}

/// What the user says stands for a failed reading.
#[derive(Default)]
pub struct BadValues {
    numbers: Vec<f64>,
    words: Vec<String>,
}

impl BadValues {
    pub fn new(given: &[String]) -> Self {
        let numbers = given.iter().filter_map(|text| number::approximate(Cell::Text(text))).collect();
        Self { numbers, words: given.to_vec() }
    }

    #[inline(always)]
    pub fn has_number(&self, value: f64) -> bool {
        !self.numbers.is_empty() && self.numbers.contains(&value)
    }

    pub fn has_word(&self, word: &str) -> bool {
        self.words.iter().any(|bad| bad.eq_ignore_ascii_case(word))
    }
}

/// How the cells of one point are read.
#[derive(Clone, Debug)]
pub struct Reading {
    /// The type of its values, which is `Absent` if it has only failed readings.
    pub kind: Kind,
    pub mark: Mark,
    /// The unit that its cells may have beside their number.
    pub unit: Option<String>,
    /// Whether annal wrote it, with a `'` before text that a spreadsheet would run.
    pub is_guarded: bool,
}

impl Reading {
    /// The commonest cell's value, quickly.
    #[inline(always)]
    pub fn plain_float(&self, cell: Cell<&str>) -> Option<f64> {
        match cell {
            _ if self.kind != Kind::Float => None,
            Cell::Text(text) if self.mark == Mark::Point => Some(number::plain(text)?.value()),
            Cell::Float(value) => Some(value),
            _ => None,
        }
    }

    /// The value of a cell that is not null, or else the quality that it stands for.
    pub fn read(&self, cell: Cell<&str>, bad: &BadValues) -> Result<Value, Quality> {
        let value = match cell {
            Cell::Text(text) if bad.has_word(trim(text)) => return Err(Quality::BAD),
            Cell::Text(text) if self.kind == Kind::Text && is_system_state(trim(text)) => {
                return Err(Quality::BAD);
            }
            _ if self.kind == Kind::Text => {
                let text = cell.text();
                Value::Text(text.strip_prefix('\'').filter(|_| self.is_guarded).unwrap_or(&text).into())
            }
            Cell::Text(text) => {
                self.read_text(trim(text)).ok_or_else(|| failure(trim(text)).unwrap_or(Quality::BAD))?
            }
            Cell::Float(value) => Value::Float(value),
            Cell::Int(value) => Value::Int(value),
            Cell::Uint(value) => Value::Uint(value),
            Cell::Bool(value) => Value::Bool(value),
            Cell::Time(..) => return Err(Quality::BAD),
        };
        let number = value.scalar_bits().and_then(|bits| value.kind().to_f64(bits));
        if number.is_some_and(|number| bad.has_number(number)) { Err(Quality::BAD) } else { Ok(value) }
    }

    fn read_text(&self, text: &str) -> Option<Value> {
        let with_unit = self.unit.as_ref().and_then(|_| number::split_unit(text));
        let digits = with_unit.map_or(text, |(digits, _)| digits);
        let other_mark = if self.mark == Mark::Point { Mark::Comma } else { Mark::Point };
        let Some(number) = number::read(digits, self.mark).or_else(|| number::read(digits, other_mark))
        else {
            return boolean(text).map(Value::Bool).or_else(|| infinity(text).map(Value::Float));
        };
        match (number, self.kind) {
            (Number::Float(value), Kind::Int) => Some(Value::Int(value as i64)),
            (Number::Float(value), Kind::Uint) => Some(Value::Uint(value as u64)),
            (Number::Float(value), _) => Some(Value::Float(value)),
            (Number::Large(whole), Kind::Uint) => whole.try_into().map(Value::Uint).ok(),
            (Number::Large(whole), _) => Some(match (whole.try_into(), whole.try_into()) {
                (Ok(signed), _) => Value::Int(signed),
                (_, Ok(unsigned)) => Value::Uint(unsigned),
                _ => Value::Float(number::respell(digits, self.mark)?.parse().ok()?),
            }),
        }
    }
}
