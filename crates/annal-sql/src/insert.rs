//! The one way in for tablets, records and `INSERT`, from any protocol.
//!
//! A new series is declared to be of the first type that it is sent. A value of another type is converted if that
//! changes nothing of it, and refused otherwise. What is refused is named, and the rest is stored.

use std::fmt::Display;

use annal_model::{Quality, Samples, Settings, TimeRange, Timestamp, TreePath, Value};
use annal_store::{Batch, Direction, Name, NameHash, Naming, SeriesId, Store, Unnamed};
use annal_wire::intake::{EXPIRED, Outcome};
use annal_wire::refusals::{Refusals, abridged};
use indexmap::IndexSet;
use jiff::tz::TimeZone;

use crate::context::is_shown;
use crate::error::{Code, Error, Result};
use crate::literal::Literal;
use crate::schema::{self, DECLARING};
use crate::syntax::Values;
use crate::types::DataType;

/// The most values in one request.
pub const MAX_VALUES: usize = 1 << 22;
/// A larger request is stored in several commits, which bounds its memory.
const VALUES_A_COMMIT: usize = 1 << 18;
const MAX_PATH_BYTES: usize = 64 << 10;
const NAME_PROTOCOL: u8 = 10;

pub(crate) fn too_many_values() -> String {
    format!("the request has more than the limit of {MAX_VALUES} values; split it")
}

fn time_column(columns: &[&str]) -> Option<usize> {
    columns.iter().position(|name| ["time", "timestamp"].iter().any(|it| it.eq_ignore_ascii_case(name)))
}

