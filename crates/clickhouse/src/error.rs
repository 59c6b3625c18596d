//! A failed request, and the one policy for what to do about it.

use std::{fmt, io};

use chferry_core::Error;

/// ClickHouse's error codes that callers act on.
pub mod code {
    pub const TABLE_ALREADY_EXISTS: u32 = 57;
    pub const UNKNOWN_TABLE: u32 = 60;
    pub const UNKNOWN_DATABASE: u32 = 81;
    pub const TABLE_IS_READ_ONLY: u32 = 242;
    pub const NOT_ENOUGH_SPACE: u32 = 243;
    pub const TOO_MANY_PARTS: u32 = 252;
    pub const CANNOT_GET_CREATE_TABLE_QUERY: u32 = 390;
    pub const TOO_MANY_ROWS_OR_BYTES: u32 = 396;
    pub const VIOLATED_CONSTRAINT: u32 = 469;
    pub const ACCESS_DENIED: u32 = 497;
    pub const NO_SUCH_PORT: u32 = 701;
}

/// Starts the name of a constraint that refuses inserts for a moment.
pub const HOLD_PREFIX: &str = "__hold_";

#[derive(Clone, Debug)]
pub enum ServerError {
    /// No clear answer came, so the request may or may not have been carried out.
    Network(String),
    /// As `Network`, from a node that a cluster lists.
    Node(String),
    /// An answer that is not ClickHouse's.
    Http {
        status: u16,
        body: String,
    },
    /// The two ends do not fit together: a port of another protocol, a certificate, a format.
    Mismatch {
        problem: String,
        hint: &'static str,
    },
    Exception {
        code: u32,
        message: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It may pass by itself. Whatever was sent is in doubt.
    Retry,
    /// Somebody must give a right, space or quota.
    WaitForPerson,
    Stop,
}

impl ServerError {
    pub fn code(&self) -> Option<u32> {
        match self {
            Self::Exception { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_missing_table(&self) -> bool {
        matches!(self.code(), Some(code::UNKNOWN_TABLE | code::UNKNOWN_DATABASE))
    }

    /// Whether the server objects to the statement's own text: its syntax, functions, types, keys or TTL.
    pub fn is_bad_statement(&self) -> bool {
        matches!(self.code(), Some(36 | 42..=44 | 46 | 47 | 50 | 62 | 184 | 450 | 455 | 549))
    }

    pub fn verdict(&self) -> Verdict {
        self.policy().0
    }

    fn policy(&self) -> (Verdict, Option<&'static str>) {
        use Verdict::{Retry, Stop, WaitForPerson};
        let (verdict, hint) = match self {
            Self::Network(_) | Self::Http { status: 408 | 429 | 502..=504, .. } => {
                (Retry, "check that ClickHouse is running, and the host and port in --to")
            }
            Self::Node(_) => {
                (Retry, "check that this node runs, and can be reached from here as system.clusters names it")
            }
            Self::Mismatch { hint, .. } => (Stop, *hint),
            Self::Http { .. } => (Stop, "--to must name ClickHouse's HTTP port, usually 8123 or, with https, 8443"),
            Self::Exception { code, .. } => match *code {
                3 | 32 | 33 | 159 | 202 | 209 | 210 | 216 | 225 | 236 | 242 | 271 | 279 | 285 | 319 | 394 | 439
                | 473 | 499 | 517 | 519 | 745 | 999 => return (Retry, None),
                241 => (Retry, "ClickHouse is short of memory; a lower --memory makes smaller blocks"),
                code::TOO_MANY_PARTS => (Retry, "merges are behind; check that they run, and use fewer partitions"),
                192..=194 | 516 => (WaitForPerson, "check the user and the password in --to"),
                code::ACCESS_DENIED => (WaitForPerson, "GRANT the right that the message names to this user"),
                164 | 452 => {
                    (WaitForPerson, "the user's profile must allow writes, and the settings that chferry sends")
                }
                201 => (WaitForPerson, "raise the user's quota, or wait for its next interval"),
                code::NOT_ENOUGH_SPACE => (WaitForPerson, "free some space on ClickHouse's disk, and run again"),
                // A write that hits a full disk fails under the code of whichever file it was.
                _ if self.to_string().contains("No space left on device") => {
                    (WaitForPerson, "free some space on ClickHouse's disk, and run again")
                }
                139 | 392 if self.to_string().contains("DDL") => {
                    (Stop, "a cluster with replicas needs Keeper, and distributed_ddl in each node's configuration")
                }
                code::VIOLATED_CONSTRAINT if self.to_string().contains(HOLD_PREFIX) => {
                    (Retry, "a materialized view is being built from this table; run again")
                }
                359 => (WaitForPerson, "raise the server's max_table_size_to_drop"),
                _ => return (Stop, None),
            },
        };
        (verdict, Some(hint))
    }

    /// The error that ends a reply whose head had promised success.
    pub(crate) fn trailing(body: &[u8]) -> Option<Self> {
        let body = String::from_utf8_lossy(body);
        let (before, message) = body.rsplit_once(". DB::Exception: ")?;
        Some(Self::exception(before.rsplit_once("Code: ")?.1.parse().ok()?, message))
    }

    /// Keeps the first sentence or so of the server's text: the rest is advice for other clients, and its version.
    pub(crate) fn exception(code: u32, text: &str) -> Self {
        let text = text.split_once("DB::Exception: ").map_or(text, |(_, message)| message);
        let text = text.split("\n\n").next().unwrap_or_default();
        let text = text.rsplit_once(" (version ").map_or(text, |(message, _)| message);
        Self::Exception { code, message: text.trim().chars().take(1000).collect() }
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(cause) => write!(f, "no answer from ClickHouse: {cause}"),
            Self::Node(cause) => write!(f, "no answer from the cluster's node {cause}"),
            Self::Http { status, body } => write!(f, "the server answered with HTTP {status}: {body}"),
            Self::Mismatch { problem, .. } => f.write_str(problem),
            Self::Exception { code, message } => write!(f, "ClickHouse error {code}: {message}"),
        }
    }
}

impl std::error::Error for ServerError {}

impl From<io::Error> for ServerError {
    fn from(error: io::Error) -> Self {
        let of_tls = error.get_ref().and_then(|cause| cause.downcast_ref()).and_then(crate::tls::explain);
        of_tls.unwrap_or_else(|| match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Network("the connection was closed".into()),
            _ => Self::Network(error.to_string()),
        })
    }
}

impl From<ServerError> for Error {
    fn from(error: ServerError) -> Self {
        let converted = Self::new(error.to_string());
        match error.policy().1 {
            Some(hint) => converted.with_hint(hint),
            None => converted,
        }
    }
}
