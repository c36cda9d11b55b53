//! Every way in, and the guard on an object's time.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::Command;
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::*;
use crate::{assert_error, metric, start, status_of};

#[test]
fn objects_of_every_size_come_back_in_every_state() {
    let mut annal = start(&[]);
    let frames = put_frames(&annal, &SIZES);
    let tags: Vec<_> = (0..SIZES.len())
        .map(|second| get(&annal, &format!("time={second}")).headers["etag"].clone())
        .collect();
    annal.in_every_state(|annal, state| {
        let listed = history(annal, &[]);
        assert_eq!(listed.len(), frames.len(), "{state}");
        for (second, frame) in frames.iter().enumerate() {
            let url = format!("{CAMERA}?time=1970-01-01T00:00:0{second}Z");
            let attrs = json!({"number": second});
            let described =
                json!({"size": frame.len(), "content_type": "image/jpeg", "attrs": attrs, "url": url});
            assert_eq!(listed[second]["v"], described, "{state}");
            let reply = annal.get(&url).expect_success();
            assert!(reply.body == *frame && reply.headers["etag"] == tags[second], "{state}: frame {second}");
        }
    });
}

#[test]
fn attributes_are_typed_by_their_spelling() {
    let mut annal = start(&[]);
    let query =
        "time=1&attr.speed=87&attr.gap=1.5&attr.zip=0123&attr.lot=12E3&attr.Note=a%22%0Ab&quality=Uncertain";
    let headers = "X-Annal-Attr-Plate: 京A 100%\r\nx-annal-attr-lit: true\r\nContent-Length: 0\r\n";
    assert_eq!(status_of(&begin(&annal, "PUT", query, headers)), 201);
    let attrs = json!({
        "speed": 87, "gap": 1.5, "zip": "0123", "lot": "12E3", "Note": "a\"\nb", "plate": "京A 100%", "lit": true
    });
    annal.in_every_state(|annal, state| {
        let (sample, reply) = (&history(annal, &[])[0], get(annal, "time=1"));
        assert_eq!((&sample["v"]["attrs"], &sample["q"]), (&attrs, &json!("Uncertain")), "{state}");
        assert_eq!(reply.header("x-annal-attrs").unwrap().parse::<Value>().unwrap(), attrs);
        assert_eq!(reply.header("x-annal-quality"), Some("Uncertain"));
        assert_eq!(reply.header("content-type"), Some("application/octet-stream"));
    });
}

#[test]
fn other_bytes_never_replace_an_object_by_accident() {
    for size_bytes in [100, 200_000] {
        let (mut annal, [first, second]) = (start(&[]), [1, 2].map(|seed| noise(seed, size_bytes)));
        assert_eq!(put(&annal, "time=5", &first).status, 201);
        assert_eq!(
            put(&annal, "time=5&on_conflict=next", &second).json()["t"],
            "1970-01-01T00:00:05.000000001Z"
        );
        annal.in_every_state(|annal, state| {
            assert_error(&put(annal, "time=5", &second), 409, "overwrite=true");
            assert_eq!(put(annal, "time=5", &first).status, 200, "{state}");
            assert_eq!(put(annal, "time=5&on_conflict=next", &second).status, 200, "{state}");
            assert_eq!(history(annal, &[]).len(), 2, "{state}");
            assert_frame(annal, "time=5", &first);
        });
        put(&annal, "time=5&overwrite=true", &second).expect_success();
        annal.in_every_state(|annal, _| assert_frame(annal, "time=5", &second));
    }
}

#[test]
fn racing_uploads_have_one_winner_or_a_time_each() {
    let annal = start(&[]);
    let race = |query: &str| -> Vec<_> {
        let annal = &annal;
        thread::scope(|scope| {
            let racers: Vec<_> =
                (0..8).map(|seed| scope.spawn(move || put(annal, query, &noise(seed, 150_000)))).collect();
            racers.into_iter().map(|racer| racer.join().unwrap()).collect()
        })
    };
    let statuses: Vec<_> = race("time=1").iter().map(|reply| reply.status).collect();
    assert_eq!(statuses.iter().filter(|&&status| status == 409).count(), 7);
    assert_frame(
        &annal,
        "time=1",
        &noise(statuses.iter().position(|&status| status == 201).unwrap(), 150_000),
    );
    for query in ["time=2&on_conflict=next", ""] {
        let urls: Vec<_> =
            race(query).iter().map(|reply| reply.header("location").unwrap().to_owned()).collect();
        assert_eq!(urls.iter().collect::<BTreeSet<_>>().len(), 8);
        assert!(urls.iter().enumerate().all(|(seed, url)| annal.get(url).body == noise(seed, 150_000)));
    }
}

