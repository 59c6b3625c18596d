//! The TOML file: its resources, and the line on which each of their fields stands.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use chferry_api::catalog::{Field, Kind, Shape};
use chferry_core::{Error, Result};
use chferry_source_airbyte::expand_environment;

pub struct File {
    path: String,
    text: String,
}

/// One resource, as the file wants it.
pub struct Wanted<'a> {
    pub kind: &'a Kind,
    pub name: String,
    pub document: Value,
    /// Where each field starts in the file, by its path as the server writes it. The empty path is the resource's.
    offsets: HashMap<String, usize>,
}

impl Wanted<'_> {
    /// A field that is not the user's to give. The server ignores those of its own replies, such as a `token`.
    pub fn foreign_field(&self) -> Option<&str> {
        let mut given = self.document.as_object()?.keys().map(String::as_str);
        given.find(|name| field_named(&self.kind.fields, name).is_none())
    }
}

fn field_named<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    fields.iter().find(|field| field.name == name)
}

impl File {
    /// Refuses what is not TOML, before any server is asked.
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)
            .map_err(|error| Error::usage(format!("cannot read {}", path.display())).with_cause(error))?;
        let file = Self { path: path.display().to_string(), text };
        file.parse()?;
        Ok(file)
    }

    /// The error does not quote the line, which may hold a secret.
    fn parse(&self) -> Result<DeTable<'_>> {
        let parsed = DeTable::parse(&self.text).map(Spanned::into_inner);
        parsed.map_err(|error| self.error_at(error.span().map_or(0, |span| span.start), error.message()))
    }

    /// In the order of `kinds`, and within a kind in that of the file.
    pub fn resources<'a>(&self, kinds: &'a [Kind]) -> Result<Vec<Wanted<'a>>> {
        let mut all = Vec::new();
        for (section, content) in &self.parse()? {
            let is_meant = |kind: &Kind| [kind.name.as_str(), kind.noun()].contains(&section.get_ref().as_ref());
            let order = kinds.iter().position(is_meant).ok_or_else(|| {
                let names = Vec::from_iter(kinds.iter().map(|kind| kind.name.as_str())).join(", ");
                self.error_at(section.span().start, &format!("`{section}` is no kind of resource"))
                    .with_hint(format!("the kinds are {names}"))
            })?;
            let entries: Vec<_> = match content.get_ref() {
                DeValue::Array(items) => items.iter().map(|item| (None, item)).collect(),
                DeValue::Table(named) => {
                    named.iter().map(|(name, item)| (Some(name.get_ref().as_ref()), item)).collect()
                }
                _ => vec![(None, content)],
            };
            for (name, entry) in entries {
                all.push((order, entry.span().start, self.resource(&kinds[order], name, entry)?));
            }
        }
        all.sort_by_key(|(order, offset, _)| (*order, *offset));
        let all = Vec::from_iter(all.into_iter().map(|(.., wanted)| wanted));
        let mut seen = std::collections::HashSet::new();
        match all.iter().find(|wanted| !seen.insert((&wanted.kind.name, &wanted.name))) {
            Some(twice) => Err(self.error_in(twice, Some("name"), "it is in the file twice")),
            None => Ok(all),
        }
    }

    fn resource<'a>(&self, kind: &'a Kind, key: Option<&str>, entry: &Spanned<DeValue<'_>>) -> Result<Wanted<'a>> {
        let mut offsets = HashMap::new();
        let misshapen = |why: &str| {
            self.error_at(entry.span().start, why)
                .with_hint(format!("start each with [{0}.NAME], or with [[{0}]] and a `name`", kind.name))
        };
        let Value::Object(mut fields) =
            self.convert(entry, &Shape::Object(kind.fields.clone()), String::new(), &mut offsets)?
        else {
            return Err(misshapen(&format!("a {} is a table", kind.noun())));
        };
        let name = fields.entry("name").or_insert_with(|| key.into()).as_str().map(str::to_owned);
        let name = name.filter(|name| !name.is_empty()).ok_or_else(|| misshapen("it has no name"))?;
        // The file is the whole truth: what it lacks is reset.
        for field in &kind.fields {
            fields.entry(&field.name).or_insert(Value::Null);
        }
        Ok(Wanted { kind, name, document: fields.into(), offsets })
    }

    fn convert(
        &self,
        value: &Spanned<DeValue<'_>>,
        shape: &Shape,
        path: String,
        offsets: &mut HashMap<String, usize>,
    ) -> Result<Value> {
        let wrong = |why: &str| self.error_at(value.span().start, &format!("`{path}`: {why}"));
        offsets.insert(path.clone(), value.span().start);
        Ok(match value.get_ref() {
            DeValue::String(text) => {
                let expanded = expand_environment(text).map_err(|why| wrong(&why))?;
                // The environment has only text, also for a port.
                let typed = match shape {
                    Shape::Number if expanded != *text => expanded.trim().parse().ok().map(Value::Number),
                    Shape::Switch if expanded != *text => expanded.trim().parse().ok().map(Value::Bool),
                    _ => None,
                };
                typed.unwrap_or_else(|| expanded.into())
            }
            DeValue::Integer(integer) => {
                i64::from_str_radix(integer.as_str(), integer.radix()).map_err(|_| wrong("it is too large"))?.into()
            }
            DeValue::Float(float) => {
                let number = float.as_str().parse().ok().and_then(serde_json::Number::from_f64);
                number.ok_or_else(|| wrong("it is not a finite number"))?.into()
            }
            DeValue::Boolean(switch) => (*switch).into(),
            DeValue::Datetime(time) => time.to_string().into(),
            DeValue::Array(items) => {
                let shape = if let Shape::List(item) = shape { item } else { &Shape::Free };
                let convert = |(index, item)| self.convert(item, shape, format!("{path}[{index}]"), offsets);
                items.iter().enumerate().map(convert).collect::<Result<_>>()?
            }
            DeValue::Table(_) if matches!(shape, Shape::Text | Shape::Number | Shape::Switch) => {
                return Err(wrong("it cannot be a table").with_hint("\"${NAME}\" reads an environment variable"));
            }
            DeValue::Table(members) => {
                let fields = if let Shape::Object(fields) = shape { &fields[..] } else { &[] };
                let mut object = Map::new();
                for (key, member) in members {
                    let path = if path.is_empty() { key.to_string() } else { format!("{path}.{key}") };
                    let shape = field_named(fields, key.get_ref()).map_or(&Shape::Free, |field| &field.shape);
                    object.insert(key.to_string(), self.convert(member, shape, path, offsets)?);
                }
                object.into()
            }
        })
    }

    /// Points to `field`, or to the nearest thing around it that the file has.
    pub fn error_in(&self, wanted: &Wanted<'_>, field: Option<&str>, why: &str) -> Error {
        let mut around = std::iter::successors(field, |path| Some(&path[..path.rfind(['.', '['])?])).chain([""]);
        let offset = around.find_map(|path| wanted.offsets.get(path)).copied().unwrap_or_default();
        self.error_at(offset, &format!("{} `{}`: {why}", wanted.kind.noun(), wanted.name))
    }

    fn error_at(&self, offset: usize, why: &str) -> Error {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        Error::usage(format!("{}:{line}: {}", self.path, why.trim_end()))
    }
}
