//! Tells a URL when a sync starts to fail, and when it recovers.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use chferry_api::client::agent_for;
use chferry_api::run::Run;
use chferry_api::sync::Sync;

use crate::App;

const PATIENCE: Duration = Duration::from_secs(10);
/// Before each attempt, in seconds.
const PAUSES: [u64; 4] = [0, 2, 10, 60];

pub fn can_notify(url: &str) -> bool {
    agent_for(url, PATIENCE).is_some()
}

/// `run` has failed if it has an error. Nothing waits for the answer.
pub fn notify(app: &Arc<App>, sync: &Sync, run: &Run) {
    let Some(url) = sync.notify_url.clone().or_else(|| app.settings.notify_url.clone()) else { return };
    let Some(agent) = agent_for(&url, PATIENCE) else { return };
    let name = sync.name.clone();
    let (event, text) = match &run.error {
        Some(error) => ("failed", format!("The sync {name} failed: {}", error.message)),
        None => ("recovered", format!("The sync {name} works again")),
    };
    let body = json!({"event": event, "sync": name, "text": text, "run": run}).to_string();
    let sending = app.spawn_worker("notify", move |app| {
        for pause in PAUSES.map(Duration::from_secs) {
            if app.stop.wait(pause) && !pause.is_zero() {
                return;
            }
            // The URL is a secret, and only an I/O error is sure not to hold it.
            let cause = match agent.post(&url).content_type("application/json").send(&body) {
                Ok(answer) if answer.status().is_success() => return,
                Ok(answer) => answer.status().to_string(),
                Err(ureq::Error::Io(error)) => error.kind().to_string(),
                Err(_) => "no answer".into(),
            };
            tracing::warn!(sync = name, event, cause, "a notification was not taken");
        }
    });
    if let Err(error) = sending {
        tracing::warn!(%error, "cannot send a notification");
    }
}
