//! Where and how to connect: libpq's URL, with its environment variables for what the URL leaves out.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chferry_core::{Error, Result};
use chferry_database::url::{self, Parts};

const SCHEMES: [&str; 2] = ["postgres://", "postgresql://"];
const ENCODING_HINT: &str =
    "write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any of @ / ? # % in the password percent-encoded";

/// Each parameter, with the variable that stands in for it.
const PARAMETERS: [(&str, &str); 15] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
];
/// These tune what this client settles for itself.
const IGNORED: [&str; 9] = [
    "client_encoding",
    "fallback_application_name",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "sslcompression",
    "sslsni",
    "tcp_user_timeout",
];

pub(crate) struct Settings {
    pub hosts: Vec<Host>,
    pub database: String,
    pub user: String,
    pub password: Option<String>,
    pub passfile: Option<PathBuf>,
    pub options: Option<String>,
    pub application_name: Option<String>,
    pub connect_timeout: Duration,
    pub ssl_mode: SslMode,
    pub roots: Option<Roots>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// `None` binds where the server offers it.
    pub binds_channel: Option<bool>,
    /// `None` takes the first host that answers.
    pub wants_standby: Option<bool>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Host {
    /// A name, an address, or the folder of a Unix socket.
    pub name: String,
    /// Where to dial instead of looking the name up.
    pub address: Option<String>,
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Roots {
    File(PathBuf),
    System,
}

impl Settings {
    pub fn accepts(url: &str) -> bool {
        SCHEMES.iter().any(|scheme| url.starts_with(scheme))
    }

    /// No error repeats a part of the URL that could be a piece of a password.
    pub fn parse(url: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let mut given = split_url(url)?;
        let mut take = |key: &str| {
            let stand_in = PARAMETERS.iter().find(|(known, _)| *known == key).map(|(_, name)| *name);
            given.remove(key).or_else(|| variable(stand_in?)).filter(|value| !value.is_empty())
        };
        let in_home = |path: &str| Some(Path::new(&variable("HOME")?).join(path)).filter(|path| path.exists());
        let user = take("user").or_else(|| variable("USER")).or_else(|| variable("LOGNAME"));
        let user = user.ok_or_else(|| Error::usage("the URL names no user").with_hint(ENCODING_HINT))?;
        let roots = match take("sslrootcert") {
            Some(system) if system == "system" => Some(Roots::System),
            path => path.map(PathBuf::from).or_else(|| in_home(".postgresql/root.crt")).map(Roots::File),
        };
        let ssl_modes = [
            ("disable", SslMode::Disable),
            ("allow", SslMode::Allow),
            ("prefer", SslMode::Prefer),
            ("require", SslMode::Require),
            ("verify-ca", SslMode::VerifyCa),
            ("verify-full", SslMode::VerifyFull),
        ];
        let usual_mode = if roots == Some(Roots::System) { SslMode::VerifyFull } else { SslMode::Prefer };
        let bindings = [("disable", Some(false)), ("prefer", None), ("require", Some(true))];
        let (primary, standby) = (Some(false), Some(true));
        let roles = [
            ("any", None),
            ("read-write", primary),
            ("primary", primary),
            ("read-only", standby),
            ("standby", standby),
        ];
        let mut file = |key, usual| take(key).map(PathBuf::from).or_else(|| in_home(usual));
        let identity = file("sslcert", ".postgresql/postgresql.crt").zip(file("sslkey", ".postgresql/postgresql.key"));
        let passfile = file("passfile", ".pgpass");
        let timeout = take("connect_timeout").map(|text| text.parse().map_err(|_| not_a_number("connect_timeout")));
        Ok(Self {
            hosts: hosts(take("host"), take("hostaddr"), take("port"))?,
            database: take("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: take("password"),
            passfile,
            options: take("options"),
            application_name: take("application_name"),
            connect_timeout: Duration::from_secs(timeout.transpose()?.filter(|seconds| *seconds > 0).unwrap_or(20)),
            ssl_mode: choose("sslmode", &mut take, &ssl_modes)?.unwrap_or(usual_mode),
            roots,
            identity,
            binds_channel: choose("channel_binding", &mut take, &bindings)?.flatten(),
            wants_standby: choose("target_session_attrs", &mut take, &roles)?.flatten(),
        })
    }

    pub fn address(&self) -> String {
        let hosts: Vec<_> = self.hosts.iter().map(Host::to_string).collect();
        format!("postgres://{}/{}", hosts.join(","), self.database)
    }
}

impl Host {
    pub fn socket_path(&self) -> Option<PathBuf> {
        self.name.starts_with('/').then(|| Path::new(&self.name).join(format!(".s.PGSQL.{}", self.port)))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, port, .. } = self;
        if name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}

/// The URL's parts under the names that they have as parameters.
fn split_url(url: &str) -> Result<HashMap<String, String>> {
    let invalid = || Error::usage("the Postgres URL is not valid").with_hint(ENCODING_HINT);
    let decode = |text: &str| url::decode(text).ok_or_else(invalid);
    let parts = SCHEMES.iter().find_map(|scheme| Parts::split(url.strip_prefix(scheme)?));
    let Parts { user, password, places, database, query } = parts.ok_or_else(invalid)?;
    let (names, ports): (Vec<_>, Vec<_>) = places.into_iter().unzip();
    let (names, ports) = (names.join(","), ports.join(","));
    let mut given = HashMap::new();
    for (key, text) in
        [("user", user), ("password", password), ("host", &names), ("port", &ports), ("dbname", database)]
    {
        if !text.is_empty() {
            given.insert(key.to_owned(), decode(text)?);
        }
    }
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=').ok_or_else(invalid)? {
            ("ssl", "true") => drop(given.insert("sslmode".into(), "require".into())),
            ("gssencmode", "disable" | "prefer") | ("sslnegotiation", "postgres") => {}
            (key, _) if IGNORED.contains(&key) => {}
            (key, value) if key == "target_session_attrs" || PARAMETERS.iter().any(|(known, _)| *known == key) => {
                given.insert(key.to_owned(), decode(value)?);
            }
            _ if query.contains('@') || given.contains_key("password") && query.contains("password=") => {
                return Err(invalid());
            }
            (key, _) => {
                return Err(Error::usage(format!("chferry does not know the parameter `{key}` of the Postgres URL"))
                    .with_hint("leave it out; a server setting goes in options=-c%20NAME%3DVALUE"));
            }
        }
    }
    Ok(given)
}

fn hosts(names: Option<String>, addresses: Option<String>, ports: Option<String>) -> Result<Vec<Host>> {
    let split = |text: Option<String>| Vec::from_iter(text.unwrap_or_default().split(',').map(str::to_owned));
    let (names, addresses, ports) = (split(names), split(addresses), split(ports));
    let host = |index: usize| {
        let item = |items: &[String]| items.get(index).filter(|item| !item.is_empty()).cloned();
        let port = if ports.len() == 1 { ports.first().filter(|port| !port.is_empty()).cloned() } else { item(&ports) };
        let port = port.map_or(Ok(5432), |port| port.parse().map_err(|_| not_a_number("port")))?;
        let usual =
            || if Path::new("/var/run/postgresql").is_dir() { "/var/run/postgresql" } else { "/tmp" }.to_owned();
        Ok(Host { name: item(&names).or(item(&addresses)).unwrap_or_else(usual), address: item(&addresses), port })
    };
    (0..names.len().max(addresses.len())).map(host).collect()
}

fn choose<T: Copy>(key: &str, take: &mut impl FnMut(&str) -> Option<String>, all: &[(&str, T)]) -> Result<Option<T>> {
    let Some(given) = take(key) else { return Ok(None) };
    let chosen = all.iter().find(|(name, _)| *name == given).map(|(_, value)| Some(*value));
    chosen.ok_or_else(|| {
        Error::usage(format!("`{key}` has a value that chferry does not know"))
            .with_hint(format!("use one of: {}", super::list(all.iter().map(|(name, _)| name))))
    })
}

fn not_a_number(key: &str) -> Error {
    Error::usage(format!("the {key} of the Postgres URL is not a number")).with_hint(ENCODING_HINT)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Settings> {
        let all = [&[("USER", "me")], variables].concat();
        Settings::parse(url, &|name| all.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned()))
    }

