//! From a connector's name to a program on this machine, fetching only what the cache lacks.

mod program;
mod python;
mod registry;
mod zip;

use std::path::{Path, PathBuf};

use chferry_core::{Context, Error, Report, Result};
use serde::{Deserialize, Serialize};

use crate::files;
use crate::locator::Locator;
pub use program::Program;
use registry::Registry;

const CDK: &str = "airbyte-cdk";
/// The first release that takes a manifest's path.
const OLDEST_CDK: [u32; 2] = [6, 51];
const CDK_FOR_OLD_MANIFESTS: &str = ">=6.51,<7";
const CDK_FOR_ANY_MANIFEST: &str = ">=6.51,<8";

/// All that it takes to run the same connector again without asking anyone. A sync remembers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "runs_as", rename_all = "snake_case")]
pub enum Release {
    /// A local manifest has no version.
    Manifest {
        version: Option<String>,
        cdk: String,
    },
    Pypi {
        package: String,
        version: String,
    },
    Docker {
        image: String,
    },
}

pub struct Installer<'a> {
    pub cache: &'a Path,
    pub context: &'a Context,
}

impl Installer<'_> {
    pub fn install(&self, locator: &Locator, pinned: Option<Release>) -> Result<(Program, Option<Release>)> {
        let (program, release) = match (locator, pinned) {
            (Locator::Exec(path), _) => return Ok((Program::Executable(existing(path, "connector")?), None)),
            (Locator::Docker(image), _) => return Ok((Program::Image(image.clone()), None)),
            (Locator::Manifest(path), pinned) => {
                let cdk = match pinned {
                    Some(Release::Manifest { cdk, .. }) => format!("=={cdk}"),
                    _ => CDK_FOR_ANY_MANIFEST.to_owned(),
                };
                self.manifest(existing(path, "manifest")?, None, &cdk)?
            }
            (Locator::Pypi { package, version: Some(version) }, _) => self.package(package, Some(version))?,
            (Locator::Pypi { package, .. }, Some(Release::Pypi { version, .. })) => {
                self.package(package, Some(&version))?
            }
            (Locator::Pypi { package, .. }, _) => self.package(package, None)?,
            (Locator::Listed(name), pinned) => self.listed(name, pinned)?,
        };
        Ok((program, Some(release)))
    }

    fn listed(&self, name: &str, pinned: Option<Release>) -> Result<(Program, Release)> {
        let registry = Registry::from_environment(&self.context.stop);
        let release = match pinned {
            Some(release) => release,
            None => {
                self.context.report(Report::Activity(&format!("looking up {name}")));
                registry.look_up(name)?
            }
        };
        match release {
            Release::Docker { ref image } => Ok((Program::Image(image.clone()), release)),
            Release::Pypi { package, version } => self.package(&package, Some(&version)),
            Release::Manifest { version, cdk } => {
                let path = self.fetch_manifest(&registry, name, version.as_deref().unwrap_or("latest"))?;
                self.manifest(path, version, &cdk_requirement(&cdk))
            }
        }
    }

    fn fetch_manifest(&self, registry: &Registry<'_>, name: &str, version: &str) -> Result<PathBuf> {
        let path = self.cache.join("manifests").join(format!("{name}-{version}")).join("manifest.yaml");
        if !path.exists() {
            self.context.report(Report::Activity(&format!("fetching {name} {version}")));
            let (manifest, components) = registry.manifest(name, version)?;
            // The manifest comes last, so that its presence vouches for both.
            if let Some(components) = components {
                files::replace(&path.with_file_name(program::COMPONENTS), &components)?;
            }
            files::replace(&path, &manifest)?;
        }
        Ok(path)
    }

    fn manifest(&self, path: PathBuf, version: Option<String>, cdk: &str) -> Result<(Program, Release)> {
        let environment = python::environment(self, CDK, cdk)?;
        let runner = environment.script("source-declarative-manifest");
        let program = Program::Manifest { runner, path, is_listed: version.is_some() };
        Ok((program, Release::Manifest { version, cdk: environment.version }))
    }

    fn package(&self, package: &str, version: Option<&str>) -> Result<(Program, Release)> {
        let wanted = version.map(|version| format!("=={version}")).unwrap_or_default();
        let environment = python::environment(self, package, &wanted)?;
        let program = Program::Package(environment.connector_script(package)?);
        Ok((program, Release::Pypi { package: package.to_owned(), version: environment.version }))
    }
}

/// The CDK for a manifest that was released on `version`: that very one, if it can take a manifest's path.
fn cdk_requirement(version: &str) -> String {
    let numbers: Option<Vec<u32>> = version.split('.').map(|number| number.parse().ok()).collect();
    match numbers {
        Some(numbers) if numbers.as_slice() >= OLDEST_CDK.as_slice() => format!("=={version}"),
        Some(_) => CDK_FOR_OLD_MANIFESTS.to_owned(),
        None => CDK_FOR_ANY_MANIFEST.to_owned(),
    }
}

fn existing(path: &Path, what: &str) -> Result<PathBuf> {
    if path.is_file() {
        return Ok(path.to_owned());
    }
    Err(Error::usage(format!("there is no {what} at {}", path.display())).with_hint("give the path of a file"))
}
