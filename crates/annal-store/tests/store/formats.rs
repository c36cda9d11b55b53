//! Each format's bytes, built here field by field from the table at the top of its module.

use std::path::Path;

use annal_model::{TimeRange, Timestamp};
use annal_store::Store;
use annal_store::disk::{Disk, SimulatedDisk};
use crc_fast::crc32_iscsi;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::support::*;

const BLOCK: usize = 4096;
const PAYLOAD: usize = 4088;
const LABELS: &[u8] = b"\x08__name__\x01m";
/// Whole seconds as nanos.
const SECONDS: [u8; 4] = [0, 1 << 3, 2 << 3, 3 << 3];
/// A range from the latest instant to the earliest.
const NO_TIME: &[u8] = b"\xfb\xff\xff\xff\xff\xff\xff\xff\xff\x07\xff\xff\xff\xff\xff\xff\xff\xff\xff\x07";

/// Commit 1 writes 0.0 at seconds 1, 2 and 3 of series 1. Commit 2 deletes second 3.
fn two_commits(disk: &SimulatedDisk) -> Store {
    let store = open(disk);
    write(&store, &named("m"), (1..=3).map(|second| float(second * SECOND, 0.0))).unwrap();
    let time = Timestamp(3 * SECOND);
    store.delete(&[store.series(&named("m")).unwrap()], TimeRange { first: time, last: time }).unwrap();
    store
}

fn file(disk: &SimulatedDisk, name: &str) -> Vec<u8> {
    disk.open(&Path::new(ROOT).join(name)).unwrap().read_all().unwrap()
}

fn preamble(magic: &[u8]) -> Vec<u8> {
    [magic, &[1, 0, 0, 0]].concat()
}

fn identity() -> Vec<u8> {
    let mut bytes = vec![5];
    annal_codec::raw::put_varint(&mut bytes, catalog_seed());
    bytes
}

fn catalog_seed() -> u64 {
    xxh3_64(&7u64.to_le_bytes())
}

/// Series 1 and its exemplars, from second 3 to second 3.
fn tombstone() -> Vec<u8> {
    [&[SECONDS[3], SECONDS[3], 1][..], b"\x80\x80\x80\x80\x80\x80\x40"].concat()
}

/// A file of one block and its parity, whose stream has `body` and then `header`.
fn one_block(magic: &[u8], id: u64, body: &[u8], header: &[u8]) -> Vec<u8> {
    let mut stream = [&preamble(magic), body, header].concat();
    stream.resize(PAYLOAD - 28, 0);
    stream.extend([12 + body.len() as u64, header.len() as u64].map(u64::to_le_bytes).concat());
    stream.extend(preamble(magic));
    stream.extend(0u32.to_le_bytes());
    let block = |number: u64| {
        let checksum = crc32_iscsi(&stream) ^ crc32_iscsi(&[id, number].map(u64::to_le_bytes).concat());
        [&stream[..], &checksum.to_le_bytes()].concat()
    };
    [block(0), block(1)].concat()
}

#[test]
fn the_log() {
    let disk = SimulatedDisk::new(1);
    two_commits(&disk);
    let mut expected = preamble(b"annalLOG");
    let mut add = |kind: u8, sequence: u64, payload: &[u8], pad: bool| {
        let (length, checksum) = (payload.len() as u32, crc32_iscsi(payload));
        let header =
            [&[0xA7, kind][..], &length.to_le_bytes(), &sequence.to_le_bytes(), &checksum.to_le_bytes()]
                .concat();
        let place = [2, expected.len() as u64].map(u64::to_le_bytes).concat();
        expected.extend(
            [&header, &crc32_iscsi(&[&header[..], &place].concat()).to_le_bytes()[..], payload].concat(),
        );
        expected.resize(expected.len().next_multiple_of(if pad { BLOCK } else { 1 }), 0);
    };
    let change = [&[0, 1, 1, LABELS.len() as u8], LABELS, &[0, 1, 2], b"Om\0"].concat();
    add(128 + 1, 0, &change, true);
    add(1, 0, &change, false);
    let (first_row, next_rows) = ([1, 2, SECONDS[1]], [2, 0, SECONDS[1]]);
    add(2, 1, &[&[3][..], &first_row, &next_rows, &[0, 0], &[0; 24]].concat(), true);
    add(128 + 3, 2, &tombstone(), true);
    add(3, 2, &tombstone(), true);
    assert_eq!(file(&disk, "log/0000000002.log"), expected);
}

#[test]
fn the_catalog_table() {
    let disk = SimulatedDisk::new(1);
    two_commits(&disk).flush().unwrap();
    let table = file(&disk, "catalog/0000000001.cat");
    let frame = &table[12..][..zstd::zstd_safe::find_frame_compressed_size(&table[12..]).unwrap()];
    let hash = xxh3_64_with_seed(LABELS, catalog_seed()).to_be_bytes();
    let keys = [b"H", &hash[..4], b"L\0\0\0\0\0\x01", b"Om", b"P__name__\xffm"].concat();
    assert_eq!(
        zstd::decode_all(frame).unwrap(),
        [&[4, 5, 7, 2, 11, 1, 11, 0, 1], &keys[..], &[1], LABELS, &[1]].concat()
    );
    let header = [&[1, 2, 0, 1], &identity()[..], &[1, 12, frame.len() as u8], &[1, 1, 0, 0, 0, 0]].concat();
    assert_eq!(table, one_block(b"annalCAT", 1, frame, &header));
}

#[test]
fn the_segments_and_the_manifest() {
    let disk = SimulatedDisk::new(1);
    two_commits(&disk).flush().unwrap();
    let mut values = Vec::new();
    let samples = [1, 2].map(|second| float(second * SECOND, 0.0)).into_iter().collect();
    annal_codec::Encoder::new(annal_codec::Effort::Small).values(&samples, 0..2, &mut values);
    let page = [12, 1 | 2 << 2, SECONDS[1], SECONDS[1], 2, 0, values.len() as u8];
    let directory = 12 + values.len() as u8;
    let meta = [0, 1, 2, 2, 2, 0, SECONDS[1], SECONDS[2], 1];
    let header =
        [&meta[..], &[0, 0, 1, 1, directory, directory, 1, 1, SECONDS[1], page.len() as u8]].concat();
    let expected = one_block(b"annalSEG", 2, &[&values[..], &page].concat(), &header);
    assert_eq!(file(&disk, "segments/000/0000000002.seg"), expected);

    let deletes_meta = [&[0, 1, 2, 2, 0, 1], NO_TIME, &[1]].concat();
    let header =
        [&deletes_meta[..], &[0, 1, 2, tombstone().len() as u8], &tombstone(), &[0, 12, 12, 0]].concat();
    assert_eq!(file(&disk, "segments/000/0000000003.seg"), one_block(b"annalSEG", 3, &[], &header));

    let (tables, two_blocks) = ([1, 1, 0x80, 0x40, 1, 2, 0, 1], [0x80, 0x40]);
    let segments =
        [&[2, 2, 0], &two_blocks[..], &meta, &[0; 3], &[3, 0], &two_blocks, &deletes_meta, &[0; 3]].concat();
    let fields = [&identity(), &[4, 3, 2][..], &tables, &segments, &[0; 3]].concat();
    let mut manifest = [&preamble(b"annalMAN"), &[fields.len() as u8][..], &fields].concat();
    manifest.extend(crc32_iscsi(&manifest).to_le_bytes());
    assert_eq!(
        file(&disk, "manifest"),
        [&manifest[..], &vec![0; BLOCK - manifest.len()], &manifest].concat()
    );
}
