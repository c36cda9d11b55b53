//! From expressions with wildcards to terms of single series, and their names.
//!
//! As in IoTDB, an expression gives a column for each combination of the series that its paths match, and a
//! condition must hold for every combination.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use annal_model::{PathPattern, Step, TreePath};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::context::Context;
use crate::error::{Code, Result};
use crate::literal::Literal;
use crate::series::{self, Series};
use crate::syntax::{Arithmetic, Expr, Function, Op, Operator, Select};

const SERIES_BYTES: usize = size_of::<Series>() + 64;

pub(super) struct Term {
    pub at: usize,
    pub op: TermOp,
    pub args: Vec<Rc<Term>>,
}

#[derive(Clone)]
pub(super) enum TermOp {
    Series(Arc<Series>),
    Literal(Literal<'static>),
    /// Over the values of all its arguments, of which only a level's group has several.
    Aggregate {
        function: Function,
        spelling: Arc<str>,
        group: Option<String>,
    },
    Apply(Operator),
}

/// The series that each path of a statement matches.
#[derive(Default)]
pub(super) struct Matches(HashMap<(bool, Vec<Step>), Vec<Arc<Series>>>);

impl Matches {
    pub fn find(cx: &mut Context<'_>, select: &Select) -> Result<Self> {
        // The first n columns come of the first n series of each path, unless all are grouped or counted.
        let has_alias = select.items.iter().any(|item| item.alias.is_some());
        let needs_all = has_alias || select.levels.is_some() || select.by_device.is_some();
        let wanted = if needs_all { usize::MAX } else { select.columns.end() };
        let items = select.items.iter().map(|item| (&item.expr, wanted));
        // These are taken first, so that a path that they share with a column is matched in full.
        let conditions = select.filter.iter().chain(&select.having).map(|expr| (expr, usize::MAX));
        let (mut matches, mut waiting) = (Self::default(), Vec::from_iter(items.chain(conditions)));
        while let Some((expr, wanted)) = waiting.pop() {
            waiting.extend(expr.args.iter().map(|arg| (arg, wanted)));
            let Op::Path { is_full, steps } = &expr.op else { continue };
            if select.by_device.is_some() && steps.len() > 1 {
                return Err(
                    Code::Semantic.at(expr.at, "with ALIGN BY DEVICE, a path here is one measurement")
                );
            }
            if let Entry::Vacant(entry) = matches.0.entry((*is_full, steps.clone())) {
                let root = [PathPattern::from(&TreePath::root())];
                entry.insert(matching(cx, if *is_full { &root } else { &select.from }, steps, wanted)?);
            }
        }
        Ok(matches)
    }

    pub fn of(&self, is_full: bool, steps: &[Step]) -> &[Arc<Series>] {
        self.0.get(&(is_full, steps.to_vec())).map_or(&[], Vec::as_slice)
    }

    pub fn by_device(self) -> BTreeMap<TreePath, Self> {
        let mut devices = BTreeMap::<_, Self>::new();
        for (key, all) in self.0 {
            for series in all {
                devices.entry(series.device()).or_default().0.entry(key.clone()).or_default().push(series);
            }
        }
        devices
    }
}

fn matching(
    cx: &mut Context<'_>,
    prefixes: &[PathPattern],
    suffix: &[Step],
    wanted: usize,
) -> Result<Vec<Arc<Series>>> {
    let (mut all, mut seen) = (Vec::new(), HashSet::default());
    for prefix in prefixes {
        cx.call.check()?;
        let pattern = prefix.steps().iter().chain(suffix).cloned().collect();
        for series in series::by_path_or_alias(cx.call.store, &pattern, wanted)? {
            if prefixes.len() == 1 || seen.insert(series.path.clone()) {
                cx.hold(SERIES_BYTES + series.path.as_str().len())?;
                all.push(Arc::new(series));
            }
        }
    }
    Ok(all)
}

#[derive(Clone, Copy)]
pub(super) struct Expander<'a> {
    matches: &'a Matches,
    levels: Option<&'a [usize]>,
    /// Whether a path that matches nothing is a null, instead of giving no term.
    is_condition: bool,
}

