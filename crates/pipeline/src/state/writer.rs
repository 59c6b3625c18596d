//! The lease: how a run becomes a sync's one writer, stays it, and gives it up.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use chferry_core::{Error, Explain, Report, Result, Stop};

use super::{BatchId, Entry, Lease, StateRow, Store, SyncState};
use crate::server::Server;
use crate::table::{WINDOW, restore_window};

/// A run that holds the lease. Holding it is never enough for safety, since a process can be paused at any moment:
/// the next writer also fences this one off.
pub(crate) struct Writer {
    pub server: Server,
    pub store: Store,
    pub sync_id: u64,
    pub epoch: u32,
    lease: Mutex<Lease>,
    writes: AtomicU32,
    numbers: AtomicU32,
    lost: AtomicBool,
}

pub(crate) struct Claim {
    pub writer: Writer,
    pub state: SyncState,
    /// Whether the writer before left rows that its stored checkpoints may not cover.
    pub unclean: bool,
}

pub(crate) fn held_elsewhere(sync: &str) -> Error {
    Error::new(format!("another chferry is running the sync `{sync}`")).with_hint("wait for it to finish, or end it")
}

impl Writer {
    /// Takes the lease: at once if it is free or names `outbox`, whose lock the caller holds; else when it expires.
    /// `before_claim` is told whether the outbox is the one that the last writer left, and says if it can be replayed.
    pub fn claim(
        server: Server,
        store: Store,
        outbox: u64,
        mut before_claim: impl FnMut(bool) -> Result<bool>,
    ) -> Result<Claim> {
        let (holder, lasts) = (fastrand::u64(..), lease_duration()?);
        let mut state = wait_until_free(&server, &store, outbox)?;
        if state.lease.is_none() {
            store.create(&server)?;
        }
        // Without its window, rivals could both win.
        server.table(&store.table)?.map_or(Ok(()), |table| restore_window(&server, &table))?;
        let last = state.lease.as_ref().map(|(lease, ..)| lease.clone());
        let mut epoch = state.lease.as_ref().map_or(0, |(_, epoch, _)| *epoch);
        let unclean = last.as_ref().is_some_and(|last| !last.clean);
        let can_replay = before_claim(unclean && last.as_ref().is_some_and(|last| last.outbox == outbox))?;
        let lease = Lease {
            sync_id: last.as_ref().map_or_else(|| fastrand::u64(1..), |last| last.sync_id),
            holder,
            outbox,
            lasts_ms: lasts.as_millis() as i64,
            released: false,
            clean: false,
            must_fence: unclean && (!can_replay || last.is_some_and(|last| last.must_fence)),
        };
        let last_epoch = epoch + WINDOW as u32;
        loop {
            epoch += 1;
            // Rivals send the same token, so only the first of them lands.
            let token = format!("{}/lease/{epoch}", store.sync);
            let row = [StateRow::new(&Entry::Lease(&lease), epoch, 0)];
            server
                .persist(|| Ok(store.insert(&server, &row, &token)?))
                .explain(|| format!("cannot write to {}", store.table))?;
            state = store.read(&server)?;
            match &state.lease {
                Some((winner, ..)) if winner.holder == holder => break,
                Some((_, won, _)) if *won >= epoch => return Err(held_elsewhere(&store.sync)),
                // The token outlived its row: the server died, or someone deleted rows.
                _ if epoch <= last_epoch => {}
                _ => return Err(Error::new(format!("{} takes no rows", store.table))),
            }
        }
        server.name_queries(format!("{}{epoch}-", query_prefix(lease.sync_id)));
        let writer = Self {
            server,
            store,
            sync_id: lease.sync_id,
            epoch,
            lease: Mutex::new(lease),
            writes: AtomicU32::new(1),
            numbers: AtomicU32::new(1),
            lost: AtomicBool::new(false),
        };
        Ok(Claim { writer, state, unclean })
    }

