//! A peer must end up equal to its sender, through power cuts at any step on either side, and lost or late parcels.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use annal_model::{
    Labels, Object, ObjectBody, Quality, Sample, Selector, Settings, TimeRange, Timestamp, TreePath, Value,
};
use annal_store::disk::SimulatedDisk;
use annal_store::{Batch, Gate, OnConflict, Options, Outbox, Parcel, Peer, Result, Scope, Store};
use fastrand::Rng;

use crate::stock::{BLOCK, flip};
use crate::support::{DAY, ROOT, files_in, float, named, options, read, write};

const BRANCHES: [&str; 5] = ["root.a", "root.a.x", "root.a.x.x", "root.b", "root.c"];

type Data = BTreeMap<Labels, Vec<Sample>>;

struct Anything;

impl Gate for Anything {
    fn check_labels(&self, _: &str) -> Result<(), String> {
        Ok(())
    }

    fn check_value(&self, _: &Value) -> Result<(), String> {
        Ok(())
    }

    fn max_text_bytes(&self) -> u64 {
        u64::MAX
    }

    fn allow(&self, _: &str, _: bool, change: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        change()
    }
}

pub fn outbox_of(store: &Store) -> Outbox {
    let peer = Peer { name: "peer".into(), scope: None, scope_text: String::new() };
    store.outboxes(vec![peer]).unwrap().remove(0)
}

struct Node {
    disk: SimulatedDisk,
    store: Store,
}

impl Node {
    /// It has memory for a few commits only.
    fn on(disk: SimulatedDisk) -> Self {
        let options = Options { memory_bytes: 256 << 10, object_threshold_bytes: 500, ..options(&disk) };
        Self { store: Store::open(ROOT, options).unwrap(), disk }
    }

    fn outbox(&self) -> Outbox {
        outbox_of(&self.store)
    }

    fn has_halted(&self) -> bool {
        self.disk.steps_left() == Some(0)
    }

    fn contents(&self) -> (Data, Vec<(TreePath, Settings)>) {
        let points = self.store.points(&Scope::all()).unwrap().into_iter().map(|it| (it.path, it.settings));
        (read(&self.store, &Selector::default(), TimeRange::ALL).unwrap(), points.collect())
    }
}

fn change(store: &Store, random: &mut Rng) -> Result<()> {
    let [branch, other] = [(); 2].map(|()| random.choice(BRANCHES).unwrap().parse::<TreePath>().unwrap());
    let time = |random: &mut Rng| Timestamp(random.i64(0..12) * DAY);
    let (series, all) = (store.series_at(&branch.child("v"))?, store.ids(&Scope::all())?);
    match random.u32(..20) {
        0..10 => {
            let mut batch = Batch::default();
            for _ in 0..random.usize(1..8) {
                let text = random.u16(..).to_string().repeat(random.choice([1, 50, 300]).unwrap());
                let body = ObjectBody::Inline(text.clone().into());
                let object = Arc::new(Object { content_type: "a/b".into(), attributes: Vec::new(), body });
                let values = [
                    Value::Float(random.f64()),
                    Value::Int(random.i64(..)),
                    Value::Text(text.into()),
                    Value::Object(object),
                ];
                let series = *random.choice(&all).unwrap();
                let value =
                    values[random.usize(..if series.get().is_multiple_of(2) { 2 } else { 4 })].clone();
                batch.push(
                    series,
                    time(random),
                    value,
                    random.choice([Quality::GOOD, Quality::BAD]).unwrap(),
                );
            }
            store.write_with(&batch, store.upload(), OnConflict::Overwrite).map(drop)
        }
        10 | 11 => store.delete(
            &all[..random.usize(..=all.len())],
            TimeRange { first: time(random), last: time(random) },
        ),
        12 => store.delete_samples(&[(series, time(random)), (all[0], time(random))]),
        13 => store.drop_series(&[series]),
        14 | 15 => store.rename(&branch, &other, false).map(drop),
        16 => {
            let unit = Some(random.choice(["", "m", "K"]).unwrap().into());
            store.update_settings(&[(series, Settings { unit, ..Settings::default() })])
        }
        17 => store.flush(),
        18 => store.compact(),
        _ => store.erase(&all, TimeRange::ALL).map(drop),
    }
}

