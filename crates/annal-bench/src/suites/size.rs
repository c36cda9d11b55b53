//! Bytes on disk for one host's whole recording, index included, after a flush and a full merge.
//!
//! A fleet would flatter any store, since its hosts repeat one another's values.

use annal_load::{Protocol, Workload};
use anyhow::Result;

use crate::Options;
use crate::fleet::{Fleet, Recording, recent_start_ms};
use crate::prepared::Prepared;
use crate::server::{Product, Server};
use crate::table::{Better, Figure, Table};

const BYTES: Figure = Figure { name: "Bytes a sample", decimals: 3, better: Better::Lower, target: 1.5 };

pub fn run(options: &Options) -> Result<Table> {
    let recording = Recording::read(&options.recording)?;
    let scrapes = recording.scrapes();
    eprintln!("one host, {scrapes} scrapes");
    let workload = Workload::new(Fleet { recording, hosts: 1, start_ms: recent_start_ms(scrapes) });
    let requests = Prepared::new(&workload, scrapes, Protocol::V1)?;
    let trials = Product::compare(options, |product| {
        let server = Server::start(product, options)?;
        requests.send(&server)?;
        server.flush();
        server.compact();
        server.verify(&requests, options)?;
        let bytes = server.stop_and_measure_files();
        eprintln!("    {bytes} bytes");
        Ok(bytes)
    })?;
    let mut table = Table::new("Size", Product::VictoriaMetrics.name());
    table.add("one host", &BYTES, &trials, |&bytes| bytes as f64 / requests.samples() as f64);
    Ok(table)
}
