//! Puts right what an earlier run left, so that every table agrees with its stored checkpoint.
//!
//! Each step does no harm twice, and the lease stays unclean until a run ends well, so a crash in here is one more.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;

use chferry_clickhouse::sql::{list, literal, name};
use chferry_clickhouse::{TableInfo, TableName, Wait};
use chferry_core::{Error, Report, Result};

use crate::deliver::{Commit, Outbox, Undelivered, ship};
use crate::failpoint::Failpoint;
use crate::server::Server;
use crate::state::{BatchId, Claim, Entry, Store, StreamRecord, SyncState, Writer};
use crate::table::{self, BATCH, Companion, Mark, STREAM, has_system_column, staging};
use crate::{Mode, views};

#[derive(Default)]
pub(crate) struct Recovered {
    /// The staging tables of interrupted builds, fenced off, by the table that each is for.
    pub builds: HashMap<TableName, TableInfo>,
    /// What recovery could not put right.
    pub attention: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Sync,
    Forget,
}

/// Becomes the sync's writer, and gives its state once the tables agree with it.
pub(crate) fn take_over(
    server: Server,
    store: Store,
    outbox: &Outbox,
    purpose: Purpose,
) -> Result<(Writer, SyncState, Recovered)> {
    let mut commits = None;
    let Claim { writer, mut state, unclean } = Writer::claim(server, store, outbox.id, |outbox_is_current| {
        commits = if outbox_is_current { outbox.unfinished()? } else { None };
        // Before the claim, which would make whatever is in it look current.
        if commits.is_none() {
            outbox.clear()?;
        }
        Ok(commits.is_some())
    })?;
    Failpoint::LeaseClaimed.pass();
    match writer.holding(|| recover(&writer, outbox, &commits.unwrap_or_default(), unclean, purpose, &mut state)) {
        Ok(recovered) => Ok((writer, state, recovered)),
        Err(error) => {
            writer.server.abandon.request();
            // If this fails too, the lease expires by itself.
            let _ = writer.release(false, &[]);
            Err(error.while_doing("cannot recover from the last run"))
        }
    }
}

/// `commits` are those of our outbox, if it is the last writer's. `state` is brought up to date.
fn recover(
    writer: &Writer,
    outbox: &Outbox,
    commits: &[Commit],
    unclean: bool,
    purpose: Purpose,
    state: &mut SyncState,
) -> Result<Recovered> {
    let mut recovered = Recovered::default();
    if unclean {
        writer.server.context.report(Report::Activity("recovering from an interrupted run"));
        writer.kill_earlier_queries()?;
        writer.server.refuse_detached(&written_tables(state))?;
    }
    // First, since the last writer may yet swap or attach one of these.
    let leftovers = if writer.epoch > 1 { fence_leftovers(writer, state)? } else { Vec::new() };
    if unclean {
        let commits = &commits[commits.partition_point(|commit| commit.id.epoch < state.sync.base_epoch)..];
        let replayed = replay(writer, outbox, commits, purpose)?;
        if !commits.is_empty() {
            *state = writer.store.read(&writer.server)?;
            Failpoint::OutboxReplayed.pass();
        }
        let live_tables = live_tables(writer, state)?;
        if writer.must_fence() {
            live_tables.iter().try_for_each(|table| fence(writer, table))?;
            Failpoint::Fenced.pass();
        }
        if writer.must_fence() || !replayed {
            state.streams.values_mut().for_each(StreamRecord::outrank_uncovered_rows);
        }
        writer.kill_earlier_queries()?;
        rebase(writer, state)?;
        outbox.clear()?;
        Failpoint::Rebased.pass();
        for table in live_tables.iter().filter(|table| Mark::of(table).is_none_or(|mark| mark.mode != Mode::Dedup)) {
            if undo(writer, table, state)? > 0 {
                recovered.attention.extend(table.views.iter().filter(|view| !views::is_ours(view)).map(|view| {
                    format!("rows were undone and are sent again, so the materialized view {view} counts them twice; rebuild its target")
                }));
            }
        }
        writer.mark_fenced();
        writer.server.context.report(Report::Activity(""));
    }
    recovered.builds = sort_out_builds(writer, leftovers, state)?;
    if unclean {
        views::mend(writer.server.first_shard(), state.streams.values().map(|record| record.table.clone()))?;
    }
    Ok(recovered)
}

