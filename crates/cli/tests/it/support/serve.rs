//! `chferry serve`, and calls to its API.

use std::fmt;

use serde_json::Value;

use super::http::Request;
use super::{Call, Ended, Running, Site, wait_until};

pub const ADMIN_TOKEN: &str = "the-admin-token-of-the-tests";

/// A server in the site's folder, whose `default` destination is the site's database.
pub struct Serve {
    pub process: Running,
    pub api: Api,
}

/// A caller with one token.
#[derive(Clone)]
pub struct Api {
    pub port: u16,
    pub token: String,
}

pub struct Answer {
    request: String,
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub text: String,
}

impl Serve {
    pub fn start(site: &Site) -> Self {
        Self::start_on(site, 0)
    }

    /// To come back on the port of a server that has ended.
    pub fn start_on(site: &Site, port: u16) -> Self {
        Self::run(site.call(&format!("serve --listen 127.0.0.1:{port}")))
    }

    /// `call` is `serve` with a `--listen` on loopback.
    pub fn run(call: Call) -> Self {
        let mut process = call.env("CHFERRY_ADMIN_TOKEN", ADMIN_TOKEN).start();
        let api = Api { port: Self::port_of(&mut process), token: ADMIN_TOKEN.into() };
        Self { process, api }
    }

    /// Waits until the server listens.
    pub fn port_of(process: &mut Running) -> u16 {
        let mut port = None;
        wait_until("the server listens", || {
            assert!(!process.has_ended(), "the server ended:\n{}", process.said());
            let said = process.said();
            let mut lines = said.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let line = lines.find(|line| line["message"] == "listening");
            port = line.and_then(|line| line["address"].as_str()?.rsplit(':').next()?.parse().ok());
            port.is_some()
        });
        port.unwrap()
    }

    pub fn kill(self) -> Ended {
        self.process.end_with(libc::SIGKILL).killed()
    }

    pub fn stop(self) -> Ended {
        self.process.end_with(libc::SIGTERM).exited(0)
    }
}

impl std::ops::Deref for Serve {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// A path without a leading slash is under `/api/v1/`.
impl Api {
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { port: self.port, token: token.into() }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, &[], body.to_string())
    }

    pub fn patch(&self, path: &str, body: Value) -> Answer {
        self.send("PATCH", path, &[], body.to_string())
    }

    pub fn delete(&self, path: &str) -> Answer {
        self.send("DELETE", path, &[], "")
    }

    /// Creates a resource, and gives the reply.
    #[track_caller]
    pub fn create(&self, kind: &str, body: Value) -> Value {
        self.post(kind, body).is(201)
    }

    /// Asks until the document at `path` meets `condition`, and gives it.
    #[track_caller]
    pub fn wait_for(&self, path: &str, condition: impl Fn(&Value) -> bool) -> Value {
        struct ShownOnFailure(Value);
        impl Drop for ShownOnFailure {
            fn drop(&mut self) {
                println!("last seen: {:.2000}", self.0.to_string());
            }
        }
        let mut latest = ShownOnFailure(Value::Null);
        wait_until(&format!("{path} is as expected"), || {
            latest.0 = self.get(path).is(200);
            condition(&latest.0)
        });
        latest.0.clone()
    }

    /// An empty token sends no `Authorization`.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Answer {
        let target = if path.starts_with('/') { path.to_owned() } else { format!("/api/v1/{path}") };
        let mut headers = Vec::from_iter(headers.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        headers.extend((!self.token.is_empty()).then(|| ("authorization".into(), format!("Bearer {}", self.token))));
        let request = format!("{method} {target}");
        let sent = Request { method: method.into(), target, headers, body: body.into(), ..Request::default() };
        let reply = sent.send(self.port).unwrap_or_else(|error| panic!("{request}: {error}"));
        let text = String::from_utf8_lossy(&reply.body).into_owned();
        Answer { request, status: reply.status, headers: reply.headers, text }
    }
}

impl Answer {
    /// Checks the status, and gives the body; null if that is not JSON.
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self}");
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// Checks that it is a problem document which blames `field`.
    #[track_caller]
    pub fn refuses(&self, field: &str) -> Value {
        let problem = self.is(422);
        assert!(self.headers.contains(&("content-type".into(), "application/problem+json".into())), "{self}");
        assert_eq!(problem["field"], field, "{self}");
        problem
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} gave {}: {}", self.request, self.status, self.text)
    }
}
