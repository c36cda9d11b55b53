//! Opens the server's store: on its own, as a writer that ships to S3, or as a reader.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use annal_remote::{Bucket, Credentials, Writer, WriterOptions};
use annal_store::{Erased, Options, Store};
use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, getpid, kill_process};

use crate::client::is_server_url;
use crate::config::Config;
use crate::reading::{self, Reading};
use crate::server::Server;
use crate::server::error::{ApiError, Reason};
use crate::server::figures::Figure::{Bytes, Count};
use crate::server::figures::{Family, single};

impl Config {
    pub fn s3_credentials(&self) -> Credentials {
        Credentials::asking_instance(self.s3_instance_credentials)
    }

    pub fn check_shipping(&self) -> Result<()> {
        self.check_reading()?;
        ensure!(
            self.s3.is_none() || self.node.is_some() || self.reader,
            "with --s3, give this writer a name, --node NAME, or make it a --reader"
        );
        ensure!(self.node.is_none() || self.s3.is_some(), "--node names a writer in a bucket; give --s3 too");
        if let Some(url) = &self.advertise_url {
            ensure!(
                is_server_url(url),
                "advertise_url is {url:?}, but takes a URL such as http://10.0.0.7:9201"
            );
            ensure!(
                !url.contains('@'),
                "advertise_url is stored in the bucket, so it cannot have a password"
            );
        }
        ensure!(
            self.node.is_none() || self.advertise_url.is_some() || !self.listen.ip().is_unspecified(),
            "readers cannot reach this writer at {}; say where they can with --advertise-url",
            self.listen
        );
        Ok(())
    }
}

pub fn open(
    config: &Config,
    options: Options,
    scheme: &str,
    address: SocketAddr,
) -> Result<(Store, Option<Arc<Writer>>, Option<Reading>)> {
    if let Some(url) = config.s3.as_deref().filter(|_| config.reader) {
        return reading::open(config, url, options).map(|(store, reading)| (store, None, Some(reading)));
    }
    let (Some(url), Some(name)) = (config.s3.clone(), config.node.clone()) else {
        annal_remote::refuse_if_shipped(&config.data)?;
        return Ok((Store::open(&config.data, options)?, None, None));
    };
    let advertised_url = config.advertise_url.as_deref().map(|url| url.trim_end_matches('/').to_owned());
    let writer_options = WriterOptions {
        url,
        credentials: config.s3_credentials(),
        name,
        advertised_url: advertised_url.unwrap_or_else(|| format!("{scheme}://{address}")),
        cache_bytes: config.cache_size.as_u64(),
        interval: Duration::from_secs(config.ship_seconds.get().into()),
        grace: Duration::from_secs(config.s3_grace_seconds.into()),
        // What it took from now on would never be read.
        on_fenced: Box::new(|| _ = kill_process(getpid(), Signal::TERM)),
    };
    let (store, writer) = Writer::open(&config.data, options, writer_options)?;
    Ok((store, Some(writer), None))
}

impl Server {
    /// On a writer, returns once all that has been acknowledged is in the bucket.
    pub fn ship(&self) -> Result<(), ApiError> {
        let unshipped = |cause| format!("it is done on this node's disk, but not shipped: {cause}");
        self.writer
            .iter()
            .try_for_each(|it| it.ship())
            .map_err(|it| ApiError::new(Reason::Unavailable, unshipped(it)))
    }

    /// On a writer, what `erase` removes also leaves the bucket.
    pub fn erase(&self, erase: impl FnOnce() -> annal_store::Result<Erased>) -> Result<Erased, ApiError> {
        let Some(writer) = &self.writer else { return Ok(erase()?) };
        writer.erase(erase)?.map_err(|cause| {
            ApiError::new(
                Reason::Unavailable,
                format!("the bucket may still have it, so erase again: {cause}"),
            )
        })
    }

    /// To be called once the store is closed.
    pub fn stop_shipping(&self, is_flushed: bool) -> Result<()> {
        let stopped = self.writer.iter().try_for_each(|writer| writer.stop(is_flushed));
        stopped.context("cannot ship at the stop, so the newest writes may be only in the data folder")
    }
}

pub fn figures(server: &Server) -> Vec<Family> {
    let Some(writer) = &server.writer else { return reading::figures(server) };
    let (status, bucket) = (writer.status(), writer.bucket());
    let shipped = status.shipped_until.map_or(0, |time| time.millis().max(0) as u64 / 1000);
    let own = [
        single("annal_s3_shipped_timestamp_seconds", "Unix time up to which all is shipped", Count(shipped)),
        single("annal_s3_unshipped_bytes", "Files not shipped yet", Bytes(status.unshipped_bytes)),
        single("annal_s3_local_bytes", "Files on the disk", Bytes(status.local_bytes)),
        single("annal_s3_evicted_bytes", "Files only in the bucket", Bytes(status.evicted_bytes)),
        single("annal_s3_failures_total", "Failed attempts at the bucket", Count(status.failures)),
        single("annal_s3_sent_bytes_total", "Sent to the bucket", Bytes(bucket.sent_bytes.load(Relaxed))),
        single("annal_readers", "Readers that have asked lately", Count(writer.leases().count() as u64)),
    ];
    own.into_iter().chain(fetching_figures(bucket, status.fetched_bytes)).collect()
}

/// Those that writers and readers share.
pub fn fetching_figures(bucket: &Bucket, cached_bytes: u64) -> [Family; 3] {
    [
        single("annal_s3_cache_bytes", "Parts fetched from the bucket", Bytes(cached_bytes)),
        single("annal_s3_requests_total", "Requests to the bucket", Count(bucket.requests.load(Relaxed))),
        single(
            "annal_s3_read_requests_total",
            "Those for parts of files",
            Count(bucket.part_requests.load(Relaxed)),
        ),
    ]
}
