//! The embedded ClickHouse, as tests reach it: with no code of chferry's between them and its answers.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use chferry_embedded::{Engine, Options};
use tempfile::TempDir;

use super::http::Request;
use super::{binary, signal};

pub const ODD_PASSWORD: &str = "p@s/w%t&+#";

pub struct Server {
    engine: Engine,
    _folder: TempDir,
}

impl Server {
    /// The one that all tests share. It lives while any of them holds it, so nothing is left behind.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Server>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let server = shared.upgrade().unwrap_or_else(Self::private);
        *shared = Arc::downgrade(&server);
        server
    }

    pub fn private() -> Arc<Self> {
        let folder = tempfile::tempdir().unwrap();
        let options =
            Options { extra_users_xml: include_str!("users.xml").into(), ..Options::new(folder.path(), binary()) };
        Arc::new(Self { engine: Engine::attach(&options, &|_| {}).unwrap(), _folder: folder })
    }

    pub fn port(&self) -> u16 {
        self.engine.http_port()
    }

    /// `user:password`, of a user who may do anything.
    pub fn login(&self) -> String {
        format!("{}:{}", self.engine.user(), self.engine.password())
    }

    pub fn kill(&self) {
        signal(self.engine.pid(), libc::SIGKILL);
    }

    pub fn revive(&self) {
        self.engine.revive().unwrap();
    }

    /// Unless the statement names a format, rows come as lines of unescaped cells with tabs between them.
    pub fn query(&self, database: &str, sql: &str) -> Result<String, String> {
        let login = [("x-clickhouse-user", self.engine.user()), ("x-clickhouse-key", self.engine.password())];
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
