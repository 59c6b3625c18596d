//! `chferry apply`.

mod file;
mod successors;

use std::collections::HashSet;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use serde_json::json;

use chferry_api::catalog::Kind;
use chferry_api::client::{Client, DEFAULT_URL, Refusal};
use chferry_core::{Error, Result};

use super::Call;
use crate::args::JsonFlag;
use crate::exit::Exit;
use crate::secret;
use crate::terminal::text;
use file::{File, Wanted};

pub const AFTER_HELP: &str = "\
The token is CHFERRY_TOKEN or CHFERRY_ADMIN_TOKEN; for a server on this machine, else the one in the data folder.
\"${NAME}\" in a value reads the environment. No data is ever dropped.

Examples:
  chferry apply chferry.toml --dry-run
  chferry apply chferry.toml --prune --url https://chferry.example";

#[derive(Args)]
pub struct Apply {
    /// The resources, as TOML
    file: PathBuf,
    /// The server
    #[arg(long, value_name = "URL", env = "CHFERRY_URL", hide_env_values = true, default_value = DEFAULT_URL)]
    url: String,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete the resources that the file lacks; their tables stay
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    pub output: JsonFlag,
}

#[derive(Serialize)]
struct Step<'a> {
    action: Action,
    kind: &'a str,
    name: String,
    /// The name that a renamed sync had.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    /// Only their names, since a value may be a secret.
    fields: Vec<String>,
    /// What the server has made up, such as a token.
    outputs: serde_json::Map<String, serde_json::Value>,
    #[serde(skip)]
    wanted: Option<&'a Wanted<'a>>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Create,
    Update,
    Rename,
    Delete,
}

impl Apply {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Exit> {
        let file = File::read(&self.file)?;
        let client = self.client(call)?;
        let kinds = client.kinds().map_err(failure)?;
        let wanted = file.resources(&kinds)?;
        let mut steps = self.plan(&client, &file, &kinds, &wanted)?;
        for done in (0..steps.len()).filter(|_| !self.dry_run) {
            if let Err(error) = carry_out(&client, &file, &mut steps[done]) {
                // A token that was created is never shown again.
                crate::terminal::print(&text::lines(&describe(&steps[..done])))?;
                return Err(error);
            }
        }
        let verdict = match (steps.len() as u64, self.dry_run) {
            (0, _) => "No changes: the server matches the file.".into(),
            (count, true) => format!("A dry run: {} planned, and none made.", text::counted(count, "change")),
            (count, false) => format!("Made {}.", text::counted(count, "change")),
        };
        let document = json!({"dry_run": self.dry_run, "changes": steps});
        call.terminal.answer(&document, || format!("{}{verdict}\n", describe(&steps)))?;
        Ok(Exit::Done)
    }

    fn client(&self, call: &Call<'_>) -> Result<Client> {
        let given = secret::from_environment("CHFERRY_TOKEN")?.or(secret::from_environment("CHFERRY_ADMIN_TOKEN")?);
        // This machine's token is not for another's server.
        let kept = || std::fs::read_to_string(chferry_server::admin_token_path(&call.data_dir)).ok();
        let token = given.or_else(|| kept().filter(|_| chferry_api::client::is_local(&self.url)));
        let token =
            token.ok_or_else(|| Error::usage("there is no token").with_hint("set CHFERRY_TOKEN to an admin token"))?;
        Client::new(&self.url, &token).map_err(|refusal| with_hint(Error::usage(&refusal.detail), refusal))
    }

