//! HTTP and the native protocol: the same results over each, with TLS and with compression.

mod native_queries;
mod tls;

use crate::support::{Call, Feed, ODD_PASSWORD, Relay, Server, Site, Via, for_each, numbered};
pub use tls::{feed_with_certificates, front};

#[derive(Clone, Copy)]
pub enum Over {
    Http,
    Native,
}

impl Over {
    fn scheme(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Native => "clickhouse",
        }
    }

    fn port(self, site: &Site) -> u16 {
        match self {
            Self::Http => site.server.port(),
            Self::Native => site.server.native_port(),
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Http => Self::Native,
            Self::Native => Self::Http,
        }
    }

    /// For a test that ends with a failed handshake, which on the native port aborts the embedded engine.
    fn expendable_site(self) -> Site {
        match self {
            Self::Http => Site::new(),
            Self::Native => Site::on(Server::private()),
        }
    }

    fn call(self, site: &Site, arguments: &str) -> Call {
        site.call(arguments).env("CHFERRY_TO", site.url_at(self.scheme(), self.port(site)))
    }
}

/// Enough for a block of several compressed frames.
const MANY: u64 = 20_000;

fn record(id: u64) -> String {
    let pad = "é and more ".repeat(10);
    format!(
        r#"{{"id":{id},"pad":"{pad}","f":0.5,"ok":true,"at":"2024-05-06 07:08:09.123456","list":[1,2],"o":"{{}}","n":null}}"#
    )
}

fn every_mode_gives_the_values_back(over: Over) {
    // A small block and a large one travel differently.
    for (table, mode) in [("a", "overwrite"), ("b", "append"), ("c", "dedup --key id")] {
        let mut feed = Feed::new(Via::File);
        for ids in [0..3, 3..2000] {
            feed.add(&Vec::from_iter(ids.clone().map(record)));
            let types = "--type 'pad=LowCardinality(String)' --type 'n=Nullable(UUID)' --type o=JSON";
            over.call(&feed, &format!("sync events.jsonl --into {{db}}.{table} --mode {mode} {types}")).exits(0);
            let cells = format!("{}|0.5|true|2024-05-06 07:08:09.123456|[1,2]|{{}}|NULL", "é and more ".repeat(10));
            feed.check_all(
                &format!("SELECT id, pad, f, ok, at, list, o, n FROM {table}"),
                (0..ids.end).map(|id| format!("{id}|{cells}")),
            );
        }
    }
}

fn a_large_block_gets_its_defaults_and_its_refusal(over: Over) {
    let mut feed = Feed::new(Via::File).with(&[r#"{"id":0,"n":7}"#]).with(&numbered(1..MANY));
    feed.sql("CREATE TABLE events (id UInt64, n UInt64 DEFAULT id * 2, CONSTRAINT small CHECK id < 20000) ORDER BY id");
    over.call(&feed, "sync events.jsonl --mode append").exits(0);
    feed.check("SELECT count(), groupArrayIf(n, n != id * 2) FROM events", &["20000|[7]"]);
    feed.add(&Vec::from_iter((MANY..2 * MANY).map(|id| format!(r#"{{"id":{id},"n":1}}"#))));
    over.call(&feed, "sync events.jsonl").exits(1).says("error 469").says("small");
    feed.check_ids("events", 0..MANY);
}

fn compression_shrinks_what_is_sent(over: Over) {
    let feed = Feed::new(Via::File).with(&Vec::from_iter((0..MANY).map(record)));
    let relay = Relay::listening(over.port(&feed));
    let url = feed.url_at(over.scheme(), relay.port);
    let [plain, compressed] = ["", "--to-compress true"].map(|options| {
        feed.call_sync(options).env("CHFERRY_TO", &url).exits(0);
        feed.check("SELECT uniqExact(id), uniqExact(pad) FROM events", &["20000|1"]);
        relay.take_heard().len()
    });
    assert!(compressed * 4 < plain, "{compressed} of {plain} bytes");
    over.call(&feed, "query 'SELECT nothing' --to-compress true").exits(1).says("error 47");
}

fn odd_passwords_and_names_work(over: Over) {
    let feed = Feed::at(over.expendable_site(), Via::File).with(&numbered(0..MANY));
    let url = format!("{}://odd@127.0.0.1:{}/{}", over.scheme(), over.port(&feed), feed.database);
    let sync = |password: &str| {
        let call = feed.call_sync("--into '{db}.Order FORMAT Values' --verbose");
        call.env("CHFERRY_TO", &url).env("CHFERRY_PASSWORD", password)
    };
    for _ in 0..2 {
        sync(ODD_PASSWORD).exits(0).never_says(ODD_PASSWORD);
        feed.check_ids("`Order FORMAT Values`", 0..MANY);
    }
    sync("not@the-one").exits(1).briefly().says("password").never_says("the-one");
}

fn the_other_protocols_port_is_named(over: Over) {
    let site = Site::new();
    let url = site.url_at(over.scheme(), over.other().port(&site));
    let ended = site.call("status").env("CHFERRY_TO", url).exits(1);
    ended.briefly().says("this port speaks").says(&format!("use {}://", over.other().scheme()));
}

for_each!([
    every_mode_gives_the_values_back,
    a_large_block_gets_its_defaults_and_its_refusal,
    compression_shrinks_what_is_sent,
    odd_passwords_and_names_work,
    the_other_protocols_port_is_named,
] {
    http: (Over::Http),
    native: (Over::Native),
});
