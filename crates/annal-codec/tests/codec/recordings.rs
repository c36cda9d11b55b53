//! Real recordings stay as small as they are.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use annal_codec::MAX_SLICE_SAMPLES;

use crate::{EFFORTS, encoded, floats};

/// Each recording, its delimiter, and the most bytes a value that the fast and the small effort may take.
const RECORDINGS: [(&str, u8, [f64; 2]); 6] = [
    ("metrics/node.csv.xz", b',', [0.276, 0.255]),
    ("industrial/skab", b';', [1.27, 1.2]),
    ("industrial/ett", b',', [1.15, 0.845]),
    ("industrial/river", b',', [0.99, 0.6]),
    ("industrial/wastewater", b'\t', [1.71, 1.25]),
    ("industrial/solar", b',', [2.25, 1.61]),
];

fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.into()];
    }
    fs::read_dir(path).unwrap().flat_map(|entry| files(&entry.unwrap().path())).collect()
}

/// The numbers of each column after the first, in the rows that start with a time.
fn columns(path: &Path, delimiter: u8) -> Vec<Vec<f64>> {
    let file = fs::File::open(path).unwrap();
    let text: Box<dyn Read> = match path.extension() {
        Some(extension) if extension == "xz" => {
            Box::new(lzma_rust2::XzReader::new(std::io::BufReader::new(file), true))
        }
        _ => Box::new(file),
    };
    let mut table = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text);
    let mut columns = vec![Vec::new(); table.headers().unwrap().len() - 1];
    for row in table.records().map(Result::unwrap).filter(|row| row[0].starts_with(char::is_numeric)) {
        columns
            .iter_mut()
            .zip(row.iter().skip(1))
            .for_each(|(column, cell)| column.extend(cell.parse::<f64>()));
    }
    columns
}

#[test]
fn recordings_stay_small() {
    let Some(data) = annal_testkit::shared_data("recordings_stay_small") else { return };
    for (name, delimiter, limits) in RECORDINGS {
        let columns: Vec<_> =
            files(&data.join(name)).iter().flat_map(|file| columns(file, delimiter)).collect();
        let slices = columns.iter().flat_map(|column| column.chunks(MAX_SLICE_SAMPLES));
        let slices: Vec<_> = slices.map(|values| floats(values.iter().copied())).collect();
        let values: usize = columns.iter().map(Vec::len).sum();
        for (effort, limit) in EFFORTS.into_iter().zip(limits) {
            let bytes: usize = slices.iter().map(|slice| encoded(effort, slice).len()).sum();
            let size = bytes as f64 / values as f64;
            assert!(size <= limit, "{name} takes {size:.3} bytes a value with {effort:?}");
        }
    }
}
