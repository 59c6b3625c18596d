//! A SELECT of the caller's own.

use chferry_clickhouse::sql::{is_word, list, literal};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::runner::Statement;
use crate::sealed::Asked;
use crate::session::{QueryStats, Session};
use crate::{Error, Question, Result};

/// Over HTTP they travel in the URL, where a byte may take three and a value at most 128 KiB.
const MOST_PARAMETER_BYTES: usize = 20_000;

/// One SELECT, in ClickHouse's dialect.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Sql {
    #[serde(default = "chferry_api::default_destination")]
    destination: String,
    /// It may hold parameters, such as `{country:String}`
    query: String,
    /// The parameters' values
    #[schema(value_type = Option<Object>)]
    params: Option<Map<String, Value>>,
}

#[derive(Serialize, ToSchema)]
pub struct SqlReply {
    columns: Vec<TypedColumn>,
    /// Each cell is a string or null. Arrays, maps and tuples are JSON text
    rows: Vec<Vec<Option<String>>>,
    stats: QueryStats,
}

#[derive(Serialize, ToSchema)]
struct TypedColumn {
    name: String,
    /// ClickHouse's
    #[serde(rename = "type")]
    type_name: String,
}

impl Question for Sql {
    fn destination(&self) -> &str {
        &self.destination
    }
}

impl Asked for Sql {
    type Reply = SqlReply;

    fn answer(&self, session: &mut Session<'_>) -> Result<SqlReply> {
        let sql = self.query.trim_end_matches(|last: char| last == ';' || last.is_whitespace());
        let parameters = &self.parameters()?;
        session.admit_select("query", sql, parameters)?;
        let answer = session.run(Statement { sql, parameters, wants_columns: true, ..Statement::default() })?;
        let columns = answer.columns.into_iter().map(|(name, type_name)| TypedColumn { name, type_name }).collect();
        Ok(SqlReply { columns, rows: answer.rows, stats: session.stats() })
    }
}

impl Sql {
    fn parameters(&self) -> Result<Vec<(String, String)>> {
        let parameters = Vec::from_iter(self.params.iter().flatten().map(|(name, value)| (name.clone(), cell(value))));
        if let Some((name, _)) = parameters.iter().find(|(name, _)| !is_word(name)) {
            return Err(Error::invalid("params", format!("{name:?} is no name of letters, digits and underscores")));
        }
        if parameters.iter().map(|(name, value)| name.len() + value.len() + 8).sum::<usize>() > MOST_PARAMETER_BYTES {
            return Err(Error::invalid("params", format!("they take up to {MOST_PARAMETER_BYTES} bytes in all")));
        }
        Ok(parameters)
    }
}

/// ClickHouse reads a parameter as a cell of TSV.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => "\\N".into(),
        Value::String(text) => {
            text.replace('\\', "\\\\").replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r")
        }
        _ => element(value),
    }
}

fn element(value: &Value) -> String {
    match value {
        Value::Null => "NULL".into(),
        Value::String(text) => literal(text),
        Value::Array(items) => format!("[{}]", list(items.iter().map(element))),
        Value::Object(members) => {
            format!("{{{}}}", list(members.iter().map(|(key, value)| format!("{}:{}", literal(key), element(value)))))
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}
