//! Whom we trust and who we are under TLS, for both transports, and what its failures mean.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chferry_core::Result;
use chferry_tls::Checks;
use rustls::pki_types::ServerName;
use rustls::{AlertDescription as Alert, ClientConfig, ClientConnection, InvalidMessage};
use ureq::tls::TlsConfig;

use crate::socket::Socket;
use crate::{Address, ServerError};

/// By default, the system's roots and no client certificate. The server's certificate is always checked.
#[derive(Clone, Default)]
pub struct Tls(chferry_tls::Tls);

impl Tls {
    /// Reads PEM files: the authorities to trust instead of the system's, and a client certificate with its key.
    pub fn load(authorities: Option<&Path>, identity: Option<(&Path, &Path)>) -> Result<Self> {
        chferry_tls::Tls::load(authorities, identity, "--to-ca, --to-cert and --to-key").map(Self)
    }

    pub(crate) fn has_identity(&self) -> bool {
        self.0.has_identity()
    }

    pub(crate) fn for_http(&self) -> TlsConfig {
        self.0.for_http()
    }

    pub(crate) fn for_native(&self) -> io::Result<Arc<ClientConfig>> {
        self.0.for_socket(Checks::AuthorityAndName).map_err(io::Error::other)
    }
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
        let config = chferry_tls::Tls::default().for_socket(Checks::Nothing).map_err(io::Error::other)?;
        session(config, address)?.write_tls(&mut socket)?;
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
