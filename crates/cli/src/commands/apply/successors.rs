//! A resource that is created while another is pruned may be that one under a new name, and write to its tables.

use chferry_api::client::Client;
use chferry_core::Result;

use super::file::{File, Wanted};
use super::{Action, Step, failure};

/// Makes one rename of the deletion and the creation of a sync that takes the same streams between the same ends. A
/// new sync would not own the tables, and would append every row again.
pub fn find_renamed_syncs(client: &Client, steps: &mut [Step<'_>], deletions: &mut Vec<Step<'_>>) -> Result<()> {
    let all = Vec::from_iter(steps.iter().filter_map(|step| step.wanted));
    for step in steps.iter_mut().filter(|step| step.kind == "sync" && matches!(step.action, Action::Create)) {
        for index in 0..deletions.len() {
            let (old, new) = (&deletions[index], step.wanted.expect("it is in the file"));
            if old.kind == "sync" && is_same_sync(client, &old.name, new, &all)? {
                (step.action, step.from) = (Action::Rename, Some(deletions.remove(index).name));
                break;
            }
        }
    }
    Ok(())
}

fn is_same_sync(client: &Client, old: &str, new: &Wanted<'_>, all: &[&Wanted<'_>]) -> Result<bool> {
    let stored = client.get("syncs", old).map_err(failure)?.unwrap_or_default();
    for field in changes(client, old, new)? {
        let is_same = match new.kind.references.iter().find(|(reference, _)| *reference == field) {
            // That end may have a new name too.
            Some((_, kind)) => match all.iter().find(|end| end.kind.name == *kind && new.document[&field] == *end.name)
            {
                Some(end) => {
                    stored[&field] != chferry_api::DEFAULT_DESTINATION
                        && changes(client, stored[&field].as_str().unwrap_or_default(), end)?.is_empty()
                }
                None => false,
            },
            None => !["into", "streams", "skip_streams"].contains(&field.as_str()),
        };
        if !is_same {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The fields in which `wanted` differs from the stored resource `name`, secrets too.
fn changes(client: &Client, name: &str, wanted: &Wanted<'_>) -> Result<Vec<String>> {
    let mut document = wanted.document.clone();
    document["name"] = name.into();
    client.plan(&wanted.kind.name, name, &document).map(|change| change.changed).map_err(failure)
}

/// A pruned view's rows stay in its table, so another's backfill would count the source's rows a second time.
pub fn refuse_repeating_views(client: &Client, file: &File, steps: &[Step<'_>], deletions: &[Step<'_>]) -> Result<()> {
    let created = steps.iter().filter(|step| step.kind == "view" && matches!(step.action, Action::Create));
    for new in created.filter_map(|step| step.wanted).filter(|new| new.document["backfill"] != false) {
        for old in deletions.iter().filter(|step| step.kind == "view") {
            let stored = client.get("views", &old.name).map_err(failure)?.unwrap_or_default();
            let destination = new.document["destination"].as_str().unwrap_or(chferry_api::DEFAULT_DESTINATION);
            if stored["into"] == new.document["into"] && stored["destination"] == destination {
                let why =
                    format!("`into`: it has the rows of the view `{}`, and a backfill could repeat them", old.name);
                let hint = format!("name the view `{}`, choose a new table, or set `backfill` to false", old.name);
                return Err(file.error_in(new, Some("into"), &why).with_hint(hint));
            }
        }
    }
    Ok(())
}
