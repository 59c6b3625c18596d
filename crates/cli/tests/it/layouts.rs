//! `--layout`, on files and change events. The destination's tests have the declared types.

use chferry_pipeline::failpoint::Failpoint;

use crate::support::{Feed, Site, Via};

const ENGINE: &str = "splitByString(' SETTINGS', replaceRegexpOne(engine_full, 'BY [(]([^,]*)[)]', 'BY \\\\1'))[1]";

/// As Airbyte's destination writes it.
pub const V2_COLUMNS: &str =
    "_airbyte_raw_id String, _airbyte_extracted_at DateTime64(3), _airbyte_meta String, _airbyte_generation_id UInt32";

#[track_caller]
pub fn check_engine(site: &Site, table: &str, expected: &str) {
    site.check_table(table, ENGINE, expected);
}

#[test]
fn inferred_types_and_names_become_airbytes() {
    let mut feed = Feed::new(Via::File).with(&[
        r#"{"id":1,"Prix €":1,"at":"2024-05-06T07:08:09.123987Z","tags":[1, 2],"ID":"7c9e6679-7425-40de-944b-e07fc1f90ae7"}"#,
        r#"{"id":2,"Prix €":0.1234567896,"_airbyte_meta":true,"2nd":"2024-05-06"}"#,
    ]);
    feed.sync("--layout airbyte --mode append", 0);
    let own = V2_COLUMNS.split(", ").map(|column| column.replace(' ', "|"));
    let fields = [
        "id|Nullable(Int64)",
        "Prix__|Nullable(Decimal(38, 9))",
        "at|Nullable(DateTime64(3))",
        "tags|Nullable(String)",
        "ID_1|Nullable(String)",
        "_airbyte_meta_1|Nullable(Bool)",
        "_2nd|Nullable(Date32)",
    ];
    let columns = Vec::from_iter(own.chain(fields.map(String::from)));
    feed.check_columns("events", &Vec::from_iter(columns.iter().map(String::as_str)));
    check_engine(&feed, "events", "MergeTree ORDER BY _airbyte_raw_id");

    // The layout is remembered, and a block that a crash left in doubt lands once.
    feed.add(&[r#"{"id":3,"Prix €":1e29,"at":"soon","later":"x"}"#, r#"{"id":4,"Prix €":-0.0000000005}"#]);
    feed.call_sync("").killed_at(Failpoint::AfterInsert, 1).run().killed();
    feed.sync("", 3).says("_airbyte_meta");
    feed.check(
        "SELECT id, Prix__, toString(at, 'UTC'), tags, later FROM events ORDER BY _airbyte_raw_id",
        &[
            "1|1|2024-05-06 07:08:09.123|[1,2]|NULL",
            "2|0.12345679|NULL|NULL|NULL",
            "3|NULL|NULL|NULL|x",
            "4|-0.000000001|NULL|NULL|NULL",
        ],
    );
    let nulled = |field, reason| format!(r#"{{"field":"{field}","change":"NULLED","reason":"DESTINATION_{reason}"}}"#);
    let changes = [nulled("Prix €", "FIELD_SIZE_LIMITATION"), nulled("at", "SERIALIZATION_ERROR")].join(",");
    let meta = format!(r#"{{"sync_id":2,"changes":[{changes}],"rescued":{{"Prix €":1e29,"at":"soon"}}}}"#);
    feed.check("SELECT _airbyte_meta FROM events WHERE id = 3", &[&meta]);
    feed.check("SELECT uniqExact(toUUID(_airbyte_raw_id)) FROM events", &["4"]);
    feed.sync("--layout plain", 2).says("has the airbyte layout, not plain").says("--replace");
}

#[test]
fn shaping_options_name_fields_whose_columns_are_renamed() {
    let feed = Feed::new(Via::File).with(&[r#"{"user id":1,"seen at":"2024-05-06T07:08:09Z","n":0.1234567891}"#]);
    feed.sync("--layout airbyte --order-by 'user id' --partition-by 'toYear(`seen at`)' --type n=Float64", 0);
    feed.check_table("events", "sorting_key, partition_key", "user_id|toYear(seen_at)");
    feed.check("SELECT n FROM events", &["0.1234567891"]);
}

#[test]
fn a_cursor_ranks_if_its_type_can() {
    let mut feed = Feed::new(Via::File).with(&[r#"{"id":1,"v":2,"note":"new"}"#, r#"{"id":1,"v":1,"note":"old"}"#]);
    feed.sync("--layout airbyte --mode dedup --key id --cursor v", 0);
    check_engine(&feed, "events", "ReplacingMergeTree(v) ORDER BY id");
    feed.check("SELECT id, note FROM events__current", &["1|new"]);
    feed.sync("--cursor id", 2).says("does not rank").says("--resync");
    feed.add(&[r#"{"id":1,"v":"late","note":"last"}"#]);
    feed.sync("--resync", 0);
    check_engine(&feed, "events", "ReplacingMergeTree(_airbyte_extracted_at) ORDER BY id");
    feed.check("SELECT id, note FROM events FINAL", &["1|last"]);
}

#[test]
fn a_table_of_airbytes_is_taken_over_in_place() {
    let feed = Feed::new(Via::File)
        .with(&[r#"{"user id":1,"seen":3,"a-b":"new"}"#, r#"{"user id":2,"seen":1,"a-b":"stale"}"#]);
    feed.sql(&format!(
        "CREATE TABLE events ({V2_COLUMNS}, user_id Int64, seen Int64, a_b Nullable(String) CODEC(ZSTD)) \
         ENGINE = ReplacingMergeTree(seen) ORDER BY user_id COMMENT 'theirs'"
    ));
    feed.sql("INSERT INTO events (user_id, seen, a_b) VALUES (1, 2, 'old'), (2, 2, 'kept')");
    let uuid = feed.sql("SELECT uuid FROM system.tables WHERE database = currentDatabase() AND name = 'events'");
    feed.sync("--layout airbyte", 2).says("--replace");
    feed.sync("--layout airbyte --mode dedup --key 'user id' --cursor seen", 0);
    feed.sync("", 0);
    feed.check("SELECT * EXCEPT '_airbyte' FROM events FINAL ORDER BY user_id", &["1|3|new", "2|2|kept"]);
    let facts = "uuid, comment LIKE '%theirs%', create_table_query LIKE '%`__batch` UInt128 MATERIALIZED%deduplication_window%'";
    feed.check_table("events", facts, &format!("{}|1|1", uuid[0]));
}

#[test]
fn propel_keeps_new_fields_in_the_payload_and_excluded_ones_nowhere() {
    let site = Site::new();
    site.write("in/1.jsonl", r#"{"id":1,"price":1.5,"ssn":"secret","o":{"a":[1]}}"#);
    site.run("sync in --layout propel --mode append --exclude ssn", 0);
    site.write("in/2.jsonl", r#"{"id":2,"price":"free","ssn":"secret","later":7}"#);
    site.run("sync in", 3).says("_propel_payload");
    let own = [
        "_propel_received_at|DateTime64(3, 'UTC')",
        "_propel_payload|String",
        "_airbyte_raw_id|String",
        "_airbyte_extracted_at|DateTime64(3, 'UTC')",
    ];
    site.check_columns(
        "in",
        &[&own[..], &["id|Nullable(Int64)", "price|Nullable(Float64)", "o|Nullable(String)"]].concat(),
    );
    check_engine(&site, "in", "MergeTree ORDER BY (_airbyte_raw_id, _airbyte_extracted_at)");
    let ending = r#"format(',"_airbyte_raw_id":"{}","_airbyte_extracted_at":{}', _airbyte_raw_id, toString(toUnixTimestamp64Milli(_airbyte_extracted_at)))"#;
    site.check(
        &format!("SELECT price, replaceOne(_propel_payload, {ending}, '+') FROM `in` ORDER BY id"),
        &[r#"1.5|{"id":1,"price":1.5,"o":{"a":[1]}+}"#, r#"NULL|{"id":2,"price":"free","later":7+}"#],
    );

    site.run("sync in --name flat --into {db}.flat --layout propel --objects flatten --exclude o.a", 2)
        .says("out of the payload");
    site.write("cells.csv", "id,name\n1,\"a \"\"b\"\"\"\n");
    site.run("sync cells.csv --layout propel", 0);
    site.check("SELECT JSONExtractString(_propel_payload, 'name') FROM cells", &[r#"a "b""#]);
}

#[test]
fn change_events_keep_their_own_order_and_deletes_are_rows() {
    let event = |op: &str, lsn: u64, id: u64, note: &str| {
        let (image, row) = (if op == "d" { "before" } else { "after" }, format!(r#"{{"id":{id},"note":"{note}"}}"#));
        format!(r#"{{"op":"{op}","{image}":{row},"source":{{"table":"t","ts_ms":{lsn},"lsn":{lsn}}}}}"#) + "\n"
    };
    let site = Site::new();
    site.write("t.jsonl", [event("c", 1, 1, "a"), event("u", 3, 1, "c"), event("c", 4, 2, "x")].concat());
    let sync = |table: &str, options: &str| {
        site.run(&format!("sync t.jsonl --format debezium --key id --into {{db}}.{table} {options}"), 0)
    };
    sync("latest", "--layout airbyte");
    site.append(
        "t.jsonl",
        [event("d", 5, 2, ""), event("u", 2, 2, "stale"), event("u", 6, 1, "__debezium_unavailable_value")].concat(),
    );
    sync("latest", "");
    site.check(
        "SELECT id, note, _ab_cdc_deleted_at FROM latest FINAL ORDER BY id",
        &["1|c|NULL", "2||1970-01-01T00:00:00.005Z"],
    );
    site.check("SELECT id FROM latest__current", &["1"]);
    sync("every", "--layout propel --mode append");
    site.check("SELECT count(), count(_ab_cdc_updated_at), count(_ab_cdc_deleted_at), min(isValidJSON(_propel_payload)) FROM every", &["6|6|1|1"]);
    sync("history", "--layout airbyte --mode history");
    site.check("SELECT id, note FROM history__current", &["1|c"]);
}
