//! Fills the cells that a source's log left out because they did not change. Each comes from its key's row before:
//! among the rows being sealed if it is there, else from the table, many keys to a query.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use serde_json::value::RawValue;

use chferry_clickhouse::sql::{list, literal, name};
use chferry_clickhouse::{TableDefinition, TableName};
use chferry_core::{Batch, Change, Column, DataType, Error, Result, Scalar, Schema};

use super::rewrite::{Cell, Rewriter};
use crate::server::Server;
use crate::table::{self, BATCH, DELETED, STREAM, VERSION, column_of_field, has_system_column};

/// What one look-up should bring, and what a filled batch may grow by.
const LOT_BYTES: usize = 16 << 20;
/// Keys travel in the statement, in hex, and its length is limited.
const LOT_KEY_BYTES: usize = 100_000;
/// How many of a row's latest keys are looked at for a change that is given again.
const TRAIL_KEYS: usize = 16;

/// The table that has every earlier row of the stream.
pub(super) struct RowsBefore<'a> {
    pub server: &'a Server,
    pub table: &'a TableName,
    pub definition: &'a TableDefinition,
    pub key: &'a [String],
    pub stream: &'a str,
    pub generation: u32,
    /// A truncate is about to remove the rows below this position and order, so their gaps do not count.
    pub truncated_below: (u128, u64),
}

/// A key's cells, as RowBinary.
type Key = Rc<[u8]>;

/// A change's position and order. `None` if the source has no log.
type Place = Option<(u128, Option<u64>)>;

#[derive(Clone)]
enum Origin {
    Found(Rc<Cell>),
    Table(Rc<Trail>),
}

/// The way of a value from a row of the table to the cell that lacks it.
#[derive(Clone)]
struct Trail {
    start: Key,
    /// The keys that have held it since, each with the change that first left it unchanged there.
    heirs: Vec<(Key, Place)>,
}

struct StoredRow {
    version: [u8; 32],
    deleted: bool,
    cells: Vec<Cell>,
}

