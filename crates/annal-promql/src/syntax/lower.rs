//! Joins the parsed outline of a query with the literals that were kept out of it.

use std::time::{Duration, UNIX_EPOCH};

use annal_model::{METRIC_NAME, Matcher, Selector};
use promql_parser::parser::value::ValueType;
use promql_parser::parser::{self as parsed, AtModifier, LabelModifier, Offset, VectorMatchCardinality};

use super::ast::{Aggregate, At, Binary, Cardinality, Expr, Grouping, Kind, Number, Select, Shift, Subquery};
use super::literal::{MAX_DURATION_MILLIS, TOO_LONG};
use super::outline::Outline;
use crate::error::{Error, Result};
use crate::grid::MAX_TIME;

pub fn parse(query: &str) -> Result<Expr> {
    let mut outline = Outline::of(query)?;
    let tree = parsed::parse(&outline.text).map_err(|message| {
        let fails = |part: &str| parsed::parse(part).is_err_and(|other| other == message);
        let culprit = outline.enclosed.iter().find(|(part, _)| fails(&outline.text[part.clone()]));
        Error::syntax(query, culprit.map_or(0, |culprit| culprit.1), reword(&message))
    })?;
    outline.operands.reverse();
    outline.operators.reverse();
    Lowering { query, outline }.expr(&tree)
}

/// Names types as Prometheus's documentation does.
fn reword(message: &str) -> String {
    let mut message = message.replace('\'', "\"").replace("invalid promql query", "invalid expression");
    for before in ["type", "got", "got:", "on", "between"] {
        message = message.replace(&format!("{before} vector"), &format!("{before} instant vector"));
        message = message.replace(&format!("{before} matrix"), &format!("{before} range vector"));
    }
    message
}

struct Lowering<'a> {
    query: &'a str,
    /// Its operands and operators are reversed, and are popped as the tree is walked from left to right.
    outline: Outline,
}

fn index(placeholder: &str) -> usize {
    placeholder.parse().expect("the outline has only numbers for texts")
}

