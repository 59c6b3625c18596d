//! A sync into memory, whose rows are shown as text.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chferry_core::source::{Checkpoint, Extent, Output, ReadPlan, Source, StreamPlan};
use chferry_core::{Batch, Column, Context, Error, Reject, Report, Result, Scalar, Shape, Stop};
use chferry_source_files::{FileOptions, FileSource};
use clap::Parser;
use parking_lot::Mutex;
use serde_json::Value;

pub struct Folder(pub tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        let mut file = std::fs::File::options().append(true).open(self.path(name)).unwrap();
        file.write_all(content.as_ref()).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        std::fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn sync(&self, name: &str) -> Sync {
        Sync {
            source: self.path(name).to_str().unwrap().into(),
            scratch_dir: self.path(".scratch"),
            options: FileOptions::default(),
            shape: Shape::inferring(),
            extent: Extent::New,
            position: None,
            can_restart: true,
            follow: false,
            workers: 3,
            fails_at_batch: None,
            stop: Stop::default(),
            seen: Arc::default(),
        }
    }
}

pub struct Sync {
    source: String,
    scratch_dir: PathBuf,
    pub options: FileOptions,
    pub shape: Arc<Shape>,
    pub extent: Extent,
    pub position: Option<Value>,
    pub can_restart: bool,
    pub follow: bool,
    pub workers: usize,
    pub fails_at_batch: Option<usize>,
    pub stop: Stop,
    pub seen: Arc<Mutex<Seen>>,
}

/// What one run gave.
#[derive(Debug, Default)]
pub struct Seen {
    /// Each as `name=value name=value`, without nulls. Texts stand in single quotes.
    pub rows: Vec<String>,
    pub rejects: Vec<Reject>,
    pub warnings: Vec<String>,
    pub attention: Vec<String>,
    /// The rows that the last checkpoint covers.
    pub covered: usize,
    pub position: Option<Value>,
    pub batches: usize,
    pub checkpoints: usize,
    pub restarts: usize,
    pub is_complete: bool,
    pub error: Option<Error>,
}

impl Sync {
    pub fn flags(mut self, flags: &str) -> Self {
        #[derive(Parser)]
        struct Command {
            #[command(flatten)]
            options: FileOptions,
        }
        self.options = Command::parse_from(["chferry"].into_iter().chain(flags.split_whitespace())).options;
        self
    }

    pub fn source(&self) -> Result<FileSource> {
        FileSource::new(&self.source, self.options.clone(), self.scratch_dir.clone())
    }

    /// As in the pipeline, the next run goes on from the position, into a live table if this one completed.
    pub fn attempt(&mut self) -> Seen {
        let error = self.read().err();
        let seen = Seen { error, ..std::mem::take(&mut *self.seen.lock()) };
        self.position = seen.position.clone().or(self.position.take().filter(|_| seen.restarts == 0));
        self.can_restart &= !seen.is_complete;
        seen
    }

    #[track_caller]
    pub fn run(&mut self) -> Seen {
        let seen = self.attempt();
        assert!(seen.error.is_none() && seen.is_complete, "{:?}", seen.error);
        seen
    }

    /// The rows of a run without rejects.
    #[track_caller]
    pub fn rows(&mut self) -> Vec<String> {
        let seen = self.run();
        assert_eq!(seen.rejects, []);
        seen.rows
    }

    /// The message and the hint of a run that fails before any row is covered.
    #[track_caller]
    pub fn error(&mut self) -> String {
        let seen = self.attempt();
        assert!(!seen.is_complete && seen.covered == 0, "{} rows stand", seen.rows.len());
        let error = seen.error.unwrap();
        format!("{error}; {}", error.hint().unwrap_or_default())
    }

    /// Follows while `act` runs, then stops.
    pub fn while_following(&mut self, act: impl FnOnce(&Mutex<Seen>)) -> Seen {
        struct StopOnDrop(Stop);
        impl Drop for StopOnDrop {
            fn drop(&mut self) {
                self.0.request();
            }
        }
        (self.follow, self.stop) = (true, Stop::default());
        let (stop, seen) = (StopOnDrop(self.stop.clone()), self.seen.clone());
        let seen = std::thread::scope(|scope| {
            let run = scope.spawn(|| self.attempt());
            let stop = stop;
            act(&seen);
            drop(stop);
            run.join().unwrap()
        });
        (self.follow, self.stop) = (false, Stop::default());
        assert!(seen.error.is_none(), "{:?}", seen.error);
        seen
    }

    fn read(&self) -> Result<()> {
        let seen = self.seen.clone();
        let reporter = move |report: Report<'_>| {
            if let Report::Warning(text) = report {
                seen.lock().warnings.push(text.into());
            }
        };
        let context = Context { stop: self.stop.clone(), reporter: Arc::new(reporter) };
        let mut source = self.source()?;
        let stream = StreamPlan {
            stream: source.discover(&context)?.remove(0),
            extent: self.extent,
            position: self.position.clone(),
            shape: self.shape.clone(),
            can_restart: self.can_restart,
        };
        let plan = ReadPlan {
            streams: vec![stream],
            shared_position: None,
            follow: self.follow,
            flush_every: Duration::from_millis(20),
            workers: NonZeroUsize::new(self.workers).unwrap(),
            memory: 256 << 20,
            rate: None,
        };
        source.read(&plan, self, &context)
    }
}

