//! Text in a column's character set, as UTF-8.

use std::collections::HashMap;

use encoding_rs::Encoding;

use chferry_core::Error;

use super::Content;
use crate::client::Connection;
use crate::fault::Outcome;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Charset {
    Binary,
    Utf8,
    Utf32,
    Other(&'static Encoding),
}

/// The name of the character set of each collation, by its number.
pub(crate) struct Collations(pub HashMap<u64, String>);

impl Charset {
    /// `None` for one that only the server can convert.
    pub fn named(name: &str) -> Option<Self> {
        let label = match name {
            "binary" => return Some(Self::Binary),
            "utf8mb4" | "utf8mb3" | "utf8" | "ascii" => return Some(Self::Utf8),
            "utf32" => return Some(Self::Utf32),
            "ucs2" | "utf16" => "utf-16be",
            "utf16le" => "utf-16le",
            "latin7" => "iso-8859-13",
            "koi8r" => "koi8-r",
            "koi8u" => "koi8-u",
            "macroman" => "macintosh",
            "tis620" => "tis-620",
            "cp932" => "sjis",
            "ujis" | "eucjpms" => "euc-jp",
            "euckr" => "euc-kr",
            other => other,
        };
        Encoding::for_label(label.as_bytes()).map(Self::Other)
    }

    /// `None` if the bytes are not text in it.
    pub(super) fn decode<'a>(self, bytes: &'a [u8], out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        match self {
            Self::Other(encoding) if !(encoding.is_ascii_compatible() && bytes.is_ascii()) => {
                out.extend(encoding.decode_without_bom_handling_and_without_replacement(bytes)?.as_bytes());
            }
            Self::Utf32 => {
                for point in bytes.chunks(4) {
                    let character = char::from_u32(u32::from_be_bytes(point.try_into().ok()?))?;
                    out.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
                }
            }
            _ => return Some(bytes),
        }
        Some(out)
    }
}

impl Collations {
    pub fn read(connection: &mut Connection) -> Outcome<Self> {
        // MariaDB lists the collations that several character sets share only in the second.
        let is_shared = connection.is_mariadb && connection.version >= [10, 10, 0];
        let table = if is_shared { "COLLATION_CHARACTER_SET_APPLICABILITY" } else { "COLLATIONS" };
        let rows = connection.query(&format!("SELECT ID, CHARACTER_SET_NAME FROM information_schema.{table}"))?;
        Ok(Self(rows.into_iter().filter_map(|mut row| Some((row[0].take()?.parse().ok()?, row.pop()??))).collect()))
    }

    /// What strings of this collation hold. Those of bytes are padded to `width`.
    pub fn content(&self, collation: u64, width: usize) -> Outcome<Content> {
        let name = self.0.get(&collation).map_or("unknown", String::as_str);
        match Charset::named(name) {
            Some(Charset::Binary) => Ok(Content::Bytes { width }),
            Some(Charset::Utf8) => Ok(Content::Utf8),
            Some(charset) => Ok(Content::Encoded(charset)),
            None => {
                Err(Error::new(format!("MySQL sent text in the character set `{name}`, which chferry cannot convert"))
                    .with_hint("convert the column to utf8mb4, and add --resync")
                    .into())
            }
        }
    }
}
