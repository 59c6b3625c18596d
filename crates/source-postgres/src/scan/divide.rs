//! In which order a table is read, and where it is cut into ranges.

use chferry_database::{Bound, Ranges, range_count};

use super::Order;
use crate::catalog::{Column, Form, Selected, Size, Table};
use crate::client::{Connection, list, literal, name};
use crate::fault::Outcome;
use crate::values::Base;

const SAMPLED_PAGES_PER_RANGE: u64 = 32;
/// Below this, a type is Postgres's own, and its operators are certain to order as its index does.
const FIRST_USER_OID: u32 = 10_000;

/// Plans a read by as many `workers`; with none, as one range.
pub(super) fn divide(connection: &mut Connection, selected: &Selected, workers: usize) -> Outcome<(Order, Ranges)> {
    let (table, size) = (&selected.table, selected.table.size());
    let count = range_count(size.bytes, workers);
    let has_pages = !table.leaves.is_empty() && table.leaves.iter().all(|leaf| leaf.form != Form::Foreign);
    let can_go_by_pages = has_pages && table.is_readable;
    let mut ranges = Ranges::default();
    let order = match ordered_key(selected).filter(|_| has_pages) {
        Some(key) if count == 1 || !can_go_by_pages || is_index_cheap(connection, table, key[0], size)? => {
            ranges.add(0, if count > 1 { sample_cuts(connection, table, &key, size, count)? } else { Vec::new() });
            Order::Key(key.iter().map(|column| column.name.clone()).collect())
        }
        _ if can_go_by_pages => {
            // Before version 14, every range of pages would scan the whole table.
            let step = if connection.version < 14 { u64::MAX } else { size.pages.div_ceil(count).max(1) };
            for leaf in &table.leaves {
                let cuts = (1..leaf.size.pages.div_ceil(step)).map(|index| index * step);
                ranges.add(leaf.oid, cuts.map(|page| vec![format!("({page},0)")]));
            }
            Order::Pages
        }
        _ => {
            ranges.add(0, []);
            Order::Whole
        }
    };
    Ok((order, ranges))
}

/// The key's columns, if their values may be kept in a position and written back into SQL.
fn ordered_key(selected: &Selected) -> Option<Vec<&Column>> {
    let is_fit = |column: &&Column| {
        selected.wants(&column.name)
            && column.type_oid < FIRST_USER_OID
            && column.kind.has_binary_form()
            && !column.kind.array
    };
    selected.table.key.as_ref()?.columns.iter().map(|name| selected.table.column(name).filter(is_fit)).collect()
}

/// Rows in key order spare ClickHouse a sort. That is worth an index scan unless it jumps about on a disk.
fn is_index_cheap(connection: &mut Connection, table: &Table, first: &Column, size: Size) -> Outcome<bool> {
    let is_usually_rising = matches!(first.kind.base, Base::Int4 | Base::Int8);
    connection.is_true(&format!(
        "SELECT {} * 2 < (SELECT setting::int8 FROM pg_settings WHERE name = 'effective_cache_size') OR coalesce((\
            SELECT min(abs(correlation)) > 0.9 FROM pg_stats WHERE (schemaname, tablename, attname) = ({}, {}, {})\
         ), {is_usually_rising})",
        size.pages,
        literal(&table.schema),
        literal(&table.name),
        literal(&first.name)
    ))
}

/// Keys that cut a sample of the table into equal parts, so that gaps between keys do not matter.
fn sample_cuts(
    connection: &mut Connection,
    table: &Table,
    key: &[&Column],
    size: Size,
    count: u64,
) -> Outcome<Vec<Bound>> {
    let percent = (100.0 * (count * SAMPLED_PAGES_PER_RANGE) as f64 / size.pages.max(1) as f64).min(100.0);
    let columns = list(key.iter().map(|column| name(&column.name)));
    let aliases = || (0..key.len()).map(|index| format!("k{index}"));
    let sql = format!(
        "SELECT {} FROM (\
            SELECT row_number() OVER (ORDER BY {columns}), count(*) OVER (), {columns} FROM {} TABLESAMPLE SYSTEM ({percent})\
         ) sample (place, total, {}) WHERE place % (total / {count} + 1) = 0 ORDER BY place",
        list(aliases().map(|alias| format!("concat({alias})"))),
        table.only_sql(),
        list(aliases())
    );
    let rows = connection.peek(&sql)?;
    Ok(rows.into_iter().map(|row| row.into_iter().flatten().collect()).collect())
}
