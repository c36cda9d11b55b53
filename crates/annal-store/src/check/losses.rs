//! Puts what damage costs in terms of series and times.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_model::{Labels, Samples, TimeRange, Timestamp};

use super::slices::Lost;
use super::{Assessment, Damage, Examination, LostSamples, Report};
use crate::catalog::{Catalog, made_up_name};
use crate::changes::LOST_EVENTS;
use crate::contents::{Contents, Gap, LogFile};
use crate::error::{Error, Result, unless_damaged};
use crate::file::Access;
use crate::ids::{Sequence, Track};
use crate::read::{Merger, Sources};
use crate::recovery::Setback;
use crate::retention::SUSPENDED;
use crate::segment::{Deletes, Segment, Segments};
use crate::tombstone::Tombstone;

const MAY_SHOW: &str = "values that they had replaced may show again";
const DANGLING: &str = "it refers to an object that no pack has";

/// A loss whose series has not been looked up yet.
type Unnamed = (Option<Track>, LostSamples);

fn loss(track: Option<Track>, span: TimeRange, samples: Option<u64>, remark: &'static str) -> Unnamed {
    let is_of_exemplars = track.is_some_and(|track| track != Track::samples(track.series()));
    (
        track,
        LostSamples {
            series: None,
            span,
            samples,
            remark: if is_of_exemplars { "exemplars" } else { remark },
        },
    )
}

impl Contents {
    /// Whether no commit can have been in a gap of the log with this index.
    pub fn is_harmless(&self, index: usize, gap: &Gap) -> bool {
        let (earlier, later) = (&self.logs[..index], &self.logs[index + 1..]);
        let after =
            gap.after.or_else(|| earlier.iter().rev().find_map(|it| Some(*it.sequences.as_ref()?.end())));
        let before = gap.before.or_else(|| later.iter().find_map(|it| Some(*it.sequences.as_ref()?.start())));
        gap.is_padding
            || (!gap.is_cut
                && before.is_some_and(|it| it <= after.unwrap_or(self.manifest.flushed_sequence).next()))
    }
}

impl Examination {
    pub(super) fn report_losses(&self, assessment: &Assessment, report: &mut Report) -> Result<()> {
        let Contents { manifest, logs, .. } = &self.contents;
        let mut stored = Vec::new();
        for deletes in Deletes::among(&manifest.segments) {
            let paths = Vec::from_iter(deletes.copies.iter().map(|copy| copy.file.path()));
            let Some(header) = unless_damaged(deletes.header())? else {
                let (count, path) = (deletes.copies[0].meta.deletes, paths[0].display());
                report.notes.push(format!(
                    "the {count} deletes in {path} and in its copy are lost, so what they hid may show again; repeat each recent delete, as audit/changes.log lists them"
                ));
                continue;
            };
            stored.extend_from_slice(&header.deletes);
            paths.iter().for_each(|path| report.note_mendable(path));
        }
        let deletes =
            Vec::from_iter(stored.iter().map(|it| &**it).chain(logs.iter().flat_map(|log| &log.deletes)));
        // Sending a lost object again is one way to mend it.
        let logged = logs
            .iter()
            .flat_map(|log| &log.objects)
            .map(|&(sequence, track, time, _)| ((track, time), sequence));
        let (logged, mut losses) = (BTreeMap::from_iter(logged), Vec::new());
        for (index, (segment, sifted)) in manifest.segments.iter().zip(&assessment.segments).enumerate() {
            let (meta, path) = (&segment.meta, segment.file.path());
            if sifted.has_lost_header && sifted.lost.is_empty() {
                report.note_mendable(&path);
            }
            losses.extend((sifted.is_unreadable && meta.samples > 0).then(|| {
                let remark = if self.older_than(segment).next().is_some() { MAY_SHOW } else { "" };
                loss(None, meta.span, Some(meta.samples), remark)
            }));
            report
                .damage
                .extend(sifted.has_dangling_references.then(|| Damage::whole(path, DANGLING, false)));
            for lost @ &Lost { track, span, count, .. } in &sifted.lost {
                let is_replaced = || {
                    logged.contains_key(&(track, span.first))
                        || has_sample(&manifest.segments[index + 1..], track, span)
                };
                if !(is_deleted(&deletes, track, span, meta.clean_through)
                    || (count == Some(1) && is_replaced()))
                {
                    losses.push(loss(Some(track), span, count, self.remark_on(segment, lost)));
                }
            }
        }
        for (&(track, time), &sequence) in &assessment.lost_in_log {
            let span = TimeRange { first: time, last: time };
            if logged[&(track, time)] == sequence && !is_deleted(&deletes, track, span, sequence) {
                losses.push(loss(Some(track), span, Some(1), ""));
            }
        }
        for index in 0..logs.len() {
            self.report_log(index, assessment, &mut losses, report)?;
        }
        for (&index, remains) in &assessment.tables {
            let path = manifest.tables[index].file.path();
            if !remains.renamed.is_empty() {
                let (count, path) = (remains.renamed.len(), path.display());
                let ids =
                    Vec::from_iter(remains.renamed.iter().take(20).map(|it| it.0.0.to_string())).join(", ");
                report.notes.push(format!(
                    "the names of {count} series in {path} are lost; a repair keeps their samples as root.lost.series_N, among them {ids}"
                ));
            }
            report.notes.extend(remains.may_lack_entries.then(|| {
                format!(
                    "any settings, retention rules, renames and label positions in {} may be lost",
                    path.display()
                )
            }));
        }
        if self.has_lost_records(assessment) {
            report.notes.extend(manifest.may_have_rules.then(|| SUSPENDED.to_owned()));
            report.notes.push(LOST_EVENTS.to_owned());
        }
        report.references = assessment.segments.iter().chain(&assessment.logs).map(|it| it.references).sum();
        report.losses = self.named(losses);
        report.damage.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(())
    }

