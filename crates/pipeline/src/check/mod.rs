//! Finds out, before a sync, all that would stop it or break one of its promises.

mod profile;
mod rehearsal;
mod rights;
mod scratch;
mod views;

use std::collections::BTreeSet;

use clap::ValueEnum;
use serde::Serialize;

use chferry_clickhouse::sql::{literal, name};
use chferry_clickhouse::{Address, ServerError, TableInfo, TableName, code};
use chferry_core::source::{Source, Stream};
use chferry_core::{Context, Error, Result};

use crate::plan::Identity;
use crate::server::Server;
use crate::state::STATE_TABLE;
use crate::table::{Companion, Mark, has_lost_window};
use crate::{Destination, Mode, SyncId};
use rights::{Needs, Right};

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub destination: String,
    pub version: String,
    /// The source's address, if one was given and can be read.
    pub source: Option<String>,
    pub modes: Vec<Mode>,
    /// The databases in which the rehearsal went through.
    pub rehearsed: Vec<String>,
    /// Statements that give the user every right that it lacks.
    pub grants: Vec<String>,
    pub problems: Vec<Problem>,
    /// Worth knowing, but nothing to fix.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub message: String,
    pub cure: Option<String>,
}

impl Findings {
    pub fn must_be_fixed(&self) -> bool {
        !(self.grants.is_empty() && self.problems.is_empty())
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self { message: error.to_string(), cure: error.hint().map(Into::into) }
    }
}

/// Tries the source, and rehearses `mode`, or every mode, where `into` says. An error means that it could not look.
/// With `reads_log`, what the source lacks for its log must be fixed too.
pub fn check(
    source: Option<&mut dyn Source>,
    reads_log: bool,
    into: Option<&str>,
    mode: Option<Mode>,
    cluster: Option<&str>,
    destination: &Destination,
    context: &Context,
) -> Result<Findings> {
    let identity = Identity::new(&SyncId { into: into.map(Into::into), name: None }, "", destination)?;
    // The URL's database may not exist yet, and every statement names its own.
    let destination =
        Destination { address: Address { database: None, ..destination.address.clone() }, ..destination.clone() };
    let server = crate::cluster::connect(&destination, context, cluster)?;
    let nodes = server.nodes();
    let mut findings = Findings {
        destination: destination.label.clone(),
        version: server.client.version().into(),
        modes: mode.map_or_else(|| Mode::value_variants().into(), |mode| vec![mode]),
        ..Findings::default()
    };
    let mut targets = BTreeSet::from_iter(identity.only_table());
    if let Some(source) = source {
        match try_source(source, reads_log, context) {
            Ok((streams, lacks)) => {
                let note = "a sync with --mode overwrite or --cursor needs nothing of the source's log";
                findings.notes.extend((!lacks.is_empty()).then(|| note.into()));
                findings.problems.extend(lacks.into_iter().map(Problem::from));
                findings.source = Some(source.address());
                targets.extend(streams.iter().filter(|stream| !stream.system).map(|stream| identity.table_of(stream)));
            }
            Err(error) => findings.problems.push(error.into()),
        }
    }

    let forbidden = nodes.iter().map(profile::problems).find(|found| !found.as_ref().is_ok_and(Vec::is_empty));
    let forbidden = forbidden.transpose()?.unwrap_or_default();
    let can_work = forbidden.is_empty();
    findings.problems.extend(forbidden);
    let home = identity.store().table.database;
    let mut missing = Vec::new();
    for database in BTreeSet::from_iter(targets.iter().map(|table| &table.database).chain([&home])) {
        let tables = if can_work { tables_in(&server, database, &targets)? } else { Vec::new() };
        views::examine(&server, &tables, mode, &mut findings)?;
        let needs = Needs {
            database,
            modes: &findings.modes,
            is_new: nodes
                .iter()
                .map(|node| database_exists(node, database))
                .collect::<Result<Vec<_>>>()?
                .contains(&false),
            has_lost_window: tables.iter().any(has_lost_window),
        };
        let (needed, is_new) = (needs.rights(&server), needs.is_new);
        let lacking = nodes.iter().map(|node| rights::missing(node, &needed)).collect::<Result<Option<Vec<_>>>>()?;
        let lacking = lacking.map(|by_node| by_node.concat());
        let rehearses = can_work && lacking.as_ref().is_none_or(Vec::is_empty);
        let can_tell = lacking.is_some();
        missing.extend(lacking.into_iter().flatten());
        match rehearses.then(|| rehearsal::rehearse(&destination, context, cluster, database, &findings.modes)) {
            Some(Ok(())) => {
                findings.rehearsed.push(database.clone());
                findings
                    .notes
                    .extend(is_new.then(|| format!("the database {} was created, and stays", name(database))));
            }
            Some(Err(error)) => {
                if !can_tell && rights::is_denial(&error) {
                    missing.extend(needed);
                    findings.notes.push("this server cannot list the missing rights, so all are listed".into());
                }
                findings.problems.push(error.into());
            }
            None => {}
        }
    }
    if !missing.is_empty() {
        findings.notes.extend(cluster.map(|cluster| format!("every node of `{cluster}` needs the grants")));
        findings.grants = Right::grants(&missing, &ask(&server, "SELECT currentUser()")??);
    }
    Ok(findings)
}

fn try_source(source: &mut dyn Source, reads_log: bool, context: &Context) -> Result<(Vec<Stream>, Vec<Error>)> {
    let lacks = if reads_log { source.check_for_log(context)? } else { source.check(context).map(|()| Vec::new())? };
    Ok((source.discover(context)?, lacks))
}

/// What a sync would write to in `database`: the targets and their rejects, or if none is known, every table of ours.
fn tables_in(server: &Server, database: &str, targets: &BTreeSet<TableName>) -> Result<Vec<TableInfo>> {
    if targets.is_empty() {
        let ours = format!("startsWith(comment, 'chferry/') OR name = {}", literal(STATE_TABLE));
        let mut tables: Vec<TableInfo> =
            server.select(&TableInfo::query(&format!("database = {} AND ({ours})", literal(database))))?;
        tables.retain(|table| Mark::of(table).is_some() || Companion::Rejects.is(table) || has_lost_window(table));
        return Ok(tables);
    }
    let here = targets.iter().filter(|table| table.database == database);
    let names = here.flat_map(|table| [table.clone(), table.with_suffix(Companion::Rejects.suffix())]);
    server.tables(&Vec::from_iter(names.chain([TableName::new(database, STATE_TABLE)])))
}

/// `system.databases` hides those on which the user has no right, but the error for an unknown table does not.
fn database_exists(server: &Server, database: &str) -> Result<bool> {
    let answer = ask(server, &format!("SELECT 1 FROM {}", scratch::new_name(database).sql()))?;
    Ok(!answer.is_err_and(|error| error.code() == Some(code::UNKNOWN_DATABASE)))
}

/// A statement's one value, or the server's refusal. It carries none of our settings, so any profile allows it.
fn ask(server: &Server, sql: &str) -> Result<Result<String, ServerError>> {
    server.persist(|| {
        let mut answer = Vec::new();
        match server.client.stream(sql, "TSVRaw", &mut answer).map_err(Error::from)? {
            Err(error) if error.code().is_none() => Err(error.into()),
            ended => Ok(ended.map(|()| String::from_utf8_lossy(&answer).trim_end_matches('\n').to_owned())),
        }
    })
}
