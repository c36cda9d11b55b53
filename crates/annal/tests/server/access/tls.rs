//! TLS on both listeners, with the client commands and with real clients.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Output};

use annal_testkit::{Client, Minio, peers, run_python, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::bucket::readers::{WARNING, reader, unwarned};
use crate::iotdb::sessions::is_closed;
use crate::{BINARY, scrape_target};

/// The test kit's servers are found by a probe in plain HTTP.
struct Secured {
    child: Child,
    folder: TempDir,
}

/// Writes `NAME.crt` and `NAME.key`, as the manual does.
fn certify(folder: &TempDir, name: &str) {
    let line = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=annal -keyout {name}.key \
         -out {name}.crt -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    );
    assert!(openssl(folder, &line));
}

/// Returns whether it succeeded.
fn openssl(folder: &TempDir, line: &str) -> bool {
    Command::new("openssl").args(line.split(' ')).current_dir(folder).output().unwrap().status.success()
}

impl Secured {
    fn start(flags: &[&str]) -> Self {
        Self::start_with(Command::new(BINARY), flags)
    }

    fn start_with(mut command: Command, flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        certify(&folder, "own");
        let line =
            "serve --listen 127.0.0.1:0 --iotdb-listen 127.0.0.1:0 --tls-cert own.crt --tls-key own.key";
        command.args(line.split(' ')).args(flags).env("ANNAL_TOKEN", "secret").current_dir(&folder);
        Self {
            child: command.stderr(File::create(folder.path().join("log")).unwrap()).spawn().unwrap(),
            folder,
        }
    }

    /// Waits for these words in the log, and gives the rest of their line.
    fn logged(&self, words: &str) -> String {
        wait_for(words, || {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
            Some(log.split_once(words)?.1.split_once('\n')?.0.to_owned())
        })
    }

    fn address(&self) -> String {
        self.logged("ready on https://")
    }

    fn run(&self, line: &str) -> Output {
        let mut command = Command::new(BINARY);
        command.args(line.split(' ')).arg(format!("--url=https://{}", self.address()));
        command.env("ANNAL_TOKEN", "secret").current_dir(&self.folder).output().unwrap()
    }

