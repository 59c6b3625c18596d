//! The input files: written when first needed, then reused.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use fs_err::File;

use crate::events::{COLUMNS, Events, Order};
use crate::server::{BY_TIME, Server, TABLE};
use crate::shapes::Shape;
use crate::{SCRATCH, airbyte};

/// Raise this when the files' contents change, so that old ones are not reused.
const VERSION: u32 = 1;
const ROWS_OF_A_SMALL_FILE: usize = 160;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    JsonLines,
    ShuffledJsonLines,
    Csv,
    Native,
    /// JSON Lines, which come through a pipe.
    Piped,
    /// Each record has its own text as a further field.
    WithPayload,
    Debezium,
    Gzip,
    /// A folder of JSON Lines.
    SmallFiles,
    Shaped {
        shape: Shape,
        is_csv: bool,
    },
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
            Format::JsonLines | Format::Piped => "events.jsonl".to_owned(),
            Format::WithPayload => "payloads.jsonl".to_owned(),
            Format::ShuffledJsonLines => "shuffled.jsonl".to_owned(),
            Format::Csv => "events.csv".to_owned(),
            Format::Native => "events.native".to_owned(),
            Format::Debezium => "debezium.jsonl".to_owned(),
            Format::Gzip => "events.jsonl.gz".to_owned(),
            Format::SmallFiles => "events".to_owned(),
            Format::Shaped { shape, is_csv } => format!("{shape:?}.{}", if is_csv { "csv" } else { "jsonl" }),
            Format::Airbyte { streams } => format!("airbyte-{streams}/{}", airbyte::MESSAGES),
            Format::AirbyteWithStates => "airbyte-states.jsonl".to_owned(),
        });
        if path.exists() {
            return Ok(path);
        }
        eprintln!("writing {}", path.display());
        fs_err::create_dir_all(path.parent().unwrap_or(&dir))?;
        let draft = tempfile::tempdir_in(root.join(SCRATCH))?;
        let (partial, json) =
            (draft.path().join("data"), || Input { format: Format::JsonLines, ..self }.prepare(root, server));
        match self.format {
            Format::Native => write_native(&json()?, &partial, server)?,
            Format::Gzip => {
                let mut packed = GzEncoder::new(File::create(&partial)?, Compression::default());
                io::copy(&mut File::open(json()?)?, &mut packed).and_then(|_| packed.try_finish())?;
            }
            Format::SmallFiles => split(&json()?, &partial)?,
            _ => self.write_text(&partial)?,
        }
        if let Format::Airbyte { streams } = self.format {
            airbyte::write_connector(&path, streams)?;
        }
        // Or the kernel would write it out during a measurement.
        crate::measure::output_of(std::process::Command::new("sync").arg("--file-system").arg(&partial))?;
        fs_err::rename(partial, &path)?;
        Ok(path)
    }

    fn write_text(self, path: &Path) -> Result<()> {
        let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
        let order = if self.format == Format::ShuffledJsonLines { Order::Shuffled } else { Order::ByTime };
        match self.format {
            Format::Shaped { shape, is_csv } => {
                return Ok(shape.write(self.rows, is_csv, &mut file).and_then(|()| file.flush())?);
            }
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
                Format::Debezium => {
                    line.extend_from_slice(br#"{"before":null,"after":"#);
                    events.write_json(&mut line);
                    let source = format!(
                        r#"{{"connector":"postgresql","ts_ms":1775000000000,"schema":"public","table":"events","lsn":{row}}}"#
                    );
                    write!(line, r#","source":{source},"op":"c"}}"#)?;
                }
                Format::WithPayload => {
                    events.write_json(&mut line);
                    let payload = serde_json::to_string(str::from_utf8(&line)?)?;
                    line.pop();
                    write!(line, r#","payload":{payload}}}"#)?;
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

fn split(json: &Path, folder: &Path) -> Result<()> {
    fs_err::create_dir(folder)?;
    let mut lines = BufReader::new(File::open(json)?).lines().map(|line| line.map(|line| line + "\n"));
    for number in 0.. {
        let text: String = lines.by_ref().take(ROWS_OF_A_SMALL_FILE).collect::<io::Result<_>>()?;
        if text.is_empty() {
            break;
        }
        fs_err::write(folder.join(format!("{number:06}.jsonl")), text)?;
    }
    Ok(())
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
