//! Replies that several threads write in parts.

use std::io::{Read, Write};
use std::net::TcpStream;

use annal_testkit::wait_for;
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::{HISTORY, get, second, write};
use crate::start;

#[test]
fn the_parts_of_long_short_and_empty_series_join_in_order() {
    let (annal, lengths) = (start(&[]), [0, 30_000, 1, 0, 0, 3, 20_000, 9000, 0, 2, 0]);
    for (index, length) in lengths.into_iter().enumerate() {
        write(&annal, json!({"path": format!("root.p.s{index:02}")}), (-1..length).map(|time| (time, time)));
    }
    annal.flush();
    let seconds = |reply: Value| -> Vec<Vec<i64>> {
        let entries = reply["series"].as_array().unwrap().iter();
        entries.map(|entry| entry["samples"].as_array().unwrap().iter().map(second).collect()).collect()
    };
    let mut expected: Vec<Vec<_>> =
        lengths.iter().filter(|&&it| it > 0).map(|&it| (0..it).collect()).collect();
    let plain = get(&annal, "path=root.p.*&start=0");
    assert!(seconds(plain.json()) == expected);
    assert!(
        seconds(get(&annal, "path=root.p.*&start=0&end=100000&mode=plot&pixels=100000").json()) == expected
    );
    expected.iter_mut().for_each(|times| times.reverse());
    assert!(seconds(get(&annal, "path=root.p.*&start=0&direction=backward").json()) == expected);
    let grid = seconds(get(&annal, "path=root.p.*&mode=interpolated&start=0&end=5000&step=1").json());
    assert!(grid == vec![(0..5000).collect::<Vec<_>>(); lengths.len()]);
    let rows = get(&annal, "path=root.p.*&start=0&format=csv").text().lines().count();
    assert_eq!(rows as i64, 1 + lengths.iter().sum::<i64>());

    let url = format!("{HISTORY}?path=root.p.*&start=0");
    let (gzip, mut inflated) =
        (annal.try_send("GET", &url, &[("Accept-Encoding", "gzip")], &[]).unwrap(), Vec::new());
    GzDecoder::new(&gzip.body[..]).read_to_end(&mut inflated).unwrap();
    assert!(inflated == plain.body);
}

#[test]
fn a_huge_reply_takes_little_memory_and_stops_when_its_client_leaves() {
    let annal = start(&["--max-concurrent-reads", "1"]);
    for index in 0..100 {
        write(&annal, json!({"path": format!("root.p.s{index}")}), [(0, 1)]);
    }
    let (before, mut stream) = (annal.peak_memory_bytes(), TcpStream::connect(annal.address()).unwrap());
    let query = "path=root.p.*&mode=interpolated&start=0&end=30000000&step=1";
    write!(stream, "GET {HISTORY}?{query} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    assert_eq!(std::io::copy(&mut stream.take(100 << 20), &mut std::io::sink()).unwrap(), 100 << 20);
    let allowance = (24 + 8 * std::thread::available_parallelism().unwrap().get() as u64) << 20;
    assert!(annal.peak_memory_bytes() < before + allowance, "{before} grew to {}", annal.peak_memory_bytes());
    wait_for("the only turn to read", || (get(&annal, "path=root.p.s0").status == 200).then_some(()));
}
