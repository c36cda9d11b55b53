//! The parts of a write that were not stored, for the reply and the metrics.

use std::fmt::{self, Display, Write};

/// Why a part of a write can be refused, in any protocol.
pub const REASONS: &[&str] = &[
    "active_series_limit",
    "cluster_limit",
    "conflict",
    "expired",
    "forbidden",
    "illegal_path",
    "invalid_histogram",
    "invalid_labels",
    "invalid_metadata",
    "invalid_quality",
    "label_limit",
    "malformed_line",
    "malformed_series",
    "not_utf8",
    "other_source",
    "size_limit",
    "time_out_of_range",
    "wrong_type",
];

/// Examples are kept of each reason, so that a common one cannot crowd out a rare one.
const EXAMPLES_A_REASON: usize = 3;
const MAX_EXAMPLE_BYTES: usize = 300;

/// Counts what was refused by reason, and names the first few of each.
#[derive(Clone, Debug, Default)]
pub struct Refusals(Vec<Refused>);

#[derive(Clone, Debug)]
struct Refused {
    reason: &'static str,
    count: u64,
    examples: Vec<String>,
}

impl Refusals {
    /// Records `count` items. `reason` is one of [`REASONS`]; `example` is called only if it will be shown.
    pub fn add<T: Display>(&mut self, reason: &'static str, count: u64, example: impl FnOnce() -> T) {
        let index = self.0.iter().position(|refused| refused.reason == reason).unwrap_or_else(|| {
            debug_assert!(REASONS.contains(&reason), "{reason} is not listed");
            self.0.push(Refused { reason, count: 0, examples: Vec::new() });
            self.0.len() - 1
        });
        let refused = &mut self.0[index];
        refused.count += count;
        if refused.examples.len() < EXAMPLES_A_REASON {
            refused.examples.push(example().to_string());
        }
    }

    /// How many items were refused for this reason, and the first of them.
    pub fn first(&self, reason: &str) -> Option<(u64, &str)> {
        let refused = self.0.iter().find(|refused| refused.reason == reason)?;
        Some((refused.count, &refused.examples[0]))
    }

    /// Whether everything was stored.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many items were refused for each reason.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().map(|refused| (refused.reason, refused.count))
    }
}

/// Starts with the counts, because senders log only the start of a reply.
impl Display for Refusals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> = self.counts().map(|(reason, count)| format!("{count} for {reason}")).collect();
        write!(f, "refused {}; the rest is stored", counts.join(", "))?;
        self.0.iter().flat_map(|refused| &refused.examples).try_for_each(|example| write!(f, ". {example}"))
    }
}

/// The start of what a sender chose, short enough for a message.
pub fn abridged(text: impl Display) -> String {
    struct Bounded(String);
    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let fitting = text.floor_char_boundary(MAX_EXAMPLE_BYTES - self.0.len());
            self.0.push_str(&text[..fitting]);
            if fitting == text.len() { Ok(()) } else { Err(fmt::Error) }
        }
    }
    let mut out = Bounded(String::new());
    if write!(out, "{text}").is_err() {
        out.0.push('…');
    }
    out.0
}
