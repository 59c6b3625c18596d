//! The options that only this source takes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use chferry_core::{Error, Result};

#[derive(clap::Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ElasticsearchOptions {
    /// Only the documents that match, as a query string (status:500) or as JSON; '' goes back to all
    #[arg(long, value_name = "QUERY")]
    pub query: Option<String>,

    /// Trust the certificate authorities in this PEM file, and no others
    #[arg(long, value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
}

/// Ways to log in that do not show in the URL.
#[derive(Default)]
pub struct Secrets {
    /// For the URL's user.
    pub password: Option<String>,
    /// As `id:key`, or that in Base64.
    pub api_key: Option<String>,
    pub token: Option<String>,
}

/// The clause that `--query` stands for; `None` for all documents.
pub(crate) fn parse_query(text: &str) -> Result<Option<Value>> {
    let text = text.trim();
    if !text.starts_with('{') {
        return Ok((!text.is_empty()).then(|| json!({"query_string": {"query": text}})));
    }
    let hint = r#"write one clause, such as {"term":{"status":500}}, or a query string, such as status:500"#;
    let mut query: Value = serde_json::from_str(text)
        .map_err(|error| Error::usage("--query is not valid JSON").with_cause(error).with_hint(hint))?;
    if query.as_object().is_none_or(|members| members.len() != 1) {
        return Err(Error::usage("--query is not a single clause").with_hint(hint));
    }
    Ok(Some(query.get_mut("query").map(Value::take).unwrap_or(query)))
}
