//! Output formats, which the native protocol leaves to the client. We have the server write each row into a string.

use std::io::{self, Write};

use super::wire::Cells;
use crate::ServerError;
use crate::sql::{literal, tokens};

const TSV: [&str; 2] = ["TabSeparated", "TSV"];
const RAW_TSV: [&str; 2] = ["TabSeparatedRaw", "TSVRaw"];
/// The others that have nothing before, between or after their rows.
const ROW_FORMATS: [&str; 4] = ["CSV", "JSONEachRow", "JSONCompactEachRow", "RowBinary"];

/// A query whose one column holds the rows of `sql` in `format`.
pub(super) fn formatted(sql: &str, format: &str) -> String {
    format!("SELECT formatRow({}, *) FROM (\n{sql}\n)", literal(format))
}

/// A user's statement as it is sent, and how its answer is written.
pub(super) struct Statement {
    pub sql: String,
    is_formatted: bool,
    is_raw: bool,
}

impl Statement {
    pub fn new(sql: &str, format: &str) -> Result<Self, ServerError> {
        let text = without_leading_comments(sql);
        let first = tokens(text).next().map(|token| token.text.to_ascii_uppercase()).unwrap_or_default();
        let is_formatted = matches!(first.as_str(), "SELECT" | "WITH" | "FROM" | "(");
        let has_rows = is_formatted || matches!(first.as_str(), "SHOW" | "DESC" | "DESCRIBE" | "EXPLAIN" | "EXISTS");
        if !has_rows {
            return Ok(Self { sql: sql.into(), is_formatted, is_raw: is_among(format, &RAW_TSV) });
        }
        let (text, format) = split_format(text.trim_end().trim_end_matches(';'), format);
        let is_raw = is_among(format, &RAW_TSV);
        if !(is_raw || is_among(format, &TSV) || is_formatted && is_among(format, &ROW_FORMATS)) {
            return Err(ServerError::Mismatch {
                problem: format!("the native protocol cannot give this statement's answer as {format}"),
                hint: "use the server's HTTP port in --to, or TSV; a SELECT also takes CSV and JSONEachRow",
            });
        }
        Ok(Self { sql: if is_formatted { formatted(text, format) } else { text.into() }, is_formatted, is_raw })
    }

    pub fn write(&self, block: &[Cells], out: &mut dyn Write) -> io::Result<()> {
        if self.is_formatted {
            return out.write_all(&block.concat().concat());
        }
        let mut text = Vec::new();
        for row in 0..block.first().map_or(0, Vec::len) {
            for (place, column) in block.iter().enumerate() {
                if self.is_raw {
                    text.extend(&column[row])
                } else {
                    escape(&column[row], &mut text)
                }
                text.push(if place + 1 == block.len() { b'\n' } else { b'\t' });
            }
        }
        out.write_all(&text)
    }
}

fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

fn without_leading_comments(sql: &str) -> &str {
    let sql = sql.trim_start();
    let rest = [("--", "\n"), ("#", "\n"), ("/*", "*/")]
        .iter()
        .find_map(|(open, close)| Some(sql.strip_prefix(open)?.split_once(close)?.1));
    rest.map_or(sql, without_leading_comments)
}

/// A closing FORMAT clause outranks the usual format, as it does over HTTP.
fn split_format<'a>(sql: &'a str, usual: &'a str) -> (&'a str, &'a str) {
    match Vec::from_iter(tokens(sql))[..] {
        [.., clause, format]
            if clause.text.eq_ignore_ascii_case("FORMAT")
                && format.text != ")"
                && !is_among(format.text, &["ASC", "DESC"]) =>
        {
            (&sql[..clause.start], format.text)
        }
        _ => (sql, usual),
    }
}

fn escape(cell: &[u8], out: &mut Vec<u8>) {
    const SPECIAL: &[u8] = b"\\'\t\n\r\0\x08\x0c";
    const SPELLED: &[u8] = b"\\'tnr0bf";
    for byte in cell {
        match SPECIAL.iter().position(|special| special == byte) {
            Some(place) => out.extend([b'\\', SPELLED[place]]),
            None => out.push(*byte),
        }
    }
}
