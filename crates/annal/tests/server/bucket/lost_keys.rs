//! Keys that something else has deleted from the bucket.

use std::fs;

use annal_testkit::Minio;

use super::readers::{WARNING, reader};
use super::{NO_CACHE, data_keys, node, refuses_to_serve, succeeds, writer};
use crate::keeping::{frames, put_frame, serve};
use crate::series;

const HOME: &str = "plant/nodes/a/";

fn delete(minio: &Minio, file: &str) {
    minio.delete(&format!("annal/{HOME}{file}"));
}

#[test]
fn without_its_manifest_or_node_a_writer_is_warned_of_and_not_replaced() {
    let minio = Minio::start();
    let (mut annal, data) = (writer(&minio, "a", &[NO_CACHE]), series("m", [(1000, 1.0)]));
    annal.write(&data).expect_success();
    put_frame(&annal, 1);
    let contents = || minio.keys(HOME).into_iter().map(|key| (minio.object(&format!("annal/{key}")), key));
    for file in ["manifest", "node"] {
        annal.stop();
        delete(&minio, file);
        let (before, folder) = (Vec::from_iter(contents()), tempfile::tempdir().unwrap());
        let flags = ["--s3", &minio.s3_url("plant"), "--node=a"];
        refuses_to_serve(&minio, folder.path(), &flags, &format!("lost its key s3://annal/{HOME}{file}"));
        assert!(contents().eq(before) && crate::files_under(folder.path()).is_empty());
        let reply = reader(&minio, &[]).get("/api/v1/labels");
        assert!(reply.header(WARNING).is_some_and(|it| it.contains("the writer a")), "{file}");

        // The two ways out.
        for (bytes, key) in contents() {
            let path = folder.path().join(&key[HOME.len()..]);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
        }
        succeeds(&minio, folder.path(), &["check", "--repair"]);
        let repaired = serve(folder.path().to_str().unwrap(), &[]);
        assert!(repaired.read_all() == data && frames(&repaired) == [1], "{file}");
        annal.restart();
        annal.flush();
    }
    delete(&minio, "manifest");
    annal.stop();
    let restored = writer(&minio, "a", &[]);
    assert!(restored.read_all() == data && frames(&restored) == [1]);
}

#[test]
fn a_writer_that_never_finished_a_shipment_starts_anew() {
    let minio = Minio::start();
    writer(&minio, "a", &[]).stop();
    minio.put(&format!("annal/{HOME}manifest"), "nothing is shipped yet\n");
    minio.put(&format!("annal/{HOME}segments/000/0000000001.seg"), "of a first shipment");
    let (epoch, mut annal) = (node(&minio, "a")["epoch"].clone(), writer(&minio, "a", &[]));
    put_frame(&annal, 1);
    annal.stop();
    assert!(node(&minio, "a")["epoch"] != epoch && frames(&reader(&minio, &[])) == [1]);
}

#[test]
fn a_file_whose_key_is_gone_is_shipped_again_before_it_is_evicted() {
    let minio = Minio::start();
    let annal = writer(&minio, "a", &["--cache-size=1200KB"]);
    put_frame(&annal, 1);
    annal.flush();
    assert_eq!(annal.metric("annal_s3_evicted_bytes"), 0.0);
    let keys = data_keys(&minio, "a");
    keys.iter().for_each(|key| delete(&minio, key));
    (2..6).for_each(|second| put_frame(&annal, second));
    annal.flush();
    assert!(keys.iter().any(|key| annal.data().join(key).is_symlink()));
    assert_eq!(frames(&annal), [1, 2, 3, 4, 5]);
}
