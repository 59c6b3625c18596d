//! Types from the mapping, checked against the documents.

use serde_json::{Value, json};

use super::Rig;

/// Maps a field for each case, puts its value in one document, and checks the column's type and text.
#[track_caller]
fn check_cases(cases: &[(Value, &str, &str, &str)]) {
    let rig = Rig::new();
    let numbered = || cases.iter().enumerate().map(|(number, case)| (format!("f{number}"), case));
    rig.cluster.create("values", 1, numbered().map(|(name, case)| (name, case.0.clone())).collect());
    let members = Vec::from_iter(numbered().map(|(name, case)| format!("\"{name}\":{}", case.1)));
    rig.cluster.put("values", [(1, format!("{{{}}}", members.join(",")))]);
    rig.sync("", 0);
    rig.site.run(&format!("verify {}", rig.url), 0).never_says("not compared");
    for (name, (mapping, value, type_name, text)) in numbered() {
        let found = rig.site.sql(&format!("SELECT toTypeName({name}), toString({name}) FROM values"));
        let type_name =
            if type_name.starts_with("Array") { type_name.to_string() } else { format!("Nullable({type_name})") };
        assert_eq!(found, [format!("{type_name}|{text}")], "{value} in {mapping}");
    }
}

#[test]
fn numbers_and_booleans_follow_the_mapping_also_when_coerced() {
    check_cases(&[
        (json!("byte"), "-128", "Int8", "-128"),
        (json!("short"), r#""+007""#, "Int16", "7"),
        (json!("integer"), "5.0", "Int32", "5"),
        (json!("integer"), r#""""#, "Int32", "NULL"),
        (json!("integer"), r#"["1",[2],null]"#, "Array(Nullable(Int32))", "[1,2,NULL]"),
        (json!("long"), r#""5""#, "Int64", "5"),
        (json!("long"), "9007199254740993", "Int64", "9007199254740993"),
        (json!("long"), r#""5.7""#, "Float64", "5.7"),
        (json!("unsigned_long"), "18446744073709551615", "UInt64", "18446744073709551615"),
        (json!("float"), "3.141592653589793", "Float64", "3.141592653589793"),
        (json!("half_float"), r#"".5""#, "Float64", "0.5"),
        (json!({"type": "scaled_float", "scaling_factor": 100}), "19.999", "Float64", "19.999"),
        (json!({"type": "long", "ignore_malformed": true}), r#""n/a""#, "String", "n/a"),
        (json!("boolean"), r#""true""#, "Bool", "true"),
        (json!("boolean"), r#""""#, "Bool", "false"),
        (json!("keyword"), "1.10", "String", "1.10"),
        (json!("keyword"), r#""2024-01-02""#, "String", "2024-01-02"),
        (json!("ip"), r#""2001:db8::1""#, "String", "2001:db8::1"),
    ]);
}

#[test]
fn dates_keep_what_the_document_says() {
    const MICROS: &str = "DateTime64(6, 'UTC')";
    let date = |format: &str| json!({"type": "date", "format": format});
    check_cases(&[
        (json!("date"), r#""2024-05-06T07:08:09.123456+02:00""#, MICROS, "2024-05-06 05:08:09.123456"),
        // The cluster, too, tries its formats in order.
        (json!("date"), "2024", MICROS, "2024-01-01 00:00:00.000000"),
        (json!("date"), "1700000000123", MICROS, "2023-11-14 22:13:20.123000"),
        (json!("date"), r#""0001-01-01T00:00:00Z""#, MICROS, "0001-01-01 00:00:00.000000"),
        (json!("date"), r#""1931-05""#, MICROS, "1931-05-01 00:00:00.000000"),
        (
            json!("date"),
            r#"[0,"1970-01-02"]"#,
            "Array(Nullable(DateTime64(6, 'UTC')))",
            "['1970-01-01 00:00:00.000000','1970-01-02 00:00:00.000000']",
        ),
        (
            json!("date_nanos"),
            r#""2024-05-06T07:08:09.123456789Z""#,
            "DateTime64(9, 'UTC')",
            "2024-05-06 07:08:09.123456789",
        ),
        (json!("date_nanos"), r#""1700000000123.456789""#, "DateTime64(9, 'UTC')", "2023-11-14 22:13:20.123456789"),
        (date("yyyy-dd-MM"), r#""2024-01-02""#, "Date32", "2024-02-01"),
        (date("basic_date"), "20240506", "Date32", "2024-05-06"),
        (date("hour_minute"), r#""07:08""#, "String", "07:08"),
    ]);
}

/// The cluster prints one instant in each format, and says which instant it reads that as.
#[test]
fn every_date_format_is_read_as_the_cluster_reads_it() {
    let named = "date_optional_time basic_week_date basic_week_date_time basic_week_date_time_no_millis date date_hour \
        date_hour_minute date_hour_minute_second date_hour_minute_second_fraction date_hour_minute_second_millis \
        date_time date_time_no_millis ordinal_date ordinal_date_time ordinal_date_time_no_millis week_date \
        week_date_time week_date_time_no_millis weekyear_week_day year year_month year_month_day";
    let others = "strict_year||epoch_millis;epoch_millis;epoch_second;epoch_micros;iso8601;rfc3339_lenient;strict_date_optional_time_nanos;\
        basic_date;basic_date_time;basic_date_time_no_millis;basic_ordinal_date;basic_ordinal_date_time;\
        basic_ordinal_date_time_no_millis;yyyy/MM/dd HH:mm:ss;dd/MMM/yyyy:HH:mm:ss Z;EEE, d MMM yyyy HH:mm:ss XXX;\
        M/d/yy h:mm a;yyyyMMddHHmmss;uuuu-MM-dd'T'HH:mm:ss.SSSSSS'Z';yyyy-MM-dd HH:mm:ss,SSS VV;dd.MM.yyyy[ HH:mm]";
    let named = named.split(' ').flat_map(|name| [name.to_owned(), format!("strict_{name}")]);
    let formats = Vec::from_iter(named.chain(others.split(';').map(str::to_owned)));
    let fields = || formats.iter().enumerate().map(|(number, format)| (format!("f{number}"), format));

    let rig = Rig::new();
    rig.cluster.create("clock", 1, json!({"at": "date"}));
    rig.cluster.call("PUT /clock/_doc/1?refresh", json!({"at": "2023-11-14T22:13:20.123Z"}));
    let print = |format: &String| json!({"date_histogram": {"field": "at", "fixed_interval": "1ms", "format": format, "time_zone": "+05:30"}});
    let aggregations: Value = fields().map(|(name, format)| (name, print(format))).collect();
    let printed = rig.cluster.call("POST /clock/_search", json!({"aggs": aggregations}))["aggregations"].take();
    let document: Value =
        fields().map(|(name, _)| (name.clone(), printed[name]["buckets"][0]["key_as_string"].clone())).collect();

    rig.cluster.create(
        "dates",
        1,
        fields().map(|(name, format)| (name, json!({"type": "date", "format": format}))).collect(),
    );
    rig.cluster.call("PUT /dates/_doc/1?refresh", &document);
    let search = json!({"docvalue_fields": [{"field": "f*", "format": "epoch_millis"}]});
    let read = rig.cluster.call("POST /dates/_search", search)["hits"]["hits"][0]["fields"].take();
    rig.sync("--stream dates", 0);
    rig.site.check("SELECT name FROM system.columns WHERE database = currentDatabase() AND name LIKE 'f%' AND type LIKE '%String%'", &[]);
    for (name, format) in fields() {
        let found = rig.site.sql(&format!("SELECT toUnixTimestamp64Milli(toDateTime64({name}, 3, 'UTC')) FROM dates"));
        assert_eq!(found, [read[&name][0].as_str().unwrap()], "{} in {format}", document[&name]);
    }
}

#[test]
fn structures_and_rare_types_land_as_text() {
    const POINT: &str = r#"{"lat":41.12,"lon":-71.34}"#;
    check_cases(&[
        (json!("geo_point"), "[-71.34,41.12]", "String", POINT),
        (json!("geo_point"), r#""41.12,-71.34""#, "String", POINT),
        (json!("geo_point"), r#"["POINT (-71.34 41.12)"]"#, "Array(Nullable(String))", &format!("['{POINT}']")),
        (json!("object"), r#"{ "n": 18446744073709551615.0 }"#, "String", r#"{"n":18446744073709551615.0}"#),
        (json!("object"), r#"[{"a":1},{"a":2}]"#, "Array(Nullable(String))", r#"['{"a":1}','{"a":2}']"#),
        (json!("nested"), r#"{"a":1}"#, "Array(Nullable(String))", r#"['{"a":1}']"#),
        (json!("flat_object"), r#"{"any":"key"}"#, "String", r#"{"any":"key"}"#),
        (json!("integer_range"), r#"{"gte":1}"#, "String", r#"{"gte":1}"#),
        (json!("percolator"), r#"{"match_all":{}}"#, "String", r#"{"match_all":{}}"#),
        (json!("match_only_text"), r#""some text""#, "String", "some text"),
        (json!("binary"), r#""AAEC""#, "String", "AAEC"),
    ]);
}

#[test]
fn a_type_that_nobody_has_heard_of_is_text() {
    let mut rig = Rig::with_docs(1, 1);
    let _fake = rig.fake(|request, real| {
        real.edit(&request, |reply| {
            if let Some(field) = reply.pointer_mut("/docs/mappings/properties/id") {
                *field = json!({"type": "hologram", "depth": [3]});
            }
        })
    });
    rig.site.run(&format!("discover {}", rig.url), 0).says("Nullable(String)");
    rig.sync("", 0);
    rig.site.check("SELECT id, toTypeName(id) FROM docs", &["0|Nullable(String)"]);
}

/// The budget is so small that the first blocks are in the table before the last document is read.
#[test]
fn a_field_becomes_an_array_however_late_its_first_comes() {
    let rig = Rig::new();
    rig.cluster.create(
        "late",
        1,
        json!({"tag": "keyword", "host": {"properties": {"ip": {"type": "ip"}, "port": {"type": "integer"}}}}),
    );
    let early = json!({"tag": "a", "host": {"ip": "::1", "port": 80}, "pad": "x".repeat(20_000)});
    rig.cluster.put("late", (0..600).map(|id| (id, &early)));
    rig.cluster.put("late", [(600, json!({"tag": ["b", "c"], "host": {"ip": ["::2", "::3"], "port": [1, 2, 3]}}))]);
    rig.sync("--objects flatten --memory 64MB", 0);
    let sql = "SELECT tag, host_ip, host_port, toTypeName(host_port), count() FROM late GROUP BY ALL ORDER BY 1";
    let expected =
        ["['a']|['::1']|[80]|Array(Nullable(Int32))|600", "['b','c']|['::2','::3']|[1,2,3]|Array(Nullable(Int32))|1"];
    rig.site.check(sql, &expected);
}

#[test]
fn a_live_table_rescues_several_values_and_takes_one_in_brackets() {
    let rig = Rig::new();
    rig.cluster.create("live", 1, json!({"tag": "keyword", "tags": "keyword", "n": "long"}));
    rig.cluster.put("live", [(1, json!({"tag": "a", "tags": ["a"], "n": 1}))]);
    rig.sync("--mode append", 0);
    rig.cluster.put(
        "live",
        [(2, json!({"tag": ["b", "c"], "tags": "b", "n": "2.5"})), (3, json!({"tag": ["d"], "tags": null, "n": []}))],
    );
    rig.sync("", 3);
    let expected = ["a|['a']|1|", r#"NULL|['b']|NULL|{"tag":["b","c"],"n":"2.5"}"#, "d|[]|NULL|"];
    rig.site.check("SELECT tag, tags, n, __rescued FROM live ORDER BY _id", &expected);
}

fn with_objects() -> Rig {
    let rig = Rig::new();
    let event = json!({"properties": {"at": {"type": "date"}, "code": {"type": "short"}, "day": {"type": "keyword"}}});
    rig.cluster.create(
        "things",
        1,
        json!({"event": event, "labels": "flat_object", "parts": "nested", "place": "geo_point"}),
    );
    let first = json!({"event": {"at": 12000, "code": "5", "day": "2024-01-02"}, "labels": {"k": "v"}, "parts": [{"n": 1}], "place": [2, 1]});
    rig.cluster.put("things", [(1, first), (2, json!({"event.code": 6}))]);
    rig
}

#[test]
fn flattened_members_have_their_mapped_types() {
    let rig = with_objects();
    rig.sync("--objects flatten --order-by event.code", 0);
    let sql = "SELECT `event.at`, `event.code`, `event.day`, labels, parts, place FROM things ORDER BY _id";
    let first = r#"1970-01-01 00:00:12.000000|5|2024-01-02|{"k":"v"}|['{"n":1}']|{"lat":1,"lon":2}"#;
    rig.site.check(sql, &[first, "NULL|6|NULL|NULL|[]|NULL"]);
    rig.site.check(
        "SELECT DISTINCT toTypeName(`event.code`), toTypeName(`event.day`) FROM things",
        &["Int16|Nullable(String)"],
    );
}

#[test]
fn objects_and_points_can_have_the_json_type() {
    let rig = with_objects();
    rig.cluster.put("things", [(3, r#"{"labels":{"a.b":"1","a":{"b":"2"}}}"#)]);
    rig.sync("--objects json", 3);
    rig.site.check(
        "SELECT event.day, labels.k, place.lat, parts FROM things WHERE _id = '1'",
        &[r#"2024-01-02|v|1|['{"n":1}']"#],
    );
    rig.site.check("SELECT __rescued FROM things WHERE _id = '3'", &[r#"{"labels":{"a.b":"1","a":{"b":"2"}}}"#]);
}

#[test]
fn a_member_cannot_be_excluded_from_an_object_that_stays_whole() {
    let rig = with_objects();
    rig.sync("--exclude event.day", 2).says("no such column");
    rig.site.check_tables(&[]);
}

#[test]
fn options_shape_a_table_of_logs() {
    let rig = Rig::new();
    rig.cluster.create("logs", 1, json!({"@timestamp": "date", "client": "ip", "tags": "keyword"}));
    let document =
        json!({"@timestamp": 1_700_000_000_000_u64, "client": "10.0.0.1", "tags": "a", "service": {"name": "web"}});
    rig.cluster.put("logs", [(1, document)]);
    let clauses = r#"--order-by service.name,@timestamp --partition-by 'toYYYYMM("@timestamp")'"#;
    let types = "--type client=Nullable(IPv6) --type tags=Array(Nullable(String)) --type @timestamp=DateTime64(3)";
    rig.sync(&format!("--objects flatten {clauses} {types}"), 0);
    rig.site
        .check("SELECT _partition_id, client, tags, `service.name` FROM logs", &["202311|::ffff:10.0.0.1|['a']|web"]);
}
