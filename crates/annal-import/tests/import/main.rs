//! Tests of reading files, through the crate's public interface.

mod large;
mod scripts;

use std::collections::BTreeMap;
use std::path::Path;

use annal_import::{Error, Import, LineContext, Options, Report, Sink, SinkError};
use annal_model::Samples;
use annal_wire::columns::Series;
use parking_lot::Mutex;

/// What a store would hold.
#[derive(Default)]
struct Stored {
    series: BTreeMap<String, (Series, Samples)>,
    lines: Vec<String>,
}

struct Collector(Mutex<Stored>);

impl Sink for Collector {
    fn write_columns(&self, columns: &[(&Series, &Samples)]) -> Result<(), SinkError> {
        let stored = &mut self.0.lock().series;
        for &(series, samples) in columns {
            let entry =
                stored.entry(series.name.to_string()).or_insert_with(|| (series.clone(), Samples::default()));
            entry.1.extend_from(samples, 0..samples.len());
        }
        Ok(())
    }

    fn write_lines(&self, lines: &[&str], context: &LineContext) -> Result<Vec<(usize, String)>, SinkError> {
        let said = [context.unit.symbol(), &context.database, &context.policy].join(" ");
        self.0.lock().lines.extend(lines.iter().map(|line| format!("{line} ({})", said.trim())));
        Ok(Vec::new())
    }
}

fn options() -> Options {
    Options { prefix: Some("root.p".parse().unwrap()), ..Options::default() }
}

fn import_file(path: &Path, options: &Options) -> Result<(Stored, Vec<Report>), Error> {
    let collector = Collector(Mutex::default());
    let reports = Import::plan(path, options, &|_| ())?.run(&collector, &|_| ())?;
    let mut stored = collector.0.into_inner();
    stored.series.values_mut().for_each(|(_, samples)| samples.sort_keeping_last());
    Ok((stored, reports))
}

fn import(bytes: impl AsRef<[u8]>, options: &Options) -> Result<(Stored, Vec<Report>), Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    import_file(file.path(), options)
}
