//! What a server and a table must be like for the log to give every change, each lack with its cure.

use serde::Deserialize;

use chferry_core::Error;

use super::publication::GENERATED_SINCE;
use crate::catalog::{Leaf, Table};
use crate::client::{Connection, list, name};
use crate::fault::Outcome;

#[derive(Deserialize)]
pub(super) struct Server {
    wal_level: String,
    is_rds: bool,
    bounds_slots: bool,
}

/// What the publication sends of generated columns.
#[derive(Clone, Copy)]
pub(super) struct Generated {
    pub version: u32,
    pub are_published: bool,
}

impl Server {
    pub fn read(connection: &mut Connection) -> Outcome<Self> {
        connection.select_one(
            "SELECT current_setting('wal_level') AS wal_level, to_regrole('rds_superuser') IS NOT NULL AS is_rds, \
                current_setting('max_slot_wal_keep_size') <> '-1' AS bounds_slots",
        )
    }

    pub fn refusal(&self) -> Option<Error> {
        (self.wal_level != "logical").then(|| {
            let cure = match self.is_rds {
                true => "set rds.logical_replication to 1 in the parameter group, and reboot",
                false => {
                    "run in Postgres: ALTER SYSTEM SET wal_level = logical; and restart it \
                    (on RDS, set the parameter rds.logical_replication to 1)"
                }
            };
            Error::new(format!("reading changes needs wal_level = logical, and Postgres has {}", self.wal_level))
                .with_hint(cure)
        })
    }

    pub fn risk(&self) -> Option<Error> {
        (!self.bounds_slots).then(|| {
            let cure = match self.is_rds {
                true => "set max_slot_wal_keep_size in the parameter group",
                false => "run in Postgres: ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();",
            };
            Error::new("nothing bounds the WAL that Postgres keeps for a slot, so a sync that stops can fill its disk")
                .with_hint(cure)
        })
    }
}

/// Why publishing the table would make Postgres refuse its own UPDATE and DELETE.
pub(super) fn harm(table: &Table, key: &[String], generated: Generated) -> Option<Error> {
    let label = table.label();
    if let Some(leaf) = table.leaves.iter().find(|leaf| !leaf.has_identity()).filter(|_| table.is_table()) {
        let cause =
            format!("{label} has no replica identity, so Postgres would refuse updates to it while it is synced");
        let cure = match key {
            [] => format!("run in Postgres: ALTER TABLE {} ADD PRIMARY KEY (...);", table.sql()),
            _ => identity_cure(leaf, key),
        };
        return Some(refuse(cause, cure, &label));
    }
    let unsent = table
        .columns
        .iter()
        .filter(|column| generated.version >= GENERATED_SINCE && !generated.is_sent(&column.generated));
    let mut in_identity = unsent.filter(|column| table.leaves.iter().any(|leaf| identifies(leaf, &column.name)));
    in_identity.next().map(|column| {
        let cause = format!(
            "the replica identity of {label} includes the generated column `{}`, which is not published",
            column.name
        );
        refuse(cause, format!("run in Postgres: ALTER TABLE {} REPLICA IDENTITY DEFAULT;", table.sql()), &label)
    })
}

