//! What stops a run says so in a few lines, and harms no table.

use crate::support::{Call, Feed, Via, for_each, numbered, seeded};

/// Loads three rows, lets `spoil` prepare a run that must fail, and then runs once more with good input.
#[track_caller]
fn check(via: Via, text: &str, spoil: impl Fn(&mut Feed) -> Call) {
    for mode in ["--mode overwrite", "--mode append"] {
        let mut feed = Feed::new(via).with(&numbered(0..3));
        feed.sync(mode, 0);
        spoil(&mut feed).exits(1).briefly().says(text).says("hint");
        feed.check_ids("events", 0..3);

        feed.replace(&numbered(3..6));
        feed.sync("", 0);
        feed.check_ids("events", if mode.ends_with("append") { 0..6 } else { 3..6 });
        feed.check_tables(&["events"]);
    }
}

fn a_record_over_the_size_limit(via: Via) {
    check(via, "32 MB", |feed| {
        feed.add(&[format!(r#"{{"id":9,"s":"{}"}}"#, "x".repeat(33 << 20))]);
        feed.call_sync("")
    });
}

fn a_record_over_the_depth_limit(via: Via) {
    check(via, "512", |feed| {
        feed.add(&[format!(r#"{{"id":9,"deep":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000))]);
        feed.call_sync("")
    });
}

fn records_over_the_limit_of_fields(via: Via) {
    check(via, "4000", |feed| {
        feed.add(&[format!(r#"{{"id":9{}}}"#, String::from_iter((0..5000).map(|n| format!(r#","k{n}":1"#))))]);
        feed.call_sync("")
    });
}

for_each!([a_record_over_the_size_limit, a_record_over_the_depth_limit, records_over_the_limit_of_fields] {
    file: (Via::File),
    stdin: (Via::Stdin),
    airbyte: (Via::Airbyte),
});

#[test]
fn a_binary_file() {
    check(Via::File, "events.jsonl", |feed| {
        let mut random = seeded("binary");
        feed.write("events.jsonl", Vec::from_iter((0..100_000).map(|_| random.u8(..))));
        feed.call_sync("")
    });
}

#[test]
fn a_file_that_is_plainly_in_another_format() {
    check(Via::File, "--format", |feed| {
        feed.write("events.jsonl", "id,name\n1,a\n2,b\n");
        feed.call_sync("")
    });
}

#[test]
fn no_room_for_the_outbox() {
    let mut feed = Feed::new(Via::File).with(&numbered(0..3));
    feed.sync("--mode append", 0);
    feed.add(&numbered(3..20_000));
    feed.call_sync("").file_size_limit(50_000).exits(1).briefly().says("outbox");
    feed.check_ids("events", 0..3);
    feed.sync("", 0);
    feed.check_ids("events", 0..20_000);
}

#[test]
fn no_room_on_the_servers_disk() {
    for mode in ["overwrite", "append"] {
        let mut feed = Feed::new(Via::File).with(&numbered(0..3));
        feed.sync(&format!("--mode {mode}"), 0);
        feed.sql("ALTER TABLE events MODIFY SETTING min_free_disk_bytes_to_perform_insert = 1000000000000000000");
        feed.add(&numbered(3..6));
        feed.sync("", 1).briefly().says("free some space");
        feed.check_ids("events", 0..3);
        feed.sql("ALTER TABLE events RESET SETTING min_free_disk_bytes_to_perform_insert");
        feed.sync("", 0);
        feed.check_ids("events", 0..6);
        feed.check_tables(&["events"]);
    }
}
