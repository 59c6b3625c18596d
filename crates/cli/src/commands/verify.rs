//! `chferry verify`.

use clap::Args;

use chferry_core::Result;
use chferry_pipeline::{Difference, DifferenceKind, StreamVerdict, Verdict, VerifySpec};

use super::Call;
use crate::args::JsonFlag;
use crate::exit::Exit;
use crate::sources::{SOURCE_HELP, SourceOptions};
use crate::terminal::table::table;
use crate::terminal::text;

pub const AFTER_HELP: &str = "\
Name the sync as it ran: with the same source, and the same --config, --into or --name. It may be running. The exit
status is 3 if rows differ and have not been repaired.

Examples:
  chferry verify orders.csv
  chferry verify postgres://reader@db.example/shop --into shop --stream orders --repair";

#[derive(Args)]
pub struct Verify {
    #[arg(help = SOURCE_HELP)]
    source: String,
    #[command(flatten)]
    pub output: JsonFlag,
    #[command(flatten)]
    spec: VerifySpec,
    #[command(flatten)]
    options: SourceOptions,
}

impl Verify {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Exit> {
        let target = call.target()?;
        let mut source = self.options.open_existing(&self.source, &call.data_dir, &call.context)?;
        let destination = call.open(&target)?;
        call.signals.leave_to_work();
        let verdict = chferry_pipeline::verify(&mut *source, &self.spec, &destination, &call.context)?;
        call.terminal.answer(&verdict, || describe(&verdict, self.spec.repair))?;
        Ok(Exit::finished(!verdict.equal))
    }
}

fn describe(verdict: &Verdict, repairs: bool) -> String {
    let total = |count: fn(&StreamVerdict) -> u64| verdict.streams.iter().map(count).sum::<u64>();
    let (wrong, repaired) = (total(|it| it.missing + it.extra + it.different), total(|it| it.repaired));
    let outcome = match (verdict.equal, wrong) {
        (true, 0) => "equal to the source".into(),
        _ if repairs => format!("{wrong} differed, and {repaired} repaired"),
        (false, 0) => "not equal to the source".into(),
        _ => format!("{wrong} wrong; --repair mends them"),
    };
    let head = ["stream", "table", "rows", "missing", "extra", "different"].map(String::from);
    let rows = verdict.streams.iter().map(|it| {
        let [rows, missing, extra, different] =
            [it.rows, it.missing, it.extra, it.different].map(|count| count.to_string());
        [text::line(&it.stream), text::line(&it.table), rows, missing, extra, different]
    });
    let details = String::from_iter(verdict.streams.iter().map(details));
    format!(
        "Compared {} rows on {} in {:.2}s: {outcome}\n\n{}{details}",
        total(|it| it.rows),
        verdict.destination,
        verdict.seconds,
        table([head].into_iter().chain(rows), 2)
    )
}

fn details(stream: &StreamVerdict) -> String {
    let mut lines = Vec::from_iter(stream.differences.iter().map(difference));
    let unnamed = (stream.missing + stream.extra + stream.different).saturating_sub(lines.len() as u64);
    let counts = [
        (if lines.is_empty() { 0 } else { unnamed }, "more"),
        (
            stream.unexamined,
            "other keys seem to differ, too many to examine at once; repair again, or sync with --resync",
        ),
        (stream.changing, "not compared, since they are being written or wait for the next sync"),
        (stream.kept, "kept, which the source no longer has, or not as often; with --replace they count as extra"),
    ];
    lines.extend(counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, words)| format!("{count} {words}")));
    lines.extend(stream.problems.iter().chain(&stream.notes).cloned());
    let body = String::from_iter(lines.iter().map(|line| format!("  {}\n", text::line(line))));
    if body.is_empty() { body } else { format!("\n{}:\n{body}", text::line(&stream.stream)) }
}

fn difference(Difference { kind, key, columns }: &Difference) -> String {
    let key =
        Vec::from_iter(key.iter().map(|(column, value)| format!("{column}={}", value.as_str().unwrap_or("NULL"))))
            .join(", ");
    match kind {
        DifferenceKind::Missing => format!("missing    {key}"),
        DifferenceKind::Extra => format!("extra      {key}"),
        DifferenceKind::Different => format!("different  {key}: {}", columns.join(", ")),
    }
}
