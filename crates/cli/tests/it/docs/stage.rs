//! What a page takes for granted: its example hosts, files and programs, as real ones.

use std::any::Any;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use chferry_services::mongodb::bson::{DateTime, doc};
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{ROOT, blocks, commands};
use crate::databases::Source;
use crate::support::{Call, Connector, Running, Serve, Server, Site, StreamSpec, wait_until};
use crate::transports::{Over, feed_with_certificates, front};
use crate::{elasticsearch, mongodb, mysql, postgres};

/// Those that the pages name. No other test has one of them.
const DATABASES: [&str; 6] = ["archive", "copy", "db", "raw", "search", "shop"];
const LISTEN: &str = "127.0.0.1:8642";
const TABLE: &str = "CREATE TABLE events (id int PRIMARY KEY, at timestamp NOT NULL); INSERT INTO events VALUES (1, '2025-03-01 10:00:00')";
const CHANGE: &str = r#"{"op":"c","before":null,"after":{"id":1,"note":"new"},"source":{"table":"orders","ts_ms":1}}"#;

pub struct Stage {
    server: Option<Running>,
    props: Vec<Box<dyn Any>>,
    site: Site,
    /// What the page says, and what stands in for it, in the order in which they are replaced.
    stand_ins: Vec<(&'static str, String)>,
    /// The variables and functions of the shell so far.
    profile: String,
}

impl Stage {
    pub fn set_for(pages: &[(String, String)]) -> Self {
        let script = String::from_iter(pages.iter().flat_map(|(_, page)| commands(page)).map(|(command, _)| command));
        let site = if script.contains("--cluster") { Site::on(Server::cluster(2)) } else { Site::new() };
        let (user, password) = site.server.credentials();
        site.write("password", password);
        let clickhouse = format!("http://{user}@127.0.0.1:{}", site.server.port());
        let stand_ins = vec![
            ("https://loader@clickhouse.example", clickhouse.clone()),
            ("http://loader@node1.example", clickhouse),
            ("--cluster main", "--cluster shards".into()),
            ("default.", format!("{}.", site.database)),
            ("/run/secrets/clickhouse", "password".into()),
            ("/run/secrets/search", "password".into()),
            ("https://api.example/events", format!("file://{}", site.path("events.jsonl").display())),
            ("~/.local/share/chferry", "data".into()),
            ("/opt/chferry/bin/", String::new()),
            ("/opt/chferry/", String::new()),
            ("*/10 * * * *", String::new()),
        ];
        let profile = format!(
            "export CHFERRY_TO='{}' CHFERRY_PASSWORD_FILE=password CHFERRY_LISTEN=127.0.0.1:0
             export CLICKHOUSE_PASSWORD=secret STRIPE_KEY=secret
             curl() {{ command curl --fail-with-body --noproxy '*' \"$@\"; }}
             kcat() {{ printf '{{\"id\":1}}\\t'; cat changes.jsonl; }}
             source-faker() {{ ./connector.sh \"$@\"; }}\n",
            site.url_as(&site.server.login())
        );
        let mut stage = Self { server: None, props: Vec::new(), site, stand_ins, profile };
        stage.write_files(pages);
        stage.add_connector();
        stage.add_hosts(&script);
        stage
    }

    /// Checks that the command succeeds, and gives its output. One without an end is stopped once it has caught up.
    pub fn run(&mut self, command: &str) -> String {
        let command = self.with_stand_ins(command);
        assert!(
            !command.contains(".example") && !command.contains(LISTEN),
            "nothing stands in for a host of {command}"
        );
        let call = |command: &str| Call::shell(&self.site.path(""), &format!("{}{command}", self.profile));
        if command.starts_with("export ") || command.contains("() {") {
            self.profile += &format!("{command}\n");
        } else if command.starts_with("chferry serve") {
            let mut server = call(&format!("exec {}", command.trim_end_matches('&'))).start();
            let address = format!("127.0.0.1:{}", Serve::port_of(&mut server));
            self.profile += &format!("export CHFERRY_URL=http://{address}\n");
            self.stand_ins.push((LISTEN, address));
            self.server = Some(server);
        } else if command.starts_with("chferry ") && command.contains("--follow") {
            let (since, databases) =
                (self.site.sql("SELECT toUnixTimestamp64Milli(now64())").concat(), DATABASES.join("|"));
            let states = format!("merge(REGEXP('^({databases}|{})$'), '^_chferry_state$')", self.site.database);
            let successes =
                format!("SELECT 1 FROM {states} WHERE kind = 'success' AND toUnixTimestamp64Milli(at) > {since}");
            let mut follower = call(&format!("exec {command}")).start();
            wait_until("the sync has caught up", || {
                assert!(!follower.has_ended(), "it should go on: {command}");
                self.site.try_rows(&successes).is_ok_and(|rows| !rows.is_empty())
            });
            follower.end_with(libc::SIGTERM).exited(0);
        } else {
            let ended = call(&command).exits(0);
            let reply: Value = serde_json::from_str(&ended.stdout).unwrap_or_default();
            self.profile.extend(reply["webhook_url"].as_str().map(|url| format!("WEBHOOK_URL={url}\n")));
            return ended.stdout;
        }
        String::new()
    }

    fn with_stand_ins(&self, text: &str) -> String {
        self.stand_ins.iter().fold(text.into(), |text, (example, real)| text.replace(example, real))
    }

    fn write_files(&self, pages: &[(String, String)]) {
        let (site, records, table) = (&self.site, "{\"id\":1}\n", "id,name\n1,Ada\n");
        for example in ["examples/orders.jsonl", "examples/chferry.toml"] {
            site.write(example, self.with_stand_ins(&std::fs::read_to_string(format!("{ROOT}/{example}")).unwrap()));
        }
        for (_, file) in pages.iter().flat_map(|(_, page)| blocks(page)).filter(|(language, _)| *language == "toml") {
            site.write("chferry.toml", file.replace("clickhouse.example", "127.0.0.1"));
        }
        let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(table.as_bytes()).unwrap();
        site.write("logs/1.csv.gz", packed.finish().unwrap());
        ["events.jsonl", "exports/1.jsonl", "logs/1.jsonl", "app.log"]
            .iter()
            .for_each(|name| site.write(name, records));
        ["users.csv", "orders.csv"].iter().for_each(|name| site.write(name, table));
        ["changes.jsonl", "changes/1.jsonl"].iter().for_each(|name| site.write(name, format!("{CHANGE}\n")));
    }

    /// The scripted one stands in for them all, since most need an account. `connectors` runs the real faker.
    fn add_connector(&mut self) {
        let (site, id) = (&self.site, json!({"type": "integer"}));
        let mut connector =
            Connector::new(site, [StreamSpec::new("customers").field("id", id.clone()).key("id").cursor("id")]);
        connector.append(site, "customers", &[r#"{"id":1}"#]);
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/support/connector.sh");
        site.write(
            "connector.sh",
            format!("#!/bin/sh\nexec '{script}' \"$@\" --config '{}'\n", site.path("config.json").display()),
        );
        std::fs::set_permissions(site.path("connector.sh"), PermissionsExt::from_mode(0o700)).unwrap();
        ["faker.json", "stripe.json", "qb.json"].iter().for_each(|name| site.write(name, "{}"));
        let names = ["airbyte:source-faker", "airbyte:source-stripe", "airbyte:source-quickbooks"];
        self.stand_ins.extend(names.map(|name| (name, "airbyte+exec:./connector.sh".into())));

        let (username, password) = site.server.credentials();
        let config = json!({
            "host": "127.0.0.1", "port": site.server.port(), "protocol": "http", "database": site.database,
            "username": username, "password": password,
        });
        let stream = json!({"name": "customers", "json_schema": {"properties": {"id": id}}});
        site.write("clickhouse.json", config.to_string());
        site.write(
            "catalog.json",
            json!({"streams": [{"stream": stream, "destination_sync_mode": "append"}]}).to_string(),
        );
    }

    fn add_hosts(&mut self, script: &str) {
        if script.contains("postgres://") {
            let database = postgres::Database::new(&self.site);
            database.sql(TABLE);
            self.stand_ins.push(("postgres://app@db.example/shop", database.url()));
            self.add("postgres://me@db.example/shop", database.url(), database);
        }
        if script.contains("mysql://") {
            let database = mysql::Database::new(&self.site);
            database.sql(TABLE);
            self.add("mysql://me@db.example/shop", database.url(), database);
        }
        if script.contains("mongodb://") {
            let database = mongodb::Database::new(&self.site);
            database.insert("events", [doc! {"_id": 1, "at": DateTime::from_millis(0)}]);
            self.add("mongodb://me@db.example/shop", database.url(), database);
        }
        if script.contains("elasticsearch+") {
            let cluster = elasticsearch::Cluster::borrow();
            for index in ["products", "orders", "logs-1", "audit"] {
                cluster.create(index, 1, json!({"level": "keyword"}));
                cluster.put(index, [(1, json!({"level": "error"}))]);
            }
            let url = cluster.url().replace("://", "://reader@");
            self.profile += "export CHFERRY_ELASTICSEARCH_PASSWORD_FILE=password\n";
            self.add("elasticsearch+https://reader@search.example:9200", url, cluster);
        }
        if script.contains("clickhouses://") {
            let signer = feed_with_certificates(Site::on(Arc::clone(&self.site.server)));
            for (made, named) in [("ca.pem", "ca.pem"), ("client.pem", "loader.pem"), ("client.key", "loader.key")] {
                self.site.write(named, std::fs::read(signer.path(made)).unwrap());
            }
            let relay = front(&signer, Over::Native, true);
            let url = format!("clickhouses://{}@127.0.0.1:{}", self.site.server.credentials().0, relay.port);
            self.add("clickhouses://loader@clickhouse.example", url, relay);
        }
    }

    fn add(&mut self, example: &'static str, real: String, prop: impl Any) {
        self.stand_ins.push((example, real));
        self.props.push(Box::new(prop));
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.server.take();
        for (node, database) in self.site.server.nodes().into_iter().flat_map(|node| DATABASES.map(|it| (node, it))) {
            let _ = node.query("default", &format!("DROP DATABASE IF EXISTS {database}"));
        }
    }
}
