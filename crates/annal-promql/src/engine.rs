//! Runs queries within limits, and puts their rows in the shape of an answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use annal_model::Labels;
use annal_store::Store;

use crate::answer::{Answer, Series, Value};
use crate::column::Strip;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::eval::Scope;
use crate::grid::{Grid, MAX_TIME};
use crate::groups::join_fragments;
use crate::labels;
use crate::memory::{Account, Charge};
use crate::notes::Notebook;
use crate::stream::{Rows, Stream};
use crate::syntax::Query;
use crate::syntax::ast::{Expr, Kind};
use crate::syntax::literal::MAX_DURATION_MILLIS;
use crate::workers::Workers;

const MAX_STEPS: i64 = 11_000;

/// The settings of an [`Engine`].
#[derive(Clone, Debug)]
pub struct Options {
    /// The most threads that work on one query, counting the caller's. By default, one a core.
    pub threads: usize,
    /// The most memory that running queries and their answers may hold together.
    pub memory_bytes: usize,
    /// The longest that a query may run.
    pub timeout: Duration,
    /// How far back an instant selector looks.
    pub lookback: Duration,
    /// The step of a subquery that gives none.
    pub subquery_step: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: annal_store::cores(),
            memory_bytes: 1 << 30,
            timeout: Duration::from_secs(120),
            lookback: Duration::from_secs(300),
            subquery_step: Duration::from_secs(60),
        }
    }
}

/// When a query is evaluated, in Unix milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Times {
    /// At one time.
    Instant(i64),
    /// At evenly spaced times.
    Range {
        /// The first time.
        start: i64,
        /// No time is later.
        end: i64,
        /// The distance between times.
        step: i64,
    },
}

/// How to run a query once.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// When it is evaluated.
    pub times: Times,
    /// Replaces the engine's lookback, unless it is zero.
    pub lookback: Option<Duration>,
    /// Shortens the engine's timeout.
    pub timeout: Option<Duration>,
    /// Stops the query soon after it is set.
    pub cancelled: Option<&'a AtomicBool>,
}

impl Request<'_> {
    /// An instant query.
    pub fn instant(time: i64) -> Self {
        Self { times: Times::Instant(time), lookback: None, timeout: None, cancelled: None }
    }

    /// A range query.
    pub fn range(start: i64, end: i64, step: i64) -> Self {
        Self { times: Times::Range { start, end, step }, ..Self::instant(start) }
    }
}

/// Runs queries. Any number of threads may share one.
pub struct Engine {
    options: Options,
    workers: Workers,
    held_bytes: Arc<AtomicUsize>,
}

impl Engine {
    /// Starts the engine's threads.
    pub fn new(options: Options) -> Self {
        Self { workers: Workers::new(options.threads), options, held_bytes: Arc::default() }
    }

    /// Answers a query. The caller's thread does the work, with help if there is much.
    pub fn run(&self, store: &Store, query: &Query, request: &Request) -> Result<Answer> {
        let (grid, span) = request.times.grid()?;
        let millis = |duration: Duration| duration.as_millis().clamp(1, MAX_DURATION_MILLIS as u128) as i64;
        let timeout = request.timeout.unwrap_or(Duration::MAX).min(self.options.timeout);
        let context = Context {
            store,
            workers: &self.workers,
            account: Account::open(self.held_bytes.clone(), self.options.memory_bytes.min(usize::MAX / 1024)),
            notebook: Notebook::default(),
            span,
            lookback: millis(request.lookback.filter(|it| !it.is_zero()).unwrap_or(self.options.lookback)),
            subquery_step: millis(self.options.subquery_step),
            deadline: Instant::now().checked_add(timeout),
            cancelled: request.cancelled,
        };
        let scope = Scope::new(&context, grid);
        let (value, charge) = match request.times {
            Times::Instant(_) => instant(scope, query.expr.without_parens()),
            Times::Range { .. } => range(scope, query.expr.without_parens()),
        }?;
        let [warnings, infos] = ["warning", "info"].map(|kind| context.notebook.read(kind, &query.text));
        Ok(Answer { value, warnings, infos, charge })
    }
}

