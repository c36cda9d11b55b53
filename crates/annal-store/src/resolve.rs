//! From the names in a request to series ids: the cache first, and the catalog for what it misses.

use std::ops::Range;

use annal_model::{DuplicateLabel, Labels};

use crate::catalog::{Candidate, MAX_NAMES_A_METRIC};
use crate::confine::Confined;
use crate::error::Result;
use crate::ids::SeriesId;
use crate::names::NameHash;
use crate::shared::Shared;

/// Misses are settled this many, or this many bytes, at a time, which bounds memory and lock times.
const MISSES_AT_ONCE: usize = 4096;
const MISS_BYTES_AT_ONCE: usize = 1 << 20;

/// What a protocol knows of the names in one request, for [`Store::resolve`](crate::Store::resolve).
pub trait Naming {
    /// Puts the labels of the name at `index` into `name`.
    /// Called only for names that are not cached.
    ///
    /// Returns the hash to cache the name under, or `None` to leave it without an id. That may differ from
    /// the hash that was looked up, so a protocol can guess cheaply where a name ends.
    fn labels(&mut self, index: usize, name: &mut Name) -> Option<NameHash>;

    /// Learns why the store gave no id to the name at `index`.
    fn refused(&mut self, index: usize, why: Unnamed);
}

/// Why the store gave a name no id.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Unnamed {
    #[error(transparent)]
    DuplicateLabel(DuplicateLabel),
    #[error("a series needs at least one label")]
    NoLabels,
    #[error("the series is new, and the limit of {0} active series (max_active_series) is reached")]
    ActiveSeries(usize),
    #[error("its metric would have more than the limit of {MAX_NAMES_A_METRIC} different label names")]
    LabelNames,
    #[error("it would be merged with another source, {0}, which came to have the same name first")]
    OtherSource(String),
    #[error("it is outside of what this token is confined to")]
    Forbidden,
}

/// Takes the labels of one series.
#[derive(Default)]
pub struct Name {
    /// Encoded, in the order in which they were sent.
    sent: String,
    last_label: Range<usize>,
    /// Whether they are out of order, or some are empty, so that `sent` is not their one encoded form.
    is_irregular: bool,
    source: String,
}

impl Name {
    /// Adds a label. A label that is new to its metric gets the next position in the tree.
    #[inline]
    pub fn push(&mut self, label: &str, value: &str) {
        self.is_irregular |= value.is_empty() || self.sent[self.last_label.clone()] >= *label;
        Labels::encode_text(label, &mut self.sent);
        self.last_label = self.sent.len() - label.len()..self.sent.len();
        Labels::encode_text(value, &mut self.sent);
    }

    /// Says what a name mapping made these labels from. A series keeps the first source that it is given.
    pub fn set_source(&mut self, source: &str) {
        source.clone_into(&mut self.source);
    }

    fn clear(&mut self) {
        self.sent.clear();
        self.source.clear();
        (self.last_label, self.is_irregular) = (0..0, false);
    }
}

impl<'a> Extend<(&'a str, &'a str)> for Name {
    fn extend<I: IntoIterator<Item = (&'a str, &'a str)>>(&mut self, labels: I) {
        labels.into_iter().for_each(|(label, value)| self.push(label, value));
    }
}

#[derive(Default)]
struct Misses {
    each: Vec<Miss>,
    text: String,
}

struct Miss {
    index: usize,
    hash: NameHash,
    labels: Range<usize>,
    as_sent: Range<usize>,
    source: Range<usize>,
}

impl Misses {
    fn add(
        &mut self,
        index: usize,
        hash: NameHash,
        name: &Name,
        confined: Option<&Confined>,
    ) -> Result<(), Unnamed> {
        let (start, text) = (self.text.len(), &mut self.text);
        let mut as_sent = None;
        if name.is_irregular {
            let sent: Vec<_> = Labels::decode(&name.sent).collect();
            Labels::encode(&sent, text).map_err(Unnamed::DuplicateLabel)?;
            let sent_start = text.len();
            let present = sent.into_iter().filter(|label| !label.1.is_empty());
            present.flat_map(<[&str; 2]>::from).for_each(|part| Labels::encode_text(part, text));
            as_sent = Some(sent_start..text.len());
        } else {
            text.push_str(&name.sent);
        }
        let labels = start..as_sent.as_ref().map_or(text.len(), |sent| sent.start);
        if labels.is_empty() {
            return Err(Unnamed::NoLabels);
        } else if confined.is_some_and(|confined| !confined.allows(&text[labels.clone()])) {
            text.truncate(start);
            return Err(Unnamed::Forbidden);
        }
        let source = text.len()..text.len() + name.source.len();
        text.push_str(&name.source);
        self.each.push(Miss { index, hash, as_sent: as_sent.unwrap_or(labels.clone()), labels, source });
        Ok(())
    }
}

impl Shared {
    pub fn resolve(
        &self,
        hashes: &[NameHash],
        confined: Option<&Confined>,
        naming: &mut impl Naming,
        ids: &mut Vec<Option<SeriesId>>,
    ) -> Result<()> {
        ids.clear();
        self.names.look_up(hashes, ids);
        let (mut misses, mut name) = (Misses::default(), Name::default());
        for index in 0..ids.len() {
            if ids[index].is_some() {
                continue;
            }
            name.clear();
            if let Some(hash) = naming.labels(index, &mut name)
                && let Err(why) = misses.add(index, hash, &name, confined)
            {
                naming.refused(index, why);
            }
            if misses.each.len() == MISSES_AT_ONCE || misses.text.len() >= MISS_BYTES_AT_ONCE {
                self.settle(&std::mem::take(&mut misses), naming, ids)?;
            }
        }
        if misses.each.is_empty() { Ok(()) } else { self.settle(&misses, naming, ids) }
    }

    fn settle(&self, misses: &Misses, naming: &mut impl Naming, ids: &mut [Option<SeriesId>]) -> Result<()> {
        self.wait_for_room_in_catalog()?;
        let text = |range: &Range<usize>| &misses.text[range.clone()];
        let candidates: Vec<Candidate<'_>> = (misses.each.iter())
            .map(|miss| Candidate {
                labels: text(&miss.labels),
                as_sent: text(&miss.as_sent),
                source: text(&miss.source),
            })
            .collect();
        let limit = self.options.active_series_limit();
        self.names.age_if_crowded(limit);
        let revision = self.names.revision();
        // Series whose samples a full disk refuses would still take its reserve.
        let admitted = self.files.room.data.admit(0);
        let room = if admitted.is_ok() { limit.saturating_sub(self.names.len()) } else { 0 };
        let found = self.catalog.find_or_create(&candidates, room, limit)?;
        if found.iter().any(Result::is_err) {
            admitted?;
        }
        let mut named = Vec::with_capacity(found.len());
        for (miss, id) in misses.each.iter().zip(found) {
            match id {
                Ok(id) => named.push((miss.hash, *ids[miss.index].insert(id))),
                Err(why) => naming.refused(miss.index, why),
            }
        }
        self.names.insert(&named, revision, limit);
        Ok(())
    }
}
