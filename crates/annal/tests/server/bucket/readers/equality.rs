//! A reader over two writers, against one node that is given the same.

use annal_testkit::{Annal, Minio, Reply, form, wait_for};
use serde_json::{Value, json};

use super::{WARNING, delete, read, reader, sql, unwarned};
use crate::bucket::{NO_CACHE, writer};
use crate::{READ, series, start, streamed_read};

const READS: &[&str] = &[
    "/api/v1/history?path=root.**",
    "/api/v1/history?path=root.plant.**&format=csv&start=300&end=1500&bounds=true",
    "/api/v1/history?path=root.plant.**&format=parquet",
    "/api/v1/history?path=root.**&mode=last",
    "/api/v1/history?path=root.cam.*&where=step%3E20",
    "/api/v1/history?path=root.plant.**&mode=aggregate&fn=Maximum&step=500s&start=0&end=2000",
    "/api/v1/history?path=root.plant.**&mode=interpolated&step=170s&start=0&end=2000",
    "/api/v1/history?path=root.plant.**&mode=plot&pixels=9&start=0&end=2000",
    "/api/v1/objects/root.cam.frame?asof=1000",
    "/api/v1/query_range?query=sum(sum_over_time(load_value[5m]))&start=0&end=2000&step=100",
    "/api/v1/query?query=flow&time=5000",
    "/api/v1/series?match[]=%7B__name__%3D~%22.%2B%22%7D&start=0&end=2000",
    "/api/v1/labels",
    "/api/v1/label/host/values",
    "/api/v1/tree?path=root.plant",
    "/api/v1/search?q=flow",
    "/api/v1/settings",
];
const QUERIES: [&str; 3] = ["SELECT ** FROM root.plant", "SHOW TIMESERIES", "SELECT LAST ** FROM root.plant"];

/// Prometheus's API gives series in no set order.
fn content(reply: &Reply) -> (u16, Result<Value, &[u8]>) {
    let json = serde_json::from_slice::<Value>(&reply.body).ok().map(|mut json| {
        json.as_object_mut().map(|fields| fields.remove("warnings"));
        for pointer in ["/data", "/data/result"] {
            if let Some(Value::Array(list)) = json.pointer_mut(pointer) {
                list.sort_by_key(Value::to_string);
            }
        }
        json
    });
    (reply.status, json.ok_or(&reply.body))
}

/// An outage of the bucket is warned of, but must not change the answer.
#[track_caller]
fn assert_same(reader: &Annal, alone: &Annal, what: &str, ask: impl Fn(&Annal) -> Reply) {
    let is_whole = |reply: &Reply| reply.header(WARNING).is_none_or(|it| it.starts_with("the bucket"));
    let (joined, expected) = (wait_for(what, || Some(ask(reader)).filter(is_whole)), ask(alone));
    assert!(matches!(expected.status, 200 | 404), "{what}: {}", expected.text());
    assert_eq!(content(&joined), content(&expected), "{what}");
}

fn assert_alike(reader: &Annal, alone: &Annal, step: usize) {
    let frames = alone.get("/api/v1/history?path=root.cam.*").json();
    let frames = frames["series"][0]["samples"].as_array().into_iter().flatten();
    // Each is fetched at every fourth step.
    let frames = frames.skip(step % 4).step_by(4);
    for url in READS.iter().copied().chain(frames.map(|it| it["v"]["url"].as_str().unwrap())) {
        assert_same(reader, alone, &format!("{url} at step {step}"), |annal| annal.get(url));
    }
    for query in QUERIES {
        assert_same(reader, alone, &format!("{query} at step {step}"), |annal| sql(annal, "query", query));
    }
    let remote_read = |annal: &Annal| annal.post(READ, &[], &streamed_read());
    assert_same(reader, alone, &format!("remote read at step {step}"), remote_read);
}

/// Each writer has its own times, so that no two writes conflict.
fn change(writers: &[Annal; 2], alone: &Annal, step: usize, random: &mut fastrand::Rng) {
    let (side, pump) = (random.usize(..2), random.u32(..3));
    let times: Vec<_> = (0..random.usize(1..20)).map(|_| 2 * random.i64(0..1000) + side as i64).collect();
    let send = |method, url: &str, body: &[u8]| {
        [&writers[side], alone]
            .iter()
            .for_each(|annal| _ = annal.try_send(method, url, &[], body).unwrap().expect_success());
    };
    let all = [&writers[0], &writers[1], alone];
    match random.u32(..12) {
        0..4 => {
            let samples: Vec<_> = times.iter().map(|time| json!({"t": time, "v": random.f64()})).collect();
            let entry =
                json!({"path": format!("root.plant.p{pump}.flow"), "unit": "l/s", "samples": samples});
            send("POST", "/api/v1/points", json!({"series": [entry]}).to_string().as_bytes());
        }
        4..6 => {
            let lines = times.iter().map(|time| format!("load,host=h{pump} value={step} {time}\n"));
            send("POST", "/write?precision=s", String::from_iter(lines).as_bytes());
        }
        6..8 => {
            let url =
                format!("/api/v1/objects/root.cam.frame?time={}&overwrite=true&attr.step={step}", times[0]);
            send("PUT", &url, &vec![step as u8; random.usize(1..300_000)]);
        }
        8 => {
            let url = format!("/api/v1/history?path=root.**&start={}&end={}", times[0], times[0] + 200);
            all.iter().for_each(|annal| delete(annal, &url));
        }
        9 => all.iter().for_each(|annal| delete(annal, &format!("/api/v1/tree?path=root.plant.p{pump}.**"))),
        10 => {
            let fields =
                form(&[("from", &format!("root.plant.p{pump}")), ("to", &format!("root.plant.old{step}"))]);
            // It is a 404 where there is no such point.
            all.iter().for_each(|annal| _ = annal.post(&format!("/api/v1/rename?{fields}"), &[], b""));
        }
        _ => {
            let fields = [("path", "root.plant.**"), ("description", &format!("step {step}"))];
            all.iter().for_each(|annal| _ = annal.post_form("/api/v1/settings", &fields).expect_success());
        }
    }
}

