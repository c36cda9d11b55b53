//! Samples as Parquet, a row each. Any thread can encode a row group, and one joins them into the file.

mod numbers;
mod texts;

use std::io::{self, Write};
use std::sync::{Arc, LazyLock};

use annal_model::{Kind, Samples, Tag, TreePath, Value};
use annal_store::{Direction, Point};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::{DoubleType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;

use self::numbers::Numbers;
use self::texts::Texts;
use super::cell::type_name;
use super::json::{put_entry, write_value_of};
use super::quality_names;
use crate::json::put_labels;

/// Its media type.
pub const CONTENT_TYPE: &str = "application/vnd.apache.parquet";
/// About how many rows a group should get. Smaller ones make the file's footer grow.
pub const ROWS_A_GROUP: usize = 256 << 10;
const TEXT_BYTES_A_GROUP: usize = 4 << 20;

static SCHEMA: LazyLock<SchemaDescriptor> = LazyLock::new(|| {
    let schema = parse_message_type(
        "message samples {
            required binary path (STRING);
            required int64 time (TIMESTAMP(NANOS, true));
            optional double value;
            optional int64 int;
            optional int64 uint (INTEGER(64, false));
            optional binary text (STRING);
            required binary quality (STRING);
            optional binary flags (STRING);
            optional binary type (STRING);
            optional binary unit (STRING);
            optional binary labels (STRING);
            optional binary series (STRING);
        }",
    );
    SchemaDescriptor::new(Arc::new(schema.expect("the schema is valid")))
});

static PROPERTIES: LazyLock<WriterPropertiesPtr> = LazyLock::new(|| {
    let mut properties = WriterProperties::builder()
        .set_created_by(concat!("annal version ", env!("CARGO_PKG_VERSION")).into())
        .set_key_value_metadata(Some(vec![KeyValue::new("annal.layout".into(), "long".to_owned())]))
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for name in ["time", "int", "uint"] {
        properties = properties.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
    }
    Arc::new(properties.build())
});

/// One column of a row group, encoded.
type Chunk = (Bytes, ColumnCloseResult);

/// Encoded rows.
pub struct RowGroup(Vec<Chunk>);

/// Gathers the rows of a group.
pub struct Rows {
    direction: Direction,
    flags_apart: bool,
    columns: Columns,
}

#[derive(Default)]
struct Columns {
    rows: usize,
    described: Option<TreePath>,
    path: Texts,
    time: Numbers<i64>,
    value: Numbers<f64>,
    int: Numbers<i64>,
    uint: Numbers<i64>,
    text: Texts,
    quality: Texts,
    flags: Texts,
    type_name: Texts,
    unit: Texts,
    labels: Texts,
    series: Texts,
}

impl Rows {
    /// The arguments are as for [`SampleWriter`](super::SampleWriter).
    pub fn new(direction: Direction, flags_apart: bool) -> Self {
        Self { direction, flags_apart, columns: Columns::default() }
    }

    /// Adds at least one sample.
    pub fn add(&mut self, point: &Point, samples: &Samples) {
        let reversed: Option<Samples> =
            (self.direction == Direction::Backward).then(|| samples.iter().rev().collect());
        let (samples, columns) = (reversed.as_ref().unwrap_or(samples), &mut self.columns);
        columns.add_names(point, samples.len());
        columns.time.extend(columns.rows, samples.times().iter().map(|time| time.0));
        let runs = samples.tags().chunk_by(Tag::eq).map(|run| (run[0], run.len()));
        let mut first = 0;
        for (tag, count) in runs.chain(samples.common_tag().map(|tag| (tag, samples.len()))) {
            columns.add_tag(tag, count, self.flags_apart);
            columns.add_values(point, samples, first..first + count);
            (first, columns.rows) = (first + count, columns.rows + count);
        }
    }

    /// Whether the group should end before the caller meant it to, so that memory stays flat.
    pub fn is_full(&self) -> bool {
        let Columns { rows, text, series, .. } = &self.columns;
        *rows >= 2 * ROWS_A_GROUP || text.bytes() + series.bytes() >= TEXT_BYTES_A_GROUP
    }

    /// Encodes and removes the rows, if there are any.
    pub fn take(&mut self) -> io::Result<Option<RowGroup>> {
        let group = (self.columns.rows > 0).then(|| self.columns.take().map(RowGroup));
        group.transpose().map_err(failure)
    }
}

