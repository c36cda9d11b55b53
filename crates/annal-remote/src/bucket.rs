//! Blocking calls on the keys under one prefix of a bucket.
//!
//! A key that is not there gives [`ErrorKind::NotFound`]. Every other failure gives [`ErrorKind::NotConnected`],
//! which the store takes as a reason to try again and never as damage.

use std::io::{Error, ErrorKind, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{ClientConfigKey, GetOptions, GetRange, ObjectStore, RetryConfig};
use tokio::runtime::{Builder, Handle, Runtime};

/// A read that waits longer holds up a query, and whatever runs in the background tries again by itself.
const RETRY_TIMEOUT: Duration = Duration::from_secs(3);

/// Where credentials may come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Credentials {
    /// Only the `AWS_*` variables, and what they point to.
    #[default]
    Environment,
    /// Failing those, the cloud's metadata address.
    Instance,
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
        // It fails only if there is one already.
        #[allow(deprecated, reason = "the server has the same provider")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let retry = RetryConfig { max_retries: 3, retry_timeout: RETRY_TIMEOUT, ..RetryConfig::default() };
        let store = builder.with_retry(retry).build().map_err(|cause| invalid(&cause))?;
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("annal-s3").enable_all().build()?;
        Ok(Arc::new(Self {
            url: url.trim_end_matches('/').to_owned(),
            store,
            prefix: Path::parse(prefix).map_err(|cause| invalid(&cause))?,
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            requests: 0.into(),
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
            cause => Error::new(ErrorKind::NotConnected, format!("{}/{key}: {cause}", self.url)),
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

    /// Part of an object, which is shorter where that ends, and the object's size.
    pub fn get_part(&self, key: &str, range: GetRange) -> Result<(Bytes, u64)> {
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
}

impl Drop for Bucket {
    /// The last owner may be an asynchronous task, which must not wait.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
