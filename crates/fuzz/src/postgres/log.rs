//! Logical replication: any messages give whole batches, and inserts give the rows that COPY gives.

use fastrand::Rng;

use chferry_core::Operation;
use chferry_source_postgres::fuzzing::follow;

use super::copy::{self, Read};
use super::{NAMES, Table, any_options, counted, values};
use crate::{piece, pieces, table};

const RELATION: [u8; 4] = [0, 0, 0, 7];

/// After the options come messages, which follow the table's description; or else the cells of inserted rows.
pub fn run(input: &[u8]) {
    let Some((options, [mode, bytes @ ..])) = input.split_first_chunk() else { return };
    let (table, pieces) = (Table::new(options), pieces(bytes));
    if has_only_cells(*mode) {
        let rows = Vec::from_iter(pieces.chunks_exact(table.columns.len()));
        return assert_eq!(insert(&table, rows.iter().copied(), false), copy::read(&table, &rows));
    }
    // What starts in lower case, as a keepalive does, is a whole body.
    let body = |it: &&[u8]| if it.first().is_some_and(u8::is_ascii_lowercase) { it.to_vec() } else { logged(&[it]) };
    let bodies = Vec::from_iter([description(&table)].into_iter().chain(pieces.iter().flatten().map(body)));
    for batch in follow(&bodies, &table.types(), &table.shape()).unwrap_or_default() {
        table::check(&batch);
        let is_delete = |row: &usize| batch.changes.of_row(*row).unwrap().operation == Operation::Delete;
        assert_eq!(batch.deleted, Vec::from_iter((0..batch.rows).filter(is_delete)));
        let mut moved = batch.unchanged.iter().filter(|cell| cell.key_moved);
        assert!(moved.all(|cell| batch.deleted.contains(&(cell.row - 1))));
    }
}

fn has_only_cells(mode: u8) -> bool {
    mode.is_multiple_of(8)
}

/// Unless they are `texts`, values are binary where their type has that form.
pub fn insert<'a>(table: &Table, rows: impl Iterator<Item = &'a [Option<&'a [u8]>]>, texts: bool) -> Option<Read> {
    let insert = |row: &[Option<&[u8]>]| {
        let tagged = |(column, value): (&super::Column, &Option<&[u8]>)| {
            cell(if texts || !column.kind().has_binary_form() { b't' } else { b'b' }, *value)
        };
        logged(&[b"I", &RELATION, &tuple(b'N', table.columns.iter().zip(row).map(tagged).collect())])
    };
    let bodies = Vec::from_iter([description(table)].into_iter().chain(rows.map(insert)));
    follow(&bodies, &table.types(), &table.shape()).map(copy::outcome)
}

fn logged(payload: &[&[u8]]) -> Vec<u8> {
    [b"w", &[0; 24][..], &payload.concat()].concat()
}

/// The first column is the replica identity, and a column's type is given as its place in the table.
fn description(table: &Table) -> Vec<u8> {
    let column = |index: u8| {
        [&[u8::from(index == 0)], NAMES[usize::from(index)].as_bytes(), &[0, 0, 0, 0, index], &[0xff; 4]].concat()
    };
    let count = table.columns.len() as u8;
    logged(&[b"R", &RELATION, b"public\0t\0d\0", &[count], &Vec::from_iter((0..count).flat_map(column))])
}

fn tuple(tag: u8, cells: Vec<Vec<u8>>) -> Vec<u8> {
    [vec![tag, 0, cells.len() as u8], cells.concat()].concat()
}

fn cell(tag: u8, value: Option<&[u8]>) -> Vec<u8> {
    value.map_or(vec![b'n'], |_| [vec![tag], counted(value)].concat())
}

pub fn seed(random: &mut Rng) -> Vec<u8> {
    let (options, mode) = (any_options(random), random.u8(..));
    let table = Table::new(&options);
    let mut input = [&options[..], &[mode]].concat();
    for _ in 0..random.usize(1..5) {
        match has_only_cells(mode) {
            true => input.extend(table.columns.iter().flat_map(|column| piece(values::any(*column, random)))),
            false => input.extend(piece(Some(message(&table, random)))),
        }
    }
    input
}

fn message(table: &Table, random: &mut Rng) -> Vec<u8> {
    let kind = random.u8(..16);
    let mut row = |tag| {
        let any_cell = |column: &super::Column| match (random.u8(..6), values::any(*column, random)) {
            (0, _) => vec![b'u'],
            (1 | 2, value) if column.kind().has_binary_form() => cell(b'b', value.as_deref()),
            (_, value) => cell(b't', value.and_then(|value| column.kind().text(&value)).as_deref().map(str::as_bytes)),
        };
        tuple(tag, table.columns.iter().map(any_cell).collect())
    };
    match kind {
        0 => [b"B", &[1; 20][..]].concat(),
        1 => [b"C", &[2; 25][..]].concat(),
        2 => [b"k", &[1; 17][..]].concat(),
        3 => [b"T\0\0\0\x01\0", &RELATION[..]].concat(),
        4 => description(table)[25..].into(),
        5 | 6 => [b"D", &RELATION[..], &row(b'K')].concat(),
        7..=9 => [b"U", &RELATION[..], &row(b'O'), &row(b'N')].concat(),
        10 | 11 => [b"U", &RELATION[..], &row(b'N')].concat(),
        _ => [b"I", &RELATION[..], &row(b'N')].concat(),
    }
}
