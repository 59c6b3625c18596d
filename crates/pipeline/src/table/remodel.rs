//! Carries out what the plan asks of a table before its first row.

use chferry_clickhouse::sql::{list, literal, name};
use chferry_clickhouse::{TableInfo, TableName, Wait};
use chferry_core::{Error, Explain, Report, Result};

use super::{BATCH, Companion, Mark, Permits, build_id, column_of_field, drop_companion, publish, retire, staging};
use crate::Mode;
use crate::plan::{Remodel, TablePlan};
use crate::state::Writer;

pub(crate) fn take_over(writer: &Writer, plan: &TablePlan) -> Result<()> {
    let server = &writer.server;
    for actions in &plan.takeover {
        server
            .alter(&plan.name, actions, Wait::AsLongAsItTakes)
            .explain(|| format!("cannot take over {}", plan.name))?;
    }
    Ok(())
}

/// Each step is whole or not done, and is planned again after a crash.
pub(crate) fn remodel(writer: &Writer, plan: &mut TablePlan, permits: Permits) -> Result<()> {
    let server = &writer.server;
    let is_rekeyed = matches!(plan.remodel, Some(Remodel::Copy));
    match plan.remodel {
        Some(Remodel::Create) => {
            server.create(&plan.name, &plan.definition).explain(|| format!("cannot create {}", plan.name))?;
            plan.existing = server.table(&plan.name)?;
        }
        Some(Remodel::Relabel) => {
            server.alter(
                &plan.name,
                &format!("MODIFY COMMENT {}", literal(&plan.definition.comment)),
                Wait::Briefly,
            )?;
        }
        Some(Remodel::Copy) | None => {}
    }
    if let Some(old) = plan.existing.clone().filter(|_| is_rekeyed || plan.absorbs.is_some()) {
        server.context.report(Report::Activity(&format!("copying {}", plan.name)));
        copy(writer, plan, &old, permits).explain(|| format!("cannot rearrange {}", plan.name))?;
        server.context.report(Report::Activity(""));
        (plan.existing, plan.view) = (server.table(&plan.name)?, None);
    }
    Ok(())
}

fn copy(writer: &Writer, plan: &mut TablePlan, old: &TableInfo, permits: Permits) -> Result<()> {
    for table in std::iter::once(old).chain(&plan.absorbs).filter(|_| plan.mode == Mode::Dedup) {
        refuse_missing_keys(writer, table, &plan.shaping.key)?;
    }
    let mut mark = Mark::in_comment(&plan.definition).expect("a planned table is marked");
    mark.build = build_id(writer, writer.next_batch());
    // Another key may fold rows that the old one told apart.
    mark.keeps_previous =
        plan.mode == Mode::Dedup && matches!(plan.remodel, Some(Remodel::Copy)) && old.rows != Some(0);
    plan.definition.comment = mark.comment();
    // After a crash, the table may have the staged rows already.
    let not_yet = format!("{BATCH} GLOBAL NOT IN (SELECT {BATCH} FROM {})", old.name.sql());
    let staged = plan.absorbs.iter().map(|staging| (&staging.name, &staging.definition, not_yet.as_str()));
    let sources = Vec::from_iter([(&old.name, &old.definition, "1")].into_iter().chain(staged));
    let copy = staging::create_from(writer, &plan.name, &plan.definition, &sources)?;
    if !plan.mode.has_versions() {
        drop_companion(&writer.server, &plan.name, Companion::Current)?;
    }
    writer.verify()?;
    publish(writer, copy, &plan.name, &mark, permits)
}

/// Drops a staging table that no build needs. The table from before a change of key is kept, as without a crash.
pub(crate) fn clear_leftover(writer: &Writer, leftover: &TableInfo, table: &TableName) -> Result<()> {
    let server = &writer.server;
    let is_own = |mark: &Mark| mark.build.starts_with(&format!("{:016x}", writer.sync_id));
    let marks = Mark::of(leftover).zip(server.table(table)?.as_ref().and_then(Mark::of));
    let was_replaced = marks.is_some_and(|(old, new)| {
        let is_rekeyed = new.mode == Mode::Dedup && new.keeps_previous && old.generation == new.generation;
        is_rekeyed && is_own(&new) && (!is_own(&old) || old.build < new.build)
    });
    if was_replaced || Companion::Previous.is(leftover) {
        retire(server, &leftover.name, table)
    } else {
        server.drop_table(&leftover.name)
    }
}

/// All rows without a key would become one.
fn refuse_missing_keys(writer: &Writer, table: &TableInfo, key: &[String]) -> Result<()> {
    let columns = column_of_field(&table.definition);
    let lacks =
        |field: &String| columns.get(field).map_or("1".into(), |column| format!("isNull({})", name(&column.name)));
    let condition = Vec::from_iter(key.iter().map(lacks)).join(" OR ");
    match writer
        .server
        .select_value::<u64>(&format!("SELECT count() AS value FROM {} WHERE {condition}", table.name.sql()))?
    {
        0 => Ok(()),
        rows => Err(Error::usage(format!(
            "{rows} of its rows have no value for the new key ({})",
            list(key.iter().cloned())
        ))
        .with_hint("refresh the stream and remove its records, or go back to the old key")),
    }
}
