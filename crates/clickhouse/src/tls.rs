//! Whom we trust and who we are under TLS, for both transports, and what its failures mean.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::CertifiedKey;
use rustls::{AlertDescription as Alert, ClientConfig, ClientConnection, InvalidMessage, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use chferry_core::{Error, Result};

use crate::socket::Socket;
use crate::{Address, ServerError};

/// By default, the system's roots and no client certificate. The server's certificate is always checked.
#[derive(Clone, Default)]
pub struct Tls {
    roots: Option<Vec<CertificateDer<'static>>>,
    identity: Option<Arc<Identity>>,
}

struct Identity {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    key_for_http: PrivateKey<'static>,
}

impl Tls {
    /// Reads PEM files: the authorities to trust instead of the system's, and a client certificate with its key.
    pub fn load(authorities: Option<&Path>, identity: Option<(&Path, &Path)>) -> Result<Self> {
        let identity = identity.map(|(chain, key)| Identity::load(chain, key).map(Arc::new));
        Ok(Self { roots: authorities.map(certificates).transpose()?, identity: identity.transpose()? })
    }

    pub(crate) fn has_identity(&self) -> bool {
        self.identity.is_some()
    }

    pub(crate) fn for_http(&self) -> TlsConfig {
        let convert = |all: &[CertificateDer<'_>]| {
            Vec::from_iter(all.iter().map(|certificate| Certificate::from_der(certificate).to_owned()))
        };
        let roots = self.roots.as_deref().map_or(RootCerts::PlatformVerifier, |roots| convert(roots).into());
        let identity = (self.identity.as_ref())
            .map(|identity| ClientCert::new_with_certs(&convert(&identity.chain), identity.key_for_http.to_owned()));
        TlsConfig::builder().root_certs(roots).client_cert(identity).build()
    }

    pub(crate) fn for_native(&self) -> io::Result<Arc<ClientConfig>> {
        let build = || {
            let builder = ClientConfig::builder_with_provider(default_provider().into());
            let builder = builder.with_safe_default_protocol_versions()?;
            let builder = match &self.roots {
                None => builder.with_platform_verifier()?,
                Some(roots) => {
                    let mut store = RootCertStore::empty();
                    store.add_parsable_certificates(roots.iter().cloned());
                    builder.with_root_certificates(store)
                }
            };
            match &self.identity {
                Some(identity) => builder.with_client_auth_cert(identity.chain.clone(), identity.key.clone_key()),
                None => Ok(builder.with_no_client_auth()),
            }
        };
        build().map(Arc::new).map_err(io::Error::other)
    }
}

impl Identity {
    fn load(chain_path: &Path, key_path: &Path) -> Result<Self> {
        let chain = certificates(chain_path)?;
        let pem = std::fs::read(key_path).map_err(|error| unusable(key_path, error))?;
        // A parser's own words could quote the key.
        let (Ok(key), Ok(key_for_http)) = (PrivateKeyDer::from_pem_slice(&pem), PrivateKey::from_pem(&pem)) else {
            return Err(unusable(key_path, "it holds no private key"));
        };
        CertifiedKey::from_der(chain.clone(), key.clone_key(), &default_provider())
            .map_err(|error| unusable(key_path, format!("it does not go with the certificate: {error}")))?;
        Ok(Self { chain, key, key_for_http })
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = std::fs::read(path).map_err(|error| unusable(path, error))?;
    let found = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if found.is_empty() { Err(unusable(path, "it holds no certificate")) } else { Ok(found) }
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::usage(format!("cannot use {}", path.display()))
        .with_cause(cause)
        .with_hint("--to-ca, --to-cert and --to-key each name a PEM file that has no passphrase")
}

pub(crate) fn session(config: Arc<ClientConfig>, address: &Address) -> io::Result<ClientConnection> {
    let name = ServerName::try_from(address.bare_host().to_owned()).map_err(io::Error::other)?;
    ClientConnection::new(config, name).map_err(io::Error::other)
}

/// Whether the port answers the opening of a handshake. To a plain request, a TLS port just hangs up.
pub(crate) fn is_spoken_at(address: &Address) -> bool {
    const ALERT: u8 = 21;
    const HANDSHAKE: u8 = 22;
    let first_byte = || {
        let mut socket = Socket::connect(address, Instant::now() + Duration::from_secs(3))?;
        session(Tls { roots: Some(Vec::new()), identity: None }.for_native()?, address)?.write_tls(&mut socket)?;
        let mut byte = [0];
        socket.read_exact(&mut byte).map(|()| byte)
    };
    matches!(first_byte(), Ok([ALERT | HANDSHAKE]))
}

/// The failures that trying again will not cure.
pub(crate) fn explain(error: &rustls::Error) -> Option<ServerError> {
    let (problem, hint) = match error {
        rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType) => (
            "this port does not speak TLS".into(),
            "use the TLS port, usually 8443 for https:// and 9440 for clickhouses://; or http:// or clickhouse://",
        ),
        rustls::Error::InvalidCertificate(cause) => (
            format!("the server's certificate is not trusted: {cause}"),
            "name a private certificate authority with --to-ca, and use a host name that the certificate has",
        ),
        rustls::Error::AlertReceived(
            alert @ (Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateUnknown
            | Alert::UnknownCA
            | Alert::DecryptError
            | Alert::HandshakeFailure),
        ) => (
            format!("the server refused the TLS handshake: {alert:?}"),
            "give a client certificate that it accepts, with --to-cert and --to-key",
        ),
        _ => return None,
    };
    Some(ServerError::Mismatch { problem, hint })
}
