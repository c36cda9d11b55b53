//! The file `bucket` in a writer's data folder: a [`Record`], as JSON. It ties the folder to its name in the bucket.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Error, ErrorKind, Result, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::refusal;
use crate::{NodeName, node};

pub(super) const FILE: &str = "bucket";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub version: u32,
    pub url: String,
    pub has_instance_credentials: bool,
    pub name: NodeName,
    /// The bucket has another from a restore or repair in this folder until the next start.
    pub epoch: u64,
    /// The last process of this folder that held the name, and any that may have since.
    pub runs: Vec<u64>,
    /// The [`place_of`] the folder in which the name was last held.
    pub place: String,
    /// The next file id at the first start that has not reached the bucket. A key from there on is another's.
    pub unconfirmed_from: Option<u64>,
    /// The keys that are waiting out their grace, each with its start in Unix nanoseconds.
    pub unused_since: BTreeMap<String, i64>,
}

impl Record {
    pub fn read(data: &Path) -> Result<Option<Self>> {
        let path = data.join(FILE);
        match fs::read(&path).and_then(|json| node::decode(&json)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            read => read
                .map(Some)
                .map_err(|it| Error::new(it.kind(), format!("cannot read {}: {it}", path.display()))),
        }
    }

    pub fn write(&self, data: &Path) -> Result<()> {
        let (path, draft) = (data.join(FILE), data.join(FILE).with_extension("new"));
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(data)?.sync_all()
        };
        write().map_err(|it| Error::other(format!("cannot write {}: {it}", path.display())))
    }
}

/// Tells a folder from any copy of it, even one on a clone of the machine. Within one place, the store's lock keeps
/// two processes apart.
pub(super) fn place_of(data: &Path) -> Result<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    fs::metadata(data).map(|folder| format!("{}:{}:{}", boot.trim(), folder.dev(), folder.ino()))
}

/// Fails if the folder is a writer's. Without its bucket, it would lack its evicted files, and readers would miss its writes.
pub fn refuse_if_shipped(data: &Path) -> Result<()> {
    Record::read(data)?.map_or(Ok(()), |Record { url, name, .. }| {
        Err(refusal(format!(
            "{} is the folder of a writer; start it with --s3 {url} --node {name}",
            data.display()
        )))
    })
}
