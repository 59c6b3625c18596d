use std::fs::File;
use std::io::Write;

use chferry_core::Context;
use chferry_core::source::Source;

use crate::harness::*;

fn with_fifo() -> Folder {
    let folder = Folder::new();
    assert!(std::process::Command::new("mkfifo").arg(folder.path("in")).status().unwrap().success());
    folder
}

fn writer(folder: &Folder) -> File {
    File::options().write(true).open(folder.path("in")).unwrap()
}

fn piped(content: impl AsRef<[u8]> + Send, can_restart: bool) -> Seen {
    let folder = with_fifo();
    let mut sync = folder.sync("in");
    sync.can_restart = can_restart;
    std::thread::scope(|scope| {
        scope.spawn(|| writer(&folder).write_all({ content }.as_ref()).unwrap());
        sync.run()
    })
}

#[test]
fn a_pipe_is_read_whole_and_keeps_no_position() {
    for can_restart in [true, false] {
        let seen = piped(wide_lines(0..3000), can_restart);
        assert_eq!((seen.rows, seen.position, seen.checkpoints), (ids(0..3000), None, 0));
    }
    assert_eq!(piped(gzip("id\n0\n1"), false).rows, ids(0..2));
    assert_eq!(piped("", true).rows, ids(0..0));
}

#[test]
fn a_first_load_can_read_a_pipe_again() {
    let row = format!("1.10,01/02/2024,{}\n", " ".repeat(1000));
    let seen = piped(format!("n,at,\n{}x,13/02/2024,\n", row.repeat(6000)), true);
    assert_eq!(seen.restarts, 1);
    assert_eq!(seen.rows[..6000], ["n='1.10' at=2024-02-01"; 6000]);
    assert_eq!(seen.rows[6000..], ["n='x' at=2024-02-13"]);
}

#[test]
fn discovery_does_not_wait_for_the_end() {
    let folder = with_fifo();
    let mut source = folder.sync("in").source().unwrap();
    let stream = std::thread::scope(|scope| {
        let discovery = scope.spawn(|| source.discover(&Context::silent()).unwrap().remove(0));
        let mut writer = writer(&folder);
        writer.write_all(lines(0..1).as_bytes()).unwrap();
        discovery.join().unwrap()
    });
    assert_eq!((stream.fields[0].name.as_str(), stream.repeatable, stream.incremental), ("id", false, false));
}

#[test]
fn a_followed_pipe_hands_on_what_has_arrived_and_stops_while_it_waits() {
    for (first, second) in [("{\"id\":0}\n{\"id\"", ":1}\n"), ("sep=,\nid\n0\n", "1\n")] {
        let folder = with_fifo();
        let mut kept_open = None;
        let seen = folder.sync("in").while_following(|seen| {
            let writer = kept_open.insert(writer(&folder));
            writer.write_all(first.as_bytes()).unwrap();
            wait_for(seen, |seen| seen.is_complete && seen.covered == 1);
            writer.write_all(second.as_bytes()).unwrap();
            wait_for(seen, |seen| seen.covered == 2);
        });
        assert_eq!((seen.rows, seen.position), (ids(0..2), None));
    }
}

#[test]
fn a_followed_pipe_ends_with_its_input() {
    let folder = with_fifo();
    let mut sync = folder.sync("in");
    sync.follow = true;
    let seen = sync.seen.clone();
    let seen = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut writer = writer(&folder);
            writer.write_all(b"id\n0\n").unwrap();
            wait_for(&seen, |seen| seen.is_complete);
            writer.write_all(b"1").unwrap();
        });
        sync.run()
    });
    assert_eq!((seen.rows, seen.covered), (ids(0..2), 2));
}
