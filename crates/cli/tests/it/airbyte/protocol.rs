//! `spec`, `check`, states, and input that is not as it should be.

use std::io::Write;

use super::*;
use crate::support::{Server, seeded};

#[test]
fn a_check_passes_with_async_inserts_and_says_what_is_wrong() {
    let login = |user: &str, password: &str| Platform::new().with("username", user).with("password", password);
    assert_eq!(login("hasty", "hasty-password").problem(), None);
    // On the native port, a wrong password aborts the embedded engine.
    let port = Server::shared().port();
    let refused = login("hasty", "not-this-one").with("protocol", "http").with("port", port).problem().unwrap();
    assert!(refused.contains("hasty") && !refused.contains("not-this-one"), "{refused}");
    let lacking = login("lodger", "lodger-password").problem().unwrap();
    assert!(lacking.contains("GRANT SELECT, INSERT") && lacking.contains("TO lodger;"), "{lacking}");
    for (setting, value) in [
        ("host", json!("https://me:hunter2@db")),
        ("port", json!("many")),
        ("layout", json!("v1")),
        ("password", json!(7)),
    ] {
        let problem = Platform::new().with(setting, value).problem().unwrap();
        assert!(problem.contains(&format!("`{setting}`")) && !problem.contains("hunter2"), "{problem}");
    }
}

