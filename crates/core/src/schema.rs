//! The fields of a stream's records.

use serde::{Deserialize, Serialize};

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Value,
    /// A column that a person added to the table: a record that leaves it out means the default, as in SQL.
    Defaulted,
    /// A record without a fitting value here cannot be a row.
    Required,
    /// The field reaches the destination nowhere.
    Excluded,
}

impl Field {
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self { name: name.into(), data_type, role: Role::Value, chosen: false, evidence: Evidence::default() }
    }
}

impl Schema {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }
}
