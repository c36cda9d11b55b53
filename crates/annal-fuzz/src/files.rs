//! The store's files. An input is what lies behind a file's checksums: it is given right ones, and takes that
//! file's place in a store, which is then read and compacted, or else inspected and repaired.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use annal_codec::raw::{Reader, put_bytes, put_varint};
use annal_store::disk::{Disk, SimulatedDisk};
use annal_store::{Folder, Progress, inspect};
use crc_fast::crc32_iscsi as checksum;

use crate::site::{self, IMAGE};
use crate::{Target, Verdict, join, split};

/// In an input's first byte, the rest of which chooses the file.
const REPAIRS: u8 = 0x80;
const BLOCK: usize = 4096;
const PAYLOAD: usize = BLOCK - 8;
const PREAMBLE: usize = 12;
const TOKEN: usize = 8;
const FOOTER: usize = 16 + PREAMBLE;

/// Gives an input for a sound file.
type Unseal = fn(&[u8]) -> Verdict<Vec<u8>>;
/// Gives a file for an input, from the number and the content of the one that it replaces.
type Seal = fn(&[u8], u64, &[u8]) -> Verdict<Vec<u8>>;

macro_rules! target {
    ($name:literal, $ending:literal, $unseal:expr, $seal:expr) => {
        Target { name: $name, seeds: || seeds($ending, $unseal), run: |input| run($ending, $seal, input) }
    };
}

pub const TARGETS: &[Target] = &[
    target!("manifest", "manifest", unseal_twice, seal_twice),
    target!("ledger", "ledger", unseal_twice, seal_twice),
    target!("log_ends", "log-ends", unseal_twice, seal_twice),
    target!("log", ".log", unseal_log, seal_log),
    target!("log_frames", ".log", |file| Ok(file.to_vec()), |input, _, _| Ok(input.to_vec())),
    target!("catalog", ".cat", unseal_table, seal_table),
    target!("segment", ".seg", unseal_blocks, seal_blocks),
    Target { name: "waymarks", seeds: waymark_seeds, run: |input| run(".seg", seal_waymark, input) },
    target!("pack", ".pack", unseal_pack, seal_pack),
];

fn files(ending: &str) -> impl Iterator<Item = (&Path, &[u8])> {
    let all = IMAGE.iter().map(|(path, bytes)| (&**path, &**bytes));
    all.filter(move |(path, _)| path.to_string_lossy().ends_with(ending))
}

fn seeds(ending: &str, unseal: Unseal) -> Vec<Vec<u8>> {
    let inputs = files(ending).map(|(_, file)| unseal(file).expect("the store wrote it"));
    inputs
        .zip(0..)
        .flat_map(|(input, index)| [index, index | REPAIRS].map(|it| [&[it], &input[..]].concat()))
        .collect()
}

fn run(ending: &str, seal: Seal, input: &[u8]) -> Verdict {
    let (&choice, input) = input.split_first().ok_or("too short")?;
    let (path, sound) = files(ending).nth((choice & !REPAIRS).into()).ok_or("no such file")?;
    let number = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok()).unwrap_or(0);
    let disk = site::disk_with(Some((path, &seal(input, number, sound)?)));
    if ending == ".log" {
        // An input has no padding, and would pass for a log that is cut short.
        let no_ends = seal_twice(&[0], 0, files("log-ends").next().expect("it was written").1)?;
        disk.corrupt(&Path::new(site::ROOT).join("log-ends"), |bytes| *bytes = no_ends)?;
    }
    let mut losses = 0;
    if choice & REPAIRS != 0 {
        explain(&disk, path).ok();
        if ending == "ledger" {
            disk.remove(&path.with_file_name("manifest"))?;
        }
        losses =
            Folder::new(site::ROOT, &site::options(&disk)).repair(None, &Progress::default())?.losses.len();
    }
    let store = site::open(&disk)?;
    site::read_everything(&store).and(store.compact().map_err(Into::into))?;
    if store.stats().damage_found > 0 || losses > 0 { Err("damaged".into()) } else { Ok(()) }
}

