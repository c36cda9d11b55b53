//! Working memory that outlives a slice, and the choice among trial encodings.

use crate::bins::Tables;

/// Buffers to borrow, so that nested columns allocate nothing once warm.
#[derive(Default)]
pub(crate) struct Scratch {
    buffers: Vec<Vec<u64>>,
    filled: Vec<Vec<u64>>,
    pub tables: Box<Tables>,
    pub bodies: crate::bodies::Bodies,
}

impl Scratch {
    /// Runs `work` with an empty buffer.
    #[inline(always)]
    pub fn with<T>(&mut self, work: impl FnOnce(&mut Self, &mut Vec<u64>) -> T) -> T {
        let mut buffer = self.buffers.pop().unwrap_or_default();
        buffer.clear();
        let result = work(self, &mut buffer);
        self.buffers.push(buffer);
        result
    }

    /// Runs `work` with `len` numbers, which hold whatever was left there.
    #[inline(always)]
    pub fn with_len<T>(&mut self, len: usize, work: impl FnOnce(&mut Self, &mut [u64]) -> T) -> T {
        let mut buffer = self.filled.pop().unwrap_or_default();
        if buffer.len() < len {
            buffer.resize(len, 0);
        }
        let result = work(self, &mut buffer[..len]);
        self.filled.push(buffer);
        result
    }
}

/// Keeps the shortest of several encodings that are appended at one place.
pub(crate) struct Shortest {
    start: usize,
}

impl Shortest {
    pub fn at_end_of(out: &[u8]) -> Self {
        Self { start: out.len() }
    }

    /// The length of the best so far.
    pub fn len(&self, out: &[u8]) -> usize {
        if out.len() == self.start { usize::MAX } else { out.len() - self.start }
    }

    /// Lets `encode` append a rival, or nothing. Of equals, the earlier stays.
    #[inline(always)]
    pub fn offer(&self, out: &mut Vec<u8>, encode: impl FnOnce(&mut Vec<u8>)) {
        let (best, rival_start) = (self.len(out), out.len());
        encode(out);
        if !(1..best).contains(&(out.len() - rival_start)) {
            out.truncate(rival_start);
        } else if rival_start > self.start {
            out.drain(self.start..rival_start);
        }
    }
}
