//! Between the lease and the first row: plans the tables, and readies them.

use crate::failpoint::Failpoint;
use crate::load::Start;
use crate::plan::{Action, Catalog, LanePlan, Selection, TablePlan, decide};
use crate::recover::{Recovered, fence, undo};
use crate::server::Server;
use crate::state::{Entry, StreamRecord, SyncRecord, SyncState, Writer};
use crate::table::{self, Companion, Mark, STREAM, has_system_column};
use crate::{Mode, SyncSpec};
use chferry_clickhouse::TableInfo;
use chferry_clickhouse::sql::literal;
use chferry_core::source::Stream;
use chferry_core::{Report, Result};

/// Plans every table and only then, if none is refused, does what must come before the first row.
pub(crate) fn prepare(
    writer: &Writer,
    spec: &SyncSpec,
    selection: Selection,
    discovered: &[Stream],
    sync_record: SyncRecord,
    state: &mut SyncState,
    mut recovered: Recovered,
) -> Result<Start> {
    let server = &writer.server;
    let (mut plans, named) = plan_tables(server, spec, &writer.store.sync, selection, state, &sync_record, &recovered)?;
    if let Some(cluster) = server.cluster.as_ref().filter(|_| state.cluster.is_none()) {
        cluster.sign_post(writer, true)?;
    }
    for plan in &mut plans {
        plan.existing.iter().chain(&plan.rejects).try_for_each(|table| server.even_out(&table.name))?;
        plan.warnings.iter().for_each(|warning| server.context.report(Report::Warning(warning)));
        plan.rejects.iter().try_for_each(|rejects| table::restore_window(server, rejects))?;
        table::take_over(writer, plan)?;
        if let Some(staging) = plan.absorbs.as_ref().filter(|staging| !table::is_replacing(&staging.definition)) {
            undo(writer, staging, state)?;
        }
        table::remodel(writer, plan, spec.permits())?;
        match (&plan.action, recovered.builds.remove(&plan.name)) {
            (Action::Build(build), Some(staging)) if build.resumes.is_some() => {
                resume_build(writer, plan, &staging, state)?
            }
            (action, staging) => {
                staging.map_or(Ok(()), |staging| server.drop_table(&staging.name))?;
                if matches!(action, Action::Live) {
                    mend_live_table(server, plan)?;
                    recovered.attention.extend(untold_misfits(plan));
                }
            }
        }
    }
    continue_versions(writer, &mut plans)?;
    for lane in plans.iter_mut().filter(|plan| plan.mode.has_versions()).flat_map(|plan| &mut plan.lanes) {
        lane.record.rank_by(lane.stream.cursor.as_deref());
    }
    if spec.prune {
        prune(writer, discovered, state)?;
    }
    // A later writer must know of every table that we may write to, to fence and undo it.
    let lanes = plans.iter().flat_map(|plan| &plan.lanes).map(|lane| (lane.stream.label(), &lane.record));
    let is_news = |(label, record): &(String, &StreamRecord)| {
        state.streams.get(label).is_none_or(|stored| {
            (&stored.table, stored.landed, stored.arrival) != (&record.table, record.landed, record.arrival)
        })
    };
    let news: Vec<_> = lanes.filter(is_news).collect();
    if !news.is_empty() {
        writer.write_rows(
            &writer.rows(&Vec::from_iter(news.iter().map(|(label, record)| Entry::Stream(label, Some(record))))),
        )?;
        writer.verify()?;
    }
    for lane in plans.iter().flat_map(|plan| &plan.lanes).filter(|lane| lane.already_read) {
        let warning = format!(
            "an interrupted run had read all of `{}`; this run finished that one and read nothing again",
            lane.stream.label()
        );
        server.context.report(Report::Warning(&warning));
    }
    Ok(Start {
        plans,
        named,
        sync_record,
        shared_position: state.shared_position.clone(),
        attention: recovered.attention,
    })
}

pub(crate) fn plan_tables(
    server: &Server,
    spec: &SyncSpec,
    sync: &str,
    selection: Selection,
    state: &SyncState,
    sync_record: &SyncRecord,
    recovered: &Recovered,
) -> Result<(Vec<TablePlan>, crate::plan::NamedColumns)> {
    let Selection { tables, mut named } = selection;
    let catalog = Catalog::load(server, &tables)?;
    let mut plans = Vec::new();
    for table in tables {
        let interrupted = recovered.builds.get(&table.name);
        let plan = decide(spec, sync, table, &catalog, state, &sync_record.source_memory, interrupted)?;
        let columns = plan
            .existing
            .iter()
            .chain(interrupted)
            .flat_map(|table| table::column_of_field(&table.definition).into_keys());
        named.prove(plans.len(), columns.collect::<Vec<_>>().iter().map(String::as_str));
        plans.push(plan);
    }
    let had_landed = |lane: &LanePlan| state.streams.get(&lane.stream.label()).is_some_and(|record| record.landed);
    let gone = plans.iter().filter(|plan| plan.existing.is_none() && plan.lanes.iter().any(had_landed));
    server.refuse_detached(&Vec::from_iter(gone.map(|plan| plan.name.clone())))?;
    crate::cluster::refuse_mismatch(server, &mut plans)?;
    // A build can wait for its last record to prove a name. What is written live cannot be taken back.
    let has_sample = |plan: &TablePlan| plan.lanes.iter().any(|lane| !lane.stream.fields.is_empty());
    named.refuse(|_, tables| {
        tables.iter().map(|table| &plans[*table]).any(|plan| matches!(plan.action, Action::Live) && has_sample(plan))
    })?;
    Ok((plans, named))
}

