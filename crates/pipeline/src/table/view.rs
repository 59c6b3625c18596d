//! `TABLE__current`: the source's columns, in each key's latest version, without deleted rows.

use chferry_clickhouse::sql::{list, literal, name};
use chferry_clickhouse::{ColumnDefinition, TableDefinition, TableInfo, TableName};
use chferry_core::Result;

use super::{Companion, DELETED, Mark, OP, STREAM, SYSTEM_COLUMNS, VERSION, column_of_field, has_system_column};
use crate::Mode;
use crate::layouts::{DELETED_AT, Design};
use crate::server::Server;

/// A view keeps the columns and types that it was made with, so it is made anew whenever the table's differ.
pub(crate) fn ensure_current_view(
    server: &Server,
    table: &TableName,
    definition: &TableDefinition,
    view: Option<&TableInfo>,
) -> Result<()> {
    let wanted = shown_columns(definition).map(|column| (&column.name, &column.type_name));
    // One node's view says nothing of the others'.
    if view
        .filter(|_| server.cluster.is_none())
        .is_some_and(|view| view.definition.columns.iter().map(|column| (&column.name, &column.type_name)).eq(wanted))
    {
        return Ok(());
    }
    server.execute_everywhere(&current_view_sql(server, table, definition))
}

pub(crate) fn current_view_sql(server: &Server, table: &TableName, definition: &TableDefinition) -> String {
    let query = match Mark::in_comment(definition).filter(|mark| mark.mode == Mode::History) {
        Some(mark) => latest_of_history(table, definition, &mark.key),
        None => {
            let columns = list(shown_columns(definition).map(|column| name(&column.name)));
            format!("SELECT {columns} FROM {} FINAL WHERE {}", table.sql(), is_not_deleted(definition))
        }
    };
    let view = table.with_suffix(Companion::Current.suffix());
    format!(
        "CREATE OR REPLACE VIEW {}\nAS ({query})\nCOMMENT {}",
        server.place(&view),
        literal(&Companion::Current.comment())
    )
}

/// In another product's layout, a delete is a row that says when it was deleted.
pub(crate) fn is_not_deleted(table: &TableDefinition) -> String {
    let is_flagged = has_system_column(table, DELETED).then(|| format!("NOT {DELETED}"));
    let deleted_at = column_of_field(table).remove(DELETED_AT).filter(|_| Design::of(table).palette.is_some());
    let is_dated = deleted_at.map(|column| format!("{} IS NULL", name(&column.name)));
    is_flagged
        .into_iter()
        .chain(is_dated)
        .reduce(|one, other| format!("{one} AND {other}"))
        .unwrap_or_else(|| "1".into())
}

/// A tuple keeps `argMax` from skipping nulls, the deletion is judged after the latest version is known, and versions
/// never tie.
fn latest_of_history(table: &TableName, definition: &TableDefinition, key: &[String]) -> String {
    let columns = column_of_field(definition);
    let key: Vec<_> = key.iter().filter_map(|field| columns.get(field)).collect();
    let is_key = |column: &ColumnDefinition| column.name == STREAM || key.iter().any(|key| key.name == column.name);
    let values = shown_columns(definition).map(|column| match name(&column.name) {
        quoted if is_key(column) => quoted,
        quoted => format!("argMax(tuple({quoted}), {VERSION}).1 AS {quoted}"),
    });
    let last_truncate = last_truncate_sql(table, definition);
    let groups = list(shown_columns(definition).filter(|column| is_key(column)).map(|column| name(&column.name)));
    format!(
        "SELECT {} FROM {} WHERE {OP} != 't' AND {VERSION} >= {last_truncate} GROUP BY {groups} HAVING NOT argMax({DELETED}, {VERSION})",
        list(values),
        table.sql()
    )
}

/// The version of the last truncate of a row's stream. A marker has the key's default, so the primary key finds it.
pub(crate) fn last_truncate_sql(table: &TableName, definition: &TableDefinition) -> String {
    let (columns, mark) = (column_of_field(definition), Mark::in_comment(definition));
    let key = Vec::from_iter(mark.iter().flat_map(|mark| &mark.key).filter_map(|field| columns.get(field)));
    let is_default =
        key.iter().map(|key| format!(" AND {} = defaultValueOfTypeName({})", name(&key.name), literal(&key.type_name)));
    let markers = format!("FROM {} WHERE {OP} = 't'{}", table.sql(), is_default.collect::<String>());
    if has_system_column(definition, STREAM) {
        let per_stream =
            format!("SELECT toString({STREAM}) AS __name, max({VERSION}) AS __last {markers} GROUP BY __name");
        format!("(SELECT mapFromArrays(groupArray(__name), groupArray(__last)) FROM ({per_stream}))[{STREAM}]")
    } else {
        format!("(SELECT max({VERSION}) {markers})")
    }
}

fn shown_columns(table: &TableDefinition) -> impl Iterator<Item = &ColumnDefinition> {
    let is_shown =
        |column: &&ColumnDefinition| column.name == STREAM || !SYSTEM_COLUMNS.contains(&column.name.as_str());
    table.columns.iter().filter(is_shown).filter(|column| column.default_kind() != Some("EPHEMERAL"))
}
