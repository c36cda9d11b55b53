//! The rows of a Parquet file, after one that holds the names of its columns.

use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::{Emit, Progress};
use crate::error::{Result, unreadable};
use crate::rows::{Cell, Chunk, Column, OwnedRow, TimeForm};
use crate::time::NANOS_A_DAY;

const CHUNK_CELLS: usize = 1 << 16;

/// What a column's integers or bytes stand for.
#[derive(Clone, Copy)]
enum Meaning {
    Plain,
    Unsigned,
    Decimal(i32),
    /// With the nanoseconds in its unit.
    Time(TimeForm, i64),
}

/// The library panics on some damage that it does not check for.
pub fn read(path: &Path, progress: Progress, emit: Emit<Chunk>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(|| read_rows(path, progress, emit)))
        .unwrap_or_else(|_| Err(unreadable!("it is a damaged Parquet file")))
}

fn read_rows(path: &Path, progress: Progress, emit: Emit<Chunk>) -> Result<()> {
    let file = SerializedFileReader::new(File::open(path)?)?;
    let about = file.metadata().file_metadata();
    let columns = about.schema_descr().columns();
    if let Some(list) = columns.iter().find(|column| column.max_rep_level() > 0) {
        return Err(unreadable!("the column {} holds lists; select the others into a new file", list.path()));
    }
    // Rows count from 1, so the names are row 0.
    let names = OwnedRow(0, columns.iter().map(|column| Cell::Text(column.path().string())).collect());
    if emit(Chunk::Typed(vec![names])).is_break() {
        return Ok(());
    }
    let mut done = 0;
    for index in 0..file.num_row_groups() {
        let group = file.get_row_group(index)?;
        let readers = (0..columns.len()).map(|column| group.get_column_reader(column));
        let mut readers = readers.collect::<std::result::Result<Vec<_>, _>>()?;
        let end = done + group.metadata().num_rows().max(0) as u64;
        while done < end {
            let count = (end - done).min(CHUNK_CELLS.div_ceil(columns.len().max(1)) as u64);
            let lines = done + 1..done + 1 + count;
            let read =
                readers.iter_mut().zip(columns).map(|(reader, column)| read_column(reader, column, &lines));
            let columns = read.collect::<Result<_>>()?;
            done += count;
            progress(done as f64 / about.num_rows() as f64);
            if emit(Chunk::Columns { lines, columns }).is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn meaning(column: &ColumnDescriptor) -> Meaning {
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1_000,
        TimeUnit::NANOS => 1,
    };
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(it)), _) if it.is_adjusted_to_u_t_c => {
            Meaning::Time(TimeForm::Utc, nanos(&it.unit))
        }
        (Some(LogicalType::Timestamp(it)), _) => Meaning::Time(TimeForm::Local, nanos(&it.unit)),
        (Some(LogicalType::Time(it)), _) => Meaning::Time(TimeForm::Clock, nanos(&it.unit)),
        (_, ConvertedType::TIMESTAMP_MILLIS) => Meaning::Time(TimeForm::Utc, 1_000_000),
        (_, ConvertedType::TIMESTAMP_MICROS) => Meaning::Time(TimeForm::Utc, 1_000),
        (_, ConvertedType::DATE) => Meaning::Time(TimeForm::Date, NANOS_A_DAY),
        (_, ConvertedType::DECIMAL) => Meaning::Decimal(column.type_scale()),
        (
            _,
            ConvertedType::UINT_8 | ConvertedType::UINT_16 | ConvertedType::UINT_32 | ConvertedType::UINT_64,
        ) => Meaning::Unsigned,
        _ => Meaning::Plain,
    }
}

