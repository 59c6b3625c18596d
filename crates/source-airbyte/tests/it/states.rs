use std::fmt::Write;

use chferry_core::source::Extent;
use serde_json::{Value, json};

use crate::fixture::{Fixture, assert_has, full_refresh, incremental, with};
use crate::recorder::Given;

fn entry(name: &str, state: Value) -> Value {
    json!({"stream_descriptor": {"name": name}, "stream_state": state})
}

fn stream_state(name: &str, state: Value) -> Value {
    json!({"type": "STREAM", "stream": entry(name, state)})
}

fn global_state(shared: Value, entries: &[Value]) -> Value {
    json!({"type": "GLOBAL", "global": {"shared_state": shared, "stream_states": entries}})
}

#[test]
fn the_next_read_starts_from_each_streams_last_state() {
    let fixture = Fixture::new(&[incremental("a"), incremental("b"), full_refresh("c")]);
    fixture.on("read", r#"record a 1; state a '{"at":1}'; state c '{"at":5}'; status a COMPLETE; state a '{"at":2}'"#);
    let mut plan = fixture.plan(Extent::New);
    assert_eq!(fixture.sync(&mut plan).completed(), [0, 1, 2]);
    assert!(!fixture.text("commands").contains("--state"));
    let catalog = fixture.json("read-1-catalog");
    let modes: Vec<_> = catalog["streams"].as_array().unwrap().iter().map(|stream| &stream["sync_mode"]).collect();
    assert_eq!(modes, ["incremental", "incremental", "full_refresh"]);

    fixture.on("read", "");
    for run in ["read-2-state", "read-3-state"] {
        fixture.sync(&mut plan);
        assert_eq!(fixture.json(run), json!([stream_state("a", json!({"at": 2}))]));
    }
}

/// Each state holds the count of its stream's records so far.
fn check_exact_checkpoints(streams: usize, state_every: usize, global: bool) {
    let names: Vec<_> = (0..streams).map(|number| format!("s{number}")).collect();
    let fixture = Fixture::new(&names.iter().map(|name| incremental(name)).collect::<Vec<_>>());
    let (mut counts, mut lines) = (vec![0_i64; streams], String::new());
    for number in 0..60_000 {
        let stream = number * number / 7 % streams;
        let record = json!({"stream": names[stream], "data": {"id": counts[stream]}});
        writeln!(lines, "{}", json!({"type": "RECORD", "record": record})).unwrap();
        counts[stream] += 1;
        if number % state_every == 0 {
            let entries = names.iter().zip(&counts).map(|(name, count)| entry(name, json!({"count": count})));
            let state = if global {
                global_state(json!({"lsn": number}), &entries.collect::<Vec<_>>())
            } else {
                stream_state(&names[stream], json!({"count": counts[stream]}))
            };
            writeln!(lines, "{}", json!({"type": "STATE", "state": state})).unwrap();
        }
    }
    fixture.prints("read", lines);
    let output = fixture.sync(&mut fixture.plan(Extent::New));
    assert!(output.checkpoints() > 3);
    let mut rows = vec![0; streams];
    for given in output.given.lock().iter() {
        match given {
            Given::Batch(stream, batch) => rows[*stream] += batch.rows,
            Given::Checkpoint(positions, shared) => {
                assert_eq!((positions.len(), shared.is_some()), (if global { streams } else { 1 }, global));
                for (stream, position) in positions {
                    let kind = if global { "global" } else { "stream" };
                    assert_eq!(position.as_ref().unwrap()[kind]["count"], rows[*stream]);
                }
            }
            _ => {}
        }
    }
    assert!((0..streams).all(|stream| output.ids(stream).into_iter().eq(0..counts[stream])));
}

#[test]
fn a_checkpoint_covers_exactly_the_records_before_it() {
    check_exact_checkpoints(1, 100, false);
    check_exact_checkpoints(3, 7, false);
    check_exact_checkpoints(3, 100, true);
    check_exact_checkpoints(500, 13, false);
}

#[test]
fn a_slow_connectors_rows_and_states_do_not_wait() {
    let fixture = Fixture::new(&[incremental("a")]);
    fixture.on("read", r#"record a 1; state a '{"at":1}'; record a 2; printf '{"type":'; sleep 600"#);
    let (output, outcome) = fixture.read_until(&fixture.plan(Extent::New), |output| output.ids(0) == [1, 2]);
    assert_eq!(outcome.unwrap_err().message(), "interrupted");
    assert_eq!((output.checkpoints(), output.completed(), output.rejects(0)), (1, vec![], vec![]));
}

#[test]
fn a_full_refresh_resumes_only_a_resumable_stream_without_an_incremental_mode() {
    let resumable = |stream| with(stream, json!({"is_resumable": true}));
    let fixture = Fixture::new(&[
        resumable(full_refresh("pages")),
        resumable(incremental("cursor")),
        full_refresh("plain"),
        resumable(full_refresh("marker")),
    ]);
    let states = r#"for s in pages cursor plain; do state $s '{"n":2}'; done
        state marker '{"__ab_no_cursor_state_message":true}'"#;
    fixture.on("read", &format!("{states}; exit 1"));
    let mut plan = fixture.plan(Extent::Everything);
    fixture.read(&mut plan).1.unwrap_err();

    fixture.on("read", states);
    fixture.sync(&mut plan);
    assert_eq!(fixture.json("read-2-state"), json!([stream_state("pages", json!({"n": 2}))]));
    assert_eq!(fixture.json("read-2-catalog")["streams"][1]["sync_mode"], "full_refresh");

    plan.streams.iter_mut().for_each(|stream| stream.extent = Extent::New);
    fixture.sync(&mut plan);
    assert_eq!(fixture.json("read-3-state"), json!([stream_state("cursor", json!({"n": 2}))]));
}

#[test]
fn a_refresh_that_can_no_longer_resume_starts_over() {
    let fixture = Fixture::new(&[incremental("a")]);
    let mut plan = fixture.plan(Extent::Everything);
    (plan.streams[0].position, plan.streams[0].can_restart) = (Some(json!({"stream": {"page": 2}})), true);
    assert!(matches!(fixture.sync(&mut plan).given.lock()[0], Given::Restart(0)));
    assert_eq!(fixture.json("read-1-state"), Value::Null);
}

#[test]
fn global_state_leaves_out_streams_without_a_position() {
    let fixture = Fixture::new(&[incremental("a"), incremental("b")]);
    let entries = [entry("a", json!({"n": 1})), entry("b", json!({"n": 2}))];
    fixture.on("read", &format!(r#"global '{{"lsn":9}}' '{}'"#, json!(entries)));
    let mut plan = fixture.plan(Extent::New);
    fixture.sync(&mut plan);
    fixture.sync(&mut plan);
    assert_eq!(fixture.json("read-2-state"), json!([global_state(json!({"lsn": 9}), &entries)]));

    plan.streams[1].position = None;
    fixture.sync(&mut plan);
    assert_eq!(fixture.json("read-3-state"), json!([global_state(json!({"lsn": 9}), &entries[..1])]));

    plan.streams.iter_mut().for_each(|stream| stream.position = None);
    fixture.sync(&mut plan);
    assert_eq!(fixture.json("read-4-state"), Value::Null);
}

#[test]
fn a_stream_that_returns_keeps_its_state_unless_a_shared_log_has_moved_on() {
    for (shared, kept) in [(json!(null), 2), (json!({"lsn": 9}), 1)] {
        let fixture = Fixture::new(&[incremental("a"), incremental("b")]);
        let entries = [entry("a", json!({"n": 1})), entry("b", json!({"n": 2}))];
        fixture.on("read", &format!("global '{shared}' '{}'", json!(entries)));
        let mut plan = fixture.plan(Extent::New);
        fixture.sync(&mut plan);
        let left_out = plan.streams.pop().unwrap();
        fixture.sync(&mut plan);
        plan.streams.push(left_out);
        assert_eq!(fixture.sync(&mut plan).attention.lock().len(), 2 - kept);
        assert_eq!(fixture.json("read-3-state"), json!([global_state(shared, &entries[..kept])]));
    }
}

#[test]
fn legacy_state_is_given_back_bare_and_only_for_its_own_streams() {
    let fixture = Fixture::new(&[incremental("a"), incremental("b")]);
    fixture.on("read", r#"legacy "{\"run\":$run}""#);
    let mut plan = fixture.plan(Extent::New);
    fixture.sync(&mut plan);
    fixture.sync(&mut plan);
    assert_eq!(fixture.json("read-2-state"), json!({"run": 1}));

    plan.streams[1].position = None;
    assert_eq!(fixture.sync(&mut plan).completed(), [0, 1]);
    assert_eq!((fixture.json("read-3-state"), fixture.json("read-4-state")), (json!({"run": 2}), Value::Null));
    assert_eq!(fixture.json("read-4-catalog")["streams"][0]["stream"]["name"], "b");
}

#[test]
fn a_state_that_cannot_be_read_is_no_checkpoint() {
    let fixture = Fixture::new(&[incremental("a")]);
    fixture.on("read", "state a '{'; state a null");
    assert_eq!(fixture.sync(&mut fixture.plan(Extent::New)).checkpoints(), 0);
    assert_has(fixture.reports("Warning").concat(), "STATE");
}
