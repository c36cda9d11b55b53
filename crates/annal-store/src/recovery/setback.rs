//! What a loss asks of the next start. Each kind is an empty file in the data folder, which is made before the loss
//! is final, and removed once the catalog has what follows from it.

use std::path::PathBuf;

use crate::error::{Remedy, Result};
use crate::file::Files;
use crate::shared::Shared;

#[derive(Clone, Copy)]
pub(crate) enum Setback {
    /// Anything that a site may have sent.
    Data,
    /// Entries of the catalog, such as retention rules and the events that wait for a replica.
    Records,
    /// The names of series.
    Names,
}

impl Setback {
    fn path(self, files: &Files) -> PathBuf {
        files.root.join(match self {
            Self::Data => "lost-data",
            Self::Records => "lost-records",
            Self::Names => "lost-names",
        })
    }

    pub fn note(self, files: &Files) -> Result<()> {
        files.replace_whole(&self.path(files), &[])
    }
}

impl Shared {
    /// Must come before replication and retention start.
    pub fn take_up_setbacks(&self) -> Result<()> {
        for setback in [Setback::Records, Setback::Names, Setback::Data] {
            let path = setback.path(&self.files);
            if !self.files.exists(&path)? {
                continue;
            }
            match setback {
                Setback::Data => match self.void_marks() {
                    Err(error) if error.remedy() == Remedy::Repair => continue,
                    voided => voided?,
                },
                Setback::Records => {
                    self.catalog.suspend_retention();
                    self.doubt_events();
                }
                Setback::Names => self.catalog.keep_rescued_series(),
            }
            // On a disk that is too full for this, the store must still open.
            if let Err(error) = self.commit(None).and_then(|()| self.files.remove_all(&path)) {
                tracing::warn!("cannot note what follows from {} yet: {error}", path.display());
            }
        }
        Ok(())
    }
}
