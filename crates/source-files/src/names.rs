//! What a file's name says about it.

use crate::Format;

const ARCHIVES: [&str; 4] = ["gz", "gzip", "zst", "zstd"];
const PLAIN_TEXT: [&str; 3] = ["txt", "log", "dat"];
/// Files that are half-made, or made beside a data file, often keep its extension before their own.
const BY_PRODUCTS: [&str; 14] = [
    "tmp",
    "temp",
    "part",
    "partial",
    "crdownload",
    "swp",
    "bak",
    "orig",
    "lock",
    "crc",
    "md5",
    "sha1",
    "sha256",
    "sig",
];
const DOCUMENTS: [&str; 5] = ["readme", "license", "licence", "notice", "changelog"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Data(Format),
    /// Text that may be data, or may be notes.
    Unclear,
    Other,
}

pub fn kind_of(name: &str) -> Kind {
    let name = name.to_ascii_lowercase();
    // Rotation adds a number or a date: `app.jsonl.1`, `app.jsonl-20240131`.
    let name = without_archive(&name).trim_end_matches(|char: char| char.is_ascii_digit() || ".-_".contains(char));
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    match extension {
        "jsonl" | "ndjson" | "ldjson" | "jsonlines" => Kind::Data(Format::Jsonl),
        "json" => Kind::Data(Format::Json),
        "csv" | "psv" => Kind::Data(Format::Csv),
        "tsv" | "tab" => Kind::Data(Format::Tsv),
        _ if DOCUMENTS.contains(&stem) => Kind::Other,
        _ if extension.is_empty() || PLAIN_TEXT.contains(&extension) => Kind::Unclear,
        _ => Kind::Other,
    }
}

/// Whether the name alone says that no data is missed by leaving the file out.
pub fn is_by_product(name: &str) -> bool {
    name.ends_with('~')
        || matches!(name, "_SUCCESS" | "Thumbs.db" | "desktop.ini")
        || name.rsplit_once('.').is_some_and(|(_, extension)| is_among(extension, &BY_PRODUCTS))
}

pub fn without_archive(name: &str) -> &str {
    name.rsplit_once('.').filter(|(_, extension)| is_among(extension, &ARCHIVES)).map_or(name, |(rest, _)| rest)
}

/// `events` for `events.jsonl.gz`. A path keeps its folders.
pub fn stem(name: &str) -> &str {
    let name = without_archive(name);
    let split = name.rsplit_once('.').filter(|(stem, extension)| !stem.is_empty() && !extension.contains('/'));
    split.map_or(name, |(stem, _)| stem)
}

/// Sorts `part-2` before `part-10`.
pub fn natural_key(name: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(name.len() + 4);
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            let zeros = run.iter().take_while(|digit| **digit == b'0').count();
            key.extend([b'0', (run.len() - zeros) as u8]);
            key.extend(&run[zeros..]);
        } else {
            key.extend(run);
        }
    }
    key
}

fn is_among(extension: &str, known: &[&str]) -> bool {
    known.iter().any(|known| known.eq_ignore_ascii_case(extension))
}
