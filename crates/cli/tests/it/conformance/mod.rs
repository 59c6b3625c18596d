//! What every source must do. A source joins by implementing [`Subject`] and adding a line at the end of this file.

mod airbyte;
mod campaign;
mod elasticsearch;
mod files;
mod mongodb;
mod mysql;
mod postgres;

use std::collections::BTreeMap;
use std::ops::Range;

use chferry_services::Restart;
use serde_json::{Value, json};

use crate::support::http::Request;
use crate::support::{Call, Moment, Site, for_each};

/// A source with one stream, `items`, whose key is `id`.
trait Subject: Sized {
    /// Whether a sync that reads only what is new learns of deleted rows.
    const TELLS_OF_DELETES: bool;
    /// Whether a read of everything gives a place to go on from. In a log, that would hold something at the source.
    const FULL_READ_HAS_A_PLACE: bool = true;

    /// The stream starts empty.
    fn create(site: &Site) -> Self;
    /// As `create`, with a [`Self::server`] that no other test is using.
    fn create_apart(site: &Site) -> Self {
        Self::create(site)
    }
    fn server(&self) -> Option<&dyn Restart> {
        None
    }
    /// What follows `chferry sync`: the source, and whatever it needs to know its key.
    fn arguments(&self) -> String;
    /// As `arguments`, for `discover` and `drop`.
    fn address(&self) -> String;
    fn insert(&mut self, site: &Site, items: &[Item]);
    /// Each replaces the row with its id.
    fn update(&mut self, site: &Site, items: &[Item]);
    fn delete(&mut self, site: &Site, ids: &[u64]);
}

#[derive(Clone)]
struct Item {
    id: u64,
    name: Option<String>,
    amount: i64,
}

impl Item {
    fn new(id: u64, revision: i64) -> Self {
        let name = (id % 7 != revision as u64).then(|| format!("it's \"№{id}\" \\ {revision}"));
        Self { id, name, amount: revision * 1_000_000_000_000 - id as i64 }
    }

    fn json(&self) -> String {
        serde_json::json!({"id": self.id, "name": self.name, "amount": self.amount}).to_string()
    }

    fn row(&self) -> String {
        format!("{}|{}|{}", self.id, self.name.as_deref().unwrap_or("NULL"), self.amount)
    }
}

/// A source, and a model of what it holds.
struct Trial<S> {
    source: S,
    items: BTreeMap<u64, Item>,
    site: Site,
}

fn trial<S: Subject>() -> Trial<S> {
    trial_at(Site::new(), S::create)
}

fn trial_at<S: Subject>(site: Site, create: fn(&Site) -> S) -> Trial<S> {
    let mut trial = Trial { source: create(&site), items: BTreeMap::new(), site };
    trial.insert(0..200);
    trial
}

impl<S: Subject> Trial<S> {
    fn insert(&mut self, ids: Range<u64>) {
        let items = self.revise(ids, 0);
        self.source.insert(&self.site, &items);
    }

    fn update(&mut self, ids: Range<u64>, revision: i64) {
        let items = self.revise(ids, revision);
        self.source.update(&self.site, &items);
    }

    fn delete(&mut self, ids: Range<u64>) {
        self.items.retain(|id, _| !ids.contains(id));
        self.source.delete(&self.site, &Vec::from_iter(ids));
    }

    fn revise(&mut self, ids: Range<u64>, revision: i64) -> Vec<Item> {
        let items = Vec::from_iter(ids.map(|id| Item::new(id, revision)));
        self.items.extend(items.iter().map(|item| (item.id, item.clone())));
        items
    }

    fn call(&self, options: &str) -> Call {
        self.site.call(&format!("sync {} {options}", self.source.arguments()))
    }

    /// Gives the number of rows that the summary reports.
    #[track_caller]
    fn sync(&self, options: &str) -> u64 {
        self.call(&format!("{options} --json")).exits(0).json()["rows"].as_u64().unwrap()
    }

    /// Gives the one stream's verdict.
    #[track_caller]
    fn verify(&self, options: &str, status: i32) -> Value {
        let call = self.site.call(&format!("verify {} --json {options}", self.source.arguments()));
        call.exits(status).json()["streams"][0].take()
    }

    fn rows(&self) -> Vec<String> {
        self.items.values().map(Item::row).collect()
    }

    #[track_caller]
    fn check(&self, table: &str) {
        self.site.check_all(&format!("SELECT id, name, amount FROM {table}"), self.rows());
        self.site.check_no_staging();
    }

    #[track_caller]
    fn wait_until_equal(&self, table: &str) {
        let rows = self.rows();
        let sql = format!("SELECT id, name, amount FROM {table} ORDER BY id");
        self.site.wait_for(&sql, &Vec::from_iter(rows.iter().map(String::as_str)));
    }
}

