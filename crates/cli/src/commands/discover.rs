//! `chferry discover`.

use clap::Args;

use chferry_core::Result;
use chferry_pipeline::{StreamPreview, preview_streams};

use super::Call;
use crate::args::JsonFlag;
use crate::exit::Exit;
use crate::sources::{SOURCE_HELP, SourceOptions};
use crate::terminal::table::table;
use crate::terminal::text;

pub const AFTER_HELP: &str = "\
It needs no ClickHouse. A file's types come from a sample, and may widen in a sync.

Examples:
  chferry discover orders.csv
  chferry discover airbyte:source-faker --config faker.json --json";

#[derive(Args)]
pub struct Discover {
    #[arg(help = SOURCE_HELP)]
    source: String,
    #[command(flatten)]
    pub output: JsonFlag,
    #[command(flatten)]
    options: SourceOptions,
}

impl Discover {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Exit> {
        let mut source = self.options.open(&self.source, &call.data_dir)?;
        call.signals.leave_to_work();
        let streams = preview_streams(&mut *source, &call.context)?;
        if streams.is_empty() {
            call.terminal.warn("the source has no streams");
        }
        call.terminal.answer(&streams, || streams.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
        Ok(Exit::Done)
    }
}

fn describe(stream: &StreamPreview) -> String {
    let facts = [
        Some(if stream.key.is_empty() { "no key".into() } else { format!("key {}", stream.key.join(", ")) }),
        stream.cursor.as_ref().map(|cursor| format!("cursor {cursor}")),
        stream.incremental.then(|| "incremental".into()),
        stream.estimated_rows.map(|rows| format!("about {}", text::counted(rows, "row"))),
        stream.estimated_bytes.map(text::bytes),
        stream.system.then(|| "synced only if named".into()),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join("; ");
    let columns = table(stream.columns.iter().cloned().map(<[String; 2]>::from), 2);
    format!("{}\n{columns}", text::line(&format!("{} ({facts})", stream.stream)))
}
