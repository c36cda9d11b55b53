//! Tells at once, of nearly every new series, that a table does not have it.
//!
//! A Bloom filter with all of a hash's bits in one word. It is built from the table when first needed,
//! and lives in the cache.

use std::sync::Arc;

use super::keys;
use super::table::Table;
use crate::error::Result;
use crate::file::{Access, Part};

const SERIES_A_WORD: u64 = 4;
/// A larger filter could leave the cache before it has repaid its building.
const MAX_CACHE_SHARE: u64 = 32;

pub(super) struct Filter(Vec<u64>);

impl Filter {
    /// Gives `None` for a table that is too large to have one.
    pub fn of(table: &Table) -> Result<Option<Arc<Self>>> {
        let words = (table.meta.series.end - table.meta.series.start).div_ceil(SERIES_A_WORD).max(1);
        if words * 8 > table.file.files.cache_limit_bytes() / MAX_CACHE_SHARE {
            return Ok(None);
        }
        let build = || {
            let mut filter = Self(vec![0; words as usize]);
            table.cursor(Access::Sequential)?.scan(&keys::hash(0)[..1], |key, _| {
                let (word, bits) = filter.place(keys::read_hash(key)?);
                filter.0[word] |= bits;
                Ok(())
            })?;
            Ok((filter, words as usize * 8))
        };
        table.file.cached(Part::Filter, build).map(Some)
    }

    /// Only the top 32 bits of a hash are stored.
    #[inline]
    fn place(&self, hash: u64) -> (usize, u64) {
        let stored = hash >> 32;
        let mixed = stored.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bits = [58, 52, 46, 40].into_iter().fold(0, |bits, shift| bits | 1 << (mixed >> shift & 63));
        (((stored * self.0.len() as u64) >> 32) as usize, bits)
    }

    #[inline]
    pub fn may_have(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        self.0[word] & bits == bits
    }
}
