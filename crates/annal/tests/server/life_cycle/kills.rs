//! `kill -9` at random moments of a mixed load. `ANNAL_KILLS=200` does more of them.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use annal_model::Timestamp;
use annal_testkit::Client;
use fastrand::Rng;
use serde_json::json;

use super::noise;
use crate::start;

const HOUR: i64 = 3600;

/// The number that each sample or object was made from, by path and second.
type Stored = BTreeMap<(String, i64), u32>;

/// Changes the series under its own branch, one request at a time.
struct Writer {
    branch: String,
    random: Rng,
    acknowledged: Stored,
    /// What is stored if the request that the kill cut off took effect.
    intended: Stored,
    requests: usize,
}

fn frame(number: u32) -> Vec<u8> {
    noise(number.into(), [2_000, 60_000, 110_000, 1_200_000][number.trailing_ones().min(3) as usize])
}

impl Writer {
    /// Makes a change to `intended`, and gives the method, path and body that ask for it.
    fn next_request(&mut self) -> (&'static str, String, Vec<u8>) {
        let (Self { branch, random, intended, .. }, api) = (self, "/api/v1");
        match random.u8(..10) {
            0 => {
                let start = random.i64(0..200) * HOUR;
                let range = start..start + random.i64(1..60) * HOUR;
                intended.retain(|(_, second), _| !range.contains(second));
                ("DELETE", format!("{api}/history?path={branch}.*&start={start}&end={}", range.end), vec![])
            }
            1..4 => {
                let (second, number) = (random.i64(0..20) * 10 * HOUR, random.u32(..));
                intended.insert((format!("{branch}.frame"), second), number);
                let query = format!("time={second}&attr.number={number}&overwrite=true");
                ("PUT", format!("{api}/objects/{branch}.frame?{query}"), frame(number))
            }
            _ => {
                let entries = (0..random.usize(1..30)).map(|_| {
                    // Most series are known, and a few are new.
                    let point = if random.u8(..20) == 0 { random.u32(..) } else { random.u32(..5) };
                    let (path, second) = (format!("{branch}.p{point}"), random.i64(0..200) * HOUR);
                    let number = random.u32(..);
                    intended.insert((path.clone(), second), number);
                    json!({"path": path, "samples": [{"t": second, "v": number}]})
                });
                (
                    "POST",
                    format!("{api}/points"),
                    json!({"series": Vec::from_iter(entries)}).to_string().into(),
                )
            }
        }
    }

    fn work_until_the_kill(&mut self, client: &Client) {
        loop {
            let (method, path, body) = self.next_request();
            let Ok(reply) = client.try_send(method, &path, &[], &body) else { return };
            reply.expect_success();
            self.acknowledged.clone_from(&self.intended);
            self.requests += 1;
        }
    }

    fn check(&mut self, client: &Client) {
        let reply = client.get(&format!("/api/v1/history?path={}.*", self.branch)).expect_success().json();
        let mut found = Stored::new();
        for series in reply["series"].as_array().unwrap() {
            for sample in series["samples"].as_array().unwrap() {
                let (value, time) =
                    (&sample["v"], sample["t"].as_str().unwrap().parse::<Timestamp>().unwrap());
                let number = value.as_f64().or(value["attrs"]["number"].as_f64()).unwrap() as u32;
                if let Some(url) = value["url"].as_str() {
                    assert!(client.get(url).body == frame(number), "{url} has other bytes");
                }
                found.insert((series["path"].as_str().unwrap().to_owned(), time.millis() / 1000), number);
            }
        }
        assert!(found == self.acknowledged || found == self.intended, "{} has changed", self.branch);
        (self.acknowledged, self.intended) = (found.clone(), found);
    }
}

#[test]
fn kills_under_a_mixed_load_lose_nothing() {
    let kills = std::env::var("ANNAL_KILLS").map_or(5, |kills| kills.parse().unwrap());
    let (mut annal, mut random) = (start(&["--memory", "64MiB"]), Rng::with_seed(1));
    let mut writers = [0, 1, 2].map(|number| Writer {
        branch: format!("root.writer{number}"),
        random: random.fork(),
        acknowledged: Stored::new(),
        intended: Stored::new(),
        requests: 0,
    });
    let mut chores = 0;
    for _ in 0..kills {
        let (client, mut chance) = (Client::new(annal.url()), random.fork());
        thread::scope(|scope| {
            writers.iter_mut().for_each(|writer| drop(scope.spawn(|| writer.work_until_the_kill(&client))));
            scope.spawn(|| {
                loop {
                    thread::sleep(Duration::from_millis(chance.u64(..100)));
                    let path =
                        if chance.u8(..3) == 0 { "/api/v1/admin/compact" } else { "/api/v1/admin/flush" };
                    let Ok(reply) = client.try_send("POST", path, &[], &[]) else { return };
                    reply.expect_success();
                    chores += 1;
                }
            });
            annal_testkit::wait_for("a write", || (annal.metric("annal_written_total") > 0.0).then_some(()));
            thread::sleep(Duration::from_millis(random.u64(..800)));
            annal.kill();
        });
        annal.restart();
        writers.iter_mut().for_each(|writer| writer.check(&annal));
    }
    let requests: usize = writers.iter().map(|writer| writer.requests).sum();
    println!("{kills} kills, {requests} acknowledged writes and deletes, {chores} flushes and compactions");
}
