//! Tables as of one moment, on several connections and without any lock.
//!
//! Each connection has a snapshot of its own. They agree if nothing was committed while they began. Beside the log
//! they need not: the rows that were changed meanwhile are left out, and come from the log alone.

mod reader;
mod statements;

use std::time::Duration;

use chferry_database::Halt;
use chferry_database::engine::{Purpose, Session, View};

use crate::MySql;
use crate::binlog::{Overlap, commits_under_way};
use crate::client::Connection;
use crate::fault::{Fault, Outcome, code};
pub use reader::TableReader;

const BEGIN: &str = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
/// How often a moment without a commit is looked for.
const ATTEMPTS: usize = 200;

pub(crate) fn view(
    session: &Session<'_, MySql>,
    halt: &Halt,
    streams: &[usize],
    readers: usize,
    purpose: Purpose,
) -> Outcome<View<MySql>> {
    let mysql = session.database;
    let mut connections = vec![mysql.connector.connect(halt)?];
    for _ in 1..readers {
        match mysql.connector.connect(halt) {
            Err(fault) if code::TOO_MANY_CONNECTIONS.iter().any(|code| fault.has_code(*code)) => break,
            connection => connections.push(connection?),
        }
    }
    let collations = mysql.collations(&mut connections[0])?;
    let now = connections[0].value("SELECT FLOOR(UNIX_TIMESTAMP(NOW(3)) * 1000)")?;
    let time_ms = now.and_then(|now| now.parse().ok()).ok_or_else(Fault::malformed)?;
    let (tables, joint) = if purpose == Purpose::Queries {
        let tables = MySql::select(session, &mut connections[0], streams)?;
        if !begin_together(&mut connections)? {
            session.warn("MySQL commits without a pause, so one connection reads all tables, to keep them consistent");
            connections.truncate(1);
        }
        (tables, None)
    } else {
        let overlap = Overlap::begin(session, &mut connections[0], purpose)?;
        let mut tables = MySql::select(session, &mut connections[0], streams)?;
        begin(&mut connections)?;
        let joint = overlap.end(session, &mut connections[0], &mut tables)?;
        (tables, Some(joint))
    };
    let readers = connections.into_iter().map(|connection| TableReader::new(connection, collations.clone()));
    Ok(View { tables, readers: readers.collect::<Outcome<_>>()?, time_ms, joint })
}

fn begin(connections: &mut [Connection]) -> Outcome<()> {
    connections.iter_mut().try_for_each(|connection| connection.ask(BEGIN))?;
    connections.iter_mut().try_for_each(|connection| connection.answer().map(drop))
}

/// False if their snapshots may differ.
fn begin_together(connections: &mut [Connection]) -> Outcome<bool> {
    if connections.len() == 1 {
        return begin(connections).map(|()| true);
    }
    let first = &mut connections[0];
    let has_log = !first.is_mariadb && first.value("SELECT @@log_bin")?.as_deref() == Some("1");
    // With a log, a commit is counted before it shows, and is known to be under way until it does. Without one, a
    // statement is counted as it begins, so none may be running.
    let counted =
        if has_log { "Binlog_cache_use" } else { "Com_(commit|xa_commit|insert|update|delete|replace|load).*" };
    let counters = format!("SHOW GLOBAL STATUS WHERE Variable_name RLIKE '^{counted}$'");
    for _ in 0..ATTEMPTS {
        let first = &mut connections[0];
        let before = first.query(&counters)?;
        let is_quiet = if has_log { commits_under_way(first)? == 0 } else { runs_alone(first)? };
        if is_quiet {
            begin(connections)?;
            if connections[0].query(&counters)? == before {
                return Ok(true);
            }
        }
        connections[0].halt.sleep(Duration::from_millis(2))?;
    }
    begin(&mut connections[..1]).map(|()| false)
}

/// Whether no other statement is running. MySQL counts its scheduler as one.
fn runs_alone(connection: &mut Connection) -> Outcome<bool> {
    let has_scheduler =
        !connection.is_mariadb && connection.value("SELECT @@event_scheduler")?.as_deref() == Some("ON");
    Ok(connection.status("Threads_running")? <= 1 + u64::from(has_scheduler))
}
