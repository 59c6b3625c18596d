//! One connection's share of a snapshot: from rows in binary into batches.

use std::sync::Arc;

use chferry_database::Bound;
use chferry_database::engine::{
    self, ContentMark, Cursor, Filter, KeyOrder, Parts, Probe, Scan, Session, Sink, Table, Task,
};

use super::statements;
use crate::MySql;
use crate::catalog::{Column, Selected, describe};
use crate::client::{Connection, Reader, name};
use crate::fault::{Fault, Outcome};
use crate::values::{Cell, Collations, Format, Row, RowWriter, key_hash, split_row};

/// Numbers that are spread further apart than this, on average, may lie in clumps.
const DENSE: i128 = 100;

pub struct TableReader {
    connection: Connection,
    collations: Arc<Collations>,
}

impl TableReader {
    /// The connection has begun its snapshot.
    pub(super) fn new(mut connection: Connection, collations: Arc<Collations>) -> Outcome<Self> {
        connection.execute("SAVEPOINT unlocked").map(|()| Self { connection, collations })
    }

    fn start(&mut self, sql: &str, columns: &[&Column]) -> Outcome<Vec<Cell>> {
        let sent = self.connection.select(sql).map_err(Fault::or_altered)?;
        let cell = |(sent, column): (_, &&Column)| {
            Ok(Cell { field: Some(column.name.clone()), format: Format::of_result(sent, &self.collations)? })
        };
        sent.iter().zip(columns).map(cell).collect()
    }

    /// A lock that was kept would hold up an ALTER TABLE, behind which the source's writes would wait.
    fn unlock(&mut self) -> Outcome<()> {
        self.connection.expect_bulk(false);
        self.connection.execute("ROLLBACK TO unlocked")
    }

    /// Some columns of the first row that `rest` finds, as text.
    fn first(&mut self, selected: &Selected, columns: &[&Column], rest: &str) -> Outcome<Option<Bound>> {
        let cells = chferry_database::text::list(columns.iter().map(|column| column.select_sql()));
        let cells = self.start(&format!("SELECT {cells} FROM {} {rest}", selected.table.sql()), columns)?;
        let mut found = None;
        while let Some(packet) = self.connection.row().map_err(Fault::or_altered)? {
            let mut row = Row::new();
            split_result(&cells, packet, &mut row)?;
            found = Some(bound_of(&cells, 0..cells.len(), &row)?);
        }
        self.unlock().map(|()| found)
    }

    /// Equal steps between the lowest and the highest number, unless those are far apart for so few rows.
    fn even_cuts(&mut self, selected: &Selected, key: &Column, count: u64, rows: u64) -> Outcome<Option<Vec<Bound>>> {
        let mut end = |order| {
            let found = self.first(selected, &[key], &format!("ORDER BY {} {order} LIMIT 1", name(&key.name)))?;
            Outcome::Ok(found.and_then(|bound| bound.concat().parse::<i128>().ok()))
        };
        let ends = end("ASC")?.zip(end("DESC")?).filter(|(low, high)| high - low < DENSE * i128::from(rows));
        let count = i128::from(count);
        Ok(ends
            .map(|(low, high)| (1..count).map(|step| vec![(low + (high - low) * step / count).to_string()]).collect()))
    }

    /// The keys that cut the table into about `count` ranges. `None` if it can only be read in one piece.
    fn cuts(&mut self, selected: &Selected, count: u64) -> Outcome<Option<Vec<Bound>>> {
        let Some(key) = selected.ordered_key() else { return Ok(None) };
        let rows = selected.table.estimated_rows.unwrap_or(0);
        if count > 1
            && let [only] = key[..]
            && only.is_integer()
            && let Some(cuts) = self.even_cuts(selected, only, count, rows)?
        {
            return Ok(Some(cuts));
        }
        // MySQL has no way to sample, so this walks the index.
        let mut cuts = Vec::new();
        for _ in 1..count {
            let after = cuts.last().map_or(Ok("TRUE".into()), |last| statements::beyond(&key, last, ">", ">"))?;
            let rest = format!("WHERE {after} ORDER BY {} LIMIT {}, 1", statements::names(&key), rows / count);
            let Some(cut) = self.first(selected, &key, &rest)? else { break };
            cuts.push(cut);
        }
        Ok(Some(cuts))
    }
}

