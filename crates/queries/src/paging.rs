//! Pages of an ordered result. A cursor is a row's place in it.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use chferry_clickhouse::Row;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::session::Session;
use crate::{Error, Result};

const USUAL_SIZE: u32 = 10;
const LARGEST_SIZE: u32 = 1000;

pub(crate) struct Paging<'a> {
    pub first: Option<u32>,
    pub after: Option<&'a str>,
    pub last: Option<u32>,
    pub before: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct PageInfo {
    /// Pass it as `before` for the page before
    start_cursor: Option<String>,
    /// Pass it as `after` for the next page
    end_cursor: Option<String>,
    has_next_page: bool,
    has_previous_page: bool,
}

#[derive(Deserialize)]
struct Cursor {
    offset: u32,
}

impl Paging<'_> {
    /// `order` is the list after ORDER BY, which must leave no ties between rows that differ.
    pub fn fetch(&self, session: &mut Session<'_>, select: &str, order: &str) -> Result<(Vec<Row>, PageInfo)> {
        let (start, size) = match (self.first.is_some() || self.after.is_some(), self.last, self.before) {
            (_, None, None) => {
                let after = self.after.map(|cursor| offset("after", cursor)).transpose()?;
                (after.map_or(0, |after| after + 1), row_limit("first", self.first)?)
            }
            (true, ..) => return Err(Error::invalid("last", "use `first` with `after`, or `last` with `before`")),
            (false, last, before) => {
                let size = row_limit("last", last)?;
                let end = before.map_or_else(|| count(session, select), |cursor| offset("before", cursor))?;
                (end.saturating_sub(size), size.min(end))
            }
        };
        let mut rows = session.rows(&format!("{select} ORDER BY {order} LIMIT {} OFFSET {start}", size + 1))?;
        let has_next_page = rows.len() as u64 > size;
        rows.truncate(size as usize);
        let cursor =
            |row: Option<usize>| row.map(|row| STANDARD.encode(format!("{{\"offset\":{}}}", start + row as u64)));
        let last = rows.len().checked_sub(1);
        let (start_cursor, end_cursor) = (cursor(last.and(Some(0))), cursor(last));
        Ok((rows, PageInfo { start_cursor, end_cursor, has_next_page, has_previous_page: start > 0 }))
    }
}

pub(crate) fn row_limit(field: &str, rows: Option<u32>) -> Result<u64> {
    match rows.unwrap_or(USUAL_SIZE) {
        rows @ 1..=LARGEST_SIZE => Ok(rows.into()),
        _ => Err(Error::invalid(field, format!("it must be from 1 to {LARGEST_SIZE}"))),
    }
}

fn offset(field: &str, cursor: &str) -> Result<u64> {
    let cursor = STANDARD.decode(cursor).ok().and_then(|json| serde_json::from_slice::<Cursor>(&json).ok());
    cursor
        .map(|cursor| cursor.offset.into())
        .ok_or_else(|| Error::invalid(field, "it is not a cursor from `page_info`"))
}

fn count(session: &mut Session<'_>, select: &str) -> Result<u64> {
    let cell = session.rows(&format!("SELECT count() FROM ({select})"))?.into_iter().flatten().flatten().next();
    Ok(cell.and_then(|count| count.parse().ok()).unwrap_or(0))
}
