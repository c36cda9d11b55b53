//! The server's settings: defaults, then a TOML file, then flags. A key and its flag have the same name.

mod load;

use std::net::{Ipv4Addr, SocketAddr};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use annal_wire::line_protocol;
use annal_wire::remote_write::Pairs;
use annal_wire::{intake, remote_read};
use bytesize::ByteSize;
use clap::{ArgMatches, Args, ValueEnum};
use serde::Deserialize;

pub use self::load::Flags;
use crate::access::entries;
use crate::machine;
use crate::replication::settings::Replica;
use crate::retention::settings::{self, Length, WhenFull};
use crate::tls;
use crate::token::Token;

const MIN_MEMORY: ByteSize = ByteSize::mib(32);

#[derive(Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// A TOML file with any of the other settings, such as max_labels = 64
    #[arg(long = "config", value_name = "FILE")]
    #[serde(skip)]
    file: Option<PathBuf>,
    #[arg(skip)]
    #[serde(skip)]
    flags: ArgMatches,
    /// The data folder [default: annal-data]
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,
    /// The IP address and port; any but loopback needs a token [default: 127.0.0.1:9201]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub listen: SocketAddr,
    /// Where to serve IoTDB's sessions, such as 127.0.0.1:6667; any but loopback needs a token [default: off]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub iotdb_listen: Option<SocketAddr>,
    /// Memory for the store and for writes in flight [default: a quarter of the machine's or cgroup's]
    #[arg(long, value_name = "SIZE")]
    pub memory: ByteSize,
    /// Branches of the tree, fixed when the store is created [default: 5]
    #[arg(long, value_name = "N")]
    storage_groups: Option<NonZeroU32>,
    /// How far back PromQL looks for a series' newest sample [default: 300]
    #[arg(long, value_name = "SECONDS")]
    lookback_seconds: NonZeroU32,
    /// How much the background scrub reads a second; 0 turns it off [default: 4MiB]
    #[arg(long, value_name = "SIZE")]
    scrub_rate: ByteSize,
    /// The least time from the start of one scrub to that of the next [default: 7]
    #[arg(long, value_name = "DAYS")]
    scrub_days: NonZeroU32,
    /// The least severe messages to print [default: info]
    #[arg(long, value_name = "LEVEL")]
    pub log_level: LogLevel,

    /// How long samples and objects are kept where no rule says otherwise, such as 90d or 10y [default: forever]
    #[arg(long, value_name = "LENGTH", help_heading = "Retention")]
    retention: Length,
    #[arg(skip)]
    retention_rules: Vec<settings::Table>,
    /// The most that the store's files may take [default: no limit]
    #[arg(long, value_name = "SIZE", help_heading = "Retention")]
    quota: Option<ByteSize>,
    /// What happens at the quota [default: refuse]
    #[arg(long, value_name = "ACTION", help_heading = "Retention")]
    when_full: Option<WhenFull>,
    /// The four settings above, checked.
    #[arg(skip)]
    #[serde(skip)]
    pub kept: annal_store::Retention,

    /// The folder of packs, which may be on another volume [default: packs, in the data folder]
    #[arg(long, value_name = "DIR", help_heading = "Objects")]
    objects_dir: Option<PathBuf>,
    /// Larger objects and texts go to packs, and the others to segments [default: 100KB]
    #[arg(long, value_name = "SIZE", help_heading = "Objects")]
    pub object_threshold: ByteSize,
    /// The size at which a pack is full [default: 1GiB]
    #[arg(long, value_name = "SIZE", help_heading = "Objects")]
    pack_size: ByteSize,
    /// The largest object [default: 1GiB]
    #[arg(long, value_name = "SIZE", help_heading = "Objects")]
    pub max_object: ByteSize,

    /// The bucket that writers ship to, as s3://BUCKET/PREFIX [default: none]
    #[arg(long, value_name = "URL", help_heading = "S3")]
    pub s3: Option<String>,
    /// This writer's name in the bucket
    #[arg(long, value_name = "NAME", help_heading = "S3")]
    pub node: Option<annal_remote::NodeName>,
    /// Answer reads over all writers in the bucket, and take no writes
    #[arg(long, help_heading = "S3", num_args = 0, default_missing_value = "true", action = clap::ArgAction::Set)]
    pub reader: bool,
    /// For a reader: a file with a token that may read all on every writer
    #[arg(long, value_name = "FILE", help_heading = "S3")]
    pub writer_token_file: Option<PathBuf>,
    /// For a reader: the certificates to trust for writers on https, in PEM [default: the system's]
    #[arg(long, value_name = "FILE", help_heading = "S3")]
    pub writer_ca_file: Option<PathBuf>,
    /// Where readers reach this writer [default: the address that it listens on]
    #[arg(long, value_name = "URL", help_heading = "S3")]
    pub advertise_url: Option<String>,
    /// The most of the disk for what is in the bucket too [default: 10GiB]
    #[arg(long, value_name = "SIZE", help_heading = "S3")]
    pub cache_size: ByteSize,
    /// How often all is shipped, which bounds what a lost disk costs [default: 300]
    #[arg(long, value_name = "SECONDS", help_heading = "S3")]
    pub ship_seconds: NonZeroU32,
    /// How long the bucket keeps a replaced file, for readers' running queries [default: 900]
    #[arg(long, value_name = "SECONDS", help_heading = "S3")]
    pub s3_grace_seconds: u32,
    /// Ask the cloud's metadata address for credentials, if no AWS_* variable gives any
    #[arg(long, help_heading = "S3", num_args = 0, default_missing_value = "true", action = clap::ArgAction::Set)]
    pub s3_instance_credentials: bool,

    /// Another annal that gets all changes; --config can name more, and select series [default: none]
    #[arg(long, value_name = "URL", help_heading = "Replication")]
    replicate_to: Option<String>,
    /// A file that holds the token to show it
    #[arg(long, value_name = "FILE", help_heading = "Replication")]
    replica_token_file: Option<PathBuf>,
    /// Replicas that are gone for good, by name or URL; a store does not start without one that it has had
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Replication")]
    pub forget_replicas: Vec<String>,
    #[arg(skip)]
    pub replicas: Vec<Replica>,

    /// No flag, because other users can read a command line.
    #[arg(skip)]
    token: Option<Token>,
    #[arg(skip)]
    tokens: Vec<entries::Table>,
    /// The single token and the named ones, checked.
    #[arg(skip)]
    #[serde(skip)]
    pub token_entries: Vec<entries::Entry>,
    /// A file that holds an admin's token; --config can name more [default: the variable ANNAL_TOKEN]
    #[arg(long, value_name = "FILE", help_heading = "Access")]
    token_file: Option<PathBuf>,
    /// Host names under which a reverse proxy serves annal
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Access")]
    pub allowed_hosts: Vec<String>,
    /// The server's certificate and its chain, in PEM; with it, all listeners speak TLS
    #[arg(long, value_name = "FILE", help_heading = "Access")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", help_heading = "Access")]
    tls_key: Option<PathBuf>,
    #[arg(skip)]
    #[serde(skip)]
    pub tls_identity: Option<tls::Identity>,
    /// The folder of the audit log [default: audit, in the data folder]
    #[arg(long, value_name = "DIR", help_heading = "Access")]
    audit_dir: Option<PathBuf>,
    /// The most that the audit log keeps [default: 64MiB]
    #[arg(long, value_name = "SIZE", help_heading = "Access")]
    pub audit_size: ByteSize,

    /// The label that tells Prometheus servers of one cluster apart; one is followed, and the label dropped
    #[arg(long, value_name = "NAME", help_heading = "Prometheus pairs")]
    ha_replica_label: Option<String>,
    /// The label that names their cluster [default: cluster]
    #[arg(long, value_name = "NAME", help_heading = "Prometheus pairs")]
    ha_cluster_label: String,
    /// How long the followed server may be silent before another takes over [default: 30]
    #[arg(long, value_name = "SECONDS", help_heading = "Prometheus pairs")]
    ha_failover_seconds: NonZeroU32,

    /// Paths for line protocol, such as root.plant.{area}.{field}; the first that fits a line is used
    #[arg(long, value_name = "TEMPLATES", value_delimiter = ',', help_heading = "Line protocol")]
    influx_templates: Vec<String>,
    /// Tags, such as host, that may change while a templated point stays the same sensor
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Line protocol")]
    influx_ignored_tags: Vec<String>,
    /// A field or tag that is the quality of its line, beside Telegraf's; empty for neither
    #[arg(long, value_name = "NAME", help_heading = "Line protocol")]
    influx_quality: Option<String>,
    /// Whether its numbers are OPC UA's, where 0 is Good, or OPC DA's, where 0 is Bad
    #[arg(long, value_name = "SCHEME", help_heading = "Line protocol")]
    influx_quality_scheme: Option<QualityScheme>,
    /// The four settings above, checked.
    #[arg(skip)]
    #[serde(skip)]
    pub lines: line_protocol::Options,

    /// The largest request body, as sent [default: 32MiB]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    pub max_body: ByteSize,
    /// The largest request body, decompressed [default: 128MiB]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    pub max_decompressed: ByteSize,
    /// The most labels of one series [default: 256]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_labels: usize,
    /// The longest label name [default: 1KiB]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    max_label_name: ByteSize,
    /// The longest label value [default: 64KiB]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    max_label_value: ByteSize,
    /// The most series being written at a time [default: as many as the memory holds]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_active_series: Option<usize>,
    /// The largest sampled remote read reply [default: a quarter of the memory, at most 256MiB]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    max_sampled_reply: Option<ByteSize>,
    /// The most reads that run at once; others wait [default: four for each core]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub max_concurrent_reads: NonZeroUsize,
    /// Memory for all running queries and their answers [default: half of the memory]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    max_query_memory: Option<ByteSize>,
    /// The most connections of IoTDB's sessions [default: 1000]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub max_iotdb_connections: NonZeroUsize,
    /// The longest that a query may run [default: 120]
    #[arg(long, value_name = "SECONDS", help_heading = "Limits")]
    max_query_seconds: NonZeroU32,
    /// How long a body or a reply may stand still, or a request wait for its turn [default: 20]
    #[arg(long, value_name = "SECONDS", help_heading = "Limits")]
    stall_seconds: NonZeroU32,
}

