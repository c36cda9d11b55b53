//! Starts on as many files as a busy site has after 30 years. They are small, so the library writes them, without
//! the compaction that would merge them.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use annal_model::{Labels, Object, ObjectBody, Quality, Timestamp, Value};
use annal_store::{Batch, Store, Tuning};
use anyhow::{Result, ensure};

use super::{MIB, markdown};
use crate::server::Product;
use crate::{Options, kept};

const DAY_SECONDS: i64 = 86_400;
const DAYS: i64 = 30 * 366;
const DAYS_A_FLUSH: i64 = 60;
const SERIES: usize = 20;
const FIRST_DAY: i64 = 25 * 365;

pub fn run(options: &Options) -> Result<String> {
    let mut rows = Vec::new();
    for _ in 0..options.repeats.get() {
        let folder = tempfile::tempdir()?;
        let (files, start) = (fill(folder.path())?, Instant::now());
        let annal = kept::start(Product::Annal, folder.path(), options)?;
        let (ready, memory, open_files) = (start.elapsed(), annal.peak_memory_bytes(), annal.open_files());
        let count = |days: i64| -> Result<_> {
            let [first, end] = [FIRST_DAY, FIRST_DAY + days].map(|day| day * DAY_SECONDS);
            let query =
                format!("/api/v1/history?match=level_0&mode=aggregate&fn=Count&start={first}&end={end}");
            let (start, reply) = (Instant::now(), annal.get(&query).expect_success());
            ensure!(reply.json()["series"][0]["samples"][0]["v"] == days * 24, "{}", reply.text());
            Ok(start.elapsed())
        };
        let [ready, day, all] = [ready, count(1)?, count(DAYS)?].map(|it| format!("{:.3}", it.as_secs_f64()));
        let memory = format!("{:.0}", memory as f64 / MIB);
        rows.push([files.to_string(), ready, memory, open_files.to_string(), day, all]);
    }
    Ok(markdown(
        ["Files", "Ready, s", "Memory, MiB", "Open files", "Then the first day, s", "All days, s"],
        rows,
    ))
}

/// A segment a day and a pack for each flush, with the last days left in the log. Returns the number of files.
pub fn fill(folder: &Path) -> Result<u64> {
    let tuning = Tuning { sparse_samples: 0, ..Tuning::default() };
    let store =
        Store::open(folder, annal_store::Options { background: false, tuning, ..Default::default() })?;
    let series = |name: &str| store.series(&Labels::from([("__name__", name)]));
    let levels: Vec<_> = (0..SERIES).map(|it| series(&format!("level_{it}"))).collect::<Result<_, _>>()?;
    let body = ObjectBody::Inline(vec![7; 120_000].into());
    let scan = Arc::new(Object { content_type: "image/png".to_owned(), attributes: Vec::new(), body });
    for first_day in (FIRST_DAY..FIRST_DAY + DAYS).step_by(DAYS_A_FLUSH as usize) {
        store.flush()?;
        let (mut batch, time) =
            (Batch::default(), |hour| Timestamp((first_day * 24 + hour) * 3_600_000_000_000));
        for hour in 0..DAYS_A_FLUSH * 24 {
            levels.iter().for_each(|&level| batch.push_float(level, time(hour), fastrand::f64()));
        }
        batch.push(series("scan")?, time(0), Value::Object(scan.clone()), Quality::GOOD);
        store.write(&batch)?;
    }
    let stats = store.stats();
    Ok(stats.segments + stats.packs + stats.catalog_tables)
}
