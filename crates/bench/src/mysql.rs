//! MySQL as the source, beside apitap.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use chferry_services::{MySql, answer_of};
use clap::ValueEnum;

use crate::data::{Format, Input};
use crate::measure::{cpu_of_process, output_of};
use crate::race::{Entrant, race};
use crate::run::{Bench, Sample};
use crate::server::DATABASE;
use crate::{SCRATCH, apitap, latency};

/// The table stays in memory. apitap needs the names of columns in the log.
const SETTINGS: &str = "--innodb-buffer-pool-size=2G --innodb-redo-log-capacity=2G --innodb-log-buffer-size=64M \
    --local-infile=ON --binlog-row-metadata=FULL";
const LOAD_EVENTS: &str = "SET sql_log_bin = 0;
    CREATE TABLE events (id bigint PRIMARY KEY, event_id char(36) NOT NULL, user_id bigint, session_id varchar(20) NOT NULL,
        occurred_at datetime(3) NOT NULL, received_at datetime(3) NOT NULL, event_type varchar(20) NOT NULL,
        url varchar(200) NOT NULL, referrer varchar(200), user_agent varchar(200) NOT NULL, message text NOT NULL,
        duration_ms int NOT NULL, amount double, is_mobile bool NOT NULL, properties json NOT NULL, tags json NOT NULL);
    LOAD DATA LOCAL INFILE 'events.csv' INTO TABLE events FIELDS TERMINATED BY ',' ENCLOSED BY '\"' ESCAPED BY '' IGNORE 1 LINES
        (id, event_id, @user, session_id, @occurred, @received, event_type, url, @referrer, user_agent, message,
         duration_ms, @amount, @mobile, properties, tags)
        SET user_id = NULLIF(@user, ''), occurred_at = LEFT(@occurred, 23), received_at = LEFT(@received, 23),
            referrer = NULLIF(@referrer, ''), amount = NULLIF(@amount, ''), is_mobile = @mobile = 'true';
    ANALYZE TABLE events";
const TOTALS: &str = "SELECT count(*), sum(id + duration_ms + length(message)) FROM";

/// The sizes are those of the default `--rows`, and scale with it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// MySQL: a snapshot of 800,000 events, beside apitap and one SELECT that is discarded
    #[value(name = "mysql-snapshot")]
    Snapshot,
    /// Catching up on 200,000 inserts, updates and deletes, beside apitap
    #[value(name = "mysql-changes")]
    Changes,
    /// 1,000 commits at 20 a second: the time until each is visible, and the count of parts
    #[value(name = "mysql-latency")]
    Latency,
}

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Chferry,
    Apitap,
    Floor,
}

struct Rig<'a> {
    bench: &'a Bench,
    mysql: MySql,
}

impl Case {
    /// Gives rows of the table, or a sentence.
    pub fn run(self, name: &str, bench: &Bench, rows: u64, rounds: u32) -> Result<Vec<String>> {
        let rig = &Rig { bench, mysql: MySql::start(SETTINGS)? };
        rig.mysql.sql("", "CREATE DATABASE shop; CREATE DATABASE kept")?;
        if self == Self::Latency {
            return rig.latency(name, rows.div_ceil(1600));
        }
        eprintln!("{name}: filling MySQL");
        let transactions = (self == Self::Changes).then(|| rows.div_ceil(8000));
        let rows = transactions.map_or(rows / 2, |count| count * 1000);
        let file = Input { format: Format::Csv, rows }.prepare(&bench.root, &bench.server)?;
        let mut client = rig.mysql.client(if transactions.is_some() { "kept" } else { "shop" });
        // apitap refuses to read JSON columns from the log.
        let script = LOAD_EVENTS.replace(" json ", if transactions.is_some() { " text " } else { " json " });
        answer_of(client.arg("--local-infile").current_dir(file.with_file_name("")), &script)?;
        let entrant = |name, tool| Entrant::new(name, rows, move || rig.run(tool, transactions));
        let mut peers = vec![entrant("apitap", Tool::Apitap)];
        peers.extend(transactions.is_none().then(|| entrant("SELECT, discarded", Tool::Floor)));
        race(name, rounds, bench.chferry.is_some().then(|| entrant("chferry", Tool::Chferry)), peers)
    }
}

