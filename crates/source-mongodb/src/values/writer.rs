//! A document into the fields of a shape.
//!
//! A value that its column is certain to take goes straight in. Any other goes by way of its JSON, so that types are
//! inferred and widened, and values rescued, exactly as for a JSON file.

use std::ops::RangeInclusive;

use chferry_core::json::Scanner;
use chferry_core::value::{Moment, Number};
use chferry_core::{DataType, FieldId, Record, Role, Rows, Scalar};
use chferry_database::text::write_hex;

use super::{Element, Elements, json, kind};
use crate::fault::{Fault, Outcome};

/// What a Decimal128 starts as. As a number of JSON, an amount of money would become a float.
const DECIMAL: DataType = DataType::nullable(Scalar::Decimal { precision: 38, scale: 9 });

/// It holds for one batch.
pub(crate) struct Writer {
    /// The fields of the last document, in its order: the best guess for the next.
    guesses: Vec<Guess>,
    /// As [`Layout`](crate::catalog::Layout) has it.
    has_text_ids: Option<bool>,
    /// A member of an object is excluded, so no rejected document can be shown.
    withholds: bool,
    json: Vec<u8>,
    text: Vec<u8>,
}

struct Guess {
    name: Vec<u8>,
    field: FieldId,
    /// The column has taken note of integers that are as large, in case it must widen later.
    noted: RangeInclusive<i64>,
    is_declared: bool,
}

impl Writer {
    pub fn new(rows: &Rows, has_text_ids: Option<bool>) -> Self {
        let withholds =
            rows.shape().fields().iter().any(|field| field.role == Role::Excluded && field.name.contains('.'));
        Self { guesses: Vec::new(), has_text_ids, withholds, json: Vec::new(), text: Vec::new() }
    }

    pub fn write(&mut self, rows: &mut Rows, document: &[u8], label: &str) -> Outcome<()> {
        for (index, element) in Elements::of(document).enumerate() {
            let element = element.ok_or_else(Fault::malformed)?;
            if self.guesses.get(index).is_none_or(|guess| guess.name != element.name) {
                self.guess_again(rows, index, element.name);
            }
            let pushed = if element.name == b"_id" {
                self.push_id(rows, index, element)
            } else {
                self.push(rows, index, element)
            };
            pushed.ok_or_else(Fault::malformed)?;
        }
        let fields = || Elements::of(document).flatten().map(shown).collect();
        rows.end_row(|| label.to_owned(), if self.withholds { Record::Withheld } else { Record::Fields(&fields) });
        Ok(())
    }

    /// Moves the field's guess to this index, or makes one there.
    fn guess_again(&mut self, rows: &mut Rows, index: usize, name: &[u8]) {
        let later = self.guesses[index..].iter().take(16).position(|guess| guess.name == name);
        if let Some(later) = later {
            return self.guesses[index..=index + later].rotate_right(1);
        }
        let guess = Guess {
            name: name.into(),
            field: rows.field(&String::from_utf8_lossy(name)),
            noted: 0..=0,
            is_declared: false,
        };
        // The one that it displaces is kept, within bounds, since documents often leave out a field.
        self.guesses.truncate(index + 16);
        self.guesses.insert(index, guess);
    }

    /// Two ids that MongoDB tells apart by their type must not become one key.
    fn push_id(&mut self, rows: &mut Rows, index: usize, id: Element<'_>) -> Option<()> {
        let opening: &[u8] = match (self.has_text_ids, id.kind == kind::STRING) {
            (Some(true), false) => br#"{"$id":"#,
            (Some(false), true) if may_pass_for_another_type(id.text()) => b"",
            _ => return self.push(rows, index, id),
        };
        self.text.clear();
        self.text.extend(opening);
        json::write(id, 0, &mut self.text)?;
        self.text.extend((!opening.is_empty()).then_some(b'}'));
        push_text(rows, self.guesses[index].field, &self.text, &mut self.json)
    }

