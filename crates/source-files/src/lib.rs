//! JSON and CSV files, folders and standard input as a source.

mod options;

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use chferry_core::source::{FieldList, Output, ReadPlan, Source, Stream};
use chferry_core::{Context, Explain, Result, Rows};
pub use options::{DateOrder, Decimal, Escapes, FileOptions, Format};
use serde_json::Value;

pub struct FileSource {
    path: PathBuf,
    options: FileOptions,
}

impl FileSource {
    pub fn new(source: &str, options: FileOptions, _scratch_dir: PathBuf) -> Result<Self> {
        options.check()?;
        Ok(Self { path: if source == "-" { source.into() } else { std::path::absolute(source)? }, options })
    }
}

impl Source for FileSource {
    fn address(&self) -> String {
        self.path.display().to_string()
    }

    fn recall(&mut self, memory: &Value) {
        self.options = self.options.or(serde_json::from_value(memory.clone()).unwrap_or_default());
    }

    fn memory(&self) -> Value {
        serde_json::to_value(&self.options).unwrap_or_default()
    }

    fn discover(&mut self, _context: &Context) -> Result<Vec<Stream>> {
        let name = self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let repeatable = self.address() != "-";
        Ok(vec![Stream { name, fields_are: FieldList::Sampled, repeatable, ..Stream::default() }])
    }

    fn read(&mut self, plan: &ReadPlan, output: &dyn Output, _context: &Context) -> Result<()> {
        let input: Box<dyn Read> = match self.address().as_str() {
            "-" => Box::new(std::io::stdin()),
            path => Box::new(std::fs::File::open(path).explain(|| format!("cannot read {path}"))?),
        };
        let mut lines = BufReader::new(input).lines().enumerate();
        let mut rows = Rows::new(plan.streams[0].shape.clone());
        loop {
            let chunk = lines.by_ref().take(2000).map(|(at, line)| Ok((at + 1, line?))).collect::<Result<Vec<_>>>()?;
            if chunk.is_empty() {
                return output.complete(0, None);
            }
            let (batch, ()) = rows.decode(None, |rows| {
                chunk.iter().try_for_each(|(at, line)| rows.push_json_record(line.as_bytes(), || format!("line {at}")))
            })?;
            output.batch(0, batch)?;
            output.checkpoint(chferry_core::source::Checkpoint::of(0, None))?;
        }
    }
}
