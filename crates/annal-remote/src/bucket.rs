//! Blocking calls on the keys under one prefix of a bucket.
//!
//! A key that is not there gives [`ErrorKind::NotFound`]. Every other failure gives [`ErrorKind::NotConnected`],
//! which the store takes as a reason to try again and never as damage.

use std::collections::VecDeque;
use std::io::{Error, ErrorKind, Read, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{
    ClientConfigKey, GetOptions, GetRange, MultipartUpload, ObjectStore, ObjectStoreExt, PutMode,
    RetryConfig, UpdateVersion,
};
use tokio::runtime::{Builder, Handle, Runtime};

/// A read that waits longer holds up a query, and whatever runs in the background tries again by itself.
const RETRY_TIMEOUT: Duration = Duration::from_secs(3);

const RETRIES: usize = 3;
const PART_BYTES: u64 = 8 << 20;
/// An upload has at most 10,000 parts, so after each run of this many they are four times as large.
const EQUAL_PARTS: u32 = 2500;
const PARTS_AT_ONCE: usize = 3;

/// Where credentials may come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Credentials {
    /// Only the `AWS_*` variables, and what they point to.
    #[default]
    Environment,
    /// Failing those, the cloud's metadata address.
    Instance,
}

impl Credentials {
    /// From the setting that allows the metadata address.
    pub fn asking_instance(is_allowed: bool) -> Self {
        if is_allowed { Self::Instance } else { Self::Environment }
    }
}

/// A key, as [`Bucket::list`] gives it.
#[derive(Clone, Debug)]
pub struct Listed {
    /// Without the bucket's prefix.
    pub key: String,
    /// The object's size.
    pub bytes: u64,
    /// When it was put, by the server's clock.
    pub changed: SystemTime,
}

/// Calls must not come from an asynchronous task.
#[derive(Debug)]
pub struct Bucket {
    url: String,
    store: AmazonS3,
    prefix: Path,
    handle: Handle,
    runtime: Option<Runtime>,
    /// Requests made so far, not counting their retries.
    pub requests: AtomicU64,
    /// Those of them that read part of an object.
    pub part_requests: AtomicU64,
    /// The size of all that has been put.
    pub sent_bytes: AtomicU64,
}

