//! Of two Prometheus servers that send the same data, one is stored.

use annal_model::{Labels, Value};
use annal_testkit::remote::{V1_HEADERS, query, request_v1, snappy};
use annal_testkit::{Annal, Client, Data, floats, peers, wait_for};
use annal_wire::prompb::MatcherType;

use super::guarded::{Guarded, send, token};
use crate::{WRITE, mock, start};

/// One sample of each cluster and replica, in which an empty name means no label.
fn sent(senders: &[(&str, &str, f64)], millis: i64) -> Data {
    let labels =
        |cluster, replica| Labels::from([("__name__", "m"), ("cluster", cluster), ("replica", replica)]);
    senders
        .iter()
        .map(|&(cluster, replica, value)| (labels(cluster, replica), floats([(millis, value)])))
        .collect()
}

fn stored(annal: &Annal, millis: i64) -> Data {
    annal.read(query(&[], millis, millis))
}

#[test]
fn mixed_batches_of_both_versions_and_restarts_keep_to_one_replica() {
    let mut annal = start(&["--ha-replica-label", "replica", "--ha-failover-seconds", "1000"]);
    assert_eq!(annal.write(&sent(&[("x", "b", 0.0), ("y", "a", 0.0), ("", "b", 0.0)], 0)).status, 204);
    let all =
        [("x", "a", 1.0), ("x", "b", 2.0), ("y", "a", 3.0), ("y", "b", 4.0), ("", "a", 5.0), ("z", "", 6.0)];
    let mut millis = 0;
    annal.in_every_state(|annal, state| {
        let discarded = || annal.metric(r#"annal_ha_discarded_total{kind="sample"}"#);
        for write in [Client::write, Client::write_v2] {
            millis += 1;
            let (before, reply) = (discarded(), write(annal, &sent(&all, millis)));
            assert_eq!(
                (reply.status, reply.header("X-Prometheus-Remote-Write-Samples-Written")),
                (202, Some("6"))
            );
            assert_eq!(
                stored(annal, millis),
                sent(&[("x", "", 2.0), ("y", "", 3.0), ("z", "", 6.0)], millis),
                "{state}"
            );
            assert_eq!(discarded() - before, 3.0);
        }
    });
    assert_eq!([annal.metric("annal_ha_clusters"), annal.metric("annal_ha_failovers_total")], [3.0, 0.0]);
}

#[test]
fn the_replica_is_found_in_any_shape_of_series() {
    let annal = start(&["--ha-replica-label", "replica", "--ha-failover-seconds", "1000"]);
    annal.write(&sent(&[("x", "a", 0.0)], 0)).expect_success();
    let long = "y".repeat(200);
    for (other, samples) in [(("a", &*long), 1), (("replicb", "a"), 1), (("z", &long), 1), (("z", "1"), 3)] {
        let data = |replica| {
            let labels = Labels::from([("__name__", "m"), ("cluster", "x"), ("replica", replica), other]);
            Data::from([(labels, floats((0..samples).map(|millis| (millis, 1.0))))])
        };
        assert_eq!(["a", "b", &long].map(|replica| annal.write(&data(replica)).status), [204, 202, 202]);
    }
}

#[test]
fn the_label_is_kept_unless_pairs_are_asked_for() {
    let (annal, both) = (start(&[]), sent(&[("x", "a", 1.0), ("x", "b", 2.0)], 1));
    assert_eq!(annal.write(&both).status, 204);
    assert_eq!(stored(&annal, 1), both);
}

#[test]
fn a_confined_token_cannot_displace_anothers_replica() {
    let tokens =
        ["x", "y"].map(|name| token(name, &["write"], &format!("selectors = ['{{cluster=\"{name}\"}}']")));
    let server = Guarded::start(&tokens.concat(), &["--ha-replica-label", "replica"]);
    let write = |name, replica| {
        let body = snappy(&request_v1(&sent(&[("x", replica, 1.0)], 1)));
        send(&server.annal, name, "POST /api/v1/write", V1_HEADERS, &body).status
    };
    assert_eq!([write("y", "c"), write("x", "a"), write("x", "b")], [400, 204, 202]);
}

#[test]
fn real_servers_fail_over() {
    let annal =
        start(&["--ha-replica-label", "replica", "--ha-cluster-label", "site", "--ha-failover-seconds", "5"]);
    // Each server's target shows which it is, in a series that both name alike.
    let prometheus = |replica: u32, message| {
        let target =
            mock::serve("text/plain; version=0.0.4", move |_| format!("source {replica}\n").into_bytes());
        let config = format!(
            "
global: {{scrape_interval: 200ms, external_labels: {{site: north, replica: r{replica}}}}}
scrape_configs: [{{job_name: plant, static_configs: [{{targets: ['{target}'], labels: {{instance: pump}}}}]}}]
remote_write: [{{url: '{url}{WRITE}', protobuf_message: {message}, queue_config: {{batch_send_deadline: 50ms}}}}]
",
            url = annal.url()
        );
        peers::prometheus(&config, &["--scrape.discovery-reload-interval=100ms"])
    };
    let sources = || {
        let data = annal.read(query(&[("__name__", MatcherType::Equal, "source")], 0, i64::MAX));
        assert!(data.len() <= 1 && data.keys().all(|labels| labels.get("replica").is_none()), "{data:?}");
        let values = data.into_values().flat_map(|samples| samples.into_values());
        let mut values: Vec<_> = values.filter(|value| matches!(value, Value::Float(1.0 | 2.0))).collect();
        values.dedup();
        values
    };
    let mut first = prometheus(1, "prometheus.WriteRequest");
    wait_for("the first server", || sources().pop());
    let second = prometheus(2, "io.prometheus.write.v2.Request");
    wait_for("discards", || (annal.metric("annal_ha_discarded_total") > 30.0).then_some(()));
    assert_eq!(sources(), [Value::Float(1.0)]);
    first.kill();
    wait_for("the second server", || (sources().len() > 1).then_some(()));
    assert_eq!(sources(), [Value::Float(1.0), Value::Float(2.0)]);
    assert_eq!(annal.metric("annal_ha_failovers_total"), 1.0);
    assert_eq!(second.metric("prometheus_remote_storage_samples_failed_total"), 0.0);
}
