//! An outbox that an earlier run left. Its commits get the right checksum, so that the parser behind it is reached.

use std::fs;
use std::path::PathBuf;

use fastrand::Rng;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use chferry_pipeline::fuzzing::{LeftCommit, LeftOutbox};

use crate::{pick, scratch};

/// The bytes of the blocks 1-1 and 1-2. The block 1-3 has been sent.
const BLOCK: &[u8] = b"the bytes of one block";

thread_local! {
    static OUTBOX: LeftOutbox = {
        let outbox = LeftOutbox::open(&scratch()).unwrap();
        for (name, bytes) in [("1-1.block", BLOCK), ("1-2.block", BLOCK), ("1-3.sent", &[])] {
            fs::write(outbox.folder().join(name), bytes).unwrap();
        }
        outbox
    };
}

/// Each line is a commit: 1-1, then 1-2.
pub fn run(input: &[u8]) {
    let [mode, low, high, text @ ..] = input else { return };
    let texts = Vec::from_iter(text.splitn(2, |byte| *byte == b'\n'));
    if mode.is_multiple_of(8) {
        return drop(read(&texts));
    }
    let mut files = Vec::from_iter(texts.iter().map(|text| sealed(text)));
    let Some(commits) = read(&files) else { return };
    assert_eq!(commits.len(), files.len());
    for (commit, number) in commits.iter().zip(1..) {
        let listed: Value = serde_json::from_str(&commit.json).unwrap();
        // A commit is removed by its id, so under another name it would be replayed for ever.
        assert_eq!(listed["id"], json!({"epoch": 1, "number": number}));
        assert!(commit.unsent.iter().all(|shares| shares.concat() == BLOCK), "a block would be sent in part");
    }
    if mode % 8 == 1 {
        let at = usize::from(u16::from_le_bytes([*low, *high])) % files[0].len();
        files[0][at] ^= 1 << (mode >> 5);
        assert!(read(&files).is_none_or(|found| found == commits), "damage changed a commit");
    } else {
        let again = read(&Vec::from_iter(commits.iter().map(|commit| sealed(commit.json.as_bytes()))));
        assert_eq!(again, Some(commits));
    }
}

fn sealed(json: &[u8]) -> Vec<u8> {
    [format!("1 {:x} ", xxh3_64(json)).as_bytes(), json].concat()
}

/// `None` if the outbox is refused, or counts as lost.
fn read(files: &[impl AsRef<[u8]>]) -> Option<Vec<LeftCommit>> {
    OUTBOX.with(|outbox| {
        let path = |index: usize| -> PathBuf { outbox.folder().join(format!("1-{}.commit", index + 1)) };
        files.iter().enumerate().for_each(|(index, bytes)| fs::write(path(index), bytes).unwrap());
        let commits = outbox.unfinished();
        (0..files.len()).for_each(|index| fs::remove_file(path(index)).unwrap());
        commits.ok()?
    })
}

pub fn seed(random: &mut Rng) -> Vec<u8> {
    let options = [random.u8(..), random.u8(..), random.u8(..)];
    let commits = (1..=random.u32(1..3)).map(|number| commit(random, number).to_string().into_bytes());
    let commits = Vec::from_iter(commits.map(|text| if options[0].is_multiple_of(8) { sealed(&text) } else { text }));
    [&options[..], &commits.join(&b'\n')].concat()
}

fn commit(random: &mut Rng, number: u32) -> Value {
    let table = json!({"database": "d", "name": pick(random, &["t", "é\"\n"])});
    let first = random.usize(..BLOCK.len());
    let share = |shard, size| json!({"shard": shard, "rows": 1, "size": size});
    let route = json!({"local": table, "shares": [share(0, first), share(2, BLOCK.len() - first)]});
    let waybill = json!({
        "table": table, "batch": {"epoch": 1, "number": random.u8(1..4)}, "columns": ["id"], "rows": 2,
        "size": BLOCK.len(), "partitioned": random.bool(), "queued": random.bool(), "repeatable": random.bool(),
        "parts_before": random.bool().then_some(7), "sealed_at": 1_700_000_000_000u64,
        "route": random.bool().then_some(route),
    });
    json!({
        "id": {"epoch": 1, "number": number},
        "blocks": [[waybill, xxh3_64(BLOCK)]],
        "removals": vec![json!({"table": table, "condition": "__version < 5"}); random.usize(..2)],
        "rows": vec![json!({"kind": "stream", "name": "t", "version": 1, "value": "{\"a\":1}"}); random.usize(..2)],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_that_contradicts_its_files_counts_as_damage() {
        let mut whole = commit(&mut Rng::with_seed(1), 1);
        whole["blocks"][0][0]["batch"]["number"] = json!(1);
        let read_with = |place: &str, value: Value| {
            let mut commit = whole.clone();
            *commit.pointer_mut(place).unwrap() = value;
            read(&[sealed(commit.to_string().as_bytes())]).map(|commits| commits[0].unsent.concat())
        };
        let shared = |sizes: &[u64]| {
            let shares = Vec::from_iter(sizes.iter().map(|size| json!({"shard": 0, "rows": 1, "size": size})));
            read_with("/blocks/0/0/route", json!({"local": {"database": "d", "name": "t"}, "shares": shares}))
        };
        assert_eq!(shared(&[4, 18]), Some(vec![b"the ".into(), b"bytes of one block".into()]));
        for sizes in [&[][..], &[4, 17], &[u64::MAX, 23, 0]] {
            assert_eq!(shared(sizes), None, "{sizes:?}");
        }
        assert_eq!(read_with("/blocks/0/0/size", json!(21)), None);
        assert_eq!(read_with("/id/number", json!(2)), None);
    }
}