    #[track_caller]
    fn expect(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn hang_up(&self) {
        kill_process(Pid::from_child(&self.child), Signal::HUP).unwrap();
    }
}

impl Drop for Secured {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

#[test]
fn commands_and_real_clients_speak_it() {
    let server = Secured::start(&[]);
    let certificate = server.folder.path().join("own.crt").display().to_string();
    let config = format!(
        "
global: {{scrape_interval: 250ms}}
scrape_configs: [{{job_name: plant, static_configs: [{{targets: ['{target}']}}]}}]
remote_write:
  - url: https://{address}/api/v1/write
    authorization: {{credentials: secret}}
    tls_config: {{ca_file: {certificate}}}
    queue_config: {{batch_send_deadline: 50ms}}
",
        target = scrape_target::serve(),
        address = server.address()
    );
    let _prometheus = peers::prometheus(&config, &["--scrape.discovery-reload-interval=100ms"]);
    assert!(
        server
            .expect("bench --series 2000 --duration 1s --rate 6000 --ca-file own.crt")
            .contains("every bit")
    );
    run_python("tests/server/access/tls.py", &[&server.logged("sessions are on "), &certificate]);
    wait_for("a scrape", || server.expect("query up --ca-file own.crt").contains("plant").then_some(()));

    let untrusting = server.run("stats");
    assert!(
        !untrusting.status.success() && String::from_utf8(untrusting.stderr).unwrap().contains("--ca-file")
    );
    let plain = Client::new(&format!("http://{}", server.address())).get("/-/ready");
    assert_eq!((plain.status, plain.text().trim()), (400, "This server speaks TLS: use https."));
}

#[test]
fn a_site_replicates_only_to_a_certificate_that_it_trusts() {
    let centre = Secured::start(&[]);
    let (url, file) = (format!("https://{}", centre.address()), |name| centre.folder.path().join(name));
    certify(&centre.folder, "other");
    fs::write(file("token"), "secret").unwrap();
    let replica = |name| {
        format!(
            "[[replicas]]\nname = '{name}'\nurl = '{url}'\ntoken_file = {:?}\nca_file = {:?}\n",
            file("token"),
            file(name)
        )
    };
    fs::write(file("site.toml"), replica("own.crt") + &replica("other.crt")).unwrap();
    let site = crate::start(&["--config", file("site.toml").to_str().unwrap()]);
    site.post("/write", &[], b"boiler temp=81.5").expect_success();
    wait_for("the sample", || {
        centre.expect("query boiler_temp --ca-file own.crt").contains("81.5").then_some(())
    });
    wait_for("the refusal", || {
        site.replicas()[1]["failures"]["last"].as_str()?.contains("certificate").then_some(())
    });
}

#[test]
fn a_new_certificate_is_taken_up_and_a_bad_one_is_not() {
    let server = Secured::start(&[]);
    server.address();
    let copy = |from, to| fs::copy(server.folder.path().join(from), server.folder.path().join(to)).unwrap();
    certify(&server.folder, "new");
    copy("own.crt", "old.crt");
    copy("new.crt", "own.crt");
    server.hang_up();
    assert!(server.logged("the old settings stay").contains("own.key"));
    server.expect("stats --ca-file old.crt");
    copy("new.key", "own.key");
    server.hang_up();
    assert!(server.logged("reloaded").contains("the certificate is valid from 20"));
    server.expect("stats --ca-file new.crt");
    assert!(!server.run("stats --ca-file old.crt").status.success());

    assert!(openssl(&server.folder, "x509 -in new.crt -signkey new.key -days 0 -out own.crt"));
    wait_for("it to expire", || (!openssl(&server.folder, "x509 -in own.crt -checkend 0")).then_some(()));
    server.hang_up();
    server.logged("but not now");
    server.expect("stats --ca-file new.crt");
}

#[test]
fn a_stalled_or_broken_handshake_delays_nobody_and_is_ended() {
    let server = Secured::start(&["--stall-seconds", "2"]);
    let mut stalled = Vec::new();
    for address in [server.address(), server.logged("sessions are on ")] {
        for start in [&b""[..], b"\x16\x03\x01\x02\x00\x01"].repeat(20) {
            stalled.push(TcpStream::connect(&address).unwrap());
            stalled.last().unwrap().write_all(start).unwrap();
        }
        let mut broken = TcpStream::connect(&address).unwrap();
        broken.write_all(b"\x16\x03\x01\x00\x04\xff\x00\x00\x00").unwrap();
        broken.read_to_end(&mut Vec::new()).ok();
    }
    server.expect("stats --ca-file own.crt");
    assert!(stalled.iter().all(is_closed));
}

#[test]
fn a_reader_follows_a_writer_only_if_it_trusts_its_certificate() {
    let minio = Minio::start();
    let writer = Secured::start_with(minio.command(BINARY), &["--s3", &minio.s3_url("plant"), "--node=a"]);
    certify(&writer.folder, "other");
    let file = |name: &str| writer.folder.path().join(name).display().to_string();
    fs::write(file("token"), "secret").unwrap();
    fs::write(file("frame"), "bytes").unwrap();
    writer.expect("put root.cam.frame frame --time=1 --ca-file=own.crt");
    let trusting =
        |name| reader(&minio, &["--writer-token-file", &file("token"), "--writer-ca-file", &file(name)]);
    let (trusted, other) = (trusting("own.crt"), trusting("other.crt"));
    assert_eq!(unwarned(|| trusted.get("/api/v1/objects/root.cam.frame?time=1")).body, b"bytes");
    assert!(other.get("/api/v1/search").header(WARNING).unwrap().contains("cannot be reached"));
    wait_for("the cause", || other.log().contains("certificate").then_some(()));
}
