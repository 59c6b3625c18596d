//! Airbyte's connector list, or a mirror of it on the web or on disk.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use chferry_core::{Error, Result, Stop};
use serde::Deserialize;
use serde_json::Value;

use super::program::COMPONENTS;
use super::{Release, zip};
use crate::locator::{is_name, package_name, split_image};

const MIRROR_VARIABLE: &str = "CHFERRY_AIRBYTE_REGISTRY";
const OFFICIAL: &str = "https://connectors.airbyte.com/files";
const LIST_FOLDER: &str = "/registries/v0";
const LARGEST_FILE: u64 = 256 << 20;

pub struct Registry<'a> {
    base: String,
    list: String,
    stop: &'a Stop,
}

#[derive(Deserialize)]
struct List {
    sources: Vec<Listing>,
}

/// Only these parts are kept: the whole list, with every spec, is many megabytes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listing {
    docker_repository: String,
    docker_image_tag: String,
    language: Option<String>,
    tags: Option<Vec<String>>,
    remote_registries: Value,
    connector_build_options: Value,
}

impl<'a> Registry<'a> {
    pub fn from_environment(stop: &'a Stop) -> Self {
        let mirror = std::env::var(MIRROR_VARIABLE).ok().filter(|mirror| !mirror.is_empty());
        let named = mirror.as_deref().unwrap_or(OFFICIAL);
        let named = named.strip_prefix("file://").unwrap_or(named).trim_end_matches('/');
        if !named.ends_with(".json") && !Path::new(named).is_file() {
            return Self { base: named.to_owned(), list: format!("{named}{LIST_FOLDER}/oss_registry.json"), stop };
        }
        let folder = named.rsplit_once('/').map_or(".", |(folder, _)| folder);
        Self { base: folder.strip_suffix(LIST_FOLDER).unwrap_or(folder).to_owned(), list: named.to_owned(), stop }
    }

    /// The newest release. A manifest's `cdk` is the version that it was released on, or empty.
    pub fn look_up(&self, name: &str) -> Result<Release> {
        let list: List = serde_json::from_slice(&self.require(&self.list)?)
            .map_err(|error| unavailable(&self.list, format!("it is not a list of connectors: {error}")))?;
        let listing =
            list.sources.iter().find(|listing| listing.name() == name).ok_or_else(|| unlisted(name, &list))?;
        let version = listing.docker_image_tag.clone();
        let pypi = &listing.remote_registries["pypi"];
        let package = pypi["packageName"].as_str().map_or_else(|| format!("airbyte-{name}"), package_name);
        if !is_name(&version) || !is_name(&package) {
            return Err(unavailable(&self.list, format!("its entry for {name} has no usable version or package")));
        }
        // Many manifests still have a stale package on PyPI, so the language decides.
        Ok(match listing.language() {
            Some("manifest-only") => {
                let cdk = listing.connector_build_options["baseImage"].as_str().and_then(|image| split_image(image).1);
                Release::Manifest { version: Some(version), cdk: cdk.unwrap_or_default().to_owned() }
            }
            Some("python") if pypi["enabled"] == true => Release::Pypi { package, version },
            _ => Release::Docker { image: format!("{}:{version}", listing.docker_repository) },
        })
    }

    /// A release's manifest, and its Python components if it has any.
    pub fn manifest(&self, name: &str, version: &str) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
        let folder = format!("{}/metadata/airbyte/{name}/{version}", self.base);
        let manifest = self.require(&format!("{folder}/manifest.yaml"))?;
        let address = format!("{folder}/components.zip");
        let components = self.fetch(&address)?.map(|archive| {
            zip::extract(&archive, COMPONENTS)
                .ok_or_else(|| unavailable(&address, format!("it is not a sound archive with {COMPONENTS}")))
        });
        Ok((manifest, components.transpose()?))
    }

    fn require(&self, address: &str) -> Result<Vec<u8>> {
        self.fetch(address)?.ok_or_else(|| unavailable(address, "it does not exist".to_owned()))
    }

    /// `None` if there is no such file.
    fn fetch(&self, address: &str) -> Result<Option<Vec<u8>>> {
        if !address.starts_with("http://") && !address.starts_with("https://") {
            return match std::fs::read(address) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                read => read.map(Some).map_err(|error| unavailable(address, error.to_string())),
            };
        }
        // A request cannot be cancelled, so after a stop it is left to end by itself.
        let url = address.to_owned();
        let request = std::thread::spawn(move || download(&url));
        while !request.is_finished() {
            if self.stop.wait(Duration::from_millis(5)) {
                return Err(Error::interrupted());
            }
        }
        match request.join().expect("a download does not panic") {
            Err(ureq::Error::StatusCode(404)) => Ok(None),
            Err(ureq::Error::BadUri(_)) => Err(unavailable(address, "it is not a valid address".to_owned())),
            downloaded => downloaded.map(Some).map_err(|error| unavailable(address, error.to_string())),
        }
    }
}

impl Listing {
    fn name(&self) -> &str {
        self.docker_repository.strip_prefix("airbyte/").unwrap_or(&self.docker_repository)
    }

    fn language(&self) -> Option<&str> {
        self.language.as_deref().or_else(|| self.tags.iter().flatten().find_map(|tag| tag.strip_prefix("language:")))
    }
}

fn download(url: &str) -> Result<Vec<u8>, ureq::Error> {
    let config = ureq::Agent::config_builder()
        .tls_config(chferry_tls::Tls::default().for_http())
        .timeout_connect(Some(Duration::from_secs(20)))
        .timeout_global(Some(Duration::from_mins(5)));
    config.build().new_agent().get(url).call()?.body_mut().with_config().limit(LARGEST_FILE).read_to_vec()
}

fn unavailable(address: &str, cause: String) -> Error {
    // A mirror's address may hold a password.
    let shown = match (address.split_once("://"), address.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, after_user))) => format!("{scheme}://{after_user}"),
        _ => address.to_owned(),
    };
    Error::new(format!("could not use {shown}")).with_cause(cause).with_hint(format!(
        "check the network, or set {MIRROR_VARIABLE} to a mirror of Airbyte's connector list; \
         airbyte+pypi:PACKAGE and airbyte:./manifest.yaml need no list"
    ))
}

fn unlisted(name: &str, list: &List) -> Error {
    let word = name.to_ascii_lowercase().replace('_', "-");
    let word = word.trim_start_matches("airbyte-").trim_start_matches("source-");
    let start = word.get(..4).unwrap_or(word);
    let mut similar: Vec<_> = list.sources.iter().map(Listing::name).filter(|listed| listed.contains(start)).collect();
    similar.sort_by_key(|listed| (!listed.contains(word), listed.len()));
    similar.truncate(5);
    Error::usage(format!("Airbyte's connector list has no source named `{name}`")).with_hint(if similar.is_empty() {
        "names look like source-stripe; https://docs.airbyte.com/integrations/sources lists them".to_owned()
    } else {
        format!("similar names: {}", similar.join(", "))
    })
}
