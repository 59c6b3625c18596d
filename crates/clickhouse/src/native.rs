//! One block in the Native format, assembled from batches' columns without copying them.

use std::io::Read;

use foldhash::HashMap;

use chferry_core::value::Domain;
use chferry_core::{Column, ColumnKind, DataType, Nest, Scalar, Strand, write_string, write_varint};

use crate::ColumnType;

pub struct Block {
    rows: usize,
    names: Vec<String>,
    columns: Vec<Encoded>,
}

struct Encoded {
    type_name: String,
    head: Vec<u8>,
    pieces: Vec<Column>,
    /// What is sent in place of the pieces, for a type whose layout is not theirs.
    recoded: Option<Vec<u8>>,
    /// In place of pieces.
    constant: Option<Constant>,
}

/// One value for every row. A short run of it is sent again and again, so it takes no memory.
struct Constant {
    value: Vec<u8>,
    run: Column,
}

const RUN_ROWS: usize = 2048;

/// A run of a column's rows.
pub enum Piece {
    Values(Column),
    /// This many nulls, defaults or empty arrays.
    Blank(usize),
}

impl Block {
    pub fn new(rows: usize) -> Self {
        Self { rows, names: Vec::new(), columns: Vec::new() }
    }

    /// Adds a column. `type_name` is exactly the table's, and the pieces are laid out for it.
    pub fn add(&mut self, name: &str, type_name: &str, pieces: impl IntoIterator<Item = Piece>) {
        let column_type = ColumnType::parse(type_name).expect("only types that we can write are planned");
        let pieces: Vec<_> = pieces.into_iter().map(|piece| piece.into_column(column_type.data_type)).collect();
        assert_eq!(
            pieces.iter().map(Column::rows).sum::<usize>(),
            self.rows,
            "a column of another length than its block"
        );
        let mut head = column_head(name, type_name);
        // A dictionary's version, or the JSON type's sign that its values come as text.
        if column_type.low_cardinality || column_type.data_type.scalar == Scalar::Json {
            head.extend(1u64.to_le_bytes());
        }
        let mut elements = 0;
        for piece in &pieces {
            head.extend(piece.offsets().iter().flat_map(|end| (elements + end).to_le_bytes()));
            elements += piece.offsets().last().unwrap_or(&0);
        }
        let recoded = match column_type.domain.as_ref().and_then(Domain::nest) {
            Some(nest) => Some(nested_form(&pieces, nest)),
            None => recode(&pieces, &column_type),
        };
        self.names.push(name.to_owned());
        self.columns.push(Encoded { type_name: type_name.to_owned(), head, pieces, recoded, constant: None });
    }

    /// Adds a column that has `value` (as for [`Column::push`]) in every row.
    pub fn add_constant(&mut self, name: &str, type_name: &str, value: &[u8]) {
        let ColumnType { data_type, low_cardinality, domain } =
            ColumnType::parse(type_name).expect("only types that we can write are planned");
        if data_type.nullable || low_cardinality || domain.is_some() || self.rows <= RUN_ROWS {
            return self.add(name, type_name, [Piece::Values(Column::repeat(data_type, value, self.rows))]);
        }
        let constant = Some(Constant { value: value.to_vec(), run: Column::repeat(data_type, value, RUN_ROWS) });
        let (head, type_name) = (column_head(name, type_name), type_name.to_owned());
        self.names.push(name.to_owned());
        self.columns.push(Encoded { type_name, head, pieces: Vec::new(), recoded: None, constant });
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> &[String] {
        &self.names
    }

    /// A column's rows, as they were given to [`Self::add`].
    pub fn pieces(&self, name: &str) -> Option<&[Column]> {
        Some(&self.columns[self.names.iter().position(|other| other == name)?].pieces)
    }

    pub fn size(&self) -> u64 {
        (self.head().len() + self.segments().map(<[u8]>::len).sum::<usize>()) as u64
    }

    /// The block's bytes: the same every time.
    pub fn reader(&self) -> impl Read + '_ {
        std::io::Cursor::new(self.head()).chain(Segments { current: &[], rest: self.segments() })
    }