/// Fails if the file is damaged.
pub fn explain(disk: &SimulatedDisk, path: &Path) -> Verdict {
    let damage = inspect(Arc::new(disk.clone()), path, true, &mut |_, fact| drop(fact.to_string()))?;
    damage.map_or(Ok(()), |damage| Err(damage.cause.into()))
}

pub fn unseal_twice(file: &[u8]) -> Verdict<Vec<u8>> {
    Ok(Reader::new(&file[PREAMBLE..]).bytes()?.to_vec())
}

pub fn seal_twice(fields: &[u8], _: u64, sound: &[u8]) -> Verdict<Vec<u8>> {
    let mut copy = sound[..PREAMBLE].to_vec();
    put_bytes(&mut copy, fields);
    copy.extend(checksum(&copy).to_le_bytes());
    Ok([&copy[..], &vec![0; copy.len().wrapping_neg() % BLOCK], &copy].concat())
}

/// Each record as its kind, its sequence number and its payload.
fn unseal_log(file: &[u8]) -> Verdict<Vec<u8>> {
    let (mut reader, mut input) = (Reader::new(&file[PREAMBLE..]), Vec::new());
    while let Ok(marker) = reader.byte() {
        if marker == file[PREAMBLE] {
            let (kind, len, sequence) = (reader.byte()?, reader.array()?, reader.array::<8>()?);
            let payload = &reader.take(8 + u32::from_le_bytes(len) as usize)?[8..];
            input.extend(join(&[&[kind], &sequence[..], payload].concat(), &[]));
        }
    }
    Ok(input)
}

fn seal_log(mut input: &[u8], number: u64, sound: &[u8]) -> Verdict<Vec<u8>> {
    let mut file = sound[..PREAMBLE].to_vec();
    while let Ok((record, rest)) = split(input) {
        let ([kind, sequence @ ..], payload) = record.split_first_chunk::<9>().ok_or("too short")?;
        let [len, sum] = [payload.len() as u32, checksum(payload)].map(u32::to_le_bytes);
        let header = [&[sound[PREAMBLE], *kind], &len[..], sequence, &sum].concat();
        let place = [number, file.len() as u64].map(u64::to_le_bytes).concat();
        file.extend(
            [&header, &checksum(&[&header[..], &place].concat()).to_le_bytes()[..], payload].concat(),
        );
        input = rest;
    }
    Ok(file)
}

/// The header, and then what lies before it. The file has one parity block.
fn unseal_blocks(file: &[u8]) -> Verdict<Vec<u8>> {
    let stream: Vec<u8> =
        file[..file.len() - BLOCK].chunks(BLOCK).flat_map(|it| &it[..PAYLOAD]).copied().collect();
    let mut footer = Reader::new(&stream[stream.len() - FOOTER..]);
    let [offset, len] = [footer.array()?, footer.array()?].map(|field| u64::from_le_bytes(field) as usize);
    Ok(join(&stream[offset..][..len], &stream[PREAMBLE..offset]))
}

/// Only the last block is under parity, which is then its copy.
fn seal_blocks(input: &[u8], id: u64, sound: &[u8]) -> Verdict<Vec<u8>> {
    let ((header, body), preamble) = (split(input)?, &sound[..PREAMBLE]);
    let mut stream = [preamble, body, header].concat();
    stream.resize((stream.len() + FOOTER).next_multiple_of(PAYLOAD) - FOOTER, 0);
    stream.extend([PREAMBLE + body.len(), header.len()].map(|field| (field as u64).to_le_bytes()).concat());
    stream.extend(preamble);
    let last = stream.len() / PAYLOAD - 1;
    let payloads = stream.chunks(PAYLOAD).chain([&stream[last * PAYLOAD..]]);
    Ok(blocks(payloads, id, last as u32))
}

