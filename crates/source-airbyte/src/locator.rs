//! The five ways to name a connector.

use std::fmt;
use std::path::{Path, PathBuf};

use chferry_core::{Error, Result};

use crate::files::plain_absolute;

const FORMS: &str = "write airbyte:source-NAME, airbyte:./manifest.yaml, airbyte+pypi:PACKAGE[==VERSION], \
                     airbyte+exec:PATH or airbyte+docker:IMAGE";

#[derive(Clone, Debug, PartialEq)]
pub enum Locator {
    /// A name in Airbyte's connector list.
    Listed(String),
    Manifest(PathBuf),
    Pypi {
        package: String,
        version: Option<String>,
    },
    Exec(PathBuf),
    Docker(String),
}

impl Locator {
    /// Unknown forms such as `airbyte+pip:` count too, so that they get the list of forms and not "no such file".
    pub fn accepts(source: &str) -> bool {
        source.split_once(':').is_some_and(|(scheme, _)| scheme == "airbyte" || scheme.starts_with("airbyte+"))
    }

    pub fn parse(source: &str) -> Result<Self> {
        let is_manifest = |path: &str| path.contains('/') || path.ends_with(".yaml") || path.ends_with(".yml");
        let parsed = match source.split_once(':').filter(|(_, rest)| !rest.is_empty()) {
            Some(("airbyte", path)) if is_manifest(path) => Some(Self::Manifest(std::path::absolute(path)?)),
            Some(("airbyte", name)) => is_name(name).then(|| Self::Listed(name.to_owned())),
            Some(("airbyte+pypi", requirement)) => {
                let (package, version) = requirement.split_once("==").unzip();
                let package = package.unwrap_or(requirement);
                (is_name(package) && version.is_none_or(is_name))
                    .then(|| Self::Pypi { package: package_name(package), version: version.map(str::to_owned) })
            }
            Some(("airbyte+exec", path)) => Some(Self::Exec(std::path::absolute(path)?)),
            Some(("airbyte+docker", image)) => (!image.starts_with('-')).then(|| Self::Docker(image.to_owned())),
            _ => None,
        };
        parsed.ok_or_else(|| Error::usage(format!("`{source}` does not name an Airbyte connector")).with_hint(FORMS))
    }
}

/// Without a version, so that a sync keeps its name through an upgrade.
impl fmt::Display for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |path: &Path| plain_absolute(path).display().to_string();
        match self {
            Self::Listed(name) => write!(f, "airbyte:{name}"),
            Self::Manifest(path) => write!(f, "airbyte:{}", shown(path)),
            Self::Pypi { package, .. } => write!(f, "airbyte+pypi:{package}"),
            Self::Exec(path) => write!(f, "airbyte+exec:{}", shown(path)),
            Self::Docker(image) => write!(f, "airbyte+docker:{}", split_image(image).0),
        }
    }
}

/// Whether a name or version is safe as one part of a path, an address or a requirement.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "-_.+".contains(character))
}

/// The one spelling of a Python package's name.
pub fn package_name(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '.'], "-")
}

/// An image's repository and tag, without any digest.
pub fn split_image(image: &str) -> (&str, Option<&str>) {
    let image = image.split_once('@').map_or(image, |(named, _)| named);
    match image.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => (repository, Some(tag)),
        _ => (image, None),
    }
}
