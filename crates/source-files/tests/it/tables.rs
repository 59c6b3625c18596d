use crate::harness::*;

const PLAIN: [&str; 2] = ["id=1 name='Ann' price=1.5", "id=2 name='Zoë, B' price=20.0"];

#[test]
fn files_as_people_save_them_give_the_clean_rows() {
    for text in [
        "id,name,price\n1,Ann,1.5\n2,\"Zoë, B\",20\n",
        "\u{feff}\"id\",\"name\",\"price\"\r\n\"1\",\"Ann\",\"1.5\"\r\n\"2\",\"Zoë, B\",\"20\"",
        "id,name,price\r1,Ann,1.5\r2,\"Zoë, B\",20\r",
        "id,name,price\r\r\n1,Ann,1.5\r\r\n2,\"Zoë, B\",20\r\r\n",
        "id;name;price\n1;Ann;1,5\n2;Zoë, B;20\n",
        "id;name;price\n1;Ann;1.5\n2;Zoë, B;20\n",
        "id|name|price\n1|Ann|1.5\n2|Zoë, B|20\n",
        "id\tname\tprice\n1\tAnn\t1.5\n2\tZoë, B\t20\n",
        "sep=;\nid;name;price\n1;Ann;1,5\n2;Zoë, B;20\n",
        "id, name, price\n1, Ann, 1.5\n2, \"Zoë, B\", 20\n",
        "id ,name ,price \n 1 ,Ann, 1.5\n2,\"Zoë, B\" ,20 \n",
        "\n\nid,name,price\n\n1,Ann,1.5\n   \n2,\"Zoë, B\",20\n,,\n,,\n\n",
        "Sales,,\n,,\nid,name,price\n1,Ann,1.5\n2,\"Zoë, B\",20\n",
        "Sales of May\n# made on 2024-06-01, by hand\n\nid,name,price\n1,Ann,1.5\n2,\"Zoë, B\",20\n",
        "id,name,price,\n1,Ann,1.5,\n2,\"Zoë, B\",20\n",
        "id,name,price\n1,Ann,1.5,\n2,\"Zoë, B\",20,\n",
        "id,name,price\n1,Ann,1.5\n\u{feff}id,name,price\n2,\"Zoë, B\",20\n",
    ] {
        check("a.csv", text, "", &PLAIN);
        check("a.txt", text, "", &PLAIN);
    }
}

#[test]
fn what_is_skipped_or_guessed_is_said() {
    let warnings = |text: &[u8]| load("a.csv", text, "").warnings.join("\n");
    assert_eq!(warnings(b"a,b\n1,2\n\n"), "");
    assert_mentions(&warnings(b"Sales\na,b\n1,2\n"), &["line 2", "`Sales`", "--header-row"]);
    assert_mentions(&warnings(b"a,b\n1,2\na,b\n"), &["a.csv:3", "header"]);
    assert_mentions(&warnings(b"a,b\n1,2\n,\n"), &["only delimiters"]);
    assert_mentions(&warnings(b"a,b\n,kg\nx,2\ny,3\n"), &["a.csv:2", "units"]);
    assert_mentions(&warnings(b"a,b\n1,2\nTotal,2\n"), &["a.csv:3", "totals"]);
    assert_mentions(&warnings(b"a,b\n1,caf\xe9 cr\xe8me\n"), &["windows-1252", "--encoding"]);
}

#[test]
fn encodings_are_decoded() {
    let text = "id,name,price\r\n1,Ann,1.5\r\n2,\"Zoë, B\",20\r\n";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    check("a.csv", utf16(&format!("\u{feff}{text}"), u16::to_le_bytes), "", &PLAIN);
    check("a.csv", utf16(&format!("\u{feff}{text}"), u16::to_be_bytes), "", &PLAIN);
    check("a.csv", utf16(text, u16::to_le_bytes), "--encoding utf-16le", &PLAIN);
    check_error("a.csv", utf16(text, u16::to_le_bytes), "", &["--encoding utf-16le"]);
    check("a.jsonl", utf16("\u{feff}{\"s\":\"😀\"}\r\n", u16::to_le_bytes), "", &["s='😀'"]);
    check("a.csv", encoding_rs::WINDOWS_1252.encode(text).0, "", &PLAIN);
    check("a.csv", encoding_rs::SHIFT_JIS.encode("a|b\n表示|ポ\n").0, "--encoding shift_jis", &["a='表示' b='ポ'"]);

    let late = format!("a,b\n{}2,Привет и добро пожаловать\n", format!("1,{}\n", "x".repeat(1000)).repeat(1500));
    let seen = load("a.csv", encoding_rs::WINDOWS_1251.encode(&late).0, "");
    assert_eq!(seen.rows[1500..], ["a=2 b='Привет и добро пожаловать'"]);
}

#[test]
fn invalid_bytes_cost_only_their_record() {
    let seen = load("a.csv", ["a,b\n1,é\n2,".as_bytes(), b"\xe9\n3,\xc3\xbc\n"].concat(), "");
    assert_eq!((seen.rows.join(", "), &*seen.rejects[0].record), ("a=1 b='é', a=3 b='ü'".into(), &b"2,\xe9"[..]));
    let seen = load("a.csv", b"a,b\n1,\x81\n2,x\n", "--encoding shift_jis");
    assert_eq!((seen.rows.join(", "), &*seen.rejects[0].record), ("a=2 b='x'".into(), &b"1,\xff%81"[..]));
}