#[test]
fn a_chunked_body_may_wait_for_leave_to_continue() {
    let (annal, frame) = (start(&["--max-object", "3MB"]), noise(1, 2_500_000));
    let mut stream = begin(&annal, "PUT", "time=1", "Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n");
    let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "HTTP/1.1 100 Continue");
    for chunk in frame.chunks(70_001).chain([&[][..]]) {
        stream.write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat()).unwrap();
    }
    assert_eq!(lines.nth(1).unwrap(), "HTTP/1.1 201 Created");
    assert_frame(&annal, "time=1", &frame);
    assert_eq!(
        status_of(&begin(&annal, "PUT", "time=2", "Content-Length: 3000001\r\nExpect: 100-continue\r\n")),
        413
    );
}

#[test]
fn any_series_takes_objects_by_its_path() {
    let annal = start(&[]);
    annal.write(&[(metric("door"), annal_testkit::floats([(1000, 1.0)]))].into()).expect_success();
    let labelled = annal.get("/api/v1/history?match=door").json()["series"][0]["path"].take();
    for path in [labelled.as_str().unwrap(), "root.选煤.`a/../b?c #%+`.`I2.5`"] {
        let encoded = percent_encoding::utf8_percent_encode(path, percent_encoding::NON_ALPHANUMERIC);
        let receipt =
            annal.try_send("PUT", &format!("/api/v1/objects/{encoded}?time=2"), &[], b"scan").unwrap();
        let receipt = receipt.expect_success().json();
        assert_eq!(receipt["path"], path);
        assert_eq!(annal.get(receipt["url"].as_str().unwrap()).body, b"scan");
    }
    let samples = annal.get("/api/v1/history?match=door").json()["series"][0]["samples"].take();
    assert_eq!((&samples[0]["v"].as_f64(), &samples[1]["v"]["size"]), (&Some(1.0), &json!(4)));
}

#[test]
fn a_wrong_upload_is_refused_with_its_cause() {
    let annal = start(&[]);
    let many: String = (0..129).map(|number| format!("attr.a{number}=1&")).collect();
    for (query, mentions) in [
        ("tmie=1", "tmie"),
        ("time=yesterday", "time"),
        ("time=", "time"),
        ("time=1&time=2", "twice"),
        ("quality=Fine", "quality"),
        ("overwrite=yes", "true or false"),
        ("overwrite=true&on_conflict=next", "only once"),
        ("attr.a=1&attr.a=2", "twice"),
        ("attr.=1", "name"),
        ("attr.a=%FF", "UTF-8"),
        (&many, "128 attributes"),
        (&format!("attr.a={}", "x".repeat(17_000)), "16384 bytes"),
    ] {
        assert_error(&put(&annal, query, &noise(1, 300_000)), 400, mentions);
    }
    for (header, status, mentions) in [
        (("Content-Type", "jpeg"), 400, "content type"),
        (("Content-Encoding", "gzip"), 415, "as it is sent"),
        (("Content-Range", "bytes 0-0/2"), 400, "content-range"),
        (("X-Annal-Tmie", "1"), 400, "tmie"),
    ] {
        assert_error(&send(&annal, "PUT", "time=1", &[header], b"x"), status, mentions);
    }
    assert_eq!(annal.try_send("PUT", "/api/v1/objects/root.road.*?time=1", &[], b"x").unwrap().status, 400);
    assert_error(&annal.post(CAMERA, &[], b"x"), 415, "use PUT");
    assert_eq!(annal.metric("annal_series"), 0.0);
}

#[test]
fn parts_are_stored_all_or_not_at_all() {
    let (mut annal, frames) = (start(&[]), [noise(1, 2_500_000), noise(2, 10), noise(3, 200_000)]);
    let parts = [
        ("file", "Content-Type: image/png\r\nX-Annal-Time: 1\r\nX-Annal-Attr-Lane: 2\r\n", &frames[0][..]),
        ("?time=2&attr.plate=AB123", "", &frames[1]),
        ("root.road.`cam?2`.frame?time=3", "", &frames[2]),
    ];
    let url = format!("{CAMERA}?attr.lane=1");
    let with = |last| post_parts(&annal, &url, &multipart(&[&parts[..], &[last]].concat()));
    assert_error(&with(("?time=never", "", b"")), 400, "part 4");
    assert_error(&with(("?time=2", "", b"other bytes")), 409, SERIES);
    let whole = multipart(&parts);
    assert_error(&post_parts(&annal, &url, &whole[..whole.len() - 100]), 400, "multipart");
    assert_error(&post_parts(&annal, "/api/v1/objects", &whole), 400, "part 1");
    assert_error(&post_parts(&annal, &url, &noise(4, 5_000_000)), 400, "no part begins");
    assert!(history(&annal, &[]).is_empty());

    let receipts = post_parts(&annal, &url, &whole).expect_success().json();
    annal.in_every_state(|annal, state| {
        for (place, frame) in frames.iter().enumerate() {
            assert!(annal.get(receipts["objects"][place]["url"].as_str().unwrap()).body == *frame, "{state}");
        }
        let listed = history(annal, &[]);
        assert_eq!(
            (&listed[0]["v"]["content_type"], &listed[0]["v"]["attrs"]),
            (&json!("image/png"), &json!({"lane": 2}))
        );
        assert_eq!(listed[1]["v"]["attrs"], json!({"lane": 1, "plate": "AB123"}));
    });
}

