//! A cursor over JSON text that checks the grammar and builds nothing.

use std::fmt;

use wide::u8x16;

use super::text::code_unit;
use crate::limits::JSON_DEPTH;
use crate::value::Number;

/// It takes the bare `NaN` and `Infinity` that Python writes. It does not check UTF-8, which is cheaper per chunk.
#[derive(Clone)]
pub struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    /// What should have stood at the scanner's position.
    Expected(&'static str),
    TooDeep,
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Expected(what) => write!(f, "not valid JSON: expected {what}"),
            Self::TooDeep => f.write_str("JSON nested too deeply"),
        }
    }
}

type Scanned<T> = Result<T, Invalid>;

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) {
        self.at += bytes;
    }

    /// What was passed since `start`, an earlier position.
    #[inline(always)]
    pub fn since(&self, start: usize) -> &'a [u8] {
        &self.bytes[start..self.at]
    }

    /// Passes white space and gives the next byte without passing it; `None` at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.bytes.get(self.at)?;
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return Some(byte);
            }
            self.at += 1;
        }
    }

    /// Passes `byte` if it comes next.
    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// Passes `{`, and says whether a member follows. If none does, it passes `}` too.
    #[inline(always)]
    pub fn open_object(&mut self) -> Scanned<bool> {
        if self.eat(b'{') { Ok(!self.eat(b'}')) } else { Err(Invalid::Expected("an object")) }
    }

    /// After a value inside an object or array: passes `,` (true) or `close` (false).
    #[inline(always)]
    pub fn more(&mut self, close: u8) -> Scanned<bool> {
        match self.peek() {
            Some(byte) if byte == b',' || byte == close => {
                self.at += 1;
                Ok(byte == b',')
            }
            _ => Err(Invalid::Expected(if close == b'}' { "a comma or }" } else { "a comma or ]" })),
        }
    }

    /// Passes an object, calling `member` with each name, as it is spelled, to pass the value.
    #[inline]
    pub fn members(&mut self, mut member: impl FnMut(&'a [u8], &mut Self) -> Scanned<()>) -> Scanned<()> {
        let mut more = self.open_object()?;
        while more {
            member(self.key()?.0, self)?;
            more = self.more(b'}')?;
        }
        Ok(())
    }

    /// Passes a member's name and its colon. The result is as from [`Self::string`].
    #[inline(always)]
    pub fn key(&mut self) -> Scanned<(&'a [u8], bool)> {
        let key = self.string()?;
        if self.eat(b':') { Ok(key) } else { Err(Invalid::Expected("a colon")) }
    }

    /// Passes a string. Gives what stands between its quotes, and whether that needs [`unescape`](super::unescape).
    #[inline(always)]
    pub fn string(&mut self) -> Scanned<(&'a [u8], bool)> {
        if !self.eat(b'"') {
            return Err(Invalid::Expected("a string"));
        }
        let start = self.at;
        let mut escaped = false;
        loop {
            self.at += plain_length(self.rest());
            match self.rest() {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok((&self.bytes[start..self.at - 1], escaped));
                }
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => self.at += 2,
                rest if code_unit(rest).is_some() => self.at += 6,
                [b'\\', ..] => return Err(Invalid::Expected("a known escape")),
                _ => return Err(Invalid::Expected("the end of the string")),
            }
            escaped = true;
        }
    }

    /// Passes a number, if one stands at the position.
    #[inline(always)]
    pub(crate) fn number(&mut self) -> Option<Number<'a>> {
        Number::parse_prefix(self.rest()).inspect(|number| self.at += number.text().len())
    }

    /// Passes `true`, `false`, `null`, `NaN` or an infinity at the position.
    #[inline(always)]
    pub(crate) fn word(&mut self) -> Scanned<&'static [u8]> {
        let word: &[u8] = match self.rest() {
            [b'n', b'u', b'l', b'l', ..] => b"null",
            [b't', b'r', b'u', b'e', ..] => b"true",
            [b'f', b'a', b'l', b's', b'e', ..] => b"false",
            [b'N', b'a', b'N', ..] => b"NaN",
            rest if rest.starts_with(b"Infinity") => b"Infinity",
            rest if rest.starts_with(b"-Infinity") => b"-Infinity",
            _ => return Err(Invalid::Expected("a value")),
        };
        self.at += word.len();
        Ok(word)
    }

    /// Passes one value of any kind and gives its text.
    pub fn value(&mut self) -> Scanned<&'a [u8]> {
        self.peek();
        let start = self.at;
        self.pass_value(|_, _| {})?;
        Ok(self.since(start))
    }

    /// As [`Self::value`], but without white space between tokens. `scratch` is used only if there was any.
    #[inline]
    pub(crate) fn compact_value<'s>(&mut self, scratch: &'s mut Vec<u8>) -> Scanned<&'s [u8]>
    where
        'a: 's,
    {
        self.peek();
        let (bytes, start) = (self.bytes, self.at);
        let mut kept_from = start;
        scratch.clear();
        self.pass_value(|gap_start, gap_end| {
            scratch.extend_from_slice(&bytes[kept_from..gap_start]);
            kept_from = gap_end;
        })?;
        if kept_from == start {
            return Ok(self.since(start));
        }
        scratch.extend_from_slice(self.since(kept_from));
        Ok(scratch)
    }

    /// Walks a value without recursion, telling `gap` the bounds of each run of white space.
    #[inline(always)]
    fn pass_value(&mut self, mut gap: impl FnMut(usize, usize)) -> Scanned<()> {
        let mut peek = |scanner: &mut Self| {
            let before = scanner.at;
            let byte = scanner.peek();
            if scanner.at != before {
                gap(before, scanner.at);
            }
            byte
        };
        // Bit `n` says whether the container at depth `n` is an object.
        let mut objects = [0u64; JSON_DEPTH / 64];
        let mut depth = 0;
        let mut in_object = false;
        loop {
            if in_object {
                peek(self);
                self.string()?;
                peek(self);
                if !self.eat(b':') {
                    return Err(Invalid::Expected("a colon"));
                }
            }
            match peek(self) {
                Some(b'"') => drop(self.string()?),
                Some(open @ (b'{' | b'[')) => {
                    self.at += 1;
                    let word = objects.get_mut(depth / 64).ok_or(Invalid::TooDeep)?;
                    // In ASCII each closing bracket stands two after its opening one.
                    if peek(self) != Some(open + 2) {
                        in_object = open == b'{';
                        *word = *word & !(1 << (depth % 64)) | u64::from(in_object) << (depth % 64);
                        depth += 1;
                        continue;
                    }
                    self.at += 1;
                }
                _ if self.number().is_some() => {}
                _ => drop(self.word()?),
            }
            loop {
                let Some(level) = depth.checked_sub(1) else { return Ok(()) };
                in_object = objects[level / 64] >> (level % 64) & 1 == 1;
                peek(self);
                if self.more(if in_object { b'}' } else { b']' })? {
                    break;
                }
                depth = level;
            }
        }
    }
}

/// How many bytes come before the first quote, backslash or control character.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    let mut length = 0;
    while let Some(lane) = bytes[length..].first_chunk() {
        let lane = u8x16::from_array(*lane);
        let special = lane.simd_eq(u8x16::splat(b'"'))
            | lane.simd_eq(u8x16::splat(b'\\'))
            | lane.min(u8x16::splat(0x1f)).simd_eq(lane);
        let mask = special.to_bitmask();
        if mask != 0 {
            return length + mask.trailing_zeros() as usize;
        }
        length += 16;
    }
    length + bytes[length..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count()
}
