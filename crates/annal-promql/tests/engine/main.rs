//! What Prometheus's scripts leave out: much data, annal's own kinds of samples, limits and syntax.

mod cases;
mod histograms;
mod hold;
mod limits;
mod many_series;
mod syntax;
mod windows;

use annal_model::{Labels, Quality, Timestamp, Value};
use annal_promql::{Answer, Engine, Options, Query, Request, Result, Series};
use annal_store::{Batch, Store};
use tempfile::TempDir;

struct Site {
    store: Store,
    engine: Engine,
    _folder: TempDir,
}

impl Site {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let store = Store::open(&folder, annal_store::Options::default()).unwrap();
        Self { store, engine: Engine::new(Options::default()), _folder: folder }
    }

    /// Writes floats at Unix seconds.
    fn write<S: IntoIterator<Item = (i64, f64)>>(&self, series: impl IntoIterator<Item = (Labels, S)>) {
        let mut batch = Batch::default();
        for (labels, samples) in series {
            let id = self.store.series(&labels).unwrap();
            for (seconds, value) in samples {
                batch.push(id, Timestamp(seconds * 1_000_000_000), Value::Float(value), Quality::GOOD);
            }
        }
        self.store.write(&batch).unwrap();
    }

    fn run(&self, query: &str, request: Request) -> Result<Answer> {
        self.engine.run(&self.store, &Query::parse(query)?, &request)
    }

    /// The floats of an instant query, in ascending order.
    fn values(&self, query: &str, seconds: i64) -> Vec<f64> {
        let answer = self.run(query, Request::instant(seconds * 1000)).unwrap();
        let mut values: Vec<_> =
            series(&answer).iter().flat_map(Series::floats).map(|point| point.1).collect();
        values.sort_by(f64::total_cmp);
        values
    }
}

fn series(answer: &Answer) -> &[Series] {
    match &answer.value {
        annal_promql::Value::Vector(series) | annal_promql::Value::Matrix(series) => series,
        other => panic!("{other:?} has no series"),
    }
}

fn named(metric: &str, name: &str, value: impl ToString) -> Labels {
    Labels::from([("__name__", metric), (name, &value.to_string())])
}
