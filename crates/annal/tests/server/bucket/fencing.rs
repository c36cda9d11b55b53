//! Two processes with one name.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;

use annal_testkit::{ANY_PORT, Annal, Minio, wait_for};
use rustix::process::{Pid, Signal, kill_process};

use super::{FLUSH, node, refuses_to_serve, writer};
use crate::{BINARY, series};

fn copy_of(annal: &Annal) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    assert!(Command::new("cp").arg("-aT").args([annal.data(), copy.path()]).status().unwrap().success());
    copy
}

#[test]
fn a_running_writer_keeps_its_name_and_a_silent_one_is_fenced() {
    let (minio, folder) = (Minio::start(), tempfile::tempdir().unwrap());
    let (mut first, shipped) = (writer(&minio, "a", &[]), series("shipped", [(1, 1.0)]));
    first.write(&shipped).expect_success();
    first.flush();
    refuses_to_serve(&minio, folder.path(), &["--s3", &minio.s3_url("plant"), "--node=a"], "is running");
    first.flush();
    first.write(&series("stale", [(1, 1.0)])).expect_success();

    let pid = Pid::from_raw(first.id() as i32).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    let (mut second, mut data) = (writer(&minio, "a", &[]), series("fresh", [(2, 2.0)]));
    second.write(&data).expect_success();
    second.flush();
    let keys = minio.keys("plant");
    kill_process(pid, Signal::CONT).unwrap();
    assert!(first.try_send("POST", FLUSH, &[], &[]).map_or(true, |reply| reply.status == 503));
    wait_for("it to stop by itself", || first.log().contains("annal: cannot ship").then_some(()));
    assert!(!first.end_with(Signal::TERM).success() && first.log().contains("taken by another"));
    assert!(minio.keys("plant") == keys && node(&minio, "a")["is_live"] == true);

    second.stop();
    data.extend(shipped);
    assert_eq!(writer(&minio, "a", &[]).read_all(), data);
}

#[test]
fn an_old_copy_of_the_folder_cannot_take_the_bucket_back() {
    let minio = Minio::start();
    let (mut annal, url) = (writer(&minio, "a", &[]), minio.s3_url("plant"));
    annal.flush();
    let copy = copy_of(&annal);
    annal.write(&series("newer", [(1, 1.0)])).expect_success();
    annal.stop();
    refuses_to_serve(&minio, copy.path(), &["--s3", &url, "--node=a"], "old copy");
    refuses_to_serve(&minio, annal.data(), &["--s3", &url, "--node=b"], "folder of the writer a");
    annal.restart();
    refuses_to_serve(&minio, copy.path(), &["--s3", &url, "--node=a"], "taken by another");
    annal.flush();
}

/// Accepts every put, whatever its conditions say.
fn careless_server() -> String {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = BufReader::new(&stream);
            let head = Vec::from_iter(
                request.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()),
            );
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            request.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
            write!(
                stream,
                "HTTP/1.1 200 OK\r\nETag: \"1\"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            )
            .unwrap();
        }
    });
    url
}

#[test]
fn a_server_that_ignores_conditions_is_refused() {
    let (minio, folder) = (Minio::start(), tempfile::tempdir().unwrap());
    let mut command = minio.command(BINARY);
    command
        .args(["serve", "--listen", ANY_PORT, "--s3=s3://annal/plant", "--node=a", "--data"])
        .arg(folder.path());
    let output = command.env("AWS_ENDPOINT", careless_server()).output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && text.contains("does not honour conditional puts"), "{text}");
}
