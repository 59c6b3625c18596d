//! A small blocking client: simple queries, binary COPY and replication, all through one large buffer.

mod connection;
mod copy;
mod passfile;
mod settings;
mod startup;
mod tls;
mod wire;

pub(crate) use chferry_database::text::list;
pub(crate) use connection::{Connection, Writer};
pub(crate) use copy::CopyRows;
pub(crate) use settings::Settings;
pub(crate) use startup::{APPLICATION_NAME, Connector};
pub(crate) use wire::Reader;

pub(crate) const BEGIN_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// A user's name as an SQL identifier.
pub(crate) fn name(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}

/// A string constant. Every session has `standard_conforming_strings` on.
pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
