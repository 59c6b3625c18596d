//! The error that reaches a user: what happened, why, and what to do.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    causes: Vec<String>,
    hint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The run failed and is safe to run again.
    Failed,
    /// The call was wrong: running it again unchanged cannot help.
    Usage,
}

impl Error {
    /// A failure. Messages start in lower case, end without a full stop, and never hold a secret.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind: ErrorKind::Failed, message: message.into(), causes: Vec::new(), hint: None }))
    }

    pub fn usage(message: impl Into<String>) -> Self {
        let mut error = Self::new(message);
        error.0.kind = ErrorKind::Usage;
        error
    }

    pub fn interrupted() -> Self {
        Self::new("interrupted").with_hint("run the same command again to go on")
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn with_cause(mut self, cause: impl fmt::Display) -> Self {
        self.0.causes.push(cause.to_string());
        self
    }

    /// Says what was being done; the earlier message becomes the first cause.
    pub fn while_doing(mut self, message: impl Into<String>) -> Self {
        let cause = std::mem::replace(&mut self.0.message, message.into());
        self.0.causes.insert(0, cause);
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn causes(&self) -> &[String] {
        &self.0.causes
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        self.causes().iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        let converted = Self::new(error.to_string());
        match error.kind() {
            StorageFull | QuotaExceeded => {
                converted.with_hint("free some disk space, or name a larger disk with --data-dir, and run again")
            }
            _ => converted,
        }
    }
}

/// Makes a panic in `work` an error, so that whoever waits for the work hears of it, and other work goes on.
pub fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::new("the run met a fault in chferry").with_hint("please report it, with the log"))
    })
}

/// Adds what was being done to a result's error.
pub trait Explain<T> {
    fn explain(self, doing: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Into<Error>> Explain<T> for Result<T, E> {
    fn explain(self, doing: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|error| error.into().while_doing(doing()))
    }
}
