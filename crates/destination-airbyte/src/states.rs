//! States: which streams each covers, how many records came before it, and its echo.

use serde_json::Value;

use chferry_core::json::Scanner;
use chferry_source_airbyte::messages::{Targets, member, state_outline};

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
    pub fn add(&mut self, message: &[u8], targets: &Targets) {
        let streams = covered(&state_outline(message).expect("a state has an outline"), targets);
        let records: u64 = streams.into_iter().map(|stream| std::mem::take(&mut self.uncounted[stream])).sum();
        let (state, stats) =
            (member(message, "state").unwrap_or_default(), format!(r#"{{"recordCount":{records}.0}}"#));
        let echo = with_member(message, "state", &with_member(state, "destinationStats", stats.as_bytes()));
        self.lines += &String::from_utf8_lossy(&echo);
        self.lines.push('\n');
    }

    /// What prints the states so far, if there are any.
    pub fn take(&mut self) -> Option<Box<dyn FnOnce() + Send>> {
        let lines = std::mem::take(&mut self.lines);
        (!lines.is_empty()).then(|| Box::new(move || protocol::print(&lines)) as _)
    }
}

/// `object`, whose other members keep their spelling.
fn with_member(object: &[u8], name: &str, value: &[u8]) -> Vec<u8> {
    let mut text = vec![b'{'];
    let copied = Scanner::new(object).members(|key, scanner| {
        let old = scanner.value()?;
        if key != name.as_bytes() {
            text.extend([b"\"", key, b"\":", old, b","].concat());
        }
        Ok(())
    });
    copied.expect("the message was scanned before");
    [&text, &b"\""[..], name.as_bytes(), b"\":", value, b"}"].concat()
}
