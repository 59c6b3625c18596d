//! One table during a run: keeping it as wide as its rows, and taking a build through to its publication.

use std::sync::Arc;

use chferry_clickhouse::sql::{list, literal};
use chferry_clickhouse::{TableDefinition, TableName, Wait};
use chferry_core::{Batch, Error, Explain, Field, Report, Result, Role, Shape};

use super::fillings::Stamp;
use super::ranking::TopVersion;
use super::sort_key::choose_sort_key;
use crate::deliver::Courier;
use crate::failpoint::Failpoint;
use crate::plan::{Action, Build, Remodel, TablePlan, name_taken};
use crate::state::{BatchId, BuildRecord, Writer};
use crate::table::{
    self, BATCH, Companion, Mark, Permits, STREAM, column_of_field, conform, has_system_column, staging,
};

/// Merges of a table that is being built only compete with its loading, until it has this many parts.
const UNMERGED_BLOCKS: u32 = 200;
/// The same holds for a live table that this run has made. It has readers, so it gets fewer.
const UNMERGED_LIVE_BLOCKS: u32 = 50;
const MERGE_SIZE_SETTING: &str = "max_bytes_to_merge_at_max_space_in_pool";

pub(super) struct Target<'a> {
    writer: &'a Writer,
    courier: &'a Courier<'a>,
    /// Its definition follows the table that rows are written into.
    pub plan: TablePlan,
    pub shape: Arc<Shape>,
    pub has_server_defaults: bool,
    pub stamp: Stamp,
    pub top_version: TopVersion,
    /// The table that rows are written into, once it exists.
    table: Option<TableName>,
    /// Present until the table is published.
    build: Option<BuildState>,
    pub rejects: Option<TableDefinition>,
    /// How many blocks a live table has got, if this run has made it.
    first_blocks: Option<u32>,
}

struct BuildState {
    plan: Box<Build>,
    start: BatchId,
    blocks: u32,
}

impl<'a> Target<'a> {
    pub fn new(writer: &'a Writer, courier: &'a Courier<'a>, mut plan: TablePlan) -> Result<Self> {
        let build = match std::mem::replace(&mut plan.action, Action::Live) {
            Action::Build(build) => Some(build),
            Action::Live => None,
        };
        let (rules, stamp) =
            (plan.shape_rules(build.is_some(), writer.server.client.time_range()), Stamp::new(&plan, writer));
        let first_blocks = matches!(plan.remodel, Some(Remodel::Create)).then_some(0);
        let has_server_defaults = plan.fields.iter().any(|field| field.role == Role::ServerDefaulted);
        let shape = Shape::new(std::mem::take(&mut plan.fields), rules);
        let mut target = Self {
            writer,
            courier,
            plan,
            shape,
            has_server_defaults,
            stamp,
            top_version: TopVersion::default(),
            table: None,
            build: None,
            rejects: None,
            first_blocks,
        };
        match build {
            Some(mut plan) => match plan.resumes.take() {
                Some((staging, start)) => {
                    target.begin_build(plan, start);
                    target.adopt(staging.name, false)?;
                }
                None => target.begin_build(plan, writer.next_batch()),
            },
            None => {
                let has_views = target.plan.existing.as_ref().is_some_and(|table| !table.views.is_empty());
                target.adopt(target.plan.name.clone(), has_views)?;
                // A run that was killed may have left them held.
                target.end_first_load()?;
            }
        }
        Ok(target)
    }

    fn begin_build(&mut self, mut plan: Box<Build>, start: BatchId) {
        plan.mark.build = table::build_id(self.writer, start);
        self.plan.definition.comment = plan.mark.comment();
        self.build = Some(BuildState { plan, start, blocks: 0 });
    }

    fn adopt(&mut self, table: TableName, look_at_parts: bool) -> Result<TableName> {
        self.courier.gate.watch(&self.writer.server, &table, &self.plan.definition, look_at_parts)?;
        Ok(self.table.insert(table).clone())
    }

    pub fn table(&self) -> Option<&TableName> {
        self.table.as_ref()
    }

