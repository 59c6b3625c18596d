//! The user's config file: read with its references to the environment, and saved when the connector changes it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chferry_core::source::{KeptConfig, SaveConfig};
use chferry_core::{Context, Error, Explain, Report, Result, Stop};
use serde_json::Value;

use crate::files;
use crate::journal::last_lines;
use crate::process::{self, Guard};
use crate::secrets::Secrets;

const HOOK_LIMIT: Duration = Duration::from_mins(1);

/// Where a config comes from, and where it goes when the connector changes it.
enum Home {
    File(PathBuf),
    Caller(Arc<SaveConfig>),
}

pub struct Config {
    home: Home,
    /// As in the file, with `${NAME}` in place.
    written: Value,
    /// As the connector gets it.
    pub values: Value,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let unusable =
            |cause: String| Error::usage(format!("cannot use the config {}", path.display())).with_cause(cause);
        let text = std::fs::read_to_string(path).map_err(|error| unusable(error.to_string()))?;
        let written: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| unusable(format!("it is not valid JSON: {error}")))?;
        if !written.is_object() {
            return Err(unusable("it is not a JSON object".to_owned()));
        }
        let values = map_strings(&written, &mut expand).map_err(unusable)?;
        Ok(Self { home: Home::File(path.to_owned()), written, values })
    }

    /// Its values are taken as they are: none refers to the environment.
    pub fn kept(KeptConfig { values, save }: KeptConfig) -> Self {
        Self { home: Home::Caller(save), written: values.clone(), values }
    }

    pub fn name(&self) -> String {
        match &self.home {
            Home::File(path) => format!("the config {}", path.display()),
            Home::Caller(_) => "the config".into(),
        }
    }

    /// Merges in what a connector has sent, and says whether anything changed. A value that came from the
    /// environment stays a reference, wherever it has moved.
    pub fn merge(&mut self, mut sent: Value) -> bool {
        let Some(members) = sent.as_object_mut() else { return false };
        members.retain(|key, _| !key.starts_with("__injected_"));
        let mut references = Vec::new();
        let _ = map_strings(&self.written, &mut |text| {
            references.extend(expand(text).ok().filter(|value| value != text).map(|value| (value, text.to_owned())));
            Ok(String::new())
        });
        merge_into(&mut self.written, &mut self.values, &sent, &references)
    }

    /// Saves the config and runs `hook`. It fails only if the new config is now kept nowhere.
    pub fn save(&self, hook: Option<&str>, cache: &Path, secrets: &Secrets, context: &Context) -> Result<()> {
        let path = match &self.home {
            Home::File(path) => path,
            Home::Caller(save) => return save(&self.values).explain(|| "cannot save the changed config".into()),
        };
        let text = format!("{:#}\n", self.written);
        let saved = files::replace(path, text.as_bytes())
            .explain(|| format!("the connector changed its config, but {} could not be saved", path.display()));
        let passed_on = hook.map(|hook| {
            Self::run_hook(path, hook, &text, cache, secrets)
                .explain(|| "the --on-config-change command failed".to_owned())
        });
        let warn = |error: Error| context.report(Report::Warning(&error.to_string()));
        match (saved, passed_on) {
            (Ok(()), None | Some(Ok(()))) => context.report(Report::Detail("saved the connector's changed config")),
            (Ok(()), Some(Err(error))) | (Err(error), Some(Ok(()))) => warn(error),
            (Err(error), hook_failure) => {
                hook_failure.and_then(Result::err).into_iter().for_each(warn);
                return Err(error.with_hint(
                    "make the file and its folder writable, or store it with --on-config-change; \
                     if a token was rotated, the old one may need replacing",
                ));
            }
        }
        Ok(())
    }

    fn run_hook(path: &Path, hook: &str, text: &str, cache: &Path, secrets: &Secrets) -> Result<()> {
        let guard = Guard::new(cache)?;
        let input = guard.folder().join("config.json");
        files::write_new(&input, text.as_bytes(), 0o600)?;
        let mut command = process::command("/bin/sh");
        command.args(["-c", hook]).env("CHFERRY_CONFIG", path).stdin(std::fs::File::open(input)?);
        // A stop must not cut this short: the old token may be dead already.
        let finished = guard.spawn(&mut command)?.finish(&Stop::default(), HOOK_LIMIT)?;
        if finished.succeeded {
            return Ok(());
        }
        let said = last_lines(&secrets.mask(&finished.stderr));
        Err(Error::new(if said.is_empty() { "it printed no reason".to_owned() } else { said }))
    }
}

/// `references` pairs values with the way in which the file writes them.
fn merge_into(written: &mut Value, values: &mut Value, sent: &Value, references: &[(String, String)]) -> bool {
    let Some(members) = sent.as_object().filter(|_| values.is_object()) else {
        if values == sent {
            return false;
        }
        let as_written = map_strings(sent, &mut |text| {
            let reference = references.iter().find(|(value, _)| value == text);
            Ok(reference.map_or_else(|| text.replace("${", "$${"), |(_, written)| written.clone()))
        });
        (*written, *values) = (as_written.expect("writing a string cannot fail"), sent.clone());
        return true;
    };
    let mut changed = false;
    for (key, member) in members {
        if !member.is_null() || values.get(key).is_some() {
            changed |= merge_into(&mut written[key], &mut values[key], member, references);
        }
    }
    changed
}

fn map_strings(value: &Value, change: &mut impl FnMut(&str) -> Result<String, String>) -> Result<Value, String> {
    match value {
        Value::String(text) => change(text).map(Value::String),
        Value::Array(items) => items.iter().map(|item| map_strings(item, change)).collect(),
        Value::Object(members) => members.iter().map(|(key, member)| Ok((key, map_strings(member, change)?))).collect(),
        other => Ok(other.clone()),
    }
}

/// Replaces each `${NAME}` with that variable, and `$${` with `${`.
fn expand(text: &str) -> Result<String, String> {
    expand_with(text, Stray::Stays)
}

/// As a config's texts are expanded, but a `${` that names no variable is a mistake.
pub fn expand_strictly(text: &str) -> Result<String, String> {
    expand_with(text, Stray::IsRefused)
}

/// A `${` that is neither escaped nor a reference.
#[derive(PartialEq)]
enum Stray {
    Stays,
    IsRefused,
}

fn expand_with(mut text: &str, stray: Stray) -> Result<String, String> {
    let is_variable = |name: &str| {
        !name.is_empty() && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
    };
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        let escaped = before.strip_suffix('$');
        expanded.push_str(escaped.unwrap_or(before));
        text = match after.split_once('}').filter(|(name, _)| escaped.is_none() && is_variable(name)) {
            Some((name, rest)) => {
                let value = std::env::var(name).map_err(|_| format!("it refers to ${{{name}}}, which is not set"))?;
                expanded.push_str(&value);
                rest
            }
            None if escaped.is_none() && stray == Stray::IsRefused => {
                return Err(
                    "write a variable as ${NAME}, with nothing else in the braces, and a plain ${ as $${".into()
                );
            }
            None => {
                expanded.push_str("${");
                after
            }
        };
    }
    Ok(expanded + text)
}
