//! What each column of a table is for, as its first rows show.

mod dates;
mod header;
mod roles;
mod times;
mod zones;

use std::collections::HashSet;

use jiff::tz::TimeZone;

use annal_model::Kind;

use self::header::Header;
pub use self::header::is_time_name;
use crate::Options;
use crate::error::{Error, Result, unreadable};
use crate::exported::ExportColumns;
use crate::rows::{Cell, OwnedRow, Row, at, filled_width};
use crate::time::{DateOrder, TimeColumns};
use crate::vocabulary::letters;

const MAX_COLUMNS: usize = 32_768;
const CROWD: usize = 1500;

#[derive(Clone)]
pub struct Layout {
    /// The rows above the data, with their lines and trimmed cells.
    pub above: Vec<(u64, Vec<String>)>,
    /// Which of those holds the names of the columns.
    pub names_row: Option<usize>,
    /// The lines of those that were read for names, units or descriptions.
    pub header_lines: Vec<u64>,
    pub first_line: u64,
    /// Of each column, so that a longer row has cells that belong to none.
    pub names: Vec<String>,
    /// How many cells a whole row has at least.
    pub least_cells: usize,
    /// The share of its first rows that have a time, from where the data starts.
    pub dated_share: f64,
    /// Whether those rows name a great many points.
    pub is_crowded: bool,
    /// As in 31.01.2024, which goes with decimal commas.
    pub has_dotted_dates: bool,
    pub groups: Vec<Group>,
    /// The columns that give no point, with the reason.
    pub left_out: Vec<(usize, &'static str)>,
    pub notes: Vec<String>,
    pub export: Option<ExportColumns>,
}

/// Columns that share a time. A row has a sample for each of its values, of the point that its keys and that name.
#[derive(Clone, Default)]
pub struct Group {
    pub time: TimeColumns,
    /// The zone that the table names for it.
    pub zone: Option<TimeZone>,
    /// The orders of its dates that another column of times agrees with.
    pub witnessed: Vec<DateOrder>,
    pub keys: Vec<usize>,
    pub values: Vec<ValueColumn>,
    /// Columns that tell of a row's point.
    pub unit: Option<usize>,
    pub description: Option<usize>,
    /// A column of booleans that mark a row as Uncertain.
    pub doubt: Option<usize>,
    /// Text that never changes in the first rows, and so may turn out to be a key.
    pub constants: Vec<usize>,
}

#[derive(Clone, Default)]
pub struct ValueColumn {
    pub column: usize,
    /// Where the value is if that is blank.
    pub fallbacks: Vec<usize>,
    /// The last node of the point's path, unless the keys end it.
    pub name: Option<String>,
    /// The type that its name declares.
    pub kind: Option<Kind>,
    pub unit: Option<String>,
    pub description: Option<String>,
    pub quality: Option<usize>,
}

impl ValueColumn {
    #[inline(always)]
    pub fn cell<'a>(&self, row: &Row<'a>) -> Cell<&'a str> {
        let cell = at(row, self.column);
        if self.fallbacks.is_empty() { cell } else { self.first_filled(row) }
    }

    fn first_filled<'a>(&self, row: &Row<'a>) -> Cell<&'a str> {
        let mut cells =
            [self.column].into_iter().chain(self.fallbacks.iter().copied()).map(|column| at(row, column));
        cells.find(|&cell| !crate::cells::is_null(cell)).unwrap_or(Cell::Text(""))
    }
}

/// The first rows of a table that are not blank, with their lines.
type Head<'a> = [(u64, Vec<Cell<&'a str>>)];

