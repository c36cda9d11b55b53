//! Plans a `SELECT`.
//!
//! Paths are matched, wildcards [expanded](expand) into columns, and each [bound](bind) to a [formula]. Rows then flow
//! from a [join] of series or an [aggregation](aggregate) through a [projection](project) and a [fill].

mod aggregate;
mod bind;
mod devices;
mod expand;
mod fill;
mod formula;
mod join;
mod last;
mod project;
mod time_filter;
mod windows;

use std::rc::Rc;

use jiff::tz::TimeZone;

use self::aggregate::Aggregation;
use self::bind::Binder;
use self::expand::{Expander, Matches, Term};
use self::formula::Formula;
use self::join::Join;
use self::project::{Input, Projection};
pub(crate) use self::time_filter::TimeFilter;
use self::windows::Windows;
use crate::call::Call;
use crate::context::Context;
use crate::error::{Code, Result};
use crate::rows::{Heading, Plan, Rows, Shape};
use crate::syntax::{Expr, Field, Op, Operator, Select};
use crate::types::DataType;

const MAX_COLUMNS: usize = 100_000;

/// What is the same for every device of a query.
struct Query<'a> {
    select: &'a Select,
    zone: &'a TimeZone,
    time: TimeFilter,
    /// The conditions of `WHERE` that `time` does not settle.
    conditions: Vec<&'a Expr>,
    /// If it aggregates.
    windows: Option<Windows>,
    is_descending: bool,
}

/// A column of the result, before it has a type.
struct Output {
    /// Which item of the `SELECT` it comes from.
    item: usize,
    name: String,
    term: Rc<Term>,
}

/// `within` limits the times beside the statement's own `WHERE`.
pub(crate) fn plan(call: &Call<'_>, select: &Select, within: TimeFilter, zone: &TimeZone) -> Result<Rows> {
    Rows::plan(call, |cx| {
        if select.is_last {
            return last::plan(cx, select, within);
        }
        let query = Query::new(select, within, zone)?;
        let matches = Matches::find(cx, select)?;
        if select.by_device.is_some() {
            return devices::plan(cx, &query, matches);
        }
        let outputs: Vec<_> = select.columns.of(query.outputs(cx, &matches)?).collect();
        let terms: Vec<_> = outputs.iter().map(|output| Some(&*output.term)).collect();
        let (projection, types) = query.projection(cx, &matches, &terms, 1)?;
        let types: Vec<_> = types.into_iter().map(Option::unwrap_or_default).collect();
        cx.hold(projection.memory_bytes())?;
        let source = fill::apply(projection, &query, &types);
        let headings =
            outputs.into_iter().zip(types).map(|(it, data_type)| Heading { name: it.name, data_type });
        Ok(Plan { headings: headings.collect(), shape: query.shape(), source, slice: select.rows })
    })
}

impl<'a> Query<'a> {
    fn new(select: &'a Select, within: TimeFilter, zone: &'a TimeZone) -> Result<Self> {
        let aggregates = select.items.iter().any(|item| item.expr.find_aggregate().is_some());
        check_clauses(select, aggregates)?;
        let (time, conditions) = within.split(select.filter.as_ref());
        let windows = aggregates.then(|| Windows::new(select.windows, time, zone)).transpose()?;
        let is_descending = select.order.iter().any(|key| key.field == Field::Time && key.is_descending);
        Ok(Self { select, zone, time, conditions, windows, is_descending })
    }

    fn shape(&self) -> Shape {
        if self.windows.is_some() && self.select.windows.is_none() { Shape::Totals } else { Shape::Timed }
    }

    /// Whether no condition drops a row of the join or of the aggregation.
    fn keeps_every_row(&self) -> bool {
        self.select.having.is_none() && (self.conditions.is_empty() || self.windows.is_some())
    }

    fn outputs(&self, cx: &mut Context<'_>, matches: &Matches) -> Result<Vec<Output>> {
        let (expander, mut outputs) = (Expander::new(self.select, matches), Vec::new());
        for (index, item) in self.select.items.iter().enumerate() {
            let terms = expander.expand(cx, &item.expr)?;
            if let (Some(alias), 2..) = (&item.alias, terms.len()) {
                let cause = format!("the alias {alias} would name {} columns, but can name one", terms.len());
                return Err(Code::Semantic.at(item.expr.at, cause));
            }
            for term in terms {
                let name = item.alias.clone().unwrap_or_else(|| term.name(self.select.by_device.is_some()));
                cx.hold(size_of::<Output>() + name.len())?;
                outputs.push(Output { item: index, name, term });
            }
        }
        Ok(outputs)
    }

