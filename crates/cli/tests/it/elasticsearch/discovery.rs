//! Which streams there are: indices, aliases and data streams.

use serde_json::json;

use super::Rig;

#[test]
fn discovery_lists_indices_aliases_and_data_streams_with_their_sizes() {
    let rig = Rig::with_docs(2, 30);
    rig.cluster.call("PUT /docs/_alias/current", "");
    rig.cluster.create_data_stream("logs-app");
    for ids in [0..3, 3..5] {
        rig.cluster.log("logs-app", ids);
        rig.cluster.call("POST /logs-app/_rollover", "");
    }
    rig.cluster.call("POST /logs-app/_refresh", "");
    let streams = rig.site.run(&format!("discover {} --json", rig.url), 0).json();
    let facts = |stream: &serde_json::Value| json!([stream["stream"], stream["key"], stream["estimated_rows"]]);
    let expected =
        [json!(["current", ["_index", "_id"], 30]), json!(["docs", ["_id"], 30]), json!(["logs-app", ["_id"], 5])];
    assert_eq!(Vec::from_iter(streams.as_array().unwrap().iter().map(facts)), expected);
    assert!(streams[1]["estimated_bytes"].is_u64());
}

#[test]
fn system_indices_and_aliases_are_left_out_unless_named() {
    let rig = Rig::with_docs(1, 3);
    rig.cluster.call("PUT /docs/_alias/docs-all", "");
    rig.cluster.call("PUT /hidden", r#"{"settings":{"hidden":true}}"#);
    for index in [".monitoring-es-7", "security-auditlog-2024", "hidden"] {
        rig.cluster.put_numbered(index, 0..2);
    }
    for options in ["", "--stream '*'", "--stream 'docs*'"] {
        rig.sync(options, 0);
        rig.site.check_tables(&["docs"]);
    }
    rig.sync("--stream '.monitoring-*' --stream docs-all", 0);
    rig.site.check_ids("`.monitoring-es-7`", 0..2);
    rig.site.check_ids("`docs-all`", 0..3);
}

#[test]
fn an_alias_has_the_fields_of_all_its_indices_and_its_filter_applies() {
    let rig = Rig::new();
    rig.cluster.create("a", 1, json!({"size": "long", "color": "keyword"}));
    rig.cluster.create("b", 1, json!({"size": "keyword"}));
    rig.cluster.put("a", [(1, json!({"size": 1, "color": "red"})), (2, json!({"size": 2, "color": "blue"}))]);
    rig.cluster.put("b", [(1, json!({"size": "42"}))]);
    rig.cluster.call("PUT /a/_alias/shirts", json!({"filter": {"term": {"color": "red"}}}));
    rig.cluster.call("PUT /b/_alias/shirts", "");
    rig.sync("--stream shirts --mode dedup", 0);
    rig.site
        .check_columns("shirts", &["_index|String", "_id|String", "color|Nullable(String)", "size|Nullable(String)"]);
    rig.site.check("SELECT _index, _id, color, size FROM shirts__current ORDER BY 1", &["a|1|red|1", "b|1|NULL|42"]);
}

#[test]
fn an_alias_is_mirrored_as_it_stands() {
    let rig = Rig::new();
    for (index, ids) in [("v1", 0..3), ("v2", 3..5)] {
        rig.cluster.put_numbered(index, ids);
        rig.cluster.call(&format!("PUT /{index}/_alias/live"), "");
    }
    assert_eq!([rig.rows_synced("--stream live"), rig.rows_synced("")], [5, 0]);
    rig.cluster.call("DELETE /v1/_alias/live", "");
    rig.sync("", 0);
    rig.site.check_ids("live", 3..5);
    rig.cluster.call("PUT /v2/_alias/live", json!({"filter": {"term": {"id": 4}}}));
    rig.sync("", 0);
    rig.site.check_ids("live", [4]);
}

#[test]
fn an_alias_with_routing_has_only_its_shards() {
    let rig = Rig::with_docs(3, 60);
    rig.cluster.call("PUT /docs/_alias/routed", r#"{"search_routing":"7"}"#);
    let count = rig.cluster.call("GET /routed/_count", "")["count"].as_u64().unwrap();
    assert!(count < 60);
    assert_eq!(rig.rows_synced("--stream routed"), count);
}

#[test]
fn a_data_stream_is_one_table_that_outlasts_retention() {
    let rig = Rig::new();
    rig.cluster.create_data_stream("logs-app");
    rig.cluster.log("logs-app", 0..10);
    assert_eq!(rig.rows_synced(""), 10);
    rig.cluster.call("POST /logs-app/_rollover", "");
    rig.cluster.log("logs-app", 10..15);
    assert_eq!(rig.rows_synced(""), 5);
    rig.site.check_tables(&["logs-app"]);
    rig.site.check_table("logs-app", "sorting_key", "`@timestamp`");
    rig.site.check_ids("`logs-app`", 0..15);

    rig.cluster.call("DELETE /.ds-logs-app-000001", "");
    rig.cluster.log("logs-app", 15..20);
    rig.sync("", 0);
    rig.site.check_ids("`logs-app`", 0..20);
    rig.sync("--prune", 0);
    rig.site.check_ids("`logs-app`", 10..20);
}

#[test]
fn a_pattern_fills_one_table_with_conflicting_mappings_widened() {
    let rig = Rig::new();
    rig.cluster.create("logs-1", 1, json!({"code": "short", "took": "integer", "user": "long"}));
    rig.cluster.create("logs-2", 1, json!({"code": "integer", "took": "float", "user": "keyword"}));
    rig.cluster.put("logs-1", [(1, json!({"code": 200, "took": 3, "user": 7}))]);
    rig.cluster.put("logs-2", [(1, json!({"code": 404, "took": 4, "user": "8"}))]);
    rig.sync("--stream 'logs-*' --into {db}.logs", 0);
    rig.site.check_columns(
        "logs",
        &["_id|String", "code|Nullable(Int32)", "took|Nullable(Float64)", "user|Nullable(String)"],
    );

    rig.cluster.call("DELETE /logs-1", "");
    rig.cluster.put("logs-3", [(1, json!({"code": "gone", "took": [1, 2]}))]);
    assert_eq!(rig.rows_synced("--into {db}.logs"), 1);
    let all = ["logs-1|200|[3]|7", "logs-2|404|[4]|8", "logs-3|gone|[1,2]|NULL"];
    rig.site.check("SELECT __stream, code, took, user FROM logs ORDER BY 1", &all);
}

#[test]
fn a_pattern_gives_a_table_each_and_a_deleted_index_keeps_its_own() {
    let rig = Rig::new();
    rig.cluster.put_numbered("logs-1", 0..2);
    rig.sync("--stream 'logs-*'", 0);
    rig.cluster.call("DELETE /logs-1", "");
    rig.cluster.put_numbered("logs-2", 2..4);
    rig.sync("", 0);
    rig.site.check_ids("merge('^logs-')", 0..4);
    rig.sync("--prune", 0);
    rig.site.check_tables(&["logs-2"]);
}

#[test]
fn a_closed_index_and_one_without_source_say_so() {
    let rig = Rig::with_docs(1, 3);
    rig.cluster.call("PUT /blind", json!({"mappings": {"_source": {"enabled": false}}}));
    rig.cluster.put_numbered("shut", 0..2);
    rig.cluster.call("POST /shut/_close", "");
    rig.site.run(&format!("discover {}", rig.url), 0).says("blind").says("shut");
    rig.sync("", 1).says("`blind` has _source disabled").says("--skip-stream 'blind'").briefly();
    rig.sync("--skip-stream blind", 1).says("`shut` is closed").says("POST /shut/_open").briefly();
    rig.site.check_tables(&[]);
    rig.sync("--skip-stream blind --skip-stream shut", 0);
    rig.site.check_ids("docs", 0..3);
}

#[test]
fn fields_that_source_leaves_out_are_warned_of() {
    let rig = Rig::new();
    rig.cluster.call("PUT /trimmed", json!({"mappings": {"_source": {"excludes": ["body"]}}}));
    rig.cluster.put("trimmed", [(1, json!({"body": "text"}))]);
    rig.sync("", 0).says("`trimmed` leaves fields out of _source");
}

#[test]
fn documents_that_share_an_id_under_required_routing_stay_apart() {
    let rig = Rig::new();
    rig.cluster.call(
        "PUT /tenants",
        json!({"settings": {"number_of_shards": 2}, "mappings": {"_routing": {"required": true}}}),
    );
    for routing in ["a", "b", "c", "d"] {
        rig.cluster.call(&format!("PUT /tenants/_doc/1?routing={routing}&refresh"), json!({"tenant": routing}));
    }
    rig.sync("--mode dedup", 0);
    rig.site.check("SELECT count() FROM tenants__current WHERE _routing = tenant", &["2"]);
}

#[test]
fn an_index_that_is_closed_after_a_sync_keeps_its_rows_and_stops_no_other() {
    for mode in ["overwrite", "append"] {
        let rig = Rig::new();
        rig.cluster.put_numbered("logs-1", 0..2);
        let options = format!("--stream 'logs-*' --into {{db}}.logs --mode {mode}");
        rig.sync(&options, 0);
        rig.cluster.put_numbered("logs-1", 2..4);
        rig.cluster.call("POST /logs-1/_close", "");
        rig.cluster.put_numbered("logs-2", 4..6);
        rig.sync(&options, 3).says("`logs-1` is closed; its rows stay as they were");
        rig.site.check_ids("logs", [0, 1, 4, 5]);
        rig.cluster.call("POST /logs-1/_open", "");
        rig.sync(&options, 0);
        rig.site.check_ids("logs", 0..6);
    }
}

#[test]
fn a_data_stream_that_retention_has_emptied_keeps_its_rows() {
    let rig = Rig::new();
    rig.cluster.create_data_stream("logs-app");
    rig.cluster.log("logs-app", 0..3);
    rig.sync("", 0);
    rig.cluster.call("POST /logs-app/_rollover", "");
    rig.cluster.call("DELETE /.ds-logs-app-000001", "");
    assert_eq!([rig.rows_synced(""), rig.rows_synced("--full")], [0, 0]);
    rig.site.check_ids("`logs-app`", 0..3);
}
