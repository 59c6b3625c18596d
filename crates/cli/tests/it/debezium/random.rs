//! A random stream of events, with replays, against a model of the source's table.

use std::collections::BTreeMap;

use super::*;
use crate::support::{for_each, seeded};

const KEYS: u64 = 400;
/// Long runs have several chunks; after short ones, what a replay did is still to be seen.
const CHANGES_PER_RUN: [usize; 8] = [12_000, 100, 300, 20, 12_000, 200, 50, 400];

for_each!([the_view_equals_the_model] {
    dedup: ("--key id"),
    history: ("--key id --mode history"),
});

fn the_view_equals_the_model(flags: &str) {
    let (site, mut random) = (Site::new(), seeded("debezium"));
    let mut table: BTreeMap<u64, (u64, Value)> = BTreeMap::new();
    let mut log = Vec::new();
    for changes in CHANGES_PER_RUN {
        let mut events = replay(&log, &mut random).to_vec();
        for _ in 0..changes {
            log.push(change(&mut table, log.len() as u64 + 1, &mut random));
            events.extend(log.last().cloned());
            if random.u32(..300) == 0 {
                events.extend_from_slice(replay(&log, &mut random));
            }
        }
        load(&site, &events, flags, 0);
        let rows = table.iter().map(|(id, (n, note))| format!("{id}|{n}|{}", note.as_str().unwrap_or("NULL")));
        site.check_all(CURRENT, rows);
    }
}

/// A connector that restarts gives its last events again.
fn replay<'a>(log: &'a [Value], random: &mut fastrand::Rng) -> &'a [Value] {
    &log[log.len().saturating_sub(random.usize(..600))..]
}

/// Applies one change to the model, and gives its event.
fn change(table: &mut BTreeMap<u64, (u64, Value)>, lsn: u64, random: &mut fastrand::Rng) -> Value {
    if random.u32(..8000) == 0 {
        table.clear();
        return truncate(lsn);
    }
    let (id, other) = (random.u64(..KEYS), random.u64(..KEYS));
    let fresh = if random.u8(..10) == 0 { NULL } else { format!("note {lsn}").into() };
    let Some((_, old)) = table.remove(&id) else {
        table.insert(id, (lsn, fresh.clone()));
        return event("c", lsn, NULL, json!({"id": id, "n": lsn, "note": fresh}));
    };
    let (new_id, before) = match random.u8(..10) {
        0 | 1 => return delete(lsn, id),
        2 if !table.contains_key(&other) => (other, json!({"id": id})),
        _ => (id, NULL),
    };
    let (note, shown) = if random.bool() { (old, UNCHANGED.into()) } else { (fresh.clone(), fresh) };
    table.insert(new_id, (lsn, note));
    event("u", lsn, before, json!({"id": new_id, "n": lsn, "note": shown}))
}
