//! Calls to the cluster that are tried again while that may help, and end at once when the run does.

mod failure;
mod http;

use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;

use chferry_core::{Context, Error, Report, Result};

pub(crate) use failure::Failure;
pub(crate) use http::{Http, Request};

/// How long a run that has an end waits for a cluster that is away or overloaded.
pub(crate) const PATIENCE: Duration = Duration::from_mins(2);
/// A shard that fails within a success seldom mends soon.
const PARTIAL_TRIES: u32 = 6;
/// Servers take request lines of 4 KB.
const NAMES_LENGTH: usize = 3000;

pub(crate) struct Api<'a> {
    pub http: &'a Arc<Http>,
    pub context: &'a Context,
    patience: Duration,
    first_error: OnceLock<Error>,
}

impl<'a> Api<'a> {
    pub fn new(http: &'a Arc<Http>, context: &'a Context, patience: Duration) -> Self {
        Self { http, context, patience, first_error: OnceLock::new() }
    }

    /// Cancels the calls of all threads. Gives the first error of any, since the later ones follow from it.
    pub fn give_up(&self, error: Error) -> Error {
        self.first_error.get_or_init(|| error).clone()
    }

    pub fn json<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Failure> {
        self.persist(|| self.json_once(request))
    }

    pub fn json_once<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Failure> {
        let body = self.once(request, Vec::new())?;
        serde_json::from_slice(&body).map_err(|error| Failure::Garbled(error.to_string()))
    }

    /// The call runs on a thread of its own, which is left behind if it is cancelled: a socket cannot be interrupted.
    pub fn once(&self, request: &Request, buffer: Vec<u8>) -> Result<Vec<u8>, Failure> {
        self.check_not_cancelled()?;
        let (sender, reply) = mpsc::channel();
        let (http, request) = (self.http.clone(), request.clone());
        std::thread::spawn(move || sender.send(http.send(&request, buffer)));
        loop {
            match reply.recv_timeout(Duration::from_millis(50)) {
                Ok(reply) => return reply,
                Err(mpsc::RecvTimeoutError::Timeout) => self.check_not_cancelled()?,
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(Failure::Cancelled),
            }
        }
    }

    pub fn persist<T>(&self, mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T, Failure> {
        let (started, mut tries) = (Instant::now(), 0);
        loop {
            let failure = match attempt() {
                Err(failure) if failure.may_pass() && started.elapsed() < self.patience => failure,
                outcome => return outcome,
            };
            tries += 1;
            if matches!(failure, Failure::Partial(_)) && tries >= PARTIAL_TRIES {
                return Err(failure);
            }
            let message = format!("{}; trying again", failure.describe());
            self.context.report(if tries == 3 { Report::Warning(&message) } else { Report::Detail(&message) });
            self.context.stop.wait(Duration::from_millis(50 << tries.min(7)));
        }
    }

    fn check_not_cancelled(&self) -> Result<(), Failure> {
        let is_cancelled = self.context.stop.is_requested() || self.first_error.get().is_some();
        if is_cancelled { Err(Failure::Cancelled) } else { Ok(()) }
    }
}

/// `text` as it stands in a path or a parameter.
pub(crate) fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Lists of index names with commas between them, each short enough for a path.
pub(crate) fn name_lists<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut lists: Vec<String> = Vec::new();
    for name in names.into_iter().map(encode) {
        match lists.last_mut().filter(|list| list.len() + name.len() < NAMES_LENGTH) {
            Some(list) => list.extend([",", &name]),
            None => lists.push(name),
        }
    }
    lists
}
