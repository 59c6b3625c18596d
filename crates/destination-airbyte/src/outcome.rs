//! What the input says of how its streams ended, and so which of them are complete.

use serde_json::Value;

use chferry_pipeline::{Mode, Order};
use chferry_source_airbyte::messages::Targets;

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Untold,
    Running,
    Complete,
    Incomplete,
}

pub struct Outcome {
    statuses: Vec<Status>,
    has_error: bool,
}

impl Outcome {
    pub fn new(streams: usize) -> Self {
        Self { statuses: vec![Status::Untold; streams], has_error: false }
    }

    pub fn note(&mut self, line: &[u8], targets: &Targets) {
        let message: Value = serde_json::from_slice(line).unwrap_or_default();
        let (trace, told) = (&message["trace"], &message["trace"]["stream_status"]);
        self.has_error |= trace["type"] == "ERROR";
        if let Some(stream) = targets.described(&told["stream_descriptor"]) {
            self.statuses[stream] = match told["status"].as_str() {
                Some("COMPLETE") => Status::Complete,
                Some("INCOMPLETE") => Status::Incomplete,
                _ => Status::Running,
            };
        }
    }

    /// Why the stream is not complete at the end of the input, if it is not.
    pub fn flaw(&self, stream: usize, order: &Order, is_cut: bool) -> Option<&'static str> {
        match self.statuses[stream] {
            Status::Complete => None,
            Status::Incomplete => Some("the source says that it is incomplete"),
            _ if self.has_error => Some("the source has failed"),
            _ if !order.replaces => None,
            _ if is_cut => Some("the input ends in the middle of a message"),
            // A platform that asks for an overwrite never sends a status.
            Status::Untold if order.mode == Mode::Overwrite => None,
            _ => Some("the input ends without its COMPLETE status"),
        }
    }
}
