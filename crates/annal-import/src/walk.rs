//! Sorts a chunk's rows into those of each track and those that are skipped. Both passes see them alike.

use foldhash::HashMap;
use indexmap::IndexMap;

use crate::cells::is_null;
use crate::error::{Result, unreadable};
use crate::layout::{Group, Layout};
use crate::report::Lines;
use crate::rows::{Cell, Chunk, Place, Row, at, filled_width};
use crate::time::{TimeReader, Written};

/// No cell of a name holds this.
pub const KEY_SEPARATOR: char = '\u{1f}';
const NO_TIME: &str = "no time that can be read";

/// The rows of one group that have the same keys, which are joined by [`KEY_SEPARATOR`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TrackName {
    pub group: usize,
    pub keys: String,
}

/// In the order of their first rows.
pub type Tracks<Track> = IndexMap<TrackName, Track, foldhash::fast::RandomState>;

/// The index of a track. Loggers go round their points in one order, so the `next` after the last is tried first.
pub fn find_track<Track>(tracks: &Tracks<Track>, next: &mut usize, name: &TrackName) -> Option<usize> {
    let is_next = tracks.get_index(*next).is_some_and(|(known, _)| known == name);
    is_next.then_some(*next).or_else(|| tracks.get_index_of(name)).inspect(|index| *next = index + 1)
}

pub trait Visitor {
    /// What is kept for a track in this chunk.
    type Track;

    fn start(&mut self, name: &TrackName) -> Result<Self::Track>;

    /// Takes a row, or says why it is skipped. It `continues` if the group's row before was of the same track.
    fn visit(&mut self, track: &mut Self::Track, row: Visited) -> std::result::Result<(), &'static str>;
}

pub struct Visited<'a> {
    pub line: u64,
    pub group: usize,
    pub time: &'a Written,
    pub cells: &'a Row<'a>,
    pub continues: bool,
}

pub struct Walked<Track> {
    /// In the order of their first rows.
    pub tracks: Vec<(TrackName, Track)>,
    pub rows: u64,
    pub skipped: Lines,
    pub remarked: Lines,
    /// The first line that is a title of its own, above the header again.
    pub new_title: Option<u64>,
}

struct GroupState<'a> {
    group: &'a Group,
    times: TimeReader<'a>,
    indexes: HashMap<String, usize>,
    last: Option<usize>,
    /// By track: the one whose row came next the last time. Loggers go round their points in one order.
    successors: Vec<usize>,
}

pub fn walk<V: Visitor>(layout: &Layout, chunk: &Chunk, visitor: &mut V) -> Result<Walked<V::Track>> {
    let state = |group| GroupState {
        group,
        times: TimeReader::new(&group.time),
        indexes: HashMap::default(),
        last: None,
        successors: Vec::new(),
    };
    let mut groups: Vec<_> = layout.groups.iter().map(state).collect();
    let mut walked = Walked {
        tracks: Vec::new(),
        rows: 0,
        skipped: Lines::default(),
        remarked: Lines::default(),
        new_title: None,
    };
    let (mut keys, mut title) = (String::new(), None);
    chunk.for_each_row(|place, cells| {
        let Place { line, is_unended, is_unclosed } = place;
        let mut fault = None;
        if line < layout.first_line {
            let is_title = filled_width(cells) > 0 && !layout.header_lines.contains(&line);
            fault = is_title.then_some("above the data");
        } else if is_unclosed && cells.last().is_some_and(|cell| cell.text().contains(['\n', '\r'])) {
            return Err(unreadable!("a quote on line {line} is not closed"));
        } else if is_unclosed
            || is_unended && cells.len() < layout.least_cells && groups[0].times.read(cells).is_some()
        {
            fault = Some("cut off by the end of the file");
        } else if cells.len() > layout.names.len() && filled_width(cells) > layout.names.len() {
            fault = Some(
                groups[0].times.read(cells).map_or(NO_TIME, |_| "more cells than the table has columns"),
            );
        } else {
            let mut is_read = false;
            for (index, state) in groups.iter_mut().enumerate() {
                match state.visit(index, line, cells, &mut keys, &mut walked.tracks, visitor)? {
                    Ok(()) => is_read = true,
                    Err(NO_TIME)
                        if state.is_blank(cells) && (layout.groups.len() > 1 || filled_width(cells) == 0) => {
                    }
                    Err(why) => fault = Some(why),
                }
            }
            walked.rows += u64::from(is_read);
            title = title.filter(|_| !is_read);
            if is_read && cells.len() < layout.least_cells {
                walked.remarked.add("fewer cells than the first rows, so the last were taken as empty", line);
            }
        }
        match fault {
            Some(NO_TIME) if layout.is_repeat_of_header(cells) => {
                walked.new_title = walked.new_title.or(title);
                walked.skipped.add("the header again", line);
            }
            Some(NO_TIME) if layout.is_other_header(cells) => {
                return Err(unreadable!(
                    "line {line} starts a table with other columns; put each table in a file of its own"
                ));
            }
            Some(why) => {
                title = (why == NO_TIME && layout.above.len() > layout.header_lines.len()).then_some(line);
                walked.skipped.add(why, line);
            }
            None => {}
        }
        Ok(())
    })?;
    Ok(walked)
}

impl GroupState<'_> {
    fn is_blank(&self, cells: &Row) -> bool {
        self.group
            .time
            .all()
            .chain(self.group.values.iter().map(|value| value.column))
            .all(|column| is_null(at(cells, column)))
    }

    #[inline(always)]
    fn visit<V: Visitor>(
        &mut self,
        group: usize,
        line: u64,
        cells: &Row,
        keys: &mut String,
        tracks: &mut Vec<(TrackName, V::Track)>,
        visitor: &mut V,
    ) -> Result<std::result::Result<(), &'static str>> {
        let Some(time) = self.times.read(cells) else { return Ok(Err(NO_TIME)) };
        let expected = match (self.last.map(|last| self.successors[last]), &self.group.keys[..]) {
            (next, []) => next,
            (Some(next), &[column]) => {
                matches!(cells.get(column), Some(&Cell::Text(text)) if text == tracks[next].0.keys)
                    .then_some(next)
            }
            _ => None,
        };
        let look_up = || {
            join_keys(self.group, cells, keys);
            self.indexes.get(keys).copied()
        };
        let index = match expected.or_else(look_up) {
            Some(index) => index,
            None if !self.group.keys.is_empty() && keys.chars().all(|it| it == KEY_SEPARATOR) => {
                return Ok(Err("no name"));
            }
            // WinCC marks the ends of its runs so.
            None if keys.starts_with("$RT_") => return Ok(Err("a mark of the logger's own")),
            None => {
                let name = TrackName { group, keys: keys.clone() };
                let track = visitor.start(&name)?;
                tracks.push((name, track));
                self.successors.resize(tracks.len(), tracks.len() - 1);
                *self.indexes.entry(keys.clone()).or_insert(tracks.len() - 1)
            }
        };
        self.last.into_iter().for_each(|last| self.successors[last] = index);
        let continues = self.last.replace(index) == Some(index);
        Ok(visitor.visit(&mut tracks[index].1, Visited { line, group, time, cells, continues }))
    }
}

#[inline(never)]
fn join_keys(group: &Group, cells: &Row, keys: &mut String) {
    keys.clear();
    for (index, &column) in group.keys.iter().enumerate() {
        keys.extend((index > 0).then_some(KEY_SEPARATOR));
        keys.push_str(&at(cells, column).text());
    }
}
