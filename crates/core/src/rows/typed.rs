//! Values and changes from a source that has types of its own.

use super::{FieldId, Rows};
use crate::json::write_quoted;
use crate::value::Moment;
use crate::{Change, DataType, Operation, Role, Scalar};

impl Rows {
    /// Pushes a value that is already laid out as `scalar` (for text, just its bytes) and is known to be in its range.
    /// False, with nothing pushed, if the column has another type: then push the value's text as a cell.
    #[inline(always)]
    pub fn push_exact(&mut self, field: FieldId, scalar: Scalar, value: &[u8]) -> bool {
        let data_type = self.data_type(field);
        let slot = &mut self.slots[field.0];
        let fits = data_type.scalar == scalar && !data_type.array && slot.domain.is_none();
        if slot.witness.wanted > 0 && fits && slot.asks_for_text(Some(value)) {
            return false;
        }
        if fits && let Some(slot) = self.open_cell(field.0) {
            slot.note_unread_values();
            if scalar == Scalar::String {
                crate::write_varint(&mut slot.column.data, value.len());
            }
            slot.column.data.extend_from_slice(value);
            slot.column.mark_present();
            slot.column.rows += 1;
        }
        fits
    }

    /// As [`Self::push_exact`], for an array: `data` and `nulls` are its elements as a [`Column`](crate::Column) has them.
    #[inline]
    pub fn push_exact_array(&mut self, field: FieldId, scalar: Scalar, data: &[u8], nulls: &[u8]) -> bool {
        let fits = self.data_type(field) == DataType::array_of(scalar) && self.slots[field.0].domain.is_none();
        if fits && let Some(slot) = self.open_cell(field.0) {
            slot.note_unread_values();
            slot.column.data.extend_from_slice(data);
            slot.column.nulls.extend_from_slice(nulls);
            slot.column.offsets.push(slot.column.nulls.len() as u64);
            slot.column.rows += 1;
        }
        fits
    }

    /// As [`Self::push_exact`], for any type of date or time that holds this instant.
    #[inline(always)]
    pub fn push_moment(&mut self, field: FieldId, moment: Moment) -> bool {
        let Some(slot) = self.open_cell(field.0) else { return true };
        if slot.witness.wanted > 0 {
            let ticks = moment.ticks(slot.scalar(), slot.time_range).map(i64::to_le_bytes);
            if slot.asks_for_text(ticks.as_ref().map(|ticks| &ticks[..])) {
                return false;
            }
        }
        let is_local = slot.zone.is_some() && (slot.is_zoneless || !moment.has_time);
        let fits =
            !slot.column.data_type.array && if is_local { slot.write_local(moment) } else { slot.write_moment(moment) };
        if fits {
            slot.column.mark_present();
            slot.column.rows += 1;
        }
        fits
    }

    /// Rescues a value that is not worth turning its whole column into text, such as a date's `infinity`.
    pub fn push_unfit(&mut self, field: FieldId, text: &[u8]) {
        if self.open_cell(field.0).is_some() {
            self.misfit(field.0, None, |json| write_quoted(text, json));
        }
    }

    /// For a column that the source's table does not have: null, or else the type's default with nothing rescued.
    pub fn push_default(&mut self, field: FieldId) {
        let row = self.rows;
        if let Some(slot) = self.open_cell(field.0).filter(|slot| !matches!(slot.role, Role::Required | Role::Expiry)) {
            slot.column.pad(row + 1);
        }
    }

    /// Says which change the current record is. If one record of a batch has this, all must.
    #[inline]
    pub fn describe_change(&mut self, change: Change) {
        self.changes.truncate(self.rows);
        self.changes.push(change);
        self.row.deleted = change.operation == Operation::Delete;
    }

    /// Leaves a cell for the pipeline to fill; see [`Unchanged`](crate::Unchanged). A key's cells cannot be left,
    /// and a field that is not in the schema has no earlier value.
    pub fn push_unchanged(&mut self, field: FieldId, key_moved: bool) {
        let (row, is_column) = (self.rows, field.0 < self.schema.fields.len());
        if let Some(slot) = self.open_cell(field.0).filter(|slot| is_column && slot.role != Role::Required) {
            slot.column.pad(row + 1);
            let key_moved = key_moved && self.deleted.last().is_some_and(|deleted| deleted + 1 == row);
            self.unchanged.push(crate::Unchanged { row, field: field.0, key_moved });
        }
    }
}
