//! Writing, guarding and reading objects.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;

use annal_model::{AttributeRef, Quality, Sample, TimeRange, Timestamp, Value};
use annal_store::OnConflict::{Next, Overwrite, Refuse};
use annal_store::disk::{Disk, SimulatedDisk};
use annal_store::{Batch, Body, Direction, Error, Options, Placed, Remedy, Store};

use crate::frames::*;
use crate::support::*;

const MIB: usize = 1 << 20;

fn open_body(store: &Store, time: i64) -> annal_store::Result<Body> {
    let (timeline, time) = (store.timeline(), Timestamp(time));
    let found = timeline
        .reader()
        .newest_object(store.series(&named(CAMERA))?, TimeRange { first: time, last: time })?;
    let Some(Sample { value: Value::Object(object), .. }) = found else { panic!("no object at {time}") };
    timeline.open(&object)
}

fn in_every_state(disk: SimulatedDisk, store: Store, check: impl Fn(&Store)) {
    check(&store);
    let store = open(&disk.cut_power());
    check(&store);
    store.flush().unwrap();
    check(&store);
    store.compact().unwrap();
    check(&store);
    check(&open(&disk.cut_power()));
}

#[test]
fn any_range_of_an_object_of_any_size_reads_back() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let sizes = [0, 1, 50_000, 100_000, 100_001, 120_000, MB, MIB, MIB + 1, 2 * MIB, 3 * MIB + 32_769];
    for (size, time) in sizes.into_iter().zip(0..) {
        let placed = put(&store, time, time, size, Refuse).unwrap();
        assert_eq!(placed.hash, xxhash_rust::xxh3::xxh3_128(&noise(time, size)));
    }
    assert!(store.stats().log_bytes < 350_000, "large objects went through the log");
    in_every_state(disk, store, |store| {
        let mut random = fastrand::Rng::with_seed(1);
        for (size, time) in sizes.into_iter().zip(0..) {
            let (body, bytes) = (open_body(store, time).unwrap(), noise(time, size));
            assert!(body.read_all().unwrap() == bytes);
            assert_eq!(body.hash(), xxhash_rust::xxh3::xxh3_128(&bytes));
            for start in (0..size.min(20)).map(|_| random.usize(..size)).collect::<Vec<_>>() {
                let end = random.usize(start + 1..=size);
                let part = body.read(start as u64..end as u64).unwrap();
                assert!(!part.is_empty() && bytes[start..end].starts_with(&part));
            }
            assert!(body.read(0..size as u64 + 1).is_err());
        }
    });
}

#[test]
fn many_objects_of_many_days_are_written_with_samples_all_or_nothing() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let first = put_all(&store, 0..1, 120_000);
    let [camera, speed] = [CAMERA, "speed"].map(|name| store.series(&named(name)).unwrap());
    let frames: Vec<_> = (0..30).map(|day| frame(day * DAY, 100 + day, 300_000)).collect();
    let mut batch = Batch::default();
    batch.push_float(speed, Timestamp(1), 87.0);
    frames.iter().for_each(|it| batch.push(camera, it.time, it.value.clone(), it.quality));
    let before = packs(&disk);
    assert_eq!(store.write(&batch).unwrap_err().remedy(), Remedy::Conflict);
    assert_eq!((packs(&disk), read_metric(&store, "speed").unwrap()), (before, vec![]));
    assert_frames(&store, &first);
    store.write_with(&batch, store.upload(), Overwrite).unwrap();
    in_every_state(disk, store, |store| {
        assert_frames(store, &frames);
        assert_eq!(read_metric(store, "speed").unwrap(), [float(1, 87.0)]);
    });
}

#[test]
fn a_broken_upload_leaves_nothing_behind() {
    for (frames, crashes) in [(0, false), (0, true), (1, false), (1, true)] {
        let mut disk = SimulatedDisk::new(1);
        let mut store = open(&disk);
        let kept = put_all(&store, 0..frames, MB);
        let (before, mut upload) = (packs(&disk), store.upload());
        stream(&mut upload, 5, &noise(5, 3 * MB)).unwrap();
        assert!(has_traces(&disk, 5));
        if crashes {
            disk = disk.kill();
            store = open(&disk);
        }
        drop(upload);
        assert_eq!(packs(&disk), before);
        assert_frames(&store, &kept);
    }
}

