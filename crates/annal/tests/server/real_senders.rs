//! What real Prometheus and vmagent send is what is stored.

use std::sync::Arc;

use annal_model::{MetricType, ResetHint, STALE_MARKER_BITS, Samples, Selector, TimeRange, Value};
use annal_store::{Options, Store};
use annal_testkit::remote::query;
use annal_testkit::{Client, Data, peers, wait_for};
use annal_wire::prompb::MatcherType;

use crate::scrape_target::{self, BRIEF_SCRAPES};
use crate::{WRITE, mock, start};

const SCRAPES: usize = 8;

fn samples_of(data: &Data, name: &str) -> Vec<(i64, Value)> {
    let named = data.iter().filter(|(labels, _)| labels.metric() == Some(name));
    named.flat_map(|(_, samples)| samples.clone()).collect()
}

fn is_stale(value: &Value) -> bool {
    matches!(value, Value::Histogram(histogram) if histogram.is_stale())
        || value.scalar_bits() == Some(STALE_MARKER_BITS)
}

/// Prometheus's own storage works out reset hints afresh, and may change the type of a stale marker.
fn as_prometheus_keeps_it(server: &Client, end_ms: i64) -> Data {
    let mut data = server.read(query(&[("job", MatcherType::Equal, "plant")], 0, end_ms));
    for value in data.values_mut().flat_map(|samples| samples.values_mut()) {
        if is_stale(value) {
            *value = Value::Float(f64::from_bits(STALE_MARKER_BITS));
        } else if let Value::Histogram(histogram) = value {
            Arc::make_mut(histogram).reset_hint = ResetHint::Unknown;
        }
    }
    data
}

fn check_prometheus_sending(message: &str) {
    let mut annal = start(&[]);
    let config = format!(
        "
global: {{scrape_interval: 250ms}}
scrape_configs: [{{job_name: plant, static_configs: [{{targets: ['{target}']}}]}}]
remote_write:
  - url: {url}{WRITE}
    protobuf_message: {message}
    send_exemplars: true
    send_native_histograms: true
    metadata_config: {{send_interval: 200ms}}
    queue_config: {{batch_send_deadline: 50ms, max_shards: 1}}
",
        target = scrape_target::serve(),
        url = annal.url()
    );
    let features = "--enable-feature=native-histograms,exemplar-storage,metadata-wal-records";
    let mut prometheus = peers::prometheus(&config, &[features, "--scrape.discovery-reload-interval=100ms"]);
    // One shard sends in order, so everything before the newest scrape has arrived.
    let end_ms =
        wait_for("scrapes", || Some(samples_of(&annal.read_all(), "jobs_total").get(SCRAPES)?.0 - 1));
    let sent = as_prometheus_keeps_it(&prometheus, end_ms);
    assert_eq!(prometheus.metric("prometheus_remote_storage_samples_failed_total"), 0.0);
    prometheus.kill();

    for name in ["brief_level", "brief_latency"] {
        let brief = samples_of(&sent, name);
        assert!(brief.len() <= BRIEF_SCRAPES as usize + 1 && brief.len() > 1, "{brief:?}");
    }
    assert!(is_stale(&samples_of(&sent, "brief_level").last().unwrap().1));
    assert!(matches!(samples_of(&sent, "weights")[..], [(_, Value::Histogram(_)), _, ..]));
    assert_eq!(annal.metric("annal_failed_requests_total"), 0.0);
    annal.in_every_state(|annal, state| assert_eq!(as_prometheus_keeps_it(annal, end_ms), sent, "{state}"));

    annal.stop();
    let store = Store::open(annal.data(), Options::default()).unwrap();
    let jobs = [Selector::equal("__name__", "jobs_total")];
    let (selection, mut exemplars) =
        (store.select(&jobs, TimeRange::from_millis(0, end_ms)).unwrap(), Samples::default());
    selection.reader().exemplars(selection.ids()[0], &mut exemplars).unwrap();
    // On a busy machine a scrape can time out, which leaves a stale marker and no exemplar.
    let mut scrapes = samples_of(&sent, "jobs_total");
    scrapes.retain(|(_, value)| !is_stale(value));
    assert_eq!(exemplars.len(), scrapes.len());
    for (sample, (millis, scrape)) in exemplars.iter().zip(scrapes) {
        let (Value::Exemplar(exemplar), Value::Float(scrape)) = (&sample.value, scrape) else {
            panic!("{sample:?}")
        };
        assert_eq!((sample.time.millis(), exemplar.value), (millis, scrape / 2.0));
        assert_eq!(exemplar.labels.get("trace_id"), Some(&*scrape.to_string()));
    }
    for (name, metric_type) in [("jobs_total", MetricType::Counter), ("latency", MetricType::Histogram)] {
        let metadata = store.metadata(Some(name)).unwrap();
        let described: Vec<_> = metadata.into_iter().map(|entry| (entry.metric_type, entry.help)).collect();
        assert_eq!(described, [(metric_type, format!("Help for {name}."))]);
    }
}

#[test]
fn prometheus_sends_version_1() {
    check_prometheus_sending("prometheus.WriteRequest");
}

#[test]
fn prometheus_sends_version_2() {
    check_prometheus_sending("io.prometheus.write.v2.Request");
}

#[test]
fn vmagent_sends_zstd() {
    let flow = |scrape: u32, pump: u32| f64::from(scrape * 1000 + pump) / 64.0;
    let mut scrape = 0;
    let target = mock::serve("text/plain; version=0.0.4", move |_| {
        scrape += 1;
        let flows = (0..500).map(|pump| format!("flow{{pump=\"{pump}\"}} {}\n", flow(scrape, pump)));
        flows.chain((scrape == 1).then(|| "brief 1\n".to_owned())).collect::<String>().into_bytes()
    });
    let config = format!(
        "scrape_configs: [{{job_name: plant, scrape_interval: 1s, static_configs: [{{targets: ['{target}']}}]}}]"
    );
    let annal = start(&[]);
    let flags = ["-remoteWrite.flushInterval=100ms", "-remoteWrite.queues=1"];
    let mut vmagent = peers::vmagent(&config, &format!("{}{WRITE}", annal.url()), &flags);
    wait_for("scrapes", || (samples_of(&annal.read_all(), "up").len() >= 3).then_some(()));
    let stored = annal.read_all();
    vmagent.kill();

    // It logs a fall back to snappy, which it calls the Prometheus protocol.
    assert!(!vmagent.log().contains("Prometheus remote write"), "{}", vmagent.log());
    assert_eq!(annal.metric("annal_failed_requests_total"), 0.0);
    let flows: Vec<_> = stored.iter().filter(|(labels, _)| labels.metric() == Some("flow")).collect();
    assert_eq!(flows.len(), 500);
    for (labels, samples) in flows {
        let pump = labels.get("pump").unwrap().parse().unwrap();
        let first_two: Vec<_> = samples.values().take(2).cloned().collect();
        assert_eq!(first_two, [1, 2].map(|scrape| Value::Float(flow(scrape, pump))));
    }
    assert!(matches!(&samples_of(&stored, "brief")[..], [(_, Value::Float(1.0)), (_, end)] if is_stale(end)));
}