fn blocks<'a>(payloads: impl Iterator<Item = &'a [u8]>, id: u64, first_protected: u32) -> Vec<u8> {
    let block = |(payload, number): (&[u8], u64)| {
        let block = [payload, &first_protected.to_le_bytes()].concat();
        let sum = checksum(&block) ^ checksum(&[id, number].map(u64::to_le_bytes).concat());
        [block, sum.to_le_bytes().to_vec()].concat()
    };
    payloads.zip(0..).flat_map(block).collect()
}

/// For each segment with slices: the pages of its first waymark, and what lies before that.
fn waymark_seeds() -> Vec<Vec<u8>> {
    let unseal = |file: &[u8]| -> Verdict<Vec<u8>> {
        let blocks = unseal_blocks(file)?;
        let body = split(&blocks)?.1;
        let token = body.get(..TOKEN).ok_or("it has only deletes")?;
        let start = 1 + body[1..].windows(TOKEN).position(|it| it == token).ok_or("no waymark")?;
        let frame = Reader::new(&body[start + TOKEN + 1..]).bytes()?;
        Ok(join(&zstd::bulk::decompress(frame, 1 << 16)?, &body[..start]))
    };
    let inputs = files(".seg").zip(0..).filter_map(|((_, file), index)| Some((index, unseal(file).ok()?)));
    inputs.map(|(index, input)| [&[index | REPAIRS], &input[..]].concat()).collect()
}

/// A segment that is cut off after that waymark.
fn seal_waymark(input: &[u8], id: u64, sound: &[u8]) -> Verdict<Vec<u8>> {
    let (pages, body) = split(input)?;
    let mut stream = [&sound[..PREAMBLE], body, body.get(..TOKEN).ok_or("too short")?, &[0]].concat();
    put_bytes(&mut stream, &zstd::bulk::compress(pages, -5)?);
    stream.resize(stream.len().next_multiple_of(PAYLOAD), 0);
    Ok(blocks(stream.chunks(PAYLOAD), id, u32::MAX))
}

/// Splits the header of a table with one node around that node's length.
fn around_node_length(header: &[u8]) -> Verdict<[&[u8]; 2]> {
    let mut reader = Reader::new(header);
    (0..8).try_for_each(|_| reader.varint().map(drop))?;
    let before = &header[..header.len() - reader.rest().len()];
    reader.varint()?;
    Ok([before, reader.rest()])
}

/// The header, and the one node decompressed.
fn unseal_table(file: &[u8]) -> Verdict<Vec<u8>> {
    let blocks = unseal_blocks(file)?;
    let (header, node) = split(&blocks)?;
    Ok(join(header, &zstd::bulk::decompress(node, 1 << 16)?))
}

fn seal_table(input: &[u8], id: u64, sound: &[u8]) -> Verdict<Vec<u8>> {
    let (header, node) = split(input)?;
    let ([before, after], node) = (around_node_length(header)?, zstd::bulk::compress(node, -5)?);
    let mut header = before.to_vec();
    put_varint(&mut header, node.len() as u64);
    header.extend(after.iter().take(BLOCK));
    seal_blocks(&join(&header, &node), id, sound)
}

/// The header, entries and trailers of a pack, which are found by the checksums that follow them.
fn sealed_parts(file: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..file.len()).filter(|&start| file[start..].iter().take(8).any(|&byte| byte != 0));
    let parts = starts.flat_map(|start| [24, 32, 64].map(|len| start..start + len));
    parts.filter(|part| {
        file.get(part.end..part.end + 4).is_some_and(|sum| sum == checksum(&file[part.clone()]).to_le_bytes())
    })
}

fn unseal_pack(file: &[u8]) -> Verdict<Vec<u8>> {
    Ok(sealed_parts(file).flat_map(|part| &file[part]).copied().collect())
}

fn seal_pack(input: &[u8], _: u64, sound: &[u8]) -> Verdict<Vec<u8>> {
    let (mut file, mut reader) = (sound.to_vec(), Reader::new(input));
    for part in sealed_parts(sound) {
        let Ok(fields) = reader.take(part.len()) else { break };
        file[part.start..part.end + 4].copy_from_slice(&[fields, &checksum(fields).to_le_bytes()].concat());
    }
    Ok(file)
}
