//! Walks an expression, and builds its stream.
//!
//! Each case is a function of its own, which keeps the frames of the recursion small.

use std::ops::Deref;

use crate::column::{Point, Steps};
use crate::context::Context;
use crate::error::Result;
use crate::grid::{Grid, Windows};
use crate::groups::{Groups, join_fragments};
use crate::histogram::Held;
use crate::memory::Charge;
use crate::operators::Operation;
use crate::read::Source;
use crate::stream::{Rows, Stream};
use crate::syntax::ast::{Binary, Expr, Grouping, Kind, Operator, Select, Subquery};
use crate::window::{Function, Sliding};

/// Where an expression is evaluated.
#[derive(Clone, Copy)]
pub struct Scope<'q> {
    pub context: &'q Context<'q>,
    pub grid: Grid,
    /// Whether a histogram that follows a reset says so. Prometheus finds that out only where just
    /// counts and sums are wanted.
    pub marks_resets: bool,
    /// Whether a function further out makes a label of the name, even of one that the answer will lack.
    pub reads_names: bool,
}

/// A scalar's value at each step.
pub struct Scalars {
    pub values: Vec<f64>,
    _charge: Charge,
}

impl Deref for Scalars {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.values
    }
}

impl<'q> Scope<'q> {
    pub fn new(context: &'q Context<'q>, grid: Grid) -> Self {
        Self { context, grid, marks_resets: false, reads_names: false }
    }

    pub fn scalars(self, value_at: impl FnMut(usize) -> f64) -> Result<Scalars> {
        let mut charge = self.context.account.charge();
        charge.add(self.grid.len * size_of::<f64>())?;
        self.context.check()?;
        Ok(Scalars { values: (0..self.grid.len).map(value_at).collect(), _charge: charge })
    }

    pub fn seconds(self, step: usize) -> f64 {
        self.grid.time(step) as f64 / 1000.0
    }

    pub fn scalar(self, expr: &'q Expr) -> Result<Scalars> {
        match &expr.without_parens().kind {
            Kind::Number(number) => self.scalars(|_| number.value),
            Kind::Negate(inner) => self.scalar(inner).and_then(|inner| self.scalars(|step| -inner[step])),
            Kind::Binary(binary) => {
                let (mut left, right) = (self.scalar(&binary.left)?, self.scalar(&binary.right)?);
                Operation::new(binary, false).floats(&mut left.values, &right);
                Ok(left)
            }
            Kind::Call("time", _) => self.scalars(|step| self.seconds(step)),
            Kind::Call("pi", _) => self.scalars(|_| std::f64::consts::PI),
            Kind::Call("scalar", arguments) => self.only_float(&arguments[0]),
            other => unreachable!("{other:?} is no scalar"),
        }
    }

