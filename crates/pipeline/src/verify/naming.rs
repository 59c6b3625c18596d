//! Names the first differences: their keys as ClickHouse spells them, and the columns that differ.

use std::collections::HashMap;

use serde::Deserialize;

use chferry_clickhouse::sql::{hex, list, literal, name};
use chferry_clickhouse::type_name;
use chferry_core::{Batch, Column, Result};

use super::compare::{Findings, Mismatch};
use super::digest::{Term, hash_rows, terms_of};
use super::subject::Subject;
use super::{Difference, DifferenceKind, Inquiry};
use crate::load::only_rows;
use crate::server::Server;

/// Of each kind, for each stream.
const NAMED: usize = 20;
/// What stands for a row without a key.
const SHOWN_COLUMNS: usize = 5;
const SHOWN_BYTES: usize = 200;

pub(super) struct Namer<'a> {
    server: &'a Server,
    subject: &'a Subject,
    chosen: Vec<(DifferenceKind, &'a Mismatch)>,
    /// The source's rows, each alone in a batch, by their hashes.
    rows: HashMap<u64, Option<Batch>>,
}

#[derive(Deserialize)]
struct StoredRow {
    row: u64,
    shown: Vec<Option<String>>,
    terms: Vec<u64>,
}

impl<'a> Namer<'a> {
    pub fn new(inquiry: &'a Inquiry<'_>, findings: &'a Findings) -> Self {
        use DifferenceKind::{Different, Extra, Missing};
        let kind_of = |found: &Mismatch| match (found.missing.is_empty(), found.extra.is_empty()) {
            (false, false) => Different,
            (false, true) => Missing,
            (true, _) => Extra,
        };
        let all = findings.differences.iter().map(|found| (kind_of(found), found));
        let of_kind = |wanted| all.clone().filter(move |(kind, _)| *kind == wanted).take(NAMED);
        let chosen = Vec::from_iter([Missing, Extra, Different].into_iter().flat_map(of_kind));
        let rows = chosen.iter().filter_map(|(_, found)| Some((*found.missing.first()?, None))).collect();
        Self { server: &inquiry.server, subject: &inquiry.subjects[findings.subject], chosen, rows }
    }

    pub fn take(&mut self, batch: &Batch) {
        for (index, row) in hash_rows(self.subject, batch).rows.iter().enumerate() {
            if let Some(place @ None) = self.rows.get_mut(row) {
                *place = Some(only_rows(batch, |other| other == index));
            }
        }
    }

    pub fn finish(self) -> Result<Vec<Difference>> {
        let terms = self.subject.terms.iter();
        let shown = match self.subject.key.is_empty() {
            true => Vec::from_iter(terms.filter(|term| !term.column.starts_with("__")).take(SHOWN_COLUMNS)),
            false => terms.filter(|term| self.subject.key.contains(&term.field)).collect(),
        };
        let stored = self.stored_rows(&shown)?;
        let mut named = Vec::new();
        for (kind, found) in &self.chosen {
            let source = found.missing.first().and_then(|row| self.rows[row].as_ref());
            let stored = stored.iter().find(|stored| Some(&stored.row) == found.extra.first());
            let (values, columns) = match (source, stored) {
                (source, Some(stored)) => {
                    (stored.shown.clone(), source.map(|row| self.differing(row, stored)).unwrap_or_default())
                }
                (Some(row), None) => (self.spell(row, &shown)?, Vec::new()),
                // It has changed since.
                (None, None) => continue,
            };
            let key = shown.iter().zip(values).map(|(term, value)| (term.column.clone(), value.into())).collect();
            named.push(Difference { kind: *kind, key, columns });
        }
        Ok(named)
    }

    fn stored_rows(&self, shown: &[&Term]) -> Result<Vec<StoredRow>> {
        let with_extra = self.chosen.iter().filter(|(_, found)| !found.extra.is_empty());
        let keys = list(with_extra.map(|(_, found)| found.key.to_string()));
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let terms = list(self.subject.terms.iter().map(|term| format!("toUInt64({})", term.sql())));
        let values = [texts_sql(shown.iter().map(|term| name(&term.column))), format!("[{terms}]")];
        let rows = self.subject.rows_sql(&values, &format!("__key IN ({keys})"));
        let sql =
            format!("SELECT __row AS row, __0 AS shown, __1 AS terms FROM ({rows}) WHERE __live LIMIT 1 BY __row");
        self.server.select(&sql)
    }

    fn differing(&self, row: &Batch, stored: &StoredRow) -> Vec<String> {
        let mut source = HashMap::new();
        for (term, column) in terms_of(self.subject, row) {
            let mut sum = [0];
            term.add(column, &mut sum);
            source.insert(term.field, sum[0]);
        }
        let terms = self.subject.terms.iter().zip(&stored.terms);
        let differs = terms.filter(|(term, stored)| source.remove(&term.field).unwrap_or(0) != **stored);
        let mut columns = Vec::from_iter(differs.map(|(term, _)| term.column.clone()));
        columns.extend(source.into_iter().filter(|(_, term)| *term != 0).map(|(field, _)| field));
        columns
    }

    fn spell(&self, row: &Batch, shown: &[&Term]) -> Result<Vec<Option<String>>> {
        let mut cells = Vec::new();
        for term in shown {
            let mut cell = Vec::new();
            row.schema
                .position(&term.field)
                .and_then(|index| row.columns[index].as_ref())
                .inspect(|it| it.cells().write_next(&mut cell));
            // A long value would not fit in the statement.
            if cell.is_empty() || cell.len() > 20 * SHOWN_BYTES {
                let mut blank = Column::new(term.data_type);
                blank.pad(1);
                cell.clear();
                blank.cells().write_next(&mut cell);
            }
            cells.extend(cell);
        }
        let types =
            list(shown.iter().enumerate().map(|(index, term)| format!("c{index} {}", type_name(term.data_type))));
        let texts = texts_sql((0..shown.len()).map(|index| format!("c{index}")));
        self.server.select_value(&format!(
            "SELECT {texts} AS value FROM format(RowBinary, {}, unhex('{}'))",
            literal(&types),
            hex(&cells)
        ))
    }
}

fn texts_sql(values: impl Iterator<Item = String>) -> String {
    let text = |value| format!("CAST(toValidUTF8(left(toString({value}), {SHOWN_BYTES})) AS Nullable(String))");
    format!("[{}]", list(values.map(text)))
}
