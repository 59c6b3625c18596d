//! What a server, an account and a table must be like for the log to give every change, each lack with its cure.

use std::collections::HashMap;

use chferry_core::Error;
use chferry_database::engine::{Obstacles, Session, Table as _};

use super::place;
use crate::MySql;
use crate::catalog::{self, Selected, Table};
use crate::client::Connection;
use crate::fault::{Fault, Outcome, code};

const OTHER_WAYS: &str = "read it with --cursor or --mode overwrite";
/// The settings that the log needs, with their values.
const NEEDED: [(&str, &str); 3] =
    [("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("binlog_row_value_options", "")];

struct Server(HashMap<String, String>);

/// Refuses the first thing that stops these tables from being read from the log.
pub(crate) fn review(session: &Session<'_, MySql>, connection: &mut Connection, tables: &[Selected]) -> Outcome<()> {
    let server = Server::read(connection)?;
    server.lacks(connection, tables.iter().map(|selected| &selected.table))?.into_iter().next().map_or(Ok(()), Err)?;
    for selected in tables {
        let (stream, table) = (selected.stream(), &selected.table);
        table.refusal_to_read(connection)?.map_or(Ok(()), Err)?;
        server
            .lack_of(table, &session.plan.streams[stream].stream.key, |name| selected.wants(name))
            .map_or(Ok(()), Err)?;
        let books = &mut session.books.lock();
        let wanted = books.position(stream).and_then(|position| position.layout.no_longer_excluded(selected));
        if let Some(reason) = wanted.map(|name| format!("`{name}` is no longer excluded")) {
            books.outdate(stream, false, &reason);
        }
    }
    Ok(())
}

/// All that would stop these tables from being read from the log, or make that a risk.
pub(crate) fn obstacles(connection: &mut Connection, tables: &[Table]) -> Outcome<Obstacles> {
    let server = Server::read(connection)?;
    let (log_lacks, mut obstacles) = (server.lacks(connection, tables.iter())?, Vec::new());
    if connection.is_mariadb {
        return Ok(Obstacles { log_lacks, others: obstacles });
    }
    let unfit = tables.iter().filter_map(|table| server.lack_of(table, &table.key, |_| true));
    obstacles.extend(unfit.map(|refusal| refusal.while_doing("cannot be followed")));
    if server.get("binlog_expire_logs_seconds").parse().is_ok_and(|seconds: u64| (1..86_400).contains(&seconds)) {
        let risk =
            Error::new("MySQL keeps its binary log for less than a day, so a sync that pauses can lose its place");
        obstacles.push(risk.with_hint("run in MySQL: SET PERSIST binlog_expire_logs_seconds = 604800;"));
    }
    // Since 9.6, unless that is turned off, foreign keys act above the engine, where their changes are logged.
    if server.get("innodb_native_foreign_keys") != "OFF" {
        let children = connection.query(
            "SELECT DISTINCT CONCAT(CONSTRAINT_SCHEMA, '.', TABLE_NAME) FROM information_schema.REFERENTIAL_CONSTRAINTS \
             WHERE DELETE_RULE IN ('CASCADE', 'SET NULL') OR UPDATE_RULE IN ('CASCADE', 'SET NULL')",
        )?;
        let children =
            children.into_iter().flatten().flatten().filter(|child| tables.iter().any(|table| table.label() == *child));
        obstacles.extend(children.map(|child| {
            Error::new(format!("the binary log lacks what a foreign key's CASCADE or SET NULL does to {child}"))
                .with_hint("run `chferry verify --repair` or --resync from time to time, or use MySQL 9.6 without innodb_native_foreign_keys")
        }));
    }
    Ok(Obstacles { log_lacks, others: obstacles })
}

/// What stops each of these tables from being read from the log.
pub(crate) fn refusals(connection: &mut Connection, tables: &[Table]) -> Outcome<Vec<Error>> {
    let (server, mut refusals) = (Server::read(connection)?, Vec::new());
    for table in tables {
        refusals.extend(table.refusal_to_read(connection)?.or_else(|| server.lack_of(table, &table.key, |_| true)));
    }
    Ok(refusals)
}

impl Server {
    fn read(connection: &mut Connection) -> Outcome<Self> {
        let rows = connection.query(
            "SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'binlog%' OR Variable_name IN \
             ('log_bin', 'log_replica_updates', 'innodb_native_foreign_keys')",
        )?;
        Ok(Self(rows.into_iter().filter_map(|mut row| Some((row[0].take()?, row.pop()??))).collect()))
    }

    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn lacks<'a>(&self, connection: &mut Connection, tables: impl Iterator<Item = &'a Table>) -> Outcome<Vec<Error>> {
        if connection.is_mariadb || connection.version < [8, 0, 1] {
            let name = if connection.is_mariadb { "MariaDB" } else { "MySQL before 8.0" };
            let refusal = Error::usage(format!("chferry cannot read the binary log of {name}"));
            return Ok(vec![refusal.with_hint(format!("snapshots and cursors work: {OTHER_WAYS}"))]);
        }
        let mut lacks = Vec::new();
        let mut lack = |what: String, cure: String| {
            lacks.push(Error::new(format!("reading changes needs {what}")).with_hint(cure))
        };
        if self.get("log_bin") != "ON" {
            lack(
                "the binary log".into(),
                "start MySQL without skip-log-bin (on RDS, turn on automated backups)".into(),
            );
        }
        for (name, value) in NEEDED.into_iter().filter(|(name, value)| self.get(name) != *value) {
            let cure = format!("run in MySQL: SET PERSIST {name} = '{value}'; and let the writers connect again");
            lack(format!("{name} = '{value}', and MySQL has '{}'", self.get(name)), cure);
        }
        let status = permitted(place::status(connection))?;
        let may_read =
            self.get("log_bin") != "ON" || permitted(connection.execute("SHOW BINLOG EVENTS LIMIT 1"))?.is_some();
        for right in [(status.is_some(), "CLIENT"), (may_read, "SLAVE")]
            .iter()
            .filter_map(|(has, right)| (!has).then_some(right))
        {
            let cure = format!("run in MySQL: GRANT REPLICATION {right} ON *.* TO {};", catalog::account(connection)?);
            lack(format!("the right REPLICATION {right}"), cure);
        }
        let Some([_, _, only, never, _]) = status else { return Ok(lacks) };
        let is_in = |list: &str, table: &Table| list.split(',').any(|database| database == table.name.0);
        if let Some(table) = { tables }.find(|table| is_in(&never, table) || !(only.is_empty() || is_in(&only, table)))
        {
            lack(
                format!("the database `{}` in the binary log", table.name.0),
                "start MySQL without binlog-do-db and binlog-ignore-db".into(),
            );
        }
        if self.get("log_replica_updates") == "OFF" && !connection.query("SHOW REPLICA STATUS")?.is_empty() {
            lack("log_replica_updates on a replica".into(), "start MySQL with log_replica_updates = ON".into());
        }
        Ok(lacks)
    }

    /// Why the log would not keep a table with this key and these columns equal to the source.
    fn lack_of(&self, table: &Table, key: &[String], wants: impl Fn(&str) -> bool) -> Option<Error> {
        let (label, sql) = (table.label(), table.sql());
        let mut columns = table.columns.iter().filter(|column| wants(&column.name));
        let (cause, cure) = if table.is_view {
            (format!("MySQL logs no changes of {label}, which is a view"), "sync the tables behind it;".into())
        } else if key.is_empty() {
            let cure = format!("name one with --key; or run in MySQL: ALTER TABLE {sql} ADD PRIMARY KEY (...);");
            (format!("{label} has no key to apply its changes by"), cure)
        } else if let Some(column) = key.iter().find(|column| table.column(column).is_none() || !wants(column)) {
            let cure = "name the key with --key, and add --replace if it has changed;";
            (format!("{label} has no column `{column}` to read as its key"), cure.into())
        } else if let Some(column) = columns.clone().find(|column| !column.can_convert_text()) {
            let cause =
                format!("the log has `{}` of {label} in {}, which chferry cannot convert", column.name, column.charset);
            (cause, format!("run in MySQL: ALTER TABLE {sql} CONVERT TO CHARACTER SET utf8mb4;"))
        } else {
            let is_unsure = |column: &&catalog::Column| column.charset == "utf8mb4" && column.definition.contains('?');
            let column = columns.find(is_unsure).filter(|_| self.get("binlog_row_metadata") != "FULL")?;
            let cause = format!("MySQL's catalog may not have the values of `{}` of {label} as they are", column.name);
            (cause, "run in MySQL: SET PERSIST binlog_row_metadata = 'FULL';".into())
        };
        Some(
            Error::usage(cause)
                .with_hint(format!("{cure} or {OTHER_WAYS}; or leave it out with --skip-stream '{label}'")),
        )
    }
}

/// `None` if the account lacks the right to ask.
fn permitted<T>(answer: Outcome<T>) -> Result<Option<T>, Fault> {
    match answer {
        Err(fault) if fault.has_code(code::NO_PRIVILEGE) => Ok(None),
        answer => answer.map(Some),
    }
}
