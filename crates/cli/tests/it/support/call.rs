//! Running the binary.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt};

use chferry_pipeline::failpoint::Failpoint;
use serde_json::Value;

use super::wait_until;

/// `CHFERRY_TEST_BINARY` names another build than Cargo's latest.
pub fn binary() -> PathBuf {
    env::var_os("CHFERRY_TEST_BINARY").map_or_else(|| env!("CARGO_BIN_EXE_chferry").into(), PathBuf::from)
}

pub struct Call {
    command: Command,
    stdin: Stdio,
    arguments: String,
}

/// It is killed if the test ends first.
pub struct Running {
    child: Child,
    arguments: String,
    stdout: File,
    stderr: File,
}

pub struct Ended {
    arguments: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Call {
    /// `arguments` are split at spaces outside quotes. The data folder is `data` in `folder`.
    pub fn new(folder: &Path, arguments: &str) -> Self {
        let mut command = Command::new(binary());
        command.args(split(arguments));
        Self::of(command, folder, arguments)
    }

    /// A script for bash, in which `chferry` is the binary.
    pub fn shell(folder: &Path, script: &str) -> Self {
        let mut command = Command::new("bash");
        let path = format!("{}:{}", binary().parent().unwrap().display(), env::var("PATH").unwrap());
        command.args(["-euo", "pipefail", "-c", script]).env("PATH", path);
        Self::of(command, folder, script)
    }

    fn of(mut command: Command, folder: &Path, arguments: &str) -> Self {
        command.current_dir(folder);
        for name in ["CHFERRY_TO", "CHFERRY_FAILPOINT", "CHFERRY_LEASE"] {
            command.env_remove(name);
        }
        command.env("CHFERRY_DATA_DIR", folder.join("data")).env("NO_COLOR", "1").env("DO_NOT_TRACK", "1");
        Self { command, stdin: Stdio::null(), arguments: arguments.into() }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Lets a writer with another outbox take over after a second.
    pub fn short_lease(self) -> Self {
        self.env("CHFERRY_LEASE", "1s")
    }

    /// Only Cargo's build has failpoints, so it takes this one call whichever binary is being tested.
    pub fn failpoint(self, setting: String) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chferry"));
        command.args(self.command.get_args()).current_dir(self.command.get_current_dir().unwrap());
        for (name, value) in self.command.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Self { command, ..self }.env("CHFERRY_FAILPOINT", setting)
    }

    pub fn killed_at(self, failpoint: Failpoint, nth: u32) -> Self {
        self.failpoint(format!("{failpoint:?}:{nth}"))
    }

    pub fn paused_at(self, failpoint: Failpoint, nth: u32) -> Self {
        self.failpoint(format!("{failpoint:?}:{nth}:pause"))
    }

    pub fn input(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).and_then(|()| file.rewind()).unwrap();
        self.stdin = file.into();
        self
    }

    pub fn reading(mut self, pipe: impl Into<Stdio>) -> Self {
        self.stdin = pipe.into();
        self
    }

    /// For [`Running::input`].
    pub fn piped(mut self) -> Self {
        self.stdin = Stdio::piped();
        self
    }

    /// Makes a write beyond `bytes` in any file fail, as on a full disk.
    pub fn file_size_limit(mut self, bytes: libc::rlim_t) -> Self {
        let limit = move || {
            // SAFETY: `setrlimit` only reads the struct, and `signal` touches no memory.
            let failed = unsafe {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN) == libc::SIG_ERR
                    || libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes }) != 0
            };
            if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
        };
        // SAFETY: the closure makes two system calls and allocates nothing, so it may run between fork and exec.
        unsafe { self.command.pre_exec(limit) };
        self
    }

    pub fn start(mut self) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.command.stdin(self.stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        Running { child: self.command.spawn().unwrap(), arguments: self.arguments, stdout, stderr }
    }

    #[track_caller]
    pub fn run(self) -> Ended {
        self.start().wait()
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Ended {
        self.run().exited(status)
    }
}

