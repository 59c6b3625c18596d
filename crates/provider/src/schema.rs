//! The attributes that Terraform sees.

use std::collections::HashMap;

use tf_provider::schema::{Attribute, AttributeConstraint, AttributeType, Block, Schema};

use chferry_api::catalog::{Field, Kind, Shape};

pub const ID: &str = "id";
pub const DROP_DATA: &str = "drop_data";

pub fn of_provider() -> Schema {
    let setting = |description, sensitive| Attribute {
        sensitive,
        ..attribute(AttributeType::String, AttributeConstraint::Optional, description)
    };
    let attributes = [
        ("url".into(), setting("The server; unless given, CHFERRY_URL or http://127.0.0.1:8642", false)),
        ("token".into(), setting("An admin token; unless given, CHFERRY_TOKEN", true)),
    ];
    schema("A chferry server", attributes.into())
}

pub fn of_resource(kind: &Kind) -> Schema {
    // Computed, so that a field which is left out can hold the server's default.
    let mut attributes = attributes(&kind.fields, AttributeConstraint::OptionalComputed);
    attributes.extend(kind.outputs.iter().map(|field| of_field(field, AttributeConstraint::Computed)));
    attributes.insert(ID.into(), attribute(AttributeType::String, AttributeConstraint::Computed, "The name"));
    if has_tables(kind) {
        let description = "Whether destroying or replacing it also drops its tables";
        attributes.insert(DROP_DATA.into(), attribute(AttributeType::Bool, AttributeConstraint::Optional, description));
    }
    schema(&kind.description, attributes)
}

pub fn has_tables(kind: &Kind) -> bool {
    kind.references.iter().any(|(_, kind)| kind == "destinations")
}

fn schema(description: &str, attributes: HashMap<String, Attribute>) -> Schema {
    Schema { version: 1, block: Block { attributes, description: description.into(), ..Block::default() } }
}

fn attributes(fields: &[Field], unless_required: AttributeConstraint) -> HashMap<String, Attribute> {
    let constraint =
        |field: &Field| if field.is_required { AttributeConstraint::Required } else { unless_required.clone() };
    fields.iter().map(|field| of_field(field, constraint(field))).collect()
}

fn of_field(field: &Field, constraint: AttributeConstraint) -> (String, Attribute) {
    let plain = attribute(type_of(&field.shape), constraint, &field.description);
    (field.name.clone(), Attribute { sensitive: field.is_secret, ..plain })
}

fn attribute(attr_type: AttributeType, constraint: AttributeConstraint, description: &str) -> Attribute {
    Attribute { attr_type, description: description.into(), constraint, sensitive: false, deprecated: false }
}

fn type_of(shape: &Shape) -> AttributeType {
    match shape {
        Shape::Text => AttributeType::String,
        Shape::Number => AttributeType::Number,
        Shape::Switch => AttributeType::Bool,
        Shape::Free => AttributeType::Any,
        Shape::Object(fields) => AttributeType::AttributeSingle(attributes(fields, AttributeConstraint::Optional)),
        Shape::List(item) => match type_of(item) {
            AttributeType::AttributeSingle(attributes) => AttributeType::AttributeList(attributes),
            item => AttributeType::List(Box::new(item)),
        },
    }
}
