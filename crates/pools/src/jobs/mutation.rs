//! One `ALTER ... UPDATE` or `DELETE`. Its text names the job, so ClickHouse's own list of mutations tells whether it
//! has been given already: `n + 1` must not happen twice.

use std::time::{Duration, Instant};

use serde::Deserialize;

use chferry_clickhouse::sql::literal;
use chferry_clickhouse::{Client, ServerError, TableName, Wait};
use chferry_core::{Error, Result};
use chferry_pipeline::Session;

/// ClickHouse tries a failed part again, which may work if it was short of memory or space.
const FAILING_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Mutation<'a> {
    pub session: &'a Session,
    pub table: &'a TableName,
    pub id: &'a str,
}

#[derive(Deserialize)]
struct Progress {
    is_done: u8,
    parts_to_do: i64,
    latest_fail_reason: String,
}

impl Mutation<'_> {
    /// `action` lacks its WHERE. `preparation` runs first, unless the mutation has been given already.
    pub fn run(&self, preparation: &[String], action: &str, condition: &str, progress: &dyn Fn(f64)) -> Result<()> {
        let (table, name) = (self.table.sql(), self.name());
        let statement = format!(
            "ALTER TABLE {table} {action} WHERE ({condition}) AND '{name}' != '' \
             SETTINGS mutations_sync = 0, allow_nondeterministic_mutations = 1"
        );
        self.session.attempt(|client| {
            // A statement outlives its client.
            client.execute(&format!("KILL QUERY WHERE query_id = '{name}' SYNC"), "", Wait::Briefly)?;
            if self.look(client)?.is_some() {
                return Ok(());
            }
            preparation.iter().chain([&statement]).try_for_each(|sql| client.execute(sql, &name, Wait::AsLongAsItTakes))
        })?;
        self.wait(progress)
    }

    fn wait(&self, progress: &dyn Fn(f64)) -> Result<()> {
        let (started, mut most_parts, mut failing_since) = (Instant::now(), 1, None);
        loop {
            let found = self.session.attempt(|client| self.look(client))?;
            let found = found.ok_or_else(|| Error::new("its mutation was killed, or the table was replaced"))?;
            if found.is_done == 1 {
                return Ok(());
            }
            most_parts = most_parts.max(found.parts_to_do);
            progress(1.0 - found.parts_to_do as f64 / most_parts as f64);
            if found.latest_fail_reason.is_empty() {
                failing_since = None;
            } else if failing_since.get_or_insert_with(Instant::now).elapsed() > FAILING_LIMIT {
                // It would hold up every later mutation of the table for ever.
                self.session.execute(&format!("KILL MUTATION WHERE {}", self.condition()))?;
                let reason = found.latest_fail_reason.lines().next().unwrap_or_default();
                return Err(Error::new(reason).with_hint("some of the rows may have been changed"));
            }
            if self
                .session
                .context()
                .stop
                .wait((started.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_secs(1)))
            {
                return Err(Error::interrupted());
            }
        }
    }

    fn look(&self, client: &Client) -> Result<Option<Progress>, ServerError> {
        let sql =
            format!("SELECT is_done, parts_to_do, latest_fail_reason FROM system.mutations WHERE {}", self.condition());
        Ok(client.select(&sql, "")?.pop())
    }

    fn condition(&self) -> String {
        let (database, table) = (literal(&self.table.database), literal(&self.table.name));
        format!("database = {database} AND table = {table} AND position(command, '{}') > 0", self.name())
    }

    fn name(&self) -> String {
        format!("chferry-job-{}", self.id)
    }
}
