//! The way in for the fuzz targets.

use std::path::Path;
use std::sync::Arc;

use chferry_core::{Batch, Context, Result, Rows, Shape};

use crate::FileOptions;
use crate::chunk::{Chunk, Decoded};
use crate::chunker::Chunker;
use crate::input::{Origin, Pace};
use crate::session::Session;

/// Reads a file on this thread, in chunks of about `chunk_bytes`.
pub fn read(path: &Path, options: &FileOptions, shape: &Arc<Shape>, chunk_bytes: usize) -> Result<Vec<Batch>> {
    let context = Context::silent();
    let mut session = Session::new(options, &context, None);
    session.samples = false;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut chunker = Chunker::open(&Origin::File(path.into()), &name, Pace::Whole, &session)?;
    let (mut rows, mut chunk, mut batches) = (Rows::new(shape.clone()), Chunk::default(), Vec::new());
    while !chunker.is_done() {
        chunker.next(&mut chunk, chunk_bytes, &session)?;
        chunk.decode(&mut rows, None, &session, |decoded| {
            if let Decoded::Batch(batch) = decoded {
                batches.push(batch);
            }
            Ok(())
        })?;
    }
    Ok(batches)
}
