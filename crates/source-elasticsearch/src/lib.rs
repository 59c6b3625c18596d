//! Elasticsearch and OpenSearch as a source.
//!
//! `catalog` turns indices, aliases and data streams into streams, and `values` makes documents' values fit the types
//! of their mapping. `read` decides which documents to ask each shard for, and `search` pages through them.

mod address;
mod api;
mod catalog;
mod options;
mod read;
mod search;
mod source;
mod values;

pub use options::{ElasticsearchOptions, Secrets};
pub use source::ElasticsearchSource;
