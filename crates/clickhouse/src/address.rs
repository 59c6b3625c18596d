//! Where a server is, and who we are to it.

use std::fmt;

use chferry_core::{Error, Result};
use percent_encoding::percent_decode_str;
use ureq::http::Uri;

/// Neither `Display` nor `Debug` shows the user or the password.
#[derive(Clone)]
pub struct Address {
    pub secure: bool,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    pub database: Option<String>,
}

impl Address {
    /// Reads `http[s]://user:password@host:port/database`. No error repeats any of `url`, which may hold a password.
    pub fn parse(url: &str) -> Result<Self> {
        let invalid = |problem: &str| {
            Error::usage(format!("the destination URL {problem}")).with_hint(
                "write it as http://user:password@host:8123/database, and percent-encode the password's punctuation",
            )
        };
        let (scheme, rest) = url.split_once("://").ok_or_else(|| invalid("has no scheme"))?;
        let secure = match scheme.to_ascii_lowercase().as_str() {
            "http" => false,
            "https" => true,
            "clickhouse" | "clickhouses" => {
                return Err(Error::usage("this version of chferry does not speak ClickHouse's native protocol")
                    .with_hint("use the server's HTTP port: http://host:8123 or https://host:8443"));
            }
            _ => return Err(invalid("has an unknown scheme")),
        };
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
            None if secure => 8443,
            None => 8123,
        };
        let decode = |text: &str| {
            percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| invalid("is not valid UTF-8"))
        };
        Ok(Self {
            secure,
            host: host.to_ascii_lowercase(),
            port,
            user: if user.is_empty() { "default".into() } else { decode(user)? },
            password: decode(password)?,
            database: Some(decode(database.trim_end_matches('/'))?).filter(|database| !database.is_empty()),
        })
    }

    pub fn is_loopback(&self) -> bool {
        let ip = self.host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        self.host == "localhost" || ip.is_ok_and(|ip| ip.is_loopback())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}:{}", if self.secure { "https" } else { "http" }, self.host, self.port)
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
    fn an_error_never_repeats_the_url() {
        for url in ["me:hunter2@host", "http://me:hunter2", "http://me:hunter2@", "http://host/?password=hunter2"] {
            assert!(!Address::parse(url).unwrap_err().to_string().contains("hunter2"), "{url}");
        }
    }
}
