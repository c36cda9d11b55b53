//! The running server: what its routes share, and its life from start to clean shutdown.

pub mod access;
pub mod body;
pub mod budget;
pub mod connections;
pub mod descriptors;
pub mod error;
pub mod figures;
pub mod intake;
mod lenient;
pub mod pace;
pub mod quick_queries;
pub mod streaming;
pub mod text_reply;
pub mod traffic;
mod watched;

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use annal_promql::Engine;
use annal_store::{Priority, Scrubber, Store, lower_thread_priority};
use annal_wire::remote_write::Pairs;
use anyhow::{Context, Result};
use bytesize::ByteSize;
use rustix::process::Signal;
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tracing::info;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::budget::Budget;
use self::connections::Front;
use self::quick_queries::QuickQueries;
use self::traffic::Traffic;
use crate::access::audit::Audit;
use crate::access::{Caller, Tokens, reload};
use crate::config::Config;
use crate::iotdb::sessions;
use crate::replication::Replication;
use crate::{machine, retention, routes, shipping};

/// How long requests in progress get to finish at shutdown.
const GRACE: Duration = Duration::from_secs(10);

const MAX_FOLLOWERS: usize = 1000;

/// The allocator keeps freed memory for a second, which under load is up to 200 MB. With less than this,
/// it gives memory back at once, at some cost in speed.
const TIGHT_MEMORY: ByteSize = ByteSize::gib(1);

/// The server, as one caller sees it.
pub struct Server {
    /// It has only the series that the caller's token allows.
    pub store: Store,
    pub caller: Caller,
    /// On a reader, why its answer may be incomplete.
    pub warnings: Vec<String>,
    common: Arc<Common>,
}

/// What is the same for all callers.
pub struct Common {
    pub config: Config,
    pub front: Arc<Front>,
    pub pairs: Option<Pairs>,
    pub tokens: Tokens,
    pub audit: Audit,
    pub scrubber: Scrubber,
    pub writer: Option<Arc<annal_remote::Writer>>,
    pub replication: Replication,
    pub as_reader: Option<crate::reading::Reading>,
    pub engine: Engine,
    pub quick_queries: QuickQueries,
    /// Runs reads, on threads that give way to writes.
    pub readers: Handle,
    pub started: Instant,
    pub traffic: Traffic,
    /// Bytes of bodies as they were sent. Nothing waits for these, so holding some of them cannot deadlock.
    pub receiving: Budget,
    /// Bytes of decompressed bodies and of what is decoded from them.
    pub decoding: Budget,
    /// Bytes of objects on their way in, and out. They are apart so that objects cannot crowd samples out.
    pub uploading: Budget,
    pub downloading: Budget,
    /// Reads in progress.
    pub reading: Budget,
    /// Clients that follow live values.
    pub following: Budget,
    /// Ends the replies that would otherwise never end.
    pub is_stopping: Arc<AtomicBool>,
    /// Bytes that tree SQL's open queries and unsent answers hold.
    pub sql_memory: Budget,
    pub iotdb_connections: Budget,
}

/// Serves until SIGTERM or SIGINT.
pub fn run(config: Config) -> Result<()> {
    run_with(config, |_, _, open_routes| {
        open_routes();
        Ok(())
    })
}

/// Like [`run`], but `prepare` gets the server and its address before any client does, and then opens the routes.
pub fn run_with(
    config: Config,
    prepare: impl FnOnce(&Arc<Server>, SocketAddr, &dyn Fn()) -> Result<()>,
) -> Result<()> {
    let level = tracing::Level::from(config.log_level);
    let log = tracing_subscriber::fmt().with_max_level(level);
    // The S3 client would tell of each retry.
    let quieter = Targets::new().with_default(level).with_target("object_store", tracing::Level::WARN);
    // A log on a full disk must not take requests down with it.
    log.with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .finish()
        .with(quieter)
        .init();
    if config.memory < TIGHT_MEMORY {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    }
    // These threads only move bytes: the work is done on blocking ones.
    let network_threads = machine::cores().div_ceil(4);
    let runtime = Builder::new_multi_thread().worker_threads(network_threads).enable_all().build()?;
    let readers = Builder::new_current_thread()
        .thread_name("read")
        .on_thread_start(|| lower_thread_priority(Priority::Read))
        .build()?;
    let server = runtime.block_on(serve(config, readers.handle().clone(), prepare));
    readers.shutdown_background();
    runtime.shutdown_background();
    let server = server?;
    server.scrubber.stop();
    server.replication.stop();
    let closed = server.store.close();
    server.audit.close();
    let shipped = server.stop_shipping(closed.is_ok());
    closed.context("cannot flush at the stop, so the next start will replay the log").and(shipped)?;
    info!("stopped");
    Ok(())
}

