use chferry_core::{DataType, Field, Role, Shape, ShapeRules};

use crate::harness::*;

/// `cells` as the column `v` beside another.
fn table(delimiter: char, cells: &[&str]) -> String {
    cells.iter().fold(format!("k{delimiter}v\n"), |text, cell| format!("{text}x{delimiter}\"{cell}\"\n"))
}

#[track_caller]
fn check_column(delimiter: char, cells: &[&str], flags: &str, values: &[&str]) {
    let rows: Vec<_> = values.iter().map(|value| format!("k='x' v={value}")).collect();
    check("a.csv", table(delimiter, cells), flags, &rows.iter().map(String::as_str).collect::<Vec<_>>());
}

/// Rows of `cell` that fill more than a chunk.
fn filler(delimiter: char, cell: &str) -> String {
    format!("{}{delimiter}{cell}\n", "x".repeat(1000)).repeat(1500)
}

#[test]
fn dates_in_other_spellings() {
    for date in [
        "31.12.2024",
        "31/12/2024",
        "12/31/2024",
        "31-12-2024",
        "2024/12/31",
        "2024.12.31",
        "31 Dec 2024",
        "31-DEC-2024",
        "Dec 31, 2024",
        "December 31st, 2024",
        "Tue, 31 Dec 2024",
        " 2024-12-31",
    ] {
        check_column(',', &[date], "", &["2024-12-31"]);
    }
    for time in [
        "12/31/2024 3:04 PM",
        "31.12.2024 15:04",
        "31.12.2024, 15:04:00",
        "2024-12-31 3:04:00 pm",
        "2024-12-31 03:04 PM",
        "Tue, 31 Dec 2024 16:04:00 +0100",
        "31/Dec/2024:15:04:00 +0000",
        "2024-12-31 15:04:00,000",
    ] {
        check_column(',', &[time], "", &["2024-12-31T15:04:00"]);
    }
    check_column(
        ',',
        &["1/13/2024 12:05 AM", "2/1/2024 12:05 PM"],
        "",
        &["2024-01-13T00:05:00", "2024-02-01T12:05:00"],
    );
    check_column(',', &["05/05/2024", "2024-5-6"], "", &["2024-05-05", "2024-05-06"]);
    check_column(',', &["1/2/24", "1/2/99"], "--date-order mdy", &["2024-01-02", "1999-01-02"]);
}

#[test]
fn numbers_in_other_spellings() {
    check_column(';', &["1.234", "12,5", "-1.234.567,25"], "", &["1234.0", "12.5", "-1234567.25"]);
    check_column(';', &["1\u{a0}234,5", "1 234,5", "1,5E+03"], "", &["1234.5", "1234.5", "1500.0"]);
    check_column(';', &["1'234.5", "1.234"], "", &["1234.5", "1.234"]);
    check_column(',', &["1,234", "1,234,567"], "", &["1234", "1234567"]);
    check_column(',', &["1,234", "0,5"], "", &["1.234", "0.5"]);
    check_column(',', &["1.234", "2.000"], "", &["1.234", "2.0"]);
    check_column(',', &["\u{2212}2", "(1,234.50)", "3.50-"], "", &["-2.0", "-1234.5", "-3.5"]);
    check_column('\t', &["1.234", "12,5"], "", &["1234.0", "12.5"]);
}

#[test]
fn identifiers_stay_text() {
    for text in
        ["007", "+4912345", "1.2.3", "192.168.100.200", "555 123 456", "2024.1.2", "1/2/24", "(12)", "30.02.2024"]
    {
        check_column(',', &[text], "", &[&format!("'{text}'")]);
        check_column(';', &[text], "--decimal comma", &[&format!("'{text}'")]);
    }
    check_column(',', &["1.200.300"], "", &["'1.200.300'"]);
    check_column(',', &["1,234", "01/02/2024", "soon"], "", &["'1,234'", "'01/02/2024'", "'soon'"]);
    check_column(',', &["13/01/2024", "01/13/2024"], "", &["'13/01/2024'", "'01/13/2024'"]);
    check("a.csv", "price,sizes\n1.5,\"1,2\"\n", "", &["price=1.5 sizes='1,2'"]);
}

