//! The sort key of a table whose options name none.

use chferry_clickhouse::Clause;
use chferry_clickhouse::sql::name;
use chferry_core::{Batch, Field, Scalar};

use crate::plan::TablePlan;
use crate::table::column_of_field;

/// Without a key, a table is sorted by a timestamp: best one that arrives in order, which spares the server a sort.
pub(crate) fn choose_sort_key(plan: &mut TablePlan, fields: &[Field], first: Option<&Batch>) {
    let definition = &mut plan.definition;
    if definition.clauses.contains_key(&Clause::OrderBy) {
        return;
    }
    if let Some(order_by) = plan.shaping.design().order_by(definition, plan.mode, &plan.shaping.key) {
        definition.clauses.insert(Clause::OrderBy, order_by);
        return;
    }
    let rank = |(index, field): &(usize, &Field)| {
        let column = first.and_then(|batch| batch.columns.get(*index)?.as_ref());
        let has_nulls = column.is_none_or(|column| column.nulls().contains(&1));
        let is_timestamp = matches!(field.data_type.scalar, Scalar::DateTime | Scalar::DateTime64 { .. });
        let positions = column.into_iter().flat_map(|column| {
            column.values().flatten().map(|value| super::cursor::position(column.data_type().scalar, value))
        });
        (plan.shaping.timestamp.as_ref() != Some(&field.name), has_nulls, !is_timestamp, !positions.is_sorted())
    };
    let columns = column_of_field(definition);
    let times = fields.iter().enumerate().filter(|(_, field)| {
        field.data_type.scalar.is_time() && !field.data_type.array && columns.contains_key(&field.name)
    });
    let order_by =
        times.min_by_key(rank).map_or_else(|| "tuple()".into(), |(_, field)| name(&columns[&field.name].name));
    definition.clauses.insert(Clause::OrderBy, order_by);
}
