//! The input files: written when first needed, then reused.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err::File;

use crate::events::{COLUMNS, Events, Order};
use crate::server::{BY_TIME, Server, TABLE};
use crate::{SCRATCH, airbyte};

/// Raise this when the files' contents change, so that old ones are not reused.
const VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    JsonLines,
    ShuffledJsonLines,
    Csv,
    Native,
    /// Airbyte messages, with a connector that prints them. Its streams take turns.
    Airbyte {
        streams: u64,
    },
    /// The messages of one stream, with a state after every hundredth record.
    AirbyteWithStates,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Input {
    pub format: Format,
    pub rows: u64,
}

impl Input {
    /// Returns the file, which exists only once it is whole.
    pub fn prepare(self, root: &Path, server: &Server) -> Result<PathBuf> {
        let dir = root.join(format!("v{VERSION}-{}-rows", self.rows));
        let path = dir.join(match self.format {
            Format::JsonLines => "events.jsonl".to_owned(),
            Format::ShuffledJsonLines => "shuffled.jsonl".to_owned(),
            Format::Csv => "events.csv".to_owned(),
            Format::Native => "events.native".to_owned(),
            Format::Airbyte { streams } => format!("airbyte-{streams}/{}", airbyte::MESSAGES),
            Format::AirbyteWithStates => "airbyte-states.jsonl".to_owned(),
        });
        if path.exists() {
            return Ok(path);
        }
        eprintln!("writing {}", path.display());
        fs_err::create_dir_all(path.parent().unwrap_or(&dir))?;
        let partial = tempfile::NamedTempFile::new_in(root.join(SCRATCH))?.into_temp_path();
        if self.format == Format::Native {
            let json = Input { format: Format::JsonLines, ..self }.prepare(root, server)?;
            write_native(&json, &partial, server)?;
        } else {
            self.write_text(&partial)?;
        }
        if let Format::Airbyte { streams } = self.format {
            airbyte::write_connector(&path, streams)?;
        }
        // Or the kernel would write it out during a measurement.
        File::open(&partial)?.sync_all()?;
        partial.persist(&path)?;
        Ok(path)
    }

    fn write_text(self, path: &Path) -> Result<()> {
        let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
        let order = if self.format == Format::ShuffledJsonLines { Order::Shuffled } else { Order::ByTime };
        match self.format {
            Format::Csv => writeln!(file, "{}", COLUMNS.map(|column| column.name).join(","))?,
            Format::Airbyte { streams } => airbyte::write_statuses(&mut file, streams, "STARTED")?,
            _ => {}
        }
        let (mut events, mut line, mut row) = (Events::new(self.rows, order), Vec::new(), 0);
        while events.advance()? {
            line.clear();
            match self.format {
                Format::Csv => events.write_csv(&mut line),
                Format::Airbyte { streams } => airbyte::write_record(&mut line, row % streams, &events)?,
                Format::AirbyteWithStates => {
                    airbyte::write_record(&mut line, 0, &events)?;
                    if row % 100 == 99 {
                        airbyte::write_state(&mut line, row)?;
                    }
                }
                _ => events.write_json(&mut line),
            }
            line.push(b'\n');
            file.write_all(&line)?;
            row += 1;
        }
        if let Format::Airbyte { streams } = self.format {
            airbyte::write_statuses(&mut file, streams, "COMPLETE")?;
        }
        Ok(file.flush()?)
    }
}

/// ClickHouse encodes it, in key order and in large blocks, so that the floor owes nothing to our own encoder.
fn write_native(json: &Path, native: &Path, server: &Server) -> Result<()> {
    server.reset()?;
    server.create_table(BY_TIME)?;
    crate::measure::output_of(&mut server.insert_command(json, "JSONEachRow"))?;
    server.query(&format!("OPTIMIZE TABLE {TABLE} FINAL"))?;
    let settings = "max_threads = 1, max_block_size = 262144, preferred_block_size_bytes = 0";
    server.download(&format!("SELECT * FROM {TABLE} SETTINGS {settings} FORMAT Native"), native)?;
    server.reset()
}
