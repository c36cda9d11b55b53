//! The file `log-ends` says which log files there are and how far each had been synced, so that the loss of the
//! newest, or of any one's end, is noticed.
//!
//! Invariant: it never says more than is durable, and it names a log file before that takes a commit.
//!
//! The file is [one copy](crate::file) of these varints: a count, and for each log file its number and its least size.

use std::collections::BTreeMap;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_varint};

use crate::error::{Error, IoContext, Result};
use crate::file::{Files, Format, if_there};

pub(crate) const LOG_ENDS: &str = "log-ends";

/// More than so many in a row are not missing: a number is wrong.
const MAX_MISSING_LOGS: u64 = 10_000;

/// The size of each log file without its filler, by its number.
#[derive(Clone, Default)]
pub(crate) struct Ends(pub BTreeMap<u64, u64>);

impl Ends {
    /// Nothing if the file is lost.
    pub fn read(files: &Files) -> Result<Option<Self>> {
        let path = files.root.join(LOG_ENDS);
        let bytes = files.read_whole(&path)?.unwrap_or_default();
        // A flipped bit may look like another version, which the manifest and the logs would have too.
        Ok(Format::LogEnds.read_twice(&bytes, &path, Self::decode).ok().map(|it| it.0))
    }

    /// Those of the log files that are there, for a store that is being made or repaired.
    pub fn found(files: &Files) -> Result<Self> {
        let mut ends = Self::default();
        for (number, path) in files.list_logs()? {
            let size = files.disk.open(&path).and_then(|file| super::filler::size_without(&*file));
            ends.0.extend(if_there(size).doing("read", &path)?.map(|size| (number, size)));
        }
        Ok(ends)
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        (0..reader.count()?)
            .map(|_| Ok((reader.varint()?, reader.varint()?)))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn write(&self, files: &Files) -> Result<()> {
        let mut fields = Vec::new();
        put_varint(&mut fields, self.0.len() as u64);
        self.0
            .iter()
            .flat_map(|(&number, &bytes)| [number, bytes])
            .for_each(|it| put_varint(&mut fields, it));
        files.replace_whole(&files.root.join(LOG_ENDS), &Format::LogEnds.once(&fields))
    }

    /// The least size that this log file can have.
    pub fn of(&self, number: u64) -> u64 {
        self.0.get(&number).copied().unwrap_or(0)
    }

    /// The number of the newest log file, given that of the newest that is otherwise known.
    pub fn newest(&self, known: u64) -> u64 {
        (known..u64::MAX).find(|number| !self.0.contains_key(&(number + 1))).unwrap_or(known)
    }

    /// The newest file's number and size, which only grow.
    pub fn reach(&self) -> (u64, u64) {
        self.0.last_key_value().map_or((0, 0), |(&number, &bytes)| (number, bytes))
    }
}

/// The last of the log files that are there from `first` on, or else `first`. Their numbers ascend.
pub(crate) fn last_found(files: &Files, first: u64, found: impl IntoIterator<Item = u64>) -> Result<u64> {
    found.into_iter().filter(|&number| number > first).try_fold(first, |last, number| {
        if number - last <= MAX_MISSING_LOGS {
            return Ok(number);
        }
        Err(Error::Invalid(format!(
            "{} is far past log file {last}; move it away if it is not this store's, and else the manifest and the ledger",
            super::path(files, number).display()
        )))
    })
}
