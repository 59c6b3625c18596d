//! The smallest command that uses the engine, for tests: `chferry-test-engine DATA_DIR`.
//!
//! It attaches, prints `PID HTTP_PORT TCP_PORT USER PASSWORD`, and leaves when its standard input ends.
//! Download progress and errors go to standard error.

#![allow(clippy::print_stdout, clippy::print_stderr)]

use std::process::ExitCode;
use std::{env, io};

use chferry_embedded::{Engine, FetchProgress, Options};

fn main() -> io::Result<ExitCode> {
    chferry_embedded::run_child_if_asked();
    let data_dir = env::args_os().nth(1).ok_or_else(|| io::Error::other("usage: chferry-test-engine DATA_DIR"))?;
    let show = |FetchProgress { phase, done, total }| eprintln!("{phase:?} {done} {total}");
    match Engine::attach(&Options::new(data_dir, env::current_exe()?), &show) {
        Ok(engine) => {
            let (http, tcp) = (engine.http_port(), engine.tcp_port());
            println!("{} {http} {tcp} {} {}", engine.pid(), engine.user(), engine.password());
            io::copy(&mut io::stdin(), &mut io::sink())?;
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => {
            eprintln!("error: {error}\nhint: {}", error.hint().unwrap_or_default());
            Ok(ExitCode::FAILURE)
        }
    }
}