/// Says what is wrong with a row of an `INSERT`.
pub(crate) fn check_row(columns: &[&str], row: &[Literal<'_>], is_first: bool) -> Result<(), String> {
    match time_column(columns) {
        None if !is_first => Err("several rows need a time column".to_owned()),
        _ if row.len() != columns.len() => {
            Err(format!("this row has {} values for {} columns", row.len(), columns.len()))
        }
        Some(column) if row[column].integer().is_none() => {
            Err("a time is a whole number of milliseconds, or a date without quotes".to_owned())
        }
        _ => Ok(()),
    }
}

/// Gathers the values of one request. Devices and measurements are spelled as in a path.
#[derive(Default)]
pub struct Insert<'a> {
    names: IndexSet<(&'a str, &'a str), foldhash::fast::RandomState>,
    /// In the order sent, each after the index of its name.
    parts: Vec<(usize, Part<'a>)>,
    values: usize,
    refusals: Refusals,
}

enum Part<'a> {
    Column(DataType, Box<Samples>),
    Typed(DataType, Timestamp, Value),
    Literal(Timestamp, Literal<'a>),
}

/// What a change stored and refused.
#[derive(Debug, Default)]
pub struct Written {
    /// How many samples are stored.
    pub samples: u64,
    /// What is not.
    pub refusals: Refusals,
}

impl Written {
    /// Fails if anything was refused.
    pub fn check(&self) -> Result<()> {
        if self.refusals.is_empty() {
            return Ok(());
        }
        let code = match self.refusals.counts().collect::<Vec<_>>()[..] {
            [("illegal_path", _)] => Code::IllegalPath,
            [(EXPIRED, _)] => Code::Expired,
            _ => Code::PartlyRefused,
        };
        Err(code.because(&self.refusals))
    }
}

/// How a series takes values.
#[derive(Clone, Copy)]
enum Typing {
    Declared(DataType),
    /// Another protocol began it, with any types. A literal is read as its last value's type, if it can be.
    Free(DataType),
}

/// A series, or the reason and the cause for which a name has none.
type Target = Result<SeriesId, (&'static str, String)>;

impl<'a> Insert<'a> {
    /// Makes room for values that are about to be decoded, unless they are too many.
    pub fn expect(&mut self, values: usize) -> Result<()> {
        self.values = self.values.saturating_add(values);
        if self.values > MAX_VALUES { Err(Code::OverLimit.because(too_many_values())) } else { Ok(()) }
    }

    /// The instant of a millisecond. If there is none, that many values are refused.
    #[inline]
    pub fn time(&mut self, millis: i64, values: usize) -> Option<Timestamp> {
        Timestamp::from_millis(millis).or_else(|| {
            self.refuse("time_out_of_range", values, || {
                format!("the time {millis} is not a millisecond of the years 1678 to 2261")
            });
            None
        })
    }

    /// Records values that cannot be stored.
    #[cold]
    pub fn refuse<T: Display>(&mut self, reason: &'static str, values: usize, example: impl FnOnce() -> T) {
        self.refusals.add(reason, values as u64, || abridged(example()));
    }

    /// Adds samples that are all of one type.
    pub fn column(&mut self, name: (&'a str, &'a str), data_type: DataType, samples: Samples) {
        if samples.len() > VALUES_A_COMMIT {
            for start in (0..samples.len()).step_by(VALUES_A_COMMIT) {
                let mut piece = Samples::default();
                piece.extend_from(&samples, start..samples.len().min(start + VALUES_A_COMMIT));
                self.column(name, data_type, piece);
            }
        } else if !samples.is_empty() {
            self.add(name, Part::Column(data_type, Box::new(samples)));
        }
    }

    /// Adds a value of a known type.
    pub fn typed(&mut self, name: (&'a str, &'a str), time: Timestamp, data_type: DataType, value: Value) {
        self.add(name, Part::Typed(data_type, time, value));
    }

    /// Adds a value that takes the type of its series.
    pub fn literal(&mut self, name: (&'a str, &'a str), time: Timestamp, literal: Literal<'a>) {
        if literal != Literal::Null {
            self.add(name, Part::Literal(time, literal));
        }
    }

    fn add(&mut self, name: (&'a str, &'a str), part: Part<'a>) {
        self.parts.push((self.names.insert_full(name).0, part));
    }

    /// Carries out an `INSERT`.
    pub(crate) fn run(mut values: Values<'a>, zone: &TimeZone, store: &Store) -> Result<Written> {
        let (time_column, mut written) = (time_column(&values.columns), Written::default());
        let mut named = foldhash::HashSet::default();
        if let Some(twice) = values.columns.iter().find(|&&name| !named.insert(name)) {
            return Err(Code::Semantic.because(format!("the column {} is given twice", abridged(twice))));
        }
        while !values.rows.is_empty() {
            let mut insert = Self { refusals: written.refusals, ..Self::default() };
            for row in values.take_rows(VALUES_A_COMMIT.div_ceil(values.columns.len()), zone) {
                let millis =
                    time_column.and_then(|column| row[column].integer()).unwrap_or(values.now_millis);
                let Some(time) = insert.time(millis, row.len().saturating_sub(1)) else { continue };
                let cells = values.columns.iter().zip(row).enumerate().filter(|it| Some(it.0) != time_column);
                cells.for_each(|(_, (name, literal))| insert.literal((values.device, name), time, literal));
            }
            let Written { samples, refusals } = insert.write(store)?;
            written = Written { samples: written.samples + samples, refusals };
        }
        Ok(written)
    }

    /// Returns once all that is not refused is durable.
    pub fn write(mut self, store: &Store) -> Result<Written> {
        let targets = self.targets(store)?;
        let typings = self.typings(store, &targets)?;
        let (mut batch, mut samples) = (Batch::default(), 0);
        for (index, part) in std::mem::take(&mut self.parts) {
            if batch.len() >= VALUES_A_COMMIT {
                samples += self.commit(store, &mut batch)?;
            }
            let (device, measurement) = self.names[index];
            let (series, typing) = match (&targets[index], typings[index]) {
                (Ok(series), typing) => (*series, typing.expect("every series has a typing")),
                (Err((reason, cause)), _) => {
                    self.refusals.add(reason, part.len() as u64, || cause);
                    continue;
                }
            };
            let mut push = |batch: &mut Batch, time: Timestamp, value, shown: &dyn Fn() -> String| match value
            {
                Some(value) => batch.push(series, time, value, Quality::GOOD),
                None => self.refuse("wrong_type", 1, || {
                    let (Typing::Declared(wanted) | Typing::Free(wanted), at) = (typing, time.millis());
                    format!(
                        "{device}.{measurement} is {wanted}, which cannot hold the value at {at}, {}",
                        shown()
                    )
                }),
            };
            match part {
                Part::Column(sent, samples) if typing.takes(sent) => batch.extend(series, &samples),
                Part::Column(sent, samples) => samples.iter().for_each(|sample| {
                    let shown = || format!("the {sent} {}", sent.spell(&sample.value));
                    push(&mut batch, sample.time, typing.convert(sent, &sample.value), &shown);
                }),
                Part::Typed(sent, time, value) => {
                    let shown = || format!("the {sent} {}", sent.spell(&value));
                    push(&mut batch, time, typing.convert(sent, &value), &shown);
                }
                Part::Literal(time, literal) => {
                    push(&mut batch, time, typing.read(&literal), &|| literal.to_string())
                }
            }
        }
        samples += self.commit(store, &mut batch)?;
        Ok(Written { samples, refusals: self.refusals })
    }

    /// Empties the batch, and gives how many of its samples are stored.
    fn commit(&mut self, store: &Store, batch: &mut Batch) -> Result<u64> {
        let refusals = std::mem::take(&mut self.refusals);
        let mut outcome = Outcome { samples: batch.len() as u64, refusals, ..Outcome::default() };
        outcome.store(store, batch)?;
        batch.clear();
        self.refusals = outcome.refusals;
        Ok(outcome.samples)
    }

    fn targets(&self, store: &Store) -> Result<Vec<Target>> {
        let mut spelled = Vec::new();
        let hashes = self.names.iter().map(|(device, measurement)| {
            spelled.clear();
            // No text has this byte, so a dot that strays into a measurement makes another name.
            spelled.extend([device.as_bytes(), &[0xff], measurement.as_bytes()].into_iter().flatten());
            store.hasher().hash(NAME_PROTOCOL, &spelled)
        });
        let hashes: Vec<_> = hashes.collect();
        let targets = vec![Err(("", String::new())); hashes.len()];
        let (mut misses, mut ids) =
            (Misses { store, insert: self, hashes: &hashes, targets, failure: None }, vec![]);
        store.resolve(&hashes, &mut misses, &mut ids)?;
        let found = ids.into_iter().zip(misses.targets).map(|(id, target)| id.map_or(target, Ok));
        misses.failure.map_or_else(|| Ok(found.collect()), Err)
    }

    fn typings(&self, store: &Store, targets: &[Target]) -> Result<Vec<Option<Typing>>> {
        let (mut typings, timeline) = (vec![None; targets.len()], store.timeline());
        let mut reader = timeline.reader();
        let declared =
            |series| Ok::<_, Error>(store.settings(series)?.declared_type.map(DataType::of_declared));
        for (index, part) in &self.parts {
            let (&Ok(series), None) = (&targets[*index], typings[*index]) else { continue };
            let mut known = declared(series)?;
            let last = match known {
                Some(Some(_)) => None,
                _ => reader.find(series, TimeRange::ALL, Direction::Backward, is_shown)?,
            };
            // A labelled series stays free, since its next sample may well come from Prometheus.
            if known.is_none() && last.is_none() && !self.is_labelled(*index) {
                let _declaring = DECLARING.lock();
                known = declared(series)?;
                if known.is_none() {
                    let settings =
                        Settings { declared_type: Some(part.data_type().declared()), ..Settings::default() };
                    store.update_settings(&[(series, settings)])?;
                    known = Some(Some(part.data_type()));
                }
            }
            let free = || Typing::Free(last.map_or(part.data_type(), |last| DataType::of_value(&last.value)));
            typings[*index] = Some(known.flatten().map_or_else(free, Typing::Declared));
        }
        Ok(typings)
    }

    fn is_labelled(&self, index: usize) -> bool {
        self.path(index).is_ok_and(|path| path.is_labelled())
    }

    fn path(&self, index: usize) -> Result<TreePath> {
        let (device, measurement) = self.names[index];
        if device.len() + measurement.len() > MAX_PATH_BYTES {
            return Err(
                Code::IllegalPath.because(format!("{} is over the limit of 64 KiB", abridged(device)))
            );
        }
        let path: TreePath = format!("{device}.{measurement}").parse()?;
        if path.depth() != device.parse::<TreePath>()?.depth() + 1 {
            let name = abridged(measurement);
            return Err(
                Code::IllegalPath.because(format!("the measurement {name} needs backquotes around its dots"))
            );
        }
        Ok(path)
    }
}

impl Part<'_> {
    fn len(&self) -> usize {
        if let Self::Column(_, samples) = self { samples.len() } else { 1 }
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Column(data_type, _) | Self::Typed(data_type, ..) => *data_type,
            Self::Literal(_, literal) => literal.inferred_type(),
        }
    }
}

