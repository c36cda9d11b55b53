//! A vector that is not computed yet: a source of series, and the stages that each will pass.
//!
//! Invariant: a stage or a sink sees only rows that have a point.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::column::Column;
use crate::context::{Context, Pacer};
use crate::error::Result;
use crate::memory::Charge;
use crate::notes::Notes;
use crate::read::Source;
use crate::window::Slider;
use crate::workers::Split;

/// One series, or some steps of it.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// In the form of [`annal_model::Labels::encoded`].
    pub labels: String,
    /// Whether the answer will lack its metric's name. Until then the name keeps rows apart.
    pub drops_name: bool,
    pub column: Column,
    /// What the column's steps stand for, if it holds raw samples.
    pub times: Option<Arc<[i64]>>,
}

impl Row {
    pub fn new(labels: String, drops_name: bool, column: impl Into<Column>) -> Self {
        Self { labels, drops_name, column: column.into(), times: None }
    }

    /// Moves the row out, and gives back room that it does not use.
    pub fn take(&mut self) -> Self {
        let cells = &mut self.column.floats.cells;
        if cells.capacity() > 2 * cells.len() {
            cells.shrink_to_fit();
        }
        std::mem::take(self)
    }

    pub fn bytes(&self) -> usize {
        let times = self.times.as_ref().map_or(0, |times| size_of_val(&**times));
        size_of::<Self>() + self.labels.capacity() + self.column.bytes() + times
    }
}

/// What one thread keeps for one stage from row to row.
#[derive(Default)]
pub struct Scratch {
    pub notes: Notes,
    pub text: String,
    pub column: Column,
    pub slider: Slider,
    /// Further rows that the stage made of the one that it was given.
    pub offshoots: Vec<Row>,
}

type Apply<'q> = dyn Fn(&mut Row, &mut Scratch) -> Result<()> + Send + Sync + 'q;

struct Stage<'q> {
    /// Where in the query its notes point.
    offset: usize,
    apply: Box<Apply<'q>>,
}

/// Where rows end.
pub trait Sink: Send + Sized {
    /// Whether sinks may be merged in any order, so that each thread needs only one.
    const COMMUTES: bool = false;

    /// `place` is the row's place in the source.
    fn accept(&mut self, row: &mut Row, place: usize) -> Result<()>;
    fn merge(&mut self, later: Self) -> Result<()>;
}

pub struct Rows {
    pub rows: Vec<Row>,
    pub charge: Charge,
}

impl Rows {
    pub fn new(context: &Context) -> Self {
        Self { rows: Vec::new(), charge: context.account.charge() }
    }

    pub fn push(&mut self, mut row: Row) -> Result<()> {
        if row.column.trim() { self.accept(&mut row, 0) } else { Ok(()) }
    }
}

impl Sink for Rows {
    fn accept(&mut self, row: &mut Row, _: usize) -> Result<()> {
        let row = row.take();
        self.charge.add(row.bytes())?;
        self.rows.push(row);
        Ok(())
    }

    fn merge(&mut self, mut later: Self) -> Result<()> {
        self.rows.append(&mut later.rows);
        self.charge.absorb(later.charge);
        Ok(())
    }
}

enum Origin<'q> {
    Store(Box<Source<'q>>),
    Rows(Rows),
}

pub struct Stream<'q> {
    context: &'q Context<'q>,
    origin: Origin<'q>,
    stages: Vec<Stage<'q>>,
    charges: Vec<Charge>,
    /// About how many points the stages handle for a row, beyond those that it starts with.
    pub work_each: usize,
    /// Whether rows may share labels. Those that do have no step in common.
    pub fragmented: bool,
}

impl<'q> Stream<'q> {
    pub fn stored(context: &'q Context<'q>, source: Source<'q>) -> Self {
        Self::new(context, Origin::Store(Box::new(source)))
    }

    pub fn of(context: &'q Context<'q>, rows: Rows) -> Self {
        Self::new(context, Origin::Rows(rows))
    }

    fn new(context: &'q Context<'q>, origin: Origin<'q>) -> Self {
        Self { context, origin, stages: Vec::new(), charges: Vec::new(), work_each: 0, fragmented: false }
    }

    /// Keeps a charge for memory that the stages use.
    pub fn hold(&mut self, charge: Charge) {
        self.charges.push(charge);
    }

    pub fn single(context: &'q Context<'q>, labels: String, column: impl Into<Column>) -> Result<Self> {
        let mut rows = Rows::new(context);
        rows.push(Row::new(labels, false, column))?;
        Ok(Self::of(context, rows))
    }

    pub fn then(
        mut self,
        offset: usize,
        apply: impl Fn(&mut Row, &mut Scratch) -> Result<()> + Send + Sync + 'q,
    ) -> Self {
        self.stages.push(Stage { offset, apply: Box::new(apply) });
        self
    }

    /// Adds a stage that computes new values, which the metric's name no longer describes.
    pub fn map(self, offset: usize, map: impl Fn(&mut Column, &mut Notes) + Send + Sync + 'q) -> Self {
        self.then(offset, move |row, scratch| {
            map(&mut row.column, &mut scratch.notes);
            row.drops_name = true;
            Ok(())
        })
    }

