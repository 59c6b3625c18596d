//! The JSON-to-columns decoder: one pass, no tree, no allocation per value.

use super::slot::Slot;
use super::{FieldId, Record, Rows};
use crate::json::{Invalid, Scanner, unescape};
use crate::value::TimeRange;
use crate::{Evidence, Objects, Result, Role, Scalar, limits};

impl Rows {
    /// Takes one whole record, which must be valid UTF-8: it becomes a row or a reject. Only a passed limit fails.
    #[inline]
    pub fn push_json_record(&mut self, record: &[u8], position: impl FnOnce() -> String) -> Result<()> {
        let mut scanner = Scanner::new(record);
        let pushed = self.push_object(&mut scanner);
        match pushed.and_then(|()| scanner.peek().map_or(Ok(()), |_| Err(Invalid::Expected("the end of the record")))) {
            Ok(()) => self.end_row(position, Record::Json(record)),
            Err(Invalid::TooDeep) => return Err(limits::record_too_deep(&position())),
            Err(invalid) => {
                self.reject(format!("{invalid} at byte {}", scanner.position() + 1), position(), Record::Json(record));
            }
        }
        Ok(())
    }

    /// Pushes the members of the object at the scanner's position into the current record, and passes the object.
    /// The caller then ends the row or, after an error, rejects or abandons it.
    pub fn push_object(&mut self, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        // A local copy stays in registers.
        let mut local = scanner.clone();
        let pushed = self.push_members(&mut local);
        *scanner = local;
        pushed
    }

    /// Pushes the value at the scanner's position as one field of the current record, and passes it.
    pub fn push_json(&mut self, field: FieldId, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        self.push_json_cell(field.0, scanner)
    }

    #[inline(always)]
    fn push_members(&mut self, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        let mut more = scanner.open_object()?;
        let mut previous = None;
        let mut guess = self.first_slot;
        while more {
            // Records mostly repeat their order of keys, so a comparison usually replaces the scan and the look-up.
            scanner.peek();
            let index = match self.slots.get(guess) {
                Some(slot) if starts_with(scanner.rest(), &slot.json_key) => {
                    scanner.advance(slot.json_key.len());
                    guess
                }
                _ => {
                    let (key, escaped) = scanner.key()?;
                    self.look_up(key, escaped, previous)?
                }
            };
            self.push_json_cell(index, scanner)?;
            (previous, guess) = (Some(index), self.slots[index].successor);
            more = scanner.more(b'}')?;
        }
        Ok(())
    }

    fn look_up(&mut self, key: &[u8], escaped: bool, previous: Option<usize>) -> Result<usize, Invalid> {
        const NOT_TEXT: Invalid = Invalid::Expected("a field name in Unicode");
        let index = match self.by_name.get(key) {
            Some(index) if !escaped => *index,
            _ => {
                let mut name = std::mem::take(&mut self.scratch);
                name.clear();
                let field =
                    unescape(key, &mut name).then(|| str::from_utf8(&name).ok()).flatten().map(|name| self.field(name));
                self.scratch = name;
                field.ok_or(NOT_TEXT)?.0
            }
        };
        *previous.map_or(&mut self.first_slot, |previous| &mut self.slots[previous].successor) = index;
        Ok(index)
    }

    #[inline(always)]
    fn push_json_cell(&mut self, index: usize, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        if self.is_plain || !(self.slots[index].needs_dialect || matches!(scanner.peek(), Some(b'{' | b'['))) {
            return self.push_plain_cell(index, scanner);
        }
        // A copy, so that the plain path's scanner can stay in registers.
        let mut copy = scanner.clone();
        let pushed = self.push_dialect_cell(index, &mut copy, 0);
        *scanner = copy;
        pushed
    }

    #[inline(always)]
    pub(super) fn push_plain_cell(&mut self, index: usize, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        if self.open_cell(index).is_none() {
            let value = scanner.value()?;
            if self.slots[index].role != Role::Excluded {
                // The record repeats the key.
                self.rescue(index, |json| json.extend_from_slice(value));
            }
            return Ok(());
        }
        let first = scanner.peek();
        let start = scanner.position();
        let slot = &mut self.slots[index];
        let fits = if first == Some(b'n') {
            scanner.word()?;
            self.null_cell(index, true);
            return Ok(());
        } else if slot.column.data_type.array {
            write_array(slot, scanner, &mut self.scratch)?
        } else {
            write_value(slot, scanner, &mut self.scratch)?
        };
        if fits {
            slot.column.rows += 1;
        } else {
            self.plain_misfit(index, scanner.since(start));
        }
        Ok(())
    }

