//! `chferry check`, apart from grants. The profiles are in `support/users.xml`.

use chferry_pipeline::failpoint::Failpoint;

use crate::support::{Call, Fault, Feed, Site, Via, numbered, wait_until};

fn call_as(site: &Site, user: &str, arguments: &str) -> Call {
    site.call(arguments).env("CHFERRY_TO", site.url_as(&format!("{user}:{user}-password")))
}

#[test]
fn a_check_rehearses_every_step_and_leaves_real_tables_as_they_were() {
    let feed = Feed::at(Site::new().proxied(), Via::File).with(&numbered(0..3));
    feed.sync("--mode append", 0);
    let state = feed.sql("SELECT * FROM _chferry_state FINAL ORDER BY ALL");
    let requests = feed.proxy().record();
    let findings = feed.run("check events.jsonl --json", 0).json();
    assert_eq!(findings["version"], feed.sql("SELECT version()")[0]);
    assert_eq!(findings["rehearsed"][0], feed.database);
    assert!(findings["source"].as_str().unwrap().ends_with("events.jsonl"));
    let sent = String::from_iter(requests.try_iter().map(|request| request.sql().to_string()));
    let steps = ["ADD COLUMN", "MODIFY COLUMN", "EXCHANGE", "REPLACE VIEW", "DROP CONSTRAINT", "KILL", "DELETE WHERE"];
    assert_eq!(steps.into_iter().find(|step| !sent.contains(step)), None);
    feed.check_tables(&["events"]);
    feed.check_ids("events", 0..3);
    assert_eq!(feed.sql("SELECT * FROM _chferry_state FINAL ORDER BY ALL"), state);
}

#[test]
fn a_step_that_fails_is_named_and_cleaned_up_after() {
    let site = Site::new().proxied();
    site.proxy().spoil(|request| request.sql().starts_with("EXCHANGE").then_some(Fault::ExceptionHeader(48)));
    site.run("check --mode dedup", 1).says("dedup mode cannot swap a table").never_says("rehearsed");
    site.check_tables(&[]);
}

#[test]
fn a_killed_check_is_cleaned_up_by_a_later_one_and_a_running_one_is_left_alone() {
    let site = Site::new();
    let check = || site.call("check --mode history");
    site.sql("CREATE TABLE _chferry_check_mine (id Int64) ORDER BY id");
    let mut paused = check().env("CHFERRY_LEASE", "1h").paused_at(Failpoint::AfterSwap, 2).start();
    paused.wait_until_paused();
    let kept = site.sql("SHOW TABLES");
    check().short_lease().killed_at(Failpoint::AfterSwap, 2).run().killed();
    assert_ne!(site.sql("SHOW TABLES"), kept);
    wait_until("the killed check's tables are gone", || {
        check().exits(0);
        site.sql("SHOW TABLES") == kept
    });
    paused.end_with(libc::SIGCONT).exited(0);
    site.check_tables(&["_chferry_check_mine"]);
}

#[test]
fn a_profile_that_forbids_our_settings_is_named_with_its_cure() {
    let site = Site::new();
    let problems = call_as(&site, "rigid", "check --json").exits(1).json()["problems"].take();
    let cures = Vec::from_iter(problems.as_array().unwrap().iter().map(|problem| problem["cure"].as_str().unwrap()));
    assert_eq!(
        cures,
        ["async_insert", "mutations_sync"].map(|it| format!("remove the constraint on {it} from that profile"))
    );
    call_as(&site, "reader", "check").exits(1).says("set readonly = 0").never_says("constraint");
    call_as(&site, "hasty", "check --mode append").exits(0);
    site.check_tables(&[]);
}

#[test]
fn settings_that_only_save_time_or_lift_a_limit_may_be_forbidden() {
    let mut feed = Feed::new(Via::File);
    call_as(&feed, "thrifty", "check").exits(0);
    for end in [3, 6] {
        feed.replace(&numbered(0..end));
        call_as(&feed, "thrifty", "sync events.jsonl --mode dedup --key id --partition-by id --resync").exits(0);
        feed.check_ids("events__current", 0..end);
    }
    feed.check_no_staging();
}

#[test]
fn views_whose_targets_would_double_are_named_with_the_statement_that_cures_them() {
    let feed = Feed::new(Via::File).with(&numbered(0..3));
    feed.sync("--mode append", 0);
    feed.sql("CREATE TABLE `first copy` (id Int64) ORDER BY id");
    feed.sql("CREATE MATERIALIZED VIEW `TO` TO `first copy` AS SELECT id FROM events");
    feed.sql("CREATE MATERIALIZED VIEW chained ENGINE = MergeTree ORDER BY id AS SELECT id FROM `first copy`");
    feed.run("check --into {db}.events --mode overwrite", 0).says("--ignore-views");
    feed.run("check --into {db}.other --mode append", 0);
    let problems = ["", "events.jsonl --mode append", "--into {db}.events --mode append"]
        .map(|options| feed.run(&format!("check {options} --json"), 1).json()["problems"].take());
    assert!(problems.iter().all(|found| *found == problems[0] && found.as_array().unwrap().len() == 2));
    problems[0].as_array().unwrap().iter().for_each(|problem| drop(feed.sql(problem["cure"].as_str().unwrap())));
    feed.run("check --mode append", 0);
}

#[test]
fn a_source_that_cannot_be_read_is_told_beside_what_the_destination_lacks() {
    let site = Site::new();
    site.write("broken.jsonl.gz", b"\x1f\x8b not gzip");
    call_as(&site, "reader", "check broken.jsonl.gz")
        .exits(1)
        .says("broken.jsonl.gz")
        .says("readonly")
        .never_says("can be read");
}
