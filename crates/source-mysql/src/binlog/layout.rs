//! A table's columns at each place in the log, which the catalog knows only for the present.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use chferry_database::engine::Rank;

use super::ddl::{Clause, Where};
use super::tokens::{Token, tokenize};
use crate::catalog::Selected;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    /// The columns from each of these places on, which rise. `None` where they cannot be told.
    eras: Vec<(Rank, Option<Vec<Known>>)>,
    /// The names that columns have had since the last snapshot. The destination still has their values.
    retired: BTreeSet<String>,
}

/// What the log does not say about a column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Known {
    pub name: String,
    family: Family,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unsigned: bool,
    /// It is excluded, or was under an earlier name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_withheld: bool,
    /// Of an enum or a set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
}

/// Within one of the named families, a strict ALTER TABLE keeps every value or fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Family {
    Integer,
    Text,
    Enum,
    #[default]
    Other,
}

impl Known {
    /// `definition` begins with the type.
    pub fn new(name: &str, definition: &[Token]) -> Self {
        let is = |kinds| definition.first().is_some_and(|kind| kind.is(kinds));
        let family = match () {
            () if definition.iter().any(|token| token.is("AS AUTO_INCREMENT SERIAL")) => Family::Other,
            () if is("TINYINT SMALLINT MEDIUMINT INT INTEGER BIGINT") => Family::Integer,
            () if is("VARCHAR TINYTEXT TEXT MEDIUMTEXT LONGTEXT") => Family::Text,
            () if is("ENUM") => Family::Enum,
            () => Family::Other,
        };
        let listed = definition.iter().take_while(|token| is("ENUM SET") && **token != Token::Sign(')'));
        let label = |token: &Token| {
            if let Token::Quoted(label) = token { Some(label.trim_end_matches(' ').into()) } else { None }
        };
        let options = definition.iter().take_while(|token| !token.is("AS DEFAULT CHECK"));
        let is_unsigned = options.into_iter().any(|token| token.is("UNSIGNED ZEROFILL SERIAL"));
        Self { name: name.into(), family, is_unsigned, is_withheld: false, labels: listed.filter_map(label).collect() }
    }

    /// As the catalog has them now.
    pub fn all_of(selected: &Selected) -> Vec<Self> {
        let known = |column: &crate::catalog::Column| Self {
            is_withheld: !selected.wants(&column.name),
            ..Self::new(&column.name, &tokenize(&column.definition, true))
        };
        selected.table.columns.iter().map(known).collect()
    }
}

impl Layout {
    pub(crate) fn begin_era(&mut self, snapshot: Rank, selected: &Selected) {
        self.eras.push((snapshot, Some(Known::all_of(selected))));
        self.retired.clear();
    }

    /// The columns at a place, and where their era begins.
    pub(super) fn at(&self, rank: Rank) -> Option<(Rank, &[Known])> {
        let (start, columns) = self.eras.iter().rfind(|(start, _)| *start <= rank)?;
        Some((*start, columns.as_deref()?))
    }

    /// A column that was left out of the rows so far, and is wanted now.
    pub(super) fn no_longer_excluded(&self, selected: &Selected) -> Option<&str> {
        let is_wanted = |name: &str| selected.wants(name) && selected.table.column(name).is_some();
        let mut latest = self.eras.last()?.1.iter().flatten();
        latest.find(|column| column.is_withheld && is_wanted(&column.name)).map(|column| column.name.as_str())
    }

