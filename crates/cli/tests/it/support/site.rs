//! One test's own database and folder.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use super::{Call, Ended, Proxy, Server, wait_until};

pub struct Site {
    pub server: Arc<Server>,
    pub database: String,
    folder: TempDir,
    proxy: Option<Proxy>,
    pub is_native: bool,
}

impl Site {
    pub fn new() -> Self {
        Self::on(Server::shared())
    }

    pub fn on(server: Arc<Server>) -> Self {
        static SITES: AtomicU32 = AtomicU32::new(0);
        let database = format!("site_{}", SITES.fetch_add(1, Ordering::Relaxed));
        for node in server.nodes() {
            node.query("default", &format!("CREATE DATABASE {database}")).unwrap();
        }
        let is_native = std::env::var_os("CHFERRY_TEST_NATIVE").is_some();
        Self { server, database, folder: tempfile::tempdir().unwrap(), proxy: None, is_native }
    }

    /// Makes chferry, but not the test's own queries, go through a proxy.
    pub fn proxied(mut self) -> Self {
        self.proxy = Some(Proxy::start(self.server_port(), self.is_native));
        self
    }

    fn server_port(&self) -> u16 {
        if self.is_native { self.server.native_port() } else { self.server.port() }
    }

    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("the site is proxied")
    }

    /// `login` is `user:password`.
    pub fn url_as(&self, login: &str) -> String {
        let scheme = if self.is_native { "clickhouse" } else { "http" };
        let port = self.proxy.as_ref().map_or_else(|| self.server_port(), Proxy::port);
        format!("{scheme}://{login}@127.0.0.1:{port}/{}", self.database)
    }

    pub fn url_at(&self, scheme: &str, port: u16) -> String {
        format!("{scheme}://{}@127.0.0.1:{port}/{}", self.server.login(), self.database)
    }

    /// chferry in the site's folder, with the site's database as its destination. `{db}` stands for that database.
    pub fn call(&self, arguments: &str) -> Call {
        Call::new(self.folder.path(), &arguments.replace("{db}", &self.database))
            .env("CHFERRY_TO", self.url_as(&self.server.login()))
    }

    #[track_caller]
    pub fn run(&self, arguments: &str, status: i32) -> Ended {
        self.call(arguments).exits(status)
    }

    pub fn path(&self, name: impl AsRef<OsStr>) -> PathBuf {
        self.folder.path().join(Path::new(&name))
    }

    /// Replaces a file in one step, so that a running sync never sees half of it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let (path, draft) = (self.path(name), self.path(".draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).and_then(|()| fs::rename(draft, path)).unwrap();
    }

    pub fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        let mut file = fs::OpenOptions::new().append(true).create(true).open(self.path(name)).unwrap();
        file.write_all(content.as_ref()).unwrap();
    }

    /// The rows, with `|` between their cells.
    pub fn try_rows(&self, sql: &str) -> Result<Vec<String>, String> {
        let text = self.server.query(&self.database, sql)?;
        Ok(text.split_terminator('\n').map(|row| row.replace('\t', "|")).collect())
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}\n{error}"),
        }
    }

    #[track_caller]
    pub fn check(&self, sql: &str, expected: &[&str]) {
        assert_eq!(self.sql(sql), expected, "{sql}");
    }

    /// As [`Self::check`], for many rows in any order.
    #[track_caller]
    pub fn check_all(&self, sql: &str, expected: impl IntoIterator<Item = String>) {
        let (mut found, mut expected) = (self.sql(sql), Vec::from_iter(expected));
        found.sort();
        expected.sort();
        let same = found.iter().zip(&expected).take_while(|(found, expected)| found == expected).count();
        let (counts, next) = ((found.len(), expected.len()), (found.get(same), expected.get(same)));
        assert!(found == expected, "{sql}\n(found, expected): {counts:?} rows, first differing in {next:?}");
    }

    /// Checks that the table has each of `ids` as often as it is given, and no other.
    #[track_caller]
    pub fn check_ids(&self, table: &str, ids: impl IntoIterator<Item = u64>) {
        self.check_all(&format!("SELECT id FROM {table}"), ids.into_iter().map(|id| id.to_string()));
    }

    #[track_caller]
    pub fn wait_for(&self, sql: &str, expected: &[&str]) {
        wait_until(&format!("{sql} gives {expected:?}"), || self.try_rows(sql).is_ok_and(|rows| rows == expected));
    }

    /// Checks the names of all tables and views but the state table.
    #[track_caller]
    pub fn check_tables(&self, expected: &[&str]) {
        let sql = "SELECT name FROM system.tables WHERE database = currentDatabase() AND name != '_chferry_state'";
        self.check(&format!("{sql} ORDER BY name"), expected);
    }

    #[track_caller]
    pub fn check_no_staging(&self) {
        self.check("SELECT name FROM system.tables WHERE database = currentDatabase() AND name LIKE '%staging%'", &[]);
    }

    /// Checks `name|type` of the columns that are not chferry's own.
    #[track_caller]
    pub fn check_columns(&self, table: &str, expected: &[&str]) {
        let sql =
            format!("SELECT name, type FROM system.columns WHERE database = currentDatabase() AND table = '{table}'");
        self.check(&format!("{sql} AND NOT startsWith(name, '__') ORDER BY position"), expected);
    }

    /// Checks some columns of `system.tables`.
    #[track_caller]
    pub fn check_table(&self, table: &str, facts: &str, expected: &str) {
        let sql = format!("SELECT {facts} FROM system.tables WHERE database = currentDatabase() AND name = '{table}'");
        let row = self.sql(&sql).concat();
        // Some versions of the server keep the brackets around a key of one column.
        let cells =
            row.split('|').map(|cell| cell.strip_prefix('(').and_then(|cell| cell.strip_suffix(')')).unwrap_or(cell));
        assert_eq!(Vec::from_iter(cells).join("|"), expected, "{sql}");
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for node in self.server.nodes() {
            let _ = node.query("default", &format!("DROP DATABASE {}", self.database));
        }
    }
}
