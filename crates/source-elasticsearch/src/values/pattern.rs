//! Java's date patterns, such as `dd/MMM/yyyy:HH:mm:ss Z`.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, ISOWeekDate, Time, Weekday};
use jiff::tz::TimeZone;

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

pub(super) struct Pattern(Vec<Item>);

enum Item {
    Literal(u8),
    /// With the least and the most digits.
    Number(Unit, usize, usize),
    /// An English word, known by its start. The first has the value 1.
    Name(Unit, &'static [&'static str]),
    Zone,
    /// So many items, from the next on, are there together or not at all.
    Optional(usize),
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Unit {
    Year,
    YearOfCentury,
    Month,
    Day,
    DayOfYear,
    Week,
    Weekday,
    Hour,
    Minute,
    Second,
    Fraction,
    HalfOfDay,
}

#[derive(Clone, Copy, Default)]
struct Parts<'a> {
    numbers: [Option<i32>; Unit::HalfOfDay as usize + 1],
    zone: &'a [u8],
}

impl Pattern {
    /// `None` if it has no year, or has a letter that is not known here.
    pub fn compile(pattern: &str) -> Option<Self> {
        let (mut items, mut open, mut rest) = (Vec::new(), Vec::new(), pattern.as_bytes());
        while let Some(byte) = rest.split_off_first() {
            match *byte {
                b'[' => {
                    open.push(items.len());
                    items.push(Item::Optional(0));
                }
                b']' => {
                    let start = open.pop()?;
                    items[start] = Item::Optional(items.len() - start - 1);
                }
                b'\'' => {
                    let text = take_while(&mut rest, usize::MAX, |byte| *byte != b'\'');
                    items.extend(if text.is_empty() { b"'" } else { text }.iter().copied().map(Item::Literal));
                    rest.split_off_first()?;
                }
                letter if letter.is_ascii_alphabetic() => {
                    items.push(item_of(letter, 1 + take_while(&mut rest, usize::MAX, |next| *next == letter).len())?);
                }
                other => items.push(Item::Literal(other)),
            }
        }
        let pattern = Self(items);
        (open.is_empty() && pattern.units().any(|unit| unit <= Unit::YearOfCentury)).then_some(pattern)
    }

    pub fn has_time(&self) -> bool {
        self.units().any(|unit| unit >= Unit::Hour) || self.0.iter().any(|item| matches!(item, Item::Zone))
    }

    /// Whether a text could be taken for ISO 8601 and mean something else, as with `yyyy-dd-MM`.
    pub fn resembles_iso(&self) -> bool {
        self.units().next() == Some(Unit::Year) && !self.units().is_sorted()
    }

    /// In UTC.
    pub fn read(&self, mut text: &[u8]) -> Option<DateTime> {
        let mut parts = Parts::default();
        read_items(&self.0, &mut text, &mut parts).filter(|()| text.is_empty())?;
        let local = parts.date()?.to_datetime(parts.time()?);
        local.checked_sub(SignedDuration::from_secs(offset_of(parts.zone, local)?.into())).ok()
    }

    fn units(&self) -> impl Iterator<Item = Unit> {
        self.0.iter().filter_map(|item| match item {
            Item::Number(unit, ..) | Item::Name(unit, _) => Some(*unit),
            _ => None,
        })
    }
}

fn item_of(letter: u8, count: usize) -> Option<Item> {
    let number = |unit, most: usize| Item::Number(unit, count.min(most), most);
    Some(match letter {
        b'y' | b'u' | b'Y' if count == 2 => number(Unit::YearOfCentury, 2),
        b'y' | b'u' | b'Y' => number(Unit::Year, 4),
        b'M' | b'L' if count > 2 => Item::Name(Unit::Month, &MONTHS),
        b'M' | b'L' => number(Unit::Month, 2),
        b'd' => number(Unit::Day, 2),
        b'D' => number(Unit::DayOfYear, 3),
        b'w' => number(Unit::Week, 2),
        b'e' if count <= 2 => number(Unit::Weekday, 2),
        b'e' | b'E' => Item::Name(Unit::Weekday, &WEEKDAYS),
        b'H' | b'k' | b'h' | b'K' => number(Unit::Hour, 2),
        b'a' => Item::Name(Unit::HalfOfDay, &["am", "pm"]),
        b'm' => number(Unit::Minute, 2),
        b's' => number(Unit::Second, 2),
        b'S' => Item::Number(Unit::Fraction, 1, 9),
        b'X' | b'x' | b'Z' | b'z' | b'V' | b'O' => Item::Zone,
        _ => return None,
    })
}

