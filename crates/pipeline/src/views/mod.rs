//! The materialized views that we manage. All that is known about one is in its comment, so any chferry can keep it
//! right: the server that made it, or a sync on another machine.
//!
//! `backfill` starts a view with no gap and no double, `rebuild` replaces its rows once its source's have been
//! replaced or undone, `pause` finds or makes the quiet moment that both need, and `query` reads the SELECT.

mod backfill;
mod pause;
mod query;
mod rebuild;

use serde::{Deserialize, Serialize};

use chferry_clickhouse::sql::literal;
use chferry_clickhouse::{Clause, ColumnDefinition, TableDefinition, TableInfo, TableName, Wait};
use chferry_core::{Error, Result};

use crate::Session;
use crate::server::{Failure, Server};
use crate::table::naming;
pub use query::Query;
pub(crate) use rebuild::mend;

const NAME_PREFIX: &str = "_chferry_view_";
/// The number is the version of the comment's format.
const COMMENT_PREFIX: &str = "chferry-view/1 ";
/// After a view's name, it starts that of a doubt.
const DOUBT: &str = "__doubt_";
/// Between the clock of a writer and that of whoever filled a view, in milliseconds.
const CLOCK_SLACK: i64 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    /// Of the object in ClickHouse.
    pub name: TableName,
    /// As the server spells it.
    pub query: String,
    /// The table whose inserts feed it; `None` if it is refreshed instead.
    pub source: Option<TableName>,
    pub target: TableName,
    pub ownership: Ownership,
}

/// Whose the rows of a view's target are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ownership {
    /// The table was made for the view.
    Made,
    /// The table was there, with no rows but those of our views.
    Adopted,
    /// It has other rows too, so it cannot be rebuilt.
    Shared,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// New rows reach the target, and those from before are on their way.
    Filling,
    Live,
    /// The target must be rebuilt.
    Stale,
    Failed(String),
}

#[derive(Clone, Serialize, Deserialize)]
struct Marked {
    view: View,
    state: State,
    /// A swap gives the source another, so no crash can hide that the view is stale.
    source_uuid: String,
    /// When the source's rows were last read whole, or the view went live if that was later, in milliseconds since
    /// 1970. With the first change of its comment, a view forgets the tokens of earlier blocks.
    read_at: i64,
    /// Empty tables, each of which says that the view is stale. A comment is replaced whole, so a rebuild would
    /// overwrite a mark that came meanwhile; of these it drops only those that it saw before it began.
    #[serde(skip)]
    doubts: Vec<TableName>,
}

impl View {
    /// The object for the view that a user calls `name`.
    pub fn name_for(name: &str, target: &TableName) -> TableName {
        TableName::new(&target.database, naming::table_name(&format!("{NAME_PREFIX}{name}")))
    }

    fn source(&self) -> &TableName {
        self.source.as_ref().expect("only a view with a source is kept in ClickHouse")
    }
}

impl Marked {
    fn all(server: &Server) -> Result<Vec<Self>> {
        let tables: Vec<[String; 4]> = server.select_value(&format!(
            "SELECT groupArray([database, name, engine, comment]) AS value FROM system.tables \
             WHERE startsWith(name, '{NAME_PREFIX}')"
        ))?;
        let parse = |[.., comment]: &[String; 4]| {
            let mut marked: Self = serde_json::from_str(comment.strip_prefix(COMMENT_PREFIX)?).ok()?;
            let start = marked.view.name.with_suffix(DOUBT);
            let doubts = tables
                .iter()
                .filter(|[database, name, ..]| *database == start.database && name.starts_with(&start.name));
            marked.doubts = doubts.map(|[database, name, ..]| TableName::new(database, name)).collect();
            marked.state = if marked.doubts.is_empty() { marked.state } else { State::Stale };
            Some(marked)
        };
        Ok(tables.iter().filter(|[_, _, engine, _]| engine == "MaterializedView").filter_map(parse).collect())
    }

