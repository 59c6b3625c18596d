//! A table's definition, in pieces that can be changed while all that a user added is carried along as text.

use std::collections::BTreeMap;

use crate::TableName;
use crate::sql::{Token, bracketed, list, literal, name, split_list, tokens};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableDefinition {
    pub columns: Vec<ColumnDefinition>,
    /// Indexes, projections and constraints, each starting with its keyword.
    pub extras: Vec<String>,
    pub engine: String,
    pub clauses: BTreeMap<Clause, String>,
    pub settings: BTreeMap<String, String>,
    pub comment: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnDefinition {
    pub name: String,
    pub type_name: String,
    /// The default, comment, codec and TTL.
    pub rest: String,
}

/// In the order in which they are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clause {
    PartitionBy,
    PrimaryKey,
    OrderBy,
    SampleBy,
    Ttl,
    /// Only while parsing; then they are in [`TableDefinition::settings`].
    Settings,
}

impl Clause {
    const ALL: [Self; 6] =
        [Self::PartitionBy, Self::PrimaryKey, Self::OrderBy, Self::SampleBy, Self::Ttl, Self::Settings];

    fn keyword(self) -> &'static str {
        match self {
            Self::PartitionBy => "PARTITION BY ",
            Self::PrimaryKey => "PRIMARY KEY ",
            Self::OrderBy => "ORDER BY ",
            Self::SampleBy => "SAMPLE BY ",
            Self::Ttl => "TTL ",
            Self::Settings => "SETTINGS ",
        }
    }
}

impl TableDefinition {
    /// Reads the server's own rendering, from `system.tables`.
    pub fn parse(create_table_query: &str, engine_full: &str, comment: &str) -> Self {
        let mut definition = Self { comment: comment.to_owned(), ..Self::default() };
        for item in split_list(bracketed(create_table_query).unwrap_or_default().0) {
            match ColumnDefinition::parse(item) {
                Some(column) => definition.columns.push(column),
                None => definition.extras.push(item.to_owned()),
            }
        }
        let (mut clause, mut start) = (None, 0);
        let mut close = |clause, text: &str| match clause {
            Some(clause) => drop(definition.clauses.insert(clause, text.trim().to_owned())),
            None => definition.engine = text.trim().to_owned(),
        };
        // A keyword right after another is a column's name.
        for token in tokens(engine_full).filter(|token| token.depth == 0) {
            let starts = |next: &Clause| Some(*next) > clause && engine_full[token.start..].starts_with(next.keyword());
            if let Some(next) = Clause::ALL.into_iter().find(starts).filter(|_| token.start > start) {
                close(clause, &engine_full[start..token.start]);
                (clause, start) = (Some(next), token.start + next.keyword().len());
            }
        }
        close(clause, &engine_full[start..]);
        let settings = definition.clauses.remove(&Clause::Settings).unwrap_or_default();
        let settings = split_list(&settings).into_iter().filter_map(|setting| setting.split_once(" = "));
        definition.settings = settings.map(|(setting, value)| (setting.to_owned(), value.to_owned())).collect();
        definition
    }

    pub fn create_sql(&self, table: &TableName) -> String {
        self.create_sql_at(&table.sql())
    }

    /// `place` is a table's name, perhaps with `ON CLUSTER`.
    pub fn create_sql_at(&self, place: &str) -> String {
        let items: Vec<_> = self.columns.iter().map(ColumnDefinition::sql).chain(self.extras.iter().cloned()).collect();
        let mut sql = format!("CREATE TABLE IF NOT EXISTS {place} (\n    {}\n)", items.join(",\n    "));
        sql += &format!("\nENGINE = {}", self.engine);
        for (clause, text) in &self.clauses {
            sql += &format!("\n{}{text}", clause.keyword());
        }
        if !self.settings.is_empty() {
            sql +=
                &format!("\nSETTINGS {}", list(self.settings.iter().map(|(name, value)| format!("{name} = {value}"))));
        }
        sql + &format!("\nCOMMENT {}", literal(&self.comment))
    }

    pub fn column(&self, name: &str) -> Option<&ColumnDefinition> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Whether a key or the table's TTL may use the column, so that ALTER cannot change its type.
    pub fn is_in_clause(&self, column: &str) -> bool {
        self.clauses.values().chain(&self.extras).any(|text| tokens(text).any(|token| token.unquoted() == column))
    }