#[derive(Clone, Copy, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum QualityScheme {
    Ua,
    Da,
}

impl From<LogLevel> for tracing::Level {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Debug => Self::DEBUG,
            LogLevel::Info => Self::INFO,
            LogLevel::Warn => Self::WARN,
            LogLevel::Error => Self::ERROR,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        let (labels, store) = (intake::Limits::default(), annal_store::Options::default());
        Self {
            file: None,
            flags: ArgMatches::default(),
            data: "annal-data".into(),
            listen: (Ipv4Addr::LOCALHOST, 9201).into(),
            iotdb_listen: None,
            memory: machine::memory_bytes().map_or(ByteSize::gib(1), |all| ByteSize(all / 4).max(MIN_MEMORY)),
            storage_groups: None,
            lookback_seconds: NonZeroU32::new(300).expect("it is not zero"),
            scrub_rate: ByteSize::mib(4),
            scrub_days: NonZeroU32::new(7).expect("it is not zero"),
            log_level: LogLevel::Info,
            retention: Length::default(),
            retention_rules: Vec::new(),
            quota: None,
            when_full: None,
            kept: Default::default(),
            objects_dir: None,
            object_threshold: ByteSize(store.object_threshold_bytes as u64),
            pack_size: ByteSize(store.tuning.pack_bytes),
            max_object: ByteSize::gib(1),
            s3: None,
            node: None,
            reader: false,
            writer_token_file: None,
            writer_ca_file: None,
            advertise_url: None,
            cache_size: ByteSize::gib(10),
            ship_seconds: NonZeroU32::new(300).expect("it is not zero"),
            s3_grace_seconds: 900,
            s3_instance_credentials: false,
            replicate_to: None,
            replica_token_file: None,
            forget_replicas: Vec::new(),
            replicas: Vec::new(),
            token: None,
            tokens: Vec::new(),
            token_entries: Vec::new(),
            token_file: None,
            allowed_hosts: Vec::new(),
            tls_cert: None,
            tls_key: None,
            tls_identity: None,
            audit_dir: None,
            audit_size: ByteSize::mib(64),
            ha_replica_label: None,
            ha_cluster_label: "cluster".to_owned(),
            ha_failover_seconds: NonZeroU32::new(30).expect("it is not zero"),
            influx_templates: Vec::new(),
            influx_ignored_tags: Vec::new(),
            influx_quality: None,
            influx_quality_scheme: None,
            lines: Default::default(),
            max_body: ByteSize::mib(32),
            max_decompressed: ByteSize::mib(128),
            max_labels: labels.max_labels,
            max_label_name: ByteSize(labels.max_label_name_bytes as u64),
            max_label_value: ByteSize(labels.max_label_value_bytes as u64),
            max_active_series: None,
            max_sampled_reply: None,
            max_concurrent_reads: NonZeroUsize::new(4 * machine::cores()).expect("there is a core"),
            max_query_memory: None,
            max_iotdb_connections: NonZeroUsize::new(1000).expect("it is not zero"),
            max_query_seconds: NonZeroU32::new(120).expect("it is not zero"),
            stall_seconds: NonZeroU32::new(20).expect("it is not zero"),
        }
    }
}

