//! Under `chferry serve`.

use serde_json::json;

use super::pair::Database;
use crate::support::{Serve, Site};

#[test]
fn deleting_a_continuous_sync_frees_its_slot_or_is_refused() {
    let site = Site::new();
    let source = Database::new(&site);
    source.sql("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)");
    let server = Serve::start(&site);
    server.create("sources", json!({"name": "shop", "url": source.url()}));
    server.create("syncs", json!({"name": "shop", "source": "shop", "schedule": "continuous"}));
    site.wait_for("SELECT id FROM items__current", &["1"]);
    source.sql("UPDATE items SET id = 2");
    site.wait_for("SELECT id FROM items__current", &["2"]);
    source.check_holds(1, 1);

    server.patch("sources/shop", json!({"url": source.server.url("no_such_database")})).is(200);
    assert!(server.delete("syncs/shop").is(424)["hint"].as_str().unwrap().contains("force=true"));
    server.patch("sources/shop", json!({"url": source.url()})).is(200);
    source.sql("INSERT INTO items VALUES (3)");
    site.wait_for("SELECT id FROM items__current ORDER BY id", &["2", "3"]);
    server.delete("syncs/shop").is(204);
    source.check_holds(0, 0);
    site.check_ids("items__current", [2, 3]);
}
