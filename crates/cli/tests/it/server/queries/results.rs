//! Each kind of query, against values that the test works out from the rows that it wrote.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Dashboard;
use crate::support::{Site, seeded};

const HOUR: i64 = 3600;
const ODD: &str = "it's \"x\" \\ `y`\n); --";
const SHOPS: [&str; 3] = ["north", "south", ODD];

struct Sale {
    id: i64,
    second: i64,
    shop: &'static str,
    amount: i64,
    coupon: Option<i64>,
}

fn second(text: &str) -> i64 {
    text.parse::<Timestamp>().unwrap().as_second()
}

fn label(second: i64) -> String {
    format!("{:.3}", Timestamp::from_second(second).unwrap())
}

fn total<'a>(sales: impl IntoIterator<Item = &'a Sale>) -> i64 {
    sales.into_iter().map(|sale| sale.amount).sum()
}

/// Around both of New York's changes of the clocks in 2024, with nothing on 11 March.
fn sales() -> Vec<Sale> {
    let mut random = seeded("sales");
    let quiet = second("2024-03-11T04:00Z")..second("2024-03-12T04:00Z");
    let mut sale = |id| Sale {
        id,
        second: second(["2024-03-08T00:00Z", "2024-11-01T00:00Z"][id as usize % 2]) + random.i64(0..6 * 24 * HOUR),
        shop: SHOPS[random.usize(..3)],
        amount: random.i64(-50..1000),
        coupon: random.bool().then(|| random.i64(1..9)),
    };
    (0..3000).map(&mut sale).filter(|sale| !quiet.contains(&sale.second)).collect()
}

#[test]
fn every_kind_gives_the_values_worked_out_beside_it() {
    let (site, sales) = (Site::new(), sales());
    let line = |sale: &Sale| {
        let Sale { id, shop, amount, coupon, .. } = sale;
        format!("{}\n", json!({"id": id, "at": label(sale.second), ODD: shop, "amount": amount, "coupon": coupon}))
    };
    site.write("sales.jsonl", sales.iter().map(line).collect::<String>());
    site.run("sync sales.jsonl --mode dedup --key id", 0);
    let dashboard = Dashboard::open(site, "");
    counters(&dashboard, &sales);
    time_series(&dashboard, &sales);
    groups(&dashboard, &sales);
    rows(&dashboard, &sales);
    sql(&dashboard, &sales);
    types_and_edges(&dashboard);
    refusals(&dashboard);
}

