//! Secrets reach where they are meant to, and nowhere else.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::syncs::run;
use crate::support::http::Listener;
use crate::support::{ADMIN_TOKEN, Api, Serve, Site};

/// It notes the config of each read, complains with it, and rotates its token.
const CONNECTOR: &str = r#"#!/bin/sh
case $1 in
spec) echo '{"type":"SPEC","spec":{"connectionSpecification":{"properties":{"token":{"airbyte_secret":true}}}}}' ;;
discover) echo '{"type":"CATALOG","catalog":{"streams":[{"name":"s","json_schema":{},"supported_sync_modes":["full_refresh"]}]}}' ;;
read)
    { cat "$3"; echo; } >>"${0%/*}/seen"
    cat "$3" >&2
    echo '{"type":"CONTROL","control":{"type":"CONNECTOR_CONFIG","connectorConfig":{"config":{"token":"hush-rotated"}}}}'
    exit 1 ;;
esac
"#;

#[test]
fn no_secret_is_in_a_reply_a_log_a_metric_or_a_file() {
    let site = Site::new();
    site.write("connector", CONNECTOR);
    std::fs::set_permissions(site.path("connector"), PermissionsExt::from_mode(0o755)).unwrap();
    let logins = Arc::new(Mutex::new(Vec::new()));
    let heard = logins.clone();
    let clickhouse = Listener::start(move |request| {
        heard.lock().unwrap().push(format!("{:?}", request.headers));
        Some(crate::support::http::Reply { status: 403, headers: Vec::new(), body: "no".into() })
    });
    let server = Serve::run(site.call("serve --listen 127.0.0.1:0 --verbose"));
    let mut shown = Vec::new();

    // The last login that a check of the destination sent.
    let login = || {
        assert_eq!(server.post("destinations/far/check", json!({})).is(200)["ok"], false);
        logins.lock().unwrap().pop().unwrap()
    };
    let far = json!({"name": "far", "host": "127.0.0.1", "port": clickhouse.port});
    server.create("destinations", far);
    let without_password = login();
    server.patch("destinations/far", json!({"password": "hush-clickhouse"})).is(200);
    let with_password = login();
    assert_ne!(with_password, without_password);
    for edit in [json!({"password": ""}), json!({"cluster": ""}), json!({"password": null})] {
        server.patch("destinations/far", edit).is(200);
        assert_eq!(login(), with_password);
    }
    shown.push(server.patch("destinations/far", json!({"password": ["hush-mistyped"]})).refuses("password"));
    shown.push(server.patch("destinations/far", json!({"port": "hush-misplaced"})).refuses("port"));
    assert_eq!(server.patch("destinations/far", json!({"host": "localhost"})).is(200)["has_password"], false);

    let url = |login: &str, host: &str| format!("postgres://{login}@{host}:{}/shop", clickhouse.port);
    let created = server.create("sources", json!({"name": "db", "url": url("me:hush-postgres", "127.0.0.1")}));
    assert_eq!(created["url"], url("me", "127.0.0.1"));
    assert_eq!(server.patch("sources/db", created).is(200)["has_password"], true);
    assert_eq!(server.patch("sources/db", json!({"url": url("me", "localhost")})).is(200)["has_password"], false);
    shown.push(server.patch("sources/db", json!({"url": url("me:hush/slash", "localhost")})).refuses("url"));

    let config = json!({"token": "hush-given", "since": "${HOME}"});
    let api = json!({"name": "api", "url": "airbyte+exec:./connector", "config": config});
    server.create("sources", api.clone());
    server.create("syncs", json!({"name": "api", "source": "api"}));
    let specification = server.post("connector-spec", json!({"url": api["url"]})).is(200);
    assert_eq!(specification["specification"]["properties"]["token"]["airbyte_secret"], true);
    let mut read_with = || {
        shown.push(run(&server, "api", "run", json!({})));
        let seen = std::fs::read_to_string(site.path("seen")).unwrap();
        serde_json::from_str::<serde_json::Value>(seen.trim_end().lines().last().unwrap()).unwrap()
    };
    assert_eq!(read_with(), config);
    server.send("PUT", "sources/api", &[], api.to_string()).is(200);
    server.patch("sources/api", json!({"config": {"token": "", "since": 2}})).is(200);
    assert_eq!(read_with(), json!({"token": "hush-rotated", "since": 2}));
    server.patch("sources/api", json!({"config": {"token": "hush-new"}})).is(200);
    assert_eq!(read_with()["token"], "hush-new");

    let mut texts = Vec::from_iter(shown.iter().map(ToString::to_string));
    texts.extend(["destinations", "sources", "syncs", "syncs/api/runs", "/metrics"].map(|path| server.get(path).text));
    let ended = server.stop();
    texts.extend([ended.stdout, ended.stderr]);
    let files = std::fs::read_dir(site.path("data/server")).unwrap().flatten();
    let contents = files.filter_map(|file| std::fs::read(file.path()).ok());
    texts.extend(contents.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    let password = site.server.credentials().1;
    for secret in ["hush", ADMIN_TOKEN].into_iter().chain((password.len() > 8).then_some(password)) {
        let leak = texts.iter().find_map(|text| Some(&text[text.find(secret)?..]));
        assert!(leak.is_none(), "{:.200}", leak.unwrap());
    }
    site.call("serve --listen 127.0.0.1:0")
        .env("CHFERRY_SECRET_KEY", "another")
        .exits(2)
        .says("not the one that encrypted");
}

#[test]
fn the_first_token_is_generated_shown_once_and_kept_private() {
    let site = Site::new();
    let serve = || {
        let mut process = site.call("serve --listen 127.0.0.1:0").start();
        let token = String::new();
        (Api { port: Serve::port_of(&mut process), token }, process)
    };
    let (api, process) = serve();
    let path = site.path("data/server/admin-token");
    let token = std::fs::read_to_string(&path).unwrap().trim().to_owned();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    api.with_token(&token).get("tokens").is(200);
    site.run("serve --listen 127.0.0.1:0", 1).says("another server uses");
    site.run(&format!("serve --listen 127.0.0.1:{}", api.port), 1).says("cannot listen");
    let ended = process.end_with(libc::SIGTERM).exited(0).says(&format!("{}/#token={token}", api.url()));
    assert!(!ended.stderr.contains(&token));

    let (api, process) = serve();
    api.with_token(&token).get("tokens").is(200);
    process.end_with(libc::SIGTERM).never_says(&token);
}