    #[test]
    fn reads_the_forms_that_libpq_takes() {
        for (url, address) in [
            ("postgres://db.example", "postgres://db.example:5432/me"),
            ("postgresql://u:p@db.example:6000/shop?sslmode=require", "postgres://db.example:6000/shop"),
            ("postgres://[::1]:6000/my%20shop", "postgres://[::1]:6000/my shop"),
            ("postgres://a:1,b,c:3/shop", "postgres://a:1,b:5432,c:3/shop"),
            ("postgres:///shop?host=a,b&port=7", "postgres://a:7,b:7/shop"),
            ("postgres://%2Frun%2Fpg:7/shop", "postgres:///run/pg:7/shop"),
            ("postgres://?host=/run/pg&user=x@corp&keepalives=1", "postgres:///run/pg:5432/x@corp"),
            ("postgres://?hostaddr=127.0.0.1&dbname=shop", "postgres://127.0.0.1:5432/shop"),
        ] {
            assert_eq!(parse(url, &[]).map(|settings| settings.address()).unwrap(), address);
        }
    }

    #[test]
    fn the_url_outranks_the_environment() {
        let variables = [("PGHOST", "h"), ("PGPORT", "7"), ("PGPASSWORD", "old"), ("PGSSLMODE", "verify-ca")];
        let bare = parse("postgres:///shop", &variables).unwrap();
        assert_eq!((bare.address(), bare.password), ("postgres://h:7/shop".into(), Some("old".into())));
        assert_eq!(bare.ssl_mode, SslMode::VerifyCa);
        let full = parse("postgres://u:p%40s%2Fw%25t%26+%23@x:8/shop?sslmode=disable", &variables).unwrap();
        assert_eq!((full.address(), full.password), ("postgres://x:8/shop".into(), Some("p@s/w%t&+#".into())));
        assert_eq!(full.ssl_mode, SslMode::Disable);
        assert_eq!(parse("postgres://h?sslrootcert=system", &[]).unwrap().ssl_mode, SslMode::VerifyFull);
    }

    #[test]
    fn a_password_that_is_not_encoded_is_never_shown() {
        for password in
            ["SECRET/SECRET", "12/SECRET", "SECRET?SECRET", "12?SECRET=SECRET", "SECRET@SECRET", "SECRET%ff"]
        {
            let shown = match parse(&format!("postgres://u:{password}@h/db"), &[]) {
                Ok(settings) => settings.address(),
                Err(error) => format!("{error} {:?}", error.hint()),
            };
            assert!(!shown.contains("SECRET") && !shown.contains("12"), "{shown}");
        }
        let error = parse("postgres://h/db?password=a&SECRET=b", &[]).err().unwrap();
        assert!(!error.to_string().contains("SECRET"));
    }

    #[test]
    fn wrong_parameters_are_named() {
        let error = |url| parse(url, &[]).err().unwrap().to_string();
        assert!(error("postgres://h/db?sslmod=require").contains("`sslmod`"));
        assert!(error("postgres://h/db?sslmode=yes").contains("`sslmode`"));
        assert!(error("postgres://h:port/db").contains("port"));
    }
}
