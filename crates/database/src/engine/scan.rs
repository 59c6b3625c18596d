//! Tables read in parallel ranges under one view.

use std::collections::HashSet;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use chferry_core::{Change, Changes, Report, Result, Rows, Settled};

use super::cursor::AT_GOAL;
use super::{Books, Database, Filter, Outcome, Reader, Session, Table};
use crate::{Bound, Fault, Halt, Range, Ranges};

/// A read of one table, as far as it has come.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scan {
    /// The table's, when the read began.
    pub(super) fingerprint: String,
    /// Otherwise it is read in one piece, which cannot be taken up halfway.
    pub(super) is_ordered: bool,
    pub(super) ranges: Ranges,
}

/// One range to read.
pub struct Task<'a, T> {
    pub table: &'a T,
    pub range: Range,
    pub is_ordered: bool,
    pub filter: Option<Filter>,
    /// The filter leaves few rows, so the server should find them as it sees fit.
    pub is_selective: bool,
    id: usize,
}

/// Where a reader puts the rows of a task.
pub struct Sink<'a, 's, D: Database> {
    /// About how much to put into one batch.
    pub chunk_bytes: usize,
    pub session: &'a Session<'s, D>,
    task: &'a Task<'a, D::Table>,
    work: &'a Work<'a, D>,
    rows: Rows,
    ties: Ties,
}

/// Tells apart the rows that share a cursor's value.
#[derive(Default)]
pub struct Ties {
    known: HashSet<u64>,
    /// The batch's rows, if they are at the cursor's goal.
    noted: Option<Vec<u64>>,
}

pub(super) struct Work<'a, D: Database> {
    /// What every row of a stream carries.
    pub change: &'a (dyn Fn(usize) -> Option<Change> + Sync),
    /// Called, in place of a checkpoint, once a stream's last batch is given and its scan is gone from its position.
    pub finish: fn(&mut Books<'_, D>, usize) -> Result<()>,
}

impl Scan {
    pub(super) fn plan<D: Database>(reader: &mut D::Reader, table: &D::Table, count: u64) -> Outcome<Self, D> {
        let cuts = reader.cuts(table, count)?;
        let mut scan = Self { fingerprint: table.fingerprint(), is_ordered: cuts.is_some(), ranges: Ranges::default() };
        scan.ranges.add(0, cuts.unwrap_or_default());
        Ok(scan)
    }
}

/// Reads what is left of the scans that these tables' positions have.
pub(super) fn read<D: Database>(
    session: &Session<'_, D>,
    halt: &Halt,
    tables: &[D::Table],
    readers: Vec<D::Reader>,
    work: &Work<'_, D>,
) -> Outcome<(), D> {
    let (mut tasks, mut expected) = (Vec::new(), 0);
    for table in tables {
        let (books, plan) = (session.books.lock(), &session.plan.streams[table.stream()]);
        let Some(position) = books.position(table.stream()) else { continue };
        let (Some(scan), cursor) = (&position.scan, position.cursor.as_ref()) else { continue };
        let has_begun = cursor.is_some_and(|cursor| cursor.has_begun);
        expected += plan.stream.estimated_rows.filter(|_| !has_begun).unwrap_or(0);
        tasks.extend(scan.ranges.unread().map(|(id, range)| Task {
            table,
            range: range.clone(),
            is_ordered: scan.is_ordered,
            filter: cursor.and_then(|cursor| cursor.rows_of(range.part)),
            is_selective: has_begun || range.part == AT_GOAL,
            id,
        }));
    }
    if expected > 0 {
        session.context.report(Report::ExpectedRows(expected));
    }
    // A reader holds its chunk about four times: as it arrived, as columns, and as the batch that it hands on.
    let chunk_bytes = (session.plan.memory / readers.len() / 4).clamp(64 << 10, 1 << 20);
    let tasks = &Mutex::new(tasks.into_iter());
    halt.run_all(readers.into_iter().map(|mut reader| {
        move || {
            while let Some(task) = { tasks.lock().next() } {
                let stream = task.table.stream();
                let mut ties = Ties { noted: (task.range.part == AT_GOAL).then(Vec::new), ..Ties::default() };
                if let Some(cursor) = session.books.lock().position(stream).and_then(|found| found.cursor.as_ref()) {
                    ties.known.extend(cursor.known_rows());
                }
                let rows = Rows::new(session.plan.streams[stream].shape.clone());
                reader.read(&task, &mut Sink { chunk_bytes, session, task: &task, work, rows, ties })?;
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
        let (task, stream) = (self.task, self.task.table.stream());
        let (mut books, mut batch, reached) = loop {
            self.rows.begin();
            self.ties.noted.iter_mut().for_each(Vec::clear);
            let reached = fill(&mut self.rows, &mut self.ties)?;
            let books = self.session.books.lock();
            if let Settled::Batch(batch) = self.rows.settle()? {
                break (books, batch, reached);
            }
        };
        // The log's reader takes the scan away when it finds that the table needs a new one.
        let position = books.position_mut(stream).as_mut().ok_or(Fault::Altered)?;
        let ranges = &mut position.scan.as_mut().ok_or(Fault::Altered)?.ranges;
        match reached {
            None => ranges.finish(task.id),
            Some(bound) if task.is_ordered => ranges.advance(task.id, bound),
            Some(_) => {}
        }
        if let Some((cursor, noted)) = position.cursor.as_mut().zip(self.ties.noted.as_ref()) {
            cursor.note(noted);
        }
        let is_finished = position.scan.take_if(|scan| scan.ranges.is_empty()).is_some();
        batch.changes = (self.work.change)(stream).map_or(Changes::Unknown, Changes::All);
        if batch.rows + batch.rejects.len() > 0 {
            books.give(stream, batch)?;
        }
        if is_finished {
            (self.work.finish)(&mut books, stream)?;
        } else if task.is_ordered {
            books.checkpoint(stream)?;
        }
        Ok(())
    }
}

impl Ties {
    /// Whether the row with these bytes is to be given: false if an earlier read has.
    #[inline]
    pub fn admit(&mut self, row: &[u8]) -> bool {
        if self.known.is_empty() && self.noted.is_none() {
            return true;
        }
        let hash = xxh3_64(row);
        let is_new = !self.known.contains(&hash);
        self.noted.iter_mut().for_each(|noted| noted.extend(is_new.then_some(hash)));
        is_new
    }
}
