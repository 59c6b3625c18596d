//! A pool's queue as the source of a sync, whose positions are places in the queue.
//!
//! One block is on its way at a time. So rows arrive in the order in which they were received, which a replacing table
//! depends on; a block in doubt is the table's latest, so merges cannot hide it; and the outbox stays small.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;

use chferry_api::pool::PoolType;
use chferry_core::json::Scanner;
use chferry_core::source::{Checkpoint, FieldList, Output, ReadPlan, Source, Stream};
use chferry_core::{Context, Error, Field, FieldId, Result, Rows};
use chferry_pipeline::{Choices, Mode, SyncId, SyncSpec, UNLISTED_PREFIX};

use crate::blueprint::{IS_DELETED, PAYLOAD, RECEIVED_AT, column_type};
use crate::events::{Cell, Found, cell, scalar_of};
use crate::queue::{Place, Reader, Record};
use crate::{Blueprint, OpenPool};

/// Between blocks that are not full: often enough to be seen within a second, seldom enough for merges to keep up.
const BLOCK_INTERVAL: Duration = Duration::from_millis(300);
const LOOK_INTERVAL: Duration = Duration::from_millis(25);
const BATCH_BYTES: usize = 1 << 20;
/// A pool without events holds no lease, no connection and no sender threads.
const IDLE_LIMIT: Duration = Duration::from_secs(60);
/// The year 2070 in days, for a delete that lacks the time of its TTL: a tombstone that expired would bring its row back.
const DISTANT_DAY: i64 = 36_525;

pub(crate) struct QueueSource<'a> {
    pub pool: &'a Arc<OpenPool>,
    /// A read ends when the pool has another.
    pub blueprint: Arc<Blueprint>,
    /// The whole process's budget.
    pub memory: usize,
}

/// Each pool that delivers holds a clone.
static DELIVERING: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

/// The bytes of rows that a pool gathers for one block. It holds up to four times that, and all pools together may
/// have the eighth of `memory` that syncs leave free.
fn block_bytes(memory: usize, pools: usize) -> usize {
    (memory / 8 / 4 / pools).max(BATCH_BYTES)
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Position {
    place: Place,
    /// The greatest version so far, which a delete without one of its own gets.
    top_version: i64,
}

impl QueueSource<'_> {
    pub fn spec(&self) -> SyncSpec {
        let table = &self.blueprint.table;
        SyncSpec {
            id: SyncId { into: Some(table.sql()), name: Some(self.address()) },
            choices: Choices { mode: Some(Mode::Append), ..Choices::default() },
            follow: true,
            flush_every: Some(8 * LOOK_INTERVAL),
            ..SyncSpec::default()
        }
    }
}

