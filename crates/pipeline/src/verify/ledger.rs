//! The hashes of rows, kept by the first byte of their key's hash: in memory while they are few, else on disk.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use chferry_core::{Explain, Result};

pub(super) const DRAWERS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Entry {
    pub key: u64,
    pub row: u64,
    pub flags: u8,
    /// A change's position and order. Of equals, the later entry wins.
    pub rank: (u128, u64),
}

impl Entry {
    pub const DELETED: u8 = 1;
    /// The source left out some of its values, so only its key can be compared.
    pub const PARTIAL: u8 = 2;
    /// In a table: the sync brought it.
    pub const BROUGHT: u8 = 4;
    const RANKED: u8 = 128;

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// Several streams share one, and so one budget.
pub(super) struct Ledger {
    /// It has no name, so nothing is left of it however the process ends.
    file: File,
    file_size: u64,
    /// By stream, once it has an entry.
    drawers: Vec<Vec<Drawer>>,
    held: usize,
    memory: usize,
}

#[derive(Clone, Default)]
struct Drawer {
    bytes: Vec<u8>,
    /// Each place and length in the file.
    earlier: Vec<(u64, usize)>,
}

impl Ledger {
    pub fn new(folder: &Path, streams: usize, memory: usize) -> Result<Self> {
        let file = fs_err::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        let file = file.explain(|| format!("cannot make a scratch file in {}", folder.display()))?;
        Ok(Self { file, file_size: 0, drawers: vec![Vec::new(); streams], held: 0, memory })
    }

    pub fn add(&mut self, stream: usize, entries: impl IntoIterator<Item = Entry>) -> Result<()> {
        let drawers = &mut self.drawers[stream];
        drawers.resize(DRAWERS, Drawer::default());
        for Entry { key, row, flags, rank } in entries {
            let (bytes, is_ranked) = (&mut drawers[(key >> 56) as usize].bytes, rank != (0, 0));
            let before = bytes.capacity();
            bytes.extend_from_slice(&(u128::from(key) << 64 | u128::from(row)).to_le_bytes());
            bytes.push(flags | if is_ranked { Entry::RANKED } else { 0 });
            if is_ranked {
                bytes.extend(rank.0.to_le_bytes().into_iter().chain(rank.1.to_le_bytes()));
            }
            self.held += bytes.capacity() - before;
        }
        if self.held > self.memory { self.spill().explain(|| "cannot write to the data folder".into()) } else { Ok(()) }
    }

    pub fn forget(&mut self, stream: usize) {
        self.drawers[stream].clear();
    }

    fn spill(&mut self) -> std::io::Result<()> {
        for drawer in self.drawers.iter_mut().flatten().filter(|drawer| !drawer.bytes.is_empty()) {
            let bytes = std::mem::take(&mut drawer.bytes);
            self.file.write_all(&bytes)?;
            drawer.earlier.push((self.file_size, bytes.len()));
            self.file_size += bytes.len() as u64;
        }
        self.held = 0;
        Ok(())
    }

    /// The drawer's entries whose key is wanted, by key, and a key's in the order in which they were added.
    pub fn open(&self, stream: usize, drawer: usize, is_wanted: impl Fn(u64) -> bool) -> Result<Vec<Entry>> {
        let Some(drawer) = self.drawers[stream].get(drawer) else { return Ok(Vec::new()) };
        let (mut entries, mut bytes) = (Vec::new(), Vec::new());
        let mut take = |mut bytes: &[u8]| {
            entries.extend(std::iter::from_fn(|| read(&mut bytes)).filter(|entry| is_wanted(entry.key)))
        };
        for (place, length) in &drawer.earlier {
            bytes.resize(*length, 0);
            self.file.read_exact_at(&mut bytes, *place)?;
            take(&bytes);
        }
        take(&drawer.bytes);
        entries.sort_by_key(|entry| entry.key);
        Ok(entries)
    }
}

fn read(bytes: &mut &[u8]) -> Option<Entry> {
    let (hashes, flags) = (u128::from_le_bytes(split(bytes)?), u8::from_le_bytes(split(bytes)?));
    let is_ranked = flags & Entry::RANKED != 0;
    let rank = if is_ranked { (u128::from_le_bytes(split(bytes)?), u64::from_le_bytes(split(bytes)?)) } else { (0, 0) };
    Some(Entry { key: (hashes >> 64) as u64, row: hashes as u64, flags: flags & !Entry::RANKED, rank })
}

pub(super) fn split<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_back_in_order_through_the_disk() {
        let (mut random, folder) = (fastrand::Rng::with_seed(1), tempfile::tempdir().unwrap());
        let mut ledger = Ledger::new(folder.path(), 2, 5000).unwrap();
        let mut added = [Vec::new(), Vec::new()];
        for _ in 0..3000 {
            let rank = if random.bool() { (random.u128(..), random.u64(..)) } else { (0, 0) };
            let entry = Entry { key: random.u64(..500) << 55, row: random.u64(..), flags: random.u8(..8), rank };
            let stream = random.usize(..2);
            added[stream].push(entry);
            ledger.add(stream, [entry]).unwrap();
        }
        assert!(ledger.file_size > 0);
        for (stream, mut added) in added.into_iter().enumerate() {
            added.sort_by_key(|entry| entry.key);
            let found = (0..DRAWERS).flat_map(|drawer| ledger.open(stream, drawer, |_| true).unwrap());
            assert_eq!(Vec::from_iter(found), added);
        }
    }
}
