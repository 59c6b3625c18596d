//! An index's mapping, as fields with types.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use serde_json::Value;

use chferry_core::{Converter, DataType, Field, Scalar, limits};

use crate::values::{self, DateFormats};

/// Shared by the indices that have the same one.
#[derive(Default)]
pub(crate) struct Mapping {
    /// Of its text.
    pub hash: u64,
    pub fields: Vec<Field>,
    /// The fields inside objects, named with dots.
    pub members: Arc<[Field]>,
    pub converters: Vec<(String, Converter)>,
    /// The mapped type of each field and member.
    pub types: HashMap<String, String>,
    pub keeps_source: bool,
    pub trims_source: bool,
    pub requires_routing: bool,
    /// The average size of a hit on the last page that was read; zero before any.
    pub hit_bytes: AtomicUsize,
}

impl Mapping {
    pub fn new(mapping: &Value, hash: u64) -> Self {
        let source = &mapping["_source"];
        let is_listed = |name: &str| source[name].as_array().is_some_and(|patterns| !patterns.is_empty());
        let mut parsed = Self {
            hash,
            keeps_source: source["enabled"] != false && source["mode"] != "disabled",
            trims_source: is_listed("includes") || is_listed("excludes"),
            requires_routing: mapping["_routing"]["required"] == true,
            ..Self::default()
        };
        let mut members = Vec::new();
        parsed.add_properties(mapping, "", &mut members);
        // A template may map thousands of fields that no document has. Then only those with values become columns.
        if members.len() <= limits::FIELDS / 4 {
            parsed.members = members.into();
        }
        parsed
    }

    fn add_properties(&mut self, parent: &Value, prefix: &str, members: &mut Vec<Field>) {
        for (name, property) in parent["properties"].as_object().into_iter().flatten() {
            let (name, kind) = (format!("{prefix}{name}"), property["type"].as_str().unwrap_or("object"));
            // Another name for a field, which no document has.
            if kind == "alias" {
                continue;
            }
            let (data_type, converter) = column_for(kind, property);
            if prefix.is_empty() { &mut self.fields } else { &mut *members }.push(Field::new(&name, data_type));
            if converter.is_none() {
                self.add_properties(property, &format!("{name}."), members);
            }
            self.converters.extend(converter.map(|converter| (name.clone(), converter)));
            self.types.insert(name, kind.to_owned());
        }
    }
}

/// A document keeps a value as it was written, whatever precision is indexed: so every float is a double, and a date
/// has room for microseconds.
fn column_for(kind: &str, property: &Value) -> (DataType, Option<Converter>) {
    let number = |scalar| (scalar, Some(values::numbers()));
    let integer = |bytes| number(Scalar::Int { bytes, signed: true });
    let (scalar, converter) = match kind {
        "byte" => integer(1),
        "short" => integer(2),
        "integer" => integer(4),
        "long" => integer(8),
        "unsigned_long" => number(Scalar::UINT64),
        "double" | "float" | "half_float" | "scaled_float" | "rank_feature" => number(Scalar::Float64),
        "boolean" => (Scalar::Bool, Some(values::booleans())),
        "date" | "date_nanos" => match DateFormats::parse(property["format"].as_str()) {
            Some(formats) if !formats.has_time() => (Scalar::Date32, Some(formats.converter())),
            Some(formats) if kind == "date" => (Scalar::TIMESTAMP, Some(formats.converter())),
            Some(formats) => (Scalar::DateTime64 { scale: 9 }, Some(formats.converter())),
            None => (Scalar::String, None),
        },
        "keyword" | "constant_keyword" | "wildcard" | "text" | "match_only_text" | "ip" => (Scalar::String, None),
        "geo_point" => (Scalar::Json, Some(values::geo_points())),
        "object" | "passthrough" if property["enabled"] != false => (Scalar::Json, None),
        "object" | "flattened" | "flat_object" => (Scalar::Json, Some(values::kept_whole())),
        range if range.ends_with("_range") => (Scalar::Json, Some(values::kept_whole())),
        "nested" => return (DataType::array_of(Scalar::Json), Some(values::kept_whole())),
        "dense_vector" | "knn_vector" => return (DataType::array_of(Scalar::Float64), None),
        _ => (Scalar::String, Some(values::kept_whole())),
    };
    (DataType::nullable(scalar), converter)
}
