//! Columns that only a person makes: enums, fixed strings, addresses, and those with a DEFAULT.

use crate::postgres::Database;
use crate::support::{Feed, Site, Via};

#[test]
fn text_that_a_column_cannot_store_is_rescued() {
    let feed = Feed::new(Via::File).with(&[
        r#"{"id":1,"e":"it's","big":"b","code":"de","low":"fr","v4":"192.0.2.1","v6":"2001:db8::1","list":["b","a"]}"#,
        r#"{"id":2,"e":"other","big":7,"code":"d","low":"fra","v4":"192.0.2","v6":"nowhere","list":["a","c"]}"#,
        r#"{"id":3,"v6":"192.0.2.1"}"#,
    ]);
    feed.sql(
        r"CREATE TABLE events (id UInt8, e Enum8('a, b' = 5, 'it\'s' = -3, 'first' = -9), big Nullable(Enum16('b' = 300)),
          code FixedString(2), low LowCardinality(Nullable(FixedString(2))), v4 IPv4, v6 IPv6,
          list Array(Enum8('a' = 1, 'b' = 2)), __rescued String) ORDER BY id",
    );
    feed.sync("--mode append", 3);
    feed.check(
        "SELECT e, big, hex(code), low, v4, v6, list FROM events ORDER BY id",
        &[
            "it's|b|6465|fr|192.0.2.1|2001:db8::1|['b','a']",
            "first|NULL|0000|NULL|0.0.0.0|::|[]",
            "first|NULL|0000|NULL|0.0.0.0|::ffff:192.0.2.1|[]",
        ],
    );
    let rescued = r#"2|{"e":"other","big":7,"code":"d","low":"fra","v4":"192.0.2","v6":"nowhere","list":["a","c"]}"#;
    feed.check("SELECT id, __rescued FROM events WHERE __rescued != ''", &[rescued]);
}

