//! Tests of the reads, through a real store.

mod cases;
mod conformance;
mod model;
mod property;

use annal_historian::{Aggregate, Intervals, Reader, Series};
use annal_model::{Labels, Sample, Samples};
use annal_store::{Batch, Options, SeriesId, Store};
use tempfile::TempDir;

const MILLISECOND: i64 = 1_000_000;
const SECOND: i64 = 1000 * MILLISECOND;

struct Fixture {
    store: Store,
    _folder: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), Options { background: false, ..Options::default() }).unwrap();
        Self { store, _folder: folder }
    }

    fn write(&self, name: &str, samples: impl IntoIterator<Item = Sample>) -> SeriesId {
        let (id, mut batch) =
            (self.store.series(&Labels::from([("__name__", name)])).unwrap(), Batch::default());
        samples.into_iter().for_each(|sample| batch.push(id, sample.time, sample.value, sample.quality));
        self.store.write(&batch).unwrap();
        id
    }
}

fn aggregate(
    reader: &mut Reader,
    series: Series,
    aggregate: &Aggregate,
    intervals: &Intervals,
) -> Vec<Sample> {
    let mut out = Samples::default();
    for page in 0..intervals.pages() {
        reader.aggregate(series, aggregate, &intervals.page(page), &mut out).unwrap();
    }
    out.iter().collect()
}
