//! Sending and checking, with a real Prometheus as the store.

use std::time::Duration;

use annal_load::{Args, Client, Position, Protocol, SeriesKey, Synthetic, Workload, WriteStatistics, verify};
use annal_model::Labels;
use annal_testkit::peers::{Peer, prometheus};
use annal_testkit::{Data, floats};
use clap::Parser;

fn receiver() -> Peer {
    prometheus("storage: {tsdb: {out_of_order_time_window: 1h}}", &["--web.enable-remote-write-receiver"])
}

#[test]
fn the_command_verifies_both_protocols() {
    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: Args,
    }
    let server = receiver();
    for flags in ["--series 3 --protocol 1.0", "--series 950 --protocol 2.0 --rate 9500 --churn 6000"] {
        let line = format!("bench --duration 500ms --batch-size 70 {flags}");
        let before = server.metric("prometheus_tsdb_head_samples_appended_total");
        annal_load::run(&Command::parse_from(line.split(' ')).args, server.url(), None, &Default::default())
            .unwrap();
        assert!(server.metric("prometheus_tsdb_head_samples_appended_total") > before);
    }
}

#[test]
fn every_kind_of_difference_is_found() {
    let server = receiver();
    let connect = || Client::new(server.url(), None, Duration::ZERO);
    // Sends all but one request of a new load, and checks it after `tamper` has had a series and its first time.
    let check = |skipped: Option<usize>, tamper: &dyn Fn(&Workload, Position, i64)| {
        let source = Synthetic { series: 100, interval: Duration::from_millis(10), ..Synthetic::default() };
        let workload = Workload { shards: 1, batch_size: 30, ..Workload::new(source) };
        // The last of these ends in the middle of a scrape.
        let requests: Vec<_> = workload.requests(0, Protocol::V1).take(10).collect();
        let Position { series, .. } = requests[0].first;
        tamper(&workload, requests[0].first, workload.source.time_ms(series.target.place, 0));
        for (_, request) in requests.iter().enumerate().filter(|&(index, _)| Some(index) != skipped) {
            connect().write(request, &WriteStatistics::default()).unwrap();
        }
        verify(&workload, &[Some(requests[9].last)], connect).map_err(|error| error.to_string())
    };
    let write = |labels: Labels, time_ms, value| {
        server.write(&Data::from([(labels, floats([(time_ms, value)]))])).expect_success();
    };

    let verified = check(None, &|_, _, _| ()).unwrap();
    assert_eq!((verified.series, verified.samples), (100, 260));

    assert!(check(Some(9), &|_, _, _| ()).unwrap_err().ends_with("but read back nothing"));
    assert!(check(Some(4), &|_, _, _| ()).unwrap_err().contains("but read back 0."));

    let flipped_bit = check(Some(0), &|workload, first, time_ms| {
        for index in 0..30 {
            let position = Position { series: SeriesKey { index, ..first.series }, ..first };
            let bits = workload.source.value(position).to_bits() ^ u64::from(index == 23);
            write(workload.source.labels(position.series), time_ms, f64::from_bits(bits));
        }
    });
    let message = flipped_bit.unwrap_err();
    assert!(
        message.starts_with("annal_bench_metric_2{") && message.contains(r#"series="3"}: sent"#),
        "{message}"
    );

    let stray_sample = check(None, &|workload, first, time_ms| {
        write(workload.source.labels(first.series), time_ms - 60_000, 7.0);
    });
    assert!(stray_sample.unwrap_err().contains("but read back 7 "));

    let stray_series = check(None, &|workload, first, time_ms| {
        let identity = workload.source.identity(first.series.target);
        write(Labels::new(identity.iter().chain([("__name__", "stray")])).unwrap(), time_ms, 7.0);
    });
    assert!(stray_series.unwrap_err().ends_with("is stored, but was never sent"));
}
