//! Opens the server's store as a reader of all writers in a bucket.

use std::fs;
use std::io::ErrorKind;
use std::sync::Arc;

use annal_remote::{Bucket, Cache, Reader, ReaderOptions};
use annal_store::disk::{Disk, OsDisk};
use annal_store::{Folder, Options, Retention, Store};
use anyhow::{Context, Result, ensure};

use crate::access::Need;
use crate::config::Config;
use crate::server::Server;
use crate::server::error::{ApiError, Reason};
use crate::server::figures::Family;
use crate::server::figures::Figure::Count;
use crate::token::Token;
use crate::{client, shipping, tls};

/// One for each writer that an answer may lack something of.
pub const WARNING_HEADER: &str = "x-annal-warning";
/// In the data folder. It has all writers' series, and is made anew at each start.
const UNION: &str = "joined-catalog";

pub struct Reading {
    reader: Reader,
    _folder_lock: Box<dyn Send + Sync>,
}

impl Config {
    pub fn check_reading(&self) -> Result<()> {
        if !self.reader {
            let has_none = self.writer_token_file.is_none() && self.writer_ca_file.is_none();
            ensure!(has_none, "--writer-token-file and --writer-ca-file are for a reader; give --reader too");
            return Ok(());
        }
        ensure!(self.replicas.is_empty(), "a reader has no changes to replicate; let its writers send them");
        ensure!(self.s3.is_some(), "--reader needs the writers' bucket; give --s3 too");
        ensure!(self.node.is_none(), "a reader has no name in the bucket; give --reader or --node, not both");
        ensure!(
            self.kept == Retention::default(),
            "a reader goes by each writer's retention, and takes none"
        );
        Ok(())
    }
}

pub fn open(config: &Config, url: &str, options: Options) -> Result<(Store, Reading)> {
    let (data, union) = (&config.data, config.data.join(UNION));
    let token = config.writer_token_file.as_deref().map(Token::read).transpose()?;
    let agent = client::agent(tls::for_client(config.writer_ca_file.as_deref())?);
    let bucket = Bucket::connect(url, config.s3_credentials())?;
    let storage_groups = annal_remote::storage_groups(&bucket)?.or(options.storage_groups);
    let options = Options { storage_groups, objects_folder: None, ..options };

    OsDisk.create_folder(data).with_context(|| format!("cannot create {}", data.display()))?;
    let _folder_lock = OsDisk.lock(data)?.ok_or_else(|| annal_store::Error::Locked { path: data.clone() })?;
    let has_store = Folder::new(data, &options).has_store()?;
    ensure!(
        !has_store,
        "{} has a store, which a reader would not show; give it a folder of its own",
        data.display()
    );
    match fs::remove_dir_all(&union) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        removed => removed.with_context(|| format!("cannot empty {}", union.display()))?,
    }
    let memory_bytes_each = options.memory_bytes / 8;
    let store = Store::open(union, options)?;
    let reader = Reader::start(ReaderOptions {
        bucket,
        cache: Cache::new(data, config.cache_size.as_u64().min(OsDisk.space(data)?.free_bytes / 2))?,
        store: store.clone(),
        memory_bytes_each,
        agent,
        authorization: token.as_ref().map(Token::authorization),
    })?;
    Ok((store, Reading { reader, _folder_lock }))
}

impl Server {
    /// On a reader, waits for the writers' latest, and gives itself with the warnings that the answer must carry.
    pub async fn caught_up(self: Arc<Self>) -> Arc<Self> {
        let Some(Reading { reader, .. }) = &self.as_reader else { return self };
        self.with_warnings(reader.catch_up().await)
    }

    /// Fails on a reader, if the need is that of a change.
    pub fn refuse_change(&self, need: Need) -> Result<(), ApiError> {
        let is_change = matches!(need, Need::Write | Need::Delete | Need::Upkeep | Need::Administer);
        if is_change && self.as_reader.is_some() {
            let message = "this server is a reader, and changes nothing; send this to a writer";
            return Err(ApiError::new(Reason::Forbidden, message));
        }
        Ok(())
    }
}

pub fn figures(server: &Server) -> Vec<Family> {
    let Some(Reading { reader, .. }) = &server.as_reader else { return Vec::new() };
    let member =
        |(name, has_failed): (_, bool)| (vec![("node", format!("{name}"))], Count(has_failed.into()));
    let members = reader.writers().into_iter().map(member).collect();
    let ReaderOptions { bucket, cache, .. } = reader.options();
    let unreachable =
        Family { name: "annal_writer_unreachable", help: "Whether a writer is out of reach", members };
    [unreachable].into_iter().chain(shipping::fetching_figures(bucket, cache.bytes())).collect()
}
