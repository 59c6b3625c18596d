//! An event's `source`: its table, and its place in the source's own order.

use std::time::{SystemTime, UNIX_EPOCH};

use chferry_core::json::{Invalid, Scanner};
use chferry_core::value::Number;
use chferry_core::{Change, Operation};
use serde::{Deserialize, Serialize};

/// Snapshots' rows lie below this position. A snapshot's own place in the log would not do: a transaction that it
/// lacks may have written before that place.
const FIRST_CHANGE: u128 = 1 << 64;

/// Values as the event spells them, without quotes; empty where it has none.
#[derive(Default, PartialEq)]
pub struct Origin<'a> {
    pub table: Table<'a>,
    time: &'a [u8],
    processing_time: &'a [u8],
    snapshot: &'a [u8],
    lsn: &'a [u8],
    sequence: &'a [u8],
    file: &'a [u8],
    pos: &'a [u8],
    row: &'a [u8],
    commit_lsn: &'a [u8],
    change_lsn: &'a [u8],
    serial: &'a [u8],
    scn: &'a [u8],
    commit_scn: &'a [u8],
}

/// Database, schema and name.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Table<'a>([&'a [u8]; 3]);

/// Places compare as their changes do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    position: u128,
    /// `None` where changes can share a position, so that their arrival must decide. Never 0, which is kept for a
    /// delete just before.
    order: Option<u64>,
    time_ms: i64,
}

impl<'a> Origin<'a> {
    /// Passes the `source` object.
    pub fn read(&mut self, scanner: &mut Scanner<'a>) -> Result<(), Invalid> {
        let mut more = scanner.open_object()?;
        while more {
            let (name, _) = scanner.key()?;
            let value = if scanner.peek() == Some(b'"') { scanner.string()?.0 } else { scanner.value()? };
            self.note(name, value);
            more = scanner.more(b'}')?;
        }
        Ok(())
    }

    #[inline]
    pub fn note(&mut self, name: &[u8], value: &'a [u8]) {
        let slot = match name {
            _ if value == b"null" => return,
            b"db" => &mut self.table.0[0],
            b"schema" => &mut self.table.0[1],
            b"table" => &mut self.table.0[2],
            b"ts_ms" => &mut self.time,
            b"snapshot" => &mut self.snapshot,
            b"lsn" => &mut self.lsn,
            b"sequence" => &mut self.sequence,
            b"file" => &mut self.file,
            b"pos" => &mut self.pos,
            b"row" => &mut self.row,
            b"commit_lsn" => &mut self.commit_lsn,
            b"change_lsn" => &mut self.change_lsn,
            b"event_serial_no" => &mut self.serial,
            b"scn" => &mut self.scn,
            b"commit_scn" => &mut self.commit_scn,
            _ => return,
        };
        *slot = unquoted(value);
    }

    /// When Debezium saw the change. A repeat has a later one, so it orders nothing.
    pub fn note_processing_time(&mut self, value: &'a [u8]) {
        self.processing_time = unquoted(value);
    }

    /// Old connectors, and flattened rows without `__op`, mark a snapshot only here.
    pub fn is_snapshot(&self) -> bool {
        !matches!(self.snapshot, b"" | b"false")
    }

    pub fn place(&self, operation: Operation) -> Place {
        let time = integer(self.time);
        let since_1970 = time.unwrap_or(0).max(0).cast_unsigned();
        let (position, order) = if operation == Operation::Read {
            (since_1970.into(), time.and(Some(1)))
        } else {
            let in_log = self.in_postgres().or_else(|| self.in_mysql()).or_else(|| self.in_sql_server());
            in_log.or_else(|| self.in_oracle()).unwrap_or((change_position(since_1970, 0), None))
        };
        Place { position, order, time_ms: time.or_else(|| integer(self.processing_time)).unwrap_or_else(now_ms) }
    }

    /// `sequence` is the commit before, and the change's own LSN. Transactions interleave in the log, so only the
    /// first of these follows the order of commits.
    fn in_postgres(&self) -> Option<(u128, Option<u64>)> {
        let mut sequence = self.sequence.split(|byte| *byte == b',').map(last_number);
        let (commit, own) = (sequence.next().flatten(), sequence.next().flatten());
        let lsn = natural(self.lsn).or(own)?;
        Some((change_position(commit.unwrap_or(lsn), lsn), Some(1)))
    }

