//! A server's process, which can be ended and started again.

use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

use crate::{Daemon, Home};

/// A server that keeps its data and its port when it is started again.
pub trait Restart: Send + Sync {
    fn process(&self) -> &Restartable;
    fn revive(&self) -> Result<()>;

    /// In order, if the server has a way.
    fn shut_down(&self) -> Result<()> {
        self.process().crash();
        Ok(())
    }

    fn restart(&self, is_orderly: bool) -> Result<()> {
        if is_orderly {
            self.shut_down()?
        } else {
            self.process().crash()
        }
        self.revive()
    }
}

pub struct Restartable {
    daemon: Mutex<Option<Daemon>>,
    server: Command,
    stop_signal: &'static str,
}

impl Restartable {
    /// It does not run yet.
    pub(crate) fn new(server: Command, stop_signal: &'static str) -> Self {
        Self { daemon: Mutex::new(None), server, stop_signal }
    }

    pub(crate) fn revive(&self, home: &Home, is_ready: impl FnMut() -> bool) -> Result<()> {
        let mut daemon = home.start(&self.server, self.stop_signal)?;
        daemon.wait_until(is_ready)?;
        *self.daemon() = Some(daemon);
        Ok(())
    }

    /// Ends the server as a crash would, so that it recovers from its log.
    pub fn crash(&self) {
        *self.daemon() = None;
    }

    /// For a server that has been asked to shut down.
    pub(crate) fn wait_for_end(&self) {
        // Only its end stops this wait.
        let _ = self.daemon().take().map(|mut daemon| daemon.wait_until(|| false));
    }

    pub fn pid(&self) -> Result<u32> {
        self.daemon().as_ref().map(Daemon::pid).context("the server is not running")
    }

    pub fn log(&self) -> String {
        self.daemon().as_ref().map(Daemon::log).unwrap_or_default()
    }

    fn daemon(&self) -> MutexGuard<'_, Option<Daemon>> {
        self.daemon.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
