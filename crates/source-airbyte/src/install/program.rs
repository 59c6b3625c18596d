//! An installed connector, and the command line for each of its commands.

use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use chferry_core::{Error, Result};
use serde_json::Value;

use super::python;
use crate::files;
use crate::process::{self, Guard, Process};

pub const COMPONENTS: &str = "components.py";
const CONTAINER_FOLDER: &str = "/airbyte/tmp";
/// `docker run` failed by itself, before the connector started.
const DOCKER_FAILED: i32 = 125;

#[derive(Debug)]
pub enum Program {
    Executable(PathBuf),
    /// A script in one of our Python environments.
    Package(PathBuf),
    Manifest {
        runner: PathBuf,
        path: PathBuf,
        /// Airbyte has released it, so it may name the CDK's own classes as it does in its image.
        is_listed: bool,
    },
    Image(String),
}

impl Program {
    /// Changes when the program does, as far as can be told without running it.
    pub fn fingerprint(&self) -> u128 {
        let file = match self {
            Self::Executable(path) | Self::Package(path) | Self::Manifest { path, .. } => path.metadata().ok(),
            Self::Image(_) => None,
        };
        let stamp = file.map(|file| (file.len(), file.modified().ok()));
        xxhash_rust::xxh3::xxh3_128(format!("{self:?} {stamp:?}").as_bytes())
    }

    /// Each of `inputs` becomes a private file, and a flag of that name with the file's path.
    pub fn start(&self, action: &str, inputs: &[(&str, &Value)], cache: &Path) -> Result<Process> {
        let is_image = matches!(self, Self::Image(_));
        let guard = if is_image { Guard::for_container(cache) } else { Guard::new(cache) }?;
        let folder = guard.folder().join("files");
        fs_err::create_dir(&folder)?;
        // An image runs as a user of its own. On the host, the guard's folder around this one keeps others out.
        let (folder_mode, file_mode, seen_at) =
            if is_image { (0o777, 0o666, Path::new(CONTAINER_FOLDER)) } else { (0o700, 0o600, folder.as_path()) };
        fs_err::set_permissions(&folder, Permissions::from_mode(folder_mode))?;
        let mut command = self.command(action, &guard, &folder);
        for (flag, content) in inputs {
            let name = format!("{flag}.json");
            files::write_new(&folder.join(&name), content.to_string().as_bytes(), file_mode)?;
            command.arg(format!("--{flag}")).arg(seen_at.join(name));
        }
        guard.spawn(&mut command).map_err(|error| self.cannot_start(&command, &error))
    }

    pub fn add_hint(&self, error: Error, status: ExitStatus) -> Error {
        let names_engine = || error.causes().iter().any(|cause| cause.to_lowercase().contains("docker daemon"));
        match self {
            Self::Image(image) if status.code() == Some(DOCKER_FAILED) || names_engine() => {
                error.with_hint(format!("check that `docker info` and `docker pull {image}` work for this user"))
            }
            _ => error,
        }
    }

    fn command(&self, action: &str, guard: &Guard, folder: &Path) -> Command {
        let mut command;
        match self {
            Self::Executable(path) => {
                command = process::command(path);
                command.arg(action);
            }
            Self::Package(script) => {
                command = python::command(script);
                command.arg(action);
            }
            Self::Manifest { runner, path, .. } if action == "spec" => {
                command = python::command(&runner.with_file_name("python"));
                command.args(["-I", "-c", include_str!("manifest_spec.py")]).arg(path);
            }
            Self::Manifest { runner, path, is_listed } => {
                command = python::command(runner);
                command.args([action, "--manifest-path"]).arg(path);
                let components = path.with_file_name(COMPONENTS);
                if *is_listed || components.is_file() {
                    command.env("AIRBYTE_ENABLE_UNSAFE_CODE", "true");
                }
                if components.is_file() {
                    command.arg("--components-path").arg(components);
                }
            }
            Self::Image(image) => {
                command = process::command("docker");
                command.args(["run", "--rm", "--name", guard.container().unwrap_or_default()]);
                // The host's network makes `localhost` mean the same in every form. Docker's own log would keep
                // every record, and every rotated token, on disk.
                command.args(["--network", "host", "--log-driver", "none", "--env", "DO_NOT_TRACK=1"]);
                command.args(["--volume", &format!("{}:{CONTAINER_FOLDER}", folder.display()), image, action]);
            }
        }
        command
    }

    fn cannot_start(&self, command: &Command, error: &io::Error) -> Error {
        let program = command.get_program().display();
        let failed = Error::new(format!("could not start {program}")).with_cause(error);
        match (self, error.kind()) {
            (Self::Image(image), ErrorKind::NotFound) => {
                Error::new(format!("the connector {image} needs Docker, and `docker` is not on the PATH")).with_hint(
                    "install it with `curl -fsSL https://get.docker.com | sh`, \
                     or on macOS with `brew install --cask docker`",
                )
            }
            (Self::Executable(_), ErrorKind::PermissionDenied) => failed.with_hint(format!("run `chmod +x {program}`")),
            (Self::Executable(_), _) => failed.with_hint("if it is a script, check its first line, such as #!/bin/sh"),
            _ => failed,
        }
    }
}
