//! The streams whose records are wanted, and how a message finds its own.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chferry_core::source::StreamPlan;
use chferry_core::{Role, Shape};
use serde_json::Value;

use crate::catalog::Entry;

pub struct Target {
    /// What events call this stream.
    pub id: usize,
    pub name: String,
    pub namespace: Option<String>,
    pub shape: Arc<Shape>,
    /// Fields that are filled from deeper in the record, each with its path.
    pub nested: Vec<(String, Vec<String>)>,
    /// The fields that the catalog gives a type.
    pub typed: HashSet<String>,
}

impl Target {
    pub fn new(id: usize, entry: &Entry, StreamPlan { stream, shape, .. }: &StreamPlan) -> Self {
        let (name, namespace) = (stream.name.clone(), stream.namespace.clone());
        let typed = stream.fields.iter().filter(|field| field.data_type.is_known()).map(|field| field.name.clone());
        Self { id, name, namespace, shape: shape.clone(), nested: entry.nested_fields(stream), typed: typed.collect() }
    }
}

/// A stream's namespace and, if it is wanted, its id.
type Namesake = (Option<String>, Option<usize>);

pub struct Targets {
    by_id: HashMap<usize, Target>,
    by_name: HashMap<Vec<u8>, Vec<Namesake>>,
    /// Takes the broken records that name no stream.
    pub first: usize,
    /// A broken line can hold any stream's record, so it is then kept nowhere.
    pub any_excludes: bool,
    /// See [`Self::relayed`].
    pub is_relayed: bool,
}

impl Targets {
    /// `unwanted` are the source's other streams, whose records must not be mistaken for those of a namesake.
    pub fn new<'a>(wanted: Vec<Target>, unwanted: impl Iterator<Item = (&'a str, Option<&'a str>)>) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for target in &wanted {
            by_name.entry(target.name.clone().into()).or_default().push((target.namespace.clone(), Some(target.id)));
        }
        for (name, namespace) in unwanted {
            by_name.entry(name.into()).or_default().push((namespace.map(str::to_owned), None));
        }
        let first = wanted.first().map_or(0, |target| target.id);
        let any_excludes =
            wanted.iter().flat_map(|target| target.shape.fields()).any(|field| field.role == Role::Excluded);
        Self {
            by_id: wanted.into_iter().map(|target| (target.id, target)).collect(),
            by_name,
            first,
            any_excludes,
            is_relayed: false,
        }
    }

    /// For messages that a platform passes on: every state is an event, with counts of the records before it. Nothing
    /// is a log, so any broken line is a reject, and a record of an unknown stream is an error.
    #[must_use]
    pub fn relayed(self) -> Self {
        Self { is_relayed: true, ..self }
    }

    pub fn get(&self, id: usize) -> &Target {
        &self.by_id[&id]
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    /// Some connectors give a namespace in the catalog and none in records, or the reverse. A name that only one
    /// stream has is then enough.
    pub fn find(&self, name: &[u8], namespace: Option<&[u8]>) -> Option<usize> {
        let namespace = namespace.filter(|namespace| !namespace.is_empty());
        match self.by_name.get(name)?.as_slice() {
            [(declared, id)] if declared.is_none() || namespace.is_none() => *id,
            namesakes => namesakes.iter().find(|(declared, _)| declared.as_deref().map(str::as_bytes) == namespace)?.1,
        }
    }

    /// Finds the stream of an object with `name` and `namespace`.
    pub fn described(&self, descriptor: &Value) -> Option<usize> {
        self.find(descriptor["name"].as_str()?.as_bytes(), descriptor["namespace"].as_str().map(str::as_bytes))
    }
}
