//! Two processes with one name.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;

use annal_testkit::{ANY_PORT, Annal, Minio, wait_for};
use rustix::process::{Pid, Signal, kill_process};

use super::{FLUSH, NO_CACHE, node, refuses_to_serve, succeeds, writer};
use crate::keeping::{frames, put_frame, serve};
use crate::{BINARY, files_under, series};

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
    minio.delete("annal/plant/nodes/a/manifest");
    refuses_to_serve(&minio, copy.path(), &["--s3", &url, "--node=a"], "old copy");
    refuses_to_serve(&minio, annal.data(), &["--s3", &url, "--node=b"], "folder of the writer a");
    annal.restart();
    refuses_to_serve(&minio, copy.path(), &["--s3", &url, "--node=a"], "taken by another");
    annal.flush();
}

#[test]
fn a_copy_of_the_folder_takes_the_name_only_from_a_silent_writer() {
    let minio = Minio::start();
    let (mut annal, flags) = (writer(&minio, "a", &[]), ["--s3", &minio.s3_url("plant"), "--node=a"]);
    annal.flush();
    let copy = copy_of(&annal);
    put_frame(&annal, 1);
    refuses_to_serve(&minio, copy.path(), &flags, "is running");
    annal.flush();
    annal.kill();
    annal.restart();
    assert!(!annal.log().contains("asking whether"));
    annal.kill();
    let moved = Annal::start_with(minio.command(BINARY), copy_of(&annal), &flags);
    assert!(moved.log().contains("asking whether") && frames(&moved) == [1]);
}

#[test]
fn a_folder_moves_to_another_prefix_only_on_purpose() {
    let minio = Minio::start();
    let (mut annal, flags) = (writer(&minio, "a", &[NO_CACHE]), ["--s3", &minio.s3_url("other"), "--node=a"]);
    put_frame(&annal, 1);
    annal.stop();
    refuses_to_serve(&minio, annal.data(), &flags, "ships to s3://annal/plant, not to s3://annal/other");
    assert!(minio.keys("other").is_empty());
    annal.restart();
    annal.stop();

    let moved = copy_of(&annal);
    let record = moved.path().join("bucket");
    std::fs::write(&record, std::fs::read_to_string(&record).unwrap().replace("/plant", "/other")).unwrap();
    refuses_to_serve(&minio, moved.path(), &flags, "evicted files");
    let mut copy = Command::new("cp");
    copy.args(["-a", "plant", "other"]).current_dir(minio.folder().join("data/annal"));
    assert!(copy.status().unwrap().success());
    let moved = Annal::start_with(minio.command(BINARY), moved, &flags);
    moved.flush();
    assert_eq!(frames(&moved), [1]);
}

#[test]
fn a_fenced_folder_gives_up_what_it_had_not_shipped() {
    let minio = Minio::start();
    let (mut fenced, backfill) = (writer(&minio, "a", &[NO_CACHE]), series("m", [(1000, 1.0)]));
    fenced.write(&series("m", [(2000, 2.0)])).expect_success();
    put_frame(&fenced, 2);
    fenced.flush();
    fenced.write(&backfill).expect_success();
    put_frame(&fenced, 1);
    let all = fenced.read_all();
    fenced.kill();
    let (_successor, loose) = (writer(&minio, "a", &[]), copy_of(&fenced));

    let folder = tempfile::tempdir().unwrap();
    let rescued = folder.path().to_str().unwrap();
    succeeds(&minio, fenced.data(), &["snapshot", "create", "rescue"]);
    succeeds(&minio, fenced.data(), &["snapshot", "clone", "rescue", "--to", rescued]);
    let rescued = serve(rescued, &[]);
    assert!(rescued.read_all() == all && frames(&rescued) == [1, 2]);

    let links = files_under(loose.path()).into_iter().filter(|path| path.is_symlink());
    links.chain([loose.path().join("bucket")]).for_each(|path| std::fs::remove_file(path).unwrap());
    succeeds(&minio, loose.path(), &["check", "--repair"]);
    let rescued = serve(loose.path().to_str().unwrap(), &[]);
    assert!(rescued.read_all() == backfill && frames(&rescued) == [1]);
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