/// A size in memory.
pub fn bytes(size: ByteSize) -> usize {
    size.as_u64().try_into().unwrap_or(usize::MAX)
}

impl Config {
    pub fn audit_folder(&self) -> PathBuf {
        self.audit_dir.clone().unwrap_or_else(|| self.data.join("audit"))
    }

    pub fn is_loopback(&self) -> bool {
        self.listen.ip().to_canonical().is_loopback()
    }

    pub fn stall(&self) -> Duration {
        Duration::from_secs(self.stall_seconds.get().into())
    }

    /// Memory for bodies as they arrive. The largest one must fit.
    pub fn receiving_bytes(&self) -> usize {
        (bytes(self.memory) / 16).max(bytes(self.max_body))
    }

    /// Memory for bodies while they are decompressed and decoded.
    pub fn decoding_bytes(&self) -> usize {
        bytes(self.memory) / 16
    }

    /// Memory for objects as they arrive. The largest request must fit, beside the buffer of a pack.
    pub fn uploading_bytes(&self) -> usize {
        let largest = self.max_body + self.object_threshold + ByteSize::mib(4);
        (bytes(self.memory) / 16).max(bytes(largest))
    }

    /// Memory for objects on their way out.
    pub fn downloading_bytes(&self) -> usize {
        (bytes(self.memory) / 16).max(bytes(ByteSize::mib(16)))
    }

