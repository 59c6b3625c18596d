//! Which tables a caller may read.

use std::sync::Arc;

use chferry_clickhouse::TableName;
use chferry_clickhouse::sql::tokens;

use super::rules::Mentions;
use super::tree::Form;
use crate::catalog::{Entry, Holds};
use crate::session::Session;
use crate::{Error, Reach, Result};

/// Besides the MergeTree family, those that keep their rows in the server.
const LOCAL_ENGINES: [&str; 7] = ["Join", "Log", "Memory", "Null", "Set", "StripeLog", "TinyLog"];
const HARMLESS_SYSTEM_TABLES: [&str; 4] = ["numbers", "numbers_mt", "one", "zeros"];
const OUR_PREFIX: &str = "_chferry";
const DEEPEST_VIEW: usize = 8;

impl Session<'_> {
    /// Gives the tables that the names may mean.
    pub(super) fn admit_mentions(&self, field: &str, mentions: &Mentions, depth: usize) -> Result<Vec<Arc<Entry>>> {
        let meanings_of = |readings: &Vec<String>| Vec::from_iter(readings.iter().flat_map(|name| self.meanings(name)));
        let names = mentions.sources.iter().chain(&mentions.sets);
        if names.clone().any(|readings| self.catalog.lacks_database_of(&readings[0])) {
            self.catalog.forget_databases();
        }
        let meanings = Vec::from_iter(names.flat_map(|readings| self.catalog.narrow(meanings_of(readings))));
        let entries = self.admit_tables(field, meanings, depth)?;
        // A name with a database that we do not know cannot be judged. One without may be the query's own.
        let is_known = |table: TableName| is_harmless(&table) || entries.iter().any(|entry| entry.name == table);
        let is_unknown =
            |readings: &&Vec<String>| readings[0].contains('.') && !meanings_of(readings).into_iter().any(is_known);
        match mentions.sources.iter().find(is_unknown).filter(|_| self.reach == Reach::Data) {
            Some(readings) => Err(Error::no_table(field, &readings[0])),
            None => Ok(entries),
        }
    }

    /// The tables that `DB.TABLE` or `TABLE` may mean, where both may hold dots.
    pub(crate) fn meanings(&self, name: &str) -> impl Iterator<Item = TableName> {
        let qualified = name.match_indices('.').map(|(dot, _)| TableName::new(&name[..dot], &name[dot + 1..]));
        qualified.chain([TableName::new(&self.runner().database, name)])
    }

    /// Gives those that exist, unless one is forbidden.
    pub(crate) fn admit_tables(&self, field: &str, tables: Vec<TableName>, depth: usize) -> Result<Vec<Arc<Entry>>> {
        if tables.is_empty() {
            return Ok(Vec::new());
        }
        let databases = self.databases()?;
        let mut possible = Vec::new();
        for table in tables.into_iter().filter(|table| !is_harmless(table)) {
            let Some(holds) = databases.get(&table.database) else { continue };
            if self.reach == Reach::Data && (*holds != Holds::Data || table.name.starts_with(OUR_PREFIX)) {
                return Err(Error::forbidden(field, format!("a query token may not read {table}")));
            }
            possible.push(table);
        }
        let entries = self.catalog.tables(self.runner(), &possible)?;
        entries.iter().try_for_each(|entry| self.admit_entry(field, entry, depth))?;
        Ok(entries)
    }

    /// Whether the caller may read a table of users' data. It is looked up only if its engine does not tell.
    pub(crate) fn may_list(&self, table: &TableName, engine: &str) -> Result<bool> {
        if self.reach == Reach::Everything || is_local(engine) {
            return Ok(true);
        }
        match self.admit_tables("table", vec![table.clone()], 0) {
            Err(Error::Forbidden { .. } | Error::NotFound { .. }) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    pub(crate) fn admit_entry(&self, field: &str, entry: &Entry, depth: usize) -> Result<()> {
        let refusal = |why: &str| Error::forbidden(field, format!("a query token may not read {}: {why}", entry.name));
        if self.reach == Reach::Everything || is_local(&entry.engine) {
            return Ok(());
        }
        if depth >= DEEPEST_VIEW {
            return Err(refusal(&format!("it lies under over {DEEPEST_VIEW} views")));
        }
        match (entry.engine.as_str(), entry.target()) {
            ("View", _) => {
                // The server's complaint would quote the view, which is not for this caller to see.
                let mentions = self.mentions(field, Form::View, &entry.select, &[]).map_err(|error| match error {
                    Error::Invalid { .. } => refusal("its query cannot be checked"),
                    Error::Forbidden { message, .. } => refusal(&message),
                    error => error,
                })?;
                self.admit_mentions(field, &mentions, depth + 1).map(drop)
            }
            (_, Some(target)) => match self.admit_tables(field, vec![target], depth + 1)?[..] {
                [] => Err(refusal("the table under it is not on this server")),
                _ => Ok(()),
            },
            ("MaterializedView", None) if inner_engine(entry).is_some_and(is_local) => Ok(()),
            (engine, None) => Err(refusal(&format!("its engine, {engine}, may reach outside ClickHouse"))),
        }
    }
}

fn is_harmless(table: &TableName) -> bool {
    let name = table.name.split(" (alias ").next().unwrap_or_default();
    table.database == "system" && HARMLESS_SYSTEM_TABLES.contains(&name)
}

fn is_local(engine: &str) -> bool {
    engine.ends_with("MergeTree") || LOCAL_ENGINES.contains(&engine)
}

fn inner_engine(view: &Entry) -> Option<&str> {
    let words = Vec::from_iter(tokens(&view.create).filter(|token| token.depth == 0).map(|token| token.text));
    words.windows(3).find(|words| words[..2] == ["ENGINE", "="]).map(|words| words[2])
}
