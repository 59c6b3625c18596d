//! Mends the rows that differ, and no others. Where a table has versions, the right row is one step above the wrong
//! one, so any later change still wins, and the sync need not stop.

use std::collections::HashMap;
use std::io::Read;

use chferry_clickhouse::sql::{hex, list, name};
use chferry_clickhouse::{Block, TableDefinition, Wait};
use chferry_core::{Batch, Column, DataType, Explain, Palette, Result, Role};

use super::Inquiry;
use super::compare::{Findings, Mismatch};
use super::digest::hash_rows;
use super::ledger::split;
use super::reading::Reader;
use super::subject::{REPAIR_SUFFIX, Subject};
use crate::Mode;
use crate::deliver::{Outbox, Waybill, now_ms, ship};
use crate::load::{Budget, Ranker, Stamp, by_absences, only_rows, repair_block};
use crate::state::{Store, Writer};
use crate::table::{self, BATCH, DELETED, Mark, OP, SOURCE_TIME, VERSION, conform, last_truncate_sql};

/// The hashes in one statement.
const LOT: usize = 10_000;

struct Mender<'a> {
    inquiry: &'a Inquiry<'a>,
    writer: &'a Writer,
    subject: &'a Subject,
    definition: TableDefinition,
    /// By a row's hash: how many copies to write, how many of those count as mended, and the version to outrank.
    wanted: HashMap<u64, Wanted>,
    /// What a row of a key that the table lacks must outrank.
    floor: [u8; 32],
    batches: Vec<Batch>,
    versions: Vec<[u8; 32]>,
    mended: u64,
}

#[derive(Default)]
struct Wanted {
    copies: u64,
    missing: u64,
    above: Option<[u8; 32]>,
}

pub(super) fn mend(inquiry: &Inquiry<'_>, reader: &mut Reader<'_>, findings: &mut [Findings]) -> Result<()> {
    let (destination, sync) = (inquiry.destination, format!("{}{REPAIR_SUFFIX}", inquiry.store.sync));
    // It stays empty: its lock lets a repair that was killed be run again at once.
    let outbox = Outbox::open(&destination.data_dir, &destination.label, &sync)?;
    let store = Store { table: inquiry.store.table.clone(), sync };
    let writer = &Writer::claim(inquiry.server.clone(), store, outbox.id, |_| Ok(true))?.writer;
    let mended = writer.holding(|| {
        let mut menders = Vec::new();
        for found in findings.iter() {
            let subject = &inquiry.subjects[found.subject];
            menders.push(
                (!found.differences.is_empty())
                    .then(|| Mender::begin(inquiry, writer, subject, &found.differences))
                    .transpose()?,
            );
        }
        let block = Budget::new(inquiry.memory).block / findings.len().clamp(1, 8);
        reader.read_again(&inquiry.subjects, findings, |index, batch| {
            menders[index].iter_mut().try_for_each(|it| it.take(&batch, block))
        })?;
        menders
            .iter_mut()
            .map(|mender| mender.as_mut().map_or(Ok(0), |it| it.send().map(|()| it.mended)))
            .collect::<Result<Vec<_>>>()
    });
    let released = writer.release(true, &[]);
    for (found, mended) in findings.iter_mut().zip(mended?) {
        found.verdict.repaired = mended;
        let views = inquiry.subjects[found.subject].table.iter().flat_map(|table| &table.views).filter(|_| mended > 0);
        found.verdict.notes.extend(
            views.map(|view| {
                format!("the materialized view {view} has seen the rows that were written, but no removal")
            }),
        );
    }
    released
}

