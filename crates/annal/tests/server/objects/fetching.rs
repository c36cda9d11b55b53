//! Every way out: by time, by range, on conditions, and as a tar.

use std::fs;
use std::process::Command;

use super::*;
use crate::{assert_error, files_under, start};

#[test]
fn the_newest_object_at_or_before_a_time_is_found() {
    let mut annal = start(&[]);
    for (second, colour) in [(-5_i64, "red"), (10, "blue"), (20, "red"), (5_000_000_000, "red")] {
        put(&annal, &format!("time={second}&attr.colour={colour}"), second.to_string().as_bytes())
            .expect_success();
    }
    let number = format!(r#"{{"series": [{{"path": "{SERIES}", "samples": [{{"t": 15, "v": 1}}]}}]}}"#);
    annal.post("/api/v1/points", &[("Content-Type", "application/json")], number.as_bytes()).expect_success();
    annal.in_every_state(|annal, _| {
        for (query, expected) in
            [("", "20"), ("asof=20", "20"), ("asof=19.999999999", "10"), ("asof=19&where=colour=red", "-5")]
        {
            assert_frame(annal, query, expected.as_bytes());
        }
        assert_eq!(get(annal, "asof=12").header("x-annal-time"), Some("1970-01-01T00:00:10Z"));
        for query in ["time=15", "time=10.000000001", "asof=-6", "time=10&where=colour=red"] {
            assert_error(&get(annal, query), 404, SERIES);
        }
    });
    assert_error(&annal.get("/api/v1/objects/root.no.such"), 404, "root.no.such");
    for (query, mentions) in
        [("time=1&asof=1", "not both"), ("at=1", "at"), ("time=", "time"), ("time=1&end=2", "time")]
    {
        assert_error(&get(&annal, query), 400, mentions);
    }
}

#[test]
fn ranges_give_their_bytes() {
    let mut annal = start(&[]);
    let (frames, mut random) = (put_frames(&annal, &[5000, 3_500_001, 0]), fastrand::Rng::with_seed(1));
    annal.in_every_state(|annal, state| {
        for (second, frame) in frames[..2].iter().enumerate() {
            let ask = |range: &str| send(annal, "GET", &format!("time={second}"), &[("Range", range)], &[]);
            let (size, from) = (frame.len(), random.usize(..frame.len()));
            let to = random.usize(from..size);
            for (range, expected) in [
                (format!("{from}-{to}"), from..to + 1),
                (format!("{from}-"), from..size),
                ("0-0".into(), 0..1),
                ("-7".into(), size - 7..size),
                ("-99999999".into(), 0..size),
                ("9-99999999999999999999999".into(), 9..size),
            ] {
                let reply = ask(&format!("bytes={range}"));
                let sent = format!("bytes {}-{}/{size}", expected.start, expected.end - 1);
                assert_eq!((reply.status, reply.header("content-range")), (206, Some(&*sent)), "{state}");
                assert!(reply.body == frame[expected], "{state}: {range}");
            }
            for outside in [&format!("bytes={size}-"), "bytes=-0"] {
                assert_error(&ask(outside), 416, "bytes");
                assert_eq!(ask(outside).header("content-range"), Some(&*format!("bytes */{size}")));
            }
            for ignored in ["bytes=0-1,5-6", "bytes=5-1", "lines=1-2"] {
                assert!(ask(ignored).body == *frame, "{ignored}");
            }
        }
    });
    assert_eq!(send(&annal, "GET", "time=2", &[("Range", "bytes=0-")], &[]).status, 416);
}

#[test]
fn validators_follow_the_bytes() {
    let annal = start(&[]);
    put_frames(&annal, &[200_000]);
    let head = send(&annal, "HEAD", "time=0", &[("Range", "bytes=0-1")], &[]);
    assert_eq!((head.status, head.header("content-length")), (200, Some("200000")));
    let tag = head.header("etag").unwrap();
    let (weak, listed, range) = (format!("W/{tag}"), format!("\"other\", {tag}"), ("Range", "bytes=0-1"));
    for (headers, status) in [
        (&[("If-None-Match", &*listed)][..], 304),
        (&[("If-None-Match", &weak), range], 304),
        (&[("If-None-Match", "\"other\"")], 200),
        (&[("If-Match", &listed)], 200),
        (&[("If-Match", "*")], 200),
        (&[("If-Match", &weak), ("If-None-Match", tag)], 412),
        (&[("If-Range", tag), range], 206),
        (&[("If-Range", &weak), range], 200),
        (&[("If-Range", "Sun, 06 Nov 1994 08:49:37 GMT"), range], 200),
        (&[("If-Range", "nonsense"), range], 200),
    ] {
        assert_eq!(send(&annal, "GET", "time=0", headers, &[]).status, status, "{headers:?}");
    }
    put(&annal, "time=0&overwrite=true", &noise(9, 200_000)).expect_success();
    assert_eq!(send(&annal, "GET", "time=0", &[("If-None-Match", tag)], &[]).status, 200);
}

#[test]
fn a_browser_is_given_nothing_to_run() {
    let annal = start(&[]);
    for (content_type, disposition) in [
        ("text/html", "attachment"),
        ("IMAGE/SVG+XML; charset=utf-8", "attachment"),
        ("application/xhtml+xml", "attachment"),
        ("text/plain; a=\",text/html\"", "attachment"),
        ("image/jpeg", "inline"),
    ] {
        let query = "time=1&overwrite=true&attr.file=a%22%0D%0ASet-Cookie:%20a=b";
        send(&annal, "PUT", query, &[("Content-Type", content_type)], b"<script>1</script>").expect_success();
        let reply = get(&annal, "time=1");
        assert_eq!(reply.header("content-type"), Some(content_type));
        assert!(reply.header("content-disposition").unwrap().starts_with(disposition), "{content_type}");
        assert!(reply.header("content-security-policy").unwrap().starts_with("sandbox;"));
        assert_eq!(
            (reply.header("x-content-type-options"), reply.header("set-cookie")),
            (Some("nosniff"), None)
        );
    }
}

#[test]
fn tar_unpacks_a_time_range_with_its_descriptions() {
    let mut annal = start(&[]);
    let frames = put_frames(&annal, &SIZES);
    let odd_series = format!("root.road.`../{}`.frame", "x".repeat(120));
    let names: Vec<_> = (0..600).map(|second| format!("{odd_series}?time={second}&attr.number=9")).collect();
    let parts: Vec<_> = names.iter().map(|name| (name.as_str(), "", name.as_bytes())).collect();
    post_parts(&annal, "/api/v1/objects", &multipart(&parts)).expect_success();
    let unpack = |annal: &Annal, path_and_query: &str| -> Vec<(Value, Vec<u8>)> {
        let (folder, reply) =
            (tempfile::tempdir().unwrap(), annal.get(&format!("/api/v1/objects/{path_and_query}")));
        let archive = tempfile::NamedTempFile::new().unwrap();
        fs::write(&archive, reply.expect_success().body).unwrap();
        let output = Command::new("tar").arg("xf").arg(archive.path()).current_dir(&folder).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let files = files_under(folder.path());
        let read = |pair: &[_]| {
            (serde_json::from_slice(&fs::read(&pair[1]).unwrap()).unwrap(), fs::read(&pair[0]).unwrap())
        };
        files.chunks(2).map(read).collect()
    };
    annal.in_every_state(|annal, state| {
        let (all, listed) = (unpack(annal, &format!("{SERIES}?format=tar")), history(annal, &[]));
        assert!(all.iter().map(|(_, bytes)| bytes).eq(&frames), "{state}");
        for ((description, _), mut sample) in all.into_iter().zip(listed) {
            sample["path"] = SERIES.into();
            assert_eq!(description, sample);
        }
        let some = unpack(annal, &format!("{SERIES}?start=1&end=5&where=number!=2"));
        assert!(some.iter().map(|(_, bytes)| bytes).eq([1, 3, 4].map(|second| &frames[second])), "{state}");
    });
    let paged = unpack(&annal, "root.road.*.frame?format=tar&where=number=9");
    assert!(paged.iter().map(|(_, bytes)| &bytes[..]).eq(names.iter().map(String::as_bytes)));
    assert!(unpack(&annal, "root.no.such?format=tar").is_empty());
}
