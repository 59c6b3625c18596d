//! A connector's catalog: its streams as ours, and ours as the catalog that `read` takes.

use chferry_core::source::Stream;
use chferry_core::{DataType, Error, Field, Nuance, Result, Scalar};
use serde_json::{Value, json};

use crate::spec::{alternatives, items, properties, type_names};

/// One stream, as the connector gave it.
pub struct Entry(Value);

pub fn entries(catalog: &Value) -> Result<Vec<Entry>> {
    let streams = catalog["streams"].as_array().filter(|streams| streams.iter().all(|each| each["name"].is_string()));
    let streams = streams.ok_or_else(|| {
        Error::new("the connector's catalog is not a list of named streams").with_hint("report this to its authors")
    })?;
    Ok(streams.iter().cloned().map(Entry).collect())
}

impl Entry {
    /// A stream of a configured catalog. It has a key and a cursor only if it is deduplicated, and they are the user's.
    pub fn of_configured(configured: &Value) -> Self {
        let stream = &configured["stream"];
        let mut entry =
            json!({ "name": stream["name"], "namespace": stream["namespace"], "json_schema": stream["json_schema"] });
        if configured["destination_sync_mode"] == "append_dedup" {
            let key = Some(&configured["primary_key"]).filter(|key| !items(key).is_empty());
            entry["source_defined_primary_key"] = key.unwrap_or(&stream["source_defined_primary_key"]).clone();
            entry["default_cursor_field"] = configured["cursor_field"].clone();
            entry["supported_sync_modes"] = json!(["incremental"]);
        }
        Self(entry)
    }

