//! A limit gives the start of what the same statement gives without it.

use annal_model::{Labels, Timestamp};
use annal_sql::Call;
use annal_store::Batch;
use fastrand::Rng;

use crate::{execute, open, read_all};

#[test]
fn a_limit_cuts_the_whole_list() {
    let ((_folder, store), mut rng) = (open(), Rng::with_seed(1));
    let mut points = std::collections::BTreeSet::new();
    for round in 0..3 {
        let mut batch = Batch::default();
        for _ in 0..500 {
            let mut path = format!("root.{}", rng.choice(["a", "a.wide", "a.wide", "z"]).unwrap());
            if path.ends_with("wide") {
                path += &format!(".d{}", rng.u32(..600));
            }
            for _ in 0..rng.u32(1..3) {
                path += rng.choice([".b", ".b1", ".`b c`", ".y", ".zz"]).unwrap();
            }
            batch.push_float(store.series_at(&path.parse().unwrap()).unwrap(), Timestamp(0), rng.f64());
            points.insert(path);
        }
        for _ in 0..20 {
            let [metric, host] = [5, 50].map(|most| format!("n{}", rng.u32(..most)));
            let labels = Labels::from([("__name__", &*metric), ("host", &*host)]);
            batch.push_float(store.series(&labels).unwrap(), Timestamp(0), rng.f64());
        }
        store.write(&batch).unwrap();
        if round < 2 {
            store.flush().unwrap();
        }
    }
    let call = Call::new(&store);
    let rows = |text: &str| {
        let rows = read_all(&call, &mut execute(&call, text).unwrap().unwrap(), 1000).unwrap();
        Vec::from_iter(rows.into_iter().map(|row| row.1))
    };
    let wide = points.iter().filter(|path| path.starts_with("root.a.wide.")).count();
    assert_eq!(rows("show timeseries root.a.wide.*.**").len(), wide);
    for pattern in [
        "root.**",
        "root.a.**",
        "root.*.*.*",
        "root.a.wide.d1*.*",
        "root.a.wide.*.*",
        "root.**.y",
        "root.sg*.**",
    ] {
        for subject in ["timeseries", "devices"] {
            let all = rows(&format!("show {subject} {pattern}"));
            for (limit, offset) in [(1, 0), (3, 2), (40, 250), (20, all.len().saturating_sub(30))] {
                let statement = format!("show {subject} {pattern} limit {limit} offset {offset}");
                assert_eq!(
                    rows(&statement),
                    Vec::from_iter(all.iter().skip(offset).take(limit).cloned()),
                    "{statement}"
                );
            }
        }
    }
    for select in [
        "select ** from root",
        "select *, y from root.z, root.z.**, root.a",
        "select * - * from root.z.*",
        "select count(**) from root group by level = 1",
        "select * from root.z.* where * > 0.1",
        "select * from root.z.* align by device",
    ] {
        let all = rows(select);
        let (start, end) = select.split_at(select.find(" align").unwrap_or(select.len()));
        let devices = usize::from(!end.is_empty());
        for (limit, offset) in [(1, 0), (2, 1), (9, 2)] {
            let statement = format!("{start} slimit {limit} soffset {offset}{end}");
            let cut = |row: &Vec<_>| {
                Vec::from_iter(
                    row[..devices].iter().chain(row[devices..].iter().skip(offset).take(limit)).cloned(),
                )
            };
            let mut expected = Vec::from_iter(all.iter().map(cut));
            expected.retain(|row| row[devices..].iter().any(|value| *value != annal_model::Value::Absent));
            assert_eq!(rows(&statement), expected, "{statement}");
        }
    }
}
