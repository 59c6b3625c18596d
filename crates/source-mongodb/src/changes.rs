//! The change stream, into batches under one checkpoint.
//!
//! A place is a cluster time, not a resume token: a token holds only for the filter that it came through, while the
//! collections of a sync come and go.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use mongodb::bson::{Document, doc};
use mongodb::raw_batch_cursor::RawBatch;
use serde::{Deserialize, Serialize};

use chferry_core::{Change, Operation, Rows};
use chferry_database::Halt;
use chferry_database::engine::{self, Books, Feed, KEYS_LEFT_TO_LOG, Progress, Rank, Session};

use crate::MongoDb;
use crate::catalog::{self, Collection};
use crate::client::{Client, Cursor, documents, timestamp};
use crate::event::{Event, label, scanned_through};
use crate::fault::{Fault, Outcome};
use crate::values::{Elements, Writer, kind};

const EVENTS_PER_REPLY: u32 = 8192;
const BATCH_BYTES: usize = 2 << 20;
/// The server answers as soon as it has one event. After a reply with few, a nap lets more gather.
const NAP: Duration = Duration::from_millis(20);
const FEW_EVENTS: usize = 100;
/// A clock may be set back by a failover, but not by more than this.
const SECONDS_OF_ROLLBACK: u64 = 60;

/// Every change before `time` has been given, and so many of each collection at it, as in a transaction.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    time: u64,
    given: BTreeMap<String, u64>,
}

pub(crate) struct Changes<'a, 's> {
    session: &'a Session<'s, MongoDb>,
    halt: Halt,
    collections: HashMap<String, &'a Collection>,
    cursor: Cursor,
    /// The reply that opened the stream.
    first: Option<RawBatch>,
    place: Place,
    /// How many changes of each collection have arrived at the place's time.
    arrived: HashMap<usize, u64>,
    reached: Rank,
    present: Rank,
    strangers: HashSet<String>,
    has_met_stranger: bool,
    /// How many events have their documents looked up together.
    piece: usize,
    trickles: bool,
    time_ms: Option<i64>,
}

/// Documents as they are now, by stream and id.
type Found = HashMap<(usize, String), Vec<u8>>;

impl Place {
    pub(crate) fn after(time: u64) -> Self {
        Self { time: time + 1, ..Self::default() }
    }
}

impl engine::Place for Place {
    fn rank(&self) -> Rank {
        rank(self.time)
    }
}

fn rank(time: u64) -> Rank {
    Rank(u128::from(time) << 2)
}

/// Opens the stream of the URL's database, or of all.
pub(crate) fn watch(client: &Client, halt: &Halt, mut options: Document, stages: Vec<Document>) -> Outcome<Cursor> {
    if client.database.is_none() {
        options.insert("allChangesForCluster", true);
    }
    let stages = [vec![doc! {"$changeStream": options}], stages].concat();
    let command = doc! {"aggregate": 1, "pipeline": stages, "cursor": {"batchSize": EVENTS_PER_REPLY}};
    client.cursor(halt, client.database.as_deref().unwrap_or("admin"), command, EVENTS_PER_REPLY)
}

/// Has the collections leave out each document that was written from `since` on and below `until`.
pub(crate) fn leave_changed(
    client: &Client,
    halt: &Halt,
    collections: &mut [&mut Collection],
    since: Rank,
    until: Rank,
) -> Outcome<()> {
    let names = Vec::from_iter(collections.iter().map(|collection| collection.name.clone()));
    let stages = vec![
        doc! {"$match": {"ns.coll": {"$in": names}, "operationType": {"$in": ["insert", "update", "replace"]}}},
        doc! {"$project": {"ns": 1, "documentKey": 1, "clusterTime": 1}},
    ];
    let mut by_label: HashMap<_, _> = collections.iter_mut().map(|one| (one.label(), &mut one.left_to_log)).collect();
    let (mut reached, mut ids, mut has_waited) = (since, 0, false);
    let mut cursor = watch(client, halt, doc! {"startAtOperationTime": timestamp((since.0 >> 2) as u64)}, stages)?;
    while reached < until {
        let reply = cursor.next(halt)?.ok_or(Fault::Altered)?;
        let events = documents(&reply)?;
        for event in &events {
            let event = Event::read(event).ok_or_else(Fault::malformed)?;
            if let Some(left) = by_label.get_mut(&label(event.namespace)).filter(|_| rank(event.time) < until) {
                ids += usize::from(left.insert(event.id().ok_or_else(Fault::malformed)?.stored()));
            }
        }
        if ids > KEYS_LEFT_TO_LOG {
            return Err(Fault::Altered);
        }
        let scanned = scanned_through(&reply).ok_or_else(Fault::malformed)?;
        reached = rank(scanned + u64::from(std::mem::replace(&mut has_waited, true) && events.is_empty()));
    }
    Ok(())
}

