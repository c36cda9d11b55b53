//! Each stated limit refuses what is past it, quickly and by name, and takes what is within it.

use std::io::{Read, Write};
use std::net::TcpStream;

use annal_model::Labels;
use annal_testkit::remote::{V1_HEADERS, query, request_v1, snappy};
use annal_testkit::{Data, floats, wait_for};
use annal_wire::prompb::{MatcherType, ReadRequest};
use prost::Message;

use crate::{
    READ, WRITE, assert_error, begin_post, metric, series, start, status_of, streamed_read, write_noise,
};

#[test]
fn body_size() {
    let body = snappy(&request_v1(&series("m", [(1, 1.0)])));
    let annal = start(&["--max-body", &body.len().to_string()]);
    annal.post(WRITE, V1_HEADERS, &body).expect_success();
    for len in [body.len() + 1, 20 << 20] {
        assert_error(&annal.post(WRITE, V1_HEADERS, &vec![0; len]), 413, &format!("{} bytes", body.len()));
    }
    assert_eq!(status_of(&begin_post(&annal, WRITE, 1 << 40, &[])), 413);

    let mut unannounced = TcpStream::connect(annal.address()).unwrap();
    let chunk = "x".repeat(0x100);
    write!(
        unannounced,
        "POST {WRITE} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n100\r\n{chunk}"
    )
    .unwrap();
    assert_eq!(status_of(&unannounced), 413);
}

#[test]
fn decompressed_size() {
    let message = request_v1(&series("m", (0..100).map(|time| (time, 1.0)))).encode_to_vec();
    let annal = start(&["--max-decompressed", &message.len().to_string()]);
    let forms = |plain: &[u8]| {
        let snappy = snap::raw::Encoder::new().compress_vec(plain).unwrap();
        [snappy, zstd::bulk::compress(plain, 1).unwrap(), zstd::encode_all(plain, 1).unwrap()]
    };
    for body in forms(&message) {
        annal.post(WRITE, V1_HEADERS, &body).expect_success();
    }
    let peak_before = annal.peak_memory_bytes();
    for body in forms(&vec![0; message.len() + 1]).into_iter().chain(forms(&vec![0; 100 << 20])) {
        assert_error(&annal.post(WRITE, V1_HEADERS, &body), 413, "limit");
    }
    assert!(annal.peak_memory_bytes() < peak_before + (20 << 20));
}

#[test]
fn labels() {
    let annal = start(&["--max-labels", "2", "--max-label-name", "8", "--max-label-value", "10"]);
    let one_sample = |labels| Data::from([(labels, floats([(1, 1.0)]))]);
    let within = one_sample(Labels::from([("__name__", "within"), ("eight___", "ten_______")]));
    annal.write(&within).expect_success();
    for labels in [
        Labels::from([("__name__", "too_many"), ("a", "1"), ("b", "2")]),
        Labels::from([("__name__", "long_name"), ("nine_____", "1")]),
        Labels::from([("__name__", "long_value"), ("a", "eleven_____")]),
    ] {
        assert_error(&annal.write(&one_sample(labels.clone())), 400, labels.metric().unwrap());
        assert_error(&annal.write_v2(&one_sample(labels.clone())), 400, labels.metric().unwrap());
    }
    assert_eq!(annal.read_all(), within);
}

