//! What has been read of which file, so that a later read takes only what is new.

mod ledger;
mod resume;
mod scan;

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::layout::Recipe;
pub use ledger::{Ledger, Mark, MarkId};
pub use scan::{Scan, Watches, is_unchanged_since};

/// How far one file has been read. Lengths count its text, after unpacking and decoding, so a file that is packed
/// when it is rotated is still known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub taken: Extent,
    pub lines: u64,
    /// What follows `taken` and was handed on as the last record, although it had no line end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open_record: Option<Extent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// `None` until a record has been read.
    pub recipe: Option<Recipe>,
}

/// A piece of text: its length and its XXH3 hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent(pub u64, pub u64);

/// What stays the same when a file is renamed: a hash of its device, its inode and, since inodes are used again, its
/// time of birth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub identity: Identity,
    pub size: u64,
    modified: SystemTime,
    /// Unlike `modified`, no program can set it back.
    changed: SystemTime,
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        let born = metadata.created().map_or(0, nanos);
        let changed = Duration::new(metadata.ctime().max(0).cast_unsigned(), metadata.ctime_nsec() as u32);
        Self {
            identity: Identity(hash(&[metadata.dev(), metadata.ino(), born])),
            size: metadata.len(),
            modified: metadata.modified().unwrap_or(UNIX_EPOCH),
            changed: UNIX_EPOCH + changed,
        }
    }

    /// Differs after any write, unless that came within the same tick of the file system's clock.
    fn stamp(&self) -> u64 {
        hash(&[self.identity.0, self.size, nanos(self.modified), nanos(self.changed)])
    }

    /// For how long the file has been left alone.
    fn age(&self) -> Duration {
        self.changed.elapsed().unwrap_or_default()
    }
}

fn nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

fn hash(numbers: &[u64]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>())
}
