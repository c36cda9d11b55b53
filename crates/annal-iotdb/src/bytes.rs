//! Walks over plain values. Numbers are big-endian, and a text or blob follows its 32-bit length.

use annal_sql::{Code, DataType, Result};

/// The bytes of a value, unless they vary.
pub(crate) fn width(data_type: DataType) -> Option<usize> {
    match data_type {
        DataType::Boolean => Some(1),
        DataType::Int32 | DataType::Date | DataType::Float => Some(4),
        DataType::Int64 | DataType::Timestamp | DataType::Double => Some(8),
        DataType::Text | DataType::String | DataType::Blob => None,
    }
}

/// What is left to read.
pub(crate) struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0
            .split_off(..count)
            .ok_or_else(|| Code::Malformed.because("the values end before their measurements do"))
    }

    pub fn value(&mut self, data_type: DataType) -> Result<&'a [u8]> {
        let length = match width(data_type) {
            Some(width) => width,
            None => u32::from_be_bytes(self.take(4)?.try_into().expect("it has four bytes")) as usize,
        };
        self.take(length)
    }

    /// Takes so many values as they lie.
    pub fn column(&mut self, data_type: DataType, rows: usize) -> Result<&'a [u8]> {
        let start = self.0;
        match width(data_type) {
            Some(width) => _ = self.take(rows * width)?,
            None => (0..rows).try_for_each(|_| self.value(data_type).map(drop))?,
        }
        Ok(&start[..start.len() - self.0.len()])
    }

    pub fn end(self) -> Result<()> {
        match self.0.len() {
            0 => Ok(()),
            extra => {
                Err(Code::Malformed
                    .because(format!("the values have {extra} bytes more than their types take")))
            }
        }
    }
}
