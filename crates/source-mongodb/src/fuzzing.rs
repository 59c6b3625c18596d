//! The way in for the fuzz targets.

use std::sync::Arc;

use chferry_core::{Batch, Result, Rows, Shape};

use crate::values::Writer;

/// The batch of some documents in BSON.
pub fn read(documents: &[&[u8]], has_text_ids: Option<bool>, shape: &Arc<Shape>) -> Result<Batch> {
    let fill = |rows: &mut Rows| {
        let mut writer = Writer::new(rows, has_text_ids);
        Ok(documents.iter().try_for_each(|document| writer.write(rows, document, ""))?)
    };
    Rows::new(shape.clone()).decode(None, fill).map(|(batch, ())| batch)
}
