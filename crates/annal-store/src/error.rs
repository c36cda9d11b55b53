//! What can go wrong, and what the caller should do about it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) const REMEDY: &str = "stop annal and run `annal check --repair`, with `--backup` if you have one";

/// The result of a store call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the store. One failed commit fails every write in it, so it can be cloned.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: Arc<io::Error> },
    #[error("{path} is damaged at byte {offset}: {cause}; {REMEDY}")]
    Damaged { path: PathBuf, offset: u64, cause: &'static str },
    #[error(
        "{path} has format version {version}, which this release cannot read; use the newer annal that wrote it, or if none did, move it away and run `annal check --repair`"
    )]
    UnknownVersion { path: PathBuf, version: u32 },
    #[error(
        "{path} is missing or older than the data beside it, such as {unlisted}; \
         `annal check --repair` rebuilds it. Nothing was changed"
    )]
    ManifestLost { path: PathBuf, unlisted: PathBuf },
    #[error("the catalog in {path} has no labels for series {id}; {REMEDY}")]
    LabelsLost { path: PathBuf, id: u64 },
    #[error("a restore or a clone into {path} was interrupted; run the same command again")]
    Unfinished { path: PathBuf },
    #[error("{path} is in use by another annal; stop that one, or choose another folder")]
    Locked { path: PathBuf },
    #[error("this store was created with {created} storage groups, which cannot change to {asked}")]
    StorageGroups { created: u32, asked: u32 },
    #[error("there is already a series at {0}; nothing was changed")]
    Taken(annal_model::TreePath),
    #[error(
        "{series} already has an object at {time} that this write would replace; nothing was stored. Choose another time, or ask to overwrite it"
    )]
    Conflict {
        series: String,
        time: annal_model::Timestamp,
        /// Every series and time of the write at which that is so.
        all: Vec<(crate::SeriesId, annal_model::Timestamp)>,
    },
    #[error(
        "{mark} is missing, so that folder does not hold this store's objects; mount their volume, or give the folder that has this file. If they are lost for good, create that file and run `annal check --repair`"
    )]
    ObjectsMissing { mark: PathBuf },
    #[error("{path} holds the objects of another store; give each store a folder of its own")]
    ForeignObjects { path: PathBuf },
    #[error("the manifest does not list pack {id}, which a sample refers to; {REMEDY}")]
    PackLost { id: u64 },
    #[error("a running read or upload still holds a file with erased data; erase again when it has ended")]
    InUse,
    #[error("{0}")]
    Invalid(String),
    #[error("{0} is outside of what this token is confined to")]
    Forbidden(String),
    #[error("{0}")]
    Expired(crate::Expired),
    #[error("retention removed an empty series while it was being written to; send the write again")]
    Retired,
    #[error(
        "the store takes {used_bytes} bytes, and this write would pass its quota of {quota_bytes}; delete data, shorten a retention or raise the quota"
    )]
    QuotaFull { used_bytes: u64, quota_bytes: u64 },
    #[error("writes come faster than the disk takes them; retry shortly")]
    Overloaded,
    #[error("the disk of {path} is full; delete data or free space, and writes resume by themselves")]
    DiskFull { path: PathBuf },
    #[error("the store is closing")]
    Closed,
}

/// What a caller should do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The same request will fail again.
    FixRequest,
    /// The handle is [confined](crate::Store::confined) to other series.
    Forbidden,
    /// The request would replace something that is stored.
    Conflict,
    /// The same request may succeed later.
    Retry,
    /// An operator must look at the files.
    Repair,
}

impl Error {
    /// What the caller should do.
    pub fn remedy(&self) -> Remedy {
        match self {
            Self::Invalid(_) | Self::Expired(_) | Self::StorageGroups { .. } => Remedy::FixRequest,
            Self::Taken(_) | Self::Conflict { .. } => Remedy::Conflict,
            Self::InUse
            | Self::Retired
            | Self::DiskFull { .. }
            | Self::QuotaFull { .. }
            | Self::Io { .. }
            | Self::Locked { .. }
            | Self::Overloaded
            | Self::Closed => Remedy::Retry,
            Self::Forbidden(_) => Remedy::Forbidden,
            Self::Damaged { .. }
            | Self::UnknownVersion { .. }
            | Self::ManifestLost { .. }
            | Self::Unfinished { .. }
            | Self::ObjectsMissing { .. }
            | Self::ForeignObjects { .. }
            | Self::PackLost { .. }
            | Self::LabelsLost { .. } => Remedy::Repair,
        }
    }
}

/// Takes damage for an answer, and any other error for a failure.
pub(crate) fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Damaged { .. }) => Ok(None),
        result => result.map(Some),
    }
}

pub(crate) trait IoContext<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.to_owned(), cause: Arc::new(cause) })
    }
}