fn fence_leftovers(writer: &Writer, state: &SyncState) -> Result<Vec<(TableName, TableInfo)>> {
    let tables = state.streams.values().map(|record| &record.table).chain([&writer.store.table]);
    let databases: BTreeSet<_> = tables.map(|table| table.database.clone()).collect();
    let mut leftovers = Vec::new();
    writer.server.cluster.iter().try_for_each(|cluster| cluster.sweep(writer, &Vec::from_iter(databases.clone())))?;
    for (table, leftover) in staging::leftovers(&writer.server, &writer.store.sync, databases.into_iter())? {
        // Looked at again, since a swap may have come between the listing and the renaming.
        let renamed = staging::fence(writer, &leftover.name, &table)?;
        // After a swap, other nodes may still read the leftover under the table's name.
        writer.server.even_out(&table)?;
        leftovers.extend(writer.server.table(&renamed)?.map(|leftover| (table, leftover)));
    }
    Ok(leftovers)
}

/// Ships what the outbox still holds, byte for byte, and stores its checkpoints. False if it stopped at a block that
/// the server refuses: then the outbox is as good as lost, and the source, perhaps mended since, is read again.
fn replay(writer: &Writer, outbox: &Outbox, commits: &[Commit], purpose: Purpose) -> Result<bool> {
    let server = &writer.server;
    for (done, commit) in commits.iter().enumerate() {
        for (waybill, _) in commit.blocks.iter().filter(|(waybill, _)| !outbox.is_crossed_off(waybill.batch)) {
            let bytes = |share| Ok(Box::new(outbox.read_share(waybill, share)?) as Box<dyn Read>);
            if waybill.route.is_some() && server.cluster.is_none() {
                return Err(Error::usage("the outbox holds blocks for a cluster").with_hint("give --cluster again"));
            }
            // A table that was dropped meanwhile is rebuilt from the source.
            let table = server.table(&waybill.table)?.filter(|table| waybill.fits(table));
            match table.map_or(Ok(()), |_| ship(writer, waybill, &bytes, true)) {
                Ok(()) => outbox.cross_off(waybill.batch)?,
                Err(Undelivered { error, refused: false }) => return Err(error),
                Err(_) if purpose == Purpose::Forget || can_undo(server, &commits[done..])? => return Ok(false),
                Err(Undelivered { error, .. }) => {
                    return Err(error.with_hint(
                        "mend the table or its view and run again; the rows wait in the outbox, until `chferry drop` discards them",
                    ));
                }
            }
        }
        for removal in &commit.removals {
            if server.table(&removal.table)?.is_some() {
                removal.apply(writer)?;
            }
        }
        writer.write_rows(&commit.rows)?;
    }
    Ok(true)
}

/// Whether reading these commits' rows again would count none of them twice, in a table or in a view.
fn can_undo(server: &Server, commits: &[Commit]) -> Result<bool> {
    let names: Vec<_> =
        commits.iter().flat_map(|commit| &commit.blocks).map(|(waybill, _)| waybill.table.clone()).collect();
    let is_safe =
        |table: &TableInfo| table.views.is_empty() && (names.len() == 1 || has_system_column(&table.definition, BATCH));
    Ok(server.tables(&names)?.iter().all(is_safe))
}

/// The tables that the sync writes to live.
fn written_tables(state: &SyncState) -> Vec<TableName> {
    let records = state.streams.values().filter(|record| record.landed && record.mode != Mode::Overwrite);
    BTreeSet::from_iter(records.map(|record| record.table.clone())).into_iter().collect()
}

/// Those, and all rejects, in which this sync's rows can be told apart.
fn live_tables(writer: &Writer, state: &SyncState) -> Result<Vec<TableInfo>> {
    let rejects = state.streams.values().map(|record| record.table.with_suffix(Companion::Rejects.suffix()));
    let names = BTreeSet::from_iter(rejects.chain(written_tables(state)));
    let mut tables = writer.server.tables(&Vec::from_iter(names))?;
    tables.retain(|table| table.definition.is_merge_tree() && has_system_column(&table.definition, BATCH));
    tables.retain(|table| table.definition.column(BATCH).is_none_or(|it| it.type_name != table::MERGED_BATCH_TYPE));
    Ok(tables)
}

/// Makes the table refuse this sync's blocks from before this run, and nobody else's rows.
pub(crate) fn fence(writer: &Writer, table: &TableInfo) -> Result<()> {
    let prefix = format!("{}{:016x}_", staging::FENCE, writer.sync_id);
    let earlier =
        table.definition.extras.iter().filter_map(|extra| extra.strip_prefix("CONSTRAINT ")?.split(' ').next());
    let drops = earlier
        .filter(|constraint| constraint.starts_with(&prefix))
        .map(|constraint| format!("DROP CONSTRAINT IF EXISTS {}", name(constraint)));
    let add = format!(
        "ADD CONSTRAINT IF NOT EXISTS {prefix}{} CHECK NOT {}",
        writer.epoch,
        writer.earlier_batches_after(BatchId::default())
    );
    writer.server.alter(&table.name, &list([add].into_iter().chain(drops)), Wait::Briefly)
}

