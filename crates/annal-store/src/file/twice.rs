//! The container of small files that much depends on, such as the manifest.
//!
//! The file is two equal copies, with zeros between them so that the second starts a 4,096-byte block. A copy is
//! the [preamble](super::format), the length of the fields (varint), those fields, and a little-endian CRC-32C of all that.

use std::path::Path;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes};

use super::{BLOCK_BYTES, Format, checksum};
use crate::error::{Error, Result};

impl Format {
    /// One copy, for a file that can be made anew. It is read like two.
    pub fn once(self, fields: &[u8]) -> Vec<u8> {
        let mut copy = self.preamble();
        put_bytes(&mut copy, fields);
        copy.extend(checksum(&copy).to_le_bytes());
        copy
    }

    /// The file that holds these fields.
    pub fn twice(self, fields: &[u8]) -> Vec<u8> {
        let copy = self.once(fields);
        [&copy[..], &vec![0; copy.len().wrapping_neg() % BLOCK_BYTES], &copy].concat()
    }

    /// Decodes the fields of a sound copy, and says whether all the rest of the file is sound too.
    pub fn read_twice<T>(
        self,
        file: &[u8],
        path: &Path,
        decode: impl FnOnce(&mut Reader<'_>) -> Result<T, Malformed>,
    ) -> Result<(T, bool)> {
        let damaged = |Malformed(cause)| Error::Damaged { path: path.to_owned(), offset: 0, cause };
        let Some(fields) = (0..file.len()).step_by(BLOCK_BYTES).find_map(|at| self.sound_fields(&file[at..]))
        else {
            self.refuse_unknown_version(file, path)?;
            return Err(damaged(Malformed("neither of its two copies passes its checksum")));
        };
        Ok((decode(&mut Reader::new(fields)).map_err(damaged)?, file == self.twice(fields)))
    }

    fn sound_fields(self, copy: &[u8]) -> Option<&[u8]> {
        let mut reader = Reader::new(copy.strip_prefix(&self.preamble()[..])?);
        let fields = reader.bytes().ok()?;
        let checked = copy.len() - reader.rest().len();
        (reader.array().ok()? == checksum(&copy[..checked]).to_le_bytes()).then_some(fields)
    }
}
