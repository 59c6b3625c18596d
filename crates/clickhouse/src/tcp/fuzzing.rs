//! The way in for the fuzz targets.

use std::io;

use super::connection::{Reply, next_reply, read_hello};
use super::output::Statement;
use super::wire::Cells;
use crate::read::json_rows;
use crate::{Scanned, ServerError};

/// Reads a server's greeting and its replies to one statement, and puts each block to the uses that a client has.
pub fn replies(mut stream: &[u8], compresses: bool, blocks: &mut Vec<Vec<Cells>>) -> Result<Scanned, ServerError> {
    read_hello(&mut stream)?;
    let mut scanned = Scanned::default();
    loop {
        match next_reply(&mut stream, compresses, &mut scanned)? {
            Reply::Block(block) => {
                Statement::new("SHOW TABLES", "TSV")?.write(&block, &mut io::sink())?;
                _ = json_rows(&Vec::from_iter(block.iter().flatten().flatten().copied()));
                blocks.push(block);
            }
            Reply::WantsData => {}
            Reply::End => return Ok(scanned),
        }
    }
}
