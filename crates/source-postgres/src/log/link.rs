//! A slot's stream of changes, and what the slot is told in return.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use chferry_core::Stop;

use super::Names;
use crate::client::{Connection, Writer, literal, name};
use crate::fault::{Halt, Outcome};
use crate::lsn::Lsn;

/// Well inside any `wal_sender_timeout`.
const STATUS_EVERY: Duration = Duration::from_millis(250);
const GOODBYE: Duration = Duration::from_secs(1);

pub(super) struct Link {
    pub connection: Connection,
    receipts: Arc<Receipts>,
    done: Stop,
    heartbeat: Option<JoinHandle<()>>,
}

/// How far the destination has stored the log. It outlasts connections, as checkpoints on their way do.
#[derive(Default)]
pub(super) struct Receipts {
    durable: AtomicU64,
    writer: Mutex<Option<Writer>>,
}

impl Receipts {
    /// Lets Postgres forget the log below `durable`.
    pub fn confirm(&self, durable: Lsn) {
        self.durable.fetch_max(durable.0, Ordering::Relaxed);
        // While the reader waits on the connection, this is left to the heartbeat.
        let writer = self.writer.lock().clone();
        writer.filter(|writer| !writer.is_busy()).inspect(|writer| self.send(writer, false));
    }

    /// A failure shows on the reading side.
    fn send(&self, writer: &Writer, wants_reply: bool) {
        let durable = self.durable.load(Ordering::Relaxed).to_be_bytes();
        let _ =
            writer.send(Some(b'd'), &[b"r", &durable[..], &durable, &durable, &[0; 8], &[wants_reply.into()]].concat());
    }
}

impl Link {
    pub fn start(
        mut connection: Connection,
        names: &Names,
        from: Lsn,
        is_binary: bool,
        receipts: &Arc<Receipts>,
    ) -> Outcome<Self> {
        let (slot, publication) = (name(&names.slot), literal(&name(names.publication())));
        let binary = if is_binary { ", binary 'true'" } else { "" };
        connection.start_stream(&format!(
            "START_REPLICATION SLOT {slot} LOGICAL {from} (proto_version '1', publication_names {publication}{binary})"
        ))?;
        let (writer, done) = (connection.writer().clone(), Stop::default());
        *receipts.writer.lock() = Some(writer.clone());
        // The reader can be held up by the destination for any time, and Postgres ends a silent connection. The reply
        // says how far it has come when nothing that it decodes is for us.
        let heartbeat = std::thread::spawn({
            let (receipts, done) = (receipts.clone(), done.clone());
            move || {
                while !done.wait(STATUS_EVERY) {
                    receipts.send(&writer, true);
                }
            }
        });
        Ok(Self { connection, receipts: receipts.clone(), done, heartbeat: Some(heartbeat) })
    }
}

impl Drop for Link {
    /// Waits for the server to take the last status and let go of the slot.
    fn drop(&mut self) {
        self.done.request();
        self.heartbeat.take().map(JoinHandle::join);
        self.receipts.writer.lock().take().inspect(|writer| self.receipts.send(writer, false));
        let connection = &mut self.connection;
        (connection.halt, connection.deadline) = (Halt::new(&Stop::default()), Some(Instant::now() + GOODBYE));
        if connection.writer().send(Some(b'X'), &[]).is_ok() {
            while connection.message().is_ok() {}
        }
    }
}