    /// Deals the rows out to `count` blocks, in their order. `homes` names one of those for each row.
    pub fn scatter(self, homes: &[u16], count: usize) -> Vec<Self> {
        let mut counted = HashMap::default();
        let mut counts_of = |start: usize, end: usize| -> Vec<usize> {
            let rows_at = |home| homes[start..end].iter().filter(|other| usize::from(**other) == home).count();
            counted.entry((start, end)).or_insert_with(|| Vec::from_iter((0..count).map(rows_at))).clone()
        };
        let mut blocks = Vec::from_iter(counts_of(0, self.rows).into_iter().map(Self::new));
        for (name, column) in self.names.iter().zip(self.columns) {
            if let Some(Constant { value, .. }) = &column.constant {
                blocks.iter_mut().for_each(|block| block.add_constant(name, &column.type_name, value));
                continue;
            }
            let (mut shares, mut start) = (Vec::from_iter(blocks.iter().map(|_| Vec::new())), 0);
            for piece in column.pieces {
                let end = start + piece.rows();
                let parts = piece.scatter(&homes[start..end], &counts_of(start, end));
                shares.iter_mut().zip(parts).for_each(|(share, part)| share.push(Piece::Values(part)));
                start = end;
            }
            blocks.iter_mut().zip(shares).for_each(|(block, share)| block.add(name, &column.type_name, share));
        }
        blocks
    }

    fn segments(&self) -> impl Iterator<Item = &[u8]> {
        self.columns.iter().flat_map(|column| {
            let pieces = column.pieces.iter().filter(|_| column.recoded.is_none());
            let body = pieces.clone().map(Column::nulls).chain(pieces.map(Column::data));
            let runs = column.constant.iter().map(|constant| constant.run.data()).flat_map(|run| {
                std::iter::repeat_n(run, self.rows / RUN_ROWS)
                    .chain([&run[..run.len() / RUN_ROWS * (self.rows % RUN_ROWS)]])
            });
            [&column.head[..]].into_iter().chain(column.recoded.as_deref()).chain(body).chain(runs)
        })
    }

    fn head(&self) -> Vec<u8> {
        let mut head = Vec::new();
        write_varint(&mut head, self.columns.len());
        write_varint(&mut head, self.rows);
        head
    }
}

impl Piece {
    fn into_column(self, data_type: DataType) -> Column {
        match self {
            Self::Values(column) => {
                // A mismatch would be read as other values, with no error from the server.
                assert_eq!(column.data_type(), data_type, "a batch of another type than its table");
                column
            }
            Self::Blank(rows) => {
                let mut column = Column::new(data_type);
                column.pad(rows);
                column
            }
        }
    }
}

fn column_head(name: &str, type_name: &str) -> Vec<u8> {
    let mut head = Vec::new();
    write_string(&mut head, name.as_bytes());
    write_string(&mut head, type_name.as_bytes());
    head
}

/// `None` if the pieces are laid out for the type as they are.
fn recode(pieces: &[Column], column_type: &ColumnType) -> Option<Vec<u8>> {
    if column_type.low_cardinality {
        return Some(dictionary_encode(pieces, column_type));
    }
    let stored = stored_form(pieces, column_type.domain.as_ref()?);
    Some(pieces.iter().flat_map(Column::nulls).copied().chain(stored).collect())
}

