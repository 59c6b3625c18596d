//! MySQL, reached through its own client.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{Home, Restart, Restartable, answer_of, free_port, install};

/// `scripts/test` names them too. `CHFERRY_TEST_MYSQL` chooses another server.
const PACKAGE: &str = "mysql-server=9.6";
const CLIENT: &str = "mysql-client=9.6";
/// It starts quickly and idles cheaply. Commits reach the system, so only its own crash loses any.
const SETTINGS: &str = "--no-defaults --bind-address=127.0.0.1 --mysqlx=OFF --skip-name-resolve \
    --performance-schema=OFF --innodb-buffer-pool-size=32M --innodb-redo-log-capacity=8M --innodb-log-buffer-size=4M \
    --innodb-doublewrite=OFF --innodb-use-native-aio=OFF --innodb-log-writer-threads=OFF --innodb-flush-method=nosync \
    --innodb-flush-log-at-trx-commit=2 --sync-binlog=0 --innodb-purge-threads=1 --max-connections=300";

pub struct MySql {
    pub process: Restartable,
    pub home: Home,
    pub port: u16,
    /// Of `root`.
    pub password: String,
    client: PathBuf,
}

impl MySql {
    /// `settings` are options of `mysqld`.
    pub fn start(settings: &str) -> Result<Self> {
        let prefix = install(&std::env::var("CHFERRY_TEST_MYSQL").unwrap_or_else(|_| PACKAGE.into()))?;
        let (home, port) = (Home::new()?, free_port()?);
        let password = format!("{:016x}", RandomState::new().hash_one(port));
        answer_of(home.command("cp").arg("-r").arg(empty_data(&prefix)?).arg("data"), "")?;
        let users = format!(
            "SET sql_log_bin = 0; ALTER USER root@localhost IDENTIFIED BY '{password}';
             CREATE USER IF NOT EXISTS root IDENTIFIED BY '{password}'; GRANT ALL ON *.* TO root WITH GRANT OPTION;"
        );
        home.write("users.sql", users)?;
        let mut server = server(&prefix, &home);
        server.args([format!("--port={port}"), format!("--init-file={}", home.path("users.sql").display())]);
        server.args(settings.split_whitespace());
        let mysql = Self { process: Restartable::new(server, "KILL"), home, port, password, client: install(CLIENT)? };
        mysql.revive().map(|()| mysql)
    }

    /// Root's, with the password.
    pub fn url(&self, database: &str) -> String {
        self.url_as(&format!("root:{}", self.password), database)
    }

    /// `login` is `user` or `user:password`.
    pub fn url_as(&self, login: &str, database: &str) -> String {
        format!("mysql://{login}@127.0.0.1:{}/{database}", self.port)
    }

    /// It prints a line for each row, with tabs between the cells, and stops at the first error.
    pub fn client(&self, database: &str) -> Command {
        let mut client = Command::new(self.client.join("bin/mysql"));
        client.env_clear().env("MYSQL_PWD", &self.password).arg("--no-defaults");
        client.arg(format!("--socket={}", self.home.path("socket").display()));
        client.args(
            "--user=root --batch --raw --skip-column-names --unbuffered --default-character-set=utf8mb4".split(' '),
        );
        client.args(["--max-allowed-packet=1G"].into_iter().chain(Some(database).filter(|name| !name.is_empty())));
        client
    }

    /// Each statement of the script commits by itself, unless it is inside BEGIN.
    pub fn sql(&self, database: &str, script: &str) -> Result<String> {
        answer_of(&mut self.client(database), script)
    }
}

impl Restart for MySql {
    fn process(&self) -> &Restartable {
        &self.process
    }

    fn shut_down(&self) -> Result<()> {
        self.sql("", "SHUTDOWN")?;
        self.process.wait_for_end();
        Ok(())
    }

    fn revive(&self) -> Result<()> {
        let is_listening = || std::net::TcpStream::connect(("127.0.0.1", self.port)).is_ok();
        self.process.revive(&self.home, || is_listening() && self.sql("", "DO 0").is_ok())
    }
}

fn server(prefix: &Path, home: &Home) -> Command {
    let mut server = home.command(prefix.join("bin/mysqld"));
    server.args(SETTINGS.split(' '));
    for (option, name) in [("datadir", "data"), ("socket", "socket"), ("tmpdir", "")] {
        server.arg(format!("--{option}={}", home.path(name).display()));
    }
    server
}

/// A data folder to copy. Making one takes seconds, so it is kept beside the package.
fn empty_data(prefix: &Path) -> Result<PathBuf> {
    let (kept, lock) = (prefix.join("empty-data"), fs_err::File::open(prefix.join("installed"))?.into_file());
    lock.lock()?;
    if !kept.exists() {
        let (home, draft) = (Home::new()?, prefix.join("empty-data.draft"));
        answer_of(server(prefix, &home).arg("--initialize-insecure"), "")?;
        // Without `auto.cnf`, each server makes up its own UUID.
        let copy = r#"rm -rf "$2" "$1/auto.cnf" && cp -r "$1" "$2" && chmod -R a+rX "$2""#;
        answer_of(Command::new("sh").args(["-c", copy, "copy"]).arg(home.path("data")).arg(&draft), "")?;
        fs_err::rename(draft, &kept)?;
    }
    Ok(kept)
}
