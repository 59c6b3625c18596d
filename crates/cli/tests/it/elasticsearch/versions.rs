//! Where Elasticsearch differs. The fake takes only what its API specification allows, and OpenSearch does the work.

use serde_json::{Value, json};

use super::Rig;
use super::fake::{Real, Tally, answer, refusal, version};
use crate::support::for_each;
use crate::support::http::{Reply, Request};

/// A point in time is at `_pit`, gets another id with every page, and adds a tiebreaker to the sort values.
fn elasticsearch(number: &str, mut request: Request, real: Real, pages: &Tally) -> Option<Reply> {
    let mut body = request.json();
    let real_id = |id: &Value| json!(id.as_str().unwrap().split_once('#').unwrap().1);
    if request.target == "/" {
        return version(number);
    } else if request.target.contains("point_in_time") || request.target.contains("scroll") {
        return refusal(400, "unexpected_request");
    } else if request.target == "/_pit" {
        (request.target, request.body) =
            ("/_search/point_in_time".into(), json!({"pit_id": real_id(&body["id"])}).to_string().into());
        return real.pass(&request);
    } else if request.target.contains("/_pit?") {
        request.target = request.target.replace("/_pit?", "/_search/point_in_time?");
        return real
            .edit(&request, |reply| *reply = json!({"id": format!("first#{}", reply["pit_id"].as_str().unwrap())}));
    } else if body.get("pit").is_none() {
        return real.pass(&request);
    }
    let latest = body["search_after"].get(0).map_or("first#".into(), |doc| format!("{doc}#"));
    let has_tiebreaker =
        body["search_after"].as_array_mut().is_none_or(|values| values.pop().is_some() && values.len() == 1);
    let asks_for_vectors = body["_source"]["exclude_vectors"] == false;
    if !has_tiebreaker || !body["pit"]["id"].as_str()?.starts_with(&latest) || asks_for_vectors != (number == "9.2.0") {
        return refusal(400, "illegal_argument_exception");
    }
    (body["pit"]["id"], body["_source"]) = (real_id(&body["pit"]["id"]), json!(true));
    body.as_object_mut()?.retain(|_, value| !value.is_null());
    request.body = body.to_string().into();
    pages.add();
    real.edit(&request, |page| {
        let mut last = Value::Null;
        for hit in page["hits"]["hits"].as_array_mut().unwrap() {
            last = hit["sort"][0].clone();
            hit["sort"] = json!([last, last]);
        }
        page["pit_id"] = json!(format!("{last}#{}", page["pit_id"].as_str().unwrap()));
    })
}

fn points_in_time_follow_the_specification(number: &'static str) {
    let mut rig = Rig::with_docs(2, 450);
    let (pages, seen) = Tally::pair();
    let _fake = rig.fake(move |request, real| elasticsearch(number, request, real, &pages));
    rig.sync("", 0);
    assert!(seen.count() > 4);
    rig.site.check_ids("docs", 0..450);
    assert_eq!(rig.cluster.open_views(), 0);
}

for_each!([points_in_time_follow_the_specification] {
    seven: ("7.17.28"),
    eight: ("8.19.0"),
    nine: ("9.2.0"),
});

fn a_scroll_stands_in_for_a_point_in_time(obstacle: fn(&Request) -> Option<Reply>) {
    let mut rig = Rig::with_docs(2, 450);
    let (pages, seen) = Tally::pair();
    let _fake = rig.fake(move |request, real| {
        if request.target == "/_search/scroll" {
            pages.add();
        }
        obstacle(&request).or_else(|| real.pass(&request))
    });
    for mode in ["overwrite", "append --into {db}.appended"] {
        rig.sync(&format!("--mode {mode}"), 0);
    }
    assert!(seen.count() > 8);
    rig.site.check_ids("merge('^(docs|appended)$')", (0..450).chain(0..450));
    assert_eq!(rig.cluster.open_views(), 0);
}

