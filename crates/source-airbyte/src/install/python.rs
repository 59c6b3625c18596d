//! One cached Python environment for each version of a package, made with `uv`.

use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use chferry_core::{Error, Report, Result};

use super::{CDK, Installer};
use crate::files;
use crate::journal::last_lines;
use crate::locator::{is_name, package_name};
use crate::process::{self, Guard};

/// In order of preference. Most connectors are released on the first.
const PYTHONS: [&str; 4] = ["3.11", "3.10", "3.12", "3.13"];
/// Releases 0.x of the CDK install on later ones, and then fail on import.
const PYTHON_FOR_OLD_CDK: &str = "3.10";
/// Written last, so an environment without it was cut short.
const READY: &str = ".ready";
const UV_LIMIT: Duration = Duration::from_hours(1);

pub struct Environment {
    folder: PathBuf,
    pub version: String,
}

/// A command of one of our environments, which the user's own Python settings must not reach into.
pub fn command(script: &Path) -> Command {
    let mut command = process::command(script);
    command.env_remove("PYTHONPATH").env_remove("PYTHONHOME").env("PYTHONUTF8", "1");
    command
}

/// `wanted` is empty for the newest release, or a constraint such as `==1.2.3`. With an exact version that is
/// already installed, neither `uv` nor the network is needed.
pub fn environment(installer: &Installer<'_>, package: &str, wanted: &str) -> Result<Environment> {
    let at = |version: &str| Environment {
        folder: installer.cache.join("python").join(format!("{package}-{version}")),
        version: version.to_owned(),
    };
    let exact = wanted.strip_prefix("==");
    if let Some(environment) = exact.map(at).filter(Environment::is_ready) {
        return Ok(environment);
    }
    installer.context.report(Report::Activity(&format!("looking up {package}")));
    let requirement = format!("{package}{wanted}");
    let mut first_problem = None;
    for python in PYTHONS {
        let attempt = resolve(installer, package, &requirement, python)?.and_then(|resolved| match resolved {
            Resolved { has_old_cdk: true, .. } if python != PYTHON_FOR_OLD_CDK => Err(None),
            // Where no release fits a Python, uv falls back on a development build.
            Resolved { version, .. } if exact.is_none() && !is_release(&version) => Err(None),
            Resolved { version, .. } => Ok(at(exact.unwrap_or(&version))),
        });
        let problem = match attempt {
            Ok(environment) => match environment.build(installer, package, python)? {
                Ok(()) => return Ok(environment),
                Err(problem) => problem,
            },
            Err(problem) => problem,
        };
        first_problem = first_problem.or(problem.map(|said| format!("on Python {python}: {said}")));
    }
    Err(Error::new(format!("could not install {requirement}"))
        .with_cause(first_problem.unwrap_or_else(|| "no release of it runs on Python 3.10 to 3.13".to_owned()))
        .with_hint("check the name, the version and the network; `uv python install 3.10 3.11` adds missing Pythons"))
}

/// The outer error ends the search. The inner one rules out one Python, perhaps with what `uv` said.
type Attempt<T> = Result<Result<T, Option<String>>>;

struct Resolved {
    version: String,
    has_old_cdk: bool,
}

fn resolve(installer: &Installer<'_>, package: &str, requirement: &str, python: &str) -> Attempt<Resolved> {
    let guard = Guard::new(installer.cache)?;
    fs_err::write(guard.folder().join("wanted.in"), requirement)?;
    let arguments = ["pip", "compile", "--quiet", "--no-header", "--no-annotate", "--python-version", python];
    // Any Python can resolve for another, so a mistyped name need not download them all.
    let frugal = (python != PYTHONS[0]).then_some("--no-python-downloads");
    let arguments: Vec<_> = arguments.into_iter().chain(frugal).chain(["wanted.in"]).map(OsStr::new).collect();
    Ok(uv(installer, guard, &arguments)?.and_then(|pins| {
        let version_of = |wanted: &str| {
            let mut pins = pins.lines().filter_map(|line| line.trim().split_once("=="));
            pins.find(|(name, _)| package_name(name) == wanted).map(|(_, version)| version)
        };
        let version = version_of(package).filter(|version| is_name(version)).ok_or(None)?.to_owned();
        Ok(Resolved { version, has_old_cdk: version_of(CDK).is_some_and(|version| version.starts_with("0.")) })
    }))
}

fn is_release(version: &str) -> bool {
    version.replace("post", "").chars().all(|character| character.is_ascii_digit() || character == '.')
}

