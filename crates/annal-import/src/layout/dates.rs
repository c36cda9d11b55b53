//! Finds the columns of dates, and with them the row in which the data starts.

use super::header::{could_name, is_time_name};
use super::{Head, column_named};
use crate::Options;
use crate::error::{Error, Result, unreadable};
use crate::number::approximate;
use crate::rows::{Cell, Row, at, filled_width};
use crate::time::{Stamp, TimeColumns, TimeReader, TimeUnit};
use crate::vocabulary::{DATE_PARTS, TIME};

/// So many cells of a column are enough to see that it holds no times.
pub const TRIED_CELLS: usize = 200;

/// The columns that hold dates.
pub struct Found {
    pub candidates: Vec<TimeColumns>,
    /// The one by which the header is found.
    pub anchor: usize,
    pub first_row: usize,
}

impl Found {
    /// Whether there are several, and `row` has a word over each.
    pub fn are_all_named_by(&self, row: &Row) -> bool {
        self.candidates.len() > 1 && self.candidates.iter().all(|columns| is_word(at(row, columns.main)))
    }

    pub fn is_data(&self, row: &Row) -> bool {
        self.candidates.iter().any(|columns| has_time(columns, row))
    }
}

/// Whether a cell is text that is no number and no time.
pub fn is_word(cell: Cell<&str>) -> bool {
    matches!(cell, Cell::Text(_))
        && !cell.is_blank()
        && approximate(cell).is_none()
        && Stamp::of(cell).is_none()
}

fn has_time(columns: &TimeColumns, row: &Row) -> bool {
    TimeReader::new(columns).read(row).is_some()
}

pub fn find(head: &Head, options: &Options) -> Result<Found> {
    let width = head.iter().map(|row| filled_width(&row.1)).max().unwrap_or(0);
    let given = options.time_column.as_ref().map(|wanted| {
        let found = head.iter().find_map(|row| column_named(wanted, &row.1)).filter(|&column| column < width);
        found.ok_or_else(|| unreadable!("it has no column {wanted:?}, which --time-column asks for"))
    });
    let given = given.transpose()?;
    let count = |columns: &TimeColumns| head.iter().filter(|row| has_time(columns, &row.1)).count();
    let in_text = (0..width).filter_map(|main| {
        let columns = TimeColumns { main, ..TimeColumns::default() };
        let mut filled = head.iter().filter(|row| !at(&row.1, main).is_blank()).take(TRIED_CELLS);
        filled.any(|row| has_time(&columns, &row.1)).then_some(columns)
    });
    let in_numbers =
        (0..width).filter_map(|column| counted_time(head, column, given == Some(column), options));
    let counted = in_text.chain(in_numbers).chain(split_date(head)).map(|columns| (count(&columns), columns));
    let mut counted: Vec<_> = counted
        .filter(|(count, columns)| {
            *count > 0
                && (given != Some(columns.main)
                    || options.time_unit.is_none()
                    || columns.unit.is_some()
                    || *count > head.len() / 2)
        })
        .collect();
    let is_named = |columns: &TimeColumns| has_name(head, columns.main, is_time_name);
    // A number in the range of Unix times is one only if it is called so, or if nothing else is.
    if counted
        .iter()
        .any(|(count, columns)| (columns.unit.is_none() || is_named(columns)) && 2 * count >= head.len())
    {
        counted.retain(|(_, columns)| {
            columns.unit.is_none() || is_named(columns) || given == Some(columns.main)
        });
    }
    let anchors = counted.iter().filter(|(_, columns)| given.is_none_or(|given| given == columns.main));
    let best = anchors.rev().max_by_key(|(count, columns)| {
        (*count + usize::from(is_named(columns)) * (count / 2 + 2), columns.unit.is_none())
    });
    let Some((_, anchor)) = best else { return Err(no_times(head, given)) };

    let dated: Vec<_> = (0..head.len()).filter(|&index| has_time(anchor, &head[index].1)).collect();
    let middle = &head[dated[dated.len() / 2]].1;
    let is_number =
        |row: &Row, column: usize| column != anchor.main && approximate(at(row, column)).is_some();
    // Notes above a table have dates too, but no numbers where its rows do.
    let is_solid = |&&index: &&usize| {
        (0..middle.len()).any(|column| is_number(middle, column) && is_number(&head[index].1, column))
    };
    let solid = *dated.iter().find(is_solid).unwrap_or(&dated[dated.len() / 2]);
    let usual_width = filled_width(&head[solid].1);
    let names =
        |&index: &usize| !dated.contains(&index) && could_name(&head[index].1, anchor.main, usual_width);
    let names_time = |index: &usize| names(index) && is_time_name(&at(&head[*index].1, anchor.main).text());
    let header = (0..solid).find(names_time).or_else(|| (0..solid).rfind(names));
    let first_row = dated.iter().copied().find(|&index| Some(index) > header).unwrap_or(solid);

    let (anchor, rows) = (anchor.main, &head[first_row..]);
    let is_of_times = |columns: &TimeColumns| {
        let (times, filled) = (
            rows.iter().filter(|row| has_time(columns, &row.1)),
            rows.iter().filter(|row| !at(&row.1, columns.main).is_blank()),
        );
        2 * times.count() > filled.count()
    };
    let most = |main| counted.iter().filter(|it| it.1.main == main).map(|it| it.0).max();
    let candidates = counted.iter().filter(|(count, columns)| {
        most(columns.main) == Some(*count) && (columns.main == anchor || is_of_times(columns))
    });
    let mut candidates: Vec<_> = candidates.map(|(_, columns)| columns.clone()).collect();
    candidates.sort_by_key(|columns| columns.main);
    candidates.dedup_by_key(|columns| columns.main);
    Ok(Found { candidates, anchor, first_row })
}

