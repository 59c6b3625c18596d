//! Where the rows go: a server that the user names, or the embedded ClickHouse.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use chferry_clickhouse::{Address, Protocol, Tls};
use chferry_core::{Context, Error, Report, Result};
use chferry_embedded::{Engine, FetchPhase, FetchProgress, Options};
use chferry_pipeline::Destination;

use crate::secret;
use crate::terminal::Terminal;

const EMBEDDED: &str = "the embedded ClickHouse";

/// How the server in `--to` is reached.
#[derive(Args)]
pub struct LinkArgs {
    /// The certificate authorities that vouch for the server, as PEM [default: the system's]
    #[arg(long, global = true, value_name = "FILE", env = "CHFERRY_TO_CA", hide_env_values = true)]
    to_ca: Option<PathBuf>,
    /// A client certificate to show to the server, as PEM
    #[arg(long, global = true, value_name = "FILE", env = "CHFERRY_TO_CERT", hide_env_values = true)]
    to_cert: Option<PathBuf>,
    /// Its private key [default: in the certificate's file]
    #[arg(long, global = true, value_name = "FILE", env = "CHFERRY_TO_KEY", hide_env_values = true)]
    to_key: Option<PathBuf>,
    /// Whether to compress what is sent to the server [default: unless it is on loopback]
    #[arg(long, global = true, value_name = "BOOL", env = "CHFERRY_TO_COMPRESS", hide_env_values = true)]
    to_compress: Option<bool>,
}

impl LinkArgs {
    /// The files that were named, each with its flag.
    pub fn files(&self) -> impl Iterator<Item = (&str, &Path)> {
        let all = [("--to-ca", &self.to_ca), ("--to-cert", &self.to_cert), ("--to-key", &self.to_key)];
        all.into_iter().filter_map(|(flag, path)| Some((flag, path.as_deref()?)))
    }

    fn apply(&self, address: &mut Address) -> Result<()> {
        // Whoever names a certificate believes that the link is encrypted.
        if let Some((flag, _)) = self.files().next().filter(|_| !address.secure) {
            return Err(Error::usage(format!("{flag} is given, but {address} has no TLS"))
                .with_hint("use https:// or clickhouses:// in --to"));
        }
        if self.to_key.is_some() && self.to_cert.is_none() {
            return Err(Error::usage("--to-key has no certificate").with_hint("name it with --to-cert"));
        }
        let identity = self.to_cert.as_deref().map(|chain| (chain, self.to_key.as_deref().unwrap_or(chain)));
        address.tls = Tls::load(self.to_ca.as_deref(), identity)?;
        address.compress = self.to_compress.unwrap_or(address.compress);
        Ok(())
    }
}

/// A destination whose call is right, and that nothing has touched yet.
pub enum Target {
    Embedded,
    Server { address: Address, password_is_in_url: bool },
}

impl Target {
    pub fn new(to: Option<&str>, link: &LinkArgs) -> Result<Self> {
        let Some(url) = to.map(str::trim) else { return Ok(Self::Embedded) };
        // An unset shell variable must not send production rows to the embedded engine.
        if url.is_empty() {
            return Err(Error::usage("the destination in --to or CHFERRY_TO is empty")
                .with_hint("give a URL, or leave out --to and unset CHFERRY_TO to use the embedded ClickHouse"));
        }
        let mut address = Address::parse(url)?;
        link.apply(&mut address)?;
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
        protocol: Protocol::Http,
        secure: false,
        host: "127.0.0.1".into(),
        port: engine.http_port(),
        user: engine.user().into(),
        password: engine.password().into(),
        database: None,
        tls: Tls::default(),
        compress: false,
        through: None,
    }
}

pub fn engine_error(error: chferry_embedded::Error) -> Error {
    let causes = std::iter::successors(std::error::Error::source(&error), |cause| cause.source());
    let converted = causes.fold(Error::new(error.to_string()), Error::with_cause);
    error.hint().into_iter().fold(converted, Error::with_hint)
}
