//! A document's elements as slices. The driver's own walk would check all text, and refuse a document for one bad byte.

use mongodb::bson::{Bson, Document};

use chferry_database::text::{hex, unhex};

use crate::fault::{Fault, Outcome};

pub(crate) mod kind {
    pub const DOUBLE: u8 = 1;
    pub const STRING: u8 = 2;
    pub const DOCUMENT: u8 = 3;
    pub const ARRAY: u8 = 4;
    pub const BINARY: u8 = 5;
    pub const UNDEFINED: u8 = 6;
    pub const OBJECT_ID: u8 = 7;
    pub const BOOL: u8 = 8;
    pub const DATE: u8 = 9;
    pub const NULL: u8 = 10;
    pub const REGEX: u8 = 11;
    pub const POINTER: u8 = 12;
    pub const CODE: u8 = 13;
    pub const SYMBOL: u8 = 14;
    pub const CODE_WITH_SCOPE: u8 = 15;
    pub const INT32: u8 = 16;
    pub const TIMESTAMP: u8 = 17;
    pub const INT64: u8 = 18;
    pub const DECIMAL: u8 = 19;
    pub const MAX_KEY: u8 = 127;
    pub const MIN_KEY: u8 = 255;
}

#[derive(Clone, Copy)]
pub(crate) struct Element<'a> {
    pub kind: u8,
    pub name: &'a [u8],
    /// Whole, with any length before it.
    pub value: &'a [u8],
}

/// Gives `None` once, in place of an element that is not BSON.
pub(crate) struct Elements<'a>(&'a [u8]);

impl<'a> Elements<'a> {
    pub fn of(document: &'a [u8]) -> Self {
        Self(document.get(4..).unwrap_or_default())
    }

    pub fn get(document: &'a [u8], name: &str) -> Option<Element<'a>> {
        Self::of(document).flatten().find(|element| element.name == name.as_bytes())
    }

    #[inline(always)]
    fn split(kind: u8, rest: &'a [u8]) -> Option<(Element<'a>, &'a [u8])> {
        let end_of_text = |bytes: &[u8]| bytes.iter().position(|byte| *byte == 0);
        let (name, rest) = rest.split_at(end_of_text(rest)?);
        let rest = &rest[1..];
        let length = match kind {
            kind::UNDEFINED | kind::NULL | kind::MAX_KEY | kind::MIN_KEY => 0,
            kind::BOOL => 1,
            kind::INT32 => 4,
            kind::DOUBLE | kind::DATE | kind::TIMESTAMP | kind::INT64 => 8,
            kind::OBJECT_ID => 12,
            kind::DECIMAL => 16,
            kind::STRING | kind::CODE | kind::SYMBOL => 4 + length_at(rest)?,
            kind::DOCUMENT | kind::ARRAY | kind::CODE_WITH_SCOPE => length_at(rest)?,
            kind::BINARY => 5 + length_at(rest)?,
            kind::POINTER => 16 + length_at(rest)?,
            kind::REGEX => end_of_text(rest).and_then(|first| Some(first + 2 + end_of_text(&rest[first + 1..])?))?,
            _ => return None,
        };
        rest.split_at_checked(length).map(|(value, rest)| (Element { kind, name, value }, rest))
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = Option<Element<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (kind, rest) = self.0.split_first().filter(|(kind, _)| **kind != 0)?;
        let split = Self::split(*kind, rest);
        self.0 = split.map_or(&[], |(_, rest)| rest);
        Some(split.map(|(element, _)| element))
    }
}

impl<'a> Element<'a> {
    /// Of a string, or of a value that begins with one.
    #[inline(always)]
    pub fn text(self) -> &'a [u8] {
        length_at(self.value).and_then(|length| self.value.get(4..3 + length)).unwrap_or_default()
    }

    /// Of an integer, a date or a timestamp, or the bits of a double.
    #[inline(always)]
    pub fn number(self) -> i64 {
        match self.value.first_chunk() {
            Some(bytes) => i64::from_le_bytes(*bytes),
            None => self.value.first_chunk().map_or(0, |bytes| i32::from_le_bytes(*bytes).into()),
        }
    }

    /// The value with its type, for a position.
    pub fn stored(self) -> String {
        hex(&[&[self.kind], self.value].concat())
    }

    /// The value that [`Self::stored`] gave, for a command.
    pub fn restored(stored: &str) -> Outcome<Bson> {
        let bytes = unhex(stored).unwrap_or_default();
        let (kind, value) = bytes.split_first().ok_or_else(Fault::malformed)?;
        Element { kind: *kind, name: b"", value }.bson()
    }

    pub fn bson(self) -> Outcome<Bson> {
        let whole = [&(self.value.len() as u32 + 7).to_le_bytes()[..], &[self.kind, 0], self.value, &[0]].concat();
        Document::from_reader(&whole[..]).ok().and_then(|mut document| document.remove("")).ok_or_else(Fault::malformed)
    }
}

#[inline(always)]
pub(super) fn length_at(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|length| u32::from_le_bytes(*length) as usize)
}
