//! The kit finds the peers' ports, and real Prometheus agrees with its clients.

use annal_model::Labels;
use annal_testkit::{Data, floats, peers};

#[test]
fn prometheus_reads_back_both_write_versions() {
    let messages = "--web.remote-write-receiver.accepted-protobuf-messages";
    let (v1, v2) =
        (format!("{messages}=prometheus.WriteRequest"), format!("{messages}=io.prometheus.write.v2.Request"));
    let mut prometheus = peers::prometheus("", &["--web.enable-remote-write-receiver", &v1, &v2]);
    let series = |name| (Labels::from([("__name__", name)]), floats([(1000, -0.5), (2000, 7.0)]));
    prometheus.write(&Data::from([series("one")])).expect_success();
    prometheus.write_v2(&Data::from([series("two")])).expect_success();
    assert_eq!(prometheus.read_all(), Data::from([series("one"), series("two")]));
    assert_eq!(prometheus.metric("prometheus_tsdb_head_series"), 2.0);
    assert!(prometheus.peak_memory_bytes() > 1 << 20 && !prometheus.cpu_time().is_zero());
    prometheus.stop();
}

#[test]
fn two_servers_get_two_ports() {
    let (first, second) = (peers::victoria_metrics(&[]), peers::victoria_metrics(&[]));
    assert_ne!(first.url(), second.url());
}
