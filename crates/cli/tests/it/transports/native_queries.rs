//! `chferry query` over the native protocol, which has no output formats of its own.

use super::Over;
use crate::support::Site;

#[test]
fn statements_and_queries_give_what_http_gives() {
    let site = Site::new();
    let query = |over: Over, sql: &str, options: &str| {
        over.call(&site, &format!("query - {options}")).input(sql).exits(0).stdout
    };
    for sql in [
        "CREATE TABLE t (id UInt8, text Nullable(String), m Map(String, Date)) ORDER BY id",
        r"INSERT INTO t VALUES (1, 'it\'s\ta', {'k': '2024-05-06'}), (2, NULL, {})",
        "INSERT INTO t VALUES",
    ] {
        assert_eq!(query(Over::Native, sql, ""), "");
    }
    for (sql, options) in [
        ("-- a remark\nselect * from t order by id desc; ", ""),
        ("WITH 1 AS one SELECT one, * FROM t ORDER BY id", "--format JSONEachRow"),
        ("SELECT * FROM t ORDER BY id FORMAT CSV", ""),
        ("SELECT number FROM numbers(300000)", "--to-compress true"),
        ("SHOW CREATE TABLE t", ""),
        ("DESCRIBE t", ""),
        ("EXISTS t", ""),
    ] {
        let answer = query(Over::Native, sql, options);
        assert!(!answer.is_empty() && answer == query(Over::Http, sql, options), "{sql}");
    }
}

#[test]
fn replies_are_read_in_each_compression() {
    let site = Site::new();
    for method in ["LZ4", "ZSTD", "NONE"] {
        let sql = format!("SHOW DATABASES LIKE '{{db}}' SETTINGS network_compression_method = '{method}'");
        let ended = Over::Native.call(&site, &format!("query \"{sql}\" --to-compress true")).exits(0);
        assert_eq!(ended.stdout.trim(), site.database);
    }
}

#[test]
fn a_format_that_needs_http_and_a_late_failure_are_told() {
    let site = Site::new();
    Over::Native.call(&site, "query 'SELECT 1' --format Parquet").exits(1).says("Parquet").says("HTTP port");
    let late = "query 'SELECT throwIf(number = 200000) FROM numbers(300000)'";
    Over::Native.call(&site, late).exits(1).says("error 395");
}
