//! Settles all that a table leaves open, or says which option must, before anything is written.

use std::collections::HashSet;

use annal_model::{Kind, Settings, TreePath};
use annal_wire::columns::{Series, SeriesName};
use jiff::tz::TimeZone;

use crate::cells::{BadValues, Reading};
use crate::error::{Error, Result, unreadable};
use crate::layout::{Group, Layout, ValueColumn};
use crate::marks::Marks;
use crate::number::Mark;
use crate::quality::Scheme;
use crate::source::{Progress, Table};
use crate::survey::{Survey, Track};
use crate::time::DateOrder;
use crate::vocabulary::{IDENTIFIER, VALIDITY, Words};
use crate::walk::{KEY_SEPARATOR, TrackName, Tracks};
use crate::{Options, exported};

/// Each chunk pays for every track that it has, so it should have many rows of each.
const CROWDED_PIECE_BYTES: usize = 8 << 20;

pub struct TablePlan {
    pub table: Table,
    pub layout: Layout,
    pub bad: BadValues,
    pub scheme: Scheme,
    /// By group.
    pub clocks: Vec<Clock>,
    pub points: Vec<Point>,
    /// By value column, the index of a track's point.
    pub tracks: Tracks<Vec<Option<usize>>>,
    /// The times of its first and last row, roughly and in order.
    pub span: [i64; 2],
    pub notes: Vec<String>,
}

pub struct Clock {
    pub order: DateOrder,
    pub has_open_dates: bool,
    /// That of times with no offset, if there are any.
    pub zone: Option<TimeZone>,
    pub is_descending: bool,
}

pub struct Point {
    pub series: Series,
    pub reading: Reading,
    /// Its nodes under the prefix, unless the table has its whole name.
    pub nodes: Option<Vec<String>>,
}

impl TablePlan {
    pub fn new(mut table: Table, mut layout: Layout, options: &Options, progress: Progress) -> Result<Self> {
        if layout.is_crowded {
            table.piece_bytes = CROWDED_PIECE_BYTES;
        }
        let bad = BadValues::new(&options.bad_values);
        let mut survey = Survey::of(&table, &layout, &bad, progress)?;
        let mut clocks = settle_clocks(&layout, &survey, options)?;
        // Where the time starts over as a column of text changes, that column names the rows.
        let turns =
            |survey: &Survey, clocks: &[Clock]| survey.steps[0].directions(clocks[0].order).into_iter().min();
        if layout.groups.len() == 1
            && !layout.groups[0].constants.is_empty()
            && options.name_columns.is_empty()
            && turns(&survey, &clocks) > Some(0)
        {
            let mut keyed = layout.clone();
            let Group { keys, values, constants, .. } = &mut keyed.groups[0];
            let varies = |column: &usize| {
                let index = values.iter().position(|value| value.column == *column);
                survey
                    .tracks
                    .iter()
                    .any(|(_, track)| index.is_some_and(|index| track.evidence[index].words.len() > 1))
            };
            constants.retain(varies);
            values.retain(|value| !constants.contains(&value.column));
            keys.splice(..0, constants.iter().copied());
            if !constants.is_empty() && !values.is_empty() {
                let again = Survey::of(&table, &keyed, &bad, progress)?;
                if turns(&again, &clocks) < turns(&survey, &clocks) {
                    (clocks, layout, survey) = (settle_clocks(&keyed, &again, options)?, keyed, again);
                }
            }
        }
        if let Some(line) =
            survey.new_title.filter(|_| layout.groups[0].keys.is_empty() && turns(&survey, &clocks) > Some(0))
        {
            return Err(unreadable!(
                "line {line} is the title of another table, whose times start over; put each table in a file of its own"
            ));
        }
        let quality = layout.groups.iter().flat_map(|group| &group.values).find_map(|value| value.quality);
        let name = quality.map_or("", |column| &layout.names[column]);
        let scheme = Scheme::settle(&survey.qualities, name, VALIDITY.has(name), &options.good_qualities)?;
        let ends =
            survey.steps[0].ends.into_iter().flatten().filter_map(|(_, time)| time.nanos(clocks[0].order));
        let span = [ends.clone().min().unwrap_or(0), ends.max().unwrap_or(0)];
        let notes = survey
            .qualities
            .unknown_word
            .iter()
            .filter(|_| options.good_qualities.is_empty())
            .map(|word| format!("the unknown quality {word:?} is taken as Bad"))
            .collect();
        let (points, tracks) = Default::default();
        let mut plan = Self { table, layout, bad, scheme, clocks, points, tracks, span, notes };
        plan.add_points(&survey, options)?;
        if plan.points.is_empty() {
            Err(Error::NoTable("it has times, but no values".into()))
        } else {
            Ok(plan)
        }
    }

