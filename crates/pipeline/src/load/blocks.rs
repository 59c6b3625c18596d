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

/// One lane's rows in a block. The batches' columns have the table's types.
pub(super) struct Share {
    pub lane: usize,
    pub batches: Vec<Batch>,
}

/// `batch` is the value of `__batch`.
pub(super) fn rows_block(
    table: &TableDefinition,
    lanes: &mut [&mut Lane],
    shares: Vec<Share>,
    batch: u128,
    stamp: Stamp,
) -> Block {
    let rows = |share: &Share| share.batches.iter().map(|batch| batch.rows).sum::<usize>();
    let mut block = Block::new(shares.iter().map(rows).sum());
    if has_system_column(table, VERSION) && has_system_column(table, DELETED) {
        let ranked = Vec::from_iter(shares.iter().map(|share| {
            let lane = &mut *lanes[share.lane];
            let is_snapshot = lane.is_snapshot();
            let changes = lane.ranker.changes_of(&share.batches, is_snapshot);
            (system_values(VERSION, versions(lane, &changes)), changes)
        }));
        add_changes(&mut block, table, ranked);
    }
    let streams = Vec::from_iter(shares.iter().map(|share| (&lanes[share.lane].label[..], rows(share))));
    with_values(block, table, &streams, shares.into_iter().flat_map(|share| share.batches).collect(), batch, stamp)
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
        add_changes(
            &mut block,
            table,
            vec![(system_values(VERSION, versions.iter().copied()), vec![read; versions.len()])],
        );
    }
    with_values(block, table, &[(stream, versions.len())], batches, batch, stamp)
}

fn with_values(
    mut block: Block,
    table: &TableDefinition,
    streams: &[(&str, usize)],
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
    add_origin(&mut block, table, streams, batch);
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
    add_origin(&mut block, table, &[(stream, rejects.len())], batch);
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

/// `streams` has each one's count of rows, in the block's order.
fn add_origin(block: &mut Block, table: &TableDefinition, streams: &[(&str, usize)], batch: u128) {
    if has_system_column(table, STREAM) {
        let names = streams.iter().map(|(name, rows)| Column::repeat(system_type(STREAM), name.as_bytes(), *rows));
        add_system(block, STREAM, names.map(Piece::Values));
    }
    let values: [(_, &[u8]); 2] = [(SYNCED_AT, &now_ms().to_le_bytes()), (BATCH, &batch.to_le_bytes())];
    for (column, value) in values.into_iter().filter(|(column, _)| has_system_column(table, column)) {
        block.add_constant(column, &system_column(column).type_name, value);
    }
}

/// A row for each truncate, with nothing but the system columns.
pub(super) fn truncates_block(table: &TableDefinition, lane: &mut Lane, truncates: &[Change], batch: u128) -> Block {
    let mut block = Block::new(truncates.len());
    let ordered: Vec<_> =
        truncates.iter().map(|change| Change { order: change.order.or(Some(0)), ..*change }).collect();
    add_changes(&mut block, table, vec![(system_values(VERSION, versions(lane, &ordered)), ordered)]);
    add_origin(&mut block, table, &[(&lane.label, truncates.len())], batch);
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

/// The columns that say which change a row is, from each lane's versions and changes.
fn add_changes(block: &mut Block, table: &TableDefinition, ranked: Vec<(Piece, Vec<Change>)>) {
    fn add<const N: usize>(
        block: &mut Block,
        column: &str,
        changes: &[Vec<Change>],
        value: impl Fn(&Change) -> [u8; N],
    ) {
        add_system(block, column, changes.iter().map(|changes| system_values(column, changes.iter().map(&value))));
    }
    let (versions, changes): (Vec<_>, Vec<_>) = ranked.into_iter().unzip();
    add_system(block, VERSION, versions);
    add(
        block,
        DELETED,
        &changes,
        |change| [matches!(change.operation, Operation::Delete | Operation::Truncate).into()],
    );
    if has_system_column(table, OP) {
        add(block, OP, &changes, |change| [change.operation as u8]);
        add(block, SOURCE_TIME, &changes, |change| change.time_ms.to_le_bytes());
    }
}

fn system_values<const N: usize>(column: &str, values: impl Iterator<Item = [u8; N]>) -> Piece {
    Piece::Values(Column::collect(system_type(column), values))
}

fn system_type(column: &str) -> DataType {
    ColumnType::parse(&system_column(column).type_name).expect("our own type").data_type
}
