//! ClickHouse's names for our types.

use chferry_core::value::Domain;
use chferry_core::{ColumnKind, DataType, Nest, Scalar};

use crate::sql::{bracketed, split_list, tokens};

/// The levels of maps, tuples and arrays that a type may have.
const NESTING: usize = 32;

/// A ClickHouse type that we can write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnType {
    pub data_type: DataType,
    pub low_cardinality: bool,
    /// Its values are text to us, and have another form on the wire.
    pub domain: Option<Domain>,
}

impl ColumnType {
    /// `None` for a type that we cannot write, or no type at all.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_flat(text).or_else(|| {
            let domain = Some(Domain::Nested(Box::new(parse_nest(text, NESTING)?)));
            Some(Self { data_type: DataType::not_null(Scalar::String), low_cardinality: false, domain })
        })
    }

    /// A scalar, or an array of it.
    fn parse_flat(text: &str) -> Option<Self> {
        let (array, text) = unwrap(text.trim(), "Array");
        let (low_cardinality, text) = unwrap(text, "LowCardinality");
        let (nullable, text) = unwrap(text, "Nullable");
        let (family, arguments) = match text.split_once('(') {
            Some((family, _)) => (family.trim(), split_list(bracketed(text).filter(|(_, rest)| rest.is_empty())?.0)),
            None => (text, Vec::new()),
        };
        let domain = parse_domain(family, &arguments);
        let scalar = if domain.is_some() { Scalar::String } else { parse_scalar(family, &arguments)? };
        Some(Self { data_type: DataType { scalar, nullable, array }, low_cardinality, domain })
    }
}

fn parse_nest(text: &str, levels: usize) -> Option<Nest> {
    let leaf = |text: &str| {
        let ColumnType { data_type, low_cardinality, domain } = ColumnType::parse_flat(text)?;
        (!data_type.array && data_type.scalar != Scalar::Json).then_some(ColumnKind {
            data_type,
            low_cardinality,
            domain,
        })
    };
    if let Some(leaf) = leaf(text) {
        return Some(Nest::Leaf(leaf));
    }
    let (text, inner) = (text.trim(), |text: &str| parse_nest(text, levels.checked_sub(1)?));
    let member = |text: &&str| match Vec::from_iter(tokens(text).take(2))[..] {
        [name, next] if next.text != "(" => Some((name.unquoted(), inner(&text[next.start..])?)),
        _ => Some((String::new(), inner(text)?)),
    };
    let arguments = split_list(bracketed(text).filter(|(_, rest)| rest.is_empty())?.0);
    match (text.split_once('(')?.0.trim(), &arguments[..]) {
        ("Array", [element]) => Some(Nest::Array(Box::new(inner(element)?))),
        ("Map", [key, value]) => Some(Nest::Map(leaf(key)?, Box::new(inner(value)?))),
        ("Tuple", [_, ..]) => arguments.iter().map(member).collect::<Option<_>>().map(Nest::Tuple),
        _ => None,
    }
}

/// The type that is `name` but takes nulls too. `name` is no array.
pub fn nullable_type_name(name: &str) -> String {
    match unwrap(name, "LowCardinality") {
        (true, inner) => format!("LowCardinality(Nullable({inner}))"),
        (false, _) => format!("Nullable({name})"),
    }
}

pub fn type_name(data_type: DataType) -> String {
    let mut name = match data_type.scalar {
        Scalar::Unknown | Scalar::String => "String".into(),
        Scalar::Bool => "Bool".into(),
        Scalar::Int { bytes, signed } => format!("{}Int{}", if signed { "" } else { "U" }, u16::from(bytes) * 8),
        Scalar::Float32 => "Float32".into(),
        Scalar::Float64 => "Float64".into(),
        Scalar::Decimal { precision, scale } => format!("Decimal({precision}, {scale})"),
        Scalar::Date => "Date".into(),
        Scalar::Date32 => "Date32".into(),
        Scalar::DateTime => "DateTime('UTC')".into(),
        Scalar::DateTime64 { scale } => format!("DateTime64({scale}, 'UTC')"),
        Scalar::Uuid => "UUID".into(),
        Scalar::Json => "JSON".into(),
    };
    if data_type.nullable {
        name = format!("Nullable({name})");
    }
    if data_type.array { format!("Array({name})") } else { name }
}

