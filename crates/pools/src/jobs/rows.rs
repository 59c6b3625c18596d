//! Which rows a delete or an update means, in a table that may hold several versions of each.

use chferry_api::job::{Assignment, JobKind};
use chferry_clickhouse::sql::{bracketed, list, name, split_list, tokens};
use chferry_clickhouse::{Clause, ColumnType, TableInfo, TableName};
use chferry_core::Scalar;
use chferry_pipeline::{Session, history_key};

use super::Task;
use super::mutation::Mutation;
use crate::blueprint::{IS_DELETED, KEY_CLAUSES, RECEIVED_AT};
use crate::refusal::{Checked, Refusal};
use crate::tables::is_used_in;

pub(super) struct Selection<'a> {
    table: &'a TableInfo,
    set: &'a [Assignment],
    is_delete: bool,
    /// The user's condition, and the field that it came in.
    filter: (String, &'static str),
    /// The rows that the job may touch at all.
    scope: String,
    versions: Versions,
}

/// Deleting only the latest version of a row would bring the one before back.
enum Versions {
    None,
    /// ReplacingMergeTree, with its sort key and its version.
    Replaced(Vec<String>, Option<String>),
    /// A history table, with its key.
    Kept(Vec<String>),
}

impl<'a> Selection<'a> {
    pub fn new(task: &Task<'a>, table: &'a TableInfo) -> Checked<Self> {
        let (job, definition) = (task.job, &table.definition);
        let engine = definition.engine_name();
        let versions = match history_key(table) {
            Some(key) => Versions::Kept(key.iter().map(|column| name(column)).collect()),
            None if engine.contains("Replacing") => {
                let order_by = definition.clauses.get(&Clause::OrderBy).map_or("", String::as_str);
                let inner = bracketed(order_by).filter(|(_, rest)| order_by.starts_with('(') && rest.is_empty());
                let key = split_list(inner.map_or(order_by, |(inner, _)| inner)).into_iter().map(Into::into);
                Versions::Replaced(key.collect(), engine_columns(table).first().map(|column| name(column)))
            }
            None => Versions::None,
        };
        let adds_up = engine.contains("Summing") || engine.contains("Aggregating");
        let scope = match (task.received_until.filter(|_| !adds_up), &versions) {
            (Some(time), _) => format!("{RECEIVED_AT} <= fromUnixTimestamp64Milli(toInt64({time}))"),
            // A marker of a truncate is no row of the source.
            (None, Versions::Kept(_)) => "__op != 't'".into(),
            (None, _) => "true".into(),
        };
        let conditions = Vec::from_iter(job.filter_sql.iter().chain(&task.filters).map(|sql| format!("({sql})")));
        let filter = (conditions.join(" AND "), if job.filter_sql.is_some() { "filter_sql" } else { "filters" });
        let (set, is_delete) = (job.set.as_deref().unwrap_or_default(), job.kind == JobKind::Delete);
        Ok(Self { table, set, is_delete, filter, scope, versions })
    }

    pub fn rehearse(&self, session: &Session) -> Checked<()> {
        let table = self.table.name.sql();
        let explain = |sql: String, field: &str| {
            session.select::<serde_json::Value>(&format!("{sql} LIMIT 0")).map(drop).map_err(Refusal::blaming(field))
        };
        explain(format!("SELECT 1 FROM {table} WHERE {}", self.matching()), self.filter.1)?;
        for index in 0..self.set.len() {
            explain(format!("SELECT {} FROM {table}", self.new_value(index)?), &format!("set[{index}].expression"))?;
        }
        Ok(())
    }

    pub fn count(&self, session: &Session) -> Checked<u64> {
        let (table, matching) = (self.table.name.sql(), self.matching());
        let number = |sql: String, field: &str| {
            let rows: Vec<serde_json::Value> = session.select(&sql).map_err(Refusal::blaming(field))?;
            Checked::Ok(rows.first().and_then(|row| row["value"].as_u64()).unwrap_or(0))
        };
        for index in 0..self.set.len() {
            let sql = format!("SELECT sum(ignore({})) AS value FROM {table} WHERE {matching}", self.new_value(index)?);
            number(sql, &format!("set[{index}].expression"))?;
        }
        let rows = match &self.versions {
            Versions::Replaced(..) => format!("FINAL WHERE {matching}"),
            Versions::Kept(_) if self.is_delete => format!("WHERE {}", self.doomed()),
            _ => format!("WHERE {matching}"),
        };
        number(format!("SELECT count() AS value FROM {table} {rows}"), self.filter.1)
    }

