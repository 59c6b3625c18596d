//! `chferry query`.

use std::io::{self, IsTerminal, Write};

use clap::Args;

use chferry_clickhouse::{Client, Protocol};
use chferry_core::{Error, Explain, Result};

use super::Call;
use crate::exit::Exit;
use crate::terminal::text::Escaping;
use crate::terminal::written;

pub const AFTER_HELP: &str = "\
Examples:
  chferry query 'SELECT status, count() FROM orders GROUP BY status'
  chferry query 'SELECT * FROM orders' --format CSVWithNames > orders.csv
  chferry query - < report.sql";

#[derive(Args)]
pub struct Query {
    /// One statement, or - to read it from standard input
    sql: String,
    /// One of ClickHouse's output formats, such as CSVWithNames, JSONEachRow or Vertical
    #[arg(long)]
    format: Option<String>,
}

impl Query {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Exit> {
        let target = call.target()?;
        let sql = self.statement()?;
        let destination = call.open(&target)?;
        let client = Client::connect(&destination.address).explain(|| format!("cannot use {}", destination.label))?;

        let stdout = io::stdout().lock();
        // The server draws tables only over HTTP.
        let draws_table = stdout.is_terminal() && destination.address.protocol == Protocol::Http;
        let usual_format = if draws_table { "PrettyCompactNoEscapes" } else { "TabSeparated" };
        let mut out: Box<dyn Write> =
            if stdout.is_terminal() { Box::new(Escaping::new(stdout)) } else { Box::new(stdout) };
        let outcome = client.stream(&sql, self.format.as_deref().unwrap_or(usual_format), &mut out);
        written(out.flush())?;
        match outcome {
            Ok(answer) => answer?,
            Err(unwritten) => written(Err(unwritten))?,
        }
        Ok(Exit::Done)
    }

    fn statement(&self) -> Result<String> {
        let sql = match self.sql.as_str() {
            "-" => io::read_to_string(io::stdin()).explain(|| "cannot read SQL from standard input".into())?,
            sql => sql.to_owned(),
        };
        if sql.trim().is_empty() {
            return Err(Error::usage("the query is empty").with_hint("give a statement, such as 'SHOW TABLES'"));
        }
        Ok(sql)
    }
}
