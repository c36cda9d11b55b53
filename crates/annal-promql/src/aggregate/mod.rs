//! The aggregation operators. But for `quantile`, each keeps only some numbers for a group and step.

mod cells;
mod sums;
mod top;

use self::cells::{Cells, Count, Only};
use self::sums::{Plan, Sums};
use crate::column::{ABSENT, Column, Point, Strip, is_present};
use crate::context::Pacer;
use crate::error::Result;
use crate::eval::{Scalars, Scope};
use crate::groups::{Group, Groups, Members};
use crate::labels;
use crate::notes::{Note, Notes};
use crate::relabel::label_name;
use crate::statistics::{Extreme, Fold, Ranked, Variance, quantile_of};
use crate::stream::{Row, Stream};
use crate::syntax::ast::{Aggregate, Expr, Grouping, Kind, Operator};
use crate::syntax::literal::format_float;

/// The rows of an aggregate, and how to group them.
struct Input<'q> {
    scope: Scope<'q>,
    stream: Stream<'q>,
    grouping: Grouping,
    /// Where in the query its notes point.
    offset: usize,
}

impl<'q> Scope<'q> {
    pub fn aggregate(self, aggregate: &'q Aggregate) -> Result<Stream<'q>> {
        let stream = self.vector(&aggregate.inner)?;
        self.aggregate_stream(aggregate, stream)
    }

    #[inline(never)]
    fn aggregate_stream(self, aggregate: &'q Aggregate, stream: Stream<'q>) -> Result<Stream<'q>> {
        // Prometheus's scripts want the two sides of an `or` in one group even if only one drops its name.
        let unites = matches!(&aggregate.inner.without_parens().kind, Kind::Binary(it) if it.op == Operator::Or)
            && !matches!(aggregate.name.as_str(), "topk" | "bottomk");
        let stream = if self.reads_names || unites {
            stream
        } else {
            self.settle_names(stream, aggregate.grouping.wanted())
        };
        let input = Input {
            scope: self,
            stream,
            grouping: aggregate.grouping.clone(),
            offset: aggregate.inner.offset,
        };
        let parameter = || aggregate.parameter.as_ref().expect("the parser checked the arguments");
        let root = |variance: f64| if is_present(variance) { variance.sqrt() } else { ABSENT };
        match aggregate.name.as_str() {
            "sum" => input.sum(false),
            "avg" => input.sum(true),
            "count" => input.count(),
            "group" => input.flattened().fold(|count: Count| if count.0 > 0.0 { 1.0 } else { ABSENT }),
            "min" => input.floats("min").fold(Extreme::<false>::value),
            "max" => input.floats("max").fold(Extreme::<true>::value),
            "stdvar" => input.floats("stdvar").fold(Variance::<f64>::value),
            "stddev" => input.floats("stddev").fold(|variance: Variance<f64>| root(variance.value())),
            "topk" => input.floats("topk").top(self.scalar(parameter())?, true),
            "bottomk" => input.floats("bottomk").top(self.scalar(parameter())?, false),
            "quantile" => input.floats("quantile").quantile(parameter()),
            "count_values" => input.count_values(label_name(parameter(), "label name")?),
            other => unreachable!("{other} was refused as experimental"),
        }
    }

    /// `scalar()`.
    pub fn only_float(self, expr: &'q Expr) -> Result<Scalars> {
        let groups =
            Groups::<Cells<Only>>::of(self.context, self.vector(expr)?, 0, &(), &|_, key| key.clear())?;
        self.scalars(|step| {
            groups.get("").and_then(|cells| cells.0.get(step)).map_or(f64::NAN, |only| only.value())
        })
    }
}

impl<'q> Input<'q> {
    fn then(self, change: impl Fn(&mut Column, &mut Notes) + Send + Sync + 'q) -> Self {
        let stream = self.stream.then(self.offset, move |row, scratch| {
            change(&mut row.column, &mut scratch.notes);
            Ok(())
        });
        Self { stream, ..self }
    }

