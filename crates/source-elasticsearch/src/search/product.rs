//! What differs between the products and their versions.

use serde_json::{Value, json};

use crate::api::{Api, Failure, Request};

#[derive(Clone, Copy, Default)]
pub(crate) struct Product {
    /// `None` where there are only scrolls.
    pub points_in_time: Option<PointsInTime>,
    /// A search leaves vectors out of its documents unless it is told not to.
    hides_vectors: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum PointsInTime {
    Elasticsearch,
    OpenSearch,
}

impl Product {
    /// The first call to a cluster. It is made once: a wrong address should fail now, not after minutes.
    pub fn identify(api: &Api<'_>) -> Result<Self, Failure> {
        let reply: Value = match api.json_once(&Request::get("/")) {
            // It takes a cluster privilege, and a scroll works everywhere.
            Err(failure) if failure.has_status(&[403]) => return Ok(Self::default()),
            Err(failure) if failure.has_status(&[429]) => api.json(&Request::get("/"))?,
            reply => reply?,
        };
        let about = &reply["version"];
        let mut numbers = about["number"].as_str().unwrap_or_default().split('.').map(|part| part.parse::<u32>().ok());
        let version = numbers.next().flatten().zip(numbers.next().flatten());
        let version = version.ok_or_else(|| Failure::Garbled("it names no version".into()))?;
        if about["distribution"] == "opensearch" {
            let points_in_time = (version >= (2, 4)).then_some(PointsInTime::OpenSearch);
            return Ok(Self { points_in_time, hides_vectors: false });
        }
        if version < (7, 0) {
            return Err(Failure::TooOld(version.0));
        }
        // OpenSearch can pose as 7.10, whose free build had no points in time either.
        let points_in_time = (version >= (7, 12)).then_some(PointsInTime::Elasticsearch);
        Ok(Self { points_in_time, hides_vectors: version >= (9, 2) })
    }

    /// The `_source` of a search for whole documents.
    pub fn whole_source(self) -> Value {
        if self.hides_vectors { json!({"exclude_vectors": false}) } else { json!(true) }
    }
}

impl PointsInTime {
    /// After an index to open one, and alone to close one.
    pub fn path(self) -> &'static str {
        match self {
            Self::Elasticsearch => "_pit",
            Self::OpenSearch => "_search/point_in_time",
        }
    }

    pub fn id_member(self) -> &'static str {
        match self {
            Self::Elasticsearch => "id",
            Self::OpenSearch => "pit_id",
        }
    }
}