    fn in_mysql(&self) -> Option<(u128, Option<u64>)> {
        let (file, pos) = (last_number(self.file)?, natural(self.pos)?);
        let row = natural(self.row);
        Some(((u128::from(file + 1) << 96) | (u128::from(pos) << 32) | u128::from(row.unwrap_or(0)), row.and(Some(1))))
    }

    /// Two LSNs of 80 bits and a serial number take both the position and the order.
    fn in_sql_server(&self) -> Option<(u128, Option<u64>)> {
        let (commit, change) = (hex_lsn(self.commit_lsn)?, hex_lsn(self.change_lsn)?);
        let order = natural(self.serial).map(|serial| ((change as u64) << 16) + serial.min(0xfffe) + 1);
        let low_bits = if order.is_some() { change >> 48 << 8 } else { change >> 40 };
        Some(((1 << 127) | (commit << 40) | low_bits, order))
    }

    fn in_oracle(&self) -> Option<(u128, Option<u64>)> {
        let scn = natural(self.scn)?;
        Some((change_position(natural(self.commit_scn).unwrap_or(scn), scn), None))
    }
}

impl Table<'_> {
    pub fn is_known(&self) -> bool {
        !self.0[2].is_empty()
    }

    pub fn label(&self) -> String {
        let parts: Vec<_> = self.0.into_iter().filter(|part| !part.is_empty()).collect();
        String::from_utf8_lossy(&parts.join(&b'.')).into_owned()
    }

    /// Whether `name` is its label, or the last parts of that.
    pub fn is_called(&self, name: &str) -> bool {
        let mut rest = name.as_bytes();
        for part in self.0.into_iter().rev().filter(|part| !part.is_empty()) {
            match rest.strip_suffix(part) {
                Some([]) => return true,
                Some([before @ .., b'.']) => rest = before,
                _ => break,
            }
        }
        false
    }
}

impl Place {
    /// For a change that says nothing of its place: just after the `latest` so far.
    pub fn after(latest: Option<Self>) -> Self {
        match latest {
            Some(place @ Self { order: None, .. }) => place,
            Some(place) => Self { position: place.position + 1, order: Some(0), ..place },
            None => Self { position: FIRST_CHANGE, order: None, time_ms: now_ms() },
        }
    }

    /// For the delete of the key that an update moves away from.
    pub fn just_before(self) -> Self {
        Self { order: self.order.map(|order| order - 1), ..self }
    }

    pub fn shares_position_with(self, other: Self) -> bool {
        self.position == other.position
    }

    pub fn is_before(self, other: Self) -> bool {
        (self.position, self.order) < (other.position, other.order)
    }

    /// The place of a truncate that is given again, which must spare what has arrived at its position since.
    pub fn repeated(self) -> Self {
        Self { order: self.order.or(Some(0)), ..self }
    }

    pub fn change(self, operation: Operation) -> Change {
        Change { operation, time_ms: self.time_ms, position: self.position, order: self.order }
    }
}

fn change_position(major: u64, minor: u64) -> u128 {
    FIRST_CHANGE + ((u128::from(major) << 64) | u128::from(minor))
}

pub fn unquoted(value: &[u8]) -> &[u8] {
    if let [b'"', text @ .., b'"'] = value { text } else { value }
}

pub fn integer(text: &[u8]) -> Option<i64> {
    Number::parse(text)?.to_i64()
}

fn natural(text: &[u8]) -> Option<u64> {
    integer(text)?.try_into().ok()
}

/// The last run of digits, such as the 3 of `mysql-bin.000003`.
fn last_number(text: &[u8]) -> Option<u64> {
    let digits = text.rsplit(|byte| !byte.is_ascii_digit()).find(|digits| !digits.is_empty())?;
    let add = |number: i64, digit: &u8| number.checked_mul(10)?.checked_add((digit - b'0').into());
    digits.iter().try_fold(0, add).map(i64::cast_unsigned)
}

/// `00000027:00000758:0005`.
fn hex_lsn(text: &[u8]) -> Option<u128> {
    let mut digits = Some(text).filter(|text| text.len() == 22)?.iter().filter(|byte| **byte != b':');
    digits.try_fold(0, |lsn, digit| Some((lsn << 4) | u128::from(char::from(*digit).to_digit(16)?)))
}

fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}
