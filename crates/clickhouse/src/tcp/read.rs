//! A query on someone's behalf, over the native protocol.

use std::time::Instant;

use super::Tcp;
use super::connection::{Connection, Query, Reply};
use super::output::formatted;
use crate::ServerError;
use crate::read::{Answer, Reading, Row, json_rows};
use crate::sql::{list, literal};

impl Tcp {
    pub(super) fn answer(&self, reading: &Reading<'_>) -> Result<Answer, ServerError> {
        let deadline = Some(Instant::now() + reading.timeout);
        let database = self.address.database.as_deref().unwrap_or_default();
        let mut connection = self.readers.take(deadline).map_or_else(|| self.open(database, deadline), Ok)?;
        // Our revision of the protocol has no place for parameters.
        if !reading.parameters.is_empty() {
            let values = reading.parameters.iter().map(|(name, value)| format!("param_{name} = {}", literal(value)));
            texts(&mut connection, &format!("SET {}", list(values)), &Reading { settings: &[], ..*reading })?;
        }
        let mut answer = Answer::default();
        if reading.wants_columns {
            let described = texts(&mut connection, &format!("DESCRIBE (\n{}\n)", reading.sql), reading)?;
            let pair = |row: Row| Some((row.first()?.clone()?, row.get(1)?.clone()?));
            answer.columns = described.into_iter().filter_map(pair).collect();
        }
        if reading.sql.starts_with("EXPLAIN") {
            answer.rows = texts(&mut connection, reading.sql, reading)?;
        } else {
            let sql = formatted(reading.sql, "JSONCompactEachRow");
            connection.send_query(&Query { sql: &sql, id: reading.query_id, settings: reading.settings }, None)?;
            let mut reply = Vec::new();
            while let Reply::Block(columns) = connection.next_reply()? {
                reply.extend(columns.iter().flatten().flatten());
                reading.check_size(reply.len())?;
            }
            (answer.rows, answer.bytes) = (json_rows(&reply)?, reply.len());
        }
        answer.scanned = connection.scanned;
        // Parameters last as long as their connection, and the next caller must not see them.
        if reading.parameters.is_empty() {
            self.readers.put(connection);
        }
        Ok(answer)
    }
}

/// The rows of a statement that answers in strings.
fn texts(connection: &mut Connection, sql: &str, reading: &Reading<'_>) -> Result<Vec<Row>, ServerError> {
    connection.send_query(&Query { sql, id: "", settings: reading.settings }, None)?;
    let mut rows = Vec::new();
    while let Reply::Block(columns) = connection.next_reply()? {
        let row = |row: usize| columns.iter().map(|cells| Some(String::from_utf8_lossy(&cells[row]).into())).collect();
        rows.extend((0..columns.first().map_or(0, Vec::len)).map(row));
    }
    Ok(rows)
}
