//! TLS: the server's certificate and handshake, and what clients trust.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// A connection, with TLS or without.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A certificate with its key.
pub type Identity = Arc<ServerConfig>;

/// The identity that new connections are shown, if the server speaks TLS.
pub struct Tls(Option<RwLock<Identity>>);

impl Tls {
    pub fn new(identity: Option<Identity>) -> Self {
        Self(identity.map(RwLock::new))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn renew(&self, identity: Identity) {
        if let Some(current) = &self.0 {
            *current.write() = identity;
        }
    }

    /// The caller limits how long this may take.
    pub async fn open(&self, socket: TcpStream) -> io::Result<Box<dyn Stream>> {
        let Some(identity) = self.0.as_ref().map(|current| current.read().clone()) else {
            return Ok(Box::new(socket));
        };
        Ok(Box::new(TlsAcceptor::from(identity).accept(socket).await?))
    }
}

pub fn read_identity(certificate: Option<&Path>, key: Option<&Path>) -> Result<Option<Identity>> {
    let (certificate, key) = match (certificate, key) {
        (None, None) => return Ok(None),
        (Some(certificate), Some(key)) => (certificate, key),
        _ => bail!("set tls_cert and tls_key together"),
    };
    let chain = read_certificates(certificate)?;
    let secret = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read an unencrypted private key in PEM from {}", key.display()))?;
    let builder = ServerConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let identity = builder.with_single_cert(chain, secret).with_context(|| {
        format!(
            "cannot use {} as the key of the first certificate in {}",
            key.display(),
            certificate.display()
        )
    })?;
    Ok(Some(identity.into()))
}

/// Trusts the certificates in `ca_file` alone, or without one, the system's.
pub fn for_client(ca_file: Option<&Path>) -> Result<TlsConfig> {
    let roots = ca_file.map(read_certificates).transpose()?.map_or(RootCerts::PlatformVerifier, |all| {
        all.iter().map(|der| Certificate::from_der(der).to_owned()).into()
    });
    let config = TlsConfig::builder().unversioned_rustls_crypto_provider(provider());
    Ok(config.root_certs(roots).build())
}

/// Adds what a user can do about a certificate that a client refused.
pub fn advised(error: ureq::Error) -> anyhow::Error {
    let cause = match &error {
        ureq::Error::Io(error) => error.get_ref().and_then(|cause| cause.downcast_ref()),
        ureq::Error::Rustls(cause) => Some(cause),
        _ => None,
    };
    match cause {
        Some(rustls::Error::InvalidCertificate(_)) => anyhow!(
            "{error}. The certificate must name this host, must not be a CA's, and must be signed by one that the system or --ca-file has"
        ),
        _ => error.into(),
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is much the lighter provider")]
fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = (CertificateDer::pem_file_iter(path).and_then(Iterator::collect))
        .with_context(|| format!("cannot read certificates in PEM from {}", path.display()))?;
    ensure!(!all.is_empty(), "{} has no certificate in PEM", path.display());
    Ok(all)
}
