//! What a source with a log knows about each row beyond its values.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    pub operation: Operation,
    /// When it happened at the source, in milliseconds since 1970.
    pub time_ms: i64,
    /// The source's own order: of two changes to a key, the higher position wins, and then the higher order. A
    /// snapshot's rows have a position below every change that the snapshot may lack.
    pub position: u128,
    /// The place in the transaction. `None` leaves it to the order of arrival.
    pub order: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Operation {
    /// A row of a snapshot.
    Read = b'r',
    Create = b'c',
    Update = b'u',
    Delete = b'd',
    Truncate = b't',
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Changes {
    /// The source has no log: a cursor, or the order of arrival, decides.
    #[default]
    Unknown,
    /// For a snapshot. The source sets it on the settled batch.
    All(Change),
    PerRow(Vec<Change>),
}

/// A cell that the source's log left out because it did not change. The pipeline fills it from the row before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unchanged {
    pub row: usize,
    pub field: usize,
    /// The key changed, so the row before is that of the old key, whose delete is the batch's previous row.
    pub key_moved: bool,
}

impl Changes {
    pub fn of_row(&self, row: usize) -> Option<Change> {
        match self {
            Self::Unknown => None,
            Self::All(change) => Some(*change),
            Self::PerRow(changes) => Some(changes[row]),
        }
    }
}
