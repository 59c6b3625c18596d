//! The log's part of [`crate::fuzzing`].

use std::sync::Arc;

use chferry_core::{Batch, Shape};

use super::fetch::Fetched;
use super::pgoutput::{Message, SentColumn, Transaction};
use super::relation::Relation;
use super::window::{Entry, Window};
use crate::fuzzing::Type;
use crate::lsn::Lsn;
use crate::values::RowWriter;

/// Takes the bodies of CopyData messages for the changes of one table. A type's number is its place among `columns`.
pub fn follow(bodies: &[Vec<u8>], columns: &[(&str, Type)], shape: &Arc<Shape>) -> Option<Vec<Batch>> {
    let (mut transaction, mut windows) = (Transaction { commit: Lsn(1), time_ms: 0, id: 0 }, Vec::new());
    for (body, number) in bodies.iter().zip(0..) {
        match Message::read(body).ok()? {
            Message::Begin(begun) => transaction = begun,
            Message::Relation { columns: sent, .. } => {
                let kind = |column: &SentColumn| columns.get(column.type_oid as usize).map(|(_, column)| column.0);
                let kinds = sent.iter().map(kind).collect();
                let key = (0..sent.len()).filter(|cell| sent[*cell].in_identity).collect();
                windows.push((Relation { sent, kinds, key, is_current: true, is_strange: false }, Window::default()));
            }
            Message::Row { operation, tuples, .. } => {
                windows.last_mut()?.1.push(Entry::new(transaction, operation, number), tuples);
            }
            _ => {}
        }
    }
    let mut writer = RowWriter::new(shape);
    let batch = |(relation, window): &(Relation, Window)| loop {
        window.write(&mut writer, relation, &Fetched::default(), "").ok()?;
        if let Some(batch) = writer.settle().ok()? {
            return Some(batch);
        }
    };
    windows.iter().map(batch).collect()
}
