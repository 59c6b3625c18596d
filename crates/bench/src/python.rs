//! A peer's Python environment, which is made once.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::measure::output_of;

/// Gives the interpreter. `requirement` is a package's name, with any extras.
pub fn install(root: &Path, requirement: &str, version: &str) -> Result<PathBuf> {
    install_with(root, requirement, version, "")
}

/// With a second requirement, in an environment of its own.
pub fn install_with(root: &Path, requirement: &str, version: &str, second: &str) -> Result<PathBuf> {
    let name = requirement.split('[').next().unwrap_or(requirement);
    let venv = root.join(format!("{name}-{version}{}", second.split('=').next().unwrap_or_default()));
    let (python, finished) = (venv.join("bin/python"), venv.join("installed"));
    if !finished.exists() {
        eprintln!("installing {name} {version}");
        let mut pip = Command::new("uv");
        pip.args(["pip", "install", "--compile-bytecode", &format!("{requirement}=={version}.*")]);
        pip.args(Some(second).filter(|second| !second.is_empty())).arg("--python");
        output_of(Command::new("uv").args(["venv", "--clear"]).arg(&venv))
            .and_then(|_| output_of(pip.arg(&python)))
            .with_context(|| format!("cannot install {name}; it takes uv (`pip install uv`) and a way to PyPI"))?;
        fs_err::write(finished, "")?;
    }
    Ok(python)
}
