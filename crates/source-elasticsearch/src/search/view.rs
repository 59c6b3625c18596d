//! Points in time: a shard as it was when one was opened. The cluster holds files for each, so none outlives its use.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use ureq::http::Method;

use chferry_core::Stop;

use super::Shard;
use super::product::{PointsInTime, Product};
use crate::api::{Api, Failure, Http, Request};

/// How long the views of a killed process stay.
const KEEP_ALIVE: &str = "5m";
const RENEWAL_PERIOD: Duration = Duration::from_mins(1);

pub(crate) struct Views {
    kind: Option<PointsInTime>,
    were_refused: AtomicBool,
    open: Mutex<Vec<Weak<View>>>,
}

pub(crate) struct View {
    http: Arc<Http>,
    kind: PointsInTime,
    id: Mutex<String>,
}

impl Views {
    pub fn new(product: Product) -> Self {
        Self { kind: product.points_in_time, were_refused: AtomicBool::new(false), open: Mutex::default() }
    }

    /// `None` if this cluster, or this user, can only scroll.
    pub fn open(&self, api: &Api<'_>, shard: Shard<'_>) -> Result<Option<Arc<View>>, Failure> {
        let Some(kind) = self.kind.filter(|_| !self.were_refused.load(Ordering::Relaxed)) else { return Ok(None) };
        let request = Request::post(format!("{}&keep_alive={KEEP_ALIVE}", shard.path(kind.path())), None);
        let reply: Value = match api.json(&request) {
            Err(failure) if failure.has_status(&[400, 403, 405]) => {
                self.were_refused.store(true, Ordering::Relaxed);
                return Ok(None);
            }
            reply => reply?,
        };
        let id =
            reply[kind.id_member()].as_str().ok_or_else(|| Failure::Garbled("a point in time has no id".into()))?;
        let view = Arc::new(View { http: api.http.clone(), kind, id: Mutex::new(id.to_owned()) });
        let mut open = self.open.lock();
        open.retain(|view| view.strong_count() > 0);
        open.push(Arc::downgrade(&view));
        Ok(Some(view))
    }

    /// Keeps the views open while they wait for their turn or for the destination.
    pub fn renew_until(&self, api: &Api<'_>, done: &Stop) {
        while !done.wait(RENEWAL_PERIOD) {
            let open = self.open.lock().clone();
            for view in open.iter().filter_map(Weak::upgrade) {
                let search = json!({"pit": view.reference(), "size": 0, "track_total_hits": false});
                // If this fails, so will the view's next page.
                let _ = api.once(&Request::post("/_search", Some(&search)), Vec::new());
            }
        }
    }
}

impl View {
    /// The `pit` of a search.
    pub fn reference(&self) -> Value {
        json!({"id": *self.id.lock(), "keep_alive": KEEP_ALIVE})
    }

    pub fn rename(&self, id: String) {
        *self.id.lock() = id;
    }
}

impl Drop for View {
    fn drop(&mut self) {
        release(&self.http, self.kind.path(), &json!({self.kind.id_member(): *self.id.lock()}));
    }
}

/// Also after a stop, but briefly: what is not released expires.
pub(super) fn release(http: &Http, path: &str, body: &Value) {
    let request = Request::new(Method::DELETE, format!("/{path}"), Some(body)).within(Duration::from_secs(2));
    let _ = http.send(&request, Vec::new());
}
