//! Batches into one Native block, with the system columns that the table has.

use chferry_clickhouse::{Block, Piece, TableDefinition};
use chferry_core::{Batch, Column, DataType, Reject, Role, Scalar};

use super::cursor;
use super::lane::Lane;
use crate::deliver::now_ms;
use crate::table::{
    self, BATCH, DELETED, RESCUED, STREAM, SYNCED_AT, VERSION, column_of_field, has_system_column, system_column,
};

/// The batches' columns have the table's types. `batch` is the value of `__batch`.
pub(super) fn rows_block(table: &TableDefinition, lane: &mut Lane, mut batches: Vec<Batch>, batch: u128) -> Block {
    let mut block = Block::new(batches.iter().map(|batch| batch.rows).sum());
    if table.engine_name().contains("Replacing") && has_system_column(table, VERSION) {
        let (versions, deleted) = versions(lane, &batches);
        add_system(&mut block, VERSION, [Piece::Values(versions)]);
        add_system(&mut block, DELETED, [Piece::Values(deleted)]);
    }
    let schema = batches.last().expect("a block has batches").schema.clone();
    let columns = column_of_field(table);
    for (index, field) in schema.fields.iter().enumerate().filter(|(_, field)| field.role != Role::Excluded) {
        // A column that is left out takes its default, at no cost on the wire.
        if let Some(pieces) = take_pieces(&mut batches, |batch| batch.columns.get_mut(index)?.take()) {
            let column = columns[&field.name];
            block.add(&column.name, &column.type_name, pieces);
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
        let mut column = Column::new(DataType::not_null(Scalar::String));
        rejects.iter().for_each(|reject| column.push(text(reject)));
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

/// `__version` and `__deleted`: the cursor decides, then the order of arrival.
fn versions(lane: &mut Lane, batches: &[Batch]) -> (Column, Column) {
    let mut versions = Column::new(DataType::not_null(Scalar::Int { bytes: 32, signed: false }));
    let mut deleted = Column::new(DataType::not_null(Scalar::Bool));
    for batch in batches {
        let cursor =
            lane.stream.cursor.as_deref().and_then(|field| batch.columns[batch.schema.position(field)?].as_ref());
        let mut positions = cursor.filter(|column| !column.data_type().array).into_iter().flat_map(|column| {
            column.values().map(|value| value.map(|value| cursor::position(column.data_type().scalar, value)))
        });
        let mut rescued = batch.rescued.iter().flat_map(Column::values);
        let mut deletes = batch.deleted.iter().peekable();
        for row in 0..batch.rows {
            let is_deleted = deletes.next_if_eq(&&row).is_some();
            let is_rescued = rescued.next().flatten().is_some_and(|json| !json.is_empty());
            // A delete may lack its cursor, and a cursor may have been rescued: such a row is as late as any so far.
            let position =
                positions.next().flatten().unwrap_or(if is_deleted || is_rescued { lane.top_cursor } else { 0 });
            lane.top_cursor = lane.top_cursor.max(position);
            lane.arrival += 1;
            versions.push(&table::version(position, lane.arrival));
            deleted.push(&[is_deleted.into()]);
        }
    }
    (versions, deleted)
}
