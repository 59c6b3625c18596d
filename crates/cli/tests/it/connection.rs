//! Passwords, grants and profiles. The users are in `support/users.xml`.

use chferry_pipeline::failpoint::Failpoint;

use crate::support::{Call, Feed, ODD_PASSWORD, Site, Via, numbered};

const ENCODED_PASSWORD: &str = "p%40s%2Fw%25t%26%2B%23";

fn sync_as(feed: &Feed, login: &str, options: &str) -> Call {
    feed.call_sync(options).env("CHFERRY_TO", feed.url_as(login))
}

#[test]
fn a_password_with_punctuation_works_and_is_never_shown() {
    let feed = Feed::new(Via::File).with(&numbered(0..3));
    for options in ["--verbose", "--json", "--dry-run"] {
        let ended = sync_as(&feed, &format!("odd:{ENCODED_PASSWORD}"), options).exits(0);
        ended.never_says(ODD_PASSWORD).never_says(ENCODED_PASSWORD);
    }
    feed.check_ids("events", 0..3);
    feed.check("SELECT count() FROM _chferry_state WHERE match(concat(sync, value), 'p(@|%40)s')", &["0"]);
}

#[test]
fn a_wrong_password_stops_at_the_first_request_and_is_never_shown() {
    // On the native port, a wrong password aborts the embedded engine. `transports` has that case, on one of its own.
    let mut site = Site::new();
    site.is_native = false;
    let mut feed = Feed::at(site.proxied(), Via::File).with(&numbered(0..3));
    feed.sync("", 0);
    feed.replace(&numbered(3..6));
    for options in ["--verbose", "--mode append --follow --replace"] {
        let requests = feed.proxy().record();
        let ended = sync_as(&feed, "odd:not%40the-one", options).exits(1);
        ended.briefly().says("password").never_says("the-one");
        assert_eq!(requests.try_iter().count(), 1);
    }
    feed.check_ids("events", 0..3);
}

#[test]
fn rights_on_one_database_are_enough_and_a_missing_one_is_named() {
    let mut feed = Feed::new(Via::File).with(&numbered(0..3));
    feed.sql("CREATE DATABASE rented");
    let modes = [("a", "--mode overwrite"), ("b", "--mode append"), ("c", "--mode dedup --key id")];
    for end in [3, 6] {
        for (table, mode) in modes {
            sync_as(&feed, "tenant:tenant-password", &format!("--into rented.{table} {mode}")).exits(0);
            feed.check_ids(&format!("rented.{table}"), 0..end);
        }
        feed.add(&numbered(end..end + 3));
    }
    sync_as(&feed, "lodger:lodger-password", "--into rented.a").exits(1).says("GRANT").says("DROP TABLE");
    feed.check_ids("rented.a", 0..6);
}

#[test]
fn a_user_with_rights_on_one_database_recovers_from_a_crash() {
    let mut feed = Feed::new(Via::File).with(&numbered(0..3));
    feed.sql("CREATE DATABASE rented_too");
    let sync = |feed: &Feed| sync_as(feed, "tenant:tenant-password", "--into rented_too --mode append").short_lease();
    sync(&feed).exits(0);
    feed.add(&numbered(3..6));
    sync(&feed).killed_at(Failpoint::AfterInsert, 1).run().killed();
    sync(&feed).exits(0);
    feed.check_ids("rented_too.events", 0..6);
}

#[test]
fn our_settings_outrank_a_profile_that_does_not_wait_for_inserts() {
    let feed = Feed::at(Site::new().proxied(), Via::File).with(&numbered(0..3));
    feed.sql("CREATE TABLE events (id Int64, CONSTRAINT small CHECK id < 2) ORDER BY id");
    let requests = feed.proxy().record();
    sync_as(&feed, "hasty:hasty-password", "--mode append").exits(1).says("small");
    feed.check_ids("events", []);
    // The embedded engine has no queue for inserts, so only the requests show what a full server would do.
    let inserts = Vec::from_iter(requests.try_iter().filter(|request| request.sql().starts_with("INSERT")));
    assert!(inserts.iter().any(|insert| insert.inserts_rows()));
    for insert in inserts {
        assert_eq!(["async_insert", "insert_deduplicate"].map(|name| insert.parameter(name)), [Some("0"), Some("1")]);
    }

    feed.sql("ALTER TABLE events DROP CONSTRAINT small");
    sync_as(&feed, "hasty:hasty-password", "--mode append").exits(0);
    feed.check_ids("events", 0..3);
}