impl Running {
    pub fn input(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("the call is piped")
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn ends_within(&mut self, time: Duration) -> bool {
        let started = Instant::now();
        while started.elapsed() < time && !self.has_ended() {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.has_ended()
    }

    pub fn signal(&mut self, number: libc::c_int) {
        if !self.has_ended() {
            signal(self.child.id(), number);
        }
    }

    /// Its standard error so far.
    pub fn said(&self) -> String {
        read(&self.stderr)
    }

    /// The most memory that it has had resident so far.
    pub fn peak_megabytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kilobytes = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap();
        kilobytes.parse::<u64>().unwrap() >> 10
    }

    #[track_caller]
    pub fn wait_until_paused(&mut self) {
        let path = format!("/proc/{}/stat", self.child.id());
        wait_until("chferry pauses", || {
            assert!(!self.has_ended(), "chferry ended where it should pause:\n{}", read(&self.stderr));
            std::fs::read_to_string(&path).unwrap().contains(") T ")
        });
    }

    #[track_caller]
    pub fn wait_until_it_says(&self, text: &str) {
        wait_until(&format!("chferry says {text:?}"), || read(&self.stderr).contains(text));
    }

    #[track_caller]
    pub fn wait_until_it_prints(&mut self, text: &str) {
        wait_until(&format!("chferry prints {text:?}"), || {
            let has_ended = self.has_ended();
            let has_printed = read(&self.stdout).contains(text);
            assert!(has_printed || !has_ended, "chferry ended without printing {text:?}");
            has_printed
        });
    }

    #[track_caller]
    pub fn wait(mut self) -> Ended {
        wait_until(&format!("`chferry {}` ends", self.arguments), || self.has_ended());
        let (stdout, stderr) = (read(&self.stdout), read(&self.stderr));
        let ended = Ended { arguments: self.arguments.clone(), status: self.child.wait().unwrap(), stdout, stderr };
        assert!(!ended.stderr.contains("panicked at"), "{ended}");
        ended
    }

    #[track_caller]
    pub fn end_with(mut self, signal: libc::c_int) -> Ended {
        self.signal(signal);
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        // Shown only if the test fails.
        println!("$ chferry {}  # {:?}\n{}", self.arguments, self.child.try_wait(), read(&self.stderr));
    }
}

impl Ended {
    #[track_caller]
    pub fn exited(self, status: i32) -> Self {
        assert_eq!(self.status.code(), Some(status), "{self}");
        self
    }

    pub fn was_killed(&self) -> bool {
        self.status.signal() == Some(libc::SIGKILL)
    }

    #[track_caller]
    pub fn killed(self) -> Self {
        assert!(self.was_killed(), "it should have been killed: {self}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.mentions(text), "it should say {text:?}: {self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.mentions(text), "it should not say {text:?}: {self}");
        self
    }

    /// Checks that the output is a few lines, and none of them a dump of the input.
    #[track_caller]
    pub fn briefly(self) -> Self {
        assert!(self.stderr.lines().count() <= 6 && self.stderr.len() < 1000, "{self}");
        self
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`chferry {}` ended with {}\n{}{}", self.arguments, self.status, self.stdout, self.stderr)
    }
}

pub fn signal(pid: u32, number: libc::c_int) {
    // SAFETY: `kill` touches no memory.
    assert_eq!(unsafe { libc::kill(pid.try_into().unwrap(), number) }, 0);
}

/// Leaves alone the file's offset, which the child shares.
fn read(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn split(line: &str) -> Vec<String> {
    let (mut words, mut quote) = (vec![None::<String>], None);
    for character in line.chars() {
        match (character, quote) {
            (' ', None) => words.push(None),
            ('\'' | '"', None) => (quote, _) = (Some(character), words.last_mut().unwrap().get_or_insert_default()),
            _ if quote == Some(character) => quote = None,
            _ => words.last_mut().unwrap().get_or_insert_default().push(character),
        }
    }
    words.into_iter().flatten().collect()
}
