//! The server's own records, in SQLite. Every call blocks, and a write is on disk when it returns.

pub mod cipher;

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params};
use rusqlite_migration::{M, Migrations};
use serde::Serialize;
use serde::de::DeserializeOwned;

use chferry_core::{Error, Explain, Result};

use crate::{Problem, Reply};
use cipher::Cipher;

/// A new one goes last, and none is ever edited.
const MIGRATIONS: &[M<'_>] =
    &[M::up(include_str!("migrations/001_records.sql")), M::up(include_str!("migrations/002_runs.sql"))];

pub struct Store {
    /// `server` in the data folder. Only its owner can enter it.
    pub folder: PathBuf,
    database: Mutex<Connection>,
    cipher: Cipher,
    _lock: File,
}

pub fn folder_in(data_dir: &Path) -> PathBuf {
    data_dir.join("server")
}

impl Store {
    pub fn open(folder: &Path, secret_key: Option<&str>) -> Result<Self> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        created.explain(|| format!("cannot create {}", folder.display()))?;
        let lock = fs_err::File::create(folder.join("lock"))?.into_file();
        lock.try_lock().map_err(|_| {
            Error::new(format!("another server uses {}", folder.display()))
                .with_hint("stop it, or give this one its own --data-dir")
        })?;
        let path = folder.join("records.sqlite");
        let database = connect(&path).map_err(|error| {
            Error::new(format!("cannot open {}", path.display()))
                .with_cause(error)
                .with_hint("check the disk; if a later version of chferry wrote the file, run that version")
        })?;
        let key_path = folder.join("secret-key");
        let first_record = "SELECT kind || '/' || name, document FROM records LIMIT 1";
        let sample: Option<(String, Vec<u8>)> =
            database.query_row(first_record, [], |row| row.try_into()).optional().map_err(Problem::from)?;
        let wrong_key = || {
            Error::usage("the secret key is not the one that encrypted the server's records")
                .with_hint(format!("set CHFERRY_SECRET_KEY as it was before, or restore {}", key_path.display()))
        };
        let cipher = match secret_key {
            Some(key) => Cipher::new(key),
            None if sample.is_some() && !key_path.exists() => return Err(wrong_key()),
            None => Cipher::new(&cipher::kept_secret(&key_path, cipher::random_secret)?.0),
        };
        if sample.is_some_and(|(place, sealed)| cipher.open(&place, &sealed).is_none()) {
            return Err(wrong_key());
        }
        Ok(Self { folder: folder.into(), database: Mutex::new(database), cipher, _lock: lock })
    }

    /// For a module's own tables, which are not encrypted. Everyone else waits meanwhile.
    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Reply<T> {
        Ok(work(&mut self.database.lock())?)
    }

    pub fn get<T: DeserializeOwned>(&self, kind: &str, name: &str) -> Reply<Option<T>> {
        let sealed: Option<Vec<u8>> = self.with(|database| {
            let mut query = database.prepare_cached("SELECT document FROM records WHERE kind = ? AND name = ?")?;
            query.query_row([kind, name], |row| row.get(0)).optional()
        })?;
        sealed.map(|sealed| self.unseal(kind, name, &sealed)).transpose()
    }

    /// In the order of their names.
    pub fn list<T: DeserializeOwned>(&self, kind: &str) -> Reply<Vec<T>> {
        let rows: Vec<(String, Vec<u8>)> = self.with(|database| {
            let mut query = database.prepare_cached("SELECT name, document FROM records WHERE kind = ? ORDER BY 1")?;
            query.query_map([kind], |row| row.try_into())?.collect()
        })?;
        rows.iter().map(|(name, sealed)| self.unseal(kind, name, sealed)).collect()
    }

    /// Keeps any document, encrypted. A `kind` that is no resource's is a place for what the API never shows.
    pub fn put(&self, kind: &str, name: &str, document: &impl Serialize) -> Reply<()> {
        self.put_using(kind, name, document, None)
    }

    /// As `put`, with the kinds and names of all that the document refers to.
    pub fn put_using(
        &self,
        kind: &str,
        name: &str,
        document: &impl Serialize,
        uses: Option<&[(&str, &str)]>,
    ) -> Reply<()> {
        let plain = serde_json::to_vec(document).map_err(Problem::internal)?;
        let sealed = self.cipher.seal(&format!("{kind}/{name}"), &plain);
        self.with(|database| {
            let transaction = database.transaction()?;
            let upsert = "INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET document = ?3";
            transaction.execute(upsert, params![kind, name, sealed])?;
            if let Some(uses) = uses {
                transaction.execute("DELETE FROM uses WHERE kind = ? AND name = ?", [kind, name])?;
                for &(used_kind, used_name) in uses {
                    transaction.execute("INSERT INTO uses VALUES (?, ?, ?, ?)", [kind, name, used_kind, used_name])?;
                }
            }
            transaction.commit()
        })
    }

    pub fn remove(&self, kind: &str, name: &str) -> Reply<()> {
        self.with(|database| database.execute("DELETE FROM records WHERE kind = ? AND name = ?", [kind, name]))?;
        Ok(())
    }

    /// The kinds and names of the resources that refer to this one.
    pub fn users_of(&self, kind: &str, name: &str) -> Reply<Vec<(String, String)>> {
        self.with(|database| {
            let mut query = database.prepare("SELECT kind, name FROM uses WHERE used_kind = ? AND used_name = ?")?;
            query.query_map([kind, name], |row| row.try_into())?.collect()
        })
    }

    fn unseal<T: DeserializeOwned>(&self, kind: &str, name: &str, sealed: &[u8]) -> Reply<T> {
        let place = format!("{kind}/{name}");
        let document = self.cipher.open(&place, sealed).and_then(|plain| serde_json::from_slice(&plain).ok());
        document.ok_or_else(|| Problem::internal(format_args!("the record {place} is damaged")))
    }
}

fn connect(path: &Path) -> Result<Connection, rusqlite_migration::Error> {
    let mut database = Connection::open(path)?;
    database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
    Migrations::from_slice(MIGRATIONS).to_latest(&mut database)?;
    Ok(database)
}