/// Runs in the guard's empty folder, so that no project around the user's own has a say.
fn uv(installer: &Installer<'_>, guard: Guard, arguments: &[&OsStr]) -> Attempt<String> {
    let mut command = command(Path::new("uv"));
    command.args(arguments).current_dir(guard.folder()).env("NO_COLOR", "1");
    let process = guard.spawn(&mut command).map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::new("installing this connector needs `uv`, which is not on the PATH")
            .with_hint("install it with `pip install uv` or `curl -LsSf https://astral.sh/uv/install.sh | sh`"),
        _ => Error::new("could not start uv").with_cause(error),
    })?;
    let finished = process.finish(&installer.context.stop, UV_LIMIT)?;
    Ok(if finished.succeeded { Ok(finished.stdout) } else { Err(Some(last_lines(&finished.stderr))) })
}

impl Environment {
    pub fn script(&self, name: &str) -> PathBuf {
        self.folder.join("bin").join(name)
    }

    /// The command that `package` itself installs; of several, the one named as Airbyte names them.
    pub fn connector_script(&self, package: &str) -> Result<PathBuf> {
        let entry_points = self.entry_points(package).unwrap_or_default();
        let section = entry_points.split_once("[console_scripts]").map_or("", |(_, rest)| rest);
        let lines = section.lines().take_while(|line| !line.starts_with('['));
        let names = lines.filter_map(|line| line.split_once('=')).map(|(name, _)| name.trim());
        let name = names.min_by_key(|name| !name.starts_with("source")).ok_or_else(|| {
            Error::usage(format!("the package {package} installs no command, so it is not a connector"))
                .with_hint("Airbyte's packages are named like airbyte-source-faker")
        })?;
        Ok(self.script(name))
    }

    fn entry_points(&self, package: &str) -> Option<String> {
        let children = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
        let mut installed =
            children(self.folder.join("lib")).flat_map(|lib| children(lib.path().join("site-packages")));
        let metadata = installed.find(|entry| {
            let name = entry.file_name();
            let versioned = name.to_str().and_then(|name| name.strip_suffix(".dist-info")?.rsplit_once('-'));
            versioned.is_some_and(|(name, _)| package_name(name) == package)
        })?;
        std::fs::read_to_string(metadata.path().join("entry_points.txt")).ok()
    }

    /// The Python that it links to may have been removed since.
    fn is_ready(&self) -> bool {
        self.folder.join(READY).exists() && self.script("python").exists()
    }

    /// Built in place, since an environment's scripts hold its path.
    fn build(&self, installer: &Installer<'_>, package: &str, python: &str) -> Attempt<()> {
        installer.context.report(Report::Activity(&format!("installing {package} {}", self.version)));
        let _lock = self.lock(installer)?;
        if self.is_ready() {
            return Ok(Ok(()));
        }
        if self.folder.exists() {
            // The mark goes first, in case this is cut short too.
            let _ = std::fs::remove_file(self.folder.join(READY));
            fs_err::remove_dir_all(&self.folder)?;
        }
        let (folder, requirement) = (self.folder.as_os_str(), format!("{package}=={}", self.version));
        let steps: [&[&OsStr]; 2] = [
            &[
                "venv".as_ref(),
                "--quiet".as_ref(),
                "--no-project".as_ref(),
                "--python".as_ref(),
                python.as_ref(),
                folder,
            ],
            &[
                "pip".as_ref(),
                "install".as_ref(),
                "--quiet".as_ref(),
                "--python".as_ref(),
                folder,
                requirement.as_ref(),
            ],
        ];
        for arguments in steps {
            if let Err(problem) = uv(installer, Guard::new(installer.cache)?, arguments)? {
                let _ = std::fs::remove_dir_all(&self.folder);
                return Ok(Err(problem));
            }
        }
        files::replace(&self.folder.join(READY), python.as_bytes())?;
        Ok(Ok(()))
    }

    /// Waits for any other process that builds this environment.
    fn lock(&self, installer: &Installer<'_>) -> Result<File> {
        fs_err::create_dir_all(installer.cache.join("python"))?;
        let lock = fs_err::File::create(self.folder.with_added_extension("lock"))?.into_parts().0;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) if installer.context.stop.wait(Duration::from_millis(50)) => {
                    return Err(Error::interrupted());
                }
                Err(TryLockError::WouldBlock) => {}
            }
        }
    }
}
