//! Airbyte's three kinds of state as our positions, and back.
//!
//! A stream's position is `{"stream": state}`, `{"global": state or null}` or `{"legacy": data}`. With global state
//! the shared position is `{"state": shared state, "streams": [the streams that it has covered]}`.

use chferry_core::source::{Extent, StreamPlan};
use serde_json::{Value, json};

use crate::catalog::Entry;
use crate::messages::{Advance, Targets};
use crate::secrets::Secrets;
use crate::spec::items;

/// What a stream's states are good for in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// They are checkpoints, and the last one starts the next run.
    Incremental,
    /// A full refresh, whose states only resume that same refresh.
    Resumable,
    /// A full refresh of an incremental stream. Resuming from its cursor may skip records, but the last state starts
    /// a later incremental run.
    CatchingUp,
    Stateless,
}

impl Pace {
    pub fn of(entry: &Entry, extent: Extent) -> Self {
        match (entry.is_incremental(), extent) {
            (true, Extent::New) => Self::Incremental,
            (true, Extent::Everything) => Self::CatchingUp,
            (false, _) if entry.is_resumable() => Self::Resumable,
            (false, _) => Self::Stateless,
        }
    }

    pub fn resumes(self) -> bool {
        matches!(self, Self::Incremental | Self::Resumable)
    }

    fn accepts(self, state: &Value) -> bool {
        let is_blank = state.is_null() || state.as_object().is_some_and(|members| members.is_empty());
        let is_position = !is_blank && state.get("__ab_no_cursor_state_message").is_none();
        // Database connectors mark the states that are a place in a table scan and not a cursor.
        let is_of_refresh = state.get("__ab_full_refresh_sync_complete").is_some()
            || matches!(state["state_type"].as_str(), Some("ctid" | "primary_key" | "ordered_column"));
        match self {
            Self::Incremental | Self::Resumable => is_position,
            Self::CatchingUp => is_position && !is_of_refresh,
            Self::Stateless => false,
        }
    }
}

/// Where one planned stream stands.
pub struct Place<'a> {
    pub entry: &'a Entry,
    pub plan: &'a StreamPlan,
    pub pace: Pace,
    /// Its last checkpoint, from which the next run starts.
    pub position: Option<Value>,
}

impl Place<'_> {
    fn state(&self, kind: &str) -> Option<&Value> {
        self.position.as_ref()?.get(kind)
    }

    /// Whether the shared position has moved on without this stream, which has then missed changes.
    pub fn was_left_behind(&self, shared: Option<&Value>) -> bool {
        let covers = |shared: &Value| {
            shared["state"].is_null() || items(&shared["streams"]).contains(&self.plan.stream.label().into())
        };
        self.state("global").is_some() && !shared.is_some_and(covers)
    }
}

/// Splits streams into runs of the connector. There is one, unless legacy states differ: such a state speaks for all
/// the streams of its run, so one that has joined or come back cannot share it.
pub fn runs(places: &[Place<'_>]) -> Vec<Vec<usize>> {
    let mut runs: Vec<Vec<usize>> = Vec::new();
    let (incremental, others): (Vec<_>, Vec<_>) = (0..places.len()).partition(|id| places[*id].entry.is_incremental());
    for id in incremental {
        match runs.iter_mut().find(|run| places[run[0]].state("legacy") == places[id].state("legacy")) {
            Some(run) => run.push(id),
            None => runs.push(vec![id]),
        }
    }
    match runs.first_mut() {
        Some(run) => {
            run.extend(others);
            run.sort_unstable();
        }
        None if others.is_empty() => {}
        None => runs.push(others),
    }
    runs
}

/// The content of `--state` for one run, if any of its streams has a position.
pub fn state_file(places: &[&Place<'_>], shared: Option<&Value>) -> Option<Value> {
    if let Some(data) = places.iter().find_map(|place| place.state("legacy")) {
        return Some(data.clone());
    }
    let stream_states = places.iter().filter_map(|place| {
        let state = place.state("stream").or(place.state("global")).filter(|state| !state.is_null())?;
        Some(json!({ "stream_descriptor": place.entry.descriptor(), "stream_state": state }))
    });
    let stream_states: Vec<_> = stream_states.collect();
    if let Some(shared) = shared.filter(|_| places.iter().any(|place| place.state("global").is_some())) {
        let global = json!({ "shared_state": shared["state"], "stream_states": stream_states });
        return Some(json!([{ "type": "GLOBAL", "global": global }]));
    }
    let messages = stream_states.into_iter().map(|state| json!({ "type": "STREAM", "stream": state }));
    (messages.len() > 0).then(|| messages.collect())
}

/// Reads the states of one run.
pub struct Interpreter<'a> {
    pub targets: &'a Targets,
    /// For each planned stream; `Stateless` for those of other runs.
    pub paces: Vec<Pace>,
    pub secrets: &'a Secrets,
}

impl Interpreter<'_> {
    pub fn interpret(&self, state: &Value) -> Option<Advance> {
        let advance = match state["type"].as_str() {
            Some("GLOBAL") => self.global(&state["global"]),
            Some("STREAM") => self.per_stream(&state["stream"]),
            None if state["global"].is_object() => self.global(&state["global"]),
            None if state["stream"].is_object() => self.per_stream(&state["stream"]),
            _ => self.legacy(&state["data"]),
        };
        (!advance.streams.is_empty()).then_some(advance)
    }

    fn position(&self, kind: &str, state: &Value) -> Value {
        json!({ kind: self.secrets.conceal(state) })
    }

    /// The stream and state of an entry, if it is a position of that stream.
    fn accepted<'v>(&self, entry: &'v Value) -> Option<(usize, &'v Value)> {
        let id = self.targets.described(&entry["stream_descriptor"])?;
        Some((id, &entry["stream_state"])).filter(|(_, state)| self.paces[id].accepts(state))
    }

    fn per_stream(&self, entry: &Value) -> Advance {
        let streams = self.accepted(entry).map(|(id, state)| (id, self.position("stream", state)));
        Advance { streams: streams.into_iter().collect(), shared: None }
    }

    fn global(&self, global: &Value) -> Advance {
        let mut states: Vec<_> =
            self.paces.iter().map(|pace| (*pace == Pace::Incremental).then_some(&Value::Null)).collect();
        for (id, state) in items(&global["stream_states"]).iter().filter_map(|entry| self.accepted(entry)) {
            states[id] = Some(state).filter(|_| self.paces[id].resumes());
        }
        let streams =
            states.into_iter().enumerate().filter_map(|(id, state)| Some((id, self.position("global", state?))));
        Advance { streams: streams.collect(), shared: Some(self.secrets.conceal(&global["shared_state"])) }
    }

    fn legacy(&self, data: &Value) -> Advance {
        let position = self.position("legacy", data);
        let covered = self.paces.iter().enumerate().filter(|(_, pace)| **pace != Pace::Resumable && pace.accepts(data));
        Advance { streams: covered.map(|(id, _)| (id, position.clone())).collect(), shared: None }
    }
}

/// The shared position for a global state that covers `streams`.
pub fn shared_position<'a>(state: Value, streams: impl Iterator<Item = &'a Place<'a>>) -> Value {
    json!({ "state": state, "streams": streams.map(|place| place.plan.stream.label()).collect::<Vec<_>>() })
}
