//! Sending one block so that it lands once, whatever becomes of the request.

use std::io::Read;

use chferry_clickhouse::sql::literal;
use chferry_clickhouse::{Client, Insert, TableDefinition, TableInfo, TableName, Verdict, Wait};
use chferry_core::{Error, Explain, Result};

use super::{Waybill, gate, now_ms};
use crate::failpoint::Failpoint;
use crate::server::{Failure, Server};
use crate::state::Writer;
use crate::table::{BATCH, has_system_column, staging, token_window};
use crate::views;

/// Opens the bytes of one of the block's shares anew for each attempt. Without a cluster there is one share.
pub(crate) type Bytes<'a> = &'a (dyn Fn(usize) -> Result<Box<dyn Read + 'a>> + Sync);

/// `in_doubt` says that an earlier run may have sent the block already.
pub(crate) fn ship<'a>(
    writer: &'a Writer,
    waybill: &'a Waybill,
    bytes: Bytes<'a>,
    in_doubt: bool,
) -> Result<(), Undelivered> {
    let (server, token) = (&writer.server, writer.token(waybill.batch));
    let (Some(cluster), Some(route)) = (&server.cluster, &waybill.route) else {
        let shipment =
            Shipment { writer, server: server.first_shard(), waybill: waybill.clone(), bytes, share: 0, token };
        return ship_share(&shipment, in_doubt);
    };
    let ship_to_shard = |index: usize| {
        let share = route.shares[index];
        let lost = || Error::new(format!("the cluster `{}` has no shard {} any more", cluster.name, share.shard + 1));
        let server = cluster.shards.get(share.shard).ok_or_else(|| Undelivered { error: lost(), refused: true })?;
        let table = route.local.clone();
        if in_doubt && server.table(&table).map_err(|error| Undelivered { error, refused: false })?.is_none() {
            return Err(Undelivered {
                error: Error::new(format!("shard {} lacks {table}", share.shard + 1)),
                refused: true,
            });
        }
        let waybill =
            Waybill { table, rows: share.rows, size: share.size, parts_before: None, route: None, ..waybill.clone() };
        ship_share(&Shipment { writer, server, waybill, bytes, share: index, token: token.clone() }, in_doubt)
    };
    std::thread::scope(|scope| {
        let others = Vec::from_iter((1..route.shares.len()).map(|index| scope.spawn(move || ship_to_shard(index))));
        others
            .into_iter()
            .fold(ship_to_shard(0), |first, other| first.and(other.join().expect("a sender does not panic")))
    })
}

fn ship_share(shipment: &Shipment<'_>, mut in_doubt: bool) -> Result<(), Undelivered> {
    let Shipment { writer, server, waybill, .. } = shipment;
    Failpoint::BeforeInsert.pass();
    let mut refused = false;
    let shipped = server.persist(|| {
        writer.check_not_lost()?;
        // No error proves that the rows are absent.
        let attempt = match std::mem::replace(&mut in_doubt, true) {
            false => shipment.insert(&waybill.table, &shipment.token),
            true if waybill.repeatable => shipment.insert(&waybill.table, &writer.fresh_token()),
            true => shipment.settle(),
        };
        refused = matches!(&attempt, Err(Failure::Server(error)) if error.code().is_some() && error.verdict() == Verdict::Stop);
        attempt
    });
    shipped
        .explain(|| format!("cannot insert into {}", waybill.table))
        .map_err(|error| Undelivered { error, refused })?;
    Failpoint::AfterInsert.pass();
    Ok(())
}

pub(crate) struct Undelivered {
    pub error: Error,
    /// The server objects to the block itself, so sending it again later will not help.
    pub refused: bool,
}

struct Shipment<'a> {
    writer: &'a Writer,
    /// One server, or one shard.
    server: &'a Server,
    waybill: Waybill,
    bytes: Bytes<'a>,
    share: usize,
    token: String,
}