impl Layout {
    /// `separator` is that of a table in text.
    pub fn find(rows: &[OwnedRow], separator: Option<u8>, options: &Options) -> Result<Self> {
        let head: Vec<_> = rows.iter().map(|row| (row.0, row.cells())).collect();
        let as_export =
            |(line, names): &(u64, Vec<_>)| Some(ExportColumns::find(names)?.layout(*line, names));
        if head.is_empty() {
            return Err(Error::NoTable("it is empty".into()));
        } else if let Some((line, _)) = head.iter().find(|row| row.1.len() > MAX_COLUMNS) {
            return Err(unreadable!("line {line} is over the limit of {MAX_COLUMNS} columns"));
        } else if let Some(layout) = head.iter().take(header::MAX_ROWS).find_map(as_export) {
            return Ok(layout);
        }
        let found = dates::find(&head, options)?;
        let (above, data) = head.split_at(found.first_row);
        let data: Vec<&Row> = data.iter().map(|row| &row.1[..]).filter(|row| found.is_data(row)).collect();
        let mut widths: Vec<_> = data.iter().map(|row| filled_width(row)).collect();
        let usual_width = *widths.select_nth_unstable(data.len() / 2).1;
        let mut header = Header::read(above, &data, &found, usual_width);
        if separator == Some(b' ') {
            header.align_words(found.anchor, usual_width)?;
        }
        let times = times::choose(&found, &header, above, &data, options)?;
        let mut layout = Self {
            above: above.iter().map(|(line, row)| (*line, texts(row))).collect(),
            names_row: header.names_row,
            header_lines: header.lines.clone(),
            first_line: head[found.first_row].0,
            names: (0..header.width).map(|column| header.title(column)).collect(),
            least_cells: if separator.is_some() {
                data[..data.len().max(2) - 1].iter().map(|row| row.len()).min().unwrap_or(0)
            } else {
                0
            },
            dated_share: data.len() as f64 / (head.len() - found.first_row) as f64,
            is_crowded: false,
            has_dotted_dates: data
                .first()
                .is_some_and(|row| at(row, found.anchor).text().matches('.').count() > 1),
            groups: times.groups,
            left_out: times.left_out,
            notes: Vec::new(),
            export: None,
        };
        roles::assign(&mut layout, &header, &data, options)?;
        let keys = data
            .iter()
            .map(|row| Vec::from_iter(layout.groups[0].keys.iter().map(|&key| at(row, key).text())));
        layout.is_crowded = HashSet::<_>::from_iter(keys).len() >= CROWD;
        if separator == Some(b',') && header.names_row.is_some() && usual_width > header.named_width {
            let named = header.named_width;
            let line = head[found.first_row..]
                .iter()
                .find(|row| filled_width(&row.1) > named)
                .map_or(0, |row| row.0);
            return Err(unreadable!(
                "most rows, from line {line}, have {usual_width} cells, and the header has {named}; \
                 name every column, or put numbers that have commas in quotes"
            ));
        }
        Ok(layout)
    }

    pub fn is_repeat_of_header(&self, row: &Row) -> bool {
        let texts = texts(row);
        self.above.iter().any(|(_, above)| *above == texts)
    }

    /// Whether `row` names the time as the header does, over other columns.
    pub fn is_other_header(&self, row: &Row) -> bool {
        let Some((_, names)) = self.names_row.map(|index| &self.above[index]) else { return false };
        let time = names.get(self.groups[0].time.main).filter(|name| !name.is_empty());
        let (texts, is_text) = (texts(row), |&cell: &Cell<&str>| cell.is_blank() || dates::is_word(cell));
        texts.len() > 1 && time.is_some_and(|time| texts.contains(time)) && row.iter().all(is_text)
    }
}

fn texts(row: &Row) -> Vec<String> {
    row[..filled_width(row)].iter().map(|cell| cell.text().into()).collect()
}

/// The column that an option gives by its name, or by its number from 1.
fn column_named(wanted: &str, names: &[Cell<&str>]) -> Option<usize> {
    let named =
        |spell: &dyn Fn(&str) -> String| names.iter().position(|cell| spell(&cell.text()) == spell(wanted));
    named(&str::to_owned).or_else(|| wanted.parse::<usize>().ok()?.checked_sub(1)).or_else(|| named(&letters))
}