impl Times {
    fn grid(self) -> Result<(Grid, [i64; 2])> {
        let (start, end, step) = match self {
            Self::Instant(time) => (time, time, 1),
            Self::Range { start, end, step } => (start, end, step),
        };
        let refusal = if end < start {
            "invalid parameter \"end\": end timestamp must not be before start time"
        } else if step <= 0 {
            "invalid parameter \"step\": zero or negative query resolution step widths are not accepted. \
             Try a positive integer"
        } else if end.abs_diff(start) / step as u64 > MAX_STEPS as u64 {
            "exceeded maximum resolution of 11,000 points per timeseries. \
             Try decreasing the query resolution (?step=XX)"
        } else if start < -MAX_TIME || end > MAX_TIME {
            "the query's time is more than 70 million years from 1970"
        } else {
            let len = ((end - start) / step) as usize + 1;
            return Ok((Grid { start, step: if len == 1 { 1 } else { step }, len }, [start, end]));
        };
        Err(Error::Request(refusal.into()))
    }
}

fn instant<'q>(scope: Scope<'q>, expr: &'q Expr) -> Result<(Value, Charge)> {
    let (time, nothing) = (scope.grid.start, scope.context.account.charge());
    match &expr.kind {
        Kind::Text(text) => Ok((Value::String(time, String::from_utf8_lossy(text).into()), nothing)),
        Kind::Range(..) | Kind::Subquery(_) => {
            let (stream, grid) = scope.matrix(expr)?;
            series(stream, grid, true).map(|(all, charge)| (Value::Matrix(all), charge))
        }
        _ if expr.is_scalar => Ok((Value::Scalar(time, scope.scalar(expr)?[0]), nothing)),
        _ => series(scope.vector(expr)?, scope.grid, false).map(|(all, charge)| (Value::Vector(all), charge)),
    }
}

fn range<'q>(scope: Scope<'q>, expr: &'q Expr) -> Result<(Value, Charge)> {
    let wrong_type = |name| {
        let message =
            format!("invalid expression type {name:?} for range query, must be Scalar or instant Vector");
        Err(Error::Request(format!("invalid parameter \"query\": {message}")))
    };
    let stream = match expr.kind {
        Kind::Text(_) => wrong_type("string"),
        Kind::Range(..) | Kind::Subquery(_) => wrong_type("range vector"),
        _ if expr.is_scalar => Stream::single(
            scope.context,
            String::new(),
            Strip { first: 0, cells: scope.scalar(expr)?.to_vec() },
        ),
        _ => scope.vector(expr),
    };
    series(stream?, scope.grid, true).map(|(all, charge)| (Value::Matrix(all), charge))
}

fn series(stream: Stream, grid: Grid, sorted: bool) -> Result<(Vec<Series>, Charge)> {
    let without_names = stream.then(0, |row, scratch| {
        if std::mem::take(&mut row.drops_name) {
            labels::drop_identity(&mut row.labels, &mut scratch.text);
        }
        Ok(())
    });
    let Rows { mut rows, mut charge } = without_names.collect()?;
    if let Some(labels) = join_fragments(&mut rows) {
        return Err(Error::same_labels(&labels));
    }
    if sorted {
        rows.sort_by_cached_key(|row| labels::sort_key(&row.labels));
    }
    charge.add(grid.len * size_of::<i64>())?;
    let steps: Arc<[i64]> = grid.times().collect();
    let series = rows.into_iter().map(|row| Series {
        labels: Labels::from_encoded(&row.labels),
        times: row.times.unwrap_or_else(|| steps.clone()),
        column: row.column,
    });
    Ok((series.collect(), charge))
}
