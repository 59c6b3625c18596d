//! The [`Source`] itself: from what the user typed to a connector with a valid config.

use std::path::PathBuf;
use std::sync::Arc;

use chferry_core::source::{KeptConfig, Output, ReadPlan, Source, Stream};
use chferry_core::{Context, Error, Report, Result};
use serde_json::Value;

use crate::catalog::{self, Entry};
use crate::config::Config;
use crate::connector::Connector;
use crate::install::{Installer, Release};
use crate::journal::{Cause, Journal};
use crate::locator::Locator;
use crate::spec::Spec;
use crate::{AirbyteOptions, files, reading};

pub struct AirbyteSource {
    locator: Locator,
    options: AirbyteOptions,
    kept_config: Option<KeptConfig>,
    cache: PathBuf,
    release: Option<Release>,
    connector: Option<Connector>,
    catalog: Option<Vec<Entry>>,
}

impl AirbyteSource {
    pub fn accepts(source: &str) -> bool {
        Locator::accepts(source)
    }

    /// Connectors are installed in a folder `airbyte` under `cache_dir`.
    pub fn new(source: &str, mut options: AirbyteOptions, cache_dir: PathBuf) -> Result<Self> {
        let locator = Locator::parse(source)?;
        options.config = options.config.map(std::path::absolute).transpose()?;
        let cache = std::path::absolute(cache_dir.join("airbyte"))?;
        Ok(Self { locator, options, kept_config: None, cache, release: None, connector: None, catalog: None })
    }

    /// Runs `work` on the connector, which the first call installs and configures.
    fn with_connector<T>(
        &mut self,
        context: &Context,
        work: impl FnOnce(&mut Connector, &Journal) -> Result<T>,
    ) -> Result<T> {
        let connector = self.connector.take().map_or_else(|| self.connect(context), Ok);
        let outcome = connector.and_then(|connector| {
            let journal = Journal::new(context, connector.secrets.clone());
            work(self.connector.insert(connector), &journal)
        });
        context.report(Report::Activity(""));
        outcome
    }

    /// The connector, with no config yet.
    fn install(&mut self, context: &Context) -> Result<Connector> {
        let pinned = self.release.clone().filter(|_| !self.options.upgrade);
        let (program, release) = Installer { cache: &self.cache, context }.install(&self.locator, pinned)?;
        self.release = release;
        let (cache, options) = (self.cache.clone(), self.options.clone());
        Ok(Connector { program, cache, options, secrets: Arc::default(), spec: None, config: None })
    }

    fn connect(&mut self, context: &Context) -> Result<Connector> {
        let mut connector = self.install(context)?;
        let config = match (&self.kept_config, &self.options.config) {
            (Some(kept), _) => Ok(Config::kept(kept.clone())),
            (None, Some(path)) => Config::load(path),
            (None, None) => Err(Error::usage("an Airbyte connector needs --config FILE")),
        };
        // A cached spec never refuses a config: the program behind a path or a tag may have changed.
        let accepts = |spec: &Spec| config.as_ref().is_ok_and(|config| spec.problems(&config.values).is_empty());
        connector.spec = match cached_spec(&connector).filter(accepts) {
            Some(spec) => Some(spec),
            None => fetch_spec(&mut connector, context)?,
        };
        let config = config.map_err(|error| with_fields(error, &connector))?;
        let problems = connector.spec.as_ref().map(|spec| spec.problems(&config.values)).unwrap_or_default();
        if !problems.is_empty() {
            let error = Error::usage(format!("{} does not suit the connector", config.name()));
            return Err(with_fields(error.with_cause(problems.join("; ")), &connector));
        }
        connector.config = Some(config);
        connector.learn_secrets();
        Ok(connector)
    }
}

impl Source for AirbyteSource {
    fn address(&self) -> String {
        match &self.options.config {
            Some(config) => format!("{} --config {}", self.locator, files::plain_absolute(config).display()),
            None => self.locator.to_string(),
        }
    }

