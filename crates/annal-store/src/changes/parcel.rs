//! What goes to a peer, and what comes back. Numbers are varints, and lists start with their count.
//!
//! | parcel   | encoding |
//! |----------|----------|
//! | version  | the byte 1. A peer refuses any other |
//! | stream, run, serial | which outbox it is from, which start of its store, and its number since then |
//! | peer     | the run of the peer that it was made for. Any other, or 0, stores nothing and answers with its mark |
//! | upstream | the streams that have led to the sender, directly or not, by which a circle is found |
//! | mark     | after its length: a [position](super::position) to keep once all the rest is stored, or nothing |
//! | shape    | what gives labelled series their [paths](super::tree_shape) |
//! | events   | [events](super::event), each after its length |
//! | metadata | each a metric, its help and its unit after their lengths, and a byte for its type |
//! | series   | each the sender's id, its encoded labels in the order of their positions, and 0, or 1 and settings; labels and settings after their lengths |
//! | slices   | after their length: [slices](super::slices) |
//! | rows     | a [batch](crate::batch) |
//!
//! Slices and rows have the sender's ids, which the peer remembers from earlier parcels. The bytes of each object
//! that the rows place in a pack follow, in the order of the rows.
//!
//! A receipt is the version, the peer's run, a byte for the [`Outcome`], its mark after its length, the ids that it
//! gave no series, how many samples it stored, how many things it refused, a text about the first, and
//! a text that says why paths differ, if they do.

use std::io::{self, Read};

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_varint};
use annal_model::{Kind, MetricMetadata, MetricType, Settings};
use bytes::{Buf, Bytes};

use super::event::{put_list, read_list};
use super::position::{Place, Position};
use super::skipped::Shortfall;
use super::tree_shape::TreeShape;
use crate::batch::Batch;
use crate::catalog::{encode_settings, read_settings};
use crate::error::Error;
use crate::ids::{IdSet, SeriesId};
use crate::object::Body;

const VERSION: u8 = 1;

pub(super) struct Label {
    pub stream: u64,
    pub run: u64,
    pub serial: u64,
    pub peer: u64,
    pub upstream: Vec<u64>,
    pub mark: Vec<u8>,
}

pub(super) struct Introduction {
    pub id: SeriesId,
    pub labels: String,
    pub settings: Option<Settings>,
}

pub(super) struct Contents<'a> {
    pub shape: TreeShape,
    pub events: Vec<&'a [u8]>,
    pub metadata: Vec<MetricMetadata<&'a str>>,
    pub series: Vec<Introduction>,
    pub slices: &'a [u8],
    pub rows: Batch,
}

fn read_version(reader: &mut Reader) -> Result<(), Malformed> {
    (reader.byte()? == VERSION).then_some(()).ok_or(Malformed("it is of another version of replication"))
}

pub(super) fn encode(label: &Label, contents: &Contents) -> Vec<u8> {
    let mut out = vec![VERSION];
    [label.stream, label.run, label.serial, label.peer]
        .into_iter()
        .for_each(|field| put_varint(&mut out, field));
    put_list(&mut out, &label.upstream, |out, &stream| put_varint(out, stream));
    put_bytes(&mut out, &label.mark);
    contents.shape.encode(&mut out);
    put_list(&mut out, &contents.events, |out, event| put_bytes(out, event));
    put_list(&mut out, &contents.metadata, |out, it| {
        [it.metric, it.help, it.unit].iter().for_each(|text| put_bytes(out, text.as_bytes()));
        out.push(it.metric_type as u8);
    });
    put_list(&mut out, &contents.series, |out, series| {
        put_varint(out, series.id.0);
        put_bytes(out, series.labels.as_bytes());
        out.push(series.settings.is_some().into());
        series.settings.iter().for_each(|settings| put_bytes(out, &encode_settings(settings)));
    });
    put_bytes(&mut out, contents.slices);
    contents.rows.encode(out)
}

