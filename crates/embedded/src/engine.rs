//! The users' side: joining, reviving and leaving the one engine of a data folder.
//!
//! Three locks settle every race (see [`Folder`]). All that happens here happens under the gate, one user at a time.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Child;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, path, thread};

use crate::child::SHUTDOWN_LIMIT;
use crate::error::{Error, IoContext};
use crate::fetch::{self, FetchProgress};
use crate::folder::{Folder, Ports, Ready};
use crate::launch::{Launcher, POLL, START_LIMIT};
use crate::locks::Lock;
use crate::{Options, config};

const PING_LIMIT: Duration = Duration::from_secs(2);

/// A share in a running ClickHouse on 127.0.0.1. The engine stops when the last share, of any process, is gone.
pub struct Engine {
    launcher: Launcher,
    users: Lock,
    ports: Ports,
    pid: AtomicU32,
    confined: bool,
    /// The engine's process, if we started it.
    child: Mutex<Option<Child>>,
}

impl Engine {
    /// Joins the engine of `options.data_dir`, or starts it. `progress` is called only during the first download.
    pub fn attach(options: &Options, progress: &dyn Fn(FetchProgress)) -> Result<Self, Error> {
        let folder = Folder::create(&options.data_dir)?;
        let library = fetch::library(progress)?;
        let program = path::absolute(&options.program).cannot("find", &options.program)?;
        let asked = Ports { http: options.http_port.unwrap_or(0), tcp: options.tcp_port.unwrap_or(0) };

        let _gate = enter_gate(&folder)?;
        let password = folder.password()?;
        let users = Lock::open(folder.users_lock())?;
        let launcher = Launcher { folder, options: Options { program, ..options.clone() }, library, password };
        let (ready, child) = join_or_start(&launcher, &users, asked)?;
        launcher.folder.remember_ports(ready.ports)?;
        let Ready { ports, pid, confined } = ready;
        Ok(Self { launcher, users, ports, pid: pid.into(), confined, child: child.into() })
    }

    /// Starts the engine again if it has died, on the same ports and with the same password. Cheap if it is alive.
    pub fn revive(&self) -> Result<(), Error> {
        let folder = &self.launcher.folder;
        let _gate = enter_gate(folder)?;
        let ready = match running(folder)? {
            Some(ready) => ready,
            None => {
                let (ready, child) = self.launcher.start(self.ports)?;
                reap(self.child.lock().unwrap_or_else(PoisonError::into_inner).replace(child));
                ready
            }
        };
        self.pid.store(ready.pid, Ordering::Relaxed);
        Ok(())
    }

    pub fn http_port(&self) -> u16 {
        self.ports.http
    }

    pub fn tcp_port(&self) -> u16 {
        self.ports.tcp
    }

    pub fn user(&self) -> &str {
        config::USER
    }

    /// A generated one has only digits and letters, so it is safe in a URL.
    pub fn password(&self) -> &str {
        &self.launcher.password
    }

    /// The engine's process, as of the latest `attach` or `revive`.
    pub fn pid(&self) -> u32 {
        self.pid.load(Ordering::Relaxed)
    }

    /// False on a system without Landlock, where SQL can read any file that the user can.
    pub fn is_confined(&self) -> bool {
        self.confined
    }

    /// Returns whether the engine has ended.
    fn leave(&self) -> Result<bool, Error> {
        let _gate = enter_gate(&self.launcher.folder)?;
        Ok(leave_as_last(&self.users)? && wait_for_exit(&self.launcher.folder)?)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let ended = self.leave().unwrap_or(false);
        let child = self.child.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        match child {
            Some(mut child) if ended => drop(child.wait()),
            child => reap(child),
        }
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("ports", &self.ports).field("pid", &self.pid).finish_non_exhaustive()
    }
}

fn enter_gate(folder: &Folder) -> Result<Lock, Error> {
    let gate = Lock::open(folder.gate_lock())?;
    gate.exclusive()?;
    Ok(gate)
}

fn join_or_start(launcher: &Launcher, users: &Lock, asked: Ports) -> Result<(Ready, Option<Child>), Error> {
    let folder = &launcher.folder;
    // Waits out an engine that is shutting down. Once we have this, none can begin to.
    users.shared()?;
    let running = running(folder)?;
    if let Some(ready) = running.filter(|ready| satisfies(ready.ports, asked)) {
        return Ok((ready, None));
    }
    let required = if leave_as_last(users)? {
        if !wait_for_exit(folder)? {
            return Err(Error::Unresponsive { log: folder.log() });
        }
        asked
    } else {
        // Others rely on their ports, even if the engine has died under them.
        let theirs = running.map(|ready| ready.ports).or_else(|| folder.last_ports()).unwrap_or(asked);
        if !satisfies(theirs, asked) {
            return Err(Error::PortsDiffer { http_port: theirs.http, tcp_port: theirs.tcp });
        }
        theirs
    };
    users.shared()?;
    launcher.start(required).map(|(ready, child)| (ready, Some(child)))
}

fn satisfies(ports: Ports, asked: Ports) -> bool {
    [0, ports.http].contains(&asked.http) && [0, ports.tcp].contains(&asked.tcp)
}

/// Gives up our share, and tells whether it was the last.
fn leave_as_last(users: &Lock) -> Result<bool, Error> {
    users.release();
    // If the lock cannot even be shared, the engine has noticed first and taken it.
    let last = users.try_exclusive()? || !users.try_shared()?;
    users.release();
    Ok(last)
}

/// The engine, if there is one. One that is still starting, or killed but not yet gone, is waited for.
fn running(folder: &Folder) -> Result<Option<Ready>, Error> {
    let deadline = Instant::now() + START_LIMIT;
    while exists(folder)? {
        if let Some(ready) = folder.ready().filter(|ready| is_serving(ready.ports.http)) {
            return Ok(Some(ready));
        }
        if Instant::now() > deadline {
            return Err(Error::Unresponsive { log: folder.log() });
        }
        thread::sleep(POLL);
    }
    Ok(None)
}

fn exists(folder: &Folder) -> Result<bool, Error> {
    Ok(!Lock::open(folder.engine_lock())?.try_shared()?)
}

fn wait_for_exit(folder: &Folder) -> Result<bool, Error> {
    let deadline = Instant::now() + 2 * SHUTDOWN_LIMIT;
    while exists(folder)? {
        if Instant::now() > deadline {
            return Ok(false);
        }
        thread::sleep(POLL);
    }
    Ok(true)
}

/// A dying engine refuses or drops the connection. One that is only slow to answer counts as alive.
fn is_serving(http_port: u16) -> bool {
    let ping = || {
        let mut stream = TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, http_port).into(), PING_LIMIT)?;
        stream.set_read_timeout(Some(PING_LIMIT))?;
        stream.write_all(b"GET /ping HTTP/1.0\r\n\r\n")?;
        stream.read_to_end(&mut Vec::new())
    };
    match ping() {
        Ok(reply_bytes) => reply_bytes > 0,
        Err(error) => matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut),
    }
}

/// Leaves no zombie behind in a long-lived process, whenever the engine ends.
fn reap(child: Option<Child>) {
    if let Some(mut child) = child {
        let _ = thread::Builder::new().name("engine-reaper".to_owned()).spawn(move || child.wait());
    }
}
