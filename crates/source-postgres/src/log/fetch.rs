//! The long values that updates left out, fetched from the table itself for a whole window at once.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use chferry_database::engine::Join;

use super::pgoutput::Tuples;
use super::relation::Relation;
use super::window::Window;
use crate::catalog::{Column, Table};
use crate::client::{Connection, Reader, list, literal, name};
use crate::fault::{Fault, Outcome};
use crate::values::{Cell, Kind};

/// A commit is in the log a moment before queries see it, or longer while it waits for a synchronous standby.
const VISIBLE_WITHIN: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Fetched<'a> {
    /// For each cell of the relation, its column if it was fetched.
    columns: Vec<Option<&'a Column>>,
    /// By the change's index in the window. A row that is gone by now has no entry.
    rows: HashMap<usize, Vec<u8>>,
    pub keys: usize,
}

impl<'a> Fetched<'a> {
    pub fn read(
        connection: &mut Connection,
        table: &'a Table,
        relation: &Relation,
        join: &Join,
        window: &Window,
    ) -> Outcome<Self> {
        let key: Option<Vec<_>> =
            relation.key.iter().map(|cell| Some((*cell, table.column(&relation.sent[*cell].name)?))).collect();
        let key = key.ok_or(Fault::Altered)?;
        let is_key_retyped = key.iter().any(|(cell, column)| relation.kinds[*cell] != Some(column.kind));
        let mut fetched = Self { columns: vec![None; relation.sent.len()], ..Self::default() };
        let (mut wanted, mut transactions, mut rows) = (Vec::new(), BTreeSet::new(), Tuples::default());
        for (index, (entry, tuples)) in window.entries().enumerate().filter(|(_, (entry, _))| entry.is_fetched) {
            // Such a key may not convert to its new type, and the snapshot has replaced its row.
            if is_key_retyped && join.is_in_snapshot(entry.transaction.commit.into()) {
                continue;
            }
            rows.read(tuples, relation.sent.len())?;
            for (cell, sent) in relation.sent.iter().enumerate().filter(|(cell, _)| rows.new[*cell] == Cell::Unchanged)
            {
                fetched.columns[cell] = relation.kinds[cell].and(table.column(&sent.name));
            }
            let constant = |(cell, column): &(usize, &Column)| {
                let text = rows.new[*cell].text(relation.kinds[*cell].unwrap_or(Kind::OTHER))?;
                Ok(format!("{}::{}", text.map_or("NULL".into(), |text| literal(&text)), column.type_sql))
            };
            wanted.push(format!("({index}, {})", list(key.iter().map(constant).collect::<Outcome<Vec<_>>>()?)));
            transactions.insert(format!("'{}'", entry.transaction.id));
        }
        fetched.keys = wanted.len();
        if wanted.is_empty() {
            return Ok(fetched);
        }
        wait_until_visible(connection, &list(transactions))?;
        let cells = fetched.columns.iter().flatten().map(|column| column.select_sql("t"));
        let matches =
            key.iter().zip(2..).map(|((_, column), place)| format!("t.{} = w.column{place}", name(&column.name)));
        let select = format!(
            "SELECT {} FROM (VALUES {}) w JOIN {} t ON {}",
            list(["w.column1".to_owned()].into_iter().chain(cells)),
            list(wanted),
            table.only_sql(),
            matches.collect::<Vec<_>>().join(" AND ")
        );
        let copied = connection.copy(&select, "", 1 << 20, |found, _| {
            for mut row in found {
                let index = Reader(row.value()?.unwrap_or_default()).u32()?;
                fetched.rows.insert(index as usize, row.0.to_vec());
            }
            Ok(())
        });
        copied.map_err(Fault::or_altered).map(|()| fetched)
    }

    pub fn bytes(&self) -> usize {
        self.rows.values().map(Vec::len).sum()
    }

    pub fn columns(&self) -> impl Iterator<Item = Option<(&str, Kind)>> {
        self.columns.iter().map(|column| column.map(|column| (column.name.as_str(), column.kind)))
    }

    pub fn cell(&self, change: usize, cell: usize) -> Option<Cell<'_>> {
        let mut row = Reader(self.rows.get(&change)?);
        let value = self.columns[..=cell].iter().flatten().map(|_| row.value().ok()).fold(None, |_, value| value)?;
        Some(self.columns[cell]?.cell(value))
    }
}

/// The wait is bounded, since we may be that standby ourselves.
fn wait_until_visible(connection: &mut Connection, transactions: &str) -> Outcome<()> {
    let is_open = format!(
        "SELECT EXISTS (SELECT FROM pg_locks WHERE mode = 'ExclusiveLock' AND transactionid::text IN ({transactions}))"
    );
    let started = Instant::now();
    while connection.is_true(&is_open)? && started.elapsed() < VISIBLE_WITHIN {
        connection.halt.sleep(Duration::from_millis(2))?;
    }
    Ok(())
}
