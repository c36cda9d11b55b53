//! The preamble that starts every file, and the checksum that all formats use.
//!
//! | offset | bytes | field                                                  |
//! |--------|-------|--------------------------------------------------------|
//! | 0      | 8     | magic: `annalMAN`, `annalLOG`, `annalCAT`, `annalSEG`, `annalPAK`, `annalLED`, `annalEND`, `annalSCR` or `annalBAK` |
//! | 8      | 4     | format version, little-endian                          |
//!
//! A file with a known magic and an unknown version is refused.

use std::path::Path;

use crate::error::{Error, Result};

pub(crate) const PREAMBLE_BYTES: usize = 12;
const VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Manifest,
    Log,
    Table,
    Segment,
    Pack,
    Ledger,
    LogEnds,
    Scrub,
    Backup,
}

impl Format {
    pub const ALL: [Self; 9] = [
        Self::Manifest,
        Self::Log,
        Self::Table,
        Self::Segment,
        Self::Pack,
        Self::Ledger,
        Self::LogEnds,
        Self::Scrub,
        Self::Backup,
    ];

    /// The format of a file that starts with these bytes.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|format| bytes.starts_with(format.magic()))
    }

    fn magic(self) -> &'static [u8; 8] {
        match self {
            Self::Manifest => b"annalMAN",
            Self::Log => b"annalLOG",
            Self::Table => b"annalCAT",
            Self::Segment => b"annalSEG",
            Self::Pack => b"annalPAK",
            Self::Ledger => b"annalLED",
            Self::LogEnds => b"annalEND",
            Self::Scrub => b"annalSCR",
            Self::Backup => b"annalBAK",
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Manifest | Self::Ledger | Self::LogEnds | Self::Scrub => "",
            Self::Backup => "backup",
            Self::Log => "log",
            Self::Table => "cat",
            Self::Segment => "seg",
            Self::Pack => "pack",
        }
    }

    pub fn preamble(self) -> Vec<u8> {
        [self.magic().as_slice(), &VERSION.to_le_bytes()].concat()
    }

    /// Fails if `bytes` start like a file of this kind that a later release wrote.
    pub fn refuse_unknown_version(self, bytes: &[u8], path: &Path) -> Result<()> {
        match bytes.strip_prefix(self.magic()).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes)
        {
            None | Some(VERSION) => Ok(()),
            Some(version) => Err(Error::UnknownVersion { path: path.to_owned(), version }),
        }
    }

    /// The number in the name of a file of this kind.
    pub fn number_of(self, path: &Path) -> Option<u64> {
        path.file_stem()
            .filter(|_| path.extension() == Some(self.extension().as_ref()))?
            .to_str()?
            .parse()
            .ok()
    }
}

/// CRC-32C.
pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}
