//! What commands print, and their exit statuses.

use chferry_pipeline::failpoint::Failpoint;
use serde_json::json;

use crate::support::{Feed, Server, Site, Via, numbered, wait_until};

#[test]
fn a_dry_run_prints_the_tables_that_a_real_one_makes_and_changes_nothing() {
    let mut feed = Feed::new(Via::File).with(&[r#"{"id":1,"at":"2024-05-06"}"#]);
    let plan = feed.sync("--mode dedup --key id --dry-run --json", 0).json();
    feed.check("SHOW TABLES", &[]);
    let describe = |feed: &Feed| [feed.sql("DESCRIBE events"), feed.sql("DESCRIBE events__current")];
    plan["tables"][0]["ddl"].as_array().unwrap().iter().for_each(|sql| drop(feed.sql(sql.as_str().unwrap())));
    let planned = describe(&feed);
    feed.sql("DROP TABLE events, events__current");
    feed.sync("--mode dedup --key id", 0);
    assert_eq!(describe(&feed), planned);

    feed.add(&[r#"{"id":2,"note":"n"}"#]);
    feed.sync("--dry-run", 0).says("ADD COLUMN").says("note");
    feed.sync("--dry-run --mode append", 2).says("--replace");
    assert_eq!(describe(&feed), planned);
    feed.check_ids("events", [1]);
}

#[test]
fn the_summary_counts_rows_rescued_values_and_rejects() {
    let feed = Feed::new(Via::File).with(&[r#"{"a":1,"b":1}"#, r#"{"a":"x","b":"y"}"#, "{"]);
    let options = "--type a=Nullable(Int8) --type b=Nullable(Int8)";
    let summary = feed.sync(&format!("{options} --json"), 3).json();
    let stream = &summary["streams"][0];
    for counts in [&summary, stream] {
        assert_eq!([&counts["rows"], &counts["rescued"], &counts["rejected"]], [2, 2, 1]);
    }
    assert_eq!([&stream["stream"], &stream["mode"]], ["events", "overwrite"]);
    feed.check(&format!("SELECT count() FROM {}", stream["rejects_table"].as_str().unwrap()), &["1"]);
    feed.sync(options, 3).says("2 rows").says("chferry query").says("__rescued").says("events__rejects");
}

#[test]
fn rejects_that_a_killed_run_left_in_the_outbox_are_reported_by_the_next() {
    let feed = Feed::new(Via::File).with(&numbered([1]));
    feed.sync("--mode append", 0);
    let feed = feed.with(&[r#"{"id":"two"}"#, "{"]);
    feed.call_sync("").killed_at(Failpoint::CommitOnDisk, 1).run().killed();
    feed.sync("", 3).says("did not finish").says("events__rejects");
    feed.sync("", 0);
}

#[test]
fn a_wrong_call_is_status_2_and_makes_nothing() {
    let feed = Feed::new(Via::File).with(&numbered([1]));
    for (arguments, text) in [
        ("sync", "SOURCE"),
        ("sync events.jsonl --mode sideways", "sideways"),
        ("sync events.jsonl --to ''", "--to"),
        ("sync events.jsonl --into ''", "--into"),
        ("sync events.jsonl --memory 1MB", "16MB"),
        ("sync events.jsonl --type id=Int7", "Int7"),
        ("sync events.jsonl --mode overwrite --follow", "follow"),
        ("sync events.jsonl --into {db}._chferry_state", "_chferry_state"),
        ("sync -", "--into"),
        ("drop events.jsonl", "no sync"),
    ] {
        feed.run(arguments, 2).says(text);
        feed.check("SHOW TABLES", &[]);
    }
}

#[test]
fn with_json_an_error_is_a_document_too() {
    let feed = Feed::new(Via::File).with(&numbered([1]));
    let error = feed.sync("--json --mode dedup", 2).json().to_string();
    assert!(error.contains("needs a key") && error.contains("--key"), "{error}");
}

#[test]
fn a_name_keeps_a_sync_known_when_its_source_moves() {
    let site = Site::new();
    site.write("monday.jsonl", numbered(0..2).join("\n"));
    site.write("tuesday.jsonl", numbered(2..4).join("\n"));
    site.run("sync monday.jsonl --into {db}.t --name daily", 0);
    site.run("sync tuesday.jsonl --into {db}.t --name daily", 0);
    site.check_ids("t", 2..4);
}

#[test]
fn query_prints_tab_separated_rows_or_the_format_asked_for() {
    let feed = Feed::new(Via::File).with(&numbered(1..3));
    feed.sync("", 0);
    assert_eq!(feed.run("query 'SELECT id, -id FROM events ORDER BY id'", 0).stdout, "1\t-1\n2\t-2\n");
    assert_eq!(feed.run("query 'SELECT max(id) AS n FROM events' --format JSONEachRow", 0).json(), json!({"n": 2}));
    feed.run("query 'SELECT nothing FROM events'", 1).says("nothing");
}

#[test]
fn status_tells_running_failed_and_stale_syncs_apart() {
    // It lists every sync on the server.
    let feed = Feed::at(Site::on(Server::private()), Via::Airbyte).with(&numbered(0..3));
    let status = || feed.run("status --json", 0).json();
    assert_eq!(status(), json!([]));

    feed.call_sync("--mode append").short_lease().killed_at(Failpoint::BeforeSwap, 1).run().killed();
    wait_until("the lease has expired", || status()[0]["running"] == false);
    feed.run("status --stale-after 10h", 3).says("cut off");

    feed.sync("--mode append", 0);
    let sync = &status()[0];
    assert_eq!(
        [&sync["error"], &sync["stale"], &sync["streams"][0]["mode"]],
        [&json!(null), &json!(false), &json!("append")]
    );
    assert!(sync["lag_seconds"].is_number() && sync["streams"][0]["position"].to_string().contains("0:4"), "{sync}");
    feed.run("status --stale-after 10h", 0).says("events");
    feed.run("status --stale-after 1ms", 3).says("STALE");

    feed.fail_after(Some(0));
    feed.sync("", 1);
    feed.run("status", 0).says("the API went away");
    feed.fail_after(None);

    let running = feed.follow("");
    wait_until("the sync is running", || status()[0]["running"] == true);
    feed.run(&format!("drop {}", feed.source()), 1).says("another chferry");
    running.end_with(libc::SIGTERM).exited(0);

    feed.run(&format!("drop {}", feed.source()), 0);
    assert_eq!(status(), json!([]));
    feed.check_ids("events", 0..3);
}

#[test]
fn drop_forgets_options_and_removes_an_unfinished_build() {
    let feed = Feed::new(Via::File).with(&[r#"{"id":1,"s":"x"}"#]);
    feed.sync("--exclude s", 0);
    feed.call_sync("").killed_at(Failpoint::BeforeSwap, 1).run().killed();
    feed.run("drop events.jsonl", 0);
    feed.check_tables(&["events"]);
    feed.sync("", 0);
    feed.check("SELECT id, s FROM events", &["1|x"]);
}
