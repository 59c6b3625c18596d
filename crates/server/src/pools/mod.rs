//! Webhook pools, by name. `door` takes their events.

pub mod door;
mod meter;
mod reply;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use chferry_api::destination::Destination;
use chferry_api::pool::{Pool, PoolColumn, PoolStatus};
use chferry_clickhouse::TableName;
use chferry_core::{Explain, Result};
use chferry_pools::{Blueprint, OpenPool};

use crate::crew::Crew;
use crate::resource::Resource;
use crate::store::cipher;
use crate::{App, Problem, Reply, jobs};

const GIVENS: &str = "pool_givens";
/// How long a pool that is being deleted, or whose server stops, waits for its events to be delivered.
const LAST_DELIVERY: [Duration; 2] = [Duration::from_secs(15), Duration::from_secs(3)];

/// By the key in their URLs.
#[derive(Clone, Default)]
pub struct Pools(Arc<RwLock<HashMap<String, Arc<Running>>>>);

pub struct Running {
    name: String,
    destination: String,
    pub pool: Arc<OpenPool>,
    login: Mutex<Option<door::Login>>,
    counts: meter::Counts,
    crew: Crew,
    /// Apart, since it starts anew when the destination is edited.
    courier: Mutex<Crew>,
}

/// What the server settled when the pool was created.
#[derive(Serialize, Deserialize)]
struct Givens {
    key: String,
    database: String,
}

pub fn start(app: &Arc<App>) -> Result<()> {
    app.metrics.registry.lock().register_collector(Box::new(app.pools.clone()));
    app.at_stop(|app| {
        let (pools, deadline) = (app.pools.all(), Instant::now() + LAST_DELIVERY[1]);
        for running in &pools {
            running.pool.drain(|| Instant::now() > deadline || running.pool.trouble().is_some());
            running.crew.stop.request();
            running.courier.lock().stop.request();
        }
    })?;
    app.all::<Pool>()?
        .iter()
        .try_for_each(|pool| open(pool, app).explain(|| format!("cannot open the pool `{}`", pool.name)))
}

impl Pools {
    fn all(&self) -> Vec<Arc<Running>> {
        self.0.read().values().cloned().collect()
    }

    fn named(&self, name: &str) -> Option<Arc<Running>> {
        self.all().into_iter().find(|running| running.name == name)
    }

    /// A pool that has events never looks its destination up again, and would wait for ever for one that has gone.
    pub fn redirect(&self, destination: &str, app: &Arc<App>) -> Reply<()> {
        self.all().iter().filter(|it| it.destination == destination).try_for_each(|it| it.start_courier(app))
    }

    /// The pool that writes to a table.
    pub fn of_table(&self, destination: &str, table: &TableName) -> Option<Arc<Running>> {
        self.all()
            .into_iter()
            .find(|running| running.destination == destination && running.pool.blueprint().table == *table)
    }
}

impl Running {
    /// Gives the pool a column for a job, unless it has it.
    pub fn add_column(&self, column: PoolColumn, app: &Arc<App>) -> Reply<()> {
        let _editing = app.edits.begin(Pool::KIND, &self.name);
        let old: Pool = app.find(&self.name)?;
        let mut new = old.clone();
        if old.columns.iter().all(|other| other.name != column.name) {
            new.columns.push(column);
        }
        new.saving(Some(&old), app)?;
        app.store.put(Pool::KIND, &self.name, &new)?;
        self.follow(&new, app)
    }

    fn start_courier(&self, app: &Arc<App>) -> Reply<()> {
        let mut courier = self.courier.lock();
        std::mem::take(&mut *courier).dismiss();
        if self.crew.stop.is_requested() {
            return Ok(());
        }
        let (pool, destination) = (self.pool.clone(), self.destination.clone());
        Ok(courier.spawn(app, "pool", move |app, context| {
            pool.keep_delivering(|| Ok(app.destination(&destination)?), app.settings.memory, context);
        })?)
    }

    fn follow(&self, pool: &Pool, app: &App) -> Reply<()> {
        *self.login.lock() = pool.basic_auth.as_ref().map(door::Login::new);
        self.pool.queue.set_limit(pool.max_queue_bytes);
        self.pool.redraw(Blueprint::new(pool, &Givens::of(pool, app)?.database)?);
        Ok(())
    }
}

impl Givens {
    fn of(pool: &Pool, app: &App) -> Reply<Self> {
        app.store
            .get(GIVENS, &pool.name)?
            .ok_or_else(|| Problem::not_found(format!("there is no pool `{}`", pool.name)))
    }

    fn folder(&self, app: &App) -> PathBuf {
        app.store.folder.join("pools").join(&cipher::digest(&self.key)[..16])
    }
}

fn open(pool: &Pool, app: &Arc<App>) -> Reply<()> {
    let givens = Givens::of(pool, app)?;
    let opened = OpenPool::open(&givens.folder(app), Blueprint::new(pool, &givens.database)?, &app.context())?;
    let running = Arc::new(Running {
        name: pool.name.clone(),
        destination: pool.destination.clone(),
        pool: Arc::new(opened),
        login: Mutex::default(),
        counts: meter::Counts::default(),
        crew: Crew::default(),
        courier: Mutex::default(),
    });
    running.follow(pool, app)?;
    app.pools.0.write().insert(givens.key, running.clone());
    if app.stop.is_requested() {
        return Ok(());
    }
    let writer = running.pool.clone();
    running.crew.spawn(app, "queue", move |_, context| writer.queue.keep_writing(&context.stop))?;
    running.start_courier(app)
}

