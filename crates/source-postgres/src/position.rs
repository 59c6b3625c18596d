//! What checkpoints hold.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use chferry_core::{Error, Result};

use crate::catalog::{Exclusion, Layout};
use crate::cursor::Cursor;
use crate::log::{Join, Place};
use crate::scan::Scan;

const FORMAT: u64 = 1;

/// One stream's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Position {
    pub layout: Layout,
    /// A read of the table that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scan: Option<Scan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Cursor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<Following>,
}

/// For a stream that is read from the log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Following {
    /// If it is not the shared one, the log has moved on without this stream.
    pub run: u64,
    /// The publication's revision and the table's entry in it.
    pub member: (u32, u32),
    /// Whether readers have seen the stream, so that a gap in it must not be passed over.
    pub has_landed: bool,
    pub join: Join,
}

/// The whole sync's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Shared {
    /// Counts the runs that have read the log.
    pub run: u64,
    /// The number of the publication that the log is read through.
    pub publication: u32,
    pub log: Option<Place>,
    pub exclusions: Vec<Exclusion>,
}

impl Position {
    pub fn new(layout: Layout) -> Self {
        Self { layout, scan: None, cursor: None, log: None }
    }
}

pub(crate) fn store(position: &impl Serialize) -> Value {
    let mut value = json!(position);
    value["format"] = FORMAT.into();
    value
}

pub(crate) fn load<T: DeserializeOwned>(value: &Value) -> Result<T> {
    let known = Some(value).filter(|value| value["format"].as_u64() == Some(FORMAT));
    known.and_then(|value| T::deserialize(value).ok()).ok_or_else(|| {
        Error::new("this sync's saved position is in a format that this version of chferry does not know")
            .with_hint("use the version that wrote it, or forget the sync with `chferry drop` and start it again")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lsn::Lsn;

    #[test]
    fn a_position_reads_back_unless_its_format_is_another() {
        let place = Place { lsn: Lsn(0x1_0000_00ab), changes: 3 };
        let mut stored = store(&Shared { log: Some(place), ..Shared::default() });
        assert_eq!(stored["log"]["lsn"], "1/AB");
        assert_eq!(load::<Shared>(&stored).unwrap().log, Some(place));
        stored["format"] = 2.into();
        assert!(load::<Shared>(&stored).is_err());
    }
}
