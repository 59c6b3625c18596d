//! Runs a connector's commands, and keeps its config current while they run.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chferry_core::{Error, Result};
use serde_json::Value;

use crate::AirbyteOptions;
use crate::config::Config;
use crate::install::Program;
use crate::journal::{CONFIG_MARK, Cause, Failure, Journal};
use crate::messages::{Arrival, Chunk, Feed, Lines};
use crate::process::Process;
use crate::secrets::Secrets;
use crate::spec::Spec;

/// Only something that has left the connector's process group can keep its output open after the kill.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

pub struct Connector {
    pub program: Program,
    pub cache: PathBuf,
    pub options: AirbyteOptions,
    pub secrets: Arc<Secrets>,
    pub spec: Option<Spec>,
    /// Absent only until the spec is known.
    pub config: Option<Config>,
}

impl Connector {
    /// Runs a command that answers with one message of type `kind`, and gives that message.
    pub fn ask(&mut self, command: &str, kind: &str, journal: &Journal) -> Result<Value, Failure> {
        let mut answer = None;
        self.run(command, &[], journal, |running| {
            let mut chunk = Chunk::default();
            while running.next(&mut chunk, false)? != Arrival::End {
                let messages = chunk.lines().filter_map(|line| journal.stdout_line(&chunk.bytes()[line]));
                answer = messages.filter(|message| message["type"] == kind).last().or(answer.take());
            }
            Ok(())
        })?;
        answer.ok_or_else(|| {
            let error = Error::new(format!("the connector's `{command}` gave no {kind} message"));
            journal.explain(error.with_hint("check that the program is an Airbyte source"))
        })
    }

    /// Runs a command with the config and `inputs`, each a flag's name and its file's content. `consume` reads the
    /// output. When this returns, the connector and its files are gone.
    pub fn run(
        &mut self,
        command: &str,
        inputs: &[(&str, &Value)],
        journal: &Journal,
        consume: impl FnOnce(&mut Running<'_>) -> Result<()>,
    ) -> Result<(), Failure> {
        journal.begin_command();
        let config = self.config.as_ref().map(|config| ("config", &config.values));
        let inputs: Vec<_> = config.into_iter().chain(inputs.iter().copied()).collect();
        let process = self.program.start(command, &inputs, &self.cache)?;
        let (lines, silence) = (Lines::default(), Duration::ZERO);
        let mut running = Running { connector: self, command, journal, process, lines, silence, cut_short: None };
        let consumed = consume(&mut running);
        running.end()?;
        match (consumed, running.process.status()) {
            (Err(error), _) => Err(Failure { error, cause: running.cut_short.unwrap_or(Cause::Lasting) }),
            (Ok(()), Some(status)) if !status.success() => {
                let failure = journal.explain_exit(command, status);
                Err(Failure { error: running.connector.program.add_hint(failure.error, status), ..failure })
            }
            (Ok(()), _) => Ok(()),
        }
    }

    pub fn learn_secrets(&self) {
        if let Some(config) = &self.config {
            self.secrets.learn(&config.values, self.spec.as_ref());
        }
    }

    fn change_config(&mut self, sent: Value, journal: &Journal) -> Result<()> {
        let changed = self.config.as_mut().is_some_and(|config| config.merge(sent));
        let Some(config) = self.config.as_ref().filter(|_| changed) else { return Ok(()) };
        self.learn_secrets();
        config.save(self.options.on_config_change.as_deref(), &self.cache, &self.secrets, &journal.context)
    }
}

/// A command's output. Config changes are acted on as they are read, without waiting for the records before them.
pub struct Running<'a> {
    connector: &'a mut Connector,
    command: &'a str,
    journal: &'a Journal,
    process: Process,
    lines: Lines,
    /// Only time spent waiting for the connector counts, and none spent waiting for the destination.
    silence: Duration,
    cut_short: Option<Cause>,
}

impl Feed for Running<'_> {
    fn next(&mut self, chunk: &mut Chunk, alive: bool) -> Result<Arrival> {
        if self.journal.context.stop.is_requested() {
            self.cut_short = Some(Cause::Stopped);
            return Err(Error::interrupted());
        }
        if alive {
            self.silence = Duration::ZERO;
        }
        let limit = self.connector.options.silence_limit();
        if self.silence > limit {
            self.cut_short = Some(Cause::Unknown);
            let awaited = if self.command == "read" { "neither a record nor a state" } else { "no answer" };
            let limit = humantime::format_duration(limit);
            return Err(Error::new(format!("the connector's `{}` gave {awaited} for {limit}", self.command))
                .with_hint("if it is only slow, raise --connector-timeout; --verbose shows its log"));
        }
        let began = Instant::now();
        let arrival = self.lines.next(&mut self.process, chunk)?;
        self.silence += began.elapsed();
        self.save_configs(chunk)?;
        self.journal.stderr(&self.process.take_errors());
        Ok(arrival)
    }
}

impl Running<'_> {
    fn save_configs(&mut self, chunk: &Chunk) -> Result<()> {
        for line in chunk.lines_with(CONFIG_MARK) {
            let text = &chunk.bytes()[line];
            let mut message = serde_json::from_slice::<Value>(text).unwrap_or_default();
            if message.is_null() && memchr::memmem::find(text, b"\"CONTROL\"").is_some() {
                self.journal.warn("the connector sent a new config that is not valid JSON, so it was not saved");
            }
            if message["type"] == "CONTROL"
                && let Some(sent) = message.pointer_mut("/control/connectorConfig/config")
            {
                self.connector.change_config(sent.take(), self.journal)?;
            }
        }
        Ok(())
    }

    /// After an early end, a rotated token may still be in the pipe.
    fn end(&mut self) -> Result<()> {
        self.process.kill();
        let mut chunk = Chunk::default();
        let deadline = Instant::now() + DRAIN_LIMIT;
        while Instant::now() < deadline
            && self.lines.next(&mut self.process, &mut chunk).is_ok_and(|arrival| arrival != Arrival::End)
        {
            self.save_configs(&chunk)?;
        }
        self.journal.stderr(&self.process.take_last_errors());
        Ok(())
    }
}
