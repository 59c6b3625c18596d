//! What a verification found.

use serde::Serialize;

use crate::Mode;

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub sync: String,
    pub destination: String,
    /// Nothing differed, or all that did has been mended.
    pub equal: bool,
    pub seconds: f64,
    pub streams: Vec<StreamVerdict>,
}

/// Counts are of rows, as they were before any repair.
#[derive(Debug, Serialize)]
pub struct StreamVerdict {
    pub stream: String,
    pub table: String,
    pub mode: Mode,
    /// The table's current rows.
    pub rows: u64,
    pub missing: u64,
    pub extra: u64,
    pub different: u64,
    pub repaired: u64,
    /// Keys that differed because they were being written, or wait for the next sync.
    pub changing: u64,
    /// Rows that an append table keeps although the source no longer has them.
    pub kept: u64,
    /// Keys that differed at the first look, and were too many for a second.
    pub unexamined: u64,
    /// The first few.
    pub differences: Vec<Difference>,
    /// What is wrong besides single rows.
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub kind: DifferenceKind,
    /// The key's columns, with their values as text. Without a key, the row's first columns.
    pub key: serde_json::Map<String, serde_json::Value>,
    /// Those that differ.
    pub columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DifferenceKind {
    Missing,
    Extra,
    Different,
}

impl StreamVerdict {
    pub(super) fn new(stream: String, table: String, mode: Mode) -> Self {
        let [rows, missing, extra, different, repaired, changing, kept, unexamined] = [0; 8];
        let (differences, problems, notes) = Default::default();
        Self {
            stream,
            table,
            mode,
            rows,
            missing,
            extra,
            different,
            repaired,
            changing,
            kept,
            unexamined,
            differences,
            problems,
            notes,
        }
    }

    pub fn is_equal(&self) -> bool {
        self.missing + self.extra + self.different == self.repaired && self.unexamined == 0 && self.problems.is_empty()
    }
}
