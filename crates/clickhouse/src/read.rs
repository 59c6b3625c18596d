//! A query on someone's behalf: its settings and parameters are the caller's, and its answer is text with its cost.

use std::time::Duration;

use serde_json::value::RawValue;

use crate::ServerError;

/// It runs in the URL's database.
pub struct Reading<'a> {
    /// A SELECT or an EXPLAIN, with no FORMAT.
    pub sql: &'a str,
    pub settings: &'a [(&'a str, &'a str)],
    /// The values of `{name:Type}`, written as TSV cells. The names are plain words.
    pub parameters: &'a [(String, String)],
    /// Empty lets the server choose.
    pub query_id: &'a str,
    pub timeout: Duration,
    /// A longer answer fails with [`code::TOO_MANY_ROWS_OR_BYTES`](crate::code::TOO_MANY_ROWS_OR_BYTES).
    pub most_bytes: usize,
    /// Whether [`Answer::columns`] is needed, which costs the native protocol another round trip.
    pub wants_columns: bool,
}

#[derive(Debug, Default)]
pub struct Answer {
    /// Names and types.
    pub columns: Vec<(String, String)>,
    pub rows: Vec<Row>,
    pub scanned: Scanned,
    /// Of the rows, as they travelled.
    pub bytes: usize,
}

/// Arrays, maps and tuples are JSON text.
pub type Row = Vec<Option<String>>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Scanned {
    pub rows: u64,
    pub bytes: u64,
}

impl Reading<'_> {
    pub(crate) fn check_size(&self, bytes: usize) -> Result<(), ServerError> {
        if bytes <= self.most_bytes {
            return Ok(());
        }
        let message = format!("the result is larger than {} MB", self.most_bytes >> 20);
        Err(ServerError::Exception { code: crate::code::TOO_MANY_ROWS_OR_BYTES, message })
    }
}

/// Reads JSONCompactEachRow. A number keeps the digits that the server wrote.
pub(crate) fn json_rows(reply: &[u8]) -> Result<Vec<Row>, ServerError> {
    let cell = |raw: &RawValue| match raw.get() {
        "null" => Ok(None),
        text if text.starts_with('"') => serde_json::from_str(text),
        text => Ok(Some(text.to_owned())),
    };
    let text = String::from_utf8_lossy(reply);
    let rows = serde_json::Deserializer::from_str(&text).into_iter::<Vec<&RawValue>>();
    let rows = rows.map(|row| row?.into_iter().map(cell).collect()).collect::<Result<_, serde_json::Error>>();
    rows.map_err(|error| {
        ServerError::trailing(reply).unwrap_or_else(|| ServerError::Network(format!("an unreadable reply: {error}")))
    })
}
