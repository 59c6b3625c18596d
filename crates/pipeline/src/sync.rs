//! The main flow of a sync.

use std::time::Instant;

use chferry_clickhouse::TableName;
use chferry_core::source::{Source, Stream};
use chferry_core::{Context, ErrorKind, Report, Result};

use crate::cluster::{self, Reach};
use crate::deliver::{Courier, Outbox};
use crate::failpoint::Failpoint;
use crate::load::{Budget, Ending, Loader, read_source};
use crate::plan::{Identity, Selection, select};
use crate::prepare::prepare;
use crate::recover::{Purpose, take_over};
use crate::server::Server;
use crate::state::{Entry, Outcome, SyncRecord, SyncState, Writer};
use crate::{Choices, Destination, StreamSummary, Summary, SyncSpec};

/// Brings the destination's tables up to date with the source; with `spec.follow`, until a stop is requested.
pub fn sync(source: &mut dyn Source, spec: &SyncSpec, destination: &Destination, context: &Context) -> Result<Summary> {
    let (mut summary, mut has_lost_table) = run(source, spec, destination, context)?;
    let spec = SyncSpec { resync: Vec::new(), full: false, ..spec.clone() };
    while has_lost_table || (spec.follow && source.has_new_streams() && !context.stop.is_requested()) {
        let next = run(source, &spec, destination, context)?;
        (summary, has_lost_table) = (summary.followed_by(next.0), next.1);
    }
    Ok(summary)
}

/// Also says whether it followed until one of its tables was dropped, which the next run rebuilds.
fn run(
    source: &mut dyn Source,
    spec: &SyncSpec,
    destination: &Destination,
    context: &Context,
) -> Result<(Summary, bool)> {
    let started = Instant::now();
    let identity = Identity::new(&spec.id, &source.address(), destination)?;
    let outbox = Outbox::open(&destination.data_dir, &destination.label, &identity.name)?;
    let server = Server::connect(destination, context, spec.follow)?.queueing_below(spec.async_below);
    let cluster = spec.choices.cluster.as_deref();
    let (server, known) = cluster::open(server, &identity.store(), cluster, destination, Reach::EveryShard)?;
    let (discovered, selection, sync_record) = survey(source, spec, &identity, &known, destination, context)
        .inspect_err(|refusal| {
            if refusal.kind() == ErrorKind::Usage
                && let Err(error) = source.stand_down(context)
            {
                context.report(Report::Warning(&error.to_string()));
            }
        })?;

    let is_repeatable = selection.tables.iter().flat_map(|table| &table.streams).all(|stream| stream.repeatable);
    let tables = Vec::from_iter(selection.tables.iter().map(|table| table.name.clone()));
    let (writer, mut state, recovered) = take_over(server, identity.store(), &outbox, Purpose::Sync)?;
    let mut ending = writer.holding(|| {
        let sync_record = SyncRecord { base_epoch: state.sync.base_epoch, ..sync_record };
        let loaded =
            prepare(&writer, spec, selection, &discovered, sync_record, &mut state, recovered).and_then(|start| {
                let budget = Budget::new(spec.memory_budget());
                // A tunnel to a far server is on loopback too.
                let shares_cores = destination.address.is_loopback() && writer.server.client.is_near();
                let in_flight = if shares_cores { budget.in_flight_on_shared_cores() } else { budget.in_flight };
                Courier::run(&writer, &outbox, in_flight, |courier| {
                    let choices = start.sync_record.choices.clone();
                    Ok(read_source(source, Loader::new(&writer, courier, spec, start)?, spec, &choices, context))
                })
            });
        loaded.unwrap_or_else(Ending::before_any_row)
    });
    let attention = [std::mem::take(&mut ending.attention), writer.server.attention.lock().clone()].concat();
    // A failed run has no summary to say these in.
    let warn =
        |_: &_| attention.iter().filter(|_| !spec.follow).for_each(|message| context.report(Report::Warning(message)));
    let streams = std::mem::take(&mut ending.streams);
    let concluded = conclude(&writer, &outbox, &state, ending, &streams).inspect_err(warn);
    let can_go_on = concluded.is_err() && spec.follow && is_repeatable && !context.stop.is_requested();
    let dropped = can_go_on.then(|| dropped_table(&writer.server, &tables, &streams)).flatten();
    match dropped {
        Some(table) => context.report(Report::Warning(&format!("{table} is gone, so it is rebuilt from the source"))),
        None => concluded?,
    }

    let total = |count: fn(&StreamSummary) -> u64| streams.iter().map(count).sum();
    let has_lost_table = dropped.is_some();
    let summary = Summary {
        sync: identity.name,
        destination: destination.label.clone(),
        rows: total(|stream| stream.rows),
        rescued: total(|stream| stream.rescued),
        rejected: total(|stream| stream.rejected),
        seconds: started.elapsed().as_secs_f64(),
        streams,
        attention,
    };
    Ok((summary, has_lost_table))
}

