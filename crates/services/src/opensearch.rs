//! OpenSearch: one node, with no security plugin.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use ureq::Agent;

use crate::{Home, Restart, Restartable, free_port, install};

/// `scripts/test` names it too.
const PACKAGE: &str = "opensearch=3.5";
const SETTINGS: &str = "\
network.host: 127.0.0.1
transport.port: 0
discovery.type: single-node
cluster.routing.allocation.disk.threshold_enabled: false";
const LOGGING: &str = "\
appender.console.type = Console
appender.console.name = console
rootLogger.level = warn
rootLogger.appenderRef.console.ref = console";

pub struct OpenSearch {
    pub process: Restartable,
    home: Home,
    pub port: u16,
    /// Where the package and those that it needs are installed.
    pub prefix: PathBuf,
    agent: Agent,
}

impl OpenSearch {
    /// Java is run directly: the package's script starts three more of it first.
    pub fn start(java_options: &[&str]) -> Result<Self> {
        let (prefix, home, port) = (install(PACKAGE)?, Home::new()?, free_port()?);
        let program = prefix.join("libexec/opensearch");
        // The package lacks them, and the server's user could not make them.
        ["plugins", "extensions"].into_iter().try_for_each(|name| fs_err::create_dir_all(program.join(name)))?;
        ["config", "data", "logs", "tmp"].into_iter().try_for_each(|name| home.create_folder(name))?;
        let [config, data, logs, tmp] = ["config", "data", "logs", "tmp"].map(|name| home.path(name));
        let places = format!("http.port: {port}\npath.data: {}\npath.logs: {}", data.display(), logs.display());
        home.write("config/opensearch.yml", format!("{SETTINGS}\n{places}\n"))?;
        home.write("config/log4j2.properties", LOGGING)?;

        let mut java = Command::new(prefix.join("bin/java"));
        java.current_dir(&program).args(java_options).args([
            format!("-Djava.io.tmpdir={}", tmp.display()),
            format!("-Dopensearch.path.home={}", program.display()),
            format!("-Dopensearch.path.conf={}", config.display()),
        ]);
        java.args(["-XX:-UsePerfData", "-Dlog4j2.disable.jmx=true", "-Dopensearch.distribution.type=tar"]);
        java.args(["-javaagent:agent/opensearch-agent.jar", "-cp", "lib/*", "org.opensearch.bootstrap.OpenSearch"]);
        let agent: Agent = Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        // Nothing of it is kept, so it need not shut down in order.
        let opensearch = Self { process: Restartable::new(java, "KILL"), home, port, prefix, agent };
        opensearch.revive().map(|()| opensearch)
    }

    /// `request` is a method and a path, such as `PUT /logs`. A bulk fails if any of its actions does.
    pub fn call(&self, request: &str, body: impl AsRef<[u8]>) -> Result<Value> {
        let (method, path) = request.split_once(' ').unwrap_or(("GET", request));
        let message =
            ureq::http::Request::builder().method(method).uri(format!("http://127.0.0.1:{}{path}", self.port));
        let mut reply = self.agent.run(message.header("content-type", "application/json").body(body.as_ref())?)?;
        let text = reply.body_mut().with_config().limit(u64::MAX).read_to_string()?;
        let answer: Value = serde_json::from_str(&text)?;
        ensure!(reply.status().is_success() && answer["errors"] != true, "{request} failed: {text:.2000}");
        Ok(answer)
    }
}

impl Restart for OpenSearch {
    fn process(&self) -> &Restartable {
        &self.process
    }

    fn revive(&self) -> Result<()> {
        let health = format!("http://127.0.0.1:{}/_cluster/health?wait_for_status=yellow", self.port);
        self.process.revive(&self.home, || self.agent.get(&health).call().is_ok_and(|reply| reply.status() == 200))
    }
}
