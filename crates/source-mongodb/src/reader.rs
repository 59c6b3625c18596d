//! Collections as of one moment, in ranges of `_id`.
//!
//! A range is given as bounds of the index, not as a filter, since a filter finds only ids of its own type. It takes
//! its first key and not its last, unless the first is one that has been given, which is marked.

use std::sync::Arc;

use mongodb::bson::{Bson, Document, doc};

use chferry_database::engine::{
    self, Comparison, ContentMark, Cursor, Filter, KeyOrder, Order, Parts, Probe, Scan, Session, Sink, Task,
};
use chferry_database::{Bound, Halt};

use crate::MongoDb;
use crate::catalog::{Collection, Form};
use crate::client::{Client, documents, timestamp};
use crate::fault::{Fault, Outcome};
use crate::values::{Element, Elements, Writer};

const GIVEN: &str = "given";
const SAMPLED_IDS_PER_RANGE: u64 = 32;
/// How many chunks one reply should bring.
const CHUNKS_PER_REPLY: u64 = 4;

#[derive(Clone)]
pub struct CollectionReader {
    pub(crate) client: Arc<Client>,
    pub(crate) halt: Halt,
    /// The moment, where the server can read as of one.
    pub(crate) time: Option<u64>,
}

impl CollectionReader {
    /// The server keeps a snapshot for five minutes. A read that takes longer goes on under another, if it can.
    fn concern(&self, collection: &Collection) -> Document {
        match self.time.map(timestamp) {
            Some(time) if collection.is_ordered && !collection.is_capped => {
                doc! {"level": "snapshot", "atClusterTime": time}
            }
            Some(time) => doc! {"level": "local", "afterClusterTime": time},
            None => doc! {"level": "local"},
        }
    }

    fn aggregate(&self, collection: &Collection, concern: Document, stages: Vec<Document>) -> Outcome<Vec<Vec<u8>>> {
        let command = doc! {"aggregate": &collection.name, "pipeline": stages, "cursor": {}, "readConcern": concern};
        self.client.all(&self.halt, &collection.database, command)
    }

    fn find(&self, task: &Task<'_, MongoDb>, batch_size: u32) -> Outcome<Document> {
        let mut conditions = task.filter().as_ref().map_or(Ok(Vec::new()), conditions)?;
        let mut find =
            doc! {"find": &task.table.name, "batchSize": batch_size, "readConcern": self.concern(task.table)};
        let id = |bound: &Bound| Element::restored(bound.first().ok_or_else(Fault::malformed)?);
        if task.order.is_ordered() && task.is_selective {
            find.extend(doc! {"sort": {"_id": 1}, "allowDiskUse": true});
            conditions.extend(task.range.after.as_ref().map(id).transpose()?.map(|id| compare("$gt", "_id", id)));
        } else if task.order.is_ordered() {
            find.extend(doc! {"sort": {"_id": 1}, "hint": {"_id": 1}});
            for (option, bound) in [("min", &task.range.after), ("max", &task.range.through)] {
                find.extend(
                    bound.as_ref().map(id).transpose()?.map(|id| (option.to_owned(), Bson::from(doc! {"_id": id}))),
                );
            }
        }
        find.insert("filter", all_of(conditions));
        Ok(find)
    }

    /// The ids that cut the collection into about `count` ranges. `None` if it can only be read in one piece.
    fn cuts(&mut self, collection: &Collection, count: u64) -> Outcome<Option<Vec<Bound>>> {
        if !collection.is_ordered || count == 1 {
            return Ok(collection.is_ordered.then(Vec::new));
        }
        let size = (count * SAMPLED_IDS_PER_RANGE) as i64;
        let stages =
            vec![doc! {"$sample": {"size": size}}, doc! {"$group": {"_id": "$_id"}}, doc! {"$sort": {"_id": 1}}];
        let sample = self.aggregate(collection, doc! {"level": "local"}, stages)?;
        let cuts = sample.iter().step_by(SAMPLED_IDS_PER_RANGE as usize).skip(1);
        Ok(Some(cuts.filter_map(|document| Some(vec![Elements::get(document, "_id")?.stored()])).collect()))
    }
}

impl Probe<MongoDb> for CollectionReader {
    fn highest(&mut self, collection: &Collection, filter: &Filter) -> Outcome<Option<String>> {
        let stages = vec![
            doc! {"$match": all_of(conditions(filter)?)},
            doc! {"$sort": {&filter.column: -1}},
            doc! {"$limit": 1},
            doc! {"$project": {"value": format!("${}", filter.column)}},
        ];
        let top = self.aggregate(collection, self.concern(collection), stages)?;
        Ok(top.first().and_then(|document| Elements::get(document, "value")).map(Element::stored))
    }