/// `ANNAL_SEED` chooses another history.
#[test]
fn two_writers_and_a_reader_equal_one_node_through_kills_and_outages() {
    let seed = std::env::var("ANNAL_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut minio, mut random) = (Minio::start(), fastrand::Rng::with_seed(seed));
    let mut writers = ["a", "b"].map(|name| writer(&minio, name, &[]));
    let (alone, mut reader) = (start(&[]), reader(&minio, &[]));
    for annal in [&writers[0], &writers[1], &alone] {
        // A label gets its position only while the bucket is up.
        annal.post("/write?precision=s", &[], b"load,host=h0 value=0 1999").expect_success();
    }
    for step in 0..16 {
        (0..6).for_each(|part| change(&writers, &alone, 6 * step + part, &mut random));
        let side = &mut writers[random.usize(..2)];
        match step {
            1 | 2 | 6 | 12 => side.flush(),
            3 | 14 => side.compact(),
            4 | 13 => (side.kill(), side.restart()).1,
            5 => (side.stop(), side.restart()).1,
            7 => (reader.kill(), reader.restart()).1,
            8 => minio.kill(),
            11 => (minio.restart(), unwarned(|| reader.get("/api/v1/labels"))).0,
            _ => {}
        }
        assert_alike(&reader, &alone, step);
    }
    writers.iter_mut().for_each(|writer| writer.stop());
    assert_alike(&reader, &alone, usize::MAX);
    assert_eq!(reader.metric("annal_damage_found_total"), 0.0);
}

#[test]
fn each_write_is_read_at_once_while_files_are_replaced() {
    let minio = Minio::start();
    let (a, reader) = (writer(&minio, "a", &["--s3-grace-seconds=0", NO_CACHE]), reader(&minio, &[NO_CACHE]));
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| {
            for count in 1..=150 {
                let line = format!("m,host=h{} value=1 {count}", count / 3);
                a.post("/write?precision=s", &[], line.as_bytes()).expect_success();
                let counted =
                    read(&reader, "/api/v1/query?query=sum(count_over_time(m_value[1h]))&time=1000");
                assert_eq!(counted["data"]["result"][0]["value"][1], count.to_string());
            }
        });
        while !writing.is_finished() {
            a.flush();
            a.compact();
        }
    });
}

#[test]
fn long_series_and_large_catalogs_read_as_on_one_node() {
    let minio = Minio::start();
    let ([a, b], alone) = (["a", "b"].map(|name| writer(&minio, name, &[])), start(&[]));
    let reader = reader(&minio, &[]);
    // It moves from one writer to the other and back, and for a while is written to both.
    for (side, seconds) in [(&a, 0..100_000), (&b, 90_000..200_000), (&a, 200_000..220_000)] {
        let data = series("m", seconds.map(|second| (second * 1000, (second * 7919 % 1000) as f64)));
        [side, &alone].iter().for_each(|annal| _ = annal.write(&data).expect_success());
    }
    for (side, hosts) in [(&a, 0..3000), (&b, 2000..5000)] {
        let lines = String::from_iter(
            hosts.map(|host| format!("up,host=h{host},k{}=x value=1 {host}\n", host / 1000)),
        );
        [side, &alone]
            .iter()
            .for_each(|annal| _ = annal.post("/write?precision=s", &[], lines.as_bytes()).expect_success());
    }
    [&a, &b, &alone]
        .iter()
        .for_each(|annal| delete(annal, "/api/v1/history?match=up_value&start=1000&end=2500"));
    for state in ["in the heads", "in segments"] {
        for url in [
            "/api/v1/history?match=m&start=85000&end=205000&format=csv",
            "/api/v1/history?match=m&mode=aggregate&fn=Count&step=9h&start=0&end=230000",
            "/api/v1/history?match=m&mode=aggregate&fn=Average&step=9h&start=0&end=230000",
            "/api/v1/history?match=m&mode=last&end=150000",
            "/api/v1/query_range?query=count_over_time(m[10h])&start=0&end=230000&step=36000",
            "/api/v1/query?query=count(last_over_time(up_value[1d]))&time=5000",
            "/api/v1/labels",
            "/api/v1/labels?start=2600&end=3500",
            "/api/v1/label/host/values",
        ] {
            assert!(!alone.get(url).text().contains("[]"), "{url} finds nothing");
            assert_same(&reader, &alone, &format!("{url} {state}"), |annal| annal.get(url));
        }
        [&a, &b, &alone].into_iter().for_each(Annal::flush);
    }
}
