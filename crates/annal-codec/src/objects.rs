//! A column of objects. Each attribute has a column of its own, which a filter can reach without the bodies.
//!
//! | field      | content |
//! |------------|---------|
//! | shapes     | a string column. Each is a text content type, a byte (0 inline, 1 packed), and a list of attributes: a text name and a kind byte |
//! | attributes | for each distinct name and kind, in order of first use: a varint length in bytes, then an integer, float or string column with the rows that have it |
//! | sizes      | an integer column |
//! | references | if any is packed: for those, an integer column of packs, one of ordinals, and their 16-byte hashes |
//! | bodies     | the bytes of each inline object, as they came |

use std::sync::Arc;

use annal_model::{Attribute, Kind, Object, ObjectBody, Value};
use bytes::Bytes;

use crate::raw::{Reader, put_bytes, put_varint, utf8};
use crate::scratch::Scratch;
use crate::strings::{self, Dictionary};
use crate::{Effort, MAX_EXPANDED_BYTES, MAX_SLICE_SAMPLES, Malformed, floats, integers};

struct Shape<'a> {
    content_type: &'a str,
    is_packed: bool,
    attributes: Vec<(&'a str, Kind)>,
}

fn kind_of(attribute: &Attribute) -> Kind {
    match attribute {
        Attribute::Int(_) => Kind::Int,
        Attribute::Float(_) => Kind::Float,
        Attribute::Bool(_) => Kind::Bool,
        Attribute::Text(_) => Kind::Text,
    }
}

impl<'a> Shape<'a> {
    fn put(out: &mut Vec<u8>, object: &&Object) {
        put_bytes(out, object.content_type.as_bytes());
        out.push(matches!(object.body, ObjectBody::Packed { .. }).into());
        put_varint(out, object.attributes.len() as u64);
        for (name, attribute) in &object.attributes {
            put_bytes(out, name.as_bytes());
            out.push(kind_of(attribute) as u8);
        }
    }

    fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let (content_type, is_packed) = (reader.text()?, reader.at_most(1)? == 1);
        let attributes = reader.list(|reader| Ok((reader.text()?, reader.kind()?)))?;
        reader.finish().map(|()| Self { content_type, is_packed, attributes })
    }

    fn expanded_bytes(&self) -> usize {
        let attributes = self.attributes.iter().map(|(name, _)| name.len() + ATTRIBUTE_BYTES);
        self.content_type.len() + attributes.sum::<usize>()
    }
}

/// What an attribute counts towards [`MAX_EXPANDED_BYTES`], besides its name and text.
const ATTRIBUTE_BYTES: usize = 48;

fn spend(budget_bytes: &mut usize, bytes: usize) -> Result<(), Malformed> {
    budget_bytes.checked_sub(bytes).map(|left| *budget_bytes = left).ok_or(Malformed::EXPANDS_TOO_FAR)
}

/// The attribute columns, and the column of every row's every attribute.
fn attribute_columns<'a, 'b: 'a>(
    rows: impl Iterator<Item = &'a Shape<'b>> + Clone,
    budget_bytes: &mut usize,
) -> Result<Dictionary<(&'b str, Kind)>, Malformed> {
    rows.clone().try_for_each(|shape| spend(budget_bytes, shape.expanded_bytes()))?;
    let columns: Dictionary<_> = rows.flat_map(|shape| shape.attributes.iter().copied()).collect();
    // Only a name that repeats within an object can overfill its column.
    if columns.uses().into_iter().any(|uses| uses > MAX_SLICE_SAMPLES) {
        return Err(Malformed::EXPANDS_TOO_FAR);
    }
    Ok(columns)
}

