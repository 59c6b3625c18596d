//! One value into one column.

use chferry_core::json::{Scanner, write_quoted};
use chferry_core::value::{Moment, Number};
use chferry_core::{FieldId, Rows, Scalar, write_string};

use super::array::{BinaryArray, for_each_in_text};
use super::{Base, Kind, exact, render};
use crate::fault::{Fault, Outcome};

/// Room that is used again from value to value.
#[derive(Default)]
pub(super) struct Pusher {
    text: Vec<u8>,
    element: Vec<u8>,
    elements: Elements,
    json: Vec<u8>,
}

/// An array's elements as a column lays them out.
#[derive(Default)]
struct Elements {
    data: Vec<u8>,
    nulls: Vec<u8>,
}

impl Pusher {
    #[inline(always)]
    pub fn push_binary(&mut self, rows: &mut Rows, field: FieldId, kind: Kind, value: &[u8]) -> Outcome<()> {
        let wanted = rows.data_type(field).scalar;
        let is_pushed = if kind.array {
            self.push_binary_list(rows, field, kind.base, value).is_some()
        } else if let Some(moment) = exact::moment(kind.base, value) {
            rows.push_moment(field, moment)
        } else {
            exact::from_binary(
                kind.base,
                value,
                wanted,
                #[inline(always)]
                |scalar, bytes| rows.push_exact(field, scalar, bytes),
            ) == Some(true)
        };
        if is_pushed { Ok(()) } else { self.push_rendered(rows, field, kind, value) }
    }

    pub fn push_text(&mut self, rows: &mut Rows, field: FieldId, kind: Kind, text: &[u8]) {
        let data_type = rows.data_type(field);
        let push_exact = |scalar, bytes: &[u8]| rows.push_exact(field, scalar, bytes);
        if kind.array && data_type.array {
            let pushed = self.push_text_list(rows, field, kind.base, text);
            if pushed.or_else(|| self.push_list_as_json(rows, field, kind.base, text)).is_none() {
                rows.push_unfit(field, text);
            }
        } else if kind.array {
            if rows.wants_arrays_as_json() && self.push_list_as_json(rows, field, kind.base, text).is_some() {
                return;
            }
            rows.push_cell(field, text, text);
        } else if exact::from_text(kind.base, text, push_exact) != Some(true) {
            match plain_spelling(kind.base, text, data_type.scalar) {
                Some(plain) => rows.push_cell(field, text, plain),
                None => rows.push_unfit(field, text),
            }
        }
    }

    #[inline(always)]
    pub fn push_null(rows: &mut Rows, field: FieldId) {
        if rows.data_type(field).array {
            // An array column holds no null, and only JSON's is told from an empty array.
            rows.push_json(field, &mut Scanner::new(b"null")).expect("null is JSON");
        } else {
            rows.push_null(field);
        }
    }

    #[inline(never)]
    fn push_rendered(&mut self, rows: &mut Rows, field: FieldId, kind: Kind, value: &[u8]) -> Outcome<()> {
        let mut text = std::mem::take(&mut self.text);
        text.clear();
        render::write(kind, value, &mut text).ok_or_else(Fault::malformed)?;
        self.push_text(rows, field, kind, &text);
        self.text = text;
        Ok(())
    }

    fn push_binary_list(&mut self, rows: &mut Rows, field: FieldId, base: Base, value: &[u8]) -> Option<()> {
        let (wanted, elements) = (rows.data_type(field).scalar, self.elements.cleared());
        let mut list = BinaryArray::read(value).filter(BinaryArray::is_list)?;
        for _ in 0..list.dimensions().next().map_or(0, |(length, _)| length) {
            match list.next()? {
                Some(value) => exact::from_binary(base, value, wanted, elements.adder(wanted))??,
                None => elements.add_null(wanted),
            }
        }
        rows.push_exact_array(field, wanted, &elements.data, &elements.nulls).then_some(())
    }

    fn push_text_list(&mut self, rows: &mut Rows, field: FieldId, base: Base, text: &[u8]) -> Option<()> {
        let (wanted, elements) = (rows.data_type(field).scalar, self.elements.cleared());
        for_each_in_text(text, &mut self.element, |element| {
            match element {
                Some(text) => exact::from_text(base, text, elements.adder(wanted))??,
                None => elements.add_null(wanted),
            }
            Some(())
        })?;
        rows.push_exact_array(field, wanted, &elements.data, &elements.nulls).then_some(())
    }

    /// JSON's decoder judges each element, and widens the column or rescues the list.
    fn push_list_as_json(&mut self, rows: &mut Rows, field: FieldId, base: Base, text: &[u8]) -> Option<()> {
        let (wanted, json) = (rows.data_type(field).scalar, &mut self.json);
        let is_bare = (wanted != Scalar::String || rows.wants_arrays_as_json())
            && matches!(
                base,
                Base::Bool | Base::Int2 | Base::Int4 | Base::Int8 | Base::Float4 | Base::Float8 | Base::Numeric
            );
        json.clear();
        json.push(b'[');
        for_each_in_text(text, &mut self.element, |element| {
            json.extend((json.len() > 1).then_some(b','));
            match element {
                Some(text) if is_bare => {
                    json.extend_from_slice(plain_spelling(base, text, wanted).filter(is_bare_json)?)
                }
                Some(text) => plain_spelling(base, text, wanted).map(|_| write_quoted(text, json))?,
                None => json.extend_from_slice(b"null"),
            }
            Some(())
        })?;
        json.push(b']');
        rows.push_json(field, &mut Scanner::new(json)).ok()
    }
}

impl Elements {
    fn cleared(&mut self) -> &mut Self {
        self.data.clear();
        self.nulls.clear();
        self
    }

    /// Adds a value if it is of the `wanted` type.
    fn adder(&mut self, wanted: Scalar) -> impl FnOnce(Scalar, &[u8]) -> Option<()> {
        move |scalar, bytes| {
            match scalar {
                _ if scalar != wanted => return None,
                Scalar::String => write_string(&mut self.data, bytes),
                _ => self.data.extend_from_slice(bytes),
            }
            self.nulls.push(0);
            Some(())
        }
    }

    fn add_null(&mut self, wanted: Scalar) {
        self.data.resize(self.data.len() + wanted.width().unwrap_or(1), 0);
        self.nulls.push(1);
    }
}

fn is_bare_json(text: &&[u8]) -> bool {
    Number::parse(text).is_some() || matches!(*text, b"true" | b"false" | b"NaN" | b"Infinity" | b"-Infinity")
}

/// The value as JSON spells it. `None` for one, such as a date's `infinity`, that would turn its column into text.
fn plain_spelling(base: Base, text: &[u8], wanted: Scalar) -> Option<&[u8]> {
    match base {
        Base::Bool => Some(if text == b"t" { b"true" } else { b"false" }),
        Base::Numeric if matches!(wanted, Scalar::Decimal { .. }) => text.last()?.is_ascii_digit().then_some(text),
        Base::Date | Base::Timestamp | Base::TimestampTz if wanted.is_time() => Moment::parse(text).map(|_| text),
        _ => Some(text),
    }
}
