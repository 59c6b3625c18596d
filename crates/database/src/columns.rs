//! A table's columns and its stream's shape.

use std::collections::BTreeSet;

use chferry_core::{DataType, Result, Role, Shape};

/// The names that the user has excluded.
pub fn excluded(shape: &Shape) -> BTreeSet<String> {
    shape.fields().into_iter().filter(|field| field.role == Role::Excluded).map(|field| field.name).collect()
}

/// Gives the shape the columns that have come since discovery.
pub fn declare<'a>(shape: &Shape, columns: impl Iterator<Item = (&'a String, DataType)>) -> Result<()> {
    let typed = shape.fields().into_iter().filter(|field| field.data_type.is_known()).map(|field| field.name);
    let typed = BTreeSet::from_iter(typed);
    let mut new = columns.filter(|(name, _)| !typed.contains(*name));
    new.try_for_each(|(name, data_type)| shape.declare(name, data_type).map(drop))
}
