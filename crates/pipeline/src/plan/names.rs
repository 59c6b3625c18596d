//! Columns that the user's options name. One that the source never had is a wrong call: a mistyped `--exclude` would
//! leak the very column that it was meant to keep out.

use chferry_clickhouse::sql::list;
use chferry_core::source::Stream;
use chferry_core::{Error, Result};

use super::Shaping;
use super::select::SelectedTable;

/// The names that nothing has proved yet.
#[derive(Default)]
pub(crate) struct NamedColumns(Vec<Named>);

struct Named {
    flag: &'static str,
    field: String,
    /// It is proved if any of these tables has it.
    tables: Vec<usize>,
    proved: bool,
    /// Fields that those tables are known to have, for the hint.
    others: Vec<String>,
}

impl NamedColumns {
    /// Notes the names in `shaping` that earlier runs have not used already.
    pub fn add(&mut self, table: usize, stream: &Stream, shaping: &Shaping, remembered: &Shaping) {
        let before = names(remembered);
        for (flag, field) in names(shaping).into_iter().filter(|named| !before.contains(named)) {
            // These two may be meant for just some of the streams; a key or a sort key is needed by each table.
            let is_same = |named: &&mut Named| {
                named.flag == flag
                    && named.field == *field
                    && (matches!(flag, "--exclude" | "--type") || named.tables == [table])
            };
            if !self.0.iter_mut().any(|named| is_same(&named)) {
                self.0.push(Named {
                    flag,
                    field: field.clone(),
                    tables: Vec::new(),
                    proved: false,
                    others: Vec::new(),
                });
            }
            let named =
                self.0.iter_mut().rev().find(|named| named.flag == flag && named.field == *field).expect("just added");
            if !named.tables.contains(&table) {
                named.tables.push(table);
            }
            named.proved |= stream.fields.iter().any(|known| known.name == *field);
            named.others.extend(stream.fields.iter().map(|known| known.name.clone()));
        }
    }

    /// Takes `fields` as being in `table`.
    pub fn prove<'a>(&mut self, table: usize, fields: impl Iterator<Item = &'a str>) {
        for field in fields {
            self.0.retain(|named| !(named.field == field && named.tables.contains(&table)));
        }
    }

    pub fn all_proved(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn refuse_certain_absences(&mut self, tables: &[SelectedTable]) -> Result<()> {
        self.0.retain(|named| !named.proved);
        let is_whole = |stream: &Stream| stream.fields_are.is_whole() && !stream.fields.is_empty();
        self.refuse(|_, named| named.iter().all(|table| tables[*table].streams.iter().all(is_whole)))
    }

    /// Fails for the first unproved name whose flag and tables meet `is_final`.
    pub fn refuse(&self, is_final: impl Fn(&str, &[usize]) -> bool) -> Result<()> {
        self.0.iter().find(|named| is_final(named.flag, &named.tables)).map_or(Ok(()), |named| Err(named.error()))
    }
}

impl Named {
    fn error(&self) -> Error {
        let squash = |name: &str| name.to_lowercase().replace([' ', '_', '-'], "");
        let hint = match self.others.iter().find(|other| squash(other) == squash(&self.field)) {
            Some(similar) => format!("did you mean `{similar}`?"),
            None if self.others.is_empty() => "`chferry discover` lists the source's columns".into(),
            None => format!("it has: {}", list(self.others.iter().take(30).cloned())),
        };
        Error::usage(format!("{} names `{}`, but the source has no such column", self.flag, self.field)).with_hint(hint)
    }
}

fn names(shaping: &Shaping) -> Vec<(&'static str, &String)> {
    let key = shaping.key.iter().filter(|_| shaping.key_is_given).map(|field| ("--key", field));
    let cursor = shaping.cursor.iter().filter(|_| shaping.cursor_is_given).map(|field| ("--cursor", field));
    key.chain(cursor)
        .chain(shaping.sort_fields.iter().map(|field| ("--order-by or --partition-by", field)))
        .chain(shaping.ttl_fields.iter().map(|field| ("--ttl", field)))
        .chain(shaping.types.iter().map(|(field, _)| ("--type", field)))
        .chain(shaping.exclude.iter().map(|field| ("--exclude", field)))
        .collect()
}
