//! MongoDB, reached through its driver, since the package has no shell.

use anyhow::Result;
use mongodb::bson::doc;
use mongodb::sync::Client;

use crate::{Home, Restart, Restartable, free_port, install};

/// `scripts/test` names it too. `CHFERRY_TEST_MONGODB` chooses another.
const PACKAGE: &str = "mongodb=8.3";
/// It idles cheaply, and commits without waiting long for others to join.
const SETTINGS: &str = "--dbpath=data --bind_ip=127.0.0.1 --nounixsocket --quiet --wiredTigerCacheSizeGB=0.25 \
    --setParameter=diagnosticDataCollectionEnabled=false --setParameter=ttlMonitorEnabled=false \
    --setParameter=shutdownTimeoutMillisForSignaledShutdown=0";

pub struct MongoDb {
    /// With no login, which a server that asks for one allows until it has its first user.
    pub client: Client,
    pub process: Restartable,
    pub home: Home,
    pub port: u16,
}

impl MongoDb {
    /// `settings` are options of `mongod`. With `--replSet`, it is a replica set of one.
    pub fn start(settings: &str) -> Result<Self> {
        Self::start_in(Home::new()?, settings)
    }

    /// `home` has the files that the settings name.
    pub fn start_in(home: Home, settings: &str) -> Result<Self> {
        let (prefix, port) =
            (install(&std::env::var("CHFERRY_TEST_MONGODB").unwrap_or_else(|_| PACKAGE.into()))?, free_port()?);
        home.create_folder("data")?;
        let mut server = home.command(prefix.join("bin/mongod"));
        let is_overridden =
            |usual: &&str| usual.starts_with("--wiredTigerCache") && settings.contains("--wiredTigerCache");
        server.args(SETTINGS.split(' ').filter(|usual| !is_overridden(usual))).args(settings.split_whitespace());
        server.arg(format!("--port={port}"));
        let options =
            "directConnection=true&retryWrites=false&heartbeatFrequencyMS=500&serverSelectionTimeoutMS=120000";
        let client = Client::with_uri_str(format!("mongodb://127.0.0.1:{port}/?{options}"))?;
        let mongodb = Self { client, process: Restartable::new(server, "KILL"), home, port };
        mongodb.revive().map(|()| mongodb)
    }

    pub fn url(&self, database: &str) -> String {
        format!("mongodb://127.0.0.1:{}/{database}", self.port)
    }
}

impl Restart for MongoDb {
    fn process(&self) -> &Restartable {
        &self.process
    }

    /// It cuts the connection that asks for it.
    fn shut_down(&self) -> Result<()> {
        let _ = self.client.database("admin").run_command(doc! {"shutdown": 1, "force": true, "timeoutSecs": 0}).run();
        self.process.wait_for_end();
        Ok(())
    }

    fn revive(&self) -> Result<()> {
        let admin = self.client.database("admin");
        self.process.revive(&self.home, || {
            let is_listening = std::net::TcpStream::connect(("127.0.0.1", self.port)).is_ok();
            let Some(Ok(hello)) = is_listening.then(|| admin.run_command(doc! {"hello": 1}).run()) else {
                return false;
            };
            if hello.contains_key("isreplicaset") {
                let _ = admin.run_command(doc! {"replSetInitiate": {}}).run();
            }
            hello.get_bool("isWritablePrimary").unwrap_or(false)
        })
    }
}
