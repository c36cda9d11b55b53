//! Finds damage that is wide enough to have cost a record which was logged twice.

use super::{HEADER_BYTES, Record, Scanned};
use crate::file::{BLOCK_BYTES, PREAMBLE_BYTES};

impl Scanned<'_> {
    /// Whether damage may have taken both copies of a synced record. Those of catalog changes each start a block.
    pub fn may_lack_twins(&self, file: &[u8], file_number: u64) -> bool {
        let mut last_end = PREAMBLE_BYTES;
        self.records.iter().take_while(|it| it.0 <= self.last_group).any(|&(end, record)| {
            let start = std::mem::replace(&mut last_end, end + record.stored_bytes());
            let block = if start == PREAMBLE_BYTES { 0 } else { start.next_multiple_of(BLOCK_BYTES) };
            let is_one_record = |at: usize| {
                let found = Record::split(&file[at..], file_number, at);
                found.is_some_and(|it| (at + HEADER_BYTES + it.1.len()).next_multiple_of(BLOCK_BYTES) >= end)
            };
            block + BLOCK_BYTES < end && !is_one_record(start) && !is_one_record(block)
        })
    }
}
