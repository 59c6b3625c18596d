//! What checkpoints hold.

use serde::{Deserialize, Serialize};

use chferry_database::position::{self, Keeps};

use crate::catalog::{Exclusion, Layout};
use crate::cursor::Cursor;
use crate::log::Place;
use crate::lsn::Lsn;
use crate::scan::Scan;

pub(crate) type Books<'a> = chferry_database::Books<'a, Postgres>;
pub(crate) type Position = position::Position<Postgres>;
pub(crate) type Following = position::Following<Lsn, (u32, u32)>;

pub(crate) enum Postgres {}

impl Keeps for Postgres {
    type Layout = Layout;
    type Scan = Scan;
    type Cursor = Cursor;
    type Mark = Lsn;
    /// The publication's revision and the table's entry in it.
    type Member = (u32, u32);
    type Shared = Shared;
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

#[cfg(test)]
mod tests {
    use super::position::{load, store};
    use super::*;

    #[test]
    fn a_streams_stored_position_keeps_its_form() {
        let stored = serde_json::json!({
            "layout": {"oid": 7, "columns": {"1": ["id", 23, -1]}, "retired": [], "withheld": [], "stamp": 9, "files": {"7": 8}},
            "scan": {"order": {"key": ["id"]}, "ranges": {"0": {"part": 0, "after": ["5"], "through": null}}, "updates": 0},
            "log": {
                "run": 1, "member": [2, 3], "has_landed": true,
                "join": {"from": "0/10", "snapshot": "0/10", "snapshot_ms": 4, "resumed": "0/20", "must_sweep": false, "fetched": "0/0"},
            },
            "format": 1,
        });
        assert_eq!(store(&load::<Position>(&stored).unwrap()), stored);
    }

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
