//! `chferry check`.

use clap::Args;

use chferry_core::Result;
use chferry_pipeline::{Findings, Mode};

use super::Call;
use crate::args::JsonFlag;
use crate::exit::Exit;
use crate::sources::{SOURCE_HELP, SourceOptions};
use crate::terminal::text;

pub const AFTER_HELP: &str = "\
It rehearses on scratch tables, which it removes, and changes no other table. The exit status is 1 if something must be
fixed.

Examples:
  chferry check --to https://loader@clickhouse.example --into raw
  chferry check orders.csv --into shop.orders --mode append
  chferry check airbyte:source-faker --config faker.json";

#[derive(Args)]
pub struct Check {
    #[arg(help = SOURCE_HELP)]
    source: Option<String>,
    /// Where tables would land [default: the URL's database]
    #[arg(long, value_name = "DB[.TABLE]")]
    into: Option<String>,
    /// The mode to rehearse [default: all]
    #[arg(long)]
    mode: Option<Mode>,
    /// The cluster to rehearse on
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    pub output: JsonFlag,
    #[command(flatten)]
    options: SourceOptions,
}

impl Check {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Exit> {
        let target = call.target()?;
        let mut source = match &self.source {
            Some(name) => Some(self.options.open_existing(name, &call.data_dir, &call.context)?),
            None => self.options.refuse_without_source().map(|()| None)?,
        };
        let destination = call.open(&target)?;
        call.signals.leave_to_work();
        let source = source.as_mut().map(|source| &mut **source as _);
        let (into, cluster) = (self.into.as_deref(), self.cluster.as_deref());
        let reads_log = self.mode != Some(Mode::Overwrite);
        let findings =
            chferry_pipeline::check(source, reads_log, into, self.mode, cluster, &destination, &call.context)?;
        call.terminal.answer(&findings, || describe(&findings))?;
        Ok(if findings.must_be_fixed() { Exit::Failed } else { Exit::Done })
    }
}

/// The grants come last and stand alone, to be pasted.
fn describe(findings: &Findings) -> String {
    let modes = Vec::from_iter(findings.modes.iter().map(Mode::to_string)).join(", ");
    let mut lines = vec![format!("ok: logged in to {}, version {}", findings.destination, findings.version)];
    lines.extend(findings.source.iter().map(|source| format!("ok: {} can be read", text::line(source))));
    lines
        .extend(findings.rehearsed.iter().map(|database| format!("ok: rehearsed {modes} in {}", text::line(database))));
    lines.extend(findings.notes.iter().map(|note| format!("note: {}", text::line(note))));
    for problem in &findings.problems {
        lines.push(format!("fix: {}", problem.message));
        lines.extend(problem.cure.iter().map(|cure| format!("  {cure}")));
    }
    if !findings.grants.is_empty() {
        lines.push(format!("fix: the user lacks rights for {modes}; run this as an administrator, and check again\n"));
        lines.extend_from_slice(&findings.grants);
    }
    lines.join("\n") + "\n"
}