fn read_items<'a>(mut items: &[Item], text: &mut &'a [u8], parts: &mut Parts<'a>) -> Option<()> {
    while let Some(item) = items.split_off_first() {
        match *item {
            Item::Literal(byte) => *text = text.strip_prefix(&[byte])?,
            Item::Number(unit, least, most) => {
                let digits = Some(take_while(text, most, u8::is_ascii_digit)).filter(|digits| digits.len() >= least)?;
                let scale = if unit == Unit::Fraction { 10i32.pow((most - digits.len()) as u32) } else { 1 };
                parts.numbers[unit as usize] = Some(value_of(digits) * scale);
            }
            Item::Name(unit, names) => {
                let word = take_while(text, usize::MAX, u8::is_ascii_alphabetic);
                let is_named = |name: &&str| {
                    word.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name.as_bytes()))
                };
                parts.numbers[unit as usize] = Some(names.iter().position(is_named)? as i32 + 1);
            }
            Item::Zone => {
                parts.zone =
                    take_while(text, usize::MAX, |byte| byte.is_ascii_alphanumeric() || b"+-:/_".contains(byte));
                parts.zone.first().filter(|first| first.is_ascii_alphabetic() || b"+-".contains(first))?;
            }
            Item::Optional(length) => {
                let before = (*text, *parts);
                if read_items(items.split_off(..length)?, text, parts).is_none() {
                    (*text, *parts) = before;
                }
            }
        }
    }
    Some(())
}

impl Parts<'_> {
    fn get(&self, unit: Unit) -> Option<i32> {
        self.numbers[unit as usize]
    }

    fn date(&self) -> Option<Date> {
        let year = self.get(Unit::Year).or(self.get(Unit::YearOfCentury).map(|year| 2000 + year))? as i16;
        let or_first = |unit| self.get(unit).unwrap_or(1) as i8;
        match (self.get(Unit::Week), self.get(Unit::DayOfYear)) {
            (Some(week), _) => {
                let weekday = Weekday::from_monday_one_offset(or_first(Unit::Weekday)).ok()?;
                Some(ISOWeekDate::new(year, week as i8, weekday).ok()?.date())
            }
            (_, Some(day)) => Date::new(year, 1, 1).ok()?.with().day_of_year(day as i16).build().ok(),
            _ => Date::new(year, or_first(Unit::Month), or_first(Unit::Day)).ok(),
        }
    }

    fn time(&self) -> Option<Time> {
        let or_zero = |unit| self.get(unit).unwrap_or(0);
        let hour = match (or_zero(Unit::Hour), self.get(Unit::HalfOfDay)) {
            (hour, Some(half)) => hour % 12 + (half - 1) * 12,
            (24, None) => 0,
            (hour, None) => hour,
        };
        Time::new(hour as i8, or_zero(Unit::Minute) as i8, or_zero(Unit::Second) as i8, or_zero(Unit::Fraction)).ok()
    }
}

/// Seconds east of UTC.
fn offset_of(zone: &[u8], local: DateTime) -> Option<i32> {
    let offset = [&b"UTC"[..], b"GMT", b"UT"].iter().find_map(|name| zone.strip_prefix(*name)).unwrap_or(zone);
    match offset {
        b"" | b"Z" => Some(0),
        [sign @ (b'+' | b'-'), rest @ ..] => {
            let (mut rest, mut seconds) = (rest, 0);
            for weight in [3600, 60, 1] {
                seconds += weight * value_of(take_while(&mut rest, 2, u8::is_ascii_digit));
                rest = rest.strip_prefix(b":").unwrap_or(rest);
            }
            rest.is_empty().then_some(if *sign == b'-' { -seconds } else { seconds })
        }
        name => {
            let instant = TimeZone::get(str::from_utf8(name).ok()?).ok()?.to_timestamp(local).ok()?;
            Some((TimeZone::UTC.to_timestamp(local).ok()?.as_second() - instant.as_second()) as i32)
        }
    }
}

fn take_while<'a>(text: &mut &'a [u8], most: usize, accept: impl Fn(&u8) -> bool) -> &'a [u8] {
    let length = text.iter().take(most).take_while(|byte| accept(byte)).count();
    text.split_off(..length).unwrap_or_default()
}

fn value_of(digits: &[u8]) -> i32 {
    digits.iter().fold(0, |value, digit| value * 10 + i32::from(digit - b'0'))
}
