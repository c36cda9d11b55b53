//! Decodes the insert calls.
//!
//! A record's values are each a type's number and a value. A tablet has its times packed, and its values column by
//! column, with a placeholder for each null. If any is null, each column then has a flag, and if that is set,
//! `rows / 8 + 1` bytes that mark its nulls, lowest bit first.

use std::convert::Infallible;

use annal_model::{Quality, Samples, Tag, Timestamp, Value};
use annal_sql::{Code, DataType, Insert, Literal, Result, blob, widen};

use crate::bytes::{Bytes, width};
use crate::encoded::EncodedTablet;
use crate::thrift::{self, rows, same_length};
use crate::{Host, Lease};

/// In a record, in place of a type.
const NULL_TYPE: u8 = 0xfe;

#[derive(Clone, Copy)]
pub(crate) enum Form {
    Record,
    Records,
    RecordsOfOneDevice,
    Tablet,
    Tablets,
}

/// Every form has its devices, measurements, values and times in the fields 2 to 5. A tablet that grows as it is decoded
/// leases the memory for that.
pub(crate) fn decode<'a>(
    form: Form,
    request: &'a thrift::Value,
    host: &dyn Host,
) -> Result<(Insert<'a>, Option<Lease>)> {
    let (mut insert, mut memory) = (Insert::default(), None);
    let (one, list) = (|id| request.field(id), |id| request.list(id));
    let is_set = |id| request.optional(id) == Some(&thrift::Value::Bool(true));
    match form {
        Form::Record => record(&mut insert, [one(2)?, one(3)?, one(4)?, one(5)?])?,
        Form::Records => {
            rows([list(2)?, list(3)?, list(4)?, list(5)?])?.try_for_each(|row| record(&mut insert, row))?;
        }
        Form::RecordsOfOneDevice => {
            for [measurements, values, time] in rows([list(3)?, list(4)?, list(5)?])? {
                record(&mut insert, [one(2)?, measurements, values, time])?;
            }
        }
        Form::Tablet if is_set(9) => {
            return Err(Code::Unsupported.because("the table model is not supported"));
        }
        Form::Tablet if is_set(11) => {
            let encoded = EncodedTablet::of(request)?;
            memory = Some(host.lease(encoded.memory_bytes())?);
            let [values, times] = encoded.decode()?;
            tablet(&mut insert, [one(2)?, one(3)?, one(6)?, one(7)?], &values, &times)?;
        }
        Form::Tablet => {
            tablet(
                &mut insert,
                [one(2)?, one(3)?, one(6)?, one(7)?],
                one(4)?.as_bytes()?,
                one(5)?.as_bytes()?,
            )?;
        }
        Form::Tablets => {
            let lists = [list(2)?, list(3)?, list(6)?, list(7)?, list(4)?, list(5)?];
            for [about @ .., values, times] in rows(lists)? {
                tablet(&mut insert, about, values.as_bytes()?, times.as_bytes()?)?;
            }
        }
    }
    Ok((insert, memory))
}

pub(crate) fn data_type(number: i64) -> Result<DataType> {
    DataType::numbered(number)
        .ok_or_else(|| Code::Unsupported.because(format!("the data type {number} is not supported")))
}

fn record<'a>(
    insert: &mut Insert<'a>,
    [device, measurements, values, time]: [&'a thrift::Value; 4],
) -> Result<()> {
    let (device, measurements) = (device.as_text()?, measurements.as_list()?);
    insert.expect(measurements.len())?;
    let Some(time) = insert.time(time.as_integer()?, measurements.len()) else { return Ok(()) };
    if let thrift::Value::List(texts) = values {
        for [measurement, text] in rows([measurements, texts])? {
            insert.literal(
                (device, measurement.as_text()?),
                time,
                Literal::of_string_record(text.as_text()?),
            );
        }
        return Ok(());
    }
    let mut bytes = Bytes(values.as_bytes()?);
    for measurement in measurements {
        let (name, number) = ((device, measurement.as_text()?), bytes.take(1)?[0]);
        if number != NULL_TYPE {
            let data_type = data_type(number.into())?;
            let value = value(insert, name, data_type, bytes.value(data_type)?);
            value.into_iter().for_each(|value| insert.typed(name, time, data_type, value));
        }
    }
    bytes.end()
}

