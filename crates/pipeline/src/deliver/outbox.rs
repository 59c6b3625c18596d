//! The outbox: blocks for live tables, on disk with the checkpoint that covers them before any is shipped.
//!
//! `EPOCH-N.block` is a block's bytes, and becomes an empty `EPOCH-N.sent` when it is acknowledged. `EPOCH-N.commit`
//! lists blocks and state rows; it appears whole or not at all. A block that no commit lists never left this machine.

use std::fs::TryLockError;
use std::io::{BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fs_err::{self as fs, File};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_128};

use chferry_core::{Error, Result};

use super::{Removal, Waybill};
use crate::state::{BatchId, StateRow, held_elsewhere};

const FORMAT: u32 = 1;
/// A process that was killed keeps its lock until the system has freed its memory.
const DYING: Duration = Duration::from_millis(500);

pub(crate) struct Outbox {
    pub(super) folder: PathBuf,
    /// Named by the lease. It lives in the lock file, so whoever has this id also has the lock.
    pub id: u64,
    _lock: File,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Commit {
    pub id: BatchId,
    /// Each with the checksum of its bytes.
    pub blocks: Vec<(Waybill, u64)>,
    pub removals: Vec<Removal>,
    pub rows: Vec<StateRow>,
}

impl Commit {
    /// Whether it changes a live table, and so must be in the outbox first.
    pub fn is_journaled(&self) -> bool {
        !self.blocks.is_empty() || !self.removals.is_empty()
    }
}

impl Outbox {
    /// Locks the outbox of this sync and destination. The system frees the lock however the process ends.
    pub fn open(data_dir: &Path, destination: &str, sync: &str) -> Result<Self> {
        let folder =
            data_dir.join("outbox").join(format!("{:032x}", xxh3_128(format!("{destination}\0{sync}").as_bytes())));
        fs::create_dir_all(&folder)?;
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let mut lock = fs::OpenOptions::new().read(true).append(true).create(true).open(folder.join("lock"))?;
        let started = Instant::now();
        while let Err(refusal) = lock.file().try_lock() {
            match refusal {
                TryLockError::WouldBlock if started.elapsed() < DYING => std::thread::sleep(DYING / 50),
                TryLockError::WouldBlock => return Err(held_elsewhere(sync)),
                TryLockError::Error(error) => return Err(error.into()),
            }
        }
        let mut id = [0; 8];
        if lock.read_exact(&mut id).is_err() {
            id = fastrand::u64(..).to_le_bytes();
            lock.set_len(0)?;
            lock.write_all(&id)?;
        }
        Ok(Self { folder, id: u64::from_le_bytes(id), _lock: lock })
    }

    /// Writes a block to disk, and gives its checksum.
    pub fn hold(&self, batch: BatchId, block: impl Read) -> Result<u64> {
        let mut file = File::create(self.path(batch, "block"))?;
        let checksum = copy_with_checksum(block, &mut file)?;
        file.sync_data()?;
        Ok(checksum)
    }

    /// Once this returns, the commit's blocks will reach ClickHouse, by this run or the next.
    pub fn commit(&self, commit: &Commit) -> Result<()> {
        let text = serde_json::to_string(commit).expect("commits are plain data");
        let draft = self.path(commit.id, "draft");
        let mut file = File::create(&draft)?;
        file.write_all(format!("{FORMAT} {:x} {text}", xxh3_64(text.as_bytes())).as_bytes())?;
        file.sync_data()?;
        fs::rename(&draft, self.path(commit.id, "commit"))?;
        Ok(File::open(&self.folder)?.sync_all()?)
    }

    /// The bytes for one of the block's shards; without a cluster, all.
    pub fn read_share(&self, waybill: &Waybill, share: usize) -> Result<impl Read + use<>> {
        let shares = waybill.route.as_ref().map_or(&[][..], |route| &route.shares);
        let mut file = self.read(waybill.batch)?;
        file.seek(SeekFrom::Start(shares[..share].iter().map(|share| share.size).sum()))?;
        Ok(file.take(shares.get(share).map_or(waybill.size, |share| share.size)))
    }

