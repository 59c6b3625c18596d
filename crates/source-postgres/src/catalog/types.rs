//! From a type's number to its kind, through domains and arrays.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use crate::client::Connection;
use crate::fault::Outcome;
use crate::values::Kind;

/// Every table has a row type and an array of that, which are many and need no entry.
const TYPES: &str = "SELECT t.oid::int8 AS oid, t.typbasetype::int8 AS domain_of, t.typtypmod AS modifier, \
        t.typelem::int8 AS element, t.typdelim = ',' AS has_commas, coalesce(p.prosrc, '') AS send_function, \
        CASE WHEN t.typtype = 'e' THEN (SELECT json_object_agg(oid::int8, enumlabel) FROM pg_enum WHERE enumtypid = t.oid) END AS labels \
    FROM pg_type t LEFT JOIN pg_proc p ON p.oid = t.typsend \
    WHERE NOT EXISTS (SELECT FROM pg_class WHERE reltype = t.oid AND relkind <> 'c') \
        AND NOT EXISTS (SELECT FROM pg_class WHERE reltype = t.typelem AND reltype <> 0 AND relkind <> 'c')";

#[derive(Debug, Default)]
pub(crate) struct Types(HashMap<u32, Type>);

#[derive(Debug, Deserialize)]
struct Type {
    oid: u32,
    domain_of: u32,
    modifier: i32,
    element: u32,
    has_commas: bool,
    send_function: String,
    labels: Option<BTreeMap<u32, String>>,
}

impl Types {
    pub(super) fn read(connection: &mut Connection) -> Outcome<Self> {
        Ok(Self(connection.select::<Type>(TYPES)?.into_iter().map(|entry| (entry.oid, entry)).collect()))
    }

    /// The values of an enum by their numbers, also through a domain or an array.
    pub fn labels(&self, oid: u32) -> Option<&BTreeMap<u32, String>> {
        let found = self.0.get(&oid)?;
        found.labels.as_ref().or_else(|| self.labels(found.domain_of.max(found.element)))
    }

    /// The kind, and the modifier that applies to it. A type that has been dropped since is only its text.
    pub fn resolve(&self, oid: u32, modifier: i32) -> (Kind, i32) {
        match self.0.get(&oid) {
            None => (Kind::OTHER, modifier),
            Some(domain) if domain.domain_of != 0 => self.resolve(domain.domain_of, domain.modifier),
            Some(array) if array.send_function == "array_send" && array.has_commas => {
                let (element, modifier) = self.resolve(array.element, modifier);
                (Kind { array: true, ..if element.array { Kind::OTHER } else { element } }, modifier)
            }
            Some(other) => (Kind::of_send_function(&other.send_function), modifier),
        }
    }
}
