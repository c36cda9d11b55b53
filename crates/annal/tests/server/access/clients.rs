//! Clients that are many, slow, stalled or half closed keep nobody else waiting.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;

use annal_iotdb::thrift::Value;
use annal_testkit::{Client, Process, wait_for};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;

use crate::iotdb::sessions::{connect, exchange, frame, is_closed, statement};
use crate::{BINARY, series, start, status_of, write_noise};

const FRAME: &str = "/api/v1/objects/root.camera.frame";
const WRITE: &str = "POST /write HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5\r\n\r\nm v=1";

fn begin(server: &Client, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(server.address()).unwrap();
    stream.write_all(bytes.as_ref()).unwrap();
    stream
}

/// Sends the head, and the first bytes of a body of `length`, unless they are refused.
fn begin_body(server: &Client, request: &str, length: usize, first_bytes: usize) -> TcpStream {
    let mut stream =
        begin(server, format!("{request} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"));
    stream.write_all(&vec![b'\n'; first_bytes]).ok();
    stream
}

fn get(server: &Client, url: &str) -> TcpStream {
    begin(server, format!("GET {url} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
}

/// `limit` is the arguments of `ulimit`.
fn limited(limit: &str, data: &TempDir) -> Process {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let script =
        format!("ulimit {limit} && exec \"$0\" serve --listen 127.0.0.1:0 --stall-seconds 600 --data \"$1\"");
    let mut command = Command::new("sh");
    Process::start(
        command.args(["-c", &script, BINARY]).arg(data.path()).env_remove("ANNAL_TOKEN"),
        "/-/ready",
    )
}

/// Writes, stores an object, flushes and reads, each on a new connection.
fn assert_serves(server: &Client) {
    let fresh = || Client::new(server.url());
    fresh().write(&series("flow", [(1, 1.0)])).expect_success();
    fresh().try_send("PUT", FRAME, &[], &vec![7; 3 << 20]).unwrap().expect_success();
    fresh().post("/api/v1/admin/flush", &[], &[]).expect_success();
    assert!(fresh().get(FRAME).expect_success().body == vec![7; 3 << 20]);
    fresh().get("/api/v1/history?match=flow").expect_success();
}

#[test]
fn a_thousand_connections_are_held_under_the_usual_soft_limit() {
    let data = TempDir::new().unwrap();
    let server = limited("-Sn 1024", &data);
    let mut streams = Vec::from_iter((0..1000).map(|_| begin(&server, "")));
    assert_serves(&server);
    streams.iter_mut().for_each(|stream| stream.write_all(WRITE.as_bytes()).unwrap());
    assert!(streams.iter().all(|stream| matches!(status_of(stream), 204 | 503)));
    assert!(server.metric("annal_http_connections") > 1000.0);
}

#[test]
fn a_thousand_connections_take_turns_under_a_hard_limit() {
    let data = TempDir::new().unwrap();
    let server = limited("-n 1024", &data);
    let streams = Vec::from_iter((0..1000).map(|_| begin(&server, WRITE)));
    assert!(streams.iter().all(|stream| status_of(stream) == 204));
    drop(streams);
    for stalled in ["", &WRITE[..20], &WRITE[..WRITE.len() - 1]] {
        let _streams = Vec::from_iter((0..1000).map(|_| begin(&server, stalled)));
        assert_serves(&server);
    }
    assert!(!server.log().contains("Too many open files"));
}

#[test]
fn a_half_closed_client_gets_its_reply_and_a_stalled_head_is_ended() {
    let annal = start(&["--stall-seconds", "1"]);
    let stalled = begin(&annal, "GET /-/ready HTTP/1.1\r\nHo");
    annal.try_send("PUT", FRAME, &[], &vec![7; 20 << 20]).unwrap().expect_success();
    let download = format!("GET {FRAME} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let truncated = &WRITE[..WRITE.len() - 1].replace("m v", "cut v")[..WRITE.len() - 1];
    for (request, status, least_bytes) in [(WRITE, "20", 0), (&download, "200", 20 << 20), (truncated, "", 0)]
    {
        let (mut stream, mut reply) = (begin(&annal, request), Vec::new());
        stream.shutdown(Shutdown::Write).unwrap();
        stream.read_to_end(&mut reply).unwrap();
        assert!(
            reply.starts_with(format!("HTTP/1.1 {status}").as_bytes()) && reply.len() > least_bytes,
            "{request}"
        );
    }
    assert_eq!(annal.metric("annal_series"), 2.0);
    assert!(is_closed(&stalled));
}

#[test]
fn more_slow_clients_than_memory_allows_leave_room_for_quick_ones() {
    let flags =
        ["--memory", "64MiB", "--max-body", "2MiB", "--max-concurrent-reads", "2", "--stall-seconds", "600"];
    let annal = start(&flags);
    annal.try_send("PUT", &format!("{FRAME}?time=0"), &[], &vec![0; 20 << 20]).unwrap().expect_success();
    (0..4).for_each(|_| drop(write_noise(&annal, 20, 5000)));
    let mut slow = Vec::new();
    for time in 1..=30 {
        slow.push(begin_body(&annal, "POST /write", 1 << 20, 500_000));
        slow.push(begin_body(&annal, &format!("PUT {FRAME}?time={time}"), 9 << 20, 1_500_000));
        slow.push(get(&annal, &format!("{FRAME}?time=0")));
    }
    let long = "/api/v1/history?path=root.**.noise_*&mode=interpolated&start=0&end=5000&step=100ms";
    slow.extend((0..5).map(|_| get(&annal, long)));
    assert!(slow[90..].iter().all(|stream| status_of(stream) == 200));
    wait_for("room", || {
        let is_written = annal.write(&series("flow", [(1, 1.0)])).status == 204;
        (is_written && annal.try_send("PUT", FRAME, &[], &vec![7; 3 << 20]).ok()?.status == 201).then_some(())
    });
    assert_serves(&annal);
    assert!(annal.metric("annal_slow_clients") > 10.0);
}

#[test]
fn idle_sessions_leave_memory_for_queries() {
    let annal = start(&["--iotdb-listen", "127.0.0.1:0", "--max-query-memory", "8MiB"]);
    write_noise(&annal, 5, 1000);
    let half_read = frame("executeStatementV2", vec![(2, "SELECT ** FROM root".into()), (4, Value::I32(1))]);
    let mut idle = Vec::new();
    let session = loop {
        let session = connect(&annal);
        exchange(&session, &frame("openSession", vec![]));
        match exchange(&session, &half_read) {
            Some(200) if idle.len() < 500 => idle.push(session),
            _ => break session,
        }
    };
    let taken_bytes = || annal.metric("annal_sql_memory_bytes");
    wait_for("results to be closed", || (taken_bytes() <= f64::from(6 << 20)).then_some(()));
    assert!(taken_bytes() > f64::from(3 << 20));
    assert_eq!(exchange(&session, &statement("SELECT ** FROM root")), Some(200));
}

#[test]
fn silent_connections_keep_no_iotdb_session_out() {
    let annal =
        start(&["--iotdb-listen", "127.0.0.1:0", "--max-iotdb-connections", "5", "--stall-seconds", "600"]);
    let silent = Vec::from_iter((0..200).map(|_| connect(&annal)));
    assert_eq!(exchange(&connect(&annal), &frame("openSession", vec![])), Some(200));
    assert!(is_closed(&silent[0]));
}
