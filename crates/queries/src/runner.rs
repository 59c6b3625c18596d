//! Sends a query with the settings that keep it read-only and within its limits.

use std::time::Duration;

use chferry_clickhouse::sql::{list, literal};
use chferry_clickhouse::{Answer, Client, Reading, Row};

use crate::Result;

/// What one query may take. A stricter limit in the ClickHouse user's profile stays.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    /// In bytes.
    pub memory: usize,
}

pub(crate) const MOST_ROWS: usize = 100_000;
const MOST_BYTES: usize = 32 << 20;
/// ClickHouse looks at its clock only between blocks.
const GRACE: Duration = Duration::from_secs(10);

/// Each is sent where the server has it with another value.
const PINNED: &[(&str, &str)] = &[
    ("allow_ddl", "0"),
    ("allow_introspection_functions", "0"),
    ("cancel_http_readonly_queries_on_client_close", "1"),
    ("dialect", "clickhouse"),
    ("http_write_exception_in_output_format", "0"),
    ("max_query_size", "1048576"),
    // A result that is cut short would look like a whole one.
    ("group_by_overflow_mode", "throw"),
    ("read_overflow_mode", "throw"),
    ("result_overflow_mode", "throw"),
    ("timeout_overflow_mode", "throw"),
    // Each of these could bring back a row's older version.
    ("do_not_merge_across_partitions_select_final", "0"),
    ("optimize_move_to_prewhere_if_final", "0"),
    ("use_query_cache", "0"),
    ("use_skip_indexes_if_final", "0"),
    ("final", "1"),
    ("date_time_output_format", "iso"),
    ("output_format_json_escape_forward_slashes", "0"),
    ("output_format_json_quote_64bit_integers", "0"),
    ("output_format_json_quote_denormals", "1"),
];

pub(crate) struct Runner {
    pub client: Client,
    settings: Vec<(&'static str, String)>,
    timeout: Duration,
    /// Where a table without a database is looked for.
    pub database: String,
}

#[derive(Default)]
pub(crate) struct Statement<'a> {
    pub sql: &'a str,
    pub parameters: &'a [(String, String)],
    pub settings: &'a [(&'a str, &'a str)],
    pub id: &'a str,
    pub wants_columns: bool,
}

impl Runner {
    pub fn new(client: Client, limits: Limits) -> Result<Self> {
        let mut runner = Self { client, settings: Vec::new(), timeout: limits.time + GRACE, database: String::new() };
        let ceilings = [
            ("max_execution_time", limits.time.as_secs_f64()),
            ("max_memory_usage", limits.memory as f64),
            ("max_result_bytes", 4.0 * MOST_BYTES as f64),
            ("max_result_rows", MOST_ROWS as f64),
        ];
        let names = PINNED.iter().map(|pin| pin.0).chain(ceilings.map(|ceiling| ceiling.0)).chain(["readonly"]);
        let sql = format!(
            "SELECT name, value, currentDatabase() FROM system.settings WHERE name IN ({})",
            list(names.map(literal))
        );
        for [name, value, database] in runner.look_up(&sql)? {
            let is_looser = |most: f64| !value.parse().is_ok_and(|value: f64| value > 0.0 && value <= most);
            let pinned = PINNED.iter().filter(|pin| pin.0 == name && pin.1 != value);
            runner.settings.extend(pinned.map(|(name, value)| (*name, (*value).to_owned())));
            let lowered = ceilings.iter().filter(|(setting, most)| *setting == name && is_looser(*most));
            runner.settings.extend(lowered.map(|(name, most)| (*name, most.to_string())));
            runner.settings.extend((name == "readonly" && value == "0").then(|| ("readonly", "1".to_owned())));
            runner.database = database;
        }
        Ok(runner)
    }

    pub fn run(&self, statement: &Statement<'_>) -> Result<Answer> {
        let Statement { sql, parameters, id: query_id, wants_columns, .. } = *statement;
        let ours = self.settings.iter().map(|(name, value)| (*name, value.as_str()));
        let settings = &Vec::from_iter(ours.chain(statement.settings.iter().copied()));
        let (timeout, most_bytes) = (self.timeout, MOST_BYTES);
        Ok(self.client.read(&Reading { sql, settings, parameters, query_id, timeout, most_bytes, wants_columns })?)
    }

    /// For a query of our own, of `N` columns without nulls.
    pub fn look_up<const N: usize>(&self, sql: &str) -> Result<Vec<[String; N]>> {
        let texts = |row: Row| {
            let mut cells = row.into_iter();
            std::array::from_fn(|_| cells.next().flatten().unwrap_or_default())
        };
        Ok(self.run(&Statement { sql, ..Statement::default() })?.rows.into_iter().map(texts).collect())
    }
}
