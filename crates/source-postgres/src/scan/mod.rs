//! Tables read by binary COPY, in parallel ranges under one exported snapshot.

mod divide;
mod range_reader;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use chferry_core::{Change, Report};
use chferry_database::{Range, Ranges};

use crate::catalog::Selected;
use crate::fault::{Halt, Outcome, code};
use crate::position::Books;
use crate::session::Session;
pub(crate) use divide::Sizes;

/// A read of one table, as far as it has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scan {
    pub order: Order,
    ranges: Ranges,
    /// How many updates Postgres had counted in the table when the read began.
    pub updates: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    /// By these columns of a unique index.
    Key(Vec<String>),
    /// As each leaf stores its rows. An update can move a row, and a rewrite moves all.
    Pages,
    /// In one piece, which cannot be taken up halfway.
    Whole,
}

/// A stream whose position holds a [`Scan`].
pub(crate) struct Job<'a> {
    pub selected: &'a Selected,
    /// A condition on the table, which is called `t`.
    pub filter: Option<String>,
    /// The filter leaves few rows, so the server should find them as it sees fit.
    pub is_selective: bool,
    pub change: Option<Change>,
}

struct Task<'a> {
    job: &'a Job<'a>,
    order: Order,
    id: usize,
    range: Range,
}

/// Called, in place of a checkpoint, once a stream's last batch is given and its scan is gone from its position.
pub(crate) type Finish<'a> = &'a (dyn Fn(&mut Books<'_>, usize) -> chferry_core::Result<()> + Sync);

pub(crate) fn read(
    session: &Session<'_>,
    halt: &Halt,
    snapshot: &str,
    jobs: &[Job<'_>],
    finish: Finish<'_>,
) -> Outcome<()> {
    let mut tasks = Vec::new();
    for job in jobs {
        let books = session.books.lock();
        for scan in books.position(job.selected.stream).iter().flat_map(|position| &position.scan) {
            let task = |(id, range): (_, &Range)| Task { job, order: scan.order.clone(), id, range: range.clone() };
            tasks.extend(scan.ranges.unread().map(task));
        }
    }
    let whole = jobs.iter().filter(|job| !job.is_selective);
    let expected = whole.filter_map(|job| session.plan.streams[job.selected.stream].stream.estimated_rows).sum();
    if expected > 0 {
        session.context.report(Report::ExpectedRows(expected));
    }
    // A worker holds its chunk about four times: as it arrived, as columns, and as the batch that it hands on.
    let workers = session.plan.workers.get().min(tasks.len()).min(session.plan.memory >> 20).max(1);
    let chunk_bytes = (session.plan.memory / workers / 4).clamp(64 << 10, 1 << 20);
    let (tasks, halt) = (&Mutex::new(tasks.into_iter()), &halt.nested());
    halt.run_all((0..workers).map(|worker| {
        move || {
            let mut connection = match session.connection(halt) {
                Err(fault) if worker > 0 && fault.has_code(code::TOO_MANY_CONNECTIONS) => return Ok(()),
                connection => connection?,
            };
            while let Some(task) = { tasks.lock().next() } {
                range_reader::read(session, &mut connection, snapshot, &task, chunk_bytes, finish)?;
            }
            session.put_back(connection);
            Ok(())
        }
    }))
}
