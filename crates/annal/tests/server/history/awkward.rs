//! Seeded series that have every type, quality and spelling that a table could get wrong.

use annal_model::Timestamp;
use annal_testkit::Annal;
use fastrand::Rng;
use serde_json::{Value, json};

use super::post;

const TEXTS: [&str; 20] = [
    "",
    " ",
    "a,\"b\"",
    "=1+1",
    "'x",
    "''",
    "-",
    " @a",
    "007",
    "1E5",
    "true",
    "NaN",
    "Bad",
    "two\nlines",
    "cr\r\nlf",
    "\t",
    "选煤",
    "\u{feff}",
    "bits:0x1",
    "{}",
];
const FLOATS: [f64; 7] = [-0.0, 5e-324, 0.300_000_000_000_000_04, f64::MAX, 1.8e19, 3.0, 21.5];

fn value(random: &mut Rng, kind: usize) -> Value {
    match kind {
        0 => json!({"v": random.choice(FLOATS)}),
        1 => json!({"v": f64::from_bits(random.u64(..) & !(1 << 62))}),
        2 => json!({"type": "float", "v": random.choice(["NaN", "Infinity", "-Infinity"])}),
        3 => {
            let bits = [0x7ff0_0000_0000_0002, random.u64(..) | 0x7ff0_0000_0000_0001][random.usize(..2)];
            json!({"type": "float", "v": "NaN", "bits": format!("{bits:#x}")})
        }
        4 => json!({"type": "int", "v": random.choice([i64::MIN, i64::MAX, 9_007_199_254_740_993, -7, 0])}),
        5 => json!({"type": "uint", "v": random.choice([u64::MAX, 3])}),
        6 => json!({"v": random.bool()}),
        7 => json!({"v": random.choice(TEXTS)}),
        8 => json!({"v": format!("batch {}", random.u16(..))}),
        9 => {
            json!({"v": {"schema": 1, "count": 3, "sum": random.f64(), "positive_spans": [[1, 2]], "positive_counts": [1, 2]}})
        }
        _ => json!({"v": null}),
    }
}

/// The first series has more integers than DuckDB looks at to settle a column's type.
pub fn write(annal: &Annal, seed: u64) {
    let mut random = Rng::with_seed(seed);
    let counts: Vec<_> = (0..25_000).map(|time| json!({"t": time, "v": time})).collect();
    let mut series = vec![json!({"path": "root.a.count", "type": "int", "samples": counts})];
    for mut entry in [
        json!({"path": "root.选煤.`330`.`I2.5`", "unit": "-", "description": "a,\"b\"\nc", "stepped": true}),
        json!({"path": "root.p.`a,\"b\" ``c`", "unit": "m³/h", "hold": false}),
        json!({"path": "root.p.plain"}),
        json!({"labels": {"__name__": "m", "job": "a,\"b\"", "zone": "ph"}, "hold": true}),
        json!({"labels": {"__name__": "m", "zone": "=x"}, "unit": "s"}),
        json!({"labels": {"__name__": "kiln.temp", "path": "/var"}}),
    ] {
        let (mut kind, mut samples) = (0, Vec::new());
        for _ in 0..random.usize(300..900) {
            kind = if random.u8(..4) == 0 { random.usize(..11) } else { kind };
            let mut sample = value(&mut random, kind);
            let unit = 1000i64.pow(random.u32(..4));
            sample["t"] = Timestamp(random.i64(-(1 << 62)..1 << 62) / unit * unit).to_string().into();
            sample["q"] = [0, 0, 0xC0, 0x808C_0000, random.u32(..)][random.usize(..5)].into();
            samples.push(sample);
        }
        entry["samples"] = samples.into();
        series.push(entry);
    }
    post(annal, json!({"series": series}).to_string().as_bytes());
}
