//! From a request's body to a stored resource.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use utoipa::PartialSchema;

use chferry_api::{Change, DEFAULT_DESTINATION};

use super::{Resource, built_in_named, noun};
use crate::http::body::typed;
use crate::{App, Problem, Reply};

const LONGEST_NAME: usize = 128;

/// A resource that is right in itself, and is not stored yet.
pub struct Draft<R> {
    name: String,
    new: R,
    old: Option<R>,
}

impl<R: Resource> Draft<R> {
    /// `document` is the whole resource, but for the secrets that stay.
    pub fn new(document: Value, old: Option<R>, app: &App) -> Reply<Self> {
        let name = document["name"].as_str().unwrap_or_default().to_owned();
        let mut new = read(document, old.as_ref())?;
        check_name(&name)?;
        refuse_built_in::<R>(app, &name)?;
        new.validate(old.as_ref(), app)?;
        let draft = Self { name, new, old };
        match draft.change().changed.iter().find(|field| *field == "name" || R::FIXED.contains(&field.as_str())) {
            Some(field) => Err(Problem::fixed(field, "it cannot be changed")
                .with_hint(format!("delete the {} and create it again", noun(R::KIND)))),
            None => Ok(draft),
        }
    }

    pub fn change(&self) -> Change {
        let Some(old) = &self.old else { return Change { created: true, changed: Vec::new() } };
        let (old, new) = (json!(old), json!(self.new));
        let fields = [&old, &new].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
        let mut changed = Vec::from_iter(fields.filter(|field| old[field] != new[field]).cloned());
        changed.sort();
        changed.dedup();
        Change { created: false, changed }
    }

    pub fn save(mut self, app: &Arc<App>) -> Reply<R> {
        if self.old.is_some() && self.change().changed.is_empty() {
            return Ok(self.new);
        }
        let document = json!(self.new);
        let mut uses = Vec::new();
        // Whoever deletes one of these meanwhile waits, and then finds it in use.
        let mut held = Vec::new();
        for &(field, kind) in R::REFERENCES {
            let Some(name) = document[field].as_str() else { continue };
            if (kind, name) == ("destinations", DEFAULT_DESTINATION) {
                continue;
            }
            held.push(app.edits.begin(kind, name));
            if app.store.get::<Value>(kind, name)?.is_none() {
                return Err(Problem::invalid(field, format_args!("there is no {} `{name}`", noun(kind))));
            }
            uses.push((kind, name));
        }
        self.new.saving(self.old.as_ref(), app)?;
        app.store.put_using(R::KIND, &self.name, &self.new, Some(&uses))?;
        drop(held);
        tracing::info!(kind = R::KIND, name = self.name, "{}", if self.old.is_some() { "changed" } else { "created" });
        self.new.saved(self.old.as_ref(), app)?;
        Ok(self.new)
    }
}

fn read<R: Resource>(mut document: Value, old: Option<&R>) -> Reply<R> {
    old.iter().for_each(|old| R::keep_secrets(&mut document, &json!(old)));
    // Null means the default. What a reply adds is ignored, so that a reply can be edited and sent back.
    let status = json!(R::Status::schema());
    if let Some(fields) = document.as_object_mut() {
        fields.retain(|field, value| !value.is_null() && status["properties"].get(field).is_none());
    }
    typed(&document)
}

/// A resource to try out. It needs no name; if it has a stored one's, its blank secrets are that one's.
pub fn unsaved<R: Resource>(mut document: Value, app: &App) -> Reply<R> {
    let name = document["name"].as_str().unwrap_or_default().to_owned();
    let old: Option<R> = app.store.get(R::KIND, &name)?;
    document["name"] = if old.is_some() { name } else { String::new() }.into();
    let mut resource = read(document, old.as_ref())?;
    resource.validate(None, app).map(|()| resource)
}

#[derive(Deserialize)]
pub struct Deletion {
    #[serde(default)]
    drop_data: bool,
    #[serde(default)]
    force: bool,
}

pub fn delete<R: Resource>(name: &str, Deletion { drop_data, force }: Deletion, app: &Arc<App>) -> Reply<()> {
    let _editing = app.edits.begin(R::KIND, name);
    refuse_built_in::<R>(app, name)?;
    let resource: R = app.find(name)?;
    if let Some((kind, user)) = app.store.users_of(R::KIND, name)?.first() {
        return Err(Problem::conflict(format!("the {} `{user}` uses this {}", noun(kind), noun(R::KIND)))
            .with_hint("delete or change that first"));
    }
    if force && !drop_data { resource.abandoning(app) } else { resource.deleting(drop_data, app) }?;
    app.store.remove(R::KIND, name)?;
    tracing::info!(kind = R::KIND, name, drop_data, "deleted");
    Ok(())
}

fn refuse_built_in<R: Resource>(app: &App, name: &str) -> Reply<()> {
    built_in_named::<R>(app, name).map_or(Ok(()), |_| {
        Err(Problem::conflict(format!("the {} `{name}` is built in", noun(R::KIND)))
            .in_field("name")
            .with_hint("it follows the flags of `chferry serve`; use another name"))
    })
}

/// A name is a part of URLs, so it has no slash and is no step in a path.
fn check_name(name: &str) -> Reply<()> {
    let is_forbidden = |character: char| character.is_control() || matches!(character, '/' | '\\');
    let is_usable = name.len() <= LONGEST_NAME && name.trim() == name && !name.contains(is_forbidden);
    if is_usable && !matches!(name, "" | "." | "..") {
        return Ok(());
    }
    let rule = format!("give 1 to {LONGEST_NAME} bytes, with no slash, no control character and no space at an end");
    Err(Problem::invalid("name", rule))
}

/// Puts each field of `patch` in the place of the stored one. Secrets are taken out, for `keep_secrets` to judge.
pub fn patched<R: Resource>(old: &R, patch: Map<String, Value>) -> Value {
    let (mut document, mut patch) = (json!(old), Value::Object(patch));
    R::patch_secrets(&mut patch, &document);
    R::SECRETS.iter().for_each(|secret| remove(&mut document, secret));
    patch.as_object_mut().into_iter().flatten().for_each(|(field, value)| document[field] = value.take());
    document
}

pub fn keep_blank(secrets: &[&str], new: &mut Value, old: &Value) {
    for (pointer, stored) in secrets.iter().filter_map(|pointer| Some((pointer, old.pointer(pointer)?))) {
        let is_blank = new.pointer(pointer).is_none_or(|given| given.is_null() || given == "");
        if let Some((parent, field)) = parent_of(new, pointer).filter(|_| is_blank) {
            parent.insert(field.into(), stored.clone());
        }
    }
}

pub fn remove(document: &mut Value, pointer: &str) {
    if let Some((parent, field)) = parent_of(document, pointer) {
        parent.shift_remove(field);
    }
}

fn parent_of<'a, 'b>(document: &'a mut Value, pointer: &'b str) -> Option<(&'a mut Map<String, Value>, &'b str)> {
    let (parent, field) = pointer.rsplit_once('/')?;
    Some((document.pointer_mut(parent)?.as_object_mut()?, field))
}
