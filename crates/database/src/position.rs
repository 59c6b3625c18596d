//! What checkpoints hold.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use chferry_core::{Error, Result};

use crate::{Join, Mark};

const FORMAT: u64 = 1;

pub trait Stored: Clone + Send + Serialize + DeserializeOwned {}

impl<T: Clone + Send + Serialize + DeserializeOwned> Stored for T {}

/// The parts of a position that each source has its own form of.
pub trait Keeps {
    /// What is known of a table, to tell later whether it has changed.
    type Layout: Stored;
    type Scan: Stored;
    type Cursor: Stored;
    type Mark: Mark;
    /// What ties a table to the log at the source.
    type Member: Stored;
    /// The position of the whole sync.
    type Shared: Stored + Default;
}

/// One stream's.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Position<K: Keeps> {
    pub layout: K::Layout,
    /// A read of the table that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scan: Option<K::Scan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<K::Cursor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<Following<K::Mark, K::Member>>,
}

/// For a stream that is read from the log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Following<M, Member> {
    /// If it is not the shared one, the log has moved on without this stream.
    pub run: u64,
    pub member: Member,
    /// Whether readers have seen the stream, so that a gap in it must not be passed over.
    pub has_landed: bool,
    pub join: Join<M>,
}

impl<K: Keeps> Position<K> {
    pub fn new(layout: K::Layout) -> Self {
        Self { layout, scan: None, cursor: None, log: None }
    }
}

impl<K: Keeps> Clone for Position<K> {
    fn clone(&self) -> Self {
        Self {
            layout: self.layout.clone(),
            scan: self.scan.clone(),
            cursor: self.cursor.clone(),
            log: self.log.clone(),
        }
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
