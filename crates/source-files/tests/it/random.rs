//! Random records, cut anywhere by chunks and by a writer that is still at work.

use fastrand::Rng;

use crate::harness::*;

const NAMES: [&str; 4] = ["a.csv", "a.tsv", "a.jsonl", "a.json"];

/// A file of this name, and its rows.
fn generate(name: &str, count: usize, most_pieces: usize, random: &mut Rng) -> (String, Vec<String>) {
    let pieces = ["x\ny,\"z\"", "\"", "\\", ",", "\t", "\r\n", "é😀", "]}", "{[", " ", "some longer run of plain text"];
    let newline = if random.bool() { "\n" } else { "\r\n" };
    let (mut text, mut rows) = (String::new(), Vec::new());
    text += &match name {
        "a.csv" => format!("id,s{newline}"),
        "a.tsv" => format!("id\ts{newline}"),
        "a.json" => "[".into(),
        _ => String::new(),
    };
    for id in 0..count {
        let value = (0..random.usize(..most_pieces))
            .fold("v".to_owned(), |value, _| value + pieces[random.usize(..pieces.len())]);
        let object = serde_json::json!({"id": id, "s": value});
        text += &match name {
            "a.csv" => format!("{id},\"{}\"{newline}", value.replace('"', "\"\"")),
            "a.tsv" => {
                let escaped = value.replace('\\', "\\\\").replace('\t', "\\t").replace('\r', "\\r");
                format!("{id}\t{}{newline}", escaped.replace('\n', "\\\n"))
            }
            "a.json" => format!("{object:#}{}", if id + 1 < count { "," } else { "]" }),
            _ => format!("{object}{newline}"),
        };
        rows.push(format!("id={id} s='{value}'"));
    }
    (text, rows)
}

fn sync(folder: &Folder, name: &str) -> Sync {
    folder.sync(name).flags(if name == "a.tsv" { "--escapes backslash" } else { "" })
}

#[test]
fn chunks_may_be_cut_anywhere_on_one_core_or_many() {
    let mut random = Rng::with_seed(2);
    for name in NAMES {
        let (text, rows) = generate(name, 4000, 250, &mut random);
        let folder = Folder::new();
        folder.write(name, text);
        for workers in [1, 4] {
            let mut sync = sync(&folder, name);
            sync.workers = workers;
            let seen = sync.run();
            assert!(seen.rows == rows && seen.rejects.is_empty() && seen.batches > 2, "{name} on {workers} workers");
        }
    }
}

#[test]
fn a_second_run_over_any_text_takes_nothing() {
    let pieces = [
        "a",
        "b,c\n",
        ",",
        ";",
        "\t",
        "\n",
        "\n",
        "\r",
        "\"",
        "\\",
        "\\N",
        " ",
        "1",
        "1,5",
        "1/2/2024",
        "{",
        "}",
        "[",
        "]",
        "{\"k\":1}",
        "sep=;",
        "é",
        "\u{feff}",
        "#",
    ];
    let mut random = Rng::with_seed(4);
    let folder = Folder::new();
    for name in NAMES.into_iter().chain(["a"]).cycle().take(2000) {
        let text: String = (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        folder.write(name, &text);
        let mut sync = folder.sync(name);
        sync.workers = 1;
        if sync.attempt().is_complete {
            let again = sync.attempt();
            assert!(again.is_complete && again.batches == 0, "{name} holding {text:?} gave {again:?}");
        }
    }
}

#[test]
fn a_followed_file_may_be_cut_anywhere() {
    let mut random = Rng::with_seed(3);
    for name in NAMES.into_iter().cycle().take(24) {
        let (text, rows) = generate(name, 12, 8, &mut random);
        let folder = Folder::new();
        let (mut sync, mut all, mut written) = (sync(&folder, name), Vec::new(), 0);
        while written < text.len() {
            written = (written + random.usize(1..60)).min(text.len());
            folder.write(name, &text.as_bytes()[..written]);
            let seen = sync.while_following(|seen| wait_for(seen, |seen| seen.is_complete));
            assert_eq!(seen.rejects, [], "{name} at {written}");
            all.extend(seen.rows);
        }
        assert_eq!(all, rows, "{name}");
    }
}
