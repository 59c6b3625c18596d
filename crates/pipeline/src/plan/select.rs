//! Which streams go into which tables, in which mode. This needs no look at the tables.

use std::collections::HashMap;

use wildmatch::WildMatch;

use chferry_clickhouse::TableName;
use chferry_clickhouse::sql::{list, tokens};
use chferry_core::source::{Stream, Updates};
use chferry_core::{Error, Objects, Result};

use super::{NamedColumns, Shaping};
use crate::state::{STATE_TABLE, Store, SyncState};
use crate::table::{Companion, naming};
use crate::{Choices, Destination, Layout, Mode, SyncId, SyncSpec};

const NAMESPACE: &str = "{namespace}";

/// A sync's name and the place of its tables.
pub(crate) struct Identity {
    pub name: String,
    url_database: String,
    database: String,
    table: Option<String>,
}

pub(crate) struct Selection {
    pub tables: Vec<SelectedTable>,
    pub named: NamedColumns,
}

pub(crate) struct SelectedTable {
    pub name: TableName,
    pub mode: Mode,
    /// Several streams can go into it, so it has a `__stream` column.
    pub shared: bool,
    pub resync: bool,
    pub shaping: Shaping,
    /// With the user's key and cursor in place.
    pub streams: Vec<Stream>,
}

impl Identity {
    pub fn new(id: &SyncId, source_address: &str, destination: &Destination) -> Result<Self> {
        let url_database = destination.address.database.clone().unwrap_or_else(|| "default".into());
        let (database, table) = id.into.as_deref().map_or((url_database.clone(), None), split_into);
        if database.is_empty() || table.as_deref() == Some("") || id.name.as_deref() == Some("") {
            return Err(
                Error::usage("--into and --name cannot be empty").with_hint("write --into DB or --into DB.TABLE")
            );
        }
        if source_address == "-" && table.is_none() {
            return Err(Error::usage("standard input has no name to give its table").with_hint("add --into DB.TABLE"));
        }
        let place = table.as_ref().map_or_else(|| database.clone(), |table| format!("{database}.{table}"));
        let name = id.name.clone().unwrap_or_else(|| format!("{source_address} -> {place}"));
        Ok(Self { name, url_database, database, table })
    }

    pub fn store(&self) -> Store {
        Store::new(if self.database.contains(NAMESPACE) { &self.url_database } else { &self.database }, &self.name)
    }

    /// The table that `--into` names, if it is the same for every stream.
    pub fn only_table(&self) -> Option<TableName> {
        let table =
            self.table.as_ref().filter(|table| !(table.contains(NAMESPACE) || self.database.contains(NAMESPACE)));
        table.map(|table| TableName::new(&self.database, naming::table_name(table)))
    }

    pub fn table_of(&self, stream: &Stream) -> TableName {
        self.table_in(Layout::Plain, stream)
    }

    /// Each stream's table. Where the layout has a rule for it, streams that would share one get their own.
    pub fn tables_of(&self, layout: Layout, streams: &[Stream]) -> HashMap<String, TableName> {
        let second_table = layout.design().names.second_table.filter(|_| self.table.is_none());
        let mut owners = HashMap::new();
        let table_of = |stream: &Stream| {
            let (mut table, owner) = (self.table_in(layout, stream), (stream.namespace.clone(), stream.name.clone()));
            while let Some(rename) = second_table
                && *owners.entry(table.clone()).or_insert_with(|| owner.clone()) != owner
            {
                table.name = rename(&table, &stream.name);
            }
            (stream.label(), table)
        };
        streams.iter().map(table_of).collect()
    }

    fn table_in(&self, layout: Layout, stream: &Stream) -> TableName {
        let names = &layout.design().names;
        let namespace = stream.namespace.as_deref().unwrap_or_default();
        let fill = |text: &str| {
            text.replace(NAMESPACE, &(names.clean)(if namespace.is_empty() { &self.url_database } else { namespace }))
        };
        let table = match &self.table {
            Some(table) => fill(table),
            None if stream.in_default_namespace => (names.clean)(&stream.name),
            None if self.database.contains(NAMESPACE) || names.unspoken_namespaces.contains(&namespace) => {
                (names.clean)(&stream.name)
            }
            None => (names.clean)(&format!("{namespace}_{}", stream.name)),
        };
        TableName::new(fill(&self.database), naming::table_name(&table))
    }
}