    pub fn is_partitioned(&self) -> bool {
        self.clauses.contains_key(&Clause::PartitionBy)
    }

    pub fn is_merge_tree(&self) -> bool {
        self.engine_name().ends_with("MergeTree")
    }

    pub fn is_replicated(&self) -> bool {
        self.engine.starts_with("Replicated") || self.engine.starts_with("Shared")
    }

    pub fn engine_name(&self) -> &str {
        self.engine.split('(').next().unwrap_or_default()
    }

    /// A numeric setting that the table itself states.
    pub fn setting(&self, name: &str) -> Option<u64> {
        self.settings.get(name)?.trim_matches('\'').parse().ok()
    }
}

impl ColumnDefinition {
    pub fn new(name: impl Into<String>, type_name: impl Into<String>) -> Self {
        Self { name: name.into(), type_name: type_name.into(), rest: String::new() }
    }

    /// The server always quotes a column's name here, and never the keyword of an index or a constraint.
    fn parse(item: &str) -> Option<Self> {
        let mut words = tokens(item);
        let (name, family) = (words.next().filter(Token::is_quoted_name)?, words.next()?);
        let mut rest = &item[family.end()..];
        if rest.starts_with('(') {
            rest = bracketed(rest)?.1;
        }
        let type_name = item[family.start..item.len() - rest.len()].to_owned();
        Some(Self { name: name.unquoted(), type_name, rest: rest.trim().to_owned() })
    }

    pub fn sql(&self) -> String {
        format!("{} {} {}", name(&self.name), self.type_name, self.rest).trim_end().to_owned()
    }

    /// `DEFAULT`, `MATERIALIZED`, `ALIAS` or `EPHEMERAL`.
    pub fn default_kind(&self) -> Option<&str> {
        self.rest.split(' ').next().filter(|word| matches!(*word, "DEFAULT" | "MATERIALIZED" | "ALIAS" | "EPHEMERAL"))
    }

    /// Its DEFAULT as JSON, if that is a plain value or an array of such, not an expression.
    pub fn default_json(&self) -> Option<String> {
        let ends = |token: &Token<'_>| matches!(token.text, "COMMENT" | "CODEC" | "TTL" | "STATISTICS" | "SETTINGS");
        let json =
            tokens(self.rest.strip_prefix("DEFAULT ")?).take_while(|token| !ends(token)).map(|token| {
                match token.text {
                    "NULL" => "null".into(),
                    text if text.starts_with('\'') => serde_json::Value::from(token.unquoted()).to_string(),
                    text if token.is_quoted_name() => format!("({text})"),
                    text => text.into(),
                }
            });
        Some(String::from_iter(json))
            .filter(|json| serde_json::from_str::<serde_json::Value>(json).is_ok_and(|value| !value.is_null()))
    }

    pub fn is_stored(&self) -> bool {
        !matches!(self.default_kind(), Some("ALIAS" | "EPHEMERAL"))
    }

    pub fn comment(&self) -> Option<String> {
        let mut words = tokens(&self.rest).skip_while(|token| token.depth > 0 || token.text != "COMMENT");
        words.nth(1).map(|text| text.unquoted())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_apart_what_the_server_prints() {
        let engine = "ReplacingMergeTree(v) PARTITION BY toYYYYMM(ts) ORDER BY TTL TTL ts + toIntervalYear(1) \
                      SETTINGS a = 1, policy = 'x, y'";
        let create = "CREATE TABLE d.`t(` (`a b` Int64 COMMENT 'x,y' CODEC(ZSTD(1)), `c\\`` Nullable(String) DEFAULT \
                      'a)', INDEX i ts TYPE minmax GRANULARITY 1) ENGINE = Log";
        let table = TableDefinition::parse(create, engine, "");
        assert_eq!(table.columns[0].comment().as_deref(), Some("x,y"));
        assert_eq!(table.column("c`").unwrap().type_name, "Nullable(String)");
        assert_eq!(table.columns[1].default_kind(), Some("DEFAULT"));
        assert_eq!(table.extras, ["INDEX i ts TYPE minmax GRANULARITY 1"]);
        assert_eq!(table.engine, "ReplacingMergeTree(v)");
        assert_eq!(table.clauses.values().collect::<Vec<_>>(), ["toYYYYMM(ts)", "TTL", "ts + toIntervalYear(1)"]);
        assert_eq!((table.setting("a"), table.settings["policy"].as_str()), (Some(1), "'x, y'"));
    }
}
