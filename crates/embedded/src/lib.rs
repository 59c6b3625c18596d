//! A real ClickHouse in a child process: on loopback, behind a password, confined to its own folder.
//!
//! The program that uses this crate is also the engine: it calls [`run_child_if_asked`] first thing in `main`, and
//! [`Engine::attach`] runs it again with a hidden argument. Nothing here prints. `docs/embedded.md` is the manual.

mod child;
mod config;
mod confine;
mod doorman;
mod engine;
mod error;
mod fetch;
mod folder;
mod launch;
mod locks;
mod user_dirs;

use std::path::PathBuf;

pub use child::run_child_if_asked;
pub use engine::Engine;
pub use error::Error;
pub use fetch::{FetchPhase, FetchProgress};
pub use user_dirs::{cache_dir, default_data_dir};

/// Where the engine lives and how it is started.
#[derive(Debug, Clone)]
pub struct Options {
    /// The engine keeps everything under `<data_dir>/clickhouse`.
    pub data_dir: PathBuf,
    /// The binary to run as the engine. Its `main` must begin with [`run_child_if_asked`].
    pub program: PathBuf,
    /// `None` takes the port of the last run if it is free, else any.
    pub http_port: Option<u16>,
    /// As `http_port`, for the native protocol.
    pub tcp_port: Option<u16>,
    /// For tests: sections to merge into the users file, such as `<profiles>…</profiles><users>…</users>`.
    /// The profile and the quota `default` exist; give each user `<default_database>default</default_database>`.
    /// No effect on an engine that is already running.
    pub extra_users_xml: String,
    /// For tests: sections to add to the configuration, such as `<remote_servers>…</remote_servers>`.
    pub extra_config_xml: String,
    /// For tests: keep `system.query_log` and `system.part_log`. No effect on an engine that is already running.
    pub query_log: bool,
}

impl Options {
    pub fn new(data_dir: impl Into<PathBuf>, program: impl Into<PathBuf>) -> Self {
        Self {
            data_dir: data_dir.into(),
            program: program.into(),
            http_port: None,
            tcp_port: None,
            extra_users_xml: String::new(),
            extra_config_xml: String::new(),
            query_log: false,
        }
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
