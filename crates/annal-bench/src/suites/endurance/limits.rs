//! Each stated limit, at its value and one past it, on a fresh server that is ended if it takes too much memory or time.

mod cases;

use std::process::Command;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use annal_testkit::Annal;
use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use self::cases::{Ask, Asks};
use super::{MIB, markdown};
use crate::Options;
use crate::suites::iotdb::client::Session;

const FLAGS: [&str; 4] = ["--memory", "256MiB", "--iotdb-listen", "127.0.0.1:0"];

#[derive(clap::Args)]
pub struct Args {
    /// Try only the limits whose names have this text
    #[arg(default_value = "")]
    filter: String,
    /// The most memory that the server can map for writing, touched or not (RLIMIT_DATA)
    #[arg(long, default_value_t = 512)]
    cap_mib: u64,
    /// The server is killed if a request takes longer
    #[arg(long, default_value_t = 10)]
    cap_seconds: u64,
}

/// The status, or IoTDB's code, and what came with it.
fn exchange(annal: &Annal, ask: &Ask) -> Result<(u64, String)> {
    match ask {
        Ask::Http { method, path, headers, body } => {
            let reply = annal.try_send(method, path, headers, body)?;
            let code = path.starts_with("/rest").then(|| reply.json()["code"].as_u64()).flatten();
            let text = String::from_utf8_lossy(&reply.body[..reply.body.len().min(200)]).into_owned();
            Ok((code.unwrap_or(reply.status.into()), text))
        }
        Ask::Frame(frame) => Session::open(&annal.iotdb_address())?.status_of(frame),
    }
}

/// The code, and the seconds that it took.
fn send(annal: &Annal, ask: &Ask, cap: Duration) -> Result<(u64, f64)> {
    let (process, (answered, answer)) =
        (Pid::from_raw(annal.id() as i32).context("it has an id")?, channel::<()>());
    let watchdog = std::thread::spawn(move || {
        answer.recv_timeout(cap) == Err(RecvTimeoutError::Timeout)
            && kill_process(process, Signal::KILL).is_ok()
    });
    let (start, reply) = (Instant::now(), exchange(annal, ask));
    let seconds = start.elapsed().as_secs_f64();
    drop(answered);
    ensure!(!watchdog.join().expect("it does not panic"), "killed after {cap:?}");
    let (code, text) = reply.with_context(|| {
        let log = annal.log();
        log.lines().find(|line| line.starts_with("memory allocation")).unwrap_or("no reply").to_owned()
    })?;
    if code >= 300 {
        eprintln!("    {text:.200}");
    }
    Ok((code, seconds))
}

/// The outcomes at the limit and past it, and the peak of resident memory.
fn try_limit(annal: &Annal, value: usize, ask: Asks, cap: Duration) -> Result<([(u64, f64); 2], f64)> {
    send(annal, &cases::first_write(), cap)?;
    let outcomes = match ask {
        Asks::OfSize(ask) => [send(annal, &ask(value), cap)?, send(annal, &ask(value + 1), cap)?],
        Asks::Numbered(ask) => {
            let mut worst = (0, 0.0_f64);
            for number in 1..=value {
                let (code, seconds) = send(annal, &ask(number), cap)?;
                worst = (worst.0.max(code), worst.1.max(seconds));
            }
            [worst, send(annal, &ask(value + 1), cap)?]
        }
    };
    ensure!(send(annal, &cases::first_write(), cap)?.0 == 200, "it takes no more writes");
    Ok((outcomes, annal.peak_memory_bytes() as f64 / MIB))
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let (mut rows, mut all_are_met) = (Vec::new(), true);
    let flags = Vec::from_iter(options.annal_flag.iter().map(String::as_str).chain(FLAGS));
    for (name, value, ask) in cases::all().filter(|limit| limit.0.contains(&args.filter)) {
        eprintln!("  {name}");
        let mut capped = Command::new("prlimit");
        capped.args([&format!("--data={}", args.cap_mib << 20), "--core=0"]).arg(&options.annal);
        let annal = Annal::start_with(capped, tempfile::tempdir()?, &flags);
        let tried = try_limit(&annal, value, ask, Duration::from_secs(args.cap_seconds));
        let is_met = matches!(tried, Ok(([(..300, _), (400 | 413 | 422 | 708, _)], _)));
        let ([at, past], peak) = match tried {
            Ok((outcomes, peak)) => {
                (outcomes.map(|(code, seconds)| format!("{code} in {seconds:.2} s")), format!("{peak:.0}"))
            }
            Err(error) => ([format!("{:.100}", format!("{error:#}")), String::new()], String::new()),
        };
        all_are_met &= is_met;
        rows.push([
            name.to_owned(),
            value.to_string(),
            at,
            past,
            peak,
            if is_met { "yes" } else { "NO" }.to_owned(),
        ]);
    }
    let table = markdown(["Limit", "Value", "At it", "Past it", "Peak, MiB", "Met"], rows);
    ensure!(all_are_met, "a limit is not met:\n{table}");
    Ok(table)
}
