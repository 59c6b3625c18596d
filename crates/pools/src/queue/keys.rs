//! The idempotency keys that a queue remembers. A key is written with its events, and outlives them in a file of its
//! own: `OFFSET.keys` has those of the segment `OFFSET.log`.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fs_err as fs;
use parking_lot::Mutex;

use chferry_core::Result;

use super::record::Key;
use super::{files_in, path_of, write_whole};

const KIND: &str = "keys";
/// The number is the version of the format: then 16 bytes for each key.
const HEAD: &[u8; 16] = b"chferry keys/1 \n";
const KEPT_FOR: Duration = Duration::from_hours(24);
/// With those of the latest file, they fit a table of 35 MB.
const MOST_KEPT: usize = 1_000_000;

#[derive(Default)]
pub struct Keys {
    pub known: Mutex<HashMap<[u8; 12], [u8; 4]>>,
    /// From the oldest.
    files: Mutex<VecDeque<KeyFile>>,
}

struct KeyFile {
    path: PathBuf,
    count: usize,
    written: SystemTime,
}

impl Keys {
    pub fn load(folder: &Path) -> Result<Self> {
        let keys = Self::default();
        for (_, path) in files_in(folder, KIND)? {
            let found = read(&path)?;
            keys.known.lock().extend(found.iter().map(|key| (key.name, key.request)));
            keys.files.lock().push_back(KeyFile {
                count: found.len(),
                written: fs::metadata(&path)?.modified()?,
                path,
            });
        }
        keys.forget_old()?;
        Ok(keys)
    }

    /// Keeps the keys of a segment that is about to be removed.
    pub fn keep(&self, folder: &Path, segment_start: u64, keys: &[Key]) -> Result<()> {
        let path = path_of(folder, segment_start, KIND);
        write_whole(&path, &Vec::from_iter(HEAD.iter().copied().chain(keys.iter().flat_map(|key| key.to_bytes()))))?;
        let mut files = self.files.lock();
        files.retain(|file| file.path != path);
        files.push_back(KeyFile { path, count: keys.len(), written: SystemTime::now() });
        Ok(())
    }

    pub fn forget_old(&self) -> Result<()> {
        let mut files = self.files.lock();
        while let Some(oldest) = files.front() {
            let newer: usize = files.iter().skip(1).map(|file| file.count).sum();
            if newer < MOST_KEPT && oldest.written.elapsed().unwrap_or_default() < KEPT_FOR {
                break;
            }
            let (keys, mut known) = (read(&oldest.path)?, self.known.lock());
            keys.iter().for_each(|key| _ = known.remove(&key.name));
            drop(known);
            fs::remove_file(&oldest.path)?;
            files.pop_front();
        }
        Ok(())
    }
}

fn read(path: &Path) -> Result<Vec<Key>> {
    Ok(fs::read(path)?.strip_prefix(HEAD).unwrap_or_default().chunks_exact(16).map(Key::from_bytes).collect())
}