    fn has_lost_records(&self, assessment: &Assessment) -> bool {
        assessment.tables.values().any(|remains| remains.may_lack_entries) || self.contents.may_lack_changes()
    }

    pub(super) fn setbacks(&self, assessment: &Assessment, report: &Report) -> Vec<Setback> {
        let all = [
            (Setback::Data, !report.is_lossless()),
            (Setback::Records, self.has_lost_records(assessment)),
            (Setback::Names, assessment.tables.values().any(|remains| !remains.renamed.is_empty())),
        ];
        all.into_iter().filter_map(|(setback, applies)| applies.then_some(setback)).collect()
    }

    fn remark_on(&self, segment: &Segment, lost: &Lost) -> &'static str {
        let has_track = |it: &Arc<Segment>| {
            it.meta.span.overlaps(lost.span)
                && it.header().is_ok_and(|header| header.tracks.contains(lost.track.0))
        };
        let may_show = lost.times.is_empty() && self.older_than(segment).any(has_track);
        match (may_show, lost.count) {
            (true, _) => MAY_SHOW,
            (false, None) => "if it had any then",
            (false, Some(_)) => "",
        }
    }

    fn report_log(
        &self,
        index: usize,
        assessment: &Assessment,
        losses: &mut Vec<Unnamed>,
        report: &mut Report,
    ) -> Result<()> {
        let log: &LogFile = &self.contents.logs[index];
        let is_harmless = |gap: &Gap| self.contents.is_harmless(index, gap);
        report.damage.extend(Damage::of(log.path.clone(), &log.flaws(is_harmless)));
        for gap in log.gaps.iter().filter(|gap| !is_harmless(gap)) {
            let guessed = gap.guess.iter().map(|(&track, &span)| {
                loss(Some(track), span, None, "a guess: the damage may be in the name or the time")
            });
            losses.extend(guessed);
            let place = match log.bytes {
                None => "in".to_owned(),
                Some(_) if gap.is_cut => format!("from byte {} of", gap.offset),
                Some(_) => format!("at byte {} of", gap.offset),
            };
            report.notes.push(format!(
                "any write or delete {place} {} is lost{}",
                log.path.display(),
                self.contents
                    .files
                    .describe(&log.path)?
                    .map_or(String::new(), |it| format!("; it was made by {}", it.changed))
            ));
        }
        if assessment.logs[index].has_dangling_references {
            report.damage.push(Damage::whole(log.path.clone(), DANGLING, false));
        }
        if !log.tracks.is_disjoint(&assessment.unnamed) {
            report.damage.push(Damage::whole(
                log.path.clone(),
                "it has samples of series whose labels are lost",
                false,
            ));
            let (mut span, mut count) = (TimeRange::EMPTY, 0);
            log.sifted(&self.contents.files, |_, track, sample| {
                if assessment.unnamed.contains(track.0) {
                    (span, count) =
                        (span.hull(TimeRange { first: sample.time, last: sample.time }), count + 1);
                }
                false
            })?;
            losses.push(loss(None, span, Some(count), ""));
        }
        Ok(())
    }

    fn named(&self, mut losses: Vec<Unnamed>) -> Vec<LostSamples> {
        let Contents { manifest, logs, .. } = &self.contents;
        let catalog = Catalog::new(manifest.identity, manifest.tables.clone(), 0);
        logs.iter()
            .filter(|_| !losses.is_empty())
            .flat_map(|log| &log.catalog)
            .for_each(|it| _ = catalog.replay(it));
        let view = catalog.view();
        let mut reader = view.label_reader(Access::Cached);
        losses.sort_by_key(|(track, loss)| (*track, loss.span.first));
        let mut name = |id| {
            reader.read(id, Labels::from_encoded).ok().flatten().unwrap_or_else(|| made_up_name(id.get()))
        };
        losses
            .into_iter()
            .map(|(track, loss)| LostSamples { series: track.map(|it| name(it.series())), ..loss })
            .collect()
    }
}

fn is_deleted(deletes: &[&Tombstone], track: Track, span: TimeRange, clean_through: Sequence) -> bool {
    deletes.iter().any(|it| {
        it.tracks.contains(track.0) && it.reaches(span, clean_through) && it.covers_track(track, span)
    })
}

fn has_sample(segments: &[Arc<Segment>], track: Track, at: TimeRange) -> bool {
    let near = segments.iter().filter(|segment| segment.meta.span.overlaps(at)).cloned().collect();
    let (sources, mut found) =
        (Sources { segments: Segments::new(near), ..Sources::default() }, Samples::default());
    let scanned =
        Merger::new(&sources, Access::Cached).scan::<Error>(track, at, |run| run.append_stored(&mut found));
    scanned.is_ok() && found.times().iter().any(|&time: &Timestamp| at.contains(time))
}
