//! Child processes that never outlive us, each with a private folder that goes with it.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use chferry_core::{Error, Explain, Result, Stop};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::messages::{Arrival, Input};

/// It leads the child's process group and waits for the end of a pipe that only we hold, which the kernel closes
/// however we die. `$1` is the private folder, and `$2` a container.
const WATCHER: &str = r#"trap '' HUP INT TERM
read -r _
kill -s TERM 0
rm -rf -- "$1"
[ -z "$2" ] || docker rm --force "$2"
kill -s KILL 0"#;

const WATCHER_PATIENCE: Duration = Duration::from_secs(10);
/// How long something that the child left behind may hold its output open in silence.
const STRAGGLER_PATIENCE: Duration = Duration::from_secs(2);
const ERROR_BUFFER_BYTES: usize = 1 << 20;

/// A command with our own variables, which may hold passwords, taken out of its environment.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CHFERRY_")) {
        command.env_remove(name);
    }
    command.env("DO_NOT_TRACK", "1").env_remove("SENTRY_DSN").stdin(Stdio::null());
    command
}

/// A process group and a folder, both of which end when this is dropped or we are killed.
pub struct Guard {
    watcher: Child,
    folder: TempDir,
    container: Option<String>,
    _folder_lock: File,
}

impl Guard {
    pub fn new(cache: &Path) -> Result<Self> {
        Self::start(cache, false)
    }

    /// As `new`, and it also removes the container named [`Self::container`].
    pub fn for_container(cache: &Path) -> Result<Self> {
        Self::start(cache, true)
    }

