//! Files that are plainly not JSON or CSV.

use chferry_core::{Error, Result};

const EXPORT: &str = "export the data as CSV or JSON Lines";
const UNPACK: &str = "unpack it first; gzip and zstd are read as they are";

/// The bytes that a kind of file starts with, its name, and the cure.
const SIGNATURES: [(&[u8], &str, &str); 10] = [
    (b"PAR1\x15", "a Parquet file", EXPORT),
    (b"ARROW1\0", "an Arrow file", EXPORT),
    (b"Obj\x01", "an Avro file", EXPORT),
    (b"SQLite format 3\0", "an SQLite database", EXPORT),
    (b"%PDF-", "a PDF document", EXPORT),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook or another Office document", "save the sheet as CSV"),
    (b"PK\x03\x04", "a zip archive or an Excel workbook", "unpack the archive, or save the sheet as CSV"),
    (b"\xfd7zXZ\0", "an xz archive", UNPACK),
    (b"7z\xbc\xaf", "a 7z archive", UNPACK),
    (b"BZh91AY", "a bzip2 archive", UNPACK),
];

/// `head` is the start of the file, before any decoding, and not known to be UTF-16.
pub fn refuse_binary(head: &[u8], name: &str) -> Result<()> {
    // Colour codes, page breaks and the separators that Hive and ASCII define do occur in text.
    let controls = head.iter().filter(|byte| matches!(byte, 0 | 2..=8 | 14..=26)).count();
    match SIGNATURES.iter().find(|(magic, ..)| head.starts_with(magic)) {
        Some((_, what, cure)) => Err(refusal(name, what, cure)),
        None if head.get(257..).is_some_and(|rest| rest.starts_with(b"ustar")) && controls > 0 => {
            Err(refusal(name, "a tar archive", UNPACK))
        }
        None if controls > 2 && controls * 25 > head.len() => Err(refusal(
            name,
            "binary",
            "check the path; for UTF-16 text without a byte order mark, give --encoding utf-16le",
        )),
        None => Ok(()),
    }
}

pub fn refuse_markup(text: &[u8], name: &str) -> Result<()> {
    let text = text.trim_ascii_start();
    let starts = |tag: &&str| text.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()));
    if ["<!doctype", "<html", "<?xml", "<head>", "<body", "<table", "<!--"].iter().any(starts) {
        return Err(refusal(
            name,
            "HTML or XML",
            "if it was downloaded, the server may have sent an error or login page",
        ));
    }
    Ok(())
}

fn refusal(name: &str, what: &str, cure: &str) -> Error {
    Error::new(format!("{name} is {what}, not JSON or CSV text")).with_hint(cure)
}