#[test]
fn a_state_returns_whole_and_counted_and_a_record_keeps_its_origin() {
    let platform = Platform::new();
    let port = platform.server.native_port();
    let platform = platform.with("protocol", "clickhouse").with("port", port);
    let (mut altered, mut given) = (row("t", 1), state("t", 7));
    let change = json!({"field": "note", "change": "TRUNCATED", "reason": "SOURCE_FIELD_SIZE_LIMITATION"});
    altered["record"]["meta"] = json!({"changes": [change]});
    given["state"]["sourceStats"] = json!({"recordCount": 1.0});
    given["state"]["tomorrow"] = serde_json::from_str(r#"{"big":123456789012345678901234567890.50}"#).unwrap();
    let ended = platform.send(&[stream("t", "append", "id:integer")], &[altered, given.clone()], 0);
    given["state"]["destinationStats"] = json!({"recordCount": 1.0});
    assert_eq!(messages(&ended.stdout, "state"), [given["state"].clone()]);
    platform.check(
        "SELECT toUnixTimestamp64Milli(_airbyte_extracted_at), _airbyte_meta, _airbyte_generation_id, id FROM t",
        &[&format!(r#"{EMITTED_AT}|{{"sync_id":42,"changes":[{change}]}}|1|1"#)],
    );
}

/// Enough input for several chunks.
#[test]
fn states_of_21_streams_return_in_order_and_make_no_small_parts() {
    let (platform, mut random) = (Platform::new().with("flush_seconds", 3600), seeded("states"));
    let names = Vec::from_iter((0..21).map(|number| format!("t{number}")));
    let (mut input, mut expected, mut counts) = (Vec::new(), Vec::new(), [0; 21]);
    for id in 0..8400 {
        let which = random.usize(..21);
        input.push(record(&names[which], json!({"id": id, "text": "x".repeat(100)})));
        counts[which] += 1;
        match (random.u8(..100), random.usize(..21)) {
            (0, _) => {
                input.push(
                    json!({"type": "STATE", "state": {"type": "GLOBAL", "global": {"stream_states": []}, "id": id}}),
                );
                expected.push((id, std::mem::take(&mut counts).iter().sum()));
            }
            (1..10, which) => {
                input.push(state(&names[which], id));
                expected.push((id, std::mem::take(&mut counts[which])));
            }
            _ => {}
        }
    }
    let streams = Vec::from_iter(names.iter().map(|name| stream(name, "append", "id:integer,text:string")));
    assert_eq!(echoes(&platform.send(&streams, &input, 0)), expected);
    platform.check_ids("merge('^t[0-9]+$')", 0..8400);
    platform.check("SELECT uniqExact(__batch) FROM merge('^t[0-9]+$')", &["21"]);
}

#[test]
fn broken_lines_are_rejects_and_an_unknown_stream_is_a_trace() {
    let (platform, streams) = (Platform::new(), [keyed(stream("t", "append_dedup", "id:integer"), &["id"], &[])]);
    let broken: &[&[u8]] = &[
        br#"{"type":"RECORD","record":{"stream":"t","data":{"id":"#,
        b"\xff\xfe",
        b"INFO starting",
        br#"{"type":"STATE","state":{"#,
    ];
    let sound =
        [row("t", 1), record("t", json!({"id": null})), record("t", json!([1])), json!({"type": "NEW"}), state("t", 1)];
    let input = [broken.join(&b'\n'), b"\n\n".to_vec(), lines(&sound).into_bytes()].concat();
    let ended = platform.call_write(&streams).input(input).exits(0).says("6 records could not be rows");
    assert_eq!(echoes(&ended), [(1, 3)]);
    platform.check(
        "SELECT (SELECT count() FROM t), count(), countIf(record = 'INFO starting') FROM t__rejects",
        &["1|6|1"],
    );

    let odd = format!(r#"{{"data":[NaN,"\ud800",{}{}]"#, "[".repeat(200), "]".repeat(200));
    let input =
        format!("{}\n{{\"type\":\"STATE\",\"state\":{odd}}}}}\n", json!({"type": "RECORD", "record": {"stream": "t"}}));
    let ended = platform.call_write(&streams).input(input).exits(0);
    assert!(
        ended.stdout.contains(&format!(r#"{odd},"destinationStats":{{"recordCount":1.0}}}}}}"#)),
        "{}",
        ended.stdout
    );

    let namesakes = [streams[0].clone(), stream("t__current", "append", "")];
    check_trace(&platform.send(&namesakes, &[], 2), "config_error", "rename that stream");
    let ended = platform.send(&streams, &[row("other", 2), state("other", 2)], 1);
    check_trace(&ended, "system_error", "`other`, which the catalog does not have");
    assert_eq!(echoes(&ended), []);
    let mut half = refresh(stream("t", "append", ""), 5);
    half["minimum_generation_id"] = 3.into();
    for (wrong, words) in
        [(half, "older generations"), (stream("t", "append_dedup", ""), "no primary key"), (json!(1), "catalog")]
    {
        check_trace(&platform.send(&[wrong], &[], 2), "config_error", words);
    }
}

#[test]
fn connections_with_other_tables_run_side_by_side() {
    let platform = Platform::new().with("flush_seconds", 0.1);
    let mut first = platform.call_write(&[stream("a", "append", "id:integer")]).piped().start();
    let mut input = first.input();
    input.write_all(lines(&[row("a", 1), state("a", 1)]).as_bytes()).unwrap();
    platform.wait_for("SELECT id FROM a", &["1"]);
    platform.send(&[stream("b", "append", "id:integer")], &[row("b", 2)], 0);
    drop(input);
    assert_eq!(echoes(&first.wait().exited(0)), [(1, 1)]);
    platform.check_ids("b", [2]);
}

#[test]
fn a_cluster_gets_the_rows_of_a_table_that_was_on_one_node() {
    let platform = Platform::at(Site::on(Server::cluster(2)));
    let streams = [keyed(stream("t", "append_dedup", "id:integer"), &["id"], &[]), stream("u", "append", "id:integer")];
    platform.send(&streams[..1], &Vec::from_iter((0..20).map(|id| row("t", id))), 0);
    let platform = platform.with("cluster_name", "shards");
    let rows = Vec::from_iter((10..30).flat_map(|id| [row("t", id), row("u", id)]));
    platform.send(&streams, &rows, 0);
    platform.check_ids("t__current", 0..30);
    platform.check_ids("u", 10..30);
    platform.check("SELECT uniqExact(_shard_num) FROM t", &["2"]);
}
