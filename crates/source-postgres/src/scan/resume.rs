//! Going on with an interrupted read, under a later snapshot.

use serde::{Deserialize, Serialize};

use chferry_database::engine::{Drift, Position};

use super::Order;
use crate::catalog::Selected;
use crate::client::{Connection, list};
use crate::database::{Postgres, Session};
use crate::fault::{Fault, Outcome};

/// The transactions that a slot's snapshot has: all below `min`, and those below `max` that are not `open`. Unlike a
/// query's, it lists subtransactions too.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Visible {
    min: u64,
    max: u64,
    open: Vec<u64>,
}

impl Visible {
    pub fn read(holder: &mut Connection) -> Outcome<Self> {
        holder.select_one(
            "SELECT txid_snapshot_xmin(s) AS min, txid_snapshot_xmax(s) AS max, ARRAY(SELECT txid_snapshot_xip(s)) AS open \
             FROM txid_current_snapshot() s",
        )
    }

    fn condition(&self) -> String {
        let (Self { min, max, open }, writer) = (self, "t.xmin::text::int8");
        format!("{writer} < {min} OR {writer} < {max} AND {writer} <> ALL ('{{{}}}'::int8[])", list(open))
    }
}

/// Has the tables give only the rows that their first snapshots had. The log gives each of the others.
pub(crate) fn leave_later_rows(
    session: &Session<'_>,
    connection: &mut Connection,
    all: &mut [&mut Selected],
) -> Outcome<()> {
    // A row keeps 32 bits of its transaction's number, so once those have wrapped, an old row can pass for a new one.
    let has_wrapped = connection.is_true("SELECT txid_snapshot_xmax(txid_current_snapshot()) >> 32 > 0")?;
    let books = session.books.lock();
    for selected in all {
        let visible = books.position(selected.stream).and_then(|saved| saved.scan.as_ref()?.order.visible.as_ref());
        let visible = visible.filter(|_| selected.table.is_readable && !has_wrapped).ok_or(Fault::Altered)?;
        selected.only_rows = Some(visible.condition());
    }
    Ok(())
}

pub(crate) fn drift(selected: &Selected, saved: &Position<Postgres>) -> Drift {
    let (table, layout) = (&selected.table, &saved.layout);
    let values = layout.why_values_differ(selected);
    let Some(scan) = &saved.scan else { return Drift { values, ..Drift::default() } };
    let (goes_by_pages, is_rewritten) = (scan.order.order == Order::Pages, layout.have_rows_moved(table));
    // An update can move a row between the pages that were read and those that were not. A cursor or the log finds it.
    let may_have_moved = saved.cursor.is_none() && saved.log.is_none() && scan.order.updates != table.size().updates;
    let order = match () {
        () if layout.oid != table.oid => Some("it was created anew halfway through a read"),
        () if goes_by_pages && is_rewritten => Some("it was rewritten halfway through a read"),
        () if goes_by_pages && may_have_moved => {
            Some("its read was interrupted, and updates have moved rows meanwhile")
        }
        () => None,
    };
    Drift { order, values, is_rewritten }
}
