//! Replicas that are away, refuse, are full or have gone back, and sites that have.

use std::fs;
use std::process::Command;

use annal_testkit::{ANY_PORT, Annal, wait_for};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Relay, Site, assert_same, call, contents, counts, put, rename, replica};
use crate::{BINARY, assert_error, files_under, start, write_noise};

/// Waits until the first replica's last trouble of this kind mentions something, and gives the count.
fn trouble(site: &Annal, kind: &str, mentions: &str) -> Value {
    wait_for(mentions, || {
        let tally = site.replicas()[0][kind].take();
        tally["last"].as_str()?.contains(mentions).then(|| tally["count"].clone())
    })
}

fn snapshot(annal: &Annal) {
    annal.post_form("/api/v1/admin/snapshots", &[("name", "then")]).expect_success();
}

fn restore(annal: &Annal) {
    let restored =
        Command::new(BINARY).args(["snapshot", "restore", "then", "--data"]).arg(annal.data()).output();
    assert!(restored.unwrap().status.success());
}

#[test]
fn lag_grows_while_the_replica_is_away_and_an_empty_one_gets_everything() {
    let (first, second) = (start(&[]), start(&[]));
    let relay = Relay::to(Some(&first));
    let site = start(&["--replicate-to", &relay.url]);
    write_noise(&site, 3, 100);
    assert_same(&site, &first, "root.**");
    relay.lead_to(None);
    put(&site, "root.p.a", 1, 1);
    trouble(&site, "failures", "cannot reach");
    assert_eq!(site.metric("annal_replication_up"), 0.0);
    wait_for("lag", || (site.metric("annal_replication_lag_seconds") > 0.5).then_some(()));
    relay.lead_to(Some(&second));
    assert_same(&site, &second, "root.**");
    trouble(&site, "missed", "all the history again");
}

#[test]
fn a_replica_may_be_restored() {
    let mut centre = start(&[]);
    let relay = Relay::to(Some(&centre));
    let mut site = start(&["--replicate-to", &relay.url]);
    (1..3).for_each(|time| put(&site, "root.p.a", time, 1));
    site.wait_for_replicas();
    snapshot(&centre);
    call(&site, "DELETE", "/api/v1/history?path=root.p.a&start=1&end=2", &[]);
    put(&site, "root.p.b", 3, 1);
    site.wait_for_replicas();
    site.stop();
    relay.lead_to(None);
    centre.stop();
    restore(&centre);
    centre.restart();
    relay.lead_to(Some(&centre));
    site.restart();
    assert_eq!(trouble(&site, "missed", "has gone back"), 1);
    assert_same(&site, &centre, "root.p.b");
}

#[test]
fn a_restored_site_undoes_nothing_at_its_replica() {
    let centre = start(&[]);
    let mut site = Site::start(&replica("centre", centre.url()), &[]);
    (1..3).for_each(|time| put(&site, "root.p.a", time, 1));
    assert_same(&site, &centre, "root.**");
    put(&site, "root.p.a", 3, 1);
    snapshot(&site);
    put(&site, "root.p.a", 3, 2);
    assert_same(&site, &centre, "root.**");
    let before = contents(&centre, "root.**");
    site.annal.kill();
    restore(&site);
    // Its commits soon outnumber those that the replica has had.
    for _ in 0..2 {
        site.annal.restart();
        trouble(&site, "failures", "later changes of this store");
        (1..5).for_each(|time| put(&site, "root.p.b", time, 1));
        site.annal.stop();
    }
    assert_eq!(contents(&centre, "root.**"), before);
    site.restart_with(&format!("forget_replicas = ['centre']\n{}", replica("anew", centre.url())));
    assert_same(&site, &centre, "root.**");
}

/// Removes the newest file in a folder of a stopped store, and gives the report of the repair.
fn lose_and_repair(annal: &Annal, folder: &str) -> String {
    fs::remove_file(files_under(&annal.data().join(folder)).into_iter().max().unwrap()).unwrap();
    let repair =
        Command::new(BINARY).args(["check", "--repair", "--data"]).arg(annal.data()).output().unwrap();
    assert!(repair.status.success());
    String::from_utf8(repair.stdout).unwrap()
}

#[test]
fn a_repaired_replica_gets_its_losses_again() {
    let ([mut main, mut standby], relays) = pair();
    main.annal.stop();
    standby.annal.stop();
    lose_and_repair(&standby, "segments");
    standby.annal.restart();
    relays[1].lead_to(Some(&standby));
    main.annal.restart();
    assert_eq!(trouble(&main, "missed", "lost data to damage"), 0);
    assert_same(&main, &standby, "root.**");
}

