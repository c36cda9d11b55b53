//! The shape of a load, read from its request bodies.

use std::collections::{BTreeMap, BTreeSet};

use annal_load::{Protocol, Synthetic, Workload};
use annal_model::{Labels, STALE_MARKER_BITS};
use annal_wire::prompb::{Sample, WriteRequest};
use prost::Message;

/// Each series' samples in the order sent. Checks that it keeps to one shard, and once to a request.
fn decode(workload: &Workload, scrapes: u64) -> BTreeMap<Labels, Vec<Sample>> {
    let mut sent = BTreeMap::new();
    for shard in 0..workload.shards {
        for request in
            workload.requests(shard, Protocol::V1).take_while(|request| request.last.scrape < scrapes)
        {
            let message = snap::raw::Decoder::new().decompress_vec(&request.body).unwrap();
            let timeseries = WriteRequest::decode(&*message).unwrap().timeseries;
            assert!(timeseries.len() == request.samples && request.samples <= workload.batch_size);
            let mut in_request = BTreeSet::new();
            for series in timeseries {
                assert!(series.labels.is_sorted_by_key(|label| &label.name));
                let labels =
                    Labels::new(series.labels.iter().map(|label| (&*label.name, &*label.value))).unwrap();
                assert!(in_request.insert(labels.clone()) && series.samples.len() == 1);
                let (owner, samples) = sent.entry(labels).or_insert((shard, Vec::new()));
                assert_eq!(*owner, shard);
                samples.extend(series.samples);
            }
        }
    }
    sent.into_iter().map(|(labels, (_, samples))| (labels, samples)).collect()
}

#[test]
fn series_have_the_labels_and_times_asked_for() {
    let source =
        Synthetic { series: 1234, labels: 3, label_length: 200, start_ms: 5, ..Synthetic::default() };
    let sent = decode(&Workload { batch_size: 100, ..Workload::new(source) }, 3);
    assert_eq!(sent.len(), 1234);
    for (labels, samples) in sent {
        assert!(labels.metric().unwrap().starts_with("annal_bench_"));
        assert_eq!(labels.iter().filter(|(_, value)| value.len() == 200).count(), 3);
        assert!(samples.iter().map(|sample| sample.timestamp).eq([5, 15_005, 30_005]));
    }
}

#[test]
fn two_runs_share_no_series() {
    let [first, second] =
        [(); 2].map(|()| decode(&Workload::new(Synthetic { series: 10, ..Synthetic::default() }), 1));
    assert!(first.keys().all(|labels| !second.contains_key(labels)));
}

#[test]
fn churn_replaces_its_share_each_minute_and_marks_the_ends() {
    // With one series, three of the four shards have nothing to send at any time.
    for (series, churn_percent, replaced) in [(2000, 10.0, 1000), (200, 400.0, 4000), (1, 100.0, 5)] {
        let source = Synthetic { series, labels: 0, ..Synthetic::default() };
        let five_minutes = 5 * 4 + 1;
        let sent = decode(&Workload { churn_percent, ..Workload::new(source) }, five_minutes);
        assert_eq!(sent.len(), series + replaced);

        let is_stale = |sample: &&Sample| sample.value.to_bits() == STALE_MARKER_BITS;
        assert_eq!(sent.values().filter_map(|samples| samples.last()).filter(is_stale).count(), replaced);
        let values = sent.values().flatten().filter(|sample| !is_stale(sample));
        assert_eq!(values.count(), series * five_minutes as usize);
    }
}
