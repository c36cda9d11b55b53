//! Counts the memory that queries hold, against one limit for all of them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result};

/// A query this small is not refused for what others hold.
const SMALL_QUERY_BYTES: usize = 4 << 20;
/// A charge takes up to this much more than it needs, so that threads seldom touch the shared counts.
const SLACK_BYTES: usize = 16 << 10;

/// One query's share.
#[derive(Debug)]
pub struct Account {
    own_bytes: AtomicUsize,
    all_bytes: Arc<AtomicUsize>,
    limit_bytes: usize,
}

impl Account {
    pub fn open(all_bytes: Arc<AtomicUsize>, limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self { own_bytes: AtomicUsize::new(0), all_bytes, limit_bytes })
    }

    pub fn charge(self: &Arc<Self>) -> Charge {
        Charge { account: self.clone(), used_bytes: 0, taken_bytes: 0 }
    }
}

/// Bytes that count until this is dropped.
#[derive(Debug)]
pub struct Charge {
    account: Arc<Account>,
    used_bytes: usize,
    taken_bytes: usize,
}

impl Charge {
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        self.raise_to(self.used_bytes.saturating_add(bytes))
    }

    pub fn raise_to(&mut self, bytes: usize) -> Result<()> {
        let Account { own_bytes, all_bytes, limit_bytes } = &*self.account;
        let refusal = || Err(Error::Memory { limit_bytes: *limit_bytes });
        if bytes > *limit_bytes {
            return refusal();
        }
        self.used_bytes = self.used_bytes.max(bytes);
        if bytes > self.taken_bytes {
            let more = bytes - self.taken_bytes + SLACK_BYTES.min(bytes / 8);
            self.taken_bytes += more;
            let (own, all) =
                (own_bytes.fetch_add(more, Relaxed) + more, all_bytes.fetch_add(more, Relaxed) + more);
            if own > *limit_bytes || (all > *limit_bytes && own > SMALL_QUERY_BYTES) {
                return refusal();
            }
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.taken_bytes
    }

    pub fn absorb(&mut self, mut other: Self) {
        self.used_bytes += other.used_bytes;
        self.taken_bytes += std::mem::take(&mut other.taken_bytes);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.taken_bytes > 0 {
            self.account.own_bytes.fetch_sub(self.taken_bytes, Relaxed);
            self.account.all_bytes.fetch_sub(self.taken_bytes, Relaxed);
        }
    }
}