#[test]
fn a_repair_that_may_lose_waiting_deletes_counts_them_as_missed() {
    let ([mut main, standby], relays) = pair();
    relays[1].lead_to(None);
    main.flush();
    call(&main, "DELETE", "/api/v1/history?path=root.p.a&start=0&end=9", &[]);
    main.annal.stop();
    assert!(lose_and_repair(&main, "catalog").contains("waited for a replica"));
    main.annal.restart();
    assert_eq!(trouble(&main, "missed", "waited for a replica"), 1);
    relays[1].lead_to(Some(&standby));
    put(&main, "root.p.c", 1, 1);
    assert_same(&main, &standby, "root.p.c");
}

#[test]
fn nothing_expires_because_a_repair_lost_rules_or_names() {
    let mut annal = start(&["--retention=30d"]);
    let rule =
        |annal: &Annal, method, query| call(annal, method, &format!("/api/v1/admin/retention?{query}"), &[]);
    rule(&annal, "POST", "path=root.p&keep=forever");
    (1..4).for_each(|time| put(&annal, "root.p.a", time, 1));
    annal.stop();
    assert!(lose_and_repair(&annal, "catalog").contains("unset root.lost.rules"));
    annal.restart();
    (1..4).for_each(|time| put(&annal, "root.p.b", time, 1));
    annal.compact();
    annal.kill();
    annal.restart();
    assert_eq!(counts(&annal), json!([["root.lost.series_1", 3], ["root.p.b", 3]]));
    rule(&annal, "DELETE", "path=root.lost.rules");
    assert_eq!(counts(&annal), json!([["root.lost.series_1", 3], ["root.p.b", 1]]));
}

#[test]
fn what_the_replica_refuses_is_counted_and_named_and_the_rest_goes_on() {
    let folder = TempDir::new().unwrap();
    let token = folder.path().join("token");
    let tokens = "[[tokens]]\nname = 'site'\ntoken = 'site-0123456789abcdef'\nrights = ['write']\npaths = ['root.north']\n\
        [[tokens]]\nname = 'reader'\ntoken = 'read-0123456789abcdef'\nrights = ['read']";
    fs::write(&token, "wrong-0123456789abcdef").unwrap();
    let centre = Site::start(tokens, &["--max-object", "200KB"]);
    let mut site = start(&["--replicate-to", centre.url(), "--replica-token-file", token.to_str().unwrap()]);
    put(&site, "root.north.a", 1, 1);
    trouble(&site, "failures", "401");
    fs::write(&token, "site-0123456789abcdef").unwrap();
    put(&site, "root.south.b", 1, 1);
    site.wait_for_replicas();
    assert_eq!(trouble(&site, "refused", "root.south"), 1);
    call(&site, "PUT", "/api/v1/objects/root.north.frame?time=1", &[7; 300_000]);
    assert_eq!(trouble(&site, "refused", "over the limit"), 2);
    call(&site, "DELETE", "/api/v1/history?path=root.north.a&start=0&end=9", &[]);
    assert_eq!(trouble(&site, "refused", "lacks the right"), 3);
    put(&site, "root.north.a", 2, 2);
    site.wait_for_replicas();
    let header = [("Authorization", "Bearer read-0123456789abcdef")];
    let rows = centre
        .try_send("GET", "/api/v1/history?path=root.**&format=csv&layout=long", &header, &[])
        .unwrap()
        .text();
    assert!(rows.lines().skip(1).map(|row| row.contains("root.north.a")).eq([true, true]), "{rows}");
    site.stop();
    site.restart();
    assert_eq!(site.metric("annal_replication_skipped_total"), 3.0);
}

#[test]
fn a_confined_site_deletes_and_renames_only_its_own() {
    let folder = TempDir::new().unwrap();
    let token = folder.path().join("token");
    fs::write(&token, "site-0123456789abcdef").unwrap();
    let (mut centre, relay) = (Site::start("", &[]), Relay::to(None));
    put(&centre, "root.south.a", 1, 7);
    centre.annal.stop();
    centre.restart_with("[[tokens]]\nname = 'site'\ntoken = 'site-0123456789abcdef'\nrights = ['admin']\npaths = ['root.north']");
    relay.lead_to(Some(&centre));
    let site = start(&["--replicate-to", &relay.url, "--replica-token-file", token.to_str().unwrap()]);
    ["root.north.a", "root.north.b", "root.north.c", "root.south.a"]
        .iter()
        .for_each(|path| put(&site, path, 1, 1));
    site.wait_for_replicas();
    call(&site, "DELETE", "/api/v1/tree?path=root.*.a", &[]);
    rename(&site, "root.north.b", "root.north.d");
    rename(&site, "root.north.c", "root.south.c");
    trouble(&site, "refused", "confined");
    site.wait_for_replicas();
    relay.lead_to(None);
    centre.annal.stop();
    centre.restart_with("");
    assert_eq!(counts(&centre), json!([["root.north.c", 1], ["root.north.d", 1], ["root.south.a", 1]]));
    assert_eq!(contents(&centre, "root.south.a")[0][0]["samples"][0]["v"], 7.0);
}

