//! How far a peer has come. It is stored as its fields in order: numbers as varints, times as nanos, flags as bytes,
//! and [sets](crate::ids) after their lengths.

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_nanos, put_varint};
use annal_model::Timestamp;

use crate::ids::{IdSet, Sequence, SeriesId, Track, put_id_set, stored_ids};

/// A sample's place in the order in which segments are sent.
pub(super) type Place = (Track, Timestamp);
pub(super) const FIRST_PLACE: Place = (Track(0), Timestamp::MIN);

#[derive(Clone)]
pub(super) struct Position {
    /// How many marks have been set. A peer that has lost data makes that 0 in its own.
    pub marks: u64,
    /// A hash of the selection that it is good for.
    pub selection: u64,
    /// The next event.
    pub event: u64,
    /// The next change to the catalog, and the next new series.
    pub change: u64,
    pub series: SeriesId,
    /// The peer has every segment whose last commit is this one or older.
    pub sequence: Sequence,
    /// If greater: of the segments up to this commit, the peer has what lies before `place`.
    pub goal: Sequence,
    pub place: Place,
    /// How much it has of the series that were renamed into the selection.
    pub entered_place: Place,
    /// The last moment of which the peer is known to have everything.
    pub as_of: Timestamp,
    /// Whether it has every commit up to `sequence`, even those that lie in newer segments or in the head.
    pub is_exact: bool,
    pub entered: IdSet,
    /// The series whose settings have changed and are still to be sent.
    pub resettled: IdSet,
    /// The series that were renamed out of the selection. The peer still gets their events.
    pub left: IdSet,
}

impl Position {
    /// That of a peer that has no sample, and needs no event before `event`.
    pub fn start(selection: u64, event: u64) -> Self {
        Self {
            marks: 0,
            selection,
            event,
            change: 0,
            series: SeriesId::FIRST,
            sequence: Sequence(0),
            goal: Sequence(0),
            place: FIRST_PLACE,
            entered_place: FIRST_PLACE,
            as_of: Timestamp::now(),
            is_exact: true,
            entered: IdSet::new(),
            resettled: IdSet::new(),
            left: IdSet::new(),
        }
    }

    /// The last commit of which the peer may have something.
    pub fn reach(&self) -> Sequence {
        self.sequence.max(self.goal)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let Self { marks, selection, event, change, series, sequence, goal, .. } = *self;
        [marks, selection, event, change, series.0, sequence.0, goal.0]
            .into_iter()
            .for_each(|it| put_varint(out, it));
        for (track, time) in [self.place, self.entered_place] {
            put_varint(out, track.0);
            put_nanos(out, time.0);
        }
        put_nanos(out, self.as_of.0);
        out.push(self.is_exact.into());
        for set in [&self.entered, &self.resettled, &self.left] {
            let mut bytes = Vec::new();
            put_id_set(&mut bytes, set.clone());
            put_bytes(out, &bytes);
        }
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self {
            marks: reader.varint()?,
            selection: reader.varint()?,
            event: reader.varint()?,
            change: reader.varint()?,
            series: SeriesId(reader.varint()?),
            sequence: Sequence(reader.varint()?),
            goal: Sequence(reader.varint()?),
            place: (Track(reader.varint()?), Timestamp(reader.nanos()?)),
            entered_place: (Track(reader.varint()?), Timestamp(reader.nanos()?)),
            as_of: Timestamp(reader.nanos()?),
            is_exact: reader.byte()? != 0,
            entered: stored_ids(reader.bytes()?)?,
            resettled: stored_ids(reader.bytes()?)?,
            left: stored_ids(reader.bytes()?)?,
        })
    }
}
