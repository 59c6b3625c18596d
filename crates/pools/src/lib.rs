//! Webhook pools, and the views and jobs that work on tables. Nothing here knows HTTP, or where resources are kept.
//!
//! A request's events are checked (`events`) against the pool's `Blueprint`, put on disk (`queue`), and from there
//! taken to ClickHouse by an ordinary sync, whose source is that queue (`delivery`).

mod blueprint;
mod delivery;
pub mod events;
pub mod jobs;
mod pool;
pub mod queue;
mod refusal;
mod tables;
pub mod views;

pub use blueprint::Blueprint;
pub use pool::OpenPool;
pub use refusal::Refusal;
pub use tables::parse_table;
