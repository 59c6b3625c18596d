//! One table's changes that have arrived and are not yet given, and how they become a batch.

use chferry_core::{Change, Operation};
use chferry_database::engine::Join;

use super::fetch::Fetched;
use super::pgoutput::{Transaction, Tuples};
use super::relation::Relation;
use crate::fault::Outcome;
use crate::lsn::Lsn;
use crate::values::{Binding, Cell, RowWriter};

/// Changes stay as they arrived, since a batch is written again when its schema changes.
#[derive(Default)]
pub(super) struct Window {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

pub(super) struct Entry {
    pub transaction: Transaction,
    operation: Operation,
    /// Its place among the changes of its transaction.
    number: u64,
    /// Whether the cells that it leaves out come from the source, and not from the destination.
    pub is_fetched: bool,
    end: usize,
}

impl Entry {
    pub fn new(transaction: Transaction, operation: Operation, number: u64) -> Self {
        Self { transaction, operation, number, is_fetched: false, end: 0 }
    }

    /// A replay gives the same. Each change has two places, for the delete and the insert of a key update.
    pub fn change(&self) -> Change {
        let Transaction { commit, time_ms, .. } = self.transaction;
        Change { operation: self.operation, time_ms, position: commit.0.into(), order: Some(2 * self.number + 1) }
    }

    /// Decides where the cells that an update leaves out come from.
    pub fn choose_origin(&mut self, tuples: &[u8], relation: &Relation, join: &Join, is_scanning: bool) -> Outcome<()> {
        let must_fetch = |key_moved| join.must_fetch(self.transaction.commit.into(), is_scanning, key_moved);
        if self.operation == Operation::Update && must_fetch(true) {
            let mut rows = Tuples::default();
            rows.read(tuples, relation.sent.len())?;
            let is_left_out = |(cell, kind): (&Cell<'_>, &Option<_>)| *cell == Cell::Unchanged && kind.is_some();
            self.is_fetched =
                rows.new.iter().zip(&relation.kinds).any(is_left_out) && must_fetch(rows.has_key_moved(&relation.key));
        }
        Ok(())
    }
}

impl Window {
    pub fn push(&mut self, entry: Entry, tuples: &[u8]) {
        self.bytes.extend_from_slice(tuples);
        self.entries.push(Entry { end: self.bytes.len(), ..entry });
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Entry, &[u8])> {
        self.entries
            .iter()
            .scan(0, |start, entry| Some((entry, &self.bytes[std::mem::replace(start, entry.end)..entry.end])))
    }

    /// Begins a batch in `writer`, and writes every change into it.
    pub fn write(
        &self,
        writer: &mut RowWriter,
        relation: &Relation,
        fetched: &Fetched<'_>,
        label: &str,
    ) -> Outcome<()> {
        writer.rows.begin();
        let binding = writer.bind(relation.columns());
        let fetched_binding = writer.bind(fetched.columns());
        let mut rows = Tuples::default();
        for (index, (entry, tuples)) in self.entries().enumerate() {
            rows.read(tuples, relation.sent.len())?;
            let (mut change, key_moved) = (entry.change(), rows.has_key_moved(&relation.key));
            if key_moved || entry.operation == Operation::Delete {
                writer.rows.describe_change(Change {
                    operation: Operation::Delete,
                    order: Some(2 * entry.number),
                    ..change
                });
                for (cell_index, cell) in rows.old.iter().enumerate().filter(|(_, cell)| **cell != Cell::Null) {
                    writer.push(&binding, cell_index, *cell)?;
                }
                end_row(writer, &binding, &rows.old, label, entry.transaction.commit);
                change.operation = Operation::Create;
            }
            if rows.new.is_empty() {
                continue;
            }
            writer.rows.describe_change(change);
            for (cell_index, cell) in rows.new.iter().enumerate() {
                match cell {
                    Cell::Unchanged if !entry.is_fetched => writer.leave_unchanged(&binding, cell_index, key_moved),
                    Cell::Unchanged => match fetched.cell(index, cell_index) {
                        Some(cell) => writer.push(&fetched_binding, cell_index, cell)?,
                        None => writer.leave_blank(&binding, cell_index),
                    },
                    cell => writer.push(&binding, cell_index, *cell)?,
                }
            }
            end_row(writer, &binding, &rows.new, label, entry.transaction.commit);
        }
        Ok(())
    }
}

fn end_row(writer: &mut RowWriter, binding: &Binding<'_>, cells: &[Cell<'_>], label: &str, commit: Lsn) {
    writer.end_row(binding, || format!("{label} at {commit}"), || cells.iter().copied());
}
