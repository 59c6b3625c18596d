//! From nothing to a dashboard's numbers, through the API alone.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::hook::{Hook, wait_for_job, wait_until_live};
use crate::support::{Serve, Site, seeded};

const HOUR: i64 = 3_600_000;
/// Midnight in Berlin on 29 March 2025, and on the four days after it. The clocks went forward on the 30th.
const MIDNIGHTS: [i64; 5] = {
    let first = 1_743_202_800_000;
    [first, first + 24 * HOUR, first + 47 * HOUR, first + 71 * HOUR, first + 95 * HOUR]
};
const CUSTOMERS: [(&str, &str); 4] = [("ada", "FR"), ("bo", "FR"), ("cy", "JP"), ("o'dd", "DE")];

#[derive(Clone, Copy)]
struct Order {
    id: i64,
    at: i64,
    customer: usize,
    cents: i64,
}

impl Order {
    fn event(&self) -> Value {
        json!({"id": self.id, "at": self.at, "buyer": {"name": CUSTOMERS[self.customer].0}, "cents": self.cents})
    }
}

#[test]
fn a_source_a_pool_a_view_and_a_job_give_the_right_numbers() {
    let (site, mut random) = (Site::new(), seeded("dashboard"));
    let server = Serve::start(&site);
    let table = |name: &str| format!("{}.{name}", site.database);

    site.write(
        "customers.csv",
        CUSTOMERS.iter().fold("name,country\n".to_owned(), |csv, (name, country)| csv + &format!("{name},{country}\n")),
    );
    server.create("sources", json!({"name": "crm", "url": "customers.csv"}));
    server.create(
        "syncs",
        json!({"name": "customers", "source": "crm", "schedule": "1h", "mode": "dedup", "key": "name"}),
    );
    server.wait_for("syncs/customers/runs", |runs| runs[0]["status"] == "succeeded");

    let columns = ["id INT64!", "at TIMESTAMP!", "customer STRING! buyer.name", "cents INT64!"];
    let hook = Hook::create(&server, "orders", &columns, json!({"timestamp": "at", "unique_id": "id"}));
    // On every hour, so some fall on midnight; and none on the third day.
    let hours =
        (MIDNIGHTS[0]..MIDNIGHTS[4]).step_by(HOUR as usize).filter(|at| !(MIDNIGHTS[2]..MIDNIGHTS[3]).contains(at));
    let order = |(id, at)| Order { id, at, customer: random.usize(..CUSTOMERS.len()), cents: random.i64(1..100_000) };
    let mut orders = Vec::from_iter((0..).zip(hours).map(order));
    hook.post(Value::from_iter(orders[..30].iter().map(Order::event)));
    let sql = "SELECT o.id AS id, o.at AS at, assumeNotNull(c.country) AS country, o.cents AS cents \
               FROM orders AS o JOIN customers__current AS c ON o.customer = c.name";
    server.create("views", json!({"name": "sales", "into": table("sales"), "sql": sql, "timestamp": "at"}));
    hook.post(Value::from_iter(orders[30..].iter().map(Order::event)));
    wait_until_live(&server, "sales");

    // The view keeps the sales as they were made. The pool gets a correction, a cancellation, and loses a customer.
    let sales = orders.clone();
    hook.wait_until_delivered(&server);
    let erase = json!({"column": "customer", "operator": "EQUALS", "value": "o'dd"});
    let job = server.create("jobs", json!({"kind": "delete", "table": table("orders"), "filters": [erase]}));
    orders.retain(|order| order.customer != 3);
    assert_eq!(wait_for_job(&server, &job)["rows"], sales.len() - orders.len());
    server.delete("views/sales").is(204);
    orders[0].cents += 1;
    hook.post(orders[0].event());
    let cancelled = orders.remove(1);
    hook.send("DELETE", &[], json!({"id": cancelled.id, "at": cancelled.at}).to_string()).is(200);
    hook.wait_until_delivered(&server);

    let token = server.create("tokens", json!({"name": "dashboard", "scope": "query"}));
    let dashboard = server.with_token(token["token"].as_str().unwrap());
    let ask = |kind: &str, name: &str, mut question: Value| {
        question["table"] = table(name).into();
        dashboard.post(&format!("query/{kind}"), question).is(200)
    };
    let revenue = json!({"type": "sum", "column": "cents"});
    let sum = |of: &[Order], picks: &dyn Fn(&Order) -> bool| {
        of.iter().filter(|order| picks(order)).map(|order| order.cents).sum::<i64>().to_string()
    };

    assert_eq!(ask("counter", "orders", json!({"metric": revenue}))["value"], sum(&orders, &|_| true));
    for (name, rows) in [("orders", &orders), ("sales", &sales)] {
        let series =
            ask("time-series", name, json!({"metric": revenue, "granularity": "DAY", "time_zone": "Europe/Berlin"}));
        let days = MIDNIGHTS.windows(2).map(|day| sum(rows, &|order| (day[0]..day[1]).contains(&order.at)));
        assert_eq!(series["values"], Value::from_iter(days));
        assert_eq!(
            [&series["labels"][1], &series["labels"][2]],
            ["2025-03-29T23:00:00.000Z", "2025-03-30T22:00:00.000Z"]
        );
    }

    let mut countries = BTreeMap::<_, (i64, usize)>::new();
    for sale in &sales {
        let (cents, count) = countries.entry(CUSTOMERS[sale.customer].1).or_default();
        (*cents, *count) = (*cents + sale.cents, *count + 1);
    }
    let mut countries = Vec::from_iter(countries);
    countries.sort_by_key(|(_, (cents, _))| -cents);
    let by_country = json!([{"column_name": "country"}]);
    let board = ask("leaderboard", "sales", json!({"metric": revenue, "dimensions": by_country, "row_limit": 2}));
    assert_eq!(
        board["rows"],
        Value::from_iter(countries[..2].iter().map(|(name, (cents, _))| json!([name, cents.to_string()])))
    );
    let metrics = json!([{"metric": revenue}, {"metric": {"type": "count"}}]);
    let report = ask("metric-report", "sales", json!({"dimensions": by_country, "metrics": metrics}));
    let lines = countries.iter().map(|(name, (cents, count))| json!([name, cents.to_string(), count.to_string()]));
    assert_eq!(report["rows"], Value::from_iter(lines));
    let top = ask("top-values", "sales", json!({"column_name": "country", "max_values": 1}));
    let count_of = |name: &Value| countries.iter().find(|(other, _)| name == other).map(|(_, (_, count))| *count);
    assert_eq!(count_of(&top["values"][0]), countries.iter().map(|(_, (_, count))| *count).max());

    let row = |order: &Order| json!([order.id.to_string(), order.cents.to_string()]);
    let grid = ask("data-grid", "orders", json!({"columns": ["id", "cents"], "first": 3}));
    assert_eq!(grid["rows"], Value::from_iter(orders.iter().rev().take(3).map(row)));
    let ids = [orders[0].id, cancelled.id].map(|id| id.to_string());
    assert_eq!(
        ask("records", "orders", json!({"columns": ["id", "cents"], "unique_ids": ids}))["values"],
        json!([row(&orders[0])])
    );
    let query =
        json!({"query": "SELECT sum(cents) FROM orders WHERE customer = {who:String}", "params": {"who": "ada"}});
    assert_eq!(dashboard.post("sql", query).is(200)["rows"], json!([[sum(&orders, &|order| order.customer == 0)]]));
}
