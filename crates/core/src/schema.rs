//! The fields of a stream's records.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::value::Domain;
use crate::{DataType, Evidence};

/// Fields in column order. While a sync runs, fields are only added at the end, so an index stays valid.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// The name in the source's records.
    pub name: String,
    pub data_type: DataType,
    pub role: Role,
    /// A person chose the type, so it never widens, and takes `0` and `1` as booleans and seconds as times.
    pub chosen: bool,
    /// What the field's values have needed so far. Only a [`Shape`](crate::Shape) keeps it up to date.
    pub evidence: Evidence,
    /// The text that fits, if its column does not take all.
    pub domain: Option<Domain>,
    /// As JSON, the value of a [`Role::Defaulted`] field that a record lacks, if it is not the type's own default.
    #[serde(skip)]
    pub default: Option<Arc<str>>,
    /// Only the server can work that value out, so batches note the records that lack the field.
    #[serde(skip)]
    pub has_computed_default: bool,
    /// That of its column, in which a time without one is read. `None` is UTC.
    #[serde(skip)]
    pub zone: Option<jiff::tz::TimeZone>,
    /// Only a [`Palette`](crate::Palette) heeds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nuance: Option<Nuance>,
}

/// What a source declares of a field beyond its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Nuance {
    /// Declared, but with no type.
    Untyped,
    /// Its values have one of several types.
    Union,
    /// A date and time with no zone.
    Zoneless,
    /// Declared as a number, with a remark that it is whole.
    WholeNumber,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Value,
    /// A column that a person added to the table: a record that leaves it out means the default, as in SQL.
    Defaulted,
    /// As `Defaulted`, where only the server can work out the default. The column cannot be null, and the field's
    /// nulls ask for the default.
    ServerDefaulted,
    /// A record without a fitting value here cannot be a row.
    Required,
    /// It says when the row expires, so it is required too. A delete without it gets a distant time, since a
    /// tombstone that expired would bring its row back.
    Expiry,
    /// The field reaches the destination nowhere.
    Excluded,
}

impl Field {
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            data_type,
            role: Role::Value,
            chosen: false,
            evidence: Evidence::default(),
            domain: None,
            default: None,
            has_computed_default: false,
            zone: None,
            nuance: None,
        }
    }

    /// One field for each name, in the order of first mention, with a type that holds all those given for it.
    pub fn union<'a>(fields: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let (mut union, mut places) = (Vec::<Self>::new(), HashMap::new());
        for field in fields {
            let place = *places.entry(&field.name).or_insert(union.len());
            match union.get_mut(place) {
                Some(first) => first.data_type = first.data_type.joined_with(field.data_type),
                None => union.push(field.clone()),
            }
        }
        union
    }
}

impl Schema {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }
}
