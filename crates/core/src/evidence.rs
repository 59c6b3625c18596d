//! Type inference: what a field's values have needed, and the narrowest type that holds them all.

use serde::{Deserialize, Serialize};

use crate::value::{Moment, Number, TimeRange, parse_bool, parse_non_finite, parse_uuid};
use crate::{DataType, Scalar};

/// Facts about values. Merging only adds facts, so the order of the values does not matter and widening ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    flags: u32,
    whole_digits: u8,
    scale: u8,
}

// These bits are stored with an unfinished build.
const SEEN: u32 = 1;
const NULL: u32 = 1 << 1;
const SCALAR: u32 = 1 << 2;
const ARRAY: u32 = 1 << 3;
const BOOL: u32 = 1 << 4;
const NUMBER: u32 = 1 << 5;
const TIME: u32 = 1 << 6;
const UUID: u32 = 1 << 7;
const TEXT: u32 = 1 << 8;
/// Text that says nothing beside other values: an empty quoted cell.
const BLANK: u32 = 1 << 9;
const NEGATIVE: u32 = 1 << 10;
const FRACTION: u32 = 1 << 11;
const NON_FINITE: u32 = 1 << 12;
const BEYOND_FLOAT: u32 = 1 << 13;
const BEYOND_INT64: u32 = 1 << 14;
const BEYOND_UINT64: u32 = 1 << 15;
const BEYOND_INT128: u32 = 1 << 16;
const BEYOND_DATE: u32 = 1 << 17;
const BEYOND_MICROS: u32 = 1 << 18;
const BEYOND_NANOS_RANGE: u32 = 1 << 19;

const OBJECT: u32 = 1 << 20;

const NANOS: Scalar = Scalar::DateTime64 { scale: 9 };

impl Evidence {
    /// The field was in a record.
    pub(crate) const SEEN: Self = Self::of(SEEN);
    pub(crate) const NULL: Self = Self::of(NULL);
    pub(crate) const SCALAR: Self = Self::of(SCALAR);
    pub(crate) const ARRAY: Self = Self::of(ARRAY);
    pub(crate) const BOOL: Self = Self::of(BOOL);
    pub(crate) const TEXT: Self = Self::of(TEXT);
    pub(crate) const OBJECT: Self = Self::of(OBJECT);
    pub(crate) const BLANK: Self = Self::of(BLANK);
    pub(crate) const NON_FINITE: Self = Self::of(NUMBER | FRACTION | NON_FINITE);

    const fn of(flags: u32) -> Self {
        Self { flags, whole_digits: 0, scale: 0 }
    }

    /// Whether any record has had the field.
    pub fn is_seen(self) -> bool {
        self.has(SEEN)
    }

    #[must_use]
    pub(crate) fn unseen(self) -> Self {
        Self { flags: self.flags & !SEEN, ..self }
    }

    pub(crate) fn of_number(number: &Number<'_>) -> Self {
        let mut flags = NUMBER | when(number.to_f64().is_none(), BEYOND_FLOAT);
        if !number.is_integer() {
            flags |= FRACTION;
        } else if number.to_i64().is_none() {
            flags |= BEYOND_INT64
                | when(number.to_int(8, false).is_none(), BEYOND_UINT64)
                | when(number.to_int(16, true).is_none(), BEYOND_INT128);
        }
        let mut evidence = Self::of(flags);
        evidence.note_extent(number);
        evidence
    }

    /// A JSON string is never taken for a number: whoever wrote it could have left the quotes out.
    pub(crate) fn of_string(text: &[u8], range: TimeRange) -> Self {
        match Moment::parse(text) {
            Some(moment) if moment.is_held_by(Scalar::TIMESTAMP, range) => {
                let beyond_date = moment.has_time || !moment.is_held_by(Scalar::Date32, range);
                let beyond_micros = !moment.nanos.is_multiple_of(1000);
                let mut evidence = Self::of(TIME | when(beyond_date, BEYOND_DATE) | when(beyond_micros, BEYOND_MICROS));
                evidence.note_moment(moment);
                evidence
            }
            _ => Self::of(if parse_uuid(text, false).is_some() { UUID } else { TEXT }),
        }
    }

    /// A cell of a format without types.
    pub(crate) fn of_cell(text: &[u8], range: TimeRange) -> Self {
        if let Some(number) = Number::parse(text) {
            Self::of_number(&number)
        } else if parse_bool(text).is_some() {
            Self::BOOL
        } else if parse_non_finite(text).is_some() {
            // A number only beside other numbers.
            Self::of(FRACTION | NON_FINITE)
        } else {
            Self::of_string(text, range)
        }
    }

