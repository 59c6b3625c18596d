//! Renaming. ClickHouse and the source go on knowing a sync by its first name, its identity, so it keeps its tables,
//! its positions and its slot.

use std::sync::Arc;

use serde_json::json;

use chferry_api::sync::Sync;

use crate::resource::{Draft, Resource};
use crate::store::cipher;
use crate::{App, Problem, Reply, scheduler};

/// By name, those that differ from it.
const IDENTITIES: &str = "sync_identities";

pub fn identity(app: &App, name: &str) -> Reply<String> {
    Ok(app.store.get(IDENTITIES, name)?.unwrap_or_else(|| name.into()))
}

/// Gives a new sync another identity, if its name is still that of one that was renamed.
pub fn reserve(app: &App, name: &str) -> Reply<()> {
    if identity(app, name)? == name && app.store.list::<String>(IDENTITIES)?.iter().any(|taken| taken == name) {
        app.store.put(IDENTITIES, name, &format!("{name} {}", &cipher::random_secret()[..6]))?;
    }
    Ok(())
}

pub fn forget(app: &App, name: &str) -> Reply<()> {
    app.store.remove(IDENTITIES, name)
}

pub fn rename(app: &Arc<App>, old: &str, new: &str) -> Reply<Sync> {
    // In one order, so that two renames cannot wait for each other.
    let names = std::collections::BTreeSet::from([old, new]);
    let _editing = Vec::from_iter(names.into_iter().map(|name| app.edits.begin(Sync::KIND, name)));
    let sync: Sync = app.find(old)?;
    if app.store.get::<Sync>(Sync::KIND, new)?.is_some() {
        return Err(Problem::conflict(format!("there is a sync `{new}` already")).in_field("name"));
    }
    app.ends_of(&sync)?;
    let draft = Draft::<Sync>::new(json!(Sync { name: new.into(), ..sync }), None, app)?;
    let identity = identity(app, old)?;
    scheduler::halt(app, old);
    // After a crash in between, no two syncs have one identity, and one that is created under the new name goes on.
    if identity == new { forget(app, new) } else { app.store.put(IDENTITIES, new, &identity) }?;
    app.store.remove(Sync::KIND, old)?;
    forget(app, old)?;
    scheduler::history::rename(&app.store, old, new)?;
    scheduler::remove(app, old)?;
    draft.save(app)
}