for_each!([a_scroll_stands_in_for_a_point_in_time] {
    before_there_were_any: (|request| version("7.4.2").filter(|_| request.target == "/")),
    when_the_version_is_secret: (|request| refusal(403, "security_exception").filter(|_| request.target == "/")),
    when_they_are_forbidden: (|request| refusal(403, "security_exception").filter(|_| request.target.contains("point_in"))),
});

#[test]
fn what_is_no_supported_cluster_is_refused() {
    let mut rig = Rig::new();
    let _old = rig.fake(|_, _| version("6.8.23"));
    rig.sync("", 1).says("is Elasticsearch 6").briefly();
    let _other = rig.fake(|_, _| answer(200, &json!({"hello": "world"})));
    rig.sync("", 1).says("not what Elasticsearch or OpenSearch would give").briefly();
}

#[test]
fn an_index_without_sequence_numbers_needs_a_cursor() {
    let mut rig = Rig::with_docs(1, 5);
    let _fake = rig.fake(|request, real| {
        real.edit(&request, |reply| {
            if let Some(settings) = reply.pointer_mut("/docs/settings/index") {
                settings["disable_sequence_numbers"] = json!("true");
            }
        })
    });
    rig.sync("--mode dedup", 2).says("keeps no sequence numbers").says("--cursor");
    assert_eq!(rig.rows_synced("--cursor id"), 5);
}

#[test]
fn a_backing_index_that_is_mounted_from_a_snapshot_is_not_read_again() {
    const NAME: &str = ".ds-logs-app-000001";
    let mut rig = Rig::new();
    rig.cluster.create_data_stream("logs-app");
    rig.cluster.log("logs-app", 0..5);
    let (switch, is_mounted) = Tally::pair();
    let _fake = rig.fake(move |mut request, real| {
        request.target = request.target.replace("partial-", "");
        real.edit(&request, |reply| {
            if is_mounted.count() == 0 {
                return;
            }
            if let Some(settings) = reply.pointer_mut(&format!("/{NAME}/settings/index")) {
                settings["store"] = json!({"type": "snapshot", "snapshot": {"index_uuid": settings["uuid"]}});
            }
            let text = reply.to_string().replace(NAME, &format!("partial-{NAME}"));
            *reply = serde_json::from_str(
                &text.replace(r#""uuid":""#, r#""uuid":"new"#).replace(r#"history_uuid":""#, r#"history_uuid":"new"#),
            )
            .unwrap();
        })
    });
    assert_eq!(rig.rows_synced("--mode append"), 5);
    rig.cluster.log("logs-app", 5..7);
    switch.add();
    assert_eq!(rig.rows_synced(""), 2);
    rig.site.check_ids("`logs-app`", 0..7);
}

#[test]
fn a_cluster_that_refuses_to_show_its_own_indices_still_shows_the_others() {
    let mut rig = Rig::with_docs(1, 2);
    rig.cluster.create_data_stream("logs-app");
    rig.cluster.log("logs-app", 0..3);
    let _fake = rig.fake(|request, real| {
        if request.target.starts_with("/*?") { refusal(400, "illegal_argument_exception") } else { real.pass(&request) }
    });
    assert_eq!(rig.rows_synced(""), 5);
}

#[test]
fn an_index_whose_replicas_copy_segments_is_read_from_its_primaries() {
    let mut rig = Rig::new();
    let settings = json!({"number_of_shards": 2, "replication.type": "SEGMENT", "max_result_window": 100});
    rig.cluster.call("PUT /docs", json!({"settings": settings}));
    rig.cluster.put_numbered("docs", 0..300);
    let _fake = rig.fake(|request, real| match request.parameter("preference") {
        Some(preference) if !preference.ends_with("_primary") => refusal(500, "a_replica_may_lag"),
        _ => real.pass(&request),
    });
    assert_eq!(rig.rows_synced("--mode append"), 300);
}
