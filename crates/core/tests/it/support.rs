use std::sync::Arc;

use chferry_core::value::TimeRange;
use chferry_core::{Batch, Column, Field, Rows, Shape, ShapeRules};

pub fn live(fields: Vec<Field>) -> Arc<Shape> {
    Shape::new(fields, ShapeRules { time_range: TimeRange::From1900To2299, ..ShapeRules::default() })
}

/// Decodes `lines` as one batch.
pub fn decode(shape: &Arc<Shape>, lines: &[&str]) -> Batch {
    let fill = |rows: &mut Rows| {
        lines
            .iter()
            .zip(1..)
            .try_for_each(|(line, number)| rows.push_json_record(line.as_bytes(), || format!("line {number}")))
    };
    Rows::new(shape.clone()).decode(None, fill).unwrap().0
}

pub fn column<'a>(batch: &'a Batch, field: &str) -> &'a Column {
    batch.columns[batch.schema.position(field).unwrap()].as_ref().unwrap()
}

/// A text column's values, with `NULL` for a null.
pub fn texts(column: &Column) -> Vec<String> {
    column
        .values()
        .map(|value| value.map_or("NULL".into(), |bytes| String::from_utf8(bytes.to_vec()).unwrap()))
        .collect()
}

pub fn integers(column: &Column) -> Vec<Option<i64>> {
    column.values().map(|value| value.map(|bytes| i64::from_le_bytes(bytes.try_into().unwrap()))).collect()
}
