//! The forms that a cell is sent in, and the value that each stands for.

use std::io::Write;

use chferry_database::text::{Civil, write_hex};

use super::{Charset, Collations, json, packed};
use crate::client::{Reader, ResultColumn};
use crate::fault::{Fault, Outcome};

/// `digits` is how many a second's fraction has.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Format {
    Int {
        bytes: usize,
        is_unsigned: bool,
    },
    Float,
    Double,
    /// As a result has its strings.
    Counted(Content),
    /// As the log has them: after their length, which takes so many bytes.
    Prefixed(usize, Content),
    Fixed(usize, Content),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Content {
    Utf8,
    Encoded(Charset),
    /// The log leaves out the zeros that fill a value up to `width`.
    Bytes {
        width: usize,
    },
    Bits,
    // Only results have these.
    DecimalText,
    Date,
    Datetime {
        digits: u8,
    },
    Time {
        digits: u8,
    },
    // Only the log has these.
    Json,
    Year,
    Enum(Vec<String>),
    Set(Vec<String>),
    PackedDecimal {
        precision: u8,
        scale: u8,
    },
    PackedDate,
    PackedDatetime {
        digits: u8,
    },
    PackedTimestamp {
        digits: u8,
    },
    PackedTime {
        digits: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Int(i128),
    Float(f32),
    Double(f64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// With the length of its text.
    Moment(Civil, usize),
    /// Bytes that are not text in their column's character set.
    Garbled(&'a [u8]),
}

const DATE_LENGTH: usize = 10;

impl Format {
    pub fn of_result(column: &ResultColumn, collations: &Collations) -> Outcome<Self> {
        let int = |bytes| Ok(Self::Int { bytes, is_unsigned: column.is_unsigned });
        let digits = column.decimals.min(6);
        Ok(Self::Counted(match column.kind {
            1 => return int(1),
            2 | 13 => return int(2),
            3 | 9 => return int(4),
            8 => return int(8),
            4 => return Ok(Self::Float),
            5 => return Ok(Self::Double),
            0 | 246 => Content::DecimalText,
            10 | 14 => Content::Date,
            7 | 12 => Content::Datetime { digits },
            11 => Content::Time { digits },
            16 => Content::Bits,
            245 => Content::Utf8,
            _ => collations.content(column.collation, 0)?,
        }))
    }

    /// Takes one cell's bytes.
    #[inline(always)]
    pub fn split<'a>(&self, row: &mut Reader<'a>) -> Outcome<&'a [u8]> {
        match self {
            Self::Int { bytes, .. } | Self::Fixed(bytes, _) => row.bytes(*bytes),
            Self::Float => row.bytes(4),
            Self::Double => row.bytes(8),
            Self::Counted(_) => row.counted(),
            Self::Prefixed(width, _) => row.prefixed(*width),
        }
    }

    /// `scratch` is room for the value's text.
    #[inline(always)]
    pub fn value<'a>(&'a self, cell: &'a [u8], scratch: &'a mut Vec<u8>) -> Outcome<Value<'a>> {
        Ok(match self {
            Self::Int { bytes, is_unsigned } => {
                let (bits, spare) = (little_endian(cell), 64 - 8 * bytes);
                Value::Int(if *is_unsigned { bits.into() } else { ((bits << spare) as i64 >> spare).into() })
            }
            Self::Float => Value::Float(f32::from_bits(little_endian(cell) as u32)),
            Self::Double => Value::Double(f64::from_bits(little_endian(cell))),
            Self::Counted(Content::Utf8) | Self::Prefixed(_, Content::Utf8) => Value::Text(cell),
            Self::Counted(content) | Self::Prefixed(_, content) | Self::Fixed(_, content) => {
                scratch.clear();
                content.value(cell, scratch).ok_or_else(Fault::malformed)?
            }
        })
    }
}

