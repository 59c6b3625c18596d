//! Replicas need Keeper, which cannot be had here. So their statements are only parsed, and failing over is tested
//! on two ways to one server.

use chferry_clickhouse::{Address, Client, ServerError};

use super::feed;
use crate::support::{Relay, numbered};

#[test]
fn with_replicas_all_statements_are_on_cluster_and_all_engines_replicated() {
    let feed = feed(2).with(&numbered(0..3));
    let plan = feed.sync("--cluster replicas --mode dedup --key id --dry-run --json", 0).json();
    let statements =
        Vec::from_iter(plan["tables"][0]["ddl"].as_array().unwrap().iter().map(|sql| sql.as_str().unwrap()));
    for part in [
        "_chferry_state",
        "__staging_",
        "__rejects",
        "__current",
        "RENAME TABLE",
        "ReplicatedReplacingMergeTree(__version",
    ] {
        assert!(statements.iter().any(|sql| sql.contains(part)), "{part} in {statements:?}");
    }
    for sql in statements {
        assert!(
            sql.contains(" ON CLUSTER `replicas`") && !sql.contains("= MergeTree") && !sql.contains("= Replacing"),
            "{sql}"
        );
        feed.sql(&format!("EXPLAIN AST {sql}"));
    }
    feed.sync("--cluster replicas", 1).says("Keeper");
    feed.check_tables_everywhere(&[]);
}

#[test]
fn a_shard_is_served_by_whichever_replica_answers() {
    let feed = feed(2);
    let mut relays = Vec::from_iter((0..3).map(|_| Relay::listening(feed.server.native_port())));
    let places = Vec::from_iter(relays.iter().map(|relay| ("127.0.0.1".to_owned(), relay.port)));
    let mut stop_next = || {
        let relay = relays.remove(0);
        relay.stop();
    };
    stop_next();
    let client = Client::connect_to_shard(&Address::parse(&feed.url_at("clickhouse", 1)).unwrap(), &places).unwrap();
    let ask = || client.select::<serde_json::Value>("SELECT 1", "");
    stop_next();
    assert!(matches!(ask(), Err(ServerError::Node(_))));
    assert_eq!(ask().unwrap().len(), 1);
    stop_next();
    assert!((0..3).all(|_| ask().is_err()));
}