/// Splits at the first dot outside backticks.
pub fn split_into(into: &str) -> (String, Option<String>) {
    let unquote = |part: &str| {
        tokens(part).next().filter(|token| token.text == part).map_or_else(|| part.to_owned(), |token| token.unquoted())
    };
    let quoted_length = tokens(into).next().filter(|token| token.is_quoted_name()).map_or(0, |token| token.end());
    match into[quoted_length..].find('.').map(|dot| quoted_length + dot) {
        Some(dot) => (unquote(&into[..dot]), Some(unquote(&into[dot + 1..]))),
        None => (unquote(into), None),
    }
}

pub(crate) fn matches(pattern: &str, stream: &Stream) -> bool {
    let pattern = WildMatch::new(pattern);
    pattern.matches(&stream.name) || pattern.matches(&stream.label())
}

/// `choices` are the given options with the remembered ones filled in.
pub(crate) fn select(
    spec: &SyncSpec,
    choices: &Choices,
    identity: &Identity,
    discovered: &[Stream],
    state: &SyncState,
) -> Result<Selection> {
    // A pattern that matches one stream today may match more tomorrow.
    let has_wildcard = choices.streams.iter().any(|pattern| pattern.contains(['*', '?']));
    let several = has_wildcard || (discovered.len() > 1 && choices.streams.len() != 1);
    let mut selection = Selection { tables: Vec::new(), named: NamedColumns::default() };
    let layout = choices.layout.unwrap_or_default();
    let renamed = layout.design().names.second_table.map(|_| identity.tables_of(layout, discovered));
    for stream in chosen_streams(spec, choices, discovered, state)? {
        let name = renamed
            .as_ref()
            .map_or_else(|| identity.table_in(layout, stream), |tables| tables[&stream.label()].clone());
        if name.name == STATE_TABLE {
            return Err(
                Error::usage(format!("{name} is chferry's own table")).with_hint("choose another with --into DB.TABLE")
            );
        }
        let mut stream = stream.clone();
        if choices.objects == Some(Objects::Flatten) {
            stream.fields.extend_from_slice(&stream.members);
        }
        let mut shaping = Shaping::new(choices, &stream, discovered)?;
        let stream = Stream { key: shaping.key.clone(), cursor: shaping.cursor.clone(), ..stream };
        shaping.order = spec.orders.iter().find(|order| order.stream == stream.label()).cloned();
        let mode = shaping.order.as_ref().map(|order| order.mode).or(choices.mode).or(state
            .streams
            .get(&stream.label())
            .filter(|record| record.landed)
            .map(|record| record.mode));
        let mode = mode.unwrap_or_else(|| default_mode(spec, &shaping, &stream));
        check_mode(mode, spec, &stream)?;
        shaping.check(mode, &stream)?;
        let is_behind = state.streams.get(&stream.label()).is_some_and(|record| record.behind_log);
        let resync = is_behind || spec.resync.iter().any(|pattern| matches(pattern, &stream));
        let index = selection.tables.iter().position(|table| table.name == name).unwrap_or(selection.tables.len());
        selection.named.add(
            index,
            &stream,
            &shaping,
            &Shaping::new(&state.sync.choices, &stream, discovered).unwrap_or_default(),
        );
        match selection.tables.get_mut(index) {
            None => {
                let shared = (several && identity.table.is_some()) || stream.part.is_some();
                selection.tables.push(SelectedTable { name, mode, shared, resync, shaping, streams: vec![stream] });
            }
            Some(table) => table.join(stream, mode, shaping, resync, identity)?,
        }
    }
    selection.named.refuse_certain_absences(&selection.tables)?;
    refuse_companions_names(&selection.tables)?;
    Ok(selection)
}

/// Before either exists, nothing else tells that one table has the name of another's view or rejects.
fn refuse_companions_names(tables: &[SelectedTable]) -> Result<()> {
    let streams: HashMap<_, _> = tables.iter().map(|table| (&table.name, &table.streams[0])).collect();
    for table in tables {
        for companion in table.mode.has_versions().then_some(Companion::Current).into_iter().chain([Companion::Rejects])
        {
            let name = table.name.with_suffix(companion.suffix());
            if let Some(stream) = streams.get(&name) {
                let (stream, table) = (stream.label(), &table.name);
                return Err(Error::usage(format!(
                    "the stream `{stream}` would go into {name}, a name that {table} needs"
                ))
                .with_hint("rename that stream, or leave it out"));
            }
        }
    }
    Ok(())
}

