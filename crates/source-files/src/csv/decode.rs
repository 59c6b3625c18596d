//! A table's records into rows.

use std::sync::Arc;

use chferry_core::parallel::Turn;
use chferry_core::{FieldId, Record, Result, Rows, Scalar};
use wide::u8x16;

use super::spelling::{Habit, Speller, Topic};
use super::survey::{self, Doubt, Question};
use super::tokenizer::Row;
use super::{Habits, Table};
use crate::Decimal;
use crate::chunk::{BYTE_ORDER_MARK, NOT_TEXT, Records};
use crate::session::Session;

/// Pushes records from number `from` on, and gives the number to go on from if the batch became full.
pub fn push_records(
    records: &Records<'_>,
    table: &Table,
    from: usize,
    rows: &mut Rows,
    turn: Option<&Turn<'_>>,
    session: &Session<'_>,
) -> Result<Option<usize>> {
    let mut had_turn = turn.is_none();
    loop {
        let habits = table.habits.lock().clone();
        let pushed = Decoder::new(records, table, &habits, rows, session).push_from(from);
        turn.map_or(Ok(()), Turn::wait)?;
        // Until now, an earlier chunk could settle a question, or make its column text.
        match pushed {
            _ if !Arc::ptr_eq(&habits, &table.habits.lock()) => {}
            Ok(next) => return Ok(next),
            Err(question) if had_turn => {
                let mut settled = Habits::clone(&habits);
                survey::settle(&question, records, table, &mut settled, session)?;
                *table.habits.lock() = Arc::new(settled);
            }
            Err(_) => {}
        }
        had_turn = true;
        rows.begin();
    }
}

/// Which of a column's cells need no second look.
#[derive(Clone, Copy)]
enum Plain {
    All,
    /// Those with more than white space.
    Filled,
    /// Those whose bytes all lie between this one and `9`.
    NumberFrom(u8),
    IsoDate,
    Unpadded,
    None,
}

struct Target<'a> {
    name: &'a str,
    /// `None` for an optional column until it has a value.
    field: Option<FieldId>,
    plain: Plain,
    habit: Habit,
    is_excluded: bool,
    /// Its blank cells are null, whether or not a value came before them in the chunk.
    is_optional: bool,
}

struct Decoder<'a> {
    records: &'a Records<'a>,
    table: &'a Table,
    habits: &'a Habits,
    session: &'a Session<'a>,
    rows: &'a mut Rows,
    targets: Vec<Target<'a>>,
    speller: Speller,
    scratch: Vec<u8>,
}

impl<'a> Decoder<'a> {
    fn new(
        records: &'a Records<'a>,
        table: &'a Table,
        habits: &'a Habits,
        rows: &'a mut Rows,
        session: &'a Session<'a>,
    ) -> Self {
        let targets = table.header.columns.iter().zip(&habits.columns).map(|(column, habit)| {
            let (is_excluded, is_optional) = (session.excluded.contains(&column.name), column.is_optional);
            let mut target =
                Target { name: &column.name, field: None, plain: Plain::None, habit: *habit, is_excluded, is_optional };
            if !is_optional {
                target.resolve(rows, table);
            }
            target
        });
        let (targets, speller) = (targets.collect(), Speller::new(session.options.date_order.is_some()));
        Self { records, table, habits, session, rows, targets, speller, scratch: Vec::new() }
    }

