//! One test's own database in Postgres, paired with its own in ClickHouse.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::Arc;

use chferry_services::Postgres;

pub(super) use crate::databases::in_both_modes;
use crate::databases::{self, Shared, Source};
use crate::support::{Site, wait_until};

/// An expression for `length` characters that differ with `seed`. From 3,000 on, `STORAGE EXTERNAL` keeps them apart.
pub fn long_text(seed: &str, length: usize) -> String {
    format!("repeat(md5(({seed})::text), {})", length / 32)
}

pub struct Database {
    pub server: Arc<Postgres>,
    pub name: String,
}

/// A connection that stays open, for transactions that overlap others.
pub struct Client {
    psql: Child,
    answers: BufReader<ChildStdout>,
}

pub type Pair = databases::Pair<Database>;

impl Database {
    /// On the server that all tests share, which lives while any of them holds it.
    pub fn new(site: &Site) -> Self {
        static SHARED: Shared<Postgres> = Shared::new();
        Self::on(SHARED.get(|| private("")), site)
    }

    pub fn on(server: Arc<Postgres>, site: &Site) -> Self {
        server.sql("postgres", &format!("CREATE DATABASE {}", site.database)).unwrap();
        Self { server, name: site.database.clone() }
    }

    pub fn url(&self) -> String {
        self.server.url(&self.name)
    }

    /// `{db}` stands for the database's name, which also suits a role of the test's own.
    pub fn try_rows(&self, script: &str) -> Result<Vec<String>, String> {
        let text =
            self.server.sql(&self.name, &script.replace("{db}", &self.name)).map_err(|error| error.to_string())?;
        Ok(text.split_terminator('\n').map(String::from).collect())
    }

    #[track_caller]
    pub fn sql(&self, script: &str) -> Vec<String> {
        match self.try_rows(script) {
            Ok(rows) => rows,
            Err(error) => panic!("{script:.2000}\n{error}"),
        }
    }

    #[track_caller]
    pub fn check(&self, sql: &str, expected: &[&str]) {
        assert_eq!(self.sql(sql), expected, "{sql}");
    }

    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        wait_until(condition, || self.sql(&format!("SELECT {condition}")) == ["t"]);
    }

    /// Checks how many slots and publications it has.
    #[track_caller]
    pub fn check_holds(&self, slots: u32, publications: u32) {
        let sql =
            "SELECT count(*) FROM pg_replication_slots WHERE database = '{db}'; SELECT count(*) FROM pg_publication";
        self.check(sql, &[&slots.to_string(), &publications.to_string()]);
    }

    /// The name of its one slot, once nobody reads it.
    #[track_caller]
    pub fn idle_slot(&self) -> String {
        self.wait_until("NOT bool_or(active) FROM pg_replication_slots WHERE database = '{db}'");
        self.sql("SELECT slot_name FROM pg_replication_slots WHERE database = '{db}'").concat()
    }

    pub fn client(&self) -> Client {
        let mut psql = self.server.psql(&self.name).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Client { answers: BufReader::new(psql.stdout.take().unwrap()), psql }
    }
}

impl Source for Database {
    fn url(&self) -> String {
        self.url()
    }

    fn rows(&self, table: &str, columns: &str) -> Vec<String> {
        self.sql(&format!("SELECT {columns} FROM {table}"))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = self.server.sql("postgres", &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

impl Client {
    /// For statements that give no rows.
    #[track_caller]
    pub fn sql(&mut self, script: &str) {
        writeln!(self.psql.stdin.as_ref().unwrap(), "{script};\n\\echo done").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        assert_eq!(answer, "done\n", "{script}");
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.psql.kill().and_then(|()| self.psql.wait());
    }
}

/// A server for one test, which may restart it. `settings` are lines of `postgresql.conf`.
pub fn private(settings: &str) -> Arc<Postgres> {
    Arc::new(Postgres::start(settings).unwrap())
}

impl Pair {
    #[track_caller]
    pub fn new(script: &str) -> Self {
        Self::at(Site::new(), script)
    }

    #[track_caller]
    pub fn at(site: Site, script: &str) -> Self {
        let source = Database::new(&site);
        source.sql(script);
        Self { source, site }
    }

    #[track_caller]
    pub fn on(server: Arc<Postgres>, site: Site, script: &str) -> Self {
        let source = Database::on(server, &site);
        source.sql(script);
        Self { source, site }
    }

    /// Creates the role `{db}`, which can only log in, and gives its URL.
    pub fn add_role(&self) -> String {
        self.source.sql("CREATE ROLE {db} LOGIN PASSWORD 'role-password'");
        self.source.server.url_as(&format!("{}:role-password", self.source.name), &self.source.name)
    }
}
