//! The marks of all files: a stream's position.

use std::collections::{BTreeMap, HashSet};

use chferry_core::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Identity, Progress};
use crate::csv::Habit;
use crate::debezium::Past;
use crate::session::Session;

const VERSION: u64 = 1;
/// Files that are gone are remembered in case they come back, but a position must not grow for ever.
const MOST_GONE: usize = 1000;

/// Rises with the time at which a file was first seen.
pub type MarkId = usize;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub name: String,
    pub identity: Identity,
    /// Set once the file has been read to its end: while its stamp is this, it need not be opened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<u64>,
    #[serde(flatten)]
    pub progress: Progress,
}

#[derive(Clone, Default, PartialEq)]
pub struct Ledger {
    pub marks: BTreeMap<MarkId, Mark>,
}

#[derive(Deserialize)]
struct Position {
    files: Vec<Mark>,
    spellings: BTreeMap<String, Habit>,
    #[serde(default)]
    events: Past,
}

impl Ledger {
    /// Also gives the session what earlier runs have settled.
    pub fn from_position(position: Option<&Value>, session: &Session<'_>) -> Result<Self> {
        let Some(position) = position.filter(|position| !position.is_null()) else { return Ok(Self::default()) };
        let known = (position["version"] == VERSION).then(|| serde_json::from_str(&position.to_string()).ok());
        let Position { files, spellings, events } = known.flatten().ok_or_else(|| {
            Error::new("the saved position is not one that this version of chferry knows")
                .with_hint("upgrade chferry, or read everything again with --resync")
        })?;
        *session.habits.lock() = spellings;
        *session.past.lock() = events;
        Ok(Self { marks: files.into_iter().enumerate().collect() })
    }

    pub fn position(&self, session: &Session<'_>) -> Value {
        let files: Vec<_> = self.marks.values().collect();
        let mut position = json!({ "version": VERSION, "files": files, "spellings": *session.habits.lock() });
        if session.options.holds_events() {
            position["events"] = json!(*session.past.lock());
        }
        position
    }

    pub fn next_id(&self) -> MarkId {
        self.marks.last_key_value().map_or(0, |(id, _)| id + 1)
    }

    /// Thins out the marks that no present file has: each name keeps its newest.
    pub fn forget_gone(&mut self, present: &HashSet<MarkId>) {
        // With no file at all, the disk is likelier missing than the files.
        if present.is_empty() || present.len() == self.marks.len() {
            return;
        }
        let alive: HashSet<_> = present.iter().filter_map(|id| self.marks.get(id)).map(|mark| mark.identity).collect();
        let mut names = HashSet::new();
        let gone =
            self.marks.iter().rev().filter(|(id, mark)| {
                !present.contains(id) && !alive.contains(&mark.identity) && names.insert(&mark.name)
            });
        let kept: HashSet<_> = gone.take(MOST_GONE).map(|(id, _)| *id).collect();
        self.marks.retain(|id, _| present.contains(id) || kept.contains(id));
    }
}
