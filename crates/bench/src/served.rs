//! `chferry serve` on the benchmark's ClickHouse, and calls to it over a kept connection.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use ureq::Agent;

use crate::measure::{Usage, cpu_of_process, peak_of_process};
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

    /// Adds a sync of the file, and waits for its run.
    pub fn run_sync(&self, name: &str, file: &Path, into: Option<&str>) -> Result<Usage> {
        let (started, pid) = (Instant::now(), self.process.id());
        self.add_sync(name, file, into)?;
        self.call(&format!("/api/v1/syncs/{name}/run"), Some(&json!({})))?;
        loop {
            let runs: Value = serde_json::from_str(&self.call(&format!("/api/v1/syncs/{name}/runs?log=false"), None)?)?;
            match runs[0]["status"].as_str() {
                Some("succeeded") => break,
                None | Some("running") => std::thread::sleep(Duration::from_millis(10)),
                Some(_) => bail!("the run failed: {}", runs[0]["error"]),
            }
        }
        Ok(Usage { wall: started.elapsed(), cpu: cpu_of_process(pid)?, peak_bytes: peak_of_process(pid)? })
    }

    /// It has a source of its own.
    pub fn add_sync(&self, name: &str, file: &Path, into: Option<&str>) -> Result<()> {
        self.call("/api/v1/sources", Some(&json!({"name": name, "url": file})))?;
        self.call("/api/v1/syncs", Some(&json!({"name": name, "source": name, "into": into}))).map(drop)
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
