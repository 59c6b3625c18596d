//! What all named resources share: list, create, read, edit, replace and delete, with their rules for secrets.

mod describe;
mod edit;
mod handlers;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use utoipa::ToSchema;

pub use chferry_api::noun;

use crate::{App, Problem, Reply};
pub use edit::{Draft, keep_blank, unsaved};
pub use handlers::routes;

/// A kind of resource. `Self` is what a user writes: it has a `name`, and is stored as it is, encrypted.
///
/// Every method may block. Changes to one resource come one at a time.
pub trait Resource: Serialize + DeserializeOwned + ToSchema + Send + Sized + 'static {
    /// As in its path, such as `pools`.
    const KIND: &str;
    /// JSON pointers, such as `/basic_auth/password`. They are never shown, and a blank one keeps its stored value.
    const SECRETS: &[&str] = &[];
    /// The fields that cannot change, besides `name`. Terraform replaces the resource instead.
    const FIXED: &[&str] = &[];
    /// The fields that name another resource, each with that one's kind.
    const REFERENCES: &[(&str, &str)] = &[];

    /// What replies add to the user's fields. It is an object, and its fields have other names than those.
    type Status: Serialize + ToSchema;

    /// Refuses what is wrong whatever the world is like. It changes nothing, since a dry run calls it too.
    fn validate(&mut self, _old: Option<&Self>, _app: &App) -> Reply<()> {
        Ok(())
    }

    /// Does the work of a creation or a change, before it is stored. An error refuses it.
    fn saving(&mut self, _old: Option<&Self>, _app: &Arc<App>) -> Reply<()> {
        Ok(())
    }

    /// Called once it is stored.
    fn saved(&self, _old: Option<&Self>, _app: &Arc<App>) -> Reply<()> {
        Ok(())
    }

    /// Does the work of a deletion, before the record is removed. An error refuses it.
    fn deleting(&self, _drop_data: bool, _app: &Arc<App>) -> Reply<()> {
        Ok(())
    }

    /// As `deleting`, under `?force=true`: it gives up on what cannot be cleared away.
    fn abandoning(&self, app: &Arc<App>) -> Reply<()> {
        self.deleting(false, app)
    }

    /// Called for each of a list, so it is quick. `base_url` is where the caller reaches the server.
    fn status(&self, app: &App, base_url: &str) -> Reply<Self::Status>;

    /// The one that the server's flags define, which cannot be changed.
    fn built_in(_app: &App) -> Option<Self> {
        None
    }

    /// Completes a secret that a `PATCH` gives only a part of.
    fn patch_secrets(_patch: &mut Value, _old: &Value) {}

    /// Fills the blank secrets of an edited document from the stored one.
    fn keep_secrets(new: &mut Value, old: &Value) {
        edit::keep_blank(Self::SECRETS, new, old);
    }

    /// Makes a document fit to be shown.
    fn present(document: &mut Value) {
        Self::SECRETS.iter().for_each(|secret| edit::remove(document, secret));
    }
}

impl App {
    /// The resource of this name, or a 404.
    pub(crate) fn find<R: Resource>(&self, name: &str) -> Reply<R> {
        let found = self.store.get(R::KIND, name)?.or_else(|| built_in_named(self, name));
        found.ok_or_else(|| Problem::not_found(format!("there is no {} `{name}`", noun(R::KIND))))
    }

    pub(crate) fn all<R: Resource>(&self) -> Reply<Vec<R>> {
        Ok(R::built_in(self).into_iter().chain(self.store.list(R::KIND)?).collect())
    }
}

fn built_in_named<R: Resource>(app: &App, name: &str) -> Option<R> {
    R::built_in(app).filter(|built_in| json!(built_in)["name"] == name)
}

/// A resource as replies have it.
pub fn show<R: Resource>(resource: &R, app: &App, base_url: &str) -> Reply<Value> {
    let mut document = json!(resource);
    R::present(&mut document);
    if let (Some(fields), Value::Object(status)) = (document.as_object_mut(), json!(resource.status(app, base_url)?)) {
        fields.extend(status);
    }
    Ok(document)
}

/// The resources that are being changed.
#[derive(Default)]
pub struct Edits {
    busy: Mutex<HashSet<(&'static str, String)>>,
    freed: Condvar,
}

pub struct Editing<'a>(&'a Edits, (&'static str, String));

impl Edits {
    /// Waits until nobody else changes this resource, and keeps them out while the result lives.
    pub fn begin(&self, kind: &'static str, name: &str) -> Editing<'_> {
        let key = (kind, name.to_owned());
        self.freed.wait_while(&mut self.busy.lock(), |busy| !busy.insert(key.clone()));
        Editing(self, key)
    }
}

impl Drop for Editing<'_> {
    fn drop(&mut self) {
        self.0.busy.lock().remove(&self.1);
        self.0.freed.notify_all();
    }
}
