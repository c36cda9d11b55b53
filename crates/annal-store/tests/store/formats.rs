//! Each format's bytes, built here field by field from the table at the top of its module.

mod replication;

use std::path::Path;
use std::time::Duration;

use annal_model::{TimeRange, Timestamp};
use annal_store::disk::{Disk, SimulatedDisk};
use annal_store::{Keep, Options, Quota, Retention, ScrubSettings, Scrubber, Store, Target};
use crc_fast::crc32_iscsi;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::frames::{CAMERA, delete, frame, noise, put_all};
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

fn varints(numbers: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers.iter().for_each(|&number| annal_codec::raw::put_varint(&mut bytes, number));
    bytes
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&varints(&[bytes.len() as u64]), bytes].concat()
}

fn identity() -> Vec<u8> {
    varints(&[5, catalog_seed()])
}

/// A new store's id is its seed.
fn identity_and_id() -> Vec<u8> {
    varints(&[5, catalog_seed(), catalog_seed()])
}

fn once(magic: &[u8], fields: &[u8]) -> Vec<u8> {
    let mut copy = [&preamble(magic), &varints(&[fields.len() as u64]), fields].concat();
    copy.extend(crc32_iscsi(&copy).to_le_bytes());
    copy
}

fn twice(magic: &[u8], fields: &[u8]) -> Vec<u8> {
    let copy = once(magic, fields);
    [&copy[..], &vec![0; BLOCK - copy.len()], &copy].concat()
}

/// A record of log file 2.
fn record(kind: u8, sequence: u64, payload: &[u8], offset: usize) -> Vec<u8> {
    let (length, checksum) = (payload.len() as u32, crc32_iscsi(payload));
    let header =
        [&[0xA7, kind][..], &length.to_le_bytes(), &sequence.to_le_bytes(), &checksum.to_le_bytes()].concat();
    let place = [2, offset as u64].map(u64::to_le_bytes).concat();
    [&header, &crc32_iscsi(&[&header[..], &place].concat()).to_le_bytes()[..], payload].concat()
}

/// Whether the log has this record, which is the first of its group, at the start of a block.
fn is_logged(disk: &SimulatedDisk, kind: u8, sequence: u64, payload: &[u8]) -> bool {
    let log = file(disk, "log/0000000002.log");
    (0..log.len())
        .step_by(BLOCK)
        .any(|offset| log[offset..].starts_with(&record(128 + kind, sequence, payload, offset)))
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
        expected.extend(record(kind, sequence, payload, expected.len()));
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
    let ends = varints(&[2, 1, 12, 2, expected.len() as u64]);
    assert_eq!(file(&disk, "log-ends"), once(b"annalEND", &ends));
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
        [&[0, 4, 5, 7, 2, 11, 1, 11, 0, 1], &keys[..], &[1], LABELS, &[1]].concat()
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
    let token = xxh3_64_with_seed(&2u64.to_le_bytes(), 7).to_le_bytes();
    let page = [22, 1 | 2 << 2, SECONDS[1], SECONDS[1], 2, 0, values.len() as u8];
    let frame = zstd::bulk::compress(&[&[page.len() as u8][..], &page].concat(), 1).unwrap();
    let data = [&token[..], &[1, 1], &values, &token, &[0, frame.len() as u8], &frame].concat();
    let directory = 12 + data.len() as u8;
    let meta = [0, 1, 2, 2, 2, 0, SECONDS[1], SECONDS[2], 1];
    let header =
        [&meta[..], &[0, 0, 1, 1, directory, directory, 1, 1, SECONDS[1], page.len() as u8]].concat();
    let expected = one_block(b"annalSEG", 2, &[&data[..], &page].concat(), &header);
    assert_eq!(file(&disk, "segments/000/0000000002.seg"), expected);

    let deletes_meta = [&[0, 1, 2, 2, 0, 1], NO_TIME, &[1]].concat();
    let header =
        [&deletes_meta[..], &[0, 1, 2, tombstone().len() as u8], &tombstone(), &[0, 12, 12, 0]].concat();
    for id in [3, 4] {
        assert_eq!(
            file(&disk, &format!("segments/000/{id:010}.seg")),
            one_block(b"annalSEG", id, &[], &header)
        );
    }

    let (tables, two_blocks) = ([1, 1, 0x80, 0x40, 1, 2, 0, 1], [0x80, 0x40]);
    let segment = |id: u8, meta: &[u8]| [&[id, 0], &two_blocks[..], meta, &[0; 3]].concat();
    let segments =
        [vec![3], segment(2, &meta), segment(3, &deletes_meta), segment(4, &deletes_meta)].concat();
    let fields = [&identity_and_id(), &[5, 3, 2][..], &tables, &segments, &[0; 3]].concat();
    assert_eq!(file(&disk, "manifest"), twice(b"annalMAN", &fields));
}

