//! Any Airbyte source connector as a [`Source`](chferry_core::source::Source), with no Airbyte platform.
//!
//! `locator` and `install` turn what the user typed into a program. `connector` runs its commands, each under a
//! `process` guard. `messages` turns what it prints into batches and knows nothing of processes. `reading` decides
//! which states are checkpoints and which streams are complete. The Airbyte destination shares the public modules.

pub mod catalog;
mod config;
mod connector;
mod files;
mod install;
mod journal;
mod locator;
pub mod messages;
mod options;
pub mod process;
mod reading;
mod secrets;
mod source;
mod spec;

pub use config::expand_strictly as expand_environment;
pub use options::AirbyteOptions;
pub use source::AirbyteSource;
