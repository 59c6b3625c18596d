//! The provider, under real OpenTofu.

use std::path::{Path, PathBuf};
use std::process::Command;

use chferry_api::catalog::Kind;
use chferry_services::answer_of;
use serde_json::{Value, json};

use crate::support::{ADMIN_TOKEN, Serve, Site};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const EXAMPLE: &str = include_str!("../../../../../examples/terraform/main.tf");
const RESOURCES: [&str; 7] = [
    "destination.warehouse",
    "source.orders",
    "source.faker",
    "sync.orders",
    "pool.clicks",
    "view.clicks_by_page",
    "token.dashboard",
];

struct Tofu<'a> {
    program: PathBuf,
    site: &'a Site,
    url: String,
}

impl<'a> Tofu<'a> {
    fn new(site: &'a Site, server: &Serve) -> Self {
        answer_of(Command::new(env!("CARGO")).args(["xtask", "provider", "--debug"]).current_dir(ROOT), "").unwrap();
        let built = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("debug");
        site.write(
            "tofurc",
            format!("provider_installation {{ \n dev_overrides {{ \"chferry/chferry\" = {built:?} }} \n }}"),
        );
        let (username, password) = site.server.credentials();
        let clickhouse =
            json!({"host": "127.0.0.1", "port": site.server.port(), "username": username, "database": site.database});
        let variables =
            json!({"clickhouse": clickhouse, "clickhouse_password": password, "webhook_password": "hush-hook"});
        site.write("terraform.tfvars.json", variables.to_string());
        site.write("main.tf", EXAMPLE);
        Self { program: chferry_services::install("opentofu=1.11").unwrap().join("bin/tofu"), site, url: server.url() }
    }

    fn command(&self, arguments: &str) -> Command {
        let mut tofu = Command::new(&self.program);
        tofu.args(arguments.split(' ')).arg("-no-color").current_dir(self.site.path(""));
        tofu.env("TF_CLI_CONFIG_FILE", self.site.path("tofurc")).env("CHECKPOINT_DISABLE", "1");
        tofu.env("CHFERRY_URL", &self.url).env("CHFERRY_TOKEN", ADMIN_TOKEN);
        tofu
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> String {
        answer_of(&mut self.command(arguments), "").unwrap()
    }

    #[track_caller]
    fn says(&self, arguments: &str, words: &str) {
        let said = self.run(arguments);
        assert!(said.contains(words) && !said.contains("hush"), "it should say {words:?}, and no secret:\n{said}");
    }
}

#[test]
fn opentofu_applies_the_example_sees_drift_imports_and_destroys() {
    let site = Site::new();
    site.write("examples/orders.jsonl", include_str!("../../../../../examples/orders.jsonl"));
    let server = Serve::start(&site);
    let tofu = Tofu::new(&site, &server);
    tofu.says("apply -auto-approve", "7 added, 0 changed, 0 destroyed");
    tofu.says("plan", "No changes");
    let outputs: Value = serde_json::from_str(&tofu.run("output -json")).unwrap();
    assert_eq!(outputs["webhook_url"]["value"], server.get("pools/clicks").is(200)["webhook_url"]);
    let dashboard = server.with_token(outputs["dashboard_token"]["value"].as_str().unwrap());
    dashboard.get("/metrics").is(200);
    site.wait_for("SELECT count() FROM orders__current", &["24"]);

    server.patch("syncs/orders", json!({"schedule": "1h", "rate": 5})).is(200);
    server.patch("pools/clicks", json!({"basic_auth": {"username": "site", "password": "other"}})).is(200);
    server.delete("sources/faker").is(204);
    tofu.says("apply -auto-approve", "1 added, 2 changed, 0 destroyed");
    let sync = server.get("syncs/orders").is(200);
    assert_eq!([&sync["schedule"], &sync["rate"]], [&json!("15m"), &Value::Null]);

    // The secrets cannot be read back, and still nothing changes but what the server does not keep: `drop_data`.
    std::fs::remove_file(site.path("terraform.tfstate")).unwrap();
    let import = |it: &str| format!("import {{\n to = chferry_{it}\n id = \"{}\"\n}}\n", it.split_once('.').unwrap().1);
    site.write("imports.tf", RESOURCES.map(import).concat());
    tofu.says("apply -auto-approve", "7 imported, 0 added, 1 changed, 0 destroyed");
    std::fs::remove_file(site.path("imports.tf")).unwrap();

    let edited = EXAMPLE.replace("name  = \"dashboard\"", "name = \"board\"");
    site.write("main.tf", edited.replace("{ count = 1000, seed = 1 }", "jsonencode({ count = 5, share = 0.5 })"));
    tofu.says("apply -auto-approve", "1 added, 1 changed, 1 destroyed");
    dashboard.get("/metrics").is(401);
    let faker = json!({"url": "airbyte:source-faker", "config": {"count": 5, "share": 0.5}});
    assert_eq!(server.send("PUT", "sources/faker?dry_run=true", &[], faker.to_string()).is(200)["changed"], json!([]));

    // The view's table must not go against the configuration's word.
    site.write("main.tf", edited.replace("drop_data      = true", "backfill = false"));
    let refused = tofu.command("plan").output().unwrap();
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("would drop tables"));

    // Columns that cannot be edited into these mean a replacement, and do not stand in the way of a destroy.
    site.write("main.tf", edited.replace("type = \"STRING\"", "type = \"JSON\""));
    tofu.says("plan", "the pool `clicks` is replaced, and its tables stay");
    tofu.says("destroy -auto-approve", "7 destroyed");
    assert_eq!(server.get("sources").is(200), json!([]));
    site.check("SELECT (SELECT count() FROM orders), (SELECT count() FROM clicks)", &["24|0"]);
    site.check("EXISTS clicks_by_page", &["0"]);
}

#[test]
fn the_provider_knows_every_field() {
    let site = Site::new();
    let kinds = Kind::all_in(&Serve::start(&site).get("/openapi.json").is(200));
    let (path, text) = (format!("{ROOT}/crates/provider/resources.json"), format!("{:#}\n", json!(kinds)));
    if std::env::var_os("CHFERRY_TEST_UPDATE").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    let cure = "CHFERRY_TEST_UPDATE=1 cargo test --test it the_provider_knows_every_field";
    assert!(std::fs::read_to_string(&path).unwrap() == text, "{path} is stale; run: {cure}");
}
