//! A code fitted to its numbers: each is the Huffman code of a *bin*, then its offset within the bin.
//!
//! Bins are the leaves of a tree that halves a range of `2^width` numbers, whose upper half starts at the base.
//!
//! | part   | content |
//! |--------|---------|
//! | stream | 6 bits with the width less one, then the nodes, each before its lower and its upper half |
//! | node   | 2 bits, unless it covers one number: bit 0 if its lower half is used, bit 1 if its upper half is. With neither it is a bin, and 4 bits give the length of its code |
//! | lanes  | for each number, its bin's code, then as many bits as the bin is wide |

use crate::Malformed;
use crate::bits::{BitReader, BitWriter, Code, WINDOW, bit_length, put_lanes, put_stream, take_lanes};
use crate::estimate::log2;
use crate::huffman::{self, MAX_CODE_BITS, MAX_SYMBOLS};
use crate::raw::{Reader, zigzag};

const WIDTH_BITS: u32 = 6;
const NODE_BITS: u32 = 2;
const LENGTH_BITS: u32 = 4;

#[derive(Clone, Copy)]
struct Bin {
    /// Its first number, counted from the start of the tree.
    start: u64,
    width: u32,
    count: u32,
}

/// The best bins for some numbers.
pub(crate) struct Plan {
    origin: u64,
    width: u32,
    bins: Vec<Bin>,
    lengths: [u8; MAX_SYMBOLS],
    /// The length of the tree and of all codes.
    pub bits: usize,
}

struct Search {
    bins: Vec<Bin>,
    log_total: f32,
    /// Fewer numbers than this are not worth dividing.
    least_count: usize,
}

impl Search {
    /// Appends the cheapest bins for one node, and returns their cost, with the part that is the tree's.
    fn divide(&mut self, sorted: &[u64], start: u64, width: u32) -> (f32, u32) {
        if sorted.is_empty() {
            return (0.0, 0);
        }
        let (count, first_bin) = (sorted.len(), self.bins.len());
        let tree_bits = LENGTH_BITS + if width == 0 { 0 } else { NODE_BITS };
        let whole = count as f32 * (width as f32 + self.log_total - log2(count)) + tree_bits as f32;
        if width > 0 && count >= self.least_count {
            let middle = start + (1 << (width - 1));
            let (lower, upper) = sorted.split_at(sorted.partition_point(|&value| value < middle));
            let (lower, upper) =
                (self.divide(lower, start, width - 1), self.divide(upper, middle, width - 1));
            let halves = lower.0 + upper.0 + NODE_BITS as f32;
            if halves < whole {
                return (halves, lower.1 + upper.1 + NODE_BITS);
            }
            self.bins.truncate(first_bin);
        }
        self.bins.push(Bin { start, width, count: count as u32 });
        (whole, tree_bits)
    }
}

fn origin(base: u64, width: u32) -> u64 {
    base.wrapping_sub(1 << (width - 1))
}

impl Plan {
    /// Plans for numbers near `base`, using the empty buffer `sorted`.
    pub fn new(values: &[u64], base: u64, sorted: &mut Vec<u64>) -> Self {
        let width =
            bit_length(values.iter().fold(1, |any, value| any | zigzag(value.wrapping_sub(base) as i64)));
        let origin = origin(base, width);
        sorted.extend(values.iter().map(|value| value.wrapping_sub(origin)));
        sorted.sort_unstable();
        let least_count = (values.len() / 128).max(5);
        let mut search = Search { bins: Vec::with_capacity(64), log_total: log2(values.len()), least_count };
        let tree_bits = loop {
            let (_, tree_bits) = search.divide(sorted, 0, width);
            if search.bins.len() <= MAX_SYMBOLS {
                break tree_bits;
            }
            search.bins.clear();
            search.least_count *= 2;
        };
        let bins = search.bins;
        let lengths = match bins.len() {
            1 => [0; MAX_SYMBOLS],
            _ => huffman::lengths(bins.iter().map(|bin| bin.count)),
        };
        let codes = bins.iter().zip(lengths).map(|(bin, length)| bin.count * (bin.width + u32::from(length)));
        let bits = (WIDTH_BITS + tree_bits + codes.sum::<u32>()) as usize;
        Self { origin, width, bins, lengths, bits }
    }

    #[inline(always)]
    pub fn encode(&self, values: &[u64], out: &mut Vec<u8>) {
        let lengths = &self.lengths[..self.bins.len()];
        put_stream(out, self.bits, |writer| {
            writer.put(u64::from(self.width - 1), WIDTH_BITS);
            put_node(writer, &self.bins, lengths, self.width);
        });
        let mut codes = [0; MAX_SYMBOLS];
        huffman::assign(lengths, |bin, code| codes[bin] = code).expect("the lengths are Huffman's");
        // The number before each bin but the first, for a search of fixed length.
        let mut lasts = [u64::MAX; MAX_SYMBOLS];
        lasts.iter_mut().zip(&self.bins[1..]).for_each(|(last, next)| *last = next.start - 1);
        let levels = bit_length(self.bins.len() as u64 - 1);
        put_lanes(
            out,
            values,
            self.bits,
            #[inline(always)]
            |writer, value| {
                let value = value.wrapping_sub(self.origin);
                let mut index = 0;
                for level in (0..levels).rev() {
                    let ahead = index | 1 << level;
                    index = std::hint::select_unpredictable(
                        lasts[(ahead - 1) % MAX_SYMBOLS] < value,
                        ahead,
                        index,
                    );
                }
                let Bin { start, width, .. } = self.bins[index];
                let (code, length) = (u64::from(codes[index]), u32::from(lengths[index]));
                if length + width <= WINDOW {
                    writer.put(code | (value - start) << length, length + width);
                } else {
                    writer.put(code, length);
                    writer.put_wide(value - start, width);
                }
            },
        );
    }
}

