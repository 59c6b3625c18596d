//! Just enough of the ZIP format to take one small file out of an archive.

use std::io::Read;

const END_OF_DIRECTORY: &[u8] = b"PK\x05\x06";
const STORED: usize = 0;
const DEFLATED: usize = 8;
const LARGEST_FILE: u64 = 64 << 20;

/// `None` if the archive lacks the file or is damaged.
pub fn extract(archive: &[u8], name: &str) -> Option<Vec<u8>> {
    let number = |at: usize, bytes: usize| {
        Some(archive.get(at..at + bytes)?.iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    };
    let end = memchr::memmem::rfind(archive, END_OF_DIRECTORY)?;
    let mut entry = number(end + 16, 4)?;
    for _ in 0..number(end + 10, 2)? {
        let name_end = entry + 46 + number(entry + 28, 2)?;
        let entry_name = archive.get(entry + 46..name_end)?;
        if entry_name.strip_prefix(b"./").unwrap_or(entry_name) == name.as_bytes() {
            let header = number(entry + 42, 4)?;
            let start = header + 30 + number(header + 26, 2)? + number(header + 28, 2)?;
            let content = unpack(archive.get(start..start + number(entry + 20, 4)?)?, number(entry + 10, 2)?)?;
            let mut checksum = flate2::Crc::new();
            checksum.update(&content);
            return (checksum.sum() as usize == number(entry + 16, 4)?).then_some(content);
        }
        entry = name_end + number(entry + 30, 2)? + number(entry + 32, 2)?;
    }
    None
}

fn unpack(packed: &[u8], method: usize) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    match method {
        STORED => content.extend_from_slice(packed),
        DEFLATED => drop(flate2::read::DeflateDecoder::new(packed).take(LARGEST_FILE).read_to_end(&mut content).ok()?),
        _ => return None,
    }
    Some(content)
}
