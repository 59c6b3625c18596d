//! Statements on tables. On a cluster, each is carried to the nodes that it concerns.

use chferry_clickhouse::sql::{list, literal, name};
use chferry_clickhouse::{ServerError, Spread, TableDefinition, TableInfo, TableName, Wait, code};
use chferry_core::{Error, Report, Result};

use super::Server;

impl Server {
    pub fn table(&self, table: &TableName) -> Result<Option<TableInfo>> {
        Ok(self.tables(std::slice::from_ref(table))?.pop())
    }

    /// Those of `tables` that exist.
    pub fn tables(&self, tables: &[TableName]) -> Result<Vec<TableInfo>> {
        if let Some(cluster) = &self.cluster {
            return cluster.tables(tables);
        }
        let mut sorted: Vec<_> = tables.iter().collect();
        sorted.sort();
        let mut found = Vec::new();
        // In lots, since a statement's length is limited.
        for lot in sorted.chunk_by(|a, b| a.database == b.database).flat_map(|database| database.chunks(500)) {
            let names = list(lot.iter().map(|table| literal(&table.name)));
            found.extend(self.select(&TableInfo::query(&format!(
                "database = {} AND name IN ({names})",
                literal(&lot[0].database)
            )))?);
        }
        Ok(found)
    }

    /// Fails if one of `tables`, or a shard's share of it, is detached: it would pass for dropped, and then come back.
    pub fn refuse_detached(&self, tables: &[TableName]) -> Result<()> {
        let found = self.tables(tables)?;
        for table in tables {
            match found.iter().find(|found| found.name == *table).map(|found| &found.spread) {
                None => self.first_shard().refuse_if_detached(table, "")?,
                Some(Some(Spread { local, missing_on: Some(_) })) => {
                    for (shard, number) in self.nodes().iter().zip(1..) {
                        shard.refuse_if_detached(local, &format!(" on shard {number}"))?;
                    }
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// A detached table is in no list that every version has and every user may read, but it keeps its definition.
    fn refuse_if_detached(&self, table: &TableName, place: &str) -> Result<()> {
        let sql = format!("SHOW CREATE TABLE {}", table.sql());
        let is_defined = self.persist(|| match self.client.execute(&sql, &self.query_id(), Wait::Briefly) {
            Err(error) if error.is_missing_table() || error.code() == Some(code::CANNOT_GET_CREATE_TABLE_QUERY) => {
                Ok(false)
            }
            shown => Ok(shown.map(|()| true)?),
        })?;
        if is_defined && self.table(table)?.is_none() {
            return Err(Error::new(format!("{table} is detached{place}"))
                .with_hint(format!("run ATTACH TABLE {table}; to have it rebuilt, drop it then")));
        }
        Ok(())
    }

    /// Each server that has rows of the table, with their table there.
    pub fn shares(&self, table: &TableName) -> Result<Vec<(&Self, TableName)>> {
        self.cluster.as_ref().map_or_else(|| Ok(vec![(self, table.clone())]), |cluster| cluster.shares(table))
    }

    /// As [`Self::shares`], for a statement that must reach every replica.
    pub fn holders(&self, table: &TableName) -> Result<Vec<(&Self, TableName)>> {
        self.cluster.as_ref().map_or_else(|| Ok(vec![(self, table.clone())]), |cluster| cluster.holders(table))
    }

    /// Creates the database only if it is missing: a user may have rights on it but not the right to create it.
    pub fn create(&self, table: &TableName, definition: &TableDefinition) -> Result<()> {
        if let Some(cluster) = &self.cluster {
            return cluster.create(table, definition);
        }
        let sql = self.create_sql(table, definition);
        self.context.report(Report::Detail(&sql));
        self.persist(|| {
            let mut created = self.client.execute(&sql, &self.query_id(), Wait::Briefly);
            if created.as_ref().is_err_and(|error| error.code() == Some(code::UNKNOWN_DATABASE)) {
                let database = format!("CREATE DATABASE IF NOT EXISTS {}{}", name(&table.database), self.on_cluster);
                self.execute(&database, Wait::Briefly)?;
                created = self.client.execute(&sql, &self.query_id(), Wait::Briefly);
            }
            match created {
                Err(error) if error.is_bad_statement() => Err(Error::usage(error.to_string())
                    .with_hint("check --order-by, --partition-by, --ttl and --type; --dry-run prints the statement")
                    .into()),
                created => Ok(created?),
            }
        })
    }

    pub fn create_sql(&self, table: &TableName, definition: &TableDefinition) -> String {
        if !self.speaks_for_all() || !definition.is_merge_tree() || definition.is_replicated() {
            return definition.create_sql_at(&self.place(table));
        }
        let mut replicated =
            TableDefinition { engine: format!("Replicated{}", definition.engine), ..definition.clone() };
        replicated.settings.remove(crate::table::WINDOW_SETTING);
        replicated.create_sql_at(&self.place(table))
    }

    /// `actions` must do no harm twice.
    pub fn alter(&self, table: &TableName, actions: &str, wait: Wait) -> Result<()> {
        self.holders(table)?
            .iter()
            .try_for_each(|(node, table)| node.execute(&node.alter_sql(table, actions), wait))?;
        self.even_out(table)
    }

    pub fn alter_sql(&self, table: &TableName, actions: &str) -> String {
        format!("ALTER TABLE {} {actions}", self.place(table))
    }

    /// On a cluster, makes every node agree with the first on what the name stands for, and on its columns.
    pub fn even_out(&self, table: &TableName) -> Result<()> {
        self.cluster.as_ref().map_or(Ok(()), |cluster| cluster.even_out(table))
    }

    /// For a statement, made with [`Self::place`], that every node needs.
    pub fn execute_everywhere(&self, sql: &str) -> Result<()> {
        self.cluster
            .as_ref()
            .map_or_else(|| self.execute(sql, Wait::Briefly), |cluster| cluster.execute_everywhere(sql))
    }

    pub fn drop_table(&self, table: &TableName) -> Result<()> {
        match &self.cluster {
            Some(cluster) => cluster.drop_table(table),
            None => self.execute(&format!("DROP TABLE IF EXISTS {}", self.place(table)), Wait::AsLongAsItTakes),
        }
    }

    /// `from` must be a name that is never used again, which makes a repeat harmless.
    pub fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        self.execute(
            &format!("RENAME TABLE IF EXISTS {} TO {}{}", from.sql(), to.sql(), self.on_cluster),
            Wait::Briefly,
        )
    }

    pub fn swap_sql(&self, staging: &TableName, table: &TableName, table_exists: bool) -> String {
        let (verb, link) = if table_exists { ("EXCHANGE TABLES", "AND") } else { ("RENAME TABLE", "TO") };
        format!("{verb} {} {link} {}{}", staging.sql(), table.sql(), self.on_cluster)
    }

    /// Gives the number of rows that it removed.
    pub fn delete_where(&self, table: &TableName, condition: &str) -> Result<u64> {
        let delete = |(node, table): (&Self, TableName)| {
            node.catch_up(&table)?;
            let rows = node.select_value(&format!("SELECT count() AS value FROM {} WHERE {condition}", table.sql()))?;
            if rows > 0 {
                node.execute(&node.alter_sql(&table, &format!("DELETE WHERE {condition}")), Wait::AsLongAsItTakes)?;
            }
            Ok::<u64, _>(rows)
        };
        self.shares(table)?.into_iter().map(delete).sum()
    }

    /// Returns when no query whose id meets `condition` runs any more.
    pub fn kill_queries(&self, condition: &str) -> Result<()> {
        self.nodes()
            .iter()
            .try_for_each(|node| node.execute(&format!("KILL QUERY WHERE {condition} SYNC"), Wait::Briefly))
    }

    /// Where shards have replicas, returns when those that may answer next have every acknowledged row of the table.
    pub fn catch_up(&self, table: &TableName) -> Result<()> {
        if !self.has_replicas {
            return Ok(());
        }
        self.holders(table)?.iter().try_for_each(|(node, table)| node.persist(|| Ok(node.try_catch_up(table)?)))
    }

    /// One attempt at [`Self::catch_up`], for a table that is not spread.
    pub fn try_catch_up(&self, table: &TableName) -> Result<(), ServerError> {
        if !self.has_replicas {
            return Ok(());
        }
        let sql = format!("SYSTEM SYNC REPLICA{} {} LIGHTWEIGHT", self.on_cluster, table.sql());
        self.client.execute(&sql, &self.query_id(), Wait::AsLongAsItTakes)
    }

    /// A table's name as a statement that makes or changes it must give it.
    pub fn place(&self, table: &TableName) -> String {
        format!("{}{}", table.sql(), self.on_cluster)
    }
}
