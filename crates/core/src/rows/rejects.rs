//! Records that cannot be rows, kept whole but for excluded fields.

use super::Rows;
use crate::json::{Invalid, Scanner, unescape, write_quoted};
use crate::{Reject, Role};

/// A record as the source had it.
#[derive(Clone, Copy)]
pub enum Record<'a> {
    /// JSON, valid or not.
    Json(&'a [u8]),
    /// Text in another format.
    Text(&'a [u8]),
    /// Text that may hold a field which another table excludes.
    Withheld,
    /// As `Text`, with a way to list its fields and their values in case some must be left out.
    Cells(&'a [u8], &'a dyn Fn() -> Vec<(String, String)>),
    /// A record that has no text of its own: a way to list its fields and their values.
    Fields(&'a dyn Fn() -> Vec<(String, String)>),
}

impl Rows {
    /// Takes back what the current record has pushed, and keeps it as a reject.
    pub fn reject(&mut self, reason: impl Into<String>, position: String, record: Record<'_>) {
        self.abandon_row();
        let mut reason = reason.into();
        let record = self.without_excluded(record).unwrap_or_else(|| {
            reason.push_str("; the record is withheld because it may hold an excluded column");
            Vec::new()
        });
        self.rejects.push(Reject { reason, position, record });
    }

    /// `None` if fields are excluded and cannot be told apart in this record.
    pub(super) fn without_excluded(&self, record: Record<'_>) -> Option<Vec<u8>> {
        let mut members = Vec::new();
        match record {
            Record::Json(text) | Record::Text(text) | Record::Cells(text, _) if !self.excludes => {
                return Some(text.to_vec());
            }
            Record::Text(_) | Record::Withheld => return None,
            Record::Json(_) if !self.excluded_members.is_empty() => return None,
            Record::Json(text) => self.copy_kept_members(text, &mut members).ok()?,
            Record::Cells(_, cells) | Record::Fields(cells) => {
                for (name, value) in cells().iter().filter(|(name, _)| !self.is_excluded(name.as_bytes())) {
                    members.push(b',');
                    write_quoted(name.as_bytes(), &mut members);
                    members.push(b':');
                    write_quoted(value.as_bytes(), &mut members);
                }
            }
        }
        Some([b"{", members.get(1..).unwrap_or_default(), b"}"].concat())
    }

    /// Writes each member after a comma.
    fn copy_kept_members(&self, text: &[u8], out: &mut Vec<u8>) -> Result<(), Invalid> {
        let mut scanner = Scanner::new(text);
        let mut more = scanner.open_object()?;
        while more {
            scanner.peek();
            let start = scanner.position();
            let mut name = Vec::new();
            unescape(scanner.key()?.0, &mut name);
            scanner.value()?;
            if !self.is_excluded(&name) {
                out.push(b',');
                out.extend_from_slice(scanner.since(start));
            }
            more = scanner.more(b'}')?;
        }
        scanner.peek().map_or(Ok(()), |_| Err(Invalid::Expected("the end of the record")))
    }

    fn is_excluded(&self, name: &[u8]) -> bool {
        self.by_name
            .get(name)
            .and_then(|index| self.schema.fields.get(*index))
            .is_some_and(|field| field.role == Role::Excluded)
    }
}
