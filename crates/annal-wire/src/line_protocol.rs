//! Receives Influx line protocol: stores the good lines, and names the bad ones by number.
//!
//! A field's name is only hashed, with its line's key, as the two lie in the request. They are parsed and
//! checked when the store does not know that hash.

mod chunk;
mod fault;
mod key;
mod lone_quality;
mod mapping;
mod quality;
mod scan;
mod template;

use annal_model::Timestamp;
use annal_store::Store;

use self::chunk::{Chunk, Pass};
pub use self::fault::BadLine;
pub use self::key::{ENDS_MEASUREMENT, ENDS_NAME, escape, unescape};
pub use self::quality::{QualityRule, Scheme};
use self::scan::Scanner;
pub use self::template::{InvalidTemplate, Template};
use crate::intake::{Limits, Outcome, Receiver};

/// How a server turns lines into series.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The limits on a series' labels.
    pub limits: Limits,
    /// Which fields and tags are qualities.
    pub quality: QualityRule,
    /// The first that fits a line gives its fields their paths. Without one they are named by labels.
    pub templates: Vec<Template>,
    /// Tags that may change while a templated point stays the same sensor.
    pub ignored_tags: Vec<String>,
}

/// Lines, and what their sender says of them.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The body, decompressed.
    pub lines: &'a [u8],
    /// The database or bucket, or nothing.
    pub database: &'a str,
    /// The retention policy, or nothing.
    pub retention_policy: &'a str,
    /// The unit of the times.
    pub precision: Precision,
    /// The time of the lines that have none.
    pub now: Timestamp,
    /// Whether the good lines are stored even if others are bad.
    pub accepts_partial: bool,
}

/// The unit of a request's times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// So many nanoseconds.
    Nanos(i64),
    /// The coarsest of s, ms, µs and ns in which the time is within 5 billion seconds of 1970.
    ByMagnitude,
}

impl Precision {
    /// Reads a precision as any version of InfluxDB spells it.
    pub fn named(name: &str) -> Option<Self> {
        Some(Self::Nanos(match name {
            "auto" => return Some(Self::ByMagnitude),
            "n" | "ns" | "nanosecond" => 1,
            "u" | "us" | "µs" | "microsecond" => 1_000,
            "ms" | "millisecond" => 1_000_000,
            "s" | "second" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        }))
    }

    #[inline(always)]
    fn time(self, units: i64) -> Option<Timestamp> {
        let unit_nanos = match (self, units.unsigned_abs()) {
            (Self::Nanos(nanos), _) => nanos,
            (_, ..5_000_000_000) => 1_000_000_000,
            (_, ..5_000_000_000_000) => 1_000_000,
            (_, ..5_000_000_000_000_000) => 1_000,
            _ => 1,
        };
        units.checked_mul(unit_nanos).map(Timestamp)
    }

    fn truncate(self, time: Timestamp) -> Timestamp {
        match self {
            Self::Nanos(unit) => Timestamp(time.0 - time.0 % unit),
            Self::ByMagnitude => time,
        }
    }
}

impl Receiver {
    /// Returns once the good lines are durable. The refusals count lines, and the first bad ones are listed.
    pub fn write_lines(
        &mut self,
        store: &Store,
        request: &Request,
        options: &Options,
    ) -> annal_store::Result<(Outcome, Vec<BadLine>)> {
        let quality = options.quality.narrowed_to(request.lines);
        let mut run = |pass| {
            let mut scanner = Scanner::new(request.lines, request.precision, request.now);
            let mut chunk = Chunk::new(store, request, options, pass);
            self.batch.clear();
            while chunk.fill(&mut scanner, &quality, &mut self.hashes) {
                chunk.resolve(&self.hashes, &mut self.ids)?;
                if pass == Pass::Write {
                    chunk.add_samples(&self.ids, &mut self.batch)?;
                }
            }
            chunk.finish(&mut self.batch)
        };
        for rehearsal in [Pass::Check, Pass::Name].into_iter().filter(|_| !request.accepts_partial) {
            let (outcome, bad_lines) = run(rehearsal)?;
            if !bad_lines.is_empty() {
                return Ok((outcome, bad_lines));
            }
        }
        run(Pass::Write)
    }
}
