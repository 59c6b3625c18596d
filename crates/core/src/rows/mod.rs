//! Records into columns: the one place where a value is fitted, rescued or rejected, for every source.

mod annex;
mod dialect;
mod from_json;
mod misfits;
mod nested;
mod rejects;
mod slot;
mod typed;
mod witness;

use std::sync::Arc;

use foldhash::HashMap;

use crate::parallel::Turn;
use crate::shape::Finding;
use crate::value::Number;
use crate::{
    Annex, Batch, Change, Changes, Column, DataType, Evidence, Field, Objects, Reject, Result, Role, Scalar, Schema,
    Shape, ShapeRules, Unchanged, limits,
};
pub use dialect::{Converter, Converts};
pub use nested::{ColumnKind, Nest, Strand};
pub use rejects::Record;
use slot::Slot;
pub use witness::Testimony;

/// Sparse records can take far more room as columns than as text, so a batch ends at this many bytes of blanks.
const FULL_BYTES: usize = 8 << 20;

/// Builds batches for one [`Shape`], on one thread, reusing its buffers.
///
/// Call [`begin`](Self::begin); for each record push its values and then [`end_row`](Self::end_row) or
/// [`reject`](Self::reject); then, in the order of the input, [`settle`](Self::settle). [`decode`](Self::decode) does
/// this round for you.
pub struct Rows {
    shape: Arc<Shape>,
    schema: Arc<Schema>,
    rules: ShapeRules,
    /// The schema's fields, then those that are new in these records.
    slots: Vec<Slot>,
    by_name: HashMap<Vec<u8>, usize>,
    /// The slots that a record cannot leave out without a consequence.
    not_null: Vec<usize>,
    first_slot: usize,
    max_rows: usize,
    rows: usize,
    row: RowNotes,
    rescued: Column,
    rescued_values: u64,
    deleted: Vec<usize>,
    changes: Vec<Change>,
    unchanged: Vec<Unchanged>,
    rejects: Vec<Reject>,
    annex: Annex,
    scratch: Vec<u8>,
    converters: HashMap<String, Converter>,
    converted: Vec<u8>,
    /// No rule or converter needs the steps in `dialect`.
    is_plain: bool,
    /// Whether any field is excluded.
    excludes: bool,
    /// Of flattened objects.
    excluded_members: Vec<String>,
}

/// What counts only if the current record becomes a row.
#[derive(Default)]
struct RowNotes {
    wishes: Vec<(usize, Evidence)>,
    rescued: Vec<u8>,
    rescued_values: u64,
    deleted: bool,
    refusal: Option<String>,
}

/// A field of one [`Rows`], valid until its next [`begin`](Rows::begin).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldId(usize);

#[expect(clippy::large_enum_variant, reason = "it is matched at once, and nearly always a batch")]
pub enum Settled {
    Batch(Batch),
    /// The schema has changed: begin again and push the same records.
    Again,
}

impl Rows {
    pub fn new(shape: Arc<Shape>) -> Self {
        let mut rows = Self {
            shape,
            schema: Arc::default(),
            rules: ShapeRules::default(),
            slots: Vec::new(),
            by_name: HashMap::default(),
            not_null: Vec::new(),
            first_slot: 0,
            max_rows: 0,
            rows: 0,
            row: RowNotes::default(),
            rescued: Column::new(DataType::not_null(Scalar::String)),
            rescued_values: 0,
            deleted: Vec::new(),
            changes: Vec::new(),
            unchanged: Vec::new(),
            rejects: Vec::new(),
            annex: Annex::default(),
            scratch: Vec::new(),
            converters: HashMap::default(),
            converted: Vec::new(),
            is_plain: true,
            excludes: false,
            excluded_members: Vec::new(),
        };
        rows.begin();
        rows
    }

