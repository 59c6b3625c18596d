//! The query routes.

mod current_rows;
mod guard;
mod results;

use serde_json::{Value, json};

use crate::support::{Api, Serve, Site};

/// A server, and a dashboard's token for it.
struct Dashboard {
    api: Api,
    serve: Serve,
    site: Site,
}

impl Dashboard {
    fn open(site: Site, flags: &str) -> Self {
        let serve = Serve::run(site.call(&format!("serve --listen 127.0.0.1:0 {flags}")));
        let token = serve.create("tokens", json!({"name": "dashboard", "scope": "query"}));
        let (user, password) = site.server.credentials();
        let (port, database) = (site.server.native_port(), &site.database);
        serve.create(
            "destinations",
            json!({"name": "native", "host": "127.0.0.1", "port": port, "protocol": "native", "username": user,
                   "password": password, "database": database}),
        );
        Self { api: serve.with_token(token["token"].as_str().unwrap()), serve, site }
    }

    /// Asks about one of the site's tables.
    #[track_caller]
    fn ask(&self, kind: &str, table: &str, mut body: Value) -> Value {
        body["table"] = format!("{}.{table}", self.site.database).into();
        self.api.post(&format!("query/{kind}"), body).is(200)
    }

    /// The rows, which must be the same over both protocols.
    #[track_caller]
    fn sql(&self, query: &str, params: Value) -> Value {
        let [http, native] = ["default", "native"].map(|destination| {
            self.api.post("sql", json!({"destination": destination, "query": query, "params": params})).is(200)
        });
        assert_eq!((&http["rows"], &http["columns"]), (&native["rows"], &native["columns"]), "{query}");
        http["rows"].clone()
    }
}
