use std::time::Duration;

use chferry_core::source::{Extent, ReadPlan};
use serde_json::json;

use crate::fixture::{Fixture, assert_has, full_refresh, incremental};
use crate::recorder::Given;

/// The second run fails between two states.
const FLAKY: &str = r#"case $run in
    1) record a 1; state a '{"at":1}' ;;
    2) record a 2; state a '{"at":2}'; record a 3; trace transient_error 'HTTP 503'; exit 1 ;;
    3) record a 3; state a '{"at":3}' ;;
    esac"#;

fn following(streams: &[serde_json::Value], script: &str) -> (Fixture, ReadPlan) {
    let mut fixture = Fixture::new(streams);
    fixture.options.poll_every = Some(Duration::from_millis(10));
    fixture.on("read", script);
    let plan = ReadPlan { follow: true, ..fixture.plan(Extent::New) };
    (fixture, plan)
}

#[test]
fn runs_go_on_from_the_last_state_and_a_failure_repeats_no_row() {
    let (fixture, plan) = following(&[incremental("a")], FLAKY);
    let (output, outcome) = fixture.read_until(&plan, |_| !fixture.json("read-4-state").is_null());
    outcome.unwrap();
    assert_eq!((output.ids(0), output.completed()), (vec![1, 2, 3], vec![0]));
    let started_at = |run| fixture.json(&format!("read-{run}-state"))[0]["stream"]["stream_state"]["at"].clone();
    assert_eq!([2, 3, 4].map(started_at), [json!(1), json!(2), json!(3)]);
    assert_has(fixture.reports("Warning").concat(), "HTTP 503; trying again in 10ms");
}

#[test]
fn a_failure_ends_the_run_if_its_rows_cannot_be_taken_back() {
    let (fixture, mut plan) = following(&[incremental("a")], FLAKY);
    plan.memory = 0;
    assert_has(fixture.read(&mut plan).1.unwrap_err(), "HTTP 503");
}

#[test]
fn a_first_load_that_fails_starts_over() {
    let (fixture, mut plan) = following(&[full_refresh("a")], "record a $run; [ $run = 2 ] || exit 1; mv idle read.sh");
    fixture.write("idle", "");
    (plan.memory, plan.streams[0].can_restart) = (0, true);
    let (output, outcome) = fixture.read_until(&plan, |output| output.completed() == [0]);
    outcome.unwrap();
    assert_eq!(output.ids(0), [2]);
}

#[test]
fn rows_without_a_state_are_covered_at_the_end_of_their_run() {
    let (fixture, plan) = following(&[full_refresh("a")], "[ $run -gt 2 ] || record a $run");
    let (output, outcome) = fixture.read_until(&plan, |_| fixture.path("read-4-catalog").exists());
    outcome.unwrap();
    let given = output.given.lock();
    assert!(matches!(given[..], [Given::Batch(..), Given::Complete(..), Given::Batch(..), Given::Checkpoint(..)]));
}

#[test]
fn a_wrong_config_is_not_retried_and_a_connector_that_never_worked_not_for_ever() {
    for (script, runs) in [("trace config_error denied; exit 1", 1), ("echo denied >&2; exit 1", 5)] {
        let (fixture, mut plan) = following(&[incremental("a")], script);
        assert_has(fixture.read(&mut plan).1.unwrap_err(), "denied");
        assert_eq!(fixture.commands().iter().filter(|command| *command == "read").count(), runs);
    }
}