impl Bucket {
    /// Takes `s3://BUCKET/PREFIX`. It sends no request yet.
    pub fn connect(url: &str, credentials: Credentials) -> Result<Arc<Self>> {
        let invalid =
            |cause: &dyn std::fmt::Display| Error::new(ErrorKind::InvalidInput, format!("{url}: {cause}"));
        let rest = url.strip_prefix("s3://").ok_or_else(|| invalid(&"it is not s3://BUCKET/PREFIX"))?;
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(name);
        let has = |key| builder.get_config_value(&key).is_some();
        use AmazonS3ConfigKey::*;
        let sources = [
            &[AccessKeyId][..],
            &[WebIdentityTokenFile, RoleArn],
            &[ContainerCredentialsFullUri, ContainerAuthorizationTokenFile],
            &[ContainerCredentialsRelativeUri],
        ];
        if credentials == Credentials::Environment
            && !sources.iter().any(|keys| keys.iter().copied().all(has))
        {
            return Err(invalid(
                &"there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or to ask the cloud's \
                  metadata address, give --s3-instance-credentials",
            ));
        }
        if [Endpoint, S3Endpoint]
            .iter()
            .any(|key| builder.get_config_value(key).is_some_and(|it| it.starts_with("http://")))
        {
            builder = builder.with_config(Client(ClientConfigKey::AllowHttp), "true");
        }
        // Signing a body means hashing it with SHA-256, which takes longer than sending it.
        if builder.get_config_value(&Checksum).is_none() && std::env::var_os("AWS_UNSIGNED_PAYLOAD").is_none()
        {
            builder = builder.with_unsigned_payload(true).with_config(Checksum, "crc64nvme");
        }
        // It fails only if there is one already.
        #[allow(deprecated, reason = "the server has the same provider")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let retry =
            RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_TIMEOUT, ..RetryConfig::default() };
        // Not every server deletes in bulk, and one key needs no such thing.
        let store = builder
            .with_retry(retry)
            .with_disable_bulk_delete(true)
            .build()
            .map_err(|cause| invalid(&cause))?;
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("annal-s3").enable_all().build()?;
        Ok(Arc::new(Self {
            url: url.trim_end_matches('/').to_owned(),
            store,
            prefix: Path::parse(prefix).map_err(|cause| invalid(&cause))?,
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            requests: 0.into(),
            part_requests: 0.into(),
            sent_bytes: 0.into(),
        }))
    }

    /// What it was connected to.
    pub fn url(&self) -> &str {
        &self.url
    }

    fn path(&self, key: &str) -> Path {
        self.prefix.parts().chain(Path::from(key).parts()).collect()
    }

    fn request<T>(&self, key: &str, work: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        self.requests.fetch_add(1, Relaxed);
        self.handle.block_on(work).map_err(|cause| match cause {
            object_store::Error::NotFound { .. } => {
                Error::new(ErrorKind::NotFound, format!("{}/{key} is not there", self.url))
            }
            cause => {
                // Its own text leaves out the first cause, such as a refused connection or a bad certificate.
                let causes = std::iter::successors(Some::<&dyn std::error::Error>(&cause), |it| it.source());
                let (text, first) = (cause.to_string(), causes.last().map(|it| it.to_string()));
                let first =
                    first.filter(|it| !text.contains(it)).map_or(String::new(), |it| format!(": {it}"));
                Error::new(ErrorKind::NotConnected, format!("{}/{key}: {text}{first}", self.url))
            }
        })
    }

    /// An object and its ETag, unless that is still `known`.
    pub fn get_if_changed(&self, key: &str, known: Option<&str>) -> Result<Option<(Bytes, Option<String>)>> {
        let options = GetOptions { if_none_match: known.map(str::to_owned), ..GetOptions::default() };
        self.request(key, async {
            match self.store.get_opts(&self.path(key), options).await {
                Err(object_store::Error::NotModified { .. }) => Ok(None),
                found => {
                    let found = found?;
                    let tag = found.meta.e_tag.clone();
                    Ok(Some((found.bytes().await?, tag)))
                }
            }
        })
    }

    /// An object and its ETag, if it is there.
    pub fn get(&self, key: &str) -> Result<Option<(Bytes, String)>> {
        match self.get_if_changed(key, None) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found?.map(|(bytes, tag)| Ok((bytes, self.require_tag(tag)?))).transpose(),
        }
    }

    fn require_tag(&self, tag: Option<String>) -> Result<String> {
        tag.ok_or_else(|| Error::new(ErrorKind::Unsupported, format!("{} gives no ETags", self.url)))
    }

    /// An object's size.
    pub fn size(&self, key: &str) -> Result<u64> {
        Ok(self.request(key, self.store.head(&self.path(key)))?.size)
    }

    /// Part of an object, which is shorter where that ends, and the object's size.
    pub fn get_part(&self, key: &str, range: GetRange) -> Result<(Bytes, u64)> {
        self.part_requests.fetch_add(1, Relaxed);
        self.request(key, async {
            let options = GetOptions { range: Some(range), ..GetOptions::default() };
            let found = self.store.get_opts(&self.path(key), options).await?;
            let size = found.meta.size;
            Ok((found.bytes().await?, size))
        })
    }

    /// The names of the folders just under `key`, in order.
    pub fn folders(&self, key: &str) -> Result<Vec<String>> {
        let listed = self.request(key, self.store.list_with_delimiter(Some(&self.path(key))))?;
        let mut names: Vec<_> =
            listed.common_prefixes.iter().filter_map(Path::filename).map(str::to_owned).collect();
        names.sort();
        Ok(names)
    }

    /// Every key under the folder `key`, in no order.
    pub fn list(&self, key: &str) -> Result<Vec<Listed>> {
        let listed = self.store.list(Some(&self.path(key))).map_ok(|object| {
            let parts = Vec::from_iter(object.location.as_ref().split('/').skip(self.prefix.parts().count()));
            Listed { key: parts.join("/"), bytes: object.size, changed: object.last_modified.into() }
        });
        self.request(key, listed.try_collect())
    }

    /// Stores a small object, in place of any with this key.
    pub fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        let len = bytes.len() as u64;
        self.write(key, self.store.put(&self.path(key), bytes.into()))?;
        self.sent_bytes.fetch_add(len, Relaxed);
        Ok(())
    }

    /// What a write finds missing is the bucket itself.
    fn write<T>(&self, key: &str, work: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        self.request(key, work).map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                Error::new(ErrorKind::NotConnected, format!("{}: there is no such bucket", self.url))
            }
            _ => error,
        })
    }

    /// Stores a small object if the key has the ETag `expected`, or without one if it is new, and gives the new ETag.
    /// After a failure it may have been stored all the same.
    pub fn put_if(&self, key: &str, bytes: Bytes, expected: Option<&str>) -> Result<Option<String>> {
        match self.try_put_if(key, bytes.clone(), expected)? {
            // A retry is refused if the first attempt had landed.
            None => Ok(self.get(key)?.filter(|(found, _)| *found == bytes).map(|(_, tag)| tag)),
            stored => Ok(stored),
        }
    }

    fn try_put_if(&self, key: &str, bytes: Bytes, expected: Option<&str>) -> Result<Option<String>> {
        use object_store::Error::{AlreadyExists, Precondition};
        let version = |tag: &str| UpdateVersion { e_tag: Some(tag.to_owned()), version: None };
        let mode = expected.map_or(PutMode::Create, |tag| PutMode::Update(version(tag)));
        let path = self.path(key);
        let stored = self.write(key, async {
            match repeated(|| self.store.put_opts(&path, bytes.clone().into(), mode.clone().into())).await {
                Err(AlreadyExists { .. } | Precondition { .. }) => Ok(None),
                stored => stored.map(Some),
            }
        })?;
        self.sent_bytes.fetch_add(bytes.len() as u64, Relaxed);
        stored.map(|stored| self.require_tag(stored.e_tag)).transpose()
    }

    /// Stores all that `source` gives or nothing, in place of any object with this key. It holds a few parts in memory.
    pub fn put_from(&self, key: &str, source: &mut dyn Read) -> Result<()> {
        let mut parts = (0..).map(|number| {
            let (mut part, most) = (Vec::new(), PART_BYTES << (2 * (number / EQUAL_PARTS)));
            part.reserve_exact(most as usize);
            source.take(most).read_to_end(&mut part).map(|_| Bytes::from(part))
        });
        let first = parts.next().expect("the parts never end")?;
        if (first.len() as u64) < PART_BYTES {
            return self.put(key, first);
        }
        let mut upload = self.write(key, self.store.put_multipart(&self.path(key)))?;
        let parts =
            [Ok(first)].into_iter().chain(parts).take_while(|it| !it.as_ref().is_ok_and(Bytes::is_empty));
        self.put_parts(key, &mut *upload, parts).inspect_err(|_| _ = self.write(key, upload.abort()))
    }

    fn put_parts(
        &self,
        key: &str,
        upload: &mut dyn MultipartUpload,
        parts: impl Iterator<Item = Result<Bytes>>,
    ) -> Result<()> {
        let finish = |(task, len): (tokio::task::JoinHandle<_>, u64)| {
            self.write(key, async { task.await? }).map(|()| _ = self.sent_bytes.fetch_add(len, Relaxed))
        };
        let mut sending = VecDeque::new();
        for part in parts {
            let part = part?;
            let len = part.len() as u64;
            sending.push_back((self.handle.spawn(upload.put_part(part.into())), len));
            if sending.len() == PARTS_AT_ONCE {
                sending.pop_front().map_or(Ok(()), finish)?;
            }
        }
        sending.into_iter().try_for_each(finish)?;
        self.write(key, upload.complete()).map(drop)
    }

    /// Removes a key, if it is there.
    pub fn delete(&self, key: &str) -> Result<()> {
        let path = self.path(key);
        match self.request(key, repeated(|| self.store.delete(&path))) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            deleted => deleted,
        }
    }

    /// Fails unless the server honours the conditions of [`Self::put_if`]. Some accept them and overwrite anyway.
    pub fn probe(&self) -> Result<()> {
        let key = &format!("probes/{:016x}", fastrand::u64(..));
        let honours = || {
            let Some(first) = self.put_if(key, "first".into(), None)? else { return Ok(false) };
            Result::Ok(
                self.try_put_if(key, "created again".into(), None)?.is_none()
                    && self.put_if(key, "second".into(), Some(&first))?.is_some()
                    && self.try_put_if(key, "stale".into(), Some(&first))?.is_none()
                    && self.get(key)?.is_some_and(|(bytes, _)| bytes == "second"),
            )
        };
        let is_honoured = honours()?;
        self.delete(key)?;
        let cause = "does not honour conditional puts (If-Match and If-None-Match), so it cannot keep two processes apart";
        is_honoured
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::Unsupported, format!("{} {cause}", self.url)))
    }
}

/// MinIO drops the connection after a refusal, and the client repeats neither a conditional put nor a delete on another.
async fn repeated<T, Attempt: Future<Output = object_store::Result<T>>>(
    attempt: impl Fn() -> Attempt,
) -> object_store::Result<T> {
    let (started, mut retries) = (Instant::now(), 0..RETRIES);
    loop {
        match attempt().await {
            Err(object_store::Error::Generic { .. })
                if started.elapsed() < RETRY_TIMEOUT && retries.next().is_some() => {}
            outcome => return outcome,
        }
    }
}

impl Drop for Bucket {
    /// The last owner may be an asynchronous task, which must not wait.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
