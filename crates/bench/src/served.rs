//! `chferry serve` on the benchmark's ClickHouse, and calls to it over a kept connection.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use ureq::Agent;

use crate::run::Bench;

pub struct Served {
    pub process: Child,
    pub port: u16,
    token: String,
    pub agent: Agent,
}

impl Served {
    pub fn start(bench: &Bench, data_dir: &Path) -> Result<Self> {
        let token = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(32));
        let mut command = Command::new(bench.chferry.as_ref().context("there is no chferry to run")?);
        command.args(["serve", "--quiet", "--listen", "127.0.0.1:0", "--data-dir"]).arg(data_dir);
        command.env("CHFERRY_TO", bench.server.url()).env("CHFERRY_ADMIN_TOKEN", &token);
        let process = command.stdout(Stdio::piped()).spawn()?;
        let agent = Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let mut served = Self { process, port: 0, token, agent };
        let mut greeting = String::new();
        BufReader::new(served.process.stdout.as_mut().context("no output")?).read_line(&mut greeting)?;
        served.port = greeting
            .trim()
            .rsplit(':')
            .next()
            .and_then(|port| port.parse().ok())
            .context("the server did not start")?;
        Ok(served)
    }

    /// A GET, or with a body a POST.
    pub fn call(&self, path: &str, body: Option<&Value>) -> Result<String> {
        let (url, login) = (format!("http://127.0.0.1:{}{path}", self.port), format!("Bearer {}", self.token));
        let mut response = match body {
            Some(body) => self.agent.post(url).header("authorization", login).send(body.to_string())?,
            None => self.agent.get(url).header("authorization", login).call()?,
        };
        let text = response.body_mut().read_to_string()?;
        ensure!(response.status().is_success(), "{path} gave {}: {text}", response.status());
        Ok(text)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
