//! A load of several blocks that a test may disturb, and the model that says what must come of it.

use std::ops::Deref;
use std::sync::Arc;

use crate::support::{Call, Ended, Feed, Server, Site, Via};

/// Under the least memory budget, this many records of this size make three blocks.
const RECORDS: u64 = 600;
const PAD_BYTES: usize = 10_000;
const BROKEN_EVERY: u64 = 150;

#[derive(Clone, Copy, Debug)]
pub struct Scenario(pub Via, pub Phase, pub Mode);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// There is no table yet.
    First,
    Later,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Overwrite,
    Append,
    AppendFull,
    Dedup,
    History,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twist {
    None,
    /// A new field appears. In a build, the last record also widens it, in a way that needs the table copied.
    NewField,
}

impl Scenario {
    /// Whether rows go to a staging table, and not through the outbox.
    pub fn builds(self) -> bool {
        self.1 == Phase::First || self.2 == Mode::Overwrite
    }

    /// A connector's incremental states cannot resume a read of everything.
    pub fn resumes(self) -> bool {
        self.0 != Via::Airbyte || matches!(self.2, Mode::Append | Mode::Dedup | Mode::History)
    }

    fn has_versions(self) -> bool {
        matches!(self.2, Mode::Dedup | Mode::History)
    }
}

pub struct Drill {
    pub scenario: Scenario,
    feed: Feed,
    loads: u64,
    next_id: u64,
    /// What readers saw before this load, and must see after it: each row's id, and its record's serial number.
    old_rows: Vec<(u64, u64)>,
    rows: Vec<(u64, u64)>,
    rejects: Vec<u64>,
    /// With the first serial number that has it.
    new_field: Option<(String, u64)>,
}

impl Drill {
    pub fn new(scenario: Scenario) -> Self {
        Self::on(Server::shared(), scenario)
    }

    pub fn on(server: Arc<Server>, scenario: Scenario) -> Self {
        let mut site = Site::on(server);
        // So that every fault is met in both protocols.
        site.is_native |= scenario.0 == Via::Airbyte;
        let feed = Feed::at(site.proxied(), scenario.0);
        let [old_rows, rows] = Default::default();
        let mut drill = Self { scenario, feed, loads: 0, next_id: 0, old_rows, rows, rejects: vec![], new_field: None };
        if scenario.1 == Phase::Later {
            drill.offer(10, Twist::None);
            drill.call().exits(3);
        }
        if drill.has_view() {
            let window = "SETTINGS non_replicated_deduplication_window = 1000";
            drill.sql(&format!("CREATE TABLE seen (id Int64) ENGINE = MergeTree ORDER BY id {window}"));
            drill.sql("CREATE MATERIALIZED VIEW watcher TO seen AS SELECT id FROM events WHERE id >= 0");
            drill.refill_view();
        }
        drill
    }

    /// Gives the source records that the next run must land.
    pub fn load(&mut self, twist: Twist) {
        if self.scenario.1 == Phase::First && self.loads > 0 {
            *self = Self::on(self.server.clone(), self.scenario);
        }
        self.offer(RECORDS, twist);
    }