async fn serve(
    config: Config,
    readers: Handle,
    prepare: impl FnOnce(&Arc<Server>, SocketAddr, &dyn Fn()) -> Result<()>,
) -> Result<Arc<Server>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // With a handler, a limit on file size fails the write as a full disk does, instead of ending the process.
    drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
    let hangups = signal(SignalKind::hangup())?;
    let front = Front::new(&config, routes::starting());
    let listen =
        |address| connections::listen(address).with_context(|| format!("cannot listen on {address}"));
    let listener = listen(config.listen)?;
    let (scheme, address) = (if front.tls.is_on() { "https" } else { "http" }, listener.local_addr()?);
    let iotdb_listener = config.iotdb_listen.map(listen).transpose()?;
    info!(version = env!("CARGO_PKG_VERSION"), data = ?config.data, memory = %config.memory, "starting");

    // Probes are answered while the log is replayed.
    let ready = Arc::new(OnceLock::new());
    let is_stopping = Arc::new(AtomicBool::new(false));
    let (raised, (running, stopping)) = (is_stopping.clone(), watch::channel(()));
    let stop = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        info!("stopping");
        raised.store(true, Relaxed);
        drop(running);
    };
    let serving = tokio::spawn(connections::serve(listener, front.clone(), ready.clone(), stop, GRACE));
    let query_options = config.query_options();
    // The engine's threads inherit the priority of the one that starts them.
    let engine = readers.spawn_blocking(|| Engine::new(query_options)).await?;
    let server = Arc::new(
        spawn_blocking(move || Server::open(config, front, (scheme, address), engine, readers, is_stopping))
            .await??,
    );
    if let Some(listener) = &iotdb_listener {
        info!("IoTDB's sessions are on {}", listener.local_addr()?);
    }
    if !server.config.reader {
        retention::record_at_start(&server);
    }
    tokio::spawn(reload::attend(server.clone(), hangups));
    prepare(&server, address, &|| _ = ready.get_or_init(|| routes::ready(&server)))?;
    info!("ready on {scheme}://{address}");
    if let Some(listener) = iotdb_listener {
        tokio::spawn(sessions::serve(listener, server.clone(), stopping, GRACE)).await?;
    }
    serving.await?;
    Ok(server)
}

impl Server {
    fn open(
        config: Config,
        front: Arc<Front>,
        (scheme, address): (&str, SocketAddr),
        engine: Engine,
        readers: Handle,
        is_stopping: Arc<AtomicBool>,
    ) -> Result<Self> {
        let (descriptors, mut options) = (front.descriptors, config.store_options());
        options.tuning.streaming_uploads = descriptors.uploads;
        let (started, (store, writer, as_reader)) =
            (Instant::now(), shipping::open(&config, options, scheme, address)?);
        let common = Common {
            started,
            front,
            pairs: config.pairs(),
            tokens: Tokens::new(config.token_entries.clone(), store.clone()),
            audit: Audit::new(&config.audit_folder(), config.audit_size.as_u64(), &store),
            scrubber: Scrubber::start(&store, config.scrub())?,
            writer,
            replication: Replication::start(&store, &config.replicas, &config.forget_replicas)?,
            as_reader,
            traffic: Traffic::default(),
            receiving: Budget::new(pace::beyond(config.receiving_bytes()), "receiving too many bodies"),
            decoding: Budget::new(config.decoding_bytes(), "decoding too many writes"),
            uploading: Budget::new(pace::beyond(config.uploading_bytes()), "receiving too many objects"),
            downloading: Budget::new(pace::beyond(config.downloading_bytes()), "sending too many objects"),
            reading: Budget::new(config.max_concurrent_reads.get(), "running too many reads"),
            following: Budget::new(
                MAX_FOLLOWERS.min(descriptors.http_connections / 8),
                "followed live by too many clients",
            ),
            is_stopping,
            sql_memory: Budget::new(config.query_options().memory_bytes, "holding too many results of SQL"),
            iotdb_connections: Budget::new(
                descriptors.iotdb_connections,
                "at its limit of IoTDB connections",
            ),
            config,
            engine,
            quick_queries: QuickQueries::default(),
            readers,
        };
        let caller = Caller { grant: common.tokens.own.clone(), address: None };
        Ok(Self { store, caller, warnings: Vec::new(), common: Arc::new(common) })
    }

    pub fn as_seen_by(&self, caller: Caller) -> Arc<Self> {
        Arc::new(Self {
            store: caller.grant.store.clone(),
            caller,
            warnings: Vec::new(),
            common: self.common.clone(),
        })
    }

    pub fn with_warnings(&self, warnings: Vec<String>) -> Arc<Self> {
        Arc::new(Self {
            store: self.store.clone(),
            caller: self.caller.clone(),
            warnings,
            common: self.common.clone(),
        })
    }
}

impl Deref for Server {
    type Target = Common;

    fn deref(&self) -> &Common {
        &self.common
    }
}
