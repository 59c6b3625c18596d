//! An Airbyte connector's config, which both its user and the connector change.
//!
//! The source keeps what the user gave. What the connector has rotated is kept beside it, and counts for as long as
//! the user leaves that value alone. So applying the same file again never brings back a dead token.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use chferry_api::source::Source;
use chferry_core::source::KeptConfig;

use crate::resource::Resource;
use crate::{App, Reply};

const ROTATIONS: &str = "source_rotations";

#[derive(Serialize, Deserialize)]
struct Rotation {
    connector: String,
    given: Value,
    rotated: Value,
}

/// The config as it is now. A source that is not stored has nowhere to keep a change.
pub fn kept(app: &Arc<App>, source: &Source) -> Reply<KeptConfig> {
    let (name, connector) = (source.name.clone(), connector(&source.url).to_owned());
    let given = Value::from(source.config.clone());
    let rotation = app.store.get::<Rotation>(ROTATIONS, &name)?;
    let rotation = rotation.filter(|rotation| rotation.connector == connector && !moves(&given, &rotation.given));
    let values = rotation.and_then(|it| overlay(&given, &it.given, &it.rotated)).unwrap_or_else(|| given.clone());
    let app = app.clone();
    let save = move |rotated: &Value| {
        if app.store.get::<Source>(Source::KIND, &name)?.is_some() {
            let rotation = Rotation { connector: connector.clone(), given: given.clone(), rotated: rotated.clone() };
            app.store.put(ROTATIONS, &name, &rotation)?;
        }
        Ok(())
    };
    Ok(KeptConfig { values, save: Arc::new(save) })
}

/// For a source that is only looked at, and never run.
pub fn unkept(source: &Source) -> KeptConfig {
    KeptConfig { values: source.config.clone().into(), save: Arc::new(|_| Ok(())) }
}

pub fn forget_rotations(app: &App, source: &str) -> Reply<()> {
    app.store.remove(ROTATIONS, source)
}

/// A source's URL without a connector's version.
pub fn connector(url: &str) -> &str {
    let untagged =
        url.rsplit_once(':').filter(|(image, tag)| image.starts_with("airbyte+docker:") && !tag.contains('/'));
    untagged.or(url.split_once("==")).map_or(url, |(connector, _)| connector)
}

/// `current`, with the connector's changes from `given` to `rotated`. `None` if the user has changed one of the same
/// values: that is a new login, to which nothing of the old one belongs.
fn overlay(current: &Value, given: &Value, rotated: &Value) -> Option<Value> {
    if current == given {
        return Some(rotated.clone());
    }
    let mut members = current.as_object()?.clone();
    for (key, rotated) in rotated.as_object()?.iter().filter(|(key, rotated)| given[key] != **rotated) {
        members.insert(key.clone(), overlay(&current[key], &given[key], rotated)?);
    }
    Some(members.into())
}

/// Whether `new` names another host than `old` does, as far as the names of its fields tell.
fn moves(new: &Value, old: &Value) -> bool {
    new.as_object().into_iter().flatten().any(|(key, value)| match value {
        Value::Object(_) => moves(value, &old[key]),
        _ => names_host(key) && !is_blank(value) && *value != old[key],
    })
}

fn names_host(key: &str) -> bool {
    ["host", "url", "uri", "endpoint", "domain", "server"].iter().any(|word| key.to_lowercase().contains(word))
}

/// The values that say whose data a config leads to, as far as the names of its fields tell.
pub fn places(config: &Value) -> Vec<String> {
    const NAMES: [&str; 8] =
        ["port", "database", "bucket", "shop", "account_id", "project_id", "dataset_id", "spreadsheet_id"];
    let of_member = |(key, value): (&String, &Value)| match value {
        Value::Object(_) => places(value),
        _ if !is_blank(value) && (names_host(key) || NAMES.contains(&key.as_str())) => vec![format!("{key}={value}")],
        _ => Vec::new(),
    };
    config.as_object().into_iter().flatten().flat_map(of_member).collect()
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// Gives a blank config, and each blank text in one, its stored value.
pub fn keep_blank(new: &mut Value, old: &Value) {
    fn fill(new: &mut Value, old: &Value) {
        match new {
            Value::Object(members) => members.iter_mut().for_each(|(key, member)| fill(member, &old[key])),
            Value::Array(items) => items.iter_mut().enumerate().for_each(|(index, item)| fill(item, &old[index])),
            _ if *new == "" && !old.is_null() => *new = old.clone(),
            _ => {}
        }
    }
    if is_blank(new) {
        *new = old.clone();
    } else if !moves(new, old) {
        fill(new, old);
    }
}

/// Makes a partial config whole, as a JSON merge patch does: null removes a member.
pub fn fill_left_out(patch: &mut Value, old: &Value) {
    fn merge(patch: &mut Value, old: &Value) {
        let Some(members) = patch.as_object_mut() else { return };
        for (key, stored) in old.as_object().into_iter().flatten() {
            merge(members.entry(key).or_insert_with(|| stored.clone()), stored);
        }
        members.retain(|_, member| !member.is_null());
    }
    merge(patch, if moves(patch, old) { &Value::Null } else { old });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rotated_token_lasts_until_the_user_gives_another() {
        let given = json!({"since": 1, "login": {"token": "a"}});
        let rotated = json!({"since": 1, "login": {"token": "b", "expires": 9}});
        let now = |current: Value| overlay(&current, &given, &rotated).unwrap_or(current);
        assert_eq!(now(given.clone()), rotated);
        assert_eq!(now(json!({"since": 2, "login": {"token": "a"}})), json!({"since": 2, "login": rotated["login"]}));
        assert_eq!(now(json!({"login": {"token": "c"}}))["login"], json!({"token": "c"}));
        assert_eq!(now(json!({"since": 1})), json!({"since": 1}));
    }

    #[test]
    fn a_new_password_is_no_new_place() {
        let config = json!({"db": {"host": "a", "password": "p", "url": ""}, "database": "shop", "count": 1});
        assert_eq!(places(&config), [r#"host="a""#, r#"database="shop""#]);
    }

    #[test]
    fn a_secret_stays_unless_a_host_changes() {
        let old = json!({"db": {"host": "a", "password": "p"}, "count": 1});
        let edited = |mut patch: Value| {
            fill_left_out(&mut patch, &old);
            keep_blank(&mut patch, &old);
            patch
        };
        assert_eq!(edited(json!({"count": null, "db": {"password": ""}})), json!({"db": old["db"]}));
        let moved = json!({"db": {"host": "b", "password": ""}});
        assert_eq!(edited(moved.clone()), moved);
    }
}