pub(super) fn decode(bytes: &[u8]) -> Result<(Label, Contents<'_>), Malformed> {
    let reader = &mut Reader::new(bytes);
    read_version(reader)?;
    let label = Label {
        stream: reader.varint()?,
        run: reader.varint()?,
        serial: reader.varint()?,
        peer: reader.varint()?,
        upstream: read_list(reader, Reader::varint)?,
        mark: reader.bytes()?.into(),
    };
    let (shape, events) = (TreeShape::decode(reader)?, read_list(reader, Reader::bytes)?);
    let metadata = read_list(reader, |reader| {
        let (metric, help, unit) = (reader.text()?, reader.text()?, reader.text()?);
        let metric_type = MetricType::ALL.get(usize::from(reader.byte()?)).copied().unwrap_or_default();
        Ok(MetricMetadata { metric, metric_type, help, unit })
    })?;
    let series = read_list(reader, |reader| {
        let (id, labels) = (SeriesId(reader.varint()?), reader.text()?.to_owned());
        let settings = (reader.byte()? != 0).then(|| read_settings(reader.bytes()?)).transpose()?;
        Ok(Introduction { id, labels, settings })
    })?;
    let (slices, mut rows) = (reader.bytes()?, Batch::default());
    rows.decode(reader.rest(), &mut Vec::new())?;
    let is_odd = |(row, &bits): (usize, &u64)| match rows.samples.tag(row).kind {
        Kind::Bool => bits > 1,
        Kind::Absent => bits > 0,
        _ => false,
    };
    if rows.samples.floats().is_none() && rows.samples.bits().iter().enumerate().any(is_odd) {
        return Err(Malformed("a boolean is not 0 or 1, or an absent value is not 0"));
    }
    Ok((label, Contents { shape, events, metadata, series, slices, rows }))
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Outcome {
    /// The parcel was not made for this run of the peer.
    #[default]
    Greeted = 0,
    Stored = 1,
    /// The peer has forgotten some of the sender's ids.
    Unnamed = 2,
    /// The peer sends to the sender, directly or not.
    Circle = 3,
    /// One of the peer's own peers has never taken anything from it, and may be the sender.
    Unproven = 4,
    /// The peer once sent to the sender, and has changes that it never delivered.
    Diverged = 5,
}

#[derive(Default)]
pub(super) struct Receipt {
    pub run: u64,
    pub outcome: Outcome,
    pub mark: Vec<u8>,
    pub unnamed: Vec<u64>,
    pub samples: u64,
    pub refused: Shortfall,
    pub other_paths: String,
}

impl Receipt {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![VERSION];
        put_varint(&mut out, self.run);
        out.push(self.outcome as u8);
        put_bytes(&mut out, &self.mark);
        put_list(&mut out, &self.unnamed, |out, &id| put_varint(out, id));
        [self.samples, self.refused.count].into_iter().for_each(|count| put_varint(&mut out, count));
        put_bytes(&mut out, self.refused.example.as_bytes());
        put_bytes(&mut out, self.other_paths.as_bytes());
        out
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        use Outcome::{Circle, Diverged, Greeted, Stored, Unnamed, Unproven};
        const OUTCOMES: [Outcome; 6] = [Greeted, Stored, Unnamed, Circle, Unproven, Diverged];
        read_version(reader)?;
        Ok(Self {
            run: reader.varint()?,
            outcome: *OUTCOMES.get(usize::from(reader.byte()?)).ok_or(Malformed("its outcome is unknown"))?,
            mark: reader.bytes()?.into(),
            unnamed: read_list(reader, Reader::varint)?,
            samples: reader.varint()?,
            refused: Shortfall { count: reader.varint()?, example: reader.text()?.into() },
            other_paths: reader.text()?.into(),
        })
    }
}

/// Some changes, on their way to a peer. Reading it gives the bytes of its large objects, which follow its own.
pub struct Parcel {
    /// Not compressed.
    pub bytes: Vec<u8>,
    /// How many bytes reading it gives.
    pub streamed_bytes: u64,
    /// Whether more is waiting.
    pub is_full: bool,
    pub(super) after: Position,
    pub(super) descriptions: usize,
    pub(super) has_news: bool,
    pub(super) has_mark: bool,
    pub(super) introduced: IdSet,
    pub(super) unreadable: Shortfall,
    /// In reverse.
    pub(super) bodies: Vec<(Place, Body)>,
    pub(super) offset: u64,
    pub(super) unread: Bytes,
    /// Why the last of the bodies cannot be read.
    pub(super) failure: Option<Error>,
}

/// The disk works on so many objects while the first of them is sent.
const BODIES_AHEAD: usize = 4;

impl Read for Parcel {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some((_, body)) = self.bodies.last().filter(|_| self.unread.is_empty()) {
            if self.offset == body.size_bytes() {
                self.bodies.pop();
                self.offset = 0;
                continue;
            }
            if self.offset == 0 {
                self.bodies.iter().rev().take(BODIES_AHEAD).for_each(|(_, body)| body.prefetch());
            }
            let read = body.read(self.offset..body.size_bytes());
            self.unread = read.map_err(|error| io::Error::other(self.failure.insert(error).clone()))?;
            self.offset += self.unread.len() as u64;
        }
        let length = out.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut out[..length]);
        Ok(length)
    }
}