impl SelectedTable {
    fn join(&mut self, stream: Stream, mode: Mode, shaping: Shaping, resync: bool, identity: &Identity) -> Result<()> {
        let both = format!(
            "the streams `{}` and `{}` would both go into {}",
            self.streams[0].label(),
            stream.label(),
            self.name
        );
        if identity.table.is_none() && (stream.part.is_none() || stream.name != self.streams[0].name) {
            return Err(Error::usage(both).with_hint("use --into '{namespace}', or leave one out with --skip-stream"));
        }
        if mode != self.mode || !self.shaping.merge(shaping, mode) {
            return Err(Error::usage(format!("{both}, but differ in mode, key or shape"))
                .with_hint("give one --mode and --key for all"));
        }
        self.shared = true;
        self.resync |= resync;
        self.streams.push(stream);
        Ok(())
    }
}

fn chosen_streams<'a>(
    spec: &SyncSpec,
    choices: &Choices,
    discovered: &'a [Stream],
    state: &SyncState,
) -> Result<Vec<&'a Stream>> {
    let no_match = |flag: &str, pattern: &str| {
        let names = list(discovered.iter().take(20).map(Stream::label));
        Error::usage(format!("no stream matches {flag} '{pattern}'")).with_hint(format!("the source has: {names}"))
    };
    let is_unmatched = |pattern: &&String| !discovered.iter().any(|stream| matches(pattern, stream));
    // A pattern that has worked before may have lost its streams; a new one is more likely mistyped.
    if let Some(pattern) =
        choices.streams.iter().filter(|pattern| !state.sync.choices.streams.contains(pattern)).find(is_unmatched)
    {
        return Err(no_match("--stream", pattern));
    }
    if let Some(pattern) = spec.resync.iter().find(is_unmatched) {
        return Err(no_match("--resync", pattern));
    }
    let chosen: Vec<_> = discovered.iter().filter(|stream| choices.selects(stream)).collect();
    if chosen.is_empty() && !spec.prune {
        return Err(
            Error::usage("there is no stream to sync").with_hint("`chferry discover` lists the source's streams")
        );
    }
    Ok(chosen)
}

impl Choices {
    pub(crate) fn selects(&self, stream: &Stream) -> bool {
        let is_too_wide =
            |pattern: &str| (stream.system && pattern == "*") || (stream.is_alias && pattern.contains(['*', '?']));
        let is_named = |pattern: &String| matches(pattern, stream) && !is_too_wide(pattern);
        (if self.streams.is_empty() { !stream.system } else { self.streams.iter().any(is_named) })
            && !self.skip_streams.iter().any(|pattern| matches(pattern, stream))
    }
}

fn default_mode(spec: &SyncSpec, shaping: &Shaping, stream: &Stream) -> Mode {
    if stream.updates == Updates::Always
        || (stream.updates == Updates::FromLog && spec.follow && !shaping.cursor_is_given)
    {
        return Mode::Dedup;
    }
    let has_key = !stream.key.is_empty();
    let changes = spec.follow || shaping.cursor_is_given || (has_key && stream.cursor.is_some() && stream.incremental);
    match (changes, has_key) {
        (false, _) => Mode::Overwrite,
        (true, true) => Mode::Dedup,
        // Appending a stream that is read whole every time would repeat it.
        (true, false) if !stream.incremental && stream.repeatable => Mode::Overwrite,
        (true, false) => Mode::Append,
    }
}

fn check_mode(mode: Mode, spec: &SyncSpec, stream: &Stream) -> Result<()> {
    let label = stream.label();
    match mode {
        Mode::Overwrite if spec.follow => {
            Err(Error::usage(format!("the stream `{label}` is overwritten, and an overwrite does not follow"))
                .with_hint("leave out --follow or the stream, or choose --mode append or --mode dedup"))
        }
        Mode::Overwrite if stream.updates == Updates::Always => {
            Err(Error::usage(format!("`{label}` holds changes, and an overwrite takes only rows"))
                .with_hint("choose --mode dedup or --mode history; --resync rebuilds either"))
        }
        _ if mode.has_versions() && stream.key.is_empty() => {
            let (add_key, by_cursor) = match stream.updates {
                Updates::FromLog => ("give the table one (ALTER TABLE ... ADD PRIMARY KEY), ", " with --cursor,"),
                _ => ("", ""),
            };
            Err(Error::usage(format!("{mode} needs a key, and the stream `{label}` has none")).with_hint(format!(
                "{add_key}name its columns with --key, leave the stream out with --skip-stream, or choose --mode append{by_cursor} or --mode overwrite"
            )))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::split_into;

    #[test]
    fn into_splits_at_the_first_unquoted_dot() {
        let parts = |database: &str, table: Option<&str>| (database.to_owned(), table.map(str::to_owned));
        assert_eq!(split_into("my-db"), parts("my-db", None));
        assert_eq!(split_into("db.a.b c"), parts("db", Some("a.b c")));
        assert_eq!(split_into("`a.b`.`t`"), parts("a.b", Some("t")));
    }
}