impl Source for QueueSource<'_> {
    fn address(&self) -> String {
        format!("{UNLISTED_PREFIX}pool {} {:016x}", self.blueprint.table, self.pool.queue.id)
    }

    fn discover(&mut self, _: &Context) -> Result<Vec<Stream>> {
        let own = self.blueprint.columns.iter().map(|column| (column.name.as_str(), column.kind, column.nullable));
        let added = [(RECEIVED_AT, PoolType::Timestamp), (PAYLOAD, PoolType::Json), (IS_DELETED, PoolType::Boolean)];
        let added = added.into_iter().filter(|(name, _)| self.blueprint.definition.column(name).is_some());
        let fields = own.chain(added.map(|(name, kind)| (name, kind, false)));
        Ok(vec![Stream {
            name: self.blueprint.table.name.clone(),
            fields: fields.map(|(name, kind, nullable)| Field::new(name, column_type(kind, nullable))).collect(),
            fields_are: FieldList::DeclaredWhole,
            incremental: true,
            ..Stream::default()
        }])
    }

    fn read(&mut self, plan: &ReadPlan, output: &dyn Output, context: &Context) -> Result<()> {
        let (queue, stream) = (&self.pool.queue, &plan.streams[0]);
        let mut decoder = Decoder::new(self.pool, &self.blueprint, Rows::new(stream.shape.clone()));
        decoder.resume(stream.position.clone())?;
        output.complete(0, Some(json!(decoder.position)))?;
        let delivering = DELIVERING.clone();
        let (mut sent, mut sent_at, mut gathered) = (decoder.position.place, Instant::now() - BLOCK_INTERVAL, 0);
        loop {
            let (accepted, delivered) = queue.progress();
            // Looked at after the queue, so that no event that was received under a new blueprint is read under ours.
            if context.stop.is_requested() || !Arc::ptr_eq(&self.pool.blueprint(), &self.blueprint) {
                return Ok(());
            }
            // Well below the size at which the pipeline would cut a block of its own accord.
            let most_gathered = block_bytes(self.memory, Arc::strong_count(&delivering) - 1).min(plan.memory / 4);
            while gathered < most_gathered && decoder.position.place.offset < accepted.offset {
                let before = decoder.position;
                let (batch, ()) = decoder.decode(before, accepted)?;
                gathered += batch.size();
                output.batch(0, batch)?;
            }
            let (place, is_free, is_full) = (decoder.position.place, delivered == sent, gathered >= most_gathered);
            if place != sent && is_free && (is_full || sent_at.elapsed() >= BLOCK_INTERVAL) {
                let pool = self.pool.clone();
                let on_durable: Box<dyn FnOnce() + Send> = Box::new(move || pool.mark_delivered(place));
                let checkpoint = Checkpoint::of(0, Some(json!(decoder.position)));
                output.checkpoint(Checkpoint { on_durable: Some(on_durable), ..checkpoint })?;
                (sent, sent_at, gathered) = (place, Instant::now(), 0);
            } else if place == sent && is_free && sent_at.elapsed() >= IDLE_LIMIT {
                return Ok(());
            } else if is_full {
                queue.wait_until(LOOK_INTERVAL, |_, delivered| delivered == sent);
            } else {
                // Not on the queue's signal, which may come thousands of times a second.
                context.stop.wait(LOOK_INTERVAL);
            }
            queue.tidy()?;
        }
    }
}

struct Decoder<'a> {
    pool: &'a OpenPool,
    blueprint: &'a Blueprint,
    rows: Rows,
    reader: Option<Reader>,
    /// After the events that are decoded.
    position: Position,
}

impl<'a> Decoder<'a> {
    fn new(pool: &'a OpenPool, blueprint: &'a Blueprint, rows: Rows) -> Self {
        Self { pool, blueprint, rows, reader: None, position: Position::default() }
    }

    fn resume(&mut self, stored: Option<serde_json::Value>) -> Result<()> {
        let stored = stored.map(serde_json::from_value).transpose();
        self.position =
            stored.map_err(|cause| Error::new("the pool's position is damaged").with_cause(cause))?.unwrap_or_default();
        let ((accepted, delivered), place) = (self.pool.queue.progress(), &mut self.position.place);
        if place.offset > accepted.offset {
            return Err(Error::new(
                "ClickHouse is further on than the pool's queue, which must come from an older backup",
            )
            .with_hint("delete the pool, keeping its table, and create it again"));
        }
        // ClickHouse may have lost its state.
        if (place.offset, place.within) < (delivered.offset, delivered.within) {
            *place = delivered;
        }
        self.pool.mark_delivered(*place);
        Ok(())
    }

    /// One batch of the events from `from` on that lie before `until`.
    fn decode(&mut self, from: Position, until: Place) -> Result<(chferry_core::Batch, ())> {
        let Self { pool, blueprint, rows, reader, position } = self;
        let segment_end = pool.queue.seek(reader, from.place.offset)?;
        let (Some(end), Some(reader)) = (segment_end, reader) else {
            return Err(Error::new("the queue has lost its end"));
        };
        let (start, end) = (reader.offset, end.min(until.offset));
        rows.decode(None, |rows| {
            (*position, reader.offset) = (from, start);
            let (mut writer, mut bytes) = (RowWriter::new(blueprint, rows), 0);
            while let Some(record) = reader.peek(end)? {
                let mut found = vec![None; blueprint.columns.len()];
                let done = if record.offset == from.place.offset { from.place.within } else { 0 };
                for (event, within) in record.events().zip(0..).skip(done as usize) {
                    if bytes >= BATCH_BYTES || writer.rows.is_full() {
                        position.place =
                            Place { offset: record.offset, within, events: record.events_before + u64::from(within) };
                        return Ok(());
                    }
                    writer.push(event, &record, &mut found, &mut position.top_version)?;
                    bytes += event.len();
                }
                position.place.events = record.events_before + u64::from(record.count);
                reader.offset = record.end;
            }
            position.place = Place { offset: end, within: 0, ..position.place };
            Ok(())
        })
    }
}

