//! Materialized views that would count a block twice. A table skips a block that is sent again, but its views fire
//! again, so each of their targets must know the token too.

use std::collections::BTreeSet;

use serde::Deserialize;

use chferry_clickhouse::sql::{literal, tokens};
use chferry_clickhouse::{TableInfo, TableName};
use chferry_core::Result;

use super::{Findings, Problem};
use crate::Mode;
use crate::server::Server;
use crate::table::{Mark, lacks_window, window_sql};
use crate::views::is_ours;

/// Follows the views of `tables`, and those of their targets in turn.
pub(super) fn examine(
    server: &Server,
    tables: &[TableInfo],
    mode: Option<Mode>,
    findings: &mut Findings,
) -> Result<()> {
    let mut pending = Vec::new();
    for table in tables {
        let shown = &table.name;
        match mode.or(Mark::of(table).map(|mark| mark.mode)) {
            Some(Mode::Overwrite) => {
                findings.notes.extend(table.views.iter().filter(|view| !is_ours(view)).map(|view| {
                    format!("the materialized view {view} sees no row of an overwrite, so {shown} needs --ignore-views")
                }))
            }
            Some(Mode::Dedup) => findings.notes.extend(table.views.iter().map(|view| {
                format!("the materialized view {view} sees every version in {shown}, and may see one twice")
            })),
            _ => pending.extend(table.views.iter().cloned()),
        }
    }
    let mut seen = BTreeSet::new();
    while let Some(view) = pending.pop() {
        let Some(target) = target_of(server, &view)? else {
            findings.notes.push(format!("this user cannot see the target of the materialized view {view}"));
            continue;
        };
        if !seen.insert(target.name.clone()) {
            continue;
        }
        let doubles =
            format!("a retry would repeat rows in {}, the target of the materialized view {view}", target.name);
        if lacks_window(&target.definition) {
            findings.problems.push(Problem { message: doubles, cure: Some(format!("{};", window_sql(&target))) });
        } else if !target.definition.is_merge_tree() && target.definition.engine_name() != "Null" {
            findings
                .notes
                .push(format!("{doubles}, unless its {} engine honours tokens", target.definition.engine_name()));
        }
        pending.extend(target.views);
    }
    Ok(())
}

fn target_of(server: &Server, view: &TableName) -> Result<Option<TableInfo>> {
    #[derive(Deserialize)]
    struct Row {
        uuid: String,
        create_table_query: String,
    }
    let rows: Vec<Row> = server.select(&format!(
        "SELECT uuid, create_table_query FROM system.tables WHERE database = {} AND name = {}",
        literal(&view.database),
        literal(&view.name)
    ))?;
    let Some(row) = rows.first() else { return Ok(None) };
    // CREATE MATERIALIZED VIEW database . name TO database . name
    let words = Vec::from_iter(tokens(&row.create_table_query).skip(6).take(4));
    let names = match &words[..] {
        [to, database, _, table] if to.text == "TO" => vec![TableName::new(database.unquoted(), table.unquoted())],
        _ => [format!(".inner_id.{}", row.uuid), format!(".inner.{}", view.name)]
            .map(|inner| TableName::new(&view.database, inner))
            .into(),
    };
    Ok(server.tables(&names)?.pop())
}
