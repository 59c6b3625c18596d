//! What a round of the log needs at the source: the publication, the slot, and a snapshot that is tied to it.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use chferry_database::engine::Purpose;

use super::link::{Link, Receipts};
use super::publication::Publication;
use super::slot::{self, Slot};
use super::{Names, review, rules};
use crate::catalog::Selected;
use crate::client::Connection;
use crate::database::{Postgres, Session, select};
use crate::fault::{Fault, Outcome};
use crate::lsn::Lsn;

/// One run's hold on the log.
#[derive(Default)]
pub(crate) struct Tap {
    pub(super) receipts: Arc<Receipts>,
    /// Where the log ended when the run began. A stream has caught up once it is there.
    pub(super) present: OnceLock<Lsn>,
    /// The log has held a type that we cannot read in binary.
    pub(super) needs_text: AtomicBool,
    /// It outlives the read, so that the slot still hears of the checkpoints that become durable afterwards.
    pub(super) link: Mutex<Option<Link>>,
    /// The place that the destination had stored when the run began, until its first round is set up.
    stored: Mutex<Option<Lsn>>,
    /// From the round's setup until its link is made: a replication connection, and the publication as it was proved.
    ready: Mutex<Option<(Connection, Publication)>>,
}

impl Tap {
    pub fn new(stored: Option<Lsn>) -> Self {
        Self { stored: stored.into(), ..Self::default() }
    }

    /// A server that shuts down waits for its readers.
    pub fn close(&self) {
        (*self.link.lock(), *self.ready.lock()) = (None, None);
    }

    pub fn find_present(&self, control: &mut Connection, names: &Names) -> Outcome<()> {
        rules::Server::read(control)?.refusal().map_or(Ok(()), Err)?;
        if self.present.get().is_none() {
            slot::request_restart_point(control, &names.slot)?;
            let present = slot::present(control)?;
            self.present.get_or_init(|| present);
        }
        Ok(())
    }

    pub(super) fn take_replication(&self) -> Outcome<Connection> {
        Ok(self.ready.lock().take().ok_or(Fault::Altered)?.0)
    }
}

pub(crate) fn set_up(session: &Session<'_>, control: &mut Connection, all: &[Selected]) -> Outcome<()> {
    let Postgres { connector, names, tap } = session.database;
    let publication = Publication::read(control, names)?;
    review::refuse_unfit(session, control, publication.as_ref(), all)?;
    let replication = slot::connect(connector, &control.halt)?;
    let slot = Slot::claim(control, connector, &names.slot)?;
    refuse_gap(session, all, slot.as_ref(), publication.as_ref(), slot::end_of_log(control)?)?;
    let publication = Publication::arrange(control, names, publication, all)?;
    review::reconcile(session, control, &publication, all)?;
    let stored = tap.stored.lock().take();
    if all.iter().any(|selected| session.books.lock().join(selected.stream).is_unbroken()) {
        tap.receipts.confirm(stored.max(slot.and_then(|slot| slot.confirmed)).unwrap_or_default());
    }
    *tap.ready.lock() = Some((replication, publication));
    Ok(())
}

/// Has `holder` begin a snapshot, and gives its tables and its place. One that begins the log comes with a new slot.
pub(crate) fn begin_snapshot(
    session: &Session<'_>,
    holder: &mut Connection,
    streams: &[usize],
    purpose: Purpose,
) -> Outcome<(Vec<Selected>, Lsn)> {
    let (Postgres { names, tap, .. }, begins_log) = (session.database, purpose == Purpose::BeginLog);
    let mut ready = tap.ready.lock();
    let (replication, publication) = ready.as_mut().ok_or(Fault::Altered)?;
    if begins_log && Slot::read(holder, &names.slot)?.is_some() {
        slot::remove(replication, &names.slot)?;
    }
    session.show("waiting for Postgres's open transactions to end");
    let at = slot::create(replication, holder, &names.slot, !begins_log)?;
    if begins_log {
        session.books.lock().shared.notes.publication = publication.oid;
        tap.receipts.confirm(at);
    }
    let all = select(session, holder, streams)?;
    // The log is read with the tables that the round began with.
    if review::reconcile(session, holder, publication, &all)? { Err(Fault::Altered) } else { Ok((all, at)) }
}

fn refuse_gap(
    session: &Session<'_>,
    all: &[Selected],
    slot: Option<&Slot>,
    publication: Option<&Publication>,
    end: Lsn,
) -> Outcome<()> {
    let (names, books) = (&session.database.names, &mut session.books.lock());
    let slot_loss =
        books.shared.log.map_or(Some("has no saved position"), |place| Slot::why_lost(slot, place.lsn, end));
    let loss = match slot_loss {
        Some(loss) => format!("the replication slot `{}` {loss}", names.slot),
        None if publication.is_some_and(|found| found.oid == books.shared.notes.publication) => return Ok(()),
        None => format!("the publication `{}` is not the one that the sync has read", names.publication()),
    };
    Ok(books.refuse_gap(&Vec::from_iter(all.iter().map(|selected| selected.stream)), &loss)?)
}
