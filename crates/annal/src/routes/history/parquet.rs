//! Writes a read as Parquet: each part becomes a row group, on any core.

use annal_wire::history::parquet::{CONTENT_TYPE, File, ROWS_A_GROUP, RowGroup, Rows};
use annal_wire::in_order::Emit;

use super::plan::{Part, PartSize, Read};
use super::say_empty;
use crate::server::error::ApiError;
use crate::server::streaming::ReplyWriter;

const PART: PartSize = PartSize { samples: ROWS_A_GROUP, series: 8 << 10, pages: 128 };

pub fn write(read: &Read, out: &mut ReplyWriter) -> Result<(), ApiError> {
    out.set_header("content-type", CONTENT_TYPE);
    let (mut file, mode) = (File::new(&mut *out)?, &read.query.mode);
    let new_producer = |mut reader| {
        let (mut rows, mut results) = (Rows::new(mode.direction(), mode.is_computed()), Default::default());
        move |part: &Part, emit: Emit<RowGroup>| {
            for point in read.points_of(part)?.iter() {
                read.read(&mut reader, point, part.portion(), &mut results, |samples| {
                    rows.add(point, samples);
                    if rows.is_full() {
                        rows.take()?.map_or(Ok(()), &mut *emit)?;
                    }
                    Ok(())
                })?;
            }
            Ok(rows.take()?.map_or(Ok(()), emit)?)
        }
    };
    read.plan(PART, |parts| read.in_order(parts, new_producer, |group| file.add(group)))?;
    if file.finish()? == 0 {
        say_empty(out);
    }
    Ok(())
}
