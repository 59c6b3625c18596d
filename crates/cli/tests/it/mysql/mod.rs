//! MySQL as a source, on a real server.

mod access;
mod changes;
mod definitions;
mod positions;
mod random;
mod snapshots;
mod types;

use std::sync::Arc;

use chferry_services::MySql;

use crate::databases::{self, Shared, Source};
use crate::support::Site;

type Pair = databases::Pair<Database>;

/// One test's own database.
pub struct Database {
    server: Arc<MySql>,
    name: String,
}

/// A server for one test, which may restart it or change its settings.
fn private(settings: &str) -> Arc<MySql> {
    Arc::new(MySql::start(settings).unwrap())
}

/// A table of the numbers from 1 to `count`, called `n`.
fn numbers(count: u32) -> String {
    format!("JSON_TABLE(CONCAT('[0', REPEAT(',0', {count} - 1), ']'), '$[*]' COLUMNS (n FOR ORDINALITY)) numbers")
}

impl Database {
    /// On the server that all tests share. It has no GTIDs, and its zone is not UTC.
    pub fn new(site: &Site) -> Self {
        static SHARED: Shared<MySql> = Shared::new();
        let settings = "--gtid-mode=OFF --enforce-gtid-consistency=OFF --default-time-zone=+05:30";
        Self::on(SHARED.get(|| private(settings)), site)
    }

    fn on(server: Arc<MySql>, site: &Site) -> Self {
        server.sql("", &format!("CREATE DATABASE {}", site.database)).unwrap();
        Self { server, name: site.database.clone() }
    }

    /// `{db}` stands for the database's name, which also suits a user of the test's own.
    fn try_rows(&self, script: &str) -> Result<Vec<String>, String> {
        let text =
            self.server.sql(&self.name, &script.replace("{db}", &self.name)).map_err(|error| error.to_string())?;
        Ok(text.split_terminator('\n').map(|row| row.replace('\t', "|")).collect())
    }

    #[track_caller]
    pub fn sql(&self, script: &str) -> Vec<String> {
        self.try_rows(script).map_err(|error| format!("{script:.2000}\n{error}")).unwrap()
    }
}

impl Source for Database {
    fn url(&self) -> String {
        self.server.url(&self.name)
    }

    fn rows(&self, table: &str, columns: &str) -> Vec<String> {
        self.sql(&format!("SELECT {columns} FROM {table}"))
    }
}

impl Pair {
    #[track_caller]
    fn with(script: &str) -> Self {
        let site = Site::new();
        Self { source: Database::new(&site), site }.after(script)
    }

    #[track_caller]
    fn apart(settings: &str, site: Site, script: &str) -> Self {
        Self { source: Database::on(private(settings), &site), site }.after(script)
    }

    #[track_caller]
    fn after(self, script: &str) -> Self {
        self.source.sql(script);
        self
    }
}
