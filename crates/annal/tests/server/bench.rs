//! `annal bench` against the server.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use annal_model::Labels;
use annal_testkit::{Data, Process, floats, wait_for};

use crate::{BINARY, start};

fn bench(url: &str, flags: &str) -> Child {
    let mut command = Command::new(BINARY);
    command.args(["bench", "--url", url]).args(flags.split(' ')).env_remove("ANNAL_TOKEN");
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Its standard output if it succeeds, and its standard error if not.
fn outcome(bench: Child) -> Result<String, String> {
    let output = bench.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn it_reports_what_the_server_holds() {
    for protocol in ["1.0", "2.0"] {
        let annal = start(&[]);
        let flags = format!("--series 450 --rate 9000 --churn 6000 --duration 500ms --protocol {protocol}");
        let report = outcome(bench(annal.url(), &flags)).unwrap();
        let stored = annal.read_all();
        let samples: usize = stored.values().map(|samples| samples.len()).sum();
        assert!(report.contains(&format!("Sent {samples} samples")), "{report}");
        assert!(
            report.contains(&format!("Verified {samples} samples in {} series", stored.len())),
            "{report}"
        );
    }
}

#[test]
fn a_stray_series_fails_the_run() {
    let annal = start(&[]);
    let mut bench = bench(annal.url(), "--series 10 --rate 100 --duration 3s");
    let first_line = BufReader::new(bench.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let run = first_line.split('"').nth(1).unwrap();
    let stray = Labels::from([("__name__", "stray"), ("annal_bench_run", run), ("instance", "bench-0-0")]);
    annal.write(&Data::from([(stray, floats([(1, 1.0)]))])).expect_success();
    let error = outcome(bench).unwrap_err();
    assert!(error.contains("verification failed: stray{"), "{error}");
}

#[test]
fn nothing_is_lost_when_the_server_is_killed_under_load() {
    let mut annal = start(&[]);
    let bench = bench(annal.url(), "--series 2000 --rate 100000 --duration 4s");
    wait_for("the first samples", || (!annal.read_all().is_empty()).then_some(()));
    annal.kill();
    let mut again = Command::new(BINARY);
    again.args(["serve", "--listen", annal.address(), "--data"]).arg(annal.data()).env_remove("ANNAL_TOKEN");
    let _restarted = Process::start(&mut again, "/-/ready");
    let report = outcome(bench).unwrap();
    assert!(report.contains("every bit is as sent") && !report.contains("with 0 retries"), "{report}");
}

#[test]
fn a_token_is_sent_and_mistakes_are_named() {
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "secret").unwrap();
    let token_flag = format!("--token-file={}", token.path().display());
    let annal = start(&[&token_flag]);
    let run = |flags: &str| outcome(bench(annal.url(), &format!("--series 10 --duration 500ms {flags}")));
    assert!(run(&token_flag).unwrap().contains("every bit is as sent"));
    for (flags, mention) in [
        ("--labels 1", "401"),
        ("--churn 10", "--rate"),
        ("--rate 10001", "raise --series"),
        ("--rate 1 --churn 601", "--churn of 600"),
        ("--connections 0", "1..=1000"),
    ] {
        let error = run(flags).unwrap_err();
        assert!(error.contains(mention), "{flags}: {error}");
    }
}
