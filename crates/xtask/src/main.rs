//! `cargo xtask provider` builds the Terraform provider.
//!
//! One of its dependencies runs protoc in its own build script, which no build script of ours can come before. So this
//! runs Cargo again, with a protoc that is itself a crate.

use std::env;
use std::error::Error;
use std::process::{Command, ExitCode};

const USAGE: &str = "usage: cargo xtask provider [--debug | --lint]";

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let (verb, flags): (_, &[&str]) = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["provider"] => ("build", &["--release"]),
        ["provider", "--debug"] => ("build", &[]),
        ["provider", "--lint"] => ("clippy", &["--", "-D", "warnings"]),
        _ => return Err(USAGE.into()),
    };
    let mut cargo = Command::new(env::var_os("CARGO").ok_or(USAGE)?);
    // Some build scripts watch what Cargo tells a program about its package, and would run again on the next build.
    let is_about_us = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_about_us)) {
        cargo.env_remove(name);
    }
    let status = cargo
        .args([verb, "--locked", "--package", "terraform-provider-chferry", "--features", "plugin"])
        .args(flags)
        .env("PROTOC", protoc_bin_vendored::protoc_bin_path()?)
        .env("PROTOC_INCLUDE", protoc_bin_vendored::include_path()?)
        .status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