#[test]
fn a_full_replica_holds_everything_up_until_it_has_room() {
    let centre = start(&["--quota=20MB"]);
    (0..4).for_each(|time| {
        call(&centre, "PUT", &format!("/api/v1/objects/root.own.scan?time={time}"), &vec![7; 4_000_000])
    });
    let site = start(&["--replicate-to", centre.url()]);
    call(&site, "PUT", "/api/v1/objects/root.p.scan?time=1", &vec![7; 6_000_000]);
    trouble(&site, "failures", "would pass its quota");
    put(&site, "root.p.a", 1, 1);
    call(&centre, "DELETE", "/api/v1/tree?path=root.own.scan", &[]);
    centre.compact();
    assert_same(&site, &centre, "root.**");
    assert_eq!(site.metric("annal_replication_skipped_total"), 0.0);
}

#[test]
fn retention_waits_for_the_replica_and_says_so_if_it_cannot() {
    let (centre, relay) = (start(&[]), Relay::to(None));
    let site = start(&["--replicate-to", &relay.url]);
    let expire = |branch: &str| {
        (1..4).for_each(|time| {
            call(&site, "PUT", &format!("/api/v1/objects/root.{branch}.a?time={time}"), b"x")
        });
        let ttl = json!({"sql": format!("SET TTL TO root.{branch}.** 1000")}).to_string();
        site.post("/rest/v2/nonQuery", &[("Content-Type", "application/json")], ttl.as_bytes())
            .expect_success();
        site.compact();
    };
    expire("lost");
    site.post_form("/api/v1/admin/erase", &[("where", "plate=AB")]).expect_success();
    assert_eq!(trouble(&site, "expired", "erase"), 3);
    expire("held");
    assert_eq!((counts(&site), site.metric("annal_segment_samples")), (json!([]), 3.0));
    relay.lead_to(Some(&centre));
    site.wait_for_replicas();
    site.compact();
    site.wait_for_replicas();
    assert_eq!((counts(&centre), site.metric("annal_segment_samples")), (json!([["root.held.a", 3]]), 0.0));
}

#[test]
fn a_damaged_object_is_named_and_holds_nothing_up() {
    let (centre, relay) = (start(&[]), Relay::to(None));
    let site = start(&["--replicate-to", &relay.url]);
    (1..3)
        .for_each(|time| call(&site, "PUT", &format!("/api/v1/objects/root.p.a?time={time}"), &[7; 300_000]));
    site.flush();
    let pack = files_under(&site.data().join("packs"))
        .into_iter()
        .max_by_key(|it| it.metadata().unwrap().len())
        .unwrap();
    let mut bytes = fs::read(&pack).unwrap();
    bytes[100_000] ^= 1;
    fs::write(pack, bytes).unwrap();
    relay.lead_to(Some(&centre));
    site.wait_for_replicas();
    assert_eq!(trouble(&site, "unreadable", "damaged"), 1);
    assert_eq!(counts(&centre), json!([["root.p.a", 1]]));
}

#[test]
fn a_replica_that_forgets_names_still_gets_everything() {
    let centre = start(&["--max-active-series=40"]);
    (0..30).for_each(|point| put(&centre, &format!("root.p.a{point}"), 1, 1));
    let site = start(&["--replicate-to", centre.url()]);
    for time in 1..4 {
        (0..30).for_each(|point| put(&site, &format!("root.p.a{point}"), time, 1));
        assert_same(&site, &centre, "root.**");
    }
    put(&site, "root.p.new", 1, 1);
    trouble(&site, "failures", "max_active_series");
}

