//! Tables read in parallel ranges under one view.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use chferry_core::{Change, Changes, Report, Result, Rows, Settled};

use super::ties::AT_GOAL;
use super::{Books, Cursor, Database, Mark, Outcome, Reader, Session, Stored, Table, Ties};
use crate::{Bound, Fault, Halt, Range, Ranges};

/// A read of one table, as far as it has come.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scan<O> {
    #[serde(flatten)]
    pub order: O,
    pub ranges: Ranges,
}

/// What the bounds of a scan's ranges mean.
pub trait Order: Stored {
    /// Otherwise the table is read in one piece, which cannot be taken up halfway.
    fn is_ordered(&self) -> bool;
}

/// By the table's key, if that has an order.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyOrder {
    /// The table's, when the read began. It is another whenever the bounds mean something else.
    fingerprint: String,
    is_ordered: bool,
}

/// What has happened to a table since a position was saved.
#[derive(Default)]
pub struct Drift {
    /// Why its scan would miss or repeat rows if it went on.
    pub order: Option<&'static str>,
    /// Why rows that nobody has written since may have other values than were given.
    pub values: Option<String>,
    /// Its scan can go on, but is better begun again.
    pub is_rewritten: bool,
}

/// One range to read.
pub struct Task<'a, D: Database> {
    pub table: &'a D::Table,
    pub order: &'a D::Order,
    pub range: &'a Range,
    pub cursor: Option<&'a Cursor<D::Mark>>,
    /// The cursor leaves few rows, so the server should find them as it sees fit.
    pub is_selective: bool,
    id: usize,
}

/// Where a reader puts the rows of a task.
pub struct Sink<'a, 's, D: Database> {
    /// About how much to put into one batch.
    pub chunk_bytes: usize,
    pub session: &'a Session<'s, D>,
    task: &'a Task<'a, D>,
    work: &'a Work<'a, D>,
    /// Those of `give`, from one batch to the next.
    rows: Option<Rows>,
    ties: Ties,
}

pub(super) struct Work<'a, D: Database> {
    /// What every row of a stream carries.
    pub change: &'a (dyn Fn(usize) -> Option<Change> + Sync),
    /// Called, in place of a checkpoint, once a stream's last batch is given and its scan is gone from its position.
    pub finish: fn(&mut Books<'_, D>, usize) -> Result<()>,
}

impl Scan<KeyOrder> {
    /// Without `cuts`, in one piece.
    pub fn by_key(fingerprint: String, cuts: Option<Vec<Bound>>) -> Self {
        let mut scan = Self { order: KeyOrder { fingerprint, is_ordered: cuts.is_some() }, ranges: Ranges::default() };
        scan.ranges.add(0, cuts.unwrap_or_default());
        scan
    }
}

impl Order for KeyOrder {
    fn is_ordered(&self) -> bool {
        self.is_ordered
    }
}

impl Drift {
    pub fn of_key(scan: Option<&Scan<KeyOrder>>, fingerprint: &str) -> Self {
        let is_changed = scan.is_some_and(|scan| scan.order.fingerprint != fingerprint);
        Self { order: is_changed.then_some("it was altered halfway through a read"), ..Self::default() }
    }
}

/// Reads what is left of the scans that these tables' positions have.
pub(super) fn read<D: Database>(
    session: &Session<'_, D>,
    halt: &Halt,
    tables: &[D::Table],
    mut readers: Vec<D::Reader>,
    work: &Work<'_, D>,
) -> Outcome<(), D> {
    let scan_of = |table| {
        let books = session.books.lock();
        let position = books.position(Table::stream(table))?;
        Some((table, position.scan.clone()?, position.cursor.clone()))
    };
    let (scans, mut tasks, mut expected) = (Vec::from_iter(tables.iter().filter_map(scan_of)), Vec::new(), 0);
    for (table, scan, cursor) in &scans {
        let has_begun = cursor.as_ref().is_some_and(|cursor| cursor.has_begun);
        expected += session.plan.streams[table.stream()].stream.estimated_rows.filter(|_| !has_begun).unwrap_or(0);
        tasks.extend(scan.ranges.unread().map(|(id, range)| Task::<D> {
            table,
            order: &scan.order,
            range,
            cursor: cursor.as_ref(),
            is_selective: has_begun || range.part == AT_GOAL,
            id,
        }));
    }
    if expected > 0 {
        session.context.report(Report::ExpectedRows(expected));
    }
    readers.drain(tasks.len().min(readers.len())..).for_each(|reader| reader.release(session.database));
    // A reader holds its chunk about four times: as it arrived, as columns, and as the batch that it hands on.
    let chunk_bytes = (session.plan.memory / readers.len().max(1) / 4).clamp(64 << 10, 1 << 20);
    let tasks = &Mutex::new(tasks.into_iter());
    halt.run_all(readers.into_iter().enumerate().map(|(index, mut reader)| {
        move || {
            let is_open = reader.open(session.database, index > 0)?;
            while is_open && let Some(task) = { tasks.lock().next() } {
                let ties = Ties::new(&task);
                reader.read(&task, &mut Sink { chunk_bytes, session, task: &task, work, rows: None, ties })?;
            }
            reader.release(session.database);
            Ok(())
        }
    }))
}

impl<D: Database> Sink<'_, '_, D> {
    /// Gives one batch. `fill` pushes its rows, and again if they change the schema. It says which key they reach, or
    /// `None` if they end the range.
    pub fn give(&mut self, mut fill: impl FnMut(&mut Rows, &mut Ties) -> Outcome<Option<Bound>, D>) -> Outcome<(), D> {
        let shape = &self.session.plan.streams[self.task.table.stream()].shape;
        let mut rows = self.rows.take().unwrap_or_else(|| Rows::new(shape.clone()));
        loop {
            rows.begin();
            let reached = fill(&mut rows, &mut self.ties)?;
            let was_given = self.offer(&mut rows, reached)?;
            self.ties.end_batch(was_given);
            if was_given {
                self.rows = Some(rows);
                return Ok(());
            }
        }
    }

    /// As `give`, for a reader that has rows of its own. False if they must be written again.
    pub fn offer(&self, rows: &mut Rows, reached: Option<Bound>) -> Outcome<bool, D> {
        let (task, stream, books) = (self.task, self.task.table.stream(), &mut self.session.books.lock());
        let Settled::Batch(mut batch) = rows.settle()? else { return Ok(false) };
        // The log's reader takes the scan away when it finds that the table needs a new one.
        let position = books.position_mut(stream).as_mut().ok_or(Fault::Altered)?;
        let ranges = &mut position.scan.as_mut().ok_or(Fault::Altered)?.ranges;
        match reached {
            None => ranges.finish(task.id),
            Some(bound) if task.order.is_ordered() => ranges.advance(task.id, bound),
            Some(_) => {}
        }
        let goal = position.cursor.as_mut().and_then(|cursor| cursor.goal.as_mut());
        if let Some((goal, noted)) = goal.zip(self.ties.noted.as_ref()) {
            goal.note(noted);
        }
        let is_finished = position.scan.take_if(|scan| scan.ranges.is_empty()).is_some();
        batch.changes = (self.work.change)(stream).map_or(Changes::Unknown, Changes::All);
        if batch.rows + batch.rejects.len() > 0 {
            books.give(stream, batch)?;
        }
        if is_finished {
            (self.work.finish)(books, stream)?;
        } else if task.order.is_ordered() {
            books.checkpoint(stream)?;
        }
        Ok(true)
    }
}
