//! What a `query` token cannot do, although the stored user may do anything. The file, the listener and the tables that
//! it tries for are the test's own.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::Dashboard;
use crate::support::Site;

const SECRET: &str = "what-only-the-owner-may-see";

#[test]
fn a_query_token_reads_data_and_nothing_else() {
    let (site, listener) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    let (host, db) = (listener.local_addr().unwrap(), site.database.clone());
    // In the engine's own folder, where nothing but the guard is in the way.
    let file = format!("{db}-note.txt");
    site.sql(&format!("INSERT INTO FUNCTION file('{file}', RawBLOB) SELECT '{SECRET}'"));
    site.check(&format!("SELECT file('{file}')"), &[SECRET]);
    for definition in [
        "TABLE t (n Int64, file String, `system.one` Int8) ENGINE = MergeTree ORDER BY n".to_owned(),
        format!("TABLE _chferry_state ENGINE = MergeTree ORDER BY () AS SELECT '{SECRET}' AS s"),
        format!("TABLE far (s String) ENGINE = URL('http://{host}/', LineAsString)"),
        format!("TABLE joined ENGINE = Join(ANY, LEFT, k) AS SELECT 1 AS k, '{SECRET}' AS s"),
        "TABLE merged (s String) ENGINE = Merge(currentDatabase(), 'state$')".into(),
        "VIEW on_state AS SELECT * FROM _chferry_state".into(),
        "VIEW on_view AS SELECT * FROM on_state".into(),
        format!("VIEW on_file AS SELECT * FROM file('{file}', LineAsString, 's String')"),
        "MATERIALIZED VIEW into_state TO _chferry_state AS SELECT file AS s FROM t WHERE 0".into(),
        "MATERIALIZED VIEW doubled ENGINE = Log AS SELECT n * 2 AS n FROM t".into(),
        "VIEW on_data AS SELECT n FROM t".into(),
    ] {
        site.sql(&format!("CREATE {definition}"));
    }
    site.sql("INSERT INTO t VALUES (1, 'a', 0)");
    let dashboard = Dashboard::open(site, "--query-seconds 3 --query-memory 64MB");
    let refused = |route: &str, body: Value| {
        let answer = dashboard.api.post(route, body.clone());
        assert!(answer.status == 403 && !answer.text.contains(SECRET), "{body}\n{answer}");
    };

    let expressions = [
        format!("file('{file}')"),
        format!("`fil\\x65` /* */ ('{file}')"),
        format!("arrayMap(file, ['{file}'])[1]"),
        format!("max(1) OVER (ORDER BY file('{file}'))"),
        format!("(SELECT * APPLY file FROM (SELECT '{file}'))"),
        format!("(SELECT count() FROM url('http://{host}/', LineAsString))"),
        format!("'a' IN url('http://{host}/', LineAsString)"),
        format!("(SELECT count() FROM remote('{host}', system.one))"),
        format!("hasColumnInTable('{host}', 'a', 'b', 'c')"),
        format!("joinGet('{db}.joined', 's', 1)"),
        format!("(SELECT count() FROM merge('{db}', 'state'))"),
        format!("(SELECT count() FROM _local.`{file}`)"),
        format!("(SELECT 1 AS `a\n     Literal 1`, file('{file}'))"),
        "(SELECT count() FROM view(SELECT * FROM _chferry_state))".into(),
        "(SELECT count() FROM (EXPLAIN SELECT * FROM on_state))".into(),
        "(SELECT max(query) FROM system.processes)".into(),
        "(SELECT count() FROM `system`.\"users\" AS u)".into(),
        "(SELECT count() FROM INFORMATION_SCHEMA.TABLES)".into(),
        "(SELECT 1 SETTINGS max_execution_time = 0)".into(),
        "getSetting('readonly')".into(),
        "'a' IN _chferry_state".into(),
        format!("'a' GLOBAL NOT IN ({db}.far)"),
        "(WITH far AS near SELECT 'a' IN near)".into(),
    ];
    let table = format!("{db}.t");
    for expression in &expressions {
        refused("sql", json!({"query": format!("SELECT {expression}")}));
        let custom = json!({"type": "custom", "expression": expression});
        refused("query/counter", json!({"table": table, "metric": custom, "destination": "native"}));
        refused("query/top-values", json!({"table": table, "column_name": "n", "filter_sql": expression}));
    }
    let metrics = json!([{"metric": {"type": "count"}, "filter_sql": expressions[0]}]);
    refused("query/metric-report", json!({"table": table, "dimensions": ["n"], "metrics": metrics}));

    for name in ["_chferry_state", "far", "merged", "on_state", "on_view", "on_file", "into_state"] {
        refused("sql", json!({"query": format!("SELECT * FROM {name}")}));
        refused("query/data-grid", json!({"table": format!("{db}.{name}"), "columns": ["s"]}));
        // The text has passed before, with another table.
        assert_eq!(dashboard.sql("SELECT count() FROM {name:Identifier}", json!({"name": "t"})), json!([["1"]]));
        refused("sql", json!({"query": "SELECT count() FROM {name:Identifier}", "params": {"name": name}}));
    }
    dashboard.site.sql(&format!("CREATE DATABASE {db}_late"));
    dashboard.site.sql(&format!("CREATE TABLE {db}_late.far AS far"));
    refused("sql", json!({"query": format!("SELECT 'a' IN {db}_late.far")}));
    dashboard.site.sql(&format!("DROP DATABASE {db}_late"));
    let uuid = dashboard
        .site
        .sql("SELECT uuid FROM system.tables WHERE database = currentDatabase() AND name = '_chferry_state'");
    let by_uuid = dashboard.api.post("sql", json!({"query": format!("SELECT * FROM t UUID '{}'", uuid[0])}));
    assert!(!by_uuid.text.contains(SECRET), "{by_uuid}");
    refused("query/counter", json!({"table": "system.settings", "metric": {"type": "count"}}));
    let as_table = json!({"table": format!("url('http://{host}/')"), "metric": {"type": "count"}});
    dashboard.api.post("query/counter", as_table).is(404);

    for statement in [
        "INSERT INTO t (n) VALUES (2)",
        "WITH 2 AS n INSERT INTO t (n) SELECT n",
        "DROP TABLE t",
        "SET readonly = 0",
        "SHOW CREATE TABLE far",
        "SELECT 1; DROP TABLE t",
        "SELECT 1 INTO OUTFILE 'out'",
        "SELECT 1 PARALLEL WITH DROP TABLE t",
        &format!("optimize = 1 SELECT * FROM url('http://{host}/')"),
        &format!("SELECT 1) FORMAT TSV FORMAT TSV PARALLEL WITH (SELECT * FROM url('http://{host}/')"),
    ] {
        for api in [&dashboard.api, &dashboard.serve.api] {
            let answer = api.post("sql", json!({"query": statement}));
            assert!(matches!(answer.status, 403 | 422), "{statement}\n{answer}");
        }
    }
    dashboard.api.post("sql", json!({"query": "SELECT 1", "params": {"a&readonly": 0}})).refuses("params");
    dashboard.site.check("SELECT n FROM t", &["1"]);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let harmless = "SELECT file, t.`system.one`, 'file(x) FROM system.users', (SELECT sum(n) FROM doubled), \
                    arrayMap(toString, [n]), n IN on_data FROM t, system.one AS one";
    assert_eq!(
        dashboard.sql(harmless, json!({})),
        json!([["a", "0", "file(x) FROM system.users", "2", "[\"1\"]", "1"]])
    );
    let listed = dashboard.api.get("query/tables").is(200);
    let names = listed["tables"].as_array().unwrap().iter().map(|table| table["table"].as_str().unwrap());
    let names = Vec::from_iter(names.filter_map(|name| name.strip_prefix(&format!("{db}."))));
    assert_eq!(names, ["doubled", "joined", "on_data", "t"]);
    let as_admin = dashboard
        .serve
        .post("sql", json!({"query": "SELECT s FROM on_state WHERE 1 IN (SELECT 1 FROM system.settings)"}));
    assert_eq!(as_admin.is(200)["rows"], json!([[SECRET]]));

    let login = json!({"name": "tenant", "host": "127.0.0.1", "port": dashboard.site.server.port(), "username": "tenant",
                       "password": "tenant-password"});
    dashboard.serve.create("destinations", login);
    let as_tenant = |query: &str| dashboard.api.post("sql", json!({"query": query, "destination": "tenant"}));
    assert_eq!(as_tenant("SELECT sum(number) FROM numbers(4)").is(200)["rows"], json!([["6"]]));
    as_tenant(&format!("SELECT * FROM {table}")).is(404);

    for (limit, destination, query) in [
        ("time limit", "default", "SELECT sum(sleep(1)) FROM system.numbers"),
        ("memory limit", "default", "SELECT length(groupArray(number)) FROM numbers(100000000)"),
        ("result rows", "default", "SELECT number FROM numbers(100001)"),
        ("result rows", "native", "SELECT number FROM numbers(100001)"),
    ] {
        let problem = dashboard.api.post("sql", json!({"query": query, "destination": destination})).is(422);
        assert!(problem["detail"].as_str().unwrap().contains(limit), "{problem}");
    }
}
