//! What pools, views and jobs share: users' names of tables, their SQL, and their `table_settings`.

use serde_json::{Value, json};

use chferry_api::table::{EngineType, TableSettings};
use chferry_clickhouse::sql::{list, name, tokens};
use chferry_clickhouse::{Clause, ColumnType, TableDefinition, TableName};
use chferry_core::{DataType, Scalar};

use crate::refusal::{Checked, Refusal};

/// The version of the format of our tables' comments.
const FORMAT: u64 = 1;

/// Reads `DB.TABLE`, or `TABLE` in `database`. A part that has a dot stands in backticks.
pub fn parse_table(text: &str, database: &str, field: &str) -> Result<TableName, Refusal> {
    let table = match chferry_pipeline::split_into(text) {
        (database, Some(table)) => TableName::new(database, table),
        (table, None) => TableName::new(database, table),
    };
    check_table(&table, field).map(|()| table)
}

pub(crate) fn check_table(table: &TableName, field: &str) -> Checked<()> {
    if table.database.is_empty() || table.name.is_empty() {
        Err(Refusal::of(field, "write DB.TABLE"))
    } else if table.name.starts_with("_chferry") || table.database == "system" {
        Err(Refusal::of(field, format!("{table} is not for users' rows")))
    } else {
        Ok(())
    }
}

/// Makes sure that a user's SQL ends where it seems to, so that it can stand in brackets inside ours.
pub(crate) fn check_expression(sql: &str, field: &str) -> Checked<()> {
    let bracketed = format!("({sql})");
    let words = Vec::from_iter(tokens(&bracketed));
    let is_comment = |at: usize| ["--", "/*", "//", "#"].iter().any(|mark| bracketed[at..].starts_with(mark));
    let outer = Vec::from_iter(words.iter().filter(|word| word.depth == 0).map(|word| word.start));
    if words.len() <= 2 && outer.len() == 2 {
        Err(Refusal::of(field, "it is empty"))
    } else if words.iter().any(|word| matches!(word.text, ";" | "$") || is_comment(word.start)) {
        Err(Refusal::of(field, "write one expression, with no semicolon, comment or $"))
    } else if outer != [0, bracketed.len() - 1] {
        Err(Refusal::of(field, "its brackets or quotes do not match"))
    } else {
        Ok(())
    }
}

/// What a user says of a new table.
pub(crate) struct Wishes<'a> {
    pub settings: Option<&'a TableSettings>,
    pub timestamp: Option<&'a str>,
    pub unique_id: Option<&'a str>,
}

