//! The one ClickHouse that every contender loads into.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use chferry_embedded::{Engine, Options};
use tempfile::NamedTempFile;

use crate::events::COLUMNS;
use crate::measure::{cpu_of_process, output_of};

pub const DATABASE: &str = "bench";
pub const TABLE: &str = "bench.events";

/// The engines of the hand-made tables.
pub const BY_TIME: &str = "MergeTree ORDER BY occurred_at";
pub const BY_ID_AND_TIME: &str = "MergeTree ORDER BY (id, occurred_at)";
pub const UNSORTED: &str = "MergeTree ORDER BY tuple()";
pub const LATEST_BY_UUID: &str = "ReplacingMergeTree ORDER BY event_id";
pub const LATEST_BY_ID: &str = "ReplacingMergeTree ORDER BY id";

/// What ClickHouse needs to read ISO timestamps, objects as text, and JSON arrays in CSV.
pub const READ_SETTINGS: &str = "date_time_input_format=best_effort&input_format_json_read_objects_as_strings=1\
                             &input_format_csv_arrays_as_nested_csv=1&async_insert=0";

pub struct Server {
    pub engine: Engine,
    /// Keeps the password out of curl's arguments.
    curl_config: NamedTempFile,
}

impl Server {
    pub fn start(data_dir: &Path) -> Result<Self> {
        Self::start_with(Options::new(data_dir, env::current_exe()?))
    }

    pub fn start_with(options: Options) -> Result<Self> {
        let announcement = std::sync::Once::new();
        let progress = |_| announcement.call_once(|| eprintln!("downloading ClickHouse"));
        let engine = Engine::attach(&options, &progress).map_err(|error| {
            let hint = error.hint().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
            anyhow::anyhow!("{:#}{hint}", anyhow::Error::new(error))
        })?;
        let mut curl_config = NamedTempFile::new()?;
        writeln!(curl_config, "user = \"{}:{}\"", engine.user(), engine.password())?;
        Ok(Self { engine, curl_config })
    }

    /// With the password.
    pub fn url(&self) -> String {
        self.url_at("http", self.engine.http_port())
    }

    pub fn native_url(&self) -> String {
        self.url_at("clickhouse", self.engine.tcp_port())
    }

    pub fn url_at(&self, scheme: &str, port: u16) -> String {
        format!("{scheme}://{}:{}@127.0.0.1:{port}/{DATABASE}", self.engine.user(), self.engine.password())
    }

    pub fn query(&self, sql: &str) -> Result<String> {
        output_of(&mut self.query_command(sql)).with_context(|| format!("cannot run `{sql}`"))
    }

    pub fn query_command(&self, sql: &str) -> Command {
        let mut curl = self.curl("");
        curl.args(["--data-binary", sql]);
        curl
    }

    pub fn download(&self, sql: &str, path: &Path) -> Result<()> {
        output_of(self.curl("").args(["--data-binary", sql, "--output"]).arg(path)).map(drop)
    }

    /// One streamed INSERT of the file into the hand-made table.
    pub fn insert_command(&self, path: &Path, format: &str) -> Command {
        let mut curl = self.curl(&format!("query=INSERT+INTO+{TABLE}+FORMAT+{format}&{READ_SETTINGS}"));
        curl.args(["--request", "POST", "--header", "Expect:", "--globoff", "--upload-file"]).arg(path);
        if path.extension().is_some_and(|extension| extension == "gz") {
            curl.args(["--header", "Content-Encoding: gzip"]);
        }
        curl
    }

    pub fn create_table(&self, engine: &str) -> Result<()> {
        self.create_table_of(&COLUMNS.map(|column| (column.name.into(), column.clickhouse.into())), engine)
    }

    pub fn create_table_of(&self, columns: &[(String, String)], engine: &str) -> Result<()> {
        let columns = Vec::from_iter(columns.iter().map(|(name, kind)| format!("{name} {kind}"))).join(", ");
        self.query(&format!("CREATE TABLE {TABLE} ({columns}) ENGINE = {engine}")).map(drop)
    }

    /// The rows of all tables of events: ours, one per stream, and dlt's, which have a prefix.
    pub fn count_rows(&self) -> Result<u64> {
        let tables = format!("database = '{DATABASE}' AND match(name, '(^|___)events(_[0-9]+)?$')");
        Ok(self.query(&format!("SELECT ifNull(sum(total_rows), 0) FROM system.tables WHERE {tables}"))?.parse()?)
    }

    /// Leaves an empty database, with no sync's state in it, and an idle server.
    pub fn reset(&self) -> Result<()> {
        self.query(&format!("DROP DATABASE IF EXISTS {DATABASE} SYNC"))?;
        self.query(&format!("CREATE DATABASE {DATABASE}"))?;
        self.wait_until_idle()
    }

    pub fn wait_until_idle(&self) -> Result<()> {
        const WINDOW: Duration = Duration::from_millis(250);
        let deadline = Instant::now() + Duration::from_secs(1800);
        loop {
            let before = self.cpu()?;
            thread::sleep(WINDOW);
            if self.cpu()? - before < WINDOW / 10 && self.query("SELECT count() FROM system.merges")? == "0" {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "ClickHouse is still busy after half an hour");
        }
    }

    pub fn cpu(&self) -> Result<Duration> {
        cpu_of_process(self.engine.pid())
    }

    fn curl(&self, parameters: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "--config"]);
        curl.arg(self.curl_config.path()).arg(format!("http://127.0.0.1:{}", self.engine.http_port()));
        // In the URL, curl would add an uploaded file's name to the path.
        curl.arg("--request-target").arg(format!("/?{parameters}"));
        curl
    }
}
