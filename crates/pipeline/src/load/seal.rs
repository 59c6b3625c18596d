//! Sealing: the batches of one table's lanes become numbered blocks, and go to the courier.

use std::mem::take;

use chferry_clickhouse::sql::literal;
use chferry_clickhouse::{Block, TableName};
use chferry_core::{Batch, Change, Changes, Error, Result};

use super::blocks::Share;
use super::lane::Lane;
use super::rewrite::{by_absences, without_deletes};
use super::target::Target;
use super::unchanged::RowsBefore;
use super::{blocks, cursor};
use crate::Mode;
use crate::deliver::{Courier, Removal, Waybill};
use crate::state::Writer;
use crate::table::{self, STREAM, VERSION, has_system_column};

pub(super) struct Sealer<'a, 'b> {
    pub writer: &'a Writer,
    pub courier: &'a Courier<'a>,
    pub target: &'b mut Target<'a>,
    /// Several only in a commit, which covers them all.
    pub lanes: Vec<&'b mut Lane>,
    pub block_bytes: usize,
}

impl Sealer<'_, '_> {
    /// Seals what each lane's checkpoint covers, or if that is committed, the rest. Small lanes share a block.
    pub fn seal(&mut self) -> Result<()> {
        let (mut shares, mut bytes, mut all_rejects) = (Vec::new(), 0, Vec::new());
        for lane in 0..self.lanes.len() {
            let mut batches = self.lanes[lane].take();
            all_rejects.push(Vec::from_iter(batches.iter_mut().flat_map(|batch| take(&mut batch.rejects))));
            batches.retain(|batch| batch.rows > 0);
            if batches.is_empty() {
                continue;
            }
            let table = self.target.prepare(&batches)?;
            if batches.iter().any(|batch| !batch.unchanged.is_empty()) {
                self.fill_and_send(&table, lane, batches)?;
                continue;
            }
            bytes += batches.iter().map(Batch::size).sum::<usize>();
            shares.push(Share { lane, batches });
            if bytes >= self.block_bytes {
                bytes = 0;
                self.send_rows(take(&mut shares))?;
            }
        }
        self.send_rows(shares)?;
        for (lane, rejects) in all_rejects.iter().enumerate().filter(|(_, rejects)| !rejects.is_empty()) {
            let table = self.target.prepare_rejects()?;
            self.send(table, &[lane], |sealer, batch| {
                let table = sealer.target.rejects.as_ref().expect("just prepared");
                blocks::rejects_block(table, &sealer.lanes[lane].label, rejects, batch)
            })?;
        }
        Ok(())
    }

    /// Carries out the truncates that a lane's checkpoint covers, after [`Self::seal`]. In a live dedup table that
    /// must wait until the rows before them are in, so it is given back for the commit to carry.
    pub fn truncate(&mut self, lane: usize) -> Result<Option<Removal>> {
        let truncates = self.lanes[lane].take_truncates();
        let (Some(table), false) = (self.target.table().cloned(), truncates.is_empty()) else { return Ok(None) };
        match self.target.plan.mode {
            Mode::History => self.send(table, &[lane], |sealer, batch| {
                blocks::truncates_block(&sealer.target.plan.definition, sealer.lanes[lane], &truncates, batch)
            })?,
            Mode::Dedup => {
                let below = highest_place(&truncates);
                let mut condition =
                    format!("{VERSION} < {}", table::version_sql(self.lanes[lane].record.generation, below.0, below.1));
                if has_system_column(&self.target.plan.definition, STREAM) {
                    condition += &format!(" AND {STREAM} = {}", literal(&self.lanes[lane].label));
                }
                let removal = Removal { table, condition };
                if !self.target.is_building() {
                    return Ok(Some(removal));
                }
                self.courier.drain_blocks()?;
                removal.apply(self.writer)?;
            }
            // These keep every row that the source has given.
            Mode::Overwrite | Mode::Append => {}
        }
        Ok(None)
    }

    fn fill_and_send(&mut self, table: &TableName, lane: usize, batches: Vec<Batch>) -> Result<()> {
        if !self.lanes[lane].held.is_empty() {
            return Err(Error::new(format!(
                "cannot look up the values that an update in `{}` leaves out",
                self.lanes[lane].label
            ))
            .with_cause("the rows before it cannot be sent until the source gives a position")
            .with_hint("read the events from an uncompressed file, or add --follow"));
        }
        self.courier.drain()?;
        self.writer.server.catch_up(table)?;
        let (definition, key, stream) =
            (self.target.plan.definition.clone(), self.target.plan.shaping.key.clone(), self.lanes[lane].label.clone());
        let generation = self.lanes[lane].record.generation;
        let before = RowsBefore {
            server: &self.writer.server,
            table,
            definition: &definition,
            key: &key,
            stream: &stream,
            generation,
            truncated_below: highest_place(&self.lanes[lane].truncates),
        };
        let (mut filled, mut bytes) = (Vec::new(), 0);
        let missing = before.fill(batches, |batch| {
            bytes += batch.size();
            filled.push(batch);
            if bytes >= self.block_bytes {
                bytes = 0;
                self.send_rows(vec![Share { lane, batches: take(&mut filled) }])?;
            }
            Ok(())
        })?;
        self.lanes[lane].unfilled += missing;
        self.send_rows(vec![Share { lane, batches: filled }])
    }

