//! The cells of a row into the fields of a shape.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use chferry_core::value::Moment;
use chferry_core::{FieldId, Record, Role, Rows, Scalar};

use super::{Format, Value};
use crate::client::Reader;
use crate::fault::Outcome;

/// One cell of every row of a result or of an event.
#[derive(Debug, PartialEq)]
pub(crate) struct Cell {
    /// `None` if it goes nowhere.
    pub field: Option<String>,
    pub format: Format,
}

/// Each cell's bytes; `None` for a null.
pub(crate) type Row<'a> = Vec<Option<&'a [u8]>>;

/// Writes rows that have the same cells into one batch.
pub(crate) struct RowWriter<'a> {
    cells: &'a [Cell],
    fields: Vec<Option<FieldId>>,
    /// The fields that cannot be null and that these rows have no cell for.
    absent: Vec<FieldId>,
    scratch: Vec<u8>,
}

/// Takes one row: a bit for each null, after `spare_bits`, and then the other cells.
#[inline(always)]
pub(crate) fn split_row<'a>(
    cells: &[Cell],
    spare_bits: usize,
    from: &mut Reader<'a>,
    row: &mut Row<'a>,
) -> Outcome<()> {
    let nulls = from.bytes((cells.len() + spare_bits).div_ceil(8))?;
    row.clear();
    for (cell, bit) in cells.iter().zip(spare_bits..) {
        row.push(if nulls[bit / 8] >> (bit % 8) & 1 == 1 { None } else { Some(cell.format.split(from)?) });
    }
    Ok(())
}

/// The same for a row of a result and for its image in the log.
pub(crate) fn key_hash(cells: &[Cell], key: &[usize], row: &Row<'_>) -> Outcome<u64> {
    key.iter().try_fold(0, |hash, index| {
        let mut scratch = Vec::new();
        Ok(match row[*index].map(|bytes| cells[*index].format.value(bytes, &mut scratch)).transpose()? {
            Some(Value::Int(number)) => xxh3_64_with_seed(&number.to_le_bytes(), hash),
            Some(Value::Text(bytes) | Value::Bytes(bytes)) => xxh3_64_with_seed(bytes, hash),
            Some(other) => xxh3_64_with_seed(other.text().as_bytes(), hash),
            None => !hash,
        })
    })
}

impl Cell {
    pub fn text(&self, bytes: &[u8]) -> Outcome<String> {
        Ok(self.format.value(bytes, &mut Vec::new())?.text())
    }
}

impl<'a> RowWriter<'a> {
    /// It holds until the batch ends.
    pub fn new(cells: &'a [Cell], rows: &mut Rows) -> Self {
        let fields = Vec::from_iter(cells.iter().map(|cell| Some(rows.field(cell.field.as_ref()?))));
        let mut not_null = rows.shape().fields();
        not_null.retain(|field| field.role == Role::Value && !field.data_type.nullable);
        let absent = not_null.iter().map(|field| rows.field(&field.name)).filter(|id| !fields.contains(&Some(*id)));
        Self { cells, absent: absent.collect(), fields, scratch: Vec::new() }
    }

    #[inline(always)]
    pub fn write(&mut self, rows: &mut Rows, row: &Row<'_>, label: &str) -> Outcome<()> {
        for ((cell, field), bytes) in self.cells.iter().zip(&self.fields).zip(row) {
            match (field, bytes) {
                (Some(field), Some(bytes)) => push(rows, *field, cell.format.value(bytes, &mut self.scratch)?),
                (Some(field), None) => rows.push_null(*field),
                (None, _) => {}
            }
        }
        self.absent.iter().for_each(|field| rows.push_default(*field));
        let named = |(cell, bytes): (&Cell, &Option<&[u8]>)| Some((cell.field.clone()?, cell.text((*bytes)?).ok()?));
        rows.end_row(|| label.to_owned(), Record::Fields(&|| self.cells.iter().zip(row).filter_map(named).collect()));
        Ok(())
    }
}

#[inline(always)]
fn push(rows: &mut Rows, field: FieldId, value: Value<'_>) {
    let is_pushed = match value {
        Value::Text(text) => {
            if !rows.push_exact(field, Scalar::String, text) {
                rows.push_cell(field, text, text);
            }
            true
        }
        Value::Int(number) => push_int(rows, field, number),
        Value::Float(number) => {
            rows.push_exact(field, Scalar::Float32, &number.to_le_bytes())
                || rows.push_exact(field, Scalar::Float64, &f64::from(number).to_le_bytes())
        }
        Value::Double(number) => rows.push_exact(field, Scalar::Float64, &number.to_le_bytes()),
        Value::Bytes(bytes) => rows.push_exact(field, Scalar::String, bytes),
        Value::Moment(civil, length) => {
            civil.year > 0
                && Moment::parse(&civil.text()[..length]).is_some_and(|moment| rows.push_moment(field, moment))
        }
        Value::Garbled(_) => false,
    };
    if !is_pushed {
        push_as_text(rows, field, value);
    }
}

#[inline(always)]
fn push_int(rows: &mut Rows, field: FieldId, number: i128) -> bool {
    let scalar @ Scalar::Int { bytes, signed } = rows.data_type(field).scalar else { return false };
    let above = number >> (8 * bytes.min(15) - u8::from(signed));
    let (fits, all) = (above == 0 || (signed && above == -1), number.to_le_bytes());
    // Each width by itself, so that the copy has a fixed length.
    fits && match bytes {
        8 => rows.push_exact(field, scalar, &all[..8]),
        4 => rows.push_exact(field, scalar, &all[..4]),
        2 => rows.push_exact(field, scalar, &all[..2]),
        1 => rows.push_exact(field, scalar, &all[..1]),
        _ => false,
    }
}

/// For a value whose column has another type. That widens, or the value is rescued.
#[cold]
fn push_as_text(rows: &mut Rows, field: FieldId, value: Value<'_>) {
    let text = match value {
        Value::Bytes(bytes) if let Ok(text) = str::from_utf8(bytes) => text.to_owned(),
        _ => value.text(),
    };
    let is_unfit = match value {
        // A date that does not exist is not worth turning its whole column into text.
        Value::Moment(civil, _) => {
            rows.data_type(field).scalar != Scalar::String
                && (civil.year == 0 || Moment::parse(text.as_bytes()).is_none())
        }
        other => matches!(other, Value::Garbled(_)),
    };
    if is_unfit {
        rows.push_unfit(field, text.as_bytes())
    } else {
        rows.push_cell(field, text.as_bytes(), text.as_bytes())
    }
}
