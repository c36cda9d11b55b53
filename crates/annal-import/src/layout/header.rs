//! The names, units and descriptions that the rows above the data give each column.

use std::collections::HashSet;

use annal_model::Kind;

use super::dates::{Found, is_word};
use super::{Head, texts};
use crate::error::{Result, unreadable};
use crate::rows::{Row, at, filled_width};
use crate::vocabulary::{DESCRIPTION, IN_TIME, TIME, UNIT, VALUE, is_unit};

pub const MAX_ROWS: usize = 12;

/// Each row has a cell for each column, which may be empty.
pub struct Header {
    pub width: usize,
    /// The number of cells in the row of names.
    pub named_width: usize,
    pub names_row: Option<usize>,
    pub lines: Vec<u64>,
    pub names: Vec<String>,
    units: Option<Vec<String>>,
    descriptions: Option<Vec<String>>,
    /// The other rows, nearest first, in which a cell stands for the empty ones after it.
    others: Vec<Vec<String>>,
}

pub fn is_time_name(name: &str) -> bool {
    TIME.has(name) || IN_TIME.occur_in(name)
}

/// Whether a row that has no time could name the columns of data that is `width` wide.
pub fn could_name(row: &Row, time: usize, width: usize) -> bool {
    let others = (0..width).filter(|&column| column != time).map(|column| at(row, column));
    let names_time = is_time_name(&at(row, time).text());
    let named = others.filter(|&cell| if names_time { !cell.is_blank() } else { is_word(cell) }).count();
    let is_comment = filled_width(row) == 1;
    named > 0
        && 2 * named + 1 >= width
        && !is_comment
        && (names_time || row.iter().all(|&cell| cell.is_blank() || is_word(cell)))
}

impl Header {
    pub fn read(above: &Head, data: &[&Row], found: &Found, usual_width: usize) -> Self {
        let time = found.anchor;
        let is_filled: Vec<_> =
            (0..usual_width).map(|column| data.iter().any(|row| !at(row, column).is_blank())).collect();
        let label = |index: usize| at(&above[index].1, time).text();
        let has_units = |index: usize| {
            let cells = texts(&above[index].1);
            let others = cells
                .iter()
                .enumerate()
                .filter(|&(column, cell)| column != time && !["", "-"].contains(&&**cell));
            let (units, all) = others.fold((0, 0), |(units, all), (_, cell)| {
                (units + usize::from(is_unit(unbracketed(cell))), all + 1)
            });
            UNIT.has(&label(index)) || units > 0 && 3 * units >= all
        };
        let near = above.len().saturating_sub(MAX_ROWS)..above.len();
        let candidates = near.clone().filter(|&index| {
            let row = &above[index].1;
            let covered =
                (0..usual_width).filter(|&column| is_filled[column] && !at(row, column).is_blank()).count();
            could_name(row, time, usual_width)
                || (found.are_all_named_by(row) || is_time_name(&label(index)) && covered > 1)
                    && row.iter().all(|&cell| cell.is_blank() || is_word(cell))
        });
        // Names such as A, V and W look like units, so the first row that names the time is not taken for those.
        let first_naming = candidates.clone().find(|&index| is_time_name(&label(index)));
        let has_names_above = |index: usize| {
            candidates.clone().any(|other| {
                other + 1 == index
                    && !DESCRIPTION.has(&label(other))
                    && 2 * filled(&above[other].1) > filled(&above[index].1)
                    && distinct(&above[other].1) + 1 >= distinct(&above[index].1)
            })
        };
        let names_row = candidates.clone().max_by_key(|&index| {
            let is_units = has_units(index)
                && (first_naming != Some(index) || has_names_above(index) && label(index - 1).is_empty());
            let names_time = is_time_name(&label(index));
            let nearness = if names_time { above.len() - index } else { index };
            (!is_units, !DESCRIPTION.has(&label(index)), names_time, distinct(&above[index].1), nearness)
        });

        let named_width = names_row.map_or(0, |index| above[index].1.len());
        let widest = || data.iter().map(|row| row.len()).max().unwrap_or(0);
        let width = if names_row.is_some() { named_width.max(usual_width) } else { widest() };
        let cells = |index: usize| {
            let mut cells = texts(&above[index].1);
            cells.resize(width, String::new());
            cells
        };
        let is_beside = |index: &usize| {
            names_row.is_some_and(|names| {
                *index > names || *index < names && above[names].0 - above[*index].0 == (names - index) as u64
            })
        };
        let mut others: Vec<_> = near.filter(is_beside).collect();
        others.sort_by_key(|&index| (names_row.map(|names| names.abs_diff(index)), index));
        let mut take = |test: &dyn Fn(usize) -> bool| {
            others.iter().position(|&index| test(index)).map(|at| others.remove(at))
        };
        let units_row = take(&|index| {
            UNIT.has(&label(index))
                || has_units(index) && (Some(index) > names_row || label(index).is_empty())
        });
        let descriptions_row = take(&|index| DESCRIPTION.has(&label(index)));
        let spread = |index: usize| {
            let (mut cells, names_times) = (cells(index), found.are_all_named_by(&above[index].1));
            for column in 1..cells.len() {
                if cells[column].is_empty() && (column - 1 != time || names_times) {
                    cells[column] = cells[column - 1].clone();
                }
            }
            cells
        };
        Self {
            width,
            named_width,
            names_row,
            lines: [names_row, units_row, descriptions_row]
                .into_iter()
                .flatten()
                .map(|index| above[index].0)
                .collect(),
            names: names_row.map_or(vec![String::new(); width], cells),
            units: units_row.map(cells),
            descriptions: descriptions_row.map(cells),
            others: others.into_iter().map(spread).collect(),
        }
    }

