//! Files as they come: compressed, quoted, and partly broken.

use std::io::Write;

use crate::support::{Feed, Site, Via, numbered};

fn lines(ids: std::ops::Range<u64>) -> Vec<u8> {
    (numbered(ids).join("\n") + "\n").into()
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &[u8]) -> Vec<u8> {
    zstd::encode_all(text, 1).unwrap()
}

#[test]
fn every_member_of_an_archive_is_read_and_a_cut_one_stops_the_run() {
    for (name, compress) in [("t.jsonl.gz", gzip as fn(&[u8]) -> Vec<u8>), ("t.jsonl.zst", zstd)] {
        for mode in ["overwrite", "append"] {
            let (site, sync) = (Site::new(), format!("sync {name} --mode {mode}"));
            site.write(name, [compress(&lines(0..3)), compress(&lines(3..7))].concat());
            site.run(&sync, 0);
            site.check_ids("t", 0..7);

            let whole = compress(&lines(7..200_000));
            site.write(name, &whole[..whole.len() * 9 / 10]);
            site.run(&format!("{sync} --memory 16MB"), 1).says(name);
            site.check_ids("t", 0..7);
            site.check_tables(&["t"]);
        }
    }
}

#[test]
fn quoted_line_breaks_are_read_rightly_in_every_chunk() {
    let site = Site::new();
    let rows = (0..200_000).map(|id| format!("{id},\"x\ny,\"\"z\"\"\"\n"));
    site.write("t.csv", format!("id,s\n{}", String::from_iter(rows)));
    for threads in [1, 4] {
        site.run(&format!("sync t.csv --parallel {threads}"), 0);
        site.check(
            r#"SELECT count(), uniqExact(id), max(id), countIf(s = 'x\ny,"z"') FROM t"#,
            &["200000|200000|199999|200000"],
        );
    }
}

#[test]
fn a_byte_order_mark_and_carriage_returns_leave_no_trace() {
    let site = Site::new();
    site.write("t.csv", "\u{feff}\"id\",\"a,b\"\r\n1,x\r\n2,y");
    site.run("sync t.csv", 0);
    site.check_columns("t", &["id|Nullable(Int64)", "a,b|Nullable(String)"]);
    site.check("SELECT id, `a,b` FROM t ORDER BY id", &["1|x", "2|y"]);
}

#[test]
fn a_broken_line_is_rejected_whole_with_its_reason_and_position() {
    let mut records = numbered(1..=1000);
    records[499] = r#"{"id":500,"#.into();
    let feed = Feed::new(Via::File).with(&records);
    feed.sync("", 3).says("events__rejects");
    feed.check_ids("events", (1..=1000).filter(|id| *id != 500));
    feed.check("SELECT position, record, notEmpty(reason) FROM events__rejects", &[r#"events.jsonl:500|{"id":500,|1"#]);
}

#[test]
fn a_row_with_a_cell_too_many_is_rejected_whole() {
    let site = Site::new();
    site.write("t.csv", "id,s\n1,a\n2,b,c\n3,d\n");
    site.run("sync t.csv", 3);
    site.check_ids("t", [1, 3]);
    site.check("SELECT position, record, notEmpty(reason) FROM t__rejects", &["t.csv:3|2,b,c|1"]);
}

#[test]
fn a_later_append_takes_new_files_new_tails_and_rewritten_files() {
    let site = Site::new();
    site.write("t/a.jsonl", lines(0..3));
    site.write("t/b.csv", "id\n3\n4\n");
    site.write("t/c.json", r#"[{"id":5}]"#);
    site.run("sync t --mode append", 0);
    site.append("t/a.jsonl", lines(6..8));
    site.write("t/b.csv", "id\n8\n4\n");
    site.write("t/d.tsv.gz", gzip(b"id\ts\n9\tx\n"));
    site.run("sync t", 0);
    site.check_ids("t", (0..10).chain([4]));
}

#[test]
fn the_options_of_a_file_are_remembered() {
    let site = Site::new();
    site.write("t.csv", "day;price\n01/02/2024;1,234\n");
    site.run("sync t.csv --decimal comma", 2).says("--date-order");
    site.run("sync t.csv --decimal comma --date-order dmy --mode append", 0);
    site.append("t.csv", "03/04/2024;5,678\n");
    site.run("sync t.csv", 0);
    site.check("SELECT day, price FROM t ORDER BY day", &["2024-02-01|1.234", "2024-04-03|5.678"]);
}

#[test]
fn equal_rows_from_standard_input_land_every_time() {
    let mut feed = Feed::new(Via::Stdin);
    let mut append = |expected| {
        feed.add(&numbered(0..3));
        feed.sync("--mode append", 0);
        feed.check("SELECT count() FROM events", &[expected]);
        if expected == "6" {
            feed.sql("DELETE FROM events WHERE true");
        }
    };
    ["3", "6", "3"].into_iter().for_each(&mut append);
}

#[test]
fn four_hundred_partitions_in_one_block_land() {
    let day = |n: u64| format!("{}-{:02}-{:02}", 2000 + n / 100, 1 + n % 100 / 25, 1 + n % 25);
    let records =
        |ids: std::ops::Range<u64>| Vec::from_iter(ids.map(|id| format!(r#"{{"id":{id},"day":"{}"}}"#, day(id))));
    let mut feed = Feed::new(Via::File).with(&records(0..400));
    feed.sync("--mode append --partition-by day", 0);
    feed.add(&records(400..520));
    feed.sync("", 0);
    feed.check("SELECT count(), uniqExact(id), uniqExact(_partition_id) FROM events", &["520|520|520"]);
}
