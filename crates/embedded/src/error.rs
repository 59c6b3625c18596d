//! What can go wrong, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use crate::fetch::PACKAGE;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },

    #[error("there is no download of the embedded ClickHouse for {os} on {arch}")]
    UnsupportedPlatform { os: &'static str, arch: &'static str },

    #[error("CHFERRY_LIBCHDB names {}, which is not a file", path.display())]
    LibraryMissing { path: PathBuf },

    #[error("cannot download the embedded ClickHouse: npm is not installed")]
    NpmMissing,

    #[error("cannot download the embedded ClickHouse: {reason}")]
    Download { reason: String },

    #[error("the download of the embedded ClickHouse does not have the expected SHA-512 digest")]
    DigestMismatch,

    #[error("the embedded ClickHouse cannot listen on port {port}, which is in use")]
    PortTaken { port: u16 },

    #[error("the embedded ClickHouse is already in use on HTTP port {http_port} and TCP port {tcp_port}")]
    PortsDiffer { http_port: u16, tcp_port: u16 },

    #[error("cannot load the embedded ClickHouse from {}: {reason}", path.display())]
    LibraryUnusable { path: PathBuf, reason: String },

    #[error("the embedded ClickHouse did not start: {reason}")]
    Start { reason: String, log: PathBuf },

    #[error("the embedded ClickHouse is running but does not answer")]
    Unresponsive { log: PathBuf },
}

impl Error {
    /// What the user can do about it.
    pub fn hint(&self) -> Option<String> {
        let own_library = format!("set CHFERRY_LIBCHDB to the libchdb.so of the npm package {PACKAGE}");
        let install_npm = "`apt install npm`, `dnf install npm` or `brew install node`";
        Some(match self {
            Self::Io { source, .. } => match source.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    "free some space, or choose another disk with --data-dir or CHFERRY_CACHE_DIR".to_owned()
                }
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::NotADirectory => {
                    "choose a folder that you can write to with --data-dir or CHFERRY_CACHE_DIR".to_owned()
                }
                _ => return None,
            },
            Self::UnsupportedPlatform { .. } => {
                "set CHFERRY_LIBCHDB to a chDB 26.7 library for this platform, or name a server with --to".to_owned()
            }
            Self::LibraryMissing { .. } => format!("{own_library}, or unset it to have that downloaded"),
            Self::NpmMissing => format!("install npm ({install_npm}), or {own_library}"),
            Self::Download { .. } => {
                format!("check the network and `npm config get registry`, update npm ({install_npm}), or {own_library}")
            }
            Self::DigestMismatch => format!("try again, check `npm config get registry`, or {own_library}"),
            Self::PortTaken { port } => format!("stop the program that uses port {port}, or choose another port"),
            Self::PortsDiffer { .. } => {
                "leave the ports out to share it, or first stop the other commands that use this data folder".to_owned()
            }
            Self::LibraryUnusable { .. } => format!("delete the file if it is a damaged download, or {own_library}"),
            Self::Start { log, .. } | Self::Unresponsive { log } => format!("its log is {}", log.display()),
        })
    }
}

/// Gives an I/O error the action and the path that failed.
pub(crate) trait IoContext<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, Error>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::Io { action, path: path.to_owned(), source })
    }
}
