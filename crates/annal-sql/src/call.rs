//! Runs a statement.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use annal_model::{PathPattern, TimeRange};
use annal_store::Store;
use jiff::tz::TimeZone;

use crate::error::{Code, Result};
use crate::insert::{Insert, Written};
use crate::rows::Rows;
use crate::select::{self, TimeFilter};
use crate::syntax::{self, Expr, Item, Op, Select};
use crate::{databases, schema, show, ttl};

/// One request's store and limits.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// What it reads and writes.
    pub store: &'a Store,
    /// When a read gives up.
    pub deadline: Instant,
    /// Set once nobody waits for the answer.
    pub cancelled: &'a AtomicBool,
    /// The most that one query may hold.
    pub memory_bytes: usize,
    /// How many threads an aggregate may use.
    pub threads: usize,
}

/// A statement that has been read.
pub struct Statement<'a> {
    text: &'a str,
    zone: TimeZone,
    tree: syntax::Statement<'a>,
}

/// What a statement or call may do, by which a server decides who may make it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It changes nothing.
    Read,
    /// It adds samples or series.
    Write,
    /// It removes samples or series.
    Delete,
    /// It works on the whole store, and changes no data.
    Upkeep,
    /// It changes what holds for the whole store.
    Administer,
}

/// What a statement gave.
pub enum Outcome {
    /// It is a query.
    Rows(Box<Rows>),
    /// Its change is durable.
    Written(Written),
}

impl<'a> Statement<'a> {
    /// Reads `text`. Months, and dates without an offset, are those of `zone`.
    pub fn parse(text: &'a str, zone: TimeZone) -> Result<Self> {
        let tree = syntax::parse(text, &zone).map_err(|error| error.placed_in(text))?;
        Ok(Self { text, zone, tree })
    }

    /// What running it may do.
    pub fn effect(&self) -> Effect {
        use syntax::Statement::*;
        match self.tree {
            Select(_) | Show(_) => Effect::Read,
            Insert(_) | CreateDatabase(_, None) | CreateSeries(_) => Effect::Write,
            CreateDatabase(_, Some(_)) | SetTtl(..) => Effect::Administer,
            Delete { .. } | DropDatabases(_) | DropSeries(_) => Effect::Delete,
            Flush => Effect::Upkeep,
        }
    }

    /// Whether it gives rows, and changes nothing.
    pub fn is_query(&self) -> bool {
        self.effect() == Effect::Read
    }
}

impl<'a> Call<'a> {
    /// A call with two minutes, a gibibyte and one thread.
    pub fn new(store: &'a Store) -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Self {
            store,
            deadline: Instant::now() + Duration::from_secs(120),
            cancelled: &NEVER,
            memory_bytes: 1 << 30,
            threads: 1,
        }
    }

    /// Plans a query, or makes a change.
    pub fn execute(&self, statement: Statement<'_>) -> Result<Outcome> {
        self.run(statement.tree, &statement.zone).map_err(|error| error.placed_in(statement.text))
    }

    fn run(&self, statement: syntax::Statement<'_>, zone: &TimeZone) -> Result<Outcome> {
        use syntax::Statement::*;
        match statement {
            Select(query) => return select::plan(self, &query, TimeFilter::ALL, zone).map(Outcome::from),
            Show(query) => return show::list(self, &query).map(Outcome::from),
            Insert(values) => return self::Insert::run(values, zone, self.store).map(Outcome::Written),
            Delete { patterns, filter } => {
                self.delete(patterns, TimeFilter::only(filter.as_ref(), "DELETE")?.range())?;
            }
            CreateDatabase(path, keep) => {
                self.create_database(&path)?;
                keep.map_or(Ok(()), |keep| ttl::set(self.store, &(&path).into(), Some(keep)))?;
            }
            SetTtl(pattern, keep) => ttl::set(self.store, &pattern, keep)?,
            DropDatabases(patterns) => self.drop_databases(&patterns)?,
            CreateSeries(definitions) => self.create_series(&definitions)?,
            DropSeries(patterns) => self.drop_series(patterns)?,
            Flush => self.store.flush()?,
        }
        Ok(Outcome::Written(Written::default()))
    }

    /// The samples of some series from one millisecond to another, both included, or only the last of each.
    pub fn read(&self, patterns: &[PathPattern], [first, last]: [i64; 2], is_last: bool) -> Result<Rows> {
        let item = |pattern: &PathPattern| Item {
            expr: Expr::leaf(0, Op::Path { is_full: true, steps: pattern.steps().to_vec() }),
            alias: None,
        };
        let query = Select { is_last, items: patterns.iter().map(item).collect(), ..Select::default() };
        select::plan(self, &query, TimeFilter { first, last }, &TimeZone::UTC)
    }

    /// Deletes the samples that some series have in `range`.
    pub fn delete(&self, patterns: Vec<PathPattern>, range: TimeRange) -> Result<()> {
        Ok(self.store.delete(&schema::changeable(self.store, patterns)?, range)?)
    }

    /// Declares a database.
    pub fn create_database(&self, path: &annal_model::TreePath) -> Result<()> {
        databases::create(self.store, path)
    }

    /// Drops some databases, with their series.
    pub fn drop_databases(&self, patterns: &[PathPattern]) -> Result<()> {
        databases::drop(self.store, patterns)
    }

    /// Creates all these series, or if one is refused, none.
    pub fn create_series(&self, definitions: &[schema::Definition]) -> Result<()> {
        schema::create(self.store, definitions)
    }

    /// Drops some series, with their samples.
    pub fn drop_series(&self, patterns: Vec<PathPattern>) -> Result<()> {
        match &schema::changeable(self.store, patterns)?[..] {
            [] => Err(Code::NoSuchPath.because("no series matches")),
            series => Ok(self.store.drop_series(series)?),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) || Instant::now() > self.deadline {
            return Err(Code::TimedOut.because("the query ran out of time, or its client left"));
        }
        Ok(())
    }
}

impl From<Rows> for Outcome {
    fn from(rows: Rows) -> Self {
        Self::Rows(Box::new(rows))
    }
}
