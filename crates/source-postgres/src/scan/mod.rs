//! Tables read by binary COPY, in parallel ranges under one exported snapshot.

mod divide;
mod range_reader;
mod resume;

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use chferry_database::engine::{self, Parts, Purpose, Scan, Sink, Task, View};

use crate::catalog::{self, Selected};
use crate::client::{BEGIN_SNAPSHOT, Connection};
use crate::cursor::{self, Cursor};
use crate::database::{Postgres, Session, select};
use crate::fault::{Fault, Halt, Outcome, code};
use crate::log::{self, Place};
use resume::Visible;
pub(crate) use resume::{drift, leave_later_rows};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ScanOrder {
    order: Order,
    /// How many updates Postgres had counted in the table when the read began.
    updates: u64,
    /// For an appended snapshot that joins the log, the transactions that it had then.
    #[serde(skip_serializing_if = "Option::is_none")]
    visible: Option<Visible>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    /// By these columns of a unique index.
    Key(Vec<String>),
    /// As each leaf stores its rows. An update can move a row, and a rewrite moves all.
    Pages,
    /// In one piece.
    Whole,
}

pub(crate) struct TableReader {
    snapshot: Arc<Snapshot>,
    connection: Option<Connection>,
}

/// Other connections can take it up while its holder is kept.
struct Snapshot {
    holder: Mutex<Connection>,
    id: String,
    halt: Halt,
    joins_log: bool,
}

impl engine::Order for ScanOrder {
    fn is_ordered(&self) -> bool {
        self.order != Order::Whole
    }
}

pub(crate) fn view(session: &Session<'_>, halt: &Halt, streams: &[usize], purpose: Purpose) -> Outcome<View<Postgres>> {
    let mut holder = session.database.connector.connect(halt)?;
    let time_ms = holder.now_ms()?;
    let (mut tables, at) = if purpose == Purpose::Queries {
        holder.execute(BEGIN_SNAPSHOT)?;
        (select(session, &mut holder, streams)?, None)
    } else {
        log::begin_snapshot(session, &mut holder, streams, purpose).map(|(tables, at)| (tables, Some(at)))?
    };
    let id = holder.value("SELECT pg_export_snapshot()")?.ok_or_else(Fault::malformed)?;
    catalog::measure(&mut holder, &mut tables)?;
    let snapshot = Arc::new(Snapshot { holder: holder.into(), id, halt: halt.clone(), joins_log: at.is_some() });
    let readers = (0..session.most_readers()).map(|_| TableReader { snapshot: snapshot.clone(), connection: None });
    Ok(View { tables, readers: readers.collect(), time_ms, joint: at.map(|at| (Place::at(at), at.into())) })
}

impl engine::Reader<Postgres> for TableReader {
    fn plan(&mut self, session: &Session<'_>, selected: &Selected, is_selective: bool) -> Outcome<Scan<ScanOrder>> {
        let holder = &mut self.snapshot.holder.lock();
        let workers = if is_selective { 0 } else { session.plan.workers.get() };
        let (order, ranges) = divide::divide(holder, selected, workers)?;
        let may_resume = self.snapshot.joins_log && session.books.lock().is_appended(selected.stream);
        let visible = may_resume.then(|| Visible::read(holder)).transpose()?;
        Ok(Scan { order: ScanOrder { order, updates: selected.table.size().updates, visible }, ranges })
    }

    fn aim(&mut self, session: &Session<'_>, selected: &Selected, cursor: &mut Cursor) -> Outcome<Parts> {
        cursor::aim(session, &mut self.snapshot.holder.lock(), selected, cursor)
    }

    fn open(&mut self, postgres: &Postgres, is_spare: bool) -> Outcome<bool> {
        match postgres.connector.connect(&self.snapshot.halt) {
            Err(fault) if is_spare && fault.has_code(code::TOO_MANY_CONNECTIONS) => {}
            connection => self.connection = Some(connection?),
        }
        Ok(self.connection.is_some())
    }

    fn read(&mut self, task: &Task<'_, Postgres>, sink: &mut Sink<'_, '_, Postgres>) -> Outcome<()> {
        range_reader::read(self.connection.as_mut().expect("the reader is open"), &self.snapshot.id, task, sink)
    }

    /// Queries come again, and keep their connections. The log goes on without them.
    fn release(self, postgres: &Postgres) {
        if self.snapshot.joins_log {
            return;
        }
        let holder = Arc::into_inner(self.snapshot).map(|snapshot| snapshot.holder.into_inner());
        // Every row has been given, so losing this connection now loses nothing.
        let holder = holder.and_then(|mut holder| holder.execute("COMMIT").ok().map(|()| holder));
        self.connection.into_iter().chain(holder).for_each(|connection| postgres.connector.put_back(connection));
    }
}
