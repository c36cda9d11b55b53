//! Writes the parts of a read on all cores, and joins them into one stream.
//!
//! A part does not know whether the ones before it had any sample. So its first piece says what it begins with,
//! and the commas and brackets between parts are added where they are joined.

use std::io;
use std::sync::Arc;

use annal_historian::Reader;
use annal_model::Samples;
use annal_store::{Point, SeriesId};
use annal_wire::history::{Format, SampleWriter};
use annal_wire::in_order::Emit;

use super::plan::{Part, PartSize, Read};
use super::say_empty;
use crate::server::error::ApiError;
use crate::server::text_reply::{Encoding, PIECE_BYTES, Piece, TextReply};

/// Its text fits in what a thread may write ahead of the reply.
const PART: PartSize = PartSize { samples: 8 << 10, series: 512, pages: 1 };

enum Beginning {
    Entry,
    SamplesOf(Arc<Point>),
}

/// Only the first of a part has a beginning.
type Fragment = (Option<Beginning>, Piece);

pub fn write(read: &Read, format: Format, mut reply: TextReply) -> Result<(), ApiError> {
    let encoding = reply.encoding;
    reply.put(format.opening());
    let mut joiner = Joiner { reply, format, open: None, has_entry: false };
    let new_writer = |reader| {
        let mut writer = PartWriter::new(read, reader, format, encoding);
        move |part: &Part, emit: Emit<Fragment>| writer.write(part, emit)
    };
    read.plan(PART, |parts| read.in_order(parts, new_writer, |fragment| joiner.add(fragment)))?;
    joiner.close_entry();
    joiner.reply.put(format.closing());
    if !joiner.has_entry {
        say_empty(joiner.reply.out);
    }
    Ok(joiner.reply.finish()?)
}

struct Joiner<'a> {
    reply: TextReply<'a>,
    format: Format,
    /// The series whose portions are coming.
    open: Option<SeriesId>,
    has_entry: bool,
}

impl Joiner<'_> {
    fn add(&mut self, (beginning, piece): Fragment) -> io::Result<()> {
        match beginning {
            None => {}
            Some(Beginning::SamplesOf(point)) if self.open == Some(point.id) => {
                self.reply.put(self.format.separator())
            }
            Some(beginning) => {
                self.close_entry();
                if std::mem::replace(&mut self.has_entry, true) {
                    self.reply.put(self.format.separator());
                }
                if let Beginning::SamplesOf(point) = beginning {
                    self.format.open_entry(&point, &mut self.reply.text);
                    self.open = Some(point.id);
                }
            }
        }
        self.reply.send_piece(piece)
    }

    fn close_entry(&mut self) {
        if self.open.take().is_some() {
            self.format.close_entry(None, &mut self.reply.text);
        }
    }
}

struct PartWriter<'a> {
    read: &'a Read<'a>,
    reader: Reader<'a>,
    format: Format,
    samples: SampleWriter,
    encoding: Encoding,
    results: Samples,
    text: Vec<u8>,
}

impl<'a> PartWriter<'a> {
    fn new(read: &'a Read<'a>, reader: Reader<'a>, format: Format, encoding: Encoding) -> Self {
        let mode = &read.query.mode;
        let samples =
            SampleWriter::new(format, mode.direction(), mode.is_computed()).in_zone(read.query.zone.clone());
        Self { read, reader, format, samples, encoding, results: Samples::default(), text: Vec::new() }
    }

    fn write(&mut self, part: &Part, emit: Emit<Fragment>) -> Result<(), ApiError> {
        let Self { read, reader, format, samples: writer, encoding, results, text } = self;
        let beginning = match part {
            Part::Series(_) => Beginning::Entry,
            Part::Portion { point, follows_samples, .. } => {
                if *follows_samples {
                    writer.go_on_with(point);
                }
                Beginning::SamplesOf(point.clone())
            }
        };
        let has_entries = matches!(beginning, Beginning::Entry);
        let (mut beginning, mut has_samples) = (Some(beginning), false);
        for point in read.points_of(part)?.iter() {
            let mut is_open = false;
            let cut_after = read.read(reader, point, part.portion(), results, |samples| {
                if std::mem::replace(&mut has_samples, true) {
                    text.extend_from_slice(format.separator().as_bytes());
                }
                if has_entries && !std::mem::replace(&mut is_open, true) {
                    format.open_entry(point, text);
                }
                writer.write(point, samples, text);
                // The text of one slice is then a piece, and is not moved to make room for the next.
                if text.len() >= PIECE_BYTES / 2 {
                    emit((beginning.take(), encoding.piece(text)))?;
                }
                Ok(())
            })?;
            if is_open {
                format.close_entry(cut_after, text);
            }
        }
        if !text.is_empty() {
            emit((beginning, encoding.piece(text)))?;
        }
        Ok(())
    }
}
