//! Where a server is, and who we are to it.

use std::fmt;

use chferry_core::{Error, Result};
use percent_encoding::percent_decode_str;
use ureq::http::Uri;

use crate::Tls;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Native,
}

/// Each scheme's protocol, whether it has TLS, and its usual port.
const SCHEMES: [(&str, Protocol, bool, u16); 4] = [
    ("http", Protocol::Http, false, 8123),
    ("https", Protocol::Http, true, 8443),
    ("clickhouse", Protocol::Native, false, 9000),
    ("clickhouses", Protocol::Native, true, 9440),
];

/// Neither `Display` nor `Debug` shows the user or the password.
#[derive(Clone)]
pub struct Address {
    pub protocol: Protocol,
    pub secure: bool,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    pub database: Option<String>,
    pub tls: Tls,
    /// On loopback, compression costs more than it saves.
    pub compress: bool,
    /// The entrance of a tunnel to the server, which is then connected to in its place. TLS still checks `host`.
    pub through: Option<std::net::SocketAddr>,
}

impl Address {
    /// Reads `scheme://user:password@host:port/database`. No error repeats any of `url`, which may hold a password.
    pub fn parse(url: &str) -> Result<Self> {
        let invalid = |problem: &str| {
            Error::usage(format!("the destination URL {problem}")).with_hint(
                "write it as http://user:password@host:8123/database, and percent-encode the password's punctuation",
            )
        };
        let (scheme, rest) = url.split_once("://").ok_or_else(|| invalid("has no scheme"))?;
        let known = SCHEMES.into_iter().find(|(name, ..)| name.eq_ignore_ascii_case(scheme));
        let (_, protocol, secure, usual_port) =
            known.ok_or_else(|| invalid("has an unknown scheme, not http, https, clickhouse or clickhouses"))?;
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        if place.contains(['?', '#']) {
            return Err(invalid("takes no parameters"));
        }
        let (authority, database) = place.split_once('/').unwrap_or((place, ""));
        let uri: Uri = format!("http://{authority}/").parse().map_err(|_| invalid("has no valid host"))?;
        let host = uri.host().filter(|host| !host.is_empty()).ok_or_else(|| invalid("has no host"))?;
        let port = match uri.port_u16() {
            Some(port) => port,
            None if authority != host => return Err(invalid("has no valid port")),
            None => usual_port,
        };
        let decode = |text: &str| {
            percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| invalid("is not valid UTF-8"))
        };
        let address = Self {
            protocol,
            secure,
            host: host.to_ascii_lowercase(),
            port,
            user: if user.is_empty() { "default".into() } else { decode(user)? },
            password: decode(password)?,
            database: Some(decode(database.trim_end_matches('/'))?).filter(|database| !database.is_empty()),
            tls: Tls::default(),
            compress: false,
            through: None,
        };
        Ok(Self { compress: !address.is_loopback(), ..address })
    }

    /// The same login and manner, at another node. Compression follows the host unless it was chosen.
    pub(crate) fn moved_to(&self, host: &str, port: u16) -> Self {
        let host = if host.contains(':') && !host.starts_with('[') { format!("[{host}]") } else { host.into() };
        let moved = Self { host, port, database: None, ..self.clone() };
        Self {
            compress: if self.compress == self.is_loopback() { self.compress } else { !moved.is_loopback() },
            ..moved
        }
    }

    /// Without the brackets of an IPv6 address.
    pub(crate) fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn is_loopback(&self) -> bool {
        let ip = self.bare_host().parse::<std::net::IpAddr>();
        self.host == "localhost" || ip.is_ok_and(|ip| ip.is_loopback())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme =
            SCHEMES.iter().find(|(_, protocol, secure, _)| (*protocol, *secure) == (self.protocol, self.secure));
        write!(f, "{}://{}:{}", scheme.ok_or(fmt::Error)?.0, self.host, self.port)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_part_and_shows_no_secret() {
        let address = Address::parse("https://me:p%40s%2Fw%25t%26%2B%23@DB.example/my-db").unwrap();
        assert_eq!((address.user.as_str(), address.password.as_str()), ("me", "p@s/w%t&+#"));
        assert_eq!(address.database.as_deref(), Some("my-db"));
        assert_eq!(format!("{address:?}"), "https://db.example:8443");
        assert!(Address::parse("http://[::1]:1/").unwrap().is_loopback());
    }

    #[test]
    fn the_port_follows_the_scheme_and_compression_the_host() {
        for (url, shown, compress) in [
            ("clickhouse://db.example", "clickhouse://db.example:9000", true),
            ("clickhouses://localhost", "clickhouses://localhost:9440", false),
            ("http://127.0.0.1", "http://127.0.0.1:8123", false),
        ] {
            let address = Address::parse(url).unwrap();
            assert_eq!((address.to_string().as_str(), address.compress), (shown, compress));
        }
    }

    #[test]
    fn an_error_never_repeats_the_url() {
        for url in ["me:hunter2@host", "http://me:hunter2", "http://me:hunter2@", "http://host/?password=hunter2"] {
            assert!(!Address::parse(url).unwrap_err().to_string().contains("hunter2"), "{url}");
        }
    }
}