    fn recall(&mut self, memory: &Value) {
        self.release = serde_json::from_value(memory.clone()).ok();
    }

    fn memory(&self) -> Value {
        serde_json::to_value(&self.release).expect("a release is plain text")
    }

    fn configure(&mut self, config: KeptConfig) -> Result<()> {
        self.kept_config = Some(config);
        Ok(())
    }

    fn specification(&mut self, context: &Context) -> Result<Option<Value>> {
        Ok(fetch_spec(&mut self.install(context)?, context)?.map(|spec| spec.0))
    }

    fn discover(&mut self, context: &Context) -> Result<Vec<Stream>> {
        let catalog = match self.catalog.take() {
            Some(catalog) => catalog,
            None => self.with_connector(context, fetch_catalog)?,
        };
        Ok(self.catalog.insert(catalog).iter().map(Entry::stream).collect())
    }

    fn check(&mut self, context: &Context) -> Result<()> {
        self.with_connector(context, |connector, journal| {
            context.report(Report::Activity("checking the connection"));
            let answer = connector.ask("check", "CONNECTION_STATUS", journal).map_err(|failure| failure.error)?;
            let status = &answer["connectionStatus"];
            if status["status"] == "SUCCEEDED" {
                return Ok(());
            }
            Err(Error::new("the connector's check failed")
                .with_cause(journal.presentable(status["message"].as_str().unwrap_or("it gave no reason")))
                .with_hint("correct the file given to --config, or the access that it names"))
        })
    }

    fn read(&mut self, plan: &ReadPlan, output: &dyn Output, context: &Context) -> Result<()> {
        self.discover(context)?;
        let catalog = self.catalog.take().unwrap_or_default();
        let outcome = self
            .with_connector(context, |connector, journal| reading::read(connector, &catalog, plan, output, journal));
        self.catalog = Some(catalog);
        outcome
    }
}

fn fetch_catalog(connector: &mut Connector, journal: &Journal) -> Result<Vec<Entry>> {
    journal.context.report(Report::Activity("asking the connector for its streams"));
    match connector.ask("discover", "CATALOG", journal) {
        Ok(answer) => catalog::entries(&answer["catalog"]),
        Err(failure) if failure.cause == Cause::Config => {
            let refusal = Error::usage("the connector refused its config");
            Err(with_fields(failure.error.causes().iter().fold(refusal, Error::with_cause), connector))
        }
        Err(failure) => Err(failure.error),
    }
}

fn with_fields(error: Error, connector: &Connector) -> Error {
    let fallback = || "give --config a JSON file with the fields that the connector's documentation lists".to_owned();
    error.with_hint(connector.spec.as_ref().map_or_else(fallback, Spec::describe))
}

fn spec_path(connector: &Connector) -> PathBuf {
    connector.cache.join("specs").join(format!("{:032x}.json", connector.program.fingerprint()))
}

fn cached_spec(connector: &Connector) -> Option<Spec> {
    serde_json::from_slice(&std::fs::read(spec_path(connector)).ok()?).ok().map(Spec)
}

/// A connector that fails at `spec` may still work; if not, its next command says why.
fn fetch_spec(connector: &mut Connector, context: &Context) -> Result<Option<Spec>> {
    context.report(Report::Activity("asking the connector for its settings"));
    match connector.ask("spec", "SPEC", &Journal::new(context, Arc::default())) {
        Ok(answer) => {
            let schema = answer["spec"]["connectionSpecification"].clone();
            files::replace(&spec_path(connector), schema.to_string().as_bytes())?;
            Ok(Some(Spec(schema)))
        }
        Err(failure) if matches!(failure.cause, Cause::Stopped | Cause::Lasting) => Err(failure.error),
        Err(failure) => {
            context.report(Report::Detail(&failure.error.to_string()));
            Ok(None)
        }
    }
}