fn read_column(reader: &mut ColumnReader, column: &ColumnDescriptor, lines: &Range<u64>) -> Result<Column> {
    let meaning = meaning(column);
    let integer = |signed: i64, unsigned: u64| match meaning {
        Meaning::Plain => Some(Cell::Int(signed)),
        Meaning::Unsigned => Some(Cell::Uint(unsigned)),
        Meaning::Decimal(scale) => decimal(signed.into(), scale),
        Meaning::Time(form, unit) => Some(time_cell(form, signed.checked_mul(unit))),
    };
    match reader {
        ColumnReader::BoolColumnReader(it) => read_as(it, column, lines, |&value| Some(Cell::Bool(value))),
        ColumnReader::Int32ColumnReader(it) => {
            read_as(it, column, lines, |&value| integer(value.into(), (value as u32).into()))
        }
        ColumnReader::Int64ColumnReader(it) => {
            read_as(it, column, lines, |&value| integer(value, value as u64))
        }
        ColumnReader::Int96ColumnReader(it) => read_as(it, column, lines, |time| {
            // The nanoseconds wrap around, as for the year 9999.
            let fits = time.to_nanos().div_euclid(1_000_000_000) == time.to_seconds();
            Some(time_cell(TimeForm::Utc, fits.then(|| time.to_nanos())))
        }),
        ColumnReader::FloatColumnReader(it) => {
            read_as(it, column, lines, |&value| Some(Cell::Float(value.into())))
        }
        ColumnReader::DoubleColumnReader(it) => read_as(it, column, lines, |&value| Some(Cell::Float(value))),
        ColumnReader::ByteArrayColumnReader(it) => {
            read_as(it, column, lines, |value| bytes_cell(column, meaning, value.data()))
        }
        ColumnReader::FixedLenByteArrayColumnReader(it) => {
            read_as(it, column, lines, |value| bytes_cell(column, meaning, value.data()))
        }
    }
}

fn decimal(digits: i128, scale: i32) -> Option<Cell<Cow<'static, str>>> {
    match (i64::try_from(digits), scale) {
        (Ok(whole), 0) => Some(Cell::Int(whole)),
        (Err(_), 0) => Some(Cell::Text(digits.to_string().into())),
        _ => format!("{digits}e-{scale}").parse().ok().map(Cell::Float),
    }
}

fn bytes_cell<'a>(
    column: &ColumnDescriptor,
    meaning: Meaning,
    bytes: &'a [u8],
) -> Option<Cell<Cow<'a, str>>> {
    match (meaning, bytes) {
        (Meaning::Decimal(scale), [first, rest @ ..]) if rest.len() < 16 => decimal(
            rest.iter().fold(i128::from(*first as i8), |sum, &byte| sum << 8 | i128::from(byte)),
            scale,
        ),
        (Meaning::Decimal(_), _) => None,
        _ if column.logical_type_ref() == Some(&LogicalType::Float16) => None,
        _ if column.logical_type_ref() == Some(&LogicalType::Uuid) => {
            Some(Cell::Text(format!("{:032x}", u128::from_be_bytes(bytes.try_into().ok()?)).into()))
        }
        _ => str::from_utf8(bytes).ok().map(|text| Cell::Text(text.into())),
    }
}

fn time_cell(form: TimeForm, nanos: Option<i64>) -> Cell<Cow<'static, str>> {
    nanos.map_or(Cell::Text("out of range".into()), |nanos| Cell::Time(form, nanos))
}

fn read_as<Type: DataType>(
    reader: &mut ColumnReaderImpl<Type>,
    column: &ColumnDescriptor,
    lines: &Range<u64>,
    cell: impl Fn(&Type::T) -> Option<Cell<Cow<str>>>,
) -> Result<Column> {
    let rows = (lines.end - lines.start) as usize;
    let (mut levels, mut values, mut read) = (Vec::new(), Vec::new(), Column::default());
    if reader.read_records(rows, Some(&mut levels), None, &mut values)?.0 < rows {
        return Err(unreadable!("the column {} ends early", column.path()));
    }
    read.cells.reserve(rows);
    let mut values = values.iter();
    for (index, line) in lines.clone().enumerate() {
        if levels.get(index).is_some_and(|&level| level < column.max_def_level()) {
            read.cells.push(Cell::Text(0..0));
            continue;
        }
        read.push(values.next().and_then(&cell).ok_or_else(|| {
            unreadable!(
                "row {line} of the column {} is no number, time or text; cast it or leave it out",
                column.path()
            )
        })?);
    }
    Ok(read)
}
