//! The tree of a statement. Each `at` is a byte of its text.

use std::cmp::Ordering;
use std::sync::Arc;

use annal_model::{PathPattern, Step, TreePath};
use annal_store::Keep;
use regex::Regex;

use super::Span;
use crate::literal::Literal;
use crate::schema::Definition;
use crate::types::DataType;

pub(crate) enum Statement<'a> {
    Select(Box<Select>),
    Show(Show),
    Insert(Values<'a>),
    Delete {
        patterns: Vec<PathPattern>,
        filter: Option<Expr>,
    },
    CreateDatabase(TreePath, Option<Keep>),
    /// Without a length, it is `UNSET TTL`.
    SetTtl(PathPattern, Option<Keep>),
    DropDatabases(Vec<PathPattern>),
    CreateSeries(Vec<Definition>),
    DropSeries(Vec<PathPattern>),
    Flush,
}

pub(crate) struct Values<'a> {
    pub device: &'a str,
    pub columns: Vec<&'a str>,
    pub now_millis: i64,
    /// Known to be valid. They stay text until they are written, since their values take many times the memory.
    pub rows: &'a str,
}

#[derive(Default)]
pub(crate) struct Select {
    pub is_last: bool,
    pub items: Vec<Item>,
    pub from: Vec<PathPattern>,
    pub filter: Option<Expr>,
    pub windows: Option<GroupByTime>,
    pub levels: Option<(usize, Vec<usize>)>,
    pub having: Option<Expr>,
    pub order: Vec<SortKey>,
    pub fill: Option<(usize, Fill)>,
    pub rows: Slice,
    pub columns: Slice,
    pub by_device: Option<usize>,
}

pub(crate) struct Item {
    pub expr: Expr,
    pub alias: Option<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct GroupByTime {
    pub at: usize,
    pub start_millis: i64,
    pub end_millis: i64,
    /// `(start, end]`
    pub is_left_open: bool,
    pub length: Span,
    pub step: Span,
}

#[derive(Clone, Copy)]
pub(crate) struct SortKey {
    pub at: usize,
    pub field: Field,
    pub is_descending: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Field {
    Time,
    Device,
    Timeseries,
    Value,
    DataType,
}

#[derive(Clone)]
pub(crate) enum Fill {
    Previous { max_age: Option<Span> },
    Linear,
    Constant(Literal<'static>),
}

/// `LIMIT` and `OFFSET`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slice {
    pub offset: usize,
    pub limit: Option<usize>,
}

impl Slice {
    /// How many items it looks at.
    pub fn end(self) -> usize {
        self.limit.map_or(usize::MAX, |limit| limit.saturating_add(self.offset))
    }

    pub fn of<T>(self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().skip(self.offset).take(self.limit.unwrap_or(usize::MAX))
    }
}

pub(crate) struct Show {
    pub subject: Subject,
    pub pattern: Option<PathPattern>,
    pub is_count: bool,
    pub search: Option<Search>,
    pub rows: Slice,
}

#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Timeseries,
    /// `COUNT TIMESERIES … GROUP BY LEVEL`
    TimeseriesByLevel(usize),
    Devices {
        with_database: bool,
    },
    ChildPaths,
    ChildNodes,
    Databases,
    Ttl,
    Version,
    /// The other servers of a cluster, which the Java client asks for every minute.
    Servers,
}

/// The `WHERE` of a `SHOW`.
pub(crate) struct Search {
    /// Without one, the path is searched.
    pub tag: Option<String>,
    pub text: String,
    pub is_whole: bool,
}

#[derive(Clone)]
pub(crate) struct Expr {
    pub at: usize,
    pub depth: usize,
    pub op: Op,
    pub args: Vec<Expr>,
}

#[derive(Clone)]
pub(crate) enum Op {
    /// Unless it is full, it follows each prefix of `FROM`.
    Path {
        is_full: bool,
        steps: Vec<Step>,
    },
    Literal(Literal<'static>),
    /// With its name as it was written.
    Aggregate(Function, Arc<str>),
    Apply(Operator),
}

#[derive(Clone)]
pub(crate) enum Operator {
    Time,
    Negate,
    Not,
    Arithmetic(Arithmetic),
    Compare(Comparison),
    And,
    Or,
    IsNull,
    Between,
    /// Its first argument is among the others, which are literals.
    In,
    /// `LIKE` or `REGEXP`, with the words that follow the argument.
    Matches(Arc<(Regex, String)>),
    Cast(DataType),
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(crate) enum Arithmetic {
    Add = b'+',
    Subtract = b'-',
    Multiply = b'*',
    Divide = b'/',
    Remainder = b'%',
}

/// The orders of two values that pass.
#[derive(Clone, Copy)]
pub(crate) struct Comparison {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
}

impl Comparison {
    #[inline]
    pub fn passes(self, order: Ordering) -> bool {
        match order {
            Ordering::Less => self.less,
            Ordering::Equal => self.equal,
            Ordering::Greater => self.greater,
        }
    }

    pub fn symbol(self) -> &'static str {
        match (self.less, self.equal, self.greater) {
            (true, _, true) => "!=",
            (true, false, _) => "<",
            (true, true, _) => "<=",
            (_, false, _) => ">",
            (_, _, true) => ">=",
            _ => "=",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Count,
    Sum,
    Avg,
    MinValue,
    MaxValue,
    FirstValue,
    LastValue,
    MinTime,
    MaxTime,
    Extreme,
    Stddev,
    Variance,
}

impl Function {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "count" => Self::Count,
            "sum" => Self::Sum,
            "avg" => Self::Avg,
            "min_value" => Self::MinValue,
            "max_value" => Self::MaxValue,
            "first_value" => Self::FirstValue,
            "last_value" => Self::LastValue,
            "min_time" => Self::MinTime,
            "max_time" => Self::MaxTime,
            "extreme" => Self::Extreme,
            "stddev" | "stddev_samp" => Self::Stddev,
            "variance" | "var_samp" => Self::Variance,
            _ => return None,
        })
    }
}

impl Expr {
    pub fn leaf(at: usize, op: Op) -> Self {
        Self { at, depth: 0, op, args: Vec::new() }
    }

    /// The first part, outside any aggregate, whose operation passes.
    pub fn find(&self, is_wanted: &impl Fn(&Op) -> bool) -> Option<&Self> {
        match self.op {
            _ if is_wanted(&self.op) => Some(self),
            Op::Aggregate(..) => None,
            _ => self.args.iter().find_map(|arg| arg.find(is_wanted)),
        }
    }

    pub fn find_aggregate(&self) -> Option<&Self> {
        self.find(&|op| matches!(op, Op::Aggregate(..)))
    }
}
