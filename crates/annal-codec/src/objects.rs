//! A column of objects. Each attribute has a column of its own, which a filter can reach without the bodies.
//!
//! | field      | content |
//! |------------|---------|
//! | shapes     | a string column. Each is a text content type, a byte (0 inline, 1 packed), and a list of attributes: a text name and a kind byte |
//! | attributes | for each distinct name and kind, in order of first use: a varint length in bytes, then an integer, float or string column with the rows that have it |
//! | sizes      | an integer column |
//! | references | if any is packed: for those, an integer column of packs, one of ordinals, and their 16-byte hashes |
//!
//! The bytes of inline objects lie [at the end of the slice](crate::bodies).

use annal_model::{Attribute, Kind, Object, ObjectBody};

use crate::bodies::NOT_LOADED;
use crate::raw::{Reader, put_bytes, put_varint};
use crate::scratch::Scratch;
use crate::strings::{self, Dictionary};
use crate::{Effort, MAX_EXPANDED_BYTES, MAX_SLICE_SAMPLES, Malformed, floats, integers};

pub(crate) struct Shape<'a> {
    pub content_type: &'a str,
    pub is_packed: bool,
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

    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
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

pub(crate) fn spend(budget_bytes: &mut usize, bytes: usize) -> Result<(), Malformed> {
    budget_bytes.checked_sub(bytes).map(|left| *budget_bytes = left).ok_or(Malformed::EXPANDS_TOO_FAR)
}

/// The attribute columns of some rows.
pub(crate) struct Layout<'a> {
    /// The name and kind of each column, and the column of each attribute of each shape in turn.
    pub columns: Dictionary<(&'a str, Kind)>,
    /// Where each shape's attributes start in that list, and where the last one's end.
    starts: Vec<usize>,
    /// How many cells each column has.
    pub counts: Vec<usize>,
}

impl<'a> Layout<'a> {
    pub fn of(shapes: &Dictionary<Shape<'a>>, budget_bytes: &mut usize) -> Result<Self, Malformed> {
        let columns: Dictionary<_> =
            shapes.entries.iter().flat_map(|shape| shape.attributes.iter().copied()).collect();
        let mut layout = Self { counts: vec![0; columns.entries.len()], columns, starts: vec![0] };
        for (shape, uses) in shapes.entries.iter().zip(shapes.uses()) {
            spend(budget_bytes, shape.expanded_bytes() * uses)?;
            let start = layout.starts[layout.starts.len() - 1];
            layout.starts.push(start + shape.attributes.len());
            for &column in &layout.columns.places[start..][..shape.attributes.len()] {
                layout.counts[column as usize] += uses;
            }
        }
        // Only a name that repeats within an object can overfill its column.
        if layout.counts.iter().any(|count| !(1..=MAX_SLICE_SAMPLES).contains(count)) {
            return Err(Malformed::EXPANDS_TOO_FAR);
        }
        Ok(layout)
    }

    /// The column of each of a shape's attributes.
    #[inline]
    pub fn columns_of(&self, shape: u64) -> &[u64] {
        &self.columns.places[self.starts[shape as usize]..self.starts[shape as usize + 1]]
    }
}

/// Fails, and appends nothing, if the rows are too large to be decoded.
pub(crate) fn encode(
    scratch: &mut Scratch,
    effort: Effort,
    rows: &[&Object],
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let written = strings::written(rows, Shape::put);
    let shapes = written.dictionary();
    let entries = shapes.entries.iter().map(|bytes| Shape::parse(bytes)).collect::<Result<_, _>>()?;
    let mut budget_bytes = MAX_EXPANDED_BYTES;
    let layout = Layout::of(&Dictionary { entries, places: shapes.places.clone() }, &mut budget_bytes)?;
    let (columns, places) =
        (&layout.columns, shapes.places.iter().flat_map(|&shape| layout.columns_of(shape)));
    let mut cells = vec![(Vec::new(), Vec::new()); columns.entries.len()];
    for ((_, attribute), &column) in rows.iter().flat_map(|row| &row.attributes).zip(places) {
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
    let (mut sizes, mut packs, mut ordinals, mut hashes) = (vec![], vec![], vec![], vec![]);
    for row in rows {
        match &row.body {
            ObjectBody::Inline(body) => {
                sizes.push(body.len() as u64);
                scratch.bodies.push(body);
            }
            ObjectBody::Sliced { .. } => panic!("{NOT_LOADED}"),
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

    Ok(())
}