    pub fn change(&self, mutation: &Mutation<'_>, progress: &dyn Fn(f64)) -> Checked<()> {
        let assign = |assignment: &Assignment| format!("{} = ({})", name(&assignment.column), assignment.expression);
        let identity = match &self.versions {
            _ if !self.is_delete => {
                let action = format!("UPDATE {}", list(self.set.iter().map(assign)));
                return Ok(mutation.run(&[], &action, &self.matching(), progress)?);
            }
            Versions::None => return Ok(mutation.run(&[], "DELETE", &self.matching(), progress)?),
            Versions::Replaced(key, version) => Vec::from_iter(key.iter().chain(version).cloned()),
            Versions::Kept(key) => [key.as_slice(), &["__version".into()]].concat(),
        };
        // A mutation would work a subquery out again for each part, while the table changes under it.
        let doomed = TableName::new(&self.table.name.database, format!("_chferry_job_{}", mutation.id));
        let columns = list(identity.iter().enumerate().map(|(index, part)| format!("{part} AS __part_{index}")));
        let preparation = [
            format!("DROP TABLE IF EXISTS {}", doomed.sql()),
            format!(
                "CREATE TABLE {} ENGINE = MergeTree ORDER BY tuple() SETTINGS fsync_after_insert = 1 \
                 AS SELECT {columns} FROM {} WHERE {}",
                doomed.sql(),
                self.table.name.sql(),
                self.doomed()
            ),
        ];
        let condition = format!("{} AND ({}) IN (SELECT * FROM {})", self.scope, list(identity), doomed.sql());
        let deleted = mutation.run(&preparation, "DELETE", &condition, progress);
        if deleted.is_ok() || !mutation.session.context().stop.is_requested() {
            mutation.session.drop_table(&doomed)?;
        }
        Ok(deleted?)
    }

    fn matching(&self) -> String {
        format!("{} AND {}", self.scope, self.filter.0)
    }

    /// The rows that a delete removes: with a key's latest version go all of its others.
    fn doomed(&self) -> String {
        let (table, scope, matching) = (self.table.name.sql(), &self.scope, self.matching());
        match &self.versions {
            Versions::None => matching,
            Versions::Replaced(key, _) => {
                let key = key.join(", ");
                format!("{scope} AND ({key}) IN (SELECT {key} FROM {table} FINAL WHERE {matching})")
            }
            Versions::Kept(key) => {
                let key = key.join(", ");
                let is_latest = format!(
                    "({key}, __version) IN (SELECT {key}, max(__version) FROM {table} WHERE {scope} GROUP BY {key})"
                );
                format!(
                    "({matching}) OR ({scope} AND ({key}) IN (SELECT {key} FROM {table} WHERE {matching} AND {is_latest}))"
                )
            }
        }
    }

    /// The value that an assignment gives, as SQL that fails where ClickHouse would wrap it in silence.
    fn new_value(&self, index: usize) -> Checked<String> {
        let (Assignment { column, expression }, definition) = (&self.set[index], &self.table.definition);
        let refuse = |why: &str| Refusal::of(format!("set[{index}].column"), format!("`{column}` {why}"));
        let found = definition.column(column).ok_or_else(|| refuse("is no column of the table"))?;
        let is_in_key = matches!(&self.versions, Versions::Kept(key) if key.contains(&name(column)));
        if is_in_key || is_used_in(definition, &KEY_CLAUSES, column) {
            return Err(refuse("is a part of the table's key, which cannot be updated"));
        }
        let is_replaced = matches!(self.versions, Versions::Replaced(..));
        if column.starts_with("__")
            || [RECEIVED_AT, IS_DELETED].contains(&column.as_str())
            || (is_replaced && engine_columns(self.table).contains(column))
        {
            return Err(refuse("keeps the table's rows in order, and cannot be updated"));
        }
        if self.set[..index].iter().any(|earlier| earlier.column == *column) {
            return Err(refuse("is set twice"));
        }
        let parsed =
            ColumnType::parse(&found.type_name).filter(|parsed| !parsed.data_type.array && !parsed.low_cardinality);
        let is_integer = parsed.is_some_and(|parsed| matches!(parsed.data_type.scalar, Scalar::Int { .. }));
        let cast = if is_integer { "accurateCast" } else { "CAST" };
        Ok(format!("{cast}(({expression}), {})", chferry_clickhouse::sql::literal(&found.type_name)))
    }
}

/// The columns that the engine's arguments name. Those of replication are texts.
fn engine_columns(table: &TableInfo) -> Vec<String> {
    let words = tokens(bracketed(&table.definition.engine).unwrap_or_default().0);
    words.filter(|word| word.text != "," && !word.text.starts_with('\'')).map(|word| word.unquoted()).collect()
}
