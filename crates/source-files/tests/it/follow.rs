use crate::harness::*;

#[test]
fn following_takes_tails_new_files_and_rotations() {
    let folder = Folder::new();
    folder.write("app.jsonl", lines(0..2));
    let mut sync = folder.sync("");
    let seen = sync.while_following(|seen| {
        wait_for(seen, |seen| seen.is_complete && seen.covered == 2);
        folder.append("app.jsonl", lines(2..3) + "{\"id\"");
        wait_for(seen, |seen| seen.covered == 3);
        folder.append("app.jsonl", ":3}\n");
        folder.rename("app.jsonl", "app.jsonl.1");
        folder.write("app.jsonl", "{\"id\":4}");
        wait_for(seen, |seen| seen.covered == 5);
    });
    assert_eq!((seen.rows, seen.rejects), (ids(0..5), Vec::new()));
    assert_eq!(sync.rows(), ids(0..0));
}

#[test]
fn following_sees_through_a_copy_and_truncation() {
    let folder = Folder::new();
    folder.write("app.jsonl", lines(0..3));
    let seen = folder.sync("").while_following(|seen| {
        wait_for(seen, |seen| seen.is_complete);
        folder.write("app.jsonl.1", lines(0..3));
        folder.write("later.jsonl", lines(3..4));
        wait_for(seen, |seen| seen.covered >= 4);
        folder.write("app.jsonl", lines(4..5));
        wait_for(seen, |seen| seen.covered >= 5);
    });
    assert_eq!(seen.rows, ids(0..5));
}

#[test]
fn following_waits_for_whatever_is_half_written() {
    let packed = gzip(lines(0..500));
    let cases: [(&str, &[u8], &[u8], usize); 4] = [
        ("a.csv", b"id\n0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n1", b"0\n", 11),
        ("a.csv", b"i", b"d\n0\n", 1),
        ("a.json", b"[{\"id\":0},{\"id", b"\":1}]", 2),
        ("a.jsonl.gz", &packed[..packed.len() / 2], &packed[packed.len() / 2..], 500),
    ];
    for (name, start, rest, count) in cases {
        let folder = Folder::new();
        folder.write(name, start);
        let seen = folder.sync(name).while_following(|seen| {
            wait_for(seen, |seen| seen.is_complete);
            folder.append(name, rest);
            wait_for(seen, |seen| seen.covered >= count);
        });
        assert_eq!((seen.rows, seen.rejects), (ids(0..count), Vec::new()));
    }
}

#[test]
fn a_large_log_is_followed_and_its_rewrite_is_seen() {
    let folder = Folder::new();
    let large = |id| format!("{{\"id\":{id}}}{}\n", "\r".repeat(1 << 19));
    let start: String = (0..66).map(large).collect();
    folder.write("a.jsonl", &start);
    let mut sync = folder.sync("a.jsonl");
    let seen = sync.while_following(|seen| {
        for id in 66..69 {
            wait_for(seen, |seen| seen.is_complete && seen.covered == id);
            folder.append("a.jsonl", lines(id..id + 1));
        }
        wait_for(seen, |seen| seen.covered == 69);
    });
    assert_eq!(seen.rows, ids(0..69));
    assert_eq!(sync.rows(), ids(0..0));
    folder.write("a.jsonl", start.replace(":30}", ":99}") + &lines(66..70));
    assert_eq!(sync.rows().len(), 70);
}

#[test]
fn following_gives_signs_of_life_while_nothing_is_new() {
    let folder = Folder::new();
    folder.write("app.jsonl", lines(0..2));
    let seen = folder.sync("").while_following(|seen| wait_for(seen, |seen| seen.checkpoints >= 3));
    assert_eq!(seen.rows, ids(0..2));
}
