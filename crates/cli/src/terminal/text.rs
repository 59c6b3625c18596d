//! Numbers as people read them, and text that cannot command a terminal.

use std::io::{self, Write};

use indicatif::{DecimalBytes, HumanCount};

/// Control characters, and those that reverse the direction of the text around them.
fn is_dangerous(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// As ClickHouse spells bytes, so that a quoted name stays the same name when it is pasted into SQL.
fn spell_bytes(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\x{byte:02X}")).collect()
}

fn spell_utf8(character: char) -> String {
    spell_bytes(character.to_string().as_bytes())
}

fn escape(text: &str, kept: &[char], spell: fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_dangerous(character) && !kept.contains(&character) {
            safe.push_str(&spell(character));
        } else {
            safe.push(character);
        }
    }
    safe
}

pub fn line(text: &str) -> String {
    escape(text, &[], spell_utf8)
}

/// Keeps line breaks and tabs.
pub fn lines(text: &str) -> String {
    escape(text, &['\n', '\t'], spell_utf8)
}

/// The same document: JSON allows some control characters to stand raw in its strings.
pub fn json(document: &str) -> String {
    escape(document, &['\n'], |character| format!("\\u{:04x}", u32::from(character)))
}

/// Does to a stream of bytes what [`lines`] does to text.
pub struct Escaping<W: Write> {
    out: W,
    /// The last line so far. A write may end in the middle of a character, but a line does not.
    pending: Vec<u8>,
}

impl<W: Write> Escaping<W> {
    pub fn new(out: W) -> Self {
        Self { out, pending: Vec::new() }
    }

    fn pass_on(&mut self, length: usize) -> io::Result<()> {
        let chunks = self.pending[..length].utf8_chunks();
        let safe: String = chunks.map(|chunk| lines(chunk.valid()) + &spell_bytes(chunk.invalid())).collect();
        self.pending.drain(..length);
        self.out.write_all(safe.as_bytes())
    }
}

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let before = self.pending.len();
        self.pending.extend(bytes);
        self.pass_on(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| before + last + 1))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pass_on(self.pending.len())?;
        self.out.flush()
    }
}

pub fn number(number: u64) -> String {
    HumanCount(number).to_string()
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn bytes(bytes: u64) -> String {
    DecimalBytes(bytes).to_string()
}

/// In its two largest units, such as `3m 20s`.
pub fn age(seconds: f64) -> String {
    match seconds as u64 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ ..86400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d {}h", seconds / 86400, seconds % 86400 / 3600),
    }
}

pub fn elapsed(seconds: f64) -> String {
    if seconds < 60.0 { format!("{seconds:.2}s") } else { age(seconds) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(line("a\u{1b}[2J\n\u{9b}é"), r"a\x1B[2J\x0A\xC2\x9Bé");
        let document = json(&serde_json::json!("\u{7f}\u{9b}").to_string());
        assert_eq!(document, r#""\u007f\u009b""#);
    }

    #[test]
    fn a_stream_may_be_cut_anywhere() {
        let mut shown = Vec::new();
        let mut escaping = Escaping::new(&mut shown);
        for byte in ["é\t\u{9b}\n".as_bytes(), b"\xff\r"].concat() {
            escaping.write_all(&[byte]).unwrap();
        }
        escaping.flush().unwrap();
        assert_eq!(String::from_utf8(shown).unwrap(), "é\t\\xC2\\x9B\n\\xFF\\x0D");
    }
}