    fn read(&self, batch: BatchId) -> Result<File> {
        Ok(File::open(self.path(batch, "block"))?)
    }

    pub fn is_crossed_off(&self, batch: BatchId) -> bool {
        self.path(batch, "sent").exists()
    }

    pub fn cross_off(&self, batch: BatchId) -> Result<()> {
        fs::rename(self.path(batch, "block"), self.path(batch, "sent"))?;
        Ok(File::create(self.path(batch, "sent")).map(drop)?)
    }

    /// Forgets a commit whose checkpoint is in ClickHouse.
    pub fn finish(&self, commit: &Commit) -> Result<()> {
        fs::remove_file(self.path(commit.id, "commit"))?;
        Ok(commit.blocks.iter().try_for_each(|(waybill, _)| fs::remove_file(self.path(waybill.batch, "sent")))?)
    }

    /// The commits that an earlier run left, in order; `None` if any is damaged, which is as good as a lost outbox.
    pub fn unfinished(&self) -> Result<Option<Vec<Commit>>> {
        let mut commits = Vec::new();
        for path in self.files()?.iter().filter(|path| path.extension().is_some_and(|kind| kind == "commit")) {
            match parse_commit(&fs::read(path)?)?.filter(|commit| *path == self.path(commit.id, "commit")) {
                Some(commit) if commit.blocks.iter().all(|(waybill, sum)| self.is_whole(waybill, *sum)) => {
                    commits.push(commit)
                }
                _ => return Ok(None),
            }
        }
        commits.sort_by_key(|commit| commit.id);
        Ok(Some(commits))
    }

    /// Empties the outbox for good: a commit that came back after a power cut would be sent again.
    pub fn clear(&self) -> Result<()> {
        let files = self.files()?;
        if !files.is_empty() {
            files.iter().try_for_each(fs::remove_file)?;
            File::open(&self.folder)?.sync_all()?;
        }
        Ok(())
    }

    /// Frees the room of blocks that will never be shipped.
    pub fn discard_uncommitted(&self) -> Result<()> {
        let Some(commits) = self.unfinished()? else { return Ok(()) };
        let kept: Vec<_> = commits
            .iter()
            .flat_map(|commit| &commit.blocks)
            .map(|(waybill, _)| self.path(waybill.batch, "block"))
            .collect();
        let is_waste = |path: &&PathBuf| {
            path.extension().is_some_and(|kind| kind == "block" || kind == "draft") && !kept.contains(path)
        };
        Ok(self.files()?.iter().filter(is_waste).try_for_each(fs::remove_file)?)
    }

    /// Whether the block has been sent, or can be, with each of its bytes in one share.
    fn is_whole(&self, waybill: &Waybill, checksum: u64) -> bool {
        let shared = waybill
            .route
            .as_ref()
            .map_or(waybill.size.into(), |route| route.shares.iter().map(|share| u128::from(share.size)).sum::<u128>());
        let matches = |file: File| {
            Ok(file.metadata()?.len() == waybill.size && copy_with_checksum(file, std::io::sink())? == checksum)
        };
        self.is_crossed_off(waybill.batch)
            || (shared == waybill.size.into() && self.read(waybill.batch).and_then(matches).unwrap_or(false))
    }