impl RowsBefore<'_> {
    /// Hands `batches` on with their cells filled, cut where they would grow large. Gives the number of cells whose
    /// row before was not found; those stay null.
    pub fn fill(&self, batches: Vec<Batch>, mut hand_on: impl FnMut(Batch) -> Result<()>) -> Result<u64> {
        let schema = batches.last().expect("a block has batches").schema.clone();
        let fields: BTreeSet<_> = batches.iter().flat_map(|batch| &batch.unchanged).map(|cell| cell.field).collect();
        let fields: Vec<_> = fields.into_iter().filter(|field| schema.fields[*field].data_type.is_known()).collect();
        let key_fields = self.key.iter().map(|field| schema.position(field)).collect::<Option<Vec<_>>>();
        let key_fields = key_fields.filter(|key| !key.is_empty()).ok_or_else(|| {
            Error::usage(format!(
                "an update in `{}` leaves out unchanged values, which takes a key to look up",
                self.stream
            ))
            .with_hint("name one with --key")
        })?;
        let gaps = find_origins(&batches, &key_fields, &fields);
        let (mut stored, mut lot_size, mut next_gap, mut missing) = (HashMap::new(), 16, 0, 0);
        for mut batch in batches {
            if batch.unchanged.is_empty() {
                hand_on(batch)?;
                continue;
            }
            // A field that got its type after this batch was made.
            for field in fields.iter().filter(|field| batch.unchanged.iter().any(|cell| cell.field == **field)) {
                batch.columns[*field].get_or_insert_with(|| blank(schema.fields[*field].data_type, batch.rows));
            }
            let mut rewriter = Rewriter::new(&batch);
            let mut cells = batch
                .unchanged
                .iter()
                .filter_map(|cell| Some((cell, fields.binary_search(&cell.field).ok()?)))
                .peekable();
            let mut grown = 0;
            for row in 0..batch.rows {
                let mut replaced = Vec::new();
                while let Some((cell, slot)) = cells.next_if(|(cell, _)| cell.row == row) {
                    match &gaps[next_gap] {
                        Origin::Found(found) => replaced.push((cell.field, Cell::clone(found))),
                        Origin::Table(trail) => {
                            if !trail.keys().all(|key| stored.contains_key(key)) {
                                stored =
                                    self.look_up(&schema, &key_fields, &fields, &gaps[next_gap..], &mut lot_size)?;
                            }
                            match trail.choose(&stored, self.generation) {
                                Some(before) if before.deleted => {}
                                Some(before) => replaced.push((cell.field, before.cells[slot].clone())),
                                None => missing += u64::from(!self.is_truncated(batch.changes.of_row(row))),
                            }
                        }
                    }
                    next_gap += 1;
                }
                grown += rewriter.copy_row(&replaced);
                if grown >= LOT_BYTES || row + 1 == batch.rows {
                    hand_on(rewriter.take())?;
                    grown = 0;
                }
            }
        }
        Ok(missing)
    }

    fn is_truncated(&self, change: Option<Change>) -> bool {
        change.is_some_and(|change| (change.position, change.order.unwrap_or(u64::MAX)) < self.truncated_below)
    }

    /// The latest rows of the keys that the first of `gaps` need. `lot_size` follows the size of the values.
    fn look_up(
        &self,
        schema: &Schema,
        key_fields: &[usize],
        fields: &[usize],
        gaps: &[Origin],
        lot_size: &mut usize,
    ) -> Result<HashMap<Key, Option<StoredRow>>> {
        let mut rows = HashMap::new();
        let mut hex = String::new();
        for gap in gaps {
            let Origin::Table(trail) = gap else { continue };
            if rows.len() >= *lot_size || hex.len() >= 2 * LOT_KEY_BYTES {
                break;
            }
            for key in trail.keys().filter(|key| rows.insert(Key::clone(key), None).is_none()) {
                hex += &chferry_clickhouse::sql::hex(key);
            }
        }
        let sql = self.look_up_sql(schema, key_fields, fields, &hex);
        let reply =
            self.server.persist(|| Ok(self.server.client.select_row_binary(&sql, &self.server.query_id())?))?;
        *lot_size = (LOT_BYTES * rows.len() / reply.len().max(1)).clamp(1, rows.len() * 32);
        let mut rest = reply.as_slice();
        while !rest.is_empty() {
            let (key, row) = read_row(&mut rest, schema, key_fields, fields)
                .ok_or_else(|| Error::new(format!("{} answered with a cut row", self.table)))?;
            rows.insert(key, Some(row));
        }
        Ok(rows)
    }

    fn look_up_sql(&self, schema: &Schema, key_fields: &[usize], fields: &[usize], hex_keys: &str) -> String {
        let columns = column_of_field(self.definition);
        let names =
            |fields: &[usize]| list(fields.iter().map(|field| name(&columns[&schema.fields[*field].name].name)));
        // A column's own type, such as an enum, may be laid out in another way than its field's.
        let values = |fields: &[usize]| {
            let type_of = |field: &usize| chferry_clickhouse::type_name(schema.fields[*field].data_type);
            list(fields.iter().map(|field| match &schema.fields[*field].domain {
                Some(domain) if domain.nest().is_some() => format!("toJSONString({})", names(&[*field])),
                _ => format!("CAST({} AS {})", names(&[*field]), type_of(field)),
            }))
        };
        let key_types = key_fields
            .iter()
            .map(|field| format!("k{field} {}", chferry_clickhouse::type_name(schema.fields[*field].data_type)));
        let has = |column| has_system_column(self.definition, column);
        let (version, deleted, order) = match has(VERSION) {
            true => (VERSION, DELETED, format!("{VERSION} DESC")),
            false if has(BATCH) => ("toUInt256(0)", "false", format!("{BATCH} DESC, _part_offset DESC")),
            false => ("toUInt256(0)", "false", "_part_offset DESC".into()),
        };
        let rescued = if has(table::RESCUED) { table::RESCUED } else { "''" };
        let stream = if has(STREAM) { format!(" AND {STREAM} = {}", literal(self.stream)) } else { String::new() };
        let marker = if has(table::OP) { format!(" AND {} != 't'", table::OP) } else { String::new() };
        let key = names(key_fields);
        format!(
            "SELECT {}, {version}, {deleted}, {rescued}, {} FROM {} WHERE ({key}) IN (SELECT * FROM format(RowBinary, {}, unhex('{hex_keys}')))\
             {stream}{marker} ORDER BY {order} LIMIT 1 BY {key}",
            values(key_fields),
            values(fields),
            self.table.sql(),
            literal(&list(key_types)),
        )
    }
}

impl Trail {
    fn keys(&self) -> impl Iterator<Item = &Key> {
        std::iter::once(&self.start).chain(self.heirs.iter().map(|(key, _)| key))
    }

    fn leading_to(mut self, key: &Key, place: Place) -> Origin {
        self.heirs.drain(..self.heirs.len().saturating_sub(TRAIL_KEYS - 1));
        self.heirs.push((key.clone(), place));
        Origin::Table(Rc::new(self))
    }

    /// The row that has the value. After a replay the table may hold some of these very changes, or later ones that
    /// win anyway, and the first key may belong to another row by now.
    fn choose<'a>(&self, stored: &'a HashMap<Key, Option<StoredRow>>, generation: u32) -> Option<&'a StoredRow> {
        let replayed = |(key, place): &(Key, Place)| {
            let version = place.map(|(position, order)| table::version(generation, position, order.unwrap_or(0)))?;
            stored[key].as_ref().filter(|row| row.version.iter().rev().ge(version.iter().rev()))
        };
        let living = || self.keys().filter_map(|key| stored[key].as_ref()).find(|row| !row.deleted);
        self.heirs.iter().rev().find_map(replayed).or_else(living)
    }
}