impl<'a, 's> Changes<'a, 's> {
    pub fn open(session: &'a Session<'s, MongoDb>, halt: &Halt, followed: &'a [Collection]) -> Outcome<Self> {
        let client = &session.database.client;
        let place = session
            .books
            .lock()
            .shared
            .log
            .clone()
            .ok_or_else(|| Fault::Gap("the sync has no saved position".into()))?;
        let now = client.hello(halt)?.time.ok_or_else(Fault::malformed)?;
        if (now >> 32) + SECONDS_OF_ROLLBACK < place.time >> 32 {
            return Err(Fault::Gap("MongoDB's oplog ends before the saved position".into()));
        }
        let collections: HashMap<_, _> = followed.iter().map(|collection| (collection.label(), collection)).collect();
        let mut options = doc! {"startAtOperationTime": timestamp(place.time)};
        if followed.iter().any(|collection| collection.has_images) {
            options.insert("fullDocument", "whenAvailable");
        }
        // With a description of an update beside its document, an event could pass the limit of 16 MB.
        let mut stages = vec![doc! {"$project": {"updateDescription": 0}}];
        let mut others = BTreeMap::<_, Vec<_>>::new();
        for other in catalog::read(client, halt)?.into_iter().filter(|other| !collections.contains_key(&other.label()))
        {
            others.entry(other.database).or_default().push(other.name);
        }
        if !others.is_empty() {
            let writes = |(database, names)| {
                doc! {"ns.db": database, "ns.coll": {"$in": names}, "operationType": {"$in": ["insert", "update", "replace", "delete"]}}
            };
            stages.insert(0, doc! {"$match": {"$nor": Vec::from_iter(others.into_iter().map(writes))}});
        }
        let mut cursor = watch(client, halt, options, stages)?;
        let (first, reached, present) = (cursor.next(halt)?, rank(place.time), rank(now + 1));
        let (halt, arrived, strangers) = (halt.clone(), HashMap::new(), HashSet::new());
        Ok(Self {
            session,
            halt,
            collections,
            cursor,
            first,
            place,
            arrived,
            reached,
            present,
            strangers,
            has_met_stranger: false,
            piece: usize::MAX,
            trickles: false,
            time_ms: None,
        })
    }

