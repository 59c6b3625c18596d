//! What a sync would do, with nothing changed.

use serde::Serialize;

use chferry_clickhouse::TableDefinition;
use chferry_core::source::{Extent, Source, Stream};
use chferry_core::{Context, Field, Result};

use crate::cluster::{self, Reach};
use crate::load::choose_sort_key;
use crate::plan::{Action, Identity, Shaping, TablePlan};
use crate::prepare::plan_tables;
use crate::recover::Recovered;
use crate::server::Server;
use crate::state::Store;
use crate::sync::survey;
use crate::table::{conform, current_view_sql};
use crate::{Destination, Mode, SyncSpec};

#[derive(Debug, Serialize)]
pub struct Preview {
    pub sync: String,
    pub destination: String,
    pub tables: Vec<TablePreview>,
}

#[derive(Debug, Serialize)]
pub struct TablePreview {
    pub table: String,
    pub streams: Vec<String>,
    pub mode: Mode,
    /// In words, such as "build it and swap it in".
    pub action: String,
    /// Inferred types come from a sample, and may widen in the real run.
    pub ddl: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct StreamPreview {
    pub stream: String,
    pub key: Vec<String>,
    pub cursor: Option<String>,
    pub incremental: bool,
    /// A sync leaves it out unless it is named.
    pub system: bool,
    pub estimated_rows: Option<u64>,
    pub estimated_bytes: Option<u64>,
    /// Each column's name and type.
    pub columns: Vec<(String, String)>,
}

/// The source's streams, with the columns that they would get.
pub fn preview_streams(source: &mut dyn Source, context: &Context) -> Result<Vec<StreamPreview>> {
    let describe = |stream: Stream| {
        let mut definition = TableDefinition::default();
        let shaping = Shaping::default();
        let fields = stream
            .fields
            .iter()
            .filter_map(|field| Some(Field::new(&field.name, shaping.declared_type(field.data_type)?)));
        conform(&mut definition, &Vec::from_iter(fields), &[], |_| true)?;
        Ok(StreamPreview {
            stream: stream.label(),
            columns: definition.columns.into_iter().map(|column| (column.name, column.type_name)).collect(),
            key: stream.key,
            cursor: stream.cursor,
            incremental: stream.incremental,
            system: stream.system,
            estimated_rows: stream.estimated_rows,
            estimated_bytes: stream.estimated_bytes,
        })
    };
    let streams = source.discover(context)?;
    streams.chunk_by(|a, b| a.part.is_some() && a.name == b.name).map(join_parts).map(describe).collect()
}

/// The parts of a stream as the one stream that they make.
fn join_parts(parts: &[Stream]) -> Stream {
    let total = |of: fn(&Stream) -> Option<u64>| parts.iter().map(of).sum();
    Stream {
        part: None,
        fields: Field::union(parts.iter().flat_map(|part| &part.fields)),
        estimated_rows: total(|part| part.estimated_rows),
        estimated_bytes: total(|part| part.estimated_bytes),
        ..parts[0].clone()
    }
}

/// Plans as [`sync`](crate::sync()) does, and refuses what it would refuse.
pub fn preview(
    source: &mut dyn Source,
    spec: &SyncSpec,
    destination: &Destination,
    context: &Context,
) -> Result<Preview> {
    let identity = Identity::new(&spec.id, &source.address(), destination)?;
    let server = Server::connect(destination, context, false)?;
    let (store, cluster) = (identity.store(), spec.choices.cluster.as_deref());
    let (server, state) = cluster::open(server, &store, cluster, destination, Reach::WhatAnswers)?;
    let (_, selection, record) = survey(source, spec, &identity, &state, destination, context)?;
    let (plans, _) = plan_tables(&server, spec, &identity.name, selection, &state, &record, &Recovered::default())?;
    let tables = plans.into_iter().map(|plan| preview_table(&server, &store, plan)).collect::<Result<_>>()?;
    Ok(Preview { sync: identity.name, destination: destination.label.clone(), tables })
}

fn preview_table(server: &Server, store: &Store, mut plan: TablePlan) -> Result<TablePreview> {
    let sampled: Vec<_> = plan.lanes.iter().flat_map(|lane| &lane.stream.fields).collect();
    let is_flattened = |field: &Field| {
        sampled.iter().any(|sample| sample.name == field.name && plan.shaping.declared_type(sample.data_type).is_none())
    };
    plan.fields.retain(|field| field.data_type.is_known() || !is_flattened(field));
    for field in plan.fields.iter_mut().filter(|field| !field.data_type.is_known()) {
        let sample = sampled.iter().find(|sample| sample.name == field.name);
        if let Some(sample) = sample.and_then(|sample| plan.shaping.declared_type(sample.data_type)) {
            let sample = plan.shaping.design().palette.map_or(sample, |palette| palette.narrow(sample));
            field.data_type = chferry_core::DataType { nullable: field.data_type.nullable, ..sample };
        }
    }
    let changes =
        conform(&mut plan.definition, &plan.fields, &plan.shaping.types, |_| matches!(plan.action, Action::Build(_)))?;
    let alter = |plan: &TablePlan| {
        let statements = |actions: &String| match &server.cluster {
            Some(cluster) => cluster.preview_alter(plan, actions),
            None => vec![server.alter_sql(&plan.name, actions)],
        };
        changes.alter_actions().iter().flat_map(statements).collect()
    };
    let (action, mut ddl) = match &plan.action {
        Action::Build(build) => {
            plan.definition.comment = build.mark.comment();
            let fields = plan.fields.clone();
            plan.settle_engine();
            choose_sort_key(&mut plan, &fields, None);
            let action = if plan.existing.is_some() { "build it anew and swap it in" } else { "create it" };
            let alone = || vec![server.create_sql(&plan.name, &plan.definition)];
            (action, server.cluster.as_ref().map_or_else(alone, |cluster| cluster.preview_build(store, &plan)))
        }
        Action::Live if plan.lanes.iter().all(|lane| lane.extent == Extent::New) => ("add what is new", alter(&plan)),
        Action::Live => ("add everything", alter(&plan)),
    };
    ddl.splice(..0, plan.takeover.iter().map(|actions| server.alter_sql(&plan.name, actions)));
    if plan.mode.has_versions() && !ddl.is_empty() {
        ddl.push(current_view_sql(server, &plan.name, &plan.definition));
    }
    Ok(TablePreview {
        table: plan.name.to_string(),
        streams: plan.lanes.iter().map(|lane| lane.stream.label()).collect(),
        mode: plan.mode,
        action: action.into(),
        ddl,
        warnings: plan.warnings,
    })
}
