//! The numbers that name series, tracks, commits and files, and the stored form of a set of ids.
//!
//! A set of up to 64 ids is varints: the first id, then the gaps. Ids start at 1, so a zero byte
//! can introduce a larger set: its first id (varint), and all of it as a 64-bit Roaring bitmap in the portable format.

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_varint};

/// A set of series ids or of tracks.
pub(crate) type IdSet = roaring::RoaringTreemap;

pub(crate) const SERIES_ID_BITS: u32 = 48;
/// The bit that marks a track of exemplars, in the upper half of its number.
pub(crate) const EXEMPLARS_HIGH: u32 = 1 << (SERIES_ID_BITS - 32);
const MAX_LISTED_IDS: usize = 64;

/// Names one series in one store. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeriesId(pub(crate) u64);

impl SeriesId {
    /// No stored series has this, so it can stand for one that is computed.
    pub const NONE: Self = Self(0);
    pub(crate) const FIRST: Self = Self(1);

    /// The id as a number.
    pub fn get(self) -> u64 {
        self.0
    }
}

/// One timeline of a series: its samples or its exemplars. A samples track has its series' number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Track(pub u64);

impl Track {
    #[inline]
    pub fn samples(series: SeriesId) -> Self {
        Self(series.0)
    }

    pub fn exemplars(series: SeriesId) -> Self {
        Self(series.0 | 1 << SERIES_ID_BITS)
    }

    /// Both tracks of each of these series.
    pub fn all_of(series: &IdSet) -> IdSet {
        series | IdSet::from_bitmaps(series.bitmaps().map(|(high, low)| (high | EXEMPLARS_HIGH, low.clone())))
    }

    /// The series that these tracks belong to.
    pub fn series_of(tracks: &IdSet) -> IdSet {
        let of_one = |(high, low): (u32, &roaring::RoaringBitmap)| {
            IdSet::from_bitmaps([(high & !EXEMPLARS_HIGH, low.clone())])
        };
        tracks.bitmaps().map(of_one).fold(IdSet::new(), |all, part| all | part)
    }

    pub fn series(self) -> SeriesId {
        SeriesId(self.0 & ((1 << SERIES_ID_BITS) - 1))
    }
}

/// A commit's place in the order of all commits. The first is 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sequence(pub u64);

impl Sequence {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// Names one segment or catalog table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileId(pub u64);

/// Appends ascending ids. The caller records the length.
pub(crate) fn put_sorted_ids(out: &mut Vec<u8>, ids: impl ExactSizeIterator<Item = u64>) {
    if ids.len() > MAX_LISTED_IDS {
        return put_id_set(out, IdSet::from_sorted_iter(ids).expect("ids ascend"));
    }
    let mut previous = 0;
    for id in ids {
        put_varint(out, id - previous);
        previous = id;
    }
}

/// Appends a set. The caller records the length.
pub(crate) fn put_id_set(out: &mut Vec<u8>, mut ids: IdSet) {
    if ids.len() <= MAX_LISTED_IDS as u64 {
        return put_sorted_ids(out, ids.iter().collect::<Vec<_>>().into_iter());
    }
    ids.optimize();
    out.push(0);
    put_varint(out, ids.min().expect("it is not empty"));
    ids.serialize_into(out).expect("writing to memory succeeds");
}

/// Adds the set stored in `bytes` to `into`.
pub(crate) fn add_stored_ids(bytes: &[u8], into: &mut IdSet) -> Result<(), Malformed> {
    if let [0, rest @ ..] = bytes {
        let mut reader = Reader::new(rest);
        reader.varint()?;
        *into |=
            IdSet::deserialize_from(reader.rest()).map_err(|_| Malformed("a bitmap of ids is invalid"))?;
        return Ok(());
    }
    let (mut reader, mut id) = (Reader::new(bytes), 0u64);
    while !reader.is_empty() {
        id = id.wrapping_add(reader.varint()?);
        into.insert(id);
    }
    Ok(())
}

/// The least id of a stored set that is not empty.
#[inline]
pub(crate) fn first_stored_id(bytes: &[u8]) -> Result<u64, Malformed> {
    Reader::new(bytes.strip_prefix(&[0]).unwrap_or(bytes)).varint()
}

pub(crate) fn stored_ids(bytes: &[u8]) -> Result<IdSet, Malformed> {
    let mut ids = IdSet::new();
    add_stored_ids(bytes, &mut ids).map(|()| ids)
}