/// Gives whether there was a parcel. `held` gets one whose sender gave up on it.
fn send(
    outbox: &mut Outbox,
    peer: &Store,
    saves: bool,
    held: Option<&mut Vec<[Vec<u8>; 2]>>,
    is_heard: bool,
) -> Result<bool> {
    let Some(mut parcel) = outbox.next(false, saves)? else { return Ok(false) };
    let mut objects = Vec::new();
    parcel.read_to_end(&mut objects).unwrap();
    let receipt = match held {
        Some(held) => {
            held.push([parcel.bytes.clone(), objects]);
            None
        }
        None => peer.receive(&parcel.bytes, &mut &objects[..], &Anything).ok().filter(|_| is_heard),
    };
    match receipt {
        Some((receipt, _)) => {
            match outbox.delivered(parcel, &receipt) {
                // A late greeting of an ended run looks like one of a copy, once.
                Err(error) if error.to_string().contains("a copy of this store") => return Ok(true),
                delivery => _ = delivery?,
            }
        }
        None => outbox.failed(parcel),
    }
    let skipped = outbox.take_skipped();
    assert!(skipped.iter().all(|it| it.1.count == 0), "{skipped:?}");
    Ok(true)
}

fn trial(seed: u64) {
    let [mut site, mut peer] = [seed, !seed].map(|seed| Node::on(SimulatedDisk::new(seed)));
    let (mut outbox, mut random, mut held) = (site.outbox(), Rng::with_seed(seed), Vec::new());
    for step in 1..=200 {
        match random.u32(..40) {
            0 => site.disk.halt_after(random.u64(..12)),
            1 => peer.disk.halt_after(random.u64(..12)),
            2 => _ = send(&mut outbox, &peer.store, random.bool(), Some(&mut held), false),
            3 => {
                _ = held
                    .pop()
                    .map(|[bytes, objects]| peer.store.receive(&bytes, &mut &objects[..], &Anything))
            }
            4..16 => _ = send(&mut outbox, &peer.store, random.bool(), None, random.u8(..5) > 0),
            _ => _ = change(&site.store, &mut random),
        }
        let is_check = step % 50 == 0;
        if site.has_halted() || (is_check && site.disk.steps_left().is_some()) {
            site = Node::on(site.disk.cut_power());
            outbox = site.outbox();
        }
        if peer.has_halted() || (is_check && peer.disk.steps_left().is_some()) {
            peer = Node::on(peer.disk.cut_power());
        }
        if is_check {
            site.store.write(&Batch::default()).unwrap();
            let sent = (0..100).take_while(|_| send(&mut outbox, &peer.store, false, None, true).unwrap());
            assert!(sent.count() < 100, "seed {seed} never ends");
            assert_eq!(site.contents(), peer.contents(), "seed {seed}, step {step}");
        }
    }
}

#[test]
fn a_peer_ends_up_equal() {
    (0..std::env::var("ANNAL_SEEDS").map_or(10, |count| count.parse().unwrap())).for_each(trial);
}

/// Gives the receipt for a parcel that has no large objects.
pub fn receive(peer: &Store, parcel: &Parcel) -> Vec<u8> {
    peer.receive(&parcel.bytes, &mut &[][..], &Anything).unwrap().0
}

/// Gives how many samples the peer stored.
pub fn catch_up(outbox: &mut Outbox, peer: &Store) -> u64 {
    let mut samples = 0;
    while let Some(parcel) = outbox.next(false, true).unwrap() {
        let receipt = receive(peer, &parcel);
        samples += outbox.delivered(parcel, &receipt).unwrap().samples;
    }
    samples
}

