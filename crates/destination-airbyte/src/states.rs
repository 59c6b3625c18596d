//! States: which streams each covers, how many records came before it, and its echo.

use std::fmt::Write;

use serde_json::{Value, json};

use chferry_source_airbyte::messages::Targets;

use crate::protocol;

/// The streams whose earlier records must be durable before this state is echoed.
pub fn covered(state: &Value, targets: &Targets) -> Vec<usize> {
    let is_of_one_stream = state["type"].as_str().map_or(state["stream"].is_object(), |kind| kind == "STREAM");
    if is_of_one_stream {
        Vec::from_iter(targets.described(&state["stream"]["stream_descriptor"]))
    } else {
        (0..targets.count()).collect()
    }
}

pub struct Echoes {
    /// Per stream, its records since its last state.
    uncounted: Vec<u64>,
    lines: String,
}

impl Echoes {
    pub fn new(streams: usize) -> Self {
        Self { uncounted: vec![0; streams], lines: String::new() }
    }

    pub fn count(&mut self, stream: usize, records: u64) {
        self.uncounted[stream] += records;
    }

    /// `message` is echoed as it came, but for its count. A rejected record is counted too, since it is stored.
    pub fn add(&mut self, mut message: Value, targets: &Targets) {
        let state = &mut message["state"];
        let records: u64 =
            covered(state, targets).into_iter().map(|stream| std::mem::take(&mut self.uncounted[stream])).sum();
        state["destinationStats"] = json!({"recordCount": records as f64});
        let _ = writeln!(self.lines, "{message}");
    }

    /// What prints the states so far, if there are any.
    pub fn take(&mut self) -> Option<Box<dyn FnOnce() + Send>> {
        let lines = std::mem::take(&mut self.lines);
        (!lines.is_empty()).then(|| Box::new(move || protocol::print(&lines)) as _)
    }
}
