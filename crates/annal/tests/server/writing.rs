//! What is written comes back exactly, and what is refused is named.

use annal_model::{Labels, STALE_MARKER_BITS};
use annal_testkit::remote::{V1_HEADERS, V2_HEADERS, decode_sampled, query, request_v1, request_v2, snappy};
use annal_testkit::{Data, Reply, floats};
use annal_wire::prompb::{MatcherType, ReadRequest};
use prost::Message;

use crate::{READ, WRITE, assert_error, metric, series, start};

fn written(reply: &Reply) -> [&str; 3] {
    ["Samples", "Histograms", "Exemplars"]
        .map(|kind| reply.header(&format!("X-Prometheus-Remote-Write-{kind}-Written")).unwrap())
}

#[test]
fn every_bit_and_time_comes_back_in_every_state() {
    let each_second = |values: &[f64]| floats((1..).map(|second| second * 1000).zip(values.iter().copied()));
    let nans = [0x7ff8_0000_0000_0001, STALE_MARKER_BITS, 0xfff8_dead_beef_0001].map(f64::from_bits);
    let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let sent = Data::from([
        (metric("mixed"), each_second(&[3.0, -7.0, 1.8e19, 0.25])),
        (metric("extreme"), each_second(&[5e-324, 0.300_000_000_000_000_04, -0.0, f64::MAX])),
        (metric("nans"), each_second(&nans)),
        (metric("early"), floats([(-86_400_000, 1.0), (-1000, 2.0), (0, 3.0)])),
        (metric("a"), floats([(now_ms, 2.0)])),
        (Labels::from([("__name__", "kiln.temp"), ("line.id", "炉1\n\"")]), floats([(now_ms, 3.0)])),
    ]);
    let in_2099 = series("a", [(4_070_908_800_000, 1.0)]);
    let mut expected = sent.clone();
    expected.get_mut(&metric("a")).unwrap().extend(in_2099[&metric("a")].clone());

    for use_v2 in [false, true] {
        let mut annal = start(&[]);
        annal.write(&in_2099).expect_success();
        let reply = if use_v2 { annal.write_v2(&sent) } else { annal.write(&sent) };
        assert_eq!((reply.status, written(&reply)), (204, ["16", "0", "0"]));
        annal.in_every_state(|annal, state| {
            assert_eq!(annal.read_all(), expected, "{state}");
            let last_day_of_1969 = query(&[("__name__", MatcherType::Equal, "early")], -86_400_000, -1);
            assert_eq!(annal.read(last_day_of_1969), series("early", [(-86_400_000, 1.0), (-1000, 2.0)]));
        });
    }
}

#[test]
fn the_last_write_wins_in_every_state() {
    let mut annal = start(&[]);
    let at_100 = |name, value| series(name, [(100_000, value)]);
    annal.write(&at_100("flush_between", 9.0)).expect_success();
    annal.flush();
    annal.write(&at_100("flush_between", 4.0)).expect_success();
    annal.write(&at_100("two_requests", 9.0)).expect_success();
    annal.write(&at_100("two_requests", 4.0)).expect_success();
    let mut request = request_v1(&at_100("one_request", 9.0));
    request.merge(&*request_v1(&at_100("one_request", 4.0)).encode_to_vec()).unwrap();
    annal.post(WRITE, V1_HEADERS, &snappy(&request)).expect_success();

    let expected: Data = ["flush_between", "two_requests", "one_request"]
        .into_iter()
        .flat_map(|name| at_100(name, 4.0))
        .collect();
    annal.in_every_state(|annal, state| assert_eq!(annal.read_all(), expected, "{state}"));
}

#[test]
fn a_new_series_is_readable_on_the_reply() {
    let annal = start(&[]);
    let write_and_read = |writer| {
        for index in 0..250 {
            let name = format!("new_{writer}_{index}");
            let sent = series(&name, [(index, 1.0)]);
            annal.write(&sent).expect_success();
            assert_eq!(annal.read(query(&[("__name__", MatcherType::Equal, &name)], 0, index)), sent);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|writer| drop(scope.spawn(move || write_and_read(writer)))));
}

#[test]
fn each_query_of_a_read_gets_the_series_that_match_it() {
    let annal = start(&[]);
    let with_z = |z| (Labels::from([("__name__", "m"), ("z", z)]), floats([(1000, 1.0)]));
    annal.write(&["", "a", "ab"].map(with_z).into()).expect_success();
    let cases: [(_, _, &[&str]); 7] = [
        (MatcherType::Regex, "a|", &["", "a"]),
        (MatcherType::NotRegex, "|a", &["ab"]),
        (MatcherType::Equal, "none", &[]),
        (MatcherType::Regex, ".+|^$", &["", "a", "ab"]),
        (MatcherType::Equal, "", &[""]),
        (MatcherType::NotEqual, "a", &["", "ab"]),
        (MatcherType::Regex, "a|b", &["a"]),
    ];
    let queries = cases.map(|(matcher, value, _)| query(&[("z", matcher, value)], 1000, 1000)).into();
    let reply =
        annal.post(READ, V1_HEADERS, &snappy(&ReadRequest { queries, accepted_response_types: vec![7, 0] }));
    let expected = cases.map(|(_, _, matching)| matching.iter().copied().map(with_z).collect::<Data>());
    assert_eq!(decode_sampled(&reply.expect_success().body), expected);
}

