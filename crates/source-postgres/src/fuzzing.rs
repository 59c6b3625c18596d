//! The way in for the fuzz targets. `None` is any fault.

use std::io::{self, Cursor, Read, Write};
use std::sync::Arc;

use chferry_core::{Batch, DataType, Shape, Stop};

use crate::client::Connection;
use crate::fault::Halt;
pub use crate::log::fuzzing::follow;
use crate::values::{Cell, Kind, RowWriter};

#[derive(Clone, Copy)]
pub struct Type(pub(crate) Kind);

impl Type {
    pub fn new(send_function: &str, array: bool) -> Self {
        Self(Kind { array, ..Kind::of_send_function(send_function) })
    }

    pub fn data_type(self, modifier: i32, nullable: bool) -> DataType {
        self.0.data_type(modifier, nullable)
    }

    pub fn has_binary_form(self) -> bool {
        self.0.has_binary_form()
    }

    /// What Postgres prints for a value that COPY gives.
    pub fn text(self, value: &[u8]) -> Option<String> {
        self.cell(Some(value)).text(self.0).ok()?
    }

    fn cell(self, value: Option<&[u8]>) -> Cell<'_> {
        value.map_or(Cell::Null, if self.has_binary_form() { Cell::Binary } else { Cell::Text })
    }
}

/// Takes `stream` for the server's answer to a COPY of these columns.
pub fn copy(stream: Vec<u8>, chunk_bytes: usize, columns: &[(&str, Type)], shape: &Arc<Shape>) -> Option<Vec<Batch>> {
    let mut connection = Connection::new(Box::new(Recording(Cursor::new(stream))), Halt::new(&Stop::default()));
    let (mut writer, mut batches) = (RowWriter::new(shape), Vec::new());
    let copied = connection.copy("", "", chunk_bytes, |rows, _| {
        loop {
            writer.rows.begin();
            let binding = writer.bind(columns.iter().map(|(name, column)| Some((*name, column.0))));
            for mut row in rows.clone() {
                let cells = columns.iter().map(|(_, column)| row.value().map(|value| column.cell(value)));
                let cells = cells.collect::<Result<Vec<_>, _>>()?;
                cells.iter().enumerate().try_for_each(|(index, cell)| writer.push(&binding, index, *cell))?;
                writer.end_row(&binding, String::new, || cells.iter().copied());
            }
            if let Some(batch) = writer.settle()? {
                batches.push(batch);
                return Ok(());
            }
        }
    });
    copied.ok().map(|()| batches)
}

/// A server that has said all in advance, and does not listen.
struct Recording(Cursor<Vec<u8>>);

impl Read for Recording {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out)
    }
}

impl Write for Recording {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
