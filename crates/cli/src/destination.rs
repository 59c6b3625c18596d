//! Where the rows go: a server that the user names, or the embedded ClickHouse.

use std::env;
use std::path::Path;
use std::sync::Arc;

use chferry_clickhouse::Address;
use chferry_core::{Context, Error, Report, Result};
use chferry_embedded::{Engine, FetchPhase, FetchProgress, Options};
use chferry_pipeline::Destination;

use crate::secret;
use crate::terminal::Terminal;

const EMBEDDED: &str = "the embedded ClickHouse";

/// A destination whose call is right, and that nothing has touched yet.
pub enum Target {
    Embedded,
    Server { address: Address, password_is_in_url: bool },
}

impl Target {
    pub fn new(to: Option<&str>) -> Result<Self> {
        let Some(url) = to.map(str::trim) else { return Ok(Self::Embedded) };
        // An unset shell variable must not send production rows to the embedded engine.
        if url.is_empty() {
            return Err(Error::usage("the destination in --to or CHFERRY_TO is empty")
                .with_hint("give a URL, or leave out --to and unset CHFERRY_TO to use the embedded ClickHouse"));
        }
        let mut address = Address::parse(url)?;
        let password_is_in_url = !address.password.is_empty();
        if !password_is_in_url {
            address.password = secret::from_environment("CHFERRY_PASSWORD")?.unwrap_or_default();
        }
        Ok(Self::Server { address, password_is_in_url })
    }

    /// An embedded engine lives for as long as the result does.
    pub fn open(&self, data_dir: &Path, terminal: &Terminal, context: &Context) -> Result<Destination> {
        let data_dir = data_dir.to_owned();
        if let Self::Server { address, .. } = self {
            return Ok(Destination { label: address.to_string(), address: address.clone(), data_dir, revive: None });
        }
        let engine = start_engine(&engine_options(&data_dir)?, terminal, context)?;
        let (address, context) = (engine_address(&engine), context.clone());
        let revive = move || {
            if let Err(error) = engine.revive() {
                context.report(Report::Warning(&engine_error(error).to_string()));
            }
        };
        Ok(Destination { address, label: EMBEDDED.into(), data_dir, revive: Some(Arc::new(revive)) })
    }
}

pub fn engine_options(data_dir: &Path) -> Result<Options> {
    Ok(Options::new(data_dir, env::current_exe()?))
}

pub fn start_engine(options: &Options, terminal: &Terminal, context: &Context) -> Result<Engine> {
    context.report(Report::Activity(&format!("starting {EMBEDDED}")));
    let engine = Engine::attach(options, &|FetchProgress { phase, done, total }| {
        let activity = match phase {
            FetchPhase::Download => format!("downloading ClickHouse ({} MB, once)", total.div_ceil(1_000_000)),
            FetchPhase::Verify => "checking the download".into(),
            FetchPhase::Unpack => "unpacking the download".into(),
        };
        context.report(Report::Activity(&activity));
        context.report(Report::Input { read: done, total: Some(total) });
    });
    terminal.end_progress();
    engine.map_err(engine_error)
}

pub fn engine_address(engine: &Engine) -> Address {
    Address {
        secure: false,
        host: "127.0.0.1".into(),
        port: engine.http_port(),
        user: engine.user().into(),
        password: engine.password().into(),
        database: None,
    }
}

pub fn engine_error(error: chferry_embedded::Error) -> Error {
    let causes = std::iter::successors(std::error::Error::source(&error), |cause| cause.source());
    let converted = causes.fold(Error::new(error.to_string()), Error::with_cause);
    error.hint().into_iter().fold(converted, Error::with_hint)
}
