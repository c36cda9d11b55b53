//! Reads a series from the [mounts](crate::mount) that have it. From one, its runs pass through as they are.

use std::sync::Arc;

use annal_model::{ObjectBody, Samples, TimeRange, Timestamp, Value};
use parking_lot::RwLock;

use super::merge::{Merger, Sources};
use super::run::{Inner, Run};
use crate::error::{Error, Result};
use crate::file::Access;
use crate::ids::Track;
use crate::mount::{FILE_ID_BITS, IdMap, Mounted};
use crate::object::with_body;
use crate::segment::Direction;

/// Several mounts' samples are merged this many slices at a time.
const SLICES_AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct MountSources {
    pub sources: Sources,
    pub ids: Arc<RwLock<IdMap>>,
}

impl Mounted {
    pub fn offer(&self, sources: Sources) -> MountSources {
        MountSources { sources: Sources { mark: self.mark, ..sources }, ids: self.ids.clone() }
    }
}

fn with_file_id(body: &ObjectBody, change: impl FnOnce(u64) -> u64) -> ObjectBody {
    let mut body = body.clone();
    if let ObjectBody::Packed { pack: id, .. } | ObjectBody::Sliced { segment: id, .. } = &mut body {
        *id = change(*id);
    }
    body
}

/// Makes an object's body say which mount it is from.
pub(crate) fn marked(value: Value, mark: u64) -> Value {
    match &value {
        Value::Object(object) if mark != 0 => with_body(object, with_file_id(&object.body, |id| id | mark)),
        _ => value,
    }
}

impl Sources {
    /// If a body is from a mount: that one's sources, and the body as they know it.
    pub fn mount_of(&self, body: &ObjectBody) -> Option<(&Sources, ObjectBody)> {
        let (first, mut mark) = (self.mounts.first().map(|_| body)?, 0);
        let own = with_file_id(first, |id| {
            mark = id >> FILE_ID_BITS << FILE_ID_BITS;
            id - mark
        });
        Some((&self.mounts.iter().find(|mount| mount.sources.mark == mark)?.sources, own))
    }
}

pub(super) struct Mounts<'a> {
    sources: &'a Sources,
    /// In the order of the sources, so that a later one wins.
    mergers: Vec<Merger<'a>>,
    /// The mounts that have the track at hand, each with its own number for it.
    members: Vec<(usize, Track)>,
    merged: Samples,
}

impl<'a> Mounts<'a> {
    pub fn new(sources: &'a Sources, access: Access) -> Option<Box<Self>> {
        let mergers = || sources.mounts.iter().map(|mount| Merger::new(&mount.sources, access)).collect();
        (!sources.mounts.is_empty()).then(|| {
            Box::new(Self { sources, mergers: mergers(), members: Vec::new(), merged: Samples::default() })
        })
    }

    fn find_members(&mut self, track: Track) {
        let mounts = self.sources.mounts.iter().enumerate();
        self.members.clear();
        self.members
            .extend(mounts.filter_map(|(index, mount)| Some((index, mount.ids.read().to_writer(track)?))));
    }

    /// The shortest of the members' stretches. Those that have nothing in `range` leave.
    fn shortest_stretch(
        &mut self,
        range: TimeRange,
        direction: Direction,
        slices: usize,
    ) -> Result<Option<TimeRange>> {
        let mut end = None::<Timestamp>;
        for place in (0..self.members.len()).rev() {
            let (index, own) = self.members[place];
            match self.mergers[index].next_stretch(own, range, direction, slices)? {
                Some(stretch) => end = end.into_iter().chain([direction.orient(stretch).last]).min(),
                None => _ = self.members.remove(place),
            }
        }
        Ok(end.map(|last| direction.orient(TimeRange { last, ..direction.orient(range) })))
    }

    pub fn next_stretch(
        &mut self,
        track: Track,
        range: TimeRange,
        direction: Direction,
        slices: usize,
    ) -> Result<Option<TimeRange>> {
        self.find_members(track);
        self.shortest_stretch(range, direction, slices)
    }

    /// Without `kept`, all of the samples come in one run.
    pub fn scan<E: From<Error>>(
        &mut self,
        track: Track,
        mut range: TimeRange,
        mut kept: Option<TimeRange>,
        gives_whole_slices: bool,
        mut visit: impl FnMut(Run<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.find_members(track);
        self.members.iter().for_each(|it| self.mergers[it.0].gives_whole_slices = gives_whole_slices);
        while self.members.len() > 1 {
            let stretch = self.shortest_stretch(range, Direction::Forward, SLICES_AT_ONCE)?;
            let Some(stretch) = stretch.filter(|_| self.members.len() > 1) else { break };
            let stretch = if kept.is_some() { stretch } else { range };
            let rest = (stretch.last < range.last).then(|| Timestamp(stretch.last.0 + 1));
            self.scan_stretch(stretch, kept.map(|_| stretch), rest, &mut visit)?;
            let Some(rest) = rest else { return Ok(()) };
            range.first = rest;
            kept = kept.map(|_| range);
        }
        let Some(&(index, own)) = self.members.first() else { return Ok(()) };
        self.mergers[index].others_start = None;
        self.mergers[index].scan_own(own, range, kept, visit)
    }

    /// A series that has moved between writers is in one at a time, and then keeps its summaries.
    fn scan_stretch<E: From<Error>>(
        &mut self,
        stretch: TimeRange,
        kept: Option<TimeRange>,
        rest: Option<Timestamp>,
        visit: &mut impl FnMut(Run<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut present = Vec::new();
        for &(index, own) in &self.members {
            let found = self.mergers[index].next_stretch(own, stretch, Direction::Forward, 1)?;
            present.extend(found.map(|_| (index, own)));
        }
        if let [(index, own)] = present[..] {
            self.mergers[index].others_start = rest;
            return self.mergers[index].scan_own(own, stretch, kept, visit);
        }
        self.merged.clear();
        for (index, own) in present {
            let merger = &mut self.mergers[index];
            let gives_whole_slices = std::mem::take(&mut merger.gives_whole_slices);
            merger.scan_own(own, stretch, Some(stretch), |run| run.append_to(&mut self.merged))?;
            merger.gives_whole_slices = gives_whole_slices;
        }
        self.merged.sort_keeping_last();
        if self.merged.is_empty() {
            return Ok(());
        }
        visit(Run(Inner::Decoded(&self.merged, 0..self.merged.len(), self.sources)))
    }
}