/// Fails, and appends nothing, if the rows are too large for [`decode`].
pub(crate) fn encode(
    scratch: &mut Scratch,
    effort: Effort,
    rows: &[&Object],
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let written = strings::written(rows, Shape::put);
    let shapes = written.dictionary();
    let parsed: Vec<_> = shapes.entries.iter().map(|bytes| Shape::parse(bytes)).collect::<Result<_, _>>()?;
    let mut budget_bytes = MAX_EXPANDED_BYTES;
    let columns =
        attribute_columns(shapes.places.iter().map(|&place| &parsed[place as usize]), &mut budget_bytes)?;
    let mut cells = vec![(Vec::new(), Vec::new()); columns.entries.len()];
    for ((_, attribute), &column) in rows.iter().flat_map(|row| &row.attributes).zip(&columns.places) {
        let (numbers, texts) = &mut cells[column as usize];
        match attribute {
            Attribute::Int(value) => numbers.push(*value as u64),
            Attribute::Float(value) => numbers.push(value.to_bits()),
            Attribute::Bool(value) => numbers.push(u64::from(*value)),
            Attribute::Text(text) => {
                spend(&mut budget_bytes, text.len()).map(|()| texts.push(text.as_bytes()))?
            }
        }
    }
    strings::encode(scratch, effort, &shapes, out);
    let mut column = Vec::new();
    for ((_, kind), (numbers, texts)) in columns.entries.iter().zip(cells) {
        column.clear();
        match kind {
            Kind::Text => strings::encode(scratch, effort, &texts.into_iter().collect(), &mut column),
            Kind::Float => floats::encode(scratch, effort, &numbers, &mut column),
            _ => integers::encode(scratch, effort, &numbers, &mut column),
        }
        put_bytes(out, &column);
    }
    let (mut sizes, mut packs, mut ordinals, mut hashes, mut bodies) =
        (vec![], vec![], vec![], vec![], vec![]);
    for row in rows {
        match &row.body {
            ObjectBody::Inline(body) => {
                sizes.push(body.len() as u64);
                bodies.push(body);
            }
            &ObjectBody::Packed { pack, ordinal, size_bytes, hash } => {
                sizes.push(size_bytes);
                packs.push(pack);
                ordinals.push(ordinal);
                hashes.extend(hash.to_le_bytes());
            }
        }
    }
    for column in [sizes, packs, ordinals].iter().filter(|column| !column.is_empty()) {
        integers::encode(scratch, effort, column, out);
    }
    out.extend(hashes);
    bodies.into_iter().for_each(|body| out.extend_from_slice(body));
    Ok(())
}

fn decode_attribute(
    scratch: &mut Scratch,
    bytes: &[u8],
    kind: Kind,
    count: usize,
    budget_bytes: &mut usize,
) -> Result<Vec<Attribute>, Malformed> {
    let (mut reader, mut numbers) = (Reader::new(bytes), Vec::new());
    let attribute = match kind {
        Kind::Text => {
            let texts = strings::decode(scratch, &mut reader, count, utf8)?;
            spend(budget_bytes, texts.rows().map(|text| text.len()).sum())?;
            return reader
                .finish()
                .map(|()| texts.rows().map(|&text| Attribute::Text(text.into())).collect());
        }
        Kind::Int => |bits| Attribute::Int(bits as i64),
        Kind::Float => |bits| Attribute::Float(f64::from_bits(bits)),
        Kind::Bool => |bits| Attribute::Bool(bits != 0),
        _ => return Err(Malformed("unknown kind of attribute")),
    };
    let append = if kind == Kind::Float { floats::append } else { integers::append };
    append(scratch, &mut reader, count, &mut numbers)?;
    reader.finish().map(|()| numbers.into_iter().map(attribute).collect())
}

pub(crate) fn decode(
    scratch: &mut Scratch,
    reader: &mut Reader,
    count: usize,
) -> Result<Vec<Value>, Malformed> {
    let shapes = strings::decode(scratch, reader, count, Shape::parse)?;
    let mut budget_bytes = MAX_EXPANDED_BYTES;
    let columns = attribute_columns(shapes.rows(), &mut budget_bytes)?;
    let mut cells = Vec::new();
    for (&(_, kind), uses) in columns.entries.iter().zip(columns.uses()) {
        cells.push(decode_attribute(scratch, reader.bytes()?, kind, uses, &mut budget_bytes)?.into_iter());
    }
    let packed = shapes.rows().filter(|shape| shape.is_packed).count();
    let mut numbers = Vec::new();
    for len in [count, packed, packed].into_iter().filter(|&len| len > 0) {
        integers::append(scratch, reader, len, &mut numbers)?;
    }
    let (sizes, references) = numbers.split_at(count);
    let mut references =
        references.iter().zip(&references[packed..]).zip(reader.take(16 * packed)?.as_chunks().0);
    let mut attributes = columns.places.iter().map(|&column| {
        let attribute = cells[column as usize].next().expect("a column has a cell for each use");
        (columns.entries[column as usize].0.to_owned(), attribute)
    });
    let rows = shapes.rows().zip(sizes).map(|(shape, &size_bytes)| {
        let body = if shape.is_packed {
            let ((&pack, &ordinal), &hash) = references.next().expect("each packed row has a reference");
            ObjectBody::Packed { pack, ordinal, size_bytes, hash: u128::from_le_bytes(hash) }
        } else {
            ObjectBody::Inline(Bytes::copy_from_slice(reader.take(size_bytes as usize)?))
        };
        let attributes = attributes.by_ref().take(shape.attributes.len()).collect();
        Ok(Value::Object(Arc::new(Object { content_type: shape.content_type.into(), attributes, body })))
    });
    rows.collect()
}