#[test]
fn active_series() {
    let annal = start(&["--max-active-series", "100"]);
    let mut admitted = write_noise(&annal, 100, 1);
    assert_error(&annal.write(&series("one_more", [(1, 1.0)])), 400, "one_more");
    let entry = |name: &str| format!(r#"{{"labels":{{"__name__":"{name}"}},"samples":[{{"t":1,"v":2}}]}}"#);
    let points = format!(r#"{{"series":[{}]}}"#, ["new", "noise_0001", "newer"].map(entry).join(","));
    assert_error(&annal.post("/api/v1/points", &[], points.as_bytes()), 400, "series[0]: the series is new");
    annal.write(&admitted).expect_success();
    admitted.get_mut(&metric("noise_0001")).unwrap().extend(floats([(1000, 2.0)]));
    assert_eq!(annal.read_all(), admitted);
}

#[test]
fn an_explosion_of_series_crowds_out_no_other() {
    let annal = start(&["--memory", "32MiB"]);
    let limit = annal.metric("annal_active_series_limit");
    for round in 0..15 {
        let new = (0..10_000).map(|user| format!("http,user={round}-{user} hits=1 {round}\n"));
        let lines = String::from_iter(new.chain([format!("steady value=1 {round}")]));
        let reply = annal.post("/write?precision=s", &[], lines.as_bytes());
        let is_over = f64::from(round + 1) * 10_000.0 > limit;
        assert_eq!(
            reply.text().contains(&format!("limit of {limit} active series")),
            is_over,
            "{}",
            reply.text()
        );
    }
    assert_eq!(annal.metric(r#"annal_refused_total{reason="active_series_limit"}"#), 150_001.0 - limit);
    let steady = annal.read(query(&[("__name__", MatcherType::Regex, "steady.*")], 0, i64::MAX));
    assert_eq!(Vec::from_iter(steady.values().map(|samples| samples.len())), [15]);
    assert!(annal.peak_memory_bytes() < (32 + 40) << 20, "{}", annal.peak_memory_bytes());
}

/// The binary's own parsers, which no fuzz target can link.
#[test]
fn mangled_parameters_and_headers_are_no_fault_of_the_server() {
    const REQUESTS: [&str; 9] = [
        "PUT objects/root.a.o?time=1.5&attr.n=7&quality=Good&on_conflict=next bytes=0-1",
        "GET objects/root.a.o?asof=2026-01-01T00:00:00Z&where=n>1 bytes=1-2",
        "GET objects/root.a.*?start=0&end=9&format=tar bytes=-1",
        "GET history?path=root.a.o&start=0&end=9&limit=1&after=1&direction=backward&bounds=true&format=csv bytes=0-",
        "GET history?match=m&mode=aggregate&fn=Percentile&percentile=50&start=0&end=9&step=1d&tz=Asia/Tokyo bytes=0-",
        "GET history?match=m&mode=interpolated&times=1,2.5 bytes=0-",
        "GET query_range?query=m&start=0&end=9.5&step=1m&timeout=1s&lookback_delta=5m&limit=1 bytes=0-",
        "GET label/U__a_2e_b/values?match[]=m&start=0&end=9 bytes=0-",
        "POST admin/retention?path=root.a&keep=1y30d&dry_run=true bytes=0-",
    ];
    const PIECES: [&str; 9] =
        ["", "-", "0", "18446744073709551615", "9223372036854775807", "1e308", "NaN", "%ff", "%E7%82%89"];
    let (annal, mut random) = (start(&[]), fastrand::Rng::with_seed(1));
    annal.write(&series("m", [(1000, 1.0), (2000, 2.0)])).expect_success();
    for round in 0..2000 {
        let (method, rest) = REQUESTS[round % REQUESTS.len()].split_once(' ').unwrap();
        let (mut rest, is_sound) = (rest.replace('>', "%3E"), round < REQUESTS.len());
        if !is_sound {
            let start = random.usize(..rest.len());
            rest.replace_range(
                start..rest.len().min(start + random.usize(..3)),
                random.choice(PIECES).unwrap(),
            );
        }
        let (path, range) = rest.split_once(' ').unwrap_or((&rest, ""));
        let body: &[u8] = if method == "PUT" { b"abc" } else { b"" };
        let reply = annal.try_send(method, &format!("/api/v1/{path}"), &[("Range", range)], body);
        let status = reply.unwrap_or_else(|error| panic!("{rest}: {error}")).status;
        assert!(status < if is_sound { 300 } else { 500 }, "{rest}: {status}");
    }
    assert!(!annal.log().contains("panicked"));
}

#[test]
fn size_of_reads() {
    let annal = start(&["--max-sampled-reply", "100KiB"]);
    write_noise(&annal, 10, 10_000);
    let read =
        |queries| annal.post(READ, V1_HEADERS, &snappy(&ReadRequest { queries, ..Default::default() }));
    read(vec![query(&[], 0, 400_000)]).expect_success();
    assert_error(&read(vec![query(&[], 0, i64::MAX)]), 422, "102400 bytes");
    assert_error(&read(vec![query(&[], 0, 400_000); 2]), 422, "102400 bytes");
    assert_error(&read(vec![query(&[], 0, 0); 257]), 413, "256 queries");
    assert!(annal.post(READ, V1_HEADERS, &streamed_read()).expect_success().body.len() > 500_000);
    assert_error(&annal.post(READ, V1_HEADERS, &vec![0; 2 << 20]), 413, "1048576 bytes");
}

#[test]
fn bodies_in_flight_are_bounded_and_a_stalled_one_is_cut_off() {
    let annal = start(&["--memory", "32MiB", "--max-body", "2MiB", "--stall-seconds", "3"]);
    let data = series("m", [(1, 1.0)]);
    let only_announced = begin_post(&annal, WRITE, 2 << 20, &[]);
    annal.write(&data).expect_success();

    let all_but_one_byte = vec![0; (2 << 20) - 1];
    let stalled = begin_post(&annal, WRITE, 2 << 20, &all_but_one_byte);
    wait_for("the body", || {
        (annal.metric("annal_receiving_bytes") == all_but_one_byte.len() as f64).then_some(())
    });
    annal.write(&data).expect_success();
    let too_many = begin_post(&annal, WRITE, 2 << 20, &all_but_one_byte);

    assert_eq!([&only_announced, &stalled, &too_many].map(status_of), [503; 3]);
    annal.write(&data).expect_success();
}

#[test]
fn writes_larger_than_the_memory_for_decoding_take_turns() {
    let annal = start(&["--memory", "64MiB"]);
    let sent = ["a", "b", "c", "d"].map(|name| series(name, (0..200_000).map(|time| (time, 1.0))));
    std::thread::scope(|scope| {
        sent.iter().for_each(|data| drop(scope.spawn(|| annal.write(data).expect_success())));
    });
    assert_eq!(annal.metric("annal_decoding_bytes") + annal.metric("annal_receiving_bytes"), 0.0);
    assert!(annal.read_all() == sent.into_iter().flatten().collect());
}

#[test]
fn a_reader_that_stalls_or_leaves_gives_up_its_turn() {
    let annal = start(&["--max-concurrent-reads", "1", "--stall-seconds", "1"]);
    write_noise(&annal, 20, 20_000);
    let mut request =
        ReadRequest::decode(&*snap::raw::Decoder::new().decompress_vec(&streamed_read()).unwrap()).unwrap();
    request.queries = vec![request.queries[0].clone(); 200];
    let (body, peak_before) = (snappy(&request), annal.peak_memory_bytes());
    let wait_for_failures = |count| {
        let failures = || annal.metric(r#"annal_failed_requests_total{reason="stalled"}"#);
        wait_for("the read to be given up", || (failures() == count).then_some(()));
        annal.read(query(&[], 0, 0));
    };

    let mut stalled = begin_post(&annal, READ, body.len(), &body);
    wait_for_failures(1.0);
    let mut received = Vec::new();
    // The kernel may have given up on it too, and then resets it.
    stalled.read_to_end(&mut received).ok();
    assert!(received.starts_with(b"HTTP/1.1 200") && !received.ends_with(b"\r\n0\r\n\r\n"));

    assert_eq!(status_of(&begin_post(&annal, READ, body.len(), &body)), 200);
    wait_for_failures(2.0);
    // The whole reply would take 500 MB.
    assert!(annal.peak_memory_bytes() < peak_before + (64 << 20));
}