/// A main server that its standby has caught up with, and the lines to each.
fn pair() -> ([Site; 2], [Relay; 2]) {
    let standby = Site::start("", &[]);
    let relays = [Relay::to(None), Relay::to(Some(&standby))];
    let main = Site::start(&replica("standby", &relays[1].url), &[]);
    ["root.p.a", "root.p.b"].iter().for_each(|path| put(&main, path, 1, 1));
    main.wait_for_replicas();
    ([main, standby], relays)
}

fn take_over(standby: &mut Site, [to_main, to_standby]: &[Relay; 2]) {
    to_standby.lead_to(None);
    standby.annal.stop();
    standby.restart_with(&replica("main", &to_main.url));
    to_standby.lead_to(Some(standby));
    put(standby, "root.p.a", 1, 99);
    rename(standby, "root.p.b", "root.p.c");
}

#[test]
fn a_standby_takes_over_and_hands_back() {
    let ([mut main, mut standby], relays) = pair();
    main.annal.stop();
    take_over(&mut standby, &relays);
    let unconfigured = Command::new(BINARY)
        .args(["serve", "--listen", ANY_PORT, "--data"])
        .arg(main.data())
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&unconfigured.stderr).contains(r#"--forget-replicas="standby""#));
    main.restart_with("forget_replicas = ['standby']");
    relays[0].lead_to(Some(&main));
    assert_same(&standby, &main, "root.**");

    relays[1].lead_to(None);
    standby.annal.stop();
    standby.restart_with("forget_replicas = ['main']");
    relays[1].lead_to(Some(&standby));
    put(&main, "root.p.d", 1, 1);
    main.annal.stop();
    main.restart_with(&replica("standby", &relays[1].url));
    assert_same(&main, &standby, "root.**");
    assert_eq!(counts(&standby), json!([["root.p.a", 1], ["root.p.c", 1], ["root.p.d", 1]]));
}

#[test]
fn after_a_crash_neither_the_old_main_nor_its_standby_overwrites_the_other() {
    let ([mut main, mut standby], relays) = pair();
    relays[1].lead_to(None);
    put(&main, "root.p.a", 1, 5);
    main.annal.kill();
    take_over(&mut standby, &relays);
    main.annal.restart();
    relays[0].lead_to(Some(&main));
    trouble(&main, "failures", "has taken over");
    trouble(&standby, "failures", "circle");
    relays[0].lead_to(None);
    main.annal.stop();
    main.restart_with("forget_replicas = ['standby']");
    relays[0].lead_to(Some(&main));
    trouble(&standby, "failures", "never delivered");
    let values = [&main, &standby].map(|it| contents(it, "root.p.a")[0][0]["samples"][0]["v"].take());
    assert_eq!(values, [5.0, 99.0]);
    assert!([&main, &standby].iter().all(|it| it.log().contains("folder aside")));
    main.annal.stop();
    fs::write(main.folder.path().join("site.toml"), replica("standby", &relays[1].url)).unwrap();
    let mut back = Command::new(BINARY);
    back.args(["serve", "--listen", ANY_PORT, "--config"]).arg(main.folder.path().join("site.toml"));
    let refusal = back.arg("--data").arg(main.data()).output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&refusal).contains("would overwrite"));
    let empty = start(&[]);
    relays[0].lead_to(Some(&empty));
    assert_same(&standby, &empty, "root.**");
}

#[test]
fn two_copies_of_a_store_under_one_name_are_told_of() {
    let centre = start(&[]);
    let flags = ["--replicate-to", centre.url()];
    let (mut site, folder) = (start(&flags), TempDir::new().unwrap());
    site.wait_for_replicas();
    site.stop();
    assert!(
        Command::new("cp")
            .arg("-a")
            .arg(site.data().join("."))
            .arg(folder.path())
            .status()
            .unwrap()
            .success()
    );
    site.restart();
    site.wait_for_replicas();
    let copy = Annal::start_with(Command::new(BINARY), folder, &flags);
    copy.wait_for_replicas();
    put(&site, "root.p.a", 1, 1);
    wait_for("the warning", || site.log().contains("a copy of this store").then_some(()));
}

#[test]
fn what_is_no_parcel_is_refused() {
    let annal = start(&[]);
    let packed = zstd::bulk::compress(&[9; 20], 1).unwrap();
    let other_version = [&(packed.len() as u32).to_le_bytes()[..], &packed].concat();
    for (body, status, mentions) in [
        (&b"\x09\0\0\0a"[..], 400, "cut short"),
        (b"cpu v=1", 413, "no parcel"),
        (&other_version, 400, "another version"),
    ] {
        assert_error(&annal.post("/api/v1/replicate", &[], body), status, mentions);
    }
}