struct RowWriter<'a> {
    blueprint: &'a Blueprint,
    rows: &'a mut Rows,
    fields: Vec<FieldId>,
    received_at: FieldId,
    payload: FieldId,
    scratch: Vec<u8>,
}

impl<'a> RowWriter<'a> {
    fn new(blueprint: &'a Blueprint, rows: &'a mut Rows) -> Self {
        let fields = blueprint.columns.iter().map(|column| rows.field(&column.name)).collect();
        let (received_at, payload) = (rows.field(RECEIVED_AT), rows.field(PAYLOAD));
        Self { blueprint, rows, fields, received_at, payload, scratch: Vec::new() }
    }

    fn push<'e>(
        &mut self,
        event: &'e [u8],
        record: &Record<'_>,
        found: &mut [Found<'e>],
        top_version: &mut i64,
    ) -> Result<()> {
        let blueprint = self.blueprint;
        blueprint
            .paths
            .find(&mut Scanner::new(event), found)
            .map_err(|invalid| Error::new(format!("a queued event is {invalid}")))?;
        let mut fits = true;
        for (index, (column, found)) in blueprint.columns.iter().zip(found).enumerate() {
            // Only a column that was added after the event was received can have a value that does not fit.
            let json = found.map(|(json, _)| json).filter(|json| *json != b"null");
            let value = match json.and_then(|json| cell(column.kind, json, &mut self.scratch)) {
                Some(value) => value,
                None if blueprint.version == Some(index) => Cell::Bits(*top_version),
                None if !(record.is_delete && column.is_in_ttl) => continue,
                None if column.kind == PoolType::Date => Cell::Bits(DISTANT_DAY),
                None if column.kind == PoolType::Timestamp => Cell::Bits(DISTANT_DAY * 86_400_000),
                None => continue,
            };
            if let (Cell::Bits(version), true) = (&value, blueprint.version == Some(index)) {
                *top_version = (*top_version).max(*version);
            }
            fits &= push_cell(self.rows, self.fields[index], column.kind, &value);
        }
        fits &= push_cell(self.rows, self.received_at, PoolType::Timestamp, &Cell::Bits(record.received_at));
        fits &= push_cell(self.rows, self.payload, PoolType::Json, &Cell::Text(event));
        if record.is_delete {
            let field = self.rows.field(IS_DELETED);
            fits &= push_cell(self.rows, field, PoolType::Boolean, &Cell::Bits(1));
        }
        self.rows.end_row(|| format!("offset {}", record.offset), chferry_core::Record::Json(event));
        fits.then_some(())
            .ok_or_else(|| Error::new(format!("a column of {} has another type than the pool's", blueprint.table)))
    }
}

#[inline]
fn push_cell(rows: &mut Rows, field: FieldId, kind: PoolType, value: &Cell<'_>) -> bool {
    let scalar = scalar_of(kind);
    match value {
        Cell::Text(text) => rows.push_exact(field, scalar, text),
        Cell::Bits(bits) => rows.push_exact(field, scalar, &bits.to_le_bytes()[..scalar.width().unwrap_or(8)]),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn pools_share_an_eighth_of_the_budget() {
        let megabytes = |memory: usize, pools| (4 * pools * super::block_bytes(memory << 20, pools)) >> 20;
        assert_eq!([megabytes(512, 1), megabytes(512, 16), megabytes(64, 2), megabytes(16, 1)], [64, 64, 8, 4]);
    }
}
