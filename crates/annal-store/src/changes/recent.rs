//! The latest commits, in memory, for the peers that keep up. The head does not know which commit a sample is of.

use std::collections::VecDeque;
use std::sync::Arc;

use annal_codec::raw::Reader;

use crate::ids::Sequence;
use crate::log::{Record, RecordKind};

/// A larger commit would not fit a parcel, and so reaches the peers by way of the segments.
const MAX_COMMIT_BYTES: usize = 4 << 20;
/// What keeping a record takes beside its bytes.
const OVERHEAD_BYTES: usize = 64;
/// The catalog's changes get this many times less memory than the commits.
const CATALOG_SHARE: usize = 4;

pub(super) struct Commit {
    pub kind: RecordKind,
    pub sequence: Sequence,
    pub payload: Box<[u8]>,
}

#[derive(Default)]
pub(super) struct Recent {
    commits: VecDeque<Arc<Commit>>,
    /// Every commit after this one is here.
    complete_after: Sequence,
    bytes: usize,
    /// Records of the catalog's changes, each with the number of its first.
    catalog: VecDeque<(u64, Arc<[u8]>)>,
    catalog_bytes: usize,
    limit_bytes: usize,
}

impl Recent {
    pub fn new(complete_after: Sequence, limit_bytes: usize) -> Self {
        Self { complete_after, limit_bytes, ..Self::default() }
    }

    pub fn add(&mut self, records: &[Record<'_>]) {
        for &Record { kind, sequence, payload } in records {
            if payload.len() > MAX_COMMIT_BYTES {
                (self.commits, self.complete_after, self.bytes) = (VecDeque::new(), sequence, 0);
                continue;
            }
            self.bytes += payload.len() + OVERHEAD_BYTES;
            self.commits.push_back(Arc::new(Commit { kind, sequence, payload: payload.into() }));
        }
        self.keep_at_most(self.limit_bytes);
    }

    pub fn keep_at_most(&mut self, bytes: usize) {
        while let Some(oldest) = self.commits.pop_front_if(|_| self.bytes > bytes) {
            self.complete_after = oldest.sequence;
            self.bytes -= oldest.payload.len() + OVERHEAD_BYTES;
        }
    }

    pub fn add_catalog(&mut self, record: &[u8]) {
        let Ok(first_change) = Reader::new(record).varint() else { return };
        self.catalog_bytes += record.len() + OVERHEAD_BYTES;
        self.catalog.push_back((first_change, record.into()));
        let limit_bytes = self.limit_bytes / CATALOG_SHARE;
        while let Some((_, oldest)) = self.catalog.pop_front_if(|_| self.catalog_bytes > limit_bytes) {
            self.catalog_bytes -= oldest.len() + OVERHEAD_BYTES;
        }
    }

    /// The commits after one, unless some of them are forgotten: all, or the first that have this many bytes, and
    /// the deletes among the rest.
    pub fn after(&self, sequence: Sequence, mut bytes: usize) -> Option<[Vec<Arc<Commit>>; 2]> {
        if sequence < self.complete_after {
            return None;
        }
        let mut rest = self.commits.range(self.commits.partition_point(|it| it.sequence <= sequence)..);
        let mut first = Vec::new();
        while let Some(commit) = (bytes > 0).then(|| rest.next()).flatten() {
            bytes = bytes.saturating_sub(commit.payload.len());
            first.push(commit.clone());
        }
        Some([first, rest.filter(|commit| commit.kind == RecordKind::Delete).cloned().collect()])
    }

    pub fn last_sequence(&self) -> Sequence {
        self.commits.back().map_or(self.complete_after, |commit| commit.sequence)
    }

    /// The records with the catalog's changes from one on, unless some of them are forgotten.
    pub fn catalog_from(&self, change: u64) -> Option<Vec<Arc<[u8]>>> {
        let first = self.catalog.partition_point(|record| record.0 <= change).checked_sub(1)?;
        Some(self.catalog.range(first..).map(|record| record.1.clone()).collect())
    }
}
