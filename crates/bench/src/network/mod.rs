//! chferry beside itself: over a slow link, and into the shards of a cluster.

mod link;

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use anyhow::{Result, ensure};
use chferry_embedded::Options;
use clap::ValueEnum;

use crate::SCRATCH;
use crate::cases::SMALL_ROWS;
use crate::data::{Format, Input};
use crate::race::{Entrant, race};
use crate::run::{Bench, Sample};
use crate::server::{DATABASE, Server, TABLE};

const ROUND_TRIP: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// JSON Lines over a link with a round trip of 50 ms, beside the same link without the delay
    Far,
    /// As `far`, with 1,000 rows
    FarSmall,
    /// JSON Lines into two shards, without and with a key, beside one server
    Shards,
}

impl Case {
    pub fn run(self, name: &str, bench: &Bench, rows: u64, rounds: u32) -> Result<Vec<String>> {
        match self {
            Self::Far => far(name, bench, rows, rounds),
            Self::FarSmall => far(name, bench, SMALL_ROWS, rounds),
            Self::Shards => shards(name, bench, rows, rounds),
        }
    }
}

fn far(name: &str, bench: &Bench, rows: u64, rounds: u32) -> Result<Vec<String>> {
    let (server, mut table) = (&bench.server, Vec::new());
    for (scheme, port) in [("http", server.engine.http_port()), ("clickhouse", server.engine.tcp_port())] {
        let entrant = |delay: Duration| {
            let url = server.url_at(scheme, link::start(port, delay / 2)?);
            anyhow::Ok(Entrant::new(format!("chferry, {scheme}, {delay:?}"), rows, move || {
                load(bench, &[server], &url, rows, &[])
            }))
        };
        table.extend(race(name, rounds, Some(entrant(ROUND_TRIP)?), vec![entrant(Duration::ZERO)?])?);
    }
    Ok(table)
}

/// The ClickHouse CPU of the table is not that of the shards.
fn shards(name: &str, bench: &Bench, rows: u64, rounds: u32) -> Result<Vec<String>> {
    let folder = tempfile::tempdir_in(bench.root.join(SCRATCH))?;
    let sockets = [TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?];
    let ports = [sockets[0].local_addr()?.port(), sockets[1].local_addr()?.port()];
    drop(sockets);
    let password = format!("{:x}", fastrand::u128(..));
    let login = format!("<password>{password}</password>");
    let shards = ports.map(|port| {
        format!("<shard><replica><host>127.0.0.1</host><port>{port}</port><user>ferry</user>{login}</replica></shard>")
    });
    let start = |port: u16| {
        Server::start_with(Options {
            tcp_port: Some(port),
            extra_users_xml: format!(
                "<users><ferry>{login}<default_database>default</default_database></ferry></users>"
            ),
            extra_config_xml: format!("<remote_servers><two>{}</two></remote_servers>", shards.concat()),
            ..Options::new(folder.path().join(port.to_string()), std::env::current_exe()?)
        })
    };
    let nodes = [start(ports[0])?, start(ports[1])?];
    let (nodes, mut table) = (nodes.each_ref(), Vec::new());
    let url = &format!("http://ferry:{password}@127.0.0.1:{}/{DATABASE}", nodes[0].engine.http_port());
    for (kind, options) in [("no key", &[][..]), ("dedup", &["--mode", "dedup", "--key", "id"])] {
        let spread = [options, &["--cluster", "two"]].concat();
        let two =
            Entrant::new(format!("chferry, {kind}, two shards"), rows, || load(bench, &nodes, url, rows, &spread));
        let one =
            Entrant::new(format!("chferry, {kind}, one server"), rows, || load(bench, &nodes, url, rows, options));
        table.extend(race(name, rounds, Some(two), vec![one])?);
    }
    Ok(table)
}

fn load(bench: &Bench, servers: &[&Server], url: &str, rows: u64, options: &[&str]) -> Result<Sample> {
    let file = Input { format: Format::JsonLines, rows }.prepare(&bench.root, &bench.server)?;
    let scratch = tempfile::tempdir_in(bench.root.join(SCRATCH))?;
    servers.iter().try_for_each(|server| server.reset())?;
    std::io::copy(&mut fs_err::File::open(&file)?, &mut std::io::sink())?;
    let mut command = bench.chferry_sync(scratch.path())?;
    let sample = bench.measure(command.env("CHFERRY_TO", url).arg(file).args(["--into", TABLE]).args(options), None)?;
    let loaded: u64 = servers[0].query(&format!("SELECT count() FROM {TABLE}"))?.parse()?;
    ensure!(loaded == rows, "{loaded} rows of {rows} were loaded");
    Ok(sample)
}
