//! What the bucket says of each writer.
//!
//! | key under the prefix   | content                                                          |
//! |------------------------|------------------------------------------------------------------|
//! | `positions`            | the storage groups and each metric's label positions, as JSON    |
//! | `nodes/NAME/node`      | a [`Node`], as JSON                                              |
//! | `nodes/NAME/manifest`  | the last manifest whose files are all here, or [`NOTHING_SHIPPED`] |
//! | `nodes/NAME/PATH`      | each catalog table, segment and pack, named as in a data folder  |

use std::fmt::{self, Display};
use std::io::{Error, ErrorKind, Result};
use std::str::FromStr;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Bucket;

const NODES: &str = "nodes";
const MAX_NAME_BYTES: usize = 63;
pub(crate) const VERSION: u32 = 1;
/// Stands in for the manifest from before a writer's first key, so that a missing one always means a loss.
pub(crate) const NOTHING_SHIPPED: &str = "nothing is shipped yet\n";
/// A writer takes no write until it has been live in the bucket for so long, so readers need not ask for every read.
pub(crate) const NOTICE: Duration = Duration::from_millis(500);
/// How long a process waits for the holder of its name to answer, and before it takes writes without having reached the bucket.
pub(crate) const SILENCE: Duration = Duration::from_secs(5);

/// Names a writer. Where two have a sample of one series and time, that of the greater name counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct NodeName(String);

/// A writer, as it describes itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// Of this layout.
    pub version: u32,
    /// Changes when it is restored from the bucket, after which it may give ids and files' names out again.
    pub epoch: u64,
    /// Where readers reach it.
    pub url: String,
    /// False once it has stopped with everything shipped.
    pub is_live: bool,
    /// How many `root.sgN` branches its tree has, as every writer's in the bucket does.
    pub storage_groups: u32,
    /// Names the process that holds the name.
    pub run: u64,
    /// Another process that wants the name. The holder clears this to show that it is running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rival: Option<u64>,
}

impl FromStr for NodeName {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if is_plain && name.starts_with(|it: char| it.is_ascii_alphanumeric()) && name.len() <= MAX_NAME_BYTES
        {
            Ok(Self(name.to_owned()))
        } else {
            Err(format!(
                "a node's name is a letter or digit, and then up to {} of those, dots, hyphens and underscores",
                MAX_NAME_BYTES - 1
            ))
        }
    }
}

impl TryFrom<String> for NodeName {
    type Error = String;

    fn try_from(name: String) -> std::result::Result<Self, String> {
        name.parse()
    }
}

impl Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl NodeName {
    /// The writers that have used the bucket, in order.
    pub fn all_in(bucket: &Bucket) -> Result<Vec<Self>> {
        Ok(bucket.folders(NODES)?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Whether the bucket has any of its tables, segments or packs.
    pub(crate) fn has_files_in(&self, bucket: &Bucket) -> Result<bool> {
        Ok(!bucket.folders(&self.key(""))?.is_empty())
    }

    /// The key of one of its files, given by its path in a data folder.
    pub fn key(&self, path: &str) -> String {
        format!("{NODES}/{self}/{path}")
    }
}

impl Node {
    /// Its key is this under [`NodeName::key`].
    pub const FILE: &str = "node";

    /// Reads what a writer has put.
    pub fn decode(json: &[u8]) -> Result<Self> {
        decode(json)
    }
}

/// Reads JSON that has the field `version`.
pub(crate) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_slice::<Versioned>(json)?.version {
        VERSION => Ok(serde_json::from_slice(json)?),
        other => Err(Error::new(
            ErrorKind::InvalidData,
            format!("the bucket has layout version {other}, which this release cannot read"),
        )),
    }
}
