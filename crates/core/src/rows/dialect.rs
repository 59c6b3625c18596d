//! JSON that is not simply a member per column: flattened objects, arrays of one without their brackets, and values
//! that a source converts on their way in. All of it is off the plain decoder's path.

use std::sync::Arc;

use super::from_json::{write_array, write_value};
use super::{FieldId, Rows};
use crate::json::{Invalid, Scanner, unescape, write_quoted};
use crate::{Objects, Role, Scalar};

/// Objects below this depth stay JSON text.
const FLATTEN_DEPTH: usize = 16;

/// Rewrites one JSON value other than `null`, such as a date in a source's own format, as the JSON that its column
/// takes. `__rescued` gets the original. A field that has one is never flattened.
#[derive(Clone)]
pub struct Converter {
    pub converts: Converts,
    /// Gives false to leave the value as it is.
    pub rewrite: Arc<Rewrite>,
}

type Rewrite = dyn Fn(&[u8], &mut Vec<u8>) -> bool + Send + Sync;

impl Converter {
    /// Makes a text column take a string as JSON spells it, like any other value.
    pub(super) fn keeping_quotes() -> Self {
        let rewrite =
            |value: &[u8], out: &mut Vec<u8>| value.starts_with(b"\"").then(|| write_quoted(value, out)).is_some();
        Self { converts: Converts::Always, rewrite: Arc::new(rewrite) }
    }
}

/// Which values a [`Converter`] must see.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Converts {
    /// Those that do not fit as they are, which costs the others nothing.
    Misfits,
    /// All but those of a text column, since one that fits may mean something else.
    UnlessText,
    Always,
}

impl Rows {
    /// Passes this field's JSON values through `converter`, from the next [`begin`](Self::begin) on. A member of a
    /// flattened object is named with dots.
    pub fn convert(&mut self, field: &str, converter: Converter) {
        self.converters.insert(field.to_owned(), converter);
        self.schema = Arc::default();
    }

    /// As the plain decoder's step for one value.
    pub(super) fn push_dialect_cell(
        &mut self,
        index: usize,
        scanner: &mut Scanner<'_>,
        depth: usize,
    ) -> Result<(), Invalid> {
        let first = scanner.peek();
        let slot = &self.slots[index];
        let flattens = self.rules.objects == Objects::Flatten
            && self.schema.fields.get(index).is_none_or(|field| field.role != Role::Excluded)
            && !slot.chosen
            && slot.converter.is_none();
        if first == Some(b'{') && flattens && depth < FLATTEN_DEPTH && scanner.clone().open_object()? {
            return self.push_flattened(FieldId(index), scanner, depth + 1);
        }
        if matches!(first, Some(b'{' | b'[')) && self.may_hide_excluded(index, scanner)? {
            let name = &self.slots[index].name;
            self.row.refusal = Some(format!("a member of `{name}` is excluded, but this value cannot be flattened"));
            return scanner.value().map(drop);
        }
        let is_plain = match first {
            Some(b'[') if self.rules.implicit_arrays => slot.column.data_type.array && slot.converter.is_none(),
            _ => !slot.needs_dialect,
        };
        if is_plain || self.open_cell(index).is_none() {
            return self.push_plain_cell(index, scanner);
        }
        self.fill_dialect_cell(index, scanner.value()?);
        Ok(())
    }

    /// Whether a value that stays whole, such as an array of objects, could carry an excluded member in.
    fn may_hide_excluded(&self, index: usize, scanner: &Scanner<'_>) -> Result<bool, Invalid> {
        let slot = &self.slots[index];
        let is_member = |name: &String| name.strip_prefix(&slot.name).is_some_and(|rest| rest.starts_with('.'));
        Ok(slot.role != Role::Excluded
            && self.excluded_members.iter().any(is_member)
            && scanner.clone().value()?.contains(&b':'))
    }

    /// Fills an opened cell from valid JSON.
    pub(super) fn fill_dialect_cell(&mut self, index: usize, original: &[u8]) {
        let mut converted = std::mem::take(&mut self.converted);
        converted.clear();
        let converter = self.slots[index].converter.as_ref().filter(|_| original != b"null");
        let is_converted = converter.is_some_and(|converter| (converter.rewrite)(original, &mut converted));
        let value = if is_converted { &converted } else { original };
        if value == b"null" {
            self.null_cell(index, !self.rules.implicit_arrays);
        } else if self.write_dialect_value(index, value) == Ok(true) {
            self.slots[index].column.rows = self.rows + 1;
        } else {
            self.json_misfit(index, value, original);
        }
        self.converted = converted;
    }

    fn push_flattened(&mut self, parent: FieldId, scanner: &mut Scanner<'_>, depth: usize) -> Result<(), Invalid> {
        let mut name = format!("{}.", self.slots[parent.0].name).into_bytes();
        let prefix = name.len();
        let mut more = scanner.open_object()?;
        while more {
            name.truncate(prefix);
            let is_text = unescape(scanner.key()?.0, &mut name);
            let field = self.field(
                str::from_utf8(&name).ok().filter(|_| is_text).ok_or(Invalid::Expected("a field name in Unicode"))?,
            );
            self.push_dialect_cell(field.0, scanner, depth)?;
            more = scanner.more(b'}')?;
        }
        Ok(())
    }

    fn write_dialect_value(&mut self, index: usize, value: &[u8]) -> Result<bool, Invalid> {
        let (slot, scratch, mut scanner) = (&mut self.slots[index], &mut self.scratch, Scanner::new(value));
        let implicit = self.rules.implicit_arrays;
        match (slot.column.data_type.array, scanner.peek()) {
            (true, first) if first == Some(b'[') || !implicit => write_array(slot, &mut scanner, scratch),
            (true, _) => {
                let fits = write_value(slot, &mut scanner, scratch)?;
                slot.column.offsets.push(slot.column.elements() + 1);
                Ok(fits)
            }
            (false, _) if self.rules.palette.is_some() && slot.scalar() == Scalar::String => {
                write_value(slot, &mut scanner, scratch)
            }
            // In a table that cannot widen, brackets around one value or none are only a spelling.
            (false, Some(b'[')) if implicit => {
                scanner.advance(1);
                if slot.widens || scanner.peek() == Some(b'[') {
                    return Ok(false);
                } else if !matches!(scanner.peek(), Some(b']' | b'n')) {
                    return Ok(write_value(slot, &mut scanner, scratch)? && scanner.eat(b']'));
                }
                slot.column.pad(self.rows + 1);
                Ok(slot.column.data_type.nullable
                    && (scanner.eat(b']') || (scanner.word().is_ok() && scanner.eat(b']'))))
            }
            (false, _) => write_value(slot, &mut scanner, scratch),
        }
    }
}
