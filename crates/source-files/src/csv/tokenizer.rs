//! Finds where cells and records end.
//!
//! Well-formed text goes through bit masks, 64 bytes at a time. A record with anything odd in it, such as a stray
//! quote, is gone through again byte by byte.

use crate::Escapes;
use crate::chunk::without_returns;
use crate::masks::{BLOCK, Block, Quoted};

/// Bounds the index, whose entries are four times as large as an empty cell.
const MOST_CELLS: usize = 2 << 20;
const UNCLOSED: u32 = 1 << 31;

#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    pub delimiter: u8,
    pub newline: u8,
    pub escapes: Escapes,
}

#[derive(Debug, Default, PartialEq)]
pub struct Index {
    /// The offset of the delimiter or line end after each cell.
    ends: Vec<u32>,
    /// For each record, the count of cells up to its end, and [`UNCLOSED`].
    records: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub start: usize,
    pub ends: &'a [u32],
    /// The whole record, without its line end.
    pub text: &'a [u8],
    pub has_unclosed_quote: bool,
}

impl<'a> Row<'a> {
    /// Each cell as it is written, and its offset.
    #[inline(always)]
    pub fn cells(self) -> impl Iterator<Item = (usize, &'a [u8])> {
        let mut from = 0;
        self.ends.iter().map(move |end| {
            let end = (*end as usize - self.start).min(self.text.len());
            let start = std::mem::replace(&mut from, end + 1);
            (self.start + start, &self.text[start..end])
        })
    }

    /// The offset after its line end.
    pub fn end(self) -> usize {
        self.ends.last().map_or(self.start, |end| *end as usize + 1)
    }
}

impl Index {
    /// Indexes the records of `text` that have their line end, and gives their length. `is_last` says that no more
    /// text can close an open quote.
    pub fn tokenize(&mut self, text: &[u8], syntax: Syntax, is_last: bool) -> usize {
        self.ends.clear();
        self.records.clear();
        loop {
            let is_odd = self.add_plain_records(text, syntax);
            self.ends.truncate(self.cells_before(self.records.len()));
            if !(is_odd || is_last) || !self.add_record(text, syntax, is_last) {
                self.ends.truncate(self.cells_before(self.records.len()));
                return self.length();
            }
        }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    #[inline(always)]
    pub fn row<'a>(&'a self, number: usize, text: &'a [u8]) -> Row<'a> {
        let (first, last) = (self.cells_before(number), self.cells_before(number + 1));
        let start = first.checked_sub(1).map_or(0, |before| self.ends[before] as usize + 1);
        let text = without_returns(&text[start..self.ends[last - 1] as usize]);
        Row { start, ends: &self.ends[first..last], text, has_unclosed_quote: self.records[number] & UNCLOSED != 0 }
    }

    pub fn rows<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Row<'a>> + Clone {
        (0..self.len()).map(|number| self.row(number, text))
    }

    #[inline(always)]
    fn cells_before(&self, record: usize) -> usize {
        record.checked_sub(1).map_or(0, |before| (self.records[before] & !UNCLOSED) as usize)
    }

    fn length(&self) -> usize {
        self.ends.last().map_or(0, |end| *end as usize + 1)
    }

