//! Where and how to connect: the URL that MySQL Shell and most drivers take.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use chferry_core::{Error, Result};
use chferry_database::text::list;
use chferry_database::url::{self, Parts};

const SCHEMES: [&str; 2] = ["mysql://", "mariadb://"];
const ENCODING_HINT: &str =
    "write mysql://USER:PASSWORD@HOST:PORT/DATABASE, with any of @ / ? # % in the password percent-encoded";
const PARAMETERS: [&str; 6] = ["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket", "connect-timeout"];
/// These tune what this client settles for itself.
const IGNORED: [&str; 4] = ["charset", "get-server-public-key", "allowPublicKeyRetrieval", "parseTime"];

pub(crate) struct Settings {
    pub host: String,
    pub port: u16,
    pub socket: Option<String>,
    /// Without one, all of the server's are read.
    pub database: Option<String>,
    pub user: String,
    pub password: String,
    pub connect_timeout: Duration,
    pub ssl_mode: SslMode,
    pub authorities: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SslMode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

impl Settings {
    pub fn accepts(url: &str) -> bool {
        SCHEMES.iter().any(|scheme| url.starts_with(scheme))
    }

    /// `password` counts if the URL has none. No error repeats a part of the URL, which could be a piece of one.
    pub fn parse(url: &str, password: Option<String>) -> Result<Self> {
        let invalid = |what: &str| Error::usage(format!("the MySQL URL {what}")).with_hint(ENCODING_HINT);
        let decode = |text| url::decode(text).ok_or_else(|| invalid("is not valid"));
        let filled = |text| Ok::<_, Error>(Some(decode(text)?).filter(|text| !text.is_empty()));
        let parts = SCHEMES.iter().find_map(|scheme| Parts::split(url.strip_prefix(scheme)?));
        let parts = parts.filter(|parts| !parts.query.contains('@')).ok_or_else(|| invalid("is not valid"))?;
        let [(host, port)] = parts.places[..] else { return Err(invalid("names several hosts")) };
        let mut given = HashMap::new();
        for pair in parts.query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            match PARAMETERS.iter().find(|known| squash(known) == squash(key)) {
                Some(known) => drop(given.insert(*known, decode(value)?)),
                None if IGNORED.contains(&key) => {}
                None => {
                    let hint = format!("these are known: {}", list(PARAMETERS));
                    return Err(invalid("has a parameter that chferry does not know").with_hint(hint));
                }
            }
        }
        let authorities = given.remove("ssl-ca").map(PathBuf::from);
        let ssl_mode = match given.get("ssl-mode").map(|mode| squash(mode)).as_deref() {
            Some("disabled") => SslMode::Disabled,
            Some("verifyidentity") => SslMode::VerifyIdentity,
            Some("verifyca") => SslMode::VerifyCa,
            None | Some("preferred" | "required") if authorities.is_some() => SslMode::VerifyCa,
            Some("required") => SslMode::Required,
            None | Some("preferred") => SslMode::Preferred,
            Some(_) => {
                let hint = "use one of: DISABLED, PREFERRED, REQUIRED, VERIFY_CA, VERIFY_IDENTITY";
                return Err(invalid("has an unknown ssl-mode").with_hint(hint));
            }
        };
        let identity = match (given.remove("ssl-cert"), given.remove("ssl-key")) {
            (Some(chain), Some(key)) => Some((chain.into(), key.into())),
            (None, None) => None,
            _ => return Err(invalid("has only one of ssl-cert and ssl-key").with_hint("give both")),
        };
        let seconds = given.get("connect-timeout").map_or(Ok(20), |seconds| seconds.parse::<u16>());
        let seconds = seconds.map_err(|_| invalid("has a connect-timeout that is not a number of seconds"))?;
        let port = if port.is_empty() { Ok(3306) } else { port.parse() };
        Ok(Self {
            host: filled(host)?.unwrap_or_else(|| "localhost".into()),
            port: port.map_err(|_| invalid("has a port that is not a number"))?,
            socket: given.remove("socket"),
            database: filled(parts.database)?,
            user: filled(parts.user)?.ok_or_else(|| invalid("names no user"))?,
            password: filled(parts.password)?.or(password).unwrap_or_default(),
            connect_timeout: Duration::from_secs(seconds.max(1).into()),
            ssl_mode,
            authorities,
            identity,
        })
    }

    pub fn place(&self) -> String {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.to_lowercase() };
        self.socket.clone().unwrap_or_else(|| format!("{host}:{}", self.port))
    }
}

/// Drivers spell the same word in many ways.
fn squash(word: &str) -> String {
    word.to_lowercase().replace(['-', '_'], "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_parts_and_the_usual_for_the_rest() {
        let all = Settings::parse("mysql://me:p%40s@[::1]:3307/my%20db?sslMode=verify_identity", None).unwrap();
        assert_eq!(
            (all.place(), all.database, all.password),
            ("[::1]:3307".into(), Some("my db".into()), "p@s".into())
        );
        assert_eq!(all.ssl_mode, SslMode::VerifyIdentity);
        let few = Settings::parse("mariadb://me@DB?ssl-ca=ca.pem", Some("secret".into())).unwrap();
        assert_eq!((few.place(), few.database, few.password), ("db:3306".into(), None, "secret".into()));
        assert_eq!(few.ssl_mode, SslMode::VerifyCa);
    }

    #[test]
    fn no_refusal_repeats_a_piece_of_a_password() {
        for url in ["me:se/cret@h/db", "me:1?cret=x@h/db", "me:secret", "me@h/db?cret=1", "me@h,cret/db", ":cret@h"] {
            let error = Settings::parse(&format!("mysql://{url}"), None).err().unwrap();
            assert!(!format!("{error} {:?}", error.hint()).contains("cret"), "{url}");
        }
    }
}
