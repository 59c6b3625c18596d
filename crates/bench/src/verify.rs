//! `--verify`: after a sync, the same call as `chferry verify`, on the clean table and on one with three wrong rows.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::measure::{output_of, usage_of};
use crate::server::{DATABASE, Server};

/// Gives a sentence, or nothing if `sync` is not chferry's.
pub fn after(sync: &Command, load: Duration, server: &Server) -> Result<Option<String>> {
    if sync.get_args().next().is_none_or(|verb| verb != "sync") {
        return Ok(None);
    }
    let verify = |options: &[&str]| {
        let mut command = Command::new(sync.get_program());
        command.arg("verify").args(sync.get_args().skip(1)).args(options);
        command.envs(sync.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command
    };
    let clean = usage_of(&mut verify(&[]))?;
    let rows = damage(server)?;
    let found: serde_json::Value = serde_json::from_str(&output_of(&mut verify(&["--repair", "--json"]))?)?;
    let named = found["streams"].as_array().into_iter().flatten().filter_map(|stream| stream["differences"].as_array());
    let named = Vec::from_iter(named.flatten().filter_map(|difference| difference["kind"].as_str()));
    ensure!(named.len() >= 3 && usage_of(&mut verify(&[])).is_ok(), "three wrong rows were not mended: {found}");
    Ok(Some(format!(
        "{rows} rows: loaded in {load:.2?}, verified in {:.2?} ({:.2} of that) and {} MB; {} named and repaired in {:.2}s.",
        clean.wall,
        clean.wall.div_duration_f64(load),
        clean.peak_bytes.div_ceil(1_000_000),
        named.join(", "),
        found["seconds"].as_f64().unwrap_or_default()
    )))
}

/// Changes, removes and adds one row of the largest table, and gives its size.
fn damage(server: &Server) -> Result<String> {
    let largest = format!("FROM system.tables WHERE database = '{DATABASE}' ORDER BY total_rows DESC LIMIT 1");
    let [name, rows] = ["name", "total_rows"].map(|fact| server.query(&format!("SELECT {fact} {largest}")));
    let (name, rows) = (name?, rows?);
    let column = |condition: &str| {
        let columns = format!("system.columns WHERE database = '{DATABASE}' AND table = '{name}'");
        server.query(&format!("SELECT name FROM {columns} AND {condition} ORDER BY position LIMIT 1"))
    };
    let (table, key) = (format!("{DATABASE}.{name}"), column("name IN ('_id', 'id')")?);
    let text = column("type LIKE '%String%' AND NOT startsWith(type, 'Array') AND NOT startsWith(name, '_')")?;
    let nth = |place: u32| server.query(&format!("SELECT {key} FROM {table} ORDER BY {key} LIMIT {place}, 1"));
    let (changed, removed) = (nth(3)?, nth(5)?);
    let renamed = format!(
        "CAST(concat('99', toString({key})) AS {})",
        server.query(&format!("SELECT toTypeName({key}) FROM {table} LIMIT 1"))?
    );
    let last = format!("SELECT * FROM {table} ORDER BY length(toString({key})) DESC LIMIT 1");
    server.query(&format!("INSERT INTO {table} SELECT * REPLACE ({renamed} AS {key}) FROM ({last})"))?;
    server.query(&format!(
        "ALTER TABLE {table} UPDATE {text} = 'wrong' WHERE {key} = '{changed}', DELETE WHERE {key} = '{removed}'"
    ))?;
    server.wait_until_idle().map(|()| rows)
}
