//! A table's cells as the log had them at the time of a change, and the events that carry its rows.

use std::collections::HashMap;

use chferry_core::{Error, Operation};

use super::events::kind;
use super::layout::Known;
use crate::catalog::{Selected, TableName};
use crate::client::Reader;
use crate::fault::{Fault, Outcome};
use crate::values::{Cell, Collations, Content, Format, Row, decimal_bytes, split_row};

/// The event that describes a table before its rows.
pub(super) struct TableMap {
    pub name: TableName,
    pub body: Vec<u8>,
    /// Where the columns begin in `body`.
    columns_at: usize,
}

pub(super) struct Relation {
    pub cells: Vec<Cell>,
    /// The cells of the stream's key.
    pub key: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct RowsEvent<'a> {
    pub table: u64,
    pub operation: Operation,
    /// Whether every row has every cell, whole.
    is_full: bool,
    pub images: &'a [u8],
}

/// What a table map says beyond the types.
#[derive(Default)]
struct Extras {
    /// By the column's place among those that have one.
    collations: HashMap<u64, u64>,
    usual_collation: u64,
    /// Of each enum, and of each set, under `binlog_row_metadata=FULL`.
    labels: [Vec<Vec<String>>; 2],
}

impl TableMap {
    pub fn read(body: &[u8]) -> Outcome<Self> {
        let mut reader = Reader(body);
        reader.bytes(8)?;
        let mut name = || Outcome::Ok((String::from_utf8_lossy(reader.counted()?).into_owned(), reader.u8()?).0);
        Ok(Self { name: (name()?, name()?), body: body.to_vec(), columns_at: body.len() - reader.0.len() })
    }
}

impl Relation {
    /// `None` if the table lacked a column of the key.
    pub fn new(
        map: &TableMap,
        columns: &[Known],
        selected: &Selected,
        key: &[String],
        collations: &Collations,
    ) -> Outcome<Option<Self>> {
        let mut body = Reader(&map.body[map.columns_at..]);
        let (kinds, mut sizes) = (body.counted()?, Reader(body.counted()?));
        if kinds.len() != columns.len() {
            let (label, logged, known) = (selected.table.label(), kinds.len(), columns.len());
            return Err(Error::new(format!("the binary log has {logged} columns of {label}, where {known} are known"))
                .with_hint("add --resync; this happens when a table is altered with sql_log_bin=0")
                .into());
        }
        body.bytes(kinds.len().div_ceil(8))?;
        let (mut extras, mut strings, mut cells) = (Extras::read(body)?, 0, Vec::new());
        for (kind, column) in kinds.iter().zip(columns) {
            let is_wanted = !column.is_withheld && selected.wants(&column.name);
            let text = |width| {
                let collation = extras.collations.get(&strings).unwrap_or(&extras.usual_collation);
                strings += 1;
                if is_wanted { collations.content(*collation, width) } else { Ok(Content::Utf8) }
            };
            let mut format = format_of(*kind, &mut sizes, column, text)?;
            // The catalog has a question mark for each character of four bytes.
            if let Format::Fixed(_, content @ (Content::Enum(_) | Content::Set(_))) = &mut format
                && let Some(logged) = extras.labels[usize::from(matches!(content, Content::Set(_)))].pop()
                && let Content::Enum(labels) | Content::Set(labels) = content
            {
                let is_better = |(known, logged): &(&mut String, String)| known.contains('?') && !logged.is_empty();
                labels.iter_mut().zip(logged).filter(is_better).for_each(|(known, logged)| *known = logged);
            }
            cells.push(Cell { field: is_wanted.then(|| column.name.clone()), format });
        }
        let key: Option<_> =
            key.iter().map(|name| cells.iter().position(|cell| cell.field.as_ref() == Some(name))).collect();
        Ok(key.map(|key| Self { cells, key }))
    }

    /// Takes the next row of an event's images.
    #[inline(always)]
    pub fn split<'a>(&self, images: &mut Reader<'a>, row: &mut Row<'a>) -> Outcome<()> {
        split_row(&self.cells, 0, images, row)
    }
}

