//! The driver behind blocking calls that notice a halt, with replies left as raw BSON.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::OnceLock;
use std::time::Duration;

use futures_core::Stream;
use mongodb::bson::{Document, Timestamp, doc};
use mongodb::options::{ClientOptions, ConnectionString, CursorType, RunCursorCommandOptions};
use mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor};
use tokio::runtime::{Builder, Handle, Runtime};

use chferry_core::{Error, Result};
use chferry_database::Halt;
use chferry_database::url::{self, Parts};

use crate::fault::{Fault, Outcome, from_driver};
use crate::values::{Elements, kind};

const SCHEMES: [&str; 2] = ["mongodb://", "mongodb+srv://"];
const ENCODING_HINT: &str =
    "write mongodb://USER:PASSWORD@HOST:PORT/DATABASE, with any of : @ / ? # % in the password percent-encoded";
/// The longest that a call waits before it looks for a halt.
const POLL: Duration = Duration::from_millis(50);
/// How long a server may be away before that is a fault, unless the URL says.
const SELECTION_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the server waits for a change before it says that there is none.
const AWAIT_CHANGES: Duration = Duration::from_millis(100);

pub(crate) struct Client {
    /// Without any secret.
    pub address: String,
    /// Without one, all of the deployment's are read.
    pub database: Option<String>,
    url: ConnectionString,
    driver: OnceLock<mongodb::Client>,
    runtime: Runtime,
}

/// The server as of one moment.
#[derive(Clone, Copy)]
pub(crate) struct Hello {
    /// Of its latest write. Only a replica set or a sharded cluster has one, and a change stream.
    pub time: Option<u64>,
    pub time_ms: i64,
    /// Since 5.0, it has snapshots outside transactions.
    pub is_recent: bool,
}

pub(crate) struct Cursor {
    /// Always there until it is dropped.
    batches: Option<RawBatchCursor>,
    runtime: Handle,
    pub has_ended: bool,
}

impl Client {
    pub fn accepts(url: &str) -> bool {
        SCHEMES.iter().any(|scheme| url.starts_with(scheme))
    }

    /// Makes no connection. `password` counts if the URL has a user without one.
    pub fn new(text: &str, password: Option<String>) -> Result<Self> {
        let invalid = || Error::usage("the MongoDB URL is not valid").with_hint(ENCODING_HINT);
        let (scheme, rest) = text.split_once("://").ok_or_else(invalid)?;
        let parts = Parts::split(rest).filter(|parts| !parts.query.contains('@')).ok_or_else(invalid)?;
        // The driver's words can quote the URL, so they are shown only for the part that has no password.
        let hosts =
            Vec::from_iter(parts.places.iter().map(|(host, port)| match (host.contains(':'), port.is_empty()) {
                (true, _) => format!("[{host}]:{}", if port.is_empty() { "27017" } else { port }),
                (false, true) if scheme == "mongodb" => format!("{host}:27017"),
                (false, true) => (*host).to_owned(),
                (false, false) => format!("{host}:{port}"),
            }));
        let mut url = ConnectionString::parse(text).map_err(|error| match error.kind.to_string() {
            words if words.contains("option") && !parts.query.to_lowercase().contains("password") => {
                invalid().with_cause(words)
            }
            _ => invalid(),
        })?;
        if let Some(credential) = &mut url.credential {
            credential.password = credential.password.take().or(password);
        }
        let database = Some(url::decode(parts.database).ok_or_else(invalid)?).filter(|name| !name.is_empty());
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let address =
            format!("{scheme}://{}/{}", hosts.join(",").to_lowercase(), database.as_deref().unwrap_or_default());
        Ok(Self { address, database, url, driver: OnceLock::new(), runtime })
    }

    pub fn user(&self) -> Option<(&str, &str)> {
        let credential = self.url.credential.as_ref()?;
        Some((
            credential.username.as_deref()?,
            credential.source.as_deref().or(self.database.as_deref()).unwrap_or("admin"),
        ))
    }

    pub fn hello(&self, halt: &Halt) -> Outcome<Hello> {
        let reply =
            self.command(halt, "admin", doc! {"hello": 1}).map_err(|fault| fault.on_connecting(&self.address))?;
        Ok(Hello {
            time: reply
                .get_timestamp("operationTime")
                .ok()
                .map(|time| u64::from(time.time) << 32 | u64::from(time.increment)),
            time_ms: reply.get_datetime("localTime").map_err(|_| Fault::malformed())?.timestamp_millis(),
            is_recent: reply.get_i32("maxWireVersion").is_ok_and(|version| version >= 13),
        })
    }

    pub fn command(&self, halt: &Halt, database: &str, command: Document) -> Outcome<Document> {
        let database = self.driver(halt)?.database(database);
        self.wait(halt, database.run_command(command).into_future())
    }

