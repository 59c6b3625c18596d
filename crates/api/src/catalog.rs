//! The kinds of resource and their fields, as read from a server's OpenAPI document. `chferry apply` and the Terraform
//! provider know no field but through this.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Serialize, Deserialize)]
pub struct Kind {
    /// As in its path, such as `pools`.
    pub name: String,
    pub description: String,
    /// The fields that name another resource, each with that one's kind.
    pub references: Vec<(String, String)>,
    /// The fields that cannot change.
    pub fixed: Vec<String>,
    pub fields: Vec<Field>,
    /// The texts that the server makes up, and that then stay as they are.
    pub outputs: Vec<Field>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub shape: Shape,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_required: bool,
    /// Replies lack it, or a part of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_secret: bool,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub default: Value,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Text,
    Number,
    Switch,
    List(Box<Shape>),
    Object(Vec<Field>),
    /// Any JSON object.
    Free,
}

/// What the schema of a resource says under `x-resource`.
#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub kind: String,
    /// The schema of what replies add.
    pub status: String,
    /// JSON pointers.
    pub secrets: Vec<String>,
    pub fixed: Vec<String>,
    pub references: Vec<(String, String)>,
}

impl Kind {
    /// Each comes after the kinds that it refers to.
    pub fn all_in(openapi: &Value) -> Vec<Self> {
        let schemas = &openapi["components"]["schemas"];
        let read = |schema: &Value| {
            let facts = Facts::deserialize(&schema["x-resource"]).ok()?;
            let reader = Reader { schemas, secrets: &facts.secrets };
            let status = &schemas[&facts.status];
            let mut outputs = reader.fields(status, "");
            outputs.retain(|field| status["properties"][&field.name]["type"] == "string" || field.is_secret);
            Some(Self {
                description: text(&schema["description"]),
                fields: reader.fields(schema, ""),
                outputs,
                name: facts.kind,
                references: facts.references,
                fixed: facts.fixed,
            })
        };
        let mut kinds =
            Vec::from_iter(schemas.as_object().into_iter().flatten().filter_map(|(_, schema)| read(schema)));
        kinds.sort_by_key(|kind| (!kind.references.is_empty(), kind.name.clone()));
        kinds
    }

    pub fn noun(&self) -> &str {
        crate::noun(&self.name)
    }
}

struct Reader<'a> {
    schemas: &'a Value,
    secrets: &'a [String],
}

impl Reader<'_> {
    fn fields(&self, object: &Value, pointer: &str) -> Vec<Field> {
        let required = object["required"].as_array().map_or(&[][..], Vec::as_slice);
        let field = |(name, schema): (&String, &Value)| {
            let pointer = format!("{pointer}/{name}");
            let inner = self.alternative(schema);
            Field {
                name: name.clone(),
                shape: self.shape(schema, &pointer),
                description: text(schema.get("description").unwrap_or(&inner["description"])),
                is_required: required.iter().any(|required| required == name),
                is_secret: self.secrets.contains(&pointer) || schema["format"] == "password",
                default: schema.get("default").unwrap_or(&inner["default"]).clone(),
            }
        };
        object["properties"].as_object().into_iter().flatten().map(field).collect()
    }

    /// Of a schema that allows null besides, the other part.
    fn alternative<'a>(&self, schema: &'a Value) -> &'a Value {
        let mut choices = ["oneOf", "allOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
        choices.find(|choice| choice["type"] != "null").unwrap_or(schema)
    }

    fn shape(&self, schema: &Value, pointer: &str) -> Shape {
        let schema = self.alternative(schema);
        let named = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next());
        let schema = named.map_or(schema, |name| &self.schemas[name]);
        match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("string") => Shape::Text,
            Some("integer" | "number") => Shape::Number,
            Some("boolean") => Shape::Switch,
            Some("array") => Shape::List(Box::new(self.shape(&schema["items"], pointer))),
            _ if schema["properties"].is_object() => Shape::Object(self.fields(schema, pointer)),
            _ => Shape::Free,
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().replace('\n', " ")
}