/// `sizes` has what each kind of column needs said about it. `text` gives the content of the next string.
fn format_of(
    kind: u8,
    sizes: &mut Reader<'_>,
    column: &Known,
    text: impl FnOnce(usize) -> Outcome<Content>,
) -> Outcome<Format> {
    let int = |bytes| Format::Int { bytes, is_unsigned: column.is_unsigned };
    let time = |whole: usize, digits: u8, content| Format::Fixed(whole + usize::from(digits.div_ceil(2)), content);
    let prefix_for = |length: usize| if length > 255 { 2 } else { 1 };
    Ok(match kind {
        1 => int(1),
        2 => int(2),
        9 => int(3),
        3 => int(4),
        8 => int(8),
        4 => sizes.u8().map(|_| Format::Float)?,
        5 => sizes.u8().map(|_| Format::Double)?,
        13 => Format::Fixed(1, Content::Year),
        10 | 14 => Format::Fixed(3, Content::PackedDate),
        17 => sizes.u8().map(|digits| time(4, digits, Content::PackedTimestamp { digits }))?,
        18 => sizes.u8().map(|digits| time(5, digits, Content::PackedDatetime { digits }))?,
        19 => sizes.u8().map(|digits| time(3, digits, Content::PackedTime { digits }))?,
        16 => Format::Fixed(usize::from(sizes.u8()? > 0) + usize::from(sizes.u8()?), Content::Bits),
        246 => {
            let (precision, scale) = (sizes.u8()?, sizes.u8()?);
            Format::Fixed(decimal_bytes(precision, scale), Content::PackedDecimal { precision, scale })
        }
        15 => Format::Prefixed(prefix_for(sizes.int(2)? as usize), text(0)?),
        242 | 252 => Format::Prefixed(sizes.u8()?.into(), text(0)?),
        245 => Format::Prefixed(sizes.u8()?.into(), Content::Json),
        255 => Format::Prefixed(sizes.u8()?.into(), Content::Bytes { width: 0 }),
        254 => match (sizes.u8()?, usize::from(sizes.u8()?)) {
            (247, bytes) => Format::Fixed(bytes, Content::Enum(column.labels.clone())),
            (248, bytes) => Format::Fixed(bytes, Content::Set(column.labels.clone())),
            // Two more bits of the length are hidden, flipped, in the kind.
            (kind, low) => {
                let length = usize::from(!kind & 0x30) << 4 | low;
                Format::Prefixed(prefix_for(length), text(length)?)
            }
        },
        _ => {
            return Err(Error::new(format!(
                "the binary log has the column `{}` in a form that chferry lacks",
                column.name
            ))
            .with_hint("rebuild its table with ALTER TABLE ... FORCE, and add --resync")
            .into());
        }
    })
}

impl Extras {
    fn read(mut fields: Reader<'_>) -> Outcome<Self> {
        let mut extras = Self::default();
        while let Ok(kind) = fields.u8() {
            let mut field = Reader(fields.counted()?);
            if kind == 2 {
                extras.usual_collation = field.count()?;
            }
            while !field.0.is_empty() {
                match kind {
                    2 => drop(extras.collations.insert(field.count()?, field.count()?)),
                    3 => drop(extras.collations.insert(extras.collations.len() as u64, field.count()?)),
                    5 | 6 => {
                        let labels = 0..field.count()?;
                        let label = |_| Ok(str::from_utf8(field.counted()?).unwrap_or_default().to_owned());
                        extras.labels[usize::from(kind == 5)].insert(0, labels.map(label).collect::<Outcome<_>>()?);
                    }
                    _ => break,
                }
            }
        }
        Ok(extras)
    }
}

impl<'a> RowsEvent<'a> {
    /// `None` for an event of another kind.
    #[inline]
    pub fn read(kind: u8, body: &'a [u8]) -> Outcome<Option<Self>> {
        let first = if kind < kind::ROWS { kind::ROWS_V1 } else { kind::ROWS };
        let operation = match kind.wrapping_sub(first) {
            0 => Operation::Create,
            2 => Operation::Delete,
            other if other == 1 || kind == kind::PARTIAL_UPDATE => Operation::Update,
            _ => return Ok(None),
        };
        let mut body = Reader(body);
        let (table, _flags) = (body.int(6)?, body.int(2)?);
        if first == kind::ROWS {
            let length = body.int(2)?.checked_sub(2).ok_or_else(Fault::malformed)?;
            body.bytes(length as usize)?;
        }
        let (width, mut is_full) = (body.count()? as usize, kind != kind::PARTIAL_UPDATE);
        for _image in 0..if operation == Operation::Update { 2 } else { 1 } {
            let present = body.bytes(width.div_ceil(8))?;
            is_full &= (0..width).all(|cell| present[cell / 8] >> (cell % 8) & 1 == 1);
        }
        Ok(Some(Self { table, operation, is_full, images: body.0 }))
    }

    pub fn require_full(&self, selected: &Selected) -> Outcome<()> {
        if self.is_full {
            return Ok(());
        }
        Err(Error::new(format!(
            "the binary log has a change of {} with only a part of its row",
            selected.table.label()
        ))
        .with_hint(
            "every session that writes needs binlog_row_image = FULL and an empty binlog_row_value_options; \
                 then add --resync",
        )
        .into())
    }
}
