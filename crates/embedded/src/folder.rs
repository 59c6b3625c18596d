//! The files under `<data_dir>/clickhouse`. The engine can write only to `server`, and read only that and `config`.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, IoContext};
use crate::hex;

/// Relative to `server`, the engine's working folder.
pub(crate) const READY_FILE: &str = "engine.ready";
pub(crate) const LOG_FILE: &str = "engine.log";

#[derive(Debug, Clone)]
pub(crate) struct Folder {
    pub root: PathBuf,
}

/// Zero asks the system for any free port.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Ports {
    pub http: u16,
    pub tcp: u16,
}

/// What an engine says of itself once it listens.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ready {
    pub ports: Ports,
    pub pid: u32,
    pub confined: bool,
}

impl Folder {
    pub fn create(data_dir: &Path) -> Result<Self, Error> {
        fs::create_dir_all(data_dir).cannot("create", data_dir)?;
        let folder = Self { root: fs::canonicalize(data_dir).cannot("find", data_dir)?.join("clickhouse") };
        for dir in [folder.server(), folder.config().join("users.d")] {
            DirBuilder::new().recursive(true).mode(0o700).create(&dir).cannot("create", &dir)?;
        }
        Ok(folder)
    }

    pub fn server(&self) -> PathBuf {
        self.root.join("server")
    }

    pub fn config(&self) -> PathBuf {
        self.root.join("config")
    }

    pub fn log(&self) -> PathBuf {
        self.server().join(LOG_FILE)
    }

    /// The standard error of the latest engine, which says why it did not start.
    pub fn stderr(&self) -> PathBuf {
        self.root.join("stderr.log")
    }

    /// Held by whoever is starting, joining or leaving the engine.
    pub fn gate_lock(&self) -> PathBuf {
        self.root.join("gate.lock")
    }

    /// Shared by the engine's users. The engine waits to have it alone, and then stops.
    pub fn users_lock(&self) -> PathBuf {
        self.root.join("users.lock")
    }

    /// Held by the engine from before its first instruction until after its last.
    pub fn engine_lock(&self) -> PathBuf {
        self.root.join("engine.lock")
    }

    /// Meaningful only while the engine's lock is held.
    pub fn ready(&self) -> Option<Ready> {
        let [http, tcp, pid, confined] = read_numbers(&self.server().join(READY_FILE))?;
        Some(Ready { ports: ports(http, tcp)?, pid, confined: confined == 1 })
    }

    pub fn forget_ready(&self) -> Result<(), Error> {
        let path = self.server().join(READY_FILE);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome.cannot("remove", &path),
        }
    }

    pub fn last_ports(&self) -> Option<Ports> {
        let [http, tcp] = read_numbers(&self.root.join("ports"))?;
        ports(http, tcp)
    }

    pub fn remember_ports(&self, ports: Ports) -> Result<(), Error> {
        write_if_changed(&self.root.join("ports"), &format!("{}\t{}\n", ports.http, ports.tcp))
    }

    /// Made on first use. The caller holds the gate.
    pub fn password(&self) -> Result<String, Error> {
        let path = self.root.join("password");
        match fs::read_to_string(&path) {
            Ok(saved) if !saved.trim().is_empty() => return Ok(saved.trim().to_owned()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error).cannot("read", &path),
            _ => {}
        }
        let (source, mut random) = (Path::new("/dev/urandom"), [0; 16]);
        File::open(source).and_then(|mut file| file.read_exact(&mut random)).cannot("read", source)?;
        let password = hex(&random);
        write_if_changed(&path, &password)?;
        Ok(password)
    }
}

/// Atomic, and for the owner's eyes only.
pub(crate) fn write_if_changed(path: &Path, text: &str) -> Result<(), Error> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.as_file_mut().write_all(text.as_bytes())?;
        file.persist(path)?;
        Ok(())
    };
    write().cannot("write", path)
}

/// One line of numbers. Without its newline it is still being written.
fn read_numbers<const N: usize>(path: &Path) -> Option<[u32; N]> {
    let line = fs::read_to_string(path).ok()?;
    let numbers: Option<Vec<u32>> = line.strip_suffix('\n')?.split('\t').map(|field| field.parse().ok()).collect();
    numbers?.try_into().ok()
}

fn ports(http: u32, tcp: u32) -> Option<Ports> {
    Some(Ports { http: http.try_into().ok()?, tcp: tcp.try_into().ok()? })
}