    fn doubt(&self, server: &Server) -> Result<()> {
        let definition = TableDefinition {
            columns: vec![ColumnDefinition::new("unused", "UInt8")],
            engine: "MergeTree".into(),
            clauses: [(Clause::OrderBy, "tuple()".into())].into(),
            ..TableDefinition::default()
        };
        server.create(&self.view.name.with_suffix(&format!("{DOUBT}{:08x}", fastrand::u32(..))), &definition)
    }

    /// Stores `state` as the answer to the doubts that the view had when it was looked up.
    fn settle(&self, server: &Server, state: State) -> Result<()> {
        self.store(server, state)?;
        self.doubts.iter().try_for_each(|doubt| server.drop_table(doubt))
    }

    fn find(server: &Server, view: &View) -> Result<Option<Self>> {
        Ok(Self::all(server)?.into_iter().find(|marked| marked.view.name == view.name))
    }

    fn comment(&self) -> String {
        literal(&format!("{COMMENT_PREFIX}{}", serde_json::to_string(self).expect("marks are plain data")))
    }

    fn create_sql(&self) -> String {
        let View { name, target, query, .. } = &self.view;
        let (name, target) = (name.sql(), target.sql());
        format!("CREATE MATERIALIZED VIEW IF NOT EXISTS {name} TO {target} AS ({query}) COMMENT {}", self.comment())
    }

    fn store(&self, server: &Server, state: State) -> Result<()> {
        let comment = Self { state, ..self.clone() }.comment();
        server.execute(&format!("ALTER TABLE {} MODIFY COMMENT {comment}", self.view.name.sql()), Wait::Briefly)
    }

    /// While its source is missing there is nothing to rebuild it from.
    fn is_stale(&self, server: &Server) -> Result<bool> {
        let uuid = uuid_of(server, self.view.source())?;
        Ok(!uuid.is_empty() && (self.state == State::Stale || uuid != self.source_uuid))
    }
}

impl Session {
    /// Whose rows an existing table would have if a view fed it. `is_claimed` says that a sync or a pool writes to it.
    pub fn ownership_of(&self, target: &TableInfo, is_claimed: bool) -> Result<Ownership> {
        let views = Marked::all(&self.server)?;
        let mut others = views.iter().filter(|other| other.view.target == target.name).peekable();
        let is_free = match others.peek() {
            Some(_) => others.all(|other| other.view.ownership != Ownership::Shared),
            None => target.rows == Some(0),
        };
        Ok(if is_free && !is_claimed { Ownership::Adopted } else { Ownership::Shared })
    }

    /// Whether rows of `table` reach `other` through our views, or the two are one.
    pub fn feeds(&self, table: &TableName, other: &TableName) -> Result<bool> {
        Ok(upstream(&Marked::all(&self.server)?, [other.clone()]).contains(table))
    }

    /// `None` if ClickHouse does not have the view.
    pub fn view_state(&self, view: &View) -> Result<Option<State>> {
        let Some(marked) = Marked::find(&self.server, view)? else { return Ok(None) };
        Ok(Some(if marked.is_stale(&self.server)? { State::Stale } else { marked.state }))
    }

    /// Rebuilds the view's target if it is stale, or with `after_failure`, if the last attempt failed.
    pub fn mend_view(&self, view: &View, after_failure: bool) -> Result<()> {
        let failed = Marked::find(&self.server, view)?.filter(|marked| matches!(marked.state, State::Failed(_)));
        failed.filter(|_| after_failure).map_or(Ok(()), |marked| marked.store(&self.server, State::Stale))?;
        mend(&self.server, [view.source().clone()])
    }

    /// The target stays.
    pub fn drop_view(&self, view: &View) -> Result<()> {
        let server = &self.server;
        let doubts = Marked::find(server, view)?.map(|marked| marked.doubts).unwrap_or_default();
        [&view.name].into_iter().chain(&doubts).try_for_each(|table| server.drop_table(table))?;
        backfill::abandon(server, view)?;
        rebuild::clear_away(server, &view.target)
    }
}