impl Rig<'_> {
    /// With `transactions`, those are timed, after a first sync.
    fn run(&self, tool: Tool, transactions: Option<u64>) -> Result<Sample> {
        let (bench, scratch) = (self.bench, tempfile::tempdir_in(self.bench.root.join(SCRATCH))?);
        bench.server.reset()?;
        let mut command = match tool {
            Tool::Chferry => self.sync_command(scratch.path())?,
            Tool::Apitap => apitap::command(bench, &self.mysql.url("shop"), transactions.is_some(), scratch.path())?,
            Tool::Floor => self.mysql.client("shop"),
        };
        command.args(match tool {
            Tool::Chferry => vec!["--mode", if transactions.is_some() { "dedup" } else { "overwrite" }],
            Tool::Apitap => vec!["events"],
            Tool::Floor => vec!["--quick", "--execute=SELECT * FROM events"],
        });
        if let Some(count) = transactions {
            let half = count * 500;
            self.mysql.sql(
                "shop",
                &format!(
                    "SET sql_log_bin = 0; DROP TABLE IF EXISTS events; CREATE TABLE events LIKE kept.events;
                 INSERT INTO events SELECT * FROM kept.events WHERE id <= {half}; ANALYZE TABLE events"
                ),
            )?;
            output_of(&mut command)?;
            self.mysql.sql("shop", &String::from_iter((0..count).map(|step| transaction(step, count))))?;
            bench.server.wait_until_idle()?;
        }
        let pid = self.mysql.process.pid()?;
        let sample = bench.measure(&mut command, Some(&|| cpu_of_process(pid)))?;
        if tool != Tool::Floor {
            let suffix = if tool == Tool::Chferry && transactions.is_some() { "__current" } else { "" };
            let found = bench.server.query(&format!("{TOTALS} {DATABASE}.events{suffix}"))?;
            let expected = self.mysql.sql("shop", &format!("{TOTALS} events"))?;
            ensure!(found == expected.trim(), "the rows and their sum are {found}, and MySQL has {expected}");
        }
        Ok(sample)
    }

    fn sync_command(&self, data_dir: &Path) -> Result<Command> {
        let mut command = self.bench.chferry_sync(data_dir)?;
        command.arg(self.mysql.url_as("root", "shop")).env("MYSQL_PWD", &self.mysql.password);
        Ok(command)
    }

    fn latency(&self, name: &str, commits: u64) -> Result<Vec<String>> {
        self.mysql.sql("shop", "CREATE TABLE events (id bigint PRIMARY KEY, at timestamp(6) NOT NULL)")?;
        let pause = 1.0 / latency::COMMITS_PER_SECOND as f64;
        let inserts = (0..commits).map(|id| format!("DO SLEEP({pause}); INSERT INTO events VALUES ({id}, NOW(6));"));
        let script = String::from_iter(inserts) + "SELECT UNIX_TIMESTAMP(at) FROM events ORDER BY id";
        let write = || latency::parse_times(&self.mysql.sql("shop", &script)?);
        latency::measure(name, self.bench, commits, |data_dir| self.sync_command(data_dir), write)
    }
}

/// One of `count`: 500 inserts, and 450 updates and 50 deletes from all over the table.
fn transaction(step: u64, count: u64) -> String {
    let ids = |is_deleted: bool| {
        let places = (0..500).filter(|place| (place % 10 == 0) == is_deleted);
        Vec::from_iter(places.map(|place| (1 + step + place * count).to_string())).join(",")
    };
    let first = (count + step) * 500 + 1;
    format!(
        "BEGIN; INSERT INTO events SELECT * FROM kept.events WHERE id BETWEEN {first} AND {first} + 499;
         UPDATE events SET duration_ms = duration_ms + 1, event_type = 'seen' WHERE id IN ({});
         DELETE FROM events WHERE id IN ({}); COMMIT;",
        ids(false),
        ids(true)
    )
}
