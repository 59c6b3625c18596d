//! The way in for the fuzz targets.

use std::io::Read;
use std::path::Path;

use chferry_core::Result;

use super::{Commit, Outbox, Waybill};

/// An outbox, as a restart reads it.
pub struct LeftOutbox(Outbox);

#[derive(Debug, PartialEq)]
pub struct LeftCommit {
    pub json: String,
    /// The shares of each block that is yet to be shipped.
    pub unsent: Vec<Vec<Vec<u8>>>,
}

impl LeftOutbox {
    pub fn open(data_dir: &Path) -> Result<Self> {
        Outbox::open(data_dir, "server", "sync").map(Self)
    }

    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// `None` if the outbox is damaged.
    pub fn unfinished(&self) -> Result<Option<Vec<LeftCommit>>> {
        let left = |commit: &Commit| {
            let unsent = commit.blocks.iter().filter(|(waybill, _)| !self.0.is_crossed_off(waybill.batch));
            let unsent = unsent.map(|(waybill, _)| self.shares(waybill)).collect();
            LeftCommit { json: serde_json::to_string(commit).expect("commits are plain data"), unsent }
        };
        Ok(self.0.unfinished()?.map(|commits| commits.iter().map(left).collect()))
    }

    fn shares(&self, waybill: &Waybill) -> Vec<Vec<u8>> {
        let read = |share| {
            let mut bytes = Vec::new();
            self.0.read_share(waybill, share)?.read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        let count = waybill.route.as_ref().map_or(1, |route| route.shares.len());
        (0..count).map(read).collect::<Result<_>>().expect("a whole block can be read")
    }
}
