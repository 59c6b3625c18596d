//! The secrets in a source's URL: its password, and parameters such as `?password=`.

use percent_encoding::percent_decode_str;

use crate::{Problem, Reply};

/// `scheme://user:password@hosts/path?parameters`. Several hosts are allowed, so no URL library reads it.
#[derive(Clone)]
struct Parts<'a> {
    scheme: &'a str,
    user: &'a str,
    password: &'a str,
    hosts: &'a str,
    path: &'a str,
    parameters: Vec<&'a str>,
}

pub fn check(url: &str) -> Reply<()> {
    if url.is_empty() || url == "-" {
        return Err(Problem::invalid("url", "name files, a database or a connector; a server has no standard input"));
    }
    // It could be the end of a password that would then be shown.
    let has_late_at = |parts: Parts<'_>| parts.path.contains('@') || parts.parameters.concat().contains('@');
    if Parts::of(url).is_some_and(has_late_at) {
        return Err(Problem::invalid("url", "it has an @ after its host")
            .with_hint("write that @ as %40, and percent-encode the password's punctuation"));
    }
    Ok(())
}

/// The URL without its secrets.
pub fn public(url: &str) -> String {
    let Some(mut parts) = Parts::of(url).filter(Parts::has_secrets) else { return url.into() };
    parts.password = "";
    parts.parameters.retain(|parameter| !is_secret(parameter));
    parts.join()
}

/// `given`, with the secrets of `stored` that it leaves blank, if both lead to the same hosts.
pub fn with_secrets_of(given: &str, stored: &str) -> String {
    let both = Parts::of(given).zip(Parts::of(stored));
    let Some((mut new, old)) = both.filter(|(new, old)| old.has_secrets() && new.places() == old.places()) else {
        return given.into();
    };
    let is_blank = |parameter: &str| parameter.split_once('=').is_none_or(|(_, value)| value.is_empty());
    new.parameters.retain(|parameter| !(is_secret(parameter) && is_blank(parameter)));
    let mut given_keys = Vec::from_iter(new.parameters.iter().map(|parameter| key(parameter)));
    given_keys.extend((!new.password.is_empty()).then(|| "password".into()));
    new.parameters.extend(old.parameters.iter().filter(|old| is_secret(old) && !given_keys.contains(&key(old))));
    if !given_keys.contains(&"password".into()) && new.user.is_empty() == old.user.is_empty() {
        new.password = old.password;
    }
    new.join()
}

impl<'a> Parts<'a> {
    fn of(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let parameters = query.split('&').filter(|parameter| !parameter.is_empty()).collect();
        Some(Self { scheme, user, password, hosts, path, parameters })
    }

    fn has_secrets(&self) -> bool {
        !self.password.is_empty() || self.parameters.iter().any(|parameter| is_secret(parameter))
    }

    /// Every host that a connection could go to, without ports.
    fn places(&self) -> Vec<String> {
        let without_port =
            |host: &'a str| host.rsplit_once(':').filter(|_| !host.ends_with(']')).map_or(host, |it| it.0);
        let named = self.parameters.iter().copied().filter(|parameter| key(parameter).contains("host"));
        self.hosts.split(',').map(without_port).chain(named).map(str::to_ascii_lowercase).collect()
    }

    fn join(&self) -> String {
        let Self { scheme, user, password, hosts, path, parameters } = self;
        let login = match (*user, *password) {
            ("", "") => String::new(),
            (_, "") => format!("{user}@"),
            _ => format!("{user}:{password}@"),
        };
        let mark = if parameters.is_empty() { "" } else { "?" };
        format!("{scheme}://{login}{hosts}{path}{mark}{}", parameters.join("&"))
    }
}

fn key(parameter: &str) -> String {
    percent_decode_str(parameter.split('=').next().unwrap_or_default()).decode_utf8_lossy().to_ascii_lowercase()
}

fn is_secret(parameter: &str) -> bool {
    let key = key(parameter);
    ["password", "secret", "token", "authmechanismproperties"].iter().any(|word| key.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_is_shown_and_each_comes_back() {
        for (url, shown) in [
            ("postgres://me:p@ss@a:1,b:2/shop?sslmode=require", "postgres://me@a:1,b:2/shop?sslmode=require"),
            ("postgres://h/shop?user=me&%70assword=x", "postgres://h/shop?user=me"),
            ("mongodb://me:x@[::1]/?tlsCertificateKeyFilePassword=y", "mongodb://me@[::1]/"),
            ("airbyte+docker:image@sha256:1", "airbyte+docker:image@sha256:1"),
        ] {
            assert_eq!(public(url), shown);
            assert_eq!(with_secrets_of(shown, url), url);
        }
    }

    #[test]
    fn a_password_stays_with_its_host() {
        let edited = |given| with_secrets_of(given, "postgres://me:old@db:5432/shop");
        assert_eq!(edited("postgres://me:@DB:6432/other"), "postgres://me:old@DB:6432/other");
        for given in
            ["postgres://me:new@db/shop", "postgres://me@elsewhere/shop", "postgres://me@db/shop?hostaddr=10.0.0.1"]
        {
            assert_eq!(edited(given), given);
        }
        assert!(check("postgres://me:pa/ss@db/shop").is_err() && check("mysql://me:pa?ss@db").is_err());
    }

    #[test]
    fn no_accepted_url_shows_its_password() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["@", ":", "/", "?", "&", "=", "#", "%", ",", "[", "]", "é", "a", "password=", "host="];
        for _ in 0..5000 {
            let mut noise = || String::from_iter((0..random.usize(..4)).filter_map(|_| random.choice(pieces)));
            let url = format!("mysql://me:{}hush{}@db/{}", noise(), noise(), noise());
            if check(&url).is_ok() {
                assert!(!public(&url).contains("hush"), "{url}");
                assert!(with_secrets_of(&public(&url), &url).contains("hush"), "{url}");
            }
        }
    }
}