/// A run that fails or is killed prints no summary, so the next one speaks for it.
fn untold_misfits(plan: &TablePlan) -> Option<String> {
    let rescued = plan.shaping.design().rescues_into();
    let (table, rejects) = (&plan.name, plan.name.with_suffix(Companion::Rejects.suffix()));
    plan.lanes
        .iter()
        .any(|lane| lane.record.has_untold_misfits)
        .then(|| format!("a run that did not finish left values in `{rescued}` of {table}, or records in {rejects}"))
}

/// Cuts an interrupted build back to its checkpoint. In a dedup table a merge may have eaten the row before, so there
/// nothing is removed, and what is read again outranks what is there.
fn resume_build(writer: &Writer, plan: &mut TablePlan, staging: &TableInfo, state: &SyncState) -> Result<()> {
    // Only its front has a new name, so the earlier writer's blocks could still land.
    if staging.spread.is_some() {
        fence(writer, staging)?;
        writer.kill_earlier_queries()?;
    }
    if plan.mode == Mode::Dedup {
        plan.lanes.iter_mut().for_each(|lane| lane.record.outrank_uncovered_rows());
    } else {
        undo(writer, staging, state)?;
    }
    if let Some(rejects) = plan.rejects.as_ref().filter(|rejects| Companion::Rejects.is(rejects)) {
        undo(writer, rejects, state)?;
    }
    Failpoint::StagingResumed.pass();
    Ok(())
}

/// Gives a table of ours back its deduplication window and its view, if it has lost them.
fn mend_live_table(server: &Server, plan: &TablePlan) -> Result<()> {
    plan.existing.iter().try_for_each(|table| table::restore_window(server, table))?;
    if plan.mode.has_versions() {
        table::ensure_current_view(server, &plan.name, &plan.definition, plan.view.as_ref())?;
    }
    Ok(())
}

/// Rows that arrive now must outrank those that any sync has put in a live table.
fn continue_versions(writer: &Writer, plans: &mut [TablePlan]) -> Result<()> {
    let mut live = plans
        .iter_mut()
        .filter(|plan| {
            plan.mode.has_versions()
                && matches!(plan.action, Action::Live)
                && has_system_column(&plan.definition, table::VERSION)
        })
        .peekable();
    let floors = if live.peek().is_some() { writer.store.version_floors(&writer.server)? } else { return Ok(()) };
    for plan in live {
        let floor = match floors.get(&plan.name) {
            Some(floor) => *floor,
            None => {
                writer.server.catch_up(&plan.name)?;
                let highest =
                    format!("max({}) AS generation, max({}) AS arrival", table::GENERATION_SQL, table::ORDER_SQL);
                writer.server.select(&format!("SELECT {highest} FROM {}", plan.name.sql()))?.pop().unwrap_or_default()
            }
        };
        for lane in &mut plan.lanes {
            lane.record.arrival = lane.record.arrival.max(floor.arrival);
            lane.record.generation = lane.record.generation.max(floor.generation) + u32::from(lane.new_generation);
        }
    }
    Ok(())
}

/// Removes the rows, and the positions, of streams that the source no longer has.
fn prune(writer: &Writer, discovered: &[Stream], state: &mut SyncState) -> Result<()> {
    let server = &writer.server;
    let vanished: Vec<_> =
        state.streams.extract_if(.., |label, _| discovered.iter().all(|stream| stream.label() != *label)).collect();
    for (label, record) in vanished {
        let is_ours = |table: &TableInfo| Mark::of(table).is_some_and(|mark| mark.sync == writer.store.sync);
        match server.table(&record.table)?.filter(is_ours) {
            Some(table) if has_system_column(&table.definition, STREAM) => {
                server.delete_where(&table.name, &format!("{STREAM} = {}", literal(&label)))?;
            }
            Some(table) if state.streams.values().all(|other| other.table != table.name) => {
                Companion::ALL
                    .into_iter()
                    .try_for_each(|companion| table::drop_companion(server, &table.name, companion))?;
                server.drop_table(&table.name)?;
            }
            _ => {}
        }
        writer.write_rows(&writer.rows(&[Entry::Stream(&label, None)]))?;
        server.context.report(Report::Warning(&format!("pruned `{label}`, which the source no longer has")));
    }
    Ok(())
}
