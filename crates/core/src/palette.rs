//! The few types that another product's tables have, and how every type and value is brought to them.

use crate::{DataType, Field, Nuance, Scalar};

/// With a palette, integers are `Int64`, times are cut to milliseconds, and arrays and UUIDs are text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Palette {
    /// The type of a number with a fraction, which is rounded to fit.
    pub fraction: Scalar,
    /// Declared fields that have another type than their source gives them.
    pub exceptions: &'static [(Nuance, Scalar)],
    /// A union's column holds JSON, so a string in it keeps its quotes.
    pub quotes_unions: bool,
}

impl Palette {
    pub const TIMESTAMP: Scalar = Scalar::DateTime64 { scale: 3 };

    /// The palette's type for the values of `data_type`.
    pub fn narrow(&self, data_type: DataType) -> DataType {
        let scalar = match data_type.scalar {
            _ if data_type.array => Scalar::String,
            Scalar::Int { .. } => Scalar::INT64,
            Scalar::Float32 | Scalar::Float64 | Scalar::Decimal { .. } => self.fraction,
            Scalar::Date | Scalar::Date32 => Scalar::Date32,
            Scalar::DateTime | Scalar::DateTime64 { .. } => Self::TIMESTAMP,
            Scalar::Uuid => Scalar::String,
            same @ (Scalar::Unknown | Scalar::Bool | Scalar::String | Scalar::Json) => same,
        };
        DataType { scalar, array: false, ..data_type }
    }

    /// The type of a declared field, which takes nulls whatever its source says.
    pub fn declared(&self, field: &Field) -> DataType {
        let exception = self.exceptions.iter().find(|(nuance, _)| Some(*nuance) == field.nuance);
        DataType::nullable(exception.map_or(self.narrow(field.data_type).scalar, |(_, scalar)| *scalar))
    }
}