    pub fn store_options(&self) -> annal_store::Options {
        annal_store::Options {
            memory_bytes: bytes(self.memory) / 8 * 7,
            max_active_series: self.max_active_series,
            storage_groups: self.storage_groups.map(u32::from),
            retention: self.kept.clone(),
            objects_folder: self.objects_dir.clone(),
            object_threshold_bytes: bytes(self.object_threshold),
            tuning: annal_store::Tuning { pack_bytes: self.pack_size.as_u64(), ..Default::default() },
            ..Default::default()
        }
    }

    pub fn scrub(&self) -> annal_store::ScrubSettings {
        let interval = Duration::from_hours(24) * self.scrub_days.get();
        annal_store::ScrubSettings { bytes_per_second: self.scrub_rate.as_u64(), interval }
    }

    pub fn write_limits(&self) -> intake::Limits {
        intake::Limits {
            max_labels: self.max_labels,
            max_label_name_bytes: bytes(self.max_label_name),
            max_label_value_bytes: bytes(self.max_label_value),
        }
    }

    pub fn pairs(&self) -> Option<Pairs> {
        let timeout = Duration::from_secs(self.ha_failover_seconds.get().into());
        self.ha_replica_label.as_ref().map(|label| Pairs::new(label, &self.ha_cluster_label, timeout))
    }

    pub fn query_options(&self) -> annal_promql::Options {
        annal_promql::Options {
            threads: machine::cores(),
            memory_bytes: self.max_query_memory.map_or(bytes(self.memory) / 2, bytes),
            timeout: Duration::from_secs(self.max_query_seconds.get().into()),
            lookback: Duration::from_secs(self.lookback_seconds.get().into()),
            ..Default::default()
        }
    }

    pub fn read_limits(&self) -> remote_read::Limits {
        let (usual, memory_bytes) = (remote_read::Limits::default(), bytes(self.memory));
        remote_read::Limits {
            max_sampled_bytes: self
                .max_sampled_reply
                .map_or(usual.max_sampled_bytes.min(memory_bytes / 4), bytes),
            sort_bytes: usual.sort_bytes.min(memory_bytes / 16),
            ..usual
        }
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(
        |_| "give an IP address and a port, such as 127.0.0.1:9201, or 0.0.0.0:9201 for every address",
    )
}