#[test]
fn the_valid_part_of_a_request_is_stored_and_the_rest_is_named() {
    let annal = start(&[]);
    let good = series("good", [(1, 1.0), (2, 2.0)]);
    let mut sent = good.clone();
    sent.extend(series("beyond_2262", [(i64::MAX, 1.0)]));
    let reply = annal.write_v2(&sent);
    assert_error(&reply, 400, "beyond_2262");
    assert_eq!(written(&reply), ["2", "0", "0"]);

    let mut request = request_v1(&good);
    request.timeseries[0].labels.extend([("twice", "1").into(), ("twice", "2").into()]);
    assert_error(&annal.post(WRITE, V1_HEADERS, &snappy(&request)), 400, "twice");
    assert_eq!(annal.read_all(), good);
    assert_eq!(annal.metric("annal_refused_total"), 3.0);
    assert_eq!(annal.metric(r#"annal_failed_requests_total{reason="partly_refused"}"#), 2.0);
}

#[test]
fn headers_choose_the_version_and_bytes_choose_the_codec() {
    let annal = start(&[]);
    let data = series("m", [(1, 1.0)]);
    let (v1, v2) = (snappy(&request_v1(&data)), snappy(&request_v2(&data)));
    let zstd = zstd::bulk::compress(&request_v1(&data).encode_to_vec(), 1).unwrap();
    let (encoding, media) = ("Content-Encoding", "Content-Type");
    for (headers, body) in [
        (&[][..], &v1),
        (&[(media, "application/x-protobuf;proto=prometheus.WriteRequest")], &v1),
        (&[(media, r#"Application/X-Protobuf; proto="io.prometheus.write.v2.Request""#)], &v2),
        (&[(encoding, "zstd")], &zstd),
        (&[(encoding, "zstd")], &v1),
        (&[(encoding, "snappy")], &zstd),
    ] {
        assert_eq!(
            written(&annal.post(WRITE, headers, body).expect_success()),
            ["1", "0", "0"],
            "{headers:?}"
        );
    }
    for (name, value) in
        [(encoding, "gzip"), (media, "application/json"), (media, "application/x-protobuf;proto=v3")]
    {
        let reply = annal.post(WRITE, &[(name, value)], &v1);
        assert_error(&reply, 415, value);
        assert_eq!(written(&reply), ["0"; 3]);
    }
    let probe = annal.post("/api/v1/write?get_vm_proto_version=1", &[], &[]);
    assert_eq!((probe.status, &*probe.text()), (200, "1"));
}

#[test]
fn malformed_requests_get_a_400_and_store_nothing() {
    let annal = start(&[]);
    let compress = |message: &[u8]| snap::raw::Encoder::new().compress_vec(message).unwrap();
    for (path, headers) in [(WRITE, V1_HEADERS), (WRITE, V2_HEADERS), (READ, V1_HEADERS)] {
        assert_error(&annal.post(path, headers, b""), 400, "snappy");
        assert_error(&annal.post(path, headers, b"plain text"), 400, "snappy");
        assert_error(&annal.post(path, headers, &compress(&[0x0a, 0x7f, 1])), 400, "remote");
    }
    let read = |query, accepted_response_types| {
        annal.post(READ, V1_HEADERS, &snappy(&ReadRequest { queries: vec![query], accepted_response_types }))
    };
    assert_error(&read(query(&[("z", MatcherType::Regex, "a(")], 0, 1), vec![1]), 400, "a(");
    assert_error(&read(query(&[], 0, 1), vec![9]), 400, "accepts neither");
    assert_error(&annal.get(WRITE), 405, "GET");
    assert_error(&annal.get("/api/v1/nothing"), 404, "no such route");
    assert_eq!(annal.read_all(), Data::new());
}

#[test]
fn mangled_messages_never_fail_the_server() {
    let annal = start(&[]);
    let data = Data::from([(Labels::from([("__name__", "m"), ("a", "b")]), floats([(1, 1.0), (2, 2.0)]))]);
    let queries = vec![query(&[("a", MatcherType::Regex, "b|c*")], 0, 9)];
    let mut random = fastrand::Rng::with_seed(3);
    for (path, headers, message) in [
        (WRITE, V1_HEADERS, request_v1(&data).encode_to_vec()),
        (WRITE, V2_HEADERS, request_v2(&data).encode_to_vec()),
        (READ, V1_HEADERS, ReadRequest { queries, accepted_response_types: vec![1] }.encode_to_vec()),
    ] {
        for _ in 0..200 {
            let mut mangled = message.clone();
            (0..random.usize(1..4)).for_each(|_| mangled[random.usize(..message.len())] = random.u8(..));
            let reply = annal.post(path, headers, &snap::raw::Encoder::new().compress_vec(&mangled).unwrap());
            assert!(matches!(reply.status, 200 | 204 | 400), "{mangled:x?}: {}", reply.text());
        }
    }
    annal.compact();
}
