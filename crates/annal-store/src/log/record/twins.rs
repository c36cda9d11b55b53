//! Finds damage that is wide enough to have cost a record which was logged twice.

use super::{HEADER_BYTES, Record, Scanned};
use crate::file::{BLOCK_BYTES, PREAMBLE_BYTES};

/// The offset before which each record of a log file that was logged twice has a copy left.
#[derive(Clone, Copy, Default)]
pub(crate) struct Twins {
    whole_until: u64,
    last_group: u64,
}

impl Twins {
    /// Whether both copies of a synced record may be gone, from a file that is known to have had `least_bytes`.
    pub fn may_be_lost(self, least_bytes: u64) -> bool {
        self.whole_until < self.last_group.max(least_bytes)
    }
}

impl Scanned<'_> {
    /// The copies of catalog changes each start a block.
    pub fn twins(&self, file: &[u8], file_number: u64) -> Twins {
        let starts =
            [PREAMBLE_BYTES].into_iter().chain(self.records.iter().map(|it| it.0 + it.1.stored_bytes()));
        let ends = self.records.iter().map(|it| it.0).chain([usize::MAX]);
        let whole_until = starts.zip(ends).find_map(|(start, end)| {
            let block = if start == PREAMBLE_BYTES { 0 } else { start.next_multiple_of(BLOCK_BYTES) };
            let end_of_record = |at: usize| {
                let found = file.get(at..).and_then(|bytes| Record::split(bytes, file_number, at));
                found.map_or(0, |it| (at + HEADER_BYTES + it.1.len()).next_multiple_of(BLOCK_BYTES))
            };
            let one_loss = Some(block + BLOCK_BYTES).filter(|&it| it < end)?;
            Some(one_loss.max(end_of_record(start)).max(end_of_record(block))).filter(|&it| it < end)
        });
        let whole_until = whole_until.expect("the last gap has no end") as u64;
        Twins { whole_until, last_group: self.last_group as u64 }
    }
}