/// Stores the state anew under our epoch, which voids any checkpoint that an earlier writer stores from now on.
fn rebase(writer: &Writer, state: &mut SyncState) -> Result<()> {
    state.sync.base_epoch = writer.epoch;
    let mut entries = vec![Entry::Sync(&state.sync)];
    entries.extend(state.shared_position.iter().map(Entry::SharedPosition));
    entries.extend(state.streams.iter().map(|(label, record)| Entry::Stream(label, Some(record))));
    writer.write_rows(&writer.rows(&entries))
}

/// Removes this sync's rows that no checkpoint covers from a table, its staging table or its rejects.
pub(crate) fn undo(writer: &Writer, table: &TableInfo, state: &SyncState) -> Result<u64> {
    let is_for = |record: &StreamRecord| {
        let suffix =
            table.name.name.strip_prefix(&record.table.name).filter(|_| record.table.database == table.name.database);
        suffix.is_some_and(|suffix| {
            suffix.is_empty() || suffix == Companion::Rejects.suffix() || suffix.starts_with("__staging_")
        })
    };
    let streams = state.streams.iter().filter(|(_, record)| is_for(record));
    let condition = if has_system_column(&table.definition, STREAM) {
        let uncovered = streams.map(|(label, record)| {
            format!("({STREAM} = {} AND {})", literal(label), writer.earlier_batches_after(record.through))
        });
        uncovered.collect::<Vec<_>>()
    } else {
        Vec::from_iter(
            streams.map(|(_, record)| record.through).max().map(|through| writer.earlier_batches_after(through)),
        )
    };
    condition.chunks(200).map(|lot| views::undo_rows(&writer.server, table, &lot.join(" OR "))).sum()
}

/// Finishes builds that were swapped in, keeps those that can go on, and drops every other staging table.
fn sort_out_builds(
    writer: &Writer,
    mut leftovers: Vec<(TableName, TableInfo)>,
    state: &mut SyncState,
) -> Result<HashMap<TableName, TableInfo>> {
    let server = &writer.server;
    let mut builds: BTreeMap<TableName, Vec<&mut StreamRecord>> = BTreeMap::new();
    for record in state.streams.values_mut().filter(|record| record.build().is_some()) {
        builds.entry(record.table.clone()).or_default().push(record);
    }
    let published = server.tables(&Vec::from_iter(builds.keys().cloned()))?;
    let mut resumable = HashMap::new();
    for (table, mut records) in builds {
        let start =
            records.iter().filter_map(|record| record.build()).map(|build| build.start).max().unwrap_or_default();
        let is_this_build =
            |info: &TableInfo| Mark::of(info).is_some_and(|mark| mark.build == table::build_id(writer, start));
        let own: Vec<_> =
            leftovers.extract_if(.., |(target, _)| *target == table).map(|(_, staging)| staging).collect();
        if published.iter().any(|info| info.name == table && is_this_build(info)) {
            records.iter_mut().for_each(|record| record.mark_published());
            server.even_out(&table)?;
            server.even_out(&table.with_suffix(Companion::Previous.suffix()))?;
            own.iter().try_for_each(|old| {
                if is_this_build(old) { server.drop_table(&old.name) } else { table::retire(server, &old.name, &table) }
            })?;
            continue;
        }
        // With two tables of one build, a copy was under way and either may be the partial one.
        let goes_on = own.iter().filter(|staging| is_this_build(staging)).count() == 1
            && own.iter().filter(|it| is_this_build(it)).flat_map(|it| &it.spread).all(|it| it.missing_on.is_none())
            && records.iter().all(|record| record.pass.as_ref().is_some_and(|pass| pass.can_resume()))
            && records.iter().all(|record| record.build().is_some_and(|build| build.start == start));
        for staging in own {
            if goes_on && is_this_build(&staging) {
                server.even_out(&staging.name)?;
                resumable.insert(table.clone(), staging);
            } else {
                table::clear_leftover(writer, &staging, &table)?;
            }
        }
        if !goes_on {
            records.iter_mut().for_each(|record| record.pass = None);
        }
    }
    leftovers.iter().try_for_each(|(table, staging)| table::clear_leftover(writer, staging, table))?;
    Ok(resumable)
}
