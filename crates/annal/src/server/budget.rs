//! A fixed amount of something, such as bytes or turns, that requests share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{ApiError, Reason};

pub struct Budget {
    free: Arc<Semaphore>,
    total: u32,
    /// Completes "the server is ...".
    when_spent: &'static str,
}

/// Goes back to its budget when dropped.
pub type Share = OwnedSemaphorePermit;

impl Budget {
    pub fn new(total: usize, when_spent: &'static str) -> Self {
        let total = total.min(Semaphore::MAX_PERMITS).try_into().unwrap_or(u32::MAX);
        Self { free: Arc::new(Semaphore::new(total as usize)), total, when_spent }
    }

    /// Takes `amount` if it is free now.
    pub fn take(&self, amount: usize) -> Result<Share, ApiError> {
        self.free.clone().try_acquire_many_owned(self.at_most_all(amount)).map_err(|_| self.overloaded())
    }

    /// Waits its turn for `amount`. One who needs more than there is gets it all, and so runs alone.
    pub async fn wait_for(&self, amount: usize, patience: Duration) -> Result<Share, ApiError> {
        let turn = self.free.clone().acquire_many_owned(self.at_most_all(amount));
        tokio::time::timeout(patience, turn).await.ok().and_then(Result::ok).ok_or_else(|| self.overloaded())
    }

    pub fn in_use(&self) -> u64 {
        u64::from(self.total) - self.free.available_permits() as u64
    }

    fn at_most_all(&self, amount: usize) -> u32 {
        amount.min(self.total as usize) as u32
    }

    fn overloaded(&self) -> ApiError {
        ApiError::new(Reason::Overloaded, format!("the server is {}; retry shortly", self.when_spent))
    }
}
