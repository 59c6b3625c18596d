//! What all resources share, and access to them.

use serde_json::json;

use crate::support::{Serve, Site};

#[test]
fn tokens_have_scopes_and_outlive_a_crash() {
    let site = Site::new();
    let server = Serve::start(&site);
    let nobody = server.with_token("");
    for path in ["/healthz", "/readyz", "/openapi.json"] {
        nobody.get(path).is(200);
    }
    let created = server.create("tokens", json!({"name": "board", "scope": "query"}));
    let token = created["token"].as_str().unwrap();
    assert_eq!(server.get("tokens").is(200), json!([{"name": "board", "scope": "query"}]));
    server.post("tokens", json!({"name": "board", "scope": "query"})).is(409);
    server.post("tokens", json!({"name": "other", "scope": "root"})).refuses("scope");
    server.post("tokens", json!({"name": "other"})).refuses("scope");
    server.kill().never_says(token);

    let server = Serve::start(&site);
    let board = server.with_token(token);
    board.get("/metrics").is(200);
    for path in ["destinations", "tokens/board", "unknown"] {
        board.get(path).is(403);
        server.with_token("").get(path).is(401);
        server.with_token("wrong").get(path).is(401);
    }
    server.with_token("").get("/metrics").is(401);
    server.delete("tokens/board").is(204);
    board.get("/metrics").is(401);
    assert_eq!(server.send("PUT", "tokens", &[], "").is(405)["status"], 405);
    server.stop();
}

#[test]
fn a_refusal_names_its_field() {
    let site = Site::new();
    let server = Serve::start(&site);
    server.create("sources", json!({"name": "file", "url": "a.csv"}));
    for (field, value) in [
        ("name", json!("a/b")),
        ("source", json!("unknown")),
        ("destination", json!("unknown")),
        ("schedule", json!("now and then")),
        ("schedule", json!("0 0 31 2 *")),
        ("paused", json!("yes")),
        ("notify_url", json!("file:///hook")),
        ("mode", json!("merge")),
        ("streams", json!([1])),
        ("stream", json!(["a"])),
        ("parallel", json!(0)),
        ("flush_every", json!("soon")),
        ("delimiter", json!("two")),
        ("publication", json!("for_postgres")),
        ("on_config_change", json!("true")),
        ("into", json!("db.")),
    ] {
        let mut sync = json!({"name": "sync", "source": "file"});
        sync[field] = value;
        server.post("syncs", sync).refuses(field);
    }
    for (kind, body, field) in [
        ("sources", json!({"name": "a", "url": "-"}), "url"),
        ("sources", json!({"name": "a", "url": "ftp://host"}), "url"),
        ("sources", json!({"name": "a", "url": "a.csv", "config": {"a": 1}}), "config"),
        ("destinations", json!({"name": "a", "host": "db:8123"}), "host"),
        ("destinations", json!({"name": "a", "host": "db", "port": 70000}), "port"),
        ("destinations", json!({"name": "a", "host": "db", "colour": "red"}), "colour"),
        ("check", json!({"destination": {"host": ""}}), "destination.host"),
    ] {
        server.post(kind, body).refuses(field);
    }
    server.patch("sources/file", json!({"name": "other"})).refuses("name");
    server.patch("destinations/default", json!({"host": "db"})).is(409);
    server.delete("destinations/default").is(409);
    assert_eq!(server.get("syncs").is(200), json!([]));

    let port = |reply: serde_json::Value| reply["port"].clone();
    assert_eq!(port(server.create("destinations", json!({"name": "far", "host": "db.example"}))), 8123);
    assert_eq!(port(server.patch("destinations/far", json!({"secure": true, "protocol": "native"})).is(200)), 9440);
    server.patch("destinations/far", json!({"port": 7})).is(200);
    assert_eq!(port(server.patch("destinations/far", json!({"secure": null})).is(200)), 7);
}
