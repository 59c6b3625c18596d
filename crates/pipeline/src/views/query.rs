//! A view's SELECT: its columns, the table that feeds it, and running it over a table's present rows.

use std::time::Duration;

use chferry_clickhouse::sql::{Token, list, literal, name, tokens};
use chferry_clickhouse::{ColumnDefinition, TableDefinition, TableInfo, TableName, Wait, code};
use chferry_core::{Error, Result, Stop};

use super::{View, existing, keeps_last};
use crate::Session;
use crate::server::{Failure, Server};
use crate::session::blame_caller;
use crate::table::naming;

pub(super) const FILL_PREFIX: &str = "chferry-view-";

pub struct Query {
    /// As the server spells it, with the database of every table.
    pub text: String,
    pub columns: Vec<ColumnDefinition>,
}

impl Session {
    /// Has the server read a user's SELECT for a view into `target`. Tables without a database are in the URL's.
    pub fn examine_query(&self, sql: &str, target: &TableName) -> Result<Query> {
        examine(&self.server, sql, target)
    }
}

/// By way of a plain view, which lives for a moment.
pub(super) fn examine(server: &Server, sql: &str, target: &TableName) -> Result<Query> {
    let probe = TableName::new(&target.database, format!("_chferry_probe_{:x}", fastrand::u64(..)));
    let (create, client) = (format!("CREATE OR REPLACE VIEW {} AS\n{sql}", probe.sql()), &server.client);
    server.persist(|| {
        let created = match client.stream(&create, "TSV", &mut std::io::sink()).expect("a sink takes everything") {
            Err(error) if error.code() == Some(code::UNKNOWN_DATABASE) => client.execute(&create, "", Wait::Briefly),
            created => created,
        };
        created.map_err(blame_caller)
    })?;
    let (database, name) = (literal(&probe.database), literal(&probe.name));
    let text = format!("SELECT as_select AS value FROM system.tables WHERE database = {database} AND name = {name}");
    let query = Query { text: server.select_value(&text)?, columns: existing(server, &probe)?.definition.columns };
    server.drop_table(&probe)?;
    if query.columns.is_empty() { Err(Error::usage("a view's query can have no parameters")) } else { Ok(query) }
}

impl Query {
    /// The leftmost table, whose inserts would feed the view. `None` if there is no single one.
    pub fn source(&self) -> Option<TableName> {
        let words = Vec::from_iter(tokens(&self.text));
        let at = leftmost_table(&words, 0)?;
        Some(TableName::new(words[at].unquoted(), words[at + 2].unquoted()))
    }

    /// Whether it reads that table in a way that means nothing for one block.
    pub fn needs_whole_source(&self) -> bool {
        let words = Vec::from_iter(tokens(&self.text));
        leftmost_table(&words, 0).is_some_and(|at| {
            let mut own = words[at..].iter().take_while(|word| word.depth >= words[at].depth);
            words[at..].iter().skip(3).take(3).any(|word| matches!(word.text, "FINAL" | "SAMPLE"))
                || own.any(|word| word.depth == words[at].depth && word.text == "PREWHERE")
        })
    }
}

