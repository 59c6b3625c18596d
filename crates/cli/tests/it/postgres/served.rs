//! Under `chferry serve`.

use serde_json::json;

use super::pair::Database;
use crate::server::syncs::run;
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

#[test]
fn a_source_at_another_address_is_not_read_from_the_old_position() {
    let (site, elsewhere) = (Site::new(), Site::new());
    let (old, new) = (Database::new(&site), Database::new(&elsewhere));
    old.sql("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (9)");
    new.sql("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2)");
    let server = Serve::start(&site);
    server.create("sources", json!({"name": "shop", "url": old.url()}));
    for mode in ["dedup", "append"] {
        let into = format!("{}.{mode}", site.database);
        server.create("syncs", json!({"name": mode, "source": "shop", "cursor": "id", "mode": mode, "into": into}));
        run(&server, mode, "run", json!({}));
    }
    server.patch("sources/shop", json!({"url": new.url()})).is(200);
    assert_eq!(run(&server, "dedup", "run", json!({}))["status"], "succeeded");
    site.check_ids("dedup__current", [1, 2]);
    assert!(!run(&server, "dedup", "run", json!({})).to_string().contains("another address"));

    let refused = run(&server, "append", "run", json!({}));
    assert!(refused["error"]["hint"].as_str().unwrap().contains("keep_positions"), "{refused}");
    new.sql("INSERT INTO items VALUES (10)");
    run(&server, "append", "run?keep_positions=true", json!({}));
    site.check_ids("append", [9, 10]);
}