impl<'a> Mender<'a> {
    /// Removes what is wrong. The right rows follow.
    fn begin(
        inquiry: &'a Inquiry<'a>,
        writer: &'a Writer,
        subject: &'a Subject,
        differences: &[Mismatch],
    ) -> Result<Self> {
        inquiry.refuse_rebuilt(&[subject])?;
        let differences = differences.iter().filter(|found| !found.is_partial);
        let mut wanted = HashMap::<u64, Wanted>::new();
        for found in differences.clone() {
            for (row, is_missing) in
                found.missing.iter().map(|row| (row, 1)).chain(found.innocent.iter().map(|row| (row, 0)))
            {
                let wanted = wanted.entry(*row).or_default();
                *wanted =
                    Wanted { copies: wanted.copies + 1, missing: wanted.missing + is_missing, above: found.version };
            }
        }
        let (definition, floor) = (subject.definition().clone(), floor_of(writer, subject)?);
        let mended =
            differences.clone().map(|found| found.extra.len().saturating_sub(found.missing.len()) as u64).sum();
        let mender = Self {
            inquiry,
            writer,
            subject,
            definition,
            wanted,
            floor,
            batches: Vec::new(),
            versions: Vec::new(),
            mended,
        };
        let (server, fresh) = (&writer.server, &subject.fresh);
        let (hash, mut hashes) = match subject.mode {
            _ if subject.has_versions() => {
                (None, Vec::from_iter(differences.filter(|it| it.missing.is_empty()).map(|it| it.key)))
            }
            // Any row of the key may outrank the right one.
            Mode::Dedup => {
                (Some(subject.key_hash_sql()), differences.filter(|it| it.version.is_some()).map(|it| it.key).collect())
            }
            _ => (
                Some(subject.row_hash_sql()),
                differences.flat_map(|it| it.extra.iter().chain(&it.innocent).copied()).collect(),
            ),
        };
        hashes.dedup();
        let spared =
            if inquiry.keeps_old_rows(subject) { format!("{fresh} OR {}", subject.brought) } else { fresh.clone() };
        for lot in hashes.chunks(LOT) {
            let lot = list(lot.iter().map(u64::to_string));
            let removed = match &hash {
                Some(hash) => server
                    .delete_where(
                        &subject.name,
                        &format!("{} AND NOT ({spared}) AND {hash} IN ({lot})", subject.own_rows),
                    )
                    .map(drop),
                None => server.execute(&mender.tombstones_sql(&lot), Wait::AsLongAsItTakes),
            };
            removed.explain(|| format!("cannot remove the wrong rows of {}", subject.name))?;
        }
        Ok(mender)
    }

    /// Copies of the latest rows, so that they expire no sooner. A key that the sync has just written is left alone.
    fn tombstones_sql(&self, keys: &str) -> String {
        let Self { subject, definition, writer, .. } = self;
        let columns = Vec::from_iter(
            definition
                .columns
                .iter()
                .filter(|it| it.default_kind().is_none_or(|kind| kind == "DEFAULT") || it.name == BATCH),
        );
        let value = |column: &str| match column {
            VERSION => format!("{VERSION} + 1"),
            DELETED => "true".into(),
            BATCH => writer.batch_sql(writer.next_batch()),
            OP => "'d'".into(),
            SOURCE_TIME => now_ms().to_string(),
            other => name(other),
        };
        let (names, table, key) =
            (list(columns.iter().map(|it| name(&it.name))), subject.name.sql(), subject.key_hash_sql());
        let is_row = if subject.mode == Mode::History { format!("{OP} != 't'") } else { "1".into() };
        format!(
            "INSERT INTO {table} ({names}) SELECT {} FROM (SELECT {names} FROM {table} WHERE {} AND {is_row} AND {key} IN ({keys}) \
             ORDER BY {VERSION} DESC LIMIT 1 BY {key}) WHERE NOT {}",
            list(columns.iter().map(|it| value(&it.name))),
            subject.own_rows,
            subject.fresh
        )
    }

