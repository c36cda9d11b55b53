//! `SHOW` and `COUNT`.

use std::collections::{BTreeMap, BTreeSet};

use annal_model::{PathPattern, Settings, Step, TimeRange, TreePath, Value};
use annal_store::{Scope, Store};

use crate::block::Block;
use crate::call::Call;
use crate::context::Context;
use crate::databases::Databases;
use crate::error::Result;
use crate::rows::{Heading, Plan, Rows, Shape};
use crate::series::{self, Origin, Series};
use crate::syntax::{Search, Show, Slice, Subject};
use crate::ttl;
use crate::types::DataType::{self, Int32, Int64, Text};

/// The release of IoTDB whose statements and replies these follow. Clients choose their behaviour by it.
pub const DIALECT_VERSION: &str = "1.3.3";
const CELL_BYTES: usize = 48;
const NULL: Value = Value::Absent;

struct Table {
    headings: Vec<Heading>,
    block: Block,
}

impl Table {
    fn new<'a>(columns: impl IntoIterator<Item = (&'a str, DataType)>) -> Self {
        let heading = |(name, data_type): (&str, _)| Heading { name: name.to_owned(), data_type };
        let headings: Vec<_> = columns.into_iter().map(heading).collect();
        Self { block: Block::with_columns(headings.len()), headings }
    }

    fn of_texts<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(names.into_iter().map(|name| (name, Text)))
    }

    fn of_count(name: &str, count: usize) -> Self {
        let mut table = Self::new([(name, Int64)]);
        table.block.push(0, [Value::Int(count as i64)]);
        table
    }

    fn push(&mut self, cx: &mut Context<'_>, row: &[Value]) -> Result<()> {
        cx.hold(row.iter().map(|value| CELL_BYTES + crate::block::weight(value)).sum())?;
        self.block.push(0, row.iter().cloned());
        Ok(())
    }
}

fn text(text: impl AsRef<str>) -> Value {
    Value::Text(text.as_ref().into())
}

pub(crate) fn list(call: &Call<'_>, show: &Show) -> Result<Rows> {
    Rows::plan(call, |cx| {
        let everything = PathPattern::from_iter([Step::Many]);
        let pattern = show.pattern.as_ref().unwrap_or(&everything);
        let Table { headings, block } = match show.subject {
            Subject::Timeseries => timeseries(cx, show, pattern)?,
            Subject::TimeseriesByLevel(level) => by_level(cx, show, pattern, level)?,
            Subject::Devices { with_database } => devices(cx, show, pattern, with_database)?,
            Subject::ChildPaths | Subject::ChildNodes => children(cx, show)?,
            Subject::Databases => databases(cx, show, pattern)?,
            Subject::Ttl => {
                let mut table = Table::of_texts(["Device", "TTL(ms)"]);
                for (pattern, keep) in show.rows.of(ttl::rules(call.store, show.pattern.as_ref())) {
                    table.push(cx, &[text(pattern), text(ttl::spell(keep))])?;
                }
                table
            }
            Subject::Servers => Table::new([("RpcAddress", Text), ("RpcPort", Int32)]),
            Subject::Version => {
                let mut table = Table::of_texts(["Version", "BuildInfo"]);
                table
                    .push(cx, &[text(DIALECT_VERSION), text(concat!("annal ", env!("CARGO_PKG_VERSION")))])?;
                table
            }
        };
        Ok(Plan { headings, shape: Shape::Listing, source: Box::new(Some(block)), slice: Slice::default() })
    })
}

fn settings(store: &Store, series: &Series) -> Result<Settings> {
    Ok(if let Origin::Stored(id) = series.origin { store.settings(id)? } else { Settings::default() })
}

impl Search {
    fn passes(&self, text: &str) -> bool {
        if self.is_whole { text == self.text } else { text.contains(&self.text) }
    }
}

/// The series that match, and that have the tag if one is searched for.
fn tagged(cx: &Context<'_>, show: &Show, pattern: &PathPattern) -> Result<Vec<Series>> {
    let all = series::by_path(cx.call.store, pattern)?;
    let Some(search @ Search { tag: Some(tag), .. }) = &show.search else { return Ok(all) };
    let mut found = Vec::new();
    for series in all {
        cx.call.check()?;
        let tags = settings(cx.call.store, &series)?.tags.unwrap_or_default();
        found.extend(tags.get(tag).is_some_and(|value| search.passes(value)).then_some(series));
    }
    Ok(found)
}

