//! A column of native histograms, with each bucket's counts together.
//!
//! | field   | content |
//! |---------|---------|
//! | shapes  | a string column. Each is a [layout](crate::raw::put_value), then varint numbers of positive and negative counts |
//! | hints   | an integer column |
//! | sums    | a float column |
//! | counts  | an integer or a float column for each *bucket* that any shape has, with the rows that have it |
//!
//! Buckets are ordered by type of count (integers first), then by part (total, zero, positive, negative), then
//! by index. A bucket so keeps its column as the spans around it grow. Spans need not be valid: a negative
//! offset after the first counts as zero, and counts beyond the last span continue it. An integer total is
//! stored less the row's other counts.

use std::sync::Arc;

use annal_model::{Buckets, Counts, NativeHistogram, Span, Value};

use crate::raw::{Reader, put_varint};
use crate::scratch::Scratch;
use crate::strings::{self, Dictionary};
use crate::value::{put_layout, reset_hint_numbered};
use crate::{Effort, MAX_EXPANDED_BYTES, Malformed, floats, integers};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Bucket {
    is_float: bool,
    part: u8,
    index: i64,
}

struct Shape {
    /// With no counts.
    layout: NativeHistogram,
    positive: usize,
    negative: usize,
}

fn indexes(spans: &[Span], count: usize) -> impl Iterator<Item = i64> {
    let (mut spans, mut next, mut left_in_span) = (spans.iter().enumerate(), 0, 0u32);
    (0..count).map(move |_| {
        while left_in_span == 0
            && let Some((place, span)) = spans.next()
        {
            next += i64::from(if place == 0 { span.offset } else { span.offset.max(0) });
            left_in_span = span.length;
        }
        left_in_span = left_in_span.saturating_sub(1);
        next += 1;
        next - 1
    })
}

impl Shape {
    fn put(out: &mut Vec<u8>, histogram: &&NativeHistogram) {
        put_layout(out, histogram);
        let lengths = match &histogram.counts {
            Counts::Int(counts) => [counts.positive.len(), counts.negative.len()],
            Counts::Float(counts) => [counts.positive.len(), counts.negative.len()],
        };
        lengths.into_iter().for_each(|length| put_varint(out, length as u64));
    }

    fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let layout = reader.layout()?;
        let (positive, negative) = (reader.at_most(MAX_EXPANDED_BYTES)?, reader.at_most(MAX_EXPANDED_BYTES)?);
        reader.finish().map(|()| Self { layout, positive, negative })
    }

    fn expanded_bytes(&self) -> usize {
        let NativeHistogram { positive_spans, negative_spans, custom_bounds, .. } = &self.layout;
        8 * (self.positive
            + self.negative
            + positive_spans.len()
            + negative_spans.len()
            + custom_bounds.len())
    }

    /// In the order of [`Buckets::iter`].
    fn buckets(&self) -> impl Iterator<Item = Bucket> {
        let is_float = matches!(self.layout.counts, Counts::Float(_));
        let positive = indexes(&self.layout.positive_spans, self.positive).map(|index| (2, index));
        let negative = indexes(&self.layout.negative_spans, self.negative).map(|index| (3, index));
        [(0, 0), (1, 0)].into_iter().chain(positive).chain(negative).map(move |(part, index)| Bucket {
            is_float,
            part,
            index,
        })
    }

    fn counts<T>(&self, mut next: impl FnMut() -> T) -> Buckets<T> {
        Buckets {
            total: next(),
            zero: next(),
            positive: (0..self.positive).map(|_| next()).collect(),
            negative: (0..self.negative).map(|_| next()).collect(),
        }
    }
}

/// Where each row's counts lie, when the columns are laid end to end.
struct Grid {
    /// Whether each column holds floats, and its length.
    columns: Vec<(bool, usize)>,
    /// For each shape, the column of each count.
    columns_of: Vec<Vec<usize>>,
    cursors: Vec<usize>,
}

