//! What each `sslmode` asks of the server's certificate.

use std::sync::Arc;

use chferry_core::{Error, Result};
use chferry_tls::rustls::ClientConfig;
use chferry_tls::{Checks, Tls};

use super::settings::{Roots, Settings, SslMode};

pub(super) fn config(settings: &Settings) -> Result<Arc<ClientConfig>> {
    let authorities = if let Some(Roots::File(path)) = &settings.roots { Some(path.as_path()) } else { None };
    let identity = settings.identity.as_ref().map(|(chain, key)| (chain.as_path(), key.as_path()));
    let checks = match settings.ssl_mode {
        SslMode::VerifyFull => Checks::AuthorityAndName,
        mode if mode == SslMode::VerifyCa || settings.roots.is_some() => Checks::Authority,
        _ => Checks::Nothing,
    };
    let config = Tls::load(authorities, identity, "sslrootcert, sslcert and sslkey")?.for_socket(checks);
    config.map_err(|error| Error::new("cannot set up TLS for Postgres").with_cause(error))
}
