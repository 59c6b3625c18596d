//! An SSH tunnel to the server, made by the system's `ssh`. It ends with us, however we end.

use std::fs::Permissions;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use chferry_clickhouse::Address;
use chferry_core::{Error, Explain, Result, Stop};
use chferry_source_airbyte::messages::{Arrival, Input};
use chferry_source_airbyte::process::{Guard, Process, command};

const OPENS_WITHIN: Duration = Duration::from_secs(60);
const OPTIONS: [&str; 7] = [
    "ExitOnForwardFailure=yes",
    "ConnectTimeout=30",
    "ServerAliveInterval=15",
    "LogLevel=ERROR",
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "NumberOfPasswordPrompts=1",
];

#[derive(Clone)]
pub struct Bastion {
    pub host: String,
    pub port: u16,
    pub user: String,
    /// As in a `.pub` file. Without it, the first key that the host shows is remembered in the data folder.
    pub host_key: Option<String>,
    pub login: Login,
}

#[derive(Clone)]
pub enum Login {
    Key(String),
    Password(String),
}

pub struct Tunnel {
    /// On loopback.
    pub entrance: SocketAddr,
    bastion: Bastion,
    /// The server's host and port, as the bastion knows them.
    exit: String,
    data_dir: PathBuf,
    ssh: Mutex<Option<Process>>,
}

impl Tunnel {
    pub fn open(bastion: Bastion, server: &Address, data_dir: &Path, stop: &Stop) -> Result<Self> {
        let entrance = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let exit = format!("{}:{}", server.host, server.port);
        let tunnel = Self { entrance, bastion, exit, data_dir: data_dir.to_owned(), ssh: Mutex::default() };
        tunnel.revive(stop).map(|()| tunnel)
    }

    /// Starts `ssh`, unless it is running.
    pub fn revive(&self, stop: &Stop) -> Result<()> {
        let ssh = &mut *self.ssh.lock();
        if let Some(running) = ssh
            && !has_ended(running)?
        {
            // Such as that the bastion cannot reach the server.
            return last_words(running)
                .map_or(Ok(()), |words| Err(Error::new("the SSH tunnel has trouble").with_cause(words)));
        }
        *ssh = None;
        let Bastion { host, port, .. } = &self.bastion;
        *ssh = Some(self.start(stop).explain(|| format!("cannot open an SSH tunnel through {host}:{port}"))?);
        Ok(())
    }

    fn start(&self, stop: &Stop) -> Result<Process> {
        let guard = Guard::new(&self.data_dir.join("tunnels"))?;
        let mut command = self.command(guard.folder())?;
        let mut ssh = guard.spawn(&mut command).map_err(|cause| {
            Error::usage("cannot run `ssh`").with_cause(cause).with_hint("install OpenSSH's client")
        })?;
        let started = Instant::now();
        // It listens only once it has logged in.
        while TcpStream::connect(self.entrance).is_err() {
            if has_ended(&mut ssh)? {
                return Err(Error::usage(last_words(&mut ssh).unwrap_or_else(|| "`ssh` has ended".into()))
                    .with_hint("check the tunnel's host, port, user, and key or password"));
            }
            if stop.wait(Duration::from_millis(10)) || started.elapsed() > OPENS_WITHIN {
                return Err(Error::new("it did not open in time"));
            }
        }
        Ok(ssh)
    }

    /// Secrets reach `ssh` as files in `folder`, which only we can enter.
    fn command(&self, folder: &Path) -> Result<Command> {
        let write = |name: &str, content: &str, mode: u32| {
            fs_err::write(folder.join(name), content)?;
            fs_err::set_permissions(folder.join(name), Permissions::from_mode(mode))
        };
        let Bastion { host, port, user, host_key, login } = &self.bastion;
        let mut ssh = command("ssh");
        ssh.current_dir(folder).args(["-N", "-F", "/dev/null", "-L", &format!("{}:{}", self.entrance, self.exit)]);
        ssh.args(["-p", &port.to_string(), "-l", user]);
        let mut options = OPTIONS.to_vec();
        match host_key {
            Some(key) => {
                write("known_hosts", &format!("bastion {}\n", key.trim()), 0o600)?;
                options.extend(["HostKeyAlias=bastion", "UserKnownHostsFile=known_hosts", "StrictHostKeyChecking=yes"]);
            }
            None => options.extend(["UserKnownHostsFile=../../known_hosts", "StrictHostKeyChecking=accept-new"]),
        }
        match login {
            Login::Key(key) => {
                write("key", &format!("{}\n", key.trim().replace("\r\n", "\n")), 0o600)?;
                ssh.args(["-i", &folder.join("key").display().to_string()]);
                options.push("BatchMode=yes");
            }
            Login::Password(password) => {
                write("password", &format!("{password}\n"), 0o600)?;
                write("askpass", "#!/bin/sh\nexec cat \"${0%/*}/password\"\n", 0o700)?;
                ssh.env("SSH_ASKPASS", folder.join("askpass")).env("SSH_ASKPASS_REQUIRE", "force");
                options.push("PreferredAuthentications=password,keyboard-interactive");
            }
        }
        ssh.args(options.into_iter().flat_map(|option| ["-o", option])).args(["--", host]);
        Ok(ssh)
    }
}

fn has_ended(ssh: &mut Process) -> Result<bool> {
    loop {
        let arrival = ssh.read(&mut [0; 256], Duration::from_millis(1))?;
        if arrival == Arrival::End || ssh.status().is_none() {
            return Ok(arrival == Arrival::End);
        }
    }
}

fn last_words(ssh: &mut Process) -> Option<String> {
    let errors = ssh.take_last_errors();
    let errors = String::from_utf8_lossy(&errors);
    let lines = Vec::from_iter(errors.lines().map(str::trim).filter(|line| !line.is_empty()));
    (!lines.is_empty()).then(|| lines[lines.len().saturating_sub(2)..].join(" "))
}
