//! Stands between chferry and the cluster, and changes what either says.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::Rig;
use crate::support::http::{Listener, Reply, Request};

/// The way from a fake to the real cluster.
#[derive(Clone, Copy)]
pub struct Real(pub u16);

/// Counts how often a fake has done its part, so that no test passes without it.
#[derive(Clone, Default)]
pub struct Tally(Arc<AtomicUsize>);

impl Rig {
    /// From now on chferry talks to `answer`, for as long as the result lives.
    pub fn fake(&mut self, answer: impl Fn(Request, Real) -> Option<Reply> + Send + Sync + 'static) -> Listener {
        let real = Real(self.cluster.server().port);
        let listener = Listener::start(move |request| answer(request, real));
        self.url = format!("elasticsearch+http://127.0.0.1:{}", listener.port);
        listener
    }
}

impl Real {
    pub fn pass(self, request: &Request) -> Option<Reply> {
        request.send(self.0).ok()
    }

    /// The real answer, changed if it is a success.
    pub fn edit(self, request: &Request, change: impl FnOnce(&mut Value)) -> Option<Reply> {
        let reply = self.pass(request)?;
        if reply.status != 200 {
            return Some(reply);
        }
        let mut body = serde_json::from_slice(&reply.body).unwrap();
        change(&mut body);
        answer(200, &body)
    }

    pub fn call(self, method: &str, target: &str, body: &str) {
        let headers = vec![("content-type".into(), "application/json".into())];
        let request =
            Request { method: method.into(), target: target.into(), headers, body: body.into(), ..Request::default() };
        assert_eq!(self.pass(&request).unwrap().status, 200);
    }
}

impl Tally {
    /// Gives the count with this time.
    pub fn add(&self) -> usize {
        self.0.fetch_add(1, Ordering::SeqCst) + 1
    }

    pub fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }

    /// Two of the same, one for the fake and one for the test.
    pub fn pair() -> (Self, Self) {
        let tally = Self::default();
        (tally.clone(), tally)
    }
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    /// Whether it asks for a page after the first.
    pub fn turns_page(&self) -> bool {
        self.method == "POST" && (self.json().get("search_after").is_some() || self.target == "/_search/scroll")
    }
}

pub fn answer(status: u16, body: &Value) -> Option<Reply> {
    Some(Reply { status, ..Reply::ok("content-type", "application/json", &body.to_string()) })
}

pub fn refusal(status: u16, kind: &str) -> Option<Reply> {
    let cause = json!({"type": kind, "reason": "the fake says no"});
    answer(status, &json!({"error": {"root_cause": [cause], "type": kind}, "status": status}))
}

pub fn version(number: &str) -> Option<Reply> {
    answer(200, &json!({"version": {"number": number, "build_flavor": "default"}, "tagline": "You Know, for Search"}))
}
