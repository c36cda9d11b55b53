//! `annal demo`: a server on a scratch store, with a simulated brewery that keeps running.

mod camera;
mod canvas;
mod own_metrics;
mod plant;
mod recorder;
mod sensors;

use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use annal_model::Timestamp;
use anyhow::{Context, Result};
use clap::{Args as _, FromArgMatches};
use rustix::process::{Signal, getpid, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use tracing::warn;

use self::plant::{MINUTE, Plant};
use self::recorder::Recorder;
use crate::config::{Config, Flags};
use crate::server::{self, Server};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
const SHOWN_AT_FIRST: [&str; 6] = [
    "filler.pressure",
    "filler.speed",
    "boiler.flue_temp",
    "filler.state",
    "filler.guard_open",
    camera::NAME,
];

#[derive(clap::Args)]
pub struct Args {
    /// The IP address and port; if the port is taken, a free one is used
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9201")]
    listen: SocketAddr,
}

pub fn run(args: &Args) -> Result<()> {
    let scratch = tempfile::Builder::new().prefix("annal-demo-").tempdir().context("cannot make a store")?;
    let mut config = config(args.listen, scratch.path())?;
    if TcpListener::bind(config.listen).is_err_and(|error| error.kind() == ErrorKind::AddrInUse) {
        eprintln!("Port {} is taken, so the demo uses another.", config.listen.port());
        config.listen.set_port(0);
    }
    server::run_with(config, |server, address, open_routes| {
        stop_with_the_terminal()?;
        let plant = Plant::starting_at(second_now());
        let mut recorder = Recorder::new(plant, server)?;
        recorder.record(plant.history(), server)?;
        own_metrics::record(server, instant(plant.start))?;
        server.store.flush()?;
        open_routes();
        let server = server.clone();
        thread::spawn(move || keep_running(recorder, &server));
        Ok(writeln!(
            io::stdout(),
            "A simulated brewery is running, with a month of history. A bottle burst three hours ago:\n\n  \
             http://{address}/{}\n\nCtrl-C ends the demo and removes its data.",
            view_of_event(plant),
        )?)
    })
}

/// Goes by way of the flags of `serve`, whose rules for access so hold here too.
fn config(listen: SocketAddr, data: &Path) -> Result<Config> {
    let flags = ["demo", "--log-level", "warn", "--listen", &listen.to_string()];
    let matches = Flags::augment_args(clap::Command::default()).try_get_matches_from(flags)?;
    let mut config = Flags::from_arg_matches(&matches)?.load()?;
    config.data = data.into();
    Ok(config)
}

/// A server outlasts a hangup, but a demo whose window was closed would never be removed.
fn stop_with_the_terminal() -> io::Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        hangup.recv().await;
        kill_process(getpid(), Signal::TERM)
    });
    Ok(())
}

fn keep_running(mut recorder: Recorder, server: &Arc<Server>) {
    loop {
        thread::sleep(Duration::from_nanos(
            (NANOS_PER_SECOND - Timestamp::now().0 % NANOS_PER_SECOND) as u64,
        ));
        let now = second_now();
        let recorded =
            recorder.record([now], server).and_then(|()| own_metrics::record(server, instant(now)));
        if server.is_stopping.load(Relaxed) {
            return;
        }
        recorded.unwrap_or_else(|error| warn!(%error, "cannot record the simulated plant"));
    }
}

fn view_of_event(plant: Plant) -> String {
    let paths = SHOWN_AT_FIRST.map(|name| format!("path={}", plant::path(name))).join("&");
    let [from, to, at] = [-50 * MINUTE, 25 * MINUTE, 0].map(|offset| instant(plant.burst + offset));
    format!("#trend?{paths}&from={from}&to={to}&at={at}")
}

fn second_now() -> i64 {
    Timestamp::now().0 / NANOS_PER_SECOND
}

fn instant(second: i64) -> Timestamp {
    Timestamp(second * NANOS_PER_SECOND)
}
