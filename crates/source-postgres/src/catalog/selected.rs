//! A stream's table, less the columns that are excluded under any name that they have had.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use chferry_core::source::StreamPlan;
use chferry_core::{Result, Role};
use chferry_database::{columns, engine};

use super::{Column, Table};

pub(crate) struct Selected {
    /// Its index in the plan.
    pub stream: usize,
    pub table: Table,
    excluded: BTreeSet<String>,
    /// For a snapshot that leaves some rows to the log, the condition that the others meet in a table called `t`.
    pub only_rows: Option<String>,
}

impl engine::Table for Selected {
    fn stream(&self) -> usize {
        self.stream
    }
}

/// A column that was excluded as `field`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Exclusion {
    stream: String,
    field: String,
    table: u32,
    number: i16,
    names: BTreeSet<String>,
}

impl Selected {
    /// Brings `exclusions` up to date, and gives the stream's shape the columns that it lacks.
    pub fn new(stream: usize, plan: &StreamPlan, table: Table, exclusions: &mut Vec<Exclusion>) -> Result<Self> {
        let (label, mut excluded) = (plan.stream.label(), columns::excluded(&plan.shape));
        exclusions.retain(|known| known.stream != label || excluded.contains(&known.field));
        for column in &table.columns {
            let (name, place) = (&column.name, (table.oid, column.number));
            // A table that is restored from a dump keeps its names, but not its numbers.
            let is_same = |known: &&mut Exclusion| {
                known.stream == label && ((known.table, known.number) == place || known.names.contains(name))
            };
            let mut known = exclusions.iter_mut().filter(is_same).peekable();
            if known.peek().is_none() && excluded.contains(name) {
                let (stream, field, names) = (label.clone(), name.clone(), BTreeSet::from([name.clone()]));
                exclusions.push(Exclusion { stream, field, table: place.0, number: place.1, names });
                continue;
            }
            for known in known {
                if known.table != table.oid || table.columns.iter().all(|other| other.number != known.number) {
                    (known.table, known.number) = place;
                }
                known.names.insert(name.clone());
            }
        }
        excluded.extend(exclusions.iter().filter(|known| known.stream == label).flat_map(|known| known.names.clone()));
        let selected = Self { stream, table, excluded, only_rows: None };
        let fields = plan.shape.fields();
        let renamed = fields.iter().filter(|field| field.role != Role::Excluded && !selected.wants(&field.name));
        renamed.for_each(|field| plan.shape.exclude(&field.name));
        columns::declare(&plan.shape, selected.columns().map(|column| (&column.name, column.data_type)))?;
        Ok(selected)
    }

    pub fn wants(&self, name: &str) -> bool {
        !self.excluded.contains(name)
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.table.columns.iter().filter(|column| self.wants(&column.name))
    }
}
