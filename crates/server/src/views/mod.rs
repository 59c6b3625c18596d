//! Materialized views, by name. Each has a `keeper`.

mod keeper;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use chferry_api::destination::Destination;
use chferry_api::view::{View, ViewStatus};
use chferry_core::Result;
use chferry_pipeline::views::{self, Ownership};
use chferry_pools::parse_table;

use crate::clock::Millis;
use crate::resource::Resource;
use crate::{App, Problem, Reply};
use keeper::Keeper;

const PLANS: &str = "view_plans";

#[derive(Default)]
pub struct Views(Mutex<HashMap<String, Arc<Keeper>>>);

/// What the server settled when the view was created, and how far it has come.
#[derive(Clone, Serialize, Deserialize)]
struct Plan {
    view: views::View,
    /// When its backfill or its latest refresh ended.
    built_at: Option<Millis>,
}

pub fn start(app: &Arc<App>) -> Result<()> {
    app.at_stop(|app| app.views.all().iter().for_each(|keeper| keeper.crew.stop.request()))?;
    // All are known before any works, since one may have to wait for another.
    let keepers = app.all::<View>()?.iter().map(|view| Keeper::enlist(view, app)).collect::<Reply<Vec<_>>>()?;
    Ok(keepers.iter().try_for_each(|keeper| keeper.begin(app))?)
}

impl Views {
    fn all(&self) -> Vec<Arc<Keeper>> {
        self.0.lock().values().cloned().collect()
    }

    /// The views that fill a table.
    fn feeding(&self, destination: &str, table: &chferry_clickhouse::TableName) -> Vec<Arc<Keeper>> {
        self.all()
            .into_iter()
            .filter(|it| it.view.destination == destination && it.plan.view.target == *table)
            .collect()
    }

    fn dismiss(&self, name: &str) {
        let keeper = self.0.lock().get(name).cloned();
        keeper.iter().for_each(|keeper| keeper.crew.dismiss());
    }
}

impl Plan {
    fn of(view: &View, app: &App) -> Reply<Self> {
        app.store.get(PLANS, &view.name)?.ok_or_else(|| Problem::not_found(format!("there is no view `{}`", view.name)))
    }
}

fn interval_of(view: &View) -> Reply<Option<Duration>> {
    let parse = |text: &String| {
        let interval = humantime::parse_duration(text).ok().filter(|it| (1..=366 * 86_400).contains(&it.as_secs()));
        interval.ok_or_else(|| Problem::invalid("refresh", "give an interval from 1s to a year, such as 15m"))
    };
    view.refresh.as_ref().map(parse).transpose()
}

impl Resource for View {
    const KIND: &str = "views";
    const FIXED: &[&str] = &["destination", "sql", "into", "timestamp", "unique_id", "table_settings", "backfill"];
    const REFERENCES: &[(&str, &str)] = &[("destination", Destination::KIND)];
    type Status = ViewStatus;

    fn validate(&mut self, old: Option<&Self>, _: &App) -> Reply<()> {
        self.refresh.take_if(|interval| interval.is_empty());
        interval_of(self)?;
        parse_table(&self.into, "default", "into")?;
        if self.sql.trim().is_empty() {
            return Err(Problem::invalid("sql", "it is empty"));
        }
        if old.is_some_and(|old| old.refresh.is_some() != self.refresh.is_some()) {
            return Err(Problem::fixed("refresh", "a view cannot change between refreshed and incremental")
                .with_hint("delete the view and create it again"));
        }
        Ok(())
    }

    fn saving(&mut self, old: Option<&Self>, app: &Arc<App>) -> Reply<()> {
        if old.is_some() {
            return Ok(());
        }
        let target = parse_table(&self.into, &app.database_of(&self.destination)?, "into")?;
        let others = app.views.feeding(&self.destination, &target);
        if let Some(other) = others.iter().find(|other| self.refresh.is_some() || other.view.refresh.is_some()) {
            let why = format!(
                "the view `{}` fills {target}, and a refresh would replace the other view's rows",
                other.view.name
            );
            return Err(Problem::invalid("into", why));
        }
        let mut view = chferry_pools::views::prepare(&app.session(&self.destination)?, self, &target)?;
        // The first may not be in ClickHouse yet, or may have filled the table since it was looked at.
        if let Some(other) = others.first() {
            let is_shared = other.plan.view.ownership == Ownership::Shared;
            view.ownership = if is_shared { Ownership::Shared } else { Ownership::Adopted };
        }
        app.store.put(PLANS, &self.name, &Plan { view, built_at: None })
    }

    fn saved(&self, _: Option<&Self>, app: &Arc<App>) -> Reply<()> {
        app.views.dismiss(&self.name);
        let keeper = Keeper::enlist(self, app)?;
        // No row that comes after the reply may be missed. If this fails, the keeper meets the same and reports it.
        if !self.backfill && self.refresh.is_none() {
            let _ = app.session(&self.destination).map(|session| session.start_view(&keeper.plan.view, false));
        }
        keeper.begin(app)
    }

    fn deleting(&self, drop_data: bool, app: &Arc<App>) -> Reply<()> {
        let (view, session) = (Plan::of(self, app)?.view, app.session(&self.destination)?);
        if drop_data
            && (view.ownership == Ownership::Shared || app.views.feeding(&self.destination, &view.target).len() > 1)
        {
            return Err(Problem::conflict(format!("{} also has rows that are not this view's", view.target))
                .with_hint("leave out drop_data"));
        }
        app.views.dismiss(&self.name);
        if let Err(error) =
            session.drop_view(&view).and_then(|()| drop_data.then(|| session.drop_table(&view.target)).transpose())
        {
            return Keeper::enlist(self, app)?.begin(app).and(Err(error.into()));
        }
        // The record goes first: a crash may leave a plan without a view, but not a view without its plan.
        app.store.remove(Self::KIND, &self.name)?;
        app.views.0.lock().remove(&self.name);
        app.store.remove(PLANS, &self.name)
    }

    fn status(&self, app: &App, _: &str) -> Reply<ViewStatus> {
        Ok(app.views.0.lock().get(&self.name).map(|keeper| keeper.status.lock().clone()).unwrap_or_default())
    }
}