impl Lowering<'_> {
    fn expr(&mut self, tree: &parsed::Expr) -> Result<Expr> {
        use parsed::Expr::*;
        let offset = *self.outline.operands.last().expect("an expression starts with an operand");
        if !matches!(tree, Binary(_) | Unary(_) | Subquery(_)) {
            self.outline.operands.pop();
        }
        let kind = match tree {
            NumberLiteral(literal) => Ok(Kind::Number(self.number(literal.val).0)),
            StringLiteral(text) => {
                Ok(Kind::Text(std::mem::take(&mut self.outline.strings[index(&text.val)])))
            }
            VectorSelector(selector) => self.select(selector, offset).map(Kind::Instant),
            MatrixSelector(range) => self.range(range, offset),
            Subquery(subquery) => self.subquery(subquery),
            Paren(paren) => self.expr(&paren.expr).map(Box::new).map(Kind::Paren),
            Unary(unary) => self.expr(&unary.expr).map(Box::new).map(Kind::Negate),
            Binary(binary) => self.binary(binary),
            Aggregate(aggregate) => self.aggregate(aggregate, offset),
            Call(call) => self.call(call, offset),
            Extension(_) => unreachable!("the parser makes no extensions"),
        }?;
        let is_scalar = match &kind {
            Kind::Paren(inner) | Kind::Negate(inner) => inner.is_scalar,
            Kind::Binary(binary) => binary.left.is_scalar && binary.right.is_scalar,
            _ => tree.value_type() == ValueType::Scalar,
        };
        Ok(Expr { kind, offset, is_scalar })
    }

    fn number(&self, placeholder: f64) -> (Number, usize) {
        let (number, offset) = self.outline.numbers[placeholder.abs() as usize - 1];
        (Number { value: if placeholder < 0.0 { -number.value } else { number.value }, ..number }, offset)
    }

    fn duration(&self, placeholder: Duration, least: i64) -> Result<i64> {
        let (number, offset) = self.number(placeholder.as_secs_f64());
        let millis = (number.value * 1000.0).round();
        if millis.is_nan() || millis > MAX_DURATION_MILLIS as f64 {
            Err(Error::syntax(self.query, offset, TOO_LONG))
        } else if millis < least as f64 {
            Err(Error::syntax(self.query, offset, "duration must be greater than 0"))
        } else {
            Ok(millis as i64)
        }
    }

    fn shift(&self, at: &Option<AtModifier>, offset: &Option<Offset>) -> Result<Shift> {
        let at = match at {
            None => None,
            Some(AtModifier::Start) => Some(At::Start),
            Some(AtModifier::End) => Some(At::End),
            Some(AtModifier::At(time)) => {
                let since = time.duration_since(UNIX_EPOCH);
                let placeholder = since.map_or_else(|it| -it.duration().as_secs_f64(), |it| it.as_secs_f64());
                let (number, offset) = self.number(placeholder);
                let millis = (number.value * 1000.0).round();
                if millis.is_nan() || millis.abs() > MAX_TIME as f64 {
                    return Err(Error::syntax(self.query, offset, "timestamp out of bounds for @ modifier"));
                }
                Some(At::Time(millis as i64))
            }
        };
        let offset = match offset {
            None => 0,
            Some(Offset::Pos(placeholder)) => self.duration(*placeholder, 0)?,
            Some(Offset::Neg(placeholder)) => -self.duration(*placeholder, 0)?,
        };
        Ok(Shift { at, offset })
    }

    fn select(&mut self, tree: &parsed::VectorSelector, offset: usize) -> Result<Box<Select>> {
        let braces = tree.matchers.matchers.first().map(|it| &mut self.outline.braces[index(&it.value)]);
        let mut matchers = braces.map(std::mem::take).unwrap_or_default();
        if let Some(metric) = &tree.name {
            if let Some(other) = matchers.iter().find(|matcher| matcher.name() == METRIC_NAME) {
                let message = format!("metric name must not be set twice: {metric:?} or {:?}", other.value());
                return Err(Error::syntax(self.query, offset, message));
            }
            matchers.insert(0, Matcher::equal(METRIC_NAME, metric));
        }
        if matchers.iter().all(|matcher| matcher.matches("")) {
            let message = "vector selector must contain at least one non-empty matcher";
            return Err(Error::syntax(self.query, offset, message));
        }
        let shift = self.shift(&tree.at, &tree.offset)?;
        Ok(Box::new(Select { metric: tree.name.clone(), selector: Selector(matchers), shift }))
    }

    fn range(&mut self, tree: &parsed::MatrixSelector, offset: usize) -> Result<Kind> {
        Ok(Kind::Range(self.select(&tree.vs, offset)?, self.duration(tree.range, 1)?))
    }

    fn subquery(&mut self, tree: &parsed::SubqueryExpr) -> Result<Kind> {
        Ok(Kind::Subquery(Box::new(Subquery {
            inner: self.expr(&tree.expr)?,
            range: self.duration(tree.range, 1)?,
            step: tree.step.map(|step| self.duration(step, 1)).transpose()?,
            shift: self.shift(&tree.at, &tree.offset)?,
        })))
    }

    fn names(&self, placeholders: &promql_parser::label::Labels) -> Vec<String> {
        placeholders.labels.iter().map(|name| self.outline.labels[index(name)].clone()).collect()
    }

    fn grouping(&self, tree: Option<&LabelModifier>, keeps_by_default: bool) -> Grouping {
        Grouping {
            keeps: tree.map_or(keeps_by_default, LabelModifier::is_include),
            names: tree.map(|tree| self.names(tree.labels())).unwrap_or_default(),
        }
    }

    fn binary(&mut self, tree: &parsed::BinaryExpr) -> Result<Kind> {
        let left = self.expr(&tree.lhs)?;
        let op = self.outline.operators.pop().expect("the outline lists every operator");
        let right = self.expr(&tree.rhs)?;
        let matching = self.grouping(tree.modifier.as_ref().and_then(|it| it.matching.as_ref()), false);
        let cardinality = match tree.modifier.as_ref().map(|modifier| &modifier.card) {
            Some(VectorMatchCardinality::ManyToOne(copied)) => Cardinality::ManyToOne(self.names(copied)),
            Some(VectorMatchCardinality::OneToMany(copied)) => Cardinality::OneToMany(self.names(copied)),
            _ => Cardinality::OneToOne,
        };
        if let Cardinality::ManyToOne(copied) | Cardinality::OneToMany(copied) = &cardinality
            && let Some(name) = copied.iter().find(|name| matching.keeps && matching.names.contains(name))
        {
            let message = format!("label {name:?} must not occur in ON and GROUP clause at once");
            return Err(Error::syntax(self.query, left.offset, message));
        }
        let returns_bool = tree.return_bool();
        Ok(Kind::Binary(Box::new(Binary { op, returns_bool, left, right, matching, cardinality })))
    }

    fn aggregate(&mut self, tree: &parsed::AggregateExpr, offset: usize) -> Result<Kind> {
        let name = tree.op.to_string();
        if matches!(name.as_str(), "limitk" | "limit_ratio") {
            return Err(Error::experimental(self.query, offset, format!("aggregation {name:?}")));
        }
        Ok(Kind::Aggregate(Box::new(Aggregate {
            name,
            grouping: self.grouping(tree.modifier.as_ref(), true),
            parameter: tree.param.as_ref().map(|parameter| self.expr(parameter)).transpose()?,
            inner: self.expr(&tree.expr)?,
        })))
    }

    fn call(&mut self, tree: &parsed::Call, offset: usize) -> Result<Kind> {
        let name = tree.func.name;
        if tree.func.experimental && name != "first_over_time" {
            return Err(Error::experimental(self.query, offset, format!("function {name:?}")));
        }
        let mut arguments = Vec::new();
        for argument in &tree.args.args {
            arguments.push(self.expr(argument)?);
        }
        // The parser lets a number through to `exp` and the logarithms.
        if tree.func.arg_types.first() == Some(&ValueType::Vector)
            && let Some(first) = arguments.first().filter(|first| first.is_scalar)
        {
            let message = format!("expected type instant vector in call to function {name:?}, got scalar");
            return Err(Error::syntax(self.query, first.offset, message));
        }
        Ok(Kind::Call(name, arguments))
    }
}
