//! Encodes rows as IoTDB's `TsBlock`. Numbers are big-endian, and bits are packed highest first.
//!
//! | field     | bytes                                                                             |
//! |-----------|-----------------------------------------------------------------------------------|
//! | columns   | 4: how many there are beside the time                                             |
//! | types     | 1 each                                                                            |
//! | rows      | 4                                                                                 |
//! | encodings | 1 for the time and for each column: 0 bits, 1 four bytes, 2 eight bytes, 3 binary |
//! | data      | for each of those, a flag, if it is set a bit a row for the nulls, and the values |
//!
//! Nulls have no value, except among booleans.

use annal_model::Kind;
use annal_sql::{Block, Column, DataType, Heading, narrow};

const EIGHT_BYTES: u8 = 2;

/// The type under which a block holds this one, and its encoding.
fn physical(data_type: DataType) -> (DataType, u8) {
    match data_type {
        DataType::Boolean => (data_type, 0),
        DataType::Int32 | DataType::Date => (DataType::Int32, 1),
        DataType::Float => (data_type, 1),
        DataType::Int64 | DataType::Timestamp => (DataType::Int64, EIGHT_BYTES),
        DataType::Double => (data_type, EIGHT_BYTES),
        DataType::Text | DataType::String | DataType::Blob => (DataType::Text, 3),
    }
}

pub(crate) fn encode(block: &Block, headings: &[Heading]) -> Vec<u8> {
    let types = || headings.iter().map(|heading| physical(heading.data_type));
    let mut out = Vec::with_capacity((1 + headings.len()) * (8 * block.len() + 8));
    out.extend((headings.len() as u32).to_be_bytes());
    out.extend(types().map(|(data_type, _)| data_type as u8));
    out.extend((block.len() as u32).to_be_bytes());
    out.push(EIGHT_BYTES);
    out.extend(types().map(|(_, encoding)| encoding));
    out.push(false.into());
    out.extend(block.times.iter().flat_map(|time| time.to_be_bytes()));
    for (column, (data_type, _)) in block.columns.iter().zip(types()) {
        let has_nulls = column.kinds().iter().fold(false, |found, &kind| found | (kind == Kind::Absent));
        out.push(has_nulls.into());
        if has_nulls {
            put_bits(&mut out, column.kinds(), |&kind| kind == Kind::Absent);
        }
        match data_type {
            DataType::Boolean => put_bits(&mut out, column.bits(), |&bits| bits != 0),
            DataType::Int32 => put_scalars(&mut out, column, has_nulls, |bits| (bits as u32).to_be_bytes()),
            DataType::Float => {
                put_scalars(&mut out, column, has_nulls, |bits| narrow(f64::from_bits(bits)).to_be_bytes())
            }
            DataType::Text => {
                for bytes in (0..block.len()).filter(|&row| !column.is_null(row)).map(|row| column.bytes(row))
                {
                    out.extend((bytes.len() as u32).to_be_bytes());
                    out.extend_from_slice(bytes);
                }
            }
            _ => put_scalars(&mut out, column, has_nulls, u64::to_be_bytes),
        }
    }
    out
}

fn put_bits<T>(out: &mut Vec<u8>, items: &[T], is_set: impl Fn(&T) -> bool) {
    let byte = |eight: &[T]| {
        eight.iter().zip(0..).map(|(item, place)| u8::from(is_set(item)) << (7 - place)).sum::<u8>()
    };
    out.extend(items.chunks(8).map(byte));
}

fn put_scalars<const N: usize>(
    out: &mut Vec<u8>,
    column: &Column,
    has_nulls: bool,
    bytes: impl Fn(u64) -> [u8; N],
) {
    if has_nulls {
        let present = column.bits().iter().zip(column.kinds()).filter(|(_, kind)| **kind != Kind::Absent);
        present.for_each(|(&bits, _)| out.extend_from_slice(&bytes(bits)));
    } else {
        out.extend(column.bits().iter().flat_map(|&bits| bytes(bits)));
    }
}
