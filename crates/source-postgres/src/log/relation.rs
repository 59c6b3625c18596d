//! A table's columns as the log had them at the time of a change, matched by name with those that it has now.

use super::pgoutput::SentColumn;
use crate::catalog::{Form, Layout, Selected, Table};
use crate::values::Kind;

pub(super) struct Relation {
    pub sent: Vec<SentColumn>,
    /// For each cell of a row; `None` if it is excluded.
    pub kinds: Vec<Option<Kind>>,
    /// The cells of the stream's key.
    pub key: Vec<usize>,
    /// Whether these are the columns that the catalog has.
    pub is_current: bool,
    /// Its rows cannot be taken: it lacks the key or had a wider one, or which column a name stood for cannot be told.
    pub is_strange: bool,
}

impl Relation {
    pub fn new(sent: Vec<SentColumn>, selected: &Selected, layout: &Layout, key: &[String]) -> Self {
        let table = &selected.table;
        let kind =
            |column: &SentColumn| selected.wants(&column.name).then(|| table.types.resolve(column.type_oid, -1).0);
        let is_known =
            |name: &String| table.column(name).is_some() || layout.retired.contains(name) || !selected.wants(name);
        // Each partition has a replica identity of its own, which the root's description does not show.
        let is_in_key = |name: &String| {
            sent.iter()
                .position(|column| column.name == *name && (column.in_identity || table.form == Form::Partitioned))
        };
        let key_cells: Option<Vec<_>> = key.iter().map(is_in_key).collect();
        let is_sent = |name: &String| sent.iter().any(|column| column.name == *name);
        let expected = table.columns.iter().filter(|column| selected.wants(&column.name) || is_sent(&column.name));
        let expected = expected.map(|column| (&column.name, column.type_oid, column.modifier));
        Self {
            kinds: sent.iter().map(kind).collect(),
            is_current: expected.eq(sent.iter().map(|column| (&column.name, column.type_oid, column.modifier))),
            is_strange: key_cells.is_none()
                || !sent.iter().all(|column| is_known(&column.name))
                || had_wider_key(&sent, table)
                || may_hide_excluded(&sent, selected),
            key: key_cells.unwrap_or_default(),
            sent,
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = Option<(&str, Kind)>> {
        self.sent.iter().zip(&self.kinds).map(|(column, kind)| Some((column.name.as_str(), (*kind)?)))
    }
}

/// Whether rows were told apart by a column that no longer does so. A full identity has all, and says nothing.
fn had_wider_key(sent: &[SentColumn], table: &Table) -> bool {
    let identifies = |name| table.leaves.iter().any(|leaf| leaf.has_full_identity || leaf.identity.contains(name));
    table.form == Form::Table
        && sent.iter().any(|column| !column.in_identity)
        && sent.iter().any(|column| column.in_identity && !identifies(&column.name))
}

/// Whether an excluded column may have borne the name of another. Columns keep their order through any renaming.
fn may_hide_excluded(sent: &[SentColumn], selected: &Selected) -> bool {
    let then = Vec::from_iter(sent.iter().map(|column| column.name.as_str()));
    let now = Vec::from_iter(selected.table.columns.iter().map(|column| column.name.as_str()));
    let excluded = |names: &[&str]| names.iter().filter(|name| !selected.wants(name)).count();
    let has_moved = |(place, name): (usize, &&str)| {
        let place_now = now.iter().position(|other| other == name).filter(|_| selected.wants(name));
        place_now.is_some_and(|place_now| excluded(&then[..place]) != excluded(&now[..place_now]))
    };
    excluded(&now) > 0 && excluded(&then) == excluded(&now) && then.iter().enumerate().any(has_moved)
}
