//! What the cells of a quality column mean. Words speak for themselves, but each system has its own numbers.

use std::collections::BTreeSet;

use annal_model::Quality;

use crate::cells::is_null;
use crate::error::{Result, unreadable};
use crate::number::approximate;
use crate::rows::Cell;
use crate::vocabulary::{Words, boolean, failure, letters};

const GOOD: Words = Words("good ok valid normal gut gültig bon g");
/// With FactoryTalk's letter for a stale value.
const UNCERTAIN: Words =
    Words("uncertain doubtful questionable suspect estimated substituted stale unsicher s");
/// With FactoryTalk's letters for an error, a disabled tag and one that is not initialised.
const BAD: Words = Words("schlecht b e d u");
const DA_GOOD: i64 = 192;
/// More different numbers than this tell no more of a scheme.
const MAX_CODES: usize = 1024;

pub fn of_word(word: &str) -> Option<Quality> {
    let starts_with = |start| letters(word).starts_with(start);
    match word.parse() {
        _ if word == "Good" => Some(Quality::GOOD),
        _ if !word.starts_with(char::is_alphabetic) && !word.starts_with("0x") => None,
        Ok(quality) => Some(quality),
        _ if GOOD.has(word) || starts_with("good") => Some(Quality::GOOD),
        _ if UNCERTAIN.has(word) || starts_with("uncertain") => Some(Quality::UNCERTAIN),
        _ if BAD.has(word) || starts_with("bad") => Some(Quality::BAD),
        _ => failure(word),
    }
}

/// The number in a quality cell, in which true is 1.
#[inline]
pub fn code(cell: Cell<&str>) -> Option<i64> {
    match cell {
        Cell::Text("192") => Some(DA_GOOD),
        Cell::Text("0") => Some(0),
        Cell::Text("Good" | "") => None,
        _ => boolean(&cell.text()).map(i64::from).or_else(|| approximate(cell).map(|code| code as i64)),
    }
}

/// What a table's quality columns hold.
#[derive(Default)]
pub struct Seen {
    codes: BTreeSet<i64>,
    has_good_word: bool,
    pub unknown_word: Option<String>,
    last: String,
}

impl Seen {
    #[inline]
    pub fn add(&mut self, cell: Cell<&str>) {
        if cell == Cell::Text(&self.last) || is_null(cell) {
            return;
        }
        self.last.replace_range(.., &cell.text());
        match code(cell) {
            Some(code) => self.codes.extend((self.codes.len() < MAX_CODES).then_some(code)),
            None => match of_word(&self.last) {
                Some(quality) => self.has_good_word |= quality.is_good(),
                None => _ = self.unknown_word.get_or_insert_with(|| self.last.clone()),
            },
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.codes.extend(later.codes.into_iter().take(MAX_CODES.saturating_sub(self.codes.len())));
        self.has_good_word |= later.has_good_word;
        self.unknown_word = self.unknown_word.take().or(later.unknown_word);
    }
}

/// How a table's quality columns number their states.
#[derive(Clone, Debug)]
pub enum Scheme {
    OpcUa,
    OpcDa,
    /// These cells are Good, and other numbers are Bad.
    Listed(Vec<String>),
}

impl Scheme {
    /// `seen` is what the column `name` holds, and those like it.
    pub fn settle(seen: &Seen, name: &str, is_validity: bool, given: &[String]) -> Result<Self> {
        let codes = &seen.codes;
        if let Some(word) =
            seen.unknown_word.as_ref().filter(|_| given.is_empty() && codes.is_empty() && !seen.has_good_word)
        {
            return Err(unreadable!(
                "{word:?} in the column {name:?} is no known quality; give each that means Good as --good-quality"
            ));
        }
        let is_ua = |code: &i64| *code == 0 || code.unsigned_abs() >= 1 << 16;
        Ok(match () {
            () if !given.is_empty() => Self::Listed(given.to_vec()),
            () if is_validity => Self::Listed(vec!["1".into(), "true".into()]),
            () if codes.iter().all(is_ua) => Self::OpcUa,
            () if codes.range(DA_GOOD..DA_GOOD + 28).next().is_some() => Self::OpcDa,
            () => {
                let codes: Vec<_> = codes.iter().take(8).collect();
                return Err(unreadable!(
                    "the column {name:?} has the codes {codes:?}, which systems read differently; give each that means \
                     Good, as in --good-quality {}",
                    codes[0]
                ));
            }
        })
    }

    pub fn describe(&self) -> String {
        match self {
            Self::OpcUa => "words, or OPC UA codes (0 is Good)".into(),
            Self::OpcDa => "OPC DA codes (192 is Good)".into(),
            Self::Listed(good) => format!("{} is Good", good.join(" or ")),
        }
    }

    /// A blank cell is Good, and an unknown word Bad.
    #[inline]
    pub fn read(&self, cell: Cell<&str>) -> Quality {
        match (self, code(cell)) {
            (Self::Listed(good), code)
                if good.iter().any(|good| {
                    code.map_or_else(
                        || good.eq_ignore_ascii_case(&cell.text()),
                        |code| good.parse() == Ok(code),
                    )
                }) =>
            {
                Quality::GOOD
            }
            (_, None) if matches!(cell, Cell::Text("Good")) || is_null(cell) => Quality::GOOD,
            (_, None) => of_word(&cell.text()).unwrap_or(Quality::BAD),
            (Self::OpcUa, Some(code)) => Quality(code as u32),
            (Self::OpcDa, Some(code @ 0..256)) => Quality::from_opc_da(code as u16),
            // The upper byte is the vendor's, but Ignition numbers its own faults from 256 up.
            (Self::OpcDa, Some(code)) if code > 1024 && code & 0xFF == DA_GOOD => Quality::GOOD,
            (_, Some(_)) => Quality::BAD,
        }
    }
}
