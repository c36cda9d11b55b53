//! Rows of a result, held as columns.

use std::ops::Range;

use annal_model::{Kind, Object, ObjectBody, Value};

/// Consecutive rows.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// Each row's Unix millisecond, or 0 in a result without times.
    pub times: Vec<i64>,
    /// The other columns.
    pub columns: Vec<Column>,
}

/// Values, of which [`Value::Absent`] is null.
#[derive(Clone, Debug, Default)]
pub struct Column {
    kinds: Vec<Kind>,
    /// A scalar's bits, or an index into `compounds`.
    bits: Vec<u64>,
    compounds: Vec<Value>,
}

impl Block {
    pub(crate) fn with_columns(count: usize) -> Self {
        Self { times: Vec::new(), columns: vec![Column::default(); count] }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.times.len()
    }

    /// Whether it has no row.
    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    pub(crate) fn push(&mut self, time: i64, values: impl IntoIterator<Item = Value>) {
        self.times.push(time);
        self.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
    }

    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = Value> {
        self.columns.iter().map(move |column| column.get(row))
    }

    pub(crate) fn extend_from(&mut self, other: &Self, rows: Range<usize>) {
        self.times.extend_from_slice(&other.times[rows.clone()]);
        for (column, other) in self.columns.iter_mut().zip(&other.columns) {
            column.extend_from(other, rows.clone());
        }
    }

    pub(crate) fn picked(&self, rows: &[usize]) -> Self {
        let pick = |column: &Column| rows.iter().map(|&row| column.get(row)).collect();
        Self {
            times: rows.iter().map(|&row| self.times[row]).collect(),
            columns: self.columns.iter().map(pick).collect(),
        }
    }
}

impl Column {
    /// Each value's kind.
    pub fn kinds(&self) -> &[Kind] {
        &self.kinds
    }

    /// Each scalar's [`Value::scalar_bits`]. The entries of other values mean nothing.
    pub fn bits(&self) -> &[u64] {
        &self.bits
    }

    /// One value.
    #[inline]
    pub fn get(&self, row: usize) -> Value {
        let bits = self.bits[row];
        Value::from_scalar_bits(self.kinds[row], bits)
            .unwrap_or_else(|| self.compounds[bits as usize].clone())
    }

    /// The bytes of a text or a blob. Any other value has none.
    pub fn bytes(&self, row: usize) -> &[u8] {
        match self.compound(row) {
            Some(Value::Text(text)) => text.as_bytes(),
            Some(Value::Object(object)) => match &**object {
                Object { body: ObjectBody::Inline(bytes), .. } => bytes,
                _ => unreachable!("a page's objects are fetched"),
            },
            _ => &[],
        }
    }

    /// Whether a value is null.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.kinds[row] == Kind::Absent
    }

    pub(crate) fn len(&self) -> usize {
        self.kinds.len()
    }

    pub(crate) fn compound(&self, row: usize) -> Option<&Value> {
        (!self.kinds[row].is_scalar()).then(|| &self.compounds[self.bits[row] as usize])
    }

    pub(crate) fn has_compounds(&self) -> bool {
        !self.compounds.is_empty()
    }

    #[inline]
    pub(crate) fn push(&mut self, value: Value) {
        self.kinds.push(value.kind());
        let bits = self.bits_of(value);
        self.bits.push(bits);
    }

    pub(crate) fn set(&mut self, row: usize, value: Value) {
        self.kinds[row] = value.kind();
        self.bits[row] = self.bits_of(value);
    }

    #[inline]
    fn bits_of(&mut self, value: Value) -> u64 {
        value.scalar_bits().unwrap_or_else(|| {
            self.compounds.push(value);
            self.compounds.len() as u64 - 1
        })
    }

    pub(crate) fn extend_scalars(&mut self, kind: Kind, bits: &[u64]) {
        self.bits.extend_from_slice(bits);
        self.kinds.resize(self.bits.len(), kind);
    }

    pub(crate) fn extend_from(&mut self, other: &Self, rows: Range<usize>) {
        if other.has_compounds() {
            return rows.for_each(|row| self.push(other.get(row)));
        }
        self.kinds.extend_from_slice(&other.kinds[rows.clone()]);
        self.bits.extend_from_slice(&other.bits[rows]);
    }

    pub(crate) fn reverse_from(&mut self, first_row: usize) {
        self.kinds[first_row..].reverse();
        self.bits[first_row..].reverse();
    }
}

impl FromIterator<Value> for Column {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        let mut column = Self::default();
        values.into_iter().for_each(|value| column.push(value));
        column
    }
}

/// About how many bytes a value takes beside its cell, once it is in a reply.
pub(crate) fn weight(value: &Value) -> usize {
    match value {
        Value::Text(text) => text.len(),
        Value::Object(object) => object.body.size_bytes() as usize,
        Value::Histogram(_) => 1 << 10,
        _ => 0,
    }
}
