//! MongoDB as the shared flow of a read sees it.

use std::collections::HashMap;
use std::sync::Arc;

use mongodb::bson::doc;
use serde_json::json;

use chferry_core::source::Stream;
use chferry_core::{Error, Result, Role};
use chferry_database::Halt;
use chferry_database::engine::{
    ContentMark, Database, DatabaseSource, Drift, Feed, KeyOrder, Obstacles, Place as _, Position, Purpose, Rank,
    Session, View,
};

use crate::catalog::{self, Collection, Form, Layout};
use crate::changes::{self, Changes, Place};
use crate::client::{Client, Hello};
use crate::fault::{Fault, Outcome, Refusal, UNAUTHORIZED};
use crate::reader::CollectionReader;

const OTHER_WAYS: &str = "read it with --cursor or --mode overwrite";
/// A smaller oplog than this many seconds of writes is a risk.
const SAFE_WINDOW: u32 = 86_400;

pub struct MongoDb {
    pub(crate) client: Arc<Client>,
}

impl MongoDb {
    pub fn accepts(url: &str) -> bool {
        Client::accepts(url)
    }

    /// Makes no connection. `password` counts if the URL has a user without one.
    pub fn source(url: &str, password: Option<String>) -> Result<DatabaseSource<Self>> {
        Ok(DatabaseSource::new(Self { client: Arc::new(Client::new(url, password)?) }))
    }

    /// Gives a lack of rights the command that mends it.
    fn explain(&self, fault: Fault) -> Fault {
        fault.cure(UNAUTHORIZED, || {
            let Some((user, home)) = self.client.user() else { return "name a user and a password in the URL".into() };
            let role = match &self.client.database {
                Some(database) => json!({"role": "read", "db": database}),
                None => json!({"role": "readAnyDatabase", "db": "admin"}),
            };
            format!("run in mongosh: db.getSiblingDB({}).grantRolesToUser({}, [{role}])", json!(home), json!(user))
        })
    }

    /// Says so if the oplog is full and holds less than a day. Few users may ask.
    fn short_oplog(&self, halt: &Halt, hello: Hello) -> Option<Error> {
        let stats = self.client.command(halt, "local", doc! {"collStats": "oplog.rs", "scale": 1 << 20}).ok()?;
        let megabytes = |name| stats.get(name).and_then(|size| size.as_i64().or(size.as_i32().map(i64::from)));
        let oldest =
            self.client.command(halt, "local", doc! {"find": "oplog.rs", "limit": 1, "projection": {"ts": 1}}).ok()?;
        let oldest = oldest.get_document("cursor").ok()?.get_array("firstBatch").ok()?.first()?.as_document()?;
        let seconds = ((hello.time? >> 32) as u32).saturating_sub(oldest.get_timestamp("ts").ok()?.time);
        (megabytes("size")? * 10 >= megabytes("maxSize")? * 9 && seconds < SAFE_WINDOW).then(|| {
            Error::new(format!(
                "the oplog holds only {} minutes, so a sync that pauses can lose its place",
                seconds / 60
            ))
            .with_hint(
                "run in mongosh, on each member: db.adminCommand({replSetResizeOplog: 1, minRetentionHours: 48})",
            )
        })
    }
}

impl Database for MongoDb {
    type Refusal = Refusal;
    type Table = Collection;
    type Reader = CollectionReader;
    type Layout = Layout;
    type Order = KeyOrder;
    type Mark = ContentMark;
    type Place = Place;
    type Notes = ();

    fn address(&self) -> String {
        self.client.address.clone()
    }

    fn discover(&self, halt: &Halt) -> Outcome<Vec<Stream>> {
        self.client.hello(halt)?;
        let all = catalog::read(&self.client, halt).map_err(|fault| self.explain(fault))?;
        all.iter().map(|collection| collection.describe(&self.client, halt)).collect()
    }

    fn obstacles(&self, halt: &Halt) -> Outcome<Obstacles> {
        let (hello, mut obstacles) = (self.client.hello(halt)?, Obstacles::default());
        let mut all = catalog::read(&self.client, halt).map_err(|fault| self.explain(fault))?;
        all.retain(|collection| !collection.is_system());
        let denial = |tried: Outcome<()>, what: String| match tried {
            Err(fault) if fault.has_code(UNAUTHORIZED) => {
                let hint = Error::from(self.explain(fault)).hint().unwrap_or_default().to_owned();
                Ok(Some(Error::new(format!("the user may not {what}")).with_hint(hint)))
            }
            tried => tried.map(|()| None),
        };
        let read =
            |one: &Collection| denial(one.sample(&self.client, halt, 1).map(drop), format!("read {}", one.label()));
        let refusals = all.iter().map(read).collect::<Outcome<_>>()?;
        obstacles.log_lacks.extend(lack_of_changes(hello));
        if obstacles.log_lacks.is_empty() {
            let watched = changes::watch(&self.client, halt, doc! {}, Vec::new()).map(drop);
            obstacles.log_lacks.extend(denial(watched, "read changes".into())?);
            obstacles.others.extend(self.short_oplog(halt, hello));
        }
        obstacles.others.extend(all.iter().filter_map(|collection| lack_of(collection, &["_id".into()])));
        Ok(obstacles.with_unreadable(refusals)?)
    }

