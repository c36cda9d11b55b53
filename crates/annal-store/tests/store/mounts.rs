//! One store that reads others.

use std::sync::Arc;
use std::time::Duration;

use annal_model::{Selector, TimeRange, TreePath};
use annal_store::disk::{Disk, File, SimulatedDisk};
use annal_store::{Direction, Lease, Mount, Scope, SeriesId, Source, Store, Timeline};

use crate::support::*;

#[derive(Debug)]
struct FilesOf(SimulatedDisk);

impl Source for FilesOf {
    fn open(&self, path: &str) -> std::io::Result<Box<dyn File>> {
        self.0.open(format!("{ROOT}/{path}").as_ref())
    }

    fn forget(&self, _: &[String]) {}
}

struct Writer {
    store: Store,
    mount: Mount,
    lease: Lease,
}

fn path(text: &str) -> TreePath {
    text.parse().unwrap()
}

impl Writer {
    /// It has one sample of a point that the others have too.
    fn mounted_in(union: &Store, number: i64) -> Self {
        let disk = SimulatedDisk::new(1);
        let (store, mount) =
            (open(&disk), union.mount(&number.to_string(), Arc::new(FilesOf(disk)), 1 << 20));
        write(&store, &path("root.n0.v").point_labels().unwrap(), [float(number, 1.0)]).unwrap();
        let mut writer = Self { store, mount, lease: Lease::default() };
        writer.follow();
        writer
    }

    fn follow(&mut self) {
        let Self { store, mount, lease } = self;
        while store.tail(&mount.place(), lease).and_then(|tail| mount.follow(&tail)).unwrap() {}
    }

    fn rename(&mut self, from: u32, to: u32) {
        self.store.rename(&path(&format!("root.n{from}")), &path(&format!("root.n{to}")), false).unwrap();
        self.follow();
    }
}

fn count(timeline: &Timeline, ids: &[SeriesId]) -> usize {
    let mut count = 0;
    for &id in ids {
        let counting = |_: &_| {
            count += 1;
            false
        };
        timeline.reader().find(id, TimeRange::ALL, Direction::Forward, counting).unwrap();
    }
    count
}

#[test]
fn no_read_misses_a_series_that_one_writer_renames() {
    let union = open(&SimulatedDisk::new(1));
    let [mut renaming, _other] = [1, 2].map(|number| Writer::mounted_in(&union, number));
    let (first_ids, first) = (union.ids(&Scope::all()).unwrap(), union.timeline());
    // Away from the other's series, in place, back to it, and away again.
    for (from, to) in [(0, 1), (1, 2), (2, 0), (0, 1)] {
        std::thread::scope(|scope| {
            let _names = union.steady_names();
            let paths = union.paths(&Scope::all()).unwrap();
            scope.spawn(|| renaming.rename(from, to));
            // A rename that did not wait would be over by then.
            std::thread::sleep(Duration::from_millis(50));
            assert_eq!(count(&union.timeline(), &Vec::from_iter(paths.iter().map(|it| it.1))), 2);
            assert!(paths.iter().all(|(path, id)| union.find_series(path).unwrap() == Some(*id)));
        });
        let renamed = path(&format!("root.n{to}.v")).point_labels().unwrap();
        assert!(
            read(&union, &Selector::default(), TimeRange::ALL).unwrap()[&renamed].contains(&float(1, 1.0))
        );
    }
    let counts = [union.timeline_after(&first), union.timeline()].map(|it| count(&it, &first_ids));
    assert_eq!(counts, [2, 1]);
}
