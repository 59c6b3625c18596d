//! End to end: the real binary against a real ClickHouse.

#![allow(clippy::print_stdout, reason = "what a test prints is shown when it fails")]

mod airbyte;
mod bad_input;
mod changed_options;
mod cluster;
mod column_kinds;
mod commands;
mod conformance;
mod connection;
mod connectors;
mod databases;
mod debezium;
mod delivery;
mod docs;
mod elasticsearch;
mod embedded;
mod exclusions;
mod files;
mod follow;
mod foreign_tables;
mod grants;
mod keys;
mod layouts;
mod mongodb;
mod mysql;
mod names;
mod objects;
mod overwrite;
mod postgres;
mod rehearsal;
mod schema_change;
mod server;
mod shaping;
mod streams;
mod support;
mod tokens;
mod transports;
mod types;
mod verify;
mod wrong_calls;
