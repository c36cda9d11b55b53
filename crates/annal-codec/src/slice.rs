//! The kinds, qualities and values of a slice, whose count the reader knows. The first byte is its mode.
//!
//! | mode           | slice | then |
//! |----------------|-------|------|
//! | below `0x80`   | Good floats | the rest of a [float column](floats) that starts with this byte |
//! | `0x80 + n`     | one Good int, repeated | the lowest `n` bytes (0 to 8) of its zigzag number |
//! | `0x90 + n`     | one Good uint, repeated | its lowest `n` bytes |
//! | `0xa0 + n`     | one Good bool, repeated | its lowest `n` bytes |
//! | `0xc0 + kind`  | Good, of one kind | its column |
//! | `0xd0 + kind`  | of one kind and quality | a varint quality; the column |
//! | `0xe0`         | mixed | a varint count of tags; for each a kind byte and a varint quality; an integer column of each row's tag; a column for each kind that occurs, in the order of their numbers |
//! | `0xf0`         | with objects' bytes | see [`bodies`](crate::bodies) |
//!
//! Floats have a [float column](floats); ints, uints and bools an [integer column](integers); absent values
//! none; and other kinds a [compound column](compounds). All other modes, here and in the columns, are
//! reserved, and a decoder refuses them.

use std::ops::Range;

use annal_model::{Kind, Quality, Samples, Tag, Timestamp, Value};

use crate::bits::bit_length;
use crate::estimate::is_constant;
use crate::raw::{Reader, put_varint, unzigzag, zigzag};
use crate::scratch::Scratch;
use crate::strings::Dictionary;
use crate::value::kind_numbered;
use crate::{Effort, Malformed, compounds, floats, integers};

const CONSTANT_INT: u8 = 0x80;
const CONSTANT_UINT: u8 = 0x90;
const CONSTANT_BOOL: u8 = 0xa0;
const GOOD: u8 = 0xc0;
const ONE_TAG: u8 = 0xd0;
const MIXED: u8 = 0xe0;

#[inline]
pub(crate) fn encode(
    scratch: &mut Scratch,
    effort: Effort,
    samples: &Samples,
    rows: Range<usize>,
    out: &mut Vec<u8>,
) {
    let (tag, bits) = (samples.tag(rows.start), &samples.bits()[rows.clone()]);
    if samples.common_tag().is_none() && rows.clone().any(|row| samples.tag(row) != tag) {
        return encode_mixed(scratch, effort, samples, rows, out);
    }
    match (tag.kind, tag.quality) {
        (Kind::Float, Quality::GOOD) => return floats::encode(scratch, effort, bits, out),
        (Kind::Int | Kind::Uint | Kind::Bool, Quality::GOOD) if is_constant(bits) => {
            let (mode, number) = match tag.kind {
                Kind::Int => (CONSTANT_INT, zigzag(bits[0] as i64)),
                Kind::Uint => (CONSTANT_UINT, bits[0]),
                _ => (CONSTANT_BOOL, bits[0]),
            };
            let len = bit_length(number).div_ceil(8);
            out.push(mode + len as u8);
            return out.extend_from_slice(&number.to_le_bytes()[..len as usize]);
        }
        (kind, Quality::GOOD) => out.push(GOOD + kind as u8),
        (kind, quality) => {
            out.push(ONE_TAG + kind as u8);
            put_varint(out, quality.0.into());
        }
    }
    encode_kind(scratch, effort, samples, tag.kind, rows, out);
}

fn encode_mixed(
    scratch: &mut Scratch,
    effort: Effort,
    samples: &Samples,
    rows: Range<usize>,
    out: &mut Vec<u8>,
) {
    let tags: Dictionary<_> =
        rows.clone().map(|row| samples.tag(row)).map(|tag| (tag.kind, tag.quality)).collect();
    out.push(MIXED);
    put_varint(out, tags.entries.len() as u64);
    for &(kind, quality) in &tags.entries {
        out.push(kind as u8);
        put_varint(out, quality.0.into());
    }
    integers::encode(scratch, effort, &tags.places, out);
    for kind in Kind::ALL.into_iter().filter(|&kind| tags.entries.iter().any(|tag| tag.0 == kind)) {
        encode_kind(
            scratch,
            effort,
            samples,
            kind,
            rows.clone().filter(|&row| samples.tag(row).kind == kind),
            out,
        );
    }
}

fn encode_kind(
    scratch: &mut Scratch,
    effort: Effort,
    samples: &Samples,
    kind: Kind,
    rows: impl Iterator<Item = usize>,
    out: &mut Vec<u8>,
) {
    if !kind.is_scalar() {
        compounds::encode(
            scratch,
            effort,
            &Vec::from_iter(rows.filter_map(|row| samples.compound(row))),
            out,
        );
    } else if kind != Kind::Absent {
        scratch.with(|scratch, bits| {
            bits.extend(rows.map(|row| samples.bits()[row]));
            let encode = if kind == Kind::Float { floats::encode } else { integers::encode };
            encode(scratch, effort, bits, out);
        });
    }
}

