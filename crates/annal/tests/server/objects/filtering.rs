//! `where` and aggregates read attributes alone.

use std::fs;

use super::*;
use crate::{assert_error, files_under, start};

const CARS: usize = 6000;

type Model<'a> = &'a dyn Fn(&Car) -> bool;

struct Car {
    second: usize,
    plate: String,
    speed: Option<u32>,
    colour: &'static str,
}

/// A car a second, whose frames are all in packs. Some have no speed.
fn traffic() -> (Annal, Vec<Car>) {
    let (annal, mut random) = (start(&["--object-threshold", "0"]), fastrand::Rng::with_seed(2));
    let car = |second| Car {
        second,
        plate: format!("{}{second}", ["AB", "CD", ""][random.usize(..3)]),
        speed: Some(random.u32(30..130)).filter(|speed| speed % 10 != 7),
        colour: ["red", "dark blue"][random.usize(..2)],
    };
    let cars: Vec<_> = (0..CARS).map(car).collect();
    let names = Vec::from_iter(cars.iter().map(|Car { second, plate, speed, colour }| {
        let speed = speed.map_or(String::new(), |speed| format!("&attr.speed={speed}"));
        format!("?time={second}&attr.plate={plate}&attr.colour={colour}{speed}")
    }));
    let parts: Vec<_> = names.iter().map(|name| (name.as_str(), "", name.as_bytes())).collect();
    post_parts(&annal, CAMERA, &multipart(&parts)).expect_success();
    (annal, cars)
}

fn seconds(samples: &[Value]) -> Vec<usize> {
    let second = |sample: &Value| {
        sample["t"].as_str().unwrap().parse::<annal_model::Timestamp>().unwrap().millis() / 1000
    };
    samples.iter().map(|sample| second(sample) as usize).collect()
}

fn check_reads(annal: &Annal, cars: &[Car], state: &str) {
    let one = format!("plate={}", cars[4321].plate);
    let cases: [(&str, Model); 4] = [
        (&one, &|car| car.second == 4321),
        ("speed>125", &|car| car.speed > Some(125)),
        ("not speed>=32 and colour='dark blue'", &|car| car.speed < Some(32) && car.colour == "dark blue"),
        (r#"plate=~"AB\d*00" or (speed=30 and plate=~"\d+")"#, &|car| {
            car.plate.starts_with("AB") && car.plate.ends_with("00")
                || car.speed == Some(30) && car.plate == car.second.to_string()
        }),
    ];
    for (condition, passes) in cases {
        let expected: Vec<_> = cars.iter().filter(|car| passes(car)).map(|car| car.second).collect();
        assert_eq!(seconds(&history(annal, &[("where", condition)])), expected, "{state}: {condition}");
        let last = history(annal, &[("where", condition), ("mode", "last")]);
        assert_eq!(seconds(&last), expected[expected.len() - 1..], "{state}: {condition}");
        assert_eq!(seconds(&history(annal, &[("where", condition), ("limit", "1")])), expected[..1]);
    }
    let hourly = |fields: &[(&str, &str)]| -> Vec<f64> {
        let hours = [("mode", "aggregate"), ("step", "1h"), ("start", "0"), ("end", "7200")];
        history(annal, &[&hours, fields].concat())
            .iter()
            .map(|sample| sample["v"].as_f64().unwrap())
            .collect()
    };
    let by_hour = |figure: &dyn Fn(&[Car]) -> f64| cars.chunks(3600).map(figure).collect::<Vec<_>>();
    let red_speeds = |cars: &[Car]| -> Vec<f64> {
        cars.iter().filter(|car| car.colour == "red").filter_map(|car| car.speed).map(f64::from).collect()
    };
    let mean = |cars: &[Car]| red_speeds(cars).iter().sum::<f64>() / red_speeds(cars).len() as f64;
    assert_eq!(
        hourly(&[("fn", "Average"), ("attr", "speed"), ("where", "colour=red")]),
        by_hour(&mean),
        "{state}"
    );
    assert_eq!(hourly(&[("fn", "Maximum"), ("attr", "speed")]), [129.0, 129.0], "{state}");
    assert_eq!(hourly(&[("fn", "Count")]), [3600.0, 2400.0], "{state}");
    let speeding = |cars: &[Car]| cars.iter().filter(|car| car.speed > Some(80)).count() as f64;
    assert_eq!(hourly(&[("fn", "Count"), ("where", "speed>80")]), by_hour(&speeding), "{state}");
}

#[test]
fn filters_and_aggregates_agree_with_a_model_and_need_no_pack() {
    let (mut annal, cars) = traffic();
    annal.in_every_state(|annal, state| check_reads(annal, &cars, state));
    assert_eq!(annal.metric("annal_series"), 1.0);

    annal.stop();
    for pack in files_under(&annal.data().join("packs")) {
        fs::write(&pack, vec![0; fs::metadata(&pack).unwrap().len() as usize]).unwrap();
    }
    annal.restart();
    check_reads(&annal, &cars, "with ruined packs");
    assert_eq!(get(&annal, "time=1").status, 500);
}

#[test]
fn csv_describes_an_object_in_one_cell() {
    let annal = start(&[]);
    put(&annal, "time=1&attr.plate=A,B", b"x").expect_success();
    let described = history(&annal, &[])[0]["v"].take();
    let table = annal.get(&format!("/api/v1/history?path={SERIES}&format=csv")).expect_success().body;
    let row = csv::Reader::from_reader(&table[..]).records().next().unwrap().unwrap();
    assert!(row.iter().any(|cell| cell.parse::<Value>().is_ok_and(|cell| cell == described)), "{row:?}");
}

#[test]
fn a_wrong_condition_is_refused_with_its_position() {
    let annal = start(&[]);
    let wrong = form(&[("where", "speed>80 and")]);
    for (method, path) in [
        ("GET", format!("/api/v1/history?path={SERIES}&{wrong}")),
        ("DELETE", format!("/api/v1/history?path={SERIES}&start=0&end=1&{wrong}")),
        ("GET", format!("{CAMERA}?format=tar&{wrong}")),
        ("POST", format!("/api/v1/admin/erase?{wrong}")),
    ] {
        assert_error(&annal.try_send(method, &path, &[], &[]).unwrap(), 400, "at character 13");
    }
}

#[test]
fn amounts_with_cents_are_summed_by_value_and_no_match_counts_zero() {
    let annal = start(&[]);
    for (second, amount) in ["1200.50", "99.90", "75.25"].into_iter().enumerate() {
        put(&annal, &format!("time={second}&attr.amount={amount}"), b"scan").expect_success();
    }
    let results = |fields: &[_]| -> Vec<_> {
        let all = history(&annal, &[&[("mode", "aggregate"), ("start", "0"), ("end", "3")], fields].concat());
        all.iter().map(|result| result["v"].as_f64().unwrap()).collect()
    };
    assert_eq!(results(&[("fn", "Sum"), ("attr", "amount")]), [1375.65]);
    assert_eq!(
        results(&[("fn", "Count"), ("step", "1"), ("where", "amount>80 and amount<500.00")]),
        [0.0, 1.0, 0.0]
    );
}