impl<'a> Expander<'a> {
    pub fn new(select: &'a Select, matches: &'a Matches) -> Self {
        Self { matches, levels: select.levels.as_ref().map(|levels| &levels.1[..]), is_condition: false }
    }

    pub fn condition(self, cx: &mut Context<'_>, expr: &Expr) -> Result<Rc<Term>> {
        let (operator, args) = match &expr.op {
            // This is the same as every combination, and as long as the terms' sum instead of their product.
            Op::Apply(operator @ (Operator::And | Operator::Or)) => (
                operator.clone(),
                expr.args.iter().map(|arg| self.condition(cx, arg)).collect::<Result<_>>()?,
            ),
            _ => (Operator::And, Self { is_condition: true, ..self }.expand(cx, expr)?),
        };
        match (&operator, &args[..]) {
            (_, [only]) => Ok(only.clone()),
            _ => term(cx, expr.at, TermOp::Apply(operator), args),
        }
    }

    pub fn expand(self, cx: &mut Context<'_>, expr: &Expr) -> Result<Vec<Rc<Term>>> {
        let terms = match &expr.op {
            Op::Path { is_full, steps } => (self.matches.of(*is_full, steps).iter())
                .map(|series| term(cx, expr.at, TermOp::Series(series.clone()), vec![]))
                .collect::<Result<_>>()?,
            Op::Literal(literal) => vec![term(cx, expr.at, TermOp::Literal(literal.clone()), vec![])?],
            Op::Apply(operator) => self.combinations(cx, expr, TermOp::Apply(operator.clone()))?,
            Op::Aggregate(function, spelling) => self.aggregates(cx, expr, *function, spelling)?,
        };
        if terms.is_empty() && self.is_condition {
            return Ok(vec![term(cx, expr.at, TermOp::Literal(Literal::Null), vec![])?]);
        }
        Ok(terms)
    }

    fn combinations(self, cx: &mut Context<'_>, expr: &Expr, op: TermOp) -> Result<Vec<Rc<Term>>> {
        let choices = expr.args.iter().map(|arg| self.expand(cx, arg)).collect::<Result<Vec<_>>>()?;
        let count = choices.iter().map(Vec::len).fold(1, usize::saturating_mul);
        cx.hold(count.saturating_mul(size_of::<Rc<Term>>()))?;
        let combination = |mut number: usize| {
            let pick = |terms: &Vec<Rc<Term>>| {
                let picked = terms[number % terms.len()].clone();
                number /= terms.len();
                picked
            };
            let mut args: Vec<_> = choices.iter().rev().map(pick).collect();
            args.reverse();
            term(cx, expr.at, op.clone(), args)
        };
        (0..count).map(combination).collect()
    }

    fn aggregates(
        self,
        cx: &mut Context<'_>,
        expr: &Expr,
        function: Function,
        spelling: &Arc<str>,
    ) -> Result<Vec<Rc<Term>>> {
        let (argument, inner) = (&expr.args[0], Self { is_condition: false, ..self });
        let op = |group| TermOp::Aggregate { function, spelling: spelling.clone(), group };
        if let Some(nested) = argument.find_aggregate() {
            return Err(Code::Semantic.at(nested.at, "an aggregate cannot be inside another"));
        }
        if matches!(argument.op, Op::Apply(Operator::Time)) {
            return Err(Code::Unsupported.at(
                argument.at,
                "an aggregate of time is not supported; take count, min_time or max_time of a series",
            ));
        }
        let Some(levels) = self.levels else { return inner.combinations(cx, expr, op(None)) };
        let Op::Path { is_full, steps } = &argument.op else {
            return Err(Code::Unsupported.at(argument.at, "GROUP BY LEVEL of an expression is not supported"));
        };
        let is_count_of_all =
            function == Function::Count && matches!(steps.last(), Some(Step::Any | Step::Many));
        let mut groups = IndexMap::<String, Vec<_>>::new();
        for series in self.matches.of(*is_full, steps) {
            let depth = series.path.depth();
            let is_kept = |level| levels.contains(&level) || (level == depth && !is_count_of_all);
            let steps = PathPattern::from(&series.path).steps().to_vec();
            let kept = (1..).zip(steps).map(|(level, step)| if is_kept(level) { step } else { Step::Any });
            let member = term(cx, argument.at, TermOp::Series(series.clone()), vec![])?;
            groups.entry(kept.collect::<PathPattern>().to_string()).or_default().push(member);
        }
        groups.into_iter().map(|(name, members)| term(cx, expr.at, op(Some(name)), members)).collect()
    }
}

