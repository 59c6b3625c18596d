//! The options that shape tables, and how a sync remembers them.

use crate::support::{Connector, Feed, Site, StreamSpec, Via, for_each};

const RECORD: &str = r#"{"id":1,"at":"2024-05-06T07:08:09Z","kind":"a","secret":"hunter2"}"#;

fn feed() -> Feed {
    Feed::new(Via::File).with(&[RECORD])
}

#[test]
fn each_mode_has_its_engine_sort_key_and_system_columns() {
    for (options, table, system_columns) in [
        ("", "MergeTree|at|", "['__batch','__rescued']"),
        ("--key id", "MergeTree|id|", "['__batch','__rescued']"),
        ("--exclude at", "MergeTree||", "['__batch','__rescued']"),
        ("--mode append", "MergeTree|at|", "['__batch','__rescued','__synced_at']"),
        (
            "--mode dedup --key kind,id",
            "ReplacingMergeTree|kind, id|",
            "['__batch','__deleted','__rescued','__version']",
        ),
    ] {
        let feed = feed();
        feed.sync(options, 0);
        feed.check_table("events", "engine, sorting_key, partition_key", table);
        let columns = "system.columns WHERE database = currentDatabase() AND table = 'events'";
        feed.check(
            &format!("SELECT arraySort(groupArray(name)) FROM {columns} AND startsWith(name, '__')"),
            &[system_columns],
        );
    }
}

#[test]
fn shaping_options_are_applied_and_remembered() {
    let feed = feed();
    let shaping = "--order-by kind,id --partition-by toYYYYMM(at) --ttl 'toDate(at) + INTERVAL 90 YEAR' \
                   --type id=UInt16 --type kind=LowCardinality(String) --exclude secret";
    for options in [shaping, ""] {
        feed.sync(options, 0);
        let facts = "sorting_key, partition_key, engine_full LIKE '%TTL toDate(at) + toIntervalYear(90)%'";
        feed.check_table("events", facts, "kind, id|toYYYYMM(at)|1");
        feed.check_columns("events", &["id|UInt16", "at|DateTime64(6, 'UTC')", "kind|LowCardinality(String)"]);
        feed.sql("DROP TABLE events");
    }
}

#[test]
fn a_live_table_takes_a_new_shape_only_by_a_resync() {
    let feed = feed();
    feed.sync("--mode dedup --key id,kind", 0);
    for change in ["--type id=UInt8", "--order-by kind,id"] {
        feed.sync(change, 2).says("--resync");
        feed.sync("", 0);
        feed.sync(&format!("{change} --resync"), 0);
    }
    feed.check_table("events", "sorting_key", "kind, id");
    feed.check("SELECT toTypeName(id), secret FROM events__current", &["UInt8|hunter2"]);
}

fn naming_a_column_that_the_source_never_had_is_a_wrong_call(via: Via) {
    let mut feed = Feed::new(via);
    for option in ["--exclude Secret", "--key Secret", "--cursor Secret", "--order-by Secret", "--type Secret=String"] {
        feed.replace(&[RECORD]);
        feed.sync(option, 2).says("`Secret`");
        feed.check_tables(&[]);
    }
    feed.replace(&[RECORD]);
    feed.sync("", 0);
    feed.check("SELECT secret FROM events", &["hunter2"]);
}

fn an_excluded_column_reaches_clickhouse_nowhere(via: Via) {
    let records = [
        RECORD,
        r#"{"id":null,"secret":"hunter2"}"#,
        r#"{"id":3,"secret":"hunter2","#,
        r#"{"id":4,"secret":"hunter2","secret":["hunter2"]}"#,
        r#"{"id":null,"s\u0065cret":"hunter2"}"#,
    ];
    let mut feed = Feed::at(Site::new().proxied(), via);
    let requests = feed.proxy().record();
    for options in ["--mode dedup --key id --exclude secret", ""] {
        feed.add(&records);
        feed.sync(&format!("{options} --verbose"), 3).never_says("hunter2");
    }
    feed.check_ids("events__current", [1, 4]);
    feed.check("SELECT count() FROM events__rejects", &["6"]);
    feed.check_columns("events", &["id|Int64", "at|Nullable(DateTime64(6, 'UTC'))", "kind|Nullable(String)"]);
    let sent =
        String::from_iter(requests.try_iter().map(|request| String::from_utf8_lossy(&request.body).into_owned()));
    assert!(sent.contains("events__rejects") && !sent.contains("hunter2"));
}

for_each!([naming_a_column_that_the_source_never_had_is_a_wrong_call, an_excluded_column_reaches_clickhouse_nowhere] {
    file: (Via::File),
    stdin: (Via::Stdin),
    airbyte: (Via::Airbyte),
});

#[test]
fn an_excluded_cell_is_not_in_a_rejected_row() {
    let site = Site::new();
    site.write("t.csv", "id,secret\n1,hunter2\n,hunter2\n3,x,hunter2\n");
    site.run("sync t.csv --key id --exclude secret", 3);
    site.check("SELECT count(), countIf(concat(reason, record) LIKE '%hunter2%') FROM t__rejects", &["2|0"]);
}

#[test]
fn a_stream_prefix_limits_an_option_to_that_stream() {
    let site = Site::new();
    let mut connector = Connector::new(&site, ["a", "b"].map(StreamSpec::new));
    ["a", "b"].into_iter().for_each(|stream| connector.append(&site, stream, &[RECORD]));
    site.run(&format!("sync {} --order-by a:kind --key b:id --exclude b:secret --exclude at", connector.source()), 0);
    site.check_columns("a", &["kind|String", "id|Nullable(Int64)", "secret|Nullable(String)"]);
    site.check_columns("b", &["id|Int64", "kind|Nullable(String)"]);
}
