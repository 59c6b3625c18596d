//! One run, from its order to its end.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use parking_lot::MutexGuard;

use chferry_api::run::{LogLevel, Progress, Run, Trigger};
use chferry_api::sync::{Resync, Sync};
use chferry_core::{Context, Error, Report, Result, contain};
use chferry_pipeline::Summary;

use super::budget::Need;
use super::history;
use super::live::{Live, Reason};
use super::slot::Slot;
use crate::resource::Resource;
use crate::syncs::{Ends, follows};
use crate::{App, Problem, Reply, clock};

/// How long a resync waits for a continuous run to flush and end.
const HANDOVER: Duration = Duration::from_mins(1);

pub enum Order {
    Due,
    Manual {
        /// The source has the same data as at its earlier address.
        keeps_positions: bool,
    },
    Resync(Resync),
}

/// Starts a run that someone has asked for.
pub fn start(app: &Arc<App>, name: &str, order: Order) -> Reply<Run> {
    let _editing = app.edits.begin(Sync::KIND, name);
    let mut slots = app.scheduler.slots.lock();
    let gone = || Problem::not_found(format!("there is no sync `{name}`"));
    let slot = slots.get_mut(name).ok_or_else(gone)?;
    if let Some(live) = slot.live.clone().filter(|live| live.follows && matches!(order, Order::Resync(_))) {
        slot.is_halted = true;
        live.request_stop(Reason::Interrupted, "for a resync");
        MutexGuard::unlocked(&mut slots, || live.ended.wait(HANDOVER));
    }
    let slot = slots.get_mut(name).ok_or_else(gone)?;
    slot.is_halted = false;
    if slot.live.is_some() {
        return Err(Problem::conflict(format!("the sync `{name}` is running")).with_hint("wait for it, or cancel it"));
    }
    begin(app, slot, order)
}

/// The slot has no run under way.
pub(super) fn begin(app: &Arc<App>, slot: &mut Slot, order: Order) -> Reply<Run> {
    if app.stop.is_requested() {
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping"));
    }
    let trigger = match order {
        Order::Due if slot.standing.failures > 0 => Trigger::Retry,
        Order::Due => Trigger::Schedule,
        Order::Manual { .. } => Trigger::Manual,
        Order::Resync(_) => Trigger::Resync,
    };
    let (sync, started) = (slot.sync.clone(), clock::now());
    let progress = Some(Progress::default());
    let mut run =
        Run { sync: sync.name.clone(), trigger, started_at: clock::text(started), progress, ..Run::default() };
    run.id = history::begin(&app.store, &run)?;
    let live = Arc::new(Live::new(run, started, follows(&sync), slot.meter.clone()));
    live.state().log(LogLevel::Info, "the run has started");
    let running = live.clone();
    app.spawn_worker("sync", move |app| {
        let outcome = contain(|| execute(app, &sync, order, &running));
        if let Some(slot) = app.scheduler.slots.lock().get_mut(&sync.name) {
            slot.finish(app, &running, outcome.map_err(|error| app.options.reword(error)));
        }
        running.ended.request();
    })?;
    slot.meter.update(|readings| readings.is_running = true);
    (slot.live, slot.saved_at) = (Some(live.clone()), started);
    Ok(live.view(true))
}

fn execute(app: &Arc<App>, sync: &Sync, order: Order, live: &Arc<Live>) -> Result<Summary> {
    let context = Context { stop: live.stop.clone(), reporter: live.clone() };
    let (total, id) = (app.settings.memory, live.state().run.id);
    let asked = app.options.parse(&sync.options)?.spec.memory;
    let fair = super::fair_share(&app.scheduler.slots.lock(), total);
    let need = asked.map_or(if live.follows { Need::Exactly(fair) } else { Need::UpTo(fair) }, Need::Exactly);
    let share = app.scheduler.budget.take(id, need, total, &live.stop, || {
        live.state().is_queued = true;
        context.report(Report::Activity("waiting for a share of the server's --memory"));
    });
    let share = share.ok_or_else(Error::interrupted)?;
    context.report(Report::Activity(""));
    live.state().is_queued = false;
    live.state().fair_share = asked.is_none().then_some(share.bytes);

    // Only now, since another run may have rotated the source's token during the wait.
    let mut ends = app.ends_of(sync)?;
    let is_moved =
        has_moved(app, &sync.name, &ends.origin) && !matches!(order, Order::Manual { keeps_positions: true });
    if is_moved {
        // A mistyped address fails here, so that putting it right costs no resync.
        ends.source.discover(&context)?;
        ends = app.ends_of(sync)?;
    }
    let Ends { mut source, origin, mut spec, destination } = ends;
    note_origin(app, &sync.name, if is_moved { "" } else { &origin })?;
    spec.memory = Some(share.bytes);
    if let Order::Resync(Resync { streams, replace }) = order {
        spec.resync = if streams.is_empty() { vec!["*".into()] } else { streams };
        spec.replace |= replace;
    }
    if !is_moved {
        return chferry_pipeline::sync(&mut *source, &spec, &destination, &context);
    }
    context.report(Report::Warning("the source has another address than before, so it is read again from its start"));
    (spec.resync, live.state().moves_to) = (vec!["*".into()], Some(origin));
    chferry_pipeline::sync(&mut *source, &spec, &destination, &context).map_err(|error| match error.hint() {
        Some(hint) if hint.contains("--replace") => error.with_hint(
            "the source has another address: resync with `replace`, or if its data is the same, \
             run with ?keep_positions=true",
        ),
        _ => error,
    })
}

/// Whether the sync's positions may come from other data than `origin`'s, in which they would skip rows.
fn has_moved(app: &App, sync: &str, origin: &str) -> bool {
    let slots = app.scheduler.slots.lock();
    slots.get(sync).and_then(|slot| slot.standing.origin.as_ref()).is_some_and(|earlier| earlier != origin)
}

fn note_origin(app: &App, sync: &str, origin: &str) -> Reply<()> {
    let mut slots = app.scheduler.slots.lock();
    let Some(slot) = slots.get_mut(sync).filter(|slot| slot.standing.origin.as_deref() != Some(origin)) else {
        return Ok(());
    };
    let standing = history::Standing { origin: Some(origin.into()), ..slot.standing.clone() };
    history::save_standing(&app.store, sync, &standing).map(|()| slot.standing = standing)
}
