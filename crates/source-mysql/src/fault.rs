//! MySQL's errors, and which of them another attempt can mend.

use chferry_core::Error;

pub(crate) type Fault = chferry_database::Fault<Refusal>;
pub(crate) type Outcome<T> = Result<T, Fault>;

#[derive(Debug)]
pub struct Refusal {
    code: u16,
    message: String,
}

/// The error numbers that are told apart.
pub(crate) mod code {
    pub const TOO_MANY_CONNECTIONS: [u16; 3] = [1040, 1203, 1226];
    pub const DATABASE_DENIED: u16 = 1044;
    pub const LOGIN_DENIED: u16 = 1045;
    pub const NO_DATABASE: u16 = 1049;
    pub const TABLE_DENIED: u16 = 1142;
    pub const COLUMN_DENIED: u16 = 1143;
    pub const NO_PRIVILEGE: u16 = 1227;
    pub const LOG_UNREADABLE: u16 = 1236;
    pub const INSECURE_TRANSPORT: u16 = 3159;
}

/// From an error packet, after its first byte.
#[cold]
pub(crate) fn refused(body: &[u8]) -> Fault {
    let Some((code, text)) = body.split_first_chunk() else { return Fault::malformed() };
    // A state follows the code, except before the handshake.
    let text = text.strip_prefix(b"#").and_then(|rest| rest.get(5..)).unwrap_or(text);
    Fault::Refused(Box::new(Refusal { code: u16::from_le_bytes(*code), message: String::from_utf8_lossy(text).into() }))
}

impl chferry_database::Refusal for Refusal {
    const PRODUCT: &str = "MySQL";
    type Code = u16;

    fn has_code(&self, code: u16) -> bool {
        self.code == code
    }

    /// A shutdown, a broken or killed connection, a lock that was not had, and a full server.
    fn may_pass(&self) -> bool {
        matches!(self.code, 1053 | 1152 | 1158..=1161 | 1205 | 1213 | 1317 | 1927 | 3169 | 4031)
            || code::TOO_MANY_CONNECTIONS.contains(&self.code)
    }

    /// An unknown database, column or table, and a table that was rebuilt after the snapshot began.
    fn tells_of_change(&self) -> bool {
        matches!(self.code, code::NO_DATABASE | 1054 | 1146 | 1412 | 1615)
    }

    fn into_error(self) -> Error {
        Error::new(format!("MySQL says: {}", self.message))
    }
}