    /// Where spaces part the cells, the one name of a date and a clock lies over two.
    pub fn align_words(&mut self, time: usize, width: usize) -> Result<()> {
        if self.names_row.is_none() || self.named_width == width {
            return Ok(());
        } else if self.named_width + 1 != width {
            let names = self.named_width;
            return Err(unreadable!(
                "spaces part its header into {names} names, and its rows into {width} cells; give --separator"
            ));
        }
        let rows = [&mut self.names]
            .into_iter()
            .chain(&mut self.units)
            .chain(&mut self.descriptions)
            .chain(&mut self.others);
        rows.filter_map(|row| row.get_mut(time + 1..).filter(|rest| !rest.is_empty()))
            .for_each(|rest| rest.rotate_right(1));
        Ok(())
    }

    /// How messages speak of a column.
    pub fn title(&self, column: usize) -> String {
        if self.names[column].is_empty() {
            format!("column {}", column + 1)
        } else {
            self.names[column].clone()
        }
    }

    /// A column's name and the cells near it, any of which may name a zone.
    pub fn labels(&self, column: usize) -> impl Iterator<Item = &str> {
        [&self.names].into_iter().chain(&self.units).map(move |row| &*row[column])
    }

    pub fn description(&self, column: usize) -> Option<String> {
        self.descriptions.as_ref().map(|row| row[column].clone()).filter(|text| !text.is_empty())
    }

    /// A column's name without its unit, and that.
    pub fn name_and_unit(&self, column: usize) -> (String, Option<String>) {
        let name = self.names[column].split_whitespace().collect::<Vec<_>>().join(" ");
        let in_row = self
            .units
            .as_ref()
            .map(|row| unbracketed(&row[column]).to_owned())
            .filter(|unit| !["", "-"].contains(&&**unit));
        match split_unit(&name) {
            Some((bare, unit)) if in_row.as_ref().is_none_or(|in_row| *in_row == unit) => (bare, Some(unit)),
            _ => (name, in_row),
        }
    }

    /// A different name for each of `columns`. Where the header repeats one, the rows around it may tell them apart.
    pub fn point_names(&self, columns: &[(usize, String)]) -> Vec<String> {
        let mut names: Vec<_> = columns.iter().map(|(_, name)| name.clone()).collect();
        let unclear = |names: &[String]| {
            let mut seen = HashSet::new();
            let repeated: HashSet<_> = names.iter().filter(|&name| !seen.insert(name)).collect();
            (0..names.len())
                .filter(|&index| names[index].is_empty() || repeated.contains(&names[index]))
                .collect::<Vec<_>>()
        };
        let mut try_renaming = |rename: &dyn Fn(usize, &str) -> String| {
            let (before, mut renamed) = (unclear(&names), names.clone());
            before.iter().for_each(|&index| renamed[index] = rename(columns[index].0, &names[index]));
            if unclear(&renamed).len() < before.len() {
                names = renamed;
            }
        };
        for row in &self.others {
            try_renaming(&|column, name| {
                format!("{} {}", row[column], if VALUE.has(name) { "" } else { name }).trim().into()
            });
        }
        try_renaming(&|column, name| match self.name_and_unit(column).1 {
            Some(unit) if !name.is_empty() => format!("{name} ({unit})"),
            _ => name.into(),
        });
        let mut taken = HashSet::new();
        for (name, (column, _)) in names.iter_mut().zip(columns) {
            while name.is_empty() || !taken.insert(name.clone()) {
                *name = format!("{name}{}column{}", if name.is_empty() { "" } else { "_" }, column + 1);
            }
        }
        names
    }
}

fn filled(row: &Row) -> usize {
    row.iter().filter(|cell| !cell.is_blank()).count()
}

fn distinct(row: &Row) -> usize {
    row.iter().filter(|cell| !cell.is_blank()).map(|cell| cell.text()).collect::<HashSet<_>>().len()
}

fn unbracketed(text: &str) -> &str {
    text.strip_prefix(['(', '[']).and_then(|rest| rest.strip_suffix([')', ']'])).unwrap_or(text).trim()
}

/// Parts `root.a.b(INT32)`, as IoTDB names a column.
pub fn split_type(name: &str) -> (&str, Option<Kind>) {
    match name.strip_suffix(')').and_then(|rest| rest.rsplit_once('(')) {
        Some((bare, "INT32" | "INT64")) => (bare, Some(Kind::Int)),
        Some((bare, "FLOAT" | "DOUBLE")) => (bare, Some(Kind::Float)),
        Some((bare, "BOOLEAN")) => (bare, Some(Kind::Bool)),
        Some((bare, "TEXT" | "STRING")) => (bare, Some(Kind::Text)),
        _ => (name, None),
    }
}

/// Parts `Flow [l/s]`, `Temperature (°C)` and `Temp, °C (S/N 1)`.
fn split_unit(name: &str) -> Option<(String, String)> {
    let bracketed = name.strip_suffix([')', ']', '）']).and_then(|rest| rest.rsplit_once(['(', '[', '（']));
    let (bare, inside) = bracketed.map_or((name, ""), |(bare, inside)| (bare.trim_end(), inside.trim()));
    let is_index = inside.bytes().all(|byte| byte.is_ascii_digit());
    if !bare.is_empty() && (is_unit(inside) || name.ends_with(']') && !is_index) {
        return Some((bare.into(), inside.into()));
    }
    let (start, unit) = bare.rsplit_once(", ").filter(|(_, unit)| is_unit(unit))?;
    Some((format!("{start}{}", &name[bare.len()..]), unit.into()))
}
