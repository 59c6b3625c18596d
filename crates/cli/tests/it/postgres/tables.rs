//! Every kind of table, by snapshot and by log.

use chferry_services::Postgres;

use super::pair::{Pair, in_both_modes};

fn version(server: &Postgres) -> u32 {
    server.sql("postgres", "SHOW server_version_num").unwrap().trim().parse::<u32>().unwrap() / 10_000
}

fn partitions_are_one_stream(mode: &str) {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
         CREATE TABLE high (note text, gone int, id int PRIMARY KEY); ALTER TABLE high DROP gone;
         ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
         INSERT INTO t VALUES (1, 'a'), (2, 'b'), (11, 'c')",
    );
    pair.sync(mode, 0);
    pair.check_tables(&["t", "t__current"]);
    for change in [
        "INSERT INTO high VALUES ('d', 12); UPDATE t SET id = 13 WHERE id = 1; DELETE FROM t WHERE id = 11",
        "CREATE TABLE top PARTITION OF t FOR VALUES FROM (20) TO (30); INSERT INTO t VALUES (21, 'e')",
        "CREATE TABLE filled (LIKE t); INSERT INTO filled VALUES (31, 'f');
         ALTER TABLE t ATTACH PARTITION filled FOR VALUES FROM (30) TO (40)",
        "TRUNCATE high",
        "DROP TABLE low",
        "TRUNCATE t; INSERT INTO t VALUES (14, 'g')",
    ] {
        println!("{change}");
        pair.source.sql(change);
        pair.sync("", 0);
        pair.check_equal("t", "id, note");
    }
}

fn each_form_of_key_and_name_is_followed(mode: &str) {
    let pair = Pair::new(
        r#"CREATE TABLE parent (id int PRIMARY KEY, note text); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent);
           CREATE TABLE composite (note text, id int, part uuid DEFAULT gen_random_uuid(), PRIMARY KEY (part, id));
           CREATE TABLE indexed (id int NOT NULL UNIQUE, note text);
           ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_id_key;
           CREATE TABLE whole (id int PRIMARY KEY, note text); ALTER TABLE whole REPLICA IDENTITY FULL;
           CREATE SCHEMA "Odd one"; CREATE TABLE "Odd one"."it's ""from""" (id int PRIMARY KEY, note text, "a`b\" int)"#,
    );
    let tables = [
        ("ONLY parent", "parent__current"),
        ("child", "child__current"),
        ("composite", "composite__current"),
        ("indexed", "indexed__current"),
        ("whole", "whole__current"),
        (r#""Odd one"."it's ""from""""#, r#"`Odd one_it's "from"__current`"#),
    ];
    for (options, change) in [
        (mode, "INSERT INTO NEW (id, note) VALUES (1, 'a'), (2, 'b'), (3, 'c');"),
        (
            "",
            "INSERT INTO NEW (id) VALUES (4); UPDATE OLD SET note = 'd' WHERE id = 1; UPDATE OLD SET id = 5 WHERE id = 2;",
        ),
        ("", "DELETE FROM OLD WHERE id = 3;"),
    ] {
        let script =
            tables.map(|(table, _)| change.replace("OLD", table).replace("NEW", table.trim_start_matches("ONLY")));
        pair.source.sql(&script.concat());
        pair.sync(options, 0);
        tables.iter().for_each(|(source, table)| pair.check_same(table, source, "id, note"));
    }
}

in_both_modes!([partitions_are_one_stream, each_form_of_key_and_name_is_followed]);

#[test]
fn a_generated_column_is_followed_where_the_log_has_it() {
    let pair = Pair::new(
        "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (2 * n) STORED);
         INSERT INTO t (n) VALUES (1)",
    );
    let (options, columns) =
        if version(&pair.source.server) >= 18 { ("", "id, n, twice") } else { ("--exclude twice", "id, n") };
    pair.sync(&format!("--mode dedup {options}"), 0);
    pair.source.sql("INSERT INTO t (n) VALUES (2); UPDATE t SET n = n + 5");
    pair.sync("", 0);
    pair.check_equal("t", columns);
}

#[test]
fn what_has_no_log_is_read_when_it_is_named() {
    let pair = Pair::new(
        "CREATE UNLOGGED TABLE t (id int, note text); INSERT INTO t VALUES (1, 'a'), (1, 'a'), (2, NULL);
         CREATE TABLE empty (id int); CREATE VIEW v AS SELECT * FROM t; CREATE MATERIALIZED VIEW m AS SELECT * FROM t;
         CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;",
    );
    let file = pair.source.server.home.path(&pair.source.name);
    pair.source.sql(&format!(
        "COPY t TO '{0}'; CREATE FOREIGN TABLE f (id int, note text) SERVER files OPTIONS (filename '{0}')",
        file.display()
    ));
    pair.sync("", 0);
    pair.check_tables(&["empty", "t"]);
    pair.sync("--stream v --stream m --stream f", 0);
    for table in ["t", "v", "m", "f"] {
        pair.check_all(&format!("SELECT id, note FROM {table}"), ["1|a", "1|a", "2|NULL"].map(String::from));
    }
}

#[test]
fn the_widest_table_arrives_whole() {
    let columns: String = (1..1600).map(|index| format!(", c{index} int2 DEFAULT {index}")).collect();
    let pair = Pair::new(&format!("CREATE TABLE t (id int PRIMARY KEY{columns}); INSERT INTO t VALUES (1)"));
    pair.sync("--mode dedup", 0);
    pair.source.sql("INSERT INTO t VALUES (2)");
    pair.sync("", 0);
    pair.check_equal("t", "*");
}

#[test]
fn several_tables_can_share_one() {
    let pair = Pair::new(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)",
    );
    pair.sync("--mode dedup --into {db}.both", 0);
    pair.source.sql("TRUNCATE a; INSERT INTO a VALUES (2); INSERT INTO b VALUES (2)");
    pair.sync("--into {db}.both", 0);
    pair.check("SELECT __stream, id FROM both__current ORDER BY ALL", &["public.a|2", "public.b|1", "public.b|2"]);
}
