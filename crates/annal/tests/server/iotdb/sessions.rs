//! The Thrift sessions, driven by IoTDB's own Python client and by raw frames.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use annal_iotdb::thrift::{Encoding, Message, Value};
use annal_testkit::{Annal, run_python, wait_for};

use super::token_file;
use crate::{BINARY, start};

fn listening(flags: &[&str]) -> Annal {
    start(&[&["--iotdb-listen", "127.0.0.1:0"], flags].concat())
}

fn python(annal: &Annal, case: &str) {
    run_python("tests/server/iotdb/client.py", &[&annal.iotdb_address(), case]);
}

#[test]
fn every_insert_form_and_type_is_read_back() {
    let mut annal = listening(&[]);
    python(&annal, "write_everything");
    assert!(annal.metric(r#"annal_iotdb_calls_total{method="insertTablet"}"#) > 0.0);
    annal.in_every_state(|annal, _| python(annal, "read_everything"));
}

#[test]
fn schema_deletes_paging_zones_and_pools_work() {
    let annal = listening(&[]);
    python(&annal, "daily_use");
    assert_eq!(annal.metric("annal_sql_memory_bytes"), 0.0);
}

#[test]
fn the_java_clients_encoded_tablets_are_read_back() {
    python(&listening(&[]), "encoded_tablets");
}

#[test]
fn the_password_is_the_token() {
    let token = token_file("secret");
    python(&listening(&["--token-file", token.path().to_str().unwrap()]), "passwords");

    // The memory is too small to start with, so nothing is bound whatever the outcome.
    let mut command = Command::new(BINARY);
    let open =
        command.args(["serve", "--iotdb-listen", "0.0.0.0:0", "--memory", "1KiB"]).env_remove("ANNAL_TOKEN");
    assert!(
        String::from_utf8(open.output().unwrap().stderr).unwrap().contains("0.0.0.0:0 is not a loopback")
    );
}

pub fn connect(annal: &Annal) -> TcpStream {
    let stream = TcpStream::connect(annal.iotdb_address()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream
}

pub fn frame(method: &str, request: Vec<(i16, Value)>) -> Vec<u8> {
    Message::call(method, Value::Struct(vec![(1, Value::Struct(request))])).to_frame(Encoding::Binary)
}

/// The reply's status, unless the connection closes or the reply is an exception.
fn status(mut stream: &TcpStream, frame: &[u8]) -> Option<Value> {
    let mut length = [0; 4];
    stream.write_all(frame).and_then(|()| stream.read_exact(&mut length)).ok()?;
    let mut message = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut message).unwrap();
    let body = Message::read(&message).unwrap().body;
    let result = body.optional(0)?;
    if result.integer(1).is_ok() { Some(result) } else { result.optional(1) }.cloned()
}

/// The code of that status.
pub fn exchange(stream: &TcpStream, frame: &[u8]) -> Option<i64> {
    status(stream, frame)?.integer(1).ok()
}

fn open(annal: &Annal) -> TcpStream {
    let stream = connect(annal);
    assert_eq!(exchange(&stream, &frame("openSession", vec![])), Some(200));
    stream
}

pub fn statement(sql: &str) -> Vec<u8> {
    frame("executeStatementV2", vec![(2, sql.into())])
}

pub fn is_closed(mut stream: &TcpStream) -> bool {
    stream
        .read(&mut [0])
        .map_or_else(|error| error.kind() == std::io::ErrorKind::ConnectionReset, |bytes| bytes == 0)
}

#[test]
fn frames_and_connections_are_bounded() {
    let annal = listening(&["--max-body", "1MiB", "--max-iotdb-connections", "2", "--stall-seconds", "1"]);
    let idle = || {
        wait_for("connections to close", || (annal.metric("annal_iotdb_connections") == 1.0).then_some(()))
    };
    let session = open(&annal);
    assert_eq!(exchange(&session, &statement(&" ".repeat(2 << 20))), Some(708));
    assert_eq!(exchange(&session, &frame("pipeTransfer", vec![])), None);

    assert_eq!(exchange(&connect(&annal), &statement("flush")), Some(802));
    for unwelcome in [&b"POST / HTTP/1.1\r\n\r\n"[..], &statement("flush")[..9], b""] {
        idle();
        let mut stream = connect(&annal);
        stream.write_all(unwelcome).unwrap();
        assert!(is_closed(&stream));
    }
    idle();
    let _second = open(&annal);
    let (busy, need_retry) = (status(&connect(&annal), &frame("openSession", vec![])).unwrap(), 5);
    assert_eq!((busy.integer(1).ok(), busy.optional(need_retry)), (Some(606), Some(&Value::Bool(true))));
    assert_eq!(status(&session, &statement("nonsense")).unwrap().optional(need_retry), None);
    assert_eq!(exchange(&session, &statement("show version")), Some(200));
    assert_eq!(annal.metric("annal_receiving_bytes"), 0.0);
}

#[test]
fn mangled_frames_never_panic_the_server() {
    let (annal, mut random) = (listening(&[]), fastrand::Rng::with_seed(6));
    let values = [&[0; 8][..], &[0, 0, 0, 1, b'a', 0, 0, 0, 0], &[1, 2, 0]].concat();
    let tablet = vec![
        (2, "root.d".into()),
        (3, Value::List(vec!["n".into(), "s".into()])),
        (4, Value::Bytes(values)),
        (5, Value::Bytes(vec![0; 16])),
        (6, Value::List(vec![Value::I32(1), Value::I32(5)])),
        (7, Value::I32(2)),
    ];
    let call = Message::call("insertTablet", Value::Struct(vec![(1, Value::Struct(tablet))]));
    let mut stream = open(&annal);
    for encoding in [Encoding::Binary, Encoding::Compact] {
        assert_eq!(exchange(&stream, &call.to_frame(encoding)), Some(200));
        for _ in 0..500 {
            let mut frame = call.to_frame(encoding);
            let (place, any) = (random.usize(4..frame.len()), random.u8(..));
            frame[place] = random.choice([0, 0x7f, 0xff, any]).unwrap();
            if exchange(&stream, &frame).is_none() {
                stream = open(&annal);
            }
        }
    }
    assert!(!annal.log().contains("panicked"));
}

#[test]
fn idle_sessions_do_not_delay_a_stop() {
    let mut annal = listening(&[]);
    let session = open(&annal);
    annal.stop();
    assert!(is_closed(&session) && !annal.log().contains("cutting off"));
}
