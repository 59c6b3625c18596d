use chferry_core::source::{FieldList, Source, Stream};
use chferry_core::{Context, Scalar};
use serde_json::json;

use crate::harness::*;

fn discover(folder: &Folder, name: &str) -> Stream {
    folder.sync(name).source().unwrap().discover(&Context::silent()).unwrap().remove(0)
}

#[test]
fn a_folder_gives_its_data_files_in_order_and_names_the_rest() {
    let folder = Folder::new();
    folder.write("in/part-10.csv", "s,id\nc,3\n");
    folder.write("in/part-2.jsonl.gz", gzip("{\"id\":2}\n"));
    folder.write("in/a/deep.TSV", "id\tt\n1\tx\n");
    for skipped in ["_SUCCESS", ".DS_Store", ".late.csv", "next.csv.tmp", "notes.txt", "old.parquet"] {
        folder.write(&format!("in/{skipped}"), "id\n9\n");
    }
    std::os::unix::fs::symlink(folder.path("in"), folder.path("in/a/loop")).unwrap();
    std::os::unix::fs::symlink(folder.path("in/part-10.csv"), folder.path("in/the-latest.csv")).unwrap();
    let seen = folder.sync("in").run();
    assert_eq!(seen.rows, ["id=1 t='x'", "id=2", "id=3 s='c'"]);
    assert_mentions(&seen.warnings.join("\n"), &[".late.csv", "notes.txt", "old.parquet"]);
    assert_eq!(folder.sync("in/*.txt").rows(), ["id=9"]);
    assert_eq!(folder.sync("**/d*.TSV").rows(), ["id=1 t='x'"]);
}

#[test]
fn a_pattern_takes_names_that_are_not_utf8_and_passes_a_loop_of_links() {
    use std::os::unix::ffi::OsStrExt;
    let folder = Folder::new();
    folder.write("in/a/.hidden.jsonl", lines(9..10));
    for (name, id) in [(b"\xfe.jsonl", 0), (b"\xff.jsonl", 1)] {
        std::fs::write(folder.path("in/a").join(std::ffi::OsStr::from_bytes(name)), lines(id..id + 1)).unwrap();
    }
    for link in ["in/a/up", "in/a/up-again"] {
        std::os::unix::fs::symlink(folder.path("in"), folder.path(link)).unwrap();
    }
    for pattern in ["in/*/*.jsonl", "in/**/*.jsonl"] {
        let mut sync = folder.sync(pattern);
        assert_eq!(sync.rows(), ids(0..2));
        assert_eq!(sync.rows(), ids(0..0));
    }
}

#[test]
fn logs_are_data_where_nothing_else_is() {
    let folder = Folder::new();
    folder.write("app.log", lines(0..1));
    folder.write("README", "These are logs.\n");
    assert_eq!(folder.sync("").rows(), ids(0..1));
}

#[test]
fn a_name_with_brackets_is_no_pattern() {
    let folder = Folder::new();
    folder.write("a[1].jsonl", lines(0..1));
    assert_eq!(folder.sync("a[1].jsonl").rows(), ids(0..1));
}

#[test]
fn nothing_to_read_is_an_error_for_a_path_and_a_warning_otherwise() {
    let folder = Folder::new();
    assert_mentions(&folder.sync("a.csv").error(), &["a.csv does not exist"]);
    for name in ["", "*.csv"] {
        let seen = folder.sync(name).run();
        assert!(seen.rows.is_empty());
        assert_mentions(&seen.warnings[0], &["no files"]);
    }
}

#[test]
fn many_files_give_few_checkpoints() {
    let folder = Folder::new();
    (0..500).for_each(|id| folder.write(&format!("{id}.csv"), format!("id\n{id}\n")));
    let mut sync = folder.sync("");
    let seen = sync.run();
    assert_eq!(seen.rows, ids(0..500));
    assert!(seen.checkpoints < 50);
    assert_eq!(sync.rows(), ids(0..0));
}

#[test]
fn discovery_names_the_stream_and_samples_its_fields() {
    let folder = Folder::new();
    folder.write("in/sales.2024.csv.gz", gzip("id,at\n1,01/02/2024"));
    folder.write("in/big.jsonl", lines(0..20_000));
    let stream = discover(&folder, "in/sales.2024.csv.gz");
    let types: Vec<_> = stream.fields.iter().map(|field| (field.name.as_str(), field.data_type.scalar)).collect();
    assert_eq!(types, [("id", Scalar::INT64), ("at", Scalar::Date32)]);
    assert_eq!((stream.name.as_str(), stream.fields_are), ("sales.2024", FieldList::SampledWhole));
    assert!(stream.incremental && stream.repeatable);
    for (source, name) in [("in/big.jsonl", "big"), ("in/", "in"), ("in/*.*", "in")] {
        let stream = discover(&folder, source);
        assert_eq!((stream.name.as_str(), stream.fields_are), (name, FieldList::Sampled));
    }
}

#[test]
fn one_place_has_one_address_and_flags_are_remembered() {
    let folder = Folder::new();
    folder.write("in/a.csv", "");
    let source = |name, flags| folder.sync(name).flags(flags).source().unwrap();
    assert_eq!(source("in/", "").address(), source("./in", "").address());
    assert!(source("in/../in/*.csv", "").address().ends_with("/in/*.csv"));

    let mut later = source("in", "--decimal point --header-row 2");
    later.recall(&source("in", "--decimal comma --delimiter tab --no-header").memory());
    assert_eq!(later.memory(), json!({"delimiter": "\t", "decimal": "point", "header_row": 2}));
    assert_mentions(&folder.sync("in").flags("--encoding klingon").error(), &["klingon", "--encoding"]);
}
