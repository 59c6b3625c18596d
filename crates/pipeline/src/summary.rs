//! What a run did.

use serde::Serialize;

use crate::Mode;

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub sync: String,
    pub destination: String,
    pub rows: u64,
    pub rescued: u64,
    pub rejected: u64,
    pub seconds: f64,
    pub streams: Vec<StreamSummary>,
    /// Where the tables, or views on them, may differ from the source, and what to do.
    pub attention: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StreamSummary {
    pub stream: String,
    /// Names here are quoted as SQL needs them.
    pub table: String,
    pub mode: Mode,
    pub rows: u64,
    /// Values, not rows.
    pub rescued: u64,
    pub rejected: u64,
    /// False if a signal ended the first load of a following sync; the next run goes on with it.
    pub published: bool,
    /// The table or view to query; `None` if there is none yet.
    pub read_from: Option<String>,
    pub rejects_table: Option<String>,
}

impl Summary {
    /// Whether the run finished, but with something that the user should look at.
    pub fn needs_attention(&self) -> bool {
        self.rescued > 0 || self.rejected > 0 || !self.attention.is_empty()
    }
}
