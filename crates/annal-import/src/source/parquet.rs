//! The rows of a Parquet file, after one that holds the names of its columns.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::{Emit, Progress};
use crate::error::{Result, unreadable};
use crate::rows::{Cell, Chunk, OwnedRow, TimeForm};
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
    let mut names =
        Some(OwnedRow(0, columns.iter().map(|column| Cell::Text(column.path().string())).collect()));
    let mut done = 0;
    for index in 0..file.num_row_groups() {
        let group = file.get_row_group(index)?;
        let readers = (0..columns.len()).map(|column| group.get_column_reader(column));
        let mut readers = readers.collect::<std::result::Result<Vec<_>, _>>()?;
        let end = done + group.metadata().num_rows().max(0) as u64;
        while done < end {
            let count = (end - done).min(CHUNK_CELLS.div_ceil(columns.len().max(1)) as u64);
            let mut rows: Vec<_> =
                (1..=count).map(|row| OwnedRow(done + row, Vec::with_capacity(columns.len()))).collect();
            for (reader, column) in readers.iter_mut().zip(columns) {
                append_column(reader, column, &mut rows)?;
            }
            done += count;
            progress(done as f64 / about.num_rows() as f64);
            if emit(Chunk::Typed(names.take().into_iter().chain(rows).collect())).is_break() {
                return Ok(());
            }
        }
    }
    _ = emit(Chunk::Typed(names.into_iter().collect()));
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

fn append_column(reader: &mut ColumnReader, column: &ColumnDescriptor, rows: &mut [OwnedRow]) -> Result<()> {
    let meaning = meaning(column);
    let decimal = |digits: i128, scale: i32| match (i64::try_from(digits), scale) {
        (Ok(whole), 0) => Some(Cell::Int(whole)),
        (Err(_), 0) => Some(Cell::Text(digits.to_string())),
        _ => format!("{digits}e-{scale}").parse().ok().map(Cell::Float),
    };
    let integer = |signed: i64, unsigned: u64| match meaning {
        Meaning::Plain => Some(Cell::Int(signed)),
        Meaning::Unsigned => Some(Cell::Uint(unsigned)),
        Meaning::Decimal(scale) => decimal(signed.into(), scale),
        Meaning::Time(form, unit) => Some(time_cell(form, signed.checked_mul(unit))),
    };
    let bytes = |bytes: &[u8]| match (meaning, bytes) {
        (Meaning::Decimal(scale), [first, rest @ ..]) if rest.len() < 16 => decimal(
            rest.iter().fold(i128::from(*first as i8), |sum, &byte| sum << 8 | i128::from(byte)),
            scale,
        ),
        (Meaning::Decimal(_), _) => None,
        _ if column.logical_type_ref() == Some(&LogicalType::Float16) => None,
        _ if column.logical_type_ref() == Some(&LogicalType::Uuid) => {
            Some(Cell::Text(format!("{:032x}", u128::from_be_bytes(bytes.try_into().ok()?))))
        }
        _ => str::from_utf8(bytes).ok().map(|text| Cell::Text(text.into())),
    };
    match reader {
        ColumnReader::BoolColumnReader(it) => append(it, column, rows, |&value| Some(Cell::Bool(value))),
        ColumnReader::Int32ColumnReader(it) => {
            append(it, column, rows, |&value| integer(value.into(), (value as u32).into()))
        }
        ColumnReader::Int64ColumnReader(it) => {
            append(it, column, rows, |&value| integer(value, value as u64))
        }
        ColumnReader::Int96ColumnReader(it) => append(it, column, rows, |time| {
            // The nanoseconds wrap around, as for the year 9999.
            let fits = time.to_nanos().div_euclid(1_000_000_000) == time.to_seconds();
            Some(time_cell(TimeForm::Utc, fits.then(|| time.to_nanos())))
        }),
        ColumnReader::FloatColumnReader(it) => {
            append(it, column, rows, |&value| Some(Cell::Float(value.into())))
        }
        ColumnReader::DoubleColumnReader(it) => append(it, column, rows, |&value| Some(Cell::Float(value))),
        ColumnReader::ByteArrayColumnReader(it) => append(it, column, rows, |value| bytes(value.data())),
        ColumnReader::FixedLenByteArrayColumnReader(it) => {
            append(it, column, rows, |value| bytes(value.data()))
        }
    }
}

fn time_cell(form: TimeForm, nanos: Option<i64>) -> Cell<String> {
    nanos.map_or(Cell::Text("out of range".into()), |nanos| Cell::Time(form, nanos))
}

fn append<Type: DataType>(
    reader: &mut ColumnReaderImpl<Type>,
    column: &ColumnDescriptor,
    rows: &mut [OwnedRow],
    cell: impl Fn(&Type::T) -> Option<Cell<String>>,
) -> Result<()> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    if reader.read_records(rows.len(), Some(&mut levels), None, &mut values)?.0 < rows.len() {
        return Err(unreadable!("the column {} ends early", column.path()));
    }
    let mut values = values.iter();
    for (index, OwnedRow(line, cells)) in rows.iter_mut().enumerate() {
        let is_null = levels.get(index).is_some_and(|&level| level < column.max_def_level());
        let read = if is_null { Some(Cell::EMPTY) } else { values.next().and_then(&cell) };
        cells.push(read.ok_or_else(|| {
            unreadable!(
                "row {line} of the column {} is no number, time or text; cast it or leave it out",
                column.path()
            )
        })?);
    }
    Ok(())
}
