//! The types that are told apart, and the column that each gets.

use chferry_core::{DataType, Scalar};

/// A type with its domains resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kind {
    pub base: Base,
    pub array: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Numeric,
    Date,
    Timestamp,
    TimestampTz,
    Uuid,
    Jsonb,
    Bytea,
    /// Any type whose binary form is its text.
    Text,
    /// Only the server can spell it.
    Other,
}

pub(super) const INT16: Scalar = Scalar::Int { bytes: 2, signed: true };
pub(super) const INT32: Scalar = Scalar::Int { bytes: 4, signed: true };

impl Kind {
    pub fn nuance(self) -> Option<chferry_core::Nuance> {
        (matches!(self.base, Base::Timestamp) && !self.array).then_some(chferry_core::Nuance::Zoneless)
    }

    pub const OTHER: Self = Self { base: Base::Other, array: false };

    /// By the C function that writes the type's binary form, which enums and types such as citext share.
    pub fn of_send_function(function: &str) -> Self {
        let base = match function {
            "boolsend" => Base::Bool,
            "int2send" => Base::Int2,
            "int4send" => Base::Int4,
            "int8send" => Base::Int8,
            "float4send" => Base::Float4,
            "float8send" => Base::Float8,
            "numeric_send" => Base::Numeric,
            "date_send" => Base::Date,
            "timestamp_send" => Base::Timestamp,
            "timestamptz_send" => Base::TimestampTz,
            "uuid_send" => Base::Uuid,
            "jsonb_send" => Base::Jsonb,
            "byteasend" => Base::Bytea,
            "textsend" | "varcharsend" | "bpcharsend" | "namesend" | "enum_send" | "json_send" => Base::Text,
            _ => Base::Other,
        };
        Self { base, array: false }
    }

    pub fn has_binary_form(self) -> bool {
        self.base != Base::Other
    }

    pub fn data_type(self, modifier: i32, nullable: bool) -> DataType {
        let scalar = match self.base {
            Base::Bool => Scalar::Bool,
            Base::Int2 => INT16,
            Base::Int4 => INT32,
            Base::Int8 => Scalar::INT64,
            Base::Float4 => Scalar::Float32,
            Base::Float8 => Scalar::Float64,
            Base::Numeric => decimal(modifier),
            Base::Date => Scalar::Date32,
            Base::Timestamp | Base::TimestampTz => Scalar::TIMESTAMP,
            Base::Uuid => Scalar::Uuid,
            Base::Jsonb | Base::Bytea | Base::Text | Base::Other => Scalar::String,
        };
        DataType { scalar, nullable: nullable || self.array, array: self.array }
    }
}

fn decimal(modifier: i32) -> Scalar {
    if modifier < 4 {
        return Scalar::Decimal { precision: 38, scale: 9 };
    }
    // The scale is a signed number of 11 bits, and may be negative or exceed the precision.
    let (precision, scale) = ((modifier - 4) >> 16, (((modifier - 4) & 0x7ff) ^ 0x400) - 0x400);
    match (precision - scale).max(0) + scale.max(0) {
        digits @ ..=76 => Scalar::Decimal { precision: digits as u8, scale: scale.max(0) as u8 },
        _ => Scalar::String,
    }
}