impl Columns {
    fn add_names(&mut self, point: &Point, count: usize) {
        self.path.repeat(self.rows, count, point.path.as_str().as_bytes());
        if let Some(unit) = &point.settings.unit {
            self.unit.repeat(self.rows, count, unit.as_bytes());
        }
        if point.path.is_labelled() {
            self.labels.repeat(self.rows, count, &written(|out| put_labels(out, point.labels.encoded())));
        }
        if self.described.replace(point.path.clone()).as_ref() != Some(&point.path) {
            self.series.repeat(self.rows, 1, &written(|out| put_entry(point, out)));
        }
    }

    fn add_tag(&mut self, Tag { kind, quality }: Tag, count: usize, flags_apart: bool) {
        let (status, flags) = quality_names(quality, flags_apart);
        for (column, text) in [
            (&mut self.quality, &*status.to_string()),
            (&mut self.flags, &flags.join("+")),
            (&mut self.type_name, type_name(kind)),
        ] {
            if !text.is_empty() {
                column.repeat(self.rows, count, text.as_bytes());
            }
        }
    }

    /// Adds rows that are of one type.
    fn add_values(&mut self, point: &Point, samples: &Samples, rows: std::ops::Range<usize>) {
        let (kind, bits) = (samples.tag(rows.start).kind, samples.bits()[rows.clone()].iter());
        match kind {
            Kind::Float => self.value.extend(self.rows, bits.map(|&bits| f64::from_bits(bits))),
            Kind::Int | Kind::Uint | Kind::Bool => {
                self.value
                    .extend(self.rows, bits.clone().map(|&bits| kind.to_f64(bits).expect("it is a number")));
                if kind != Kind::Bool {
                    let exact = if kind == Kind::Int { &mut self.int } else { &mut self.uint };
                    exact.extend(self.rows, bits.map(|&bits| bits as i64));
                }
            }
            Kind::Text | Kind::Histogram | Kind::Object => {
                for (place, sample) in (self.rows..).zip(rows.map(|row| samples.get(row))) {
                    match &sample.value {
                        Value::Text(text) => self.text.repeat(place, 1, text.as_bytes()),
                        _ => self.text.repeat(place, 1, &written(|out| write_value_of(point, &sample, out))),
                    }
                }
            }
            Kind::Absent | Kind::Exemplar => {}
        }
    }

    fn take(&mut self) -> Result<Vec<Chunk>> {
        let (rows, mut columns) = (std::mem::take(&mut self.rows), SCHEMA.columns().iter());
        let mut next = || columns.next().expect("the schema has every column");
        self.described = None;
        let mut chunks = vec![
            self.path.take(next(), rows)?,
            self.time.take::<Int64Type>(next(), rows)?,
            self.value.take::<DoubleType>(next(), rows)?,
            self.int.take::<Int64Type>(next(), rows)?,
            self.uint.take::<Int64Type>(next(), rows)?,
        ];
        let Self { text, quality, flags, type_name, unit, labels, series, .. } = self;
        for column in [text, quality, flags, type_name, unit, labels, series] {
            chunks.push(column.take(next(), rows)?);
        }
        Ok(chunks)
    }
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

/// A file on its way out. No reader accepts it until it is finished.
pub struct File<W: Write + Send>(SerializedFileWriter<W>);

impl<W: Write + Send> File<W> {
    /// Begins a file.
    pub fn new(out: W) -> io::Result<Self> {
        SerializedFileWriter::new(out, SCHEMA.root_schema_ptr(), PROPERTIES.clone())
            .map(Self)
            .map_err(failure)
    }

    /// Appends a row group.
    pub fn add(&mut self, RowGroup(chunks): RowGroup) -> io::Result<()> {
        let mut group = self.0.next_row_group().map_err(failure)?;
        chunks
            .into_iter()
            .try_for_each(|(bytes, chunk)| group.append_column(&bytes, chunk))
            .map_err(failure)?;
        group.close().map(drop).map_err(failure)
    }

    /// Writes the footer, and gives the number of rows.
    pub fn finish(self) -> io::Result<u64> {
        Ok(self.0.close().map_err(failure)?.file_metadata().num_rows() as u64)
    }
}

fn failure(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => io::Error::other(cause),
        error => io::Error::other(error),
    }
}
