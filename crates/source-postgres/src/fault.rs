//! Postgres's errors, and which of them another attempt can mend.

use chferry_core::Error;
pub(crate) use chferry_database::Halt;

use crate::client::Reader;

pub(crate) type Fault = chferry_database::Fault<Refusal>;
pub(crate) type Outcome<T> = Result<T, Fault>;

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

/// From the body of an ErrorResponse.
pub(crate) fn refused(body: &[u8]) -> Fault {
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
    Fault::Refused(Box::new(refusal))
}

impl chferry_database::Refusal for Refusal {
    const PRODUCT: &str = "Postgres";
    type Code = &'static str;

    fn has_code(&self, code: &str) -> bool {
        self.code == code
    }

    /// Broken connections, deadlocks and conflicts with recovery, shutdowns, and what is busy for now.
    fn may_pass(&self) -> bool {
        ["08", "40", "57P", code::TOO_MANY_CONNECTIONS, code::IN_USE].iter().any(|code| self.code.starts_with(code))
            || (self.ends_session && self.code.starts_with("25"))
    }

    fn tells_of_change(&self) -> bool {
        self.has_code(code::NO_TABLE) || self.has_code(code::NO_COLUMN)
    }

    fn into_error(self) -> Error {
        let error = Error::new(format!("Postgres says: {}", self.message));
        let error = self.detail.into_iter().fold(error, Error::with_cause);
        self.hint.into_iter().fold(error, Error::with_hint)
    }
}
