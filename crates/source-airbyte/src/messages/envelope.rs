//! What stands around a record's `data`, in any key order and with any spacing.

use std::borrow::Cow;

use chferry_core::json::{Invalid, Scanner, unescape};
use serde_json::{Value, json};

/// A string as it is written: its content, and whether that has escapes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Text<'a>(&'a [u8], bool);

impl<'a> Text<'a> {
    /// Passes any value; only a string gives a text.
    #[inline]
    fn read(scanner: &mut Scanner<'a>) -> Result<Option<Self>, Invalid> {
        if scanner.peek() == Some(b'"') {
            scanner.string().map(|(text, escaped)| Some(Self(text, escaped)))
        } else {
            scanner.value().map(|_| None)
        }
    }

    pub fn bytes(self) -> Cow<'a, [u8]> {
        let mut plain = Vec::new();
        if self.1 && unescape(self.0, &mut plain) { Cow::Owned(plain) } else { Cow::Borrowed(self.0) }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Envelope<'a> {
    kind: Option<Text<'a>>,
    has_record: bool,
    pub stream: Option<Text<'a>>,
    pub namespace: Option<Text<'a>>,
    pub meta: Option<&'a [u8]>,
    pub emitted_at: Option<&'a [u8]>,
}

impl<'a> Envelope<'a> {
    /// Reads a line up to the value of `record.data` (true), or to its end if there is none.
    pub fn read_head(&mut self, scanner: &mut Scanner<'a>) -> Result<bool, Invalid> {
        let more = scanner.open_object()?;
        self.read_members(scanner, false, more)
    }

    /// Reads from after the value of `record.data` to the end of the line.
    #[inline]
    pub fn read_tail(&mut self, scanner: &mut Scanner<'a>) -> Result<(), Invalid> {
        let more = scanner.more(b'}')?;
        if self.read_members(scanner, true, more)? { Err(Invalid::Expected("only one `data`")) } else { Ok(()) }
    }

    #[inline]
    pub fn is_record(&self) -> bool {
        self.kind.map_or(self.has_record, |kind| kind.0 == b"RECORD")
    }

    pub fn is_state(&self) -> bool {
        self.kind.is_some_and(|kind| kind.0 == b"STATE")
    }

    #[inline(always)]
    fn read_members(
        &mut self,
        scanner: &mut Scanner<'a>,
        mut in_record: bool,
        mut more: bool,
    ) -> Result<bool, Invalid> {
        while more || in_record {
            if more {
                match (in_record, scanner.key()?.0) {
                    (false, b"type") => self.kind = Text::read(scanner)?,
                    (false, b"record") if scanner.peek() == Some(b'{') => {
                        (in_record, self.has_record) = (true, true);
                        more = scanner.open_object()?;
                        continue;
                    }
                    (true, b"data") => return Ok(true),
                    (true, b"stream") => self.stream = Text::read(scanner)?,
                    (true, b"namespace") => self.namespace = Text::read(scanner)?,
                    (true, b"meta") => self.meta = Some(scanner.value()?),
                    (true, b"emitted_at") => self.emitted_at = Some(scanner.value()?),
                    _ => drop(scanner.value()?),
                }
            } else {
                in_record = false;
            }
            more = scanner.more(b'}')?;
        }
        scanner.peek().map_or(Ok(false), |_| Err(Invalid::Expected("the end of the line")))
    }
}

/// The text of an object's member, if `object` is one and has it.
pub fn member<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut scanner = Scanner::new(object);
    let mut more = scanner.open_object().ok()?;
    while more {
        let (key, escaped) = scanner.key().ok()?;
        let value = scanner.value().ok()?;
        if Text(key, escaped).bytes() == name.as_bytes() {
            return Some(value);
        }
        more = scanner.more(b'}').ok()?;
    }
    None
}

/// The body of a STATE message, with only what tells which streams it covers. The rest is the source's own, and can be
/// anything that a record's value can.
pub fn state_outline(message: &[u8]) -> Option<Value> {
    let state = member(message, "state").filter(|state| state.starts_with(b"{"))?;
    let read = |text: Option<&[u8]>| text.and_then(|text| serde_json::from_slice::<Value>(text).ok());
    let stream = member(state, "stream").filter(|stream| stream.starts_with(b"{"));
    let stream = stream.map(|stream| json!({"stream_descriptor": read(member(stream, "stream_descriptor"))}));
    Some(json!({"type": read(member(state, "type")), "stream": stream}))
}

/// The items of `meta.changes`, without their brackets.
pub fn listed_changes(meta: &[u8]) -> Option<&[u8]> {
    Some(member(meta, "changes")?.strip_prefix(b"[")?.strip_suffix(b"]")?.trim_ascii())
        .filter(|items| !items.is_empty())
}

/// How many values the source says it has nulled or cut.
pub fn count_changes(meta: &[u8]) -> u64 {
    let mut scanner = Scanner::new(member(meta, "changes").unwrap_or_default());
    let mut count = 0;
    let mut more = scanner.eat(b'[') && !scanner.eat(b']');
    while more && scanner.value().is_ok() {
        count += 1;
        more = scanner.more(b']') == Ok(true);
    }
    count
}

/// Whether a line that is not valid JSON has `"type": "RECORD"` somewhere.
pub fn mentions_record(line: &[u8]) -> bool {
    memchr::memmem::find_iter(line, b"\"RECORD\"").any(|at| {
        line[..at].trim_ascii_end().strip_suffix(b":").is_some_and(|key| key.trim_ascii_end().ends_with(b"\"type\""))
    })
}
