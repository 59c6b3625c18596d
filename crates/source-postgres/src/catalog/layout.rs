//! What a position keeps of its table, to tell later whether rows have changed with no word in the log.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Form, Selected, Table};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub oid: u32,
    /// Each column's name, type and modifier, by its number.
    columns: BTreeMap<i16, (String, u32, i32)>,
    /// The names that columns have had before.
    pub retired: BTreeSet<String>,
    /// The columns that were not read.
    withheld: BTreeSet<i16>,
    stamp: u64,
    /// The file of each leaf.
    files: BTreeMap<u32, u32>,
    /// The values of its columns' enums.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<u32, String>,
    /// For a table that its publication does not list by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standing: Option<Standing>,
}

/// What shows that a publication of all tables, or of a schema, has been without a table for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub placed_by: Option<String>,
    /// The schema's entry in the publication.
    pub schema_entry: u32,
    /// Its table of long values, or zero.
    pub toast: u32,
}

impl Layout {
    pub fn new(selected: &Selected, before: Option<&Self>) -> Self {
        let table = &selected.table;
        let earlier = before.iter().flat_map(|old| old.retired.iter().chain(old.columns.values().map(|old| &old.0)));
        let columns = table.columns.iter();
        Self {
            oid: table.oid,
            columns: columns
                .map(|column| (column.number, (column.name.clone(), column.type_oid, column.modifier)))
                .collect(),
            retired: earlier.filter(|name| table.column(name).is_none()).cloned().collect(),
            withheld: table
                .columns
                .iter()
                .filter(|column| !selected.wants(&column.name))
                .map(|column| column.number)
                .collect(),
            stamp: table.stamp(),
            files: table.leaves.iter().map(|leaf| (leaf.oid, leaf.file)).collect(),
            labels: labels(selected).map(|(oid, label)| (*oid, label.clone())).collect(),
            standing: before.and_then(|old| old.standing.clone()),
        }
    }

    pub fn has_columns_of(&self, other: &Self) -> bool {
        self.columns == other.columns
    }

    /// Whether a row's page may no longer be where it was.
    pub fn have_rows_moved(&self, table: &Table) -> bool {
        self.files.iter().any(|(oid, file)| !table.leaves.iter().any(|leaf| (leaf.oid, leaf.file) == (*oid, *file)))
    }

    /// Whether a publication that does not list the table by name has been without it for a while.
    pub fn has_moved_since(&self, old: &Self) -> bool {
        let place = |standing: &Standing| (standing.placed_by.clone(), standing.schema_entry);
        old.standing.is_some() && old.standing.as_ref().map(place) != self.standing.as_ref().map(place)
    }

    /// SET UNLOGGED and SET LOGGED give a new file and a new table of long values. TRUNCATE and VACUUM FULL keep the
    /// latter, so only without one do they look the same.
    pub fn may_have_been_unlogged_since(&self, old: &Self) -> bool {
        let mut standings = old.standing.iter().zip(&self.standing);
        old.files.get(&self.oid) != self.files.get(&self.oid)
            && standings.any(|(old, new)| old.toast == 0 || old.toast != new.toast)
    }

    /// The partitions that `table` has gained, and that may have brought rows with them.
    pub fn attached_leaves(&self, table: &Table) -> impl Iterator<Item = u32> {
        table.leaves.iter().filter(|leaf| !leaf.is_native && !self.files.contains_key(&leaf.oid)).map(|leaf| leaf.oid)
    }

    /// Why the rows that were read under this layout may not be those of the table now.
    pub fn why_stale(&self, selected: &Selected) -> Option<String> {
        let table = &selected.table;
        // A table's first file has the table's number.
        let was_new_one_emptied = table
            .leaves
            .iter()
            .any(|leaf| leaf.is_native && leaf.file != leaf.oid && !self.files.contains_key(&leaf.oid));
        let lost_partition = table.form == Form::Partitioned && (self.have_rows_moved(table) || was_new_one_emptied);
        self.why_values_differ(selected)
            .or(lost_partition.then(|| "a partition was detached, emptied or rewritten".into()))
    }

    /// As [`Self::why_stale`], but only for what has been done to the columns of the same table.
    pub fn why_values_differ(&self, selected: &Selected) -> Option<String> {
        let table = Some(&selected.table).filter(|table| table.oid == self.oid)?;
        for column in selected.columns() {
            let name = &column.name;
            let was_taken = self.retired.contains(name) || self.columns.values().any(|(old, ..)| old == name);
            let is_filled =
                !column.generated.is_empty() || table.leaves.iter().any(|leaf| leaf.backfilled.contains(name));
            match self.columns.get(&column.number) {
                _ if self.withheld.contains(&column.number) => return Some(format!("`{name}` is no longer excluded")),
                Some((old, ..)) if old != name => return Some(format!("`{old}` was renamed to `{name}`")),
                None if is_filled => return Some(format!("`{name}` was added with a value for every row")),
                None if was_taken => return Some(format!("`{name}` was dropped and added again")),
                _ => {}
            }
        }
        for (oid, label) in labels(selected) {
            if let Some(old) = self.labels.get(oid).filter(|old| *old != label) {
                return Some(format!("the value '{old}' of an enum was renamed to '{label}'"));
            }
        }
        // TRUNCATE and VACUUM FULL also give a table a new file, but alter no column.
        (self.have_rows_moved(table) && self.stamp != table.stamp()).then(|| "ALTER TABLE has rewritten it".into())
    }
}

fn labels(selected: &Selected) -> impl Iterator<Item = (&u32, &String)> {
    selected.columns().filter_map(|column| selected.table.types.labels(column.type_oid)).flatten()
}
