//! chferry as an Airbyte destination: the platform's three commands, on the same pipeline as any sync.
//!
//! `config` and `catalog` read the platform's files, `source` makes standard input a source, `states` echoes what is
//! durable, `outcome` decides which streams are complete, and `protocol` is the only part that prints.

mod catalog;
mod config;
mod outcome;
mod protocol;
mod source;
mod states;
mod stdin;
mod tunnel;

use std::path::Path;

use serde_json::Value;

use chferry_core::{Context, Error, Result};
use chferry_pipeline::{Findings, SyncId, SyncSpec};

use catalog::Catalog;
use config::Config;
use source::Messages;

pub fn spec() {
    protocol::spec(serde_json::from_str(include_str!("spec.json")).expect("the spec is JSON"));
}

/// Its answer is a message, also if the answer is no.
pub fn check(config: &Path, data_dir: &Path, context: &Context) {
    let context = protocol::logging(context);
    let findings = Config::read(config).and_then(|config| {
        let destination = config.open(data_dir, &context)?;
        chferry_pipeline::check(None, false, None, None, config.choices.cluster.as_deref(), &destination, &context)
    });
    protocol::connection_status(findings.map_or_else(|error| Some(protocol::explain(&error)), to_fix));
}

/// An error has been told to the platform too.
pub fn write(config: &Path, catalog: &Path, data_dir: &Path, context: &Context) -> Result<()> {
    load(config, catalog, data_dir, &protocol::logging(context)).inspect_err(protocol::error_trace)
}

fn load(config: &Path, catalog: &Path, data_dir: &Path, context: &Context) -> Result<()> {
    let config = Config::read(config)?;
    let catalog = Catalog::read(catalog, config.wants_replicas)?;
    let destination = config.open(data_dir, context)?;
    let mut spec = SyncSpec {
        id: SyncId { into: config.namespaces_are_databases.then(|| "{namespace}".into()), name: None },
        choices: config.choices,
        orders: catalog.orders.clone(),
        is_whole: true,
        // The catalog is the user's explicit order.
        replace: true,
        allow_empty: true,
        ignore_views: config.ignore_views,
        flush_every: Some(config.flush_every),
        ..SyncSpec::default()
    };
    spec.id.name = Some(chferry_pipeline::name_for_orders(&spec, &catalog.streams, &destination, context)?);
    let summary = chferry_pipeline::sync(&mut Messages(catalog), &spec, &destination, context)?;
    protocol::summary(&summary);
    Ok(())
}

fn to_fix(findings: Findings) -> Option<String> {
    let problems =
        findings.problems.iter().map(|problem| protocol::with_cure(&problem.message, problem.cure.as_deref()));
    let grants = (!findings.grants.is_empty())
        .then(|| format!("The user lacks rights. Run this as an administrator: {}", findings.grants.join(" ")));
    findings.must_be_fixed().then(|| Vec::from_iter(problems.chain(grants)).join("\n"))
}

/// A parser's words name only a line and a column, so no secret of the file is in them.
fn read_json(path: &Path) -> Result<Value> {
    let cannot =
        |cause: &dyn std::fmt::Display| Error::usage(format!("cannot read {}", path.display())).with_cause(cause);
    serde_json::from_slice(&std::fs::read(path).map_err(|cause| cannot(&cause))?).map_err(|cause| cannot(&cause))
}
