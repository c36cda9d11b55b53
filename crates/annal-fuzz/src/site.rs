//! A small store with something of everything, and a read of all that a store holds.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use annal_model::{Samples, Selector, TimeRange, Timestamp, Value};
use annal_store::disk::{Disk, SimulatedDisk};
use annal_store::{Direction, Error, Options, Scope, Store};
use annal_wire::history::{Format, SampleWriter};
use annal_wire::intake::{Limits, Receiver};
use annal_wire::remote_write::Version;
use prost::Message;

use crate::{Verdict, writes};

pub const ROOT: &str = "/data";

/// Each file's content.
pub type Image = BTreeMap<PathBuf, Vec<u8>>;

/// A rewritten pack and a new one, two segments of samples and two of deletes, two tables, and a log.
pub static IMAGE: LazyLock<Image> = LazyLock::new(|| {
    let disk = SimulatedDisk::new(1);
    fill(&open(&disk).expect("the disk is sound")).expect("the input is valid");
    image_of(&disk)
});

pub fn image_of(disk: &SimulatedDisk) -> Image {
    let content = |path: &Path| disk.open(path).and_then(|file| file.read_all()).expect("it is listed");
    disk.files().into_keys().map(|path| (path.clone(), content(&path))).collect()
}

pub fn write_round(store: &Store, round: i64) -> Verdict {
    let request = writes::remote_request(round * 60_000).encode_to_vec();
    Receiver::default().write(store, Version::V1, &request, &Limits::default())?;
    annal_wire::native::write_points(store, writes::points(round * 10).as_bytes(), &Limits::default())?;
    Ok(())
}

fn fill(store: &Store) -> Verdict {
    for round in 0..3 {
        write_round(store, round)?;
        let frames = store.series_at(&"root.road.cam.frame".parse()?)?;
        store.delete_samples(&[(frames, Timestamp((round * 10 + 2) * 1_000_000_000))])?;
        store.delete(&store.ids(&Scope::all())?[..2], TimeRange::from_millis(round * 2000, round * 2000))?;
        store.rename(&"root.d.old".parse()?, &format!("root.d.new{round}").parse()?, false)?;
        match round {
            0 => store.compact()?,
            1 => store.flush()?,
            _ => {}
        }
    }
    Ok(())
}

pub fn options(disk: &SimulatedDisk) -> Options {
    let disk = Arc::new(disk.clone());
    let options = Options { background: false, disk, seed: 1, memory_bytes: 16 << 20, ..Options::default() };
    Options { object_threshold_bytes: 8, ..options }
}

pub fn open(disk: &SimulatedDisk) -> Result<Store, Error> {
    Store::open(ROOT, options(disk))
}

pub fn empty() -> Store {
    open(&SimulatedDisk::new(1)).expect("the disk is sound")
}

/// The store of [`IMAGE`].
pub fn filled() -> Store {
    open(&disk_with(None)).expect("the files are sound")
}

/// A disk with [`IMAGE`], and perhaps other content in one of its files.
pub fn disk_with(changed: Option<(&Path, &[u8])>) -> SimulatedDisk {
    disk_of(&IMAGE, changed)
}

pub fn disk_of(image: &Image, changed: Option<(&Path, &[u8])>) -> SimulatedDisk {
    let disk = SimulatedDisk::new(1);
    for (path, bytes) in image.iter().map(|(path, bytes)| (&**path, &**bytes)).chain(changed) {
        let created = disk.create_folder(path.parent().expect("a file has a folder"));
        created.and_then(|()| disk.create(path)?.append(bytes)).expect("the disk is sound");
    }
    disk
}

/// Reads by every index and prints every sample. It goes on after an error, and gives the first.
pub fn read_everything(store: &Store) -> Verdict {
    let by_labels = || -> Verdict {
        let selection = store.select_in_force(&[Selector::equal("job", "node")], TimeRange::ALL)?;
        selection
            .ids()
            .iter()
            .try_for_each(|&id| selection.reader().exemplars(id, &mut Samples::default()))?;
        let mut listing = selection.listing()?;
        listing.label_names()?.iter().try_for_each(|name| listing.label_counts(name).map(drop))?;
        Ok(store.metadata(None).and(store.position_tables()).map(drop)?)
    };
    let by_paths = || -> Verdict {
        store.children(&"root.d".parse()?)?;
        store.search("pump", &Scope::Paths(vec!["root.**".parse()?]), 10)?;
        Ok(store.settings_rules().map(drop)?)
    };
    by_labels().and(by_paths()).and(print_samples(store))
}

fn print_samples(store: &Store) -> Verdict {
    let (timeline, mut samples, mut outcome) = (store.timeline(), Samples::default(), Ok(()));
    for point in store.points(&Scope::all())? {
        let mut reader = timeline.reader();
        let last = reader.find(point.id, TimeRange::ALL, Direction::Backward, |_| true).map(drop);
        outcome =
            outcome.and(last).and(reader.scan(point.id, TimeRange::ALL, Direction::Forward, |mut run| {
                samples.clear();
                run.summary()?;
                run.append_to(&mut samples)?;
                for format in [Format::Json, Format::LongCsv].into_iter().filter(|_| !samples.is_empty()) {
                    SampleWriter::new(format, Direction::Forward, false).write(
                        &point,
                        &samples,
                        &mut Vec::new(),
                    );
                }
                for value in samples.compounds() {
                    if let Value::Object(object) = value {
                        timeline.open(object)?.read_all()?;
                    }
                }
                Ok::<_, Error>(ControlFlow::Continue(()))
            }));
    }
    Ok(outcome?)
}
