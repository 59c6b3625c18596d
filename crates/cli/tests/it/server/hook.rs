//! A pool, as its senders see it.

use serde_json::{Value, json};

use crate::support::{Answer, Api};

#[derive(Clone)]
pub struct Hook {
    pub sender: Api,
    /// Of `webhook_url`.
    pub path: String,
    pub name: String,
}

impl Hook {
    /// `columns` are `NAME TYPE`, with `!` after a type that is not nullable, and then maybe a path.
    #[track_caller]
    pub fn create(api: &Api, name: &str, columns: &[&str], mut pool: Value) -> Self {
        let column = |text: &&str| {
            let words = Vec::from_iter(text.split(' '));
            let (kind, nullable) = (words[1].trim_end_matches('!'), !words[1].ends_with('!'));
            json!({"name": words[0], "type": kind, "nullable": nullable, "json_property": words.get(2)})
        };
        (pool["name"], pool["columns"]) = (name.into(), columns.iter().map(column).collect());
        let url = api.create("pools", pool)["webhook_url"].as_str().unwrap().to_owned();
        Self { sender: api.with_token(""), path: url.strip_prefix(&api.url()).unwrap().into(), name: name.into() }
    }

    pub fn send(&self, method: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Answer {
        self.sender.send(method, &self.path, headers, body)
    }

    /// Gives each event's status.
    #[track_caller]
    pub fn post(&self, body: impl ToString) -> Vec<u64> {
        statuses(&self.send("POST", &[], body.to_string()))
    }

    #[track_caller]
    pub fn wait_until_delivered(&self, api: &Api) {
        api.wait_for(&format!("pools/{}", self.name), |pool| pool["queued_bytes"] == 0);
    }
}

#[track_caller]
pub fn statuses(answer: &Answer) -> Vec<u64> {
    answer.is(200).as_array().unwrap().iter().map(|event| event["statusCode"].as_u64().unwrap()).collect()
}

/// Waits for a view to be built, and checks that it is live.
#[track_caller]
pub fn wait_until_live(api: &Api, view: &str) {
    let view = api.wait_for(&format!("views/{view}"), |view| view["status"] != "building");
    assert_eq!(view["status"], "live", "{view}");
}

/// Waits for a job to end, and checks that it has succeeded.
#[track_caller]
pub fn wait_for_job(api: &Api, job: &Value) -> Value {
    let has_ended = |job: &Value| job["status"] == "SUCCEEDED" || job["status"] == "FAILED";
    let job = api.wait_for(&format!("jobs/{}", job["id"].as_str().unwrap()), has_ended);
    assert_eq!((&job["status"], job["progress"].as_f64()), (&json!("SUCCEEDED"), Some(1.0)), "{job}");
    job
}
