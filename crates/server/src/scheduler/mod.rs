//! Starts each sync when it is due. A run has a thread of its own, and a sync has one run at a time.
//!
//! Locks are taken in this order: the slots, then a live run or the store.

mod budget;
pub mod history;
mod live;
mod notify;
mod run;
mod schedule;
mod slot;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use chferry_api::run::Run;
use chferry_api::sync::{Sync, SyncStatus};
use chferry_core::{Error, Result, Stop};

use crate::clock::{self, Millis};
use crate::meter::Meters;
use crate::syncs::follows;
use crate::{App, Reply};
use live::Reason;
pub use notify::can_notify;
pub use run::{Order, start};
pub use schedule::Schedule;
use slot::Slot;

const TICK: Duration = Duration::from_millis(200);
/// How often a run's progress and log are stored.
const SAVE_EVERY: Millis = 10_000;
/// How long a cancellation waits, so that its reply usually shows the run as ended.
const CANCEL_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Scheduler {
    slots: Mutex<HashMap<String, Slot>>,
    budget: budget::Budget,
    meters: Arc<Meters>,
}

/// What a sync has done so far.
#[derive(Default)]
pub struct Past {
    pub has_run: bool,
    pub has_reached_both_ends: bool,
}

/// Gives `work`, which is no run, a share of the budget as a run would get it.
pub fn with_memory<T>(app: &App, stop: &Stop, work: impl FnOnce(usize) -> Result<T>) -> Result<T> {
    static BELOW_RUNS: AtomicI64 = AtomicI64::new(-1);
    let (total, ticket) = (app.settings.memory, BELOW_RUNS.fetch_sub(1, Ordering::Relaxed));
    let need = budget::Need::UpTo(fair_share(&app.scheduler.slots.lock(), total));
    let share = app.scheduler.budget.take(ticket, need, total, stop, || {}).ok_or_else(Error::interrupted)?;
    work(share.bytes)
}

pub fn start_worker(app: &Arc<App>) -> Result<()> {
    app.metrics.registry.lock().register_collector(Box::new(app.scheduler.meters.clone()));
    app.all::<Sync>()?.iter().try_for_each(|sync| plan(app, sync))?;
    app.spawn_worker("scheduler", |app| {
        while !app.stop.wait(TICK) {
            tick(app);
        }
        let slots = app.scheduler.slots.lock();
        let runs = slots.values().filter_map(|slot| slot.live.as_ref());
        runs.for_each(|live| live.request_stop(Reason::Interrupted, "the server stops"));
    })
}

fn tick(app: &Arc<App>) {
    let (scheduler, now) = (&app.scheduler, clock::now());
    let needs_care = |slot: &Slot| match &slot.live {
        Some(live) if live.state().is_queued => false,
        Some(_) if now - slot.saved_at >= SAVE_EVERY => true,
        Some(live) if slot.standing.failures > 0 || live.state().moves_to.is_some() => live.state().has_caught_up,
        Some(live) => live.lasting_outage().is_some(),
        None => slot.due_at().is_some_and(|due| due <= now),
    };
    let slots = scheduler.slots.lock();
    let mut due = Vec::from_iter(
        slots.values().filter(|slot| needs_care(slot)).map(|slot| (slot.due_at(), slot.sync.name.clone())),
    );
    due.sort();
    if scheduler.budget.waiting_runs() > 0 {
        reclaim_memory(&slots, app.settings.memory);
    }
    drop(slots);
    // One at a time, since each waits for the disk, and requests must get their turn.
    for (_, name) in due {
        let mut slots = scheduler.slots.lock();
        let Some(slot) = slots.get_mut(&name).filter(|slot| needs_care(slot)) else { continue };
        if let Some(live) = slot.live.clone() {
            slot.save_progress(app, &live);
        } else if let Err(problem) = run::begin(app, slot, Order::Due) {
            tracing::error!(sync = name, cause = problem.detail, "cannot start a run");
            slot.standing.next_at = Some(now + SAVE_EVERY);
        }
    }
}

/// Continuous runs that started when there were fewer of them start again with a smaller share.
fn reclaim_memory(slots: &HashMap<String, Slot>, total: usize) {
    let fair = fair_share(slots, total);
    for live in slots.values().filter_map(|slot| slot.live.as_ref()).filter(|live| live.follows) {
        if live.state().fair_share.is_some_and(|share| share > fair) {
            live.request_stop(Reason::Interrupted, "to start again with a smaller share of the memory");
        }
    }
}

