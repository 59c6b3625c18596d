//! A declarative connector, run by Airbyte's CDK, against a paged API.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::http::{Listener, Reply, Request};

const START: u64 = 1_700_000_000;
const TOKEN: &str = "a-secret-token";

#[derive(Default)]
struct Api {
    /// In the order of their last change.
    tickets: Vec<Value>,
    changes: u64,
    /// `after` and `offset` of each request.
    requests: Vec<(u64, u64)>,
}

impl Api {
    fn set(&mut self, id: u64, state: &str) {
        self.changes += 1;
        self.tickets.retain(|ticket| ticket["id"] != id);
        self.tickets.push(json!({"id": id, "state": state, "changed": START + self.changes}));
    }

    fn answer(&mut self, request: &Request) -> Reply {
        if !request.headers.contains(&("authorization".into(), format!("Bearer {TOKEN}"))) {
            return Reply { status: 401, headers: Vec::new(), body: Vec::new() };
        }
        let [after, offset, limit] =
            ["after", "offset", "limit"].map(|name| request.parameter(name).map_or(0, |value| value.parse().unwrap()));
        self.requests.push((after, offset));
        let changed = self.tickets.iter().filter(|ticket| ticket["changed"].as_u64() > Some(after));
        let page = Vec::from_iter(changed.skip(offset as usize).take(limit as usize));
        Reply::ok("content-type", "application/json", &json!({"tickets": page}).to_string())
    }
}

#[test]
fn a_manifest_syncs_incrementally_from_a_paged_api() {
    let api = Arc::new(Mutex::new(Api::default()));
    let served = api.clone();
    let listener = Listener::start(move |request| Some(served.lock().unwrap().answer(&request)));
    let site = Site::new();
    site.write("manifest.yaml", include_str!("manifest.yaml"));
    site.write("api.json", json!({"url": format!("http://127.0.0.1:{}/", listener.port), "token": TOKEN}).to_string());
    let sync = || {
        let call = site.call("sync airbyte:./manifest.yaml --config api.json --json --verbose");
        let rows = call.env("no_proxy", "127.0.0.1").exits(0).never_says(TOKEN).json()["rows"].as_u64().unwrap();
        (rows, std::mem::take(&mut api.lock().unwrap().requests))
    };

    (0..25).for_each(|id| api.lock().unwrap().set(id, "open"));
    assert_eq!(sync(), (25, vec![(START, 0), (START, 10), (START, 20)]));
    (20..32).for_each(|id| api.lock().unwrap().set(id, "closed"));
    assert_eq!(sync(), (12, vec![(START + 25, 0), (START + 25, 10)]));

    let rows = (0..32).map(|id| format!("{id}|{}", if id < 20 { "open" } else { "closed" }));
    site.check_all("SELECT id, state FROM tickets__current", rows);
}
