//! Typed values and a log's changes, in Airbyte's layout.

use super::pair::{Pair, long_text};

#[test]
fn a_table_and_its_changes_land_as_airbyte_has_them() {
    let pair = Pair::new(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, price numeric(30, 12), ratio real, at timestamptz NOT NULL, ids int[], u uuid, body text);
         ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
         INSERT INTO t SELECT n, 1.0000000015, 0.1, '2024-05-06 07:08:09.123456Z', '{{1,NULL}}', '7c9e6679-7425-40de-944b-e07fc1f90ae7', {}
         FROM generate_series(1, 3) n",
        long_text("'body'", 20_000)
    ));
    pair.sync("--layout airbyte --mode dedup", 0);
    pair.source.sql(
        r#"ALTER TABLE t ADD "new one" smallint; UPDATE t SET "new one" = 7 WHERE id = 1; DELETE FROM t WHERE id = 2"#,
    );
    pair.sync("", 0);
    let values = "1.000000002|0.1|2024-05-06 07:08:09.123|[1,null]|7c9e6679-7425-40de-944b-e07fc1f90ae7|1";
    pair.check(
        "SELECT id, new_one, price, ratio, toString(at, 'UTC'), ids, u, length(body) > 10000 FROM t FINAL \
         WHERE _ab_cdc_deleted_at IS NULL ORDER BY id",
        &[&format!("1|7|{values}"), &format!("3|NULL|{values}")],
    );
    pair.check(
        "SELECT count(), any(toTypeName(new_one)), any(toTypeName(ratio)) FROM t FINAL",
        &["3|Nullable(Int64)|Nullable(Decimal(38, 9))"],
    );
    pair.source.sql("TRUNCATE t");
    pair.sync("", 0);
    pair.check("SELECT count() FROM t", &["0"]);
}

#[test]
fn propel_has_a_time_without_a_zone_as_text_and_a_new_column_only_in_the_payload() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, at timestamp, ssn text); INSERT INTO t VALUES (1, '2024-05-06 07:08:09.5', 'secret')",
    );
    pair.sync("--layout propel --mode append --exclude ssn", 0);
    pair.source
        .sql("ALTER TABLE t ADD later int; ALTER TABLE t RENAME ssn TO tax; UPDATE t SET later = 7; DELETE FROM t");
    pair.sync("", 0);
    pair.check(
        "SELECT id, at, JSONExtractString(_propel_payload, 'later'), _ab_cdc_deleted_at IS NULL FROM public_t ORDER BY _airbyte_raw_id",
        &["1|2024-05-06 07:08:09.5||1", "1|2024-05-06 07:08:09.5|7|1", "1|NULL||0"],
    );
    pair.check("SELECT count() FROM system.columns WHERE database = currentDatabase() AND name = 'later'", &["0"]);
    pair.check_nowhere("secret");
}