#[test]
fn an_object_is_never_replaced_by_accident() {
    for size in [500, 120_000, 2 * MB] {
        let disk = SimulatedDisk::new(1);
        let store = open(&disk);
        write(&store, &named(CAMERA), [float(10, 1.0), float(11, 1.0)]).unwrap();
        put(&store, 10, 1, size, Refuse).unwrap();
        assert_eq!(put(&store, 10, 2, size, Next).unwrap().time, Timestamp(12));
        let stored_bytes = pack_bytes(&disk);
        in_every_state(disk, store, |store| {
            let error = put(store, 10, 3, size, Refuse).unwrap_err();
            assert!(matches!(error, Error::Conflict { time: Timestamp(10), .. }), "{error}");
            assert_eq!(
                write(store, &named(CAMERA), [float(10, 2.0)]).unwrap_err().remedy(),
                Remedy::Conflict
            );
            let retries = [put(store, 10, 1, size, Refuse).unwrap(), put(store, 10, 2, size, Next).unwrap()];
            assert_eq!(retries.map(|it| (it.time.0, it.is_new)), [(10, false), (12, false)]);
            assert_eq!(store.stats().pack_bytes, stored_bytes as u64);
            assert_frames(store, &[frame(10, 1, size), float(11, 1.0), frame(12, 2, size)]);
        });
    }
}

#[test]
fn a_body_is_good_only_for_its_own_upload() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    put_all(&store, 0..1, MB);
    let id = store.series(&named(CAMERA)).unwrap();
    let stored = store.timeline().reader().newest_object(id, TimeRange::ALL).unwrap().unwrap();
    let copy = Sample { time: Timestamp(1), ..stored };
    assert_eq!(write(&store, &named(CAMERA), [copy]).unwrap_err().remedy(), Remedy::FixRequest);
}

#[test]
fn of_writers_that_race_for_a_time_one_wins_or_each_gets_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let store =
        &Store::open(folder.path(), Options { object_threshold_bytes: 100, ..Options::default() }).unwrap();
    for (round, on_conflict) in (0..12).zip([Refuse, Next].into_iter().cycle()) {
        let (time, size) = (round * 100, if round % 4 < 2 { 50 } else { 5000 });
        let outcomes = std::thread::scope(|scope| {
            let writers =
                [0, 1, 2, 3, 4, 5].map(|seed| scope.spawn(move || put(store, time, seed, size, on_conflict)));
            writers.map(|writer| writer.join().unwrap())
        });
        let mut times = BTreeSet::new();
        for (outcome, seed) in outcomes.into_iter().zip(0..) {
            match outcome {
                Ok(Placed { time, .. }) => {
                    assert!(
                        times.insert(time.0)
                            && open_body(store, time.0).unwrap().read_all().unwrap() == noise(seed, size)
                    );
                }
                Err(error) => assert_eq!(error.remedy(), Remedy::Conflict),
            }
        }
        assert_eq!(times, (time..time + if on_conflict == Next { 6 } else { 1 }).collect());
    }
}

#[test]
fn a_filter_needs_no_pack_and_no_inline_bytes() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let frames = (0..1500).map(|time| frame(time, time, if time % 500 == 0 { 120_000 } else { 3000 }));
    write(&store, &named(CAMERA), frames).unwrap();
    store.flush().unwrap();
    delete(&store, (0..1500).filter(|time| time % 3 == 1));
    packs(&disk).keys().for_each(|path| disk.remove(path).unwrap());
    disk.corrupt(&files_in(&disk, "segments")[0], |file| file[400_000..800_000].fill(0)).unwrap();
    let (store, mut found) = (open(&disk.kill()), Vec::new());
    let (timeline, id) = (store.timeline(), store.series(&named(CAMERA)).unwrap());
    let scanned = timeline.reader().scan_objects(id, TimeRange::ALL, Direction::Forward, |objects| {
        for (time, attribute) in objects.times().iter().zip(objects.attribute("plate")?) {
            assert_eq!(attribute, Some(AttributeRef::Text(&plate(time.0))));
            found.push(time.0);
        }
        assert!(objects.attribute("colour")?.iter().all(Option::is_none));
        Ok::<_, Error>(Continue(()))
    });
    scanned.unwrap();
    assert_eq!(found, Vec::from_iter((0..1500).filter(|time| time % 3 != 1)));
    assert!(open_body(&store, 200).is_err() && open_body(&store, 1400).is_ok());
}

#[test]
fn a_flipped_bit_costs_its_piece_and_sending_the_object_again_mends_it() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let frames = put_all(&store, 0..2, MB);
    let (path, _) = packs(&disk).pop_first().unwrap();
    disk.corrupt(&path, |file| file[4096 + 500_000] ^= 1).unwrap();
    let body = open_body(&store, 0).unwrap();
    assert!(body.read(0..491_520).is_ok() && body.read(524_288..MB as u64).is_ok());
    assert!(matches!(body.read(500_100..500_101), Err(Error::Damaged { path: named, .. }) if named == path));
    assert!(put(&store, 0, 0, MB, Refuse).unwrap().is_new);
    assert_frames(&store, &frames);
}

