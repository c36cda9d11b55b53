//! From the names in a request to series ids: the cache first, and the catalog for what it misses.

use std::ops::Range;

use annal_model::{DuplicateLabel, Labels, METRIC_NAME};

use crate::catalog::{Candidate, MAX_NAMES_A_METRIC};
use crate::error::Result;
use crate::ids::SeriesId;
use crate::names::NameHash;
use crate::shared::Shared;

/// Misses are settled this many, or this many bytes, at a time, which bounds memory and lock times.
const MISSES_AT_ONCE: usize = 4096;
const MISS_BYTES_AT_ONCE: usize = 1 << 20;

/// What a protocol knows of the names in one request, for [`Store::resolve`](crate::Store::resolve).
pub trait Naming<'a> {
    /// Puts the labels of the name at `index` into `labels`, in the order in which they were sent.
    /// Called only for names that are not cached.
    ///
    /// Returns the hash to cache the name under, or `None` to leave it without an id. That may differ from
    /// the hash that was looked up, so a protocol can guess cheaply where a name ends.
    fn labels(&mut self, index: usize, labels: &mut Vec<(&'a str, &'a str)>) -> Option<NameHash>;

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
    #[error("the series is new, and the limit of {0} active series is reached")]
    ActiveSeries(usize),
    #[error("its metric would have more than the limit of {MAX_NAMES_A_METRIC} different label names")]
    LabelNames,
}

#[derive(Default)]
struct Misses<'a> {
    each: Vec<Miss<'a>>,
    encoded: String,
    names: Vec<&'a str>,
}

struct Miss<'a> {
    index: usize,
    hash: NameHash,
    metric: &'a str,
    encoded: Range<usize>,
    names: Range<usize>,
}

impl<'a> Misses<'a> {
    fn add(&mut self, index: usize, hash: NameHash, labels: &[(&'a str, &'a str)]) -> Result<(), Unnamed> {
        let (encoded_start, names_start) = (self.encoded.len(), self.names.len());
        Labels::encode(labels, &mut self.encoded).map_err(Unnamed::DuplicateLabel)?;
        if self.encoded.len() == encoded_start {
            return Err(Unnamed::NoLabels);
        }
        let mut metric = "";
        for &(name, value) in labels.iter().filter(|label| !label.1.is_empty()) {
            if name == METRIC_NAME { metric = value } else { self.names.push(name) }
        }
        let (encoded, names) = (encoded_start..self.encoded.len(), names_start..self.names.len());
        self.each.push(Miss { index, hash, metric, encoded, names });
        Ok(())
    }
}

impl Shared {
    pub fn resolve<'a>(
        &self,
        hashes: &[NameHash],
        naming: &mut impl Naming<'a>,
        ids: &mut Vec<Option<SeriesId>>,
    ) -> Result<()> {
        ids.clear();
        self.names.look_up(hashes, ids);
        let (mut misses, mut labels) = (Misses::default(), Vec::new());
        for index in 0..ids.len() {
            if ids[index].is_some() {
                continue;
            }
            labels.clear();
            if let Some(hash) = naming.labels(index, &mut labels)
                && let Err(why) = misses.add(index, hash, &labels)
            {
                naming.refused(index, why);
            }
            if misses.each.len() == MISSES_AT_ONCE || misses.encoded.len() >= MISS_BYTES_AT_ONCE {
                self.settle(&std::mem::take(&mut misses), naming, ids)?;
            }
        }
        if misses.each.is_empty() { Ok(()) } else { self.settle(&misses, naming, ids) }
    }

    fn settle<'a>(
        &self,
        misses: &Misses<'a>,
        naming: &mut impl Naming<'a>,
        ids: &mut [Option<SeriesId>],
    ) -> Result<()> {
        self.wait_for_room_in_catalog()?;
        let candidates: Vec<Candidate<'_>> = (misses.each.iter())
            .map(|miss| Candidate {
                labels: &misses.encoded[miss.encoded.clone()],
                metric: miss.metric,
                names: &misses.names[miss.names.clone()],
            })
            .collect();
        let limit = self.options.active_series_limit();
        self.names.age_if_crowded(limit);
        let found =
            self.catalog.find_or_create(&candidates, limit.saturating_sub(self.names.len()), limit)?;
        let mut named = Vec::with_capacity(found.len());
        for (miss, id) in misses.each.iter().zip(found) {
            match id {
                Ok(id) => named.push((miss.hash, *ids[miss.index].insert(id))),
                Err(why) => naming.refused(miss.index, why),
            }
        }
        self.names.insert(&named, limit);
        Ok(())
    }
}