    fn add_points(&mut self, survey: &Survey, options: &Options) -> Result<()> {
        let all = || survey.tracks.iter().flat_map(|(_, track)| &track.evidence);
        let numeric =
            || all().filter(|evidence| evidence.has_numbers() && evidence.kind(|_| false) != Kind::Text);
        let failures: HashSet<_> = numeric().flat_map(|evidence| &evidence.words).collect();
        let marks = Marks::new(numeric(), &self.layout, self.table.separator(), options.decimal);
        let mut with_small_wholes = HashSet::new();
        for (name, track) in &survey.tracks {
            let values = self.layout.groups[name.group].values.iter().zip(&track.evidence);
            with_small_wholes.extend(values.filter(|it| it.1.has_small_whole).map(|it| it.0.column));
        }
        for (name, track) in &survey.tracks {
            let (group, mut indexes) = (&self.layout.groups[name.group], Vec::new());
            for (value, evidence) in group.values.iter().zip(&track.evidence) {
                let title = &self.layout.names[value.column];
                // HOBOware has a column for each event in a logger's own life.
                let is_event = matches!(&evidence.words[..], [word] if Words("logged protokolliert").has(word))
                    && !evidence.has_numbers();
                if self.layout.export.is_none() && (evidence.is_empty() || is_event) {
                    if group.keys.is_empty() && (is_event || !title.starts_with("column ")) {
                        self.layout
                            .left_out
                            .push((value.column, if is_event { "the logger's own events" } else { "empty" }));
                    }
                    indexes.push(None);
                    continue;
                }
                let is_code =
                    evidence.is_padded() && IDENTIFIER.are_among(value.name.as_deref().unwrap_or(&name.keys));
                let kind = match (value.kind, evidence.kind(|word| failures.contains(word))) {
                    (Some(Kind::Text), _) => Kind::Text,
                    (Some(Kind::Int), Kind::Float) if !evidence.has_fraction => Kind::Int,
                    (None, _) if is_code => Kind::Text,
                    (_, found) => found,
                };
                if let Some(line) =
                    evidence.broken_line.filter(|_| kind != Kind::Text && self.table.separator().is_some())
                {
                    return Err(unreadable!(
                        "a quote on line {line} is not closed in its line, among the numbers of {title:?}"
                    ));
                } else if let [first, second] = &evidence.units[..] {
                    self.notes
                        .push(format!("{title:?} is kept as text, since it mixes {first} and {second}; export it without formatting"));
                }
                let mark = match kind {
                    Kind::Text => Mark::Point,
                    _ => marks.settle(evidence, with_small_wholes.contains(&value.column))?,
                };
                let unit = evidence.units.first().filter(|_| kind != Kind::Text).cloned();
                let point = point(
                    name,
                    track,
                    value,
                    Reading { kind, mark, unit, is_guarded: false },
                    self.layout.export.is_some(),
                    options,
                )?;
                indexes.push(Some(self.points.len()));
                self.points.push(point);
            }
            self.tracks.insert(name.clone(), indexes);
        }
        self.layout.left_out.sort_unstable_by_key(|&(column, why)| (why, column));
        Ok(())
    }

    /// Puts its points under `branch`.
    pub fn place_under(&mut self, branch: &TreePath) {
        for Point { series, nodes, .. } in &mut self.points {
            if let Some(nodes) = nodes {
                series.name =
                    SeriesName::Path(nodes.iter().fold(branch.clone(), |path, node| path.child(&**node)));
            }
        }
    }
}

fn point(
    name: &TrackName,
    track: &Track,
    value: &ValueColumn,
    mut reading: Reading,
    is_export: bool,
    options: &Options,
) -> Result<Point> {
    let [unit, description] = track.about.clone();
    if let Some((first, other)) = unit.as_ref().zip(track.other_unit.as_ref()) {
        return Err(unreadable!(
            "{:?} has both the units {first:?} and {other:?}; to make a point for each, give the columns of names and of units as --name-column",
            if name.keys.is_empty() { value.name.as_deref().unwrap_or_default() } else { &name.keys }
        ));
    }
    let mut nodes: Vec<_> = name
        .keys
        .split(KEY_SEPARATOR)
        .filter(|_| !name.keys.is_empty())
        .chain(value.name.as_deref())
        .map(str::to_owned)
        .collect();
    let whole =
        nodes.first().and_then(|first| first.parse::<TreePath>().ok()).filter(|path| path.depth() > 0);
    let whole = whole.map(|path| nodes[1..].iter().fold(path, |path, node| path.child(&**node)));
    let mut series = Series::from(SeriesName::Path(whole.clone().unwrap_or_else(TreePath::root)));
    if is_export {
        exported::describe(&mut series, unit, description)?;
    } else {
        let unit = reading.unit.clone().or(value.unit.clone()).or(unit);
        series.settings =
            Settings { unit, description: value.description.clone().or(description), ..Settings::default() };
    }
    reading.is_guarded = whole.is_some();
    match (whole, &options.prefix) {
        (None, None) => {
            return Err(unreadable!(
                "its points need a place in the tree; give one, as in --prefix root.plant"
            ));
        }
        (Some(path), Some(prefix)) if !path.is_labelled() && !path.starts_with(prefix) => {
            nodes = path.nodes().map(|node| node.name().into()).collect();
        }
        (Some(_), _) => return Ok(Point { series, reading, nodes: None }),
        (None, Some(_)) => {}
    }
    Ok(Point { series, reading, nodes: Some(nodes) })
}

fn settle_clocks(layout: &Layout, survey: &Survey, options: &Options) -> Result<Vec<Clock>> {
    let clocks = layout.groups.iter().zip(&survey.steps).map(|(group, steps)| {
        let order = steps.settle(options.date_order, &group.witnessed)?;
        let zone = steps.first_local.map(|line| {
            group.zone.clone().or(options.timezone.clone()).ok_or_else(|| {
                unreadable!("the time on line {line} has no zone; give the clock's, as in --timezone Europe/Berlin, UTC or +01:00")
            })
        });
        let [back, forward] = steps.directions(order);
        Ok(Clock { order, has_open_dates: steps.has_open_dates, zone: zone.transpose()?, is_descending: back > forward })
    });
    clocks.collect()
}
