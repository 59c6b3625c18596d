//! Batches into one Native block, with the system columns that the table has.

use chferry_clickhouse::{Block, ColumnType, Piece, TableDefinition, nullable_type_name};
use chferry_core::{Batch, Change, Changes, Column, DataType, Operation, Reject, Role, Scalar};

use super::cursor;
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
    mut batches: Vec<Batch>,
    batch: u128,
    stamp: Stamp,
) -> Block {
    let mut block = Block::new(batches.iter().map(|batch| batch.rows).sum());
    if has_system_column(table, VERSION) && has_system_column(table, DELETED) {
        let changes = changes_of(lane, &batches);
        add_changes(&mut block, table, lane, &changes);
    }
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
    add_origin(&mut block, table, &lane.label, batch);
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
    add_changes(&mut block, table, lane, &ordered);
    add_origin(&mut block, table, &lane.label, batch);
    block
}

/// The columns that say which change a row is. Where the source gives no order, that of arrival counts.
fn add_changes(block: &mut Block, table: &TableDefinition, lane: &mut Lane, changes: &[Change]) {
    fn add<const N: usize>(block: &mut Block, column: &str, values: impl Iterator<Item = [u8; N]>) {
        let data_type = ColumnType::parse(&system_column(column).type_name).expect("our own type").data_type;
        add_system(block, column, [Piece::Values(Column::collect(data_type, values))]);
    }
    let version = |change: &Change| {
        let order = change.order.unwrap_or_else(|| {
            lane.arrival += 1;
            lane.arrival
        });
        table::version(lane.record.generation, change.position, order)
    };
    add(block, VERSION, changes.iter().map(version));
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

/// Each row's change: as the source describes it, or else as its cursor suggests.
fn changes_of(lane: &mut Lane, batches: &[Batch]) -> Vec<Change> {
    let mut changes = Vec::with_capacity(batches.iter().map(|batch| batch.rows).sum());
    let (written, now) = (if lane.is_snapshot() { Operation::Read } else { Operation::Update }, now_ms());
    for batch in batches {
        if batch.changes != Changes::Unknown {
            changes.extend((0..batch.rows).filter_map(|row| batch.changes.of_row(row)));
            continue;
        }
        let cursor =
            lane.stream.cursor.as_deref().and_then(|field| batch.columns[batch.schema.position(field)?].as_ref());
        let cursor = cursor.filter(|column| !column.data_type().array);
        let scalar = cursor.map_or(Scalar::Unknown, |column| column.data_type().scalar);
        let mut cursors = cursor.into_iter().flat_map(Column::values);
        let mut rescued = batch.rescued.iter().flat_map(Column::values);
        let mut deletes = batch.deleted.iter().peekable();
        for row in 0..batch.rows {
            let is_deleted = deletes.next_if_eq(&&row).is_some();
            let is_rescued = rescued.next().flatten().is_some_and(|json| !json.is_empty());
            let own = cursors.next().flatten().map(|value| cursor::position(scalar, value));
            // A delete may lack its cursor, and a cursor may have been rescued: such a row is as late as any so far.
            let position = own.unwrap_or(if is_deleted || is_rescued { lane.top_cursor } else { 0 });
            lane.top_cursor = lane.top_cursor.max(position);
            let time_ms = own.filter(|_| scalar.is_time()).map_or(now, cursor::milliseconds);
            changes.push(Change {
                operation: if is_deleted { Operation::Delete } else { written },
                time_ms,
                position,
                order: None,
            });
        }
    }
    changes
}
