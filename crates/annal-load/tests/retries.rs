//! What the client makes of each reply, from a server that follows a script.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use annal_load::{Client, Protocol, Synthetic, Workload, WriteStatistics};

const HANG_UP: &str = "";

/// Writes one request to a server that gives these replies in turn, and returns the number of retries.
fn write(protocol: Protocol, replies: &[&str]) -> Result<u64, String> {
    let workload = Workload { shards: 1, ..Workload::new(Synthetic { series: 3, ..Synthetic::default() }) };
    let request = workload.requests(0, protocol).next().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let statistics = WriteStatistics::default();
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            for (&reply, connection) in replies.iter().zip(listener.incoming()) {
                let mut connection = BufReader::new(connection.unwrap());
                let lines = connection.by_ref().lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let mut body = vec![0; request.body.len()];
                connection.read_exact(&mut body).unwrap();
                assert_eq!((head[0].as_str(), &body), ("POST /api/v1/write HTTP/1.1", &request.body));
                assert!(head.contains(&"authorization: Bearer secret".into()));
                if reply != HANG_UP {
                    let reply =
                        format!("HTTP/1.1 {reply}\r\nConnection: close\r\nContent-Length: 3\r\n\r\nwhy");
                    connection.get_mut().write_all(reply.as_bytes()).unwrap();
                }
            }
        });
        Client::new(&url, Some("Bearer secret"), Duration::from_secs(10)).write(&request, &statistics)
    });
    assert_eq!(statistics.samples.into_inner(), if outcome.is_ok() { 3 } else { 0 });
    outcome.map(|()| statistics.retries.into_inner()).map_err(|error| format!("{error:#}"))
}

#[test]
fn server_and_network_errors_are_retried() {
    let start = Instant::now();
    assert_eq!(write(Protocol::V1, &["503 Busy\r\nRetry-After: 1", HANG_UP, "500 Oops", "200 OK"]), Ok(3));
    assert!(start.elapsed() > Duration::from_secs(1));
}

#[test]
fn a_refusal_ends_the_write_and_is_quoted() {
    let error = write(Protocol::V1, &["400 Bad Request"]).unwrap_err();
    assert!(error.ends_with("answered 400 Bad Request: why"), "{error}");
    let error = write(Protocol::V1, &["503 Busy\r\nRetry-After: 18446744073709551615"]).unwrap_err();
    assert!(error.starts_with("gave up retrying"), "{error}");
}

#[test]
fn version_2_needs_its_samples_confirmed() {
    assert!(write(Protocol::V2, &["200 OK"]).unwrap_err().contains("confirmed 0 of 3"));
    assert_eq!(write(Protocol::V2, &["200 OK\r\nX-Prometheus-Remote-Write-Samples-Written: 3"]), Ok(0));
}
