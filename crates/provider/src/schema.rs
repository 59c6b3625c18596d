//! The attributes that Terraform sees.

use serde_json::{Value, json};

use chferry_api::catalog::{Field, Kind, Shape};

use crate::messages::{Attribute, Block, NESTED_LIST, NESTED_SINGLE, NestedType, Schema};

pub const ID: &str = "id";
pub const DROP_DATA: &str = "drop_data";

pub fn of_provider() -> Schema {
    let url = optional("url", &Shape::Text, "The server; unless given, CHFERRY_URL or http://127.0.0.1:8642");
    let token = optional("token", &Shape::Text, "An admin token; unless given, CHFERRY_TOKEN");
    schema("A chferry server", vec![url, Attribute { sensitive: true, ..token }])
}

pub fn of_resource(kind: &Kind) -> Schema {
    // Computed, so that a field which is left out can hold the server's default.
    let given = kind.fields.iter().map(|field| Attribute { computed: !field.is_required, ..of_field(field) });
    let made = kind.outputs.iter().map(of_field).chain([optional(ID, &Shape::Text, "The name")]);
    let made = made.map(|output| Attribute { required: false, optional: false, computed: true, ..output });
    let drop_data = optional(DROP_DATA, &Shape::Switch, "Whether destroying or replacing it also drops its tables");
    schema(&kind.description, given.chain(made).chain(has_tables(kind).then_some(drop_data)).collect())
}

pub fn has_tables(kind: &Kind) -> bool {
    kind.references.iter().any(|(_, kind)| kind == "destinations")
}

fn schema(description: &str, attributes: Vec<Attribute>) -> Schema {
    Schema { version: 1, block: Some(Block { attributes, description: description.into() }) }
}

fn of_field(field: &Field) -> Attribute {
    let plain = optional(&field.name, &field.shape, &field.description);
    Attribute { required: field.is_required, optional: !field.is_required, sensitive: field.is_secret, ..plain }
}

fn optional(name: &str, shape: &Shape, description: &str) -> Attribute {
    let (nesting, item) = match shape {
        Shape::List(item) => (NESTED_LIST, &**item),
        single => (NESTED_SINGLE, single),
    };
    let untyped =
        Attribute { name: name.into(), description: description.into(), optional: true, ..Attribute::default() };
    match item {
        Shape::Object(fields) => {
            let nested = NestedType { attributes: fields.iter().map(of_field).collect(), nesting };
            Attribute { nested_type: Some(nested), ..untyped }
        }
        _ => Attribute { r#type: type_of(shape).to_string().into(), ..untyped },
    }
}

fn type_of(shape: &Shape) -> Value {
    match shape {
        Shape::Text => json!("string"),
        Shape::Number => json!("number"),
        Shape::Switch => json!("bool"),
        Shape::Free => json!("dynamic"),
        Shape::List(item) => json!(["list", type_of(item)]),
        Shape::Object(fields) => {
            json!(["object", Value::from_iter(fields.iter().map(|field| (&field.name, type_of(&field.shape))))])
        }
    }
}
