//! The Elasticsearch source, against a real OpenSearch. A fake in front of it adds faults and Elasticsearch's ways.

mod access;
mod cluster;
mod cursors;
mod discovery;
mod fake;
mod faults;
mod incremental;
mod kills;
mod overwrite;
mod types;
mod versions;

use crate::support::{Call, Ended, Site};
pub use cluster::Cluster;

/// The cluster, and a database to sync it into.
struct Rig {
    cluster: Cluster,
    site: Site,
    /// The cluster's, or that of a fake.
    url: String,
}

impl Rig {
    fn new() -> Self {
        let cluster = Cluster::borrow();
        Self { url: cluster.url(), cluster, site: Site::new() }
    }

    /// With an index `docs` of so many documents, in pages of at most a hundred.
    fn with_docs(shards: u32, count: u64) -> Self {
        let rig = Self::new();
        rig.cluster.create("docs", shards, serde_json::json!({"id": "long"}));
        rig.cluster.call("PUT /docs/_settings", r#"{"max_result_window":100}"#);
        rig.cluster.put_numbered("docs", 0..count);
        rig.cluster.call("POST /docs/_refresh", "");
        rig
    }

    fn call(&self, options: &str) -> Call {
        self.site.call(&format!("sync {} {options}", self.url))
    }

    #[track_caller]
    fn sync(&self, options: &str, status: i32) -> Ended {
        self.call(options).exits(status)
    }

    /// Gives how many rows the run has read.
    #[track_caller]
    fn rows_synced(&self, options: &str) -> u64 {
        self.sync(&format!("{options} --json"), 0).json()["rows"].as_u64().unwrap()
    }
}