    pub fn is_building(&self) -> bool {
        self.build.is_some()
    }

    /// Whether readers have a table of this name.
    pub fn is_visible(&self) -> bool {
        self.plan.existing.is_some() || (self.table.is_some() && !self.is_building())
    }

    pub fn build_record(&self) -> Option<BuildRecord> {
        self.build.as_ref().map(|build| BuildRecord {
            start: build.start,
            options: build.plan.options,
            fields: self.shape.fields(),
        })
    }

    /// Readies the table for `batches`, and gives its name.
    pub fn prepare(&mut self, batches: &[Batch]) -> Result<TableName> {
        self.fit(&batches.last().expect("a block has batches").schema.fields, batches.first(), false)
    }

    /// Holds merges back in a large first load, at which `more_follows` guesses.
    pub fn count_block(&mut self, table: &TableName, more_follows: bool) -> Result<()> {
        let of_build = self.build.as_mut().map(|build| (&mut build.blocks, UNMERGED_BLOCKS));
        if let Some((blocks, limit)) =
            of_build.or(self.first_blocks.as_mut().map(|blocks| (blocks, UNMERGED_LIVE_BLOCKS)))
        {
            *blocks += 1;
            match *blocks {
                2..8 if more_follows => self.hold_merges(table),
                count if count == limit => self.release_merges(table)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Lets a live table under a platform's orders merge again.
    pub fn end_first_load(&mut self) -> Result<()> {
        let table = self.table.clone().filter(|_| self.plan.shaping.order.is_some() && !self.is_building());
        table.map_or(Ok(()), |table| self.release_merges(&table))
    }

    /// Creates the table ahead of its first block, if `batches` have rows.
    pub fn create_for(&mut self, batches: &[Batch]) -> Result<()> {
        let mut with_rows = batches.iter().filter(|batch| batch.rows > 0);
        match (&self.table, with_rows.clone().next_back()) {
            (None, Some(last)) => self.fit(&last.schema.fields, with_rows.next(), false).map(drop),
            _ => Ok(()),
        }
    }

    /// Creates or alters the table so that it holds `fields`. When `is_final`, fields that had only nulls get columns.
    fn fit(&mut self, fields: &[Field], first: Option<&Batch>, is_final: bool) -> Result<TableName> {
        let server = &self.writer.server;
        let before = self.plan.definition.clone();
        let (shaping, is_new) = (&self.plan.shaping, self.table.is_none());
        let insist = |field: &Field| {
            (is_final && field.evidence.is_seen())
                || (is_new && shaping.clause_fields().any(|used| *used == field.name))
        };
        let changes = conform(&mut self.plan.definition, fields, &shaping.types, insist)?;
        let is_reranked = (is_new || self.is_building()) && self.plan.settle_engine();
        let Some(table) = self.table.clone() else { return self.create(fields, first) };
        if !changes.retyped.is_empty() || is_reranked {
            assert!(self.is_building(), "a live table is never retyped");
            self.courier.drain_blocks()?;
            if is_reranked || !changes.can_alter(&before) {
                server.context.report(Report::Activity(&format!("widening {}", self.plan.name)));
                let wider = staging::create_from(
                    self.writer,
                    &self.plan.name,
                    &self.plan.definition,
                    &[(&table, &before, "1")],
                )?;
                server.drop_table(&table)?;
                server.context.report(Report::Activity(""));
                return self.adopt(wider, false);
            }
        }
        let statements = changes.alter_actions();
        for actions in &statements {
            server
                .alter(&table, actions, Wait::AsLongAsItTakes)
                .explain(|| format!("cannot add or widen columns of {}", self.plan.name))?;
        }
        if !statements.is_empty() && !self.is_building() {
            Failpoint::ColumnsAdded.pass();
            self.refresh_view()?;
        }
        Ok(table)
    }

    fn create(&mut self, fields: &[Field], first: Option<&Batch>) -> Result<TableName> {
        choose_sort_key(&mut self.plan, fields, first);
        let table =
            if self.is_building() { staging::new_name(self.writer, &self.plan.name) } else { self.plan.name.clone() };
        self.writer
            .server
            .create(&table, &self.plan.definition)
            .explain(|| format!("cannot create {}", self.plan.name))?;
        let table = self.adopt(table, false)?;
        if self.is_building() {
            Failpoint::StagingCreated.pass();
        } else {
            self.refresh_view()?;
        }
        Ok(table)
    }

    fn refresh_view(&self) -> Result<()> {
        if !self.plan.mode.has_versions() {
            return Ok(());
        }
        // Read back, since another sync may have added columns of its own.
        let table = self.writer.server.table(&self.plan.name)?;
        table.map_or(Ok(()), |table| {
            table::ensure_current_view(&self.writer.server, &table.name, &table.definition, None)
        })
    }

    /// Only a saving, so a user without the right to it simply goes without.
    fn hold_merges(&mut self, table: &TableName) {
        let (server, definition) = (&self.writer.server, &mut self.plan.definition);
        if !definition.is_partitioned()
            && !definition.settings.contains_key(MERGE_SIZE_SETTING)
            && definition.setting("parts_to_throw_insert").is_none()
        {
            let holders = server.holders(table).unwrap_or_default();
            let held = holders.iter().filter(|(node, table)| {
                let sql = node.alter_sql(table, &format!("MODIFY SETTING {MERGE_SIZE_SETTING} = 1"));
                let done = node.client.execute(&sql, &node.query_id(), Wait::Briefly);
                !done.is_err_and(|error| error.verdict() != chferry_clickhouse::Verdict::Retry)
            });
            if held.count() > 0 {
                definition.settings.insert(MERGE_SIZE_SETTING.into(), "1".into());
            }
        }
    }

    fn release_merges(&mut self, table: &TableName) -> Result<()> {
        if self.plan.definition.setting(MERGE_SIZE_SETTING) != Some(1) {
            return Ok(());
        }
        self.plan.definition.settings.remove(MERGE_SIZE_SETTING);
        self.writer.server.alter(table, &format!("RESET SETTING {MERGE_SIZE_SETTING}"), Wait::Briefly)
    }

    /// Creates the rejects table at its first use.
    pub fn prepare_rejects(&mut self) -> Result<TableName> {
        let table = self.plan.name.with_suffix(Companion::Rejects.suffix());
        if self.rejects.is_none() {
            let definition = match &self.plan.rejects {
                Some(found) if Companion::Rejects.is(found) => found.definition.clone(),
                Some(_) => return Err(name_taken(&table, "rejected records")),
                None => table::rejects_table(),
            };
            self.writer.server.create(&table, &definition)?;
            self.courier.gate.watch(&self.writer.server, &table, &definition, false)?;
            self.rejects = Some(definition);
        }
        Ok(table)
    }

    /// Throws the build's rows away and starts another, with the types as wide as they have become.
    pub fn restart(&mut self) -> Result<()> {
        self.courier.drain()?;
        let build = self.build.take().ok_or_else(|| Error::new("the source tried to restart a published table"))?;
        self.begin_build(build.plan, self.writer.next_batch());
        self.plan.definition.settings.retain(|setting, value| setting != MERGE_SIZE_SETTING || value != "1");
        self.shape.restart();
        self.drop_staging()
    }

    /// The published table stays as it is.
    pub fn cancel_build(&mut self) {
        self.build = None;
    }

    pub fn drop_staging(&mut self) -> Result<()> {
        self.table.take().map_or(Ok(()), |staging| self.writer.server.drop_table(&staging))
    }

    /// Whether the rows of streams that this build does not read will stay.
    pub fn carries_other_streams(&self) -> bool {
        self.build.as_ref().is_some_and(|build| build.plan.keeps_definition)
            && has_system_column(&self.plan.definition, STREAM)
    }

    /// The reason why a build of `rows` rows must not replace the table, if there is one.
    pub fn refusal(&self, rows: u64, rejected: u64, permits: Permits) -> Option<Error> {
        let old_rows = self.plan.existing.as_ref()?.rows;
        (rows == 0 && old_rows != Some(0) && !permits.allow_empty).then(|| {
            let cause = if rejected > 0 {
                format!("all {rejected} records were rejected")
            } else {
                "the source gave no rows".into()
            };
            let rejects = self.plan.name.with_suffix(Companion::Rejects.suffix());
            let hint = if rejected > 0 { format!("{rejects} has the reasons") } else { "check the source".into() };
            Error::new(format!("{cause}, so {} was left as it was", self.plan.name))
                .with_hint(format!("{hint}; --allow-empty would empty the table"))
        })
    }

    /// Publishes a complete build of `streams`, whose blocks and checkpoint are all in. The lease has just been verified.
    pub fn publish(&mut self, streams: &[&str], permits: Permits) -> Result<()> {
        let server = &self.writer.server;
        let fields = self.shape.fields();
        let (name, verified) = (self.plan.name.clone(), self.table.clone());
        let build = self.build.as_ref().expect("only a build is published");
        let (mark, start, keeps_definition) = (build.plan.mark.clone(), build.start, build.plan.keeps_definition);
        if self.rejects.is_some() || self.plan.rejects.as_ref().is_some_and(|rejects| Companion::Rejects.is(rejects)) {
            // The rejects of the rows that are replaced go with them.
            let (first, start) = (self.writer.batch_sql(BatchId::default()), self.writer.batch_sql(start));
            let streams = list(streams.iter().map(|stream| literal(stream)));
            let condition = format!("{BATCH} > {first} AND {BATCH} < {start} AND {STREAM} IN ({streams})");
            server.delete_where(&name.with_suffix(Companion::Rejects.suffix()), &condition)?;
        }
        // With neither rows nor declared types, a table made now would fix every column as text.
        if self.table.is_some()
            || self.plan.existing.is_some()
            || self.plan.shaping.order.is_some()
            || fields.iter().any(|field| field.data_type.is_known() && !field.chosen)
        {
            let staging = self.fit(&fields, None, true)?;
            self.release_merges(&staging)?;
            let staging = if keeps_definition { self.with_other_streams(staging, streams)? } else { staging };
            if !self.plan.mode.has_versions()
                && self.plan.existing.as_ref().and_then(Mark::of).is_some_and(|old| old.mode.has_versions())
            {
                table::drop_companion(server, &name, Companion::Current)?;
            }
            if verified.as_ref() != Some(&staging) {
                self.writer.verify()?;
            }
            table::publish(self.writer, staging, &name, &mark, permits).explain(|| format!("cannot publish {name}"))?;
            self.adopt(name, false)?;
            self.refresh_view()?;
        }
        self.build = None;
        let columns = column_of_field(&self.plan.definition);
        self.shape.freeze(|field| columns.contains_key(&field.name));
        if self.table.is_some() && !self.plan.shaping.design().adds_new_fields {
            self.shape.close();
        }
        Ok(())
    }

    /// In a shared table, the streams that this build did not read keep their rows.
    fn with_other_streams(&mut self, staging: TableName, streams: &[&str]) -> Result<TableName> {
        let Some(old) = self.plan.existing.as_ref().filter(|old| has_system_column(&old.definition, STREAM)) else {
            return Ok(staging);
        };
        self.writer.server.catch_up(&old.name)?;
        let others = format!("{STREAM} NOT IN ({})", list(streams.iter().map(|stream| literal(stream))));
        if self
            .writer
            .server
            .select_value::<u64>(&format!("SELECT count() AS value FROM {} WHERE {others}", old.name.sql()))?
            == 0
        {
            return Ok(staging);
        }
        let definition = &self.plan.definition;
        let whole = staging::create_from(
            self.writer,
            &old.name,
            definition,
            &[(&staging, definition, "1"), (&old.name, &old.definition, &others)],
        )?;
        self.writer.server.drop_table(&staging)?;
        Ok(self.table.insert(whole).clone())
    }
}
