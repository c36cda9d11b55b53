//! Awkward shapes of writing, each into an empty store, which is then read whole and merged.

use std::convert::Infallible;

use annal_store::on_threads;
use annal_testkit::form;
use anyhow::{Result, ensure};

use super::{Args, Times, timed, today};
use crate::server::{Product, Server, victoria_metrics_rows};
use crate::{Options, meter};

const DAY: i64 = 86_400;
const LINES: &str = "/write?precision=s";

/// A sample's series, its age in seconds, and a number that its value is made from.
type Place = fn(request: usize, row: usize) -> (usize, i64, usize);

#[derive(Clone, Copy, PartialEq)]
enum Values {
    Floats,
    Text,
    Histograms,
}

struct Shape {
    name: &'static str,
    /// The number of requests, and of samples in each, from the scale.
    size: fn(usize) -> (usize, usize),
    place: Place,
    values: Values,
    connections: usize,
    /// After how many requests the server is flushed.
    flushes_after: usize,
}

const fn shape(name: &'static str, size: fn(usize) -> (usize, usize), place: Place) -> Shape {
    Shape { name, size, place, values: Values::Floats, connections: 4, flushes_after: usize::MAX }
}

fn scattered(request: usize, row: usize) -> usize {
    fastrand::Rng::with_seed((request as u64) << 32 | row as u64).usize(..1 << 40)
}

const IN_ORDER: Place = |request, row| (row % 1000, DAY - (request * 5 + row / 1000) as i64, request + row);

const SHAPES: [Shape; 11] = [
    shape("in order", |scale| (60 * scale, 5000), IN_ORDER),
    Shape {
        connections: 32,
        ..shape("a sample a request", |scale| (2000 * scale, 1), |it, _| (it % 500, DAY - it as i64, it))
    },
    shape("one request of new series", |scale| (1, 50_000 * scale), |_, row| (row, DAY, row)),
    shape("one series", |scale| (60 * scale, 5000), |it, row| (0, 99 * DAY - (it * 5000 + row) as i64, row)),
    shape(
        "backfill, newest first",
        |scale| (60 * scale, 5000),
        |it, row| (row % 100, (1 + it as i64) * DAY - 600 * (row / 100) as i64, it + row),
    ),
    shape(
        "shuffled over a year",
        |scale| (60 * scale, 5000),
        |it, row| (scattered(it, row) % 1000, 1 + scattered(it, row) as i64 / 1000 % (365 * DAY), row),
    ),
    shape(
        "daily for nine years",
        |scale| (100 * scale, 9 * 365),
        |it, row| (it, (9 * 365 - row as i64) * DAY, it + row),
    ),
    Shape {
        flushes_after: 20,
        ..shape(
            "overwriting, with flushes",
            |scale| (60 * scale, 5000),
            |it, row| (row % 100, DAY - (it % 10 * 50 + row / 100) as i64, it + row),
        )
    },
    shape(
        "churn",
        |scale| (60 * scale, 5000),
        |it, row| (it * 500 + row % 500, DAY - (it * 10 + row / 500) as i64, row),
    ),
    Shape { values: Values::Text, ..shape("text", |scale| (60 * scale, 5000), IN_ORDER) },
    Shape { values: Values::Histograms, ..shape("histograms", |scale| (6 * scale, 5000), IN_ORDER) },
];

impl Shape {
    fn body(&self, request: usize, rows: usize) -> String {
        let today = today();
        let samples = (0..rows).map(|row| (self.place)(request, row)).map(|(series, age, number)| {
            let (time, value) = (today - age, number % 977);
            match self.values {
                Values::Floats => format!("m,unit=u{series} v={}.{} {time}\n", value / 10, value % 10),
                Values::Text => format!("m,unit=u{series} v=\"batch {value} is running\" {time}\n"),
                Values::Histograms => format!(
                    r#"{{"labels":{{"__name__":"m_v","unit":"u{series}"}},"samples":[{{"t":{time},"v":{{"schema":3,"count":{},"sum":{value},"positive_spans":[[1,4]],"positive_counts":[{value},1,2,3]}}}}]}}"#,
                    value + 6
                ),
            }
        });
        match self.values {
            Values::Histograms => format!(r#"{{"series":[{}]}}"#, Vec::from_iter(samples).join(",")),
            _ => samples.collect(),
        }
    }

    fn send(&self, server: &Server, bodies: &[String]) {
        let route = if self.values == Values::Histograms { "/api/v1/points" } else { LINES };
        for bodies in bodies.chunks(self.flushes_after) {
            let send = |body: &String| {
                Ok::<_, Infallible>(_ = server.post(route, &[], body.as_bytes()).expect_success())
            };
            let Ok(_) = on_threads(self.connections, bodies, send);
            server.flush();
        }
    }

    fn distinct_samples(&self, requests: usize, rows: usize) -> usize {
        let places = (0..requests).flat_map(|request| (0..rows).map(move |row| (self.place)(request, row)));
        let mut places = Vec::from_iter(places.map(|(series, age, _)| (series, age)));
        places.sort_unstable();
        places.dedup();
        places.len()
    }
}

pub fn measure(product: Product, scale: usize, args: &Args, options: &Options) -> Result<Times> {
    let (mut times, is_annal) = (Times::new(), product == Product::Annal);
    let is_wanted = |it: &&Shape| format!("write {}", it.name).contains(&args.filter);
    for shape in SHAPES.iter().filter(is_wanted).filter(|it| is_annal || it.values == Values::Floats) {
        let ((requests, rows), name) = ((shape.size)(scale), shape.name);
        let bodies = Vec::from_iter((0..requests).map(|request| shape.body(request, rows)));
        let server = Server::start(product, options)?;
        let send = || {
            shape.send(&server, &bodies);
            Ok(())
        };
        times.push((format!("write {name}"), meter::measure(&server, options, send)?.0.elapsed));
        let (url, expected) = if is_annal {
            ("/api/v1/history?match=m_v&format=csv".into(), shape.distinct_samples(requests, rows))
        } else {
            // It keeps every sample that shares a time.
            let query =
                form(&[("match[]", "m_v"), ("format", "__name__,unit,__timestamp__:rfc3339,__value__")]);
            victoria_metrics_rows(&server, (requests * rows) as u64);
            (format!("/api/v1/export/csv?{query}"), requests * rows)
        };
        let mut reply = Vec::new();
        times.push((format!("then read {name}"), crate::suites::history::ask(&server, &url, &mut reply)?));
        let found = reply.iter().filter(|&&byte| byte == b'\n').count() - 1;
        ensure!(found == expected, "{name}: {} has {found} samples of {expected}", product.name());
        if is_annal {
            let merge = || {
                server.compact();
                Ok(())
            };
            times.push((format!("then merge {name}"), timed(merge)?));
        }
    }
    Ok(times)
}