    #[cold]
    fn plain_misfit(&mut self, index: usize, value: &[u8]) {
        let slot = &mut self.slots[index];
        if slot.converter.is_none() {
            return self.json_misfit(index, value, value);
        }
        slot.column.truncate(self.rows, slot.row_start);
        self.fill_dialect_cell(index, value);
    }

    #[cold]
    pub(super) fn json_misfit(&mut self, index: usize, value: &[u8], original: &[u8]) {
        let slot = &self.slots[index];
        let evidence = match value.first() {
            _ if !slot.widens => None,
            // One object that the type refuses is no reason to give the type up.
            Some(b'{') if slot.scalar() == Scalar::Json => None,
            Some(b'{') if self.rules.objects == Objects::Json => Some(Evidence::OBJECT.and(Evidence::SCALAR)),
            _ => evidence_of_cell(value, slot.time_range, &mut self.scratch),
        };
        self.misfit(index, evidence, |json| json.extend_from_slice(original));
    }
}

/// Passes one value other than `null`, and adds it to the column if it fits.
#[inline(always)]
pub(super) fn write_value(slot: &mut Slot, scanner: &mut Scanner<'_>, scratch: &mut Vec<u8>) -> Result<bool, Invalid> {
    let fits = match scanner.peek() {
        Some(b'"') => match scanner.string()? {
            (text, false) => slot.write_text(text),
            (escaped, true) => {
                scratch.clear();
                unescape(escaped, scratch) && slot.write_text(scratch)
            }
        },
        Some(b'{' | b'[') => {
            let text = scanner.compact_value(scratch)?;
            slot.write_text(text)
        }
        _ => match scanner.number() {
            Some(number) => {
                let fits = slot.write_number(&number);
                slot.witnessed(number.text(), fits)
            }
            None => slot.write_word(scanner.word()?),
        },
    };
    if fits {
        slot.column.mark_present();
    }
    Ok(fits)
}

/// As [`write_value`]. Elements that were added before one that does not fit are left for the caller to take back.
pub(super) fn write_array(slot: &mut Slot, scanner: &mut Scanner<'_>, scratch: &mut Vec<u8>) -> Result<bool, Invalid> {
    if !scanner.eat(b'[') {
        return scanner.value().map(|_| false);
    }
    // Counting the row at once lets an error below take its elements back like any other cell.
    slot.column.rows += 1;
    let mut elements = slot.column.elements();
    let mut fits = true;
    let mut more = !scanner.eat(b']');
    while more {
        if scanner.peek() == Some(b'n') {
            scanner.word()?;
            slot.column.push_blank_values(1);
            fits &= slot.column.data_type.nullable && slot.column.data_type.is_known();
        } else {
            fits &= write_value(slot, scanner, scratch)?;
        }
        elements += 1;
        more = scanner.more(b']')?;
    }
    slot.column.rows -= 1;
    slot.column.offsets.push(elements);
    Ok(fits)
}

/// What a valid JSON value needs of its column; `None` if no type takes it.
fn evidence_of_cell(value: &[u8], range: TimeRange, scratch: &mut Vec<u8>) -> Option<Evidence> {
    let mut scanner = Scanner::new(value);
    if !scanner.eat(b'[') {
        return Some(evidence_of_value(&mut scanner, range, scratch)?.and(Evidence::SCALAR));
    }
    let mut evidence = Evidence::ARRAY;
    let mut more = !scanner.eat(b']');
    while more {
        evidence = evidence.and(evidence_of_value(&mut scanner, range, scratch)?);
        more = scanner.more(b']').ok()?;
    }
    Some(evidence)
}

fn evidence_of_value(scanner: &mut Scanner<'_>, range: TimeRange, scratch: &mut Vec<u8>) -> Option<Evidence> {
    Some(match scanner.peek()? {
        b'"' => {
            scratch.clear();
            unescape(scanner.string().ok()?.0, scratch).then(|| Evidence::of_string(scratch, range))?
        }
        b'{' | b'[' => scanner.value().map(|_| Evidence::TEXT).ok()?,
        _ if let Some(number) = scanner.number() => Evidence::of_number(&number),
        _ => match scanner.word().ok()? {
            // Alone, null elements need some type to keep their count.
            b"null" => Evidence::BLANK.and(Evidence::NULL),
            b"true" | b"false" => Evidence::BOOL,
            _ => Evidence::NON_FINITE,
        },
    })
}

/// Keys are short, so two overlapping words beat a call to `memcmp`.
#[inline(always)]
fn starts_with(text: &[u8], key: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk::<N>() && a.last_chunk::<N>() == b.last_chunk::<N>()
    }
    text.get(..key.len()).is_some_and(|text| match key.len() {
        4..8 => same_ends::<4>(text, key),
        8..=16 => same_ends::<8>(text, key),
        17..=32 => same_ends::<16>(text, key),
        _ => text == key,
    })
}
