//! One measured move from Postgres to ClickHouse, and the check of what arrived.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use chferry_services::Postgres;

use super::workloads::Workload;
use crate::measure::{cpu_of_family, output_of};
use crate::run::{Bench, Sample};
use crate::server::DATABASE;
use crate::{SCRATCH, apitap, latency};

/// The tables stay in memory, and nothing starts by itself during a measurement.
const SETTINGS: &str = "shared_buffers = 2GB\nmax_wal_size = 16GB\ncheckpoint_timeout = 1h\nautovacuum = off";
const FREE_ALL: &str = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;
    SELECT format('DROP PUBLICATION %I', pubname) FROM pg_publication \\gexec";

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Chferry,
    Apitap,
    Floor,
}

pub struct Rig<'a> {
    pub bench: &'a Bench,
    pub postgres: Postgres,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Chferry => "chferry",
            Self::Apitap => "apitap",
            Self::Floor => "COPY, discarded",
        }
    }
}

impl<'a> Rig<'a> {
    pub fn start(bench: &'a Bench) -> Result<Self> {
        Ok(Self { bench, postgres: Postgres::start(SETTINGS)? })
    }

    pub fn sql(&self, script: &str) -> Result<String> {
        self.postgres.sql("postgres", script)
    }

    pub fn run(&self, tool: Tool, work: &Workload) -> Result<Sample> {
        let scratch = tempfile::tempdir_in(self.bench.root.join(SCRATCH))?;
        self.bench.server.reset()?;
        let mut command = self.command(tool, work, scratch.path())?;
        if let Some(changes) = &work.changes {
            self.sql(&format!("{FREE_ALL}\n{}; CHECKPOINT", changes.start))?;
            output_of(&mut command)?;
            self.sql(&changes.script)?;
            self.bench.server.wait_until_idle()?;
        }
        let pid = self.postgres.process.pid()?;
        let sample = self.bench.measure(&mut command, Some(&|| cpu_of_family(pid)))?;
        if tool != Tool::Floor {
            self.check(tool, work)?;
        }
        Ok(sample)
    }

    fn sync_command(&self, data_dir: &Path) -> Result<Command> {
        let mut command = self.bench.chferry_sync(data_dir)?;
        command.arg(self.postgres.url_as("postgres", "postgres")).env("PGPASSWORD", &self.postgres.password);
        Ok(command)
    }

    pub fn latency(&self, name: &str, commits: u64) -> Result<Vec<String>> {
        self.sql("CREATE TABLE events (id int8 PRIMARY KEY, at timestamptz NOT NULL)")?;
        let script = format!(
            "DO $$ DECLARE start timestamptz := clock_timestamp(); BEGIN FOR id IN 1..{commits} LOOP
            PERFORM pg_sleep_until(start + id * interval '1 s' / {});
            INSERT INTO events VALUES (id, clock_timestamp()); COMMIT;
         END LOOP; END $$; SELECT extract(epoch FROM at) FROM events ORDER BY id",
            latency::COMMITS_PER_SECOND
        );
        let write = || latency::parse_times(&self.sql(&script)?);
        latency::measure(name, self.bench, commits, |data_dir| self.sync_command(data_dir), write)
    }

    fn command(&self, tool: Tool, work: &Workload, scratch: &Path) -> Result<Command> {
        let mut command;
        match tool {
            Tool::Chferry => {
                command = self.sync_command(scratch)?;
                command.args(["--mode", if work.changes.is_some() { "dedup" } else { "overwrite" }]);
            }
            Tool::Apitap => {
                command = apitap::command(self.bench, &self.postgres.url("postgres"), work.changes.is_some(), scratch)?;
                command.args(work.tables.iter().map(|table| format!("public.{table}")));
            }
            Tool::Floor => {
                command = self.postgres.psql("postgres");
                command.arg("--output=/dev/null");
                command
                    .args(work.tables.iter().map(|table| format!("--command=COPY {table} TO STDOUT (FORMAT binary)")));
            }
        }
        Ok(command)
    }

    fn check(&self, tool: Tool, work: &Workload) -> Result<()> {
        let totals = |name: &dyn Fn(&String) -> String| {
            let parts = work.tables.iter().map(|table| format!("SELECT {} AS n FROM {}", work.digest, name(table)));
            format!(
                "SELECT concat(count(*), ' rows that sum to ', sum(n)) FROM ({}) t",
                Vec::from_iter(parts).join(" UNION ALL ")
            )
        };
        let suffix = if tool == Tool::Chferry && work.changes.is_some() { "__current" } else { "" };
        let found = self.bench.server.query(&totals(&|table| format!("{DATABASE}.{table}{suffix}")))?;
        let expected = self.sql(&totals(&String::clone))?;
        ensure!(found == expected.trim(), "{} left {found}, and Postgres has {}", tool.name(), expected.trim());
        Ok(())
    }
}
