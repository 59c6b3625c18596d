//! Every kind of type gives the same cell by snapshot, by a log in binary and by a log in text.

use super::pair::Pair;
use crate::support::{Site, for_each};

const DEFINITIONS: &str = "CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('sad', 'so so');
    CREATE DOMAIN price AS numeric(6, 2); CREATE DOMAIN prices AS price[]; CREATE TYPE pair AS (n int, note text);";

/// None of these may show in ClickHouse.
const ODD_SETTINGS: &str =
    "ALTER DATABASE {db} SET timezone = 'Asia/Kolkata'; ALTER DATABASE {db} SET datestyle = 'German, DMY';
    ALTER DATABASE {db} SET intervalstyle = sql_standard; ALTER DATABASE {db} SET bytea_output = escape;
    ALTER DATABASE {db} SET extra_float_digits = -5; ALTER DATABASE {db} SET client_encoding = 'LATIN1';
    ALTER DATABASE {db} SET standard_conforming_strings = off; ALTER DATABASE {db} SET search_path = nowhere;";

/// The type in Postgres and in ClickHouse, and values: as Postgres takes them, then after ` => ` as ClickHouse prints
/// them, where that differs.
type Case = (&'static str, &'static str, &'static [&'static str]);

const WITH_A_BINARY_FORM: &[Case] = &[
    ("int2", "Int16", &["-32768", "32767", "0"]),
    ("int4", "Int32", &["-2147483648", "2147483647"]),
    ("int8", "Int64", &["-9223372036854775808", "9223372036854775807"]),
    ("float4", "Float32", &["0.1", "-3.4028235e38", "1e-45", "NaN => nan"]),
    ("float8", "Float64", &["0.30000000000000004", "5e-324", "-0", "-Infinity => -inf", "NaN => nan"]),
    ("bool", "Bool", &["true", "false"]),
    ("numeric(20, 4)", "Decimal(20, 4)", &["1234567890123456.7891", "-0.0001", "0", "10000"]),
    (
        "numeric(76, 38)",
        "Decimal(76, 38)",
        &["-99999999999999999999999999999999999999.99999999999999999999999999999999999999"],
    ),
    (
        "numeric(100, 2)",
        "String",
        &["1.50", "-100000000000000000000000000000000000000000000000000000000000000000000000000000000.01"],
    ),
    ("numeric", "Decimal(38, 9)", &["1.5", "-0.000000001", "1e20 => 100000000000000000000"]),
    ("price", "Decimal(6, 2)", &["9999.99"]),
    ("text", "String", &["", "it's \"é\" \\ 注文 🎉", "NULL ", "\\N"]),
    ("varchar(5)", "String", &["abc "]),
    ("char(4)", "String", &["ab => ab  "]),
    ("name", "String", &["pg"]),
    ("citext", "String", &["MiXed"]),
    ("mood", "String", &["sad", "so so"]),
    ("bytea", "String", &["\\x", "\\x00ff5c27"]),
    ("uuid", "UUID", &["00112233-4455-6677-8899-aabbccddeeff"]),
    ("date", "Date32", &["1931-05-17", "1900-01-01", "2299-12-31", "2000-02-29"]),
    ("timestamp", "DateTime64(6, 'UTC')", &["1969-12-31 23:59:59.250000", "2024-03-31 02:30:00.000001"]),
    (
        "timestamptz",
        "DateTime64(6, 'UTC')",
        &[
            "2024-03-31 02:30:00.5+05:30 => 2024-03-30 21:00:00.500000",
            "1901-01-01 00:00Z => 1901-01-01 00:00:00.000000",
        ],
    ),
    ("json", "String", &[r#"{"b": 1,  "a": 18446744073709551616, "b": 2}"#, "null"]),
    ("jsonb", "String", &[r#"{"b":1.10,"a":[null]} => {"a": [null], "b": 1.10}"#, "null"]),
    ("int4[]", "Array(Nullable(Int32))", &["{} => []", "{4,NULL} => [4,NULL]"]),
    ("text[]", "Array(Nullable(String))", &[r#"{"",NULL,"NULL","a,b","{\"}"} => ['',NULL,'NULL','a,b','{"}']"#]),
    ("bool[]", "Array(Nullable(Bool))", &["{t,f} => [true,false]"]),
    ("float8[]", "Array(Nullable(Float64))", &["{0.1,Infinity} => [0.1,inf]"]),
    ("prices", "Array(Nullable(Decimal(6, 2)))", &["{1.25} => [1.25]"]),
    ("mood[]", "Array(Nullable(String))", &["{sad,so so} => ['sad','so so']"]),
    ("bytea[]", "Array(Nullable(String))", &[r#"{"\\x01"} => ['\\x01']"#]),
    ("date[]", "Array(Nullable(Date32))", &["{1931-05-17} => ['1931-05-17']"]),
    (
        "timestamptz[]",
        "Array(Nullable(DateTime64(6, 'UTC')))",
        &["{2024-01-02 03:04+01} => ['2024-01-02 02:04:00.000000']"],
    ),
    ("int4[][]", "String", &["{{1,2},{3,NULL}}", "{}"]),
];

const ONLY_AS_TEXT: &[Case] = &[
    ("time", "String", &["24:00:00", "01:02:03.000004"]),
    ("timetz", "String", &["01:02:03+05:30"]),
    ("interval", "String", &["1 year 2 mons -3 days +04:05:06.7"]),
    ("inet", "String", &["10.1.2.3", "2001:db8::1/64"]),
    ("cidr", "String", &["10.0.0.0/8"]),
    ("macaddr", "String", &["08:00:2b:01:02:03"]),
    ("int4range", "String", &["[1,5] => [1,6)", "empty"]),
    ("tstzrange", "String", &[r#"[2024-01-02 03:04+01,) => ["2024-01-02 02:04:00+00",)"#]),
    ("bit varying", "String", &["0101", ""]),
    ("money", "String", &["1234.5 => $1,234.50"]),
    ("point", "String", &["(0.30000000000000004,2)"]),
    ("tsvector", "String", &["'a':1 'b'"]),
    ("oid", "String", &["4294967295"]),
    ("\"char\"", "String", &["x"]),
    ("hstore", "String", &[r#""a"=>NULL"#]),
    ("pair", "String", &["(1,\"a b\")", "(,)"]),
    ("inet[]", "Array(Nullable(String))", &["{10.1.2.3,NULL} => ['10.1.2.3',NULL]"]),
    ("box[]", "String", &["{(1,1),(0,0);(3,3),(2,2)}"]),
    ("pair[]", "Array(Nullable(String))", &[r#"{"(1,a)"} => ['(1,a)']"#]),
];

const ROWS: usize = 6;

/// The last row is null, except in arrays.
fn value((_, clickhouse, values): &Case, row: usize) -> (String, &'static str) {
    if row + 1 == ROWS && !clickhouse.starts_with("Array") {
        return ("NULL".into(), "NULL");
    }
    let value = values[row % values.len()];
    let (given, printed) = value.split_once(" => ").unwrap_or((value, value));
    (format!("$v${given}$v$"), printed)
}

fn each_value_lands_as_it_was_written(lists: &[&[Case]]) {
    let cases = lists.concat();
    let columns: String = cases.iter().enumerate().map(|(index, case)| format!(", c{index} {}", case.0)).collect();
    let insert = |first: usize| -> String {
        let cells = |row| cases.iter().map(|case| format!(", {}", value(case, row).0)).collect::<String>();
        (0..ROWS).map(|row| format!("INSERT INTO public.t VALUES ({}{});", first + row, cells(row))).collect()
    };
    let pair =
        Pair::new(&format!("{DEFINITIONS} CREATE TABLE t (id int PRIMARY KEY{columns}); {} {ODD_SETTINGS}", insert(0)));
    pair.sync("--mode history", 0);
    pair.source.sql(&insert(ROWS));
    pair.sync("", 0);
    pair.check("SELECT __op, count() FROM t GROUP BY __op ORDER BY min(id)", &["r|6", "c|6"]);
    let mut wrong = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        let type_name = if case.1.starts_with("Array") { case.1.into() } else { format!("Nullable({})", case.1) };
        let expected = Vec::from_iter((0..2 * ROWS).map(|row| format!("{type_name}|{}", value(case, row % ROWS).1)));
        let found = pair.sql(&format!("SELECT toTypeName(c{index}), c{index} FROM t__current ORDER BY id"));
        wrong.extend(
            found
                .into_iter()
                .zip(expected)
                .filter(|(found, expected)| found != expected)
                .map(|cells| (case.0, cells))
                .take(2),
        );
    }
    assert!(wrong.is_empty(), "(found, expected): {wrong:#?}");
    pair.call_on("verify", "").exits(0).never_says("not compared");
}

for_each!([each_value_lands_as_it_was_written] {
    binary: (&[WITH_A_BINARY_FORM]),
    text: (&[WITH_A_BINARY_FORM, ONLY_AS_TEXT]),
});

#[test]
fn a_database_in_another_encoding_arrives_as_utf_8() {
    let pair = Pair::at(Site::new(), "");
    let script = "DROP DATABASE {db}; CREATE DATABASE {db} ENCODING 'LATIN1' TEMPLATE template0";
    pair.source.server.sql("postgres", &script.replace("{db}", &pair.source.name)).unwrap();
    pair.source.sql(
        "CREATE TABLE t (id text PRIMARY KEY, größe jsonb, tags text[]); INSERT INTO t VALUES ('é', '\"ü\"', '{ß}')",
    );
    pair.sync("--mode dedup", 0);
    pair.source.sql("INSERT INTO t VALUES ('ñ', '\"ö\"', '{å}')");
    pair.sync("", 0);
    pair.check("SELECT id, `größe`, tags FROM t__current ORDER BY id", &["é|\"ü\"|['ß']", "ñ|\"ö\"|['å']"]);
}
