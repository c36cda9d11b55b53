//! Reads a [column of objects](crate::objects), and decodes only the parts that are asked for.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use annal_model::{AttributeRef, Kind, Object, ObjectBody, Value};

use crate::objects::{Layout, Shape, spend};
use crate::raw::{Reader, utf8};
use crate::scratch::Scratch;
use crate::strings::{self, Dictionary};
use crate::{MAX_EXPANDED_BYTES, Malformed, floats, integers};

/// The objects of one slice.
pub struct ObjectColumns<'a> {
    scratch: RefCell<&'a mut Scratch>,
    shapes: Dictionary<Shape<'a>>,
    layout: Layout<'a>,
    columns: Vec<(&'a [u8], OnceCell<Vec<AttributeRef<'a>>>)>,
    budget_bytes: Cell<usize>,
    /// At the sizes.
    tail: Reader<'a>,
    rows: OnceCell<Rows<'a>>,
}

/// What it takes to put any one object together.
struct Rows<'a> {
    /// The sizes, then the packs, then the ordinals.
    numbers: Vec<u64>,
    hashes: &'a [[u8; 16]],
    /// For each row: its place among the packed ones or where its bytes start, and its start in `cells`.
    starts: Vec<(u64, usize)>,
    /// For each attribute of each row: its place in its column.
    cells: Vec<u16>,
    /// How many bytes of the tail this took.
    taken: usize,
}

fn get_or_try<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T, Malformed>) -> Result<&T, Malformed> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}

impl<'a> ObjectColumns<'a> {
    pub(crate) fn open(
        scratch: &'a mut Scratch,
        mut reader: Reader<'a>,
        count: usize,
    ) -> Result<Self, Malformed> {
        let shapes = strings::decode(scratch, &mut reader, count, Shape::parse)?;
        let mut budget_bytes = MAX_EXPANDED_BYTES;
        let layout = Layout::of(&shapes, &mut budget_bytes)?;
        let columns = layout.counts.iter().map(|_| Ok((reader.bytes()?, OnceCell::new())));
        Ok(Self {
            columns: columns.collect::<Result<_, _>>()?,
            scratch: scratch.into(),
            shapes,
            layout,
            budget_bytes: budget_bytes.into(),
            tail: reader,
            rows: OnceCell::new(),
        })
    }

