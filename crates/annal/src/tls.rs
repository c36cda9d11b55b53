//! TLS: the server's certificate and handshake, and what clients trust.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use annal_model::{TimeRange, Timestamp};
use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::RwLock;
use rustls::CertificateError::{ExpiredContext, NotValidYetContext};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tracing::warn;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// A connection, with TLS or without.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {
    fn socket(&self) -> &TcpStream;
}

impl Stream for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }
}

impl Stream for tokio_rustls::server::TlsStream<TcpStream> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0
    }
}

/// A certificate with its key.
#[derive(Clone)]
pub struct Identity {
    config: Arc<ServerConfig>,
    valid: TimeRange,
}

impl Identity {
    fn is_valid(&self) -> bool {
        self.valid.contains(Timestamp::now())
    }

    /// A wrong clock must not keep the server from starting, so this is no error.
    fn warned_of(self) -> Self {
        if !self.is_valid() {
            warn!("clients will refuse to connect: {self}");
        }
        self
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the certificate is valid from {} to {}", self.valid.first, self.valid.last)
    }
}

/// The identity that new connections are shown, if the server speaks TLS.
pub struct Tls(Option<RwLock<Identity>>);

impl Tls {
    pub fn new(identity: Option<Identity>) -> Self {
        Self(identity.map(Identity::warned_of).map(RwLock::new))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// A certificate that has run out in service must not block the reload of other settings.
    pub fn check_successor(&self, next: Option<&Identity>) -> Result<()> {
        ensure!(self.is_on() == next.is_some(), "turning TLS on or off takes a restart");
        if let Some((current, next)) = self.0.as_ref().zip(next) {
            ensure!(next.is_valid() || !current.read().is_valid(), "{next}, but not now");
        }
        Ok(())
    }

    pub fn renew(&self, identity: Identity) {
        if let Some(current) = &self.0 {
            *current.write() = identity.warned_of();
        }
    }

    /// The caller limits how long this may take.
    pub async fn open(&self, socket: TcpStream) -> io::Result<Box<dyn Stream>> {
        let Some(identity) = self.0.as_ref().map(|current| current.read().config.clone()) else {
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
    let valid =
        validity(&chain[0]).with_context(|| format!("cannot read the dates in {}", certificate.display()))?;
    let secret = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read an unencrypted private key in PEM from {}", key.display()))?;
    let builder = ServerConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = builder.with_single_cert(chain, secret).with_context(|| {
        format!(
            "cannot use {} as the key of the first certificate in {}",
            key.display(),
            certificate.display()
        )
    })?;
    Ok(Some(Identity { config: config.into(), valid }))
}

/// rustls tells a certificate's dates only in refusing it for a time outside them.
fn validity(certificate: &CertificateDer) -> Result<TimeRange> {
    let (parsed, algorithms) =
        (ParsedCertificate::try_from(certificate)?, provider().signature_verification_algorithms);
    let bound = |seconds, otherwise| {
        let time = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &RootCertStore::empty(),
            &[],
            time,
            algorithms.all,
        ) {
            Err(rustls::Error::InvalidCertificate(
                NotValidYetContext { not_before: bound, .. } | ExpiredContext { not_after: bound, .. },
            )) => Timestamp::from_millis((bound.as_secs() as i64).saturating_mul(1000))
                .unwrap_or(Timestamp::MAX),
            _ => otherwise,
        }
    };
    Ok(TimeRange { first: bound(0, Timestamp(0)), last: bound(u64::MAX, Timestamp::MAX) })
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
        Some(rustls::Error::InvalidCertificate(why))
            if !matches!(why, NotValidYetContext { .. } | ExpiredContext { .. }) =>
        {
            anyhow!(
                "{error}. The certificate must name this host, must not be a CA's, and must be signed by one that the system or --ca-file has"
            )
        }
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