/// Where the table of the SELECT that starts at `start` is named, as a database, a dot and a name.
fn leftmost_table(words: &[Token<'_>], start: usize) -> Option<usize> {
    let text = |at: usize| words.get(at).map_or("", |word| word.text);
    let depth = words.get(start)?.depth;
    let mut own =
        (start..words.len()).take_while(|at| words[*at].depth >= depth).filter(|at| words[*at].depth == depth);
    if own.clone().any(|at| matches!(text(at), "UNION" | "INTERSECT")) {
        return None;
    }
    if text(start) == "(" {
        return leftmost_table(words, start + 1);
    }
    let from = own.find(|at| *at > start && text(*at) == "FROM" && text(at - 1) != "DISTINCT")?;
    match (text(from + 1), text(from + 2)) {
        ("(", _) => leftmost_table(words, from + 2),
        (_, ".") => Some(from + 1),
        (_, "(") => None,
        (named, _) => {
            let definition = (0..from).rfind(|at| [text(*at), text(at + 1), text(at + 2)] == [named, "AS", "("])?;
            (definition + 3 != start).then(|| leftmost_table(words, definition + 3))?
        }
    }
}

/// The query with `table` in the place of its source, under the same name.
fn reading(query: &str, table: &TableName, is_final: bool) -> Option<String> {
    let words = Vec::from_iter(tokens(query));
    let text = |at: usize| words.get(at).map_or("", |word| word.text);
    let source = leftmost_table(&words, 0)?;
    let (alias, last) =
        if text(source + 3) == "AS" { (text(source + 4), source + 4) } else { (text(source + 2), source + 2) };
    let ending = if is_final && text(last + 1) != "FINAL" { " FINAL" } else { "" };
    let (mut rewritten, mut copied) = (String::new(), 0);
    for at in 0..words.len() {
        let (end, replacement) = if at == source {
            (words[last].end(), format!("{} AS {alias}{ending}", table.sql()))
        } else if (0..3).all(|step| text(at + step) == text(source + step)) && text(at + 3) == "." {
            (words[at + 2].end(), alias.to_owned())
        } else {
            continue;
        };
        rewritten += &query[copied..words[at].start];
        rewritten += &replacement;
        copied = end;
    }
    Some(rewritten + &query[copied..])
}

/// Starts the id of every query that fills `target`.
pub(super) fn fill_prefix(target: &TableName) -> String {
    format!("{FILL_PREFIX}{}-", naming::short_hash(&target.sql()))
}

/// One attempt to add the view's result to the table `into`. `rows` stands in for its source, if it has one.
pub(super) fn fill(
    server: &Server,
    view: &View,
    rows: Option<&TableInfo>,
    into: (&TableName, &TableDefinition),
) -> Result<(), Failure> {
    let query = match rows {
        // Which older versions a replacing table still has is a matter of chance.
        Some(rows) => reading(&view.query, &rows.name, rows.definition.engine_name().contains("Replacing"))
            .ok_or_else(|| Error::new("the view's query names no table"))?,
        None => view.query.clone(),
    };
    let mut columns = examine(server, &view.query, &view.target)?.columns;
    columns.retain(|column| into.1.column(&column.name).is_some());
    let columns = list(columns.iter().map(|column| name(&column.name)));
    let in_order = if keeps_last(into.1) { " SETTINGS max_threads = 1" } else { "" };
    let sql = format!("INSERT INTO {} ({columns}) SELECT {columns} FROM ({query}){in_order}", into.0.sql());
    let (id, done) = (format!("{}{:x}", fill_prefix(&view.target), fastrand::u64(..)), Stop::default());
    let filled = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.wait(Duration::from_millis(200)) {
                if server.context.stop.is_requested() {
                    // If this fails, the fill is merely waited for.
                    let _ = server.kill_queries(&format!("query_id = '{id}'"));
                }
            }
        });
        let filled = server.client.execute(&sql, &id, Wait::AsLongAsItTakes);
        done.request();
        filled
    });
    if server.context.stop.is_requested() && filled.is_err() { Err(Error::interrupted().into()) } else { Ok(filled?) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_leftmost_table_gives_way() {
        let cases = [
            ("SELECT a FROM d.t", Some("SELECT a FROM `x`.`y` AS t FINAL")),
            ("SELECT d.t.a FROM d.t FINAL WHERE b", Some("SELECT t.a FROM `x`.`y` AS t FINAL WHERE b")),
            (
                "SELECT (SELECT 1 FROM d.u), 'FROM' FROM (SELECT a FROM d.`t t` AS e) AS s INNER JOIN d.v USING (a)",
                Some(
                    "SELECT (SELECT 1 FROM d.u), 'FROM' FROM (SELECT a FROM `x`.`y` AS e FINAL) AS s INNER JOIN d.v USING (a)",
                ),
            ),
            (
                "WITH c AS (SELECT a FROM d.t) SELECT a IS DISTINCT FROM 1 FROM c",
                Some("WITH c AS (SELECT a FROM `x`.`y` AS t FINAL) SELECT a IS DISTINCT FROM 1 FROM c"),
            ),
            ("WITH c AS (SELECT a FROM c) SELECT a FROM c", None),
            ("SELECT a FROM d.t UNION ALL SELECT a FROM d.u", None),
            ("SELECT number FROM numbers(3)", None),
            ("SELECT 1", None),
        ];
        for (query, expected) in cases {
            assert_eq!(reading(query, &TableName::new("x", "y"), true).as_deref(), expected);
        }
    }
}
