//! A column row by row, each cell as ClickHouse's RowBinary format lays it out. This is the slow way, for the few
//! steps that must look at rows.

use super::{Column, read_varint, write_varint};
use crate::DataType;

/// Walks a column's rows.
pub struct Cells<'a> {
    column: &'a Column,
    row: usize,
    element: usize,
    data: &'a [u8],
}

impl Column {
    pub fn cells(&self) -> Cells<'_> {
        Cells { column: self, row: 0, element: 0, data: &self.data }
    }

    /// Adds the cell that `bytes` starts with, and passes it. `None` if it is cut short.
    pub fn push_cell(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let DataType { scalar, nullable, array } = self.data_type;
        let count = if array { read_varint(bytes)? } else { 1 };
        for _ in 0..count {
            if nullable && *bytes.split_off_first()? == 1 {
                self.push_blank_values(1);
            } else {
                self.data.extend_from_slice(split_value(bytes, scalar.width())?);
                self.mark_present();
            }
        }
        if array {
            self.offsets.push(self.elements() + count as u64);
        }
        self.rows += 1;
        Some(())
    }
}

impl Cells<'_> {
    /// Appends the next row's cell to `out`.
    pub fn write_next(&mut self, out: &mut Vec<u8>) {
        let DataType { scalar, nullable, array } = self.column.data_type;
        let end = if array { self.column.offsets[self.row] as usize } else { self.row + 1 };
        if array {
            write_varint(out, end - self.element);
        }
        for element in self.element..end {
            let value = split_value(&mut self.data, scalar.width()).expect("a column holds whole values");
            let is_null = nullable && self.column.nulls[element] == 1;
            out.extend(nullable.then_some(u8::from(is_null)));
            out.extend_from_slice(if is_null { &[] } else { value });
        }
        (self.row, self.element) = (self.row + 1, end);
    }
}

/// Splits off one value, a text together with its length.
fn split_value<'a>(bytes: &mut &'a [u8], width: Option<usize>) -> Option<&'a [u8]> {
    let mut rest = *bytes;
    let length = width.or_else(|| read_varint(&mut rest))?;
    bytes.split_off(..length.checked_add(bytes.len() - rest.len())?)
}
