//! Batches into one Native block, with the system columns that the table has.

use chferry_clickhouse::{Block, ColumnType, Piece, TableDefinition, nullable_type_name};
use chferry_core::{Batch, Change, Column, DataType, Operation, Reject, Role, Scalar};

use super::fillings::{Stamp, add_fillings};
use super::lane::Lane;
use crate::deliver::now_ms;
use crate::table::{
    self, BATCH, DELETED, OP, RESCUED, SOURCE_TIME, STREAM, SYNCED_AT, VERSION, column_of_field, has_system_column,
    system_column,
};

/// The batches' columns have the table's types. `batch` is the value of `__batch`.
pub(super) fn rows_block(
    table: &TableDefinition,
    lane: &mut Lane,
    batches: Vec<Batch>,
    batch: u128,
    stamp: Stamp,
) -> Block {
    let mut block = Block::new(batches.iter().map(|batch| batch.rows).sum());
    if has_system_column(table, VERSION) && has_system_column(table, DELETED) {
        let is_snapshot = lane.is_snapshot();
        let changes = lane.ranker.changes_of(&batches, is_snapshot);
        add_changes(&mut block, table, &changes, versions(lane, &changes));
    }
    with_values(block, table, &lane.label, batches, batch, stamp)
}

/// As [`rows_block`], for rows whose versions are settled.
pub(crate) fn repair_block(
    table: &TableDefinition,
    stream: &str,
    batches: Vec<Batch>,
    versions: &[[u8; 32]],
    batch: u128,
    stamp: Stamp,
) -> Block {
    let mut block = Block::new(versions.len());
    if has_system_column(table, VERSION) && has_system_column(table, DELETED) {
        let read = Change { operation: Operation::Read, time_ms: now_ms(), position: 0, order: None };
        add_changes(&mut block, table, &vec![read; versions.len()], versions.iter().copied());
    }
    with_values(block, table, stream, batches, batch, stamp)
}

fn with_values(
    mut block: Block,
    table: &TableDefinition,
    stream: &str,
    mut batches: Vec<Batch>,
    batch: u128,
    stamp: Stamp,
) -> Block {
    add_fillings(&mut block, table, &mut batches, stamp);
    // Fields are only added, so the longest schema has them all.
    let schema = batches
        .iter()
        .map(|batch| &batch.schema)
        .max_by_key(|schema| schema.fields.len())
        .expect("a block has batches")
        .clone();
    let columns = column_of_field(table);
    for (index, field) in schema.fields.iter().enumerate().filter(|(_, field)| field.role != Role::Excluded) {
        // A column that is left out takes its default, at no cost on the wire.
        if let Some(pieces) = take_pieces(&mut batches, |batch| batch.columns.get_mut(index)?.take()) {
            let column = columns[&field.name];
            let nullable = (field.role == Role::ServerDefaulted).then(|| nullable_type_name(&column.type_name));
            block.add(&column.name, nullable.as_ref().unwrap_or(&column.type_name), pieces);
        }
    }
    if let Some(pieces) = take_pieces(&mut batches, |batch| batch.rescued.take()) {
        add_system(&mut block, RESCUED, pieces);
    }
    add_origin(&mut block, table, stream, batch);
    // Records without a single value still count as rows, and a block needs some column to hold them.
    if let Some(column) =
        table::fields_of(table).map(|(_, column)| column).next().filter(|_| block.columns().is_empty())
    {
        block.add(&column.name, &column.type_name, [Piece::Blank(block.rows())]);
    }
    block
}

pub(super) fn rejects_block(table: &TableDefinition, stream: &str, rejects: &[Reject], batch: u128) -> Block {
    let mut block = Block::new(rejects.len());
    let mut add = |name, text: fn(&Reject) -> &[u8]| {
        let column = Column::collect(DataType::not_null(Scalar::String), rejects.iter().map(text));
        block.add(name, "String", [Piece::Values(column)]);
    };
    add("reason", |reject| reject.reason.as_bytes());
    add("position", |reject| reject.position.as_bytes());
    add("record", |reject| &reject.record);
    add_origin(&mut block, table, stream, batch);
    block
}

/// `None` if no batch has the column.
fn take_pieces(batches: &mut [Batch], take: impl Fn(&mut Batch) -> Option<Column>) -> Option<Vec<Piece>> {
    let pieces: Vec<_> =
        batches.iter_mut().map(|batch| take(batch).map_or(Piece::Blank(batch.rows), Piece::Values)).collect();
    pieces.iter().any(|piece| matches!(piece, Piece::Values(_))).then_some(pieces)
}

fn add_system(block: &mut Block, column: &str, pieces: impl IntoIterator<Item = Piece>) {
    block.add(column, &system_column(column).type_name, pieces);
}

fn add_origin(block: &mut Block, table: &TableDefinition, stream: &str, batch: u128) {
    let values: [(_, &[u8]); 3] =
        [(STREAM, stream.as_bytes()), (SYNCED_AT, &now_ms().to_le_bytes()), (BATCH, &batch.to_le_bytes())];
    for (column, value) in values.into_iter().filter(|(column, _)| has_system_column(table, column)) {
        block.add_constant(column, &system_column(column).type_name, value);
    }
}

/// A row for each truncate, with nothing but the system columns.
pub(super) fn truncates_block(table: &TableDefinition, lane: &mut Lane, truncates: &[Change], batch: u128) -> Block {
    let mut block = Block::new(truncates.len());
    let ordered: Vec<_> =
        truncates.iter().map(|change| Change { order: change.order.or(Some(0)), ..*change }).collect();
    add_changes(&mut block, table, &ordered, versions(lane, &ordered));
    add_origin(&mut block, table, &lane.label, batch);
    block
}

/// Where the source gives no order, that of arrival counts.
fn versions(lane: &mut Lane, changes: &[Change]) -> impl Iterator<Item = [u8; 32]> {
    changes.iter().map(|change| {
        let order = change.order.unwrap_or_else(|| {
            lane.arrival += 1;
            lane.arrival
        });
        table::version(lane.record.generation, change.position, order)
    })
}

/// The columns that say which change a row is.
fn add_changes(
    block: &mut Block,
    table: &TableDefinition,
    changes: &[Change],
    versions: impl Iterator<Item = [u8; 32]>,
) {
    fn add<const N: usize>(block: &mut Block, column: &str, values: impl Iterator<Item = [u8; N]>) {
        let data_type = ColumnType::parse(&system_column(column).type_name).expect("our own type").data_type;
        add_system(block, column, [Piece::Values(Column::collect(data_type, values))]);
    }
    add(block, VERSION, versions);
    add(
        block,
        DELETED,
        changes.iter().map(|change| [matches!(change.operation, Operation::Delete | Operation::Truncate).into()]),
    );
    if has_system_column(table, OP) {
        add(block, OP, changes.iter().map(|change| [change.operation as u8]));
        add(block, SOURCE_TIME, changes.iter().map(|change| change.time_ms.to_le_bytes()));
    }
}
