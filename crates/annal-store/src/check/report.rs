//! What a check found, or a repair did.

use std::fmt;
use std::path::{Path, PathBuf};

use annal_model::{Labels, TimeRange, TreePath};

use crate::file::Flaw;

/// The outcome of [`Folder::check`](crate::Folder::check) or [`Folder::repair`](crate::Folder::repair).
#[derive(Debug, Default)]
pub struct Report {
    /// How many files were verified.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// How many references to objects in packs were followed.
    pub references: u64,
    /// One entry a damaged file.
    pub damage: Vec<Damage>,
    /// The samples that the damage costs.
    pub losses: Vec<LostSamples>,
    /// What else it costs, and what was done about it.
    pub notes: Vec<String>,
    /// Where a repair has put the damaged files and this report.
    pub set_aside: Option<PathBuf>,
}

/// A damaged file.
#[derive(Clone, Debug)]
pub struct Damage {
    /// Where it is.
    pub path: PathBuf,
    /// The byte at which the worst of the damage starts.
    pub offset: u64,
    /// What is wrong there.
    pub cause: &'static str,
    /// How many places are damaged.
    pub places: usize,
    /// Whether parity or a second copy makes up for all of them.
    pub is_mendable: bool,
}

/// Samples that cannot be read.
#[derive(Clone, Debug)]
pub struct LostSamples {
    /// Their series, if it is known.
    pub series: Option<Labels>,
    /// From the first to the last.
    pub span: TimeRange,
    /// How many they are, if that is known.
    pub samples: Option<u64>,
    /// What else there is to know, if anything.
    pub remark: &'static str,
}

impl Damage {
    pub(crate) fn of(path: PathBuf, flaws: &[Flaw]) -> Option<Self> {
        let &Flaw { offset, cause, is_mendable } = flaws.iter().min_by_key(|flaw| flaw.is_mendable)?;
        Some(Self {
            path,
            offset,
            cause,
            places: flaws.chunk_by(|a, b| a.offset == b.offset).count(),
            is_mendable,
        })
    }

    pub(crate) fn whole(path: PathBuf, cause: &'static str, is_mendable: bool) -> Self {
        Self { path, offset: 0, cause, places: 1, is_mendable }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.path.display(), self.cause)?;
        if self.offset > 0 {
            write!(out, ", at byte {}", self.offset)?;
        }
        if self.places > 1 {
            write!(out, " (one of {} places)", self.places)?;
        }
        Ok(())
    }
}

impl fmt::Display for LostSamples {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.series.as_ref().map(|labels| (labels, TreePath::of_point(labels.encoded()))) {
            Some((_, Some(path))) => write!(out, "{path}")?,
            Some((labels, None)) => write!(out, "{labels}")?,
            None => write!(out, "unknown series")?,
        }
        let TimeRange { first, last } = self.span;
        match self.samples {
            Some(1) => write!(out, ": 1 sample")?,
            Some(count) => write!(out, ": {count} samples")?,
            None => write!(out, ": samples")?,
        }
        if first == last { write!(out, " at {first}") } else { write!(out, " from {first} to {last}") }?;
        if self.remark.is_empty() { Ok(()) } else { write!(out, " ({})", self.remark) }
    }
}

impl Report {
    pub(crate) fn note_mendable(&mut self, path: &Path) {
        self.damage.iter_mut().filter(|it| it.path == path).for_each(|it| it.is_mendable = true);
    }

    /// Whether the damage costs nothing.
    pub fn is_lossless(&self) -> bool {
        self.losses.is_empty() && self.damage.iter().all(|damage| damage.is_mendable)
    }
}

/// One line for each finding.
impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.damage.iter().try_for_each(|damage| writeln!(out, "damaged: {damage}"))?;
        self.losses.iter().try_for_each(|loss| writeln!(out, "lost: {loss}"))?;
        self.notes.iter().try_for_each(|note| writeln!(out, "note: {note}"))
    }
}
