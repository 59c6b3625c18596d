//! Refreshes, overwrites and clears, whole and interrupted.

use chferry_pipeline::failpoint::Failpoint;

use super::*;
use crate::layouts::check_engine;
use crate::support::Server;

fn ids(name: &str, mode: &str) -> Value {
    keyed(stream(name, mode, "id:integer"), &["id"], &[])
}

#[test]
fn a_refresh_replaces_older_generations_and_may_change_the_mode_or_empty_the_table() {
    let platform = Platform::new();
    let both = [ids("t", "append"), ids("other", "append")];
    for _ in 0..2 {
        platform.send(&both, &[row("t", 1), row("other", 1)], 0);
    }
    platform.check_ids("t", [1, 1]);
    platform.send(&[refresh(ids("t", "append_dedup"), 2)], &[row("t", 2), row("t", 2), complete("t")], 0);
    platform.check("SELECT id, _airbyte_generation_id FROM t FINAL", &["2|2"]);
    check_engine(&platform, "t", "ReplacingMergeTree(_airbyte_extracted_at) ORDER BY id");
    // The job is tried again, for another stream's sake.
    platform.send(&[refresh(ids("t", "append_dedup"), 2)], &[complete("t")], 0);
    platform.check_ids("t FINAL", [2]);

    let cleared = json!({"type": "STATE", "state": {"type": "GLOBAL", "global": {"shared_state": null, "stream_states": []}, "id": 1}});
    assert_eq!(echoes(&platform.send(&[refresh(ids("t", "append"), 3)], &[cleared, complete("t")], 0)), [(1, 0)]);
    platform.check_ids("t", []);
    platform.check_ids("other", [1, 1]);
    platform.check_no_staging();
}

#[test]
fn an_interrupted_refresh_keeps_the_old_rows_and_its_retry_publishes_both_attempts() {
    let platform = Platform::new();
    platform.send(&[ids("t", "append")], &[row("t", 1)], 0);
    let streams = [refresh(ids("t", "append"), 2), refresh(ids("new", "append"), 2)];
    let attempt = [row("t", 2), row("new", 2), state("t", 1), state("new", 2), row("t", 3), row("new", 3)];
    let ended = platform.send(&streams, &attempt, 1);
    check_trace(&ended, "system_error", "without its COMPLETE status");
    assert_eq!(echoes(&ended), [(1, 1), (2, 1)]);
    platform.check_ids("t", [1]);
    platform.check_ids("new", [2]);

    // The connection has gained a stream meanwhile.
    let streams = [&streams[..], &[ids("a", "append")]].concat();
    platform.send(&streams, &[row("t", 3), row("new", 3), complete("t"), complete("new")], 0);
    platform.check_ids("t", [2, 3]);
    platform.check_ids("new", [2, 3]);

    // A new generation starts over.
    platform.send(&[refresh(ids("t", "append"), 3)], &[row("t", 4), state("t", 1)], 1);
    platform.send(&[refresh(ids("t", "append"), 4)], &[row("t", 5), complete("t")], 0);
    platform.check_ids("t", [5]);
    platform.check_no_staging();
}

#[test]
fn an_append_after_a_cancelled_refresh_keeps_the_rows_of_all_three_runs() {
    let platform = Platform::new();
    platform.send(&[ids("t", "append")], &[row("t", 1)], 0);
    let wider = refresh(stream("t", "append", "id:integer,note:string"), 2);
    platform.send(&[wider], &[record("t", json!({"id": 2, "note": "staged"})), state("t", 1)], 1);
    platform.send(&[ids("t", "append")], &[row("t", 3)], 0);
    platform.check("SELECT id, note FROM t ORDER BY id", &["1|NULL", "2|staged", "3|NULL"]);
    platform.check_tables(&["t"]);
}

#[test]
fn an_overwrite_is_published_by_a_clean_end_and_keeps_the_table_before() {
    let platform = Platform::new();
    let overwrite = |generation| [refresh(ids("t", "overwrite"), generation)];
    platform.send(&overwrite(1), &[row("t", 1)], 0);
    platform.send(&overwrite(1), &[row("t", 2)], 0);
    platform.check("SELECT (SELECT groupArray(id) FROM t), groupArray(id) FROM t__previous", &["[2]|[1]"]);

    let error = json!({"type": "TRACE", "trace": {"type": "ERROR", "emitted_at": 1, "error": {"message": "gone"}}});
    let endings = [
        error.to_string(),
        status("t", "INCOMPLETE").to_string(),
        status("t", "RUNNING").to_string(),
        r#"{"type":"RE"#.into(),
    ];
    for ending in endings {
        let ended = platform.call_write(&overwrite(2)).input(lines(&[row("t", 9)]) + &ending).exits(1);
        check_trace(&ended, "system_error", "`t` did not finish");
    }
    platform.check_ids("t", [2]);
    platform.send(&overwrite(2), &[], 0);
    platform.check("SELECT (SELECT count() FROM t), groupArray(id) FROM t__previous", &["0|[2]"]);
    platform.send(&[ids("t", "append")], &[row("t", 3)], 0);
    platform.check_ids("t", [3]);
    platform.check_no_staging();
}

#[test]
fn a_strangers_table_and_a_view_are_not_swapped_unasked() {
    let platform = Platform::new();
    platform.sql("CREATE TABLE theirs (id Int64) ORDER BY id");
    check_trace(&platform.send(&[ids("theirs", "overwrite")], &[], 2), "config_error", "is no Airbyte table");
    platform.send(&[ids("t", "append")], &[row("t", 1)], 0);
    platform.sql("CREATE MATERIALIZED VIEW v TO theirs AS SELECT assumeNotNull(id) AS id FROM t");
    check_trace(&platform.send(&[ids("t", "overwrite")], &[row("t", 2)], 2), "config_error", "turn on `ignore_views`");
    let platform = platform.with("ignore_views", true);
    platform.send(&[ids("t", "overwrite")], &[row("t", 2)], 0);
    platform.check_ids("t", [2]);
}

#[test]
fn on_a_cluster_a_crash_between_shards_or_after_a_change_of_key_loses_no_rows() {
    let platform = Platform::at(Site::on(Server::cluster(2))).with("cluster_name", "shards");
    let by = |key| keyed(stream("t", "append_dedup", "id:integer,kind:integer"), &[key], &[]);
    let of_one_kind = |id| record("t", json!({"id": id, "kind": 1}));
    let refreshed = [refresh(by("id"), 1)];
    platform.send(&refreshed, &[of_one_kind(1), state("t", 1)], 1);
    platform.send(&refreshed, &[complete("t")], 0);

    let refreshed = [refresh(by("id"), 2)];
    platform.send(&refreshed, &[of_one_kind(2), of_one_kind(3), state("t", 2)], 1);
    let staged = "SELECT splitByChar(char(39), engine_full)[6] FROM system.tables \
                  WHERE database = currentDatabase() AND name LIKE '%staging%'";
    platform.sql(&format!("ALTER TABLE {} ADD COLUMN late Nullable(String)", platform.sql(staged).concat()));
    platform.send(&refreshed, &[of_one_kind(4), complete("t")], 0);
    platform.check_ids("t__current", 2..5);

    platform.call_write(&[by("kind")]).killed_at(Failpoint::AfterSwap, 1).input("").run().killed();
    platform.send(&[by("kind")], &[], 0);
    platform.check("SELECT count(), (SELECT count() FROM t__previous) FROM t__current", &["1|3"]);
}
