//! Cells that are missing or do not fit: each widens its column, is rescued, or has its record rejected.

use super::{FieldId, Rows};
use crate::json::{Scanner, write_quoted};
use crate::value::Moment;
use crate::{Evidence, Role};

impl Rows {
    #[cold]
    pub(super) fn push_unwanted_cell(&mut self, index: usize, original: &[u8]) {
        if self.slots[index].role != Role::Excluded {
            self.rescue(index, |json| write_quoted(original, json));
        }
    }

    pub(super) fn push_unfitting_cell(&mut self, index: usize, original: &[u8], plain: &[u8]) {
        let slot = &self.slots[index];
        if original.is_empty() && slot.column.data_type.is_known() {
            return self.null_cell(index, false);
        }
        if slot.column.data_type.array && is_json_array(original) {
            self.push_plain_cell(index, &mut Scanner::new(original)).expect("the array was checked");
            return;
        }
        let evidence = if plain.is_empty() { Evidence::BLANK } else { Evidence::of_cell(plain, slot.time_range) };
        self.misfit(index, Some(evidence.and(Evidence::SCALAR)), |json| write_quoted(original, json));
    }

    /// `written` tells JSON's `null` from an empty cell or an absent field, which an array takes as empty.
    #[inline]
    pub(super) fn null_cell(&mut self, index: usize, written: bool) {
        let slot = &mut self.slots[index];
        if slot.role == Role::Expiry {
            // Whether the record is a delete may be known only at its end.
            return;
        }
        let data_type = slot.column.data_type;
        slot.column.pad(self.rows + 1);
        if slot.role == Role::Required {
            self.row.refusal = Some(format!("no value for `{}`", slot.name));
        } else if !data_type.is_known() && !slot.evidence.is_seen() {
            self.row.wishes.push((index, Evidence::SEEN));
        }
        if data_type.array {
            if written {
                self.rescue(index, |json| json.extend_from_slice(b"null"));
            }
        } else if !data_type.nullable || slot.role == Role::ServerDefaulted {
            self.misfit(index, Some(Evidence::NULL), |json| json.extend_from_slice(b"null"));
        }
    }

    #[cold]
    pub(super) fn fill_absent(&mut self, index: usize) {
        if self.slots[index].has_computed_default {
            return self.annex.absences.push((self.rows, index));
        }
        if let Some(default) = self.slots[index].default.clone() {
            return self.push_plain_cell(index, &mut Scanner::new(default.as_bytes())).unwrap_or_default();
        }
        // A delete may carry nothing but its key.
        let slot = &mut self.slots[index];
        let matters = slot.role == Role::Required || !self.row.deleted;
        if matters && slot.absent_rows == slot.column.rows {
            slot.absent_rows = self.rows + 1;
        }
        if matters && self.open_cell(index).is_some() {
            self.null_cell(index, false);
        }
    }

    pub(super) fn require_expiry(&mut self, index: usize) {
        /// The year 2070, which leaves a TTL's interval room below the end of `DateTime`.
        const DISTANT: Moment = Moment { seconds: 36_525 * 86_400, nanos: 0, has_time: false };
        let slot = &mut self.slots[index];
        let is_given = slot.column.rows > self.rows;
        let is_stand_in =
            self.row.deleted && is_given && slot.column.data[slot.row_start..].iter().all(|byte| *byte == 0);
        if is_stand_in && slot.scalar().is_time() {
            slot.column.truncate(self.rows, slot.row_start);
        } else if is_given {
            return;
        }
        if !(self.row.deleted && self.push_moment(FieldId(index), DISTANT)) {
            self.row.refusal = Some(format!("no value for `{}`", self.slots[index].name));
        }
    }

    /// The opened cell's value does not fit. `evidence` is `None` if no type would take it.
    pub(super) fn misfit(&mut self, index: usize, evidence: Option<Evidence>, original: impl FnOnce(&mut Vec<u8>)) {
        let slot = &mut self.slots[index];
        slot.column.truncate(self.rows, slot.row_start);
        slot.column.pad(self.rows + 1);
        match evidence {
            // A log's delete needs only its key, and may have stand-ins for the rest.
            _ if self.row.deleted && self.changes.len() > self.rows && slot.role != Role::Required => {}
            Some(evidence) if slot.widens => self.row.wishes.push((index, evidence)),
            _ if matches!(slot.role, Role::Required | Role::Expiry) => self.refuse_value(index),
            _ => {
                self.row.wishes.push((index, Evidence::SEEN));
                self.rescue(index, original);
            }
        }
    }

    pub(super) fn rescue(&mut self, index: usize, original: impl FnOnce(&mut Vec<u8>)) {
        if self.rules.rejects_misfits {
            return self.refuse_value(index);
        }
        let json = &mut self.row.rescued;
        json.push(if json.is_empty() { b'{' } else { b',' });
        json.extend_from_slice(&self.slots[index].json_key);
        original(json);
        self.row.rescued_values += 1;
    }

    fn refuse_value(&mut self, index: usize) {
        let name = &self.slots[index].name;
        self.row.refusal.get_or_insert_with(|| format!("the value of `{name}` does not fit its column"));
    }

    pub(super) fn row_rescues(&self, json_key: &[u8]) -> bool {
        memchr::memmem::find(&self.row.rescued, json_key).is_some()
    }

    pub(super) fn end_notable_row(&mut self) {
        for (index, evidence) in self.row.wishes.drain(..) {
            let slot = &mut self.slots[index];
            slot.evidence = slot.evidence.and(evidence).and(Evidence::SEEN);
            slot.misfit |= evidence != Evidence::SEEN;
        }
        if !self.row.rescued.is_empty() {
            self.row.rescued.push(b'}');
            self.rescued.pad(self.rows);
            self.rescued.push(&self.row.rescued);
            self.rescued_values += std::mem::take(&mut self.row.rescued_values);
            self.row.rescued.clear();
        }
        if std::mem::take(&mut self.row.deleted) {
            self.deleted.push(self.rows);
        }
        self.rows += 1;
    }
}

fn is_json_array(text: &[u8]) -> bool {
    let mut scanner = Scanner::new(text);
    scanner.peek() == Some(b'[') && scanner.value().is_ok() && scanner.peek().is_none()
}
