//! `chferry apply`.

use serde_json::json;

use super::syncs::run;
use crate::support::{ADMIN_TOKEN, Call, Serve, Site};

const FILE: &str = r#"
[destinations.far]
host = "db.example"
password = "${FAR_PASSWORD}"

[[sources]]
name = "db"
url = "postgres://me:${FAR_PASSWORD}@db.example/shop"

[[syncs]]
name = "db"
source = "db"
destination = "far"
streams = ["public.*"]
parallel = 2

[destinations.near]
host = "127.0.0.1"
port = "${NEAR_PORT}"
secure = "${NEAR_SECURE}"
password = "${NEAR_PORT}"
"#;

fn apply(site: &Site, server: &Serve, arguments: &str) -> Call {
    let call = site.call(&format!("apply {arguments} --url {}", server.url()));
    call.env("CHFERRY_TOKEN", ADMIN_TOKEN)
        .env("FAR_PASSWORD", "hush-one")
        .env("NEAR_PORT", "7")
        .env("NEAR_SECURE", "true")
}

#[test]
fn the_server_is_made_to_match_the_file() {
    let site = Site::new();
    let server = Serve::start(&site);
    let apply = |arguments: &str| apply(&site, &server, &format!("chferry.toml {arguments}"));
    site.write("chferry.toml", FILE);
    apply("--dry-run")
        .exits(0)
        .says("+ create destination far\n+ create destination near\n+ create source db\n+ create sync db\n");
    assert_eq!(server.get("sources").is(200), json!([]));
    apply("").exits(0).says("Made 4 changes").never_says("hush");
    let near = server.get("destinations/near").is(200);
    assert_eq!([&near["port"], &near["secure"]], [&json!(7), &json!(true)]);
    apply("").exits(0).says("No changes");

    server.patch("syncs/db", json!({"parallel": 9, "rate": 5})).is(200);
    let changed = apply("").env("FAR_PASSWORD", "hush-two").exits(0).never_says("hush");
    changed.says("far (password)\n~ update source db (url)\n~ update sync db (parallel, rate)\n");
    let sync = server.get("syncs/db").is(200);
    assert_eq!([&sync["parallel"], &sync["rate"]], [&json!(2), &json!(null)]);

    server.delete("destinations/near").is(204);
    let own = server.create("tokens", json!({"name": "own", "scope": "admin"}));
    site.write("chferry.toml", "[tokens.board]\nscope = 'query'\n");
    let created = apply("--json").exits(0).json();
    server.with_token(created["changes"][0]["outputs"]["token"].as_str().unwrap()).get("/metrics").is(200);
    let pruned = apply("--prune").env("CHFERRY_TOKEN", own["token"].as_str().unwrap()).exits(0);
    assert_eq!(pruned.stdout, "- delete sync db\n- delete source db\n- delete destination far\nMade 3 changes.\n");
    apply("").env("CHFERRY_TOKEN", "wrong").exits(2).says("CHFERRY_TOKEN");
}

#[test]
fn an_error_points_to_its_line_and_changes_nothing() {
    let site = Site::new();
    let server = Serve::start(&site);
    for (right, wrong, line, words) in [
        ("parallel = 2", "parallel = 0", 15, "`parallel`"),
        ("parallel = 2", "paralel = 2", 15, "unknown field"),
        ("[\"public.*\"]", "[\"public.*\"", 15, "expected"),
        ("source = \"db\"", "source = \"other\"", 12, "no source `other`"),
        ("source = \"db\"", "", 10, "`source`: it is required"),
        ("${FAR_PASSWORD}", "${UNSET_PASSWORD}", 4, "${UNSET_PASSWORD}, which is not set"),
        ("\"${FAR_PASSWORD}\"", "hush-unquoted", 4, "quoted"),
        ("${FAR_PASSWORD}", "${env:FAR_PASSWORD}", 4, "write a variable as ${NAME}"),
        ("${FAR_PASSWORD}", "${FAR_PASSWORD:-hush}", 4, "write a variable as ${NAME}"),
        ("\"${FAR_PASSWORD}\"", "{ env = 'FAR_PASSWORD' }", 4, "\"${NAME}\" reads"),
        ("parallel = 2", "state = 'paused'", 15, "only the server sets it"),
        ("[[syncs]]", "[[sinks]]", 10, "no kind of resource"),
        ("[[syncs]]", "[[sources]]", 11, "twice"),
    ] {
        site.write("wrong.toml", FILE.replacen(right, wrong, 1));
        let ended = apply(&site, &server, "wrong.toml").exits(2);
        ended.says(&format!("wrong.toml:{line}: ")).says(words).never_says("hush");
    }
    assert_eq!(server.get("sources").is(200), json!([]));
}

#[test]
fn the_example_applies() {
    let site = Site::new();
    site.write("examples/orders.jsonl", include_str!("../../../../../examples/orders.jsonl"));
    let example = include_str!("../../../../../examples/chferry.toml");
    site.write("example.toml", example.replace("default.", &format!("{}.", site.database)));
    let server = Serve::start(&site);
    apply(&site, &server, "example.toml").exits(0).says("webhook_url = ");
    apply(&site, &server, "example.toml --prune").exits(0).says("No changes");
    site.wait_for("SELECT count() FROM synced_orders__current", &["24"]);
    server.wait_for("views/clicks_by_page", |view| view["status"] == "live");
    let renamed = example.replace("default.", &format!("{}.", site.database)).replace("[views.", "[views.new_");
    site.write("example.toml", renamed);
    apply(&site, &server, "example.toml --prune").exits(2).says("a backfill could repeat them");
    site.write("example.toml", example.replace("type = \"STRING\"", "type = \"TEXT\""));
    apply(&site, &server, "example.toml").exits(2).says("example.toml:19: pool `clicks`: `columns[1].type`");
}

#[test]
fn a_renamed_sync_keeps_its_tables_and_positions() {
    let site = Site::new();
    let server = Serve::start(&site);
    let declare = |name: &str| {
        let sync = |mode| {
            format!("[syncs.{name}-{mode}]\nsource = '{name}'\nmode = '{mode}'\ninto = '{}.{mode}'\n", site.database)
        };
        let source = format!("[sources.{name}]\nurl = 'log.jsonl'\n");
        site.write("chferry.toml", source + &sync("append") + &sync("overwrite"));
        apply(&site, &server, "chferry.toml --prune").exits(0)
    };
    for (name, id) in [("one", 1), ("two", 2), ("one", 3), ("three", 4)] {
        site.append("log.jsonl", format!("{{\"id\":{id}}}\n"));
        assert_eq!(declare(name).mentions(&format!("-append to {name}-append")), id > 1);
        for mode in ["append", "overwrite"] {
            assert_eq!(run(&server, &format!("{name}-{mode}"), "run", json!({}))["status"], "succeeded");
            site.check_ids(mode, 1..=id);
        }
    }
    assert_eq!(server.get("syncs/three-append/runs").is(200)[3]["sync"], "three-append");
    server.post("syncs/three-append/rename", json!({"name": "three-overwrite"})).is(409);
    server.post("syncs/three-append/rename", json!({"name": "a/b"})).refuses("name");

    // The first name is free for another sync, which shares nothing with the one that had it.
    server.create("syncs", json!({"name": "one-append", "source": "three", "mode": "append"}));
    run(&server, "one-append", "run", json!({}));
    server.delete("syncs/one-append?drop_data=true").is(204);
    assert_eq!(run(&server, "three-append", "run", json!({}))["rows"], 0);
    site.check_ids("append", 1..=4);
}