    pub fn name(&self) -> &str {
        self.0["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.0["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    pub fn is(&self, stream: &Stream) -> bool {
        self.name() == stream.name && self.namespace() == stream.namespace.as_deref()
    }

    pub fn is_incremental(&self) -> bool {
        self.supports("incremental")
    }

    pub fn is_resumable(&self) -> bool {
        self.0["is_resumable"] == true
    }

    /// Whether it can be incremental only by a cursor that the user chooses.
    pub fn needs_cursor(&self) -> bool {
        self.0["source_defined_cursor"] == false && self.cursor_path().is_none()
    }

    pub fn descriptor(&self) -> Value {
        let mut descriptor = json!({ "name": self.name() });
        if let Some(namespace) = self.0.get("namespace").filter(|namespace| !namespace.is_null()) {
            descriptor["namespace"] = namespace.clone();
        }
        descriptor
    }

    pub fn stream(&self) -> Stream {
        let schema = &self.0["json_schema"];
        let mut fields: Vec<_> = properties(schema).map(|(name, field)| declared_field(name, field)).collect();
        for path in self.key_and_cursor_paths() {
            let name = path.join(".");
            if fields.iter().all(|field| field.name != name) {
                fields.push(declared_field(&name, path.iter().fold(schema, |parent, key| &parent["properties"][key])));
            }
        }
        Stream {
            name: self.name().to_owned(),
            namespace: self.namespace().map(str::to_owned),
            fields,
            key: self.key_paths().map(|path| path.join(".")).collect(),
            cursor: self.cursor_path().map(|path| path.join(".")),
            incremental: self.is_incremental(),
            repeatable: true,
            ..Stream::default()
        }
    }

    /// The fields that come from deeper in a record: the source's keys and cursor, and those of `planned`.
    pub fn nested_fields(&self, planned: &Stream) -> Vec<(String, Vec<String>)> {
        let declared = self.key_and_cursor_paths().map(|path| path.join("."));
        let mut names: Vec<_> = declared.chain(planned.key.iter().chain(&planned.cursor).cloned()).collect();
        names.sort();
        names.dedup();
        names
            .into_iter()
            .map(|name| (self.path_of(&name), name))
            .filter(|(path, _)| path.len() > 1)
            .map(|(path, name)| (name, path))
            .collect()
    }

    /// Its part of a configured catalog.
    pub fn configured(&self, planned: &Stream, only_new: bool) -> Value {
        let incremental = self.is_incremental() && (only_new || !self.supports("full_refresh"));
        let chosen_cursor = planned.cursor.as_deref().filter(|_| self.0["source_defined_cursor"] != true);
        json!({
            "stream": self.0,
            "sync_mode": if incremental { "incremental" } else { "full_refresh" },
            "destination_sync_mode": if incremental { "append" } else { "overwrite" },
            "cursor_field": chosen_cursor.map(|name| self.path_of(name)).or(self.cursor_path()).unwrap_or_default(),
            "primary_key": planned.key.iter().map(|name| self.path_of(name)).collect::<Vec<_>>(),
            "generation_id": 0,
            "minimum_generation_id": 0,
            "sync_id": 0,
        })
    }

    fn supports(&self, mode: &str) -> bool {
        items(&self.0["supported_sync_modes"]).iter().any(|supported| supported == mode)
    }

    fn key_paths(&self) -> impl Iterator<Item = Vec<String>> {
        items(&self.0["source_defined_primary_key"]).iter().filter_map(path)
    }

    fn cursor_path(&self) -> Option<Vec<String>> {
        path(&self.0["default_cursor_field"]).filter(|_| self.is_incremental())
    }

    fn key_and_cursor_paths(&self) -> impl Iterator<Item = Vec<String>> {
        self.key_paths().chain(self.cursor_path())
    }

    /// A name with dots is a path, unless a field has that very name.
    fn path_of(&self, name: &str) -> Vec<String> {
        let is_field = |name: &str| self.0["json_schema"]["properties"].get(name).is_some();
        if is_field(name) {
            return vec![name.to_owned()];
        }
        self.key_and_cursor_paths().find(|path| path.join(".") == name).unwrap_or_else(|| match name.split_once('.') {
            Some((first, _)) if is_field(first) => name.split('.').map(str::to_owned).collect(),
            _ => vec![name.to_owned()],
        })
    }
}

fn path(value: &Value) -> Option<Vec<String>> {
    let keys = if value.is_string() { std::slice::from_ref(value) } else { items(value) };
    let path: Vec<_> = keys.iter().filter_map(Value::as_str).map(str::to_owned).collect();
    (!path.is_empty()).then_some(path)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Simple(Scalar),
    ArrayOf(Scalar),
    Object,
    /// An array of what is not simple.
    Json,
    Union,
}

fn declared_field(name: &str, schema: &Value) -> Field {
    let kind = kind(schema);
    let is_zoneless = |schema: &Value| {
        schema["airbyte_type"] == "timestamp_without_timezone"
            || schema["$ref"].as_str().is_some_and(|name| name.ends_with("/TimestampWithoutTimezone"))
    };
    let mut forms = std::iter::once(schema).chain(alternatives(schema));
    let nuance = match kind {
        None => Some(Nuance::Untyped),
        Some(Kind::Union) => Some(Nuance::Union),
        Some(Kind::Simple(Scalar::TIMESTAMP)) if forms.any(is_zoneless) => Some(Nuance::Zoneless),
        Some(Kind::Simple(Scalar::INT64)) if forms.any(|form| type_names(form).contains(&"number")) => {
            Some(Nuance::WholeNumber)
        }
        _ => None,
    };
    Field { nuance, ..Field::new(name, data_type(kind)) }
}

fn data_type(kind: Option<Kind>) -> DataType {
    match kind {
        None => DataType::UNKNOWN,
        Some(Kind::Simple(scalar)) => DataType::nullable(scalar),
        Some(Kind::ArrayOf(scalar)) => DataType::array_of(scalar),
        Some(Kind::Object) => DataType::nullable(Scalar::Json),
        Some(Kind::Json | Kind::Union) => DataType::nullable(Scalar::String),
    }
}

/// `None` if the schema names no type but null.
fn kind(schema: &Value) -> Option<Kind> {
    if let Some(reference) = schema["$ref"].as_str() {
        return well_known(reference.strip_prefix("WellKnownTypes.json#/definitions/")?).map(Kind::Simple);
    }
    one_of(type_names(schema).into_iter().filter_map(|name| named_kind(name, schema)))
        .or_else(|| one_of(alternatives(schema).filter_map(kind)))
        .or_else(|| schema.get("properties").map(|_| Kind::Object))
}

fn one_of(kinds: impl Iterator<Item = Kind>) -> Option<Kind> {
    kinds.reduce(|one, other| if one == other { one } else { Kind::Union })
}

fn named_kind(name: &str, schema: &Value) -> Option<Kind> {
    Some(Kind::Simple(match (name, schema["format"].as_str(), schema["airbyte_type"].as_str()) {
        ("string", Some("date"), _) => Scalar::Date32,
        ("string", Some("date-time"), _) => Scalar::TIMESTAMP,
        ("string", ..) => Scalar::String,
        ("boolean", ..) => Scalar::Bool,
        ("integer" | "int", ..) | ("number", _, Some("integer")) => Scalar::INT64,
        ("number", ..) => Scalar::Float64,
        ("object", ..) => return Some(Kind::Object),
        ("array", ..) => {
            let element = kind(&schema["items"]).or_else(|| one_of(items(&schema["items"]).iter().filter_map(kind)));
            return Some(if let Some(Kind::Simple(scalar)) = element { Kind::ArrayOf(scalar) } else { Kind::Json });
        }
        _ => return None,
    }))
}

fn well_known(name: &str) -> Option<Scalar> {
    Some(match name {
        "Boolean" => Scalar::Bool,
        "Integer" => Scalar::INT64,
        "Number" => Scalar::Float64,
        "Date" => Scalar::Date32,
        "TimestampWithTimezone" | "TimestampWithoutTimezone" => Scalar::TIMESTAMP,
        "String" | "BinaryData" | "TimeWithTimezone" | "TimeWithoutTimezone" => Scalar::String,
        _ => return None,
    })
}
