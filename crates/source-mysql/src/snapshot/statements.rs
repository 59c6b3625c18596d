//! The SELECT of one range.

use chferry_core::Error;
use chferry_database::Bound;
use chferry_database::engine::{Comparison, Filter, Task};
use chferry_database::text::list;

use crate::MySql;
use crate::catalog::{Column, Selected};
use crate::client::name;
use crate::fault::Outcome;

pub(super) fn select(task: &Task<'_, MySql>, key: &[&Column]) -> Outcome<String> {
    let mut conditions = Vec::new();
    if let Some(filter) = &task.filter() {
        conditions.push(condition(task.table, filter)?);
    }
    if let Some(after) = &task.range.after {
        conditions.push(beyond(key, after, ">", ">")?);
    }
    if let Some(through) = &task.range.through {
        conditions.push(beyond(key, through, "<", "<=")?);
    }
    let mut sql =
        format!("SELECT {} FROM {}", list(task.table.columns().map(Column::select_sql)), task.table.table.sql());
    if !conditions.is_empty() {
        sql += &format!(" WHERE ({})", conditions.join(") AND ("));
    }
    Ok(if key.is_empty() { sql } else { format!("{sql} ORDER BY {}", names(key)) })
}

pub(super) fn names(columns: &[&Column]) -> String {
    list(columns.iter().map(|column| name(&column.name)))
}

/// Compares a key column by column, since MySQL uses no index for a comparison of rows.
pub(super) fn beyond(key: &[&Column], bound: &Bound, strictly: &str, at_last: &str) -> Outcome<String> {
    key.iter().zip(bound).rev().try_fold(String::new(), |rest, (column, text)| {
        let (name, value) = (name(&column.name), column.constant(text)?);
        Ok(match rest.as_str() {
            "" => format!("{name} {at_last} {value}"),
            _ => format!("{name} {strictly} {value} OR {name} = {value} AND ({rest})"),
        })
    })
}

pub(super) fn cursor<'a>(selected: &'a Selected, filter: &Filter) -> Outcome<&'a Column> {
    let found = selected.columns().find(|column| column.name == filter.column && column.is_comparable());
    found.ok_or_else(|| {
        Error::usage(format!("{} has no column `{}` that can be its cursor", selected.table.label(), filter.column))
            .with_hint("name a number, a time or a short text that is not excluded with --cursor")
            .into()
    })
}

pub(super) fn condition(selected: &Selected, filter: &Filter) -> Outcome<String> {
    let (column, name) = (cursor(selected, filter)?, name(&filter.column));
    let mut sql = format!("{name} IS NOT NULL");
    for (comparison, text) in &filter.bounds {
        let operator = match comparison {
            Comparison::Above => ">",
            Comparison::AtLeast => ">=",
            Comparison::Equal => "=",
            Comparison::Below => "<",
        };
        sql += &format!(" AND {name} {operator} {}", column.constant(text)?);
    }
    // To `IS NULL`, a date of zeros is null too.
    Ok(if filter.takes_null { format!("{sql} OR {name} <=> NULL") } else { sql })
}
