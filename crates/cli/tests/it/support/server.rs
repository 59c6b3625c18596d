//! The embedded ClickHouse, as tests reach it: with no code of chferry's between them and its answers.

use std::net::{Ipv4Addr, TcpListener};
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
    /// The other shards, if it is the first of a cluster.
    others: Vec<Server>,
}

enum Place {
    /// The engine aborts on an error outside a native query, so a relay spares it the resets of killed clients.
    Embedded { engine: Box<Engine>, native: Relay, _folder: TempDir },
    /// Brought to loopback, where the rest of the harness looks for it.
    Elsewhere { http: Relay, native: Option<Relay> },
}

fn any_port() -> TcpListener {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap()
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
        Arc::new(Self::embedded(xml, "", any_port()))
    }

    fn embedded(users: &str, config: &str, native: TcpListener) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let options = Options::new(folder.path(), binary());
        let options = Options { extra_users_xml: users.into(), extra_config_xml: config.into(), ..options };
        let engine = Box::new(Engine::attach(&options, &|_| {}).unwrap());
        let (user, password) = (engine.user().into(), engine.password().into());
        let native = Relay::start_at(native, format!("127.0.0.1:{}", engine.tcp_port()), None);
        Self { user, password, place: Place::Embedded { engine, native, _folder: folder }, others: Vec::new() }
    }

    /// As [`Self::private_cluster`], and shared like [`Self::shared`].
    pub fn cluster(shards: usize) -> Arc<Self> {
        static SHARED: [Mutex<Weak<Server>>; 4] = [const { Mutex::new(Weak::new()) }; 4];
        let mut shared = SHARED[shards].lock().unwrap_or_else(PoisonError::into_inner);
        let server = shared.upgrade().unwrap_or_else(|| Self::private_cluster(shards));
        *shared = Arc::downgrade(&server);
        server
    }

    /// The first node of the cluster `shards`. The same nodes also make `reversed`, and as one shard, `replicas`. In
    /// `broken`, the second shard is a port on which nothing answers.
    pub fn private_cluster(shards: usize) -> Arc<Self> {
        let sockets = Vec::from_iter((0..shards).map(|_| any_port()));
        let ports = Vec::from_iter(sockets.iter().map(|socket| socket.local_addr().unwrap().port()));
        let login = "<user>ferry</user><password>shared</password>";
        let node = |port: &u16| format!("<replica><host>127.0.0.1</host><port>{port}</port>{login}</replica>");
        let shard = |ports: &[u16]| format!("<shard>{}</shard>", String::from_iter(ports.iter().map(node)));
        let closed = any_port().local_addr().unwrap().port();
        let clusters = [
            ("shards", ports.chunks(1).map(shard).collect()),
            ("reversed", ports.chunks(1).rev().map(shard).collect()),
            ("replicas", shard(&ports)),
            ("broken", shard(&ports[..1]) + &shard(&[closed])),
        ];
        let clusters = String::from_iter(clusters.map(|(name, shards)| format!("<{name}>{shards}</{name}>")));
        let users =
            "<users><ferry><password>shared</password><default_database>default</default_database></ferry></users>";
        let start = |socket| {
            let node = Self::embedded(users, &format!("<remote_servers>{clusters}</remote_servers>"), socket);
            Self { user: "ferry".into(), password: "shared".into(), ..node }
        };
        let mut nodes = Vec::from_iter(sockets.into_iter().map(start));
        Arc::new(Self { others: nodes.split_off(1), ..nodes.remove(0) })
    }

    /// Itself, and the other shards of its cluster.
    pub fn nodes(&self) -> Vec<&Self> {
        [self].into_iter().chain(&self.others).collect()
    }

    fn elsewhere(url: &str) -> Arc<Self> {
        assert!(url.starts_with("http://"), "CHFERRY_TEST_CLICKHOUSE is an http:// URL");
        let Address { host, port, user, password, .. } = Address::parse(url).unwrap();
        let relay = |port: &str| Relay::start(format!("{host}:{port}"), None);
        let mut server = Self {
            user,
            password,
            place: Place::Elsewhere { http: relay(&port.to_string()), native: None },
            others: Vec::new(),
        };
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

    /// Of the same user, unescaped.
    pub fn credentials(&self) -> (&str, &str) {
        (&self.user, &self.password)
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
