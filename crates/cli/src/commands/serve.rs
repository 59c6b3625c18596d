//! `chferry serve`.

use std::io::IsTerminal;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgMatches, Args, Command, FromArgMatches};

use chferry_core::source::Source;
use chferry_core::{Error, Result, Stop};
use chferry_pipeline::parse_memory;
use chferry_server::{FirstToken, LogFormat, QueryLimits, Server, Settings, SourceKinds, start_logging};

use super::Call;
use crate::exit::Exit;
use crate::secret;
use crate::sources::SourceOptions;
use crate::terminal::{Verbosity, print};

pub const AFTER_HELP: &str = "\
--to, or the embedded ClickHouse, is the destination named `default`. The first admin token is CHFERRY_ADMIN_TOKEN, or
is generated and kept in the data folder.

Examples:
  chferry serve
  chferry serve --listen 0.0.0.0:8642 --to https://loader@clickhouse.example";

#[derive(Args)]
pub struct Serve {
    /// Where to listen
    #[arg(long, value_name = "ADDR", env = "CHFERRY_LISTEN", default_value = "127.0.0.1:8642")]
    listen: String,
    /// How others reach the server, for webhook URLs and the login link [default: from each request]
    #[arg(long, value_name = "URL", env = "CHFERRY_PUBLIC_URL")]
    public_url: Option<String>,
    /// The cluster of the `default` destination's syncs
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// The memory budget of all running syncs together
    #[arg(long, value_name = "SIZE", env = "CHFERRY_MEMORY", default_value = "512MB", value_parser = parse_memory)]
    memory: usize,
    /// Gets a POST when a sync that names no URL of its own starts to fail, and when it recovers
    #[arg(long, value_name = "URL", env = "CHFERRY_NOTIFY_URL", hide_env_values = true)]
    notify_url: Option<String>,
    /// How many seconds one query may run
    #[arg(long, value_name = "SECONDS", env = "CHFERRY_QUERY_SECONDS", default_value = "30")]
    query_seconds: NonZeroU16,
    /// How much of ClickHouse's memory one query may take
    #[arg(long, value_name = "SIZE", env = "CHFERRY_QUERY_MEMORY", default_value = "2GB", value_parser = parse_memory)]
    query_memory: usize,
    /// The form of the log [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT", env = "CHFERRY_LOG_FORMAT")]
    log_format: Option<LogFormat>,
}

impl Serve {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Exit> {
        let target = call.target()?;
        let admin_token = secret::from_environment("CHFERRY_ADMIN_TOKEN")?;
        let secret_key = secret::from_environment("CHFERRY_SECRET_KEY")?;
        let listener = Server::listen(&self.listen)?;
        let destination = call.open(&target)?;
        return_freed_memory(call.context.stop.clone())?;
        let verbosity = call.global.verbosity();
        start_logging(self.log_format, verbosity == Verbosity::Verbose, verbosity == Verbosity::Quiet);
        let settings = Settings {
            destination,
            cluster: self.cluster.clone(),
            admin_token,
            secret_key,
            public_url: self.public_url.clone(),
            notify_url: self.notify_url.clone(),
            memory: self.memory,
            query_limits: QueryLimits {
                time: Duration::from_secs(self.query_seconds.get().into()),
                memory: self.query_memory,
            },
            sources: Box::new(BuiltInSources { data_dir: call.data_dir.clone() }),
        };
        let server = Server::open(listener, settings)?;
        print(&self.greeting(&server))?;
        call.signals.leave_to_work();
        server.run(&call.context.stop).map(|()| Exit::Done)
    }

    /// The token is shown when it is new, and to a person; not again to whatever collects the output.
    fn greeting(&self, server: &Server) -> String {
        let url = self.public_url.clone().unwrap_or_else(|| format!("http://{}", server.address()));
        let url = url.trim_end_matches('/');
        let login = match &server.first_token {
            FirstToken::Given => "Log in with the token in CHFERRY_ADMIN_TOKEN.".into(),
            FirstToken::Kept { token, path, is_new } if *is_new || std::io::stdout().is_terminal() => {
                format!("Log in at {url}/#token={token}\nThe admin token is kept in {}", path.display())
            }
            FirstToken::Kept { path, .. } => format!("The admin token is in {}", path.display()),
        };
        format!("chferry is serving {url}\n{login}\n")
    }
}

/// The allocator gives memory back only in the course of other work, so an idle server would keep its last sync's.
fn return_freed_memory(stop: Stop) -> Result<()> {
    // One value that stays would hold a whole huge page.
    #[cfg(target_os = "linux")]
    // SAFETY: this option takes numbers only, and touches no memory.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_usize, 0_usize, 0_usize, 0_usize)
    };
    std::thread::Builder::new().name("memory".into()).spawn(move || {
        while !stop.wait(Duration::from_secs(1)) {
            mimalloc::collect(false);
        }
    })?;
    Ok(())
}

struct BuiltInSources {
    data_dir: PathBuf,
}

impl SourceKinds for BuiltInSources {
    fn add_options(&self, command: Command) -> Command {
        SourceOptions::augment_args(command)
    }

    fn open(&self, url: &str, options: &ArgMatches) -> Result<Box<dyn Source>> {
        let options = SourceOptions::from_arg_matches(options).map_err(|error| Error::usage(error.to_string()))?;
        options.open(url, &self.data_dir)
    }
}
