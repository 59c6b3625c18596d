//! The collections that there are, and the fields that their first documents have.

use std::collections::HashSet;

use mongodb::bson::{Bson, Document, doc};
use serde::{Deserialize, Serialize};

use chferry_core::source::{FieldList, Stream, Updates};
use chferry_core::{Rows, Shape};
use chferry_database::{Halt, engine};

use crate::client::Client;
use crate::fault::{Fault, Outcome};
use crate::values::{Element, Elements, Writer, kind};

const SYSTEM_DATABASES: [&str; 3] = ["admin", "config", "local"];
const SAMPLED_DOCUMENTS: i32 = 100;

pub struct Collection {
    /// Its index in the plan, if it is read.
    pub(crate) stream: usize,
    pub(crate) database: String,
    pub(crate) name: String,
    pub(crate) form: Form,
    /// A collection that is created anew has another.
    pub(crate) uuid: String,
    pub(crate) is_capped: bool,
    /// The server keeps each document as an update left it.
    pub(crate) has_images: bool,
    /// For a new layout.
    pub(crate) has_text_ids: Option<bool>,
    /// It is read in the order of `_id`, whose values a position then holds.
    pub(crate) is_ordered: bool,
    /// The ids that a snapshot leaves to the change stream.
    pub(crate) left_to_log: HashSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Collection,
    TimeSeries,
    View,
}

/// What a position keeps of its collection.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    pub(crate) uuid: String,
    /// Whether all its ids were strings when it was first read; `None` until it has had one. It decides how the others are
    /// spelled, so it must not change.
    pub(crate) has_text_ids: Option<bool>,
}

/// The collections of the URL's database, or of all.
pub(crate) fn read(client: &Client, halt: &Halt) -> Outcome<Vec<Collection>> {
    let databases = match &client.database {
        Some(database) => vec![database.clone()],
        None => {
            let reply = client.command(halt, "admin", doc! {"listDatabases": 1, "nameOnly": true})?;
            let listed = reply.get_array("databases").map_err(|_| Fault::malformed())?;
            let names = listed.iter().filter_map(|database| database.as_document()?.get_str("name").ok());
            names.filter(|name| !SYSTEM_DATABASES.contains(name)).map(String::from).collect()
        }
    };
    let mut all = Vec::new();
    for database in databases {
        all.extend(list(client, halt, &database, doc! {})?);
    }
    all.sort_by_key(Collection::label);
    Ok(all)
}

fn list(client: &Client, halt: &Halt, database: &str, filter: Document) -> Outcome<Vec<Collection>> {
    let collection = |listed: &Vec<u8>| {
        let inside = |path: &[&str]| {
            let (last, parents) = path.split_last()?;
            let parent =
                parents.iter().try_fold(&listed[..], |document, name| Some(Elements::get(document, name)?.value));
            Elements::get(parent?, last)
        };
        let is_on = |path| inside(path).is_some_and(|flag| flag.value == [1]);
        let form = match inside(&["type"])?.text() {
            b"collection" => Form::Collection,
            b"timeseries" => Form::TimeSeries,
            _ => Form::View,
        };
        Some(Collection {
            stream: 0,
            database: database.into(),
            name: String::from_utf8_lossy(inside(&["name"])?.text()).into(),
            form,
            uuid: inside(&["info", "uuid"]).map(Element::stored).unwrap_or_default(),
            is_capped: is_on(&["options", "capped"]),
            has_images: is_on(&["options", "changeStreamPreAndPostImages", "enabled"]),
            has_text_ids: None,
            is_ordered: form == Form::Collection,
            left_to_log: HashSet::new(),
        })
    };
    let listed = client.all(halt, database, doc! {"listCollections": 1, "filter": filter})?;
    listed.iter().map(collection).collect::<Option<_>>().ok_or_else(Fault::malformed)
}

impl Collection {
    pub(crate) fn label(&self) -> String {
        format!("{}.{}", self.database, self.name)
    }

    /// It is another whenever a read that is under way cannot go on.
    pub(crate) fn fingerprint(&self) -> String {
        format!("{} {}", self.uuid, self.is_ordered)
    }

    pub(crate) fn is_system(&self) -> bool {
        self.form == Form::View || self.name.starts_with("system.") || self.name.starts_with("enxcol_.")
    }

    /// One that the user may not read has no fields, so that the others can still be synced.
    pub(crate) fn describe(&self, client: &Client, halt: &Halt) -> Outcome<Stream> {
        let is_plain = self.form == Form::Collection;
        let mut stream = Stream {
            name: self.name.clone(),
            namespace: Some(self.database.clone()),
            in_default_namespace: client.database.is_some(),
            fields_are: FieldList::Sampled,
            key: Vec::from_iter(is_plain.then(|| "_id".into())),
            incremental: true,
            repeatable: true,
            updates: if is_plain { Updates::FromLog } else { Updates::Unknown },
            system: self.is_system(),
            ..Stream::default()
        };
        if stream.system {
            return Ok(stream);
        }
        if let Some(stats) = unless_refused(client.command(halt, &self.database, doc! {"collStats": &self.name}))? {
            let number = |name| match stats.get(name)? {
                Bson::Double(number) => Some(*number as u64),
                other => other.as_i64().or(other.as_i32().map(i64::from)).map(|number| number as u64),
            };
            (stream.estimated_rows, stream.estimated_bytes) = (number("count"), number("size"));
        }
        let (sample, shape) = (unless_refused(self.sample(client, halt, SAMPLED_DOCUMENTS))?, Shape::inferring());
        // Too many fields are an error only for a sync that takes this collection.
        let decoded = Rows::new(shape.clone()).decode(None, |rows| {
            let mut writer = Writer::new(rows, None);
            Ok(sample.iter().flatten().try_for_each(|document| writer.write(rows, document, ""))?)
        });
        stream.fields = decoded.map(|_| shape.fields()).unwrap_or_default();
        Ok(stream)
    }

    pub(crate) fn sample(&self, client: &Client, halt: &Halt, count: i32) -> Outcome<Vec<Vec<u8>>> {
        client.all(halt, &self.database, doc! {"find": &self.name, "limit": count, "singleBatch": true})
    }

    /// Ids sort by their type first, so the two ends tell of all.
    pub(crate) fn look_at_ids(&mut self, client: &Client, halt: &Halt) -> Outcome<()> {
        for order in [1, -1] {
            let find = doc! {"find": &self.name, "sort": {"_id": order}, "projection": {"_id": 1}, "limit": 1};
            if let Some(end) = client.all(halt, &self.database, find)?.first() {
                *self.has_text_ids.get_or_insert(true) &=
                    Elements::get(end, "_id").is_some_and(|id| id.kind == kind::STRING);
            }
        }
        Ok(())
    }

    /// A query of a collection that is gone finds nothing, and does not fail.
    pub(crate) fn require_unchanged(&self, client: &Client, halt: &Halt) -> Outcome<()> {
        let now = list(client, halt, &self.database, doc! {"name": &self.name})?;
        if now.first().is_some_and(|now| now.uuid == self.uuid) { Ok(()) } else { Err(Fault::Altered) }
    }
}

impl engine::Table for Collection {
    fn stream(&self) -> usize {
        self.stream
    }
}

fn unless_refused<T>(answer: Outcome<T>) -> Outcome<Option<T>> {
    match answer {
        Err(Fault::Refused(_) | Fault::Altered) => Ok(None),
        answer => answer.map(Some),
    }
}
