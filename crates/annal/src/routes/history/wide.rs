//! Writes results on a time grid as one table. Each part is some of its rows, for all series.

use std::ops::Range;

use annal_historian::Reader;
use annal_model::{Samples, Timestamp};
use annal_store::Point;
use annal_wire::history::WideWriter;
use annal_wire::in_order::Emit;

use super::plan::{PARTS_A_ROUND, Read};
use super::query::Mode;
use super::say_empty;
use crate::routes::prometheus::parameters::invalid;
use crate::server::error::ApiError;
use crate::server::text_reply::{PIECE_BYTES, Piece, TextReply};

/// With the time, these are as many columns as a spreadsheet has.
const MAX_SERIES: usize = 16_383;
const CELLS_A_PART: usize = 256 << 10;
const MAX_ROWS_A_PART: usize = 4096;

pub fn write(read: &Read, mut reply: TextReply) -> Result<(), ApiError> {
    let (series, encoding) = (read.paths.len(), reply.encoding);
    if series > MAX_SERIES {
        return Err(invalid(
            "layout",
            format!("{series} series match, but wide takes {MAX_SERIES}; take long"),
        ));
    }
    let points = &read.points(0..series)?;
    let new_writer = || WideWriter::new(points, read.query.zone.clone());
    new_writer().write_header(&mut reply.text);
    if series == 0 {
        say_empty(reply.out);
        return Ok(reply.finish()?);
    }
    let new_producer = |mut reader| {
        let (mut writer, mut columns, mut text) =
            (new_writer(), vec![Samples::default(); series], Vec::new());
        move |rows: &Range<usize>, emit: Emit<Piece>| {
            let times = calculate(read, &mut reader, points, rows.clone(), &mut columns)?;
            for (row, &time) in times.iter().enumerate() {
                writer.write_row(time, &columns, row, &mut text);
                if text.len() >= PIECE_BYTES || row + 1 == times.len() {
                    emit(encoding.piece(&mut text))?;
                }
            }
            Ok(())
        }
    };
    let (rows, rows_a_part) =
        (read.query.mode.grid_rows().unwrap_or(0), (CELLS_A_PART / series).min(MAX_ROWS_A_PART));
    let mut parts = (0..rows).step_by(rows_a_part).map(|first| first..rows.min(first + rows_a_part));
    while let round @ [_, ..] = &parts.by_ref().take(PARTS_A_ROUND).collect::<Vec<_>>()[..] {
        read.in_order(round, new_producer, |piece| reply.send_piece(piece))?;
    }
    Ok(reply.finish()?)
}

/// Fills `columns` with some rows of the grid, and gives their times.
fn calculate(
    read: &Read,
    reader: &mut Reader,
    points: &[Point],
    rows: Range<usize>,
    columns: &mut [Samples],
) -> Result<Vec<Timestamp>, ApiError> {
    columns.iter_mut().for_each(Samples::clear);
    let mut columns = points.iter().zip(columns);
    match &read.query.mode {
        Mode::AtTimes { times, settings } => {
            let times = &times[rows];
            columns
                .try_for_each(|(point, out)| reader.interpolate(read.series(point), settings, times, out))?;
            Ok(times.into())
        }
        Mode::Aggregate { aggregate, intervals } => {
            let page = intervals.some(rows.start as u64..rows.end as u64);
            columns.try_for_each(|(point, out)| read.aggregate(reader, point, aggregate, &page, out))?;
            Ok(page.starts().into())
        }
        _ => unreachable!("other modes have no grid"),
    }
}
