//! What a cluster adds to a table's plan: more refusals, and more statements to show.

use chferry_clickhouse::{TableDefinition, TableInfo, TableName};
use chferry_core::{Error, Result};

use super::Cluster;
use super::fronts::{Front, taken_on};
use super::tables::local_name;
use crate::plan::{Action, Remodel, TablePlan};
use crate::server::Server;
use crate::state::Store;
use crate::table::{self, Companion, Mark, staging};

/// Refuses tables that are not spread the way that this run would write them.
pub(crate) fn refuse_mismatch(server: &Server, plans: &mut [TablePlan]) -> Result<()> {
    for plan in plans.iter() {
        if let Some(front) = plan.existing.as_ref().and_then(Front::of) {
            return Err(Error::usage(format!("{} is spread over the cluster `{}`", plan.name, front.cluster))
                .with_hint(format!("give --cluster {}, or choose another table with --into", front.cluster)));
        }
    }
    let Some(cluster) = &server.cluster else { return Ok(()) };
    for table in plans.iter().flat_map(|plan| &plan.existing) {
        if let Some(view) = table.views.iter().find(|view| crate::views::is_ours(view)) {
            return Err(Error::usage(format!(
                "{} feeds the managed view {view}, which cannot follow a cluster",
                table.name
            ))
            .with_hint("delete the view, or choose another table with --into"));
        }
    }
    let suffixes = ["", Companion::Current.suffix(), Companion::Rejects.suffix()];
    let names = Vec::from_iter(plans.iter().flat_map(|plan| suffixes.map(|suffix| plan.name.with_suffix(suffix))));
    for (index, shard) in cluster.shards.iter().enumerate().skip(1) {
        let is_copy = |found: &TableInfo| Front::of(found).is_some() || Companion::Current.is(found);
        shard
            .tables(&names)?
            .iter()
            .find(|found| !is_copy(found))
            .map_or(Ok(()), |found| Err(taken_on(index, &found.name)))?;
    }
    for plan in plans {
        plan.rejects.iter().try_for_each(|rejects| cluster.refuse_unfit(rejects, "drop it"))?;
        let (Action::Live, Some(table)) = (&plan.action, &plan.existing) else { continue };
        if matches!(plan.remodel, Some(Remodel::Copy)) {
            continue;
        }
        let cure = match plan.mode {
            crate::Mode::History => "rename it, and the next run starts a new history",
            crate::Mode::Append => "add --resync --replace to rebuild it",
            _ => "add --resync to rebuild it",
        };
        cluster.refuse_unfit(table, cure)?;
        if plan.mode.has_versions() {
            cluster.refuse_strays(table, cure)?;
        }
        let local = table.spread.as_ref().map(|spread| spread.local.to_string()).unwrap_or_default();
        let on_front = cluster.home().table(&table.name)?.map(|front| front.views).unwrap_or_default();
        plan.warnings.extend(on_front.iter().map(|view| {
            format!("rows go straight to the shards, so the materialized view {view} sees none; make it read {local} on each")
        }));
    }
    Ok(())
}

impl Cluster {
    fn refuse_unfit(&self, table: &TableInfo, cure: &str) -> Result<()> {
        let (shown, cluster) = (&table.name, &self.name);
        match &table.spread {
            None if Mark::of(table).is_none() && !Companion::Rejects.is(table) => Err(Error::usage(format!(
                "chferry did not spread {shown} over the cluster `{cluster}`"
            ))
            .with_hint("leave out --cluster to write to it as it is; a Distributed table spreads rows by itself")),
            None => Err(Error::usage(format!("{shown} is on one node, not spread over the cluster `{cluster}`"))
                .with_hint(cure)),
            Some(spread) => spread.missing_on.map_or(Ok(()), |shard| {
                Err(Error::new(format!("shard {shard} lacks {}, its share of {shown}", spread.local)).with_hint(
                    format!("if the shard is new, create that table there; if it has lost the table, {cure}"),
                ))
            }),
        }
    }

    /// The statements of a build, from the state table to the swap.
    pub fn preview_build(&self, store: &Store, plan: &TablePlan) -> Vec<String> {
        let (home, staging) = (self.home(), staging::example_name(&store.sync, &plan.name));
        let create = |table: &TableName, definition: &TableDefinition| {
            let local = local_name(table, definition, "00000000");
            [
                home.create_sql(&local, definition),
                self.front_sql("CREATE TABLE IF NOT EXISTS", table, &local, definition),
            ]
        };
        let mut statements = vec![home.create_sql(&store.table, &Store::definition())];
        statements.extend(create(&staging, &plan.definition));
        statements.extend(create(&plan.name.with_suffix(Companion::Rejects.suffix()), &table::rejects_table()));
        statements.push(home.swap_sql(&staging, &plan.name, plan.existing.is_some()));
        statements
    }

    pub fn preview_alter(&self, plan: &TablePlan, actions: &str) -> Vec<String> {
        let local = plan.existing.iter().filter_map(|table| Some(&table.spread.as_ref()?.local));
        local.chain([&plan.name]).map(|table| self.home().alter_sql(table, actions)).collect()
    }
}