/// One of `tables` that readers had during the run, and that is not there now.
fn dropped_table<'a>(server: &Server, tables: &'a [TableName], streams: &[StreamSummary]) -> Option<&'a TableName> {
    let found = server.tables(tables).ok()?;
    let was_there =
        |table: &TableName| streams.iter().any(|it| it.read_from.is_some() && it.table == table.to_string());
    tables.iter().find(|table| found.iter().all(|found| found.name != **table) && was_there(table))
}

/// Asks the source for its streams and picks from them, with what the sync remembers filled in.
pub(crate) fn survey(
    source: &mut dyn Source,
    spec: &SyncSpec,
    identity: &Identity,
    known: &SyncState,
    destination: &Destination,
    context: &Context,
) -> Result<(Vec<Stream>, Selection, SyncRecord)> {
    introduce(source, identity, known, destination);
    let discovered = source.discover(context)?;
    // The default mode is that of a new sync, and must not change the tables of a known one.
    let only_mode = Choices { mode: known.sync.choices.mode, ..Choices::default() };
    let mut choices = spec.choices.or(if spec.is_whole { &only_mode } else { &known.sync.choices });
    if !spec.resync.iter().any(|pattern| pattern == "*") {
        for column in choices.keep_exclusions(&known.sync.choices) {
            context.report(Report::Warning(&format!(
                "`{column}` stays excluded, as in earlier runs; with --resync, only the given --exclude counts"
            )));
        }
    }
    let selection = select(spec, &choices, identity, &discovered, known)?;
    Ok((
        discovered,
        selection,
        SyncRecord { source: source.address(), source_memory: source.memory(), choices, ..SyncRecord::default() },
    ))
}

/// Tells the source which sync it serves, and what it asked to have remembered.
pub(crate) fn introduce(source: &mut dyn Source, identity: &Identity, known: &SyncState, destination: &Destination) {
    // The embedded engine has one label, whichever folder it lives in.
    let engine_folder =
        destination.revive.as_ref().map(|_| std::path::absolute(&destination.data_dir).unwrap_or_default());
    source.identify(&format!(
        "{}\n{}\n{}",
        identity.name,
        destination.label,
        engine_folder.unwrap_or_default().display()
    ));
    if !known.sync.source_memory.is_null() {
        source.recall(&known.sync.source_memory);
    }
}

/// Stores how the run ended, and gives up the lease.
fn conclude(
    writer: &Writer,
    outbox: &Outbox,
    state: &SyncState,
    ending: Ending,
    streams: &[StreamSummary],
) -> Result<()> {
    let Ending { result, clean, mut records, sync_record, .. } = ending;
    Failpoint::BeforeRelease.pass();
    if result.is_ok() {
        let unread = state
            .streams
            .iter()
            .filter(|(label, record)| record.pass.is_some() && records.iter().all(|(read, _)| read != *label));
        records.extend(unread.map(|(label, record)| (label.clone(), record.clone())).collect::<Vec<_>>());
    }
    // Until now, a complete pass told a run after a crash not to read that stream again.
    for (_, record) in &mut records {
        record.pass.take_if(|pass| pass.complete && pass.build.is_none());
        record.has_untold_misfits &= result.is_err();
    }
    let outcome = Outcome { error: result.as_ref().err().map(ToString::to_string) };
    let mut entries: Vec<_> = records.iter().map(|(label, record)| Entry::Stream(label, Some(record))).collect();
    entries.extend(sync_record.iter().map(Entry::Sync));
    if !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Usage) {
        entries.push(Entry::Outcome(&outcome));
    }
    if result.is_ok() && streams.iter().all(|stream| stream.published) {
        entries.push(Entry::Success);
    }
    let tidied = if clean { outbox.clear() } else { outbox.discard_uncommitted() };
    let released = writer.release(clean, &entries);
    // Losing the lease is the cause of whatever else went wrong.
    writer.check_not_lost().and(result).and(released).and(tidied)
}
