//! The lists in `docs/grants.md`. The users here are made from that page, and each has a database of its own name.

use std::fs;

use chferry_pipeline::failpoint::Failpoint;

use crate::support::{Call, Ended, Fault, Feed, Server, Site, Via, for_each, numbered};

/// A privilege, and what it is on.
type Right = (String, String);

const BIG: u64 = 6000;

fn parse<'a>(statements: impl IntoIterator<Item = &'a str>) -> Vec<Right> {
    let mut rights = Vec::new();
    for statement in statements.into_iter().filter_map(|line| line.strip_prefix("GRANT ")) {
        let (privileges, on) = statement.rsplit_once(" TO ").unwrap().0.split_once(" ON ").unwrap();
        let on = if on.ends_with(".*") { "{db}.*" } else { on };
        rights.extend(privileges.split(", ").map(|privilege| (privilege.to_owned(), on.to_owned())));
    }
    rights.sort();
    rights
}

fn documented(mode: &str) -> Vec<Right> {
    let blocks = include_str!("../../../../docs/grants.md").split("```sql").skip(1);
    parse(blocks.take(if matches!(mode, "dedup" | "history") { 1 } else { 2 }).flat_map(str::lines))
}

struct User {
    name: String,
    feed: Feed,
}

/// Starts a server with a user for each list.
fn users(lists: &[Vec<Right>]) -> Vec<User> {
    let entries = lists.iter().enumerate().map(|(index, rights)| {
        // A user with no grants at all would have every right.
        let grants = rights.iter().map(|(privilege, on)| format!("<query>GRANT {privilege} ON {on}</query>"));
        let grants = format!("<query>GRANT SHOW TABLES ON elsewhere.*</query>{}", grants.collect::<String>());
        let entry = "<password>secret</password><default_database>default</default_database>";
        format!("<{{db}}>{entry}<grants>{grants}</grants></{{db}}>").replace("{db}", &format!("user_{index}"))
    });
    let server = Server::with_users(&format!("<users>{}</users>", entries.collect::<String>()));
    let user = |index| {
        let (name, feed) = (format!("user_{index}"), Feed::at(Site::on(server.clone()).proxied(), Via::File));
        feed.sql(&format!("CREATE DATABASE {name}"));
        User { name, feed }
    };
    (0..lists.len()).map(user).collect()
}

impl User {
    fn call(&self, arguments: &str) -> Call {
        let url = self.feed.url_as(&format!("{}:secret", self.name));
        self.feed.call(&format!("{arguments} --into {}", self.name)).env("CHFERRY_TO", url)
    }

    fn check(&self, options: &str, status: i32) -> Vec<Right> {
        parse(self.call(&format!("check {options}")).exits(status).stdout.lines())
    }

    fn check_tables(&self, expected: &[&str]) {
        self.feed.check(&format!("SHOW TABLES FROM {}", self.name), expected);
    }

