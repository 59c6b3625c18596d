//! The embedded ClickHouse, as tests reach it: with no code of chferry's between them and its answers.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use chferry_clickhouse::Address;
use chferry_embedded::{Engine, Options};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::TempDir;

use super::http::Request;
use super::{Relay, binary, signal};

pub const ODD_PASSWORD: &str = "p@s/w%t&+#";

pub struct Server {
    user: String,
    password: String,
    place: Place,
}

enum Place {
    /// The engine aborts on an error outside a native query, so a relay spares it the resets of killed clients.
    Embedded { engine: Box<Engine>, native: Relay, _folder: TempDir },
    /// Brought to loopback, where the rest of the harness looks for it.
    Elsewhere { http: Relay, native: Option<Relay> },
}

impl Server {
    /// The one that all tests share. It lives while any of them holds it, so nothing is left behind.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Server>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let server = shared.upgrade().unwrap_or_else(|| {
            std::env::var("CHFERRY_TEST_CLICKHOUSE").map_or_else(|_| Self::private(), |url| Self::elsewhere(&url))
        });
        *shared = Arc::downgrade(&server);
        server
    }

    pub fn private() -> Arc<Self> {
        Self::with_users(include_str!("users.xml"))
    }

    /// One of its own, with the users and profiles of `xml`.
    pub fn with_users(xml: &str) -> Arc<Self> {
        let folder = tempfile::tempdir().unwrap();
        let options = Options { extra_users_xml: xml.into(), ..Options::new(folder.path(), binary()) };
        let engine = Box::new(Engine::attach(&options, &|_| {}).unwrap());
        let (user, password) = (engine.user().into(), engine.password().into());
        let native = Relay::start(format!("127.0.0.1:{}", engine.tcp_port()), None);
        Arc::new(Self { user, password, place: Place::Embedded { engine, native, _folder: folder } })
    }

    fn elsewhere(url: &str) -> Arc<Self> {
        assert!(url.starts_with("http://"), "CHFERRY_TEST_CLICKHOUSE is an http:// URL");
        let Address { host, port, user, password, .. } = Address::parse(url).unwrap();
        let relay = |port: &str| Relay::start(format!("{host}:{port}"), None);
        let mut server =
            Self { user, password, place: Place::Elsewhere { http: relay(&port.to_string()), native: None } };
        let native_port = server.query("default", "SELECT getServerPort('tcp_port')");
        if let Place::Elsewhere { native, .. } = &mut server.place {
            let port = std::env::var("CHFERRY_TEST_CLICKHOUSE_TCP_PORT").ok().or(native_port.ok());
            *native = port.map(|port| relay(port.trim()));
        }
        Arc::new(server)
    }

    fn engine(&self) -> &Engine {
        let Place::Embedded { engine, .. } = &self.place else { panic!("this needs a private server") };
        engine
    }

    pub fn port(&self) -> u16 {
        match &self.place {
            Place::Embedded { engine, .. } => engine.http_port(),
            Place::Elsewhere { http, .. } => http.port,
        }
    }

    pub fn native_port(&self) -> u16 {
        match &self.place {
            Place::Embedded { native, .. } => native.port,
            Place::Elsewhere { native, .. } => native.as_ref().expect("CHFERRY_TEST_CLICKHOUSE_TCP_PORT is set").port,
        }
    }

    /// `user:password`, of a user who may do anything.
    pub fn login(&self) -> String {
        [&self.user, &self.password].map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string()).join(":")
    }

    pub fn kill(&self) {
        signal(self.engine().pid(), libc::SIGKILL);
    }

    pub fn revive(&self) {
        self.engine().revive().unwrap();
    }

    /// Unless the statement names a format, rows come as lines of unescaped cells with tabs between them.
    pub fn query(&self, database: &str, sql: &str) -> Result<String, String> {
        let login = [("x-clickhouse-user", &self.user), ("x-clickhouse-key", &self.password)];
        let settings = "default_format=TSVRaw&format_tsv_null_representation=NULL&wait_end_of_query=1&mutations_sync=2";
        let request = Request {
            target: format!("/?database={database}&{settings}"),
            headers: login.map(|(name, value)| (name.into(), value.into())).into(),
            body: sql.into(),
            ..Request::default()
        };
        let reply = request.send(self.port()).map_err(|error| error.to_string())?;
        let text = String::from_utf8_lossy(&reply.body).into_owned();
        if reply.status == 200 { Ok(text) } else { Err(text) }
    }
}
