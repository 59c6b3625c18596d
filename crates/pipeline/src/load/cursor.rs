//! A cursor's value as a number that sorts as the source's values do.
//!
//! Numbers and times are counted in billionths whatever their type, so the order holds when a column widens.

use chferry_core::value::{Moment, Number};
use chferry_core::{Batch, Change, Changes, Column, Operation, Scalar};

use crate::deliver::now_ms;

const BILLION: i128 = 1_000_000_000;

/// Orders a stream's rows.
pub(crate) struct Ranker {
    cursor: Option<String>,
    /// The highest position so far.
    pub top: u128,
}

impl Ranker {
    pub fn new(cursor: Option<&str>, top: u128) -> Self {
        Self { cursor: cursor.map(Into::into), top }
    }

    /// Each row's change: as the source describes it, or else as its cursor suggests.
    pub fn changes_of(&mut self, batches: &[Batch], is_snapshot: bool) -> Vec<Change> {
        let mut changes = Vec::with_capacity(batches.iter().map(|batch| batch.rows).sum());
        let (written, now) = (if is_snapshot { Operation::Read } else { Operation::Update }, now_ms());
        for batch in batches {
            if batch.changes != Changes::Unknown {
                changes.extend((0..batch.rows).filter_map(|row| batch.changes.of_row(row)));
                continue;
            }
            let cursor = self.cursor.as_deref().and_then(|field| batch.columns[batch.schema.position(field)?].as_ref());
            let cursor = cursor.filter(|column| !column.data_type().array);
            let scalar = cursor.map_or(Scalar::Unknown, |column| column.data_type().scalar);
            let mut cursors = cursor.into_iter().flat_map(Column::values);
            let mut rescued = batch.rescued.iter().flat_map(Column::values);
            let mut deletes = batch.deleted.iter().peekable();
            for row in 0..batch.rows {
                let is_deleted = deletes.next_if_eq(&&row).is_some();
                let is_rescued = rescued.next().flatten().is_some_and(|json| !json.is_empty());
                let own = cursors.next().flatten().map(|value| position(scalar, value));
                // A delete may lack its cursor, and a cursor may have been rescued: such a row is as late as any so far.
                let place = own.unwrap_or(if is_deleted || is_rescued { self.top } else { 0 });
                self.top = self.top.max(place);
                let time_ms = own.filter(|_| scalar.is_time()).map_or(now, milliseconds);
                changes.push(Change {
                    operation: if is_deleted { Operation::Delete } else { written },
                    time_ms,
                    position: place,
                    order: None,
                });
            }
        }
        changes
    }
}

/// `value` is laid out as in a column of `scalar`. Zero is left for null.
pub(super) fn position(scalar: Scalar, value: &[u8]) -> u128 {
    let scaled = |scale: u8| match 9u8.checked_sub(scale) {
        Some(missing) => integer(value, true).saturating_mul(10i128.pow(missing.into())),
        None => 10i128.checked_pow(u32::from(scale) - 9).map_or(0, |excess| integer(value, true) / excess),
    };
    let float = |value: f64| {
        (value.trunc() as i128).saturating_mul(BILLION).saturating_add((value.fract() * 1e9).round() as i128)
    };
    let billionths = match scalar {
        Scalar::Bool | Scalar::DateTime | Scalar::Int { signed: false, .. } => {
            integer(value, false).saturating_mul(BILLION)
        }
        Scalar::Int { .. } => scaled(0),
        Scalar::Decimal { scale, .. } | Scalar::DateTime64 { scale } => scaled(scale),
        Scalar::Date | Scalar::Date32 => integer(value, scalar == Scalar::Date32) * 86_400 * BILLION,
        Scalar::Float32 => float(f32::from_bits(integer(value, false) as u32).into()),
        Scalar::Float64 => float(f64::from_bits(integer(value, false) as u64)),
        Scalar::Uuid => return (integer(value, true) as u128).rotate_left(64),
        Scalar::String | Scalar::Json | Scalar::Unknown => match text_as_billionths(value) {
            Some(billionths) => billionths,
            None => return u128::from_be_bytes(std::array::from_fn(|index| value.get(index).copied().unwrap_or(0))),
        },
    };
    (billionths as u128 ^ 1 << 127).max(1)
}

/// The time whose position this is.
fn milliseconds(position: u128) -> i64 {
    ((position ^ 1 << 127) as i128).div_euclid(1_000_000) as i64
}

fn text_as_billionths(text: &[u8]) -> Option<i128> {
    match Moment::parse(text) {
        Some(moment) => Some(i128::from(moment.seconds) * BILLION + i128::from(moment.nanos)),
        None => Some(integer(&Number::parse(text)?.to_decimal(38, 9)?, true)),
    }
}

/// Little-endian, and cut to the range of the result.
fn integer(bytes: &[u8], signed: bool) -> i128 {
    let negative = signed && bytes.last().is_some_and(|top| *top >= 0x80);
    let fill = if negative { 0xff } else { 0 };
    let value = i128::from_le_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(fill)));
    let fits = bytes.iter().skip(16).all(|byte| *byte == fill) && (value < 0) == negative;
    if fits {
        value
    } else if negative {
        i128::MIN
    } else {
        i128::MAX
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_holds_across_types() {
        let rising = [
            position(Scalar::INT64, &i64::MIN.to_le_bytes()),
            position(Scalar::Float64, &(-1.5f64).to_le_bytes()),
            position(Scalar::String, b"9"),
            position(Scalar::Decimal { precision: 9, scale: 2 }, &901i32.to_le_bytes()),
            position(Scalar::String, b"10"),
            position(Scalar::Date32, &1i32.to_le_bytes()),
            position(Scalar::String, b"1970-01-02T01:00:00.000000001+01:00"),
            position(Scalar::TIMESTAMP, &86_400_000_001i64.to_le_bytes()),
            position(Scalar::UINT64, &u64::MAX.to_le_bytes()),
        ];
        assert!(rising[0] > 0 && rising.is_sorted_by(|a, b| a < b), "{rising:?}");
        assert!(position(Scalar::String, b"ab") < position(Scalar::String, b"b"));
    }
}