    fn floats(self, name: &'static str) -> Self {
        self.then(move |column, notes| {
            if !std::mem::take(&mut column.histograms).is_empty() {
                notes.raise(Note::IgnoredInAggregation(name));
            }
        })
    }

    /// For aggregates that ask only whether there is a point.
    fn flattened(self) -> Self {
        self.then(|column, _| column.flatten(|_| 0.0))
    }

    fn groups<G: Group>(self, plan: &G::Plan) -> Result<Groups<G>> {
        Groups::of(self.scope.context, self.stream, self.offset, plan, &|labels, key| {
            self.grouping.key(labels, key)
        })
    }

    /// Makes one row of each group.
    fn reduce<G: Group>(
        self,
        plan: &G::Plan,
        finish: impl Fn(G, &mut Notes) -> Result<Column> + Sync,
    ) -> Result<Stream<'q>> {
        let (context, offset) = (self.scope.context, self.offset);
        let rows = self.groups(plan)?.finish(context, offset, |labels, slot, notes, out| {
            out.push(Row::new(labels, slot.drops_name, finish(slot.group, notes)?))
        })?;
        Ok(Stream::of(context, rows))
    }

    fn fold<F: Fold>(self, result: impl Fn(F) -> f64 + Sync) -> Result<Stream<'q>> {
        self.reduce(&(), |cells: Cells<F>, _| Ok(cells.0.map(|&fold| result(fold)).into()))
    }

    fn sum(self, as_mean: bool) -> Result<Stream<'q>> {
        let plan = Plan { context: self.scope.context, as_mean };
        self.reduce(&plan, |sums: Sums<'q>, notes| sums.finish(&plan, notes))
    }

    fn count(self) -> Result<Stream<'q>> {
        self.flattened().fold(Count::value)
    }

    fn quantile(self, parameter: &'q Expr) -> Result<Stream<'q>> {
        let (context, quantiles) = (self.scope.context, self.scope.scalar(parameter)?);
        for note in Note::invalid_quantiles(&quantiles) {
            context.notebook.write(&note, "", parameter.offset);
        }
        self.reduce(&(), |Members { rows, .. }, _| {
            let (mut results, mut values, mut pacer) = (Strip::default(), Vec::new(), Pacer::default());
            for row in &rows {
                results.cover(row.column.floats.steps(), ABSENT);
            }
            for (step, result) in results.iter_mut() {
                pacer.worked(rows.len(), context)?;
                values.clear();
                values.extend(rows.iter().filter_map(|row| row.column.float(step)).map(Ranked::new));
                if !values.is_empty() {
                    *result = quantile_of(quantiles[step], &mut values);
                }
            }
            Ok(results.into())
        })
    }

    /// Cuts each row where its value changes, labels the pieces with their values, and counts them.
    fn count_values(mut self, label: &'q str) -> Result<Stream<'q>> {
        if self.grouping.keeps {
            self.grouping.names.push(label.to_owned());
        }
        let context = self.scope.context;
        let stream = self.stream.then(0, move |row, scratch| {
            let mut charge = context.account.charge();
            let drops_name = row.drops_name && !labels::is_identity(label);
            let mut cut = |first: usize, len: usize, point: Point| {
                let text = match point {
                    Point::Float(value) => format_float(value),
                    Point::Histogram(histogram) => context.check().map(|()| histogram.to_string())?,
                };
                let mut piece = Row::new(String::new(), drops_name, Strip { first, cells: vec![1.0; len] });
                labels::with(&row.labels, label, &text, &mut piece.labels);
                charge.add(piece.bytes()).map(|()| scratch.offshoots.push(piece))
            };
            let mut step = row.column.floats.first;
            for same in row.column.floats.cells.chunk_by(|a, b| a.to_bits() == b.to_bits()) {
                if is_present(same[0]) {
                    cut(step, same.len(), Point::Float(same[0]))?;
                }
                step += same.len();
            }
            row.column.histograms.drain(..).try_for_each(|(step, it)| cut(step, 1, Point::Histogram(it)))?;
            row.column.clear();
            Ok(())
        });
        Self { stream, ..self }.count()
    }
}
