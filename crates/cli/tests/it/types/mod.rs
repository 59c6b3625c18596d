//! No value is lost or altered on its way into a column.

mod generators;
mod round_trip;
mod values;
mod widening;
