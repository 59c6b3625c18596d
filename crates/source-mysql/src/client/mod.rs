//! A small blocking client: queries, prepared reads and the binary log, all through one large buffer.

mod connection;
mod login;
mod settings;
mod wire;

pub(crate) use connection::{Connection, ResultColumn, TextRow};
pub(crate) use login::Connector;
pub(crate) use settings::Settings;
pub(crate) use wire::Reader;

/// A user's name as an SQL identifier.
pub(crate) fn name(text: &str) -> String {
    format!("`{}`", text.replace('`', "``"))
}

/// A string constant. Every session has an empty `sql_mode`, so a backslash escapes.
pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}
