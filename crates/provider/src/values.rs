//! Terraform's values, which are MessagePack, and the API's, which are JSON.

use std::collections::BTreeMap;

use rmpv::Value;
use serde_json::{Value as Json, json};

use chferry_api::catalog::{Field, Shape};
use chferry_api::client::Refusal;

use crate::messages::DynamicValue;

/// A configuration, a plan or a state.
#[derive(Clone, Default)]
pub struct Object(BTreeMap<String, Value>);

/// `None` for null, which stands for a resource that does not exist.
pub fn decode(value: &Option<DynamicValue>) -> Result<Option<Object>, Refusal> {
    let Some(DynamicValue { msgpack, .. }) = value else { return Ok(None) };
    let value = rmpv::decode::read_value(&mut &msgpack[..])
        .map_err(|_| Refusal::local("Terraform sent a value that is not MessagePack", "use a later Terraform"))?;
    Ok(value.is_map().then(|| Object(members(&value).map(|(name, value)| (name.into(), value.clone())).collect())))
}

pub fn encode(object: Option<Object>) -> DynamicValue {
    let map = |Object(members)| Value::Map(members.into_iter().map(|(name, value)| (name.into(), value)).collect());
    let mut msgpack = Vec::new();
    rmpv::encode::write_value(&mut msgpack, &object.map_or(Value::Nil, map)).expect("a vector takes any write");
    DynamicValue { msgpack, json: Vec::new() }
}

impl Object {
    pub fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Nil)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name).as_str()
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.0.insert(name.into(), value);
    }

    /// As the API takes it.
    pub fn document(&self, fields: &[Field]) -> Json {
        fields.iter().map(|field| (field.name.clone(), to_json(self.get(&field.name), &field.shape))).collect()
    }
}

/// What stands for a value that is known only after the apply.
pub fn unknown() -> Value {
    Value::Ext(0, vec![0])
}

pub fn has_unknown(value: &Value) -> bool {
    match value {
        Value::Ext(..) => true,
        Value::Array(items) => items.iter().any(has_unknown),
        _ => members(value).any(|(_, member)| has_unknown(member)),
    }
}

/// Whether Terraform lets a plan keep `prior` where the configuration says `given`: both must be null in the same places.
pub fn may_stand_for(prior: &Value, given: &Value, shape: &Shape) -> bool {
    match (shape, prior, given) {
        (Shape::Object(fields), Value::Map(_), Value::Map(_)) => fields
            .iter()
            .all(|field| may_stand_for(&prior[field.name.as_str()], &given[field.name.as_str()], &field.shape)),
        (Shape::List(item), Value::Array(prior), Value::Array(given)) => {
            prior.len() == given.len()
                && prior.iter().zip(given).all(|(prior, given)| may_stand_for(prior, given, item))
        }
        _ => prior.is_nil() == given.is_nil(),
    }
}

fn members(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_map().into_iter().flatten().filter_map(|(name, member)| Some((name.as_str()?, member)))
}

fn to_json(value: &Value, shape: &Shape) -> Json {
    match (shape, value) {
        // A value of any type comes with that type. Text is what `jsonencode` or `file` gave.
        (Shape::Free, Value::Array(typed)) => match (&typed[..], type_in(typed)) {
            ([_, Value::String(text)], _) => {
                let text = text.as_str().unwrap_or_default();
                serde_json::from_str(text).unwrap_or_else(|_| text.into())
            }
            ([_, value], r#type) => free_to_json(value, &r#type),
            _ => Json::Null,
        },
        (Shape::Object(fields), Value::Map(_)) => {
            let given = fields.iter().map(|field| (field, &value[field.name.as_str()])).filter(|(_, it)| !it.is_nil());
            given.map(|(field, member)| (field.name.clone(), to_json(member, &field.shape))).collect()
        }
        (Shape::List(item), Value::Array(items)) => items.iter().map(|each| to_json(each, item)).collect(),
        _ => free_to_json(value, &Json::Null),
    }
}

fn type_in(typed: &[Value]) -> Json {
    typed.first().and_then(Value::as_slice).and_then(|text| serde_json::from_slice(text).ok()).unwrap_or_default()
}

/// `type` is as Terraform writes one, such as `["list", "string"]`. It tells a long number, sent as text, from text.
fn free_to_json(value: &Value, r#type: &Json) -> Json {
    let is_uniform = matches!(r#type[0].as_str(), Some("list" | "set" | "map"));
    let inner = |own: &Json| if is_uniform { r#type[1].clone() } else { own.clone() };
    match value {
        Value::Boolean(switch) => json!(switch),
        Value::Integer(integer) => integer.as_i64().map_or_else(|| json!(integer.as_u64()), Json::from),
        Value::F32(_) | Value::F64(_) => json!(value.as_f64()),
        Value::String(text) if r#type == "number" => text.as_str().and_then(|it| it.parse().ok()).unwrap_or_default(),
        Value::String(text) => json!(text.as_str()),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| free_to_json(item, &inner(&r#type[1][index]))).collect()
        }
        Value::Map(_) => {
            members(value).map(|(name, member)| (name, free_to_json(member, &inner(&r#type[1][name])))).collect()
        }
        _ => Json::Null,
    }
}

/// A field as a reply has it. A secret that the reply lacks is blank, which to the server means "as it is".
pub fn from_reply(object: &Json, field: &Field) -> Value {
    match &object[&field.name] {
        Json::Null if field.is_secret => from_json(&json!(""), &field.shape),
        Json::Null => from_json(&field.default, &field.shape),
        value => from_json(value, &field.shape),
    }
}

pub fn from_json(value: &Json, shape: &Shape) -> Value {
    match (shape, value) {
        (_, Json::Null) => Value::Nil,
        (Shape::Free, _) => {
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            Value::Array(vec![Value::Binary(br#""string""#.into()), text.into()])
        }
        (Shape::Object(fields), _) => {
            Value::Map(fields.iter().map(|field| (field.name.as_str().into(), from_reply(value, field))).collect())
        }
        (Shape::List(item), Json::Array(items)) => items.iter().map(|each| from_json(each, item)).collect(),
        (_, Json::Bool(switch)) => (*switch).into(),
        (_, Json::String(text)) => text.as_str().into(),
        (_, number) => number.as_i64().map_or_else(|| number.to_string().into(), Value::from),
    }
}