fn discovery_names_the_stream_and_its_columns(trial: Trial<impl Subject>) {
    trial.site.run(&format!("discover {}", trial.source.address()), 0).says("items").says("amount").says("Int64");
    trial.site.check_tables(&[]);
}

fn overwrite_follows_every_change(mut trial: Trial<impl Subject>) {
    assert_eq!(trial.sync("--mode overwrite"), 200);
    trial.check("items");
    trial.insert(200..230);
    trial.update(10..20, 1);
    trial.delete(15..25);
    assert_eq!(trial.sync(""), 220);
    trial.check("items");
}

fn append_takes_only_what_is_new(mut trial: Trial<impl Subject>) {
    assert_eq!([trial.sync("--mode append"), trial.sync("")], [200, 0]);
    trial.insert(200..230);
    assert_eq!([trial.sync(""), trial.sync("")], [30, 0]);
    trial.check("items");
}

fn a_full_append_takes_everything_again_and_keeps_its_place<S: Subject>(mut trial: Trial<S>) {
    assert_eq!(trial.sync("--mode append --full"), 200);
    let mut first = trial.rows();
    trial.insert(200..230);
    assert_eq!(trial.sync("--full"), 230);
    if !S::FULL_READ_HAS_A_PLACE {
        trial.call("").exits(2).says("--resync --replace");
        trial.site.check_all("SELECT id, name, amount FROM items", [first, trial.rows()].concat());
        assert_eq!(trial.sync("--resync --replace"), 230);
        first = Vec::new();
    }
    trial.insert(230..235);
    assert_eq!(trial.sync(""), 5);
    trial.site.check_all("SELECT id, name, amount FROM items", [first, trial.rows()].concat());
}

fn dedup_keeps_each_latest_version<S: Subject>(mut trial: Trial<S>) {
    trial.update(0..5, 1);
    trial.sync("--mode dedup");
    trial.check("items__current");
    trial.insert(200..230);
    trial.update(3..20, 2);
    trial.update(10..30, 3);
    if S::TELLS_OF_DELETES {
        trial.delete(25..40);
        trial.insert(30..32);
    }
    trial.sync("");
    trial.check("items__current");
    assert_eq!(trial.sync(""), 0);
    trial.site.sql("OPTIMIZE TABLE items FINAL");
    trial.check("items__current");
}

fn a_resync_removes_what_the_source_has_lost(mut trial: Trial<impl Subject>) {
    trial.sync("--mode dedup");
    trial.delete(0..50);
    assert_eq!(trial.sync("--resync"), 150);
    trial.check("items__current");
    trial.update(60..70, 1);
    trial.sync("");
    trial.check("items__current");
}

fn a_dropped_table_is_rebuilt_with_all_rows(mut trial: Trial<impl Subject>) {
    for (mode, table) in [("append", "items"), ("dedup --replace", "items__current")] {
        trial.sync(&format!("--mode {mode}"));
        trial.site.sql("DROP TABLE items");
        let end = trial.items.len() as u64;
        trial.insert(end..end + 10);
        assert_eq!(trial.sync(""), end + 10);
        trial.check(table);
    }
}

fn following_lands_changes_until_a_signal<S: Subject>(mut trial: Trial<S>) {
    let running = trial.call("--mode dedup --follow").start();
    trial.wait_until_equal("items__current");
    trial.insert(200..210);
    trial.wait_until_equal("items__current");
    trial.update(195..205, 1);
    if S::TELLS_OF_DELETES {
        trial.delete(0..5);
    }
    trial.wait_until_equal("items__current");
    running.end_with(libc::SIGTERM).exited(0);
    assert_eq!(trial.sync(""), 0);
}

fn a_killed_append_goes_on_and_repeats_nothing(mut trial: Trial<impl Subject>) {
    trial.site = trial.site.proxied();
    for moment in [
        Moment::Before(1, Request::swaps),
        Moment::Before(1, Request::inserts_rows),
        Moment::After(1, Request::inserts_rows),
        Moment::After(1, Request::saves_position),
    ] {
        trial.site.proxy().kill_at(moment, trial.call("--mode append")).killed();
        let end = trial.items.len() as u64;
        trial.insert(end..end + 10);
        trial.sync("--mode append");
        trial.check("items");
        trial.insert(end + 10..end + 20);
    }
}

fn a_dropped_sync_keeps_its_table_and_forgets_its_place(trial: Trial<impl Subject>) {
    trial.sync("--mode dedup");
    trial.site.run(&format!("drop {}", trial.source.address()), 0);
    trial.check("items__current");
    assert_eq!(trial.sync("--mode dedup"), 200);
    trial.check("items__current");
}

