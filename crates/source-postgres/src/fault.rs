//! Why a step ended early, and which of those reasons another attempt can mend.

use std::time::{Duration, Instant};

use chferry_core::{Context, Error, Report, Result, Stop};

use crate::client::Reader;

pub(crate) type Outcome<T> = Result<T, Fault>;

/// How long a run that has an end waits for Postgres to come back.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));

#[derive(Debug)]
pub(crate) enum Fault {
    Refused(Box<Refusal>),
    /// The connection is gone, or could not be made.
    Lost(Error),
    /// A table is no longer as the catalog had it.
    Altered,
    Halted,
    Fatal(Error),
}

/// An error from the server.
#[derive(Debug, Default)]
pub(crate) struct Refusal {
    pub code: String,
    pub message: String,
    detail: Option<String>,
    hint: Option<String>,
    ends_session: bool,
}

/// The SQLSTATE codes that are told apart.
pub(crate) mod code {
    pub const READ_ONLY: &str = "25006";
    pub const NOT_AUTHORIZED: &str = "28000";
    pub const WRONG_PASSWORD: &str = "28P01";
    pub const NO_DATABASE: &str = "3D000";
    pub const NO_PRIVILEGE: &str = "42501";
    pub const NO_COLUMN: &str = "42703";
    pub const NO_FUNCTION: &str = "42883";
    pub const NO_TABLE: &str = "42P01";
    pub const TOO_MANY_CONNECTIONS: &str = "53300";
    pub const LIMIT_REACHED: &str = "53400";
    pub const IN_USE: &str = "55006";
}

impl Fault {
    #[cold]
    pub fn malformed() -> Self {
        Error::new("the server sent a message that does not follow Postgres's protocol")
            .with_hint("check that the URL names a PostgreSQL server")
            .into()
    }

    pub fn lost(cause: impl std::fmt::Display) -> Self {
        Self::Lost(Error::new("lost the connection to Postgres").with_cause(cause))
    }

    /// From the body of an ErrorResponse.
    pub fn refused(body: &[u8]) -> Self {
        let (mut reader, mut refusal) = (Reader(body), Refusal::default());
        while let (Ok(field), Ok(text)) = (reader.u8(), reader.string()) {
            match field {
                b'C' => refusal.code = text,
                b'M' => refusal.message = text,
                b'D' => refusal.detail = Some(text),
                b'H' => refusal.hint = Some(text),
                b'V' => refusal.ends_session = text != "ERROR",
                _ => {}
            }
        }
        Self::Refused(Box::new(refusal))
    }

    pub fn has_code(&self, code: &str) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.code == code)
    }

    /// Gives a refusal with this code its cure.
    pub fn cure(self, code: &str, hint: impl FnOnce() -> String) -> Self {
        if self.has_code(code) { Self::Fatal(Error::from(self).with_hint(hint())) } else { self }
    }

    /// For a statement that names a table and columns from the catalog.
    pub fn or_altered(self) -> Self {
        if self.has_code(code::NO_TABLE) || self.has_code(code::NO_COLUMN) { Self::Altered } else { self }
    }

    fn may_pass(&self) -> bool {
        match self {
            Self::Lost(_) | Self::Altered => true,
            // Broken connections, deadlocks and conflicts with recovery, shutdowns, and what is busy for now.
            Self::Refused(refusal) => {
                ["08", "40", "57P", code::TOO_MANY_CONNECTIONS, code::IN_USE]
                    .iter()
                    .any(|c| refusal.code.starts_with(c))
                    || (refusal.ends_session && refusal.code.starts_with("25"))
            }
            Self::Halted | Self::Fatal(_) => false,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused(refusal) => {
                let error = Self::new(format!("Postgres says: {}", refusal.message));
                let error = refusal.detail.into_iter().fold(error, Self::with_cause);
                refusal.hint.into_iter().fold(error, Self::with_hint)
            }
            Fault::Lost(error) if error.hint().is_none() => error.with_hint("run the same command again to go on"),
            Fault::Lost(error) | Fault::Fatal(error) => error,
            Fault::Altered => Self::new("a table kept changing its definition while it was read")
                .with_hint("run the same command again when the migration is over"),
            Fault::Halted => Self::interrupted(),
        }
    }
}

/// Ends work when any of several stops is requested.
#[derive(Clone)]
pub(crate) struct Halt(Vec<Stop>);

impl Halt {
    pub fn new(stop: &Stop) -> Self {
        Self(vec![stop.clone()])
    }

    /// A halt that follows this one, and can also be requested without touching it.
    pub fn nested(&self) -> Self {
        Self(self.0.iter().cloned().chain([Stop::default()]).collect())
    }

    pub fn request(&self) {
        self.0.last().into_iter().for_each(Stop::request);
    }

    pub fn check(&self) -> Outcome<()> {
        if self.0.iter().any(Stop::is_requested) { Err(Fault::Halted) } else { Ok(()) }
    }

    pub fn sleep(&self, duration: Duration) -> Outcome<()> {
        let end = Instant::now() + duration;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.check()?;
            std::thread::sleep(left.min(Duration::from_millis(25)));
        }
        self.check()
    }

    /// Runs `jobs` side by side. The first to fail halts the others, and its fault is the result.
    pub fn run_all<J: FnOnce() -> Outcome<()> + Send>(&self, jobs: impl IntoIterator<Item = J>) -> Outcome<()> {
        let faults = parking_lot::Mutex::new(Vec::new());
        std::thread::scope(|scope| {
            for job in jobs {
                scope.spawn(|| {
                    if let Err(fault) = job() {
                        faults.lock().push(fault);
                        self.request();
                    }
                });
            }
        });
        let gravity = |fault: &Fault| (matches!(fault, Fault::Halted), fault.may_pass());
        faults.into_inner().into_iter().min_by_key(gravity).map_or(Ok(()), Err)
    }
}

/// Repeats `attempt` while its faults may pass: `forever`, or else until `progress` has stood still for a minute.
pub(crate) fn persist(
    halt: &Halt,
    context: &Context,
    forever: bool,
    progress: impl Fn() -> u64,
    mut attempt: impl FnMut() -> Outcome<()>,
) -> Outcome<()> {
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
            context.report(Report::Activity("waiting for Postgres"));
        }
        halt.sleep(pause)?;
        pause = PAUSES.1.min(pause * 2);
    }
}