/// The versions of all its dictionaries come before any of its strands.
fn nested_form(pieces: &[Column], nest: &Nest) -> Vec<u8> {
    let (mut versions, mut data) = (Vec::new(), Vec::new());
    for strand in nest.strands(pieces.iter().flat_map(Column::values).flatten()) {
        match strand {
            Strand::Offsets(offsets) => data.extend(offsets.iter().flat_map(|end| end.to_le_bytes())),
            Strand::Values(ColumnKind { data_type, low_cardinality, domain }, values) => {
                versions.extend(low_cardinality.then_some(1u64.to_le_bytes()).into_iter().flatten());
                let recoded = recode(std::slice::from_ref(&values), &ColumnType { data_type, low_cardinality, domain });
                data.extend(recoded.unwrap_or_else(|| [values.nulls(), values.data()].concat()));
            }
        }
    }
    [versions, data].concat()
}

/// Every value was checked as it arrived, so text that does not fit is a blank.
fn stored_form(pieces: &[Column], domain: &Domain) -> Vec<u8> {
    let mut data = Vec::new();
    for value in pieces.iter().flat_map(Column::values) {
        if !value.is_some_and(|text| domain.write(text, &mut data)) {
            domain.write_default(&mut data);
        }
    }
    data
}

/// The distinct values, then each value's index among them. Index 0 is null, if the type has it.
fn dictionary_encode(pieces: &[Column], column_type: &ColumnType) -> Vec<u8> {
    const U32_INDEXES_WITH_OWN_KEYS: u64 = 2 | 1 << 9 | 1 << 10;
    let data_type = column_type.data_type;
    let mut keys = Column::new(DataType::not_null(data_type.scalar));
    keys.pad(data_type.nullable.into());
    let mut known = HashMap::default();
    let (mut indexes, mut last) = (Vec::new(), (None, 0));
    for value in pieces.iter().flat_map(Column::values) {
        // Runs are common, and a comparison is cheaper than a hash.
        if value != last.0 {
            let index = value.map_or(0, |value| {
                *known.entry(value).or_insert_with(|| {
                    keys.push(value);
                    keys.rows() as u32 - 1
                })
            });
            last = (value, index);
        }
        indexes.extend(last.1.to_le_bytes());
    }
    if indexes.is_empty() {
        return indexes;
    }
    let [kind, key_count, count] =
        [U32_INDEXES_WITH_OWN_KEYS, keys.rows() as u64, indexes.len() as u64 / 4].map(u64::to_le_bytes);
    let stored = column_type.domain.as_ref().map(|domain| stored_form(std::slice::from_ref(&keys), domain));
    [&kind, &key_count, stored.as_deref().unwrap_or(keys.data()), &count, &indexes].concat()
}

struct Segments<'a, I> {
    current: &'a [u8],
    rest: I,
}

impl<'a, I: Iterator<Item = &'a [u8]>> Read for Segments<'a, I> {
    /// Fills all of `buffer`, since each read becomes one write to a socket or a file.
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let mut filled = self.current.read(buffer)?;
        while filled < buffer.len() {
            let Some(next) = self.rest.next() else { break };
            self.current = next;
            filled += self.current.read(&mut buffer[filled..])?;
        }
        Ok(filled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constant_has_the_bytes_of_its_repeated_value_in_every_share() {
        for rows in [1, RUN_ROWS, RUN_ROWS + 1, 2 * RUN_ROWS, 7 * RUN_ROWS + 5] {
            let (mut constant, mut repeated) = (Block::new(rows), Block::new(rows));
            constant.add_constant("c", "String", b"text");
            repeated.add(
                "c",
                "String",
                [Piece::Values(Column::repeat(DataType::not_null(Scalar::String), b"text", rows))],
            );
            let homes = Vec::from_iter((0..rows).map(|row| u16::from(row % 3 == 0)));
            let bytes = |block: &Block| {
                (block.size(), Vec::from_iter(std::io::BufReader::new(block.reader()).bytes().flatten()))
            };
            assert_eq!(bytes(&constant), bytes(&repeated));
            assert!(constant.scatter(&homes, 2).iter().map(bytes).eq(repeated.scatter(&homes, 2).iter().map(bytes)));
        }
    }
}