    /// Runs a command that gives a cursor, on a server that the URL's read preference allows.
    pub fn cursor(&self, halt: &Halt, database: &str, command: Document, batch_size: u32) -> Outcome<Cursor> {
        let (driver, mut options) = (self.driver(halt)?, RunCursorCommandOptions::default());
        (options.selection_criteria, options.batch_size) = (driver.selection_criteria().cloned(), Some(batch_size));
        let first_stage = command.get_array("pipeline").ok().and_then(|stages| stages.first()?.as_document());
        if first_stage.is_some_and(|stage| stage.contains_key("$changeStream")) {
            (options.cursor_type, options.max_time) = (Some(CursorType::TailableAwait), Some(AWAIT_CHANGES));
        }
        let database = driver.database(database);
        let batches = self.wait(halt, database.run_cursor_command(command).with_options(options).batch())?;
        Ok(Cursor { batches: Some(batches), runtime: self.runtime.handle().clone(), has_ended: false })
    }

    /// Every document that a command's cursor has, as it arrived.
    pub fn all(&self, halt: &Halt, database: &str, command: Document) -> Outcome<Vec<Vec<u8>>> {
        let (mut cursor, mut all) = (self.cursor(halt, database, command, 1000)?, Vec::new());
        while let Some(batch) = cursor.next(halt)? {
            all.extend(documents(&batch)?.into_iter().map(<[u8]>::to_vec));
        }
        Ok(all)
    }

    fn driver(&self, halt: &Halt) -> Outcome<&mongodb::Client> {
        if let Some(driver) = self.driver.get() {
            return Ok(driver);
        }
        chferry_tls::provider();
        let driver = self.wait(halt, async {
            let mut options = ClientOptions::parse(self.url.clone()).await?;
            options.app_name.get_or_insert_with(|| "chferry".into());
            options.server_selection_timeout.get_or_insert(SELECTION_TIMEOUT);
            mongodb::Client::with_options(options)
        })?;
        Ok(self.driver.get_or_init(|| driver))
    }

    fn wait<T>(&self, halt: &Halt, call: impl Future<Output = mongodb::error::Result<T>>) -> Outcome<T> {
        // What the driver leaves unfinished, it hands to the runtime.
        let _inside = self.runtime.enter();
        let mut call = pin!(call);
        loop {
            halt.check()?;
            if let Some(answer) = briefly(self.runtime.handle(), &mut call) {
                return answer.map_err(from_driver);
            }
        }
    }
}

impl Cursor {
    /// `None` at the end.
    pub fn next(&mut self, halt: &Halt) -> Outcome<Option<RawBatch>> {
        loop {
            let batch = self.poll(halt)?;
            if batch.is_some() || self.has_ended {
                return Ok(batch);
            }
        }
    }

    /// `None` if no reply comes within a moment, or it has ended.
    pub fn poll(&mut self, halt: &Halt) -> Outcome<Option<RawBatch>> {
        halt.check()?;
        let Some(batches) = &mut self.batches else { return Ok(None) };
        let next = briefly(&self.runtime, poll_fn(|context| Pin::new(&mut *batches).poll_next(context)));
        self.has_ended = matches!(next, Some(None));
        next.flatten().transpose().map_err(from_driver)
    }
}

impl Drop for Cursor {
    /// The driver tells the server from a task of its own.
    fn drop(&mut self) {
        let _inside = self.runtime.enter();
        self.batches = None;
    }
}

fn briefly<T>(runtime: &Handle, call: impl Future<Output = T>) -> Option<T> {
    runtime.block_on(async { tokio::time::timeout(POLL, call).await.ok() })
}

/// The documents of one reply.
pub(crate) fn documents(batch: &RawBatch) -> Outcome<Vec<&[u8]>> {
    let all = Elements::of(batch.doc_slices().map_err(from_driver)?.as_bytes());
    all.map(|element| element.filter(|element| element.kind == kind::DOCUMENT).map(|element| element.value))
        .collect::<Option<_>>()
        .ok_or_else(Fault::malformed)
}

pub(crate) fn timestamp(time: u64) -> Timestamp {
    Timestamp { time: (time >> 32) as u32, increment: time as u32 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_no_secret_and_no_refusal_repeats_one() {
        let address = |url| Client::new(url, None).unwrap().address;
        assert_eq!(address("mongodb://me:secret@A,[::1]:9/shop?replicaSet=rs"), "mongodb://a:27017,[::1]:9/shop");
        assert_eq!(address("mongodb+srv://me:secret@cluster.example.com"), "mongodb+srv://cluster.example.com/");
        for url in
            ["me:se/cret@h/db", "me:1?cret=x@h/db", "me:secret", "me:se:cret@h", "me:se%cret@h", "h/?password=cret"]
        {
            let error = Client::new(&format!("mongodb://{url}"), None).err().unwrap();
            assert!(!error.to_string().contains("cret"), "{url}");
        }
    }
}
