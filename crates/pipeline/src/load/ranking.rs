//! A table that ranks by the stream's cursor, and deletes that come without one: such a delete is as late as any row
//! so far, or the row that it deletes would outrank it.

use chferry_clickhouse::sql::name;
use chferry_clickhouse::{TableDefinition, TableName};
use chferry_core::{Batch, Column, Result};

use crate::server::Server;
use crate::table::{can_be_version, column_of_field, version_column};

#[derive(Default)]
pub(super) struct TopVersion {
    /// Of the rows of this run.
    seen: Option<i64>,
    /// Of the rows that were in the table. It is asked for at the first need.
    stored: Option<i64>,
}

impl TopVersion {
    pub fn rank_deletes(
        &mut self,
        server: &Server,
        table: &TableName,
        definition: &TableDefinition,
        batches: &mut [Batch],
    ) -> Result<()> {
        let Some(version) = version_column(definition) else { return Ok(()) };
        let Some((field, _)) = column_of_field(definition).into_iter().find(|(_, column)| column.name == version)
        else {
            return Ok(());
        };
        for batch in batches {
            let Some(index) = batch.schema.position(&field) else { continue };
            let data_type = batch.schema.fields[index].data_type;
            let Some(width) = data_type.scalar.width().filter(|_| can_be_version(data_type)) else { continue };
            let given = batch.columns[index].iter().flat_map(Column::values).flatten().map(integer);
            let mut values = Vec::from_iter(given.chain(std::iter::repeat(0)).take(batch.rows));
            let (mut deletes, mut is_changed) = (batch.deleted.iter().peekable(), false);
            for (row, value) in values.iter_mut().enumerate() {
                if deletes.next_if_eq(&&row).is_some() && *value == 0 {
                    if self.stored.is_none() {
                        let top = format!("reinterpretAsInt{}(max({}))", width * 8, name(&version));
                        self.stored =
                            Some(server.select_value(&format!("SELECT {top} AS value FROM {}", table.sql()))?);
                    }
                    (*value, is_changed) = (self.seen.max(self.stored).unwrap_or(0), true);
                }
                self.seen = self.seen.max(Some(*value));
            }
            if is_changed {
                let values = values.iter().map(|value| value.to_le_bytes()[..width].to_vec());
                batch.columns[index] = Some(Column::collect(data_type, values));
            }
        }
        Ok(())
    }
}

fn integer(bytes: &[u8]) -> i64 {
    match *bytes {
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.try_into().map_or(0, i64::from_le_bytes),
    }
}
