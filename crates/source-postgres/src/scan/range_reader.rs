//! One range of one table, from COPY into batches.

use chferry_core::source::Extent;
use chferry_database::Bound;
use chferry_database::engine::{Sink, Task};

use super::Order;
use crate::catalog::Column;
use crate::client::{BEGIN_SNAPSHOT, Connection, CopyRows, Reader, list, literal, name};
use crate::cursor;
use crate::database::Postgres;
use crate::fault::{Fault, Outcome};
use crate::values::RowWriter;

/// A table that is truncated or rewritten after a snapshot was taken looks empty in it. The catalog is seen as of the
/// snapshot, and the function as of now.
const NOTHING_IS_REWRITTEN: &str = "NOT EXISTS (SELECT FROM pg_locks JOIN pg_class ON oid = relation \
    WHERE pid = pg_backend_pid() AND relkind IN ('r', 'm') AND relfilenode NOT IN (0, pg_relation_filenode(oid)))";

/// The plans that give rows in order without sorting them, each in one process.
const BY_INDEX: &str = "SET LOCAL enable_sort = off; SET LOCAL max_parallel_workers_per_gather = 0;";
const BY_PAGES: &str = "SET LOCAL enable_indexscan = off; SET LOCAL enable_bitmapscan = off; \
    SET LOCAL max_parallel_workers_per_gather = 0;";

/// Postgres takes a kilobyte for each cell that it sends, and frees them after each row. With many cells, glibc then
/// hands that memory back and faults it in again, which doubles the cost, unless it has once freed a larger piece.
const KEEP_HEAP: &str = "SELECT octet_length(repeat(repeat(' ', 1024), 4096));";
const MANY_COLUMNS: usize = 50;

/// Each range has a transaction of its own, so that no lock is held for longer than it takes.
pub(super) fn read(
    connection: &mut Connection,
    snapshot: &str,
    task: &Task<'_, Postgres>,
    sink: &Sink<'_, '_, Postgres>,
) -> Outcome<()> {
    let (selected, label) = (task.table, task.table.table.label());
    let (plan, columns) = (&sink.session.plan.streams[selected.stream], Vec::from_iter(selected.columns()));
    let (opening, select) = statements(task, plan.extent, &columns, snapshot);
    if !connection.is_true(&opening).map_err(Fault::or_altered)? {
        return Err(Fault::Altered);
    }
    let mut writer = RowWriter::new(&plan.shape);
    let copied = connection.copy(&select, "COMMIT", sink.chunk_bytes, |rows, is_last| {
        loop {
            let last_row = write_rows(&mut writer, &columns, rows.clone(), &label)?;
            let reached = match last_row {
                _ if is_last => None,
                Some(row) => Some(bound_of(row, &columns, &task.order.order)?),
                // Only the trailer has come, ahead of the message that ends the copy.
                None => return Ok(()),
            };
            if sink.offer(&mut writer.rows, reached)? {
                return Ok(());
            }
        }
    });
    // What a view's functions cannot find is their own fault, and does not pass.
    if selected.table.is_table() { copied.map_err(Fault::or_altered) } else { copied }
}

/// What opens the transaction and says whether the table is still as the snapshot has it; and what selects the rows.
fn statements(task: &Task<'_, Postgres>, extent: Extent, columns: &[&Column], snapshot: &str) -> (String, String) {
    let (order, range, table) = (&task.order.order, task.range, &task.table.table);
    let mut cells: Vec<_> = columns.iter().map(|column| column.select_sql("t")).collect();
    let cursor = task.cursor.filter(|cursor| extent == Extent::New || cursor.has_begun);
    let filter = cursor.map(|cursor| cursor::filter(cursor, task.table));
    let mut conditions = Vec::from_iter(filter.iter().chain(&task.table.only_rows).map(|sql| format!("({sql})")));
    let (mut from, mut named) = (table.only_sql(), (table.sql(), table.oid));
    let (key, planning) = match order {
        Order::Key(key) => (list(key.iter().map(|column| format!("t.{}", name(column)))), BY_INDEX),
        Order::Pages => {
            match table.leaves.iter().find(|leaf| leaf.oid == range.part && leaf.is_readable) {
                Some(leaf) => (from, named) = (format!("ONLY {}", leaf.sql), (leaf.sql.clone(), leaf.oid)),
                None => conditions.push(format!("t.tableoid = {}", range.part)),
            }
            cells.push("t.ctid".into());
            ("t.ctid".into(), BY_PAGES)
        }
        Order::Whole => (String::new(), ""),
    };
    for (operator, bound) in [(">", &range.after), ("<=", &range.through)] {
        conditions.extend(
            bound.iter().map(|bound| format!("({key}) {operator} ({})", list(bound.iter().map(|text| literal(text))))),
        );
    }
    let mut select = format!("SELECT {} FROM {from} t", list(cells));
    if !conditions.is_empty() {
        select += &format!(" WHERE {}", conditions.join(" AND "));
    }
    if matches!(order, Order::Key(_)) || (*order == Order::Pages && task.is_selective) {
        select += &format!(" ORDER BY {key}");
    }
    let planning = if task.is_selective { "" } else { planning };
    let keep_heap = if columns.len() >= MANY_COLUMNS { KEEP_HEAP } else { "" };
    let opening = format!(
        "{BEGIN_SNAPSHOT}; SET TRANSACTION SNAPSHOT {}; {planning} {keep_heap} SELECT FROM {from} LIMIT 0; \
         SELECT {}::regclass::oid = {} AND {NOTHING_IS_REWRITTEN}",
        literal(snapshot),
        literal(&named.0),
        named.1
    );
    (opening, select)
}

/// Gives the last row.
fn write_rows<'a>(
    writer: &mut RowWriter,
    columns: &[&Column],
    rows: CopyRows<'a>,
    label: &str,
) -> Outcome<Option<Reader<'a>>> {
    writer.rows.begin();
    let binding = writer.bind(columns.iter().map(|column| Some((column.name.as_str(), column.kind))));
    let mut last_row = None;
    for row in rows {
        let mut cells = row;
        for (index, column) in columns.iter().enumerate() {
            writer.push(&binding, index, column.cell(cells.value()?))?;
        }
        let cells_again = || columns.iter().scan(row, |cells, column| Some(column.cell(cells.value().ok()?)));
        writer.end_row(&binding, || label.to_owned(), cells_again);
        last_row = Some(row);
    }
    Ok(last_row)
}

fn bound_of(mut row: Reader<'_>, columns: &[&Column], order: &Order) -> Outcome<Bound> {
    let cells = columns.iter().map(|column| Ok((column, row.value()?))).collect::<Outcome<Vec<_>>>()?;
    match order {
        Order::Key(key) => {
            let text = |name: &String| {
                let (column, value) = cells.iter().find(|(column, _)| column.name == *name).ok_or(Fault::Altered)?;
                column.cell(*value).text(column.kind)?.ok_or(Fault::Altered)
            };
            key.iter().map(text).collect()
        }
        Order::Pages => {
            let mut place = Reader(row.value()?.unwrap_or_default());
            Ok(vec![format!("({},{})", place.u32()?, place.u16()?)])
        }
        Order::Whole => Ok(Bound::new()),
    }
}