impl Typing {
    /// Whether every value of this type is stored as it is. Not every integer is a date.
    fn takes(self, sent: DataType) -> bool {
        sent != DataType::Date && !matches!(self, Self::Declared(declared) if declared != sent)
    }

    fn convert(self, sent: DataType, value: &Value) -> Option<Value> {
        match self {
            Self::Declared(declared) => declared.exactly(value),
            Self::Free(_) => sent.exactly(value),
        }
    }

    fn read(self, literal: &Literal<'_>) -> Option<Value> {
        match self {
            Self::Declared(declared) => {
                literal.value(declared).or_else(|| literal.unquoted().value(declared))
            }
            Self::Free(last) => literal.value(last).or_else(|| literal.value(literal.inferred_type())),
        }
    }
}

/// Names what the store's cache does not know.
struct Misses<'a> {
    store: &'a Store,
    insert: &'a Insert<'a>,
    hashes: &'a [NameHash],
    targets: Vec<Target>,
    failure: Option<Error>,
}

impl Misses<'_> {
    /// Returns whether it filled `name`. An alias is looked up each time, since it may come to mean another series.
    fn name(&mut self, index: usize, name: &mut Name) -> Result<bool> {
        let path = self.insert.path(index)?;
        if let Some((_, point)) = schema::aliased(self.store, &(&path).into())?.pop() {
            self.targets[index] = Ok(point.id);
            return Ok(false);
        }
        name.extend(self.store.labels_at(&path).map_err(schema::unwritable)?.iter());
        Ok(true)
    }
}

impl Naming for Misses<'_> {
    fn labels(&mut self, index: usize, name: &mut Name) -> Option<NameHash> {
        match self.name(index, name) {
            Ok(is_named) => return is_named.then_some(self.hashes[index]),
            Err(error) if error.code == Code::IllegalPath => {
                self.targets[index] = Err(("illegal_path", error.message))
            }
            Err(error) if error.code == Code::Forbidden => {
                self.targets[index] = Err(("forbidden", error.message))
            }
            Err(error) => self.failure = Some(error),
        }
        None
    }

    fn refused(&mut self, index: usize, why: Unnamed) {
        let (device, measurement) = self.insert.names[index];
        let reason =
            if matches!(why, Unnamed::ActiveSeries(_)) { "active_series_limit" } else { "invalid_labels" };
        self.targets[index] =
            Err((reason, format!("{}: {why}", abridged(format_args!("{device}.{measurement}")))));
    }
}
