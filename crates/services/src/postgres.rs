//! PostgreSQL, reached through its own programs.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::{Home, Restart, Restartable, answer_of, free_port, install};

/// `scripts/test` names it too. `CHFERRY_TEST_POSTGRES` chooses another.
const PACKAGE: &str = "postgresql=18";
const SETTINGS: &str = "\
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
wal_level = logical
max_wal_senders = 64
max_replication_slots = 64
max_connections = 300
password_encryption = scram-sha-256
timezone = 'UTC'
fsync = off";

pub struct Postgres {
    pub process: Restartable,
    pub home: Home,
    pub port: u16,
    /// Of the superuser, `postgres`.
    pub password: String,
    programs: PathBuf,
}

impl Postgres {
    /// `settings` are lines of `postgresql.conf`.
    pub fn start(settings: &str) -> Result<Self> {
        let programs = install(&std::env::var("CHFERRY_TEST_POSTGRES").unwrap_or_else(|_| PACKAGE.into()))?.join("bin");
        let (home, port) = (Home::new()?, free_port()?);
        let password = format!("{:016x}", RandomState::new().hash_one(port));
        home.write("password", &password)?;
        let options = "--pgdata=data --username=postgres --pwfile=password --auth=scram-sha-256 --encoding=UTF8 \
                       --locale=C --no-sync";
        answer_of(home.command(programs.join("initdb")).args(options.split(' ')), "")?;
        home.write("data/postgresql.conf", format!("{SETTINGS}\nport = {port}\n{settings}\n"))?;
        let mut server = Command::new(programs.join("postgres"));
        server.args(["-D", "data"]);
        let postgres = Self { process: Restartable::new(server, "QUIT"), home, port, password, programs };
        postgres.revive().map(|()| postgres)
    }

    /// The superuser's, with the password.
    pub fn url(&self, database: &str) -> String {
        self.url_as(&format!("postgres:{}", self.password), database)
    }

    /// `login` is `user` or `user:password`.
    pub fn url_as(&self, login: &str, database: &str) -> String {
        format!("postgres://{login}@127.0.0.1:{}/{database}", self.port)
    }

    /// One of the package's programs, such as `pgbench`, set to connect as the superuser.
    pub fn client(&self, program: &str, database: &str) -> Command {
        let mut client = Command::new(self.programs.join(program));
        client.env_clear().envs([("PGHOST", "127.0.0.1"), ("PGUSER", "postgres"), ("PGCLIENTENCODING", "UTF8")]);
        client.env("PGPORT", self.port.to_string()).env("PGPASSWORD", &self.password).env("PGDATABASE", database);
        client
    }

    /// It prints a line for each row, with `|` between the cells, and stops at the first error.
    pub fn psql(&self, database: &str) -> Command {
        let mut psql = self.client("psql", database);
        psql.args([
            "--no-psqlrc",
            "--quiet",
            "--no-align",
            "--tuples-only",
            "--pset=null=NULL",
            "--set=ON_ERROR_STOP=1",
        ]);
        psql
    }

    /// Each statement of the script commits by itself, unless it is inside BEGIN.
    pub fn sql(&self, database: &str, script: &str) -> Result<String> {
        answer_of(&mut self.psql(database), script)
    }
}

impl Restart for Postgres {
    fn process(&self) -> &Restartable {
        &self.process
    }

    /// It waits for those who read the log.
    fn shut_down(&self) -> Result<()> {
        let options = ["stop", "--pgdata=data", "--mode=fast", "--timeout=300"];
        answer_of(self.home.command(self.programs.join("pg_ctl")).args(options), "")?;
        self.process.crash();
        Ok(())
    }

    fn revive(&self) -> Result<()> {
        let is_ready = |state: String| state.lines().any(|line| line.trim() == "ready");
        self.process.revive(&self.home, || {
            fs_err::read_to_string(self.home.path("data/postmaster.pid")).is_ok_and(is_ready)
                && self.sql("postgres", "").is_ok()
        })
    }
}
