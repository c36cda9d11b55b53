//! The only form in which a query keeps a histogram, so that none escapes its limits.

use std::ops::Deref;
use std::sync::Arc;

use super::Histogram;
use crate::context::Context;
use crate::error::Result;
use crate::memory::Charge;

/// A histogram that counts against the memory limit once, however many steps share it.
#[derive(Debug)]
pub struct Held {
    histogram: Histogram,
    _charge: Charge,
}

impl Held {
    /// Fails if there is no room for it, or the query should stop.
    pub fn new(histogram: Histogram, context: &Context) -> Result<Arc<Self>> {
        context.check()?;
        let mut charge = context.account.charge();
        charge.add(size_of::<Charge>() + histogram.bytes())?;
        Ok(Arc::new(Self { histogram, _charge: charge }))
    }
}

impl Deref for Held {
    type Target = Histogram;

    fn deref(&self) -> &Histogram {
        &self.histogram
    }
}