fn no_times(head: &Head, given: Option<usize>) -> Error {
    let Some((line, row)) = head.get(1).and(head.last()) else {
        return Error::NoTable("it has no rows of data".into());
    };
    let named = given.or_else(|| (0..row.len()).find(|&column| has_name(head, column, is_time_name)));
    let Some(cell) = named.map(|column| at(row, column)).filter(|cell| !cell.is_blank()) else {
        return Error::NoTable(
            "no column holds dates and times; if one counts them, give --time-column and --time-unit".into(),
        );
    };
    if row.iter().all(|&cell| cell.is_blank() || is_word(cell)) && is_time_name(&cell.text()) {
        return Error::NoTable("it has no rows of data".into());
    }
    let remedy = if approximate(cell).is_some() {
        "if it counts from 1970, give --time-unit"
    } else {
        "a time needs its day, month and year"
    };
    Error::NoTable(format!("the time {:?} on line {line} cannot be read; {remedy}", cell.text()))
}

/// Whether a word above a column's numbers and times passes `test`.
fn has_name(head: &Head, column: usize, test: impl Fn(&str) -> bool) -> bool {
    let cells = head.iter().take(TRIED_CELLS).map(|row| at(&row.1, column));
    cells.filter(|&cell| is_word(cell)).any(|cell| test(&cell.text()))
}

/// A column as Unix times, serial dates or the digits of dates, if nearly all its numbers fit one of those.
fn counted_time(head: &Head, main: usize, is_given: bool, options: &Options) -> Option<TimeColumns> {
    let is_named = is_given || has_name(head, main, is_time_name);
    let numbers = head.iter().map(|row| at(&row.1, main)).filter(|&cell| approximate(cell).is_some());
    let numbers: Vec<_> = numbers.take(TRIED_CELLS).collect();
    let is_in_order = numbers.iter().filter_map(|&cell| approximate(cell)).is_sorted()
        || numbers.iter().rev().filter_map(|&cell| approximate(cell)).is_sorted();
    let is_plainly_named = is_given
        || has_name(head, main, |name| {
            TIME.has(name) || TIME.has(name.split(['(', '[', '_']).next().unwrap_or(name))
        });
    let with = |unit, takes_any_number| TimeColumns {
        main,
        unit: Some(unit),
        takes_any_number,
        ..TimeColumns::default()
    };
    if let Some(unit) =
        options.time_unit.filter(|_| is_plainly_named || main == 0 && !has_name(head, 0, |_| true))
    {
        return Some(with(unit, true));
    }
    let counts_seconds = has_name(head, main, |name| {
        ["(s)", "[s]", "ms", "sec", "elapsed", "uptime", "runtime"]
            .iter()
            .any(|it| name.to_lowercase().contains(it))
    });
    let has_no_name = !has_name(head, main, |_| true);
    let fits = |unit: &TimeUnit| {
        let is_trusted = match unit {
            TimeUnit::Days => {
                !counts_seconds && (is_plainly_named || is_in_order && (is_named || has_no_name && main < 2))
            }
            _ => is_named || is_in_order && (main == 0 || has_no_name),
        };
        is_trusted
            && 10 * numbers.iter().filter(|&&cell| unit.read(cell, false).is_some()).count()
                > 9 * numbers.len()
    };
    [TimeUnit::Digits, TimeUnit::Days]
        .into_iter()
        .chain(TimeUnit::UNIX)
        .find(fits)
        .map(|unit| with(unit, false))
}

/// A year, a month and a day, each in a column of its own.
fn split_date(head: &Head) -> Option<TimeColumns> {
    head.iter().take(TRIED_CELLS).find_map(|(_, row)| {
        let [year, month, day] =
            DATE_PARTS.map(|words| row.iter().take(TRIED_CELLS).position(|cell| words.has(&cell.text())));
        Some(TimeColumns { main: year?, month_and_day: Some([month?, day?]), ..TimeColumns::default() })
    })
}
