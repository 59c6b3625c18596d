//! The rights that each mode takes, and which of them the user lacks.

use chferry_clickhouse::code;
use chferry_clickhouse::sql::{is_word, name};
use chferry_core::{Error, Result};

use super::ask;
use crate::Mode;
use crate::server::Server;

const SYNTAX_ERROR: u32 = 62;

/// On the whole database, since staging tables have new names on every run.
const EVERY_MODE: [&str; 9] = [
    "SELECT",
    "INSERT",
    "CREATE TABLE",
    "DROP TABLE",
    "ALTER ADD COLUMN",
    "ALTER MODIFY COLUMN",
    "ALTER DELETE",
    "ALTER ADD CONSTRAINT",
    "ALTER DROP CONSTRAINT",
];

#[derive(Clone, PartialEq)]
pub(super) struct Right {
    privilege: &'static str,
    on: String,
}

pub(super) struct Needs<'a> {
    pub database: &'a str,
    pub modes: &'a [Mode],
    pub is_new: bool,
    pub has_lost_window: bool,
}

impl Needs<'_> {
    pub fn rights(&self, server: &Server) -> Vec<Right> {
        let at_need = [
            ("ALTER MODIFY COMMENT", self.modes.iter().copied().any(keeps_previous_table)),
            ("ALTER SETTINGS", self.has_lost_window),
            ("CREATE DATABASE", self.is_new),
            ("SYSTEM SYNC REPLICA", server.speaks_for_all()),
        ];
        let privileges = at_need.into_iter().filter_map(|(privilege, is_needed)| is_needed.then_some(privilege));
        let database = format!("{}.*", quoted_if_needed(self.database));
        let mut rights = Vec::from_iter(EVERY_MODE.into_iter().chain(privileges).map(|it| Right::new(it, &database)));
        // For KILL QUERY.
        rights.push(Right::new("SELECT", "system.processes"));
        let mut engines = vec!["MergeTree", "ReplacingMergeTree"];
        if server.cluster.is_some() {
            engines.push("Distributed");
            rights.extend([Right::new("SELECT", "system.clusters"), Right::new("REMOTE", "*.*")]);
        }
        if server.speaks_for_all() {
            engines.extend(["ReplicatedMergeTree", "ReplicatedReplacingMergeTree"]);
            rights.push(Right::new("CLUSTER", "*.*"));
        }
        if server.client.is_at_least(24, 4) {
            rights.extend(engines.into_iter().map(|engine| Right::new("TABLE ENGINE", engine)));
        }
        rights
    }
}

/// Whether a rebuild that loses most rows leaves the old table, under a new comment.
pub(super) fn keeps_previous_table(mode: Mode) -> bool {
    !mode.has_versions()
}

impl Right {
    fn new(privilege: &'static str, on: &str) -> Self {
        Self { privilege, on: on.into() }
    }

    /// One statement for each thing that `rights` are on.
    pub fn grants(rights: &[Self], user: &str) -> Vec<String> {
        let firsts = rights.iter().enumerate().filter(|(index, right)| !rights[..*index].contains(right));
        let rights = Vec::from_iter(firsts.map(|(_, right)| right));
        let grant = |rights: &[&Self]| {
            let privileges = Vec::from_iter(rights.iter().map(|right| right.privilege)).join(", ");
            format!("GRANT {privileges} ON {} TO {};", rights[0].on, quoted_if_needed(user))
        };
        rights.chunk_by(|a, b| a.on == b.on).map(grant).collect()
    }
}

/// `None` if the server cannot tell, as before 24.11.
pub(super) fn missing(server: &Server, needed: &[Right]) -> Result<Option<Vec<Right>>> {
    let mut missing = Vec::new();
    for right in needed {
        match ask(server, &format!("CHECK GRANT {} ON {}", right.privilege, right.on))? {
            Err(error) if error.code() == Some(SYNTAX_ERROR) => return Ok(None),
            answer => missing.extend((answer? != "1").then(|| right.clone())),
        }
    }
    Ok(Some(missing))
}

pub(super) fn is_denial(error: &Error) -> bool {
    error.to_string().contains(&format!("ClickHouse error {}:", code::ACCESS_DENIED))
}

fn quoted_if_needed(text: &str) -> String {
    if is_word(text) { text.into() } else { name(text) }
}