impl Wishes<'_> {
    pub fn engine(&self) -> EngineType {
        let implied = if self.unique_id.is_some() { EngineType::ReplacingMergeTree } else { EngineType::MergeTree };
        self.settings.and_then(|settings| settings.engine.as_ref()).map_or(implied, |engine| engine.r#type)
    }

    pub fn version(&self) -> Option<&str> {
        self.settings?.engine.as_ref()?.ver.as_deref()
    }

    /// Gives a table that has its columns an engine, clauses and a comment. `maker` says what made it.
    pub fn arrange(&self, table: &mut TableDefinition, maker: (&str, &str)) -> Checked<()> {
        let (settings, unset) = (self.settings.cloned().unwrap_or_default(), Vec::new);
        self.check_columns(table, &settings)?;
        let mut order_by = settings.order_by.unwrap_or_else(unset);
        let is_sorted_by_choice = !order_by.is_empty();
        if !is_sorted_by_choice {
            order_by.extend(self.timestamp.map(Into::into));
        }
        // Without the id in its sort key, the table would take different rows for one.
        if settings.engine.is_none() || !is_sorted_by_choice {
            order_by.extend(self.unique_id.map(String::from).filter(|id| !order_by.contains(id)));
        }
        if self.engine() != EngineType::MergeTree && !is_sorted_by_choice && self.unique_id.is_none() {
            return Err(Refusal::of("table_settings.order_by", "this engine needs it to tell which rows are one"));
        }
        let lists = [
            (Clause::OrderBy, "order_by", order_by),
            (Clause::PartitionBy, "partition_by", settings.partition_by.unwrap_or_else(unset)),
            (Clause::PrimaryKey, "primary_key", settings.primary_key.unwrap_or_else(unset)),
        ];
        for (clause, field, items) in lists.into_iter().filter(|(.., items)| !items.is_empty()) {
            let spell = |item: String| match table.column(&item) {
                Some(_) => Ok(name(&item)),
                None => check_expression(&item, &format!("table_settings.{field}")).map(|()| item),
            };
            let items = items.into_iter().map(spell).collect::<Checked<Vec<_>>>()?;
            table.clauses.insert(clause, format!("({})", list(items)));
        }
        table.clauses.entry(Clause::OrderBy).or_insert_with(|| "tuple()".into());
        if let Some(ttl) = settings.ttl {
            check_expression(&ttl, "table_settings.ttl")?;
            table.clauses.insert(Clause::Ttl, ttl);
        }
        let summed = settings.engine.and_then(|engine| engine.columns).filter(|columns| !columns.is_empty());
        table.engine = match (self.engine(), self.version(), summed) {
            (EngineType::MergeTree, ..) => "MergeTree".into(),
            (EngineType::ReplacingMergeTree, None, _) => "ReplacingMergeTree".into(),
            (EngineType::ReplacingMergeTree, Some(version), _) => format!("ReplacingMergeTree({})", name(version)),
            (EngineType::SummingMergeTree, _, None) => "SummingMergeTree".into(),
            (EngineType::SummingMergeTree, _, Some(columns)) => {
                format!("SummingMergeTree(({}))", list(columns.iter().map(|column| name(column))))
            }
            (EngineType::AggregatingMergeTree, ..) => "AggregatingMergeTree".into(),
        };
        table.settings.insert("allow_nullable_key".into(), "1".into());
        // A block then makes one file to write and sync, not several for each column.
        table.settings.insert("min_bytes_for_wide_part".into(), (64u64 << 20).to_string());
        chferry_pipeline::make_durable(table);
        let keys = json!({"timestamp": self.timestamp, "unique_id": self.unique_id});
        table.comment = json!({"chferry": FORMAT, "pool": keys, "made_by": [maker.0, maker.1]}).to_string();
        Ok(())
    }

    fn check_columns(&self, table: &TableDefinition, settings: &TableSettings) -> Checked<()> {
        let summed = settings.engine.iter().flat_map(|engine| engine.columns.iter().flatten());
        let named = [("timestamp", self.timestamp), ("unique_id", self.unique_id), (VERSION_FIELD, self.version())];
        let named = named.into_iter().filter_map(|(field, column)| Some((field, column?)));
        for (field, column) in named.chain(summed.map(|column| (SUMMED_FIELD, column.as_str()))) {
            let found =
                table.column(column).ok_or_else(|| Refusal::of(field, format!("there is no column `{column}`")))?;
            let data_type = ColumnType::parse(&found.type_name).map(|parsed| parsed.data_type).filter(|it| !it.array);
            let need = match field {
                "timestamp" if !data_type.is_some_and(|it| it.scalar.is_time()) => "a date or a time",
                VERSION_FIELD if self.engine() != EngineType::ReplacingMergeTree => "in a REPLACING_MERGE_TREE",
                VERSION_FIELD if !data_type.is_some_and(is_version) => {
                    "an integer, a date or a time that is not nullable"
                }
                SUMMED_FIELD if self.engine() != EngineType::SummingMergeTree => "in a SUMMING_MERGE_TREE",
                _ => continue,
            };
            return Err(Refusal::of(field, format!("`{column}` must be {need}")));
        }
        Ok(())
    }
}

const VERSION_FIELD: &str = "table_settings.engine.ver";
const SUMMED_FIELD: &str = "table_settings.engine.columns";

fn is_version(data_type: DataType) -> bool {
    !data_type.nullable && (data_type.scalar.is_time() || matches!(data_type.scalar, Scalar::Int { .. }))
}

/// The kind and the name of the resource that made the table, if it is a pool's or a view's.
pub(crate) fn maker_of(table: &TableDefinition) -> Option<(String, String)> {
    let mut comment: Value = serde_json::from_str(&table.comment).ok()?;
    serde_json::from_value(comment.get_mut("made_by")?.take()).ok()
}

/// Whether any of `clauses` of the table may use the column.
pub(crate) fn is_used_in(table: &TableDefinition, clauses: &[Clause], column: &str) -> bool {
    let mut texts = clauses.iter().filter_map(|clause| table.clauses.get(clause));
    texts.any(|text| tokens(text).any(|word| !word.text.starts_with('\'') && word.unquoted() == column))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expression_stays_inside_its_brackets() {
        for good in ["a = 1", "(a) OR (b)", "s = ';--)'", "`a)` IN [1, 2]", "a - -1", "s = 'it''s'"] {
            assert!(check_expression(good, "f").is_ok(), "{good}");
        }
        for bad in ["", " ", "1) OR (1", "(a", "a)", "s = 'x", "a; b", "a -- b", "a /* b", "a # b", "$$)$$"] {
            assert!(check_expression(bad, "f").is_err(), "{bad}");
        }
    }
}
