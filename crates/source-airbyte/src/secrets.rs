//! The config's secret values, kept out of everything that we show or store.

use std::fmt::Write;

use parking_lot::RwLock;
use serde_json::Value;

use crate::spec::Spec;

const SECRET_ENDINGS: [&str; 9] =
    ["password", "passwd", "passphrase", "secret", "token", "key", "credentials", "credentialsjson", "authorization"];
const PUBLIC_ENDINGS: [&str; 5] = ["primarykey", "publickey", "projectkey", "sortkey", "cursorkey"];
/// A shorter secret counts only as a whole word, and not in a state, where it is most likely there by chance.
const DISTINCTIVE_LENGTH: usize = 6;
const PLACEHOLDER_START: &str = "${secret:";

/// Every secret that the config has held during this run, oldest first.
#[derive(Default)]
pub struct Secrets(RwLock<Vec<Spelling>>);

struct Spelling {
    text: String,
    /// What stands for it in a position. `None` if a state that holds this text need not mean the secret.
    placeholder: Option<String>,
}

impl Secrets {
    pub fn learn(&self, config: &Value, spec: Option<&Spec>) {
        let (mut secret, mut public) = (Vec::new(), Vec::new());
        sort_values(config, &mut Vec::new(), spec, &mut secret, &mut public);
        let known = &mut *self.0.write();
        for (place, value) in secret {
            let is_distinctive = value.len() >= DISTINCTIVE_LENGTH && !public.contains(&value);
            for (form, text) in spellings(&value).into_iter().enumerate().filter(|(_, text)| !text.is_empty()) {
                let placeholder = is_distinctive.then(|| format!("{PLACEHOLDER_START}{place}:{form}}}"));
                known.retain(|old| old.text != text || old.placeholder != placeholder);
                known.push(Spelling { text, placeholder });
            }
        }
    }

    pub fn mask(&self, text: &str) -> String {
        self.replace(text, |_| Some("****"))
    }

    /// Makes a state fit to be stored.
    pub fn conceal(&self, state: &Value) -> Value {
        map_texts(state, &|text| self.replace(text, |spelling| spelling.placeholder.as_deref()))
    }

    /// Undoes [`Self::conceal`] with the secrets as they are now.
    pub fn reveal(&self, state: &Value) -> Value {
        let known = self.0.read();
        map_texts(state, &|text| {
            let newest_first = known.iter().rev().filter(|_| text.contains(PLACEHOLDER_START));
            newest_first.fold(text.to_owned(), |text, spelling| match &spelling.placeholder {
                Some(placeholder) => text.replace(placeholder, &spelling.text),
                None => text,
            })
        })
    }

    /// One pass, longest first, so that a secret inside another or inside a substitute does no harm.
    fn replace(&self, text: &str, substitute: impl Fn(&Spelling) -> Option<&str>) -> String {
        let known = self.0.read();
        let mut found = Vec::new();
        for (spelling, substitute) in known.iter().filter_map(|spelling| Some((spelling, substitute(spelling)?))) {
            let spans = text.match_indices(&spelling.text).map(|(start, matched)| (start, start + matched.len()));
            let stands_alone = |start: usize, end: usize| {
                !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
            };
            let spans = spans.filter(|&(start, end)| end - start >= DISTINCTIVE_LENGTH || stands_alone(start, end));
            found.extend(spans.map(|(start, end)| (start, end, substitute)));
        }
        found.sort_by_key(|&(start, end, _)| (start, usize::MAX - end));
        let mut replaced = String::new();
        let mut done = 0;
        for (start, end, substitute) in found {
            if start >= done {
                replaced.push_str(&text[done..start]);
                replaced.push_str(substitute);
                done = end;
            }
        }
        replaced + &text[done..]
    }
}

/// Sorts a config's strings and numbers into the secret ones, each with its place, and the others.
fn sort_values(
    value: &Value,
    path: &mut Vec<String>,
    spec: Option<&Spec>,
    secret: &mut Vec<(String, String)>,
    public: &mut Vec<String>,
) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(members) => members.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        Value::Null | Value::Bool(_) => return,
        Value::String(_) | Value::Number(_) => {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            if !looks_secret(path) && !spec.is_some_and(|spec| spec.is_secret(path)) {
                return public.push(text);
            }
            // A service account's key file is one string, and errors quote its parts.
            if let Ok(inner @ Value::Object(_)) = serde_json::from_str(&text) {
                sort_values(&inner, path, None, secret, &mut Vec::new());
            }
            return secret.push((path.join("."), text));
        }
    };
    for (key, child) in children {
        path.push(key);
        sort_values(child, path, spec, secret, public);
        path.pop();
    }
}

fn looks_secret(path: &[String]) -> bool {
    path.iter().rfind(|key| key.parse::<usize>().is_err()).is_some_and(|key| {
        let name = key.to_ascii_lowercase().replace(['_', '-'], "");
        let ends_with = |endings: &[&str]| {
            endings.iter().any(|ending| name.ends_with(ending) || name.trim_end_matches('s').ends_with(ending))
        };
        ends_with(&SECRET_ENDINGS) && !ends_with(&PUBLIC_ENDINGS)
    })
}

/// The ways in which a secret shows up: as it is, in JSON, in an address, in a form, and line by line.
fn spellings(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let mut in_address = String::new();
    for byte in secret.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
            in_address.push(byte.into());
        } else {
            let _ = write!(in_address, "%{byte:02X}");
        }
    }
    let in_form = in_address.replace("%20", "+");
    let mut spellings = vec![secret.to_owned(), quoted[1..quoted.len() - 1].to_owned(), in_address, in_form];
    let long_lines = secret.lines().map(str::trim).filter(|line| line.len() >= 16 && *line != secret);
    spellings.extend(long_lines.map(str::to_owned));
    spellings
}

fn map_texts(value: &Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| map_texts(item, change)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (change(key), map_texts(member, change))).collect()
        }
        other => other.clone(),
    }
}
