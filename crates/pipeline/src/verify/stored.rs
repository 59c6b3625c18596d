//! The table's side: ClickHouse hashes what it has stored, so nothing that wrote the rows has a part in it.

use std::io::{self, Write};

use chferry_clickhouse::sql::{list, name};
use chferry_core::{Error, Explain, Result};

use super::ledger::{Entry, split};
use super::subject::Subject;
use super::tally::{Digest, Ranges};
use crate::Mode;
use crate::server::Server;
use crate::table::{OP, VERSION, is_not_deleted, last_truncate_sql};

/// A row of the table; where it has versions, a key's latest.
pub(super) struct Stored {
    /// A key that is deleted has that flag.
    pub entry: Entry,
    pub is_fresh: bool,
    /// Little-endian. Whatever outranks it is current.
    pub version: [u8; 32],
}

impl Subject {
    /// Each row or key that meets `condition`, with `__key`, `__row`, `__live` and the rest of [`Stored`], and with
    /// `values` as `__0`, `__1` and so on.
    pub fn rows_sql(&self, values: &[String], condition: &str) -> String {
        let (definition, table) = (self.definition(), self.name.sql());
        let version = if self.has_versions() { VERSION } else { "toUInt256(0)" };
        let live = if self.mode.has_versions() { is_not_deleted(definition) } else { "1".into() };
        let mut columns = vec![("__row".to_owned(), self.row_hash_sql()), ("__fresh".into(), self.fresh.clone())];
        columns.push(("__brought".into(), self.brought.clone()));
        columns.extend(values.iter().enumerate().map(|(index, value)| (format!("__{index}"), value.clone())));
        let (key, rows) = (self.key_hash_sql(), format!("{} AND {condition}", self.own_rows));
        if self.mode != Mode::History {
            let columns = list(columns.iter().map(|(alias, value)| format!("{value} AS {alias}")));
            let table = if self.mode == Mode::Dedup { format!("{table} FINAL") } else { table };
            return format!(
                "SELECT {key} AS __key, {columns}, {live} AS __live, {version} AS __top FROM {table} WHERE {rows}"
            );
        }
        let columns =
            list(columns.iter().map(|(alias, value)| format!("argMax(tuple({value}), {VERSION}).1 AS {alias}")));
        let groups =
            list(self.terms.iter().filter(|term| self.key.contains(&term.field)).map(|term| name(&term.column)));
        let truncate = last_truncate_sql(&self.name, definition);
        format!(
            "SELECT {key} AS __key, {columns}, argMax({live} AND {VERSION} >= {truncate}, {VERSION}) AS __live, \
             max(greatest({VERSION}, {truncate})) AS __top FROM {table} WHERE {OP} != 't' AND {rows} GROUP BY {groups}"
        )
    }

    pub fn digests(&self, server: &Server, ranges: &Ranges) -> Result<Vec<Digest>> {
        let sql = format!(
            "SELECT CAST(bitShiftRight(__key, {}) AS UInt64) AS __range, count(), CAST(sum(__row) AS UInt64) FROM ({}) WHERE __live GROUP BY __range",
            64 - ranges.bits,
            self.rows_sql(&[], "1")
        );
        let mut digests = vec![Digest::default(); ranges.chosen.len()];
        self.each_record::<24>(server, &sql, |record| {
            let [place, rows, sum] = std::array::from_fn(|index| u64::from_le_bytes(record.as_chunks().0[index]));
            digests.get_mut(place as usize).into_iter().for_each(|digest| *digest = Digest { rows, sum });
            Ok(())
        })?;
        Ok(digests)
    }

    /// Gives `take` the rows whose keys are in `ranges`, as they come.
    pub fn scan(&self, server: &Server, ranges: &Ranges, mut take: impl FnMut(Stored) -> Result<()>) -> Result<()> {
        let rows = self.rows_sql(&[], &ranges.sql("__key"));
        let sql = format!(
            "SELECT CAST((__key, __row, __live, __brought, __fresh, __top) AS Tuple(UInt64, UInt64, UInt8, UInt8, UInt8, UInt256)) FROM ({rows})"
        );
        self.each_record::<51>(server, &sql, |record| {
            let mut rest = &record[..];
            let [key, row] = [(); 2].map(|()| split(&mut rest).map_or(0, u64::from_le_bytes));
            let [is_live, was_brought, is_fresh] = split(&mut rest).unwrap_or_default().map(|flag: u8| flag != 0);
            let flags = if is_live { 0 } else { Entry::DELETED } | if was_brought { Entry::BROUGHT } else { 0 };
            take(Stored {
                entry: Entry { key, row, flags, rank: (0, 0) },
                is_fresh,
                version: split(&mut rest).unwrap_or_default(),
            })
        })
    }

    /// A scan that fails is not repeated, since its first records have been taken.
    fn each_record<const N: usize>(
        &self,
        server: &Server,
        sql: &str,
        take: impl FnMut(&[u8; N]) -> Result<()>,
    ) -> Result<()> {
        server.catch_up(&self.name)?;
        let mut records = Records { pending: Vec::new(), take, failure: None };
        let ended = server.client.scan(sql, &mut records);
        records.failure.map_or(Ok(()), Err)?;
        ended?.explain(|| format!("cannot read {}", self.name))
    }
}

struct Records<F, const N: usize> {
    pending: Vec<u8>,
    take: F,
    failure: Option<Error>,
}

impl<F: FnMut(&[u8; N]) -> Result<()>, const N: usize> Write for Records<F, N> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(bytes);
        let (whole, rest) = self.pending.as_chunks();
        self.failure = whole.iter().try_for_each(&mut self.take).err();
        self.pending.drain(..self.pending.len() - rest.len());
        if self.failure.is_some() { Err(io::ErrorKind::Other.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