    /// Every collection has its key, and the right to watch a database covers all of them.
    fn refusals(&self, _: &Halt, _: &[Stream]) -> Outcome<Vec<Error>> {
        Ok(Vec::new())
    }

    fn tables(session: &Session<'_, Self>, halt: &Halt, streams: &[usize]) -> Outcome<Vec<Collection>> {
        let (client, mut all) = (&session.database.client, Vec::new());
        let mut found: HashMap<_, _> = catalog::read(client, halt)?.into_iter().map(|one| (one.label(), one)).collect();
        for stream in streams.iter().copied() {
            let plan = &session.plan.streams[stream];
            let Some(mut collection) = found.remove(&plan.stream.label()).map(|found| Collection { stream, ..found })
            else {
                continue;
            };
            let layout = session.books.lock().position(stream).map(|known| known.layout.clone());
            let is_known = layout.is_some_and(|known| known.uuid == collection.uuid && known.has_text_ids.is_some());
            if collection.is_ordered && !is_known {
                collection.look_at_ids(client, halt).map_err(|fault| session.database.explain(fault))?;
            }
            // An excluded id must not reach the destination in a position either.
            collection.is_ordered &=
                !plan.shape.fields().iter().any(|field| field.name == "_id" && field.role == Role::Excluded);
            all.push(collection);
        }
        Ok(all)
    }

    fn review(session: &Session<'_, Self>, halt: &Halt, collections: &[Collection]) -> Outcome<()> {
        lack_of_changes(session.database.client.hello(halt)?).map_or(Ok(()), Err)?;
        for collection in collections {
            let (stream, books) = (collection.stream, &mut session.books.lock());
            lack_of(collection, &session.plan.streams[stream].stream.key).map_or(Ok(()), Err)?;
            if books.position(stream).is_some_and(|known| known.layout.uuid != collection.uuid) {
                books.replace(stream, "it was created anew");
            }
        }
        Ok(())
    }

    fn view(
        session: &Session<'_, Self>,
        halt: &Halt,
        streams: &[usize],
        readers: usize,
        purpose: Purpose,
    ) -> Outcome<View<Self>> {
        let (client, tables) = (session.database.client.clone(), Self::tables(session, halt, streams)?);
        let hello = client.hello(halt)?;
        let time = hello.time.filter(|_| hello.is_recent);
        let joint =
            time.filter(|_| purpose != Purpose::Queries).map(|time| (Place::after(time), Place::after(time).rank()));
        let reader = CollectionReader { client, halt: halt.clone(), time };
        Ok(View { tables, readers: vec![reader; readers], time_ms: hello.time_ms, joint })
    }

    fn leave_to_log(
        session: &Session<'_, Self>,
        halt: &Halt,
        collections: &mut [&mut Collection],
        since: Rank,
        until: Rank,
    ) -> Outcome<()> {
        changes::leave_changed(&session.database.client, halt, collections, since, until)
    }

    fn drift(collection: &Collection, saved: &Position<Self>) -> Drift {
        Drift::of_key(saved.scan.as_ref(), &collection.fingerprint())
    }

    fn lay_out(collection: &Collection, layout: &mut Layout, _: Option<Rank>) {
        if layout.uuid != collection.uuid || layout.has_text_ids.is_none() {
            *layout = Layout { uuid: collection.uuid.clone(), has_text_ids: collection.has_text_ids };
        }
    }

    fn feed<'a>(
        session: &'a Session<'_, Self>,
        halt: &Halt,
        collections: &'a [Collection],
    ) -> Outcome<Box<dyn Feed<Self> + 'a>> {
        Ok(Box::new(Changes::open(session, halt, collections).map_err(|fault| session.database.explain(fault))?))
    }
}

/// Why the server has no changes to give, if that is so.
fn lack_of_changes(hello: Hello) -> Option<Error> {
    let (cause, cure) = match hello {
        Hello { time: None, .. } => (
            "reading changes needs a replica set, and this MongoDB stands alone",
            "start it with --replSet NAME and run rs.initiate() in mongosh",
        ),
        Hello { is_recent: false, .. } => ("reading changes needs MongoDB 5.0 or later", "upgrade it"),
        _ => return None,
    };
    Some(Error::usage(cause).with_hint(format!("{cure}; or {OTHER_WAYS}")))
}

/// Why changes would not keep a table with this key equal to the collection.
fn lack_of(collection: &Collection, key: &[String]) -> Option<Error> {
    let label = collection.label();
    let (cause, cure) = match collection.form {
        Form::View | Form::TimeSeries => {
            (format!("MongoDB gives no changes of {label}, which is a view or a time series"), "")
        }
        Form::Collection if key == ["_id"] && collection.is_ordered => return None,
        Form::Collection => {
            (format!("MongoDB tells of a delete in {label} by `_id` alone"), "let `_id` be its key; or ")
        }
    };
    Some(Error::usage(cause).with_hint(format!("{cure}{OTHER_WAYS}; or leave it out with --skip-stream '{label}'")))
}