#[test]
fn a_peer_that_skips_a_damaged_record_gets_it_again_but_not_for_a_torn_end() {
    for is_torn_end in [false, true] {
        let [site, mut peer] = [1, 2].map(|seed| Node::on(SimulatedDisk::new(seed)));
        let (mut outbox, mut starts) = (site.outbox(), Vec::new());
        let log = |peer: &Node| files_in(&peer.disk, "log").pop().unwrap();
        for time in 0..3 {
            write(&site.store, &named("m"), [float(time, 1.0)]).unwrap();
            starts.push(peer.disk.files()[&log(&peer)]);
            assert_eq!(catch_up(&mut outbox, &peer.store), 1);
        }
        write(&peer.store, &named("m"), [float(0, 1.0)]).unwrap();
        let offset = if is_torn_end { peer.disk.files()[&log(&peer)] - BLOCK } else { starts[1] };
        flip(&peer.disk, &log(&peer), offset + 25);
        peer = Node::on(peer.disk.kill());
        assert_eq!(peer.store.stats().damage_found, 1);
        assert_eq!(site.contents() == peer.contents(), is_torn_end);
        write(&site.store, &named("m"), [float(3, 1.0)]).unwrap();
        assert_eq!(catch_up(&mut outbox, &peer.store), if is_torn_end { 1 } else { 4 });
        assert_eq!(site.contents(), peer.contents());
    }
}

#[test]
fn parcels_and_receipts_have_known_bytes() {
    let (peer, text) = (Node::on(SimulatedDisk::new(1)), |it: &[u8]| [&[it.len() as u8], it].concat());
    let receive = |parts: &[&[u8]]| peer.store.receive(&parts.concat(), &mut &[][..], &Anything).unwrap().0;
    // No upstream, mark, shape, events, descriptions, series, slices or rows.
    let greeting = |serial| receive(&[&[1, 7, 8, serial, 0], &[0; 9], &[255]]);
    let receipt = greeting(1);
    let (version_and_run, rest) = receipt.split_at(receipt.len() - 7);
    assert_eq!((version_and_run[0], rest), (1, &[0; 7][..]));

    let [old, new] = ["root.a.old", "root.a.new"].map(|it| it.parse::<TreePath>().unwrap());
    peer.store.series_at(&old).unwrap();
    let [old, new] = [old, new].map(|it| it.point_labels().unwrap());
    let [from, to] = [&old, &new].map(|it| text(it.encoded().as_bytes()));
    let label = [&[1, 7, 8, 2], &version_and_run[1..], &[1, 9], &text(b"mark")].concat();
    let rename = [&[100, 0, 1, 3][..], &from, &to, &[0]].concat();
    let events = [vec![1], text(&rename)].concat();
    let metadata = [vec![1], text(b"up"), text(b"Help"), text(b"s"), vec![0]].concat();
    let series = [&[1, 3][..], &to, &[1], &text(b"\x01\x01K")].concat();
    // One float of good quality, for series 3, at time 0.
    let rows = [&[1, 1, 6, 0, 0, 0][..], &2.5f64.to_le_bytes()].concat();
    let stored = receive(&[&label, &[5, 0], &events, &metadata, &series, &[0], &rows]);
    assert_eq!(stored, [version_and_run, &[1, 0, 0, 1, 0, 0, 0]].concat());
    assert_eq!(greeting(3), [version_and_run, &[0], &text(b"mark"), &[0; 5]].concat());
    let (data, points) = peer.contents();
    let sample = Sample { time: Timestamp(0), value: Value::Float(2.5), quality: Quality::GOOD };
    assert_eq!(data, Data::from([(new, vec![sample])]));
    assert_eq!(Vec::from_iter(points.iter().map(|it| it.1.unit.as_deref())), [Some("K")]);
}
