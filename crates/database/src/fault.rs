//! Why a step ended early, and which of those reasons another attempt can mend.

use std::fmt::Display;
use std::time::{Duration, Instant};

use chferry_core::{Context, Error, Report, Result};

use crate::{Halt, Halted};

pub type Outcome<T, R> = Result<T, Fault<R>>;

/// How long a run that has an end waits for its server to come back.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));

#[derive(Debug)]
pub enum Fault<R> {
    Refused(Box<R>),
    /// The connection is gone, or could not be made.
    Lost(Error),
    /// A table is no longer as the catalog had it.
    Altered,
    /// The log no longer goes on from the saved position, for this reason.
    Gap(String),
    Halted,
    Fatal(Error),
}

/// An error from a server.
pub trait Refusal: Send {
    /// The server, as messages name it.
    const PRODUCT: &str;
    type Code: Copy;

    fn has_code(&self, code: Self::Code) -> bool;
    fn may_pass(&self) -> bool;
    /// Whether a statement that was made from the catalog gets this when its table has changed since.
    fn tells_of_change(&self) -> bool;
    fn into_error(self) -> Error;
}

impl<R: Refusal> Fault<R> {
    #[cold]
    pub fn malformed() -> Self {
        Error::new(format!("the server sent a message that does not follow {}'s protocol", R::PRODUCT))
            .with_hint(format!("check that the URL names a {} server", R::PRODUCT))
            .into()
    }

    pub fn lost(cause: impl Display) -> Self {
        Self::Lost(Error::new(format!("lost the connection to {}", R::PRODUCT)).with_cause(cause))
    }

    /// Tells of a lost connection as one that could not be made.
    pub fn on_connecting(self, place: impl Display) -> Self {
        let Self::Lost(error) = self else { return self };
        Self::Lost(
            Error::new(format!("cannot connect to {} at {place}", R::PRODUCT))
                .with_cause(error.causes().join(": "))
                .with_hint("check the host and the port, and that the server is running"),
        )
    }

    pub fn has_code(&self, code: R::Code) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.has_code(code))
    }

    /// Gives a refusal with this code its cure.
    pub fn cure(self, code: R::Code, hint: impl FnOnce() -> String) -> Self {
        if self.has_code(code) { Self::Fatal(Error::from(self).with_hint(hint())) } else { self }
    }

    /// For a statement that names a table and columns from the catalog.
    pub fn or_altered(self) -> Self {
        if matches!(&self, Self::Refused(refusal) if refusal.tells_of_change()) { Self::Altered } else { self }
    }

    pub(crate) fn may_pass(&self) -> bool {
        match self {
            Self::Lost(_) | Self::Altered => true,
            Self::Refused(refusal) => refusal.may_pass(),
            Self::Gap(_) | Self::Halted | Self::Fatal(_) => false,
        }
    }
}

impl<R> From<Error> for Fault<R> {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl<R> From<Halted> for Fault<R> {
    fn from(Halted: Halted) -> Self {
        Self::Halted
    }
}

impl<R: Refusal> From<Fault<R>> for Error {
    fn from(fault: Fault<R>) -> Self {
        match fault {
            Fault::Refused(refusal) => refusal.into_error(),
            Fault::Lost(error) if error.hint().is_none() => error.with_hint("run the same command again to go on"),
            Fault::Lost(error) | Fault::Fatal(error) => error,
            Fault::Altered => Self::new("a table kept changing its definition while it was read")
                .with_hint("run the same command again when the migration is over"),
            Fault::Gap(loss) => gap(&loss),
            Fault::Halted => Self::interrupted(),
        }
    }
}

pub(crate) fn gap(loss: &str) -> Error {
    Error::new(format!("{loss}, so changes since the last sync are lost"))
        .with_hint("add --resync to read the tables again")
}

/// Repeats `attempt` while its faults may pass: `forever`, or else until `progress` has stood still for a minute.
pub(crate) fn persist<R: Refusal>(
    halt: &Halt,
    context: &Context,
    forever: bool,
    progress: impl Fn() -> u64,
    mut attempt: impl FnMut() -> Outcome<(), R>,
) -> Outcome<(), R> {
    let (mut since, mut pause, mut has_warned) = (Instant::now(), PAUSES.0, false);
    loop {
        let (before, started) = (progress(), Instant::now());
        let Err(fault) = attempt() else { return Ok(()) };
        if progress() != before || started.elapsed() > PATIENCE {
            (since, pause, has_warned) = (Instant::now(), PAUSES.0, false);
        }
        let is_altered = matches!(fault, Fault::Altered);
        if !fault.may_pass() || (since.elapsed() > PATIENCE && (is_altered || !forever)) {
            return Err(fault);
        }
        if !is_altered && !std::mem::replace(&mut has_warned, true) {
            context.report(Report::Warning(&format!("{}; trying again", Error::from(fault))));
            context.report(Report::Activity(&format!("waiting for {}", R::PRODUCT)));
        }
        halt.sleep(pause)?;
        pause = PAUSES.1.min(pause * 2);
    }
}
