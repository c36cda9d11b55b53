//! The sheets of an xlsx file, a row at a time.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, Xlsx, XlsxError, open_workbook};
use zip::ZipArchive;
use zip::result::ZipResult;

use super::{Emit, Progress};
use crate::error::{Result, unreadable};
use crate::rows::{Cell, Chunk, OwnedRow, TimeForm};
use crate::time::{SERIAL_DAY_OF_1970, nanos_of_days};

const CHUNK_CELLS: usize = 1 << 16;
const MAX_COLUMNS: usize = 1 << 14;
const DAYS_FROM_1900_TO_1904: f64 = 1462.0;

type Workbook = Xlsx<BufReader<File>>;

/// The names that are `wanted`, or else all.
pub fn sheet_names(path: &Path, wanted: &[String]) -> Result<Vec<String>> {
    let workbook: Workbook = open_workbook(path).map_err(|cause: XlsxError| {
        unreadable!(
            "it is a zip archive, but no xlsx workbook ({cause}); unpack it, or save it as xlsx or CSV"
        )
    })?;
    check_parts(path).map_err(|cause| unreadable!("the workbook is damaged: {cause}"))?;
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let names: Vec<_> = sheets.map(|sheet| sheet.name.clone()).collect();
    match wanted.iter().find(|name| !names.contains(name)) {
        Some(missing) => Err(unreadable!("it has no sheet {missing:?}, only {names:?}")),
        None => Ok(if wanted.is_empty() { names } else { wanted.to_vec() }),
    }
}

/// A part's checksum is tested at its end, and the reader of cells stops short of that.
fn check_parts(path: &Path) -> ZipResult<()> {
    let mut archive = ZipArchive::new(BufReader::new(File::open(path)?))?;
    (0..archive.len())
        .try_for_each(|index| Ok(io::copy(&mut archive.by_index(index)?, &mut io::sink()).map(drop)?))
}

pub fn read(path: &Path, sheet: &str, progress: Progress, emit: Emit<Chunk>) -> Result<()> {
    let mut workbook: Workbook = open_workbook(path)?;
    let first_day = if workbook.has_1904_epoch() { DAYS_FROM_1900_TO_1904 } else { 0.0 };
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    let (mut rows, mut cells) = (Vec::<OwnedRow>::new(), 0);
    while let Some(cell) = reader.next_cell()? {
        let (line, column) = (u64::from(cell.get_position().0) + 1, cell.get_position().1 as usize);
        let value = match cell.get_value() {
            DataRef::Empty => continue,
            _ if column >= MAX_COLUMNS => {
                return Err(unreadable!("row {line} has over {MAX_COLUMNS} columns"));
            }
            DataRef::Int(value) => Cell::Float(*value as f64),
            DataRef::Float(value) => Cell::Float(*value),
            DataRef::Bool(value) => Cell::Bool(*value),
            DataRef::SharedString(text) => Cell::Text((*text).into()),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                Cell::Text(text.clone())
            }
            DataRef::Error(error) => Cell::Text(error.to_string()),
            DataRef::DateTime(time) => time_cell(time, first_day).unwrap_or(Cell::Float(time.as_f64())),
        };
        if rows.last().is_none_or(|row| row.0 != line) {
            cells += rows.last().map_or(0, |row| row.1.len());
            if cells >= CHUNK_CELLS {
                progress(line as f64 / (f64::from(reader.dimensions().end.0) + 1.0));
                if emit(Chunk::Typed(std::mem::take(&mut rows))).is_break() {
                    return Ok(());
                }
                cells = 0;
            }
            rows.push(OwnedRow(line, Vec::new()));
        }
        let row = &mut rows.last_mut().expect("the cell's row was added").1;
        row.resize(row.len().max(column + 1), Cell::EMPTY);
        row[column] = value;
    }
    _ = emit(Chunk::Typed(rows));
    Ok(())
}

fn time_cell(time: &ExcelDateTime, first_day: f64) -> Option<Cell<String>> {
    match time.as_f64() {
        days @ 0.0..=1.0 => Some(Cell::Time(TimeForm::Clock, nanos_of_days(days, 0.0)?)),
        _ if time.is_duration() => None,
        days => {
            let form = if days.fract() == 0.0 { TimeForm::Date } else { TimeForm::Local };
            Some(Cell::Time(form, nanos_of_days(days + first_day - SERIAL_DAY_OF_1970, 0.0)?))
        }
    }
}
