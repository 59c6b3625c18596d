//! Which shard a row belongs to. The answer is the one that the front's sharding key gives.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use chferry_clickhouse::sql::name;
use chferry_clickhouse::{Block, ColumnType, TableDefinition, TableName};
use chferry_core::{Column, Result, Scalar};

use crate::server::Server;
use crate::table::{Mark, column_of_field};

/// Where the pieces of a block go. Their bytes follow each other in this order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Route {
    pub local: TableName,
    pub shares: Vec<Share>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Share {
    /// From zero.
    pub shard: usize,
    pub rows: u64,
    pub size: u64,
}

/// Cuts a block for `table` into one for each shard that gets rows. `turn` varies the shard of a few keyless rows.
pub(crate) fn route(
    server: &Server,
    table: &TableName,
    definition: &TableDefinition,
    block: Block,
    turn: u32,
) -> Result<(Option<Route>, Vec<Block>)> {
    let Some(cluster) = &server.cluster else { return Ok((None, vec![block])) };
    // As in ClickHouse, each shard has as many of the remainders as its weight.
    let slots = cluster.weights.iter().enumerate().flat_map(|(shard, weight)| (0..*weight).map(move |_| shard as u16));
    let (slots, rows) = (Vec::from_iter(slots), block.rows());
    let homes: Vec<_> = match key_columns(definition) {
        Some(key) => hashes(&block, &key).into_iter().map(|hash| slots[(hash % slots.len() as u64) as usize]).collect(),
        // Long runs, so that most batches go to their shard as they are.
        None => (0..slots.len())
            .flat_map(|run| {
                let length = (run + 1) * rows / slots.len() - run * rows / slots.len();
                std::iter::repeat_n(slots[(run + turn as usize) % slots.len()], length)
            })
            .collect(),
    };
    let blocks =
        block.scatter(&homes, cluster.shards.len()).into_iter().enumerate().filter(|(_, block)| block.rows() > 0);
    let (shares, blocks) =
        blocks.map(|(shard, block)| (Share { shard, rows: block.rows() as u64, size: block.size() }, block)).unzip();
    Ok((Some(Route { local: cluster.local_of(table)?, shares }), blocks))
}

pub(super) fn sharding_key(definition: &TableDefinition) -> String {
    let Some(key) = key_columns(definition) else { return "rand()".into() };
    let hashes = key.iter().map(|(column, column_type)| match column_type.data_type.nullable {
        true => format!("xxh3(assumeNotNull({}))", name(column)),
        false => format!("xxh3({})", name(column)),
    });
    let hash = hashes.reduce(|before, next| format!("bitXor(bitRotateLeft({before}, 1), {next})"));
    match hash {
        Some(hash) if key.iter().all(|(_, column_type)| !column_type.low_cardinality) => hash,
        hash => format!("CAST({} AS UInt64)", hash.as_deref().unwrap_or("0")),
    }
}

/// `None` if the table has no key. Arrays and objects are left out, which only puts more keys on one shard.
fn key_columns(definition: &TableDefinition) -> Option<Vec<(String, ColumnType)>> {
    let (key, columns) = (Mark::in_comment(definition)?.key, column_of_field(definition));
    let typed = key.iter().filter_map(|field| columns.get(field)).filter_map(|column| {
        let column_type = ColumnType::parse(&column.type_name)?;
        let is_nested = column_type.domain.as_ref().is_some_and(|domain| domain.nest().is_some());
        (!is_nested && !column_type.data_type.array && column_type.data_type.scalar != Scalar::Json)
            .then(|| (column.name.clone(), column_type))
    });
    (!key.is_empty()).then(|| typed.collect())
}

fn hashes(block: &Block, key: &[(String, ColumnType)]) -> Vec<u64> {
    let (mut hashes, mut stored) = (vec![0u64; block.rows()], Vec::new());
    for (column, ColumnType { data_type, domain, .. }) in key {
        let mut blank = Column::new(*data_type);
        let pieces = block.pieces(column).unwrap_or_else(|| {
            blank.pad(block.rows());
            std::slice::from_ref(&blank)
        });
        let default = vec![0; data_type.scalar.width().unwrap_or(0)];
        for (hash, value) in hashes.iter_mut().zip(pieces.iter().flat_map(Column::values)) {
            let value = value.unwrap_or(&default);
            let bytes = domain.as_ref().map_or(value, |domain| domain.stored(value, &mut stored));
            *hash = hash.rotate_left(1) ^ xxh3_64(bytes);
        }
    }
    hashes
}
