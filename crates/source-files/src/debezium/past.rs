//! What the events so far mean for later ones. Batches bring it up to date in their order.

use std::collections::{HashMap, HashSet};

use chferry_core::source::{FieldList, Stream};
use chferry_core::{Change, Error, Field, Operation, Result};
use serde::{Deserialize, Serialize};

use super::origin::Place;
use crate::chunk::Records;
use crate::session::Session;

/// A tombstone follows its delete closely, and may never come.
const MOST_DELETED_KEYS: usize = 100_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Past {
    table: Option<String>,
    pub(super) latest: Option<Place>,
    truncate: Option<Place>,
    /// The hashes of the Kafka keys whose last event was a delete.
    #[serde(skip)]
    pub(super) deleted_keys: HashSet<u64>,
    #[serde(skip)]
    skipped_table: Option<String>,
    #[serde(skip)]
    outline: Outline,
}

/// What the first events say of the stream.
#[derive(Default)]
pub struct Outline {
    pub key: Option<Vec<String>>,
    pub declared: Option<Vec<Field>>,
}

/// What the events of one batch add.
#[derive(Default)]
pub struct Stretch {
    /// Where the next batch starts, unless the chunk has ended.
    pub next: Option<usize>,
    /// With the offset of its first event.
    pub table: Option<(String, usize)>,
    pub skipped_table: Option<String>,
    pub earliest: Option<Place>,
    pub latest: Option<Place>,
    /// It follows the batch's rows.
    pub truncate: Option<Place>,
    /// By a Kafka key's hash: whether its last event was a delete.
    pub is_deleted: HashMap<u64, bool>,
    pub outline: Outline,
}

impl Past {
    /// Gives the truncate that goes with the batch, if any.
    pub(super) fn take_in(&mut self, stretch: Stretch, records: &Records<'_>) -> Result<Option<Change>> {
        if let Some((table, offset)) = stretch.table {
            match &self.table {
                Some(first) if *first != table => return Err(mixed_tables(first, &table, records.position_at(offset))),
                _ => self.table = Some(table),
            }
        }
        self.skipped_table = self.skipped_table.take().or(stretch.skipped_table);
        self.outline.key = self.outline.key.take().or(stretch.outline.key);
        self.outline.declared = self.outline.declared.take().or(stretch.outline.declared);
        self.latest = self.latest.max(stretch.latest).max(stretch.truncate);
        if self.deleted_keys.len() > MOST_DELETED_KEYS {
            self.deleted_keys.clear();
        }
        for (key, is_deleted) in stretch.is_deleted {
            if is_deleted {
                self.deleted_keys.insert(key);
            } else {
                self.deleted_keys.remove(&key);
            }
        }
        // A truncate leaves no trace in a dedup table, so a row that comes late from before it would stay.
        let overtaken = self.truncate.filter(|truncate| stretch.earliest.is_some_and(|row| row.is_before(*truncate)));
        self.truncate = self.truncate.max(stretch.truncate);
        let truncate = match (stretch.truncate, overtaken) {
            (Some(new), Some(old)) if !new.is_before(old) => Some(new),
            (new, old) => old.map(Place::repeated).or(new),
        };
        Ok(truncate.map(|place| place.change(Operation::Truncate)))
    }

    /// Gives a sampled stream the key and the types that its events have declared.
    pub fn describe(&self, stream: &mut Stream) {
        stream.key = self.outline.key.clone().unwrap_or_default();
        if let Some(declared) = &self.outline.declared {
            (stream.fields, stream.fields_are) = (declared.clone(), FieldList::Declared);
        }
    }

    pub fn warn_if_all_were_skipped(&self, session: &Session<'_>) {
        if let (None, Some(other), Some(wanted)) = (&self.table, &self.skipped_table, &session.options.source_table) {
            let message = format!("no event is of `{wanted}`; --source-table can name another, such as `{other}`");
            session.warn("skipped tables", message);
        }
    }
}

pub fn mixed_tables(first: &str, second: &str, position: String) -> Error {
    Error::usage(format!("{position} is an event of `{second}`, but earlier ones are of `{first}`"))
        .with_hint(format!("run one sync for each table, as with --source-table {first} --into DB.TABLE"))
}
