//! The events of MySQL's binary log, with their statements and rows: any give a whole batch, or a fault.

use fastrand::Rng;

use chferry_core::Shape;
use chferry_source_mysql::fuzzing::follow;

use crate::{pick, piece, pieces, table};

const NAMES: [&str; 2] = ["a", "b"];
const CHARSETS: [&str; 6] = ["utf8mb4", "binary", "latin1", "utf16", "utf32", "cp932"];
/// The number of the table, and no flags.
const TABLE: &[u8] = &[7, 0, 0, 0, 0, 0, 0, 0];

/// After the options come events, each its kind and its body.
pub fn run(input: &[u8]) {
    let [flags, a, b, bytes @ ..] = input else { return };
    let rules = table::database_rules(*flags);
    let fields = NAMES.iter().zip([a, b]).filter_map(|(name, choice)| table::field(name, *choice, false, rules));
    let events = pieces(bytes).into_iter().filter_map(|event| event?.split_first().map(|(kind, body)| (*kind, body)));
    if let Some(batch) = follow(&Vec::from_iter(events), &NAMES, &CHARSETS, &Shape::new(fields.collect(), rules)) {
        table::check(&batch);
    }
}

pub fn seed(random: &mut Rng) -> Vec<u8> {
    const STATEMENTS: [&str; 5] = [
        "ALTER TABLE `d`.t ADD COLUMN c enum('x','y') NOT NULL AFTER a, DROP b /* why */",
        "alter table t change a z bigint unsigned first, rename column b to c",
        "CREATE TABLE IF NOT EXISTS t (a int, b varchar(10) DEFAULT 'it''s', PRIMARY KEY (a))",
        "RENAME TABLE t TO u, v TO t",
        "/*!40000 TRUNCATE TABLE t */",
    ];
    let (a, b) = (column(random), column(random));
    let sizes = [a.1, b.1].concat();
    let extras = [2, 1, random.u8(..6), 6, 5, 2, 1, b'x', 1, b'y'];
    let map = [&[19], TABLE, b"\x01d\0\x01t\0\x02", &[a.0, b.0, sizes.len() as u8], &sizes, &[3], &extras].concat();
    let (kind, row) = (random.u8(30..33), [&[0], a.2, b.2].concat());
    let images = 1 + usize::from(kind == 31);
    let rows = [&[kind], TABLE, &[2, 0, 2], &vec![3; images], &row.repeat(images)].concat();
    let query = |text: &str| [&[2], &[0; 8][..], &[1, 0, 0, 0, 0], b"d\0", text.as_bytes()].concat();
    let gtid = [&[33][..], &[1; 25], &[2], &[0; 30]].concat();
    let events = [gtid.clone(), query("BEGIN"), map, rows, vec![16], gtid, query(pick(random, &STATEMENTS))];
    let options = [random.u8(..), random.u8(..), random.u8(..)];
    options.into_iter().chain(events.into_iter().flat_map(|event| piece(Some(event)))).collect()
}

/// A type's number, what the table map says of its size, and a value.
fn column(random: &mut Rng) -> (u8, &'static [u8], &'static [u8]) {
    const COLUMNS: [(u8, &[u8], &[u8]); 18] = [
        (1, b"", b"\xff"),
        (9, b"", b"\x01\x02\x03"),
        (8, b"", b"\x01\0\0\0\0\0\0\x80"),
        (4, b"\x04", b"\0\0\xc0\x3f"),
        (5, b"\x08", b"\0\0\0\0\0\0\xf8\x3f"),
        (13, b"", b"\x7c"),
        (10, b"", b"\x5d\xd0\x0f"),
        (17, b"\x03", b"\x65\xe0\0\0\x04\xce"),
        (18, b"\x06", b"\x99\xb2\xba\0\0\0\0\x01"),
        (19, b"\0", b"\x80\x10\x41"),
        (16, b"\x01\x01", b"\x01\x02"),
        (246, b"\x0c\x02", b"\x80\0\0\0\x01\x05"),
        (15, b"\x0a\0", b"\x04\0\0\0x"),
        (252, b"\x02", b"\x02\0\xc3\xa9"),
        (254, b"\xfe\x04", b"\x02ab"),
        (254, b"\xf7\x01", b"\x02"),
        (254, b"\xf8\x01", b"\x03"),
        (
            245,
            b"\x01",
            b"\x1d\0\x01\0\x1c\0\x0b\0\x01\0\x02\x0c\0a\x02\0\x10\0\x05\x07\0\x0f\x0a\0\xf6\x04\x02\x01\x81\x05",
        ),
    ];
    pick(random, &COLUMNS)
}