    /// Runs `fill`, waits for `turn`, and runs it again for as long as the records change the schema.
    pub fn decode<T>(
        &mut self,
        turn: Option<&Turn<'_>>,
        mut fill: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<(Batch, T)> {
        loop {
            self.begin();
            let filled = fill(self)?;
            turn.map_or(Ok(()), Turn::wait)?;
            if let Settled::Batch(batch) = self.settle()? {
                return Ok((batch, filled));
            }
        }
    }

    /// Starts an empty batch under the shape's present schema.
    pub fn begin(&mut self) {
        let (schema, rules) = self.shape.snapshot();
        if !Arc::ptr_eq(&schema, &self.schema) || self.slots.len() != schema.fields.len() {
            (self.rules, self.first_slot) = (rules, 0);
            self.slots =
                schema.fields.iter().enumerate().map(|(index, field)| Slot::new(field, index, rules)).collect();
            self.by_name =
                self.slots.iter().enumerate().map(|(index, slot)| (slot.name.clone().into(), index)).collect();
            let not_null = |slot: &Slot| match slot.role {
                Role::Required | Role::Expiry => true,
                Role::Value => !slot.column.data_type.nullable,
                Role::Defaulted => slot.default.is_some() || slot.has_computed_default,
                Role::ServerDefaulted | Role::Excluded => false,
            };
            self.not_null = (0..self.slots.len()).filter(|index| not_null(&self.slots[*index])).collect();
            let blank_row: usize = schema.fields.iter().map(|field| Column::blank_size(field.data_type)).sum();
            self.max_rows = FULL_BYTES / blank_row.max(64);
            self.slots.iter_mut().for_each(|slot| slot.set_converter(self.converters.get(&slot.name)));
            self.is_plain = self.converters.is_empty() && !rules.implicit_arrays && rules.objects != Objects::Flatten;
            self.is_plain &= !self.slots.iter().any(|slot| slot.keeps_quotes);
            self.excludes = schema.fields.iter().any(|field| field.role == Role::Excluded);
            let excluded = schema.fields.iter().filter(|field| field.role == Role::Excluded);
            let members = excluded.filter(|field| rules.objects == Objects::Flatten && field.name.contains('.'));
            self.excluded_members = members.map(|field| field.name.clone()).collect();
            self.schema = schema;
        }
        for slot in &mut self.slots {
            slot.column.clear();
            (slot.evidence, slot.misfit, slot.absent_rows) = (Evidence::default(), false, 0);
        }
        self.rescued.clear();
        self.annex.columns_mut().into_iter().flatten().for_each(|column| column.clear());
        (self.rows, self.rescued_values, self.row) = (0, 0, RowNotes::default());
        self.deleted.clear();
        self.changes.clear();
        self.unchanged.clear();
        self.annex.absences.clear();
        self.rejects.clear();
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Whether the batch should end before the next record, to bound its memory.
    pub fn is_full(&self) -> bool {
        self.rows + self.rejects.len() >= self.max_rows
    }

    /// The field of this name, which is new if the schema lacks it.
    pub fn field(&mut self, name: &str) -> FieldId {
        if let Some(index) = self.by_name.get(name.as_bytes()) {
            return FieldId(*index);
        }
        // Far past the limit, one slot stands for all further names: settling is bound to refuse them.
        if self.slots.len() <= 2 * limits::FIELDS {
            self.by_name.insert(name.into(), self.slots.len());
            let mut slot = Slot::new(&Field::new(name, DataType::UNKNOWN), self.slots.len(), self.rules);
            slot.set_converter(self.converters.get(name));
            if self.rules.is_closed {
                slot.role = Role::Excluded;
            }
            self.slots.push(slot);
            self.max_rows = self.max_rows.min(FULL_BYTES / self.slots.len());
        }
        FieldId(self.slots.len() - 1)
    }

    pub fn data_type(&self, field: FieldId) -> DataType {
        self.slots[field.0].column.data_type
    }

    /// Whether no column is an array, so that a source's arrays are wanted as JSON text.
    pub fn wants_arrays_as_json(&self) -> bool {
        self.rules.palette.is_some()
    }

    /// Pushes a cell of a format without types, in UTF-8. `plain` is the same value as JSON or ISO 8601 spells it
    /// (`1234.5` for `1.234,5`), or just `original`; text columns and `__rescued` get the original.
    #[inline]
    pub fn push_cell(&mut self, field: FieldId, original: &[u8], plain: &[u8]) {
        let Some(slot) = self.open_cell(field.0) else { return self.push_unwanted_cell(field.0, original) };
        let text = if slot.scalar() == Scalar::String { original } else { plain };
        if !slot.column.data_type.array && slot.write_text(text) {
            slot.column.mark_present();
            slot.column.rows += 1;
        } else {
            self.push_unfitting_cell(field.0, original, plain);
        }
    }

    /// As [`Self::push_cell`] for the first `length` bytes of `text`, and quicker if they are a number.
    #[inline(always)]
    pub fn push_number_cell(&mut self, field: FieldId, text: &[u8], length: usize) {
        let (cell, slot) = (&text[..length], &mut self.slots[field.0]);
        if slot.column.rows == self.rows
            && slot.role != Role::Excluded
            && slot.scalar().is_number()
            && !slot.column.data_type.array
            && let Some(number) = Number::parse_prefix(text).filter(|number| number.text().len() == length)
        {
            slot.row_start = slot.column.data.len();
            let fits = slot.write_number(&number);
            if slot.witnessed(cell, fits) {
                slot.column.mark_present();
                slot.column.rows += 1;
                return;
            }
        }
        self.push_cell(field, cell, cell);
    }

    /// Pushes a null. A field that a record never pushes is null too, but is not counted as seen.
    #[inline]
    pub fn push_null(&mut self, field: FieldId) {
        if self.open_cell(field.0).is_some() {
            self.null_cell(field.0, false);
        }
    }

    /// Whether the current record has pushed this field, if only as null.
    pub fn is_given(&self, field: FieldId) -> bool {
        self.slots[field.0].column.rows > self.rows
    }

    /// Whether the current record has given this field a value other than null.
    pub fn has_value(&self, field: FieldId) -> bool {
        let slot = &self.slots[field.0];
        let column = &slot.column;
        column.rows > self.rows
            && (!column.data_type.takes_null() || column.nulls[self.rows] == 0 || self.row_rescues(&slot.json_key))
    }

    /// Says that the current record deletes its key.
    pub fn mark_deleted(&mut self) {
        self.row.deleted = true;
    }

    /// Ends the current record. It becomes a row, or a reject if a required field lacks a value.
    #[inline]
    pub fn end_row(&mut self, position: impl FnOnce() -> String, record: Record<'_>) {
        for at in 0..self.not_null.len() {
            let index = self.not_null[at];
            if self.slots[index].role == Role::Expiry {
                self.require_expiry(index);
            } else if self.slots[index].column.rows <= self.rows {
                self.fill_absent(index);
            }
        }
        if self.row.wishes.is_empty() && self.row.rescued.is_empty() && !self.row.deleted && self.row.refusal.is_none()
        {
            self.rows += 1;
        } else if let Some(reason) = self.row.refusal.take() {
            return self.reject(reason, position(), record);
        } else {
            self.end_notable_row();
        }
        if self.rules.keeps_records {
            self.keep_record(record);
        }
    }

    /// Takes back whatever the current record has pushed.
    pub fn abandon_row(&mut self) {
        for slot in self.slots.iter_mut().filter(|slot| slot.column.rows > self.rows) {
            slot.column.truncate(self.rows, slot.row_start);
            slot.absent_rows = slot.absent_rows.min(self.rows);
        }
        self.changes.truncate(self.rows);
        self.unchanged.truncate(self.unchanged.partition_point(|cell| cell.row < self.rows));
        self.annex.absences.truncate(self.annex.absences.partition_point(|(row, _)| *row < self.rows));
        self.row = RowNotes::default();
    }

    /// Ends the batch. Batches of one shape must be settled, and handed on, one at a time and in order.
    pub fn settle(&mut self) -> Result<Settled> {
        let findings = self.slots.iter().map(|slot| {
            let has_values = slot.column.rows > 0 && slot.column.data_type.holds_values();
            let evidence = if has_values { slot.evidence.and(Evidence::SEEN) } else { slot.evidence };
            let was_never_given = slot.absent_rows > 0 && slot.absent_rows == slot.column.rows;
            let evidence = if was_never_given { evidence.unseen() } else { evidence };
            Finding { name: &slot.name, evidence, misfit: slot.misfit, has_values }
        });
        if !self.shape.settle(&self.schema, findings)? {
            return Ok(Settled::Again);
        }
        if self.rules.witnesses {
            self.shape.hear(self.slots.iter_mut().flat_map(|slot| slot.witness.heard.drain(..)));
        }
        // Copies are exactly as large as their data, while our buffers stay warm for the next batch.
        let rows = self.rows;
        let finish = |column: &mut Column| {
            (column.rows > 0 && column.data_type.is_known()).then(|| {
                column.pad(rows);
                column.clone()
            })
        };
        let slots = &mut self.slots[..self.schema.fields.len()];
        let columns = slots.iter_mut().map(|slot| finish(&mut slot.column).filter(|_| slot.role != Role::Excluded));
        let [records, extracted_at, alterations] = self.annex.columns_mut().map(|column| finish(column.as_mut()?));
        Ok(Settled::Batch(Batch {
            schema: self.schema.clone(),
            rows,
            columns: columns.collect(),
            rescued: finish(&mut self.rescued),
            rescued_values: self.rescued_values,
            deleted: std::mem::take(&mut self.deleted),
            changes: if self.changes.is_empty() { Changes::Unknown } else { Changes::PerRow(self.changes.clone()) },
            unchanged: std::mem::take(&mut self.unchanged),
            rejects: std::mem::take(&mut self.rejects),
            annex: Box::new(Annex {
                records,
                extracted_at,
                alterations,
                absences: std::mem::take(&mut self.annex.absences),
            }),
        }))
    }

    /// Brings a slot up to the current row. `None` if the field is excluded, or the record has given it before.
    #[inline(always)]
    fn open_cell(&mut self, index: usize) -> Option<&mut Slot> {
        let slot = &mut self.slots[index];
        if slot.role == Role::Excluded {
            slot.evidence = Evidence::SEEN;
            return None;
        }
        if slot.column.rows != self.rows {
            if slot.column.rows > self.rows {
                return None;
            }
            slot.column.pad(self.rows);
        }
        slot.row_start = slot.column.data.len();
        Some(slot)
    }
}
