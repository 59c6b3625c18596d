//! Copies batches row by row, for the few steps that drop rows or replace cells.

use std::collections::{BTreeMap, BTreeSet};

use chferry_clickhouse::TableDefinition;
use chferry_core::{Annex, Batch, Cells, Changes, Column, DataType, Scalar};

use crate::table::{VERSION, has_system_column};

/// Makes new batches out of one batch's rows, in their order.
pub(super) struct Rewriter<'a> {
    from: &'a Batch,
    cells: Vec<Option<Cells<'a>>>,
    rescued: Box<dyn Iterator<Item = Option<&'a [u8]>> + 'a>,
    annex: [Option<Cells<'a>>; 3],
    row: usize,
    to: Batch,
    scratch: Vec<u8>,
}

/// A cell's value, as RowBinary, and the JSON of its original if that was rescued.
#[derive(Clone, Default)]
pub(super) struct Cell {
    pub bytes: Vec<u8>,
    pub rescued: Option<String>,
}

impl<'a> Rewriter<'a> {
    pub fn new(from: &'a Batch) -> Self {
        let cells = from.columns.iter().map(|column| column.as_ref().map(Column::cells)).collect();
        let rescued = Box::new(from.rescued.iter().flat_map(Column::values));
        let annex = from.annex.columns().map(|column| column.as_ref().map(Column::cells));
        Self { from, cells, rescued, annex, row: 0, to: empty_like(from), scratch: Vec::new() }
    }

    pub fn skip_row(&mut self) {
        for cells in self.cells.iter_mut().chain(&mut self.annex).flatten() {
            self.scratch.clear();
            cells.write_next(&mut self.scratch);
        }
        self.rescued.next();
        self.row += 1;
    }

    /// Copies the next row, with the cells of some fields replaced. Gives the bytes of those.
    pub fn copy_row(&mut self, replaced: &[(usize, Cell)]) -> usize {
        let annex = self.annex.iter_mut().zip(self.to.annex.columns_mut());
        for (field, (cells, column)) in self.cells.iter_mut().zip(&mut self.to.columns).chain(annex).enumerate() {
            if let (Some(cells), Some(column)) = (cells, column) {
                self.scratch.clear();
                cells.write_next(&mut self.scratch);
                let cell =
                    replaced.iter().find(|(other, _)| *other == field).map_or(&self.scratch, |(_, cell)| &cell.bytes);
                column.push_cell(&mut cell.as_slice()).expect("a cell of its column's type");
            }
        }
        let mut rescued = self.rescued.next().flatten().unwrap_or_default().to_vec();
        for (field, original) in replaced.iter().filter_map(|(field, cell)| Some((field, cell.rescued.as_ref()?))) {
            let opening = if rescued.pop().is_some() { ',' } else { '{' };
            let name = serde_json::Value::from(self.from.schema.fields[*field].name.as_str());
            rescued.extend(format!("{opening}{name}:{original}}}").bytes());
        }
        if !rescued.is_empty() {
            let column = self.to.rescued.get_or_insert_with(|| Column::new(DataType::not_null(Scalar::String)));
            column.pad(self.to.rows);
            column.push(&rescued);
        }
        if self.from.deleted.binary_search(&self.row).is_ok() {
            self.to.deleted.push(self.to.rows);
        }
        let absences = absences_of(self.from, self.row).iter();
        self.to.annex.absences.extend(absences.map(|(_, field)| (self.to.rows, *field)));
        if let (Changes::PerRow(from), Changes::PerRow(to)) = (&self.from.changes, &mut self.to.changes) {
            to.push(from[self.row]);
        }
        (self.row, self.to.rows) = (self.row + 1, self.to.rows + 1);
        replaced.iter().map(|(_, cell)| cell.bytes.len()).sum()
    }

    /// The rows copied since the last call.
    pub fn take(&mut self) -> Batch {
        let mut batch = std::mem::replace(&mut self.to, empty_like(self.from));
        batch.rescued.iter_mut().for_each(|column| column.pad(batch.rows));
        batch
    }
}

pub(super) fn without_deletes(batch: Batch) -> Batch {
    if batch.deleted.is_empty() { batch } else { only_rows(&batch, |row| batch.deleted.binary_search(&row).is_err()) }
}

pub(crate) fn only_rows(batch: &Batch, mut keeps: impl FnMut(usize) -> bool) -> Batch {
    let mut rewriter = Rewriter::new(batch);
    for row in 0..batch.rows {
        if keeps(row) {
            rewriter.copy_row(&[]);
        } else {
            rewriter.skip_row();
        }
    }
    rewriter.take()
}

/// The server works a DEFAULT out only for a column that a whole block lacks. So this gives a block's batches for each
/// set of such fields that records lack. Rows lose their order, so any but a plain table gets one block.
pub(crate) fn by_absences(table: &TableDefinition, batches: Vec<Batch>) -> Vec<Vec<Batch>> {
    if !is_plain(table) || batches.iter().all(|batch| batch.annex.absences.is_empty()) {
        return vec![batches];
    }
    let mut blocks = BTreeMap::<_, Vec<_>>::new();
    for batch in &batches {
        let lacked = |row| absences_of(batch, row).iter().map(|(_, field)| *field);
        for fields in BTreeSet::from_iter((0..batch.rows).map(|row| Vec::from_iter(lacked(row)))) {
            let mut part = only_rows(batch, |row| lacked(row).eq(fields.iter().copied()));
            fields.iter().for_each(|field| part.columns[*field] = None);
            blocks.entry(fields).or_default().push(part);
        }
    }
    blocks.into_values().collect()
}

fn is_plain(table: &TableDefinition) -> bool {
    matches!(table.engine_name(), "MergeTree" | "ReplicatedMergeTree" | "SharedMergeTree")
        && !has_system_column(table, VERSION)
}

fn absences_of(batch: &Batch, row: usize) -> &[(usize, usize)] {
    let all = &batch.annex.absences;
    &all[all.partition_point(|cell| cell.0 < row)..all.partition_point(|cell| cell.0 <= row)]
}

fn empty_like(batch: &Batch) -> Batch {
    let empty = |column: &Option<Column>| column.as_ref().map(|column| Column::new(column.data_type()));
    let [records, extracted_at, alterations] = batch.annex.columns().map(empty);
    Batch {
        annex: Box::new(Annex { records, extracted_at, alterations, absences: Vec::new() }),
        schema: batch.schema.clone(),
        rows: 0,
        columns: batch.columns.iter().map(empty).collect(),
        rescued: None,
        rescued_values: 0,
        deleted: Vec::new(),
        changes: if let Changes::PerRow(_) = batch.changes {
            Changes::PerRow(Vec::new())
        } else {
            batch.changes.clone()
        },
        unchanged: Vec::new(),
        rejects: Vec::new(),
    }
}