fn fair_share(slots: &HashMap<String, Slot>, total: usize) -> usize {
    budget::fair_share(total, slots.values().filter(|slot| follows(&slot.sync) && !slot.sync.paused).count())
}

/// Takes up a new or changed sync.
pub fn plan(app: &App, sync: &Sync) -> Reply<()> {
    let mut slots = app.scheduler.slots.lock();
    let (slot, is_edit) = match slots.entry(sync.name.clone()) {
        Entry::Occupied(known) => (known.into_mut(), true),
        Entry::Vacant(place) => (place.insert(Slot::load(app, sync)?), false),
    };
    app.scheduler.meters.0.lock().insert(sync.name.clone(), slot.meter.clone());
    let is_resumed = slot.sync.paused && !sync.paused;
    slot.sync = sync.clone();
    slot.schedule = sync.schedule.as_deref().map(Schedule::parse).transpose()?;
    slot.is_halted = false;
    let is_new = slot.standing.schedule != sync.schedule;
    let is_interval = matches!(slot.schedule, Some(Schedule::Every(_)));
    if is_new || (is_resumed && !is_interval) {
        slot.standing.schedule = sync.schedule.clone();
        slot.standing.next_at = slot.schedule.as_ref().and_then(Schedule::first);
    }
    if is_edit {
        slot.refresh(if sync.paused { "the sync is paused" } else { "the sync was changed" });
    }
    if is_new || is_edit { history::save_standing(&app.store, &sync.name, &slot.standing) } else { Ok(()) }
}

/// Ends the sync's run and waits for that. No other starts until [`plan`] or [`Scheduler::release`].
pub fn halt(app: &App, name: &str) -> Past {
    let live = app.scheduler.slots.lock().get_mut(name).and_then(|slot| {
        slot.is_halted = true;
        slot.live.clone()
    });
    if let Some(live) = live {
        live.request_stop(Reason::Interrupted, "the sync is being deleted or moved");
        while !live.ended.wait(Duration::from_mins(1)) {}
    }
    let past = |slot: &Slot| Past {
        has_run: slot.last_run.is_some(),
        has_reached_both_ends: slot.standing.has_reached_both_ends,
    };
    app.scheduler.slots.lock().get(name).map(past).unwrap_or_default()
}

/// Forgets how the sync's schedule stands, and keeps its runs.
pub fn start_afresh(app: &App, name: &str) -> Reply<()> {
    if let Some(slot) = app.scheduler.slots.lock().get_mut(name) {
        slot.standing = Default::default();
        slot.meter.update(|readings| readings.up_to_date_at = None);
    }
    history::save_standing(&app.store, name, &Default::default())
}

/// Forgets a halted sync and its runs.
pub fn remove(app: &App, name: &str) -> Reply<()> {
    history::forget(&app.store, name)?;
    app.scheduler.slots.lock().remove(name);
    app.scheduler.meters.0.lock().remove(name);
    Ok(())
}

pub fn runs(app: &App, name: &str, page: history::Page) -> Reply<Vec<Run>> {
    let slots = app.scheduler.slots.lock();
    let mut runs = history::runs(&app.store, name, &page)?;
    let live = slots.get(name).and_then(|slot| slot.live.as_ref()).map(|live| live.view(page.with_log));
    if let Some((latest, live)) = runs.first_mut().zip(live).filter(|(latest, live)| latest.id == live.id) {
        *latest = live;
    }
    Ok(runs)
}

impl Scheduler {
    pub fn status(&self, name: &str) -> SyncStatus {
        self.slots.lock().get(name).map(Slot::status).unwrap_or_default()
    }

    pub fn cancel(&self, name: &str) {
        let live = self.slots.lock().get(name).and_then(|slot| slot.live.clone());
        if let Some(live) = live {
            live.request_stop(Reason::Cancelled, "the run is cancelled");
            live.ended.wait(CANCEL_PATIENCE);
        }
    }

    /// Lets a halted sync run again, unchanged.
    pub fn release(&self, name: &str) {
        self.slots.lock().get_mut(name).into_iter().for_each(|slot| slot.is_halted = false);
    }

    /// Tells the syncs that `is_affected` picks that one of their ends has changed.
    pub fn refresh(&self, is_affected: impl Fn(&Sync) -> bool) {
        let mut slots = self.slots.lock();
        let affected = slots.values_mut().filter(|slot| is_affected(&slot.sync));
        affected.for_each(|slot| slot.refresh("its source or destination was changed"));
    }
}