    /// Everything is judged before anything is changed.
    fn plan<'a>(
        &self,
        client: &Client,
        file: &File,
        kinds: &'a [Kind],
        wanted: &'a [Wanted<'a>],
    ) -> Result<Vec<Step<'a>>> {
        let step = |action, kind: &'a Kind, name: &str, fields, wanted| Step {
            action,
            kind: kind.noun(),
            name: name.into(),
            from: None,
            fields,
            outputs: Default::default(),
            wanted,
        };
        let mut staying: HashSet<_> = wanted.iter().map(|each| (each.kind.name.as_str(), each.name.clone())).collect();
        // Whoever applies the file must not lock themselves out.
        staying.extend(client.own_token().map_err(failure)?.map(|name| ("tokens", name)));
        let mut deletions = Vec::new();
        for kind in kinds.iter().rev() {
            for resource in client.list(&kind.name).map_err(failure)? {
                let key = (kind.name.as_str(), resource["name"].as_str().unwrap_or_default().to_owned());
                if self.prune && resource["built_in"] != true && !staying.contains(&key) {
                    deletions.push(step(Action::Delete, kind, &key.1, Vec::new(), None));
                } else {
                    staying.insert(key);
                }
            }
        }
        let mut steps = Vec::new();
        for each in wanted {
            let change =
                client.plan(&each.kind.name, &each.name, &each.document).map_err(|it| blame(file, each, it))?;
            if let Some(field) = each.foreign_field() {
                let why = format!("`{field}`: only the server sets it");
                return Err(file.error_in(each, Some(field), &why).with_hint("leave it out"));
            }
            for (field, kind) in &each.kind.references {
                let used = each.document[field].as_str().filter(|used| !staying.contains(&(kind, used.to_string())));
                if let Some(used) = used {
                    let why = format!("`{field}`: the file has no {} `{used}`", chferry_api::noun(kind));
                    return Err(file.error_in(each, Some(field), &why));
                }
            }
            if change.created || !change.changed.is_empty() {
                let action = if change.created { Action::Create } else { Action::Update };
                steps.push(step(action, each.kind, &each.name, change.changed, Some(each)));
            }
        }
        successors::refuse_repeating_views(client, file, &steps, &deletions)?;
        successors::find_renamed_syncs(client, &mut steps, &mut deletions)?;
        steps.append(&mut deletions);
        Ok(steps)
    }
}

fn carry_out(client: &Client, file: &File, step: &mut Step<'_>) -> Result<()> {
    let Some(wanted) = step.wanted else {
        let deleted = client.delete(&format!("{}s", step.kind), &step.name, false);
        return deleted
            .map_err(|it| failure(it).while_doing(format!("cannot delete the {} `{}`", step.kind, step.name)));
    };
    if let Some(old) = &step.from {
        client.rename_sync(old, &step.name).map_err(|it| blame(file, wanted, it))?;
    }
    let reply = client.put(&wanted.kind.name, &wanted.name, &wanted.document).map_err(|it| blame(file, wanted, it))?;
    let outputs = wanted.kind.outputs.iter().filter(|_| matches!(step.action, Action::Create));
    step.outputs = outputs.filter_map(|field| Some((field.name.clone(), reply.get(&field.name)?.clone()))).collect();
    Ok(())
}

fn describe(steps: &[Step<'_>]) -> String {
    let mut words = String::new();
    for Step { action, kind, name, from, fields, outputs, .. } in steps {
        words += &match action {
            Action::Create => format!("+ create {kind} {name}\n"),
            Action::Update => format!("~ update {kind} {name} ({})\n", fields.join(", ")),
            Action::Rename => format!("~ rename {kind} {} to {name}\n", from.as_deref().unwrap_or_default()),
            Action::Delete => format!("- delete {kind} {name}\n"),
        };
        words.extend(outputs.iter().map(|(field, value)| format!("    {field} = {value}\n")));
    }
    words
}

fn blame(file: &File, wanted: &Wanted<'_>, refusal: Refusal) -> Error {
    let error = file.error_in(wanted, refusal.field.as_deref(), &refusal.detail);
    let is_the_files_fault = matches!(refusal.status, 400 | 404 | 409 | 413 | 422);
    with_hint(if is_the_files_fault { error } else { Error::new(error.message()) }, refusal)
}

fn failure(refusal: Refusal) -> Error {
    if matches!(refusal.status, 401 | 403) {
        return Error::usage(refusal.detail).with_hint("set CHFERRY_TOKEN to an admin token of that server");
    }
    with_hint(Error::new(&refusal.detail), refusal)
}

fn with_hint(error: Error, refusal: Refusal) -> Error {
    refusal.hint.into_iter().fold(error, Error::with_hint)
}
