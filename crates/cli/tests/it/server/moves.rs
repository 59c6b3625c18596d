//! A destination that is edited to point at another ClickHouse.

use serde_json::json;

use super::hook::Hook;
use crate::postgres::Database;
use crate::support::{Relay, Serve, Server, Site};

#[test]
fn nothing_is_skipped_held_up_or_left_behind() {
    let (old, new) = (Site::new(), Site::on(Server::private()));
    let source = Database::new(&old);
    source.sql("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)");
    let (server, way) = (Serve::start(&old), Relay::start(format!("127.0.0.1:{}", old.server.port()), None));
    let at = |site: &Site, port| {
        let (username, password) = site.server.credentials();
        json!({"name": "far", "host": "127.0.0.1", "port": port, "username": username, "password": password, "database": old.database})
    };
    server.create("destinations", at(&old, way.port));
    server.create("sources", json!({"name": "shop", "url": source.url()}));
    server.create("syncs", json!({"name": "shop", "source": "shop", "destination": "far", "schedule": "continuous"}));
    let hook = Hook::create(&server, "events", &["id INT64!"], json!({"destination": "far"}));
    hook.post(json!({"id": 1}));
    hook.wait_until_delivered(&server);
    old.wait_for("SELECT id FROM items__current", &["1"]);

    way.stop();
    hook.post(json!({"id": 2}));
    source.sql("INSERT INTO items VALUES (2)");
    server.patch("destinations/far", at(&new, new.server.port())).is(200);
    new.wait_for(&format!("SELECT id FROM {}.events", old.database), &["2"]);
    new.wait_for(&format!("SELECT id FROM {}.items__current ORDER BY id", old.database), &["1", "2"]);
    old.check_ids("events", [1]);
    source.check_holds(1, 1);
}
