use std::process::Stdio;
use std::time::Duration;

use chferry_core::Error;
use chferry_core::source::Extent;

use crate::fixture::{Fixture, assert_has, holds_in_time, incremental, is_running, own_process};
use crate::recorder::Recorder;

const HANG_WITH_A_CHILD: &str = "trap '' TERM; sleep 600 & echo $! >child; record a 1; wait";

#[test]
fn an_incomplete_stream_fails_after_the_others_complete() {
    let fixture = Fixture::new(&[incremental("a"), incremental("b"), incremental("c")]);
    fixture.on("read", "status a INCOMPLETE; status b COMPLETE");
    let (output, outcome) = fixture.read(&mut fixture.plan(Extent::New));
    assert_eq!(outcome.unwrap_err().to_string(), "the connector could not finish the stream `a`");
    assert_eq!(output.completed(), [1, 2]);
}

#[test]
fn a_failure_completes_nothing_keeps_states_and_shows_the_first_trace() {
    let fixture = Fixture::new(&[incremental("a")]);
    fixture.on(
        "read",
        r#"record a 1; state a '{"at":1}'; status a COMPLETE; echo noise >&2
        trace config_error 'token expired'; trace system_error 'sync failed'; exit 3"#,
    );
    let (output, outcome) = fixture.read(&mut fixture.plan(Extent::New));
    assert_eq!(outcome.unwrap_err().to_string(), "the connector's `read` failed (exit status 3): token expired");
    assert_eq!((output.ids(0), output.checkpoints(), output.completed()), (vec![1], 1, vec![]));
}

#[test]
fn a_crash_shows_the_end_of_standard_error() {
    let fixture = Fixture::new(&[incremental("a")]);
    fixture.on("read", "seq 50000 >&2; printf 'out of memory' >&2; kill -9 $$");
    let error = fixture.read(&mut fixture.plan(Extent::New)).1.unwrap_err();
    assert_has(error.message(), "SIGKILL");
    assert_eq!(error.causes(), ["49994\n49995\n49996\n49997\n49998\n49999\n50000\nout of memory"]);
}

#[test]
fn a_connector_that_only_logs_times_out() {
    let mut fixture = Fixture::new(&[incremental("a")]);
    let mut plan = fixture.plan(Extent::New);
    fixture.options.connector_timeout = Some(Duration::from_secs(2));
    fixture.on("read", "echo $$ >pid; record a 1; while sleep 0.05; do log INFO waiting; done");
    let error = fixture.read(&mut plan).1.unwrap_err();
    assert_eq!(error.message(), "the connector's `read` gave neither a record nor a state for 2s");
    assert!(!is_running(&fixture.text("pid")));
}

#[test]
fn waiting_for_the_output_is_not_silence() {
    let mut fixture = Fixture::new(&[incremental("a")]);
    let plan = fixture.plan(Extent::New);
    fixture.options.connector_timeout = Some(Duration::from_secs(2));
    fixture.on("read", r#"record a 1; yes "$(printf '%01000d' 0)" | head -n 5000"#);
    let output = Recorder::before_batch(|| {
        std::thread::sleep(Duration::from_secs(3));
        Ok(())
    });
    fixture.read_into(&plan, &output).unwrap();
    assert_eq!((output.ids(0), output.completed()), (vec![1], vec![0]));
}

#[test]
fn an_error_of_the_output_ends_the_connector_and_is_returned_as_it_is() {
    let fixture = Fixture::new(&[incremental("a")]);
    fixture.on("read", HANG_WITH_A_CHILD);
    let output = Recorder::before_batch(|| Err(Error::new("the disk is full")));
    assert_eq!(fixture.read_into(&fixture.plan(Extent::New), &output).unwrap_err().to_string(), "the disk is full");
    assert!(holds_in_time(|| !is_running(&fixture.text("child"))));
}

#[test]
fn a_child_that_the_connector_leaves_behind_does_not_hold_up_the_end() {
    let fixture = Fixture::new(&[incremental("a")]);
    fixture.on("read", "sleep 600 & echo $! >child; record a 1");
    assert_eq!(fixture.sync(&mut fixture.plan(Extent::New)).completed(), [0]);
    assert!(holds_in_time(|| !is_running(&fixture.text("child"))));
}

#[test]
fn nothing_outlives_a_kill_of_our_process() {
    let home = tempfile::TempDir::new().unwrap();
    let Some(mut command) = own_process(home.path()) else {
        let fixture = Fixture::new(&[incremental("a")]);
        fixture.on("read", &format!("echo \"$config\" >copy; {HANG_WITH_A_CHILD}"));
        return drop(fixture.sync(&mut fixture.plan(Extent::New)));
    };
    let text = |name: &str| std::fs::read_to_string(home.path().join(name)).unwrap_or_default();
    let copy_exists = || std::path::Path::new(text("copy").trim()).exists();
    let mut victim = command.stdout(Stdio::null()).spawn().unwrap();
    let was_running = holds_in_time(|| text("child").ends_with('\n')) && is_running(&text("child")) && copy_exists();
    victim.kill().unwrap();
    victim.wait().unwrap();
    assert!(was_running);
    assert!(holds_in_time(|| !is_running(&text("child")) && !copy_exists()));
}