    /// Commits come first, so that clearing never leaves one without its blocks.
    fn files(&self) -> Result<Vec<PathBuf>> {
        let mut files = fs::read_dir(&self.folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        files.retain(|path| path.extension().is_some());
        files.sort_by_key(|path| path.extension().is_none_or(|kind| kind != "commit"));
        Ok(files)
    }

    fn path(&self, id: BatchId, kind: &str) -> PathBuf {
        self.folder.join(format!("{}-{}.{kind}", id.epoch, id.number))
    }
}

fn parse_commit(bytes: &[u8]) -> Result<Option<Commit>> {
    let text = String::from_utf8_lossy(bytes);
    let [format, checksum, json] = text.splitn(3, ' ').collect::<Vec<_>>()[..] else { return Ok(None) };
    if checksum != format!("{:x}", xxh3_64(json.as_bytes())) {
        return Ok(None);
    }
    if format.parse().is_ok_and(|format: u32| format > FORMAT) {
        return Err(Error::new("the outbox was written by a later version of chferry").with_hint("upgrade chferry"));
    }
    Ok(serde_json::from_str(json).ok())
}

fn copy_with_checksum(from: impl Read, mut to: impl Write) -> Result<u64> {
    use std::io::BufRead;
    let mut from = BufReader::with_capacity(256 << 10, from);
    let mut hasher = Xxh3::new();
    loop {
        let bytes = from.fill_buf()?;
        if bytes.is_empty() {
            return Ok(hasher.digest());
        }
        hasher.update(bytes);
        to.write_all(bytes)?;
        let length = bytes.len();
        from.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use chferry_clickhouse::TableName;

    use super::*;

    fn commit_block(outbox: &Outbox, number: u32) -> Commit {
        let batch = BatchId { epoch: 1, number };
        let waybill = Waybill {
            table: TableName::new("d", "t"),
            batch,
            columns: Vec::new(),
            rows: 1,
            size: 5,
            partitioned: false,
            null_is_default: false,
            queued: false,
            repeatable: false,
            in_order: false,
            parts_before: None,
            sealed_at: 0,
            route: None,
        };
        let commit = Commit {
            id: batch,
            blocks: vec![(waybill, outbox.hold(batch, &b"bytes"[..]).unwrap())],
            removals: Vec::new(),
            rows: Vec::new(),
        };
        outbox.commit(&commit).unwrap();
        commit
    }

    #[test]
    fn only_committed_blocks_come_back_and_in_order() {
        let folder = tempfile::tempdir().unwrap();
        let outbox = Outbox::open(folder.path(), "server", "sync").unwrap();
        let [finished, second, third] = [1, 2, 10].map(|number| commit_block(&outbox, number));
        outbox.hold(BatchId { epoch: 1, number: 11 }, &b"uncovered"[..]).unwrap();
        outbox.cross_off(finished.id).and_then(|()| outbox.finish(&finished)).unwrap();
        outbox.cross_off(second.id).unwrap();
        assert!(Outbox::open(folder.path(), "server", "sync").is_err(), "a second writer must not get the lock");

        let id = outbox.id;
        drop(outbox);
        let outbox = Outbox::open(folder.path(), "server", "sync").unwrap();
        let found: Vec<_> = outbox
            .unfinished()
            .unwrap()
            .unwrap()
            .iter()
            .map(|commit| (commit.id, outbox.is_crossed_off(commit.id)))
            .collect();
        assert_eq!((outbox.id, found), (id, vec![(second.id, true), (third.id, false)]));
    }

    #[test]
    fn a_writer_that_is_just_ending_is_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let first = Outbox::open(folder.path(), "server", "sync").unwrap();
        let id = first.id;
        std::thread::spawn(|| {
            std::thread::sleep(DYING / 20);
            drop(first);
        });
        assert_eq!(Outbox::open(folder.path(), "server", "sync").unwrap().id, id);
    }

    #[test]
    fn any_damage_counts_as_a_lost_outbox() {
        for kind in ["block", "commit"] {
            let folder = tempfile::tempdir().unwrap();
            let outbox = Outbox::open(folder.path(), "server", "sync").unwrap();
            let path = outbox.path(commit_block(&outbox, 1).id, kind);
            let mut bytes = fs::read(&path).unwrap();
            *bytes.last_mut().unwrap() ^= 1;
            fs::write(&path, bytes).unwrap();
            assert!(outbox.unfinished().unwrap().is_none(), "{kind}");
        }
    }
}