    /// The rows of `terms`, of which a missing one is null, and their types. `rivals` projections share the memory.
    fn projection(
        &self,
        cx: &mut Context<'_>,
        matches: &Matches,
        terms: &[Option<&Term>],
        rivals: usize,
    ) -> Result<(Projection, Vec<Option<DataType>>)> {
        if terms.len() > MAX_COLUMNS {
            let cause = format!("{} columns are over the limit of {MAX_COLUMNS}; use SLIMIT", terms.len());
            return Err(Code::OverLimit.because(cause));
        }
        let expander = Expander::new(self.select, matches);
        let mut binder = Binder::new(self.windows.as_ref().map_or(self.time, Windows::covered).range());
        cx.hold(terms.len() * size_of::<Formula>())?;
        let null = || Ok((Formula::NULL, None));
        let bound = terms.iter().map(|term| term.map_or_else(null, |term| binder.column(cx, term)));
        let (outputs, types): (Vec<_>, Vec<_>) = bound.collect::<Result<_>>()?;
        let mut bind_all = |conditions: &[&Expr]| -> Result<Vec<Formula>> {
            let mut formulas = Vec::new();
            for condition in conditions {
                let term = expander.condition(cx, condition)?;
                formulas.push(binder.condition(cx, &term)?);
            }
            Ok(formulas)
        };
        let (filter, having) = (bind_all(&self.conditions)?, bind_all(&Vec::from_iter(&self.select.having))?);

        let wanted_rows = if self.keeps_every_row() { self.select.rows.end().max(1) } else { usize::MAX };
        let sizes = Sizes {
            memory_bytes: cx.call.memory_bytes,
            threads: cx.call.threads,
            rivals,
            outputs: outputs.len(),
            wanted_rows,
        };
        let (series, groups, results) = binder.finish();
        let projection = match &self.windows {
            None => {
                let join = Join::new(series, self.time.range(), self.is_descending, sizes);
                Projection::new(Input::Joined(join), filter, outputs)
            }
            Some(windows) => {
                let plan = aggregate::Plan { windows: windows.clone(), series, filter, groups, results };
                let aggregation = Aggregation::new(plan, self.is_descending, sizes);
                Projection::new(Input::Aggregated(aggregation), having, outputs)
            }
        };
        Ok((projection, types))
    }
}

/// What decides how many rows a step works on at a time.
#[derive(Clone, Copy)]
struct Sizes {
    memory_bytes: usize,
    threads: usize,
    rivals: usize,
    outputs: usize,
    wanted_rows: usize,
}

impl Sizes {
    /// How many rows of this size fit in `most_bytes`, or in a small share of the memory.
    fn rows(self, row_bytes: usize, most_bytes: usize, [least, most]: [usize; 2]) -> usize {
        let bytes = most_bytes.min(self.memory_bytes / 16) / self.rivals;
        (bytes / row_bytes.max(1)).clamp(least, most)
    }
}

fn check_clauses(select: &Select, aggregates: bool) -> Result<()> {
    let refuse = |at: Option<usize>, cause: &str| at.map_or(Ok(()), |at| Err(Code::Semantic.at(at, cause)));
    let is_raw = |op: &Op| matches!(op, Op::Path { .. } | Op::Apply(Operator::Time));
    let items = || select.items.iter().map(|item| &item.expr);
    let constant = items().find(|expr| expr.find(&is_raw).is_none() && expr.find_aggregate().is_none());
    refuse(constant.map(|expr| expr.at), "a column needs a series")?;
    let in_filter = select.filter.as_ref().and_then(Expr::find_aggregate);
    refuse(in_filter.map(|expr| expr.at), "an aggregate belongs in HAVING, not in WHERE")?;
    let levels = select.levels.as_ref().map(|levels| levels.0);
    if aggregates {
        let raw = items().chain(&select.having).find_map(|expr| expr.find(&is_raw));
        refuse(raw.map(|expr| expr.at), "raw values and aggregates cannot be mixed")?;
    } else {
        refuse(select.windows.map(|windows| windows.at).or(levels), "GROUP BY needs an aggregate")?;
        refuse(select.having.as_ref().map(|expr| expr.at), "HAVING needs an aggregate in SELECT")?;
    }
    refuse(select.by_device.and(levels), "GROUP BY LEVEL cannot be aligned by device")?;
    let is_sortable = |field| field == Field::Time || field == Field::Device && select.by_device.is_some();
    let unsortable = select.order.iter().find(|key| !is_sortable(key.field));
    unsortable.map_or(Ok(()), |key| {
        Err(Code::Unsupported
            .at(key.at, "ORDER BY is supported only of TIME, and with ALIGN BY DEVICE, of DEVICE"))
    })
}
