//! Rows of cells: what every kind of table is read as.

use std::borrow::Cow;
use std::ops::Range;

use annal_model::Timestamp;

use crate::error::Result;
use crate::source::delimited;

/// A cell, whose text is a `&str` or a `String`. Text is not trimmed, and may be empty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<Text> {
    Text(Text),
    Float(f64),
    Int(i64),
    Uint(u64),
    Bool(bool),
    /// Nanoseconds since 1970 or since midnight.
    Time(TimeForm, i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeForm {
    Utc,
    Local,
    Date,
    Clock,
}

pub type Row<'a> = [Cell<&'a str>];

impl Cell<String> {
    pub const EMPTY: Self = Self::Text(String::new());
}

impl<Text> Cell<Text> {
    pub fn map_text<'a, Other>(&'a self, map: impl FnOnce(&'a Text) -> Other) -> Cell<Other> {
        match *self {
            Self::Text(ref text) => Cell::Text(map(text)),
            Self::Float(value) => Cell::Float(value),
            Self::Int(value) => Cell::Int(value),
            Self::Uint(value) => Cell::Uint(value),
            Self::Bool(value) => Cell::Bool(value),
            Self::Time(form, nanos) => Cell::Time(form, nanos),
        }
    }
}

impl<'a> Cell<&'a str> {
    #[inline]
    pub fn is_blank(self) -> bool {
        matches!(self, Self::Text(text) if trim(text).is_empty())
    }

    /// As a person would write it, without space around it.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => trim(text).into(),
            Self::Float(value) => value.to_string().into(),
            Self::Int(value) => value.to_string().into(),
            Self::Uint(value) => value.to_string().into(),
            Self::Bool(value) => value.to_string().into(),
            Self::Time(TimeForm::Utc, nanos) => Timestamp(nanos).to_string().into(),
            Self::Time(form, nanos) => {
                let text = Timestamp(nanos).to_string();
                let start = if form == TimeForm::Clock { "1970-01-01T".len() } else { 0 };
                text[start..text.len() - 1].to_owned().into()
            }
        }
    }
}

/// Fixed-width exports pad with NULs, and files that were joined keep their byte-order marks.
#[inline]
pub fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] | [] => text,
        _ => text.trim_matches(|it: char| it.is_whitespace() || matches!(it, '\0' | '\x1a' | '\u{feff}')),
    }
}

/// The cell in `column`, which is empty if the row ends before it.
#[inline(always)]
pub fn at<'a>(row: &Row<'a>, column: usize) -> Cell<&'a str> {
    #[cold]
    #[inline(never)]
    fn any<'a>(cell: Option<&Cell<&'a str>>) -> Cell<&'a str> {
        cell.copied().unwrap_or(Cell::Text(""))
    }
    // A copy of a whole cell would wait for the stores that have just made its parts.
    match row.get(column) {
        Some(&Cell::Text(text)) => Cell::Text(text),
        other => any(other),
    }
}

/// The number of cells up to the last that is not blank.
pub fn filled_width(row: &Row) -> usize {
    row.iter().rposition(|cell| !cell.is_blank()).map_or(0, |last| last + 1)
}

/// Where a row lies.
#[derive(Clone, Copy)]
pub struct Place {
    /// The line that it starts on, from 1.
    pub line: u64,
    /// Whether the file ends inside it, so that it may have been cut off.
    pub is_unended: bool,
    /// Whether the file ends inside its quotes.
    pub is_unclosed: bool,
}

/// A row that is kept, with its line.
pub struct OwnedRow(pub u64, pub Vec<Cell<String>>);

impl OwnedRow {
    pub fn cells(&self) -> Vec<Cell<&str>> {
        self.1.iter().map(|cell| cell.map_text(String::as_str)).collect()
    }
}

/// Whole rows that one thread can work on.
pub enum Chunk {
    Delimited { text: String, lines: Range<u64>, separator: u8 },
    Typed(Vec<OwnedRow>),
    Columns { lines: Range<u64>, columns: Vec<Column> },
}

/// Cells that take no allocation each: their texts are ranges of one.
#[derive(Default)]
pub struct Column {
    pub cells: Vec<Cell<Range<usize>>>,
    text: String,
}

impl Column {
    pub fn push(&mut self, cell: Cell<Cow<str>>) {
        self.cells.push(cell.map_text(|text| {
            self.text.push_str(text);
            self.text.len() - text.len()..self.text.len()
        }));
    }
}

impl Chunk {
    pub fn for_each_row(&self, mut visit: impl FnMut(Place, &Row) -> Result<()>) -> Result<()> {
        match self {
            Self::Delimited { text, lines, separator } => {
                delimited::split(text, lines.start, *separator, visit)
            }
            Self::Typed(rows) => rows.iter().try_for_each(|row| {
                visit(Place { line: row.0, is_unended: false, is_unclosed: false }, &row.cells())
            }),
            Self::Columns { lines, columns } => {
                let mut cells = Vec::new();
                lines.clone().enumerate().try_for_each(|(row, line)| {
                    cells.clear();
                    cells.extend(
                        columns.iter().map(|it| it.cells[row].map_text(|range| &it.text[range.clone()])),
                    );
                    visit(Place { line, is_unended: false, is_unclosed: false }, &cells)
                })
            }
        }
    }

    pub fn approximate_rows(&self) -> usize {
        match self {
            Self::Delimited { lines, .. } | Self::Columns { lines, .. } => {
                (lines.end - lines.start) as usize + 1
            }
            Self::Typed(rows) => rows.len(),
        }
    }

    /// Appends its first rows that are not blank to `rows`, until that has `most`.
    pub fn keep_rows(&self, rows: &mut Vec<OwnedRow>, most: usize) -> Result<()> {
        self.for_each_row(|place, row| {
            if rows.len() < most && filled_width(row) > 0 {
                rows.push(OwnedRow(
                    place.line,
                    row.iter().map(|cell| cell.map_text(|&text| text.into())).collect(),
                ));
            }
            Ok(())
        })
    }
}