    #[inline(always)]
    fn push(&mut self, rows: &mut Rows, index: usize, element: Element<'_>) -> Option<()> {
        let guess = &mut self.guesses[index];
        let (field, data_type) = (guess.field, rows.data_type(guess.field));
        let is_pushed = match element.kind {
            kind::STRING => return push_text(rows, field, element.text(), &mut self.json),
            kind::OBJECT_ID => {
                self.text.clear();
                write_hex(element.value, &mut self.text);
                return push_text(rows, field, &self.text, &mut self.json);
            }
            kind::INT32 | kind::INT64 => {
                let (number, noted) = (element.number(), guess.noted.clone());
                // Only the sign and the number of digits count.
                let most =
                    || 10i64.checked_pow(number.unsigned_abs().max(1).ilog10() + 1).map_or(i64::MAX, |above| above - 1);
                if !noted.contains(&number) {
                    guess.noted = if number < 0 { -most()..=*noted.end() } else { *noted.start()..=most() };
                }
                noted.contains(&number) && rows.push_exact(field, Scalar::INT64, &number.to_le_bytes())
            }
            kind::BOOL => rows.push_exact(field, Scalar::Bool, &[u8::from(element.value != [0])]),
            kind::NULL if !data_type.array => {
                rows.push_null(field);
                true
            }
            kind::DATE if data_type.scalar.is_time() => {
                let (seconds, millis) = (element.number().div_euclid(1000), element.number().rem_euclid(1000));
                rows.push_moment(field, Moment { seconds, nanos: millis as u32 * 1_000_000, has_time: true })
            }
            kind::BINARY if let Some(uuid) = json::uuid(element) => {
                rows.push_exact(field, Scalar::Uuid, &u128::from_be_bytes(*uuid).rotate_left(64).to_le_bytes())
            }
            // Either way the schema changes, so the batch is written again. A new field first takes its place in order.
            kind::DECIMAL if !data_type.is_known() && !data_type.array => {
                let name = String::from_utf8_lossy(element.name);
                if !std::mem::replace(&mut guess.is_declared, true)
                    && rows.shape().fields().iter().any(|field| field.name == name)
                {
                    rows.shape().declare(&name, DECIMAL).ok()?;
                }
                rows.push_null(field);
                true
            }
            _ => false,
        };
        if is_pushed { Some(()) } else { self.push_as_json(rows, field, element) }
    }

    fn push_as_json(&mut self, rows: &mut Rows, field: FieldId, element: Element<'_>) -> Option<()> {
        self.text.clear();
        match f64::from_bits(element.number() as u64) {
            number if element.kind == kind::DOUBLE && !number.is_finite() => {
                self.text.extend(json::non_finite(number).bytes())
            }
            _ => json::write(element, 0, &mut self.text)?,
        }
        match (self.text.first(), element.kind) {
            // Such a date is not worth turning its whole column into text.
            (Some(b'{'), kind::DATE) if rows.data_type(field).scalar.is_time() => rows.push_unfit(field, &self.text),
            // Extended JSON is one value, not an object to flatten.
            (Some(b'{'), other) if other != kind::DOCUMENT => push_text(rows, field, &self.text, &mut self.json)?,
            _ => rows.push_json(field, &mut Scanner::new(&self.text)).ok()?,
        }
        Some(())
    }
}

#[inline(always)]
fn push_text(rows: &mut Rows, field: FieldId, text: &[u8], json: &mut Vec<u8>) -> Option<()> {
    if rows.push_exact(field, Scalar::String, text) {
        return Some(());
    }
    json.clear();
    json::write_text(text, json);
    rows.push_json(field, &mut Scanner::new(json)).ok()
}

/// Whether a number, an ObjectId, a date, a UUID or some JSON could be spelled like this.
fn may_pass_for_another_type(text: &[u8]) -> bool {
    let is_id = matches!(text.len(), 24 | 36) && text.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
    let is_word = matches!(text, b"true" | b"false" | b"NaN" | b"Infinity" | b"-Infinity" | [b'{' | b'"', ..]);
    is_id || is_word || Number::parse(text).is_some() || Moment::parse(text).is_some()
}

/// For a rejected document.
fn shown(element: Element<'_>) -> (String, String) {
    let mut text = Vec::new();
    json::write(element, 0, &mut text);
    (String::from_utf8_lossy(element.name).into(), String::from_utf8_lossy(&text).into())
}