fn put_node(writer: &mut BitWriter, bins: &[Bin], lengths: &[u8], width: u32) {
    match bins {
        [] => {}
        [bin] if bin.width == width => {
            writer.put(0, if width == 0 { 0 } else { NODE_BITS });
            writer.put(lengths[0].into(), LENGTH_BITS);
        }
        _ => {
            let lower = bins.partition_point(|bin| bin.start >> (width - 1) & 1 == 0);
            writer.put(u64::from(lower > 0) | u64::from(lower < bins.len()) << 1, NODE_BITS);
            put_node(writer, &bins[..lower], &lengths[..lower], width - 1);
            put_node(writer, &bins[lower..], &lengths[lower..], width - 1);
        }
    }
}

#[derive(Clone, Copy, Default)]
#[repr(align(4))]
struct Entry {
    total_bits: u8,
    code_bits: u8,
    bin: u8,
}

/// A decoder's look-up tables. They are kept between columns, since clearing them would cost more than filling.
pub(crate) struct Tables {
    /// Indexed by the next bits of a lane.
    entries: [Entry; 1 << MAX_CODE_BITS],
    index_mask: usize,
    starts: [u64; MAX_SYMBOLS],
    masks: [u64; MAX_SYMBOLS],
}

impl Default for Tables {
    fn default() -> Self {
        let entries = [Entry::default(); 1 << MAX_CODE_BITS];
        Self { entries, index_mask: 0, starts: [0; MAX_SYMBOLS], masks: [0; MAX_SYMBOLS] }
    }
}

impl Code for Tables {
    #[inline(always)]
    fn take(&self, bits: &mut BitReader) -> u64 {
        let window = bits.peek();
        let entry = &self.entries[window as usize & (self.index_mask % self.entries.len())];
        let offset = if u32::from(entry.total_bits) <= WINDOW {
            bits.skip(entry.total_bits.into());
            window >> entry.code_bits & self.masks[usize::from(entry.bin)]
        } else {
            std::hint::cold_path();
            bits.skip(entry.code_bits.into());
            bits.take_wide((entry.total_bits - entry.code_bits).into())
        };
        self.starts[usize::from(entry.bin)].wrapping_add(offset)
    }
}

impl Tables {
    #[inline(always)]
    fn read(&mut self, reader: &mut Reader, base: u64) -> Result<(), Malformed> {
        let mut bits = BitReader::new(reader);
        let mut width = bits.take(WIDTH_BITS) as u32 + 1;
        let mut start = origin(base, width);
        let (mut lengths, mut widths, mut bins) = ([0; MAX_SYMBOLS], [0; MAX_SYMBOLS], 0);
        // Bit `w` is set while an upper half of width `w` waits, and `upper_starts[w]` is where it starts.
        let (mut waiting, mut upper_starts) = (0u64, [0; 64]);
        loop {
            let halves = bits.take(if width == 0 { 0 } else { NODE_BITS });
            if halves != 0 {
                width -= 1;
                let upper_start = start.wrapping_add(1 << width);
                upper_starts[width as usize] = upper_start;
                waiting |= u64::from(halves == 3) << width;
                start = if halves == 2 { upper_start } else { start };
                continue;
            }
            *lengths.get_mut(bins).ok_or(Malformed("too many bins"))? = bits.take(LENGTH_BITS) as u8;
            (self.starts[bins], self.masks[bins], widths[bins]) =
                (start, crate::bits::mask(width), width as u8);
            bins += 1;
            if waiting == 0 {
                break;
            }
            width = waiting.trailing_zeros();
            start = upper_starts[width as usize];
            waiting &= waiting - 1;
        }
        bits.finish(reader)?;
        let mut filled = 1;
        huffman::assign(&lengths[..bins], |bin, code| {
            let code_bits = lengths[bin];
            while filled < 1 << code_bits {
                self.entries.copy_within(..filled, filled);
                filled *= 2;
            }
            self.entries[usize::from(code)] =
                Entry { total_bits: code_bits + widths[bin], code_bits, bin: bin as u8 };
        })?;
        self.index_mask = filled - 1;
        Ok(())
    }

    #[inline(always)]
    pub fn decode(&mut self, reader: &mut Reader, base: u64, out: &mut [u64]) -> Result<(), Malformed> {
        self.read(reader, base)?;
        take_lanes(reader, out, self)
    }
}