    /// Each row's attribute of this name. If a row has several, the first.
    pub fn attribute(&self, name: &str) -> Result<Vec<Option<AttributeRef<'a>>>, Malformed> {
        let is_named = |column: u64| self.layout.columns.entries[column as usize].0 == name;
        let named: Vec<Vec<u64>> = (0..self.shapes.entries.len() as u64)
            .map(|shape| self.layout.columns_of(shape).iter().copied().filter(|&it| is_named(it)).collect())
            .collect();
        if let [column] = named[0][..]
            && named.iter().all(|other| *other == named[0])
        {
            return Ok(self.column(column)?.iter().copied().map(Some).collect());
        }
        let mut taken = vec![0; self.columns.len()];
        let rows = self.shapes.places.iter().map(|&shape| {
            let columns = &named[shape as usize];
            let cell = columns.first().map(|&first| Ok(self.column(first)?[taken[first as usize]]));
            columns.iter().for_each(|&column| taken[column as usize] += 1);
            cell.transpose()
        });
        rows.collect()
    }

    /// Whether any of them has this content type.
    pub fn has_content_type(&self, content_type: &str) -> bool {
        self.shapes.entries.iter().any(|shape| shape.content_type == content_type)
    }

    /// Puts one object together.
    pub fn object(&self, row: usize) -> Result<Object, Malformed> {
        let (rows, place) = (self.rows()?, self.shapes.places[row]);
        let (shape, (start, first_cell)) = (&self.shapes.entries[place as usize], rows.starts[row]);
        let (size_bytes, references) = (rows.numbers[row], &rows.numbers[rows.starts.len()..]);
        let body = if shape.is_packed {
            let index = start as usize;
            let (pack, ordinal) = (references[index], references[rows.hashes.len() + index]);
            ObjectBody::Packed { pack, ordinal, size_bytes, hash: u128::from_le_bytes(rows.hashes[index]) }
        } else {
            self.scratch.borrow().bodies.get(start, size_bytes)?
        };
        let columns = self.layout.columns_of(place);
        let mut attributes = Vec::with_capacity(columns.len());
        for (&column, &cell) in columns.iter().zip(&rows.cells[first_cell..]) {
            let name = self.layout.columns.entries[column as usize].0;
            attributes.push((name.to_owned(), self.column(column)?[usize::from(cell)].into()));
        }
        Ok(Object { content_type: shape.content_type.to_owned(), attributes, body })
    }

    fn column(&self, index: u64) -> Result<&Vec<AttributeRef<'a>>, Malformed> {
        let ((bytes, cells), count) = (&self.columns[index as usize], self.layout.counts[index as usize]);
        get_or_try(cells, || {
            let (scratch, mut reader) = (&mut **self.scratch.borrow_mut(), Reader::new(bytes));
            let kind = self.layout.columns.entries[index as usize].1;
            let attribute = match kind {
                Kind::Text => {
                    let texts = strings::decode(scratch, &mut reader, count, utf8)?;
                    let mut budget_bytes = self.budget_bytes.get();
                    spend(&mut budget_bytes, texts.rows().map(|text| text.len()).sum())?;
                    self.budget_bytes.set(budget_bytes);
                    return reader.finish().map(|()| texts.rows().copied().map(AttributeRef::Text).collect());
                }
                Kind::Int => |bits| AttributeRef::Int(bits as i64),
                Kind::Float => |bits| AttributeRef::Float(f64::from_bits(bits)),
                Kind::Bool => |bits| AttributeRef::Bool(bits != 0),
                _ => return Err(Malformed("unknown kind of attribute")),
            };
            let (append, mut numbers) =
                (if kind == Kind::Float { floats::append } else { integers::append }, Vec::new());
            append(scratch, &mut reader, count, &mut numbers)?;
            reader.finish().map(|()| numbers.into_iter().map(attribute).collect())
        })
    }

    fn rows(&self) -> Result<&Rows<'a>, Malformed> {
        get_or_try(&self.rows, || {
            let (scratch, mut reader) = (&mut **self.scratch.borrow_mut(), self.tail.clone());
            let (count, packed) =
                (self.shapes.places.len(), self.shapes.rows().filter(|it| it.is_packed).count());
            let mut numbers = Vec::with_capacity(count + 2 * packed);
            for len in [count, packed, packed].into_iter().filter(|&len| len > 0) {
                integers::append(scratch, &mut reader, len, &mut numbers)?;
            }
            let hashes = reader.take(16 * packed)?.as_chunks().0;
            let mut cells = Vec::with_capacity(self.layout.counts.iter().sum());
            let (mut filled, mut next) = (vec![0; self.columns.len()], [0u64; 2]);
            let starts = self.shapes.places.iter().zip(&numbers).map(|(&shape, &size_bytes)| {
                let is_packed = self.shapes.entries[shape as usize].is_packed;
                let next = &mut next[usize::from(is_packed)];
                let start = (*next, cells.len());
                *next = next.saturating_add(if is_packed { 1 } else { size_bytes });
                for &column in self.layout.columns_of(shape) {
                    cells.push(filled[column as usize]);
                    filled[column as usize] += 1;
                }
                start
            });
            let starts = starts.collect();
            Ok(Rows { numbers, hashes, starts, cells, taken: self.tail.rest().len() - reader.rest().len() })
        })
    }
}

pub(crate) fn decode(
    scratch: &mut Scratch,
    reader: &mut Reader,
    count: usize,
) -> Result<Vec<Value>, Malformed> {
    let columns = ObjectColumns::open(scratch, reader.clone(), count)?;
    reader.take(reader.rest().len() - columns.tail.rest().len() + columns.rows()?.taken)?;
    (0..count).map(|row| Ok(Value::Object(Arc::new(columns.object(row)?)))).collect()
}
