//! A column of values of one kind that is not a scalar. Its first byte is its mode.
//!
//! | mode | kind      | then |
//! |------|-----------|------|
//! | 0    | text      | a string column |
//! | 0    | histogram | see [`histograms`] |
//! | 0    | object    | see [`objects`] |
//! | 0    | exemplar  | a string column of encoded labels, then a float column |
//! | 1    | any       | each [value](crate::raw::put_value) in turn |
//!
//! Mode 1 holds what would otherwise expand beyond [`MAX_EXPANDED_BYTES`](crate::MAX_EXPANDED_BYTES).

use std::sync::Arc;

use annal_model::{Exemplar, Kind, Labels, Value};

use crate::raw::{Reader, put_value, utf8};
use crate::scratch::Scratch;
use crate::{Effort, Malformed, floats, histograms, object_columns, objects, strings};

pub(crate) const COLUMNS: u8 = 0;
const ROWS: u8 = 1;

/// Appends values that all have one kind.
pub(crate) fn encode(scratch: &mut Scratch, effort: Effort, values: &[&Value], out: &mut Vec<u8>) {
    let mode = out.len();
    out.push(COLUMNS);
    let (mut texts, mut numbers, mut histograms, mut objects) = (vec![], vec![], vec![], vec![]);
    for value in values {
        match value {
            Value::Text(text) => texts.push(text.as_bytes()),
            Value::Histogram(histogram) => histograms.push(&**histogram),
            Value::Object(object) => objects.push(&**object),
            Value::Exemplar(exemplar) => {
                texts.push(exemplar.labels.encoded().as_bytes());
                numbers.push(exemplar.value.to_bits());
            }
            scalar => unreachable!("{scalar:?} is a scalar"),
        }
    }
    let fitted = match values[0].kind() {
        Kind::Histogram => histograms::encode(scratch, effort, &histograms, out),
        Kind::Object => objects::encode(scratch, effort, &objects, out),
        kind => {
            strings::encode(scratch, effort, &texts.into_iter().collect(), out);
            if kind == Kind::Exemplar {
                floats::encode(scratch, effort, &numbers, out);
            }
            Ok(())
        }
    };
    if fitted.is_err() {
        out[mode] = ROWS;
        values.iter().for_each(|value| put_value(out, value));
    }
}

pub(crate) fn decode(
    scratch: &mut Scratch,
    reader: &mut Reader,
    kind: Kind,
    count: usize,
) -> Result<Vec<Value>, Malformed> {
    match (reader.byte()?, kind) {
        (COLUMNS, Kind::Text) => {
            let texts =
                strings::decode(scratch, reader, count, |bytes| Ok(Value::Text(utf8(bytes)?.into())))?;
            Ok(texts.rows().cloned().collect())
        }
        (COLUMNS, Kind::Histogram) => histograms::decode(scratch, reader, count),
        (COLUMNS, Kind::Object) => object_columns::decode(scratch, reader, count),
        (COLUMNS, Kind::Exemplar) => {
            let labels =
                strings::decode(scratch, reader, count, |bytes| utf8(bytes).map(Labels::from_encoded))?;
            let mut numbers = Vec::new();
            floats::append(scratch, reader, count, &mut numbers)?;
            let exemplars = labels
                .rows()
                .cloned()
                .zip(numbers)
                .map(|(labels, bits)| Exemplar { labels, value: f64::from_bits(bits) });
            Ok(exemplars.map(|exemplar| Value::Exemplar(Arc::new(exemplar))).collect())
        }
        (ROWS, _) => (0..count)
            .map(|_| {
                Some(reader.value()?)
                    .filter(|value| value.kind() == kind)
                    .ok_or(Malformed("a value is of the wrong kind"))
            })
            .collect(),
        _ => Err(Malformed("unknown column of values")),
    }
}