#[test]
fn a_delete_of_single_samples() {
    let disk = SimulatedDisk::new(1);
    let store = two_commits(&disk);
    let id = store.series(&named("m")).unwrap();
    store.delete_samples(&[(id, Timestamp(2 * SECOND)), (id, Timestamp(SECOND))]).unwrap();
    let tombstone = [SECONDS[1], SECONDS[0], 1, SECONDS[1], 0, SECONDS[1]];
    assert!(is_logged(&disk, 3, 3, &tombstone));
}

const FRAME_BYTES: u64 = 120_000;
/// Its header, and a run of one frame.
const PACK_BYTES: u64 = 31 * BLOCK as u64;

/// The fill of a pack with one frame, at second 1.
fn fill(bytes: u64) -> Vec<u8> {
    [&varints(&[bytes, FRAME_BYTES])[..], &[SECONDS[1], SECONDS[1]]].concat()
}

#[test]
fn the_log_record_of_an_object() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    write(&store, &named(CAMERA), []).unwrap();
    write(&store, &named(CAMERA), [frame(SECOND, 7, FRAME_BYTES as usize)]).unwrap();
    let hash = xxhash_rust::xxh3::xxh3_128(&noise(7, FRAME_BYTES as usize)).to_le_bytes();
    let (one_row, good_object) = ([1, 1, 2, SECONDS[1], 255], [0, 7]);
    let described = [&b"\x0aimage/jpeg\x01\x05plate"[..], b"\x05\x14plate-00007-of-a-car"].concat();
    let body = [&varints(&[1, 1, BLOCK as u64, FRAME_BYTES])[..], &hash].concat();
    let payload = [&[1, 1][..], &fill(PACK_BYTES), &one_row, &good_object, &described, &body].concat();
    assert!(is_logged(&disk, 4, 1, &payload));
}

#[test]
fn a_manifest_with_packs_and_its_ledger() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    put_all(&store, SECOND..SECOND + 1, FRAME_BYTES as usize);
    let no_objects_yet = [&varints(&[PACK_BYTES - 30 * BLOCK as u64, 0])[..], NO_TIME].concat();
    let open_pack = [&[0, 1, 1, 0, 0][..], &no_objects_yet, &[0]].concat();
    let fields = [&identity_and_id()[..], &[2, 1, 0, 0, 0], &open_pack, &[1, 1]].concat();
    assert_eq!(file(&disk, "manifest"), twice(b"annalMAN", &fields));

    put_all(&store, 2 * SECOND..2 * SECOND + 1, FRAME_BYTES as usize);
    delete(&store, [2 * SECOND]);
    store.compact().unwrap();
    let tables = [1, 2, 0x80, 0x40, 1, 2, 0, 1];
    let (meta, holdings) =
        ([0, 1, 3, 3, 1, 0, SECONDS[1], SECONDS[1], 1], varints(&[0, 0, 1, 1, FRAME_BYTES, FRAME_BYTES]));
    let segments = [&[1, 3, 0, 0x80, 0x40][..], &meta, &holdings].concat();
    let directory = varints(&[2, BLOCK as u64 + FRAME_BYTES + 16, 1]);
    let rewritten = [&[0, 1, 6, 0, 0][..], &fill(PACK_BYTES + BLOCK as u64), &directory, &[1, 1]].concat();
    let fields = [&identity_and_id()[..], &[7, 3, 3], &tables, &segments, &rewritten, &[1, 1]].concat();
    assert_eq!(file(&disk, "manifest"), twice(b"annalMAN", &fields));
    let retired = [3, 1, 3, 1];
    assert_eq!(
        file(&disk, "ledger"),
        twice(b"annalLED", &[&retired[..], &varints(&[fields.len() as u64]), &fields].concat())
    );
}

