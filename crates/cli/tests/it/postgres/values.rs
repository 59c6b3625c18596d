//! Values that their column cannot hold are kept, alike by snapshot and by log.

use super::pair::Pair;
use crate::support::for_each;

/// The type, a value, its cell, and what `__rescued` has of it.
const MISFITS: &[(&str, &str, &str, &str)] = &[
    ("date", "'1850-02-03'", "NULL", r#""1850-02-03""#),
    ("date", "'2300-01-01'", "NULL", r#""2300-01-01""#),
    ("date", "'infinity'", "NULL", r#""infinity""#),
    ("date", "'0044-03-15 BC'", "NULL", r#""0044-03-15 BC""#),
    ("timestamp", "'-infinity'", "NULL", r#""-infinity""#),
    ("timestamp", "'9999-12-31 23:59:59'", "9999-12-31 23:59:59.000000", ""),
    ("timestamptz", "'10000-01-01 00:00Z'", "NULL", r#""10000-01-01 00:00:00+00""#),
    ("numeric", "1e40", "NULL", r#""10000000000000000000000000000000000000000""#),
    ("numeric", "1e-12", "NULL", r#""0.000000000001""#),
    ("numeric(8, 2)", "'NaN'", "NULL", r#""NaN""#),
    ("numeric(8, 2) NOT NULL DEFAULT 1", "'NaN'", "0", r#""NaN""#),
    ("int[] DEFAULT '{}'", "NULL", "[]", "null"),
    ("int[] DEFAULT '{}'", "'{{1,2},{3,4}}'", "[]", r#""{{1,2},{3,4}}""#),
    ("int[] DEFAULT '{}'", "'[0:1]={1,2}'", "[]", r#""[0:1]={1,2}""#),
];

/// `extra` is a column that decides the form of the log.
fn a_misfit_in_a_live_table_is_rescued(extra: &str) {
    let columns: String =
        MISFITS.iter().enumerate().map(|(index, misfit)| format!(", c{index} {}", misfit.0)).collect();
    let pair = Pair::new(&format!("CREATE TABLE t (id int PRIMARY KEY, {extra} {columns}); INSERT INTO t VALUES (-1)"));
    pair.sync("--mode history", 0);
    let inserts = MISFITS
        .iter()
        .enumerate()
        .map(|(id, misfit)| format!("INSERT INTO t (id, c{id}) VALUES ({id}, {});", misfit.1));
    pair.source.sql(&String::from_iter(inserts));
    pair.sync("", 3);
    pair.sync("--full", 3);
    let found = (0..MISFITS.len()).flat_map(|id| pair.sql(&format!("SELECT c{id}, __rescued FROM t WHERE id = {id}")));
    let expected = MISFITS.iter().enumerate().flat_map(|(id, (.., cell, kept))| {
        vec![if kept.is_empty() { format!("{cell}|") } else { format!(r#"{cell}|{{"c{id}":{kept}}}"#) }; 2]
    });
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

for_each!([a_misfit_in_a_live_table_is_rescued] { binary: ("extra int"), text: ("extra interval"), });

#[test]
fn a_first_build_widens_to_keep_every_digit() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, fine numeric, vast numeric);
         INSERT INTO t VALUES (1, 1.5, 1), (2, 1e-50, 1e90), (3, NULL, 1e-50)",
    );
    pair.sync("", 0);
    pair.check_same("t", "t", "id, fine, vast");
}

#[test]
fn an_empty_text_and_a_zero_are_not_null() {
    let pair = Pair::new("CREATE TABLE t (id serial PRIMARY KEY, note text, n int)");
    for options in ["--mode dedup", ""] {
        pair.source.sql("INSERT INTO t (note, n) VALUES ('', 0), (NULL, NULL)");
        pair.sync(options, 0);
    }
    pair.check("SELECT note, n FROM t__current ORDER BY id", &["|0", "NULL|NULL", "|0", "NULL|NULL"]);
}