/// Takes the start of a slice, and gives its quality if it has only objects, all of one quality.
pub(crate) fn objects_quality(reader: &mut Reader) -> Result<Option<Quality>, Malformed> {
    Ok(match reader.byte()?.wrapping_sub(Kind::Object as u8) {
        GOOD => Some(Quality::GOOD),
        ONE_TAG => Some(Quality(reader.narrow()?)),
        _ => None,
    })
}

/// Appends nothing if it fails.
#[inline]
pub(crate) fn decode(
    scratch: &mut Scratch,
    bytes: &[u8],
    times: &[Timestamp],
    out: &mut Samples,
) -> Result<(), Malformed> {
    let mut reader = Reader::new(bytes);
    let mode = reader.byte()?;
    let (family, low) = (mode & 0xf0, mode & 0x0f);
    let good = |kind| Tag { kind, quality: Quality::GOOD };
    let tag = match family {
        ..CONSTANT_INT => {
            reader = Reader::new(bytes);
            good(Kind::Float)
        }
        CONSTANT_INT | CONSTANT_UINT | CONSTANT_BOOL if low <= 8 => {
            let number =
                reader.take(low.into())?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
            let (kind, bits) = match family {
                CONSTANT_INT => (Kind::Int, unzigzag(number) as u64),
                CONSTANT_UINT => (Kind::Uint, number),
                _ => (Kind::Bool, u64::from(number != 0)),
            };
            return out.extend_scalars(good(kind), |out_times, out_bits| {
                out_times.extend_from_slice(times);
                out_bits.resize(out_times.len(), bits);
                reader.finish()
            });
        }
        GOOD => good(kind_numbered(low.into())?),
        ONE_TAG => Tag { kind: kind_numbered(low.into())?, quality: Quality(reader.narrow()?) },
        _ if mode == MIXED => return decode_mixed(scratch, &mut reader, times, out),
        _ => return Err(Malformed("unknown mode of slice")),
    };
    if tag.kind.is_scalar() {
        return out.extend_scalars(tag, |out_times, out_bits| {
            out_times.extend_from_slice(times);
            append_scalars(scratch, &mut reader, tag.kind, times.len(), out_bits)?;
            reader.finish()
        });
    }
    let values = compounds::decode(scratch, &mut reader, tag.kind, times.len())?;
    reader.finish()?;
    times.iter().zip(values).for_each(|(&time, value)| out.push(time, value, tag.quality));
    Ok(())
}

#[inline]
fn append_scalars(
    scratch: &mut Scratch,
    reader: &mut Reader,
    kind: Kind,
    count: usize,
    out: &mut Vec<u64>,
) -> Result<(), Malformed> {
    let start = out.len();
    match kind {
        Kind::Float => return floats::append(scratch, reader, count, out),
        Kind::Absent => out.resize(start + count, 0),
        _ => integers::append(scratch, reader, count, out)?,
    }
    if kind == Kind::Bool && out[start..].iter().any(|&bits| bits > 1) {
        return Err(Malformed("a boolean is neither 0 nor 1"));
    }
    Ok(())
}

fn decode_mixed(
    scratch: &mut Scratch,
    reader: &mut Reader,
    times: &[Timestamp],
    out: &mut Samples,
) -> Result<(), Malformed> {
    let entries = (0..reader.at_most(times.len())?)
        .map(|_| Ok(Tag { kind: reader.kind()?, quality: Quality(reader.narrow()?) }));
    let tags = Dictionary::with_places(entries.collect::<Result<_, _>>()?, scratch, reader, times.len())?;
    let mut counts = [0; Kind::ALL.len()];
    tags.rows().for_each(|tag| counts[tag.kind as usize] += 1);
    scratch.with(|scratch, scalars| {
        // Where each kind's next value is, among the scalars or among the others.
        let (mut cursors, mut others) = ([0; Kind::ALL.len()], Vec::<Value>::new());
        for (kind, count) in Kind::ALL.into_iter().zip(counts).filter(|&(_, count)| count > 0) {
            if kind.is_scalar() {
                cursors[kind as usize] = scalars.len();
                append_scalars(scratch, reader, kind, count, scalars)?;
            } else {
                cursors[kind as usize] = others.len();
                others.extend(compounds::decode(scratch, reader, kind, count)?);
            }
        }
        reader.finish()?;
        let mut times = times;
        for run in tags.places.chunk_by(|a, b| a == b) {
            let tag = tags.entries[run[0] as usize];
            let run_times = times.split_off(..run.len()).expect("each time has a tag");
            let places = cursors[tag.kind as usize]..cursors[tag.kind as usize] + run.len();
            cursors[tag.kind as usize] = places.end;
            if tag.kind.is_scalar() {
                out.extend_scalars(tag, |out_times, out_bits| {
                    out_times.extend_from_slice(run_times);
                    out_bits.extend_from_slice(&scalars[places]);
                    Ok::<(), Malformed>(())
                })?;
            } else {
                run_times
                    .iter()
                    .zip(&others[places])
                    .for_each(|(&time, value)| out.push(time, value.clone(), tag.quality));
            }
        }
        Ok(())
    })
}
