//! The first pass over a table: it gathers what only a whole column can tell, and writes nothing.

mod evidence;

use std::collections::BTreeSet;

use annal_store::cores;

pub use self::evidence::Evidence;
use crate::cells::BadValues;
use crate::error::Result;
use crate::layout::Layout;
use crate::parallel::for_each_chunk;
use crate::quality;
use crate::rows::at;
use crate::source::{Progress, Table};
use crate::time::Steps;
use crate::walk::{TrackName, Tracks, Visited, Visitor, Walked, find_track, walk};

#[derive(Default)]
pub struct Survey {
    pub tracks: Tracks<Track>,
    /// By group.
    pub steps: Vec<Steps>,
    pub qualities: quality::Seen,
    pub new_title: Option<u64>,
}

pub struct Track {
    /// By value column.
    pub evidence: Vec<Evidence>,
    /// The first cells that are filled in the columns of units and of descriptions.
    pub about: [Option<String>; 2],
    /// A unit that differs from the first.
    pub other_unit: Option<String>,
}

impl Track {
    fn compare_unit(&mut self, unit: &str) {
        if self.other_unit.is_none()
            && !unit.is_empty()
            && self.about[0].as_ref().is_some_and(|first| first != unit)
        {
            self.other_unit = Some(unit.into());
        }
    }
}

struct Surveyor<'a> {
    layout: &'a Layout,
    bad: &'a BadValues,
    steps: Vec<Steps>,
    /// By group.
    quality_columns: Vec<BTreeSet<usize>>,
    qualities: quality::Seen,
}

impl Survey {
    pub fn of(table: &Table, layout: &Layout, bad: &BadValues, progress: Progress) -> Result<Self> {
        let steps = vec![Steps::default(); layout.groups.len()];
        let survey = Self { steps: steps.clone(), ..Self::default() };
        for_each_chunk(
            |emit| table.read(progress, emit),
            cores(),
            survey,
            |chunk, turn| {
                let quality_columns = layout
                    .groups
                    .iter()
                    .map(|group| group.values.iter().filter_map(|it| it.quality).collect())
                    .collect();
                let mut surveyor = Surveyor {
                    layout,
                    bad,
                    steps: steps.clone(),
                    quality_columns,
                    qualities: quality::Seen::default(),
                };
                let walked = walk(layout, chunk, &mut surveyor)?;
                turn.take(|survey| survey.merge(surveyor, walked));
                Ok(())
            },
        )
    }

    fn merge(&mut self, surveyor: Surveyor, walked: Walked<Track>) {
        for ((steps, later), group) in self.steps.iter_mut().zip(&surveyor.steps).zip(&surveyor.layout.groups)
        {
            steps.merge(later, group.keys.is_empty());
        }
        self.qualities.merge(surveyor.qualities);
        self.new_title = self.new_title.or(walked.new_title);
        let mut next = 0;
        for (name, later) in walked.tracks {
            if let Some(index) = find_track(&self.tracks, &mut next, &name) {
                let track = &mut self.tracks[index];
                later.about[0].iter().chain(&later.other_unit).for_each(|unit| track.compare_unit(unit));
                track
                    .evidence
                    .iter_mut()
                    .zip(later.evidence)
                    .for_each(|(evidence, later)| evidence.merge(later));
                track
                    .about
                    .iter_mut()
                    .zip(later.about)
                    .for_each(|(about, later)| *about = about.take().or(later));
            } else {
                self.tracks.insert(name, later);
            }
        }
    }
}

impl Visitor for Surveyor<'_> {
    type Track = Track;

    fn start(&mut self, name: &TrackName) -> Result<Track> {
        Ok(Track {
            evidence: vec![Evidence::default(); self.layout.groups[name.group].values.len()],
            about: [None, None],
            other_unit: None,
        })
    }

    #[inline(always)]
    fn visit(&mut self, track: &mut Track, row: Visited) -> std::result::Result<(), &'static str> {
        let (group, cells) = (&self.layout.groups[row.group], row.cells);
        self.steps[row.group].add(row.line, row.time, row.continues);
        for (about, column) in track.about.iter_mut().zip([group.unit, group.description]) {
            if let (None, Some(column)) = (&about, column) {
                *about = Some(at(cells, column).text()).filter(|text| !text.is_empty()).map(Into::into);
            }
        }
        if let Some(export) = &self.layout.export {
            export
                .written_number(cells)
                .into_iter()
                .for_each(|cell| track.evidence[0].add(row.line, cell, self.bad));
            return Ok(());
        }
        group.unit.into_iter().for_each(|column| track.compare_unit(&at(cells, column).text()));
        for (evidence, value) in track.evidence.iter_mut().zip(&group.values) {
            evidence.add(row.line, value.cell(cells), self.bad);
        }
        self.quality_columns[row.group].iter().for_each(|&column| self.qualities.add(at(cells, column)));
        Ok(())
    }
}
