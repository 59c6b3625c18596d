//! Client-side TLS for every connection: the crypto provider, whom we trust, and who we are.

mod certificate;
mod stream;
mod verifier;

use std::path::Path;
use std::sync::Arc;

pub use rustls;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, RootCertStore};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use chferry_core::{Error, Result};

pub use certificate::end_point;
pub use stream::Stream;
use verifier::Verifier;

/// By default, the system's authorities and no client certificate.
#[derive(Clone, Default)]
pub struct Tls {
    /// Trusted instead of the system's.
    authorities: Option<Vec<CertificateDer<'static>>>,
    identity: Option<Arc<Identity>>,
}

/// How much of the server's certificate is checked, as the clients of databases let users choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Checks {
    /// The connection is encrypted, but the server is not known.
    Nothing,
    /// Anyone can get a certificate from a public authority, so with the system's this checks the name too.
    Authority,
    AuthorityAndName,
}

struct Identity {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    key_for_http: PrivateKey<'static>,
}

/// Also makes it the one that libraries get: with two compiled in, they cannot choose for themselves.
pub fn provider() -> &'static Arc<CryptoProvider> {
    if CryptoProvider::get_default().is_none() {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    }
    CryptoProvider::get_default().expect("it has been installed")
}

impl Tls {
    /// Reads PEM files: the authorities, and a client certificate with its key. `options` is what users name them with.
    pub fn load(authorities: Option<&Path>, identity: Option<(&Path, &Path)>, options: &str) -> Result<Self> {
        let load = || {
            let identity = identity.map(|(chain, key)| Identity::load(chain, key).map(Arc::new));
            Ok(Self { authorities: authorities.map(certificates).transpose()?, identity: identity.transpose()? })
        };
        load().map_err(|error: Error| error.with_hint(format!("{options} must name PEM that has no passphrase")))
    }

    pub fn has_identity(&self) -> bool {
        self.identity.is_some()
    }

    /// Checks the authority and the name.
    pub fn for_http(&self) -> TlsConfig {
        provider();
        let convert = |all: &[CertificateDer<'_>]| {
            Vec::from_iter(all.iter().map(|certificate| Certificate::from_der(certificate).to_owned()))
        };
        let roots = self.authorities.as_deref().map_or(RootCerts::PlatformVerifier, |roots| convert(roots).into());
        let identity = (self.identity.as_ref())
            .map(|identity| ClientCert::new_with_certs(&convert(&identity.chain), identity.key_for_http.to_owned()));
        TlsConfig::builder().root_certs(roots).client_cert(identity).build()
    }

    pub fn for_socket(&self, checks: Checks) -> Result<Arc<ClientConfig>, rustls::Error> {
        let verifier: Arc<dyn ServerCertVerifier> = match &self.authorities {
            None if checks > Checks::Nothing => Arc::new(rustls_platform_verifier::Verifier::new(provider().clone())?),
            authorities => {
                let pinned = authorities.clone().unwrap_or_default();
                let mut store = RootCertStore::empty();
                store.add_parsable_certificates(pinned.iter().cloned());
                Arc::new(Verifier { pinned, store, checks, algorithms: provider().signature_verification_algorithms })
            }
        };
        let builder = ClientConfig::builder_with_provider(provider().clone()).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        Ok(Arc::new(match &self.identity {
            Some(identity) => builder.with_client_auth_cert(identity.chain.clone(), identity.key.clone_key())?,
            None => builder.with_no_client_auth(),
        }))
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
        CertifiedKey::from_der(chain.clone(), key.clone_key(), provider())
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
    Error::usage(format!("cannot use {}", path.display())).with_cause(cause)
}
