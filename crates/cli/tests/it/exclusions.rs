//! Ways in which an excluded column could slip back in.

use crate::support::{Connector, Feed, Site, StreamSpec, Via};

#[test]
fn excluding_another_column_keeps_the_first_out_until_a_resync() {
    let record = r#"{"id":1,"ssn":"hunter2","email":"a@example.com"}"#;
    let mut feed = Feed::new(Via::File).with(&[record]);
    feed.sync("--mode dedup --key id --exclude ssn", 0);
    feed.add(&[record]);
    feed.sync("--exclude email", 0).says("`ssn` stays excluded");
    feed.add(&[record]);
    feed.sync("--exclude ssn,email", 0).never_says("stays excluded");
    feed.check_columns("events", &["id|Int64", "email|Nullable(String)"]);

    feed.sync("--exclude email --resync", 0);
    feed.check("SELECT * FROM events__current", &["1|hunter2"]);
}

#[test]
fn a_name_that_the_header_repeats_is_excluded_each_time() {
    let site = Site::new();
    site.write("t.csv", "id,ssn,ssn\n1,hunter2,hunter2\n,hunter2,hunter2\n");
    site.run("sync t.csv --key id --exclude ssn", 3);
    site.check("SELECT * FROM t", &["1|"]);
    site.check("SELECT record FROM t__rejects", &[r#"{"id":""}"#]);
}

#[test]
fn a_broken_line_takes_nothing_excluded_into_another_streams_rejects() {
    let site = Site::new();
    let mut connector = Connector::new(&site, ["a", "b"].map(StreamSpec::new));
    let cut_short = r#"{"id":{"type":"RECORD","record":{"stream":"b","data":{"ssn":"hunter2"}"#;
    connector.append(&site, "a", &[r#"{"id":1}"#, cut_short]);
    connector.append(&site, "b", &[r#"{"id":1,"ssn":"hunter2"}"#]);
    site.run(&format!("sync {} --exclude b:ssn", connector.source()), 3);
    site.check("SELECT record, reason LIKE '%withheld%' FROM a__rejects", &["|1"]);
}

#[test]
fn options_can_name_the_members_of_a_files_flattened_objects() {
    let feed = Feed::new(Via::File).with(&[r#"{"user":{"id":1,"ssn":"hunter2"}}"#]);
    feed.sync("--objects flatten --exclude user.nothing", 2).says("`user.nothing`");
    feed.sync("--objects flatten --dry-run", 0).says("`user.id` Nullable(Int64)").never_says("`user`");
    feed.sync("--objects flatten --key user.id --exclude user.ssn", 0);
    feed.check_columns("events", &["user.id|Int64"]);
}