fn tablet<'a>(
    insert: &mut Insert<'a>,
    [device, measurements, types, size]: [&'a thrift::Value; 4],
    values: &[u8],
    times: &[u8],
) -> Result<()> {
    let (device, measurements, millis) = (device.as_text()?, measurements.as_list()?, times.as_chunks().0);
    let size = size.as_integer()? as usize;
    same_length([size, millis.len()])?;
    insert.expect(size.saturating_mul(measurements.len()))?;
    let (mut bytes, mut columns) = (Bytes(values), Vec::new());
    for [measurement, number] in rows([measurements, types.as_list()?])? {
        let data_type = data_type(number.as_integer()?)?;
        columns.push(((device, measurement.as_text()?), data_type, bytes.column(data_type, size)?));
    }
    let times: Vec<_> =
        millis.iter().map(|&millis| insert.time(i64::from_be_bytes(millis), columns.len())).collect();
    let (all_times, has_nulls): (Option<Vec<_>>, _) = (times.iter().copied().collect(), !bytes.0.is_empty());
    for (name, data_type, column) in columns {
        let nulls = if has_nulls && bytes.take(1)? != [0] { bytes.take(size / 8 + 1)? } else { &[] };
        let mut samples = Samples::default();
        if let (Some(times), [], Some(_)) = (&all_times, nulls, width(data_type)) {
            extend_scalars(&mut samples, times, data_type, column);
        } else {
            let mut column = Bytes(column);
            for (row, time) in times.iter().enumerate() {
                let (bytes, is_null) =
                    (column.value(data_type)?, nulls.get(row / 8).is_some_and(|it| it >> (row % 8) & 1 == 1));
                if let Some(time) = time.filter(|_| !is_null)
                    && let Some(value) = value(insert, name, data_type, bytes)
                {
                    samples.push(time, value, Quality::GOOD);
                }
            }
        }
        insert.column(name, data_type, samples);
    }
    bytes.end()
}

/// Gives the stored bits of each of these packed scalars to `sink`.
#[inline]
fn decode_scalars(data_type: DataType, bytes: &[u8], sink: &mut impl Extend<u64>) {
    let words = || bytes.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word));
    match data_type {
        DataType::Boolean => sink.extend(bytes.iter().map(|&byte| u64::from(byte != 0))),
        DataType::Int32 | DataType::Date => sink.extend(words().map(|word| i64::from(word as i32) as u64)),
        DataType::Float => sink.extend(words().map(|word| widen(f32::from_bits(word)).to_bits())),
        _ => sink.extend(bytes.as_chunks().0.iter().map(|&word| u64::from_be_bytes(word))),
    }
}

fn extend_scalars(samples: &mut Samples, times: &[Timestamp], data_type: DataType, bytes: &[u8]) {
    let tag = Tag { kind: data_type.kind(), quality: Quality::GOOD };
    let Ok(()) = samples.extend_scalars::<Infallible>(tag, |all_times, bits| {
        all_times.extend_from_slice(times);
        decode_scalars(data_type, bytes, bits);
        Ok(())
    });
}

/// Nothing if it is refused.
fn value(insert: &mut Insert<'_>, name: (&str, &str), data_type: DataType, bytes: &[u8]) -> Option<Value> {
    struct Last(u64);
    impl Extend<u64> for Last {
        fn extend<I: IntoIterator<Item = u64>>(&mut self, bits: I) {
            bits.into_iter().for_each(|bits| self.0 = bits);
        }
    }
    match data_type {
        DataType::Blob => Some(blob(bytes.to_vec())),
        DataType::Text | DataType::String => {
            str::from_utf8(bytes).map(|text| Value::Text(text.into())).ok().or_else(|| {
                insert.refuse("not_utf8", 1, || {
                    format!("a text of {}.{} is not UTF-8; send it as a BLOB", name.0, name.1)
                });
                None
            })
        }
        _ => {
            let mut bits = Last(0);
            decode_scalars(data_type, bytes, &mut bits);
            Value::from_scalar_bits(data_type.kind(), bits.0)
        }
    }
}
