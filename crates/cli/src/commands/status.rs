//! `chferry status`.

use std::time::Duration;

use clap::Args;
use serde::Serialize;

use chferry_core::Result;
use chferry_pipeline::{StreamStatus, SyncStatus};

use super::Call;
use crate::args::JsonFlag;
use crate::exit::Exit;
use crate::terminal::table::stream_table;
use crate::terminal::text;

pub const AFTER_HELP: &str = "\
Examples:
  chferry status
  chferry status --stale-after 2h --json";

const POSITION_WIDTH: usize = 48;

#[derive(Args)]
pub struct Status {
    /// Exit with status 3 if a sync has had no success for this long, such as 90s, 15m or 2h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    stale_after: Option<Duration>,
    #[command(flatten)]
    pub output: JsonFlag,
}

#[derive(Serialize)]
struct Judged {
    #[serde(flatten)]
    status: SyncStatus,
    stale: bool,
}

impl Status {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Exit> {
        let destination = call.open(&call.target()?)?;
        let syncs = chferry_pipeline::status(&destination, &call.context)?;
        let syncs: Vec<_> = syncs.into_iter().map(|status| Judged { stale: self.is_stale(&status), status }).collect();
        if syncs.is_empty() {
            call.terminal.note(&format!("There are no syncs on {}.", destination.label));
        }
        let limit = call.terminal.list_limit();
        call.terminal
            .answer(&syncs, || syncs.iter().map(|sync| describe(sync, limit)).collect::<Vec<_>>().join("\n"))?;
        Ok(Exit::finished(syncs.iter().any(|sync| sync.stale)))
    }

    fn is_stale(&self, status: &SyncStatus) -> bool {
        self.stale_after.is_some_and(|limit| status.lag_seconds.is_none_or(|lag| lag > limit.as_secs_f64()))
    }
}

fn describe(Judged { status, stale }: &Judged, limit: usize) -> String {
    let facts = [
        stale.then(|| "STALE".into()),
        Some(if status.running { "running" } else { "not running" }.into()),
        Some(status.lag_seconds.map_or("no success yet".into(), |lag| format!("last success {} ago", text::age(lag)))),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<String>>().join(", ");
    let mut words = format!("{}\n  {facts}\n", text::line(&status.sync));
    if let Some(error) = &status.error {
        words += &format!("  failed: {}\n", error.replace('\n', "\n    "));
    }
    if !status.streams.is_empty() {
        words += &stream_table(["stream", "table", "mode", "position"], status.streams.iter().map(row), 4, limit);
    }
    words
}

fn row(stream: &StreamStatus) -> [String; 4] {
    let position = match (stream.rows_under_way, &stream.position) {
        (Some(rows), _) => format!("{} into an unfinished load", text::counted(rows, "row")),
        (None, Some(position)) => console::truncate_str(&position.to_string(), POSITION_WIDTH, "…").into_owned(),
        (None, None) => "none".into(),
    };
    [stream.stream.clone(), stream.table.clone(), stream.mode.to_string(), position]
}
