//! The publication, which says whose changes the slot sends: the sync's own, or one that the user names.

use std::collections::HashMap;

use serde::Deserialize;

use chferry_core::Error;

use super::Names;
use crate::catalog::{Form, Selected, Standing, Table};
use crate::client::{Connection, list, literal, name};
use crate::fault::{Fault, Outcome, code};

/// The first version that can publish stored generated columns.
pub(super) const GENERATED_SINCE: u32 = 18;
const SCHEMAS_SINCE: u32 = 15;
const SCHEMAS: &str = "(SELECT json_object_agg(nspname, s.oid::int8) \
    FROM pg_publication_namespace s JOIN pg_namespace n ON n.oid = pnnspid WHERE pnpubid = p.oid)";

#[derive(Deserialize)]
pub(super) struct Publication {
    pub oid: u32,
    /// The transaction that last changed its options.
    pub revision: u32,
    pub has_generated: bool,
    has_every_operation: bool,
    goes_by_root: bool,
    /// By the table's number.
    members: HashMap<u32, Member>,
    /// The entry of each schema that it has whole, by its name.
    schemas: HashMap<String, u32>,
}

#[derive(Deserialize)]
struct Member {
    entry: u32,
    sql: String,
}

#[derive(Deserialize)]
pub(super) struct Published {
    schemaname: String,
    tablename: String,
    attnames: Option<Vec<String>>,
    rowfilter: Option<String>,
}

impl Published {
    pub fn is(&self, table: &Table) -> bool {
        self.schemaname == table.schema && self.tablename == table.name
    }
}

pub(super) fn published(connection: &mut Connection, names: &Names) -> Outcome<Vec<Published>> {
    connection.select(&format!("SELECT * FROM pg_publication_tables WHERE pubname = {}", literal(names.publication())))
}

impl Publication {
    pub fn read(connection: &mut Connection, names: &Names) -> Outcome<Option<Self>> {
        let schemas = if connection.version < SCHEMAS_SINCE { "NULL" } else { SCHEMAS };
        let sql = format!(
            "SELECT p.oid::int8 AS oid, p.xmin::text::int8 AS revision, pubviaroot AS goes_by_root, \
                pubinsert AND pubupdate AND pubdelete AND pubtruncate AS has_every_operation, \
                coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false) AS has_generated, \
                (SELECT coalesce(json_object_agg(prrelid::int8, json_build_object('entry', oid::int8, 'sql', prrelid::regclass)), '{{}}') \
                 FROM pg_publication_rel WHERE prpubid = p.oid) AS members, coalesce({schemas}, '{{}}'::json) AS schemas \
             FROM pg_publication p WHERE pubname = {}",
            literal(names.publication())
        );
        Ok(connection.select(&sql)?.pop())
    }

    /// Zero for a table that is not listed by name.
    fn entry_of(&self, table: &Table) -> u32 {
        self.members.get(&table.oid).map_or(0, |member| member.entry)
    }

    /// It is another whenever the publication may have left out changes of the table.
    pub fn membership(&self, table: &Table) -> (u32, u32) {
        (self.revision, self.entry_of(table))
    }

    /// Postgres keeps a table that is listed by name in the publication, and logged.
    pub fn standing(&self, table: &Table) -> Option<Standing> {
        let own = table.leaves.iter().find(|leaf| leaf.oid == table.oid);
        (self.entry_of(table) == 0).then(|| Standing {
            placed_by: table.placed_by.clone(),
            schema_entry: self.schemas.get(&table.schema).copied().unwrap_or(0),
            toast: own.map_or(0, |leaf| leaf.toast),
        })
    }

