//! Tables that are spread over the shards of a ClickHouse cluster. `docs/clusters.md` has the reasons.
//!
//! Each table is a pair. Its rows are in a *local* table on every shard, whose name never changes. Its own name
//! belongs to a Distributed table, the *front*, so a rename or a swap moves no rows and is one step on one node: the
//! first shard, which also has the state. The other nodes' fronts are copies of that one.

mod dropping;
mod fronts;
mod plan;
mod route;
mod strays;
mod tables;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;

use chferry_clickhouse::sql::{list, literal, name};
use chferry_clickhouse::{Client, TableName};
use chferry_core::{Context, Error, Explain, Report, Result};

use crate::Destination;
use crate::server::Server;
use crate::state::{Entry, Store, SyncState, Writer};
pub(crate) use plan::refuse_mismatch;
pub(crate) use route::{Route, route};

pub(crate) struct Cluster {
    pub name: String,
    /// Each talks to one replica of its shard at a time.
    pub shards: Vec<Server>,
    weights: Vec<u64>,
    /// Together these carry a statement to every node: each shard, or with replicas one that says ON CLUSTER.
    executors: Vec<Server>,
    /// The node that `--to` names.
    entry: Server,
    /// By the front's name, for sending blocks. Whatever changes a table looks it up anew.
    locals: Mutex<HashMap<TableName, TableName>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    EveryShard,
    /// For looking only: the node that `--to` names answers for a shard that does not.
    WhatAnswers,
}

#[derive(Deserialize)]
struct Node {
    shard_num: u32,
    shard_weight: u64,
    host_name: String,
    port: u16,
}

/// Connects to where the sync's state is, and reads it. A sync that has run on a cluster finds it from any node.
pub(crate) fn open(
    entry: Server,
    store: &Store,
    cluster: Option<&str>,
    destination: &Destination,
    reach: Reach,
) -> Result<(Server, SyncState)> {
    let here = store.read(&entry)?;
    match (cluster, &here.cluster) {
        (Some(given), Some(known)) if given != known => {
            Err(Error::usage(format!("the sync runs on the cluster `{known}`, not `{given}`"))
                .with_hint("leave out --cluster, or start another sync with --into or --name"))
        }
        (None, None) => Ok((entry, here)),
        (given, known) => {
            let server = join(entry, given.or(known.as_deref()).unwrap_or_default(), destination, reach)?;
            store.read(&server).map(|state| (server, state))
        }
    }
}

pub(crate) fn connect(destination: &Destination, context: &Context, cluster: Option<&str>) -> Result<Server> {
    let entry = Server::connect(destination, context, false)?;
    match cluster {
        Some(cluster) => join(entry, cluster, destination, Reach::EveryShard),
        None => Ok(entry),
    }
}

fn join(entry: Server, cluster: &str, destination: &Destination, reach: Reach) -> Result<Server> {
    let nodes: Vec<Node> = entry.select(&format!(
        "SELECT shard_num, shard_weight, host_name, port FROM system.clusters WHERE cluster = {} ORDER BY shard_num, replica_num",
        literal(cluster)
    ))?;
    let topology = Vec::from_iter(nodes.chunk_by(|a, b| a.shard_num == b.shard_num));
    let weights = Vec::from_iter(topology.iter().map(|replicas| replicas[0].shard_weight));
    if weights.iter().sum::<u64>() == 0 {
        return Err(unknown_cluster(&entry, cluster, destination)?);
    }
    let has_replicas = topology.iter().any(|replicas| replicas.len() > 1);
    let mut shards = Vec::new();
    for (index, replicas) in topology.iter().enumerate() {
        let places = Vec::from_iter(replicas.iter().map(|node| (node.host_name.clone(), node.port)));
        let client = Client::connect_to_shard(&destination.address, &places)
            .explain(|| format!("cannot use shard {} of the cluster `{cluster}`", index + 1));
        let client = match client {
            Err(error) if reach == Reach::WhatAnswers => {
                entry.context.report(Report::Warning(&format!("{error}; {} answers for it", destination.label)));
                entry.client.clone()
            }
            client => client?,
        };
        shards.push(entry.at_shard(client, has_replicas));
    }
    let executors = match has_replicas {
        true => vec![shards[0].clone().speaking_for(format!(" ON CLUSTER {}", name(cluster)))],
        false => shards.clone(),
    };
    let mut server = executors[0].clone();
    let (name, locals) = (cluster.into(), Mutex::default());
    server.cluster = Some(Arc::new(Cluster { name, shards, weights, executors, entry, locals }));
    Ok(server)
}

fn unknown_cluster(entry: &Server, cluster: &str, destination: &Destination) -> Result<Error> {
    let known: Vec<String> =
        entry.select_value("SELECT arraySort(groupUniqArray(cluster)) AS value FROM system.clusters")?;
    let hint = match known.is_empty() {
        true => "leave out --cluster, or define the cluster under remote_servers in the server's configuration".into(),
        false => format!("it has: {}", list(known)),
    };
    Ok(Error::usage(format!("{} has no cluster `{cluster}` that takes rows", destination.label)).with_hint(hint))
}

impl Cluster {
    /// Tells every node that the sync's state is on the first shard, or with `is_member` false, that it is gone.
    pub fn sign_post(&self, writer: &Writer, is_member: bool) -> Result<()> {
        let rows = writer.rows(&[Entry::Cluster(Some(self.name.as_str()).filter(|_| is_member))]);
        // The first shard last, since its row says that this has been done.
        for node in self.shards[1..].iter().chain([&self.entry, &self.shards[0]]) {
            // With replicas, the claim has made the table on every node of the cluster.
            if node.table(&writer.store.table)?.is_none() {
                writer.store.create(node)?;
            }
            node.persist(|| Ok(writer.store.insert(node, &rows, &writer.fresh_token())?))?;
        }
        Ok(())
    }

    fn home(&self) -> &Server {
        &self.executors[0]
    }
}