    fn take(&mut self, batch: &Batch, block_bytes: usize) -> Result<()> {
        let hashes = hash_rows(self.subject, batch).rows;
        if !hashes.iter().any(|row| self.wanted.contains_key(row)) {
            return Ok(());
        }
        let changes = Ranker::new(self.subject.cursor.as_deref(), 0).changes_of(std::slice::from_ref(batch), true);
        let generation = self.subject.record.as_ref().map_or(0, |record| record.generation);
        let is_delete = |row: usize| self.subject.mode.has_versions() && batch.deleted.binary_search(&row).is_ok();
        self.batches.push(only_rows(batch, |row| {
            let Some(wanted) = self.wanted.get_mut(&hashes[row]).filter(|wanted| wanted.copies > 0 && !is_delete(row))
            else {
                return false;
            };
            wanted.copies -= 1;
            self.mended += u64::from(wanted.copies < wanted.missing);
            // An older row of the source, arriving late, must not win either.
            let cursor = if batch.changes == chferry_core::Changes::Unknown { changes[row].position } else { 0 };
            let rivals = [Some(self.floor), wanted.above, Some(table::version(generation, cursor, 0))];
            self.versions.push(next(
                rivals.into_iter().flatten().max_by(|a, b| a.iter().rev().cmp(b.iter().rev())).unwrap_or_default(),
            ));
            true
        }));
        if self.batches.iter().map(Batch::size).sum::<usize>() >= block_bytes { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        let mut batches = std::mem::take(&mut self.batches);
        batches.retain(|batch| batch.rows > 0);
        by_absences(&self.definition, batches).into_iter().try_for_each(|batches| self.send_block(batches))
    }

    fn send_block(&mut self, mut batches: Vec<Batch>) -> Result<()> {
        let (server, table) = (&self.writer.server, &self.subject.name);
        let Some(schema) = batches.iter().map(|batch| batch.schema.clone()).max_by_key(|schema| schema.fields.len())
        else {
            return Ok(());
        };
        // A table that was built since has these rows already, or newer ones.
        self.inquiry.refuse_rebuilt(&[self.subject])?;
        let actions = conform(&mut self.definition, &schema.fields, &[], |_| false)?.alter_actions();
        actions.iter().try_for_each(|actions| server.alter(table, actions, Wait::AsLongAsItTakes))?;
        if !actions.is_empty() && self.subject.mode.has_versions() {
            table::ensure_current_view(server, table, &self.definition, None)?;
        }
        if self.subject.mode == Mode::Dedup && !self.subject.has_versions() {
            // Such a table may rank by this time, and what the sync has read since must win.
            let (data_type, began) = (DataType::not_null(Palette::TIMESTAMP), self.inquiry.began_ms.to_le_bytes());
            batches.iter_mut().for_each(|it| it.annex.extracted_at = Some(Column::repeat(data_type, &began, it.rows)));
        }
        let rows: usize = batches.iter().map(|batch| batch.rows).sum();
        let (batch, versions) = (self.writer.next_batch(), Vec::from_iter(self.versions.drain(..rows)));
        let generation =
            Mark::in_comment(&self.definition).map_or(0, |mark| mark.generation).try_into().unwrap_or(u32::MAX);
        let (id, stamp) = (batch.value(self.writer.sync_id), Stamp { job: 0, generation });
        let block = repair_block(&self.definition, &self.subject.label, batches, &versions, id, stamp);
        let (waybill, block): (_, Vec<Block>) = Waybill::routed(server, table, &self.definition, block, batch)?;
        let waybill = Waybill {
            null_is_default: schema.fields.iter().any(|field| field.role == Role::ServerDefaulted),
            repeatable: self.subject.mode == Mode::Dedup,
            ..waybill
        };
        let bytes = |share: usize| Ok(Box::new(block[share].reader()) as Box<dyn Read>);
        ship(self.writer, &waybill, &bytes, false).map_err(|undelivered| undelivered.error)
    }
}

/// In a history, a row below the last truncate is not current.
fn floor_of(writer: &Writer, subject: &Subject) -> Result<[u8; 32]> {
    if subject.mode != Mode::History {
        return Ok([0; 32]);
    }
    let truncate = last_truncate_sql(&subject.name, subject.definition());
    let sql = format!(
        "SELECT toUInt256(ifNull({truncate}, 0)) FROM (SELECT unhex('{}') AS __stream)",
        hex(subject.label.as_bytes())
    );
    let reply =
        writer.server.persist(|| Ok(writer.server.client.select_row_binary(&sql, &writer.server.query_id())?))?;
    Ok(split(&mut &reply[..]).unwrap_or_default())
}

/// The lowest bits of a version count its repairs.
fn next(mut version: [u8; 32]) -> [u8; 32] {
    if let Some(place) = version.iter().position(|byte| *byte != u8::MAX) {
        version[..place].fill(0);
        version[place] += 1;
    }
    version
}
