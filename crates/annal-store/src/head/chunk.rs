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

use std::cell::RefCell;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_nanos, put_value};
use annal_model::{Kind, Quality, Sample, Samples, Tag, Timestamp, Value};

use super::arena::{Arena, Chain};

const REPEAT: u8 = 0x80;
const MAX_REPEATS_A_TOKEN: u8 = 128;
const NEW_STEP: u8 = 0x40;
const SAME_VALUE: u8 = 0x3f;
const COMPOUND: u8 = 0x3e;
const NEW_TAG: u8 = 0x3d;

/// Chunks are decoded whole, so these bound the cost of reading a few samples.
const MAX_SAMPLES: u16 = 4096;
const MAX_BYTES: usize = 16 << 10;
const MAX_OBJECTS: u16 = 64;

#[derive(Clone, Copy, Default)]
pub(crate) struct Chunk {
    tokens: Chain,
    time: i64,
    step: i64,
    bits: u64,
    quality: Quality,
    kind: Kind,
    /// Repeats that have no token yet, so that a constant series seldom touches the arena.
    repeats: u8,
    count: u16,
}

/// A token that is yet to be written.
#[derive(Clone, Copy, Default)]
pub(super) struct Change {
    bits: u64,
    after_repeats: u8,
}

/// Where the tokens of all chunks are.
#[derive(Default)]
pub(super) struct Tokens {
    pub arena: Arena,
    scratch: Vec<u8>,
}