#[test]
fn what_is_ambiguous_needs_a_flag() {
    let date = ["a.csv:2", "`01/02/2024`", "`v`", "2024-02-01", "2024-01-02", "--date-order dmy"];
    check_error("a.csv", table(',', &["01/02/2024"]), "", &date);
    check_error("a.csv", table(',', &["7", "1,234"]), "", &["a.csv:3", "`1,234`", "--decimal point"]);
    check_error("a.csv", table(';', &["1.234"]), "", &["a.csv:2", "`1.234`", "--decimal comma"]);
    check_column(',', &["01/02/2024"], "--date-order dmy", &["2024-02-01"]);
    check_column(',', &["01/02/2024"], "--date-order mdy", &["2024-01-02"]);
    check_column(',', &["1,234"], "--decimal point", &["1234"]);
    check_column(',', &["1,234"], "--decimal comma", &["1.234"]);
    check_column(',', &["1,5", "2.5"], "--decimal comma", &["'1,5'", "'2.5'"]);
}

#[test]
fn a_column_speaks_for_itself_or_follows_the_others() {
    check("a.csv", "a,b\n13/01/2024,01/02/2024\n", "", &["a=2024-01-13 b=2024-02-01"]);
    check("a.csv", "a;b\n1,5;1.234\n", "", &["a=1.5 b=1234"]);
    check("a.csv", "a;b\n1,5;1.234\n2;1.5\n", "", &["a=1.5 b=1.234", "a=2.0 b=1.5"]);
}

#[test]
fn a_later_chunk_settles_an_earlier_one() {
    let text = format!("k,v\n{}x,02/13/2024\n", filler(',', "01/02/2024"));
    for content in [text.clone().into_bytes(), gzip(text.trim_end())] {
        let rows = load("a.csv", content, "").rows;
        assert!(rows.len() == 1501 && rows[..1500].iter().all(|row| row.ends_with("v=2024-01-02")));
    }
}

#[test]
fn points_that_were_loaded_are_not_contradicted_in_silence() {
    let folder = Folder::new();
    folder.write("a.tsv", format!("k\tv\n{}x\t12,5\n", filler('\t', "1.234")));
    assert_mentions(&folder.sync("a.tsv").attempt().error.unwrap().to_string(), &["a.tsv:2", "`1.234`"]);
}

#[test]
fn tails_and_later_files_agree_with_what_was_settled() {
    let folder = Folder::new();
    folder.write("a.csv", "at,n\n12/31/2024,1\n");
    let mut sync = folder.sync("");
    assert_eq!(sync.rows(), ["at=2024-12-31 n=1"]);
    folder.append("a.csv", "01/02/2025,2\n");
    folder.write("b.csv", "n,at\n3,01/03/2025\n");
    let seen = sync.run();
    assert_eq!(seen.rows, ["at=2025-01-02 n=2", "at=2025-01-03 n=3"]);
    assert_mentions(&seen.warnings.join("\n"), &["b.csv:2", "--date-order mdy"]);

    folder.append("a.csv", "31/01/2025,\"4,5\"\n");
    assert_eq!(sync.rows(), ["__rescued='{\"at\":\"31/01/2025\",\"n\":\"4,5\"}'"]);
}

#[test]
fn an_excluded_column_raises_no_question() {
    let folder = Folder::new();
    folder.write("a.csv", table(',', &["01/02/2024"]));
    let mut sync = folder.sync("a.csv");
    let excluded = Field { role: Role::Excluded, ..Field::new("v", DataType::UNKNOWN) };
    sync.shape = Shape::new(vec![excluded], ShapeRules { widens: true, ..ShapeRules::default() });
    assert_eq!(sync.rows(), ["k='x'"]);
}
