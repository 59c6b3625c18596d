//! Starts the engine's process and tells why it did not come up.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::child::{LIBRARY_UNUSABLE, MARKER};
use crate::error::{Error, IoContext};
use crate::folder::{Folder, Ports, Ready};
use crate::{Options, config};

pub(crate) const POLL: Duration = Duration::from_millis(1);

/// Generous, because a start loads every table.
pub(crate) const START_LIMIT: Duration = Duration::from_secs(300);

/// How long a port that we must have is waited for: a killed engine frees its lock and its ports in no fixed order.
const PORT_LIMIT: Duration = Duration::from_secs(1);

/// All that it takes to start the engine, now or again.
pub(crate) struct Launcher {
    pub folder: Folder,
    pub options: Options,
    pub library: PathBuf,
    pub password: String,
}

impl Launcher {
    /// Starts the engine on the `required` ports; for those that are zero, on last time's or any.
    /// The caller holds the gate, is one of the users, and has seen that no engine runs.
    pub fn start(&self, required: Ports) -> Result<(Ready, Child), Error> {
        let last = self.folder.last_ports().unwrap_or_default();
        let choose = |required, last, other| match required {
            0 if last != other && is_free(last) => last,
            _ => required,
        };
        let mut ports = Ports {
            http: choose(required.http, last.http, required.tcp),
            tcp: choose(required.tcp, last.tcp, required.http),
        };
        let deadline = Instant::now() + PORT_LIMIT;
        loop {
            match self.start_on(ports) {
                Err(Error::PortTaken { .. }) if ports != required => ports = required,
                Err(Error::PortTaken { .. }) if Instant::now() < deadline => thread::sleep(20 * POLL),
                outcome => return outcome,
            }
        }
    }

    fn start_on(&self, ports: Ports) -> Result<(Ready, Child), Error> {
        if let Some(port) = [ports.http, ports.tcp].into_iter().find(|&port| !is_free(port)) {
            return Err(Error::PortTaken { port });
        }
        config::write(&self.folder, &self.options, ports, &self.password)?;
        self.folder.forget_ready()?;
        let mut child = self.spawn()?;
        let deadline = Instant::now() + START_LIMIT;
        loop {
            if let Some(ready) = self.folder.ready() {
                return Ok((ready, child));
            }
            if let Some(status) = child.try_wait().cannot("wait for", &self.options.program)? {
                return Err(self.explain(status, ports));
            }
            if Instant::now() > deadline {
                let _ = child.kill().and_then(|()| child.wait());
                return Err(Error::Unresponsive { log: self.folder.log() });
            }
            thread::sleep(POLL);
        }
    }

    fn spawn(&self) -> Result<Child, Error> {
        let (lock_path, stderr_path) = (self.folder.engine_lock(), self.folder.stderr());
        // The engine inherits its lock, as standard output, so there is no moment when it runs without it.
        let lock = File::create(&lock_path).cannot("open", &lock_path)?;
        lock.lock().cannot("lock", &lock_path)?;
        Command::new(&self.options.program)
            .arg(MARKER)
            .args([&self.folder.root, &self.library])
            // SQL can read the environment, and ours may hold secrets.
            .env_clear()
            .envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)))
            .env("TZ", "UTC")
            // Ctrl-C goes to the command's process group, and the command still needs the engine to flush.
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(lock)
            .stderr(File::create(&stderr_path).cannot("create", &stderr_path)?)
            .spawn()
            .cannot("run", &self.options.program)
    }

    fn explain(&self, status: ExitStatus, ports: Ports) -> Error {
        let stderr = fs::read(self.folder.stderr()).unwrap_or_default();
        let stderr = String::from_utf8_lossy(&stderr);
        let complaint = stderr.lines().find(|line| !line.is_empty() && !line.starts_with("Logging "));
        let reason = complaint.map_or_else(|| format!("it ended with {status}"), str::to_owned);
        if status.code() == Some(LIBRARY_UNUSABLE) {
            Error::LibraryUnusable { path: self.library.clone(), reason }
        } else if reason.contains("Address already in use") {
            let port = if reason.contains(&format!(":{}", ports.tcp)) { ports.tcp } else { ports.http };
            Error::PortTaken { port }
        } else {
            Error::Start { reason, log: self.folder.log() }
        }
    }
}

/// Any other refusal, such as of a privileged port, is for the engine to report.
fn is_free(port: u16) -> bool {
    !TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse)
}