/// Why the log would not keep a table with this key and these columns equal to the source.
pub(super) fn lack(table: &Table, key: &[String], wants: impl Fn(&str) -> bool, generated: Generated) -> Option<Error> {
    let label = table.label();
    let refuse = |cause: String, cure: String| Some(refuse(cause, cure, &label));
    if !table.is_table() {
        let cause = format!("Postgres logs no changes of {label}, which is a view or has rows on another server");
        return refuse(cause, "sync the tables behind it;".into());
    }
    if let Some(leaf) = table.leaves.iter().find(|leaf| !leaf.is_logged) {
        return refuse(
            format!("{label} is unlogged"),
            format!("run in Postgres: ALTER TABLE {} SET LOGGED;", leaf.sql),
        );
    }
    if key.is_empty() {
        let cure =
            format!("name one with --key; or run in Postgres: ALTER TABLE {} ADD PRIMARY KEY (...);", table.sql());
        return refuse(format!("{label} has no key to apply its changes by"), cure);
    }
    if let Some(column) = key.iter().find(|column| table.column(column).is_none() || !wants(column)) {
        let cure = "name the key with --key, and add --replace if it has changed;";
        return refuse(format!("{label} has no column `{column}` to read as its key"), cure.into());
    }
    if table.key.as_ref().is_some_and(|own| own.is_deferrable && own.columns == key) {
        let cause = format!("the key of {label} is deferrable, so two rows can share it within a transaction");
        return refuse(cause, "name a key that is always unique with --key;".into());
    }
    if let Some(leaf) = table.leaves.iter().find(|leaf| !key.iter().all(|column| identifies(leaf, column))) {
        let cause = format!(
            "the replica identity of {label} does not include its key ({}), so deletes would lack it",
            list(key)
        );
        return refuse(cause, identity_cure(leaf, key));
    }
    let column = table.columns.iter().find(|column| wants(&column.name) && !generated.is_sent(&column.generated))?;
    let cure = format!("add --exclude '{label}:{}';", column.name);
    refuse(format!("the log does not have the values of the generated column `{}` of {label}", column.name), cure)
}

impl Generated {
    fn is_sent(self, generated: &str) -> bool {
        generated.is_empty() || (generated == "s" && self.are_published)
    }
}

fn identifies(leaf: &Leaf, column: &String) -> bool {
    leaf.has_full_identity || leaf.identity.contains(column)
}

fn identity_cure(leaf: &Leaf, key: &[String]) -> String {
    format!(
        "run in Postgres: ALTER TABLE {} REPLICA IDENTITY FULL; or with a unique index on ({}), REPLICA IDENTITY USING INDEX;",
        leaf.sql,
        list(key.iter().map(|column| name(column)))
    )
}

fn refuse(cause: String, cure: String, label: &str) -> Error {
    Error::usage(cause).with_hint(format!(
        "{cure} or read it with --cursor or --mode overwrite; or leave it out with --skip-stream '{label}'"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::tests::table;

    /// The message and the hint, for the table (id, n) after `alter`.
    fn refusal(key: &str, version: u32, alter: fn(&mut Table)) -> String {
        let (mut table, key) = (table(&["id", "n"]), Vec::from_iter(key.split_terminator(',').map(String::from)));
        alter(&mut table);
        let generated = Generated { version, are_published: version >= GENERATED_SINCE };
        let refusal = harm(&table, &key, generated).or_else(|| lack(&table, &key, |_| true, generated));
        refusal.map(|refusal| format!("{refusal} {}", refusal.hint().unwrap())).unwrap_or_default()
    }

    #[test]
    fn the_replica_identity_must_exist_and_cover_the_key() {
        assert_eq!(refusal("id", 18, |_| {}), "");
        assert_eq!(refusal("n", 18, |table| table.leaves[0].has_full_identity = true), "");
        assert!(refusal("id,n", 18, |_| {}).contains("ALTER TABLE public.t REPLICA IDENTITY FULL"));
        assert!(refusal("", 18, |table| table.leaves[0].identity.clear()).contains("ADD PRIMARY KEY"));
        assert!(refusal("", 18, |table| table.leaves[0].has_full_identity = true).contains("--key"));
        assert!(refusal("id", 18, |table| table.leaves[0].is_logged = false).contains("SET LOGGED"));
    }

    #[test]
    fn a_generated_column_must_be_in_the_log() {
        assert_eq!(refusal("id", 18, |table| table.columns[1].generated = "s".into()), "");
        assert!(refusal("id", 17, |table| table.columns[1].generated = "s".into()).contains("--exclude 'public.t:n'"));
        let virtual_in_identity =
            |table: &mut Table| (table.columns[1].generated, table.leaves[0].has_full_identity) = ("v".into(), true);
        assert!(refusal("id", 18, virtual_in_identity).contains("REPLICA IDENTITY DEFAULT"));
    }
}