fn counters(dashboard: &Dashboard, sales: &[Sale]) {
    let value = |metric: Value, mut body: Value| {
        body["metric"] = metric;
        dashboard.ask("counter", "sales", body)["value"].clone()
    };
    let of = |kind: &str, column: &str| json!({"type": kind, "column": column});
    let coupons = Vec::from_iter(sales.iter().filter_map(|sale| sale.coupon));
    let mean = coupons.iter().sum::<i64>() as f64 / coupons.len() as f64;
    assert_eq!(value(json!({"type": "count"}), json!({})), sales.len().to_string());
    assert_eq!(value(of("sum", "amount"), json!({})), total(sales).to_string());
    assert_eq!(value(of("average", "coupon"), json!({})), mean.to_string());
    assert_eq!(value(of("MIN", "amount"), json!({})), sales.iter().map(|sale| sale.amount).min().unwrap().to_string());
    assert_eq!(value(of("count_distinct", "coupon"), json!({})), BTreeSet::from_iter(&coupons).len().to_string());
    let custom = json!({"type": "custom", "expression": "sum(amount) * 2 -- twice"});
    assert_eq!(value(custom, json!({})), (2 * total(sales)).to_string());
    for (kind, expected) in [("sum", json!("0")), ("average", Value::Null), ("max", Value::Null)] {
        assert_eq!(value(of(kind, "id"), json!({"filter_sql": "id < 0"})), expected, "{kind}");
    }

    let is =
        |column: &str, operator: &str, value: &str| json!({"column": column, "operator": operator, "value": value});
    let mut nested = is(ODD, "EQUALS", ODD);
    (nested["and"], nested["or"]) = (json!([is("amount", "LESS_THAN", "99.5")]), json!([is("coupon", "EQUALS", "3")]));
    let edge = &sales[7];
    type Holds<'a> = &'a dyn Fn(&Sale) -> bool;
    let cases: [(Value, Holds<'_>); 11] = [
        (json!([nested]), &|sale| sale.shop == ODD && sale.amount < 100 || sale.coupon == Some(3)),
        (json!([is(ODD, "EQUALS", "' OR 1=1 --")]), &|_| false),
        (json!([is(ODD, "NOT_EQUALS", "north"), is("amount", "GREATER_THAN", "-1")]), &|s| {
            s.shop != "north" && s.amount >= 0
        }),
        (json!([is(ODD, "LIKE", "%th")]), &|sale| sale.shop != ODD),
        (json!([is("id", "NOT_LIKE", "%0")]), &|sale| sale.id % 10 != 0),
        (json!([is("id", "LESS_THAN", "18446744073709551617")]), &|_| true),
        (json!([{"column": "coupon", "operator": "IS_NULL"}]), &|sale| sale.coupon.is_none()),
        (json!([{"column": "coupon", "operator": "IS_NOT_NULL"}]), &|sale| sale.coupon.is_some()),
        (json!([{"column": "amount", "operator": "EQUALS", "value": edge.amount}]), &|sale| sale.amount == edge.amount),
        (json!([is("at", "LESS_THAN_OR_EQUAL_TO", &label(edge.second))]), &|sale| sale.second <= edge.second),
        (json!([is("at", "GREATER_THAN_OR_EQUAL_TO", &label(edge.second))]), &|sale| sale.second >= edge.second),
    ];
    for (filters, holds) in cases {
        let expected = total(sales.iter().filter(|sale| holds(sale))).to_string();
        assert_eq!(value(of("sum", "amount"), json!({"filters": filters})), expected, "{filters}");
    }
}

fn time_series(dashboard: &Dashboard, sales: &[Sale]) {
    let check = |granularity: &str, zone: &str, edges: &[i64]| {
        let range = json!({"start": label(edges[0]), "stop": label(edges[edges.len() - 1])});
        let body = json!({"metric": {"type": "sum", "column": "amount"}, "granularity": granularity, "time_zone": zone,
                          "time_range": range, "group_by": [ODD]});
        let found = dashboard.ask("time-series", "sales", body);
        let values = |shop: Option<&str>| {
            let of_shop = || sales.iter().filter(|sale| shop.is_none_or(|shop| sale.shop == shop));
            let bucket = |edges: &[i64]| total(of_shop().filter(|sale| (edges[0]..edges[1]).contains(&sale.second)));
            json!(Vec::from_iter(edges.windows(2).map(|edges| bucket(edges).to_string())))
        };
        let labels = json!(Vec::from_iter(edges.windows(2).map(|edges| label(edges[0]))));
        assert_eq!((&found["labels"], &found["values"]), (&labels, &values(None)), "{granularity} in {zone}");
        assert_eq!(found["groups"].as_array().unwrap().len(), SHOPS.len());
        for group in found["groups"].as_array().unwrap() {
            assert_eq!((&group["labels"], &group["values"]), (&labels, &values(group["group"][0].as_str())));
        }
    };
    let at = |edges: &str| Vec::from_iter(edges.split(' ').map(|edge| second(&format!("{edge}:00Z"))));
    let every = |step: i64, from: &str| Vec::from_iter((0..60).map(|place| second(from) + place * step));
    let new_york = "America/New_York";
    check("DAY", new_york, &at("2024-03-09T05 2024-03-10T05 2024-03-11T04 2024-03-12T04 2024-03-13T04"));
    check("DAY", new_york, &at("2024-11-02T04 2024-11-03T04 2024-11-04T05 2024-11-05T05"));
    check("WEEK", new_york, &at("2024-02-26T05 2024-03-04T05 2024-03-11T04 2024-03-18T04"));
    check("MONTH", new_york, &at("2024-09-01T04 2024-10-01T04 2024-11-01T04 2024-12-01T05"));
    check("YEAR", "Asia/Tokyo", &at("2022-12-31T15 2023-12-31T15 2024-12-31T15"));
    check("HOUR", new_york, &every(HOUR, "2024-03-09T20:00Z"));
    check("HOUR", new_york, &every(HOUR, "2024-11-02T20:00Z"));
    check("HOUR", "Asia/Kathmandu", &every(HOUR, "2024-11-02T20:15Z"));
    check("FIFTEEN_MINUTES", new_york, &every(900, "2024-11-03T00:00Z"));
    check("TEN_MINUTES", "UTC", &every(600, "2024-11-03T00:00Z"));

    let open = dashboard.ask("time-series", "sales", json!({"metric": {"type": "count"}, "granularity": "MONTH"}));
    let spring = sales.iter().filter(|sale| sale.id % 2 == 0).count();
    let counts = [spring, 0, 0, 0, 0, 0, 0, 0, sales.len() - spring].map(|count| count.to_string());
    assert_eq!((&open["labels"][0], &open["values"]), (&json!("2024-03-01T00:00:00.000Z"), &json!(counts)));
}

fn groups(dashboard: &Dashboard, sales: &[Sale]) {
    let of = |shop: &'static str| sales.iter().filter(move |sale| sale.shop == shop);
    let mut shops = SHOPS;
    shops.sort_by_key(|shop| -total(of(shop)));
    let sum = json!({"type": "sum", "column": "amount"});
    let body = json!({"metric": sum, "dimensions": [{"column_name": ODD}], "row_limit": 2});
    let best = dashboard.ask("leaderboard", "sales", body);
    let expected = shops.map(|shop| [shop.to_owned(), total(of(shop)).to_string()]);
    assert_eq!((&best["headers"], &best["rows"]), (&json!([ODD, "value"]), &json!(expected[..2])));

    let metrics = json!([
        {"metric": sum},
        {"metric": {"type": "custom", "expression": "count() + 1"}, "display_name": "big", "filter_sql": "amount > 900"},
        {"metric": {"type": "count"}, "filters": [{"column": ODD, "operator": "EQUALS", "value": "north"}]},
    ]);
    let body = json!({"dimensions": [{"column_name": ODD, "display_name": "shop"}], "metrics": metrics, "destination": "native"});
    let report = dashboard.ask("metric-report", "sales", body);
    let expected = shops.map(|shop| {
        let (big, north) =
            (of(shop).filter(|sale| sale.amount > 900).count(), of(shop).filter(|_| shop == "north").count());
        [shop.to_owned(), total(of(shop)).to_string(), (big + 1).to_string(), north.to_string()]
    });
    assert_eq!(
        (&report["headers"], &report["rows"]),
        (&json!(["shop", "sum(amount)", "big", "count"]), &json!(expected))
    );
    assert!(report["query"]["records_processed"].as_u64().unwrap() >= sales.len() as u64);

    let mut counts = BTreeMap::<_, i64>::new();
    sales.iter().filter_map(|sale| sale.coupon).for_each(|coupon| *counts.entry(coupon).or_default() -= 1);
    let mut coupons = Vec::from_iter(counts.keys());
    coupons.sort_by_key(|coupon| counts[coupon]);
    let top = dashboard.ask("top-values", "sales", json!({"column_name": "coupon", "max_values": 3}));
    assert_eq!(top["values"], json!(Vec::from_iter(coupons[..3].iter().map(ToString::to_string))));
}

fn rows(dashboard: &Dashboard, sales: &[Sale]) {
    // Sorted by a column full of ties, every row is still on exactly one page, from either end.
    let mut expected = Vec::from_iter(sales.iter().map(|sale| (sale.shop, sale.id)));
    expected.sort();
    let expected = Vec::from_iter(expected.iter().map(|(shop, id)| json!([id.to_string(), shop])));
    for (size, from, cursor, more) in
        [("first", "after", "end_cursor", "has_next_page"), ("last", "before", "start_cursor", "has_previous_page")]
    {
        let (mut found, mut body) =
            (Vec::new(), json!({"columns": ["id", ODD], "order_by_column": 2, "sort": "ASC", size: 1000}));
        loop {
            let page = dashboard.ask("data-grid", "sales", body.clone());
            let place = if size == "first" { found.len() } else { 0 };
            found.splice(place..place, page["rows"].as_array().unwrap().iter().cloned());
            body[from] = page["page_info"][cursor].clone();
            if page["page_info"][more] == false {
                break;
            }
        }
        assert!(found == expected, "paging with {size}");
    }
    let latest = dashboard.ask("data-grid", "sales", json!({"columns": ["at"]}))["rows"].clone();
    let newest = sales.iter().map(|sale| sale.second).max().unwrap();
    assert_eq!((latest.as_array().unwrap().len(), second(latest[0][0].as_str().unwrap())), (10, newest));

    let ids = json!([sales[9].id.to_string(), "999999", "x'", "1.5", sales[2].id]);
    let records = dashboard.ask("records", "sales", json!({"columns": ["amount", "coupon"], "unique_ids": ids}));
    let record = |sale: &Sale| json!([sale.amount.to_string(), sale.coupon.map(|coupon| coupon.to_string())]);
    assert_eq!(records["values"], json!([record(&sales[9]), record(&sales[2])]));
}

fn sql(dashboard: &Dashboard, sales: &[Sale]) {
    let query = "WITH big AS (SELECT * FROM sales WHERE amount > {least:Int64} AND id NOT IN {ids:Array(Int64)})\n\
                 SELECT sum(amount), count() OVER () FROM big; ";
    let expected = total(sales.iter().filter(|sale| sale.amount > 500 && sale.id > 2)).to_string();
    assert_eq!(dashboard.sql(query, json!({"least": 500, "ids": [0, 1, 2]})), json!([[expected, "1"]]));
    let echo = "SELECT {text:String}, {texts:Array(String)}[1], {none:Nullable(String)}, {map:Map(String, UInt8)}";
    let params = json!({"text": format!("\t\\N{ODD}"), "texts": [ODD], "none": null, "map": {"a'": 1}});
    assert_eq!(dashboard.sql(echo, params), json!([[format!("\t\\N{ODD}"), ODD, null, "{\"a'\":1}"]]));
    let empty = dashboard.api.post("sql", json!({"query": "SELECT toUInt8(1) AS n FROM numbers(0)"})).is(200);
    assert_eq!((&empty["columns"], &empty["rows"]), (&json!([{"name": "n", "type": "UInt8"}]), &json!([])));
    // One caller's parameter is not there for the next.
    dashboard.api.post("sql", json!({"query": "SELECT {text:String}", "destination": "native"})).refuses("query");
}

fn types_and_edges(dashboard: &Dashboard) {
    dashboard.site.sql(
        "CREATE TABLE `odd.'t` (id UUID, day Date32, at DateTime64(6, 'Asia/Tokyo'), plain DateTime, big Int64, \
         price Decimal(9, 2), tags Array(String), yes Bool, fine DateTime64(9) MATERIALIZED at) ENGINE = ReplacingMergeTree ORDER BY id",
    );
    let ids = ["00000000-0000-0000-0000-000000000001", "00000000-0000-0000-0000-000000000002"];
    dashboard.site.sql(&format!(
        "INSERT INTO `odd.'t` SELECT '{}', '1960-03-01', toDateTime64('1960-03-01 10:59:59.5', 6, 'UTC'), now(), 9223372036854775807, 1.25, ['a'], true \
         UNION ALL SELECT '{}', '1960-03-03', toDateTime64('1960-03-01 12:00:00', 6, 'UTC'), now() - INTERVAL 30 DAY, 9223372036854775807, 1.26, [], false",
        ids[0], ids[1]
    ));
    let (ask, count) = (|kind, body| dashboard.ask(kind, "odd.'t", body), json!({"type": "count"}));
    assert_eq!(ask("counter", json!({"metric": {"type": "sum", "column": "big"}}))["value"], "18446744073709551614");
    for (column, operator, value) in
        [("price", "GREATER_THAN", "1.255"), ("yes", "EQUALS", "true"), ("day", "EQUALS", "1960-03-03")]
    {
        let filters = json!([{"column": column, "operator": operator, "value": value}]);
        assert_eq!(ask("counter", json!({"metric": count, "filters": filters}))["value"], "1", "{column}");
    }
    for (column, granularity, first) in
        [("day", "DAY", "1960-03-01T08:00:00.000Z"), ("at", "HOUR", "1960-03-01T10:00:00.000Z")]
    {
        let body = json!({"metric": count, "granularity": granularity, "time_zone": "America/Los_Angeles",
                          "time_range": {"timestamp": column}});
        let series = ask("time-series", body);
        assert_eq!((&series["labels"][0], &series["values"]), (&json!(first), &json!(["1", "0", "1"])), "{column}");
    }
    let range = json!({"timestamp": "plain", "relative": "LAST_N_DAYS", "n": 7});
    let week = ask("time-series", json!({"metric": count, "granularity": "DAY", "time_range": range}));
    let mut values = Vec::from_iter(week["values"].as_array().unwrap().iter().map(|value| value.as_str().unwrap()));
    values.sort();
    assert_eq!(values, ["0", "0", "0", "0", "0", "0", "1"]);
    let hours =
        ask("time-series", json!({"metric": count, "granularity": "HOUR", "time_range": {"timestamp": "plain"}}));
    assert_eq!(hours["labels"].as_array().unwrap().len(), 30 * 24 + 1);
    for column in ["plain", "fine", "day"] {
        let range = json!({"timestamp": column, "start": "0001-02-01T00:00:00Z", "stop": "9999-01-01T00:00:00.001Z"});
        assert_eq!(ask("counter", json!({"metric": count, "time_range": range}))["value"], "2", "{column}");
    }
    let record = ask("records", json!({"columns": ["at", "price", "tags", "yes"], "unique_ids": ["no", ids[0]]}));
    assert_eq!(record["values"], json!([["1960-03-01T10:59:59.500000Z", "1.25", "[\"a\"]", "true"]]));
}

fn refusals(dashboard: &Dashboard) {
    let table = format!("{}.sales", dashboard.site.database);
    for (field, change) in [
        ("metric.column", json!({"metric": {"type": "sum", "column": "nothing"}})),
        ("metric.type", json!({"metric": {"type": "mode"}})),
        ("filters[0].value", json!({"filters": [{"column": "id", "operator": "EQUALS", "value": "1 OR 1"}]})),
        ("filter_sql", json!({"filter_sql": "1) OR (1"})),
        ("filterSql", json!({"filterSql": "1"})),
        ("time_zone", json!({"time_zone": "Mars/Olympus"})),
        ("time_range.n", json!({"time_range": {"relative": "LAST_N_DAYS"}})),
        ("time_range.n", json!({"time_range": {"relative": "LAST_N_YEARS", "n": i64::MAX}})),
        ("time_range.timestamp", json!({"time_range": {"timestamp": "id"}})),
        ("granularity", json!({"granularity": "MINUTE"})),
    ] {
        let mut body = json!({"table": table, "metric": {"type": "count"}, "granularity": "DAY"});
        body.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        dashboard.api.post("query/time-series", body).refuses(field);
    }
    for (field, value) in [("first", json!(1001)), ("after", json!("x")), ("order_by_column", json!(0))] {
        dashboard.api.post("query/data-grid", json!({"table": table, "columns": ["id"], field: value})).refuses(field);
    }
    dashboard.api.post("query/counter", json!({"table": "no.where", "metric": {"type": "count"}})).is(404);
}