    pub fn collect(self) -> Result<Rows> {
        let context = self.context;
        match self.origin {
            Origin::Rows(rows) if self.stages.is_empty() => Ok(rows),
            _ => self.drain(|| Rows::new(context)),
        }
    }

    /// Runs every row into a sink. The result does not depend on how many threads took part.
    pub fn drain<S: Sink>(mut self, new_sink: impl Fn() -> S + Sync) -> Result<S> {
        let merged = Mutex::new(Merged { sink: None, next_block: 0, waiting: BTreeMap::new() });
        let (context, stages) = (self.context, &self.stages[..]);
        let pipeline = || Pipeline::new(context, stages, &merged, &new_sink);
        match &mut self.origin {
            Origin::Store(source) => {
                let split = Split::new(source.ids().len(), source.work_each().saturating_add(self.work_each));
                context.workers.share(split, source.ids().chunks(split.block_len), |blocks| {
                    let (mut reader, mut row) = (source.reader(), Row::default());
                    pipeline().run(blocks, |pipeline, first, ids| {
                        ids.iter().zip(first * split.block_len..).try_for_each(|(&id, place)| {
                            if reader.read(id, &mut row)? { pipeline.pass(&mut row, place) } else { Ok(()) }
                        })
                    })
                })?;
            }
            Origin::Rows(Rows { rows, .. }) => {
                let points = rows.first().map_or(0, |row| row.column.bytes() / size_of::<f64>());
                let split = Split::new(rows.len(), points / 2 + self.work_each);
                context.workers.share(split, rows.chunks_mut(split.block_len), |blocks| {
                    pipeline().run(blocks, |pipeline, first, rows| {
                        let mut rows = rows.iter_mut().map(std::mem::take).zip(first * split.block_len..);
                        rows.try_for_each(|(mut row, place)| pipeline.pass(&mut row, place))
                    })
                })?;
            }
        }
        Ok(merged.into_inner().sink.unwrap_or_else(new_sink))
    }
}

/// Joins the sinks of blocks in the order of the blocks.
struct Merged<S> {
    sink: Option<S>,
    next_block: usize,
    waiting: BTreeMap<usize, S>,
}

impl<S: Sink> Merged<S> {
    fn add(&mut self, block: usize, sink: S) -> Result<()> {
        self.waiting.insert(if S::COMMUTES { self.next_block } else { block }, sink);
        while let Some(next) = self.waiting.remove(&self.next_block) {
            self.next_block += 1;
            match &mut self.sink {
                Some(sink) => sink.merge(next)?,
                None => self.sink = Some(next),
            }
        }
        Ok(())
    }
}

/// One thread's way from the source to the sink.
struct Pipeline<'a, 'q, S> {
    context: &'q Context<'q>,
    stages: Vec<(&'a Stage<'q>, Scratch)>,
    /// Offshoots, each with the stage that it goes to next.
    waiting: Vec<(usize, Row)>,
    pacer: Pacer,
    sink: S,
    new_sink: &'a dyn Fn() -> S,
    merged: &'a Mutex<Merged<S>>,
}

impl<'a, 'q, S: Sink> Pipeline<'a, 'q, S> {
    fn new(
        context: &'q Context<'q>,
        stages: &'a [Stage<'q>],
        merged: &'a Mutex<Merged<S>>,
        new_sink: &'a dyn Fn() -> S,
    ) -> Self {
        let stages = stages.iter().map(|stage| (stage, Scratch::default())).collect();
        Self {
            context,
            stages,
            waiting: Vec::new(),
            pacer: Pacer::default(),
            sink: new_sink(),
            new_sink,
            merged,
        }
    }

    fn run<B>(
        mut self,
        blocks: &mut dyn Iterator<Item = (usize, B)>,
        mut feed: impl FnMut(&mut Self, usize, B) -> Result<()>,
    ) -> Result<()> {
        for (number, block) in blocks {
            self.context.check()?;
            feed(&mut self, number, block)?;
            if !S::COMMUTES {
                let full = std::mem::replace(&mut self.sink, (self.new_sink)());
                self.merged.lock().add(number, full)?;
            }
        }
        if S::COMMUTES { self.merged.lock().add(0, self.sink) } else { Ok(()) }
    }

    fn pass(&mut self, row: &mut Row, place: usize) -> Result<()> {
        self.pass_from(0, row, place)?;
        while let Some((stage, mut row)) = self.waiting.pop() {
            if row.column.trim() {
                self.pass_from(stage, &mut row, place)?;
            }
        }
        Ok(())
    }

    fn pass_from(&mut self, first: usize, row: &mut Row, place: usize) -> Result<()> {
        let work = |row: &Row| 1000 + row.column.floats.cells.len() + 100 * row.column.histograms.len();
        for (index, (stage, scratch)) in self.stages.iter_mut().enumerate().skip(first) {
            self.pacer.worked(work(row), self.context)?;
            (stage.apply)(row, scratch)?;
            scratch.notes.file(&self.context.notebook, &row.labels, stage.offset);
            self.waiting.extend(scratch.offshoots.drain(..).map(|row| (index + 1, row)));
            if !row.column.trim() {
                return Ok(());
            }
        }
        self.pacer.worked(work(row), self.context)?;
        self.sink.accept(row, place)
    }
}
