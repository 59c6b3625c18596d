//! What a connector says about its config: which values are secret, what is missing, and how to tell a person.

use std::fmt::Write;

use serde_json::Value;

/// A connector's `connectionSpecification`, which is a JSON Schema.
pub struct Spec(pub Value);

impl Spec {
    pub fn is_secret(&self, path: &[String]) -> bool {
        marks_secret(&self.0, path)
    }

    /// Only what is surely wrong: the connector judges the rest. No value is quoted.
    pub fn problems(&self, config: &Value) -> Vec<String> {
        let mut problems = Vec::new();
        find_problems(&self.0, config, "", &mut problems);
        problems
    }

    /// One field a line, required ones first.
    pub fn describe(&self) -> String {
        let mut text = String::new();
        describe_fields(&self.0, 1, &mut text);
        if text.is_empty() {
            "the connector has no settings: give --config a file that holds {}".to_owned()
        } else {
            format!("give --config a JSON file with these fields:{text}")
        }
    }
}

/// The names in a schema's `type`, which is one or a list.
pub fn type_names(schema: &Value) -> Vec<&str> {
    match &schema["type"] {
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        name => name.as_str().into_iter().collect(),
    }
}

pub fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["oneOf", "anyOf", "allOf"].into_iter().flat_map(|keyword| items(&schema[keyword]))
}

/// Empty for anything but an array.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn marks_secret(schema: &Value, path: &[String]) -> bool {
    schema.is_object()
        && (schema["airbyte_secret"] == true
            || alternatives(schema).any(|alternative| marks_secret(alternative, path))
            || path.split_first().is_some_and(|(key, rest)| {
                let children = [&schema["properties"][key], &schema["items"], &schema["additionalProperties"]];
                children.into_iter().any(|child| marks_secret(child, rest))
            }))
}

fn find_problems(schema: &Value, object: &Value, prefix: &str, problems: &mut Vec<String>) {
    for name in items(&schema["required"]).iter().filter_map(Value::as_str) {
        let field = &schema["properties"][name];
        if object.get(name).is_none() && field.get("default").or(field.get("const")).is_none() {
            problems.push(format!("`{prefix}{name}` is missing"));
        }
    }
    for (name, field) in properties(schema) {
        let (value, types) = (&object[name], type_names(field));
        if !value.is_null() && !types.is_empty() && !types.iter().any(|name| is_of_type(value, name)) {
            problems.push(format!("`{prefix}{name}` must be of type {}", types.join(" or ")));
        } else if value.is_object() {
            find_problems(field, value, &format!("{prefix}{name}."), problems);
        }
    }
}

fn is_of_type(value: &Value, type_name: &str) -> bool {
    match type_name {
        "string" => value.is_string(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "null" => value.is_null(),
        _ => true,
    }
}

fn describe_fields(schema: &Value, depth: usize, text: &mut String) {
    let indent = "  ".repeat(depth);
    let is_required = |name: &str| items(&schema["required"]).iter().any(|required| required == name);
    let mut fields: Vec<_> =
        properties(schema).filter(|(name, field)| is_required(name) || field["airbyte_hidden"] != true).collect();
    fields.sort_by_key(|(name, _)| !is_required(name));
    for (name, field) in fields {
        let _ = write!(text, "\n{indent}{name} ({})", traits(field, is_required(name)).join(", "));
        if let Some(description) = field["description"].as_str().or(field["title"].as_str()) {
            let _ = write!(text, ": {}", plain_text(description));
        }
        describe_fields(field, depth + 1, text);
        describe_fields(&field["items"], depth + 1, text);
    }
    for (index, choice) in alternatives(schema).filter(|choice| properties(choice).next().is_some()).enumerate() {
        let title = choice["title"].as_str().map(|title| format!(" {title}")).unwrap_or_default();
        let _ = write!(text, "\n{indent}{}{title}:", if index == 0 { "either" } else { "or" });
        describe_fields(choice, depth + 1, text);
    }
}

fn traits(field: &Value, is_required: bool) -> Vec<String> {
    let mut traits = vec![type_names(field).join(" or "), if is_required { "required" } else { "optional" }.to_owned()];
    traits.extend((field["airbyte_secret"] == true).then(|| "secret".to_owned()));
    let labels = [("const", "always"), ("enum", "one of"), ("default", "default")];
    traits.extend(labels.iter().filter_map(|(keyword, label)| Some(format!("{label} {}", field.get(keyword)?))));
    traits.retain(|text| !text.is_empty());
    traits
}

/// Descriptions are written for a web page.
fn plain_text(html: &str) -> String {
    let mut pieces = html.split('<');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_tag = piece.starts_with(|first: char| first.is_ascii_lowercase() || first == '/');
        match piece.split_once('>').filter(|_| is_tag) {
            Some((_, after)) => text.push_str(after),
            None => text.extend(["<", piece]),
        }
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
