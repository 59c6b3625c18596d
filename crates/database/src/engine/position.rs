//! What checkpoints hold.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use chferry_core::{Error, Result};

use super::{Cursor, Database, Join, Scan};

const FORMAT: u64 = 1;

pub trait Stored: Clone + Send + Sync + Serialize + DeserializeOwned {}

impl<T: Clone + Send + Sync + Serialize + DeserializeOwned> Stored for T {}

/// One stream's.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Position<D: Database> {
    pub layout: D::Layout,
    /// A read of the table that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scan: Option<Scan<D::Order>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Cursor<D::Mark>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<Following>,
}

/// For a stream that is read from the log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Following {
    /// If it is not the shared one, the log has moved on without this stream.
    pub(super) run: u64,
    /// Where the log has only the tables that it is told to: what changes whenever it may have left this one out.
    pub member: Option<(u32, u32)>,
    /// Whether readers have seen the stream, so that a gap in it must not be passed over.
    pub(super) has_landed: bool,
    pub join: Join,
    /// From the end of one snapshot's use until the next begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) outdated: Option<Outdated>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outdated {
    /// Another table has the name now.
    Replaced,
    /// The table may still have rows that have been given.
    Since(String),
}

/// The whole sync's.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Shared<D: Database> {
    /// Counts the runs that have read the log.
    pub(super) run: u64,
    pub log: Option<D::Place>,
    #[serde(flatten)]
    pub notes: D::Notes,
}

impl<D: Database> Default for Position<D> {
    fn default() -> Self {
        Self { layout: D::Layout::default(), scan: None, cursor: None, log: None }
    }
}

impl<D: Database> Clone for Position<D> {
    fn clone(&self) -> Self {
        Self {
            layout: self.layout.clone(),
            scan: self.scan.clone(),
            cursor: self.cursor.clone(),
            log: self.log.clone(),
        }
    }
}

impl<D: Database> Default for Shared<D> {
    fn default() -> Self {
        Self { run: 0, log: None, notes: D::Notes::default() }
    }
}

pub fn store(position: &impl Serialize) -> Value {
    let mut value = json!(position);
    value["format"] = FORMAT.into();
    value
}

pub fn load<T: DeserializeOwned>(value: &Value) -> Result<T> {
    let known = Some(value).filter(|value| value["format"].as_u64() == Some(FORMAT));
    known.and_then(|value| T::deserialize(value).ok()).ok_or_else(|| {
        Error::new("this sync's saved position is in a format that this version of chferry does not know")
            .with_hint("use the version that wrote it, or forget the sync with `chferry drop` and start it again")
    })
}