pub(crate) fn is_ours(view: &TableName) -> bool {
    view.name.starts_with(NAME_PREFIX)
}

/// Deletes rows that will be sent again. Our views have counted them, so those are marked for a rebuild.
pub(crate) fn undo_rows(server: &Server, table: &TableInfo, condition: &str) -> Result<u64> {
    let count = format!("SELECT count() AS value FROM {} WHERE {condition}", table.name.sql());
    let delete = || server.delete_where(&table.name, condition);
    if table.views.iter().any(is_ours) && server.select_value::<u64>(&count)? > 0 {
        distrusting(server, &table.name, i64::MIN, delete)
    } else {
        delete()
    }
}

/// Has `send` send a block again that has landed. A view that read the table since would count it twice.
pub(crate) fn repeat(
    server: &Server,
    table: &TableInfo,
    sealed_at: i64,
    send: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), Failure> {
    if table.views.iter().any(is_ours) {
        distrusting(server, &table.name, sealed_at - CLOCK_SLACK, send)
    } else {
        send()
    }
}

/// For a block that has landed, and of which nothing can tell whether it has reached the views too.
pub(crate) fn may_have_missed_block(server: &Server, table: &TableInfo) -> Result<()> {
    for view in table.views.iter().filter(|view| !is_ours(view)) {
        server.ask_attention(format!(
            "a block had reached {}, but too long ago to check that {view} has it too",
            table.name
        ));
    }
    if table.views.iter().any(is_ours) { distrust(server, &table.name, i64::MIN) } else { Ok(()) }
}

/// Distrusts before `change`, in case of a crash, and after it, in case a rebuild came in between.
fn distrusting<T, E: From<Error>>(
    server: &Server,
    table: &TableName,
    time: i64,
    change: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    distrust(server, table, time)?;
    let changed = change()?;
    distrust(server, table, time)?;
    Ok(changed)
}

/// Marks for a rebuild the views that `table` feeds, also by way of others, and that have read their source since
/// `time` or may be at it now.
fn distrust(server: &Server, table: &TableName, time: i64) -> Result<()> {
    let views = Marked::all(server)?;
    let is_fed = |view: &View| upstream(&views, [view.source().clone()]).contains(table);
    let may_have_read = |marked: &Marked| marked.read_at >= time || marked.state == State::Stale;
    views
        .iter()
        .filter(|marked| may_have_read(marked) && is_fed(&marked.view))
        .try_for_each(|marked| marked.doubt(server))
}

/// `tables`, and all whose rows reach one of them through `views`.
fn upstream(views: &[Marked], tables: impl IntoIterator<Item = TableName>) -> Vec<TableName> {
    let mut found = Vec::from_iter(tables);
    let feeds = |found: &[TableName], view: &View| found.contains(&view.target) && !found.contains(view.source());
    while let Some(marked) = views.iter().find(|marked| feeds(&found, &marked.view)) {
        found.push(marked.view.source().clone());
    }
    found
}

/// Empty if there is no such table.
fn uuid_of(server: &Server, table: &TableName) -> Result<String> {
    let (database, name) = (literal(&table.database), literal(&table.name));
    server
        .select_value(&format!("SELECT uuid AS value FROM system.tables WHERE database = {database} AND name = {name}"))
}

fn existing(server: &Server, table: &TableName) -> Result<TableInfo> {
    server.table(table)?.ok_or_else(|| Error::new(format!("the table {table} has been dropped")))
}

/// The definition of a table that can exchange parts with `table`, and has no hold on it.
fn twin_of(table: &TableInfo) -> TableDefinition {
    let mut twin = table.definition.clone();
    twin.extras.retain(|extra| !extra.contains(chferry_clickhouse::HOLD_PREFIX));
    twin
}

/// Whether the table keeps the last of a key's rows, so that old rows must not arrive after new ones.
fn keeps_last(table: &TableDefinition) -> bool {
    table.engine.trim_end_matches("()") == "ReplacingMergeTree"
}