impl Probe<MySql> for TableReader {
    fn highest(&mut self, selected: &Selected, filter: &Filter) -> Outcome<Option<String>> {
        let rest = format!(
            "WHERE {} ORDER BY {} DESC LIMIT 1",
            statements::condition(selected, filter)?,
            name(&filter.column)
        );
        Ok(self.first(selected, &[statements::cursor(selected, filter)?], &rest)?.map(|bound| bound.concat()))
    }

    fn count(&mut self, selected: &Selected, filter: &Filter) -> Outcome<u64> {
        let sql =
            format!("SELECT COUNT(*) FROM {} WHERE {}", selected.table.sql(), statements::condition(selected, filter)?);
        let count = self.connection.value(&sql).map_err(Fault::or_altered)?;
        self.unlock()?;
        count.and_then(|count| count.parse().ok()).ok_or_else(Fault::malformed)
    }

    fn columns(selected: &Selected) -> String {
        describe(selected.columns())
    }
}

impl engine::Reader<MySql> for TableReader {
    fn plan(&mut self, session: &Session<'_, MySql>, table: &Selected, is_selective: bool) -> Outcome<Scan<KeyOrder>> {
        Ok(Scan::by_key(table.fingerprint(), self.cuts(table, session.range_count(table.stream(), is_selective))?))
    }

    fn aim(
        &mut self,
        session: &Session<'_, MySql>,
        table: &Selected,
        cursor: &mut Cursor<ContentMark>,
    ) -> Outcome<Parts> {
        cursor.aim(session, self, table)
    }

    fn read(&mut self, task: &Task<'_, MySql>, sink: &mut Sink<'_, '_, MySql>) -> Outcome<()> {
        let (selected, label) = (task.table, task.table.table.label());
        let columns = Vec::from_iter(selected.columns());
        let place = |name: &String| columns.iter().position(|column| column.name == *name);
        let order = selected.ordered_key().unwrap_or_default();
        let order_cells = Vec::from_iter(order.iter().filter_map(|column| place(&column.name)));
        let stream = &sink.session.plan.streams[selected.stream()].stream;
        let key_cells = Vec::from_iter(stream.key.iter().filter_map(place));
        let cells = self.start(&statements::select(task, &order)?, &columns)?;
        self.connection.expect_bulk(true);
        let (mut chunk, mut ends, mut is_last) = (Vec::new(), Vec::new(), false);
        while !is_last {
            chunk.clear();
            ends.clear();
            // A null is one bit here, and takes its full width in a column.
            while !is_last && chunk.len() + ends.len() * cells.len() * 4 < sink.chunk_bytes {
                match self.connection.row().map_err(Fault::or_altered)? {
                    Some(packet) => {
                        chunk.extend_from_slice(packet);
                        ends.push(chunk.len());
                    }
                    None => is_last = true,
                }
            }
            sink.give(|rows, ties| {
                let (mut writer, mut row, mut start) = (RowWriter::new(&cells, rows), Row::new(), 0);
                for end in &ends {
                    let packet = &chunk[std::mem::replace(&mut start, *end)..*end];
                    split_result(&cells, packet, &mut row)?;
                    let is_left_to_log = !selected.left_to_log.is_empty()
                        && selected.left_to_log.contains(&key_hash(&cells, &key_cells, &row)?);
                    if !is_left_to_log && ties.admit(packet) {
                        writer.write(rows, &row, &label)?;
                    }
                }
                (!is_last).then(|| bound_of(&cells, order_cells.iter().copied(), &row)).transpose()
            })?;
        }
        self.unlock()
    }

    fn release(mut self, mysql: &MySql) {
        if self.connection.execute("COMMIT").is_ok() {
            mysql.connector.put_back(self.connection);
        }
    }
}

#[inline(always)]
fn split_result<'a>(cells: &[Cell], packet: &'a [u8], row: &mut Row<'a>) -> Outcome<()> {
    split_row(cells, 2, &mut Reader(packet.get(1..).unwrap_or_default()), row)
}

fn bound_of(cells: &[Cell], key: impl Iterator<Item = usize>, row: &Row<'_>) -> Outcome<Bound> {
    key.map(|index| cells[index].text(row[index].ok_or(Fault::Altered)?)).collect()
}
