//! Writes the parts of a read on all cores, and joins them into one stream.
//!
//! A part does not know whether the ones before it had any sample. So its first piece says what it begins with,
//! and the commas and brackets between parts are added where they are joined.

use std::io;
use std::sync::Arc;

use annal_historian::{Direction, Raw, Reader};
use annal_model::Samples;
use annal_store::{Point, SeriesId, Store};
use annal_wire::history::{Format, SampleWriter};
use annal_wire::in_order::{self, Emit};

use super::plan::{Part, Portion, Read};
use super::query::{Mode, Query};
use crate::machine;
use crate::routes::prometheus::parameters::invalid;
use crate::server::error::ApiError;
use crate::server::text_reply::{Encoding, PIECE_BYTES, Piece, TextReply};

enum Beginning {
    Entry,
    SamplesOf(Arc<Point>),
}

/// Only the first of a part has a beginning.
type Fragment = (Option<Beginning>, Piece);

pub fn write(store: &Store, query: &Query, mut reply: TextReply) -> Result<(), ApiError> {
    let read = Read { store, query, paths: &store.paths(&query.scope)? };
    if matches!(query.mode, Mode::Raw { raw: Raw { after: Some(_), .. }, .. }) && read.paths.len() > 1 {
        return Err(invalid("after", "each series has its own next page, so ask for one path"));
    }
    let (timeline, client_left, encoding) =
        (store.timeline(), reply.out.shared_client_left(), reply.encoding);
    let new_reader = || Reader::new(&timeline).cancelled_by(&client_left).at(query.now);
    reply.put(query.format.opening());
    let mut joiner = Joiner { reply, format: query.format, open: None, has_entry: false };
    read.plan(&mut new_reader(), |parts| {
        let new_writer = || {
            let reader = new_reader().with_threads(machine::cores() / parts.len());
            let mut writer = PartWriter::new(&read, reader, encoding);
            move |part: &Part, emit: Emit<Fragment>| writer.write(part, emit)
        };
        match parts {
            [only] => new_writer()(only, &mut |fragment| joiner.add(fragment)),
            _ => in_order::pieces(parts, machine::cores(), new_writer, |fragment| Ok(joiner.add(fragment)?)),
        }
    })?;
    joiner.close_entry();
    joiner.reply.put(query.format.closing());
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
    samples: SampleWriter,
    encoding: Encoding,
    results: Samples,
    text: Vec<u8>,
}

impl<'a> PartWriter<'a> {
    fn new(read: &'a Read<'a>, reader: Reader<'a>, encoding: Encoding) -> Self {
        let mode = &read.query.mode;
        let direction = if let Mode::Raw { raw, .. } = mode { raw.direction } else { Direction::Forward };
        let is_computed = matches!(mode, Mode::AtTimes { .. } | Mode::Aggregate { .. });
        let samples = SampleWriter::new(read.query.format, direction, is_computed);
        Self { read, reader, samples, encoding, results: Samples::default(), text: Vec::new() }
    }

    fn write(&mut self, part: &Part, emit: Emit<Fragment>) -> Result<(), ApiError> {
        let Self { read, reader, samples: writer, encoding, results, text } = self;
        let (points, portion, beginning) = match part {
            Part::Series(places) => (&read.points(places.clone())?[..], &Portion::Whole, Beginning::Entry),
            Part::Portion(point, portion) => {
                (std::slice::from_ref(&**point), portion, Beginning::SamplesOf(point.clone()))
            }
        };
        let (format, has_entries) = (read.query.format, matches!(beginning, Beginning::Entry));
        let (mut beginning, mut has_samples) = (Some(beginning), false);
        for point in points {
            let mut is_open = false;
            let cut_after = read.read(reader, point, portion, results, |samples| {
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