#[test]
fn such_a_type_can_be_chosen_and_outlasts_a_rebuild() {
    let feed = Feed::new(Via::File).with(&[r#"{"ip":"192.0.2.1","e":"a"}"#, r#"{"ip":"192.0.2.2","e":"z"}"#]);
    for options in [r#"--key ip --mode dedup --type ip=IPv4 --type "e=Nullable(Enum8('a'=1))""#, "--resync"] {
        feed.sync(options, 3);
        feed.check_columns("events", &["ip|IPv4", "e|Nullable(Enum8('a' = 1))"]);
        feed.check("SELECT ip, e, __rescued FROM events ORDER BY ip", &["192.0.2.1|a|", r#"192.0.2.2|NULL|{"e":"z"}"#]);
    }
}

#[test]
fn an_absent_field_takes_the_default_although_other_records_have_it() {
    let feed = Feed::new(Via::File).with(&[
        r#"{"id":1,"kind":"odd","n":0,"e":"a","at":"2024-05-06T07:08:09Z"}"#,
        r#"{"id":2}"#,
        r#"{"id":3,"n":null}"#,
    ]);
    feed.sql(
        "CREATE TABLE events (id UInt8, kind LowCardinality(String) DEFAULT 'plain', n UInt8 DEFAULT id * 10,
         e Enum8('a' = 1, 'b' = 2) DEFAULT 'b', at DateTime('UTC') DEFAULT '2000-01-01 00:00:00') ORDER BY id",
    );
    feed.sync("--mode append", 3);
    feed.check(
        "SELECT * FROM events ORDER BY id",
        &["1|odd|0|a|2024-05-06 07:08:09", "2|plain|20|b|2000-01-01 00:00:00"],
    );
    feed.check("SELECT record FROM events__rejects", &[r#"{"id":3,"n":null}"#]);
}

#[test]
fn a_plain_default_fills_nullable_and_array_columns_too() {
    let feed = Feed::new(Via::File).with(&[r#"{"id":1,"n":null,"s":"x","a":[]}"#, r#"{"id":2}"#]);
    feed.sql(
        r"CREATE TABLE events (id UInt8, n Nullable(Float64) DEFAULT -1.5, s Nullable(String) DEFAULT 'it\'s' COMMENT 'c',
          a Array(String) DEFAULT ['a', 'b']) ORDER BY id",
    );
    feed.sync("--mode append", 0);
    feed.check("SELECT * FROM events ORDER BY id", &["1|NULL|x|[]", "2|-1.5|it's|['a','b']"]);
}

#[test]
fn maps_tuples_and_nested_arrays_land_whole_or_are_rescued_whole() {
    let misfits = r#""m":{"a":256},"k":{"x":[]},"t":{"n":1,"other":2},"p":[1],"deep":[[1],2]"#;
    let feed = Feed::new(Via::File).with(&[
        r#"{"id":1,"m":{"a":1,"é\n":null},"k":{"7":["x","y"],"8":[]},"t":{"in side":{"e":"b"},"n":-1},"p":[1.5,"2024-05-06"],"deep":[[1,2],[]]}"#,
        &format!(r#"{{"id":2,{misfits}}}"#),
        r#"{"id":3,"m":"{\"b\": 2}","t":{}}"#,
    ]);
    feed.sql(
        "CREATE TABLE events (id UInt8, m Map(LowCardinality(String), Nullable(UInt8)), k Map(UInt8, Array(LowCardinality(String))),
         t Tuple(n Nullable(Int8), `in side` Tuple(e Enum8('a' = 1, 'b' = 2))), p Tuple(Decimal(3, 1), Date),
         deep Array(Array(Int64)), __rescued String) ORDER BY id",
    );
    feed.sync("--mode append", 3);
    feed.check(
        "SELECT * FROM events ORDER BY id",
        &[
            r"1|{'a':1,'é\n':NULL}|{7:['x','y'],8:[]}|(-1,('b'))|(1.5,'2024-05-06')|[[1,2],[]]|",
            &format!("2|{{}}|{{}}|(NULL,('a'))|(0,'1970-01-01')|[]|{{{misfits}}}"),
            "3|{'b':2}|{}|(NULL,('a'))|(0,'1970-01-01')|[]|",
        ],
    );
    let chosen = "--into {db}.chosen --type 'm=Map(String, Nullable(UInt16))'";
    for _ in 0..2 {
        feed.sync(chosen, 0);
        feed.check("SELECT sum(m['a']), sum(m['b']) FROM chosen", &["257|2"]);
    }
}

#[test]
fn a_computed_default_fills_a_nullable_column_only_where_the_field_is_absent() {
    let feed = Feed::new(Via::File).with(&[
        r#"{"id":1,"n":null,"a":[]}"#,
        r#"{"id":2}"#,
        r#"{"id":300}"#,
        r#"{"id":3,"n":5}"#,
    ]);
    feed.sql("CREATE TABLE events (id UInt8, n Nullable(UInt8) DEFAULT id * 10, a Array(UInt8) DEFAULT range(id)) ORDER BY id");
    feed.sync("--mode append", 3);
    let check = || feed.check("SELECT * FROM events ORDER BY id", &["1|NULL|[]", "2|20|[0,1]", "3|5|[0,1,2]"]);
    check();
    feed.run("verify events.jsonl", 0);
    feed.sql("TRUNCATE TABLE events");
    feed.run("verify events.jsonl --repair", 0);
    check();
}

#[test]
fn a_time_without_a_zone_is_in_that_of_its_column() {
    let times = ["2024-07-01 12:00:00.5", "2024-07-01T12:00Z", "2024-01-01", "2024-10-27 02:30", "2024-03-31 02:30"];
    let records = Vec::from_iter(times.iter().zip(1..).map(|(at, id)| format!(r#"{{"id":{id},"at":"{at}"}}"#)));
    let (feed, zoned) = (Feed::new(Via::File).with(&records), "Nullable(DateTime64(1, 'Europe/Paris'))");
    feed.sql(&format!("CREATE TABLE own (id UInt8, at {zoned}, __rescued String) ORDER BY id"));
    for (table, options) in [("own", "--mode append".into()), ("chosen", format!(r#"--type "at={zoned}""#))] {
        feed.sync(&format!("--into {{db}}.{table} {options}"), 3);
        let shown =
            ["2024-07-01 12:00:00.5|", "2024-07-01 14:00:00.0|", "2024-01-01 00:00:00.0|", "2024-10-27 02:30:00.0|"];
        let skipped = r#"NULL|{"at":"2024-03-31 02:30"}"#;
        feed.check(&format!("SELECT at, __rescued FROM {table} ORDER BY id"), &[&shown[..], &[skipped]].concat());
        feed.run(&format!("verify events.jsonl --into {{db}}.{table}"), 0);
    }
}

#[test]
fn a_databases_clock_readings_are_in_the_columns_zone_and_its_instants_stay() {
    let site = Site::new();
    let source = Database::new(&site);
    source.sql(
        "CREATE TABLE times (id int PRIMARY KEY, clock timestamp, instant timestamptz, day date);
         INSERT INTO times VALUES (1, '2024-07-01 12:00', '2024-07-01 12:00Z', '2024-07-01')",
    );
    let zoned = "DateTime('Asia/Tokyo')";
    site.sql(&format!("CREATE TABLE times (id Int32, clock {zoned}, instant {zoned}, day {zoned}) ORDER BY id"));
    site.run(&format!("sync {} --mode append --cursor id", source.url()), 0);
    site.check("SELECT * FROM times", &["1|2024-07-01 12:00:00|2024-07-01 21:00:00|2024-07-01 00:00:00"]);
}