#[test]
fn a_lost_pack_or_manifest_is_reported_and_nothing_is_removed() {
    for (is_flushed, loss) in [false, true].into_iter().flat_map(|it| (0..4).map(move |loss| (it, loss))) {
        let disk = SimulatedDisk::new(1);
        let (store, manifest) = (open(&disk), "/data/manifest".as_ref());
        let older = disk.open(manifest).unwrap().read_all().unwrap();
        [50_000, 120_000, MB]
            .into_iter()
            .zip(0..)
            .for_each(|(size, time)| _ = put_all(&store, time..time + 1, size));
        if is_flushed {
            store.flush().unwrap();
        }
        let disk = disk.cut_power();
        match loss {
            0 => disk.remove(packs(&disk).keys().next().unwrap()),
            1 => disk.remove(manifest),
            2 => disk.corrupt(manifest, Vec::clear),
            _ => disk.corrupt(manifest, |file| *file = older),
        }
        .unwrap();
        let before = packs(&disk);
        let read = Store::open(ROOT, options(&disk)).and_then(|store| read_metric(&store, CAMERA));
        assert_eq!((read.map(drop).unwrap_err().remedy(), packs(&disk)), (Remedy::Repair, before));
    }
}

#[test]
fn packs_on_another_volume_must_be_there_and_be_ours() {
    let disk = SimulatedDisk::new(1);
    let open_with = |root: &str, seed, folder: Option<&str>| {
        Store::open(root, Options { objects_folder: folder.map(Into::into), seed, ..options(&disk) })
    };
    let frames = put_all(&open_with(ROOT, 1, Some("/big")).unwrap(), 0..1, MB);
    assert!(packs(&disk).keys().all(|path| path.starts_with("/big/000")));
    drop(open_with("/other", 2, Some("/theirs")).unwrap());
    assert!(matches!(open_with(ROOT, 1, Some("/unmounted")), Err(Error::ObjectsMissing { .. })));
    assert!(matches!(open_with(ROOT, 1, None), Err(Error::ObjectsMissing { .. })));
    assert!(matches!(open_with(ROOT, 1, Some("/theirs")), Err(Error::ForeignObjects { .. })));
    assert!(open_with("/new", 3, Some("/big")).is_err());
    assert_frames(&open_with(ROOT, 1, Some("/big")).unwrap(), &frames);
}

#[test]
fn compaction_moves_objects_and_text_to_their_side_of_the_threshold() {
    let mut disk = SimulatedDisk::new(1);
    let text = |time, len: usize| Sample {
        time: Timestamp(time),
        value: Value::Text("é".repeat(len / 2).into()),
        quality: Quality::BAD,
    };
    let (frames, texts) = ([frame(1, 1, 50_000), frame(2, 2, 200_000)], [text(1, 60_000), text(2, 400_000)]);
    let store = open(&disk);
    write(&store, &named(CAMERA), frames.clone()).unwrap();
    write(&store, &named("notes"), [text(2, 300_000)]).unwrap();
    write(&store, &named("notes"), texts.clone()).unwrap();
    assert_eq!(read_metric(&store, "notes").unwrap(), texts);
    for (object_threshold_bytes, packed) in [(100_000, 600_000), (1000, 710_000), (MB, 0), (55_000, 660_000)]
    {
        disk = disk.cut_power();
        let store = Store::open(ROOT, Options { object_threshold_bytes, ..options(&disk) }).unwrap();
        store.compact().unwrap();
        assert!((packed..packed + 20_000).contains(&pack_bytes(&disk)), "{} in packs", pack_bytes(&disk));
        assert!(store.stats().segment_bytes < (710_000 - packed + 40_000) as u64);
        assert_frames(&store, &frames);
        assert!(read_metric(&store, "notes").unwrap() == texts);
    }
}

#[test]
fn a_store_whose_packs_were_moved_away_does_not_start() {
    let disk = SimulatedDisk::new(1);
    put_all(&open(&disk), 0..1, MB);
    for path in files_in(&disk, "packs") {
        annal_store::disk::Disk::remove(&disk, &path).unwrap();
    }
    assert!(matches!(Store::open(ROOT, options(&disk)), Err(Error::ObjectsMissing { .. })));
}
