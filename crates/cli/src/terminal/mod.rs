//! All that is printed: data on standard output, everything else on standard error.

mod progress;
pub mod table;
pub mod text;

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use console::Style;
use serde::Serialize;
use serde_json::json;

use chferry_core::{Error, Explain, Report, Reporter, Result};

use crate::exit::Exit;
use progress::Progress;

/// How many streams a list shows without `--verbose`.
const SHORT_LIST: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

pub struct Terminal {
    verbosity: Verbosity,
    json: bool,
    /// A signal can race with the end of the work, and there must be only one document.
    has_answered: AtomicBool,
    progress: Arc<Progress>,
}

impl Terminal {
    pub fn new(verbosity: Verbosity, json: bool) -> Arc<Self> {
        let progress = Arc::new(Progress::default());
        if verbosity != Verbosity::Quiet {
            progress.clone().show();
        }
        Arc::new(Self { verbosity, json, has_answered: AtomicBool::new(false), progress })
    }

    /// Prints a command's result: `document` with `--json`, else what `in_words` gives.
    pub fn answer(&self, document: &impl Serialize, in_words: impl FnOnce() -> String) -> Result<()> {
        self.end_progress();
        if self.json { self.print_json(document) } else { print(&text::lines(&in_words())) }
    }

    /// As `answer`, for a result that is news and not data: in words it goes to standard error.
    pub fn conclude(&self, document: &impl Serialize, in_words: impl FnOnce() -> String) -> Result<()> {
        self.answer(document, || {
            self.note(&in_words());
            String::new()
        })
    }

    pub fn note(&self, message: &str) {
        if self.verbosity != Verbosity::Quiet {
            self.progress.print_above(&text::lines(message));
        }
    }

    pub fn warn(&self, message: &str) {
        self.print_labelled("warning:", Style::new().yellow(), message);
    }

    pub fn fail(&self, error: &Error) {
        self.end_progress();
        self.print_labelled("error:", Style::new().red(), error.message());
        for cause in error.causes() {
            self.print_labelled("  cause:", Style::new(), cause);
        }
        if let Some(hint) = error.hint() {
            self.print_labelled("hint:", Style::new().cyan(), hint);
        }
        if self.json {
            self.fail_in_json(error);
        }
    }

    pub fn fail_in_json(&self, error: &Error) {
        let kind = if Exit::from(error) == Exit::WrongCall { "usage" } else { "failed" };
        let (message, causes, hint) = (error.message(), error.causes(), error.hint());
        let _ = self.print_json(&json!({"error": {"kind": kind, "message": message, "causes": causes, "hint": hint}}));
    }

    pub fn announce_stop(&self) {
        self.progress.announce_stop();
    }

    /// Clears the progress line and its counts.
    pub fn end_progress(&self) {
        self.progress.reset();
    }

    pub fn list_limit(&self) -> usize {
        if self.verbosity == Verbosity::Verbose { usize::MAX } else { SHORT_LIST }
    }

    fn print_json(&self, document: &impl Serialize) -> Result<()> {
        let document = serde_json::to_string_pretty(document).map_err(io::Error::from)?;
        if self.has_answered.swap(true, Ordering::SeqCst) { Ok(()) } else { print(&(text::json(&document) + "\n")) }
    }

    fn print_labelled(&self, label: &str, style: Style, message: &str) {
        let message = text::lines(message.trim_end()).replace('\n', "\n    ");
        self.progress.print_above(&format!("{} {message}", style.bold().for_stderr().apply_to(label)));
    }
}

impl Reporter for Terminal {
    fn report(&self, report: Report<'_>) {
        match report {
            Report::Warning(message) => self.warn(message),
            Report::Detail(message) if self.verbosity == Verbosity::Verbose => self.note(message),
            _ => self.progress.record(report),
        }
    }
}

pub fn print(data: &str) -> Result<()> {
    written(io::stdout().write_all(data.as_bytes()))
}

/// Finishes a write to standard output. A reader that has seen enough, such as `head`, is no failure.
pub fn written(outcome: io::Result<()>) -> Result<()> {
    match outcome.and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.map_err(|error| Error::new(error.to_string())).explain(|| "cannot write the output".into()),
    }
}