impl Chunk {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.count >= if self.kind == Kind::Object { MAX_OBJECTS } else { MAX_SAMPLES }
            || self.tokens.approximate_bytes() >= MAX_BYTES
    }

    /// Whether a scalar with this time and tag continues the chunk evenly, and leaves it room for more.
    #[inline]
    pub(super) fn is_continued_by(&self, time: Timestamp, tag: Tag) -> bool {
        (time.0.wrapping_sub(self.time) == self.step)
            & (self.kind == tag.kind)
            & (self.quality == tag.quality)
            & (1..MAX_SAMPLES - 1).contains(&self.count)
            & (self.tokens.approximate_bytes() < MAX_BYTES)
    }

    /// Takes a sample that continues the chunk. If the flag is set, [`Self::push_change`] must get the
    /// change before the chunk takes a sample in any other way.
    ///
    /// Whether a value repeats cannot be predicted, so this does not branch on it.
    #[inline]
    pub(super) fn continue_with(&mut self, time: Timestamp, bits: u64) -> (Change, bool) {
        let change = Change { bits: bits ^ self.bits, after_repeats: self.repeats };
        let needs_token = (change.bits != 0) | (self.repeats == MAX_REPEATS_A_TOKEN);
        self.repeats = std::hint::select_unpredictable(needs_token, 0, self.repeats + 1);
        (self.time, self.bits, self.count) = (time.0, bits, self.count + 1);
        (change, needs_token)
    }

    #[inline]
    pub(super) fn push_change(&mut self, tokens: &mut Tokens, change: Change) {
        let (form, changed, changed_bytes) = value_form(change.bits);
        let word = u128::from(changed) << 8 | u128::from(form);
        let repeat = u128::from(REPEAT | change.after_repeats.wrapping_sub(1));
        let has_repeats = change.after_repeats > 0;
        let word = std::hint::select_unpredictable(has_repeats, word << 8 | repeat, word);
        tokens.arena.push_word(&mut self.tokens, word, 1 + changed_bytes + usize::from(has_repeats));
    }

    /// Whether `time` is not before the last, and even steps from there cannot wrap around before the chunk is full.
    #[inline]
    pub(super) fn stays_in_order_with(&self, time: Timestamp) -> bool {
        let step = i128::from(time.0) - i128::from(self.time);
        self.is_empty()
            || (step >= 0 && i128::from(time.0) + step * i128::from(MAX_SAMPLES) <= i128::from(i64::MAX))
    }

    /// The sample that came last, if that is a scalar.
    #[inline]
    pub(super) fn last_scalar(&self) -> Option<Sample> {
        let value = Value::from_scalar_bits(self.kind, self.bits).filter(|_| !self.is_empty())?;
        Some(Sample { time: Timestamp(self.time), value, quality: self.quality })
    }

    /// Takes any sample.
    pub(super) fn push(
        &mut self,
        tokens: &mut Tokens,
        time: Timestamp,
        tag: Tag,
        bits: u64,
        compound: Option<&Value>,
    ) {
        let step = time.0.wrapping_sub(self.time);
        let step_change = step.wrapping_sub(self.step);
        // The first time is no step.
        (self.time, self.step) = (time.0, if self.count == 0 { 0 } else { step });
        self.count += 1;
        let out = &mut tokens.scratch;
        out.clear();
        out.extend(self.take_repeats());
        if tag != (Tag { kind: self.kind, quality: self.quality }) {
            out.extend([NEW_TAG, tag.kind as u8]);
            out.extend(tag.quality.0.to_le_bytes());
            (self.kind, self.quality) = (tag.kind, tag.quality);
        }
        let (form, changed, changed_bytes) = match compound {
            Some(_) => (COMPOUND, 0, 0),

            None => value_form(bits ^ std::mem::replace(&mut self.bits, bits)),
        };
        if step_change == 0 {
            out.push(form);
        } else {
            out.push(form | NEW_STEP);
            put_nanos(out, step_change);
        }
        out.extend_from_slice(&changed.to_le_bytes());
        out.truncate(out.len() - 8 + changed_bytes);
        compound.into_iter().for_each(|value| put_value(out, value));
        tokens.arena.push(&mut self.tokens, out);
    }

    #[inline]
    fn take_repeats(&mut self) -> Option<u8> {
        std::mem::take(&mut self.repeats).checked_sub(1).map(|more| REPEAT | more)
    }

    /// The times of the samples that came first and last, and the number of samples, unless there is none.
    pub(super) fn ends(&self, arena: &Arena) -> Option<([Timestamp; 2], u16)> {
        const TAG_TOKEN_BYTES: usize = 6;
        let tokens = (!self.is_empty()).then(|| arena.first_cell(&self.tokens))?;
        let reader = Reader::new(&tokens[if tokens[0] == NEW_TAG { TAG_TOKEN_BYTES } else { 0 }..]);
        let mut decoder = Decoder { reader, time: 0, step: 0, bits: 0, started: false };
        let first = decoder.reader.byte().and_then(|control| decoder.next_time(control));
        Some(([first.expect("the first cell holds the first time"), Timestamp(self.time)], self.count))
    }

    /// Replaces `out` with the samples, in order of arrival.
    pub(super) fn decode(&self, arena: &Arena, out: &mut Samples) {
        thread_local! {
            static TOKENS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
        }
        out.clear();
        TOKENS.with_borrow_mut(|tokens| {
            arena.read(&self.tokens, tokens);
            tokens.extend({ *self }.take_repeats());
            // Spare bytes let every value be read as a whole word.
            tokens.extend([NEW_TAG; 8]);
            let mut decoder =
                Decoder { reader: Reader::new(tokens), time: 0, step: 0, bits: 0, started: false };
            decoder.run(self.count.into(), out).expect("the head wrote these tokens");
            tokens.clear();
            tokens.shrink_to(4 * MAX_BYTES);
        });
    }
}

/// `zzzlll`, and the bytes that follow it with their number.
#[inline]
fn value_form(changed_bits: u64) -> (u8, u64, usize) {
    if changed_bits == 0 {
        return (SAME_VALUE, 0, 0);
    }
    let zero_bytes = changed_bits.trailing_zeros() / 8;
    let value_bytes = 8 - changed_bits.leading_zeros() / 8 - zero_bytes;
    ((zero_bytes << 3 | (value_bytes - 1)) as u8, changed_bits >> (zero_bytes * 8), value_bytes as usize)
}

struct Decoder<'a> {
    reader: Reader<'a>,
    time: i64,
    step: i64,
    bits: u64,
    started: bool,
}

impl Decoder<'_> {
    fn run(&mut self, count: usize, out: &mut Samples) -> Result<(), Malformed> {
        let mut tag = Tag::default();
        loop {
            if tag.kind.is_scalar() {
                out.extend_scalars(tag, |times, bits| {
                    times.reserve(count - times.len());
                    bits.reserve(count - bits.len());
                    self.scalars(times, bits)
                })?;
            }
            if out.len() == count {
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
                let word = self.reader.clone().array()?;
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