#[test]
fn empty_null_and_quoted_cells_stay_apart() {
    let rows = ["id=1 s=''", "id=2", "id=3 s='NULL'", "id=4", "id=5 s='\\N'", "id=6 s=' x '"];
    check("a.csv", "id,s\n1,\"\"\n2,\n3,NULL\n4,\\N\n5,\"\\N\"\n6, x \n", "", &rows);
    check("a.csv", "id,\n1, \n2,x\n3, \n4,\"\"\n", "", &["id=1", "id=2 c2='x'", "id=3", "id=4"]);
    check("a.csv", "id,n\n1,\"\"\n2, \n3,7\n", "", &["id=1", "id=2", "id=3 n=7"]);
}

#[test]
fn stray_quotes_are_text() {
    let rows = ["id=1 s='5\" disk'", "id=2 s='\"a\" and \"b\"'", "id=3 s='x\ny,\"z\"'"];
    check("a.csv", "id,s\n1,5\" disk\n2,\"a\" and \"b\"\n3,\"x\ny,\"\"z\"\"\"\n", "", &rows);
}

#[test]
fn broken_rows_are_rejected_and_swallow_nothing() {
    let seen = load("a.csv", "id,s\n1,\"a\nb\"\n2,x,y\n3\n4,\"open\n5,ok\n6,\"q\"\n7,z,\n8,\"open\n9,ok\n", "");
    assert_eq!(seen.rows, ["id=1 s='a\nb'", "id=5 s='ok'", "id=6 s='q'", "id=9 s='ok'"]);
    assert_eq!(
        rejected(&seen),
        ["a.csv:4 2,x,y", "a.csv:5 3", "a.csv:6 4,\"open", "a.csv:9 7,z,", "a.csv:10 8,\"open"]
    );
    assert_eq!(seen.rejects[0].reason, "the row has 3 cells, but the header has 2 cells");

    let seen = load("a.csv", "a,b\n1,2,3\n4,5,6\n", "");
    assert_eq!(rejected(&seen), ["a.csv:2 1,2,3", "a.csv:3 4,5,6"]);
    check_error("a.csv", "\"a,b\n1,2\n", "", &["a.csv:1", "never closed"]);
}

#[test]
fn names_are_made_unique() {
    check("a.csv", "\"a,b\",x,x,x_2,\n1,2,3,4,5\n", "", &["a,b=1 x=2 x_3=3 x_2=4 c5=5"]);
    check("a.csv", ",v\n0,a\n1,b\n", "", &["c1=0 v='a'", "c1=1 v='b'"]);
    check("a.csv", "name\nname\nSmith; J\nDoe\n", "", &["name='name'", "name='Smith; J'", "name='Doe'"]);
}

#[test]
fn a_header_that_looks_like_data_needs_a_flag() {
    check_error("a.csv", "1,Ann\n2,Bob\n", "", &["a.csv:1", "`1`", "--no-header", "--header-row 1"]);
    check("a.csv", "1,Ann\n2,Bob\n", "--no-header", &["c1=1 c2='Ann'", "c1=2 c2='Bob'"]);
    check("a.csv", "1,Ann\n2,Bob\n", "--header-row 1", &["1=2 Ann='Bob'"]);
    check("a.csv", "x,y\n\na,b\n1,2\n", "--header-row 3", &["a=1 b=2"]);
    check("a.csv", "land,2023,2024\nfi,1,2\n", "", &["land='fi' 2023=1 2024=2"]);
    check_error("a.csv", "a,b\n", "--header-row 2", &["no line 2"]);
    check("a.csv", "a:b\n1:x,y\n", "--delimiter :", &["a=1 b='x,y'"]);
}

#[test]
fn backslashes_are_escapes_only_on_evidence() {
    check("a.tsv", "a\tb\n\\N\tx\\ty\\\\\n\"q\"\t\n", "", &["b='x\ty\\'", "a='\"q\"' b=''"]);
    check("a.tsv", "a\tb\n\\N\tx\\\ny\n", "", &["b='x\ny'"]);
    check("a.tsv", "a\tb\nC:\\new\tC:\\Users\n", "", &["a='C:\\new' b='C:\\Users'"]);
    check("a.tsv", "a\tb\nC:\\new\t1\n", "--escapes backslash", &["a='C:\new' b=1"]);
    let seen = load("a.tsv", "a\tb\nC:\\new\t1\n", "");
    assert_eq!(seen.rows, ["a='C:\\new' b=1"]);
    assert_mentions(&seen.warnings[0], &["a.tsv:2", "--escapes backslash"]);

    let late = format!("a\tb\nx\\ty\t1\n{}\\N\t3\n", format!("{}\t2\n", "x".repeat(1000)).repeat(1500));
    let rows = load("a.tsv", late, "").rows;
    assert_eq!([&rows[0], &rows[1501]], ["a='x\ty' b=1", "b=3"]);
}

#[test]
fn tabs_take_quotes_as_their_writer_meant_them() {
    let joined = "a\tb\n1\t\"open\n2\t5\"\n";
    assert_mentions(&load("a.tsv", joined, "").warnings[0], &["a.tsv:2", "--escapes none"]);
    check("a.tsv", joined, "--escapes none", &["a=1 b='\"open'", "a=2 b='5\"'"]);
    check("a.tsv", "a\tb\n\"x\ty\"\t\"5\"\" disk\"\n", "", &["a='x\ty' b='5\" disk'"]);
    check(
        "a.tsv",
        "a\tb\n\"x\"\t5\" disk\n\"open\t{\"k\":1}\n",
        "",
        &["a='\"x\"' b='5\" disk'", "a='\"open' b='{\"k\":1}'"],
    );
}