    fn offer(&mut self, count: u64, twist: Twist) {
        let (mode, load, first) = (self.scenario.2, self.loads, self.next_id);
        (self.loads, self.next_id, self.old_rows) = (load + 1, first + count, self.rows.clone());
        if mode == Mode::Overwrite {
            (self.rows, self.rejects) = Default::default();
        }
        self.new_field = (twist == Twist::NewField).then(|| (format!("day_{load}"), first));
        let pad = "x".repeat(PAD_BYTES);
        let mut records = Vec::new();
        for id in first..self.next_id {
            if (id - first) % BROKEN_EVERY == 5 {
                records.push(format!(r#"{{"id":{id},"broken"}}"#));
                self.rejects.push(id);
                continue;
            }
            // Some records replace a row of an earlier block or load.
            let key = if self.scenario.has_versions() && id % 10 == 9 { id / 2 } else { id };
            if key != id {
                self.rows.retain(|(earlier, _)| *earlier != key);
            }
            self.rows.push((key, id));
            let day =
                if self.scenario.builds() && id + 1 == self.next_id { "2024-05-06T07:08:09Z" } else { "2024-05-06" };
            let extra = self.new_field.as_ref().map(|(name, _)| format!(r#","{name}":"{day}""#)).unwrap_or_default();
            records.push(format!(r#"{{"id":{key},"serial":{id},"pad":"{pad}"{extra}}}"#));
        }
        match mode {
            Mode::Overwrite | Mode::AppendFull => self.feed.replace(&records),
            Mode::Append | Mode::Dedup | Mode::History => self.feed.add(&records),
        }
    }

    pub fn call(&self) -> Call {
        let mode = match self.scenario.2 {
            Mode::Overwrite => "--mode overwrite",
            Mode::Append => "--mode append",
            Mode::AppendFull => "--mode append --full",
            Mode::Dedup => "--mode dedup --key id",
            Mode::History => "--mode history --key id",
        };
        let cluster = if self.is_spread() { "--cluster shards" } else { "" };
        self.feed.call_sync(&format!("{mode} {cluster} --memory 16MB")).short_lease()
    }

    /// As when the machine is gone, and another takes over.
    pub fn lose_outbox(&self) {
        std::fs::remove_dir_all(self.path("data")).unwrap();
    }

    pub fn wait_for_lease_to_expire(&self) {
        self.wait_for("SELECT max(at) < now64(3) - INTERVAL 1 SECOND FROM _chferry_state", &["1"]);
    }

    /// Runs undisturbed, and checks everything.
    #[track_caller]
    pub fn finish(&self) {
        self.check_finished(&self.call().run());
    }

    /// Rows that are undone have already reached the view. Then the run must say so.
    #[track_caller]
    pub fn finish_without_outbox(&self) {
        let ended = self.call().run();
        if self.has_view() && ended.mentions("watcher") {
            self.refill_view();
        }
        self.check_finished(&ended);
    }

    #[track_caller]
    pub fn check_finished(&self, ended: &Ended) {
        // Every load has rejects. Whichever run landed them, the one that finishes must say so.
        assert_eq!(ended.status.code(), Some(3), "{ended}");
        self.check_landed();
    }

    #[track_caller]
    pub fn check_landed(&self) {
        let table = self.readable();
        self.check_all(&format!("SELECT id, serial FROM {table}"), spell(&self.rows));
        self.check_all(
            r#"SELECT extract(record, '"id":(\\d+)') FROM events__rejects"#,
            self.rejects.iter().map(u64::to_string),
        );
        if let Some((field, since)) = &self.new_field {
            let is_wrong = format!("(serial >= {since}) != ifNull(toDate({field}) = '2024-05-06', false)");
            self.check(&format!("SELECT countIf({is_wrong}) FROM {table}"), &["0"]);
        }
        if self.has_view() {
            self.check_ids("seen", self.rows.iter().map(|(id, _)| *id));
        }
        self.check_no_staging();
        if self.scenario.2 == Mode::History {
            self.check("SELECT count() - uniqExact(serial) FROM events", &["0"]);
        }
        let facts = format!(
            "SELECT count(), sum(serial), (SELECT count() FROM events__rejects), \
             (SELECT countIf(name LIKE '%local%') FROM system.tables WHERE database = currentDatabase()) FROM {table}"
        );
        for node in self.server.nodes().iter().filter(|_| self.is_spread()) {
            let expected = format!("{}|{}|2\n", spell_sum(&self.rows), self.rejects.len());
            assert_eq!(node.query(&self.database, &facts).unwrap().replace('\t', "|"), expected);
        }
    }

    /// A table that is being built shows all of its old rows, or all of its new ones.
    #[track_caller]
    pub fn check_never_half_built(&self) {
        if !self.scenario.builds() {
            return;
        }
        let table = if self.scenario.2 == Mode::Dedup { "events FINAL" } else { "events" };
        for node in self.server.nodes() {
            match node.query(&self.database, &format!("SELECT concat(count(), '|', sum(serial)) FROM {table}")) {
                Ok(found) => {
                    let whole = [&self.old_rows, &self.rows].map(|rows| spell_sum(rows));
                    assert!(whole.contains(&found.trim().into()), "a reader saw {found:?}")
                }
                Err(error) => assert!(self.scenario.1 == Phase::First && error.contains("UNKNOWN_TABLE"), "{error}"),
            }
        }
    }

    /// The saved position is right too: another run changes nothing.
    #[track_caller]
    pub fn check_nothing_is_new(&self) {
        if self.scenario.2 == Mode::Append || self.scenario.has_versions() {
            self.call().exits(0);
            self.check_landed();
        }
    }

    fn readable(&self) -> &str {
        if self.scenario.has_versions() { "events__current" } else { "events" }
    }

    fn is_spread(&self) -> bool {
        self.server.nodes().len() > 1
    }

    fn has_view(&self) -> bool {
        !(self.scenario.builds() || self.scenario.has_versions() || self.is_spread())
    }

    fn refill_view(&self) {
        self.sql("TRUNCATE TABLE seen");
        self.sql("INSERT INTO seen SELECT id FROM events");
    }
}

impl Deref for Drill {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.feed
    }
}

fn spell_sum(rows: &[(u64, u64)]) -> String {
    format!("{}|{}", rows.len(), rows.iter().map(|(_, serial)| serial).sum::<u64>())
}

fn spell(rows: &[(u64, u64)]) -> impl Iterator<Item = String> {
    rows.iter().map(|(id, serial)| format!("{id}|{serial}"))
}