fn unwrap<'a>(text: &'a str, wrapper: &str) -> (bool, &'a str) {
    let inner = text.strip_prefix(wrapper).and_then(|rest| rest.trim_start().strip_prefix('(')?.strip_suffix(')'));
    (inner.is_some(), inner.map_or(text, str::trim))
}

fn parse_domain(family: &str, arguments: &[&str]) -> Option<Domain> {
    let entry = |text: &&str| {
        let name = tokens(text).next().filter(|name| name.text.starts_with('\''))?;
        Some((name.unquoted(), text[name.end()..].trim().strip_prefix('=')?.trim().parse().ok()?))
    };
    match (family, arguments) {
        ("Enum8" | "Enum16", [_, ..]) => {
            let mut names = arguments.iter().map(entry).collect::<Option<Vec<_>>>()?;
            names.sort();
            Some(Domain::Enum { width: if family == "Enum8" { 1 } else { 2 }, names })
        }
        ("FixedString", [length]) => length.parse().ok().filter(|length| *length > 0).map(Domain::Length),
        ("IPv4", []) => Some(Domain::Ipv4),
        ("IPv6", []) => Some(Domain::Ipv6),
        _ => None,
    }
}

fn parse_scalar(family: &str, arguments: &[&str]) -> Option<Scalar> {
    let is_zone = |text: &str| {
        let zone = text.strip_prefix('\'').and_then(|text| text.strip_suffix('\''));
        zone.is_some_and(|zone| !zone.contains(['\'', '\\']))
    };
    let decimal = |precision: u8, scale: &str| {
        let scale = scale.parse().ok()?;
        ((1..=76).contains(&precision) && scale <= precision).then_some(Scalar::Decimal { precision, scale })
    };
    let timestamp =
        |scale: &str| scale.parse().ok().filter(|scale| *scale <= 9).map(|scale| Scalar::DateTime64 { scale });
    match (family, arguments) {
        ("String", []) => Some(Scalar::String),
        ("Bool", []) => Some(Scalar::Bool),
        ("JSON", []) => Some(Scalar::Json),
        ("UUID", []) => Some(Scalar::Uuid),
        ("Float32", []) => Some(Scalar::Float32),
        ("Float64", []) => Some(Scalar::Float64),
        ("Date", []) => Some(Scalar::Date),
        ("Date32", []) => Some(Scalar::Date32),
        ("DateTime", []) => Some(Scalar::DateTime),
        ("DateTime", [zone]) if is_zone(zone) => Some(Scalar::DateTime),
        ("DateTime64", []) => timestamp("3"),
        ("DateTime64", [scale]) => timestamp(scale),
        ("DateTime64", [scale, zone]) if is_zone(zone) => timestamp(scale),
        ("Decimal", [precision]) => decimal(precision.parse().ok()?, "0"),
        ("Decimal", [precision, scale]) => decimal(precision.parse().ok()?, scale),
        ("Decimal32", [scale]) => decimal(9, scale),
        ("Decimal64", [scale]) => decimal(18, scale),
        ("Decimal128", [scale]) => decimal(38, scale),
        ("Decimal256", [scale]) => decimal(76, scale),
        (_, []) => {
            let (signed, name) = family.strip_prefix('U').map_or((true, family), |name| (false, name));
            let index =
                ["Int8", "Int16", "Int32", "Int64", "Int128", "Int256"].iter().position(|known| *known == name)?;
            Some(Scalar::Int { bytes: 1 << index, signed })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_back() {
        for name in ["UInt256", "Nullable(Int8)", "Array(Nullable(Decimal(76, 40)))", "DateTime64(9, 'UTC')", "UUID"] {
            assert_eq!(type_name(ColumnType::parse(name).unwrap().data_type), name);
        }
        assert!(ColumnType::parse("Array(LowCardinality(Nullable(String)))").unwrap().low_cardinality);
    }

    #[test]
    fn what_cannot_be_written_is_refused() {
        for name in [
            "Nullable(Array(Int8))",
            "Map(String, JSON)",
            "Tuple(a b Int8)",
            "Int7",
            "Decimal(77, 1)",
            "String) ENGINE = Log --",
        ] {
            assert_eq!(ColumnType::parse(name), None, "{name}");
        }
    }
}