    /// Follows an ALTER TABLE at this place. Says why rows have changed with no word in the log, if they have.
    pub(super) fn alter(
        &mut self,
        rank: Rank,
        clauses: &[Clause],
        is_strict: bool,
        wants: impl Fn(&str) -> bool,
    ) -> Option<String> {
        self.eras.drain(..self.eras.iter().rposition(|(start, _)| *start <= rank)?);
        let (start, era) = &mut self.eras[0];
        let before = era.take()?;
        let is_same = |one: &str, other: &str| one.to_lowercase() == other.to_lowercase();
        let (mut columns, mut reason) = (before.clone(), None);
        let unknown = || Some("it was altered in a way that chferry cannot follow".to_owned());
        // Every clause names a column as it was before the statement, and a place as it is after.
        let mut dropped = Vec::new();
        for clause in clauses {
            let (Clause::Change { old, .. } | Clause::Rename { old, .. } | Clause::Drop(old)) = clause else {
                continue;
            };
            let Some(index) = before.iter().position(|column| is_same(&column.name, old)) else { return unknown() };
            let (old, column) = (&before[index], &mut columns[index]);
            match clause {
                Clause::Change { column: new, .. } => *column = Known { is_withheld: old.is_withheld, ..new.clone() },
                Clause::Rename { new, .. } => column.name.clone_from(new),
                _ => dropped.push(index),
            }
            let is_kept = is_strict && column.family == old.family && old.family != Family::Other;
            if column.name != old.name || dropped.contains(&index) {
                self.retired.insert(old.name.clone());
            }
            if column.name != old.name && !old.is_withheld {
                reason = Some(format!("`{}` was renamed to `{}`", old.name, column.name));
            } else if matches!(clause, Clause::Change { .. }) && !is_kept && !old.is_withheld {
                reason = Some(format!("the type of `{}` was changed", old.name));
            }
        }
        let mut indices = 0..;
        columns.retain(|_| indices.next().is_some_and(|index| !dropped.contains(&index)));
        for clause in clauses {
            let (column, place) = match clause {
                Clause::Add { column, place, is_filled } => {
                    if wants(&column.name) && (*is_filled || self.retired.contains(&column.name)) {
                        let how = if *is_filled { "with a value for every row" } else { "again" };
                        reason = Some(format!("`{}` was added {how}", column.name));
                    }
                    (Known { is_withheld: !wants(&column.name), ..column.clone() }, place)
                }
                Clause::Change { column, place: place @ (Where::First | Where::After(_)), .. } => {
                    let Some(index) = columns.iter().position(|known| known.name == column.name) else {
                        return unknown();
                    };
                    (columns.remove(index), place)
                }
                Clause::Refill | Clause::Rewrite => {
                    reason = Some("ALTER TABLE has replaced its rows".into());
                    continue;
                }
                Clause::Unknown => return unknown(),
                _ => continue,
            };
            let index = match place {
                Where::Unsaid => Some(columns.len()),
                Where::First => Some(0),
                Where::After(other) => {
                    columns.iter().position(|known| is_same(&known.name, other)).map(|index| index + 1)
                }
            };
            let Some(index) = index else { return unknown() };
            columns.insert(index, column);
        }
        (*start, *era) = (rank, Some(columns));
        reason
    }
}

#[cfg(test)]
mod tests {
    use super::super::ddl::{Effect, effect};
    use super::super::tokens::Query;
    use super::*;

    #[test]
    fn columns_follow_each_alteration_and_only_some_need_a_snapshot() {
        for (clauses, expected) in [
            ("ADD d text COMMENT 'not null, first' AFTER A, DROP b", "a d c"),
            ("ADD COLUMN (d int DEFAULT NULL, e decimal(5,2), KEY (d))", "a b c d e"),
            ("MODIFY c bigint unsigned FIRST, ALGORITHM=COPY", "c a b"),
            ("ADD d int NOT NULL FIRST", "d a b c!"),
            ("ADD d int AS (a + 1)", "a b c d!"),
            ("DROP c, ADD c int FIRST", "c a b!"),
            ("RENAME COLUMN a TO b, CHANGE b a int AFTER c", "b c a!"),
            ("MODIFY a float", "a b c!"),
            ("DROP z", "!"),
        ] {
            let columns = ["a", "b", "c"].map(|name| Known::new(name, &tokenize("int", true)));
            let mut layout = Layout { eras: vec![(Rank(1), Some(columns.into()))], ..Layout::default() };
            let query = Query {
                database: "db".into(),
                tokens: tokenize(&format!("ALTER TABLE t {clauses}"), true),
                is_strict: true,
            };
            let Effect::Alters(_, parsed, _) = effect(&query) else { panic!("{clauses}") };
            let mark = layout.alter(Rank(5), &parsed, true, |_| true).map_or("", |_| "!");
            let names =
                Vec::from_iter(layout.at(Rank(6)).into_iter().flat_map(|(_, all)| all).map(|column| &*column.name));
            assert_eq!(names.join(" ") + mark, expected, "{clauses}");
        }
    }
}
