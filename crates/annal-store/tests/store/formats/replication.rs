//! The notes of the journal, and the slices of a parcel.

use annal_codec::raw::{Reader, put_nanos};
use annal_codec::{Effort, Encoder};
use annal_model::{TimeRange, Timestamp};
use annal_store::disk::SimulatedDisk;
use xxhash_rust::xxh3::xxh3_64;

use super::{LABELS, SECONDS, sized, varints};
use crate::replication::{catch_up, outbox_of};
use crate::stock::{bytes_of, everything, put_file};
use crate::support::*;

/// Each value that the log gives a note in turn.
fn values(disk: &SimulatedDisk, name: &[u8]) -> Vec<Vec<u8>> {
    let log = Vec::from_iter(files_in(disk, "log").iter().flat_map(|path| bytes_of(disk, path)));
    let key = sized(&[b"J", name].concat());
    let found = (0..log.len()).filter_map(|at| log[at..].strip_prefix(&key[..]));
    let mut values = Vec::from_iter(found.map(|rest| Reader::new(rest).bytes().unwrap().to_vec()));
    values.dedup();
    values
}

fn numbered(kind: u8, number: u64) -> Vec<u8> {
    [&[kind][..], &number.to_be_bytes()].concat()
}

fn nanos(time: Timestamp) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_nanos(&mut bytes, time.0);
    bytes
}

/// `numbers` are the next event, change and series, and the last commit.
fn position(marks: u64, numbers: [u64; 4], as_of: Timestamp) -> Vec<u8> {
    let place = [vec![0], nanos(Timestamp::MIN)].concat();
    let start = [varints(&[marks, xxh3_64(b"")]), varints(&numbers), vec![0]].concat();
    [start, place.clone(), place, nanos(as_of), vec![1, 0, 0, 0]].concat()
}

#[test]
fn the_notes() {
    let [disk, far] = [1, 2].map(SimulatedDisk::new);
    let (site, peer) = (open(&disk), open(&far));
    let mut outbox = outbox_of(&site);
    let account = values(&disk, b"opeer").remove(0);
    let stream = Reader::new(&account).varint().unwrap();
    assert_eq!(account, [varints(&[stream]), position(0, [0, 0, 1, 0], outbox.as_of())].concat());

    let range = TimeRange { first: Timestamp(SECOND), last: Timestamp(2 * SECOND) };
    let delete = || site.delete(&[site.series(&named("m")).unwrap()], range).unwrap();
    delete();
    catch_up(&mut outbox, &peer);
    let events = values(&disk, &numbered(b'e', 0));
    let stamp = Reader::new(&events[0]).varint().unwrap();
    let deed = [&[3, SECONDS[1], SECONDS[2], 1, 1][..], &sized(LABELS), &[0, 0]].concat();
    assert_eq!(events, [[varints(&[stamp]), deed].concat(), vec![]]);
    assert_eq!(values(&disk, b"h"), [varints(&[0, 1, stamp]), varints(&[1, 1, stamp])]);
    assert_eq!(values(&disk, &numbered(b'd', 0)), [vec![1], vec![]]);
    assert_eq!(values(&disk, b"bpeer"), [vec![0, 0], vec![]]);

    let mark = values(&far, &numbered(b'm', stream)).remove(0);
    assert!(mark.starts_with(&varints(&[1, xxh3_64(b""), 1, 5, 2, 1, 0])));
    assert_eq!(values(&disk, b"opeer")[1], [varints(&[stream]), mark].concat());
    assert_eq!(values(&far, &numbered(b's', stream)), [varints(&[stamp])]);
    assert_eq!(values(&far, &numbered(b'u', stream)), [[1]]);

    delete();
    let disk = disk.kill();
    put_file(&disk, "/data/lost-records".as_ref(), &[]);
    open(&disk).outboxes(Vec::new()).unwrap();
    assert_eq!(values(&disk, &numbered(b'f', stream)), [b"\0peer"]);
    assert_eq!(values(&disk, b"l"), [vec![1], vec![]]);
}

#[test]
fn the_slices() {
    let [site, peer] = [1, 2].map(|seed| open(&SimulatedDisk::new(seed)));
    let samples = [1, 2, 3].map(|second| float(second * SECOND, 0.0));
    ["a", "b"].iter().for_each(|metric| write(&site, &named(metric), samples.clone()).unwrap());
    write(&site, &named("c"), samples[1..].to_vec()).and_then(|()| site.flush()).unwrap();
    let column = |count: usize| {
        let mut bytes = Vec::new();
        Encoder::new(Effort::Small).values(&samples.iter().cloned().collect(), 3 - count..3, &mut bytes);
        sized(&bytes)
    };
    // Each series is 1 past the one before, and even times have an empty column.
    let clock = |count: u8, first: usize| vec![2, count, SECONDS[first], SECONDS[3], 0];
    let slices = [clock(3, 1), column(3), vec![2, 0], column(3), clock(2, 2), column(2)].concat();

    let mut outbox = outbox_of(&site);
    let parcels = std::iter::from_fn(|| {
        let parcel = outbox.next(false, false).unwrap()?;
        let (bytes, receipt) = (parcel.bytes.clone(), crate::replication::receive(&peer, &parcel));
        outbox.delivered(parcel, &receipt).map(|_| bytes).ok()
    });
    let before_no_rows = [sized(&slices), vec![0; 3]].concat();
    let parcels = Vec::from_iter(parcels);
    assert!(parcels.iter().any(|bytes| bytes.ends_with(&before_no_rows)), "{slices:?} in {parcels:?}");
    assert_eq!(everything(&peer), everything(&site));
}
