//! JSON and CSV files, folders and standard input as a source.
//!
//! `target` lists the files, and `progress` tells which parts of them are new. `input` makes text of their bytes,
//! `layout` finds its format, and `chunker` cuts it into whole records. `delivery` has those decoded on every core,
//! by `json`, `csv` or `debezium`, and hands on the batches in order. `read` ties these together.

mod chunk;
mod chunker;
mod csv;
mod debezium;
mod delivery;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod input;
mod json;
mod layout;
mod masks;
mod names;
mod options;
mod pattern;
mod progress;
mod read;
mod sample;
mod session;
mod target;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chferry_core::source::{FieldList, Output, ReadPlan, Source, Stream, Updates};
use chferry_core::{Context, Error, Result};
use serde_json::Value;

use input::{Origin, Pace, Pipe};
pub use options::{DateOrder, Decimal, Escapes, FileOptions, Format};
use session::Session;
use target::Target;

const STDIN: &str = "stdin";
/// How many files discovery tries, if the first ones are empty.
const SAMPLED_FILES: usize = 16;

/// One stream, from a file, a folder, a pattern, a pipe or `-`.
pub struct FileSource {
    /// `None` for `-`.
    target: Option<Target>,
    options: FileOptions,
    scratch_dir: PathBuf,
    /// Started by the first call that needs it, and shared by discovery and the read.
    pipe: Option<Arc<Pipe>>,
}

impl FileSource {
    /// `scratch_dir` takes the unnamed copy of a pipe that a first load may have to read twice.
    pub fn new(source: &str, options: FileOptions, scratch_dir: PathBuf) -> Result<Self> {
        options.check()?;
        if source.is_empty() {
            return Err(Error::usage("the source is empty").with_hint("give a path, or - for standard input"));
        }
        let target = (source != "-").then(|| Target::new(source)).transpose()?;
        Ok(Self { target, options, scratch_dir, pipe: None })
    }

    /// `None` if the source can be read only once.
    fn files(&self) -> Option<&Target> {
        let is_special = |path: &Path| path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        self.target.as_ref().filter(|target| !is_descriptor(target.path()) && !is_special(target.path()))
    }

    /// The pipe and its name.
    fn pipe(&mut self, context: &Context) -> (Arc<Pipe>, String) {
        let path = self.target.as_ref().map(Target::path);
        let name = path.filter(|path| !is_descriptor(path)).and_then(Path::file_name);
        let start = || Pipe::start(path.map(Path::to_owned), self.scratch_dir.clone(), context.stop.clone());
        (self.pipe.get_or_insert_with(start).clone(), name.map_or(STDIN.into(), |name| name.to_string_lossy().into()))
    }
}

impl Source for FileSource {
    fn address(&self) -> String {
        self.target.as_ref().map_or("-".into(), |target| target.path().display().to_string())
    }

    fn recall(&mut self, memory: &Value) {
        self.options = self.options.or(serde_json::from_value(memory.clone()).unwrap_or_default());
    }

    fn memory(&self) -> Value {
        serde_json::to_value(&self.options).unwrap_or_default()
    }

    fn discover(&mut self, context: &Context) -> Result<Vec<Stream>> {
        let options = self.options.clone();
        let session = Session::new(&options, context, None);
        let mut stream = Stream { fields_are: FieldList::Sampled, ..Stream::default() };
        if options.holds_events() {
            stream.updates = Updates::Always;
        } else if options.source_table.is_some() {
            return Err(Error::usage("--source-table chooses among change events").with_hint("add --format debezium"));
        }
        if let Some(target) = self.files() {
            target.check_exists()?;
            let entries = target.list(&session)?;
            stream.name = target.stream_name();
            stream.estimated_bytes = Some(entries.iter().map(|entry| entry.stat.size).sum());
            (stream.incremental, stream.repeatable) = (true, true);
            if entries.is_empty() {
                context.report(chferry_core::Report::Warning(&format!(
                    "there are no files to read in {}",
                    self.address()
                )));
            }
            for entry in entries.iter().filter(|entry| entry.stat.size > 0).take(SAMPLED_FILES) {
                let origin = Origin::File(entry.path.clone());
                sample::sample(&mut stream, &origin, &entry.name, Pace::Growing, entries.len() == 1, &session)?;
                if !stream.fields.is_empty() {
                    break;
                }
            }
        } else {
            let (pipe, name) = self.pipe(context);
            stream.name = names::stem(&name).to_owned();
            sample::sample(&mut stream, &Origin::Pipe(pipe), &name, Pace::Eager(Duration::MAX), true, &session)?;
        }
        Ok(vec![stream])
    }

    fn read(&mut self, plan: &ReadPlan, output: &dyn Output, context: &Context) -> Result<()> {
        let options = self.options.clone();
        let session = Session::new(&options, context, Some(plan));
        match self.files() {
            _ if plan.streams.is_empty() => Ok(()),
            Some(target) => read::read_files(target, plan, output, &session),
            None => {
                let (pipe, name) = self.pipe(context);
                read::read_pipe(&pipe, &name, plan, output, &session)
            }
        }
    }
}

/// Such a path names something else in each run, even when that is a file.
fn is_descriptor(path: &Path) -> bool {
    ["/dev/stdin", "/dev/fd", "/proc/self/fd"].iter().any(|start| path.starts_with(start))
}
