//! A column of numbers.

use parquet::column::writer::ColumnWriterImpl;
use parquet::data_type::DataType;
use parquet::errors::Result;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::texts::Texts;
use super::{Chunk, PROPERTIES};

#[derive(Default)]
pub struct Numbers<T> {
    values: Vec<T>,
    /// For each row up to the last that has a value, 1 if it has one.
    levels: Vec<i16>,
}

impl<T> Numbers<T> {
    /// Gives values to the rows from `first`. Those that were skipped are null.
    #[inline]
    pub fn extend(&mut self, first: usize, values: impl ExactSizeIterator<Item = T>) {
        self.levels.resize(first, 0);
        self.levels.resize(first + values.len(), 1);
        self.values.extend(values);
    }

    /// Encodes and empties it.
    pub fn take<Type: DataType<T = T>>(&mut self, column: &ColumnDescPtr, rows: usize) -> Result<Chunk> {
        if self.values.is_empty() {
            // Nulls are alike in every type, and this does not visit each.
            return Texts::default().take(column, rows);
        }
        self.levels.resize(rows, 0);
        let mut out = TrackedWrite::new(Vec::new());
        let pages = Box::new(SerializedPageWriter::new(&mut out));
        let mut writer = ColumnWriterImpl::<Type>::new(column.clone(), PROPERTIES.clone(), pages);
        writer.write_batch(&self.values, (column.max_def_level() > 0).then_some(&self.levels), None)?;
        let closed = writer.close()?;
        self.values.clear();
        self.levels.clear();
        Ok((out.into_inner()?.into(), closed))
    }
}
