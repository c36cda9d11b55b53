//! Opens a writer's folder: one that has shipped before, a store that is new to the bucket, or an empty one,
//! which becomes whatever the bucket has under its name.

use std::io::{Error, ErrorKind, Result};
use std::sync::Arc;
use std::time::Instant;

use annal_store::disk::{Disk, OsDisk};
use annal_store::{Folder, Options, Store};

use super::disk::{Far, TieredDisk};
use super::holder::{Holder, ask_holder, lost_key, put_node, read_node, still_running};
use super::leases::Leases;
use super::positions::{self, Positions};
use super::record::{self, Record};
use super::shipper::MANIFEST;
use super::{Writer, WriterOptions, refusal};
use crate::node::{NOTHING_SHIPPED, NOTICE, SILENCE, VERSION};
use crate::{Bucket, Cache, Credentials, Node};

/// The most of the cache that is for parts of evicted files, which are indexed in memory.
const MAX_FETCHED_BYTES: u64 = 16 << 30;

impl Writer {
    /// Opens the store in `data` and starts to ship it. Only a folder that has shipped before opens while the bucket is down.
    /// Its address must be answering already, with 503, since that is how readers then learn of it.
    pub fn open(
        data: &std::path::Path,
        mut store_options: Options,
        options: WriterOptions,
    ) -> Result<(Store, Arc<Self>)> {
        let (began, bucket) = (Instant::now(), Bucket::connect(&options.url, options.credentials)?);
        let home = Folder::new(data, &store_options);
        let cache = Cache::new(data, fetched_bytes(data, options.cache_bytes)?)?;
        let far = Far::Server(bucket.clone(), cache.clone());
        store_options.disk = Arc::new(TieredDisk { home, name: options.name.clone(), far });
        let folder = Folder::new(data, &store_options);
        let has_store = folder.has_store().map_err(Error::other)?;
        let known = if has_store { Record::read(data)? } else { None };
        if let Some(Record { name, .. }) = known.as_ref().filter(|record| record.name != options.name) {
            return Err(refusal(format!(
                "{} is the folder of the writer {name}, not of {}",
                data.display(),
                options.name
            )));
        }
        if let Some(Record { url, .. }) = known.as_ref().filter(|record| record.url != bucket.url()) {
            return Err(refusal(format!(
                "{} ships to {url}, not to {}. To move it there, copy all the keys, and then change the url in {}",
                data.display(),
                bucket.url(),
                data.join(record::FILE).display()
            )));
        }
        let (has_shipped_here, place) = (known.is_some(), record::place_of(data)?);
        let mut record = known.unwrap_or_else(|| Record {
            version: VERSION,
            url: bucket.url().to_owned(),
            has_instance_credentials: false,
            name: options.name.clone(),
            epoch: fastrand::u64(..),
            runs: Vec::new(),
            place: place.clone(),
            unconfirmed_from: None,
            unused_since: Default::default(),
        });
        record.has_instance_credentials = options.credentials == Credentials::Instance;
        if !has_store {
            bucket.probe()?;
            match (positions::storage_groups(&bucket)?, store_options.storage_groups) {
                (Some(theirs), Some(asked)) if theirs != asked => {
                    return Err(refusal(format!(
                        "the writers of {} have {theirs} storage groups, not {asked}",
                        bucket.url()
                    )));
                }
                (theirs, asked) => store_options.storage_groups = theirs.or(asked),
            }
            restore(&bucket, &folder, &mut record)?;
        }
        let store = Store::open(data, store_options).map_err(Error::other)?;
        let (shipper, status, failures, stopping_since, stopping, threads) = Default::default();
        let writer = Arc::new(Self {
            holder: Holder::new(data.to_owned(), place, record, store.next_file_id()),
            positions: Positions::share(bucket.clone(), &store),
            leases: Leases::new(store.clone()),
            store: store.clone(),
            options,
            bucket,
            cache,
            shipper,
            status,
            failures,
            stopping_since,
            stopping,
            threads,
        });
        if let Err(error) = writer.holder.hold(&writer, true) {
            if !has_shipped_here || !matches!(error.kind(), ErrorKind::NotConnected | ErrorKind::Other) {
                return Err(error);
            }
            writer.holder.save().unwrap_or_else(|error| tracing::warn!("{error}"));
            std::thread::sleep(SILENCE.saturating_sub(began.elapsed()));
        }
        writer.start_threads()?;
        std::thread::sleep(NOTICE);
        Ok((store, writer))
    }
}

/// A quarter of the cache, but little of a small volume.
fn fetched_bytes(data: &std::path::Path, cache_bytes: u64) -> Result<u64> {
    let space = OsDisk.create_folder(data).and_then(|()| OsDisk.space(data));
    let space = space
        .map_err(|cause| Error::new(cause.kind(), format!("cannot create {}: {cause}", data.display())))?;
    Ok((cache_bytes / 4).min(space.total_bytes / 16).min(MAX_FETCHED_BYTES))
}

/// Makes `folder` the writer that the bucket has under this name, if there is one and it is not running.
fn restore(bucket: &Bucket, folder: &Folder, record: &mut Record) -> Result<()> {
    let (name, url, run) = (&record.name.clone(), bucket.url(), fastrand::u64(..));
    let Some((lost, tag)) = read_node(bucket, name)? else {
        return if name.has_files_in(bucket)? { Err(lost_key(bucket, name, Node::FILE)) } else { Ok(()) };
    };
    let key = name.key(MANIFEST);
    let read_manifest = || bucket.get(&key)?.ok_or_else(|| lost_key(bucket, name, MANIFEST));
    // Before anything is changed.
    read_manifest()?;
    let tag = ask_holder(bucket, name, &lost, tag, run)?;
    let has_shipped = read_manifest()?.0 != NOTHING_SHIPPED;
    let unshipping = has_shipped.then(|| folder.begin_unshipping()).transpose().map_err(Error::other)?;
    let node = Node { epoch: record.epoch, is_live: true, run, rival: None, ..lost.clone() };
    put_node(bucket, name, &node, Some(&tag))?.ok_or_else(|| still_running(bucket, name, &lost))?;
    record.runs.push(run);
    let Some(unshipping) = unshipping else { return Ok(()) };
    // With a new manifest, a put of the lost writer's that is still on its way fails too.
    let manifest = loop {
        let (shipped, tag) = read_manifest()?;
        let manifest = folder.skip_ids(&shipped).map_err(Error::other)?;
        if bucket.put_if(&key, manifest.clone().into(), Some(&tag))?.is_some() {
            break manifest;
        }
    };
    record.write(&folder.data)?;
    unshipping.finish(folder, &manifest).map_err(Error::other)?;
    tracing::info!("restored the writer {name} from {url}");
    Ok(())
}