impl Shipment<'_> {
    /// Every attempt has one query id, so the server refuses a second attempt while the first still runs.
    fn insert(&self, table: &TableName, token: &str) -> Result<(), Failure> {
        let Waybill { ref columns, partitioned, null_is_default, size, .. } = self.waybill;
        let insert = Insert { table, columns, partitioned, null_is_default, token, query_id: &self.token, size };
        let send =
            if self.waybill.queued && *table == self.waybill.table { Client::insert_queued } else { Client::insert };
        Ok(send(&self.server.client, &insert, &mut (self.bytes)(self.share)?)?)
    }

    /// Finds out by looking what became of the block, and sends what is missing.
    fn settle(&self) -> Result<(), Failure> {
        let server = self.server;
        server.kill_queries(&format!("query_id = {}", literal(&self.token)))?;
        let table = server
            .table(&self.waybill.table)?
            .ok_or_else(|| Error::new("the table has been dropped").with_hint("run again"))?;
        if !has_system_column(&table.definition, BATCH) {
            return self.insert(&table.name, &self.token);
        }
        let mut landed = self.landed(&table.name, &table.definition)?;
        // A count does not vouch for views: the same token again gives them what they missed, and nothing twice.
        if landed.rows < self.waybill.rows || !table.views.is_empty() {
            if landed.rows == 0 || self.is_token_remembered(&table)? {
                let send = || self.insert(&table.name, &self.token);
                if landed.rows > 0 { views::repeat(server, &table, self.waybill.sealed_at, send) } else { send() }?;
                landed = self.landed(&table.name, &table.definition)?;
            } else {
                views::may_have_missed_block(server, &table)?;
            }
        }
        if landed.rows < self.waybill.rows {
            self.attach_missing(&table, &landed.partitions)?;
        }
        Ok(())
    }

    /// A server that dies can keep a token without its rows, and then drops the block for ever. A new token would
    /// feed the views a second time, so the parts are made in another table and attached, which feeds no view.
    fn attach_missing(&self, table: &TableInfo, present: &[String]) -> Result<(), Failure> {
        let server = self.server;
        let scratch = staging::new_name(self.writer, &table.name);
        let mut definition = TableDefinition { comment: String::new(), ..table.definition.clone() };
        if definition.engine.starts_with("Replicated") {
            definition.engine = "MergeTree".into();
        }
        server.create(&scratch, &definition)?;
        let attached = (|| {
            self.insert(&scratch, &self.writer.fresh_token())?;
            // An attach passes no constraint. The next writer fences it off by dropping the scratch table.
            self.writer.verify()?;
            for partition in self.landed(&scratch, &definition)?.partitions.iter().filter(|id| !present.contains(id)) {
                let sql = format!(
                    "ALTER TABLE {} ATTACH PARTITION ID {} FROM {}",
                    table.name.sql(),
                    literal(partition),
                    scratch.sql()
                );
                server.client.execute(&sql, &self.token, Wait::Briefly)?;
            }
            Ok(())
        })();
        server.drop_table(&scratch)?;
        attached
    }

    /// A block makes one part in each partition, so each partition has all of its rows or none.
    fn landed(&self, table: &TableName, definition: &TableDefinition) -> Result<Landed> {
        if definition.is_replicated() {
            self.server.catch_up(table)?;
        }
        let partition = if definition.is_partitioned() { "_partition_id" } else { "'all'" };
        let batch = self.writer.batch_sql(self.waybill.batch);
        let sql = format!(
            "SELECT count() AS rows, groupUniqArray({partition}) AS partitions FROM {} WHERE {BATCH} = {batch}",
            table.sql()
        );
        Ok(self.server.select(&sql)?.pop().unwrap_or_default())
    }

    fn is_token_remembered(&self, table: &TableInfo) -> Result<bool> {
        let window = token_window(&table.definition);
        let age_ms = (now_ms() - self.waybill.sealed_at).unsigned_abs();
        let parts_since = match (self.waybill.parts_before, gate::count_parts(self.server, &table.name)?) {
            // Replicas number each partition's parts apart, and also forget tokens after an hour.
            _ if table.definition.is_replicated() && age_ms > 1_800_000 => window,
            (Some(before), Some(now)) if !table.definition.is_replicated() => now.latest.saturating_sub(before),
            // No table takes fifty parts a second for long.
            _ if !self.waybill.partitioned => age_ms / 20,
            _ => window,
        };
        Ok(parts_since < window / 2)
    }
}

#[derive(Default, serde::Deserialize)]
struct Landed {
    rows: u64,
    partitions: Vec<String>,
}
