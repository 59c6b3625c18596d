//! TLS: what each `sslmode` asks of the server's certificate, and the encrypted socket.

use std::io::ErrorKind::WouldBlock;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme};

use chferry_core::{Error, Result};

use super::certificate;
use super::settings::{Roots, Settings, SslMode};

pub(super) fn config(settings: &Settings) -> Result<Arc<ClientConfig>> {
    let unusable = |error: rustls::Error| Error::new("cannot set up TLS for Postgres").with_cause(error);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = |roots| Verifier {
        roots,
        checks_name: settings.ssl_mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let verifier: Arc<dyn ServerCertVerifier> = match &settings.roots {
        Some(Roots::File(path)) => Arc::new(verifier(Some(certificates(path)?))),
        None if settings.ssl_mode < SslMode::VerifyCa => Arc::new(verifier(None)),
        // Anyone can get a certificate from a public authority, so with those the name is always checked.
        _ => Arc::new(rustls_platform_verifier::Verifier::new(provider.clone()).map_err(unusable)?),
    };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(unusable)?.dangerous().with_custom_certificate_verifier(verifier);
    Ok(Arc::new(match &settings.identity {
        Some((chain, key)) => {
            let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
            builder.with_client_auth_cert(certificates(chain)?, key).map_err(unusable)?
        }
        None => builder.with_no_client_auth(),
    }))
}

/// An encrypted socket whose reads, like a plain one's, bring all that has arrived and not just one record.
pub(super) struct Stream {
    session: ClientConnection,
    socket: BufReader<TcpStream>,
}

impl Stream {
    pub fn new(session: ClientConnection, socket: TcpStream) -> Self {
        Self { session, socket: BufReader::with_capacity(256 << 10, socket) }
    }
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut count = 0;
        loop {
            match self.session.reader().read(&mut out[count..]) {
                Ok(more @ 1..) if count + more < out.len() => count += more,
                Ok(more) => return Ok(count + more),
                Err(error) if count > 0 && (error.kind() != WouldBlock || self.socket.buffer().is_empty()) => {
                    return Ok(count);
                }
                Err(error) if error.kind() == WouldBlock => {
                    self.session.read_tls(&mut self.socket)?;
                    self.session.process_new_packets().map_err(io::Error::other)?;
                }
                Err(_) => return Ok(0),
            }
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.session.writer().write(bytes)?;
        self.flush().map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.session.wants_write() {
            self.session.write_tls(self.socket.get_mut())?;
        }
        Ok(())
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(path, "it holds no certificate")),
        found => found.map_err(|error| unreadable(path, error)),
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::usage(format!("cannot use {}", path.display()))
        .with_cause(cause)
        .with_hint("sslrootcert, sslcert and sslkey each name a PEM file that has no passphrase")
}

#[derive(Debug)]
struct Verifier {
    /// Without any, the connection is encrypted but the server is not known.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        // A self-signed certificate is usually given as its own root, which a chain cannot end in.
        if let Some(roots) = self.roots.as_ref().filter(|roots| !roots.contains(certificate)) {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    /// By the key alone, so that the version 1 certificates of older guides still encrypt.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = certificate::public_key(certificate).ok_or(CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