/// One origin for each unchanged cell of `fields`, in order. The row before is the one before at the source, which
/// after a replay is not the one that came last.
fn find_origins(batches: &[Batch], key_fields: &[usize], fields: &[usize]) -> Vec<Origin> {
    let keys: Vec<_> = batches.iter().map(|batch| keys_of(batch, key_fields)).collect();
    let cells =
        batches.iter().zip(&keys).flat_map(|(batch, keys)| batch.unchanged.iter().map(move |cell| (cell, keys)));
    let wanted: HashSet<_> = cells.map(|(cell, keys)| &keys[cell.row - usize::from(cell.key_moved)]).collect();
    let mut earlier: HashMap<(&Key, usize), Vec<(Place, Origin)>> = HashMap::new();
    let mut gaps = Vec::new();
    let mut bytes = Vec::new();
    for (batch, keys) in batches.iter().zip(&keys) {
        let mut columns: Vec<_> =
            fields.iter().map(|field| batch.columns.get(*field)?.as_ref().map(Column::cells)).collect();
        let mut rescued = batch.rescued.iter().flat_map(Column::values);
        let mut unchanged = batch.unchanged.iter().filter(|cell| fields.contains(&cell.field)).peekable();
        for (row, key) in keys.iter().enumerate() {
            let rescued = rescued.next().flatten().unwrap_or_default();
            let place = batch.changes.of_row(row).map(|change| (change.position, change.order));
            let count_before = |rows: &[(Place, Origin)]| rows.partition_point(|(other, _)| *other <= place);
            let mut inherited = Vec::new();
            while let Some(cell) = unchanged.next_if(|cell| cell.row == row) {
                let before = &keys[row - usize::from(cell.key_moved)];
                let rows = earlier.get(&(before, cell.field)).map_or(&[][..], Vec::as_slice);
                let origin = match rows[..count_before(rows)].last().map(|(_, origin)| origin) {
                    Some(Origin::Table(trail)) if cell.key_moved => Trail::clone(trail).leading_to(key, place),
                    Some(origin) => origin.clone(),
                    None => Trail { start: before.clone(), heirs: Vec::new() }.leading_to(key, place),
                };
                inherited.push((cell.field, origin.clone()));
                gaps.push(origin);
            }
            let matters = wanted.contains(key) && batch.deleted.binary_search(&row).is_err();
            for (field, cells) in fields.iter().zip(&mut columns) {
                bytes.clear();
                cells.iter_mut().for_each(|cells| cells.write_next(&mut bytes));
                if matters {
                    let own = || {
                        let field = batches.last().map(|last| &last.schema.fields[*field]).expect("there is a batch");
                        if cells.is_none() {
                            blank(field.data_type, 1).cells().write_next(&mut bytes);
                        }
                        Origin::Found(Rc::new(Cell {
                            bytes: bytes.clone(),
                            rescued: rescued_member(rescued, &field.name),
                        }))
                    };
                    let origin = inherited.iter().find(|(other, _)| other == field).map(|(_, origin)| origin.clone());
                    let rows = earlier.entry((key, *field)).or_default();
                    rows.insert(count_before(rows), (place, origin.unwrap_or_else(own)));
                }
            }
        }
    }
    gaps
}

fn keys_of(batch: &Batch, key_fields: &[usize]) -> Vec<Key> {
    let mut columns: Vec<_> =
        key_fields.iter().filter_map(|field| Some(batch.columns.get(*field)?.as_ref()?.cells())).collect();
    let mut bytes = Vec::new();
    let next_key = |_| {
        bytes.clear();
        columns.iter_mut().for_each(|cells| cells.write_next(&mut bytes));
        Key::from(bytes.as_slice())
    };
    (0..batch.rows).map(next_key).collect()
}

fn read_row(rest: &mut &[u8], schema: &Schema, key_fields: &[usize], fields: &[usize]) -> Option<(Key, StoredRow)> {
    let split_cell = |rest: &mut &[u8], data_type| {
        let start = *rest;
        Column::new(data_type).push_cell(rest).map(|()| start[..start.len() - rest.len()].to_vec())
    };
    let key =
        key_fields.iter().map(|field| split_cell(rest, schema.fields[*field].data_type)).collect::<Option<Vec<_>>>()?;
    let (version, deleted) = (rest.split_off(..32)?.try_into().ok()?, *rest.split_off_first()? == 1);
    let mut rescued = Column::new(DataType::not_null(Scalar::String));
    rescued.push_cell(rest)?;
    let rescued = rescued.values().next().flatten()?;
    let cells = fields.iter().map(|field| &schema.fields[*field]).map(|field| {
        Some(Cell { bytes: split_cell(rest, field.data_type)?, rescued: rescued_member(rescued, &field.name) })
    });
    Some((key.concat().into(), StoredRow { version, deleted, cells: cells.collect::<Option<_>>()? }))
}

fn rescued_member(rescued: &[u8], field: &str) -> Option<String> {
    let members: HashMap<String, &RawValue> =
        serde_json::from_slice(Some(rescued).filter(|json| !json.is_empty())?).ok()?;
    members.get(field).map(|value| value.get().to_owned())
}

fn blank(data_type: DataType, rows: usize) -> Column {
    let mut column = Column::new(data_type);
    column.pad(rows);
    column
}
