//! IoTDB's protocols: the rate of synced tablets, tree SQL against `history`, and browsing a large tree.
//!
//! No IoTDB server is packaged to measure beside it, so each table compares annal with a goal or with itself.

pub mod client;
mod reads;
mod tablets;
mod tree;

use std::time::Instant;

use annal_testkit::Reply;
use anyhow::{Result, ensure};

use crate::Options;
use crate::server::{Product, Server};

#[derive(clap::Args, Default)]
pub struct Args {
    /// Measure only this part
    part: Option<Part>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Tablets,
    Reads,
    Tree,
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let mut tables = Vec::new();
    for part in [Part::Tablets, Part::Reads, Part::Tree]
        .into_iter()
        .filter(|&it| args.part.is_none_or(|only| only == it))
    {
        let table = match part {
            Part::Tablets => tablets::run(options)?,
            Part::Reads => reads::run(options)?,
            Part::Tree => tree::run(options)?,
        };
        tables.push(table.to_string());
    }
    Ok(tables.join("\n"))
}

/// An annal that serves sessions, and their address.
fn start(options: &Options) -> Result<(Server, String)> {
    let server = Server::start_with(Product::Annal, options, &["--iotdb-listen", annal_testkit::ANY_PORT])?;
    let Server::Annal(annal) = &server else { unreachable!("it was started as one") };
    let address = annal.iotdb_address();
    Ok((server, address))
}

fn rest_query(server: &Server, sql: &str) -> Result<Reply> {
    let body = serde_json::json!({"sql": sql, "row_limit": 0}).to_string();
    let reply = server.post("/rest/v2/query", &[], body.as_bytes());
    ensure!(reply.body.starts_with(br#"{"expressions""#), "{sql}: {}", reply.text());
    Ok(reply)
}

/// The milliseconds that each of two takes, in turns, so that a slow spell of the machine falls on both.
fn take_turns(turns: usize, mut both: [&mut dyn FnMut() -> Result<()>; 2]) -> Result<[Vec<f64>; 2]> {
    let mut millis = [Vec::new(), Vec::new()];
    for _ in 0..turns {
        for (work, millis) in both.iter_mut().zip(&mut millis) {
            let start = Instant::now();
            work()?;
            millis.push(start.elapsed().as_secs_f64() * 1000.0);
        }
    }
    Ok(millis)
}
