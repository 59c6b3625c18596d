//! A table that another product made in our layout becomes ours where it stands: no row is moved.

use chferry_clickhouse::sql::{list, literal, name, split_list, tokens};
use chferry_clickhouse::{Clause, ColumnDefinition, TableDefinition, TableInfo};
use chferry_core::Field;

use super::select::SelectedTable;
use super::shaping::unbracket;
use crate::layouts::Taken;
use crate::table::{self, Arrangement, Mark, column_of_field};
use crate::{Mode, SyncSpec};

/// If `found` can be taken over, makes it what it will be, and gives the ALTER actions for that. Each does no harm twice,
/// and the last one makes the table ours.
pub(super) fn take_over(spec: &SyncSpec, sync: &str, selected: &SelectedTable, found: &mut TableInfo) -> Vec<String> {
    let (is_ours, shaping, table) = (table::is_ours(found), &selected.shaping, &mut found.definition);
    let design = shaping.design();
    let has = |column: &str, type_name: &str| table.column(column).is_some_and(|found| found.type_name == type_name);
    let has_layout =
        !design.columns.is_empty() && design.columns.iter().all(|(column, type_name, _)| has(column, type_name));
    if !has_layout || !table.is_merge_tree() || is_ours {
        return Vec::new();
    }
    let mode = match selected.mode {
        _ if table::is_replacing(table) => Mode::Dedup,
        // Nothing tells whether it was appended to, so a default mode must not replace it.
        Mode::Overwrite if spec.choices.mode.is_some() => Mode::Overwrite,
        _ => Mode::Append,
    };
    let Arrangement { objects, layout, .. } = shaping.arrangement;
    let mut mark =
        Mark::new(sync, 0, mode, shaping.key.clone(), Arrangement { objects, layout, ..Arrangement::default() });
    (mark.refresh, mark.note) = (shaping.order.as_ref().map(|_| 0), std::mem::take(&mut table.comment));
    table.comment = mark.comment();

    let mut actions = name_fields(table, selected);
    let system = design.empty_table(mode, false, shaping.has_own_order);
    for column in system.columns.into_iter().filter(|column| !design.has_column(&column.name)) {
        if table.column(&column.name).is_none() {
            actions.push(format!("ADD COLUMN IF NOT EXISTS {}", column.sql()));
            table.columns.push(column);
        }
    }
    let mut statements = Vec::from_iter(actions.chunks(200).map(|lot| lot.join(", ")));
    let before = table.settings.clone();
    table::make_durable(table);
    if table.settings != before {
        let settings = table.settings.iter().filter(|(setting, value)| before.get(*setting) != Some(value));
        statements
            .push(format!("MODIFY SETTING {}", list(settings.map(|(setting, value)| format!("{setting} = {value}")))));
    }
    if mode == Mode::Dedup {
        mark.key = key_of(table);
        table.comment = mark.comment();
    }
    statements.push(format!("MODIFY COMMENT {}", literal(&table.comment)));
    statements
}

/// The layout's rule tells which column each field got. A comment then says so, whatever fields come and go.
fn name_fields(table: &mut TableDefinition, selected: &SelectedTable) -> Vec<String> {
    let design = selected.shaping.design();
    let mut named = design.empty_table(Mode::Append, false, false);
    let mut actions = Vec::new();
    for field in Field::union(selected.streams.iter().flat_map(|stream| &stream.fields)) {
        let column = (design.names.column)(&field, &Taken { table: &named, by_field: &|_| false });
        if let Some(found) = table.columns.iter_mut().find(|found| found.name == column && column != field.name) {
            actions.push(format!("COMMENT COLUMN {} {}", name(&column), table::name_field(found, &field.name)));
        }
        named.columns.push(ColumnDefinition::new(column, ""));
    }
    actions
}

fn key_of(table: &TableDefinition) -> Vec<String> {
    let columns = column_of_field(table);
    let field_of = |item: &str| {
        let column = tokens(item).next().filter(|token| token.text == item).map(|token| token.unquoted());
        columns
            .iter()
            .find(|(_, other)| Some(&other.name) == column.as_ref())
            .map_or(item, |(field, _)| field)
            .to_owned()
    };
    let order_by = table.clauses.get(&Clause::OrderBy).map_or("", |text| unbracket(text));
    split_list(order_by).into_iter().map(field_of).collect()
}
