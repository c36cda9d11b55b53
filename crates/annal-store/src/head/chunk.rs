//! One track's recent samples in order of arrival, packed just enough to be quick to append to.
//! This form exists only in memory.
//!
//! Each token starts with a control byte:
//!
//! | control     | meaning                                                                          |
//! |-------------|----------------------------------------------------------------------------------|
//! | `1nnnnnnn`  | n + 1 samples with the same time step and value                                  |
//! | `0tzzzlll`  | a sample. If t, the change in time step follows. Then l + 1 bytes, shifted up z bytes, to XOR into the value |
//!
//! Three values of `zzzlll` that would overflow 64 bits stand for an unchanged value, a compound
//! value and a change of tag.

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_nanos, put_value};
use annal_model::{Kind, Quality, Samples, Tag, Timestamp, Value};

const REPEAT: u8 = 0x80;
const MAX_REPEATS_A_TOKEN: u16 = 128;
const NEW_STEP: u8 = 0x40;
const SAME_VALUE: u8 = 0x3f;
const COMPOUND: u8 = 0x3e;
const NEW_TAG: u8 = 0x3d;

/// Chunks are decoded whole, so these bound the cost of reading a few samples.
const MAX_SAMPLES: u16 = 4096;
const MAX_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct OpenChunk {
    bytes: Vec<u8>,
    time: i64,
    step: i64,
    bits: u64,
    quality: Quality,
    kind: Kind,
    count: u16,
    /// Repeats that have no token yet, so that a constant series never touches `bytes`.
    repeats: u16,
}

impl OpenChunk {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.count >= MAX_SAMPLES || self.bytes.len() >= MAX_BYTES
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    #[inline]
    pub fn push(&mut self, Timestamp(time): Timestamp, tag: Tag, bits: u64, compound: Option<&Value>) {
        let step = time.wrapping_sub(self.time);
        let step_change = step.wrapping_sub(self.step);
        let changed_bits = bits ^ self.bits;
        let same_tag = tag == Tag { kind: self.kind, quality: self.quality };
        // The first time is no step.
        (self.time, self.step) = (time, if self.count == 0 { 0 } else { step });
        self.count += 1;
        if step_change == 0 && changed_bits == 0 && same_tag && compound.is_none() && self.count > 1 {
            self.repeats += 1;
            return;
        }
        // Doubling would waste a third of the head, since all series grow at once.
        if self.bytes.capacity() - self.bytes.len() < 12 {
            self.bytes.reserve_exact((self.bytes.len() / 2).max(32));
        }
        self.write_repeats();
        if !same_tag {
            self.bytes.extend([NEW_TAG, tag.kind as u8]);
            self.bytes.extend(tag.quality.0.to_le_bytes());
            (self.kind, self.quality) = (tag.kind, tag.quality);
        }
        let zero_bytes = changed_bits.trailing_zeros() / 8;
        let value_bytes = (8 - changed_bits.leading_zeros() / 8).saturating_sub(zero_bytes);
        let form = match compound {
            Some(_) => COMPOUND,
            None if changed_bits == 0 => SAME_VALUE,
            None => (zero_bytes << 3 | (value_bytes - 1)) as u8,
        };
        if step_change == 0 {
            self.bytes.push(form);
        } else {
            self.bytes.push(form | NEW_STEP);
            put_nanos(&mut self.bytes, step_change);
        }
        if let Some(value) = compound {
            put_value(&mut self.bytes, value);
        } else if changed_bits != 0 {
            let end = self.bytes.len() + value_bytes as usize;
            self.bytes.extend_from_slice(&(changed_bits >> (zero_bytes * 8)).to_le_bytes());
            self.bytes.truncate(end);
            self.bits = bits;
        }
    }

    #[inline]
    fn write_repeats(&mut self) {
        while self.repeats > 0 {
            let repeats = self.repeats.min(MAX_REPEATS_A_TOKEN);
            self.bytes.push(REPEAT | (repeats - 1) as u8);
            self.repeats -= repeats;
        }
    }

    /// Gives the tokens, and starts anew.
    pub fn close(&mut self) -> Vec<u8> {
        self.write_repeats();
        std::mem::take(self).bytes
    }

    pub fn decode(&self, out: &mut Samples) {
        decode(&self.bytes, self.repeats, out);
    }
}

/// Appends the samples in `tokens` and then `repeats` more, in order of arrival.
pub(super) fn decode(tokens: &[u8], repeats: u16, out: &mut Samples) {
    let mut decoder = Decoder { reader: Reader::new(tokens), time: 0, step: 0, bits: 0, started: false };
    decoder.run(repeats, out).expect("the head wrote these tokens");
}

struct Decoder<'a> {
    reader: Reader<'a>,
    time: i64,
    step: i64,
    bits: u64,
    started: bool,
}

impl Decoder<'_> {
    fn run(&mut self, repeats: u16, out: &mut Samples) -> Result<(), Malformed> {
        let mut tag = Tag::default();
        loop {
            if tag.kind.is_scalar() {
                out.extend_scalars(tag, |times, bits| {
                    self.scalars(times, bits)?;
                    if self.reader.is_empty() {
                        self.repeat(repeats.into(), times, bits);
                    }
                    Ok(())
                })?;
            }
            if self.reader.is_empty() {
                return Ok(());
            }
            let control = self.reader.byte()?;
            if control == NEW_TAG {
                let kind = Kind::ALL[usize::from(self.reader.byte()?)];
                tag = Tag { kind, quality: Quality(u32::from_le_bytes(self.reader.array()?)) };
            } else {
                out.push(self.next_time(control)?, self.reader.value()?, tag.quality);
            }
        }
    }

    /// Decodes up to the next change of tag.
    fn scalars(&mut self, times: &mut Vec<Timestamp>, bits: &mut Vec<u64>) -> Result<(), Malformed> {
        while self.reader.rest().first().is_some_and(|&control| control != NEW_TAG) {
            let control = self.reader.byte()?;
            if control >= REPEAT {
                self.repeat(usize::from(control - REPEAT) + 1, times, bits);
                continue;
            }
            times.push(self.next_time(control)?);
            if control & !NEW_STEP != SAME_VALUE {
                let value_bytes = usize::from(control & 7) + 1;
                let word = self.reader.rest().first_chunk().copied().unwrap_or_else(|| {
                    std::array::from_fn(|index| self.reader.rest().get(index).copied().unwrap_or(0))
                });
                self.reader.take(value_bytes)?;
                self.bits ^=
                    (u64::from_le_bytes(word) & u64::MAX >> (64 - 8 * value_bytes)) << (control & 0x38);
            }
            bits.push(self.bits);
        }
        Ok(())
    }

    #[inline]
    fn next_time(&mut self, control: u8) -> Result<Timestamp, Malformed> {
        if control & NEW_STEP != 0 {
            self.step = self.step.wrapping_add(self.reader.nanos()?);
        }
        self.time = self.time.wrapping_add(self.step);
        if !std::mem::replace(&mut self.started, true) {
            self.step = 0;
        }
        Ok(Timestamp(self.time))
    }

    #[inline]
    fn repeat(&mut self, count: usize, times: &mut Vec<Timestamp>, bits: &mut Vec<u64>) {
        let (mut time, step) = (self.time, self.step);
        times.extend((0..count).map(|_| {
            time = time.wrapping_add(step);
            Timestamp(time)
        }));
        self.time = time;
        bits.resize(bits.len() + count, self.bits);
    }
}
