//! Dates as people write them.

use chferry_core::value::Moment;

use crate::DateOrder;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const LONGEST: usize = 64;
/// Two-digit years below this are in the 2000s, as in POSIX.
const PIVOT_YEAR: u32 = 69;

/// Writes the date as ISO 8601 spells it. False if it is none in this order. Two-digit years make many a code look
/// like a date, so they count only if the user has said that there are such dates.
pub fn write_plain(text: &[u8], order: DateOrder, takes_short_years: bool, out: &mut Vec<u8>) -> bool {
    out.clear();
    (6..=LONGEST).contains(&text.len())
        && Reader(text).write(order, takes_short_years, out).is_some()
        && Moment::parse(out).is_some()
}

#[derive(Clone, Copy)]
enum Part {
    /// Its value and its count of digits.
    Number(u32, usize),
    Month(u32),
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn write(mut self, order: DateOrder, takes_short_years: bool, out: &mut Vec<u8>) -> Option<()> {
        use Part::{Month, Number};
        self.skip_weekday();
        let (first, mark, second, other_mark, third) =
            (self.part()?, self.mark(), self.part()?, self.mark(), self.part()?);
        let is_numeric = mark == other_mark && matches!(mark, b"/" | b"." | b"-" | b". ");
        let year = |part| match part {
            Number(year, 4) => Some(year).filter(|year| *year >= 1000),
            Number(year, 2) if takes_short_years => Some(year + if year < PIVOT_YEAR { 2000 } else { 1900 }),
            _ => None,
        };
        let (year, month, day) = match (first, second, third) {
            // `2024.1.2` is as often a version.
            (Number(_, 4), Number(month, a @ 1..=2), Number(day, b @ 1..=2))
                if is_numeric && (mark != b"." || a + b == 4) =>
            {
                (year(first)?, month, day)
            }
            (Number(a, 1..=2), Number(b, 1..=2), Number(..)) if is_numeric => match order {
                DateOrder::Dmy => (year(third)?, b, a),
                DateOrder::Mdy => (year(third)?, a, b),
            },
            (Number(_, 4), Month(month), Number(day, 1..=2)) => (year(first)?, month, day),
            (Number(day, 1..=2), Month(month), _) | (Month(month), Number(day, 1..=2), _) => (year(third)?, month, day),
            _ => return None,
        };
        push_pairs(out, &[year / 100, year % 100], None);
        push_pairs(out, &[month, day], Some(b'-'));
        if self.0.is_empty() { Some(()) } else { self.write_time(out) }
    }

    /// What follows the time is a zone, and is left for the ISO reader to judge.
    fn write_time(mut self, out: &mut Vec<u8>) -> Option<()> {
        let lead = self.take(|byte| matches!(byte, b' ' | b',' | b'T' | b':'));
        let mut hour = self.number(1..=2).filter(|_| !lead.is_empty())?;
        let minute = self.eat(b":").then(|| self.number(2..=2))??;
        let second = if self.eat(b":") { self.number(2..=2)? } else { 0 };
        let fraction = (self.eat(b".") || self.eat(b",")).then(|| self.take(|byte| byte.is_ascii_digit()));
        let mut after = Reader(self.0);
        _ = after.eat(b" ") || after.eat("\u{202f}".as_bytes());
        if let [half @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M', zone @ ..] = after.0 {
            hour = (1..=12).contains(&hour).then(|| hour % 12 + 12 * u32::from(half.eq_ignore_ascii_case(&b'p')))?;
            self.0 = zone;
        }
        push_pairs(out, &[hour], Some(b'T'));
        push_pairs(out, &[minute, second], Some(b':'));
        if let Some(fraction) = fraction {
            out.push(b'.');
            out.extend_from_slice(fraction);
        }
        out.extend_from_slice(self.0);
        Some(())
    }

    fn skip_weekday(&mut self) {
        let mut after = Reader(self.0);
        if after.name_among(&WEEKDAYS).is_some() {
            after.mark();
            *self = after;
        }
    }

    fn part(&mut self) -> Option<Part> {
        if !self.0.first()?.is_ascii_digit() {
            return self.name_among(&MONTHS).map(|index| Part::Month(index as u32 + 1));
        }
        let before = self.0.len();
        let part = Part::Number(self.number(1..=4)?, before - self.0.len());
        _ = [b"st", b"nd", b"rd", b"th"].iter().any(|ordinal| self.eat(*ordinal));
        Some(part)
    }

    /// An English name, or three or more of its first letters.
    fn name_among(&mut self, names: &[&str]) -> Option<usize> {
        let word = Some(self.take(|byte| byte.is_ascii_alphabetic())).filter(|word| word.len() >= 3)?;
        names
            .iter()
            .position(|name| name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word)))
    }

    fn number(&mut self, lengths: std::ops::RangeInclusive<usize>) -> Option<u32> {
        let digits = Some(self.take(|byte| byte.is_ascii_digit())).filter(|digits| lengths.contains(&digits.len()))?;
        Some(digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
    }

    fn mark(&mut self) -> &'a [u8] {
        self.take(|byte| matches!(byte, b'/' | b'.' | b'-' | b' ' | b','))
    }

    fn eat(&mut self, start: &[u8]) -> bool {
        self.0.strip_prefix(start).inspect(|rest| self.0 = rest).is_some()
    }

    fn take(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take_while(|byte| wanted(**byte)).count());
        taken
    }
}

fn push_pairs(out: &mut Vec<u8>, values: &[u32], before_each: Option<u8>) {
    for value in values {
        out.extend(before_each.into_iter().chain([b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]));
    }
}
