//! Does to scratch tables all that a sync may do to real ones, through the code that a sync runs.

use std::io::Read;
use std::sync::Arc;

use chferry_clickhouse::sql::name;
use chferry_clickhouse::{Block, Clause, TableDefinition, TableName, Wait};
use chferry_core::{Context, DataType, Error, Explain, Field, Report, Result, Scalar};

use super::rights::keeps_previous_table;
use super::scratch;
use crate::cluster;
use crate::deliver::{Waybill, ship};
use crate::recover::fence;
use crate::state::{BatchId, Writer};
use crate::table::{self, Arrangement, BATCH, Mark, Permits, conform, staging};
use crate::{Destination, Mode};

const KEY: &str = "id";
const PERMITS: Permits = Permits { replace: false, allow_empty: true, ignore_views: false };

pub(super) fn rehearse(
    destination: &Destination,
    context: &Context,
    cluster: Option<&str>,
    database: &str,
    modes: &[Mode],
) -> Result<()> {
    let context = without_warnings(context);
    let connect = || cluster::connect(destination, &context, cluster);
    let (server, state) = (connect()?, scratch::new_name(database));
    let doing = || format!("cannot rehearse in the database {}", name(database));
    // This renames nothing, but takes the right to drop: no table is made that could not be removed.
    match server.rename(&state, &scratch::new_name(database)) {
        Err(error) if super::rights::is_denial(&error) => return Err(error.while_doing(doing())),
        // The database may be missing. Any other trouble comes up again.
        _ => scratch::remove_abandoned(&server, database).explain(doing)?,
    }
    let rehearsed =
        Writer::claim(connect()?, scratch::store(&state), fastrand::u64(..), |_| Ok(false)).and_then(|claim| {
            let writer = &claim.writer;
            writer.holding(|| modes.iter().try_for_each(|mode| Rehearsal::run(writer, *mode)))
        });
    context.report(Report::Activity(""));
    rehearsed.and(scratch::remove(&server, &state)).explain(doing)
}

/// What would be a warning about a user's table is none about a scratch table.
fn without_warnings(context: &Context) -> Context {
    let reporter = context.reporter.clone();
    let pass_on = move |report: Report<'_>| {
        if !matches!(report, Report::Warning(_)) {
            reporter.report(report);
        }
    };
    Context { stop: context.stop.clone(), reporter: Arc::new(pass_on) }
}

struct Rehearsal<'a> {
    writer: &'a Writer,
    mode: Mode,
    table: TableName,
    definition: TableDefinition,
}

impl<'a> Rehearsal<'a> {
    fn run(writer: &'a Writer, mode: Mode) -> Result<()> {
        if writer.server.context.stop.is_requested() {
            return Err(Error::interrupted());
        }
        writer.server.context.report(Report::Activity(&format!("rehearsing {mode}")));
        let table = writer.store.table.with_suffix(&format!("_{mode}"));
        let mut rehearsal = Self { writer, mode, table, definition: table::empty_table(mode, false) };
        let cannot = |step: &str| format!("{mode} mode cannot {step}");
        rehearsal.build().explain(|| cannot("build a table"))?;
        rehearsal.rebuild().explain(|| cannot("swap a table"))?;
        rehearsal.recover().explain(|| cannot("recover from a crash"))
    }

    fn build(&mut self) -> Result<()> {
        let server = &self.writer.server;
        let (mark, staging) = (self.begin_build(), staging::new_name(self.writer, &self.table));
        let key = Field::new(KEY, DataType::not_null(Scalar::INT64));
        conform(&mut self.definition, std::slice::from_ref(&key), &[], |_| true)?;
        self.definition.clauses.insert(Clause::OrderBy, KEY.into());
        server.create(&staging, &self.definition)?;
        self.insert_twice(&staging)?;
        // A column is added, and then widened.
        for scalar in [Scalar::INT64, Scalar::String] {
            let fields = [key.clone(), Field::new("later", DataType::nullable(scalar))];
            let statements = conform(&mut self.definition, &fields, &[], |_| true)?.alter_actions();
            statements.iter().try_for_each(|actions| server.alter(&staging, actions, Wait::AsLongAsItTakes))?;
        }
        self.publish(staging, &mark)
    }

    fn rebuild(&mut self) -> Result<()> {
        let mark = self.begin_build();
        // Losing every row makes the swap keep the old table.
        let rows = (&self.table, &self.definition, if keeps_previous_table(self.mode) { "0" } else { "1" });
        self.publish(staging::create_from(self.writer, &self.table, &self.definition, &[rows])?, &mark)
    }

    fn recover(&self) -> Result<()> {
        let server = &self.writer.server;
        let batch = self.insert_twice(&self.table)?;
        // The second fence takes down the first.
        for _ in 0..2 {
            server.table(&self.table)?.map_or(Ok(()), |table| fence(self.writer, &table))?;
        }
        self.writer.kill_earlier_queries()?;
        server.delete_where(&self.table, &self.rows_of(batch))?;
        self.expect_rows(&self.table, batch, 0, "a row outlived its deletion")
    }

    fn begin_build(&mut self) -> Mark {
        let mark = Mark {
            build: table::build_id(self.writer, self.writer.next_batch()),
            ..Mark::new(&self.writer.store.sync, 1, self.mode, vec![KEY.into()], Arrangement::default())
        };
        self.definition.comment = mark.comment();
        mark
    }

    fn publish(&self, staging: TableName, mark: &Mark) -> Result<()> {
        table::publish(self.writer, staging, &self.table, mark, PERMITS)?;
        if self.mode.has_versions() {
            table::ensure_current_view(&self.writer.server, &self.table, &self.definition, None)?;
        }
        Ok(())
    }

    /// Sends a row, and sends it again under the same token.
    fn insert_twice(&self, table: &TableName) -> Result<BatchId> {
        let batch = self.writer.next_batch();
        let mut block = Block::new(1);
        block.add_constant(KEY, "Int64", &i64::from(batch.number).to_le_bytes());
        let batch_type = table::system_column(BATCH).type_name;
        block.add_constant(BATCH, &batch_type, &batch.value(self.writer.sync_id).to_le_bytes());
        let (waybill, block) = Waybill::routed(&self.writer.server, table, &self.definition, block, batch)?;
        let bytes = |share: usize| Ok(Box::new(block[share].reader()) as Box<dyn Read>);
        for _ in 0..2 {
            ship(self.writer, &waybill, &bytes, false).map_err(|undelivered| undelivered.error)?;
        }
        self.expect_rows(table, batch, 1, "a row that was sent twice under one token did not land once")?;
        Ok(batch)
    }

    fn expect_rows(&self, table: &TableName, batch: BatchId, expected: u64, otherwise: &str) -> Result<()> {
        self.writer.server.catch_up(table)?;
        let sql = format!("SELECT count() AS value FROM {} WHERE {}", table.sql(), self.rows_of(batch));
        if self.writer.server.select_value::<u64>(&sql)? == expected {
            return Ok(());
        }
        Err(Error::new(otherwise).with_hint(
            "check that no proxy drops a request's settings, or spreads requests over servers that share no tables",
        ))
    }

    fn rows_of(&self, batch: BatchId) -> String {
        format!("{BATCH} = {}", self.writer.batch_sql(batch))
    }
}
