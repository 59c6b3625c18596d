use chferry_core::source::Extent;
use serde_json::json;

use crate::harness::*;

const NONE: [&str; 0] = [];

/// A folder with one file, after a first run.
fn synced(name: &str, content: impl AsRef<[u8]>) -> (Folder, Sync) {
    let folder = Folder::new();
    folder.write(name, content);
    let mut sync = folder.sync("");
    sync.run();
    (folder, sync)
}

#[test]
fn a_later_read_takes_new_files_and_tails() {
    let (folder, mut sync) = synced("a.csv", "Sales\nid,s\n1,x\n");
    assert_eq!(sync.rows(), NONE);
    folder.append("a.csv", "2,y\n3\n");
    folder.write("b.csv", "Sales\nid,s\n1,x\n");
    let seen = sync.run();
    assert_eq!(seen.rows, ["id=2 s='y'", "id=1 s='x'"]);
    assert_eq!(rejected(&seen), ["a.csv:5 3"]);
    assert_eq!(sync.rows(), NONE);
}

#[test]
fn a_rewritten_file_is_read_whole() {
    let (folder, mut sync) = synced("a.jsonl", wide_lines(1000..3000));
    let modified = std::fs::metadata(folder.path("a.jsonl")).unwrap().modified().unwrap();
    folder.write("a.jsonl", wide_lines(1000..3000).replace("2000", "9999"));
    std::fs::File::open(folder.path("a.jsonl")).unwrap().set_modified(modified).unwrap();
    assert_eq!(sync.rows().len(), 2000);
    for range in [0..2, 5..6, 0..2] {
        folder.write("a.tmp", lines(range.clone()));
        folder.rename("a.tmp", "a.jsonl");
        assert_eq!(sync.rows(), ids(range));
    }
    folder.write("a.tmp", lines(0..3));
    folder.rename("a.tmp", "a.jsonl");
    assert_eq!(sync.rows(), ids(2..3));
}

#[test]
fn a_rotated_file_is_not_loaded_twice() {
    let (folder, mut sync) = synced("app.jsonl", lines(0..2));
    folder.append("app.jsonl", lines(2..3));
    folder.rename("app.jsonl", "app.jsonl.1");
    folder.write("app.jsonl", lines(3..4));
    assert_eq!(sync.rows(), ids(2..4));

    folder.write("app.jsonl.2.gz", gzip(lines(0..3)));
    std::fs::remove_file(folder.path("app.jsonl.1")).unwrap();
    folder.write("app.jsonl.1", lines(3..5));
    folder.write("app.jsonl", lines(5..6));
    assert_eq!(sync.rows(), ids(4..6));

    folder.rename("app.jsonl.1", "other.jsonl");
    assert_eq!(sync.rows(), NONE);
}

#[test]
fn one_named_log_gives_what_was_written_before_its_rotation() {
    let folder = Folder::new();
    folder.write("app.log", lines(0..1));
    folder.write("app.old", lines(7..8));
    let mut sync = folder.sync("app.log");
    assert_eq!(sync.rows(), ids(0..1));
    folder.append("app.log", lines(1..2));
    folder.rename("app.log", "app.log.1");
    folder.write("app.log", lines(2..3));
    assert_eq!(sync.rows(), ids(1..3));
    assert_eq!(sync.rows(), NONE);
}

#[test]
fn another_file_with_the_content_of_a_removed_one_is_new() {
    let (folder, mut sync) = synced("monday.jsonl", lines(0..1));
    folder.write("tuesday.jsonl", lines(0..1));
    std::fs::remove_file(folder.path("monday.jsonl")).unwrap();
    assert_eq!(sync.rows(), ids(0..1));
    folder.write("monday.jsonl", lines(0..2));
    assert_eq!(sync.rows(), ids(1..2));
}

#[test]
fn a_last_line_without_its_end_is_loaded_once() {
    for (name, first, second, third) in
        [("a.jsonl", "{\"id\":0}", "\n{\"id\":1}", "\r\n{\"id\":2}\nx\n"), ("a.csv", "id\n0", "\n1", "\r\n2\nx,y\n")]
    {
        let folder = Folder::new();
        folder.write(name, first);
        let mut sync = folder.sync(name);
        assert_eq!(sync.rows(), ids(0..1));
        assert_eq!(sync.rows(), NONE);
        folder.append(name, second);
        assert_eq!(sync.rows(), ids(1..2));
        assert_eq!(sync.rows(), NONE);
        folder.append(name, third);
        let seen = sync.run();
        assert_eq!(seen.rows, ids(2..3));
        assert_eq!(seen.rejects[0].position, if name == "a.csv" { "a.csv:5" } else { "a.jsonl:4" });
    }
}

