//! Advisory file locks, which the kernel frees however a process ends.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;

use crate::error::{Error, IoContext};

/// One opening of a lock file. Two openings exclude each other even within a process.
#[derive(Debug)]
pub(crate) struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    pub fn open(path: PathBuf) -> Result<Self, Error> {
        let file = File::options().write(true).create(true).truncate(false).open(&path).cannot("open", &path)?;
        Ok(Self { file, path })
    }

    pub fn exclusive(&self) -> Result<(), Error> {
        self.wait_for(File::lock)
    }

    pub fn shared(&self) -> Result<(), Error> {
        self.wait_for(File::lock_shared)
    }

    pub fn try_exclusive(&self) -> Result<bool, Error> {
        self.granted(self.file.try_lock())
    }

    pub fn try_shared(&self) -> Result<bool, Error> {
        self.granted(self.file.try_lock_shared())
    }

    pub fn release(&self) {
        // Fails only on a closed file.
        let _ = self.file.unlock();
    }

    fn wait_for(&self, lock: fn(&File) -> io::Result<()>) -> Result<(), Error> {
        loop {
            match lock(&self.file) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome.cannot("lock", &self.path),
            }
        }
    }

    fn granted(&self, attempt: Result<(), TryLockError>) -> Result<bool, Error> {
        match attempt {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error).cannot("lock", &self.path),
        }
    }
}

impl Drop for Lock {
    /// Closing is not enough: a child that another thread is just starting shares the open file until its `exec`.
    fn drop(&mut self) {
        self.release();
    }
}