    /// What a column of this type promises to hold, whatever its values.
    pub(crate) fn of_type(data_type: DataType) -> Self {
        let (mut whole_digits, mut scale) = (0, 0);
        let flags = match data_type.scalar {
            Scalar::Unknown => 0,
            Scalar::Bool => BOOL,
            Scalar::Int { bytes: 32, .. } => NUMBER | BEYOND_INT128,
            Scalar::Int { bytes: 16, .. } => NUMBER | BEYOND_INT64 | BEYOND_UINT64,
            Scalar::UINT64 => NUMBER | BEYOND_INT64,
            Scalar::Int { .. } => NUMBER,
            Scalar::Float32 | Scalar::Float64 => NUMBER | FRACTION,
            Scalar::Decimal { precision, scale: declared } => {
                (whole_digits, scale) = (precision - declared, declared);
                NUMBER | FRACTION | BEYOND_FLOAT
            }
            Scalar::Date | Scalar::Date32 => TIME,
            Scalar::DateTime | Scalar::DateTime64 { scale: ..=6 } => TIME | BEYOND_DATE,
            Scalar::DateTime64 { .. } => TIME | BEYOND_DATE | BEYOND_MICROS,
            Scalar::Uuid => UUID,
            Scalar::String => TEXT,
            Scalar::Json => OBJECT,
        };
        let shape = if data_type.array { ARRAY } else { when(data_type.is_known(), SCALAR) };
        Self { flags: flags | shape | when(data_type.nullable, NULL), whole_digits, scale }
    }

    /// Keeps what a later widening must know about a number that fitted.
    #[inline(always)]
    pub(crate) fn note_extent(&mut self, number: &Number<'_>) {
        let (whole_digits, scale) = number.extent();
        self.flags |= when(number.is_negative(), NEGATIVE);
        self.whole_digits = self.whole_digits.max(whole_digits);
        self.scale = self.scale.max(scale);
    }

    /// As [`Self::note_extent`], in a column of integers: a double holds 15 digits for certain.
    #[inline(always)]
    pub(crate) fn note_integer(&mut self, number: &Number<'_>) {
        self.note_extent(number);
        self.flags |= when(self.whole_digits > 15, BEYOND_FLOAT);
    }

    #[inline(always)]
    pub(crate) fn note_moment(&mut self, moment: Moment) {
        self.flags |= when(!moment.is_held_by(NANOS, TimeRange::default()), BEYOND_NANOS_RANGE);
    }

    #[must_use]
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            flags: self.flags | other.flags,
            whole_digits: self.whole_digits.max(other.whole_digits),
            scale: self.scale.max(other.scale),
        }
    }

    /// The type for these values and for all that `current` was meant to hold.
    pub(crate) fn widen(self, current: DataType, implicit_arrays: bool) -> DataType {
        let mut all = self.and(Self::of_type(current));
        // A decimal's spare whole digits are given up before the column is.
        if all.number() == Scalar::String {
            all.whole_digits = self.whole_digits;
        }
        if all.has(ARRAY) && all.has(SCALAR) && !implicit_arrays {
            return DataType { scalar: Scalar::String, nullable: all.has(NULL), array: false };
        }
        DataType { scalar: all.scalar(), nullable: all.has(NULL | ARRAY), array: all.has(ARRAY) }
    }

    fn scalar(self) -> Scalar {
        match self.flags & (BOOL | NUMBER | TIME | UUID | TEXT | OBJECT) {
            NUMBER => self.number(),
            _ if self.has(NON_FINITE) => Scalar::String,
            0 if !self.has(BLANK) => Scalar::Unknown,
            BOOL => Scalar::Bool,
            UUID => Scalar::Uuid,
            OBJECT if !self.has(ARRAY) => Scalar::Json,
            TIME if !self.has(BEYOND_DATE) => Scalar::Date32,
            TIME if !self.has(BEYOND_MICROS) => Scalar::TIMESTAMP,
            TIME if !self.has(BEYOND_NANOS_RANGE) => NANOS,
            _ => Scalar::String,
        }
    }

    fn number(self) -> Scalar {
        if !self.has(FRACTION) {
            return match () {
                () if self.has(BEYOND_INT128) => Scalar::String,
                () if !self.has(BEYOND_INT64) => Scalar::INT64,
                () if !self.has(BEYOND_UINT64 | NEGATIVE) => Scalar::UINT64,
                () => Scalar::INT128,
            };
        }
        if !self.has(BEYOND_FLOAT) {
            return Scalar::Float64;
        }
        let needed = u16::from(self.whole_digits) + u16::from(self.scale);
        match [38, 76].into_iter().find(|precision| needed <= u16::from(*precision)) {
            // Up to nine places where there is room, so that tomorrow's values fit too.
            Some(precision) if !self.has(NON_FINITE) => {
                Scalar::Decimal { precision, scale: self.scale.max(9.min(precision - self.whole_digits)) }
            }
            _ => Scalar::String,
        }
    }

    fn has(self, any: u32) -> bool {
        self.flags & any != 0
    }
}

#[inline(always)]
const fn when(condition: bool, flags: u32) -> u32 {
    if condition { flags } else { 0 }
}