    /// Gives the events of a reply, in as many pieces as the documents that they lack need.
    fn take(&mut self, mut events: &[Event<'_>]) -> Outcome<()> {
        while !events.is_empty() {
            let piece = &events[..events.len().min(self.piece)];
            match self.look_up(piece)? {
                Some(found) => {
                    self.apply(piece, &found)?;
                    (events, self.piece) = (&events[piece.len()..], self.piece.saturating_add(self.piece / 4 + 1));
                }
                None => self.piece = piece.len() / 2,
            }
        }
        Ok(())
    }

    /// The documents of the updates that came without one. `None` if they are too large to hold together.
    fn look_up(&self, events: &[Event<'_>]) -> Outcome<Option<Found>> {
        let mut wanted = HashMap::<_, HashMap<_, _>>::new();
        for event in events.iter().filter(|event| event.operation == b"update" && event.document.is_none()) {
            let id = event.id().ok_or_else(Fault::malformed)?;
            wanted.entry(event.namespace).or_default().insert(id.stored(), id.bson()?);
        }
        let (mut found, mut bytes, client) = (Found::new(), 0, &self.session.database.client);
        let concern = doc! {"level": "majority", "afterClusterTime": timestamp(events[events.len() - 1].time)};
        for (namespace, ids) in wanted {
            let Some(collection) = self.collections.get(&label(namespace)) else { continue };
            let filter = doc! {"_id": {"$in": Vec::from_iter(ids.into_values())}};
            let find = doc! {"find": &collection.name, "filter": filter, "readConcern": &concern, "batchSize": EVENTS_PER_REPLY};
            let mut cursor = client.cursor(&self.halt, &collection.database, find, EVENTS_PER_REPLY)?;
            while let Some(reply) = cursor.next(&self.halt)? {
                for document in documents(&reply)? {
                    let id = Elements::get(document, "_id").ok_or_else(Fault::malformed)?;
                    found.insert((collection.stream, id.stored()), document.to_vec());
                    bytes += document.len();
                }
                if bytes > self.session.plan.memory / 2 && events.len() > 1 {
                    return Ok(None);
                }
            }
        }
        Ok(Some(found))
    }

    /// Nothing here waits for MongoDB, so what is given gets its checkpoint.
    fn apply(&mut self, events: &[Event<'_>], found: &Found) -> Outcome<()> {
        let (session, mut windows, mut vanished) = (self.session, BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let books = &mut session.books.lock();
        for run in events.chunk_by(|one, next| one.namespace == next.namespace) {
            let name = label(run[0].namespace);
            let stream = self.collections.get(&name).map(|collection| collection.stream);
            self.has_met_stranger |= stream.is_none() && self.strangers.insert(name.clone());
            for event in run {
                self.move_to(event.time);
                let takes = |stream: &usize| books.join(*stream).takes(rank(event.time)) && !vanished.contains(stream);
                let operation = match event.operation {
                    b"insert" => Operation::Create,
                    b"update" | b"replace" => Operation::Update,
                    b"delete" => Operation::Delete,
                    b"drop" | b"rename" => {
                        let target = self.collections.get(&label(event.target)).map(|collection| collection.stream);
                        let gone = Vec::from_iter([stream, target].into_iter().flatten().filter(takes));
                        vanished.extend(gone);
                        self.strangers.clear();
                        self.has_met_stranger = true;
                        continue;
                    }
                    other => {
                        // The database is dropped, which ends the stream. The next one must begin behind that.
                        self.move_to(event.time + u64::from(other == b"invalidate"));
                        continue;
                    }
                };
                let Some((stream, order)) =
                    stream.filter(takes).and_then(|stream| Some((stream, self.count(stream, &name)?)))
                else {
                    continue;
                };
                // A document that is gone by now has its delete further on.
                let looked_up = || Some(&found.get(&(stream, event.id()?.stored()))?[..]);
                let document =
                    if operation == Operation::Delete { Some(event.key) } else { event.document.or_else(looked_up) };
                let change =
                    Change { operation, time_ms: event.time_ms, position: rank(event.time).0, order: Some(order) };
                windows.entry(stream).or_default().extend(document.map(|document| (change, document)));
            }
        }
        for (stream, window) in windows {
            give_window(session, books, stream, &window)?;
        }
        vanished.iter().for_each(|stream| books.let_vanish(*stream));
        books.shared.log = Some(self.place.clone());
        books.checkpoint_all(None)?;
        if vanished.is_empty() { Ok(()) } else { Err(Fault::Altered) }
    }

    fn move_to(&mut self, time: u64) {
        if time > self.place.time {
            self.place = Place { time, ..Place::default() };
            self.arrived.clear();
        }
    }

    /// Numbers a change at the place's time. `None` if it was given before the stream was opened again.
    fn count(&mut self, stream: usize, label: &str) -> Option<u64> {
        let arrived = self.arrived.entry(stream).or_default();
        *arrived += 1;
        let given = self.place.given.entry(label.into()).or_default();
        (*arrived > *given).then_some(*arrived).inspect(|arrived| *given = *arrived)
    }
}

impl Feed<MongoDb> for Changes<'_, '_> {
    fn present(&self) -> Rank {
        self.present
    }

    fn advance(&mut self) -> Outcome<Progress> {
        if std::mem::take(&mut self.trickles) {
            self.halt.sleep(NAP)?;
        }
        let has_waited = self.first.is_none();
        match self.first.take().map_or_else(|| self.cursor.poll(&self.halt), |first| Ok(Some(first)))? {
            Some(reply) => {
                let events: Option<Vec<_>> = documents(&reply)?.into_iter().map(Event::read).collect();
                let events = events.ok_or_else(Fault::malformed)?;
                self.take(&events)?;
                self.move_to(scanned_through(&reply).ok_or_else(Fault::malformed)?);
                // More of the last event's transaction may follow, unless the server has waited for it in vain.
                self.reached = rank(self.place.time + u64::from(has_waited && events.is_empty())).max(self.reached);
                (self.trickles, self.time_ms) =
                    ((1..FEW_EVENTS).contains(&events.len()), events.last().map(|last| last.time_ms));
            }
            None if self.cursor.has_ended => return self.give().and(Err(Fault::Altered)),
            None => {}
        }
        let has_met_stranger = std::mem::take(&mut self.has_met_stranger);
        Ok(Progress { reached: self.reached, has_changes: false, has_met_stranger, time_ms: self.time_ms })
    }

    /// Changes are given as they arrive, so only the place of an idle stream can be new.
    fn give(&mut self) -> Outcome<()> {
        let books = &mut self.session.books.lock();
        if books.shared.log.replace(self.place.clone()).as_ref() != Some(&self.place) {
            books.checkpoint_all(None)?;
        }
        Ok(())
    }
}

fn give_window(
    session: &Session<'_, MongoDb>,
    books: &mut Books<'_, MongoDb>,
    stream: usize,
    mut window: &[(Change, &[u8])],
) -> Outcome<()> {
    let (mut rows, label) = (Rows::new(session.plan.streams[stream].shape.clone()), books.label(stream));
    let mut has_text_ids = books.position(stream).and_then(|position| position.layout.has_text_ids);
    if has_text_ids.is_none() {
        has_text_ids = window.first().and_then(|(_, first)| Some(Elements::get(first, "_id")?.kind == kind::STRING));
        books.position_mut(stream).iter_mut().for_each(|position| position.layout.has_text_ids = has_text_ids);
    }
    while !window.is_empty() {
        let (batch, taken) = rows.decode(None, |rows| {
            let (mut writer, mut taken, mut bytes) = (Writer::new(rows, has_text_ids), 0, 0);
            while let Some((change, document)) = window.get(taken).filter(|_| bytes < BATCH_BYTES && !rows.is_full()) {
                rows.describe_change(*change);
                writer.write(rows, document, &label)?;
                (taken, bytes) = (taken + 1, bytes + document.len());
            }
            Ok(taken)
        })?;
        books.give(stream, batch)?;
        window = &window[taken..];
    }
    Ok(())
}
