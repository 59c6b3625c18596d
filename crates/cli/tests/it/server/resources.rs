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
