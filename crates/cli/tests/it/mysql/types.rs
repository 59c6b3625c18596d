//! Every type gives the same cell by snapshot and by log, which is the one that MySQL has.

use super::Pair;
use crate::support::seeded;

/// A type, its column's type, and values: each as it is written, and after `=>` as it must read if that differs.
const TYPES: &[(&str, &str, &[&str])] = &[
    ("tinyint", "Int8", &["-128", "127"]),
    ("tinyint unsigned", "UInt8", &["200", "0"]),
    ("smallint", "Int16", &["-32768"]),
    ("mediumint", "Int32", &["-8388608", "8388607", "-1"]),
    ("mediumint unsigned", "UInt32", &["16777215"]),
    ("year", "UInt16", &["2155", "0", "1901"]),
    ("int(5) zerofill", "UInt32", &["4294967295", "7"]),
    ("bigint", "Int64", &["-9223372036854775808"]),
    ("bit(13)", "UInt64", &["4097"]),
    ("bit(64)", "UInt64", &["18446744073709551615"]),
    ("float", "Float32", &["1.2345678", "-3e38"]),
    ("double", "Float64", &["0.30000000000000004", "5e-324"]),
    ("decimal(20,4)", "Decimal(20, 4)", &["1234567890123456.7891", "-0.0001", "0"]),
    ("decimal(9,0)", "Decimal(9, 0)", &["-999999999"]),
    ("decimal(6,2) zerofill", "Decimal(6, 2)", &["1.5", "0.25"]),
    ("decimal(65,30)", "Decimal(65, 30)", &["-12345678901234567890123456789012345.123456789012345678901234567891"]),
    ("date", "Date32", &["'1931-05-17'", "'2299-12-31'"]),
    ("datetime", "DateTime64(6, 'UTC')", &["'2024-03-31 02:30:00' => 2024-03-31 02:30:00.000000"]),
    ("datetime(3)", "DateTime64(6, 'UTC')", &["'1969-12-31 23:59:59.25' => 1969-12-31 23:59:59.250000"]),
    ("datetime(6)", "DateTime64(6, 'UTC')", &["'2000-02-29 00:00:00.000001'"]),
    ("timestamp", "DateTime64(6, 'UTC')", &["'2024-03-31 02:30:00' => 2024-03-30 21:00:00.000000"]),
    ("timestamp(1)", "DateTime64(6, 'UTC')", &["'1970-01-01 05:30:01.5' => 1970-01-01 00:00:01.500000"]),
    ("time", "String", &["'-838:59:59'", "'00:00:00'", "'25:00:01'"]),
    ("time(2)", "String", &["'-00:00:00.01'", "'-01:02:03.99'"]),
    ("time(3)", "String", &["'-00:00:01.001'", "'12:00:00.000'"]),
    ("time(6)", "String", &["'-100:00:00.000001'"]),
    ("char(100)", "String", &["'é  ' => é", "''"]),
    ("varchar(300)", "String", &["'🙂 '"]),
    ("vector(1)", "String", &["STRING_TO_VECTOR('[12.078431]') => AAAA"]),
    ("varchar(9) charset latin1", "String", &["'€é'"]),
    ("point", "String", &[]),
    ("char(3) charset utf32", "String", &["'🙂a'"]),
    ("text charset utf16", "String", &["'🙂a'"]),
    ("tinytext charset sjis", "String", &["'日本'"]),
    ("binary(4)", "String", &["'ab' => ab\0\0"]),
    ("varbinary(4)", "String", &["x'6100' => a\0"]),
    ("longblob", "String", &["'blob'"]),
    ("enum('a', 'it''s', 'é\\\\,')", "String", &["'it''s' => it's", "3 => é\\,", "'none' => "]),
    ("set('a', 'b', 'c') charset latin1", "String", &["'c,a' => a,c", "''"]),
    (
        "json",
        "String",
        &[
            r#"'{"b":[1,-70000,4294967296,true,null],"aa":{"é":"x\\"\\u0001"}}' => {"b": [1, -70000, 4294967296, true, null], "aa": {"é": "x\"\u0001"}}"#,
            "'18446744073709551615'",
            r#"JSON_ARRAY(1.50, DATE '2020-01-02', TIME '-01:00:00', TIMESTAMP '2020-01-02 03:04:05', x'ff') => [1.50, "2020-01-02", "-01:00:00.000000", "2020-01-02 03:04:05.000000", "base64:type15:/w=="]"#,
        ],
    ),
];

