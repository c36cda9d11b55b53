//! A large CSV file into a running server: `annal import` against VictoriaMetrics's `/api/v1/import/csv`.

mod file;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use annal_testkit::form;
use anyhow::{Result, ensure};
use clap::Parser;

use self::file::{PREFIX, Recording, Shape};
use crate::server::{Product, Server, victoria_metrics_rows};
use crate::table::{Better, Figure, Table};
use crate::{Options, meter};

const SECONDS: Figure = Figure { name: "Seconds", decimals: 2, better: Better::Lower, target: 2.0 };
const REQUEST_BYTES: u64 = 16 << 20;
const POLLING: Duration = Duration::from_millis(10);

#[derive(Parser)]
pub struct Args {
    /// Measure only this layout
    #[arg(long)]
    shape: Option<Shape>,
    /// The size of the file
    #[arg(long, default_value = "1000")]
    megabytes: u64,
}

impl Default for Args {
    fn default() -> Self {
        Self::parse_from(["import"])
    }
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let mut table = Table::new("Import", Product::VictoriaMetrics.name());
    for (shape, name) in [(Shape::Wide, "a column a point"), (Shape::Long, "a row a sample")] {
        if args.shape.is_some_and(|only| only != shape) {
            continue;
        }
        let recording = Recording::write(shape, args.megabytes * 1_000_000)?;
        eprintln!("{} MB, {} samples, {name}", args.megabytes, recording.samples());
        let trials = Product::compare(options, |product| {
            let server = Server::start(product, options)?;
            let (usage, ()) = meter::measure(&server, options, || {
                match product {
                    Product::Annal => import(&recording, &server, options)?,
                    _ => post(&recording, &server)?,
                }
                server.flush();
                Ok(())
            })?;
            let megabytes = usage.peak_memory_bytes / 1_000_000;
            eprintln!(
                "    {:.2?}; the server took {:.2?} of CPU and {megabytes} MB",
                usage.elapsed, usage.cpu
            );
            match product {
                _ if options.no_verify => {}
                Product::Annal => recording.verify(&server)?,
                _ => {
                    let (stored, sent) =
                        (victoria_metrics_rows(&server, recording.samples()), recording.samples());
                    ensure!(stored == sent, "VictoriaMetrics has {stored} of {sent} samples");
                }
            }
            Ok(usage.elapsed.as_secs_f64())
        })?;
        table.add(name, &SECONDS, &trials, |&seconds| seconds);
    }
    Ok(table.to_string())
}

/// Runs the command, which is told nothing of the file.
fn import(recording: &Recording, server: &Server, options: &Options) -> Result<()> {
    let mut command = Command::new(&options.annal);
    command.arg("import").arg(recording.path()).args(["--url", server.url(), "--prefix", PREFIX]);
    let (mut child, mut peak) = (command.stdout(Stdio::null()).spawn()?, String::new());
    while child.try_wait()?.is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")).map_or(peak, |it| it.trim().into());
        thread::sleep(POLLING);
    }
    ensure!(child.wait()?.success(), "annal import failed");
    eprintln!("    annal import took {peak} at most");
    Ok(())
}

/// Sends the file as it is, without its header, on a connection for each core.
fn post(recording: &Recording, server: &Server) -> Result<()> {
    let path = format!("/api/v1/import/csv?{}", form(&[("format", &recording.victoria_metrics_format())]));
    let mut file = BufReader::new(File::open(recording.path())?);
    file.skip_until(b'\n')?;
    let file = Mutex::new(file);
    let send = || -> Result<()> {
        let mut body = Vec::new();
        loop {
            body.clear();
            let mut file = file.lock().expect("no sender panics while it reads");
            if file.by_ref().take(REQUEST_BYTES).read_to_end(&mut body)?
                + file.read_until(b'\n', &mut body)?
                == 0
            {
                return Ok(());
            }
            drop(file);
            server.post(&path, &[], &body).expect_success();
        }
    };
    let cores = thread::available_parallelism()?.get();
    thread::scope(|scope| {
        let senders: Vec<_> = (0..cores).map(|_| scope.spawn(send)).collect();
        senders.into_iter().try_for_each(|sender| sender.join().expect("VictoriaMetrics takes the file"))
    })
}
