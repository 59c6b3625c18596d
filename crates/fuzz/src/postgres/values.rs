//! Binary values as Postgres sends them.

use fastrand::Rng;

use super::{Column, counted};
use crate::pick;

/// Whether Postgres could have sent it. Only then does its text have to give the same cell.
pub fn is_sent(column: Column, value: &[u8]) -> bool {
    if column.is_array {
        let is_element = |element: &Option<&[u8]>| element.is_none_or(|it| is_sent(scalar(column), it));
        return elements(value).is_some_and(|elements| elements.iter().all(is_element));
    }
    match (column.send_function, value) {
        ("boolsend", value) => matches!(value, [0 | 1]),
        ("int2send", value) => value.len() == 2,
        ("int4send" | "date_send", value) => value.len() == 4,
        ("int8send" | "timestamp_send" | "timestamptz_send", value) => value.len() == 8,
        // Text has only one NaN.
        ("float4send", value) => {
            value == f32::NAN.to_be_bytes() || value.try_into().is_ok_and(|it| !f32::from_be_bytes(it).is_nan())
        }
        ("float8send", value) => {
            value == f64::NAN.to_be_bytes() || value.try_into().is_ok_and(|it| !f64::from_be_bytes(it).is_nan())
        }
        ("uuid_send", value) => value.len() == 16,
        ("numeric_send", value) => is_numeric(value),
        ("jsonb_send", value) => value.first() == Some(&1) && str::from_utf8(value).is_ok(),
        ("byteasend", _) => true,
        _ => str::from_utf8(value).is_ok(),
    }
}

fn is_numeric(value: &[u8]) -> bool {
    let words = Vec::from_iter(value.as_chunks().0.iter().map(|word| i32::from(i16::from_be_bytes(*word))));
    let [count, weight, sign, scale, ref digits @ ..] = words[..] else { return false };
    let is_whole = value.len() == 8 + 2 * digits.len() && count as usize == digits.len() && scale >= 0;
    is_whole
        && match digits {
            [] => weight == 0 && matches!(sign as u16, 0 | 0xc000 | 0xd000 | 0xf000),
            [0, ..] | [.., 0] => false,
            [.., last] => {
                let zeros = [10, 100, 1000].into_iter().filter(|unit| last % unit == 0).count() as i32;
                matches!(sign, 0 | 0x4000)
                    && digits.iter().all(|digit| (0..10_000).contains(digit))
                    && 4 * (count - weight - 1) - zeros <= scale
            }
        }
}

fn elements(mut value: &[u8]) -> Option<Vec<Option<&[u8]>>> {
    let word = |value: &mut &[u8]| Some(i32::from_be_bytes(value.split_off(..4)?.try_into().ok()?));
    let (dimensions, _flag, _type) =
        (word(&mut value).filter(|it| (0..=6).contains(it))?, word(&mut value), word(&mut value)?);
    let mut count = i32::from(dimensions > 0);
    for _ in 0..dimensions {
        count = count.checked_mul(word(&mut value).filter(|length| *length > 0)?)?;
        word(&mut value)?;
    }
    let element = |_| match word(&mut value)? {
        -1 => Some(None),
        length => value.split_off(..usize::try_from(length).ok()?).map(Some),
    };
    (0..count).map(element).collect::<Option<_>>().filter(|_| value.is_empty())
}

fn scalar(column: Column) -> Column {
    Column { is_array: false, ..column }
}

/// `None` for a null.
pub fn any(column: Column, random: &mut Rng) -> Option<Vec<u8>> {
    if random.u8(..8) == 0 {
        return None;
    }
    if column.is_array {
        let lengths = pick(random, &[&[][..], &[1], &[3], &[3], &[2, 1]]);
        let bounds = Vec::from_iter(lengths.iter().flat_map(|length| [*length, pick(random, &[0, 1, 1, 1, 1])]));
        let head = [lengths.len() as i32, 1, 0].into_iter().chain(bounds).flat_map(i32::to_be_bytes);
        let count = lengths.iter().product::<i32>() * i32::from(!lengths.is_empty());
        return Some(head.chain((0..count).flat_map(|_| counted(any(scalar(column), random).as_deref()))).collect());
    }
    let number = pick(random, &[i64::MAX, i64::MIN, random.clone().i64(..)]) >> pick(random, &[0, 12, 20, 44, 50, 60]);
    Some(match column.send_function {
        "boolsend" => vec![random.u8(..2)],
        "int2send" => (number as i16).to_be_bytes().into(),
        "int4send" | "date_send" => (number as i32).to_be_bytes().into(),
        "int8send" | "timestamp_send" | "timestamptz_send" => number.to_be_bytes().into(),
        "float4send" => (number as f32 / 1e3).to_be_bytes().into(),
        "float8send" => (number as f64 / pick(random, &[1e3, 1e30, 0.0])).to_be_bytes().into(),
        "uuid_send" => random.u128(..).to_be_bytes().into(),
        "numeric_send" => {
            let (count, weight) = (random.i16(1..11), random.i16(-3..9));
            let head = [count, weight, pick(random, &[0, 0x4000]), 4 * (count - weight - 1).max(0)];
            head.into_iter().chain((0..count).map(|_| random.i16(1..10_000))).flat_map(i16::to_be_bytes).collect()
        }
        "jsonb_send" => b"\x01{\"a\": [1]}".into(),
        _ => pick(random, &["", "NULL", "a b", "\"\\", "{é,}", "12", "2024-02-29", "[1]"]).into(),
    })
}