    /// Takes a sync through all that needs a right. The error is the first run that failed.
    fn live_through_everything(&mut self, mode: &str) -> Result<(), Ended> {
        let command = format!("sync events.jsonl --mode {mode} --key id --memory 16MB --parallel 1");
        let sync = |user: &Self, options: &str| {
            let ended = user.call(&format!("{command} {options}")).run();
            if matches!(ended.status.code(), Some(0 | 3)) { Ok(()) } else { Err(ended) }
        };
        // The last record adds a column and widens another, after the first blocks are in.
        let padding = "x".repeat(1000);
        let records = (0..BIG).map(|id| format!(r#"{{"id":{id},"n":1,"padding":"{padding}"}}"#));
        self.feed.add(&Vec::from_iter(records));
        self.feed.add(&[r#"{"n":1}"#, &format!(r#"{{"id":{BIG},"n":1.5,"late":true}}"#)]);
        sync(self, "")?;

        self.feed.replace(&numbered(0..3));
        sync(self, "--resync --replace")?;

        for (id, loses_outbox) in [(3, true), (4, true), (5, false)] {
            self.feed.add(&numbered([id]));
            self.call(&command).short_lease().killed_at(Failpoint::AfterInsert, 1).run().killed();
            if loses_outbox {
                fs::remove_dir_all(self.feed.path("data/outbox")).unwrap();
            }
            sync(self, "")?;
        }
        let view = if matches!(mode, "dedup" | "history") { "__current" } else { "" };
        self.feed.check_ids(&format!("{}.events{view}", self.name), 0..6);
        Ok(())
    }
}

for_each!([the_grants_that_check_prints_are_the_documented_ones_and_enough, no_documented_grant_is_superfluous] {
    overwrite: ("overwrite"),
    append: ("append"),
    dedup: ("dedup"),
    history: ("history"),
});

fn the_grants_that_check_prints_are_the_documented_ones_and_enough(mode: &str) {
    let (rights, options) = (documented(mode), format!("--mode {mode}"));
    let mut users = users(&[Vec::new(), rights.clone()]);
    assert_eq!(users[0].check(&options, 1), rights);
    assert_eq!(users[1].check(&options, 0), []);
    users.iter().for_each(|user| user.check_tables(&[]));
    if let Err(ended) = users[1].live_through_everything(mode) {
        panic!("{ended}");
    }
}

fn no_documented_grant_is_superfluous(mode: &str) {
    let rights = documented(mode);
    let without = |taken| Vec::from_iter(rights.iter().filter(|right| *right != taken).cloned());
    for (mut user, right) in users(&Vec::from_iter(rights.iter().map(without))).into_iter().zip(&rights) {
        assert_eq!(user.check(&format!("--mode {mode}"), 1), std::slice::from_ref(right));
        user.check_tables(&[]);
        let Err(ended) = user.live_through_everything(mode) else { panic!("{right:?} is not needed") };
        ended.exited(1).says("GRANT").says(&right.0);
    }
}

#[test]
fn with_no_mode_check_asks_for_the_rights_of_all_and_for_a_missing_database() {
    let mut rights = documented("overwrite");
    rights.push(("CREATE DATABASE".into(), "{db}.*".into()));
    rights.sort();
    let users = users(&[Vec::new(), rights.clone()]);
    users.iter().for_each(|user| drop(user.feed.sql(&format!("DROP DATABASE {}", user.name))));
    let findings = users[0].call("check --json").exits(1).never_says("secret").json();
    assert_eq!(parse(findings["grants"].as_array().unwrap().iter().map(|grant| grant.as_str().unwrap())), rights);
    assert_eq!(findings["grants"][1], "GRANT SELECT ON system.processes TO user_0;");
    users[1].call("check").exits(0).says("rehearsed overwrite, append, dedup, history").says("was created");
    users[1].check_tables(&[]);
}

#[test]
fn a_server_that_cannot_list_missing_rights_gets_all_of_them_and_no_leftovers() {
    let rights = documented("overwrite");
    let without = |taken: &str| Vec::from_iter(rights.iter().filter(|right| right.0 != taken).cloned());
    let users = users(&[without("DROP TABLE"), without("ALTER DELETE"), rights.clone()]);
    for (user, (status, grants)) in users.iter().zip([(1, &rights[..]), (1, &rights), (0, &[])]) {
        let is_unknown = |sql: &str| sql.starts_with("CHECK GRANT").then_some(Fault::ExceptionHeader(62));
        let refused = user.feed.proxy().spoil(move |request| is_unknown(request.sql()));
        assert_eq!(user.check("", status), grants);
        assert_eq!(refused.try_iter().count(), 1);
        user.check_tables(&[]);
    }
}

#[test]
fn a_lost_window_that_the_user_may_not_restore_stops_the_sync_and_names_the_grant() {
    let user = &mut users(&[documented("append")]).remove(0);
    user.feed.add(&[r#"{"id":0}"#, "{broken"]);
    user.call("sync events.jsonl --mode append").exits(3);
    user.feed.add(&numbered([1]));
    for table in ["_chferry_state", "events", "events__rejects"].map(|table| format!("{}.{table}", user.name)) {
        let set_window = |size| {
            user.feed.sql(&format!("ALTER TABLE {table} MODIFY SETTING non_replicated_deduplication_window = {size}"))
        };
        set_window(0);
        user.call("sync events.jsonl").exits(1).says(&format!("GRANT ALTER SETTINGS ON {table}"));
        assert_eq!(user.check("", 1), [("ALTER SETTINGS".into(), "{db}.*".into())]);
        set_window(100);
    }
    user.feed.check_ids(&format!("{}.events", user.name), [0]);
}
