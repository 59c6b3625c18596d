//! The replication slot, which makes Postgres keep the log that we have yet to store.

use std::time::{Duration, Instant};

use serde::Deserialize;

use chferry_core::Error;

use crate::client::{APPLICATION_NAME, BEGIN_SNAPSHOT, Connection, Connector, literal, name};
use crate::fault::{Fault, Halt, Outcome, code};
use crate::lsn::Lsn;

/// How long the server gets to notice by itself that an earlier run is gone.
const GRACE: Duration = Duration::from_millis(500);
const FAR_BEHIND_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
pub(super) struct Slot {
    pub confirmed: Option<Lsn>,
    pub restart: Option<Lsn>,
    is_invalid: bool,
    holder: Option<i32>,
    holder_name: Option<String>,
}

impl Slot {
    pub fn read(connection: &mut Connection, slot: &str) -> Outcome<Option<Self>> {
        let sql = format!(
            "SELECT confirmed_flush_lsn AS confirmed, restart_lsn AS restart, active_pid AS holder, \
                (SELECT application_name FROM pg_stat_activity WHERE pid = active_pid) AS holder_name, \
                wal_status IS NOT DISTINCT FROM 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL AS is_invalid \
             FROM pg_replication_slots s WHERE slot_name = {} AND database = current_database()",
            literal(slot)
        );
        Ok(connection.select(&sql)?.pop())
    }

    /// As `read`, once nobody uses the slot. We hold the sync's lease, so a chferry that does is one that has ended.
    pub fn claim(connection: &mut Connection, connector: &Connector, slot: &str) -> Outcome<Option<Self>> {
        let started = Instant::now();
        loop {
            let found = Self::read(connection, slot)?;
            let Some(Self { holder: Some(holder), holder_name, .. }) = &found else { return Ok(found) };
            let ours = connector.settings.application_name.as_deref().unwrap_or(APPLICATION_NAME);
            let end_it = format!("SELECT pg_terminate_backend({holder})");
            if started.elapsed() > 20 * GRACE {
                return Err(Error::new(format!("process {holder} of Postgres is using this sync's slot `{slot}`"))
                    .with_hint(format!("stop that client, or run in Postgres: {end_it};"))
                    .into());
            } else if started.elapsed() > GRACE && holder_name.as_deref() == Some(ours) {
                connection.execute(&end_it)?;
            }
            connection.halt.sleep(Duration::from_millis(20))?;
        }
    }

    /// Why the log cannot be read on from `place`, when it now ends at `end`.
    pub fn why_lost(found: Option<&Self>, place: Lsn, end: Lsn) -> Option<&'static str> {
        match found {
            None => Some("is gone"),
            Some(slot) if slot.is_invalid || slot.restart.is_none() => Some("was invalidated, and its WAL removed"),
            Some(slot) if slot.confirmed.is_none_or(|confirmed| confirmed > place) => {
                Some("was created anew or moved on")
            }
            Some(_) if end < place => Some("is on a server whose log ends before the saved position"),
            Some(_) => None,
        }
    }
}

pub(super) fn connect(connector: &Connector, halt: &Halt) -> Outcome<Connection> {
    connector.connect_for_replication(halt).map_err(|fault| {
        let user = name(&connector.settings.user);
        if !fault.has_code(code::NO_PRIVILEGE) {
            return fault;
        }
        Error::new(format!("{user} may not read Postgres's log"))
            .with_cause(Error::from(fault).message())
            .with_hint(format!(
                "run in Postgres: ALTER ROLE {user} REPLICATION; on RDS: GRANT rds_replication TO {user};"
            ))
            .into()
    })
}

/// On a replication connection.
pub(super) fn remove(replication: &mut Connection, slot: &str) -> Outcome<()> {
    replication.execute(&format!("DROP_REPLICATION_SLOT {}", name(slot)))
}

/// Creates the slot, or with `is_temporary` one that only serves to tie a snapshot to the log, and has `holder` take up
/// its snapshot. Postgres first waits for the transactions that are open.
pub(super) fn create(
    replication: &mut Connection,
    holder: &mut Connection,
    slot: &str,
    is_temporary: bool,
) -> Outcome<Lsn> {
    let (slot, lasting) = match is_temporary {
        true => (
            name(&format!("{slot}_{}", replication.value("SELECT pg_backend_pid()")?.unwrap_or_default())),
            "TEMPORARY",
        ),
        false => (name(slot), ""),
    };
    let created =
        replication.query(&format!("CREATE_REPLICATION_SLOT {slot} {lasting} LOGICAL pgoutput EXPORT_SNAPSHOT"));
    let created = created.map_err(|fault| {
        fault.cure(code::LIMIT_REACHED, || {
            "drop a slot that is not needed, or raise max_replication_slots and restart Postgres; \
             a sync keeps one, and takes a second for a moment when a snapshot begins"
                .into()
        })
    })?;
    let Some([_, Some(at), Some(exported), ..]) = created.first().map(Vec::as_slice) else {
        return Err(Fault::malformed());
    };
    // That export ends with the connection's next command.
    holder.execute(&format!("{BEGIN_SNAPSHOT}; SET TRANSACTION SNAPSHOT {}", literal(exported)))?;
    if is_temporary {
        replication.execute(&format!("DROP_REPLICATION_SLOT {slot}"))?;
    }
    Ok(at.parse()?)
}

/// The end of the log, above every commit so far.
pub(super) fn end_of_log(connection: &mut Connection) -> Outcome<Lsn> {
    let function = if connection.is_standby { "pg_last_wal_replay_lsn" } else { "pg_current_wal_insert_lsn" };
    Ok(connection.value(&format!("SELECT {function}()"))?.unwrap_or_default().parse()?)
}

/// A slot frees WAL, and starts its next reading, only at a note of the open transactions, which Postgres writes every
/// 15 seconds. So after much writing this asks for one, if the role may.
pub(super) fn request_restart_point(connection: &mut Connection, slot: &str) -> Outcome<()> {
    if connection.version < 16 || connection.is_standby {
        return Ok(());
    }
    let is_worth_it = format!(
        "SELECT has_function_privilege('pg_log_standby_snapshot()', 'EXECUTE') FROM pg_replication_slots \
         WHERE slot_name = {} AND pg_current_wal_insert_lsn() - restart_lsn > {FAR_BEHIND_BYTES}",
        literal(slot)
    );
    if connection.is_true(&is_worth_it)? { connection.execute("SELECT pg_log_standby_snapshot()") } else { Ok(()) }
}

/// As [`end_of_log`], and certain to be sent soon. Only what is on disk is sent, and only a commit is sure to put the
/// log there; so if some of it is not, this commits an empty transaction.
pub(super) fn present(connection: &mut Connection) -> Outcome<Lsn> {
    let end = end_of_log(connection)?;
    if !connection.is_standby {
        connection.execute(&format!("SELECT txid_current() WHERE pg_current_wal_flush_lsn() < '{end}'"))?;
    }
    Ok(end)
}