#[test]
fn the_properties_of_retention() {
    let disk = SimulatedDisk::new(1);
    let quota = Some(Quota { bytes: 5_000_000, drops_oldest: true });
    let retention = Retention { default: Keep::For(Duration::from_secs(1)), rules: Vec::new(), quota };
    let first = Store::open(ROOT, Options { retention: retention.clone(), ..options(&disk) }).unwrap();
    let stored = |name| first.properties(name).unwrap().remove(0).1;
    assert_eq!(
        [stored("retention/given"), stored("retention/quota")],
        ["\0\x0a1000000000", "5000000 drop-oldest"]
    );
    assert_eq!(first.retention_before_start(), Retention::default());
    assert_eq!(open(&disk.cut_power()).retention_before_start(), retention);
}

#[test]
fn the_manifest_says_that_there_may_be_rules() {
    let disk = SimulatedDisk::new(1);
    open(&disk).set_retention_rule(&Target::Path("root.a".parse().unwrap()), Some(Keep::Forever)).unwrap();
    let manifest =
        |flags| twice(b"annalMAN", &[&identity_and_id()[..], &[1, 1, 0, 0, 0, flags, 0, 0]].concat());
    assert_eq!(file(&disk, "manifest"), manifest(2));
    crate::stock::put_file(&disk, "/data/manifest".as_ref(), &manifest(4));
    assert!(Store::open(ROOT, options(&disk)).err().unwrap().to_string().contains("unknown flag"));
}

#[test]
fn the_listing_of_a_backup() {
    let disk = SimulatedDisk::new(1);
    drop(open(&disk));
    crate::stock::put_file(&disk, "/data/lost-data".as_ref(), &[]);
    let backup = crate::backups::back_up(&disk, 0).unwrap().backup;
    let (log, mut fields) = (preamble(b"annalLOG"), Vec::new());
    let changed = disk.describe("/data/log/0000000001.log".as_ref()).unwrap().changed;
    let stamp = xxh3_64_with_seed(format!("0000000001.log 12 {}", changed.0).as_bytes(), catalog_seed());
    let key = format!("files/{:02x}/0000000001-{stamp:016x}.log", stamp >> 56);
    annal_codec::raw::put_nanos(&mut fields, backup.created.0);
    fields.extend(sized(&[&identity_and_id()[..], &[1, 1, 0, 0, 0, 0, 0, 0]].concat()));
    fields.extend([&[1][..], &sized(b"0000000001.log"), &sized(key.as_bytes()), &[12]].concat());
    fields.extend(
        [&xxhash_rust::xxh3::xxh3_128(&log).to_le_bytes()[..], &[0, 1], &sized(b"lost-data")].concat(),
    );
    assert_eq!(file(&disk, &format!("/mnt/backups/{}.backup", backup.name)), twice(b"annalBAK", &fields));
    assert_eq!(file(&disk, &format!("/mnt/{key}")), log);
}

#[test]
fn the_state_of_the_scrub() {
    let disk = SimulatedDisk::new(1);
    let store = two_commits(&disk);
    store.flush().unwrap();
    let finding = [&[2, 0x80, 0x20, SECONDS[3], 1][..], b"\x02/a\x03rot"].concat();
    let fields = [&[3, 5, SECONDS[2], SECONDS[1], 1][..], &finding].concat();
    crate::stock::put_file(&disk, "/data/scrub".as_ref(), &twice(b"annalSCR", &fields));
    let settings = ScrubSettings { bytes_per_second: 0, interval: Duration::ZERO };
    let status = Scrubber::start(&store, settings).unwrap().status();
    assert_eq!((status.checked_bytes, status.last_finished), (4 * BLOCK as u64, Some(Timestamp(SECOND))));
    let [it] = &status.findings[..] else { panic!("{status:?}") };
    assert_eq!(
        (&*it.path, it.offset, &*it.cause, it.found, it.is_mended),
        (Path::new("/a"), 4096, "rot", Some(Timestamp(3 * SECOND)), true)
    );
}
