//! Numbers and times that only Airbyte's destinations read, such as `"007"` and `"2020/1/2"`. The tables of another
//! product take them as it does.

use std::sync::Arc;

use chferry_core::json::{Scanner, write_quoted};
use chferry_core::value::{Moment, Number, TimeRange};
use chferry_core::{Converter, Converts, Rows, Scalar};

use super::envelope::member;
use super::targets::Target;

const DATE_LENGTH: usize = "YYYY-MM-DD".len();

/// Reading them slows the decoder, so it starts only after a value has not fitted.
pub struct Spellings {
    dates: Vec<String>,
}

impl Spellings {
    pub fn teach(rows: &mut Rows, target: &Target) -> Self {
        let mut dates = Vec::new();
        for field in target.shape.fields().iter().filter(|field| !field.chosen && target.typed.contains(&field.name)) {
            let respell: fn(&str) -> Option<String> = match field.data_type.scalar {
                Scalar::Date32 => {
                    dates.push(field.name.clone());
                    |text| Some(time(text)?[..DATE_LENGTH].to_owned())
                }
                scalar if scalar.is_time() => time,
                scalar if scalar.is_number() => number,
                _ => continue,
            };
            let rewrite = move |value: &[u8], out: &mut Vec<u8>| {
                text_of(value).and_then(|text| respell(&text)).map(|text| write_quoted(text.as_bytes(), out)).is_some()
            };
            rows.convert(&field.name, Converter { converts: Converts::Misfits, rewrite: Arc::new(rewrite) });
        }
        Self { dates }
    }

    /// Rescues the current record's dates that have lost a time of day, as a second value of a field is.
    pub fn keep_times_of_day(&self, rows: &mut Rows, data: &[u8]) {
        let is_day = |text: &str| {
            Moment::parse(text.as_bytes()).and_then(|day| day.ticks(Scalar::Date32, TimeRange::default())).is_some()
        };
        for (name, value) in self.dates.iter().filter_map(|name| Some((name, member(data, name)?))) {
            let given = text_of(value).and_then(|text| time(&text));
            if given.is_some_and(|given| !is_day(&given) && is_day(&given[..DATE_LENGTH])) {
                let field = rows.field(name);
                rows.push_json(field, &mut Scanner::new(value)).expect("the value was just scanned");
            }
        }
    }
}

fn text_of(value: &[u8]) -> Option<String> {
    serde_json::from_slice(value).ok()
}

/// As JSON spells it.
fn number(text: &str) -> Option<String> {
    let (sign, rest) = text.strip_prefix('-').map_or(("", text.strip_prefix('+').unwrap_or(text)), |rest| ("-", rest));
    let (digits, exponent) = rest.split_at(rest.find(['e', 'E']).unwrap_or(rest.len()));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let has_digits = !(whole.is_empty() && fraction.is_empty()) && whole.bytes().all(|digit| digit.is_ascii_digit());
    let point = if fraction.is_empty() { "" } else { "." };
    let number = format!("{sign}{:0>1}{point}{fraction}{exponent}", whole.trim_start_matches('0'));
    (has_digits && Number::parse(number.as_bytes()).is_some()).then_some(number)
}

/// As ISO 8601 spells it.
fn time(text: &str) -> Option<String> {
    let (date, rest) = text.split_at(text.find(['T', ' ']).unwrap_or(text.len()));
    let [year, month, day] = Vec::from_iter(date.split(['-', '/', '.']))[..] else { return None };
    Some(format!("{year}-{month:0>2}-{day:0>2}{rest}")).filter(|time| Moment::parse(time.as_bytes()).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbers_and_times_are_respelled() {
        let numbers = ["007", "+5", "-.5", "5.", "00.5e3", "000"].map(|text| number(text).unwrap());
        assert_eq!(numbers, ["7", "5", "-0.5", "5", "0.5e3", "0"]);
        for text in ["", ".", "-", "+-1", "0-1", "e5", "1e", "1.2.3", " 1", "1,000"] {
            assert_eq!(number(text), None, "{text}");
        }
        let times = ["2020/1/2", "2020.01.02 03:04"].map(|text| time(text).unwrap());
        assert_eq!(times, ["2020-01-02", "2020-01-02 03:04"]);
        for text in ["", "1/2/2020", "2020--", "2020-2-30", "2020-1-2Té"] {
            assert_eq!(time(text), None, "{text}");
        }
    }
}
