//! Deletes hide objects, compaction returns their space, and an erase leaves no trace.

use std::fs;

use super::*;
use crate::{assert_error, files_under, start};

fn delete(annal: &Annal, fields: &[(&str, &str)]) -> Reply {
    annal.try_send("DELETE", &format!("/api/v1/history?path={SERIES}&{}", form(fields)), &[], &[]).unwrap()
}

fn is_on_disk(annal: &Annal, trace: &[u8]) -> bool {
    let holds =
        |file| fs::read(file).is_ok_and(|bytes| bytes.windows(trace.len()).any(|window| window == trace));
    files_under(annal.data()).into_iter().any(holds)
}

#[test]
fn a_deleted_frame_is_gone_and_its_space_returns() {
    let mut annal = start(&[]);
    let frames = put_frames(&annal, &[1_000_000; 3]);
    let second = [("start", "0"), ("end", "9"), ("where", "number=1")];
    assert_eq!(delete(&annal, &[&second[..], &[("dry_run", "true")]].concat()).json()["count"], 1);
    assert_error(&delete(&annal, &[("start", "0"), ("end", "9"), ("where", "")]), 400, "where");
    assert_frame(&annal, "time=1", &frames[1]);
    assert_eq!(delete(&annal, &second).json()["count"], 1);
    annal.in_every_state(|annal, state| {
        assert_frame(annal, "time=0", &frames[0]);
        assert_frame(annal, "time=2", &frames[2]);
        assert_eq!((get(annal, "time=1").status, history(annal, &[]).len()), (404, 2), "{state}");
    });
    assert!(pack_bytes(&annal) < 2_100_000, "{}", pack_bytes(&annal));
    assert_eq!(put(&annal, "time=1", &frames[0]).status, 201);
}

#[test]
fn an_erase_takes_bytes_and_attributes_off_the_disk() {
    for is_flushed in [false, true] {
        let mut annal = start(&[]);
        let kept = put_frames(&annal, &[50_000, 3_000_000]);
        let secret = [noise(7, 3000), noise(8, 200_000), noise(9, 200_000)];
        for (second, bytes) in (5..).zip(&secret) {
            put(&annal, &format!("time={second}&attr.plate=ZQ907XK"), bytes).expect_success();
        }
        if is_flushed {
            annal.flush();
        }
        delete(&annal, &[("start", "7"), ("end", "8")]).expect_success();
        let traces = [&b"ZQ907XK"[..], &secret[0][100..116], &secret[1][100..116], &secret[2][100..116]];
        let erase = |flags: &[&str]| {
            super::commands::succeed(&annal, &[&["erase", "--where", "plate=ZQ907XK"], flags].concat())
        };
        assert_eq!(erase(&["--dry-run"]), "2 objects would be erased\n");
        assert_eq!(erase(&["root.other.**"]), "0 objects erased\n");
        assert!(traces[..3].iter().all(|trace| is_on_disk(&annal, trace)));
        assert_eq!(erase(&[]), "2 objects erased\n");
        annal.in_every_state(|annal, state| {
            assert_eq!(traces.map(|trace| is_on_disk(annal, trace)), [false; 4], "{state}");
            assert_eq!(history(annal, &[]).len(), 2, "{state}");
            assert_frame(annal, "time=0", &kept[0]);
            assert_frame(annal, "time=1", &kept[1]);
        });
        assert_error(&annal.post("/api/v1/admin/erase", &[], &[]), 400, "where");
        let in_millis = [("where", "number=0"), ("end", "1772352000000")];
        assert_error(&annal.post_form("/api/v1/admin/erase", &in_millis), 400, "counts seconds");
    }
}

#[test]
fn an_erase_reaches_a_series_that_was_dropped() {
    let annal = start(&[]);
    put(&annal, "time=1&attr.plate=ZQ907XK", &noise(1, 2000)).expect_success();
    for other in 0..8 {
        annal
            .try_send("PUT", &format!("/api/v1/objects/root.kept{other}?time=1"), &[], b"kept")
            .unwrap()
            .expect_success();
    }
    annal.compact();
    annal.try_send("DELETE", &format!("/api/v1/tree?path={SERIES}"), &[], &[]).unwrap().expect_success();
    assert!(is_on_disk(&annal, b"ZQ907XK"));
    super::commands::succeed(&annal, &["erase", "--where", "plate=ZQ907XK"]);
    assert!(!is_on_disk(&annal, b"ZQ907XK"));
}