    /// Goes on to the end of the text, or to something odd (true). The last record's cells may be left incomplete.
    fn add_plain_records(&mut self, text: &[u8], syntax: Syntax) -> bool {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt") {
            /// The same code, with single instructions for counting and finding bits.
            #[target_feature(enable = "avx2,bmi1,popcnt")]
            fn add_blocks(index: &mut Index, text: &[u8], syntax: Syntax) -> bool {
                index.add_blocks(text, syntax)
            }
            // SAFETY: the processor has just been found to have these features.
            return unsafe { add_blocks(self, text, syntax) };
        }
        self.add_blocks(text, syntax)
    }

    #[inline(always)]
    fn add_blocks(&mut self, text: &[u8], syntax: Syntax) -> bool {
        let mut quoted = Quoted::default();
        // What the last byte of the block before was.
        let (mut after_edge, mut after_close, mut after_backslash) = (1, 0, 0);
        for at in (self.length()..text.len()).step_by(BLOCK) {
            let block = Block::load(&text[at..]);
            let newlines = block.mask(syntax.newline);
            let mut ends = block.mask(syntax.delimiter) | newlines;
            let mut odd = 0;
            match syntax.escapes {
                Escapes::Quotes => {
                    let quotes = block.mask(b'"');
                    let spans = quoted.spans(quotes);
                    let closes = quotes & !spans;
                    ends &= !spans;
                    let edges = ends | closes;
                    let mut unfinished = (closes << 1 | after_close) & !(ends | quotes);
                    if unfinished != 0 {
                        unfinished &= !(block.mask(b'\r') & newlines >> 1);
                    }
                    odd = quotes & spans & !(edges << 1 | after_edge) | unfinished;
                    (after_edge, after_close) = (edges >> 63, closes >> 63);
                }
                Escapes::Backslash => {
                    let backslashes = block.mask(b'\\');
                    odd = ends & (backslashes << 1 | after_backslash);
                    after_backslash = backslashes >> 63;
                }
                Escapes::None => {}
            }
            ends &= odd.wrapping_sub(1) & !odd;
            let mut record_ends = ends & newlines;
            while record_ends != 0 {
                let up_to_it = record_ends ^ (record_ends - 1);
                self.records.push(self.ends.len() as u32 + (ends & up_to_it).count_ones());
                record_ends &= !up_to_it;
            }
            self.add_ends(at as u32, ends);
            if odd != 0 || self.ends.len() > MOST_CELLS {
                return odd != 0;
            }
        }
        false
    }

    /// Adds eight at a time and drops the surplus: a loop over the bits would be mispredicted in most blocks.
    #[inline(always)]
    fn add_ends(&mut self, at: u32, mut ends: u64) {
        let count = self.ends.len() + ends.count_ones() as usize;
        loop {
            let next = |_| {
                let place = ends.trailing_zeros();
                ends &= ends.wrapping_sub(1);
                at + place
            };
            self.ends.extend_from_slice(&std::array::from_fn::<_, 8, _>(next));
            if ends == 0 {
                return self.ends.truncate(count);
            }
        }
    }

    /// False if the text ends first.
    fn add_record(&mut self, text: &[u8], syntax: Syntax, is_last: bool) -> bool {
        let (mut at, mut flags) = (self.length(), 0);
        while self.ends.len() <= MOST_CELLS {
            if syntax.escapes == Escapes::Quotes {
                match pass_quotes(text, at, syntax, is_last) {
                    Quotes::Passed(end) => at = end,
                    // Writers of tabs seldom quote, so there the quote is more likely text than damage.
                    Quotes::Unclosed if syntax.delimiter == b'\t' => {}
                    Quotes::Unclosed => flags = UNCLOSED,
                    Quotes::Undecided => return false,
                }
            }
            let Some(end) = cell_end(text, at, syntax, is_last) else { return false };
            self.ends.push(end as u32);
            if text[end] == syntax.newline {
                self.records.push(self.ends.len() as u32 | flags);
                return true;
            }
            at = end + 1;
        }
        false
    }
}

enum Quotes {
    /// Where the quoted part of the cell ends, which is its start if it has none.
    Passed(usize),
    Unclosed,
    Undecided,
}

fn pass_quotes(text: &[u8], start: usize, syntax: Syntax, is_last: bool) -> Quotes {
    let after_spaces = |from: usize| {
        let is_space = |byte: &&u8| matches!(byte, b' ' | b'\r') && ![syntax.delimiter, syntax.newline].contains(byte);
        from + text[from..].iter().take_while(is_space).count()
    };
    let open = after_spaces(start);
    if text.get(open) != Some(&b'"') {
        return Quotes::Passed(start);
    }
    let mut at = open + 1;
    loop {
        let Some(length) = memchr::memchr(b'"', &text[at..]) else {
            return if is_last { Quotes::Unclosed } else { Quotes::Undecided };
        };
        at += length + 1;
        if text.get(at) != Some(&b'"') {
            break;
        }
        at += 1;
    }
    match text.get(after_spaces(at)) {
        None => Quotes::Undecided,
        Some(next) if [syntax.delimiter, syntax.newline].contains(next) => Quotes::Passed(at),
        // A quote in the middle of a later line belongs to that line, and must not swallow those before it.
        Some(_) if text[open..at].contains(&syntax.newline) => Quotes::Unclosed,
        Some(_) => Quotes::Passed(at),
    }
}

fn cell_end(text: &[u8], mut at: usize, syntax: Syntax, is_last: bool) -> Option<usize> {
    loop {
        match *text.get(at)? {
            byte if byte == syntax.delimiter || byte == syntax.newline => return Some(at),
            b'\\' if syntax.escapes == Escapes::Backslash && !(is_last && at + 2 == text.len()) => at += 2,
            _ => at += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_agree_with_bytes_wherever_the_text_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", "some text", ",", ",", "\n", "\r\n", "\"", "\"\"", ",\"x,\ny\",", " ", "\\", "\r"];
        for round in 0..3000 {
            let text: String = (0..random.usize(..90)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let text = text.as_bytes();
            let escapes = [Escapes::Quotes, Escapes::Quotes, Escapes::Backslash, Escapes::None][round % 4];
            let syntax = Syntax { delimiter: b',', newline: b'\n', escapes };

            let mut by_bytes = Index::default();
            while by_bytes.add_record(text, syntax, false) {}
            by_bytes.ends.truncate(by_bytes.cells_before(by_bytes.len()));
            let mut by_masks = Index::default();
            by_masks.tokenize(text, syntax, false);
            assert_eq!(by_masks, by_bytes, "{:?}", str::from_utf8(text));

            by_masks.tokenize(&text[..random.usize(..=text.len())], syntax, false);
            assert!(by_bytes.ends.starts_with(&by_masks.ends) && by_bytes.records.starts_with(&by_masks.records));
        }
    }
}