impl Content {
    fn value<'a>(&'a self, cell: &'a [u8], text: &'a mut Vec<u8>) -> Option<Value<'a>> {
        let moment = |civil, digits| Some(Value::Moment(civil, packed::with_fraction(19, digits)));
        match *self {
            Self::Utf8 => return Some(Value::Text(cell)),
            Self::Encoded(charset) => {
                return Some(charset.decode(cell, text).map_or(Value::Garbled(cell), Value::Text));
            }
            Self::Bytes { width } if cell.len() >= width => return Some(Value::Bytes(cell)),
            Self::Bytes { width } => {
                text.extend_from_slice(cell);
                text.resize(width, 0);
                return Some(Value::Bytes(text));
            }
            Self::Bits => return Some(Value::Int(packed::big_endian(cell).into())),
            Self::Year => {
                return Some(Value::Int(
                    cell.first().filter(|year| **year > 0).map_or(0, |year| 1900 + i128::from(*year)),
                ));
            }
            // ZEROFILL puts zeros before it.
            Self::DecimalText => {
                let zeros = cell.windows(2).take_while(|pair| pair[0] == b'0' && pair[1] != b'.').count();
                return Some(Value::Text(&cell[zeros..]));
            }
            Self::Date => return Some(Value::Moment(result_moment(cell), DATE_LENGTH)),
            Self::Datetime { digits } => return moment(result_moment(cell), digits),
            Self::PackedDate => return Some(Value::Moment(packed::date(little_endian(cell)), DATE_LENGTH)),
            Self::PackedDatetime { digits } => return moment(packed::datetime(packed::stored(cell, 5)?), digits),
            Self::PackedTimestamp { digits } => return moment(packed::timestamp(cell)?, digits),
            Self::Time { digits } => {
                let [sign, days @ .., hour, minute, second, a, b, c, d] = padded::<12>(cell);
                let hours = little_endian(&days) * 24 + u64::from(hour);
                packed::write_time(
                    sign == 1,
                    [hours, minute.into(), second.into(), little_endian(&[a, b, c, d])],
                    digits,
                    text,
                );
            }
            Self::PackedTime { digits } => packed::write_packed_time(packed::stored(cell, 3)?, digits, text),
            Self::PackedDecimal { precision, scale } => packed::write_decimal(cell, precision, scale, text)?,
            Self::Json => json::write(cell, text)?,
            // Zero stands for the empty string that an invalid value became.
            Self::Enum(ref labels) => {
                let label =
                    (little_endian(cell) as usize).checked_sub(1).map_or(Some(""), |index| Some(labels.get(index)?));
                return Some(label.map_or(Value::Garbled(cell), |label| Value::Text(label.as_bytes())));
            }
            Self::Set(ref labels) => {
                let bits = little_endian(cell);
                if bits.checked_shr(labels.len() as u32).is_some_and(|unknown| unknown > 0) {
                    return Some(Value::Garbled(cell));
                }
                for (_, label) in labels.iter().enumerate().take(64).filter(|(index, _)| bits >> index & 1 == 1) {
                    text.extend((!text.is_empty()).then_some(b','));
                    text.extend_from_slice(label.as_bytes());
                }
            }
        }
        Some(Value::Text(text))
    }
}

impl Value<'_> {
    /// As MySQL prints it, with bytes in hex.
    pub fn text(self) -> String {
        let mut text = Vec::new();
        let _ = match self {
            Self::Int(number) => write!(text, "{number}"),
            Self::Float(number) => write!(text, "{number:?}"),
            Self::Double(number) => write!(text, "{number:?}"),
            Self::Text(given) => text.write_all(given),
            Self::Moment(civil, length) => text.write_all(&civil.text()[..length]),
            Self::Bytes(bytes) | Self::Garbled(bytes) => text.write_all(b"0x").map(|()| write_hex(bytes, &mut text)),
        };
        String::from_utf8_lossy(&text).into_owned()
    }
}

/// A result leaves out the parts at the end that are zero.
fn result_moment(cell: &[u8]) -> Civil {
    let [low, high, month, day, hour, minute, second, micros @ ..] = padded::<11>(cell);
    Civil {
        year: u16::from_le_bytes([low, high]),
        month,
        day,
        hour,
        minute,
        second,
        micros: u32::from_le_bytes(micros),
    }
}

#[inline(always)]
fn padded<const N: usize>(cell: &[u8]) -> [u8; N] {
    cell.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|index| cell.get(index).copied().unwrap_or(0)))
}

#[inline(always)]
fn little_endian(cell: &[u8]) -> u64 {
    u64::from_le_bytes(padded(cell))
}
