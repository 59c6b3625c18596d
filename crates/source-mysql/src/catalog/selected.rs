//! A stream's table, less the columns that are excluded under any name that they have had.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use chferry_core::Result;
use chferry_database::columns;
use chferry_database::engine::{self, Session};
use chferry_database::text::list;

use super::{Column, Table};
use crate::MySql;

/// Each column's name, with the one that it was excluded under.
type Exclusions = Vec<(String, Option<String>)>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Notes {
    /// For each stream that has excluded columns.
    exclusions: BTreeMap<String, Exclusions>,
}

#[derive(Default)]
pub struct Selected {
    stream: usize,
    pub(crate) table: Table,
    excluded: BTreeSet<String>,
    /// For a snapshot that joins the log, the hashes of the keys that it leaves to the log.
    pub(crate) left_to_log: HashSet<u64>,
}

impl Selected {
    /// Brings the sync's exclusions up to date, and gives the stream's shape the columns that it lacks.
    pub(crate) fn new(session: &Session<'_, MySql>, stream: usize, table: Table) -> Result<Self> {
        let (shape, label, books) = (&session.plan.streams[stream].shape, table.label(), &mut session.books.lock());
        books.refuse_new_key(stream, &table.key)?;
        let mut excluded = columns::excluded(shape);
        let before = books.shared.notes.exclusions.remove(&label).unwrap_or_default();
        if !excluded.is_empty() {
            let now = trace(&before, &Vec::from_iter(table.columns.iter().map(|column| &*column.name)), &excluded);
            for (name, old) in now.iter().filter_map(|(name, old)| Some((name, old.as_ref()?))) {
                if excluded.insert(name.clone()) && before.iter().all(|(known, _)| known != name) {
                    session.warn(&format!("`{name}` of {label} is excluded, since it may be `{old}` under a new name"));
                }
                shape.exclude(name);
            }
            books.shared.notes.exclusions.insert(label.clone(), now);
        }
        if books.shared.notes.exclusions.get(&label).map_or(&[][..], Vec::as_slice) != before {
            books.checkpoint_all(None)?;
        }
        let selected = Self { stream, table, excluded, left_to_log: HashSet::new() };
        columns::declare(shape, selected.columns().map(|column| (&column.name, column.data_type(false))))?;
        Ok(selected)
    }

    pub(crate) fn wants(&self, name: &str) -> bool {
        !self.excluded.contains(name)
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = &Column> {
        self.table.columns.iter().filter(|column| self.wants(&column.name))
    }

    /// The key's columns, if their values may be kept in a position and written back into SQL.
    pub(crate) fn ordered_key(&self) -> Option<Vec<&Column>> {
        let fit = |name: &String| self.table.column(name).filter(|column| self.wants(name) && column.is_comparable());
        self.table.is_key_ordered.then(|| self.table.key.iter().map(fit).collect())?
    }

    /// It is another whenever a read that is under way cannot go on.
    pub(crate) fn fingerprint(&self) -> String {
        describe(self.ordered_key().unwrap_or_default())
    }
}

impl engine::Table for Selected {
    fn stream(&self) -> usize {
        self.stream
    }
}

/// Each column's name and all that decides how its values are sent.
pub(crate) fn describe<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    list(columns.into_iter().map(|column| format!("{} {} {}", column.name, column.definition, column.charset)))
}

/// MySQL does not tell which column a new name stands for. So one is excluded if an excluded name is gone, or if it
/// has the place of an excluded one while any name is gone.
fn trace(before: &Exclusions, names: &[&str], excluded: &BTreeSet<String>) -> Exclusions {
    let origin = |(_, origin): &(String, Option<String>)| origin.clone().filter(|origin| excluded.contains(origin));
    let gone = || before.iter().filter(|(old, _)| !names.contains(&old.as_str()));
    let traced = names.iter().enumerate().map(|(place, name)| {
        let inherited = match before.iter().find(|(old, _)| old == name) {
            Some(same) => origin(same),
            None => gone().find_map(origin).or_else(|| gone().next().and(before.get(place)).and_then(origin)),
        };
        ((*name).to_owned(), inherited.or_else(|| excluded.get(*name).cloned()))
    });
    traced.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exclusion_follows_its_column_through_renames() {
        let excluded_after = |steps: &[&str]| {
            let step = |before, names: &&str| trace(&before, &Vec::from_iter(names.split(' ')), &["ssn".into()].into());
            list(steps.iter().fold(Vec::new(), step).into_iter().filter_map(|(name, origin)| origin.and(Some(name))))
        };
        assert_eq!(excluded_after(&["id ssn n", "id ssn n note"]), "ssn");
        assert_eq!(excluded_after(&["id ssn n", "id tax n", "id code n", "id code n note"]), "code");
        assert_eq!(excluded_after(&["id ssn n", "id old ssn"]), "old, ssn");
        assert_eq!(excluded_after(&["id ssn n", "id n", "id n note"]), "");
    }
}
