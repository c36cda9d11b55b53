//! The one list of what the server says about itself, for `/metrics`, `annal stats` and the web page alike.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use annal_histogram::Snapshot;
use annal_store::Stats;

use self::Figure::{Bytes, Count, Durations, Time};
use super::Server;
use crate::{machine, shipping};

pub const WRITTEN: &str = "annal_written_total";
pub const REFUSED: &str = "annal_refused_total";
pub const FAILED: &str = "annal_failed_requests_total";

/// A metric. It is a counter if its name ends in `_total`.
pub struct Family {
    pub name: &'static str,
    pub help: &'static str,
    /// Label values are annal's own words, never a client's.
    pub members: Vec<(Vec<(&'static str, String)>, Figure)>,
}

pub enum Figure {
    Count(u64),
    Bytes(u64),
    Time(Duration),
    /// In nanoseconds.
    Durations(Snapshot),
}

pub fn gather(server: &Server) -> Vec<Family> {
    [
        of_process(server),
        of_store(server.store.stats()),
        of_scrub(server),
        shipping::figures(server),
        server.replication.figures(),
        of_traffic(server),
        of_pairs(server),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn single(name: &'static str, help: &'static str, figure: Figure) -> Family {
    Family { name, help, members: vec![(vec![], figure)] }
}

fn by(label: &'static str, name: &'static str, help: &'static str, counts: BTreeMap<&str, u64>) -> Family {
    let members = counts.into_iter().map(|(value, count)| (vec![(label, value.to_owned())], Count(count)));
    Family { name, help, members: members.collect() }
}

fn of_process(server: &Server) -> Vec<Family> {
    let usage = machine::usage();
    vec![
        by("version", "annal_build_info", "Version", [(env!("CARGO_PKG_VERSION"), 1)].into()),
        single("annal_uptime_seconds", "Uptime", Time(server.started.elapsed())),
        single("process_cpu_seconds_total", "CPU time", Time(usage.cpu_time)),
        single("process_resident_memory_bytes", "Resident memory", Bytes(usage.resident_bytes)),
        single("annal_memory_limit_bytes", "Memory limit", Bytes(server.config.memory.as_u64())),
        single("annal_receiving_bytes", "Bodies being received", Bytes(server.receiving.in_use())),
        single("annal_decoding_bytes", "Bodies being decoded", Bytes(server.decoding.in_use())),
        single("annal_uploading_bytes", "Objects being received", Bytes(server.uploading.in_use())),
        single("annal_downloading_bytes", "Objects being sent", Bytes(server.downloading.in_use())),
        single("annal_running_reads", "Reads running", Count(server.reading.in_use())),
        single("annal_sql_memory_bytes", "Memory of SQL's results", Bytes(server.sql_memory.in_use())),
        single("annal_http_connections", "HTTP connections", Count(server.front.places.in_use())),
        single(
            "annal_slow_clients",
            "Slow clients being awaited",
            Count(server.front.lanes.connections.in_use()),
        ),
        single("annal_iotdb_connections", "IoTDB connections", Count(server.iotdb_connections.in_use())),
    ]
}

fn of_store(stats: Stats) -> Vec<Family> {
    vec![
        single("annal_series", "Series", Count(stats.series)),
        single("annal_active_series", "Active series", Count(stats.active_series)),
        single("annal_active_series_limit", "Limit on active series", Count(stats.max_active_series)),
        single("annal_head_samples", "Samples in the head", Count(stats.head_samples)),
        single("annal_head_bytes", "Memory of the head", Bytes(stats.head_bytes)),
        single("annal_cache_bytes", "Memory of the cache", Bytes(stats.cache_bytes)),
        single("annal_log_bytes", "Size of the log", Bytes(stats.log_bytes)),
        single("annal_segments", "Segments", Count(stats.segments)),
        single("annal_segment_samples", "Samples in segments", Count(stats.segment_samples)),
        single("annal_segment_bytes", "Size of segments", Bytes(stats.segment_bytes)),
        single("annal_packs", "Packs", Count(stats.packs)),
        single("annal_pack_bytes", "Size of packs", Bytes(stats.pack_bytes)),
        single("annal_dead_pack_bytes", "Deleted objects still in packs", Bytes(stats.dead_pack_bytes)),
        single("annal_pack_written_bytes_total", "Written to packs", Bytes(stats.pack_bytes_written)),
        single("annal_catalog_tables", "Catalog tables", Count(stats.catalog_tables)),
        single("annal_catalog_bytes", "Size of the catalog", Bytes(stats.catalog_bytes)),
        single("annal_disk_spare_bytes", "Room left for writes", Bytes(stats.disk_spare_bytes)),
        single("annal_disk_full", "Writes refused for lack of room", Count(stats.is_disk_full.into())),
        single("annal_expired_samples_total", "Samples removed by retention", Count(stats.samples_expired)),
        single("annal_evicted_samples_total", "Samples dropped for the quota", Count(stats.samples_evicted)),
        single("annal_stored_bytes", "Size of all files in use", Bytes(stats.stored_bytes())),
        single("annal_quota_bytes", "Quota, or 0", Bytes(stats.quota_bytes.unwrap_or(0))),
        single("annal_clock_doubt_seconds", "Clock's lead over retention's", Time(stats.clock_doubt)),
        single("annal_pending_deletes", "Deletes awaiting compaction", Count(stats.pending_deletes)),
        single("annal_damage_found_total", "Damaged files found", Count(stats.damage_found)),
        single(
            "annal_background_failures_total",
            "Failed flushes and compactions",
            Count(stats.background_failures),
        ),
        single("annal_fsync_duration_seconds", "Fsync time", Durations(stats.fsync)),
        single("annal_flush_duration_seconds", "Flush time", Durations(stats.flush)),
        single("annal_compaction_duration_seconds", "Compaction time", Durations(stats.compaction)),
    ]
}

fn of_scrub(server: &Server) -> Vec<Family> {
    let status = server.scrubber.status();
    let damaged = status.findings.iter().filter(|finding| !finding.is_mended).count() as u64;
    let finished = status.last_finished.map_or(0, |time| time.millis().max(0) as u64 / 1000);
    vec![
        single("annal_damaged_files", "Files that need a repair", Count(damaged)),
        single("annal_scrub_read_bytes_total", "Read by the scrub", Bytes(status.read_bytes)),
        single("annal_scrub_left_bytes", "Left to scrub", Bytes(status.total_bytes - status.checked_bytes)),
        single(
            "annal_scrub_finished_timestamp_seconds",
            "Unix time of the last whole scrub",
            Count(finished),
        ),
    ]
}

fn of_pairs(server: &Server) -> Vec<Family> {
    let Some(pairs) = &server.pairs else { return Vec::new() };
    vec![
        single("annal_ha_clusters", "Prometheus pairs that are sending", Count(pairs.clusters())),
        single("annal_ha_failovers_total", "Failovers of Prometheus pairs", Count(pairs.failovers())),
        by(
            "kind",
            "annal_ha_discarded_total",
            "Discarded from other replicas",
            server.traffic.discarded.counts(),
        ),
    ]
}

fn of_traffic(server: &Server) -> Vec<Family> {
    let (traffic, delayed) = (&server.traffic, server.audit.delayed.load(Relaxed));
    let failures = traffic.failures().into_iter().map(|(reason, failures)| (reason, failures.count));
    let (mut counts, mut durations) = (Vec::new(), Vec::new());
    for (route, nanos, by_status) in traffic.requests() {
        for (status, count) in by_status {
            counts.push((vec![("route", route.clone()), ("status", status.to_string())], Count(count)));
        }
        durations.push((vec![("route", route)], Durations(nanos)));
    }
    vec![
        by("kind", WRITTEN, "Written", traffic.written.counts()),
        by("reason", REFUSED, "Refused", traffic.refused.counts()),
        by("reason", FAILED, "Failed requests", failures.collect()),
        single("annal_audit_delayed_total", "Audit entries that the disk refused", Count(delayed)),
        by("method", "annal_iotdb_calls_total", "IoTDB calls", traffic.iotdb_calls.counts()),
        single(
            "annal_iotdb_call_duration_seconds",
            "IoTDB call time",
            Durations(traffic.iotdb_nanos.snapshot()),
        ),
        Family { name: "annal_http_requests_total", help: "Requests", members: counts },
        Family { name: "annal_http_request_duration_seconds", help: "Request time", members: durations },
    ]
}
