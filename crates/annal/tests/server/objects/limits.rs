//! Large, slow and broken transfers cost others nothing, and leave nothing.

use std::io::Read;

use annal_testkit::wait_for;

use super::*;
use crate::{assert_error, series, start, status_of};

#[test]
fn memory_does_not_grow_with_an_object() {
    let (annal, frame) = (start(&[]), noise(1, 1_000_003).repeat(256));
    put_frames(&annal, &[4_000_000]);
    let before = annal.peak_memory_bytes();
    put(&annal, "time=1", &frame).expect_success();
    assert_frame(&annal, "time=1", &frame);
    post_parts(&annal, CAMERA, &multipart(&[("?time=2", "", &frame[..100_000_000])])).expect_success();
    assert!(get(&annal, "start=2").body.len() > 100_000_000);
    let growth = annal.peak_memory_bytes() - before;
    assert!(growth < 40_000_000, "{growth}");
}

#[test]
fn limits_are_refused_by_name() {
    let annal = start(&["--max-object", "2MB", "--max-body", "1MB"]);
    put(&annal, "time=1", &noise(1, 2_000_000)).expect_success();
    let (large, small) = (noise(1, 2_000_001), noise(1, 90_000));
    assert_error(&put(&annal, "time=2", &large), 413, "max_object");
    assert_error(
        &post_parts(&annal, CAMERA, &multipart(&[("a?attr.lane=1", "", &large)])),
        413,
        "max_object",
    );
    assert_error(
        &post_parts(&annal, CAMERA, &multipart(&[("a?attr.lane=1", "", &small[..]); 12])),
        413,
        "together",
    );
    assert_eq!(history(&annal, &[]).len(), 1);
    let parts = multipart(&vec![("a?attr.lane=1", "", &b""[..]); 10_001]);
    assert_error(&post_parts(&start(&[]), CAMERA, &parts), 413, "10000 parts");
}

#[test]
fn stalled_and_broken_uploads_block_nobody_and_leave_nothing() {
    let (mut annal, half) = (start(&["--stall-seconds", "2"]), noise(1, 2_500_000));
    let mut uploads = Vec::from_iter((0..12).map(|second| {
        let mut stream = begin(&annal, "PUT", &format!("time={second}"), "Content-Length: 5000000\r\n");
        stream.write_all(&half).unwrap();
        stream
    }));
    let other = "/api/v1/objects/root.road.cam2.frame?time=0";
    annal.try_send("PUT", other, &[], &half).unwrap().expect_success();
    annal.flush();
    uploads.truncate(6);
    assert!(uploads.iter().all(|stream| status_of(stream) == 503));
    wait_for("the uploads' memory", || (annal.metric("annal_uploading_bytes") == 0.0).then_some(()));
    wait_for("the uploads' files", || {
        annal.flush();
        (pack_bytes(&annal) < 2_700_000).then_some(())
    });
    annal.in_every_state(|annal, state| {
        assert!(annal.get(other).body == half, "{state}");
        assert_eq!(annal.metric("annal_series"), 1.0, "{state}");
    });
}

#[test]
fn uploads_that_spend_their_memory_do_not_stop_samples() {
    let annal = start(&["--memory", "32MiB", "--max-body", "1MiB"]);
    let stalled = Vec::from_iter((0..80).map(|second| {
        let mut stream = begin(&annal, "PUT", &format!("time={second}"), "Content-Length: 100000\r\n");
        stream.write_all(&noise(1, 90_000)).unwrap();
        stream
    }));
    wait_for("a refusal", || {
        (annal.metric(r#"annal_failed_requests_total{reason="overloaded"}"#) > 0.0).then_some(())
    });
    annal.write(&series("flow", [(1000, 1.0)])).expect_success();
    drop(stalled);
    wait_for("room", || (put(&annal, "time=1", &noise(2, 3_000_000)).status == 201).then_some(()));
}

#[test]
fn far_more_slow_large_uploads_than_have_room_for_a_buffer_all_finish() {
    let mut annal = start(&["--memory", "256MiB", "--max-body", "2MiB", "--stall-seconds", "600"]);
    let frames = Vec::from_iter((0..70).map(|second| noise(second, 1_200_000 + second)));
    let length = |second: usize| format!("Content-Length: {}\r\n", frames[second].len());
    let upload = |second| begin(&annal, "PUT", &format!("time={second}"), &length(second));
    let mut uploads = Vec::from_iter((0..frames.len()).map(upload));
    for part in [0..10_001, 10_001..700_003, 700_003..1_199_999] {
        let send =
            |(stream, frame): (&mut TcpStream, &Vec<u8>)| stream.write_all(&frame[part.clone()]).unwrap();
        uploads.iter_mut().zip(&frames).for_each(send);
    }
    wait_for("them to be slow or refused", || {
        (annal.metric("annal_slow_clients") + annal.metric("annal_failed_requests_total") >= 70.0)
            .then_some(())
    });
    put(&annal, "time=100", &noise(100, 3_000_000)).expect_success();
    uploads
        .iter_mut()
        .zip(&frames)
        .for_each(|(stream, frame)| stream.write_all(&frame[1_199_999..]).unwrap());
    assert!(uploads.iter().all(|stream| status_of(stream) == 201));
    annal.kill();
    annal.restart();
    frames
        .iter()
        .enumerate()
        .for_each(|(second, frame)| assert_frame(&annal, &format!("time={second}"), frame));
}

#[test]
fn stalled_downloads_hold_no_turn_and_are_broken_off() {
    let annal = start(&["--max-concurrent-reads", "1", "--stall-seconds", "2"]);
    let frames = put_frames(&annal, &[40_000_000, 10]);
    let stalled = ["time=0", "time=0", "format=tar"].map(|query| begin(&annal, "GET", query, ""));
    assert!(stalled.iter().all(|stream| status_of(stream) == 200));
    assert_frame(&annal, "time=1", &frames[1]);
    assert!(annal.metric("annal_downloading_bytes") > 0.0);
    wait_for("the downloads' memory", || (annal.metric("annal_downloading_bytes") == 0.0).then_some(()));
    for mut stream in stalled {
        let mut received = Vec::new();
        stream.read_to_end(&mut received).ok();
        assert!(received.len() < 39_000_000);
    }
}
