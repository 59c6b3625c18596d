//! The contract between a source and the pipeline.
//!
//! A source knows nothing of ClickHouse, modes or tables. It lists its streams, and then gives an ordered flow of
//! batches, checkpoints and completions to an [`Output`].

use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::{Batch, Change, Context, Field, Result, Shape};

pub trait Source: Send {
    /// What names this source from run to run, without any secret: an absolute path, or a connector and the path of
    /// its config. It does no slow work.
    fn address(&self) -> String;

    /// Receives a text that tells this sync from every other, on any destination, and is the same on every run: a
    /// name for what the sync holds at the source can be made from it. It comes before `recall`.
    fn identify(&mut self, _sync: &str) {}

    /// Receives what [`Self::memory`] gave in the last run of this sync. It comes before discovery.
    fn recall(&mut self, _memory: &Value) {}

    /// What later runs must repeat, such as a connector's version or a file's dialect. It is asked for after
    /// discovery, stored at the destination, and holds no secret.
    fn memory(&self) -> Value {
        Value::Null
    }

    /// Takes a config that its caller keeps, in place of a file. It comes first.
    fn configure(&mut self, config: KeptConfig) -> Result<()> {
        if config.values.as_object().is_some_and(serde_json::Map::is_empty) {
            return Ok(());
        }
        Err(crate::Error::usage("only an Airbyte connector has a config").with_hint("leave it out"))
    }

    /// The JSON Schema of its config, if it has one. It needs no config itself.
    fn specification(&mut self, _context: &Context) -> Result<Option<Value>> {
        Ok(None)
    }

    /// Lists the streams. It consumes nothing that `read` needs.
    fn discover(&mut self, context: &Context) -> Result<Vec<Stream>>;

    /// Proves that the source can be read, or says what to fix.
    fn check(&mut self, context: &Context) -> Result<()> {
        self.discover(context).map(drop)
    }

    /// As `check`, for a sync that would read the source's log. Gives each setting and right that it lacks for that.
    fn check_for_log(&mut self, context: &Context) -> Result<Vec<crate::Error>> {
        self.check(context).map(|()| Vec::new())
    }

    /// Reads the planned streams into `output`, after `discover`.
    ///
    /// An error from `output` ends the read and is returned as it is. When a stop is requested, a following source
    /// gives a last checkpoint and returns `Ok`; any other returns [`Error::interrupted`](crate::Error::interrupted).
    /// Either way it returns promptly, even while it waits for input.
    fn read(&mut self, plan: &ReadPlan, output: &dyn Output, context: &Context) -> Result<()>;

    /// Whether a following `read` returned because the source has other streams now. The sync then starts again,
    /// from discovery.
    fn has_new_streams(&self) -> bool {
        false
    }

    /// Where the source's log ends now, if nobody else can read it while a sync does. Any other source says `None`.
    fn end_of_exclusive_log(&mut self, _context: &Context) -> Result<Option<Value>> {
        Ok(None)
    }

    /// Whether a sync at this shared position has every change up to such an end.
    fn has_reached(&self, _position: &Value, _end: &Value) -> bool {
        true
    }

    /// Called in place of `read` when a sync refuses the streams that were discovered, so that what earlier runs hold
    /// at the source does it no harm meanwhile.
    fn stand_down(&mut self, _context: &Context) -> Result<()> {
        Ok(())
    }

    /// Frees whatever a sync holds at the source, when that sync is dropped.
    fn release(&mut self, _context: &Context) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone)]
pub struct KeptConfig {
    pub values: Value,
    /// Stores the whole config when the source has changed it, as by rotating a token.
    pub save: Arc<SaveConfig>,
}

pub type SaveConfig = dyn Fn(&Value) -> Result<()> + Send + Sync;

#[derive(Clone, Debug, Default)]
pub struct Stream {
    pub name: String,
    pub namespace: Option<String>,
    /// Its namespace is the one that the source's address names, so its table is named without it.
    pub in_default_namespace: bool,
    /// For a stream that comes and goes in pieces, which one this is. The pieces share its name and its table, and are
    /// otherwise streams of their own: each is read, kept and pruned by itself.
    pub part: Option<String>,
    /// Declared by the source, or inferred from a sample.
    pub fields: Vec<Field>,
    /// The declared or sampled members of its objects, named with dots. They count as fields if objects are flattened.
    pub members: Arc<[Field]>,
    pub fields_are: FieldList,
    /// Field names; empty if the source does not say.
    pub key: Vec<String>,
    pub cursor: Option<String>,
    /// Whether the source can give only what is new since a position.
    pub incremental: bool,
    /// Whether a second read would give the same records again. False for standard input.
    pub repeatable: bool,
    pub updates: Updates,
    /// Although it has no log, its batches say in which order their rows count, and it may truncate.
    pub has_own_order: bool,
    /// Any field can hold several values, and one value means an array of one. So a column that meets both becomes
    /// an array, not text.
    pub implicit_arrays: bool,
    /// The key says nothing that queries would look for, so only a table that needs it is sorted by it.
    pub key_is_opaque: bool,
    /// The field that a table without a key is best sorted by.
    pub timestamp: Option<String>,
    /// Left out unless it is named.
    pub system: bool,
    /// It gives the rows of other streams again, so a pattern with a wildcard does not choose it either.
    pub is_alias: bool,
    pub estimated_rows: Option<u64>,
    pub estimated_bytes: Option<u64>,
}