fn term(cx: &mut Context<'_>, at: usize, op: TermOp, args: Vec<Rc<Term>>) -> Result<Rc<Term>> {
    cx.hold(size_of::<Term>() + size_of_val(&args[..]))?;
    Ok(Rc::new(Term { at, op, args }))
}

impl Term {
    /// IoTDB's name for its column. `is_short` leaves the devices out.
    pub fn name(&self, is_short: bool) -> String {
        let mut name = String::new();
        self.write(&mut name, is_short, 0);
        name
    }

    /// Brackets it if it binds less tightly than `context`.
    fn write(&self, out: &mut String, is_short: bool, context: u8) {
        let tightness = self.tightness();
        let put_all = |out: &mut String, args: &[Rc<Term>], between: &str| {
            for (index, arg) in args.iter().enumerate() {
                out.push_str(if index > 0 { between } else { "" });
                arg.write(
                    out,
                    is_short,
                    if tightness == u8::MAX { 0 } else { tightness + u8::from(index > 0) },
                );
            }
        };
        let (before, between, after) = match &self.op {
            TermOp::Series(it) if is_short => return out.push_str(series::last_node(&it.path)),
            TermOp::Series(it) => return out.push_str(it.path.as_str()),
            TermOp::Literal(literal) => return out.push_str(&literal.to_string()),
            TermOp::Aggregate { spelling, group: Some(group), .. } => {
                return out.push_str(&format!("{spelling}({group})"));
            }
            TermOp::Aggregate { spelling, .. } => (format!("{spelling}("), String::new(), ")".to_owned()),
            TermOp::Apply(operator) => spelling(operator),
        };
        out.push_str(if tightness < context { "(" } else { "" });
        out.push_str(&before);
        match self.op {
            TermOp::Apply(Operator::Between | Operator::In) => {
                put_all(out, &self.args[..1], "");
                let is_list = matches!(self.op, TermOp::Apply(Operator::In));
                out.push_str(if is_list { " IN (" } else { " BETWEEN " });
                put_all(out, &self.args[1..], &between);
            }
            _ => put_all(out, &self.args, &between),
        }
        out.push_str(&after);
        out.push_str(if tightness < context { ")" } else { "" });
    }

    fn tightness(&self) -> u8 {
        match self.op {
            TermOp::Apply(Operator::Or) => 1,
            TermOp::Apply(Operator::And) => 2,
            TermOp::Apply(Operator::Arithmetic(Arithmetic::Add | Arithmetic::Subtract)) => 4,
            TermOp::Apply(Operator::Arithmetic(_)) => 5,
            TermOp::Apply(Operator::Negate | Operator::Not) => 6,
            TermOp::Apply(Operator::Time | Operator::Cast(_)) => u8::MAX,
            TermOp::Apply(_) => 3,
            _ => u8::MAX,
        }
    }
}

/// What stands before, between and after an operator's arguments.
fn spelling(operator: &Operator) -> (String, String, String) {
    let (before, between, after) = match operator {
        Operator::Time => ("Time", String::new(), String::new()),
        Operator::Negate => ("-", String::new(), String::new()),
        Operator::Not => ("!", String::new(), String::new()),
        Operator::Arithmetic(arithmetic) => {
            ("", format!(" {} ", char::from(*arithmetic as u8)), String::new())
        }
        Operator::Compare(comparison) => ("", format!(" {} ", comparison.symbol()), String::new()),
        Operator::And => ("", " & ".to_owned(), String::new()),
        Operator::Or => ("", " | ".to_owned(), String::new()),
        Operator::IsNull => ("", String::new(), " IS NULL".to_owned()),
        Operator::Between => ("", " AND ".to_owned(), String::new()),
        Operator::In => ("", ",".to_owned(), ")".to_owned()),
        Operator::Matches(pattern) => ("", String::new(), format!(" {}", pattern.1)),
        Operator::Cast(data_type) => ("CAST(", String::new(), format!(" AS {data_type})")),
    };
    (before.to_owned(), between, after)
}
