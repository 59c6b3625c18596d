//! A date field's formats: epochs, the cluster's named ones, and patterns.

use std::io::Write;

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

use chferry_core::json::unescape;
use chferry_core::value::Number;
use chferry_core::{Converter, Converts};

use super::pattern::Pattern;
use super::{for_each_value, unquoted};

const DEFAULT: &str = "strict_date_optional_time||epoch_millis";

pub(crate) struct DateFormats(Vec<Format>);

enum Format {
    /// With the digits that its unit has below it, down to nanoseconds.
    Epoch(u8),
    Pattern(Pattern),
}

impl DateFormats {
    /// `None` if a value may be no date, as with a time of day, or if a format is unknown.
    pub fn parse(formats: Option<&str>) -> Option<Self> {
        // A leading 8 once chose Java's patterns over Joda's.
        let formats = formats.map_or(DEFAULT, |formats| formats.strip_prefix('8').unwrap_or(formats));
        let parse = |format: &str| match format {
            "epoch_second" => Some(Format::Epoch(9)),
            "epoch_millis" => Some(Format::Epoch(6)),
            "epoch_micros" => Some(Format::Epoch(3)),
            _ => Pattern::compile(&named_pattern(format).unwrap_or_else(|| format.to_owned())).map(Format::Pattern),
        };
        formats.split("||").map(|format| parse(format.trim())).collect::<Option<_>>().map(Self)
    }

    pub fn has_time(&self) -> bool {
        self.0.iter().any(|format| !matches!(format, Format::Pattern(pattern) if !pattern.has_time()))
    }

    pub fn converter(self) -> Converter {
        let misleads =
            self.0.iter().any(|format| matches!(format, Format::Pattern(pattern) if pattern.resembles_iso()));
        let has_time = self.has_time();
        for_each_value(if misleads { Converts::UnlessText } else { Converts::Misfits }, move |value, out| {
            let mut unescaped = Vec::new();
            let text = match unquoted(value) {
                Some(text) if text.contains(&b'\\') && unescape(text, &mut unescaped) => &unescaped,
                text => text.unwrap_or(value),
            };
            match self.0.iter().find_map(|format| format.read(text)) {
                Some(moment) if has_time => write!(out, "\"{moment}\"").is_ok(),
                Some(moment) => write!(out, "\"{}\"", moment.date()).is_ok(),
                None => false,
            }
        })
    }
}

impl Format {
    /// In UTC.
    fn read(&self, text: &[u8]) -> Option<DateTime> {
        match self {
            Self::Pattern(pattern) => pattern.read(text),
            Self::Epoch(digits) => {
                after_epoch(i128::from_le_bytes(*Number::parse(text)?.to_decimal(27, *digits)?.first_chunk()?))
            }
        }
    }
}

pub(crate) fn after_epoch(nanos: i128) -> Option<DateTime> {
    let span = SignedDuration::new(i64::try_from(nanos / 1_000_000_000).ok()?, (nanos % 1_000_000_000) as i32);
    date(1970, 1, 1).at(0, 0, 0, 0).checked_add(span).ok()
}

/// The cluster has checked the values, so these take a little more than the formats that they stand for.
fn named_pattern(name: &str) -> Option<String> {
    const TIME: &str = "['T'[H[:m[:s[.S][,S]]]]][X]";
    let name = name.to_ascii_lowercase().replace('_', "");
    let (year, name) = name.strip_prefix("strict").map_or(("y", &*name), |name| ("yyyy", name));
    let dates = [
        ("dateoptionaltime", format!("{year}[-M[-d]]")),
        ("iso8601", "yyyy[-M[-d]]".into()),
        ("rfc3339", "yyyy[-M[-d]]".into()),
        ("date", format!("{year}-M-d")),
        ("yearmonthday", format!("{year}-M-d")),
        ("yearmonth", format!("{year}-M")),
        ("year", year.into()),
        ("ordinaldate", format!("{year}-D")),
        ("week", "YYYY[-'W'w[-e]]".into()),
        ("basicdate", "yyyyMMdd".into()),
        ("basicordinaldate", "yyyyDDD".into()),
        ("basicweekdate", "YYYY'W'wwe".into()),
    ];
    let (_, date) = dates.into_iter().find(|(prefix, _)| name.starts_with(prefix))?;
    let has_time = ["time", "hour", "iso", "rfc"].iter().any(|word| name.contains(word));
    Some(match has_time {
        true if name.starts_with("basic") => date + "'T'HHmmss[.S][X]",
        true => date + TIME,
        false => date,
    })
}

#[cfg(test)]
mod tests {
    use super::super::converted;
    use super::*;

    #[test]
    fn the_first_format_that_fits_decides() {
        let cases = [
            (DEFAULT, "1700000000123", "2023-11-14T22:13:20.123"),
            (DEFAULT, r#""-1.5""#, "1969-12-31T23:59:59.9985"),
            (DEFAULT, "2024", "2024-01-01T00:00:00"),
            (DEFAULT, r#""2024-05-06T07:08:09,5Europe/Berlin""#, "2024-05-06T05:08:09.5"),
            ("epoch_second||epoch_millis", "2024", "1970-01-01T00:33:44"),
            ("dateOptionalTime", r#""2024-5-6T7""#, "2024-05-06T07:00:00"),
            ("dd/MM/yy||MM/dd/yy", r#""05\/13\/24""#, "2024-05-13"),
            ("yyyy-MM-dd hh:mm a", r#""9999-12-31 12:30 AM""#, "9999-12-31T00:30:00"),
            ("yyyyMMddHHmmssSSS", "20240506070809123", "2024-05-06T07:08:09.123"),
        ];
        for (formats, value, moment) in cases {
            let converter = DateFormats::parse(Some(formats)).unwrap().converter();
            assert_eq!(converted(&converter, value), format!("\"{moment}\""), "{formats}");
        }
    }

    #[test]
    fn a_format_without_a_date_or_with_unknown_letters_is_none() {
        for formats in ["hour_minute", "strict_time", "HH:mm", "date||t_time", "yyyy QQQ", "yyyy['open"] {
            assert!(DateFormats::parse(Some(formats)).is_none(), "{formats}");
        }
    }
}