fn wrong_rows_are_named_and_mended_and_later_changes_win<S: Subject>(mut trial: Trial<S>) {
    for (round, (mode, table)) in
        [("dedup", "items__current"), ("overwrite --replace", "items")].into_iter().enumerate()
    {
        trial.sync(&format!("--mode {mode}"));
        assert_eq!(trial.verify("", 0)["rows"], trial.items.len());
        let new = 1000 + round as u64;
        trial.site.sql("ALTER TABLE items UPDATE amount = 1 WHERE id = 3, DELETE WHERE id = 5");
        trial.site.sql(&format!(
            "INSERT INTO items SELECT * REPLACE ({new} AS id) FROM (SELECT * FROM items WHERE id = 8 LIMIT 1)"
        ));
        // Where the source keeps its own key, the copy has the original's.
        if trial.site.try_rows("SELECT _id FROM items").is_ok() {
            trial.site.sql(&format!("INSERT INTO items SELECT * REPLACE ('{new}' AS _id) FROM items WHERE id = {new}"));
            trial.site.sql(&format!("ALTER TABLE items DELETE WHERE id = {new} AND _id != '{new}'"));
        }
        let found = trial.verify("", 3);
        let named = found["differences"].as_array().unwrap().iter();
        let named = named.map(|it| json!([it["kind"], it["key"].as_object().unwrap().values().next(), it["columns"]]));
        let expected = json!([["missing", "5", []], ["extra", new.to_string(), []], ["different", "3", ["amount"]]]);
        assert_eq!(Value::from_iter(named), expected, "{found}");
        assert_eq!(trial.verify("--repair", 0)["repaired"], 3);
        trial.check(table);

        trial.update(3..6, 1 + round as i64);
        trial.insert(new..new + 1);
        trial.sync("");
        trial.check(table);
    }
}

fn what_the_sync_has_yet_to_get_is_no_difference<S: Subject>(mut trial: Trial<S>) {
    trial.sync("--mode dedup");
    trial.insert(200..205);
    trial.update(0..3, 1);
    if S::TELLS_OF_DELETES {
        trial.delete(10..12);
    }
    assert_eq!(trial.verify("--repair", 0)["changing"], if S::TELLS_OF_DELETES { 10 } else { 8 });
    trial.sync("");
    trial.check("items__current");

    let running = trial.call("--follow").start();
    trial.site.sql("ALTER TABLE items DELETE WHERE id = 50");
    for revision in 2..4 {
        let verifying = trial.site.call(&format!("verify {} --json", trial.source.arguments())).start();
        for step in 0..5 {
            let id = 300 + revision as u64 * 10 + step;
            trial.insert(id..id + 1);
            // A file would be rewritten, and then all of it is on its way.
            if S::TELLS_OF_DELETES {
                trial.update(20..23, revision + step as i64 % 2);
                trial.delete(id - 200..id - 199);
            }
        }
        let found = verifying.wait().exited(3).json()["streams"][0].take();
        assert_eq!([&found["missing"], &found["extra"], &found["different"]], [1, 0, 0], "{found}");
    }
    assert_eq!(trial.verify("--repair", 0)["repaired"], 1);
    trial.wait_until_equal("items__current");
    running.end_with(libc::SIGTERM).exited(0);
}

for_each!([
    wrong_rows_are_named_and_mended_and_later_changes_win,
    what_the_sync_has_yet_to_get_is_no_difference,
    discovery_names_the_stream_and_its_columns,
    overwrite_follows_every_change,
    append_takes_only_what_is_new,
    a_full_append_takes_everything_again_and_keeps_its_place,
    dedup_keeps_each_latest_version,
    a_resync_removes_what_the_source_has_lost,
    a_dropped_table_is_rebuilt_with_all_rows,
    following_lands_changes_until_a_signal,
    a_killed_append_goes_on_and_repeats_nothing,
    a_dropped_sync_keeps_its_table_and_forgets_its_place,
] {
    an_index: (trial::<elasticsearch::Index>()),
    a_file: (trial::<files::JsonLines>()),
    a_connector: (trial::<airbyte::Scripted>()),
    a_mongodb_log: (trial::<mongodb::Collection<true>>()),
    a_mongodb_cursor: (trial::<mongodb::Collection<false>>()),
    a_mysql_log: (trial::<mysql::Table<true>>()),
    a_mysql_cursor: (trial::<mysql::Table<false>>()),
    a_postgres_log: (trial::<postgres::Table<true>>()),
    a_postgres_cursor: (trial::<postgres::Table<false>>()),
});
