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
    /// The column that has their originals.
    pub rescued_in: &'static str,
    /// SQL that picks the rows with such values, if the layout marks them.
    #[serde(skip)]
    pub rescued_where: Option<&'static str>,
    pub rejected: u64,
    /// False if a signal ended the first load of a following sync; the next run goes on with it.
    pub published: bool,
    /// The source had not changed since the last overwrite, so nothing was read.
    pub unchanged: bool,
    /// The table or view to query; `None` if there is none yet.
    pub read_from: Option<String>,
    pub rejects_table: Option<String>,
}

impl Summary {
    /// The two runs as one.
    pub(crate) fn followed_by(mut self, mut later: Self) -> Self {
        for earlier in self.streams {
            match later.streams.iter_mut().find(|stream| stream.stream == earlier.stream) {
                Some(stream) => {
                    stream.rows += earlier.rows;
                    stream.rescued += earlier.rescued;
                    stream.rejected += earlier.rejected;
                    stream.rejects_table = stream.rejects_table.take().or(earlier.rejects_table);
                }
                None => later.streams.push(earlier),
            }
        }
        self.attention.append(&mut later.attention);
        Self {
            rows: self.rows + later.rows,
            rescued: self.rescued + later.rescued,
            rejected: self.rejected + later.rejected,
            seconds: self.seconds + later.seconds,
            attention: self.attention,
            ..later
        }
    }

    /// Whether the run finished, but with something that the user should look at.
    pub fn needs_attention(&self) -> bool {
        self.rescued > 0 || self.rejected > 0 || !self.attention.is_empty()
    }
}
