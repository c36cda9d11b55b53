//! The bulk write: series with their settings, and their samples as columns.
//!
//! A request is `ANCO`, the version 1 as a byte, and then any number of series. An unknown version is refused.
//! The pieces are those of [`annal_codec::raw`].
//!
//! | field    | encoding |
//! |----------|----------|
//! | name     | bytes: 0 and a path as text, or 1 and the name and value of each label as texts |
//! | settings | a byte whose bits 0 to 3 say which of these follow: text unit, text description, byte stepped, byte hold |
//! | rows     | varint |
//! | times    | byte 0 for those of the series before, or 1 and runs: varint rows, and the nanos that each adds to the time before, from 0 |
//! | values   | runs: varint rows, byte kind, varint quality, and a row each of 8 bytes for a scalar, or else a value |
//!
//! Times may be in any order, and of two samples with one series and time the later wins.

mod receive;
mod writer;

use annal_model::{Labels, Settings, TreePath};

pub use self::receive::write_columns;
pub use self::writer::Writer;

/// Where a server takes these requests, by POST.
pub const ROUTE: &str = "/api/v1/columns";
/// A request that has no series, with which every other starts.
pub const EMPTY_REQUEST: &[u8] = b"ANCO\x01";
/// The most samples in one request.
pub const MAX_SAMPLES: usize = 1 << 20;
/// The most series in one request.
pub const MAX_SERIES: usize = 1 << 16;

const MAGIC: &[u8] = b"ANCO";
const VERSION: u8 = EMPTY_REQUEST[MAGIC.len()];
const BY_PATH: u8 = 0;
const BY_LABELS: u8 = 1;
const SAME_TIMES: u8 = 0;
const OWN_TIMES: u8 = 1;

/// How a request names a series.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SeriesName {
    /// By its place in the tree.
    Path(TreePath),
    /// By its labels. One that is new to its metric gets its position in the tree by this order.
    Labels(Vec<(String, String)>),
}

impl From<&Labels> for SeriesName {
    fn from(labels: &Labels) -> Self {
        Self::Labels(pairs(labels))
    }
}

fn pairs(labels: &Labels) -> Vec<(String, String)> {
    labels.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

impl std::fmt::Display for SeriesName {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Path(path) => path.fmt(out),
            Self::Labels(pairs) => match Labels::new(pairs.iter().map(|(name, value)| (&**name, &**value))) {
                Ok(labels) => out.pad(&labels.to_string()),
                Err(_) => write!(out, "{pairs:?}"),
            },
        }
    }
}

/// A series, and what is to change of its unit, description, `stepped` and `hold`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the type's comment names both")]
pub struct Series {
    pub name: SeriesName,
    pub settings: Settings,
}

impl From<SeriesName> for Series {
    fn from(name: SeriesName) -> Self {
        Self { name, settings: Settings::default() }
    }
}
