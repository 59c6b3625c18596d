//! What is kept of a row besides its values, for the tables that have a place for it.

use super::{Record, Rows};
use crate::Column;

impl Rows {
    /// Whether [`Self::note_origin`] is of any use.
    #[inline]
    pub fn keeps_origins(&self) -> bool {
        self.rules.palette.is_some()
    }

    /// Says, of the row that was ended last, when the source read it and what the source itself altered in it.
    #[inline]
    pub fn note_origin(&mut self, extracted_at_ms: Option<i64>, alterations: Option<&[u8]>) {
        let row = self.rows - 1;
        if let Some(time) = extracted_at_ms {
            push_at(self.annex.extracted_at_mut(), row, &time.to_le_bytes());
        }
        if let Some(alterations) = alterations {
            push_at(self.annex.alterations_mut(), row, alterations);
        }
    }

    /// Keeps the record of the row that was ended last, as a JSON object without its excluded fields.
    pub(super) fn keep_record(&mut self, record: Record<'_>) {
        let row = self.rows - 1;
        let kept = match record {
            Record::Json(text) if !self.excludes => return push_at(self.annex.records_mut(), row, text),
            Record::Cells(_, cells) => self.without_excluded(Record::Fields(cells)),
            record => self.without_excluded(record),
        };
        push_at(self.annex.records_mut(), row, kept.as_deref().unwrap_or(b"{}"));
    }
}

#[inline]
fn push_at(column: &mut Column, row: usize, value: &[u8]) {
    if column.rows != row {
        column.pad(row);
    }
    column.push(value);
}
