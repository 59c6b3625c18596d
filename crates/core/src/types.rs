//! The types that a column can have.

use serde::{Deserialize, Serialize};

use crate::Evidence;

/// A scalar, or a one-level array of it. An array itself is never null: `nullable` speaks of its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataType {
    pub scalar: Scalar,
    pub nullable: bool,
    pub array: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scalar {
    /// Only nulls so far. It is laid out as `String`, which it becomes if nothing else arrives.
    Unknown,
    Bool,
    /// `bytes` is a power of two up to 32.
    Int {
        bytes: u8,
        signed: bool,
    },
    Float32,
    Float64,
    /// `precision` is at most 76.
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Date32,
    DateTime,
    /// `scale` is at most 9.
    DateTime64 {
        scale: u8,
    },
    Uuid,
    /// Text. Objects, and whatever else has no type of its own, are JSON text.
    String,
    /// An object in ClickHouse's JSON type, laid out as its text. A source declares it for any object, and the
    /// pipeline then applies the user's choice of [`Objects`](crate::Objects).
    Json,
}

impl DataType {
    pub const UNKNOWN: Self = Self::nullable(Scalar::Unknown);

    pub const fn nullable(scalar: Scalar) -> Self {
        Self { scalar, nullable: true, array: false }
    }

    pub const fn not_null(scalar: Scalar) -> Self {
        Self { scalar, nullable: false, array: false }
    }

    pub const fn array_of(scalar: Scalar) -> Self {
        Self { scalar, nullable: true, array: true }
    }

    pub fn is_known(self) -> bool {
        self.scalar != Scalar::Unknown
    }

    /// Whether a cell can be anything but null, if only an empty array.
    pub(crate) fn holds_values(self) -> bool {
        self.is_known() || self.array
    }

    /// This type, made wider if `declared` is a number or a time with a greater range. Anything else is left to the
    /// values, since a person may have chosen the narrower type.
    pub fn widened_for(self, declared: Self) -> Self {
        let is_wider = match (self.scalar, declared.scalar) {
            (Scalar::Int { bytes, signed }, Scalar::Int { bytes: theirs, signed: their_sign }) => {
                theirs > bytes && (their_sign || !signed)
            }
            (Scalar::Decimal { precision, scale }, Scalar::Decimal { precision: theirs, scale: their_scale }) => {
                their_scale >= scale && theirs - their_scale >= precision - scale
            }
            (Scalar::Float32, Scalar::Float64) | (Scalar::Date32, Scalar::DateTime64 { .. }) => true,
            _ => false,
        };
        if is_wider && self.array == declared.array { Self { scalar: declared.scalar, ..self } } else { self }
    }

    /// A type for the values of two declared ones.
    pub(crate) fn joined_with(self, other: Self) -> Self {
        if !self.is_known() || !other.is_known() {
            return if self.is_known() { self } else { other };
        }
        let (ours, theirs) = (self.widened_for(other), other.widened_for(self));
        let scalar =
            if ours.scalar == theirs.scalar { ours.scalar } else { Evidence::of_type(other).widen(self, true).scalar };
        let array = self.array || other.array;
        Self { scalar, nullable: self.nullable || other.nullable || array, array }
    }

    /// Whether a whole cell can be null.
    pub fn takes_null(self) -> bool {
        self.nullable && !self.array
    }
}

impl Scalar {
    pub const INT64: Self = Self::Int { bytes: 8, signed: true };
    pub const UINT64: Self = Self::Int { bytes: 8, signed: false };
    pub const INT128: Self = Self::Int { bytes: 16, signed: true };
    /// The type of an inferred timestamp: microseconds.
    pub const TIMESTAMP: Self = Self::DateTime64 { scale: 6 };

    /// Bytes per value, or `None` for text.
    pub fn width(self) -> Option<usize> {
        Some(match self {
            Self::Unknown | Self::String | Self::Json => return None,
            Self::Bool => 1,
            Self::Date => 2,
            Self::Float32 | Self::Date32 | Self::DateTime | Self::Decimal { precision: ..=9, .. } => 4,
            Self::Float64 | Self::DateTime64 { .. } | Self::Decimal { precision: ..=18, .. } => 8,
            Self::Uuid | Self::Decimal { precision: ..=38, .. } => 16,
            Self::Decimal { .. } => 32,
            Self::Int { bytes, .. } => usize::from(bytes),
        })
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Date32 | Self::DateTime | Self::DateTime64 { .. })
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Int { .. } | Self::Float32 | Self::Float64 | Self::Decimal { .. })
    }
}