impl Resource for Pool {
    const KIND: &str = "pools";
    const SECRETS: &[&str] = &["/basic_auth/password"];
    const FIXED: &[&str] = &["destination", "into", "timestamp", "unique_id", "table_settings"];
    const REFERENCES: &[(&str, &str)] = &[("destination", Destination::KIND)];
    type Status = PoolStatus;

    fn validate(&mut self, old: Option<&Self>, _: &App) -> Reply<()> {
        if let Some(login) = &self.basic_auth {
            if login.username.contains(':') {
                return Err(Problem::invalid("basic_auth.username", "it cannot have a colon"));
            } else if login.password.is_empty() {
                return Err(Problem::invalid("basic_auth.password", "it is required"));
            }
        }
        if self.max_queue_bytes == Some(0) {
            return Err(Problem::invalid("max_queue_bytes", "give a number above 0"));
        }
        old.map_or(Ok(()), |old| check_edit(old, self))?;
        Ok(Blueprint::new(self, self.into.as_deref().unwrap_or("default")).map(drop)?)
    }

    fn saving(&mut self, old: Option<&Self>, app: &Arc<App>) -> Reply<()> {
        if old.is_some_and(|old| old.columns == self.columns) {
            return Ok(());
        }
        let givens = match (old, app.database_of(&self.destination)?) {
            (Some(old), _) => Givens::of(old, app)?,
            (None, database) => {
                let key = format!("WHK{}", cipher::random_secret()[..32].to_uppercase());
                Givens { key, database: self.into.clone().unwrap_or(database) }
            }
        };
        let blueprint = Blueprint::new(self, &givens.database)?;
        blueprint.ensure_table(&app.session(&self.destination)?)?;
        if old.is_none() {
            // So that a disk that takes no queue refuses the pool.
            OpenPool::open(&givens.folder(app), blueprint, &app.context())?;
            app.store.put(GIVENS, &self.name, &givens)?;
        }
        Ok(())
    }

    fn saved(&self, old: Option<&Self>, app: &Arc<App>) -> Reply<()> {
        let Some((old, running)) = old.zip(app.pools.named(&self.name)) else { return open(self, app) };
        running.follow(self, app)?;
        let (mut added, table) =
            (self.columns.iter().filter(|column| is_new(column, old)), &running.pool.blueprint().table);
        added.try_for_each(|column| jobs::fill_column(&self.destination, table, column, app))
    }

    fn deleting(&self, drop_data: bool, app: &Arc<App>) -> Reply<()> {
        let (Ok(givens), Some(running)) = (Givens::of(self, app), app.pools.named(&self.name)) else { return Ok(()) };
        let (pool, deadline) = (&running.pool, Instant::now() + LAST_DELIVERY[0]);
        let session = drop_data.then(|| app.session(&self.destination)).transpose()?;
        pool.queue.set_closed(true);
        pool.queue.settle();
        if !drop_data && !pool.drain(|| Instant::now() > deadline) {
            pool.queue.set_closed(false);
            return Err(Problem::conflict("the pool has events that have not reached its table")
                .with_hint("try again once `queued_events` is 0, or add ?drop_data=true"));
        }
        running.crew.dismiss();
        running.courier.lock().dismiss();
        if let Some(Err(error)) = session.map(|session| session.drop_table(&pool.blueprint().table)) {
            return open(self, app).and(Err(error.into()));
        }
        // A position that stays behind does no harm, and a pool that never had an event has none.
        let _ = pool.forget(&app.destination(&self.destination)?, &app.context());
        // The record goes first: a crash may leave a folder without a pool, but not a pool without its URL.
        app.store.remove(Self::KIND, &self.name)?;
        app.pools.0.write().remove(&givens.key);
        app.store.remove(GIVENS, &self.name)?;
        Ok(fs_err::remove_dir_all(givens.folder(app)).map_err(chferry_core::Error::from)?)
    }

    fn status(&self, app: &App, base_url: &str) -> Reply<PoolStatus> {
        let givens = Givens::of(self, app)?;
        let running = app.pools.0.read().get(&givens.key).cloned();
        let (queued_events, queued_bytes) = running.as_ref().map(|running| running.backlog()).unwrap_or_default();
        Ok(PoolStatus {
            webhook_url: format!("{base_url}/v1/{}", givens.key),
            table: TableName::new(givens.database, &self.name).to_string(),
            queued_events,
            queued_bytes,
            error: running.and_then(|running| running.pool.trouble()).filter(|_| queued_bytes > 0),
        })
    }
}

fn is_new(column: &PoolColumn, old: &Pool) -> bool {
    old.columns.iter().all(|other| other.name != column.name)
}

/// Queued events were checked against the old columns, and must still fit.
fn check_edit(old: &Pool, new: &Pool) -> Reply<()> {
    let is_kept = |old: &PoolColumn, new: &PoolColumn| {
        (&old.name, old.path(), old.r#type) == (&new.name, new.path(), new.r#type)
            && (old.nullable == Some(false)) == (new.nullable == Some(false))
    };
    if let Some(lost) = old.columns.iter().find(|old| !new.columns.iter().any(|new| is_kept(old, new))) {
        return Err(Problem::fixed("columns", &format!("`{}` cannot be changed or removed", lost.name))
            .with_hint("add a column of another name"));
    }
    match new.columns.iter().position(|new| new.nullable == Some(false) && is_new(new, old)) {
        Some(index) => Err(Problem::fixed(&format!("columns[{index}].nullable"), "a new column must be nullable")),
        None => Ok(()),
    }
}
