//! Sources, by name. The server knows no kind of source: its caller opens them.

mod config;
mod url;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{ArgMatches, Command};
use serde_json::Value;
use sha2::{Digest, Sha256};

use chferry_api::source::{Source, SourceStatus};
use chferry_core::Result;
use chferry_core::source::Source as Reader;

use crate::resource::Resource;
use crate::{App, Problem, Reply};

/// The kinds of source that this build can read.
pub trait SourceKinds: Send + Sync {
    /// Adds the flags that only some kinds take.
    fn add_options(&self, command: Command) -> Command;

    /// `options` come from a command with those flags. It does no slow work, and no error holds a password.
    fn open(&self, url: &str, options: &ArgMatches) -> Result<Box<dyn Reader>>;
}

impl App {
    pub(crate) fn open_source(self: &Arc<Self>, source: &Source, options: &ArgMatches) -> Result<Box<dyn Reader>> {
        let mut reader = self.settings.sources.open(&source.url, options)?;
        reader.configure(config::kept(self, source)?)?;
        Ok(reader)
    }
}

/// Differs between two sources if a position in one may mean something else in the other. It is a hash, since a config
/// is secret. Files are known by their content, wherever they are.
pub fn origin(source: &Source, reader: &dyn Reader) -> String {
    let place = if !source.config.is_empty() || source.url.starts_with("airbyte") {
        let mut places = config::places(&source.config.clone().into());
        places.sort();
        format!("{} {places:?}", config::connector(&source.url))
    } else if source.url.contains("://") {
        reader.address()
    } else {
        String::new()
    };
    BASE64_STANDARD.encode(Sha256::digest(place))
}

impl Resource for Source {
    const KIND: &str = "sources";
    const SECRETS: &[&str] = &["/config"];
    type Status = SourceStatus;

    fn validate(&mut self, _: Option<&Self>, app: &App) -> Reply<()> {
        url::check(&self.url)?;
        let opened = app.settings.sources.open(&self.url, &app.options.parse(&Default::default())?.matches);
        let mut reader = opened.map_err(|error| Problem::blaming("url", error))?;
        reader.configure(config::unkept(self)).map_err(|error| Problem::blaming("config", error))
    }

    fn saved(&self, _: Option<&Self>, app: &Arc<App>) -> Reply<()> {
        app.scheduler.refresh(|sync| sync.source == self.name);
        Ok(())
    }

    fn deleting(&self, _: bool, app: &Arc<App>) -> Reply<()> {
        config::forget_rotations(app, &self.name)
    }

    fn status(&self, _: &App, _: &str) -> Reply<SourceStatus> {
        Ok(SourceStatus { has_password: url::public(&self.url) != self.url, has_config: !self.config.is_empty() })
    }

    fn patch_secrets(patch: &mut Value, old: &Value) {
        if let Some(given) = patch.get_mut("config").filter(|given| given.is_object()) {
            config::fill_left_out(given, &old["config"]);
        }
    }

    fn keep_secrets(new: &mut Value, old: &Value) {
        let (Some(given), Some(stored)) = (new["url"].as_str(), old["url"].as_str()) else { return };
        let is_same_connector = config::connector(given) == config::connector(stored);
        new["url"] = url::with_secrets_of(given, stored).into();
        if is_same_connector {
            config::keep_blank(&mut new["config"], &old["config"]);
        }
    }

    fn present(document: &mut Value) {
        document["url"] = url::public(document["url"].as_str().unwrap_or_default()).into();
        document.as_object_mut().map(|fields| fields.shift_remove("config"));
    }
}
