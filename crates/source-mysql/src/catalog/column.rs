//! A table's column: the type that it gets, and how its values are written into SQL.

use chferry_core::{DataType, Scalar};

use crate::client::{literal, name};
use crate::fault::{Fault, Outcome};
use crate::values::Charset;

#[derive(Clone)]
pub(crate) struct Column {
    pub name: String,
    /// The whole type, as in CREATE TABLE.
    pub definition: String,
    pub is_nullable: bool,
    /// Empty unless it holds text.
    pub charset: String,
    /// The type's name alone.
    kind: String,
    precision: u8,
    scale: u8,
}

impl Column {
    pub(super) const CELLS: &str =
        "COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, CHARACTER_SET_NAME, DATA_TYPE, NUMERIC_PRECISION, NUMERIC_SCALE";

    pub(super) fn new([name, definition, is_nullable, charset, kind, precision, scale]: [String; 7]) -> Self {
        let [precision, scale] = [precision, scale].map(|number| number.parse().unwrap_or(0));
        Self { name, definition, is_nullable: is_nullable == "YES", charset, kind, precision, scale }
    }

    pub fn scalar(&self) -> Scalar {
        let int = |bytes| Scalar::Int { bytes, signed: !self.definition.contains("unsigned") };
        match self.kind.as_str() {
            "tinyint" => int(1),
            "smallint" => int(2),
            "mediumint" | "int" => int(4),
            "bigint" => int(8),
            "year" => Scalar::Int { bytes: 2, signed: false },
            "bit" => Scalar::UINT64,
            "float" => Scalar::Float32,
            "double" => Scalar::Float64,
            "decimal" if (1..=76).contains(&self.precision) => {
                Scalar::Decimal { precision: self.precision, scale: self.scale }
            }
            "date" => Scalar::Date32,
            "datetime" | "timestamp" => Scalar::TIMESTAMP,
            "uuid" => Scalar::Uuid,
            _ => Scalar::String,
        }
    }

    /// Any date can be all zeros, which must not become a false 1970.
    pub fn data_type(&self, is_in_key: bool) -> DataType {
        DataType {
            scalar: self.scalar(),
            nullable: self.is_nullable || (self.scalar().is_time() && !is_in_key),
            array: false,
        }
    }

    pub fn can_convert_text(&self) -> bool {
        self.charset.is_empty() || Charset::named(&self.charset).is_some()
    }

    pub fn select_sql(&self) -> String {
        if self.can_convert_text() { name(&self.name) } else { format!("CONVERT({} USING utf8mb4)", name(&self.name)) }
    }

    pub fn is_integer(&self) -> bool {
        self.kind.ends_with("int") && self.scalar().is_number()
    }

    /// Whether it compares with a constant as it sorts. An enum, for one, sorts by number and compares as text.
    pub fn is_comparable(&self) -> bool {
        self.is_integer()
            || ["decimal", "double", "date", "datetime", "timestamp", "char", "varchar", "binary", "varbinary", "uuid"]
                .contains(&self.kind.as_str())
    }

    /// A value's text as a constant. One that is not of this type was made before the column was altered.
    pub fn constant(&self, text: &str) -> Outcome<String> {
        let consists_of = |text: &str, allowed: &str| text.chars().all(|character| allowed.contains(character));
        match text.strip_prefix("0x") {
            Some(hex) if self.kind.ends_with("binary") && consists_of(hex, "0123456789abcdef") => {
                Ok(format!("x'{hex}'"))
            }
            _ if !self.scalar().is_number() => Ok(literal(text)),
            _ if consists_of(text, "0123456789-.e") && text.parse::<f64>().is_ok() => Ok(text.into()),
            _ => Err(Fault::Altered),
        }
    }
}