#[test]
fn each_type_has_its_column_and_each_value_lands_alike_by_snapshot_and_by_log() {
    let columns: String = TYPES.iter().enumerate().map(|(index, (kind, ..))| format!(", c{index} {kind}")).collect();
    let cell = |values: &[&'static str], row: usize| {
        let value = values.get(row).copied().unwrap_or("NULL");
        value.split_once(" => ").unwrap_or((value, value.trim_matches('\'')))
    };
    let insert = |id: u64| {
        let row = |row| {
            format!(
                "({id} - {row}{})",
                String::from_iter(TYPES.iter().map(|(.., all)| format!(", {}", cell(all, row).0)))
            )
        };
        format!("SET sql_mode = ''; INSERT INTO t VALUES {};", [0, 1, 2].map(row).join(","))
    };
    let pair = Pair::with(&format!("CREATE TABLE t (id bigint unsigned PRIMARY KEY{columns}); {}", insert(u64::MAX)));
    pair.sync("--mode dedup", 0);
    pair.source.sql(&format!("{} SET binlog_transaction_compression = ON; {}", insert(20), insert(10)));
    pair.sync("", 0).never_says("snapshot");

    let kinds = TYPES.iter().enumerate().map(|(index, (_, kind, _))| format!("c{index}|Nullable({kind})"));
    let kinds = Vec::from_iter(["id|UInt64".into()].into_iter().chain(kinds));
    pair.check_columns("t", &Vec::from_iter(kinds.iter().map(String::as_str)));
    for (row, id) in [u64::MAX, 20, 10].into_iter().flat_map(|id| [0, 1, 2].map(|row| (row, id - row as u64))) {
        let expected = Vec::from_iter(TYPES.iter().map(|(.., values)| cell(values, row).1)).join("|");
        pair.check(&format!("SELECT * EXCEPT id FROM t__current WHERE id = {id}"), &[&expected]);
    }
}

#[test]
fn random_numbers_times_and_documents_read_from_the_log_as_a_select_prints_them() {
    let pair =
        Pair::with("CREATE TABLE t (id int PRIMARY KEY, j json, d decimal(41,19), t time(5), g geometry, b longblob)");
    pair.sync("--mode dedup", 0);
    let mut random = seeded("documents");
    let row = |id| {
        let double = format!("{}e{}", random.i64(..) >> random.u8(..64), random.i8(-40..25));
        let decimal = format!("{}.{}", random.i64(..) >> random.u8(..64), random.u64(..) >> random.u8(1..64));
        let time = format!("SEC_TO_TIME({}.{:05})", random.i32(-3_000_000..3_000_000), random.u32(..100_000));
        format!("({id}, JSON_ARRAY({double}, -{double}, {decimal}), {decimal}, {time}, POINT({id}, 1), NULL)")
    };
    pair.source.sql(&format!(
        "INSERT INTO t VALUES {};
         INSERT INTO t (id, j) VALUES (-1, JSON_OBJECT('large', JSON_ARRAY(REPEAT('x', 70000), 70000, CAST(REPEAT('y', 120) AS BINARY))));
         INSERT INTO t (id, b) VALUES (-2, REPEAT(x'ff00', 8500000))",
        Vec::from_iter((0..400).map(row)).join(",")
    ));
    for options in ["", "--resync"] {
        pair.sync(options, 0);
        pair.check_equal("t", "id, hex(j), t, hex(g), length(b), crc32(b)");
        let decimals = pair.source.sql("SELECT id, d FROM t WHERE id >= 0");
        pair.check_all("SELECT id, toDecimalString(d, 19) FROM t__current WHERE id >= 0", decimals);
    }
}

#[test]
fn dates_that_do_not_exist_are_rescued_and_the_stream_goes_on() {
    let insert = |id| {
        format!(
            "SET sql_mode = ''; INSERT INTO t VALUES ({id}, '0000-00-00', '2021-00-09', 0), ({id} + 1, '2021-02-03', 0, NULL);"
        )
    };
    let pair = Pair::with(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, d date NOT NULL, at datetime, s timestamp); {}",
        insert(1)
    ));
    pair.sync("--mode dedup", 3);
    pair.source.sql(&insert(3));
    pair.sync("", 3).says("rescued");
    let rows = [
        r#"NULL|NULL|NULL|{"d":"0000-00-00","at":"2021-00-09 00:00:00","s":"0000-00-00 00:00:00"}"#,
        r#"2021-02-03|NULL|NULL|{"at":"0000-00-00 00:00:00"}"#,
    ];
    pair.check("SELECT d, at, s, __rescued FROM t ORDER BY id", &rows.repeat(2));
}

#[test]
fn propel_has_a_time_without_a_zone_as_text() {
    let insert = |id| format!("INSERT INTO t VALUES ({id}, '2024-05-06 07:08:09.5', '2024-05-06 07:08:09')");
    let pair = Pair::with(&format!("CREATE TABLE t (id int PRIMARY KEY, at datetime(1), s timestamp); {}", insert(1)));
    pair.sync("--layout propel --mode append", 0);
    pair.source.sql(&insert(2));
    pair.sync("", 0);
    let row = "2024-05-06 07:08:09.5|Nullable(String)|2024-05-06 01:38:09.000";
    pair.check("SELECT at, toTypeName(at), s FROM t", &[row; 2]);
}