/// Whether a stream's rows can be updates and deletes of earlier ones, which only a keyed table makes sense of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Updates {
    #[default]
    Unknown,
    /// A table with a log: when it is followed, or asked for what is new without a cursor.
    FromLog,
    /// Its records are change events.
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FieldList {
    /// The source declares these types; records may still bring other fields.
    #[default]
    Declared,
    /// As `Declared`, but these are all the fields there are, as in a table.
    DeclaredWhole,
    /// Guessed from the first records, for showing. A sync infers for itself.
    Sampled,
    /// As `Sampled`, but these are all the names there are: a header, or a sample that was the whole input.
    SampledWhole,
}

impl FieldList {
    pub fn is_declared(self) -> bool {
        matches!(self, Self::Declared | Self::DeclaredWhole)
    }

    pub fn is_whole(self) -> bool {
        matches!(self, Self::DeclaredWhole | Self::SampledWhole)
    }
}

impl Stream {
    /// The name that patterns match and users see.
    pub fn label(&self) -> String {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}.")).unwrap_or_default();
        let part = self.part.as_ref().map(|part| format!("/{part}")).unwrap_or_default();
        format!("{namespace}{}{part}", self.name)
    }
}

pub struct ReadPlan {
    /// An [`Output`] names a stream by its index here.
    pub streams: Vec<StreamPlan>,
    /// The last checkpoint's shared position.
    pub shared_position: Option<Value>,
    /// Keep going after catching up. Each stream is completed once it has first caught up, and then goes on.
    pub follow: bool,
    /// While following, the longest that a change should wait for its checkpoint.
    pub flush_every: Duration,
    pub workers: NonZeroUsize,
    /// The bytes that the source may hold in its own buffers.
    pub memory: usize,
    /// The rows a second that [`Output::batch`] holds the source to. It should not fetch many seconds' worth at once.
    pub rate: Option<NonZeroU64>,
}

pub struct StreamPlan {
    /// As discovered, with the user's key and cursor in place.
    pub stream: Stream,
    pub extent: Extent,
    /// The stream's last checkpoint. Under [`Extent::Everything`], it is one of an interrupted read of everything.
    pub position: Option<Value>,
    /// What to decode into, with [`Rows`](crate::Rows). Streams that go to one table share it, and must settle and
    /// hand on their batches one at a time.
    pub shape: Arc<Shape>,
    /// Whether nobody reads the stream's rows yet, so that [`Output::restart`] is allowed until it is completed.
    pub can_restart: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    /// All that the source has now.
    Everything,
    /// What is new since the position; all, if there is none.
    New,
}

/// Where a source puts what it reads. Calls may come from any thread, and count in the order in which they are made.
/// They block while the destination is behind.
pub trait Output: Sync {
    fn batch(&self, stream: usize, batch: Batch) -> Result<()>;

    /// Says that a read from these positions would give exactly what follows the batches so far. A source that
    /// cannot promise this gives no checkpoint. Rows reach a live table only once a checkpoint or completion covers
    /// them. Checkpoints are cheap, and only some are stored: give one after every batch if you can.
    fn checkpoint(&self, checkpoint: Checkpoint) -> Result<()>;

    /// Says that every row below this change's position and order is gone from the stream. Rows above it stay, also
    /// those given already: so this, after a new snapshot and at a place just below its rows, removes what it lacks.
    /// It takes effect with the checkpoint that covers it.
    fn truncate(&self, stream: usize, change: Change) -> Result<()>;

    /// Tells the user that the tables may differ from the source, and what to do. The run goes on, and exits with 3.
    fn ask_attention(&self, message: String);

    /// Whether the stream's rows replace all earlier ones, so that no later read goes on from where this one ends.
    fn is_overwritten(&self, _stream: usize) -> bool {
        false
    }

    /// Whether a row that the stream gives twice stays twice, since nothing replaces or removes its rows.
    fn is_appended(&self, _stream: usize) -> bool {
        false
    }

    /// Whether the stream's table has rows from a read that gave no position.
    fn has_unplaced_rows(&self, _stream: usize) -> bool {
        false
    }

    /// Whether the sync would take this stream, had discovery found it.
    fn would_select(&self, _stream: &Stream) -> bool {
        true
    }

    /// The position that `complete` gave when the stream's overwritten table was published, if that table could stay
    /// as it is.
    fn published_position(&self, _stream: usize) -> Option<Value> {
        None
    }

    /// In place of any batch and of `complete`: the stream has not changed since its published position.
    fn keep(&self, _stream: usize) -> Result<()> {
        Err(crate::Error::new("the stream has no published position"))
    }

    /// Withdraws all that the stream has given, in this run and in the interrupted ones that it goes on from.
    fn restart(&self, stream: usize) -> Result<()>;

    /// Says that the source has given all of the stream. Only this publishes a table. `position`, if any, is where a
    /// later read of [`Extent::New`] starts.
    fn complete(&self, stream: usize, position: Option<Value>) -> Result<()>;
}

#[derive(Default)]
pub struct Checkpoint {
    /// The streams whose earlier batches it covers, each with its position. `None` leaves a position as it was.
    pub streams: Vec<(usize, Option<Value>)>,
    /// A position that belongs to no single stream.
    pub shared_position: Option<Value>,
    /// Called once the destination has stored this checkpoint and every row that it covers.
    pub on_durable: Option<Box<dyn FnOnce() + Send>>,
}

impl Checkpoint {
    pub fn of(stream: usize, position: Option<Value>) -> Self {
        Self { streams: vec![(stream, position)], ..Self::default() }
    }
}