    fn start(cache: &Path, has_container: bool) -> Result<Self> {
        let (folder, folder_lock) = private_folder(&cache.join("runs"))
            .explain(|| format!("could not make a working folder under {}", cache.display()))?;
        let container = folder.path().file_name().filter(|_| has_container).map(|name| name.display().to_string());
        let watcher = command("/bin/sh")
            .args(["-c", WATCHER, "connector-watcher"])
            .arg(folder.path())
            .args(&container)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .explain(|| "could not start /bin/sh".to_owned())?;
        Ok(Self { watcher, folder, container, _folder_lock: folder_lock })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn container(&self) -> Option<&str> {
        self.container.as_deref()
    }

    pub fn spawn(self, command: &mut Command) -> io::Result<Process> {
        let group = Pid::from_child(&self.watcher).as_raw_nonzero().get();
        let mut child = command.process_group(group).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let stdout = child.stdout.take().map(|pipe| File::from(OwnedFd::from(pipe)));
        let stderr = child.stderr.take().map(|pipe| File::from(OwnedFd::from(pipe)));
        #[cfg(target_os = "linux")]
        if let Some(pipe) = &stdout {
            // The most that Linux gives by default. A refusal only costs speed.
            let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
        }
        let errors = Vec::new();
        Ok(Process { child, guard: self, stdout, stderr, errors, settled: 0, status: None, quiet: Duration::ZERO })
    }

    fn end(&mut self) {
        let Some(lifeline) = self.watcher.stdin.take() else { return };
        drop(lifeline);
        let deadline = Instant::now() + WATCHER_PATIENCE;
        while matches!(self.watcher.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        // In case the watcher hangs, or someone killed it.
        let _ = kill_process_group(Pid::from_child(&self.watcher), Signal::KILL);
        let _ = self.watcher.wait();
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.end();
    }
}

/// Makes a folder and locks it, after removing those that nobody has locked: a power cut leaves some.
fn private_folder(parent: &Path) -> io::Result<(TempDir, File)> {
    fs_err::create_dir_all(parent)?;
    let parent_lock = File::open(parent)?;
    parent_lock.lock()?;
    for entry in fs_err::read_dir(parent)?.flatten() {
        if File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
    let mut builder = tempfile::Builder::new();
    let folder =
        builder.prefix("chferry-").rand_bytes(12).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
    let lock = File::open(folder.path())?;
    lock.lock()?;
    Ok((folder, lock))
}

/// A running child. Reading its standard output also collects its standard error, so neither pipe fills up.
pub struct Process {
    child: Child,
    guard: Guard,
    stdout: Option<File>,
    stderr: Option<File>,
    errors: Vec<u8>,
    /// How much of `errors` was written before all that standard output has given.
    settled: usize,
    status: Option<ExitStatus>,
    quiet: Duration,
}

pub struct Finished {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    /// Known once reading has come to the end.
    pub fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    /// Ends the child and all that it started. What they have printed can still be read.
    pub fn kill(&mut self) {
        self.guard.end();
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Whole lines of standard error. They wait for earlier standard output, which may name a new secret to mask.
    pub fn take_errors(&mut self) -> Vec<u8> {
        if self.errors.len() >= ERROR_BUFFER_BYTES {
            return self.take_last_errors();
        }
        let whole = memchr::memrchr(b'\n', &self.errors[..self.settled]).map_or(0, |newline| newline + 1);
        self.settled -= whole;
        self.errors.drain(..whole).collect()
    }

    pub fn take_last_errors(&mut self) -> Vec<u8> {
        self.settled = 0;
        std::mem::take(&mut self.errors)
    }

    /// Waits for a command that prints little.
    pub fn finish(mut self, stop: &Stop, limit: Duration) -> Result<Finished> {
        let started = Instant::now();
        let mut stdout = Vec::new();
        let mut buffer = [0; 8192];
        loop {
            match self.read(&mut buffer, Duration::from_millis(20))? {
                Arrival::Bytes(count) => stdout.extend_from_slice(&buffer[..count]),
                Arrival::Nothing => {}
                Arrival::End => break,
            }
            if stop.is_requested() {
                return Err(Error::interrupted());
            }
            if started.elapsed() > limit {
                return Err(Error::new(format!("it did not end within {}", humantime::format_duration(limit))));
            }
        }
        Ok(Finished {
            succeeded: self.status.is_some_and(|status| status.success()),
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: String::from_utf8_lossy(&self.errors).into_owned(),
        })
    }

    /// Which of standard output and standard error can be read without waiting.
    fn wait_for_pipes(&self, wait: Duration) -> io::Result<(bool, bool)> {
        let pipes = [&self.stdout, &self.stderr];
        let mut polled: Vec<_> =
            pipes.into_iter().flatten().map(|pipe| PollFd::from_borrowed_fd(pipe.as_fd(), PollFlags::IN)).collect();
        let timeout = Timespec::try_from(wait).map_err(io::Error::other)?;
        rustix::io::retry_on_intr(|| poll(&mut polled, Some(&timeout)))?;
        let mut ready = polled.iter().map(|pipe| !pipe.revents().is_empty());
        Ok(pipes.map(|pipe| pipe.is_some() && ready.next() == Some(true)).into())
    }
}

impl Input for Process {
    fn read(&mut self, buffer: &mut [u8], wait: Duration) -> io::Result<Arrival> {
        // With its output closed, the child is about to exit.
        let wait = if self.stdout.is_some() { wait } else { wait.min(Duration::from_millis(1)) };
        let began = Instant::now();
        let (has_output, has_errors) = self.wait_for_pipes(wait)?;
        let earlier_errors = self.errors.len();
        if has_errors {
            let mut text = [0; 16 << 10];
            let count = read_or_close(&mut self.stderr, &mut text)?;
            self.errors.extend_from_slice(&text[..count]);
        }
        let count = if has_output { read_or_close(&mut self.stdout, buffer)? } else { 0 };
        if count < buffer.len() {
            self.settled = earlier_errors;
        }
        if count > 0 {
            self.quiet = Duration::ZERO;
            return Ok(Arrival::Bytes(count));
        }
        if self.status.is_none() {
            self.status = self.child.try_wait()?;
            return Ok(Arrival::Nothing);
        }
        self.quiet += began.elapsed();
        let drained = self.stdout.is_none() && !has_errors;
        Ok(if drained || self.quiet > STRAGGLER_PATIENCE { Arrival::End } else { Arrival::Nothing })
    }
}

fn read_or_close(pipe: &mut Option<File>, buffer: &mut [u8]) -> io::Result<usize> {
    let count = pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(buffer))?;
    if count == 0 {
        *pipe = None;
    }
    Ok(count)
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
