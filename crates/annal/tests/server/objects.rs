//! Objects through the routes and the commands.

mod commands;
mod deleting;
mod faults;
mod fetching;
mod filtering;
mod limits;
mod uploading;

use std::io::Write;
use std::net::TcpStream;

use annal_testkit::{Annal, Client, Reply, form};
use serde_json::Value;

const SERIES: &str = "root.road.cam1.frame";
const CAMERA: &str = "/api/v1/objects/root.road.cam1.frame";
/// Empty, in a slice, at either side of the threshold, in one piece, and in several.
const SIZES: [usize; 7] = [0, 50_000, 100_000, 100_001, 120_000, 1_000_000, 3_500_001];

fn noise(seed: usize, size_bytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; size_bytes];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// Sends a request to the camera's series.
fn send(annal: &Client, method: &str, query: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
    annal.try_send(method, &format!("{CAMERA}?{query}"), headers, body).unwrap()
}

fn put(annal: &Client, query: &str, bytes: &[u8]) -> Reply {
    send(annal, "PUT", query, &[("Content-Type", "image/jpeg")], bytes)
}

fn get(annal: &Client, query: &str) -> Reply {
    send(annal, "GET", query, &[], &[])
}

/// Stores a frame of each size, at seconds 0, 1, 2 and so on, and returns their bytes.
fn put_frames(annal: &Client, sizes: &[usize]) -> Vec<Vec<u8>> {
    let frames = sizes.iter().enumerate().map(|(second, &size_bytes)| {
        let bytes = noise(second, size_bytes);
        put(annal, &format!("time={second}&attr.number={second}"), &bytes).expect_success();
        bytes
    });
    frames.collect()
}

#[track_caller]
fn assert_frame(annal: &Client, query: &str, expected: &[u8]) {
    let found = get(annal, query).expect_success().body;
    assert!(found == expected, "{query}: {} bytes differ from the {} sent", found.len(), expected.len());
}

/// The camera's samples, as `history` gives them.
#[track_caller]
fn history(annal: &Client, fields: &[(&str, &str)]) -> Vec<Value> {
    let mut reply =
        annal.get(&format!("/api/v1/history?path={SERIES}&{}", form(fields))).expect_success().json();
    reply["series"]
        .get_mut(0)
        .map_or(vec![], |series| serde_json::from_value(series["samples"].take()).unwrap())
}

/// A body of parts, each with a name, more header lines, and bytes.
fn multipart(parts: &[(&str, &str, &[u8])]) -> Vec<u8> {
    let mut body = Vec::new();
    for (name, headers, bytes) in parts {
        write!(body, "--cut\r\nContent-Disposition: form-data; name=\"{name}\"\r\n{headers}\r\n").unwrap();
        body.extend([bytes, &b"\r\n"[..]].concat());
    }
    [&body[..], b"--cut--\r\n"].concat()
}

fn post_parts(annal: &Client, path: &str, body: &[u8]) -> Reply {
    annal.post(path, &[("Content-Type", "multipart/form-data; boundary=cut")], body)
}

/// Sends the head of a request to the camera's series. `headers` are whole lines.
fn begin(annal: &Annal, method: &str, query: &str, headers: &str) -> TcpStream {
    let mut stream = TcpStream::connect(annal.address()).unwrap();
    write!(stream, "{method} {CAMERA}?{query} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n").unwrap();
    stream
}

fn pack_bytes(annal: &Annal) -> u64 {
    annal_testkit::folder_bytes(&annal.data().join("packs"))
}
