//! Why a query got no answer.

use chferry_clickhouse::{ServerError, code};

pub type Result<T> = std::result::Result<T, Error>;

/// `field` is the path of the input that is at fault.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Invalid { field: String, message: String },
    #[error("{message}")]
    Forbidden { field: String, message: String },
    #[error("{message}")]
    NotFound { field: String, message: String },
    /// ClickHouse ran it, and it failed or met a limit.
    #[error("{0}")]
    Failed(String),
    /// ClickHouse cannot be reached, is too busy, or refuses our login.
    #[error("{0}")]
    Unavailable(ServerError),
}

impl Error {
    pub(crate) fn invalid(field: &str, message: impl Into<String>) -> Self {
        Self::Invalid { field: field.into(), message: message.into() }
    }

    pub(crate) fn forbidden(field: &str, message: impl Into<String>) -> Self {
        Self::Forbidden { field: field.into(), message: message.into() }
    }

    pub(crate) fn no_table(field: &str, table: &str) -> Self {
        Self::NotFound { field: field.into(), message: format!("there is no table {table}; name one as DB.TABLE") }
    }

    /// Lays what ClickHouse refused at the door of `field`.
    pub(crate) fn blame(self, field: &str) -> Self {
        match self {
            Self::Failed(message) => Self::invalid(field, message),
            other => other,
        }
    }
}

impl From<ServerError> for Error {
    fn from(error: ServerError) -> Self {
        let limit = |what: &str, cure: &str| Self::Failed(format!("the query passed its {what}: {cure} ({error})"));
        match error.code() {
            Some(159 | 160) => limit("time limit", "narrow its time range or filters"),
            Some(241) => limit("memory limit", "group, sort or join fewer rows"),
            Some(code::TOO_MANY_ROWS_OR_BYTES) => limit("limit of result rows or bytes", "ask for fewer"),
            None | Some(192..=194 | 202 | 516) => Self::Unavailable(error),
            Some(_) => Self::Failed(error.to_string()),
        }
    }
}
