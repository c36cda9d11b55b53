//! What a reader fetches, and what its writers keep for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use annal_testkit::{Minio, wait_for};

use super::{delete, read, reader, unwarned};
use crate::bucket::{NO_CACHE, data_files, data_keys, writer};
use crate::keeping::{frames, put_frame};
use crate::{series, write_noise};

#[test]
fn a_cold_read_of_a_points_day_takes_at_most_four_requests() {
    let (minio, mut random) = (Minio::start(), fastrand::Rng::with_seed(1));
    let mut a = writer(&minio, "a", &[]);
    for point in 0..8 {
        let day = (0..86_400).map(|second| (second * 1000 + random.i64(..).rem_euclid(9), random.f64()));
        a.write(&series(&format!("p{point}"), day)).expect_success();
    }
    write_noise(&a, 2000, 20);
    a.compact();
    a.stop();
    let cold = reader(&minio, &[]);
    let requests = || {
        let before = cold.metric("annal_s3_read_requests_total");
        let reply = read(&cold, "/api/v1/history?match=p3&start=0&end=86400");
        assert_eq!(reply["series"][0]["samples"].as_array().unwrap().len(), 86_400);
        cold.metric("annal_s3_read_requests_total") - before
    };
    let (first, second) = (requests(), requests());
    assert!((1.0..=4.0).contains(&first) && second == 0.0, "{first} and {second}");
    assert!(cold.metric("annal_s3_cache_bytes") < 2e6);
}

#[test]
fn a_file_stays_for_as_long_as_a_read_needs_it() {
    const SCAN: &str = "/api/v1/objects/root.scan?time=1";
    let minio = Minio::start();
    let a = writer(&minio, "a", &[NO_CACHE, "--s3-grace-seconds=0"]);
    let reader = reader(&minio, &[NO_CACHE, "--stall-seconds=600"]);
    // More than the sockets hold.
    let mut scan = vec![0; 32 << 20];
    fastrand::Rng::with_seed(1).fill(&mut scan);
    a.try_send("PUT", SCAN, &[], &scan).unwrap().expect_success();
    a.flush();
    let pack = data_keys(&minio, "a").remove(0);
    read(&reader, "/api/v1/labels");
    let mut stream = TcpStream::connect(reader.address()).unwrap();
    write!(stream, "GET {SCAN} HTTP/1.0\r\n\r\n").unwrap();
    let mut reply = BufReader::new(stream);
    reply.by_ref().lines().find(|line| line.as_ref().unwrap().is_empty());

    delete(&a, "/api/v1/history?path=root.scan&start=0&end=9");
    let segment = data_keys(&minio, "a").remove(1);
    a.compact();
    assert_eq!(unwarned(|| reader.get(SCAN)).status, 404);
    wait_for("a sweep", || (!data_keys(&minio, "a").contains(&segment)).then_some(()));
    assert!(data_keys(&minio, "a").contains(&pack));
    let mut body = Vec::new();
    reply.read_to_end(&mut body).unwrap();
    assert!(body == scan);
    wait_for("the pack to go", || (!data_keys(&minio, "a").contains(&pack)).then_some(()));
}

#[test]
fn an_erase_reaches_the_readers_cache() {
    let minio = Minio::start();
    let (a, reader) = (writer(&minio, "a", &[]), reader(&minio, &[]));
    put_frame(&a, 3);
    a.flush();
    read(&reader, "/api/v1/labels");
    assert!(frames(&reader) == [3] && reader.metric("annal_s3_cache_bytes") > 2e6);
    let erase = [("where", "second=3"), ("path", "root.cam.frame"), ("start", "0"), ("end", "9")];
    wait_for("the erase", || (a.post_form("/api/v1/admin/erase", &erase).status == 200).then_some(()));
    assert!(reader.metric("annal_s3_cache_bytes") < 1e6 && frames(&reader).is_empty());
    assert_eq!(data_keys(&minio, "a"), data_files(&a));
}
