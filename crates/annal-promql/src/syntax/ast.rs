//! A checked expression. Times and durations are milliseconds.

use annal_model::{MatchOp, Matcher, Selector};

#[derive(Debug)]
pub struct Expr {
    pub kind: Kind,
    /// Where it starts in the query's text.
    pub offset: usize,
    pub is_scalar: bool,
}

#[derive(Debug)]
pub enum Kind {
    Number(Number),
    /// Escapes can make a string that is not UTF-8.
    Text(Vec<u8>),
    Instant(Box<Select>),
    Range(Box<Select>, i64),
    Subquery(Box<Subquery>),
    Paren(Box<Expr>),
    Negate(Box<Expr>),
    Binary(Box<Binary>),
    Aggregate(Box<Aggregate>),
    Call(&'static str, Vec<Expr>),
}

#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub value: f64,
    pub is_duration: bool,
}

#[derive(Debug)]
pub struct Select {
    /// The name before the braces.
    pub metric: Option<String>,
    pub selector: Selector,
    pub shift: Shift,
}

impl Select {
    pub fn in_braces(&self) -> &[Matcher] {
        &self.selector.0[usize::from(self.metric.is_some())..]
    }
}

/// The `@` and `offset` modifiers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shift {
    pub at: Option<At>,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum At {
    Start,
    End,
    Time(i64),
}

#[derive(Debug)]
pub struct Subquery {
    pub inner: Expr,
    pub range: i64,
    pub step: Option<i64>,
    pub shift: Shift,
}

#[derive(Debug)]
pub struct Binary {
    pub op: Operator,
    pub returns_bool: bool,
    pub left: Expr,
    pub right: Expr,
    pub matching: Grouping,
    pub cardinality: Cardinality,
}

#[derive(Debug)]
pub enum Cardinality {
    OneToOne,
    /// `group_left`, with the labels to copy.
    ManyToOne(Vec<String>),
    /// `group_right`.
    OneToMany(Vec<String>),
}

/// `by` and `on` keep the names; `without` and `ignoring` leave them out.
#[derive(Clone, Debug)]
pub struct Grouping {
    pub keeps: bool,
    pub names: Vec<String>,
}

#[derive(Debug)]
pub struct Aggregate {
    pub name: String,
    pub grouping: Grouping,
    pub parameter: Option<Expr>,
    pub inner: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
    Atan2,
    Equal,
    NotEqual,
    Less,
    Greater,
    AtMost,
    AtLeast,
    TrimUpper,
    TrimLower,
    And,
    Or,
    Unless,
}

impl Operator {
    /// A symbol comes before any that it starts with.
    pub const SYMBOLS: [(&str, Self); 18] = [
        ("+", Self::Add),
        ("-", Self::Subtract),
        ("*", Self::Multiply),
        ("/", Self::Divide),
        ("%", Self::Modulo),
        ("^", Self::Power),
        ("atan2", Self::Atan2),
        ("==", Self::Equal),
        ("!=", Self::NotEqual),
        ("<=", Self::AtMost),
        (">=", Self::AtLeast),
        ("</", Self::TrimUpper),
        (">/", Self::TrimLower),
        ("<", Self::Less),
        (">", Self::Greater),
        ("and", Self::And),
        ("or", Self::Or),
        ("unless", Self::Unless),
    ];

    pub fn symbol(self) -> &'static str {
        Self::SYMBOLS.iter().find(|entry| entry.1 == self).expect("every operator has a symbol").0
    }

    pub fn is_arithmetic(self) -> bool {
        self as u8 <= Self::Atan2 as u8
    }

    pub fn is_trim(self) -> bool {
        matches!(self, Self::TrimUpper | Self::TrimLower)
    }
}

pub const MATCH_OPS: [(&str, MatchOp); 4] =
    [("=~", MatchOp::Regex), ("!~", MatchOp::NotRegex), ("!=", MatchOp::NotEqual), ("=", MatchOp::Equal)];

impl Expr {
    pub fn without_parens(&self) -> &Self {
        let mut expr = self;
        while let Kind::Paren(inner) = &expr.kind {
            expr = inner;
        }
        expr
    }

    pub fn children(&self) -> Vec<&Self> {
        match &self.kind {
            Kind::Number(_) | Kind::Text(_) | Kind::Instant(_) | Kind::Range(..) => Vec::new(),
            Kind::Subquery(subquery) => vec![&subquery.inner],
            Kind::Paren(inner) | Kind::Negate(inner) => vec![inner],
            Kind::Binary(binary) => vec![&binary.left, &binary.right],
            Kind::Aggregate(aggregate) => aggregate.parameter.iter().chain([&aggregate.inner]).collect(),
            Kind::Call(_, arguments) => arguments.iter().collect(),
        }
    }
}
