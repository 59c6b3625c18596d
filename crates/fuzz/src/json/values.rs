//! Whether a cell means what a JSON value says. None of the decoder's code takes part.

use std::fmt::LowerExp;
use std::str::FromStr;

use jiff::civil::{Date, date};

use chferry_core::{Field, Scalar, ShapeRules};

use super::members::{compact, elements};

pub fn holds(field: &Field, rules: ShapeRules, cell: &[Option<&[u8]>], json: &str) -> bool {
    let scalar = field.data_type.scalar;
    let rounds = rules.palette.is_some()
        && !field.chosen
        && matches!(scalar, Scalar::Decimal { .. } | Scalar::DateTime64 { .. });
    let is_value = |value: &Option<&[u8]>, json: &str| match value {
        None => json == "null",
        Some(value) => json != "null" && (rounds || means(scalar, value, json) == Some(true)),
    };
    match cell {
        [] => json == "null" || (field.data_type.array && compact(json) == "[]"),
        _ if field.data_type.array => elements(json).is_some_and(|elements| {
            elements.len() == cell.len() && cell.iter().zip(elements).all(|(value, json)| is_value(value, json))
        }),
        _ => is_value(&cell[0], json),
    }
}

fn means(scalar: Scalar, value: &[u8], json: &str) -> Option<bool> {
    let text = if json.starts_with('"') { serde_json::from_str(json).ok()? } else { compact(json) };
    let number = |signed, scale: u8| {
        let text = match text.to_lowercase().as_str() {
            "true" => "1",
            "false" => "0",
            _ => &text,
        };
        Some(Exact::parse(text)? == Exact::parse(&format!("{}e-{scale}", integer(value, signed)))?)
    };
    let time = |signed, nanos_in_tick: i128| {
        let nanos = integer(value, signed).parse::<i128>().ok()? * nanos_in_tick;
        match Exact::parse(&text) {
            Some(seconds) => Some(seconds == Exact::parse(&format!("{nanos}e-9"))?),
            None => Some(instant(&text)? == nanos),
        }
    };
    match scalar {
        Scalar::Unknown => None,
        Scalar::String | Scalar::Json => Some(value == text.as_bytes()),
        Scalar::Bool => number(false, 0),
        Scalar::Int { signed, .. } => number(signed, 0),
        Scalar::Decimal { scale, .. } => number(true, scale),
        Scalar::Float32 => is_float(f32::from_le_bytes(value.try_into().ok()?), &text),
        Scalar::Float64 => is_float(f64::from_le_bytes(value.try_into().ok()?), &text),
        Scalar::Date | Scalar::Date32 => time(scalar == Scalar::Date32, 86_400_000_000_000),
        Scalar::DateTime => time(false, 1_000_000_000),
        Scalar::DateTime64 { scale } => time(true, 10i128.pow(9 - u32::from(scale))),
        Scalar::Uuid => {
            let digits = format!("{:032x}", u128::from_le_bytes(value.try_into().ok()?).rotate_left(64));
            Some(digits == text.replace('-', "").to_lowercase())
        }
    }
}

/// A number in one spelling: its digits without zeros at either end, and the power of ten of the last.
#[derive(Default, PartialEq)]
struct Exact {
    is_negative: bool,
    digits: String,
    power: i64,
}

impl Exact {
    fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let magnitude = number.strip_prefix('-').unwrap_or(number);
        let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
        let all = Some(format!("{whole}{fraction}")).filter(|all| all.bytes().all(|byte| byte.is_ascii_digit()))?;
        let digits = all.trim_matches('0').to_owned();
        if digits.is_empty() {
            return (!all.is_empty()).then(Self::default);
        }
        let zeros = all.len() - all.trim_end_matches('0').len();
        let power = i64::from(exponent.parse::<i32>().ok()?) + zeros as i64 - fraction.len() as i64;
        Some(Self { is_negative: number.starts_with('-'), digits, power })
    }
}

/// A little-endian integer of any width, in decimal.
fn integer(value: &[u8], signed: bool) -> String {
    let is_negative = signed && value[value.len() - 1] >= 0x80;
    let (mut digits, bytes) = (Vec::new(), value.iter().map(|byte| if is_negative { !byte } else { *byte }).rev());
    let mut multiply_and_add = |factor: u32, mut carry: u32| {
        for digit in &mut digits {
            carry += *digit * factor;
            (*digit, carry) = (carry % 10, carry / 10);
        }
        while carry > 0 {
            digits.push(carry % 10);
            carry /= 10;
        }
    };
    bytes.for_each(|byte| multiply_and_add(256, byte.into()));
    multiply_and_add(1, is_negative.into());
    let digits = String::from_iter(digits.iter().rev().filter_map(|digit| char::from_digit(*digit, 10)));
    format!("{}0{digits}", if is_negative { "-" } else { "" })
}

/// It must be the nearest float, and give the number back when it is printed.
fn is_float<F: FromStr + LowerExp>(value: F, text: &str) -> Option<bool> {
    let (shortest, nearest) = (format!("{value:e}"), text.parse::<F>().ok()?);
    let is_printed = |exact: Exact| {
        let as_long = format!("{value:.0$e}", exact.digits.len().saturating_sub(1));
        [&shortest, &as_long].iter().any(|printed| Exact::parse(printed).as_ref() == Some(&exact))
    };
    Some(shortest == format!("{nearest:e}") && Exact::parse(text).is_none_or(is_printed))
}

/// Nanoseconds since 1970.
fn instant(text: &str) -> Option<i128> {
    let day = Date::new(text.get(..4)?.parse().ok()?, text.get(5..7)?.parse().ok()?, text.get(8..10)?.parse().ok()?);
    let rest = text.get(11..).unwrap_or_default();
    let (clock, zone) = rest.split_at(rest.find(['+', '-', ' ', 'Z', 'z']).unwrap_or(rest.len()));
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let seconds_of = |text: &str| {
        let digits: i128 = format!("{:0<6}", text.replace(|it: char| !it.is_ascii_digit(), "")).parse().ok()?;
        Some(digits / 10_000 * 3600 + digits / 100 % 100 * 60 + digits % 100)
    };
    let seconds = seconds_of(clock)? + seconds_of(zone)? * if zone.contains('-') { 1 } else { -1 };
    let nanos = Some(format!("{:0<9}", fraction.trim_end_matches('0'))).filter(|nanos| nanos.len() == 9)?;
    Some(day.ok()?.duration_since(date(1970, 1, 1)).as_nanos() + seconds * 1_000_000_000 + nanos.parse::<i128>().ok()?)
}
