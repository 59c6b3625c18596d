//! `chferry sync`.

use std::sync::Arc;

use clap::Args;

use chferry_core::source::Source;
use chferry_core::{Context, Report, Result};
use chferry_pipeline::{Preview, SyncSpec};
use chferry_server::{Server, serve_metrics};

use super::{Call, summary};
use crate::args::JsonFlag;
use crate::exit::Exit;
use crate::paste::Queries;
use crate::sources::{SOURCE_HELP, SourceOptions};
use crate::terminal::text;

pub const AFTER_HELP: &str = "\
A known sync remembers its streams, mode, keys and shaping options, and uses them when they are left out.

Examples:
  chferry sync orders.csv
  chferry sync orders.csv --mode dedup --key id --cursor updated_at
  chferry sync 'logs/*.jsonl' --follow --into ops.logs
  gunzip -c events.json.gz | chferry sync - --into raw.events
  chferry sync postgres://reader@db.example/shop --into shop --follow
  chferry sync airbyte:source-faker --config faker.json --stream users --dry-run";

#[derive(Args)]
pub struct Sync {
    #[arg(help = SOURCE_HELP)]
    source: String,
    /// Print the plan and its DDL, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Serve Prometheus metrics at /metrics on this address, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<String>,
    #[command(flatten)]
    pub output: JsonFlag,
    #[command(flatten)]
    spec: SyncSpec,
    #[command(flatten)]
    options: SourceOptions,
}

impl Sync {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Exit> {
        let Call { terminal, context, .. } = call;
        let target = call.target()?;
        let mut source = self.options.open_existing(&self.source, &call.data_dir, context)?;
        let context = &self.metered(context, &*source)?;
        let destination = call.open(&target)?;
        call.signals.leave_to_work();

        if self.dry_run {
            let preview = chferry_pipeline::preview(&mut *source, &self.spec, &destination, context)?;
            preview.tables.iter().flat_map(|table| &table.warnings).for_each(|warning| terminal.warn(warning));
            terminal.answer(&preview, || plan_as_sql(&preview))?;
            return Ok(Exit::Done);
        }

        if self.spec.follow {
            terminal.note(&format!("Following {}; Ctrl-C flushes and stops", text::line(&source.address())));
        }
        let summary = chferry_pipeline::sync(&mut *source, &self.spec, &destination, context)?;
        let queries = Queries::new(&call.global, &target, &call.data_dir);
        terminal.end_progress();
        summary::warnings(&summary).iter().for_each(|warning| terminal.warn(warning));
        terminal.conclude(&summary, || summary::describe(&summary, &queries, terminal.list_limit()))?;
        Ok(Exit::finished(summary.needs_attention()))
    }

    fn metered(&self, context: &Context, source: &dyn Source) -> Result<Context> {
        let Some(address) = &self.metrics_listen else { return Ok(context.clone()) };
        let listener = Server::listen(address)?;
        context.report(Report::Detail(&format!("serving metrics on {}", listener.local_addr()?)));
        let meter = serve_metrics(listener, self.spec.id.name.clone().unwrap_or_else(|| source.address()))?;
        let terminal = context.reporter.clone();
        let reporter = move |report: Report<'_>| {
            meter.record(report);
            terminal.report(report);
        };
        Ok(Context { stop: context.stop.clone(), reporter: Arc::new(reporter) })
    }
}

/// The words are comments, so that the plan can be saved, edited and run.
fn plan_as_sql(preview: &Preview) -> String {
    let comment = |words: String| format!("-- {}\n", text::line(&words));
    let mut plan = comment(format!("Sync: {}", preview.sync));
    plan += &comment(format!("A dry run on {}: nothing was changed.", preview.destination));
    for table in &preview.tables {
        let streams = table.streams.join(", ");
        plan += "\n";
        plan += &comment(format!("{streams} -> {} ({}): {}", table.table, table.mode, table.action));
        plan.extend(table.ddl.iter().map(|statement| format!("{statement};\n")));
    }
    plan
}