    /// Runs `work`, renewing the lease meanwhile.
    pub fn holding<T>(&self, work: impl FnOnce() -> T) -> T {
        let (done, lasts) = (Stop::default(), self.lease_duration());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                // A failed renewal is left to the next: if the server is away, nobody else can claim either.
                while !done.wait(lasts / 5) && !self.is_lost() {
                    let rows = self.rows(&[Entry::Lease(&self.lease.lock())]);
                    if self.store.insert(&self.server, &rows, &self.fresh_token()).is_ok() {
                        let _ = self.verify();
                    }
                }
            });
            let _done = done.on_drop();
            work()
        })
    }

    /// Fails if someone has claimed the lease since. If not, any later writer will see all that we wrote before.
    pub fn verify(&self) -> Result<()> {
        let current = self.store.read_lease(&self.server)?.lease;
        let holder = self.lease.lock().holder;
        if current.is_none_or(|(lease, ..)| lease.holder != holder) {
            self.lost.store(true, Ordering::Relaxed);
        }
        self.check_not_lost()
    }

    /// As far as we know, without asking.
    pub fn check_not_lost(&self) -> Result<()> {
        if self.is_lost() {
            return Err(Error::new(format!("another chferry has taken over the sync `{}`", self.store.sync))
                .with_hint("this run was paused or cut off for too long; the other one carries on"));
        }
        Ok(())
    }

    fn is_lost(&self) -> bool {
        self.lost.load(Ordering::Relaxed)
    }

    pub fn lease_duration(&self) -> Duration {
        Duration::from_millis(self.lease.lock().lasts_ms as u64)
    }

    pub fn must_fence(&self) -> bool {
        self.lease.lock().must_fence
    }

    /// Stored with the next renewal or release; until then a later writer only fences once more.
    pub fn mark_fenced(&self) {
        self.lease.lock().must_fence = false;
    }

    /// Stores `entries` and the lease's end together.
    pub fn release(&self, clean: bool, entries: &[Entry<'_>]) -> Result<()> {
        let lease = Lease { released: true, clean, ..self.lease.lock().clone() };
        self.verify()?;
        let mut rows = self.rows(entries);
        rows.extend(self.rows(&[Entry::Lease(&lease)]));
        self.write_rows(&rows)
    }

    /// Versions `entries` now, to be written now or later.
    pub fn rows(&self, entries: &[Entry<'_>]) -> Vec<StateRow> {
        let sequence = self.writes.fetch_add(1, Ordering::Relaxed);
        entries.iter().map(|entry| StateRow::new(entry, self.epoch, sequence)).collect()
    }

    /// A repeat changes nothing, so each attempt has its own token.
    pub fn write_rows(&self, rows: &[StateRow]) -> Result<()> {
        let written = self.server.persist(|| Ok(self.store.insert(&self.server, rows, &self.fresh_token())?));
        written.explain(|| format!("cannot write to {}", self.store.table))
    }

    /// Numbers rise within a run, and epochs from run to run.
    pub fn next_batch(&self) -> BatchId {
        BatchId { epoch: self.epoch, number: self.numbers.fetch_add(1, Ordering::Relaxed) }
    }

    pub fn token(&self, batch: BatchId) -> String {
        format!("{}{}-b{}", query_prefix(self.sync_id), batch.epoch, batch.number)
    }

    pub fn fresh_token(&self) -> String {
        format!("{}{}-t{:x}", query_prefix(self.sync_id), self.epoch, fastrand::u128(..))
    }

    pub fn batch_sql(&self, batch: BatchId) -> String {
        format!("toUInt128('{}')", batch.value(self.sync_id))
    }

    /// The condition for rows that this sync wrote after `after` and before this run.
    pub fn earlier_batches_after(&self, after: BatchId) -> String {
        let (after, before) = (self.batch_sql(after), self.batch_sql(BatchId { epoch: self.epoch, number: 0 }));
        format!("(__batch > {after} AND __batch < {before})")
    }

    /// An INSERT outlives its client, so what an earlier writer sent may still be running.
    pub fn kill_earlier_queries(&self) -> Result<()> {
        let prefix = query_prefix(self.sync_id);
        let epoch = "toUInt32OrZero(splitByChar('-', query_id)[3])";
        self.server.kill_queries(&format!("startsWith(query_id, '{prefix}') AND {epoch} < {}", self.epoch))
    }
}

fn wait_until_free(server: &Server, store: &Store, outbox: u64) -> Result<SyncState> {
    let mut first_seen = None;
    loop {
        let state = store.read_lease(server)?;
        let Some((_, renewed)) = state.live_lease().filter(|(lease, _)| lease.outbox != outbox) else {
            server.context.report(Report::Activity(""));
            return Ok(state);
        };
        if *first_seen.get_or_insert(renewed) != renewed {
            return Err(held_elsewhere(&store.sync));
        }
        server.context.report(Report::Activity("waiting for another writer's lease to end"));
        if server.context.stop.wait(Duration::from_millis(200)) {
            return Err(Error::interrupted());
        }
    }
}

fn query_prefix(sync_id: u64) -> String {
    format!("chferry-{sync_id:016x}-")
}

fn lease_duration() -> Result<Duration> {
    let Ok(text) = std::env::var("CHFERRY_LEASE") else { return Ok(Duration::from_secs(15)) };
    let chosen =
        humantime::parse_duration(&text).ok().filter(|chosen| (0.5..=86_400.0).contains(&chosen.as_secs_f64()));
    chosen.ok_or_else(|| Error::usage("CHFERRY_LEASE is not a time from 500ms to a day").with_hint("write it as 15s"))
}
