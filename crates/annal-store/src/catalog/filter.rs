//! Tells at once, of nearly every new series, that a table does not have it.
//!
//! A Bloom filter with all of a hash's bits in one word. It is not stored, but built from the table.

use std::sync::Arc;

use super::keys;
use super::table::Table;
use crate::error::Result;
use crate::file::Access;

const SERIES_A_WORD: u64 = 4;

pub(super) struct Filter(Vec<u64>);

impl Filter {
    /// Gives a table's filter if it fits `budget_bytes`, which it then lessens. If not, the table loses it.
    pub fn of(table: &Table, budget_bytes: &mut u64) -> Result<Option<Arc<Self>>> {
        let words = table.header()?.roster.defined.len().div_ceil(SERIES_A_WORD).max(1);
        let mut kept = table.filter.lock();
        let Some(left) = budget_bytes.checked_sub(words * 8) else {
            *kept = None;
            return Ok(None);
        };
        *budget_bytes = left;
        if kept.is_none() {
            let mut filter = Self(vec![0; words as usize]);
            table.cursor(Access::Sequential)?.scan(&[keys::HASH], |key, _| {
                let (word, bits) = filter.place(keys::read_hash(key)?);
                filter.0[word] |= bits;
                Ok(())
            })?;
            *kept = Some(Arc::new(filter));
        }
        Ok(kept.clone())
    }

    /// Only the top 32 bits of a hash are stored.
    #[inline]
    fn place(&self, hash: u64) -> (usize, u64) {
        let stored = hash >> 32;
        let mixed = stored.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bits = [58, 52, 46, 40, 34].into_iter().fold(0, |bits, shift| bits | 1 << (mixed >> shift & 63));
        (((stored * self.0.len() as u64) >> 32) as usize, bits)
    }

    #[inline]
    pub fn may_have(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        self.0[word] & bits == bits
    }
}