#[test]
fn a_half_written_line_is_rejected_once_and_loaded_when_it_is_whole() {
    for (name, start, rest, row) in [
        ("a.jsonl", "{\"id\":1,\"s\":\"x\"}\n{\"id\":2,\"s", "\":\"y\"}\n", "id=2 s='y'"),
        ("a.csv", "id,s\n1,x\n2", ",y\n", "id=2 s='y'"),
        ("a.csv", "id,s\n1,x\n2,\"y", "\nz\"\n", "id=2 s='y\nz'"),
    ] {
        let folder = Folder::new();
        folder.write(name, start);
        let mut sync = folder.sync(name);
        let seen = sync.run();
        assert_eq!((seen.rows.len(), seen.rejects.len()), (1, 1));
        assert_eq!(sync.rows(), NONE);
        folder.append(name, rest);
        let seen = sync.run();
        assert_eq!((seen.rows, seen.attention), (vec![row.to_owned()], Vec::new()));
    }
}

#[test]
fn a_row_that_turns_out_to_have_been_half_written_is_named() {
    let (folder, mut sync) = synced("a.csv", "id,s\n1,Car");
    folder.append("a.csv", "ol\n");
    let seen = sync.run();
    assert_eq!(seen.rows, ["id=1 s='Carol'"]);
    assert_mentions(&seen.attention[0], &["a.csv:2", "half written"]);
}

#[test]
fn archives_arrays_and_other_encodings_give_their_tails() {
    for pack in [gzip, zstd] {
        let (folder, mut sync) = synced("a.jsonl.gz", pack(lines(0..2)));
        folder.append("a.jsonl.gz", pack(lines(2..4)));
        assert_eq!(sync.rows(), ids(2..4));
    }
    let (folder, mut sync) = synced("a.json", "[\n{\"id\":0}\n]\n");
    assert_eq!(sync.rows(), NONE);
    folder.write("a.json", "[\n{\"id\":0},\n{\"id\":1}\n]\n");
    assert_eq!(sync.rows(), ids(1..2));

    let (folder, mut sync) = synced("a.csv", b"id,s\n1,caf\xe9 cr\xe8me\n");
    folder.append("a.csv", b"2,\xe0\n");
    assert_eq!(sync.rows(), ["id=2 s='à'"]);
}

#[test]
fn an_interrupted_read_of_everything_goes_on_only_if_nothing_changed() {
    let interrupted = || {
        let folder = Folder::new();
        folder.write("a.jsonl", lines(0..5));
        folder.write("b.jsonl", wide_lines(5..3000));
        let mut sync = folder.sync("");
        (sync.extent, sync.fails_at_batch) = (Extent::Everything, Some(2));
        let seen = sync.attempt();
        assert_eq!(seen.error.unwrap().message(), "the destination is gone");
        assert!(seen.covered > 5 && seen.covered == seen.rows.len());
        sync.fails_at_batch = None;
        (folder, sync, seen.covered)
    };
    let (_folder, mut sync, covered) = interrupted();
    assert_eq!(sync.rows(), ids(covered..3000));

    let (folder, mut sync, _) = interrupted();
    std::fs::remove_file(folder.path("a.jsonl")).unwrap();
    let seen = sync.run();
    assert_eq!((seen.restarts, seen.rows), (1, ids(5..3000)));

    let (folder, mut sync, _) = interrupted();
    folder.write("b.jsonl", wide_lines(6..3000));
    let seen = sync.run();
    assert_eq!((seen.restarts, seen.rows), (1, [ids(0..5), ids(6..3000)].concat()));
}

#[test]
fn a_stop_interrupts_a_plain_read() {
    let folder = Folder::new();
    folder.write("a.jsonl", lines(0..5));
    let mut sync = folder.sync("");
    sync.stop.request();
    assert_mentions(&sync.error(), &["interrupted"]);
}

#[test]
fn a_position_of_another_version_is_refused() {
    let (_folder, mut sync) = synced("a.jsonl", lines(0..1));
    sync.position.as_mut().unwrap()["version"] = json!(2);
    assert_mentions(&sync.error(), &["--resync"]);
}
