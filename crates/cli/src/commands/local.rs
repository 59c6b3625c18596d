//! `chferry local`.

use std::path::Path;
use std::time::Duration;

use clap::{Args, value_parser};

use chferry_core::{Error, Result};
use chferry_embedded::{Engine, Options};

use super::Call;
use crate::destination::{engine_address, engine_error, engine_options, start_engine};
use crate::exit::Exit;
use crate::paste::quote;
use crate::terminal::table::table;
use crate::terminal::{print, text};

pub const AFTER_HELP: &str = "\
It listens on 127.0.0.1 only. Other chferry commands on the same data folder share it.

Examples:
  chferry local
  chferry local --http-port 8123 --tcp-port 9000";

const WATCH_EVERY: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Local {
    /// The HTTP port [default: that of the last run if it is free, else any]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    http_port: Option<u16>,
    /// The native protocol's port [default: as for HTTP]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    tcp_port: Option<u16>,
}

impl Local {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Exit> {
        if call.global.to.is_some() && !call.global.to_is_in_environment() {
            return Err(Error::usage("`chferry local` runs the embedded ClickHouse").with_hint("leave out --to"));
        }
        if self.http_port.is_some() && self.http_port == self.tcp_port {
            return Err(Error::usage("--http-port and --tcp-port are the same").with_hint("give each its own port"));
        }
        let options = Options { http_port: self.http_port, tcp_port: self.tcp_port, ..engine_options(&call.data_dir)? };
        let engine = start_engine(&options, call.terminal, &call.context)?;
        call.signals.leave_to_work();
        if !engine.is_confined() {
            call.terminal.warn("this system has no Landlock, so SQL can read and write whatever your account can");
        }
        print(&text::lines(&how_to_connect(&engine, &call.data_dir)))?;
        call.terminal.note("\nCtrl-C stops it.");
        while !call.context.stop.wait(WATCH_EVERY) {
            engine.revive().map_err(engine_error)?;
        }
        Ok(Exit::Done)
    }
}

fn how_to_connect(engine: &Engine, data_dir: &Path) -> String {
    let address = engine_address(engine);
    let password_file = data_dir.join("clickhouse/password").display().to_string();
    let (host, user, tcp_port) = (&address.host, &address.user, engine.tcp_port());
    let facts = [
        ["HTTP".into(), address.to_string()],
        ["native".into(), format!("{host}:{tcp_port}")],
        ["user".into(), user.clone()],
        ["password".into(), format!("in {password_file}")],
    ];
    let password = format!("\"$(cat {})\"", quote(&password_file));
    format!(
        "The embedded ClickHouse is running.\n\n{}\nConnect with:\n  \
         clickhouse client --host {host} --port {tcp_port} --user {user} --password {password}\n  \
         curl -sS --user {user}:{password} {address} --data 'SHOW TABLES'\n",
        table(facts, 2)
    )
}
