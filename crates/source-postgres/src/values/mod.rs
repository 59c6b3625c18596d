//! Postgres's values into columns. A value gives the same cell whether it arrives as binary or as text: binary goes
//! straight in where the column has the expected type, and otherwise becomes Postgres's text first.

mod array;
mod exact;
mod kind;
mod push;
mod render;
mod row;
#[cfg(test)]
mod tests;

pub(crate) use kind::{Base, Kind};
pub(crate) use row::{Binding, Cell, RowWriter};
