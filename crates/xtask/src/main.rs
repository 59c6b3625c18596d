//! `cargo xtask provider` builds the Terraform provider.

use std::env;
use std::error::Error;
use std::process::{Command, ExitCode};

const USAGE: &str = "usage: cargo xtask provider [--debug]";
const PROVIDER: &str = "terraform-provider-chferry";

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let profile = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["provider"] => "release",
        ["provider", "--debug"] => "dev",
        _ => return Err(USAGE.into()),
    };
    let mut cargo = Command::new(env::var_os("CARGO").ok_or(USAGE)?);
    // Some build scripts watch what Cargo tells a program about its package, and would run again on the next build.
    let is_about_us = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_about_us)) {
        cargo.env_remove(name);
    }
    // With the whole workspace's features, the dependencies that have been built already serve again.
    let status = cargo.args(["build", "--locked", "--workspace", "--bin", PROVIDER, "--profile", profile]).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
