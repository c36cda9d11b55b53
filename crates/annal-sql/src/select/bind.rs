//! Gives terms their types, and turns them into formulas over the series or aggregates that they need.

use std::sync::Arc;

use annal_model::{Kind, TimeRange, Value};
use indexmap::{IndexMap, IndexSet};

use super::expand::{Term, TermOp};
use super::formula::{Formula, compare};
use crate::context::Context;
use crate::error::{Code, Result};
use crate::literal::Literal;
use crate::series::Series;
use crate::syntax::{Function, Operator};
use crate::types::DataType;

/// An aggregate: the index of its group, and its function.
pub(super) type Aggregate = (usize, Function);

pub(super) struct Binder {
    range: TimeRange,
    /// By path, with their types once those are needed: finding one may take a read.
    series: IndexMap<String, (Arc<Series>, Option<Option<DataType>>)>,
    /// What is aggregated together, by its members' names.
    groups: IndexMap<Vec<String>, Vec<Formula>>,
    results: IndexSet<Aggregate>,
}

impl Binder {
    pub fn new(range: TimeRange) -> Self {
        Self { range, series: IndexMap::new(), groups: IndexMap::new(), results: IndexSet::new() }
    }

    /// The inputs of formulas over series, the groups, and the inputs of formulas over aggregates.
    pub fn finish(self) -> (Vec<Arc<Series>>, Vec<Vec<Formula>>, Vec<Aggregate>) {
        let series = self.series.into_values().map(|(series, _)| series).collect();
        (series, self.groups.into_values().collect(), self.results.into_iter().collect())
    }

    pub fn column(&mut self, cx: &mut Context<'_>, term: &Term) -> Result<(Formula, Option<DataType>)> {
        self.bind(cx, term, None)
    }

    pub fn condition(&mut self, cx: &mut Context<'_>, term: &Term) -> Result<Formula> {
        self.demand(cx, term, "true or false", |it| it == DataType::Boolean).map(|bound| bound.0)
    }

    fn demand(
        &mut self,
        cx: &mut Context<'_>,
        term: &Term,
        wanted: &str,
        passes: impl Fn(DataType) -> bool,
    ) -> Result<(Formula, Option<DataType>)> {
        match self.bind(cx, term, None)? {
            (_, Some(found)) if !passes(found) => Err(mistyped(term, found, wanted)),
            bound => Ok(bound),
        }
    }

    fn input(&mut self, series: &Arc<Series>) -> usize {
        let entry = self.series.entry(series.path.as_str().to_owned());
        let index = entry.index();
        entry.or_insert_with(|| (series.clone(), None));
        index
    }

    /// A literal is read as `beside`, if it can be. A null has no type, nor has a series with no value.
    fn bind(
        &mut self,
        cx: &mut Context<'_>,
        term: &Term,
        beside: Option<DataType>,
    ) -> Result<(Formula, Option<DataType>)> {
        cx.hold(size_of::<Formula>())?;
        match &term.op {
            TermOp::Series(series) => {
                let index = self.input(series);
                if self.series[index].1.is_none() {
                    self.series[index].1 = Some(cx.data_type(series, self.range)?);
                }
                Ok((Formula::Input(index), self.series[index].1.flatten()))
            }
            TermOp::Literal(literal) => {
                // Compared as text, 12 would come before 9.
                let beside =
                    beside.filter(|it| it.kind() != Kind::Text || !matches!(literal, Literal::Bare(_)));
                let number = literal.unquoted();
                let read = |data_type| {
                    Some((data_type, literal.value(data_type).or_else(|| number.value(data_type))?))
                };
                let own = || read(literal.inferred_type()).expect("a literal reads as its own type");
                Ok(match beside.and_then(read).unwrap_or_else(own) {
                    (_, Value::Absent) => (Formula::NULL, None),
                    (data_type, value) => (Formula::Constant(value), Some(data_type)),
                })
            }
            TermOp::Aggregate { function, .. } => self.aggregate(cx, term, *function),
            TermOp::Apply(operator) => self.apply(cx, term, operator),
        }
    }

