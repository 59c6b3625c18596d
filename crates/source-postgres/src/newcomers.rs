//! While following, watches for new tables that the sync would select.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chferry_core::source::Output;

use crate::catalog::Catalog;
use crate::client::Connection;
use crate::fault::{Fault, Halt, Outcome};
use crate::log::{self, Names};
use crate::session::Session;

const INTERVAL: Duration = Duration::from_secs(3);
/// Changes with any table's name, key, rights or publication, and costs far less than reading the catalog.
const DIGEST: &str = "SELECT md5(string_agg(concat_ws(',', oid, relnamespace, relname, relhasindex, relreplident, relacl), \
    ';' ORDER BY oid) || (SELECT count(*) FROM pg_publication_rel)) FROM pg_class WHERE relkind IN ('r', 'p') AND relpersistence <> 't'";

/// Sets `found` and halts the read when the sync should start again from discovery.
pub(crate) fn watch(
    session: &Session<'_>,
    halt: &Halt,
    names: &Names,
    output: &dyn Output,
    found: &AtomicBool,
) -> Outcome<()> {
    let (mut connection, mut digest, mut told) = (None, None, HashSet::new());
    loop {
        halt.sleep(INTERVAL)?;
        if !(0..session.plan.streams.len()).all(|stream| session.books.lock().is_completed(stream)) {
            continue;
        }
        let mut look = |connection: &mut Option<Connection>| {
            let connection = match connection {
                Some(connection) => connection,
                None => connection.insert(session.connector.connect(halt)?),
            };
            let now = connection.value(DIGEST)?;
            let has_new = now != digest && has_newcomers(session, connection, names, output, &mut told)?;
            digest = now;
            Outcome::Ok(has_new)
        };
        match look(&mut connection) {
            Ok(false) => {}
            Ok(true) => {
                found.store(true, Ordering::Relaxed);
                return Err(Fault::Halted);
            }
            // The read itself tells of a server that is away.
            Err(_) => connection = None,
        }
    }
}

/// A new table that would be refused must not end a sync that works, so it holds the others back, with a warning.
fn has_newcomers(
    session: &Session<'_>,
    connection: &mut Connection,
    names: &Names,
    output: &dyn Output,
    told: &mut HashSet<String>,
) -> Outcome<bool> {
    let known: HashSet<_> = session.plan.streams.iter().map(|plan| plan.stream.label()).collect();
    let mut tables = Catalog::read(connection, None)?.tables;
    tables.retain(|table| table.is_table() && !known.contains(&table.label()) && output.would_select(&table.stream()));
    if tables.is_empty() {
        return Ok(false);
    }
    let user = &session.connector.settings.user;
    let mut refusals = log::refusals(connection, names, &tables)?;
    refusals.extend(tables.iter().filter_map(|table| table.refusal_to_read(table.columns.iter(), user)));
    for refusal in refusals.iter().filter(|refusal| told.insert(refusal.to_string())) {
        session.warn(&format!("new tables wait: {refusal}; {}", refusal.hint().unwrap_or_default()));
    }
    Ok(refusals.is_empty())
}
