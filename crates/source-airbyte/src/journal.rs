//! What a connector says besides its data: shown without secrets or floods, and kept to explain a failure.

use std::collections::{HashSet, VecDeque};
use std::process::ExitStatus;
use std::sync::Arc;

use chferry_core::{Context, Error, Report};
use parking_lot::Mutex;
use serde_json::Value;

use crate::secrets::Secrets;

/// Every message that carries a config has this word.
pub const CONFIG_MARK: &str = "CONNECTOR_CONFIG";
const MOST_WARNINGS: usize = 10;
const LAST_LINES: usize = 8;
const LONGEST_TEXT: usize = 2_000;

/// A command of the connector that ended badly.
pub struct Failure {
    pub error: Error,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The connector blames its config.
    Config,
    /// It says that a later try may work.
    Transient,
    /// It crashed, fell silent, or does not know.
    Unknown,
    /// A stop was requested.
    Stopped,
    /// It was not the connector's doing, or another try would end the same way.
    Lasting,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, cause: Cause::Lasting }
    }
}

pub struct Journal {
    pub context: Context,
    pub secrets: Arc<Secrets>,
    warned: Mutex<HashSet<String>>,
    clues: Mutex<Clues>,
}

#[derive(Default)]
struct Clues {
    first_trace: Option<Value>,
    last_stderr: VecDeque<String>,
    last_stdout: VecDeque<String>,
}

impl Journal {
    pub fn new(context: &Context, secrets: Arc<Secrets>) -> Self {
        Self { context: context.clone(), secrets, warned: Mutex::default(), clues: Mutex::default() }
    }

    pub fn begin_command(&self) {
        *self.clues.lock() = Clues::default();
    }

    /// Takes logs and errors, and gives back any other message.
    pub fn stdout_line(&self, line: &[u8]) -> Option<Value> {
        let message = serde_json::from_slice::<Value>(line).unwrap_or_default();
        match message["type"].as_str() {
            Some("LOG") => self.log(&message["log"]),
            Some("TRACE") if message["trace"]["type"] == "ERROR" => {
                let error = &message["trace"]["error"];
                for part in ["message", "stack_trace"].into_iter().filter_map(|part| error[part].as_str()) {
                    self.detail(part);
                }
                self.clues.lock().first_trace.get_or_insert_with(|| error.clone());
            }
            Some(_) => return Some(message),
            None => self.plain_line(&String::from_utf8_lossy(line), |clues| &mut clues.last_stdout),
        }
        None
    }

    pub fn stderr(&self, text: &[u8]) {
        for line in String::from_utf8_lossy(text).lines() {
            self.plain_line(line, |clues| &mut clues.last_stderr);
        }
    }

    /// Shows the first few different warnings; the others are detail.
    pub fn warn(&self, text: &str) {
        let text = self.presentable(text);
        let mut warned = self.warned.lock();
        let is_new = warned.len() <= MOST_WARNINGS && warned.insert(text.clone());
        if is_new && warned.len() <= MOST_WARNINGS {
            return self.context.report(Report::Warning(&text));
        }
        if is_new {
            self.context.report(Report::Warning("the connector has more warnings, which --verbose shows"));
        }
        self.context.report(Report::Detail(&text));
    }

    /// Adds the best explanation that the connector has left to `error`.
    pub fn explain(&self, mut error: Error) -> Failure {
        let clues = self.clues.lock();
        let Some(trace) = &clues.first_trace else {
            let lines = if clues.last_stderr.is_empty() { &clues.last_stdout } else { &clues.last_stderr };
            if !lines.is_empty() {
                error = error.with_cause(Vec::from(lines.clone()).join("\n"));
            }
            return Failure { error, cause: Cause::Unknown };
        };
        let mut parts: Vec<_> =
            ["message", "internal_message"].iter().filter_map(|part| trace[part].as_str()).collect();
        parts.dedup();
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            error = error.with_cause(self.presentable(part));
        }
        let cause = match trace["failure_type"].as_str() {
            Some("config_error") => Cause::Config,
            Some("transient_error") => Cause::Transient,
            _ => Cause::Unknown,
        };
        Failure { error, cause }
    }

    pub fn explain_exit(&self, command: &str, status: ExitStatus) -> Failure {
        let ending = status.code().map_or_else(|| status.to_string(), |code| format!("exit status {code}"));
        let failure = self.explain(Error::new(format!("the connector's `{command}` failed ({ending})")));
        let hint = match failure.cause {
            Cause::Config => "correct the file given to --config",
            Cause::Transient => "run the same command again later",
            _ => "run again with --verbose to see the connector's log",
        };
        Failure { error: failure.error.with_hint(hint), ..failure }
    }

    /// Masked, of a readable length, and without control characters, which could drive a terminal.
    pub fn presentable(&self, text: &str) -> String {
        if text.contains(CONFIG_MARK) {
            return "(withheld: a line that may hold the config)".to_owned();
        }
        let masked = self.secrets.mask(text);
        let mut shown = masked.trim_end().chars().filter(|each| !each.is_control() || each.is_ascii_whitespace());
        let start: String = shown.by_ref().take(LONGEST_TEXT).collect();
        if shown.next().is_some() { start + " ..." } else { start }
    }

    fn log(&self, log: &Value) {
        let text = log["message"].as_str().unwrap_or_default();
        match log["level"].as_str() {
            Some("WARN" | "WARNING" | "ERROR" | "FATAL") => {
                keep(&mut self.clues.lock().last_stdout, self.presentable(text));
                // An error's log goes on with a whole traceback.
                let masked = self.secrets.mask(text);
                let mut lines = masked.trim().lines();
                self.warn(&format!("connector: {}", lines.next().unwrap_or_default()));
                lines.for_each(|line| self.detail(line));
            }
            _ => self.detail(text),
        }
    }

    fn detail(&self, text: &str) {
        self.context.report(Report::Detail(&self.presentable(text)));
    }

    fn plain_line(&self, line: &str, last: impl FnOnce(&mut Clues) -> &mut VecDeque<String>) {
        let line = self.presentable(line);
        if !line.is_empty() {
            self.context.report(Report::Detail(&line));
            keep(last(&mut self.clues.lock()), line);
        }
    }
}

fn keep(last: &mut VecDeque<String>, line: String) {
    if last.len() == LAST_LINES {
        last.pop_front();
    }
    last.push_back(line);
}

/// The end of what a failed command printed.
pub fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.trim().lines().collect();
    lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
}
