//! Postgres as a source, on a real server.

mod changes;
mod connecting;
mod cursors;
mod definitions;
mod exclusions;
mod large;
mod layouts;
mod pair;
mod random;
mod refusals;
mod served;
mod slots;
mod snapshots;
mod tables;
mod types;
mod values;

pub use pair::Database;