fn is_searched(show: &Show, path: &TreePath) -> bool {
    show.search.as_ref().is_none_or(|search| search.tag.is_some() || search.passes(path.as_str()))
}

fn searched(cx: &Context<'_>, show: &Show, pattern: &PathPattern) -> Result<impl Iterator<Item = Series>> {
    Ok(tagged(cx, show, pattern)?.into_iter().filter(|series| is_searched(show, &series.path)))
}

fn under(pattern: &PathPattern, step: Step) -> PathPattern {
    pattern.steps().iter().cloned().chain([step]).collect()
}

fn timeseries(cx: &mut Context<'_>, show: &Show, pattern: &PathPattern) -> Result<Table> {
    let store = cx.call.store;
    if show.is_count {
        let count = match show.search.is_none() && !series::is_system(pattern) {
            true => store.count(&Scope::Paths(vec![pattern.clone()]))? as usize,
            false => searched(cx, show, pattern)?.count(),
        };
        return Ok(Table::of_count("count(timeseries)", count));
    }
    let names = "Timeseries Alias Database DataType Encoding Compression Tags Attributes Deadband \
                 DeadbandParameters ViewType";
    let (mut table, databases) = (Table::of_texts(names.split(' ')), Databases::read(store)?);
    let json = |pairs: Option<BTreeMap<String, String>>| {
        pairs.map_or(NULL, |pairs| text(serde_json::Value::from_iter(pairs).to_string()))
    };
    let found = match show.search {
        None => series::first_by_path(store, pattern, show.rows.end())?,
        Some(_) => searched(cx, show, pattern)?.collect(),
    };
    for series in show.rows.of(found) {
        let Settings { alias, tags, attributes, .. } = settings(store, &series)?;
        let (path, alias) = (text(series.path.as_str()), alias.map_or(NULL, text));
        let database = databases.of(&series.path).map_or(NULL, |path| text(path.as_str()));
        let data_type = text(cx.data_type(&series, TimeRange::ALL)?.unwrap_or_default().name());
        let (tags, attributes) = (json(tags), json(attributes));
        table.push(
            cx,
            &[path, alias, database, data_type, NULL, NULL, tags, attributes, NULL, NULL, text("BASE")],
        )?;
    }
    Ok(table)
}

fn by_level(cx: &mut Context<'_>, show: &Show, pattern: &PathPattern, level: usize) -> Result<Table> {
    let mut counts = BTreeMap::<TreePath, i64>::new();
    for series in searched(cx, show, pattern)?.filter(|series| series.path.depth() >= level) {
        *counts.entry(series.path.nodes().take(level).collect()).or_default() += 1;
    }
    let mut table = Table::new([("Column", Text), ("count(timeseries)", Int64)]);
    show.rows
        .of(counts)
        .try_for_each(|(path, count)| table.push(cx, &[text(path.as_str()), Value::Int(count)]))?;
    Ok(table)
}

/// The devices that match, from the first in order to at least the last that is `wanted`.
fn first_devices(cx: &Context<'_>, pattern: &PathPattern, wanted: usize) -> Result<BTreeSet<TreePath>> {
    let (store, mut asked) = (cx.call.store, wanted.max(1));
    loop {
        cx.call.check()?;
        let series = series::first_by_path(store, &under(pattern, Step::Any), asked)?;
        let mut devices: BTreeSet<_> = series.iter().map(Series::device).collect();
        if series.len() < asked {
            return Ok(devices);
        } else if devices.len() >= wanted {
            // A device comes before those under it, though its own series may come after theirs.
            for above in std::iter::successors(series[asked - 1].path.parent(), TreePath::parent) {
                let own = under(&PathPattern::from(&above), Step::Any);
                if pattern.matches(&above)
                    && !devices.contains(&above)
                    && !series::first_by_path(store, &own, 1)?.is_empty()
                {
                    devices.insert(above);
                }
            }
            return Ok(devices);
        }
        asked = asked.saturating_mul(4);
    }
}