    fn push_from(&mut self, from: usize) -> Result<Option<usize>, Question> {
        let (text, index) = (self.records.text, &self.records.chunk.cells);
        if self.habits.doubts_backslashes && memchr::memchr(b'\\', text).is_some() {
            return Err(Question::Backslashes);
        }
        let doubts_quotes = self.table.syntax.delimiter == b'\t' && self.session.options.escapes.is_none();
        for number in from..index.len() {
            if self.rows.is_full() {
                return Ok(Some(number));
            }
            let row = index.row(number, text);
            if self.is_usual(row) || self.admit(row) {
                self.push_row(row)?;
                if doubts_quotes {
                    self.warn_if_joined(row);
                }
                if number + 1 == index.len() {
                    self.warn_if_totals(row);
                }
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn is_usual(&self, row: Row<'_>) -> bool {
        let starts_filled = |first: &u8| ![self.table.syntax.delimiter, b' ', BYTE_ORDER_MARK[0]].contains(first);
        row.ends.len() == self.targets.len()
            && row.text.first().is_some_and(starts_filled)
            && !row.has_unclosed_quote
            && self.table.header.text.as_deref() != Some(row.text)
            && self.records.is_text(row.text)
    }

    /// Whether an unusual record is a row. If not, it is skipped or rejected here.
    fn admit(&mut self, row: Row<'_>) -> bool {
        let header = &self.table.header;
        let is_blank = |(_, cell): (usize, &[u8])| cell.trim_ascii().is_empty();
        let position = || self.records.position_at(row.start);
        if row.cells().all(is_blank) {
            if row.ends.len() > 1 {
                let message = format!("{}: skipped rows that hold only delimiters", self.records.document.name);
                self.session.warn("files with empty rows", message);
            }
            return false;
        }
        if header.text.as_deref() == Some(row.text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(row.text)) {
            self.session.warn("repeated headers", format!("{}: skipped a repeat of the header", position()));
            return false;
        }
        let reason = if row.has_unclosed_quote {
            "a quote is never closed".into()
        } else if !self.records.is_text(row.text) {
            NOT_TEXT.into()
        } else if !header.widths.contains(&row.ends.len()) || !row.cells().skip(self.targets.len()).all(is_blank) {
            let cells = |count| if count == 1 { "1 cell".into() } else { format!("{count} cells") };
            format!("the row has {}, but the header has {}", cells(row.ends.len()), cells(self.targets.len()))
        } else {
            return true;
        };
        self.rows.reject(reason, position(), Record::Text(row.text));
        false
    }

    /// Where a writer never quotes, a cell that starts with a quote and a later one that ends with one look like a
    /// single cell. Each line of it then has the tabs of a whole row.
    fn warn_if_joined(&self, row: Row<'_>) {
        let is_whole_row = |line: &[u8]| memchr::memchr_iter(b'\t', line).count() + 1 == self.targets.len();
        if memchr::memchr(b'\n', row.text).is_some() && row.text.split(|byte| *byte == b'\n').all(is_whole_row) {
            let position = self.records.position_at(row.start);
            let message =
                format!("{position}: quotes join lines that look like rows; if they are, give --escapes none");
            self.session.warn("rows that quotes may have joined", message);
        }
    }

    fn warn_if_totals(&self, last: Row<'_>) {
        let first_cell = last.cells().next().map(|(_, cell)| self.habits.style.text(cell).to_lowercase());
        if matches!(first_cell.as_deref(), Some("total" | "totals" | "total:" | "grand total")) {
            let position = self.records.position_at(last.start);
            self.session.warn("rows of totals", format!("{position} looks like totals, but was loaded as a row"));
        }
    }

    #[inline(always)]
    fn push_row(&mut self, row: Row<'_>) -> Result<(), Question> {
        let (records, style, rows) = (self.records, self.habits.style, &mut *self.rows);
        for (column, ((offset, cell), target)) in row.cells().zip(&mut self.targets).enumerate() {
            let Some(value) = style.value(cell, &mut self.scratch) else {
                if let Some(field) = target.field {
                    rows.push_null(field);
                }
                continue;
            };
            let is_plain = match target.plain {
                Plain::All => true,
                Plain::Filled => !value.trim_ascii().is_empty(),
                Plain::NumberFrom(lowest) if value.len() == cell.len() => {
                    let text = &records.text[offset..];
                    if let Some(field) = target.field.filter(|_| is_plain_number(text, cell.len(), lowest)) {
                        rows.push_number_cell(field, text, cell.len());
                        continue;
                    }
                    false
                }
                Plain::NumberFrom(lowest) => is_plain_number(value, value.len(), lowest),
                Plain::IsoDate => is_iso_date(value),
                Plain::Unpadded => value.trim_ascii().len() == value.len(),
                Plain::None => false,
            };
            match target.field {
                Some(field) if is_plain => rows.push_cell(field, value, value),
                _ => target.push_respelled(value, rows, &mut self.speller, self.table).map_err(|(topic, scalar)| {
                    let (line, is_typed) = (records.line_at(row.start), scalar != Scalar::Unknown);
                    Question::Spelling(Doubt {
                        topic,
                        column,
                        line,
                        value: value.to_vec(),
                        is_typed,
                        is_time: scalar.is_time(),
                    })
                })?,
            }
        }
        let targets = &self.targets;
        let cells = || {
            targets.iter().zip(row.cells()).map(|(target, (_, cell))| (target.name.into(), style.text(cell))).collect()
        };
        rows.end_row(|| records.position_at(row.start), Record::Cells(row.text, &cells));
        Ok(())
    }
}

impl Target<'_> {
    fn resolve(&mut self, rows: &mut Rows, table: &Table) -> FieldId {
        let field = rows.field(self.name);
        let data_type = rows.data_type(field);
        let takes_points = self.habit.decimal.map_or(table.presumes_point(), |decimal| decimal == Decimal::Point);
        let any = if self.is_optional { Plain::Filled } else { Plain::All };
        self.plain = match data_type.scalar {
            _ if data_type.array || self.is_excluded => any,
            Scalar::String => any,
            Scalar::Unknown => Plain::None,
            scalar if scalar.is_number() => Plain::NumberFrom(if takes_points { b'-' } else { b'0' }),
            scalar if scalar.is_time() => Plain::IsoDate,
            _ => Plain::Unpadded,
        };
        *self.field.insert(field)
    }

    /// The error is what must be settled first, and the column's type.
    #[inline(never)]
    fn push_respelled(
        &mut self,
        value: &[u8],
        rows: &mut Rows,
        speller: &mut Speller,
        table: &Table,
    ) -> Result<(), (Topic, Scalar)> {
        let is_blank = value.trim_ascii().is_empty();
        let field = match self.field {
            _ if is_blank && self.is_optional => return Ok(()),
            Some(field) => field,
            None => self.resolve(rows, table),
        };
        let scalar = rows.data_type(field).scalar;
        match self.plain {
            Plain::All | Plain::Filled => rows.push_cell(field, value, value),
            _ if is_blank && scalar != Scalar::Unknown => rows.push_null(field),
            _ => {
                let plain =
                    speller.respell(value, self.habit, table.presumes_point()).map_err(|topic| (topic, scalar))?;
                rows.push_cell(field, value, plain);
            }
        }
        Ok(())
    }
}

/// `text` starts with a cell of `length` bytes, and may go on after it.
#[inline(always)]
fn is_plain_number(text: &[u8], length: usize, lowest: u8) -> bool {
    let is_in_range = match text.first_chunk::<16>() {
        Some(lane) if length <= 16 => {
            let above = u8x16::from(*lane) - u8x16::splat(lowest);
            above.min(u8x16::splat(b'9' - lowest)).simd_eq(above).to_bitmask().trailing_ones() as usize >= length
        }
        _ => text[..length].iter().all(|byte| (lowest..=b'9').contains(byte)),
    };
    is_in_range && text[..length].last().is_some_and(|last| *last != b'-')
}

#[inline(always)]
fn is_iso_date(text: &[u8]) -> bool {
    match text {
        [_, _, _, _, b'-', _, _, b'-', _, _] => true,
        [_, _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', _, _, rest @ ..] => {
            !matches!(rest, [.., b'M' | b'm' | b' '] | [_, _, _, b',', ..])
        }
        _ => false,
    }
}