    /// Makes the sync's own publication hold exactly these tables, and proves that any publication gives all of them.
    pub fn arrange(connection: &mut Connection, names: &Names, found: Option<Self>, all: &[Selected]) -> Outcome<Self> {
        let (publication, version) = (name(names.publication()), connection.version);
        let tables = |keep: &dyn Fn(&Table) -> bool| {
            list(all.iter().map(|selected| &selected.table).filter(|table| keep(table)).map(Table::only_sql))
        };
        let create = |publication: &str| create_sql(publication, &tables(&|_| true), version);
        let statements = match (&found, &names.publication) {
            (None, Some(_)) => {
                return Err(Error::usage(format!("there is no publication {publication}"))
                    .with_hint(format!("run in Postgres: {}", create(&publication)))
                    .into());
            }
            (None, None) => create(&publication),
            (Some(found), None) => {
                let is_left_out = |oid: &u32| all.iter().all(|selected| selected.table.oid != *oid);
                let left_out = found.members.iter().filter(|(oid, _)| is_left_out(oid));
                let dropped = list(left_out.map(|(_, member)| format!("ONLY {}", member.sql)));
                let changes = [("DROP", dropped), ("ADD", tables(&|table| found.entry_of(table) == 0))];
                let changes = changes.iter().filter(|(_, tables)| !tables.is_empty());
                changes
                    .map(|(action, tables)| format!("ALTER PUBLICATION {publication} {action} TABLE {tables};"))
                    .collect()
            }
            (Some(_), Some(_)) => String::new(),
        };
        let mut found = found;
        if !statements.is_empty() {
            let by_another = || owner_cure(&tables(&|_| true), version);
            let explain = |fault: Fault| {
                fault.or_altered().cure(code::NO_PRIVILEGE, by_another).cure(code::READ_ONLY, by_another)
            };
            connection.execute(&statements).map_err(explain)?;
            found = Self::read(connection, names)?;
        }
        let found = found.ok_or(Fault::Altered)?;
        found.prove(connection, names, all)?;
        Ok(found)
    }

    fn prove(&self, connection: &mut Connection, names: &Names, all: &[Selected]) -> Outcome<()> {
        let publication = name(names.publication());
        let refuse = |lack: String, action: String| {
            Err(Error::usage(format!("the publication {publication} {lack}"))
                .with_hint(format!("run in Postgres: ALTER PUBLICATION {publication} {action};"))
                .into())
        };
        if !self.has_every_operation {
            return refuse(
                "leaves out some kinds of change".into(),
                "SET (publish = 'insert, update, delete, truncate')".into(),
            );
        }
        let published = published(connection, names)?;
        for selected in all {
            let (table, label) = (&selected.table, selected.table.label());
            if table.form == Form::Partitioned && !self.goes_by_root {
                return refuse(
                    format!("gives {label} by its partitions"),
                    "SET (publish_via_partition_root = true)".into(),
                );
            }
            let add = format!("ADD TABLE {}", table.only_sql());
            let Some(entry) = published.iter().find(|entry| entry.is(table)) else {
                return refuse(format!("lacks {label}"), add);
            };
            let has_column = |name: &String| entry.attnames.as_ref().is_none_or(|names| names.contains(name));
            if entry.rowfilter.is_some() || !selected.columns().all(|column| has_column(&column.name)) {
                let again = format!("DROP TABLE {}; ALTER PUBLICATION {publication} {add}", table.only_sql());
                return refuse(format!("leaves out rows or columns of {label}"), again);
            }
        }
        Ok(())
    }

    /// Takes a table out of the sync's own publication, where it would make the source's writes fail.
    pub fn let_go(&self, connection: &mut Connection, names: &Names, table: &Table) -> Outcome<()> {
        if names.publication.is_some() || self.entry_of(table) == 0 {
            return Ok(());
        }
        connection.execute(&format!("ALTER PUBLICATION {} DROP TABLE {}", name(names.publication()), table.only_sql()))
    }
}

/// How many of these tables the role could not publish by itself.
pub(super) fn unpublishable(connection: &mut Connection, tables: &[Table]) -> Outcome<usize> {
    let rows = connection.query(&format!(
        "SELECT FROM pg_class WHERE oid = ANY ('{{{}}}') \
            AND NOT (pg_has_role(relowner, 'USAGE') AND has_database_privilege(current_database(), 'CREATE'))",
        list(tables.iter().map(|table| table.oid))
    ))?;
    Ok(rows.len())
}

/// Its cure leaves out the tables that it would harm.
pub(super) fn lack_of_rights(tables: &[Table], version: u32) -> Error {
    let keyed = tables
        .iter()
        .filter(|table| table.is_table() && table.leaves.iter().all(|leaf| leaf.is_logged && leaf.has_identity()));
    Error::new("this role cannot create the publication that reading changes needs")
        .with_hint(owner_cure(&list(keyed.map(Table::only_sql)), version))
}

fn create_sql(publication: &str, tables: &str, version: u32) -> String {
    let tables = if tables.is_empty() { String::new() } else { format!(" FOR TABLE {tables}") };
    let generated = if version >= GENERATED_SINCE { ", publish_generated_columns = stored" } else { "" };
    format!("CREATE PUBLICATION {publication}{tables} WITH (publish_via_partition_root = true{generated});")
}

fn owner_cure(tables: &str, version: u32) -> String {
    format!(
        "a publication takes the CREATE right on the database and ownership of its tables; \
         add --publication chferry after an owner has run: {}",
        create_sql("chferry", tables, version)
    )
}
