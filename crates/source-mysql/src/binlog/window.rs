//! One table's changes that have arrived and are not yet given, and how they become a batch.

use std::sync::Arc;

use chferry_core::{Change, Operation, Rows};

use super::relation::Relation;
use crate::client::Reader;
use crate::fault::Outcome;
use crate::values::{Row, RowWriter};

/// Changes stay as they arrived, since a batch is written again when its schema changes.
#[derive(Default)]
pub(super) struct Window {
    bytes: Vec<u8>,
    /// Each event, with where its rows end.
    entries: Vec<(Arc<Relation>, Change, usize)>,
}

impl Window {
    pub fn push(&mut self, relation: &Arc<Relation>, change: Change, images: &[u8]) {
        self.bytes.extend_from_slice(images);
        self.entries.push((relation.clone(), change, self.bytes.len()));
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn write(&self, rows: &mut Rows, label: &str) -> Outcome<()> {
        let (mut start, mut before, mut after) = (0, Row::new(), Row::new());
        for run in self.entries.chunk_by(|one, next| Arc::ptr_eq(&one.0, &next.0)) {
            let relation = &run[0].0;
            let mut writer = RowWriter::new(&relation.cells, rows);
            for (_, change, end) in run {
                let (mut images, mut order) =
                    (Reader(&self.bytes[std::mem::replace(&mut start, *end)..*end]), change.order);
                let mut write = |operation, row: &Row<'_>| {
                    order = order.map(|order| order + 1);
                    rows.describe_change(Change { operation, order, ..*change });
                    writer.write(rows, row, label)
                };
                while !images.0.is_empty() {
                    let mut operation = change.operation;
                    if operation == Operation::Update {
                        relation.split(&mut images, &mut before)?;
                    }
                    relation.split(&mut images, &mut after)?;
                    if operation == Operation::Update && relation.key.iter().any(|cell| before[*cell] != after[*cell]) {
                        write(Operation::Delete, &before)?;
                        operation = Operation::Create;
                    }
                    write(operation, &after)?;
                }
            }
        }
        Ok(())
    }
}
