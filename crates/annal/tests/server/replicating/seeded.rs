//! Random changes at a site, with kills and outages, must leave its replicas equal to it, or to their selection.

use annal_testkit::Annal;
use fastrand::Rng;
use serde_json::json;

use super::{Relay, Site, assert_same, call, contents, replica};
use crate::start;

const NAMES: [&str; 6] = ["root.a", "root.a.x", "root.a.x.x", "root.b.x", "root.b.y", "root.c.x"];

fn change(site: &Annal, random: &mut Rng) {
    let [name, other] = [(); 2].map(|()| random.choice(NAMES).unwrap());
    let (time, number) = (random.i64(0..12) * 40_000, random.u32(..));
    let range = format!("start={time}&end={}", time + random.i64(1..200_000));
    match random.u32(..20) {
        0..7 => {
            let samples = (0..random.usize(1..6)).map(|_| {
                let values = [json!(number), json!(format!("t{number}")), json!(null), json!("long".repeat(1000))];
                json!({"t": random.i64(0..12) * 40_000, "v": random.choice(values), "q": random.choice(["Good", "BadNoData"])})
            });
            let body =
                json!({"series": [{"path": format!("{name}.v"), "samples": samples.collect::<Vec<_>>()}]});
            call(site, "POST", "/api/v1/points", body.to_string().as_bytes());
        }
        7 => call(
            site,
            "POST",
            "/write?precision=s",
            format!("m,k{}=a,k=b v={number}u {time}", number % 3).as_bytes(),
        ),
        8..11 => {
            let url = format!("/api/v1/objects/{name}.o?time={time}&overwrite=true&attr.n={}", number % 3);
            call(
                site,
                "PUT",
                &url,
                &number.to_le_bytes().repeat(random.choice([0, 10, 600, 100_000]).unwrap()),
            );
        }
        11 | 12 => call(site, "DELETE", &format!("/api/v1/history?path={name}.*&{range}"), &[]),
        13 => call(site, "DELETE", &format!("/api/v1/history?path=root.**&{range}&where=n=1"), &[]),
        14 => call(site, "DELETE", &format!("/api/v1/tree?path={name}.v"), &[]),
        15 if number % 4 == 0 => _ = site.post_form("/api/v1/admin/erase", &[("where", "n=2")]),
        // A name that is taken is refused.
        15..18 => _ = site.post_form("/api/v1/rename", &[("from", name), ("to", other)]),
        _ => {
            let settings =
                [("path", &*format!("{name}.v")), ("unit", random.choice(["", "m", "K"]).unwrap())];
            site.post_form("/api/v1/settings", &settings);
        }
    }
}

fn trial(seed: u64) {
    let (mut centre, part, mut random) =
        (start(&[]), start(&["--object-threshold=1KB"]), Rng::with_seed(seed));
    let relay = Relay::to(Some(&centre));
    let config =
        replica("centre", &relay.url) + &replica("part", part.url()) + "paths = ['root.**.o', 'root.sg*.**']";
    // Little memory makes it forget commits soon.
    let mut site = Site::start(&config, &["--object-threshold=2KB", "--memory=32MiB"]);
    for _ in 0..3 {
        for _ in 0..40 {
            match random.u32(..60) {
                0 => relay.lead_to(None),
                1 | 2 => {
                    relay.spoil((0..2).map(|_| [random.u64(..6000), random.u64(..700)]).collect());
                    relay.lead_to(Some(&centre));
                }
                3 => {
                    relay.lead_to(None);
                    centre.kill();
                    centre.restart();
                    relay.lead_to(Some(&centre));
                }
                4 | 5 => {
                    if random.bool() {
                        site.annal.kill()
                    } else {
                        site.annal.stop()
                    }
                    site.annal.restart();
                }
                6 | 7 => site.flush(),
                8 => site.compact(),
                9..14 => std::thread::sleep(std::time::Duration::from_millis(60)),
                _ => change(&site, &mut random),
            }
        }
        relay.lead_to(Some(&centre));
        println!("seed {seed}");
        assert_same(&site, &centre, "root.**");
        ["root.**.o", "root.sg*.**"].iter().for_each(|pattern| assert_same(&site, &part, pattern));
        assert!(contents(&part, "root.*.v")[0] == json!([]));
        assert_eq!(site.metric("annal_replication_skipped_total"), 0.0, "{:?}", site.replicas());
    }
}

#[test]
fn a_replica_ends_up_equal_whatever_happens_on_the_way() {
    let seeds = std::env::var("ANNAL_SEEDS").map_or(2, |count| count.parse().unwrap());
    (0..seeds).for_each(trial);
}
