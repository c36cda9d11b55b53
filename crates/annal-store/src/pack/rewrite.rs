//! Copies the live objects of some packs into a new one.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use annal_model::TimeRange;

use super::appender::{Appender, Buffer};
use super::format::{self, Directory, STRETCH_BYTES};
use super::{Fill, Owned, Pack, Pool};
use crate::error::{Error, Result};

/// `objects` are in order, each with the pack that has it now, and all of one retention group.
pub(crate) fn rewrite(pool: &Pool, objects: &[(Owned, &Pack)], cancelled: &AtomicBool) -> Result<Pack> {
    let (file, retention_group) = (pool.files.new_pack()?, objects[0].1.retention_group);
    let mut appender = Appender::create(&file, &format::header(pool.store_id, file.id, retention_group))?;
    let (run_offset, buffer, mut entries) = (appender.size, &mut Buffer::default(), Vec::new());
    let (mut object_bytes, mut span) = (0, TimeRange::EMPTY);
    for &(owned @ Owned { reference, time, .. }, source) in objects {
        let offset = source.offset_of(reference)?;
        entries.extend(format::entry(owned, appender.size + buffer.bytes().len() as u64));
        for position in (0..reference.size_bytes).step_by(STRETCH_BYTES as usize) {
            if cancelled.load(Relaxed) {
                return Err(Error::Closed);
            }
            appender.put(
                &file,
                buffer,
                &source.read_pieces(reference, offset, reference.stretch(position))?,
            )?;
        }
        object_bytes += reference.size_bytes;
        span = span.hull(TimeRange { first: time, last: time });
    }
    let directory = Directory { offset: appender.put(&file, buffer, &entries)?, count: objects.len() as u64 };
    let gap_bytes = directory.second().offset - directory.offset - directory.bytes();
    appender.put(&file, buffer, &vec![0; gap_bytes as usize])?;
    let end = appender.put(&file, buffer, &entries)? + entries.len() as u64;
    appender.put(&file, buffer, &format::trailer(run_offset, directory, end))?;
    appender.drain(&file, buffer)?;
    // Gives back what was reserved.
    appender.cut_back(&file, appender.size)?;
    appender.sync(&file)?;
    file.sync_name()?;
    Ok(Pack {
        ids: objects.iter().map(|(owned, _)| owned.reference.pack).collect(),
        directory: Some(directory),
        is_trimmed: true.into(),
        ..Pack::new(file, retention_group, Fill { bytes: appender.size, object_bytes, span })
    })
}