fn devices(cx: &mut Context<'_>, show: &Show, pattern: &PathPattern, with_database: bool) -> Result<Table> {
    let devices = if show.search.is_none() && !show.is_count {
        first_devices(cx, pattern, show.rows.end())?
    } else {
        let all = tagged(cx, show, &under(pattern, Step::Any))?.into_iter().map(|series| series.device());
        all.filter(|device| is_searched(show, device)).collect()
    };
    if show.is_count {
        return Ok(Table::of_count("count(devices)", devices.len()));
    }
    let names = ["Device"].into_iter().chain(with_database.then_some("Database"));
    let mut table = Table::of_texts(names.chain(["IsAligned", "Template", "TTL(ms)"]));
    let databases = Databases::read(cx.call.store)?;
    for device in show.rows.of(devices) {
        let mut row = vec![text(device.as_str())];
        row.extend(with_database.then(|| databases.of(&device).map_or(NULL, |path| text(path.as_str()))));
        row.extend([text("false"), NULL, text(ttl::spell(ttl::of_device(cx.call.store, &device)))]);
        table.push(cx, &row)?;
    }
    Ok(table)
}

fn databases(cx: &mut Context<'_>, show: &Show, pattern: &PathPattern) -> Result<Table> {
    const WEEK_MILLIS: i64 = 604_800_000;
    let mut found = Databases::read(cx.call.store)?.matching(cx.call.store, pattern)?;
    found.extend(pattern.as_path().filter(|path| series::is_system(pattern) && path.depth() == 1));
    if show.is_count {
        return Ok(Table::of_count("count(database)", found.len()));
    }
    let factors = [("SchemaReplicationFactor", Int32), ("DataReplicationFactor", Int32)];
    let partitions = [("TimePartitionOrigin", Int64), ("TimePartitionInterval", Int64)];
    let mut table = Table::new([("Database", Text)].into_iter().chain(factors).chain(partitions));
    for path in show.rows.of(found) {
        let [one, origin, interval] = [1, 0, WEEK_MILLIS].map(Value::Int);
        table.push(cx, &[text(path.as_str()), one.clone(), one, origin, interval])?;
    }
    Ok(table)
}

fn children(cx: &mut Context<'_>, show: &Show) -> Result<Table> {
    let (store, root) = (cx.call.store, PathPattern::from(&TreePath::root()));
    let (pattern, databases) = (show.pattern.as_ref().unwrap_or(&root), Databases::read(store)?);
    let mut nodes = BTreeMap::new();
    let mut add = |path, is_series| *nodes.entry(path).or_insert(false) |= is_series;
    let listed = match pattern.as_path().filter(|_| !series::is_system(pattern)) {
        Some(branch) => {
            store.children(&branch)?.into_iter().for_each(|child| add(child.path, child.is_series));
            Vec::new()
        }
        None => series::by_path(store, &under(pattern, Step::Many))?,
    };
    let listed = listed.iter().map(|series| (&series.path, true));
    for (path, is_series) in listed.chain(databases.declared().map(|path| (path, false))) {
        let mut start = TreePath::root();
        for node in path.nodes() {
            let is_parent = pattern.matches(&start);
            start.push(node);

            if is_parent {
                add(start.clone(), is_series && start == *path);
            }
        }
    }
    if matches!(show.subject, Subject::ChildNodes) {
        let names = nodes.keys().map(series::last_node);
        let (mut table, names) = (Table::of_texts(["ChildNodes"]), BTreeSet::from_iter(names));
        show.rows.of(names).try_for_each(|name| table.push(cx, &[text(name)]))?;
        return Ok(table);
    }
    let mut table = Table::of_texts(["ChildPaths", "NodeTypes"]);
    for (path, is_series) in show.rows.of(nodes) {
        cx.call.check()?;
        let role = match databases.of(&path) {
            None => "SG INTERNAL",
            Some(_) if is_series => "TIMESERIES",
            Some(database) if database == path => "DATABASE",
            Some(_) if series::is_system(pattern) || store.is_device(&path)? => "DEVICE",
            Some(_) => "INTERNAL",
        };
        table.push(cx, &[text(path.as_str()), text(role)])?;
    }
    Ok(table)
}
