//! Tests of the real binary, over HTTP.

mod access;
mod bench;
mod bucket;
mod columns;
mod command_line;
mod completions;
mod dashboard;
mod demo;
mod golden;
mod history;
mod import;
mod iotdb;
mod keeping;
mod life_cycle;
mod limits;
mod managing;
mod manual;
mod migrating;
mod mock;
mod objects;
mod observing;
mod openapi;
mod page;
mod plant_writing;
mod querying;
mod real_readers;
mod real_senders;
mod replicating;
mod retention;
mod scrape_target;
mod writing;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use annal_model::Labels;
use annal_testkit::remote::{V1_HEADERS, query, snappy};
use annal_testkit::{Annal, Data, Reply, floats};
use annal_wire::prompb::{MatcherType, ReadRequest, ResponseType};

const BINARY: &str = env!("CARGO_BIN_EXE_annal");
const WRITE: &str = "/api/v1/write";
const READ: &str = "/api/v1/read";

fn start(flags: &[&str]) -> Annal {
    Annal::start(BINARY, flags)
}

fn metric(name: &str) -> Labels {
    Labels::from([("__name__", name)])
}

fn series(name: &str, samples: impl IntoIterator<Item = (i64, f64)>) -> Data {
    Data::from([(metric(name), floats(samples))])
}

/// Writes series of values that do not compress, eight bytes each.
fn write_noise(annal: &Annal, series_count: usize, samples: i64) -> Data {
    let mut random = fastrand::Rng::with_seed(7);
    let names = (0..series_count).map(|index| metric(&format!("noise_{index:04}")));
    let data =
        names.map(|name| (name, floats((0..samples).map(|time| (time * 1000, random.f64()))))).collect();
    annal.write(&data).expect_success();
    data
}

/// The body of a streamed read of everything.
fn streamed_read() -> Vec<u8> {
    snappy(&ReadRequest {
        queries: vec![query(&[("__name__", MatcherType::Regex, ".+")], i64::MIN, i64::MAX)],
        accepted_response_types: vec![ResponseType::StreamedXorChunks.into()],
    })
}

#[track_caller]
fn assert_error(reply: &Reply, status: u16, mentions: &str) {
    assert_eq!(reply.status, status, "{}", reply.text());
    assert_eq!(reply.header("Content-Type"), Some("application/json"));
    assert_eq!(reply.header("Retry-After").is_some(), status == 503);
    let error = reply.json();
    assert!(error["status"] == "error" && error["errorType"].is_string(), "{error}");
    assert!(error["error"].as_str().unwrap().contains(mentions), "{error} does not mention {mentions:?}");
}

/// Sends the head of a POST that announces `length` bytes, and the first of them.
fn begin_post(annal: &Annal, path: &str, length: usize, first_bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(annal.address()).unwrap();
    let headers: String = V1_HEADERS.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    write!(stream, "POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {length}\r\n\r\n")
        .unwrap();
    stream.write_all(first_bytes).unwrap();
    stream
}

fn status_of(stream: &TcpStream) -> u16 {
    let line = BufReader::new(stream).lines().next().expect("a reply").unwrap();
    line.split(' ').nth(1).unwrap().parse().unwrap()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}
