//! Where a cluster is, and who we are to it.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderValue, Uri};

use chferry_core::{Error, Result};

use crate::Secrets;

const PRODUCTS: [&str; 2] = ["elasticsearch", "opensearch"];

pub(crate) struct Address {
    /// The scheme, host, port and path prefix, without a final slash.
    pub base: String,
    pub is_loopback: bool,
    pub authorization: Option<HeaderValue>,
}

impl Address {
    pub fn accepts(url: &str) -> bool {
        url.split_once("://").is_some_and(|(scheme, _)| PRODUCTS.contains(&scheme.split('+').next().unwrap_or("")))
    }

    /// No error repeats any of `url`, which may hold a password.
    pub fn parse(url: &str, secrets: Secrets) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (scheme, default_port) = match scheme.split_once('+') {
            Some((_, "http")) => ("http", 80),
            Some((_, "https")) => ("https", 443),
            _ => return Err(invalid("must say +http or +https")),
        };
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        if place.contains(['?', '#']) {
            return Err(invalid("takes no parameters"));
        }
        let uri: Uri = format!("{scheme}://{place}").parse().map_err(|_| invalid("has no valid host"))?;
        let host = uri.host().filter(|host| !host.is_empty()).ok_or_else(|| invalid("has no host"))?;
        let has_port = uri.authority().is_some_and(|authority| authority.as_str() != host);
        let port = if has_port { uri.port_u16().ok_or_else(|| invalid("has no valid port"))? } else { default_port };
        let host = host.to_ascii_lowercase();
        let ip = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        Ok(Self {
            base: format!("{scheme}://{host}:{port}{}", uri.path().trim_end_matches('/')),
            is_loopback: host == "localhost" || ip.is_ok_and(|ip| ip.is_loopback()),
            authorization: authorization(login, secrets)?,
        })
    }
}

fn authorization(login: &str, secrets: Secrets) -> Result<Option<HeaderValue>> {
    let decode = |text: &str| percent_decode_str(text).collect::<Vec<u8>>();
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let header = match (user, secrets.api_key, secrets.token) {
        ("", None, None) if secrets.password.is_some() || !password.is_empty() => {
            return Err(invalid("names no user for the password"));
        }
        ("", None, None) => return Ok(None),
        (_, None, None) => {
            let given = secrets.password.filter(|_| password.is_empty());
            let password = given.map_or_else(|| decode(password), String::into_bytes);
            format!("Basic {}", BASE64.encode([decode(user), password].join(&b':')))
        }
        ("", Some(key), None) if key.contains(':') => format!("ApiKey {}", BASE64.encode(key)),
        ("", Some(key), None) => format!("ApiKey {key}"),
        ("", None, Some(token)) => format!("Bearer {token}"),
        _ => {
            return Err(Error::usage("there is more than one login for the cluster").with_hint(
                "keep one of: a user in the URL, CHFERRY_ELASTICSEARCH_API_KEY, CHFERRY_ELASTICSEARCH_TOKEN",
            ));
        }
    };
    let mut header = HeaderValue::try_from(header).map_err(|_| {
        Error::usage("the API key or token has a character that HTTP does not allow").with_hint("write it on one line")
    })?;
    header.set_sensitive(true);
    Ok(Some(header))
}

fn invalid(problem: &str) -> Error {
    Error::usage(format!("the cluster's URL {problem}")).with_hint(
        "write it as elasticsearch+https://user:password@host:9200, and percent-encode the password's punctuation",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_base_has_a_port_and_the_prefix_but_no_login() {
        let base = |url| Address::parse(url, Secrets::default()).unwrap().base;
        assert_eq!(base("opensearch+https://me:p%40ss@Search.example/es/"), "https://search.example:443/es");
        assert_eq!(base("elasticsearch+http://[::1]:9200"), "http://[::1]:9200");
    }

    #[test]
    fn an_error_never_repeats_the_url() {
        for url in ["://me:hunter2@host", "+http://me:hunter2", "+http://me:hunter2@", "+http://host/?key=hunter2"] {
            let error = Address::parse(&format!("elasticsearch{url}"), Secrets::default()).err().unwrap();
            assert!(!error.to_string().contains("hunter2"), "{url}");
        }
    }
}
