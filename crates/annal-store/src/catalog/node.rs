//! A decoded node of a [table](super::table).

use annal_codec::Malformed;
use annal_codec::raw::Reader;

use super::keys;
use crate::file::Extent;

pub(super) struct Node {
    pub extent: Extent,
    pub bytes: Vec<u8>,
    /// Where each key starts, then each value, and where the last value ends.
    starts: Vec<u32>,
    /// The first bytes of each key, which settle most comparisons.
    pub prefixes: Vec<u64>,
}

#[inline]
pub fn prefix(key: &[u8]) -> u64 {
    key.iter().take(8).zip(0..).fold(0, |prefix, (&byte, place)| prefix | u64::from(byte) << (56 - 8 * place))
}

impl Node {
    pub fn decode(extent: Extent, frame: &[u8]) -> Result<Self, Malformed> {
        thread_local! {
            static DECOMPRESSOR: std::cell::RefCell<zstd::bulk::Decompressor<'static>> = Default::default();
        }
        let invalid = || Malformed("a catalog node is invalid");
        let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten();
        let size = size.and_then(|size| u32::try_from(size).ok()).ok_or_else(invalid)?;
        let bytes = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(frame, size as usize));
        let bytes = bytes.map_err(|_| invalid())?;
        let mut reader = Reader::new(&bytes);
        let (_level, count) = (reader.byte()?, reader.count()?);
        let (mut starts, mut end) = (Vec::with_capacity(2 * count + 1), 0u64);
        starts.push(0);
        for _ in 0..2 * count {
            end = end.saturating_add(reader.varint()?);
            starts.push(end as u32);
        }
        if end != reader.rest().len() as u64 {
            return Err(invalid());
        }
        starts.iter_mut().for_each(|start| *start += size - end as u32);
        let mut node = Self { extent, bytes, starts, prefixes: Vec::new() };
        node.prefixes = (0..count).map(|index| prefix(node.key(index))).collect();
        Ok(node)
    }

    /// A leaf's keys and values. Other nodes have none.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        (0..if self.bytes[0] == 0 { self.len() } else { 0 }).map(|index| (self.key(index), self.value(index)))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.prefixes.len()
    }

    #[inline]
    pub fn key(&self, index: usize) -> &[u8] {
        &self.bytes[self.starts[index] as usize..self.starts[index + 1] as usize]
    }

    #[inline]
    pub fn value(&self, index: usize) -> &[u8] {
        self.key(self.len() + index)
    }

    /// The index of the first key that is not less than `key`.
    #[inline]
    pub fn lower_bound(&self, key: &[u8], key_prefix: u64) -> usize {
        // Keys of consecutive ids differ by one in their seventh byte, and no other key starts like one of them.
        let guess = (key_prefix.wrapping_sub(self.prefixes.first().copied().unwrap_or(0)) >> 8) as usize;
        if self.prefixes.get(guess) == Some(&key_prefix) && keys::read_series(key).is_some() {
            return guess;
        }
        let mut low = self.prefixes.partition_point(|&other| other < key_prefix);
        if self.prefixes.get(low) != Some(&key_prefix) || self.key(low) >= key {
            return low;
        }
        let mut high = low + self.prefixes[low..].partition_point(|&other| other == key_prefix);
        while low < high {
            let middle = low.midpoint(high);
            if self.key(middle) < key { low = middle + 1 } else { high = middle }
        }
        low
    }
}