impl Grid {
    fn new(shapes: &Dictionary<Shape>) -> Result<Self, Malformed> {
        let uses = shapes.uses();
        let sizes =
            shapes.entries.iter().zip(&uses).map(|(shape, &uses)| shape.expanded_bytes() * uses.max(1));
        if sizes.sum::<usize>() > MAX_EXPANDED_BYTES {
            return Err(Malformed::EXPANDS_TOO_FAR);
        }
        let mut buckets: Vec<Bucket> = shapes.entries.iter().flat_map(Shape::buckets).collect();
        buckets.sort();
        buckets.dedup();
        let column_of = |bucket| buckets.partition_point(|&other| other < bucket);
        let columns_of: Vec<Vec<usize>> =
            shapes.entries.iter().map(|shape| shape.buckets().map(column_of).collect()).collect();
        let mut columns: Vec<_> = buckets.iter().map(|bucket| (bucket.is_float, 0)).collect();
        for (of_shape, uses) in columns_of.iter().zip(uses) {
            of_shape.iter().for_each(|&column| columns[column].1 += uses);
        }
        let cursors =
            columns.iter().scan(0, |end, (_, len)| Some(std::mem::replace(end, *end + len))).collect();
        Ok(Self { columns, columns_of, cursors })
    }

    /// The places of the next row's counts.
    fn next_row(&mut self, shape: u64) -> impl Iterator<Item = usize> {
        self.columns_of[shape as usize].iter().map(|&column| {
            self.cursors[column] += 1;
            self.cursors[column] - 1
        })
    }
}

fn sum_of_buckets(counts: &Buckets<u64>) -> u64 {
    counts.iter().skip(1).fold(0, u64::wrapping_add)
}

/// Fails, and appends nothing, if the rows are too large for [`decode`].
pub(crate) fn encode(
    scratch: &mut Scratch,
    effort: Effort,
    rows: &[&NativeHistogram],
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let written = strings::written(rows, Shape::put);
    let shapes = written.dictionary();
    let entries = shapes.entries.iter().map(|bytes| Shape::parse(bytes)).collect::<Result<_, _>>()?;
    let mut grid = Grid::new(&Dictionary { entries, places: shapes.places.clone() })?;
    let mut cells = vec![0; grid.columns.iter().map(|column| column.1).sum()];
    for (row, &shape) in rows.iter().zip(&shapes.places) {
        let places = grid.next_row(shape);
        match &row.counts {
            Counts::Int(counts) => {
                let stored = [counts.total.wrapping_sub(sum_of_buckets(counts))]
                    .into_iter()
                    .chain(counts.iter().skip(1));
                places.zip(stored).for_each(|(place, count)| cells[place] = count);
            }
            Counts::Float(counts) => {
                places.zip(counts.iter()).for_each(|(place, count)| cells[place] = count.to_bits())
            }
        }
    }
    strings::encode(scratch, effort, &shapes, out);
    integers::encode(scratch, effort, &Vec::from_iter(rows.iter().map(|row| row.reset_hint as u64)), out);
    floats::encode(scratch, effort, &Vec::from_iter(rows.iter().map(|row| row.sum.to_bits())), out);
    for (&(is_float, len), &end) in grid.columns.iter().zip(&grid.cursors) {
        let encode = if is_float { floats::encode } else { integers::encode };
        encode(scratch, effort, &cells[end - len..end], out);
    }
    Ok(())
}

pub(crate) fn decode(
    scratch: &mut Scratch,
    reader: &mut Reader,
    count: usize,
) -> Result<Vec<Value>, Malformed> {
    let shapes = strings::decode(scratch, reader, count, Shape::parse)?;
    // Every bucket has a column of a byte or more.
    if shapes.entries.iter().any(|shape| shape.positive + shape.negative > reader.rest().len()) {
        return Err(Malformed::EXPANDS_TOO_FAR);
    }
    let mut grid = Grid::new(&shapes)?;
    let (mut hints, mut sums, mut cells) = (Vec::new(), Vec::new(), Vec::new());
    integers::append(scratch, reader, count, &mut hints)?;
    floats::append(scratch, reader, count, &mut sums)?;
    for &(is_float, len) in &grid.columns {
        let append = if is_float { floats::append } else { integers::append };
        append(scratch, reader, len, &mut cells)?;
    }
    let rows = shapes.places.iter().zip(hints).zip(sums).map(|((&place, hint), sum)| {
        let (shape, mut places) = (&shapes.entries[place as usize], grid.next_row(place));
        let mut next = || cells[places.next().expect("a shape has a column for each count")];
        let counts = match shape.layout.counts {
            Counts::Int(_) => {
                let counts = shape.counts(next);
                Counts::Int(Buckets { total: counts.total.wrapping_add(sum_of_buckets(&counts)), ..counts })
            }
            Counts::Float(_) => Counts::Float(shape.counts(|| f64::from_bits(next()))),
        };
        let (reset_hint, sum) = (reset_hint_numbered(hint)?, f64::from_bits(sum));
        Ok(Value::Histogram(Arc::new(NativeHistogram { counts, reset_hint, sum, ..shape.layout.clone() })))
    });
    rows.collect()
}
