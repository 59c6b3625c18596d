//! Kafka Connect's schemas, as column types and encodings.

use chferry_core::{DataType, Field, Scalar};
use serde_json::Value;

use super::encoding::Encoding;
use super::event::is_added_field;

/// For a decimal whose scale varies from value to value.
const VARIABLE_DECIMAL: Scalar = Scalar::Decimal { precision: 76, scale: 30 };
const MOST_DIGITS: i64 = 76;

/// One schema, read once for all the events of a batch that repeat it.
pub struct Declaration<'a> {
    pub text: &'a [u8],
    pub columns: Vec<(Field, Encoding)>,
}

impl<'a> Declaration<'a> {
    /// What it does not understand declares nothing, and is left to inference.
    pub fn parse(text: &'a [u8]) -> Self {
        let schema: Value = serde_json::from_slice(text).unwrap_or_default();
        let is_row =
            |field: &&Value| matches!(field["field"].as_str(), Some("after" | "before")) && field["type"] == "struct";
        let row = fields_of(&schema).find(is_row).unwrap_or(&schema);
        let columns = fields_of(row).filter_map(|field| {
            let name = field["field"].as_str().filter(|name| !is_added_field(name.as_bytes()))?;
            let (data_type, encoding) = type_of(field)?;
            Some((Field::new(name, data_type), encoding))
        });
        Self { text, columns: columns.collect() }
    }
}

fn fields_of(schema: &Value) -> impl Iterator<Item = &Value> {
    schema["fields"].as_array().into_iter().flatten()
}

fn type_of(field: &Value) -> Option<(DataType, Encoding)> {
    if field["type"] == "array" && field["items"]["type"] != "array" {
        let (scalar, encoding) = scalar_of(&field["items"])?;
        return Some((DataType::array_of(scalar), encoding));
    }
    let (scalar, encoding) = scalar_of(field)?;
    Some((DataType { scalar, nullable: field["optional"] != false, array: false }, encoding))
}

fn scalar_of(field: &Value) -> Option<(Scalar, Encoding)> {
    let name = field["name"].as_str().unwrap_or_default();
    let packages = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."];
    let timestamp = |scale| (Scalar::DateTime64 { scale }, Encoding::Timestamp { scale });
    let time = |scale| (Scalar::String, Encoding::TimeOfDay { scale });
    let integer = |bytes| (Scalar::Int { bytes, signed: true }, Encoding::Plain);
    Some(match packages.iter().find_map(|package| name.strip_prefix(package)).unwrap_or_default() {
        "Date" => (Scalar::Date32, Encoding::Days),
        "IsoDate" => (Scalar::Date32, Encoding::IsoTime),
        "Timestamp" => timestamp(3),
        "MicroTimestamp" => timestamp(6),
        "NanoTimestamp" => timestamp(9),
        "ZonedTimestamp" | "IsoTimestamp" => (Scalar::TIMESTAMP, Encoding::IsoTime),
        "Time" => time(3),
        "MicroTime" => time(6),
        "NanoTime" => time(9),
        "Uuid" => (Scalar::Uuid, Encoding::Plain),
        "Decimal" => decimal(&field["parameters"])?,
        "VariableScaleDecimal" => (VARIABLE_DECIMAL, Encoding::Decimal { scale: 0 }),
        _ => match field["type"].as_str()? {
            "boolean" => (Scalar::Bool, Encoding::Plain),
            "int8" => integer(1),
            "int16" => integer(2),
            "int32" => integer(4),
            "int64" => integer(8),
            "float" | "float32" => (Scalar::Float32, Encoding::Plain),
            "double" | "float64" => (Scalar::Float64, Encoding::Plain),
            "bytes" => (Scalar::String, Encoding::Bytes),
            "string" | "struct" | "map" | "array" => (Scalar::String, Encoding::Plain),
            _ => return None,
        },
    })
}

fn decimal(parameters: &Value) -> Option<(Scalar, Encoding)> {
    let number = |name| parameters[name].as_i64().or_else(|| parameters[name].as_str()?.parse().ok());
    let scale = i16::try_from(number("scale")?).ok()?;
    let (fraction, zeros) = (i64::from(scale).max(0), -i64::from(scale).min(0));
    let precision = number("connect.decimal.precision").unwrap_or(38).saturating_add(zeros).max(fraction);
    let scalar = match precision {
        1..=MOST_DIGITS => Scalar::Decimal { precision: precision as u8, scale: fraction as u8 },
        _ => Scalar::String,
    };
    Some((scalar, Encoding::Decimal { scale }))
}