    pub fn vector(self, expr: &'q Expr) -> Result<Stream<'q>> {
        let expr = expr.without_parens();
        match &expr.kind {
            Kind::Instant(select) => self.instant(select, Function::Newest, expr.offset),
            Kind::Negate(inner) => self.negate(inner),
            Kind::Binary(binary) if binary.left.is_scalar || binary.right.is_scalar => {
                self.with_scalar(binary)
            }
            Kind::Binary(binary) => match binary.op {
                Operator::And | Operator::Unless => self.intersect(binary),
                Operator::Or => self.unite(binary),
                _ => self.join(binary),
            },
            Kind::Aggregate(aggregate) => self.aggregate(aggregate),
            Kind::Call(name, arguments) => self.call(name, arguments, expr.offset),
            other => unreachable!("{other:?} is no instant vector"),
        }
    }

    /// One side of an operator between two vectors.
    pub fn side(self, binary: &Binary, expr: &'q Expr) -> Result<Stream<'q>> {
        self.vector(expr).map(|stream| self.settle_names(stream, binary.matching.wanted()))
    }

    /// A range vector that is the whole query, and the grid of its rows.
    pub fn matrix(self, expr: &'q Expr) -> Result<(Stream<'q>, Grid)> {
        match &expr.kind {
            Kind::Range(select, range) => {
                Ok((self.select(select, *range, Function::Raw, expr.offset)?, self.grid))
            }
            Kind::Subquery(subquery) => self.subquery(subquery),
            other => unreachable!("{other:?} is no range vector"),
        }
    }

    /// Applies a function to the lookback of each step.
    pub fn instant(self, select: &'q Select, function: Function, offset: usize) -> Result<Stream<'q>> {
        self.select(select, self.context.lookback, function, offset)
    }

    fn select(self, select: &'q Select, range: i64, function: Function, offset: usize) -> Result<Stream<'q>> {
        let windows = Windows { ends: self.context.shifted(self.grid, select.shift), range };
        let sliding = Sliding { scope: self, windows, function };
        Ok(Stream::stored(self.context, Source::new(&select.selector, sliding, offset)?))
    }

    /// Applies a function to the range vector at each step.
    pub fn over_time(self, expr: &'q Expr, function: Function) -> Result<Stream<'q>> {
        let expr = expr.without_parens();
        let subquery = match &expr.kind {
            Kind::Range(select, range) => return self.select(select, *range, function, expr.offset),
            Kind::Subquery(subquery) => subquery,
            other => unreachable!("{other:?} is no range vector"),
        };
        let (mut stream, grid) = self.subquery(subquery)?;
        stream.work_each += grid.len + self.grid.len;
        let sliding = Sliding { scope: self, windows: self.windows(subquery), function };
        Ok(stream.then(expr.offset, move |row, scratch| sliding.over_row(grid, row, scratch)))
    }

    fn windows(self, subquery: &Subquery) -> Windows {
        Windows { ends: self.context.shifted(self.grid, subquery.shift), range: subquery.range }
    }

    fn subquery(self, subquery: &'q Subquery) -> Result<(Stream<'q>, Grid)> {
        let grid = self.windows(subquery).subquery_grid(subquery.step.unwrap_or(self.context.subquery_step));
        if grid.len == 0 {
            return Ok((Stream::of(self.context, Rows::new(self.context)), grid));
        }
        // For the row in flight, its times and its windows.
        let mut charge = self.context.account.charge();
        charge.add(grid.len.saturating_mul(8 * size_of::<f64>()))?;
        let mut stream = Self { grid, marks_resets: false, ..self }.vector(&subquery.inner)?;
        if stream.fragmented {
            let mut rows = stream.collect()?;
            join_fragments(&mut rows.rows);
            stream = Stream::of(self.context, rows);
        }
        stream.hold(charge);
        Ok((stream, grid))
    }

    fn negate(self, inner: &'q Expr) -> Result<Stream<'q>> {
        Ok(self.vector(inner)?.then(inner.offset, move |row, _| {
            let mut histograms = std::mem::take(&mut row.column.histograms);
            for (_, histogram) in &mut histograms {
                *histogram = Held::new(histogram.multiplied(-1.0), self.context)?;
            }
            row.column.map_floats(|_, value| -value);
            (row.column.histograms, row.drops_name) = (histograms, true);
            Ok(())
        }))
    }

    fn with_scalar(self, binary: &'q Binary) -> Result<Stream<'q>> {
        let swapped = binary.left.is_scalar;
        let (vector, scalar) =
            if swapped { (&binary.right, &binary.left) } else { (&binary.left, &binary.right) };
        let (stream, scalars) = (self.vector(vector)?, self.scalar(scalar)?);
        let operation = Operation::new(binary, swapped);
        Ok(stream.then(binary.left.offset, move |row, scratch| {
            row.drops_name |= binary.returns_bool || binary.op.is_arithmetic();
            let (column, others) = (&mut row.column, &scalars[..]);
            operation.note_floats(column, &mut scratch.notes);
            let steps = column.floats.steps();
            operation.floats(&mut column.floats.cells, others.get(steps).unwrap_or_default());
            for (step, histogram) in std::mem::take(&mut column.histograms) {
                let (own, other) = (Point::Histogram(histogram), Point::Float(others[step]));
                column.set(step, operation.mixed(own, other, self.context, &mut scratch.notes)?);
            }
            Ok(())
        }))
    }

    /// The steps at which each group has a point.
    pub fn presence(self, stream: Stream<'q>, grouping: &Grouping) -> Result<Groups<Steps>> {
        Groups::of(self.context, stream, 0, &(), &|labels, key| grouping.key(labels, key))
    }
}
