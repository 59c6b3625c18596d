//! The one OpenSearch that all tests share, one at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};

use chferry_services::OpenSearch;
use serde_json::{Value, json};

const SMALL_AND_QUICK_TO_START: [&str; 3] = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];

static SHARED: Mutex<Option<OpenSearch>> = Mutex::new(None);

pub struct Cluster(MutexGuard<'static, Option<OpenSearch>>);

impl Cluster {
    /// Waits for its turn, and starts with nothing in the cluster.
    pub fn borrow() -> Self {
        extern "C" fn stop() {
            drop(SHARED.try_lock().map(|mut shared| shared.take()));
        }
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        SHARED.clear_poison();
        if shared.is_none() {
            *shared = Some(OpenSearch::start(&SMALL_AND_QUICK_TO_START).unwrap());
            // SAFETY: `stop` lives as long as the program. A static is never dropped, which would leave its folder.
            unsafe { libc::atexit(stop) };
        }
        let cluster = Self(shared);
        for everything in
            ["_search/point_in_time/_all", "_search/scroll/_all", "_data_stream/*", "*?expand_wildcards=all"]
        {
            // Some of these fail if there is nothing to delete.
            let _ = cluster.server().call(&format!("DELETE /{everything}"), "");
        }
        cluster
    }

    pub fn server(&self) -> &OpenSearch {
        self.0.as_ref().unwrap()
    }

    pub fn url(&self) -> String {
        format!("opensearch+http://127.0.0.1:{}", self.server().port)
    }

    #[track_caller]
    pub fn call(&self, request: &str, body: impl ToString) -> Value {
        self.server().call(request, body.to_string()).unwrap()
    }

    /// `fields` has each field's mapping, or just its type. The index is never refreshed unless someone asks.
    #[track_caller]
    pub fn create(&self, index: &str, shards: u32, fields: Value) {
        let mapped = |field: &Value| if field.is_string() { json!({"type": field}) } else { field.clone() };
        let properties: Value = fields.as_object().unwrap().iter().map(|(name, field)| (name, mapped(field))).collect();
        let settings = json!({"number_of_shards": shards, "number_of_replicas": 0, "refresh_interval": -1});
        self.call(&format!("PUT /{index}"), json!({"settings": settings, "mappings": {"properties": properties}}));
    }

    #[track_caller]
    pub fn create_data_stream(&self, name: &str) {
        self.call(&format!("PUT /_index_template/{name}"), json!({"index_patterns": [name], "data_stream": {}}));
        self.call(&format!("PUT /_data_stream/{name}"), "");
    }

    /// Writes documents, given with their ids.
    #[track_caller]
    pub fn put(&self, index: &str, documents: impl IntoIterator<Item = (u64, impl ToString)>) {
        let action = |(id, document): (u64, String)| format!("{{\"index\":{{\"_id\":\"{id}\"}}}}\n{document}\n");
        self.bulk(index, documents.into_iter().map(|(id, document)| action((id, document.to_string()))));
    }

    /// Writes the documents `{"id":N}`.
    #[track_caller]
    pub fn put_numbered(&self, index: &str, ids: impl IntoIterator<Item = u64>) {
        self.put(index, ids.into_iter().map(|id| (id, json!({"id": id}))));
    }

    /// As `put_numbered`, for a data stream.
    #[track_caller]
    pub fn log(&self, stream: &str, ids: impl IntoIterator<Item = u64>) {
        let document = |id| json!({"@timestamp": 1_700_000_000_000 + id, "id": id});
        self.bulk(stream, ids.into_iter().map(|id| format!("{{\"create\":{{}}}}\n{}\n", document(id))));
    }

    #[track_caller]
    pub fn delete(&self, index: &str, ids: impl IntoIterator<Item = u64>) {
        self.bulk(index, ids.into_iter().map(|id| format!("{{\"delete\":{{\"_id\":\"{id}\"}}}}\n")));
    }

    /// Points in time and scrolls.
    pub fn open_views(&self) -> u64 {
        self.call("GET /_stats/search", "")["_all"]["total"]["search"]["open_contexts"].as_u64().unwrap()
    }

    #[track_caller]
    fn bulk(&self, index: &str, actions: impl Iterator<Item = String>) {
        self.call(&format!("POST /{index}/_bulk"), String::from_iter(actions));
    }
}