    fn count(&mut self, collection: &Collection, filter: &Filter) -> Outcome<u64> {
        let stages = vec![doc! {"$match": all_of(conditions(filter)?)}, doc! {"$count": "count"}];
        let counted = self.aggregate(collection, self.concern(collection), stages)?;
        Ok(counted
            .first()
            .and_then(|document| Elements::get(document, "count"))
            .map_or(0, |count| count.number() as u64))
    }
}

impl engine::Reader<MongoDb> for CollectionReader {
    fn plan(
        &mut self,
        session: &Session<'_, MongoDb>,
        table: &Collection,
        is_selective: bool,
    ) -> Outcome<Scan<KeyOrder>> {
        Ok(Scan::by_key(table.fingerprint(), self.cuts(table, session.range_count(table.stream, is_selective))?))
    }

    fn aim(
        &mut self,
        session: &Session<'_, MongoDb>,
        table: &Collection,
        cursor: &mut Cursor<ContentMark>,
    ) -> Outcome<Parts> {
        cursor.aim(session, self, table)
    }

    fn read(&mut self, task: &Task<'_, MongoDb>, sink: &mut Sink<'_, '_, MongoDb>) -> Outcome<()> {
        let (collection, label, chunk_bytes) = (task.table, task.table.label(), sink.chunk_bytes);
        let stream = &sink.session.plan.streams[collection.stream].stream;
        let has_text_ids =
            sink.session.books.lock().position(collection.stream).and_then(|found| found.layout.has_text_ids);
        let usual_bytes =
            stream.estimated_bytes.zip(stream.estimated_rows).and_then(|(bytes, rows)| bytes.checked_div(rows));
        let batch_size = (CHUNKS_PER_REPLY * chunk_bytes as u64 / usual_bytes.unwrap_or(1000).max(64)).max(1) as u32;
        let mut cursor =
            self.client.cursor(&self.halt, &collection.database, self.find(task, batch_size)?, batch_size)?;
        let id_of = |document: &[u8]| Elements::get(document, "_id").map(Element::stored);
        let mut given = task.range.after.as_ref().filter(|bound| bound.len() > 1).map(|bound| &bound[0]);
        while let Some(reply) = cursor.next(&self.halt)? {
            let all = documents(&reply)?;
            let is_repeated =
                all.first().is_some_and(|first| given.take().is_some_and(|given| id_of(first).as_ref() == Some(given)));
            let mut rest = &all[usize::from(is_repeated)..];
            while !rest.is_empty() {
                let mut taken = 0;
                sink.give(|rows, ties| {
                    let (mut writer, mut bytes) = (Writer::new(rows, has_text_ids), 0);
                    taken = 0;
                    while let Some(document) =
                        rest.get(taken).filter(|_| taken == 0 || (bytes < chunk_bytes && !rows.is_full()))
                    {
                        let is_left_to_log = !collection.left_to_log.is_empty()
                            && id_of(document).is_some_and(|id| collection.left_to_log.contains(&id));
                        if !is_left_to_log && ties.admit(document) {
                            writer.write(rows, document, &label)?;
                        }
                        (taken, bytes) = (taken + 1, bytes + document.len());
                    }
                    Ok(Some(vec![id_of(rest[taken - 1]).unwrap_or_default(), GIVEN.into()]))
                })?;
                rest = &rest[taken..];
            }
        }
        if collection.form != Form::View {
            collection.require_unchanged(&self.client, &self.halt)?;
        }
        sink.give(|_, _| Ok(None))
    }
}

/// As expressions, which compare values of all types in one order. A missing field lies below null, and null below all.
fn conditions(filter: &Filter) -> Outcome<Vec<Document>> {
    let mut all = Vec::from_iter((!filter.takes_null).then(|| compare("$gt", &filter.column, Bson::Null)));
    for (comparison, value) in &filter.bounds {
        let operator = match comparison {
            Comparison::Above => "$gt",
            Comparison::AtLeast => "$gte",
            Comparison::Equal => "$eq",
            Comparison::Below => "$lt",
        };
        all.push(compare(operator, &filter.column, Element::restored(value)?));
    }
    Ok(all)
}

fn compare(operator: &str, field: &str, value: Bson) -> Document {
    doc! {operator: [format!("${field}"), {"$literal": value}]}
}

fn all_of(conditions: Vec<Document>) -> Document {
    if conditions.is_empty() {
        doc! {}
    } else {
        doc! {"$expr": {"$and": conditions}}
    }
}
