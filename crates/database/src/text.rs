//! Values as text, without the formatting machinery's cost.

/// A date and a time of day, which need not exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Civil {
    pub year: u16,
    pub month: u8,
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    pub micros: u32,
}

impl Civil {
    /// In UTC. `None` outside the years 1 to 9999.
    #[inline]
    pub fn at(seconds: i64, micros: u32) -> Option<Self> {
        // Counted from 1 March of the year 0, so that the leap day is a year's last.
        let since = u64::try_from(seconds.checked_add(719_468 * 86_400)?).ok()?;
        let (quarter_days, time) = (since / 86_400 * 4 + 3, since % 86_400);
        let in_century = (quarter_days % 146_097) | 3;
        let (year, in_year) = (quarter_days / 146_097 * 100 + in_century / 1461, in_century % 1461 / 4 * 5 + 2);
        let (month, day) = (in_year / 153, in_year % 153 / 5 + 1);
        let (year, month) = if month < 10 { (year, month + 3) } else { (year + 1, month - 9) };
        let [month, day, hour, minute, second] = [month, day, time / 3600, time / 60 % 60, time % 60].map(|n| n as u8);
        (1..=9999).contains(&year).then_some(Self { year: year as u16, month, day, hour, minute, second, micros })
    }

    /// `YYYY-MM-DD hh:mm:ss.ffffff`
    #[inline]
    pub fn text(self) -> [u8; 26] {
        let mut text = *b"0000-00-00 00:00:00.000000";
        let (year, micros) = (u32::from(self.year), self.micros);
        let [month, day, hour, minute, second] =
            [self.month, self.day, self.hour, self.minute, self.second].map(u32::from);
        let date = [(0, year / 100), (2, year), (5, month), (8, day)];
        let time = [(11, hour), (14, minute), (17, second), (20, micros / 10_000), (22, micros / 100), (24, micros)];
        let mut put = |(at, pair): (usize, u32)| {
            (text[at], text[at + 1]) = (b'0' + (pair / 10 % 10) as u8, b'0' + (pair % 10) as u8);
        };
        date.into_iter().for_each(&mut put);
        time.into_iter().for_each(put);
        text
    }
}

pub fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

pub fn hex(bytes: &[u8]) -> String {
    let mut text = Vec::new();
    write_hex(bytes, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

pub fn unhex(text: &str) -> Option<Vec<u8>> {
    text.as_bytes().chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect()
}

pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use chferry_core::value::Moment;

    use super::*;

    #[test]
    fn any_instant_reads_back_from_its_text() {
        let (first, last, mut random) = (-62_135_596_800, 253_402_300_799, fastrand::Rng::with_seed(1));
        for seconds in [first, last, 951_782_400].into_iter().chain((0..20_000).map(|_| random.i64(first..=last))) {
            let read = Moment::parse(&Civil::at(seconds, 120_034).unwrap().text());
            assert_eq!(read, Some(Moment { seconds, nanos: 120_034_000, has_time: true }));
        }
        assert_eq!([first - 1, last + 1, i64::MIN, i64::MAX].map(|seconds| Civil::at(seconds, 0)), [None; 4]);
    }
}