    fn aggregate(
        &mut self,
        cx: &mut Context<'_>,
        term: &Term,
        function: Function,
    ) -> Result<(Formula, Option<DataType>)> {
        let fixed = match function {
            Function::Count | Function::MinTime | Function::MaxTime => Some(DataType::Int64),
            Function::Sum | Function::Avg | Function::Stddev | Function::Variance => Some(DataType::Double),
            _ => None,
        };
        let (mut members, mut common) = (Vec::new(), None);
        for member in &term.args {
            let (formula, data_type) = match (&member.op, fixed) {
                (TermOp::Series(series), Some(_)) => (Formula::Input(self.input(series)), None),
                _ => self.bind(cx, member, None)?,
            };
            members.push(formula);
            common = common.into_iter().chain(data_type).reduce(DataType::joined);
        }
        if common == Some(DataType::String) && matches!(function, Function::MinValue | Function::MaxValue) {
            return Err(Code::Unsupported.at(term.at, "the least or greatest STRING is not supported"));
        }
        let names: Vec<_> = term.args.iter().map(|member| member.name(false)).collect();
        cx.hold(names.iter().map(|name| size_of::<Formula>() + 2 * name.len()).sum())?;
        let group = self.groups.insert_full(names, members).0;
        Ok((Formula::Input(self.results.insert_full((group, function)).0), fixed.or(common)))
    }

    fn apply(
        &mut self,
        cx: &mut Context<'_>,
        term: &Term,
        operator: &Operator,
    ) -> Result<(Formula, Option<DataType>)> {
        let mut each = |wanted, passes: fn(DataType) -> bool| -> Result<(Vec<_>, Vec<_>)> {
            term.args.iter().map(|arg| self.demand(cx, arg, wanted, passes)).collect()
        };
        let (args, data_type) = match operator {
            Operator::Time => (vec![], DataType::Int64),
            Operator::Negate => {
                let (args, types) = each("a number", DataType::is_number)?;
                return Ok((Formula::Apply(operator.clone(), args), types[0]));
            }
            Operator::Arithmetic(_) => (each("a number", DataType::is_number)?.0, DataType::Double),
            Operator::Not | Operator::And | Operator::Or => {
                (each("true or false", |it| it == DataType::Boolean)?.0, DataType::Boolean)
            }
            Operator::IsNull => (each("", |_| true)?.0, DataType::Boolean),
            Operator::Matches(_) => (each("text", |it| it.kind() == Kind::Text)?.0, DataType::Boolean),
            Operator::Cast(to) => {
                let (mut args, types) = each("", |_| true)?;
                let from = types[0].unwrap_or_default();
                return Ok((Formula::Cast(Box::new(args.remove(0)), from, *to), Some(*to)));
            }
            Operator::Compare(_) | Operator::Between => (self.comparands(cx, term)?, DataType::Boolean),
            Operator::In => {
                let mut args = self.comparands(cx, term)?.into_iter();
                let subject = Box::new(args.next().expect("IN has a subject"));
                let constant = |arg| if let Formula::Constant(value) = arg { Some(value) } else { None };
                let mut values: Vec<_> =
                    args.filter_map(constant).filter(|it| compare(it, it).is_some()).collect();
                values.sort_by(|a, b| compare(a, b).expect("they are of one sort, and none is NaN"));
                return Ok((Formula::In(subject, values), Some(DataType::Boolean)));
            }
        };
        Ok((Formula::Apply(operator.clone(), args), Some(data_type)))
    }

    /// Binds arguments that are compared. Literals take the type of the first other one, so that 2.1 equals the
    /// FLOAT that it was stored as.
    fn comparands(&mut self, cx: &mut Context<'_>, term: &Term) -> Result<Vec<Formula>> {
        let lead = term.args.iter().position(|arg| !matches!(arg.op, TermOp::Literal(_))).unwrap_or(0);
        let (lead_formula, mut common) = self.bind(cx, &term.args[lead], None)?;
        let mut formulas = Vec::new();
        for (_, arg) in term.args.iter().enumerate().filter(|(index, _)| *index != lead) {
            let (formula, found) = self.bind(cx, arg, common)?;
            match (common, found) {
                (Some(a), Some(b)) if a.kind() != b.kind() && !(a.is_number() && b.is_number()) => {
                    let is_time = matches!(term.args[lead].op, TermOp::Apply(Operator::Time));
                    let wanted = if is_time { "a time, which has no quotes," } else { a.name() };
                    return Err(mistyped(arg, b, wanted));
                }
                _ => common = common.or(found),
            }
            formulas.push(formula);
        }
        formulas.insert(lead, lead_formula);
        Ok(formulas)
    }
}

fn mistyped(term: &Term, found: DataType, wanted: &str) -> crate::Error {
    let name = annal_wire::refusals::abridged(term.name(false));
    Code::Semantic.at(term.at, format!("{name} is {found}, but {wanted} is needed here"))
}