#[test]
fn curl_uploads_files_raw_and_as_a_form() {
    let (annal, folder, frame) = (start(&[]), tempfile::tempdir().unwrap(), noise(1, 1_500_000));
    std::fs::write(folder.path().join("a.jpg"), &frame).unwrap();
    let url = format!("{}{CAMERA}", annal.url());
    for arguments in [
        &["-T", "a.jpg", &format!("{url}?time=1")][..],
        &["-F", r#"file=@a.jpg;headers="X-Annal-Time: 2""#, "-F", "file=@a.jpg", "-F", "file=@a.jpg", &url],
    ] {
        let mut curl = Command::new("curl");
        let output =
            curl.args(["-fsS", "--noproxy", "*"]).args(arguments).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    let listed = history(&annal, &[]);
    assert_eq!(listed.len(), 4);
    assert!(listed.iter().all(|sample| annal.get(sample["v"]["url"].as_str().unwrap()).body == frame));
}

#[test]
fn points_take_objects_with_plain_samples_all_or_nothing() {
    let (mut annal, frames) = (start(&[]), [noise(1, 300_000), noise(2, 10), noise(3, 10)]);
    let post = |annal: &Annal, query: &str, speed: f64, frames: &[Vec<u8>]| {
        let object = |(second, bytes): (usize, _)| {
            let attrs = json!({"plate": "123", "gap": 0.30000000000000004, "lane": 2});
            json!({"t": second, "v": {"data": BASE64_STANDARD.encode(bytes), "content_type": "image/jpeg", "attrs": attrs}})
        };
        let series = json!({"series": [
            {"path": "root.road.cam1.speed", "samples": [{"t": 0, "v": speed}]},
            {"path": SERIES, "samples": frames.iter().enumerate().map(object).collect::<Vec<_>>()},
        ]});
        let headers = [("Content-Type", "application/json")];
        annal.post(&format!("/api/v1/points?{query}"), &headers, series.to_string().as_bytes())
    };
    let speed = |annal: &Annal| {
        annal.get("/api/v1/history?path=root.road.cam1.speed").json()["series"][0]["samples"][0]["v"].as_f64()
    };
    post(&annal, "", 87.5, &frames[..2]).expect_success();
    assert_error(&post(&annal, "", 1.5, &frames[2..]), 409, SERIES);
    let broken = json!({"series": [
        {"path": "root.road.cam1.speed", "samples": [{"t": 0, "v": 2.5}]},
        {"path": SERIES, "samples": [{"t": 9, "v": {"data": "not base64"}}]},
    ]});
    let reply =
        annal.post("/api/v1/points", &[("Content-Type", "application/json")], broken.to_string().as_bytes());
    assert_error(&reply, 400, "base64");
    annal.in_every_state(|annal, state| {
        assert_eq!(speed(annal), Some(87.5), "{state}");
        assert_frame(annal, "time=0", &frames[0]);
        assert_frame(annal, "time=1", &frames[1]);
        let attrs = r#"{"gap":0.30000000000000004,"lane":2,"plate":"123"}"#;
        assert_eq!(get(annal, "time=1").header("x-annal-attrs"), Some(attrs));
    });
    post(&annal, "overwrite=true", 1.5, &frames[2..]).expect_success();
    assert_eq!(speed(&annal), Some(1.5));
    assert_frame(&annal, "time=0", &frames[2]);
}

#[test]
fn a_whole_attribute_keeps_every_digit() {
    let annal = start(&[]);
    let attrs =
        r#"{"a": 9223372036854775807, "b": 9223372036854775808, "c": -89490200001234567891, "d": 1e20}"#;
    let sample = format!(r#"{{"t": 1, "v": {{"data": "", "attrs": {attrs}}}}}"#);
    let body = format!(r#"{{"series": [{{"path": "{SERIES}", "samples": [{sample}]}}]}}"#);
    annal.post("/api/v1/points", &[], body.as_bytes()).expect_success();
    let expected =
        json!({"a": i64::MAX, "b": "9223372036854775808", "c": "-89490200001234567891", "d": 1e20});
    assert_eq!(history(&annal, &[("where", "c=-89490200001234567891")])[0]["v"]["attrs"], expected);
    assert!(history(&annal, &[("where", "c=-89490200001234567892")]).is_empty());
}
