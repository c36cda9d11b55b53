//! A query's result, which is computed as it is paged through.

use annal_model::{Kind, Value};
use annal_store::Timeline;
use annal_wire::refusals::abridged;

use crate::block::{Block, Column, weight};
use crate::call::Call;
use crate::context::Context;
use crate::error::{Code, Result};
use crate::syntax::Slice;
use crate::types::DataType;

/// A page ends with the row that takes it past this.
const PAGE_BYTES: usize = 4 << 20;
const MAX_BLOB_BYTES: u64 = 64 << 20;
const CELL_BYTES: usize = 9;

/// The name and type of a column.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Heading {
    pub name: String,
    pub data_type: DataType,
}

/// What the rows of a result are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Each has a time.
    Timed,
    /// Aggregates over all the time that was asked for.
    Totals,
    /// Those of `SHOW` or `COUNT`.
    Listing,
}

/// A step of a plan.
pub(crate) trait Source: Send {
    /// The next rows, which may be none although more follow. Nothing means the end.
    fn next(&mut self, cx: &mut Context<'_>) -> Result<Option<Block>>;
}

impl Source for Option<Block> {
    fn next(&mut self, _: &mut Context<'_>) -> Result<Option<Block>> {
        Ok(self.take())
    }
}

pub(crate) struct Plan {
    pub headings: Vec<Heading>,
    pub shape: Shape,
    pub source: Box<dyn Source>,
    pub slice: Slice,
}

/// A result. It holds the store's files of the moment of its planning until it is dropped.
pub struct Rows {
    /// Its columns, apart from the time.
    pub headings: Vec<Heading>,
    /// What its rows are.
    pub shape: Shape,
    /// About the most memory that it holds between pages.
    pub memory_bytes: usize,
    timeline: Timeline,
    source: Box<dyn Source>,
    /// What is still to be skipped and to be given.
    slice: Slice,
    pending: Block,
    next_row: usize,
    is_done: bool,
}

impl Rows {
    pub(crate) fn plan(call: &Call<'_>, plan: impl FnOnce(&mut Context<'_>) -> Result<Plan>) -> Result<Self> {
        let _names = call.store.steady_names();
        let timeline = call.store.timeline();
        let mut cx = Context::new(call, &timeline);
        let (Plan { headings, shape, source, slice }, memory_bytes) = (plan(&mut cx)?, cx.held_bytes);
        drop(cx);
        let (pending, is_done) = (Block::default(), headings.is_empty());
        Ok(Self { headings, shape, memory_bytes, timeline, source, slice, pending, next_row: 0, is_done })
    }

    /// Whether every row has been given.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// The next rows: at most `max_rows`, fewer if they are large, and none only at the end. Every value is null or
    /// of its column's [kind](DataType::kind). After an error, no page can follow.
    pub fn next_page(&mut self, call: &Call<'_>, max_rows: usize) -> Result<Block> {
        let mut cx = Context::new(call, &self.timeline);
        let (mut page, mut bytes) = (Block::with_columns(self.headings.len()), 0);
        while !self.is_done {
            let waiting = self.pending.len() - self.next_row;
            if self.slice.limit == Some(0) {
                self.is_done = true;
            } else if waiting == 0 {
                call.check()?;
                let block = self.source.next(&mut cx)?;
                (self.is_done, self.pending) = (block.is_none(), block.unwrap_or_default());
                self.next_row = self.slice.offset.min(self.pending.len());
                self.slice.offset -= self.next_row;
            } else if page.len() >= max_rows || bytes >= PAGE_BYTES {
                break;
            } else {
                let wanted = waiting.min(max_rows - page.len()).min(self.slice.limit.unwrap_or(usize::MAX));
                let taken = fitting(&self.pending, self.next_row, wanted, &mut bytes);
                page.extend_from(&self.pending, self.next_row..self.next_row + taken);
                self.next_row += taken;
                self.slice.limit = self.slice.limit.map(|limit| limit - taken);
            }
        }
        for (column, heading) in page.columns.iter_mut().zip(&self.headings) {
            conform(column, heading, &page.times, self.shape)?;
            if let Some(bytes) = cx.fetch_objects(column, MAX_BLOB_BYTES.min(call.memory_bytes as u64 / 4))? {
                let cause = format!(
                    "an object of {bytes} bytes is too large for a BLOB; get it from /api/v1/objects"
                );
                return Err(Code::OverLimit.because(cause));
            }
        }
        Ok(page)
    }
}

/// How many of the `wanted` rows from `first` on go into a page that has `bytes` so far.
fn fitting(block: &Block, first: usize, wanted: usize, bytes: &mut usize) -> usize {
    let row_bytes = CELL_BYTES * (1 + block.columns.len());
    let heavy: Vec<_> = block.columns.iter().filter(|column| column.has_compounds()).collect();
    if heavy.is_empty() {
        let rows = wanted.min((PAGE_BYTES - *bytes).div_ceil(row_bytes));
        *bytes += rows * row_bytes;
        return rows;
    }
    let fits = |&row: &usize| {
        let has_room = *bytes < PAGE_BYTES;
        *bytes +=
            row_bytes + heavy.iter().filter_map(|column| column.compound(row)).map(weight).sum::<usize>();
        has_room
    };
    (first..first + wanted).take_while(fits).count()
}

/// Converts the values of a series that has changed its type. One that would change is an error, not a null.
fn conform(
    column: &mut Column,
    Heading { name, data_type }: &Heading,
    times: &[i64],
    shape: Shape,
) -> Result<()> {
    let kind = data_type.kind();
    let kinds_fit = column.kinds().iter().fold(true, |fit, &it| fit & (it == kind || it == Kind::Absent));
    let is_int32 = |&bits: &u64| i32::try_from(bits as i64).is_ok();
    let fits = kinds_fit
        && match data_type {
            DataType::Int32 => column.bits().iter().all(is_int32),
            DataType::Date => false,
            _ => true,
        };
    if fits {
        return Ok(());
    }
    for (row, time) in times.iter().enumerate() {
        let value = column.get(row);
        let converted = match data_type {
            _ if value == Value::Absent => continue,
            DataType::Text | DataType::String => Some(Value::Text(DataType::Double.spell(&value))),
            DataType::Float => DataType::Double.exactly(&value),
            _ => data_type.exactly(&value),
        };
        let misfit = || {
            let at = if shape == Shape::Timed { format!(" at {time}") } else { String::new() };
            Code::Semantic.because(format!(
                "{name} is {data_type}, which cannot show its value {:?}{at}; select CAST(… AS TEXT), or other times",
                abridged(DataType::Double.spell(&value))
            ))
        };
        column.set(row, converted.ok_or_else(misfit)?);
    }
    Ok(())
}
