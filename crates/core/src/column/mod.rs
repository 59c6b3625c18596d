//! One column of a batch, kept as ClickHouse's Native format lays it out.

mod cells;
mod scatter;

use crate::{DataType, Scalar};
pub use cells::Cells;

/// On the wire a column is its `offsets` (arrays only), then its `nulls` (if nullable), then its `data`.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub(crate) data_type: DataType,
    pub(crate) rows: usize,
    /// Per row, the count of elements up to its end.
    pub(crate) offsets: Vec<u64>,
    /// Per value, 1 if it is null.
    pub(crate) nulls: Vec<u8>,
    /// Little-endian values, or texts that each follow their length.
    pub(crate) data: Vec<u8>,
}

impl Column {
    pub fn new(data_type: DataType) -> Self {
        Self { data_type, rows: 0, offsets: Vec::new(), nulls: Vec::new(), data: Vec::new() }
    }

    /// A scalar column with `value`, as for [`Self::push`], in every row.
    pub fn repeat(data_type: DataType, value: &[u8], rows: usize) -> Self {
        let mut one = Self::new(data_type);
        one.push(value);
        Self { rows, nulls: one.nulls.repeat(rows), data: one.data.repeat(rows), ..one }
    }

    /// A scalar column of `values`, each as for [`Self::push`].
    pub fn collect<V: AsRef<[u8]>>(data_type: DataType, values: impl Iterator<Item = V>) -> Self {
        let mut column = Self::new(data_type);
        column.data.reserve(values.size_hint().0 * data_type.scalar.width().unwrap_or(1));
        values.for_each(|value| column.push(value.as_ref()));
        column
    }

    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    pub fn nulls(&self) -> &[u8] {
        &self.nulls
    }

    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// In memory.
    pub fn size(&self) -> usize {
        self.offsets.capacity() * 8 + self.nulls.capacity() + self.data.capacity()
    }

    /// Adds the rows of a column of the same type.
    pub(crate) fn append(&mut self, other: &Self) {
        // Doubling would waste a third of the memory that many streams share.
        fn grow<T>(list: &mut Vec<T>, more: usize) -> &mut Vec<T> {
            if list.capacity() - list.len() < more {
                list.reserve_exact(more + list.len() / 4);
            }
            list
        }
        let elements = self.elements();
        grow(&mut self.offsets, other.offsets.len()).extend(other.offsets.iter().map(|end| elements + end));
        grow(&mut self.nulls, other.nulls.len()).extend_from_slice(&other.nulls);
        grow(&mut self.data, other.data.len()).extend_from_slice(&other.data);
        self.rows += other.rows;
    }

    /// The bytes that a null (or default, or empty array) takes in a column of this type.
    pub fn blank_size(data_type: DataType) -> usize {
        if data_type.array { 8 } else { data_type.scalar.width().unwrap_or(1) + usize::from(data_type.nullable) }
    }

    /// Adds a row to a scalar column: a text, or the little-endian bytes of a value of the column's width.
    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        match self.data_type.scalar.width() {
            Some(width) => {
                assert_eq!(value.len(), width, "a value of another width than its column");
                self.data.extend_from_slice(value);
            }
            None => write_string(&mut self.data, value),
        }
        self.mark_present();
        self.rows += 1;
    }

    /// Keeps its memory.
    pub fn clear(&mut self) {
        self.truncate(0, 0);
    }

    /// Fills the column up to `rows` with nulls; where it cannot hold them, with defaults or empty arrays.
    pub fn pad(&mut self, rows: usize) {
        let missing = rows - self.rows;
        if self.data_type.array {
            self.offsets.resize(rows, self.elements());
        } else {
            self.push_blank_values(missing);
        }
        self.rows = rows;
    }

    /// Every value (for arrays, every element) in order, without a text's length; `None` for a null.
    pub fn values(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let width = self.data_type.scalar.width();
        let mut rest = self.data.as_slice();
        let mut nulls = self.nulls.iter();
        std::iter::from_fn(move || {
            if rest.is_empty() {
                return None;
            }
            let length = width.or_else(|| read_varint(&mut rest))?;
            let (value, after) = rest.split_at(length);
            rest = after;
            Some((nulls.next() != Some(&1)).then_some(value))
        })
    }

    #[inline(always)]
    pub(crate) fn mark_present(&mut self) {
        if self.data_type.nullable {
            self.nulls.push(0);
        }
    }

    pub(crate) fn push_blank_values(&mut self, count: usize) {
        if self.data_type.nullable {
            self.nulls.resize(self.nulls.len() + count, 1);
        }
        if self.data_type.scalar == Scalar::Json {
            // The server parses the text under a null too.
            (0..count).for_each(|_| write_string(&mut self.data, b"{}"));
        } else {
            self.data.resize(self.data.len() + count * self.data_type.scalar.width().unwrap_or(1), 0);
        }
    }

    pub(crate) fn elements(&self) -> u64 {
        self.offsets.last().copied().unwrap_or(0)
    }

    /// Goes back to `rows` rows, whose data ended at `data_end`.
    pub(crate) fn truncate(&mut self, rows: usize, data_end: usize) {
        self.rows = rows;
        self.offsets.truncate(rows);
        self.nulls.truncate(if self.data_type.array { self.elements() as usize } else { rows });
        self.data.truncate(data_end);
    }
}

#[inline(always)]
pub fn write_string(out: &mut Vec<u8>, text: &[u8]) {
    write_varint(out, text.len());
    out.extend_from_slice(text);
}

#[inline(always)]
pub fn write_varint(out: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn read_varint(bytes: &mut &[u8]) -> Option<usize> {
    let digits = bytes.split_off(..=bytes.iter().take(9).position(|byte| byte & 0x80 == 0)?)?;
    Some(digits.iter().rev().fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
}