impl Output for Sync {
    fn batch(&self, _stream: usize, batch: Batch) -> Result<()> {
        let mut seen = self.seen.lock();
        if self.fails_at_batch == Some(seen.batches) {
            return Err(Error::new("the destination is gone"));
        }
        let mut rows = vec![Vec::new(); batch.rows];
        let names = batch.schema.fields.iter().map(|field| field.name.as_str()).chain(["__rescued"]);
        for (name, column) in names.zip(batch.columns.iter().chain([&batch.rescued])) {
            for (row, cell) in rows.iter_mut().zip(column.iter().flat_map(cells)) {
                row.extend(
                    cell.filter(|cell| name != "__rescued" || cell != "''").map(|cell| format!("{name}={cell}")),
                );
            }
        }
        seen.batches += 1;
        seen.rows.extend(rows.iter().map(|row| row.join(" ")));
        seen.rejects.extend(batch.rejects);
        Ok(())
    }

    fn checkpoint(&self, mut checkpoint: Checkpoint) -> Result<()> {
        let seen = &mut *self.seen.lock();
        (seen.covered, seen.position) = (seen.rows.len(), checkpoint.streams.remove(0).1.or(seen.position.take()));
        seen.checkpoints += 1;
        Ok(())
    }

    fn truncate(&self, _stream: usize, _change: chferry_core::Change) -> Result<()> {
        panic!("plain files have no truncates")
    }

    fn ask_attention(&self, message: String) {
        self.seen.lock().attention.push(message);
    }

    fn restart(&self, _stream: usize) -> Result<()> {
        let seen = &mut *self.seen.lock();
        assert!(self.can_restart && !seen.is_complete);
        self.shape.restart();
        *seen = Seen { restarts: seen.restarts + 1, warnings: std::mem::take(&mut seen.warnings), ..Seen::default() };
        Ok(())
    }

    fn complete(&self, _stream: usize, position: Option<Value>) -> Result<()> {
        let seen = &mut *self.seen.lock();
        assert!(!seen.is_complete);
        self.shape.freeze(|_| true);
        (seen.is_complete, seen.covered, seen.position) = (true, seen.rows.len(), position);
        Ok(())
    }
}

fn cells(column: &Column) -> Vec<Option<String>> {
    let values: Vec<_> =
        column.values().map(|value| value.map(|bytes| show(bytes, column.data_type().scalar))).collect();
    if !column.data_type().array {
        return values;
    }
    let bounds = [0].iter().chain(column.offsets()).zip(column.offsets());
    let list = |values: &[Option<String>]| {
        values.iter().map(|value| value.as_deref().unwrap_or("null")).collect::<Vec<_>>().join(",")
    };
    bounds.map(|(start, end)| Some(format!("[{}]", list(&values[*start as usize..*end as usize])))).collect()
}

fn show(bytes: &[u8], scalar: Scalar) -> String {
    let integer = || i64::from_le_bytes(bytes.try_into().unwrap());
    match scalar {
        Scalar::String | Scalar::Unknown => format!("'{}'", str::from_utf8(bytes).unwrap()),
        Scalar::Bool => (bytes == [1]).to_string(),
        Scalar::INT64 => integer().to_string(),
        Scalar::Float64 => format!("{:?}", f64::from_le_bytes(bytes.try_into().unwrap())),
        Scalar::Date32 => date(i32::from_le_bytes(bytes.try_into().unwrap()).into()),
        Scalar::TIMESTAMP => {
            let (seconds, micros) = (integer() / 1_000_000, integer() % 1_000_000);
            let fraction = if micros == 0 { String::new() } else { format!(".{micros:06}") };
            let (day, hour, minute, second) = (seconds / 86400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
            format!("{}T{hour:02}:{minute:02}:{second:02}{fraction}", date(day))
        }
        _ => format!("{scalar:?}{bytes:x?}"),
    }
}

/// Right from 1970 to 2099.
fn date(mut days: i64) -> String {
    for year in 1970.. {
        for (month, length) in (1..).zip([31, 28 + i64::from(year % 4 == 0), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]) {
            if days < length {
                return format!("{year}-{month:02}-{:02}", days + 1);
            }
            days -= length;
        }
    }
    unreachable!()
}

/// A first load of one file.
pub fn load(name: &str, content: impl AsRef<[u8]>, flags: &str) -> Seen {
    let folder = Folder::new();
    folder.write(name, content);
    folder.sync(name).flags(flags).run()
}

#[track_caller]
pub fn check(name: &str, content: impl AsRef<[u8]>, flags: &str, rows: &[&str]) {
    let seen = load(name, &content, flags);
    let input = String::from_utf8_lossy(content.as_ref());
    assert_eq!(seen.rejects, [], "{input:?}");
    assert_eq!(seen.rows, rows, "{input:?}");
}

#[track_caller]
pub fn check_error(name: &str, content: impl AsRef<[u8]>, flags: &str, parts: &[&str]) {
    let folder = Folder::new();
    folder.write(name, content);
    assert_mentions(&folder.sync(name).flags(flags).error(), parts);
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}

/// Each reject as `position record`.
pub fn rejected(seen: &Seen) -> Vec<String> {
    seen.rejects
        .iter()
        .map(|reject| format!("{} {}", reject.position, String::from_utf8_lossy(&reject.record)))
        .collect()
}

#[track_caller]
pub fn wait_for(seen: &Mutex<Seen>, condition: impl Fn(&Seen) -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition(&seen.lock()) {
        assert!(Instant::now() < deadline, "still only {} rows", seen.lock().rows.len());
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(content: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(content.as_ref(), 1).unwrap()
}

/// JSON lines with these ids.
pub fn lines(ids: std::ops::Range<usize>) -> String {
    ids.map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

/// As [`lines`], with enough white space for a thousand to fill a chunk.
pub fn wide_lines(ids: std::ops::Range<usize>) -> String {
    lines(ids).replace('\n', &format!("{}\n", " ".repeat(1100)))
}

/// The rows of [`lines`].
pub fn ids(ids: std::ops::Range<usize>) -> Vec<String> {
    ids.map(|id| format!("id={id}")).collect()
}
