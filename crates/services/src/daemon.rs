//! A server's folder and its process.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, pipe};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;

const NOBODY: u32 = 65_534;
const START_WITHIN: Duration = Duration::from_secs(300);

/// Runs the server, prints its id, and signals it once standard input closes, which `kill -9` of its owner also does.
const KEEPER: &str = r#"signal=$1; shift; exec 3<&0
"$@" </dev/null >&2 3<&- & server=$!
echo $server
(read -r _ <&3; kill -s "$signal" $server) & watcher=$!
wait $server; kill $watcher 2>/dev/null"#;

/// A temporary folder that belongs to the user whom servers run as: this one, or `nobody` in place of root.
pub struct Home {
    folder: TempDir,
    user: Option<u32>,
}

/// It is stopped when dropped, or when this process ends in any way.
pub struct Daemon {
    keeper: Child,
    pid: u32,
    log: PathBuf,
}

impl Home {
    pub fn new() -> Result<Self> {
        // SAFETY: `geteuid` touches no memory.
        let user = (unsafe { libc::geteuid() } == 0).then_some(NOBODY);
        let folder = tempfile::Builder::new().prefix("chferry-server-").tempdir()?;
        chown(folder.path(), user, user)?;
        Ok(Self { folder, user })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn create_folder(&self, name: &str) -> Result<()> {
        fs_err::create_dir(self.path(name))?;
        Ok(chown(self.path(name), self.user, self.user)?)
    }

    /// A file that only the server's user can read.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        fs_err::write(self.path(name), content)?;
        fs_err::set_permissions(self.path(name), std::fs::Permissions::from_mode(0o600))?;
        Ok(chown(self.path(name), self.user, self.user)?)
    }

    /// A program that runs in this folder as the server's user, with none of our environment but the path.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Starts `server`: its program, arguments, environment and folder. `stop_signal` is a name such as `TERM`.
    pub fn start(&self, server: &Command, stop_signal: &str) -> Result<Daemon> {
        let log = self.path("server.log");
        let (reader, writer) = pipe()?;
        let mut keeper = self.command("/bin/sh");
        keeper.args(["-c", KEEPER, "keeper", stop_signal]).arg(server.get_program()).args(server.get_args());
        keeper.envs(server.get_envs().filter_map(|(name, value)| Some((name, value?))));
        keeper.current_dir(server.get_current_dir().unwrap_or(self.folder.path()));
        keeper.stderr(fs_err::OpenOptions::new().create(true).append(true).open(&log)?.into_file());
        // A group of its own, or Ctrl-C would end the keeper before the server.
        let child = keeper.process_group(0).stdin(Stdio::piped()).stdout(writer).spawn()?;
        drop(keeper);
        let mut pid = String::new();
        BufReader::new(reader).read_line(&mut pid)?;
        Ok(Daemon { keeper: child, pid: pid.trim().parse()?, log })
    }
}

impl Daemon {
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// All that the servers of its folder have printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs_err::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Fails with the server's log if it ends first.
    pub fn wait_until(&mut self, mut is_ready: impl FnMut() -> bool) -> Result<()> {
        let started = Instant::now();
        while !is_ready() {
            ensure!(self.keeper.try_wait()?.is_none(), "the server has ended:\n{}", self.log());
            ensure!(started.elapsed() < START_WITHIN, "the server does not come up:\n{}", self.log());
            std::thread::sleep(Duration::from_millis(25));
        }
        Ok(())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // This closes the keeper's input first.
        let _ = self.keeper.wait();
    }
}

/// A loopback port that is free now. It is below those that the kernel hands out, so no client takes it while its
/// server restarts.
pub fn free_port() -> Result<u16> {
    use std::hash::{BuildHasher, RandomState};
    let mut ports = (0..1000).map(|attempt| 20_000 + (RandomState::new().hash_one(attempt) % 12_000) as u16);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).ok_or_else(|| anyhow::anyhow!("no port is free"))
}
