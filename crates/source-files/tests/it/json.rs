use chferry_core::limits::RECORD_BYTES;

use crate::harness::*;

#[test]
fn every_framing_gives_the_same_rows_under_any_name() {
    let framings = [
        "{\"id\":1,\"s\":\"a]}\\\"\"}\n{\"id\":2,\"o\":{\"k\":[1]}}\n",
        "\u{feff}{\"id\":1,\"s\":\"a]}\\\"\"}\r\n\r\n  \r\n\u{feff}{\"id\":2,\"o\":{\"k\":[1]}}",
        "{\"id\":1,\"s\":\"a]}\\\"\"}\r{\"id\":2,\"o\":{\"k\":[1]}}\r",
        "[{\"id\":1,\"s\":\"a]}\\\"\"},{\"id\":2,\"o\":{\"k\":[1]}}]",
        "[\n  {\n    \"id\": 1,\n    \"s\": \"a]}\\\"\"\n  },\n  {\"id\": 2, \"o\": {\n\"k\": [ 1 ]}},\n]\n",
        "[{\"id\":1,\"s\":\"a]}\\\"\"}]\n[]\n[{\"id\":2,\"o\":{\"k\":[1]}}]\n",
        "{\n  \"id\": 1,\n  \"s\": \"a]}\\\"\"\n}\n{\n  \"id\": 2,\n  \"o\": {\"k\": [1]}\n}\n",
    ];
    for name in ["a.json", "a.jsonl", "a"] {
        for text in framings {
            check(name, text, "", &["id=1 s='a]}\"'", "id=2 o='{\"k\":[1]}'"]);
        }
    }
    check("a.json", "{\"id\":1}{\"id\":2} {\"id\":3}", "", &["id=1", "id=2", "id=3"]);
    check("a.json", "{\n \"id\": 1\n}", "", &["id=1"]);
    for empty in ["", "\n\n", "[]", "[\n]\n"] {
        check("a.json", empty, "", &[]);
    }
}

#[test]
fn broken_lines_are_rejected_with_their_place() {
    let text = format!("{{\"id\":0,\n{}{{\"id\":2500,\n[1]\n{}", wide_lines(1..2500), lines(2502..2600));
    let seen = load("a.jsonl", [text.as_bytes(), b"{\"id\":\"\xff\"}\n"].concat(), "");
    assert_eq!(seen.rows, [ids(1..2500), ids(2502..2600)].concat());
    assert_eq!(
        rejected(&seen),
        [
            "a.jsonl:1 {\"id\":0,",
            "a.jsonl:2501 {\"id\":2500,",
            "a.jsonl:2502 [1]",
            "a.jsonl:2601 {\"id\":\"\u{fffd}\"}"
        ]
    );
    assert_mentions(&seen.rejects[3].reason, &["--encoding"]);
}

#[test]
fn broken_elements_are_rejected_with_their_place() {
    let seen = load("a.json", "[\n{\"id\":1},\n{\"id\":},\nnull,\n\"x,]\",\n{\"id\":2}\n]", "");
    assert_eq!(seen.rows, ids(1..3));
    assert_eq!(rejected(&seen), ["a.json:3 {\"id\":}", "a.json:4 null", "a.json:5 \"x,]\""]);
}

#[test]
fn a_cut_document_stops_the_run_with_nothing_covered() {
    let array = format!("[{}", wide_lines(0..2500).replace('}', "},"));
    check_error("a.json", &array, "", &["a.json:2500", "cut short"]);
    check_error("a.json", array + "{\"id\":", "", &["a.json:2501", "cut short"]);
    check_error("a.json", "[{\"s\":\"open},\n{\"s\":\"b\"}]", "", &["a.json:1", "not closed"]);
}

#[test]
fn archives_are_read_to_their_last_member() {
    for pack in [gzip, zstd] {
        let whole = [pack(lines(0..3)), pack(lines(3..7))].concat();
        assert_eq!(load("a.jsonl.gz", whole, "").rows, ids(0..7));
        for text in [lines(0..7), wide_lines(0..5000)] {
            let packed = pack(text);
            check_error("a", &packed[..packed.len() / 2], "", &["cut short"]);
            check_error("a", &packed[..packed.len() - 1], "", &["cut short"]);
        }
    }
}

#[test]
fn other_formats_stop_the_run() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..5000).map(|_| random.u8(..)).collect();
    for name in ["a.jsonl", "a.csv"] {
        check_error(name, &noise, "", &[name, "binary"]);
        check_error(name, gzip(&noise), "", &[name, "binary"]);
        check_error(name, b"PAR1\x15\x04", "", &["Parquet"]);
        check_error(name, b"PK\x03\x04\x14", "", &["Excel", "CSV"]);
        check_error(name, "\n<!DOCTYPE html>\n<p>Sign in</p>", "", &["HTML"]);
    }
    check_error("a.jsonl", "id,name\n1,a\n", "", &["`id,name`", "--format csv"]);
    check_error("a.csv", lines(0..3), "", &["is JSON", "--format json"]);
    check_error("a.json", "[\n{\n\"id\":1}]", "--format jsonl", &["--format json"]);
    check("a.jsonl", "id,name\n1,a\n", "--format csv", &["id=1 name='a'"]);
}

#[test]
fn a_record_may_be_as_large_as_the_limit_and_no_larger() {
    let record = |length: usize| format!("{{\"id\":1{}}}", " ".repeat(length - 8));
    assert_eq!(load("a.jsonl", record(3 << 20) + "\n" + &lines(2..4), "").rows, ids(1..4));
    let large = record(RECORD_BYTES + 2);
    check_error("a.jsonl", large.clone() + "\n", "", &["a.jsonl:1", "32 MB"]);
    check_error("a.json", format!("[{large}]"), "", &["a.json:1", "32 MB"]);
}

#[test]
fn sparse_records_are_split_into_several_batches() {
    let first: Vec<_> = (0..2000).map(|field| format!("\"f{field}\":1")).collect();
    let seen = load("a.jsonl", format!("{{{}}}\n{}", first.join(","), lines(0..3000)), "");
    assert_eq!(seen.rows[1..], ids(0..3000));
    assert!(seen.batches > 1);
}

#[test]
fn a_column_that_becomes_text_in_the_last_row_keeps_its_spelling() {
    let line = format!("{{\"n\":1.10,\"t\":\"2024-01-02T03:04:05+01:00\"}}{}\n", " ".repeat(1000));
    let seen = load("a.jsonl", line.repeat(3000) + "{\"n\":\"x\",\"t\":\"y\"}\n", "");
    assert_eq!(seen.restarts, 1);
    assert_eq!(seen.rows[..3000], ["n='1.10' t='2024-01-02T03:04:05+01:00'"; 3000]);
    assert_eq!(seen.rows[3000..], ["n='x' t='y'"]);
}
