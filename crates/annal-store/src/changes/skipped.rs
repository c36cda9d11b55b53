//! What a peer will never get.

const MAX_EXAMPLE_CHARS: usize = 1000;

/// Why something is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    /// The peer would not store it.
    Refused,
    /// It is damaged here.
    Unreadable,
    /// Retention removed it before it was sent. The count is an upper bound.
    Expired,
    /// Events that either side has lost, and that are no longer kept.
    Missed,
}

impl Skip {
    /// Every reason.
    pub const ALL: [Self; 4] = [Self::Refused, Self::Unreadable, Self::Expired, Self::Missed];

    /// One word for it, and what to tell an operator.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Refused => ("refused", "the replica refused some changes for good"),
            Self::Unreadable => ("unreadable", "damaged data was not replicated"),
            Self::Expired => ("expired", "retention removed samples before they were replicated"),
            Self::Missed => ("missed", "the replica may have missed changes"),
        }
    }
}

/// Samples, series or events that did not get through, and never will.
#[derive(Debug, Default)]
pub struct Shortfall {
    /// How many.
    pub count: u64,
    /// Names the first, and the cause. It is empty if nothing fell short.
    pub example: String,
}

impl Shortfall {
    pub(super) fn add(&mut self, count: u64, example: impl FnOnce() -> String) {
        if self.example.is_empty() {
            self.example = example().chars().take(MAX_EXAMPLE_CHARS).collect();
        }
        self.count += count;
    }
}

/// A shortfall for each reason.
#[derive(Default)]
pub(super) struct Skipped([Shortfall; Skip::ALL.len()]);

impl Skipped {
    pub fn add(&mut self, reason: Skip, count: u64, example: impl FnOnce() -> String) {
        self.0[reason as usize].add(count, example);
    }

    pub fn absorb(&mut self, reason: Skip, Shortfall { count, example }: Shortfall) {
        self.add(reason, count, || example);
    }

    pub fn take(&mut self) -> Vec<(Skip, Shortfall)> {
        Skip::ALL.into_iter().zip(std::mem::take(&mut self.0)).filter(|it| !it.1.example.is_empty()).collect()
    }
}
