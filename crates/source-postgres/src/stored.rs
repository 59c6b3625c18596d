//! Positions as they were first stored, which must always open.

use serde_json::{Value, json};

use chferry_database::engine::{Position, Rank, Shared, load, store};

use crate::database::Postgres;
use crate::log::Place;
use crate::lsn::Lsn;

const LAYOUT: &str =
    r#"{"oid": 7, "columns": {"1": ["id", 23, -1]}, "retired": [], "withheld": [], "stamp": 9, "files": {"7": 8}}"#;

fn with_layout(mut position: Value) -> Value {
    (position["layout"], position["format"]) = (LAYOUT.parse().unwrap(), 1.into());
    position
}

#[test]
fn a_snapshot_beside_the_log_opens() {
    let stored = with_layout(json!({
        "scan": {"order": {"key": ["id"]}, "ranges": {"0": {"part": 0, "after": ["5"], "through": null}}, "updates": 4},
        "log": {
            "run": 1, "member": [2, 3], "has_landed": true,
            "join": {"from": "1/A0", "snapshot": "1/A0", "snapshot_ms": 4, "resumed": "2/0", "must_sweep": false, "fetched": "0/0"},
        },
    }));
    let opened = load::<Position<Postgres>>(&stored).unwrap();
    let again = store(&opened);
    assert_eq!([&again["layout"], &again["scan"]], [&stored["layout"], &stored["scan"]]);
    for following in [opened, load(&again).unwrap()].map(|position| position.log.unwrap()) {
        assert_eq!(following.member, Some((2, 3)));
        assert!(following.join.takes(Rank(0x1_0000_00a0)) && !following.join.takes(Rank(0x1_0000_009f)));
        assert!(following.join.is_met_by(Rank(2 << 32)) && !following.join.is_met_by(Rank((2 << 32) - 1)));
    }
}

#[test]
fn a_cursor_keeps_its_form() {
    let stored = with_layout(json!({
        "scan": {"order": "pages", "ranges": {"3": {"part": 7, "after": ["(4,1)"], "through": null}}, "updates": 0},
        "cursor": {
            "column": "at", "has_begun": true,
            "given": {"value": "5", "horizon": 700, "ties": [701]}, "goal": {"value": "6", "horizon": null, "ties": [-2]},
        },
    }));
    assert_eq!(store(&load::<Position<Postgres>>(&stored).unwrap()), stored);
}

#[test]
fn the_shared_position_keeps_its_form_and_another_format_is_refused() {
    let mut stored = json!({
        "run": 2, "publication": 16400, "log": {"lsn": "1/AB", "changes": 3}, "format": 1,
        "exclusions": [{"stream": "public.t", "field": "ssn", "table": 7, "number": 2, "names": ["ssn", "tax"]}],
    });
    let opened = load::<Shared<Postgres>>(&stored).unwrap();
    assert_eq!(opened.log, Some(Place { lsn: Lsn(0x1_0000_00ab), changes: 3 }));
    assert_eq!(store(&opened), stored);
    stored["format"] = 2.into();
    assert!(load::<Shared<Postgres>>(&stored).is_err());
}