    fn send_rows(&mut self, mut shares: Vec<Share>) -> Result<()> {
        let Some(table) = self.target.table().cloned() else { return Ok(()) };
        for share in &mut shares {
            share.batches = self.arranged(&table, take(&mut share.batches))?;
        }
        shares.retain(|share| !share.batches.is_empty());
        let has_absences = |share: &mut Share| share.batches.iter().any(|batch| !batch.annex.absences.is_empty());
        for Share { lane, batches } in Vec::from_iter(shares.extract_if(.., has_absences)) {
            for batches in by_absences(&self.target.plan.definition, batches) {
                self.send_shares(table.clone(), vec![Share { lane, batches }])?;
            }
        }
        if shares.is_empty() { Ok(()) } else { self.send_shares(table, shares) }
    }

    fn send_shares(&mut self, table: TableName, shares: Vec<Share>) -> Result<()> {
        let lanes = Vec::from_iter(shares.iter().map(|share| share.lane));
        let is_full =
            shares.iter().flat_map(|share| &share.batches).map(Batch::size).sum::<usize>() >= self.block_bytes / 4;
        self.target.count_block(&table, is_full && lanes.iter().any(|lane| !self.lanes[*lane].completed))?;
        self.send(table, &lanes, |sealer, batch| {
            blocks::rows_block(&sealer.target.plan.definition, &mut sealer.lanes, shares, batch, sealer.target.stamp)
        })
    }

    /// One lane's batches as the table takes them.
    fn arranged(&mut self, table: &TableName, mut batches: Vec<Batch>) -> Result<Vec<Batch>> {
        let (plan, server) = (&self.target.plan, &self.writer.server);
        let has_palette = plan.shaping.design().palette.is_some();
        if has_palette {
            self.target.top_version.rank_deletes(server, table, &plan.definition, &mut batches)?;
        }
        // In another product's layout, a delete is a record like any other.
        let takes_deletes = plan.mode.has_versions() || (has_palette && plan.mode == Mode::Append);
        if !takes_deletes {
            // A log's delete is a key and nothing else, so it is no row for a table that only gains rows.
            let from_log =
                |batch: Batch| if batch.changes == Changes::Unknown { batch } else { without_deletes(batch) };
            batches = batches.into_iter().map(from_log).filter(|batch| batch.rows > 0).collect();
        }
        // Ranges that are read side by side arrive mixed. In order, they spare the server a sort.
        let is_unordered = |batch: &Batch| {
            matches!(batch.changes, Changes::All(_))
                || (plan.mode == Mode::Overwrite && batch.changes == Changes::Unknown)
        };
        if let Some(key) = plan.shaping.key.first().filter(|_| batches.iter().all(is_unordered)) {
            batches.sort_by_cached_key(|batch| {
                let column = batch.columns[batch.schema.position(key)?].as_ref()?;
                Some(cursor::position(column.data_type().scalar, column.values().next()??))
            });
        }
        Ok(batches)
    }

    /// `make` gets the block's `__batch`.
    fn send(&mut self, table: TableName, lanes: &[usize], make: impl FnOnce(&mut Self, u128) -> Block) -> Result<()> {
        self.courier.keep_window(&table)?;
        let batch = self.writer.next_batch();
        let block = make(self, batch.value(self.writer.sync_id));
        let is_rows = self.target.table() == Some(&table);
        // A build has one writer, and in a partitioned table the server's queue has lost rows.
        let definition = &self.target.plan.definition;
        let can_queue =
            !(self.target.is_building() || definition.is_partitioned()) && table::token_window(definition) > 0;
        let holder = self.target.rejects.as_ref().filter(|_| !is_rows).unwrap_or(definition);
        let (waybill, block) = Waybill::routed(&self.writer.server, &table, holder, block, batch)?;
        let waybill = Waybill {
            null_is_default: is_rows && self.target.has_server_defaults,
            queued: is_rows && can_queue && waybill.size < self.writer.server.queues_below,
            repeatable: is_rows && self.target.plan.mode == Mode::Dedup,
            in_order: is_rows
                && table::version_column(definition)
                    .is_some_and(|version| version != VERSION && self.target.plan.mode == Mode::Dedup),
            parts_before: self.courier.gate.latest_part(&table),
            ..waybill
        };
        lanes.iter().for_each(|lane| self.lanes[*lane].last_sealed = batch);
        if self.target.is_building() {
            return self.courier.send(waybill, block);
        }
        self.lanes[lanes[0]].held.push(batch);
        self.courier.hold(waybill, block)
    }
}

fn highest_place(truncates: &[Change]) -> (u128, u64) {
    truncates.iter().map(|change| (change.position, change.order.unwrap_or(0))).max().unwrap_or_default()
}
