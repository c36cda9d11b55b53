//! The files that a scrub and a backup keep. An input is the fields behind their checksums.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use annal_store::disk::SimulatedDisk;
use annal_store::{BackupFolder, BackupOptions, Backups, Folder, Progress, ScrubSettings, Scrubber, Store};

use crate::files::{explain, seal_twice, unseal_twice};
use crate::site::{self, Image};
use crate::{Target, Verdict};

pub const TARGETS: &[Target] = &[
    Target { name: "scrub", seeds: || seeds(&SCRUBBED, "scrub"), run: scrub },
    Target { name: "backup", seeds: || seeds(&BACKED_UP, ".backup"), run: backup },
];

/// With a finding.
static SCRUBBED: LazyLock<Image> = LazyLock::new(|| {
    let (disk, pack) = (site::disk_with(None), file(&site::IMAGE, ".pack").0);
    disk.corrupt(pack, |bytes| bytes[20] ^= 1).expect("it is there");
    let store = site::open(&disk).expect("one pack does not stop a start");
    let scrubber = scrubber(&store).expect("a thread starts");
    while scrubber.status().last_finished.is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    scrubber.stop();
    site::image_of(&disk)
});

static BACKED_UP: LazyLock<Image> = LazyLock::new(|| {
    let disk = site::disk_with(None);
    back_up(&disk).expect("the store is sound");
    site::image_of(&disk)
});

fn file(image: &'static Image, ending: &str) -> (&'static Path, &'static [u8]) {
    let (path, bytes) =
        image.iter().find(|it| it.0.to_string_lossy().ends_with(ending)).expect("it was written");
    (path, bytes)
}

fn seeds(image: &'static Image, ending: &str) -> Vec<Vec<u8>> {
    vec![unseal_twice(file(image, ending).1).expect("the store wrote it")]
}

/// Fails if the file is damaged, since what reads it then only starts anew.
fn disk_with(image: &'static Image, ending: &str, fields: &[u8]) -> Verdict<SimulatedDisk> {
    let (path, sound) = file(image, ending);
    let disk = site::disk_of(image, Some((path, &seal_twice(fields, 0, sound)?)));
    explain(&disk, path).map(|()| disk)
}

fn scrubber(store: &Store) -> Verdict<Scrubber> {
    Ok(Scrubber::start(
        store,
        ScrubSettings { bytes_per_second: 1 << 40, interval: Duration::from_secs(3600) },
    )?)
}

fn scrub(input: &[u8]) -> Verdict {
    let store = site::open(&disk_with(&SCRUBBED, "scrub", input)?)?;
    let (scrubber, deadline) = (scrubber(&store)?, std::time::Instant::now() + Duration::from_millis(5));
    while scrubber.status().is_running && std::time::Instant::now() < deadline {
        std::thread::yield_now();
    }
    Ok(())
}

fn backups(disk: &SimulatedDisk) -> Backups {
    Backups { destination: Box::new(BackupFolder { path: "/mnt".into(), disk: Arc::new(disk.clone()) }) }
}

fn back_up(disk: &SimulatedDisk) -> Verdict {
    let options = BackupOptions { keep: NonZeroUsize::new(1), ..Default::default() };
    backups(disk).back_up(&Folder::new(site::ROOT, &site::options(disk)), options, &Progress::default())?;
    Ok(())
}

fn backup(input: &[u8]) -> Verdict {
    let (disk, progress) = (disk_with(&BACKED_UP, ".backup", input)?, Progress::default());
    backups(&disk).list().and_then(|_| backups(&disk).verify(&progress))?;
    backups(&disk).restore(None, &Folder::new("/restored", &site::options(&disk)), &progress)?;
    back_up(&disk)?;
    site::read_everything(&Store::open("/restored", site::options(&disk))?)
}
