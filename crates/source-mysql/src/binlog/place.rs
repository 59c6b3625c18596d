//! A place in the binary log.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use chferry_database::engine::{self, Rank};

use super::gtid::Gtids;
use crate::catalog::TableName;
use crate::client::Connection;
use crate::fault::{Fault, Outcome};

/// Every transaction that begins before `offset` has been given, and so many `steps` of one that begins at it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    /// Counts the times that files were numbered anew for us, as on another server.
    pub(super) epoch: u32,
    /// The UUID of the server that has `file`.
    pub(super) server: String,
    /// Empty until the server has said where the transactions that `gtids` lacks are.
    pub(super) file: String,
    /// When the file was begun, which tells it from a later one of the same name.
    pub(super) created: Option<u32>,
    pub(super) offset: u64,
    pub(super) steps: u64,
    /// The transactions that have been given, if all have an identifier.
    pub(super) gtids: Option<Gtids>,
    /// The XA transactions whose rows have been given, and which may yet be rolled back.
    pub(super) prepared: BTreeMap<String, (Rank, BTreeSet<TableName>)>,
}

impl Place {
    /// Where the log ends now. The file may have a few commits that are still under way, which `gtids` lacks.
    pub(super) fn end_of_log(connection: &mut Connection, epoch: u32) -> Outcome<Self> {
        let row = connection.query("SELECT @@server_uuid, @@gtid_mode")?.pop().ok_or_else(Fault::malformed)?;
        let [Some(server), Some(mode)] = &row[..] else { return Err(Fault::malformed()) };
        let [file, offset, _, _, gtids] = status(connection)?;
        let (offset, gtids) =
            (offset.parse().map_err(|_| Fault::malformed())?, (mode == "ON").then(|| Gtids::parse(&gtids)));
        Ok(Self { epoch, server: server.clone(), file, offset, gtids, ..Self::default() })
    }

    /// The place with this rank, in the same log.
    pub(super) fn at(&self, Rank(rank): Rank) -> Self {
        let stem = self.file.rsplit_once('.').map_or("", |(stem, _)| stem);
        let file = format!("{stem}.{:06}", (rank >> 64) as u32);
        Self { epoch: self.epoch, server: self.server.clone(), file, offset: rank as u64, ..Self::default() }
    }
}

impl engine::Place for Place {
    #[inline]
    fn rank(&self) -> Rank {
        Rank(u128::from(self.epoch) << 96 | u128::from(file_number(&self.file)) << 64 | u128::from(self.offset))
    }
}

pub(super) fn file_number(file: &str) -> u32 {
    file.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0)
}

/// The file, the offset, the only databases that are logged, those that are not, and the transactions so far.
pub(super) fn status(connection: &mut Connection) -> Outcome<[String; 5]> {
    let sql = if connection.version >= [8, 2, 0] { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
    let mut cells = connection.query(sql)?.into_iter().flatten();
    Ok([(); 5].map(|()| cells.next().flatten().unwrap_or_default()))
}
