//! Airbyte's own `source-faker`, in each of Airbyte's four modes.

use serde_json::json;

use crate::support::Site;

/// With `always_updated`, every read gives all users again, with a later `updated_at`.
fn faker(always_updated: bool) -> Site {
    let site = Site::new();
    let config =
        json!({"count": 60, "seed": 7, "records_per_slice": 25, "parallelism": 1, "always_updated": always_updated});
    site.write("faker.json", config.to_string());
    site
}

#[track_caller]
fn sync(site: &Site, options: &str) {
    site.run(&format!("sync airbyte+pypi:airbyte-source-faker==7.2.1 --config faker.json {options}"), 0);
}

#[test]
fn full_refresh_overwrite() {
    let site = faker(true);
    sync(&site, "--mode overwrite");
    site.check_tables(&["products", "purchases", "users"]);
    site.check_ids("products", 1..=60);
    site.check("SELECT count() > 0, countIf(user_id NOT IN (SELECT id FROM users)) FROM purchases", &["1|0"]);
    sync(&site, "--stream users");
    site.check_ids("users", 1..=60);
    let facts = "toTypeName(age), toTypeName(created_at), email LIKE '%@%', JSONHas(assumeNotNull(address), 'city')";
    site.check(&format!("SELECT DISTINCT {facts} FROM users"), &["Nullable(Int64)|Nullable(DateTime64(6, 'UTC'))|1|1"]);
}

#[test]
fn full_refresh_append() {
    let site = faker(false);
    sync(&site, "--stream users --mode append --full");
    sync(&site, "--full");
    site.check_ids("users", (1..=60).chain(1..=60));
}

#[test]
fn incremental_append() {
    let site = faker(false);
    sync(&site, "--stream users --mode append");
    sync(&site, "");
    site.check_ids("users", 1..=60);
}

#[test]
fn incremental_dedup() {
    let site = faker(true);
    sync(&site, "--stream users");
    let first = site.sql("SELECT max(updated_at) FROM users__current").remove(0);
    sync(&site, "");
    site.check_ids(&format!("users__current WHERE updated_at > '{first}'"), 1..=60);
    site.check_ids("users__current", 1..=60);
}
