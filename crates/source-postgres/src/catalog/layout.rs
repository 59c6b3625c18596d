//! What a position keeps of its table, to tell later whether rows have changed with no word in the log.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Form, Selected, Table};
use crate::client::list;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub oid: u32,
    /// Each column's name, type and modifier, by its number.
    columns: BTreeMap<i16, (String, u32, i32)>,
    /// The names that columns have had before.
    pub retired: BTreeSet<String>,
    /// The columns that were not read.
    withheld: BTreeSet<i16>,
    /// It changes whenever any column is altered.
    stamp: u64,
    /// The file of each leaf.
    files: BTreeMap<u32, u32>,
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
            stamp: stamp(table),
            files: table.leaves.iter().map(|leaf| (leaf.oid, leaf.file)).collect(),
        }
    }

    pub fn has_columns_of(&self, other: &Self) -> bool {
        self.columns == other.columns
    }

    /// Whether a row's page may no longer be where it was.
    pub fn have_rows_moved(&self, table: &Table) -> bool {
        self.files.iter().any(|(oid, file)| !table.leaves.iter().any(|leaf| (leaf.oid, leaf.file) == (*oid, *file)))
    }

    /// The partitions that `table` has gained.
    pub fn new_leaves(&self, table: &Table) -> Vec<u32> {
        table.leaves.iter().map(|leaf| leaf.oid).filter(|oid| !self.files.contains_key(oid)).collect()
    }

    /// Why the rows that were read under this layout may not be those of the table now.
    pub fn why_stale(&self, selected: &Selected) -> Option<String> {
        let table = &selected.table;
        if self.oid != table.oid {
            return Some("it was created anew".into());
        }
        let lost_partition = table.form == Form::Partitioned && self.have_rows_moved(table);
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
        // TRUNCATE and VACUUM FULL also give a table a new file, but alter no column.
        (self.have_rows_moved(table) && self.stamp != stamp(table)).then(|| "ALTER TABLE has rewritten it".into())
    }
}

fn stamp(table: &Table) -> u64 {
    xxh3_64(list(table.columns.iter().map(|column| &column.altered_by)).as_bytes())
}
