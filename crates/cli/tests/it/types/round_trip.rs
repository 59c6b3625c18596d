//! Random values of every type, through ClickHouse and back.

use fastrand::Rng;

use super::generators::{self, Kind, Value};
use crate::support::{Feed, Site, Via, for_each, seeded};

const ROWS: usize = 300;

struct Column<'a> {
    kind: &'a Kind,
    /// With `T` for the kind's own name.
    wrapping: &'static str,
}

impl Column<'_> {
    fn type_name(&self) -> String {
        self.wrapping.replace('T', &self.kind.type_name)
    }

    fn make(&self, random: &mut Rng) -> Value {
        let element = |random: &mut Rng| match self.wrapping.contains("Nullable") && random.u8(..6) == 0 {
            true => Value { json: "null".into(), expected: "NULL".into() },
            false => (self.kind.make)(random),
        };
        if !self.wrapping.starts_with("Array") {
            return element(random);
        }
        let elements = Vec::from_iter((0..random.u8(..4)).map(|_| element(random)));
        let join = |part: fn(&Value) -> &str| Vec::from_iter(elements.iter().map(part)).join(",");
        Value {
            json: format!("[{}]", join(|value| &value.json)),
            expected: format!("{}:{}", elements.len(), join(|value| &value.expected)),
        }
    }

    fn read(&self, name: &str) -> String {
        let element = |value| format!("ifNull({}, 'NULL')", self.kind.read.replace("(x", &format!("({value}")));
        match self.wrapping.starts_with("Array") {
            true => {
                format!("concat(length({name}), ':', arrayStringConcat(arrayMap(x -> {}, {name}), ','))", element("x"))
            }
            false => element(name),
        }
    }
}

fn columns<'a>(kinds: &'a [Kind], wrappings: &[&'static str]) -> Vec<Column<'a>> {
    kinds.iter().flat_map(|kind| wrappings.iter().map(move |wrapping| Column { kind, wrapping })).collect()
}

fn type_options(columns: &[Column<'_>]) -> String {
    columns.iter().enumerate().map(|(index, column)| format!(" --type \"c{index}={}\"", column.type_name())).collect()
}

fn random_rows(columns: &[Column<'_>], count: usize, random: &mut Rng) -> Vec<Vec<Value>> {
    (0..count).map(|_| columns.iter().map(|column| column.make(random)).collect()).collect()
}

#[track_caller]
fn check_rows(site: &Site, columns: &[Column<'_>], rows: &[Vec<Value>]) {
    let named = || columns.iter().enumerate().map(|(index, column)| (format!("c{index}"), column));
    let types = Vec::from_iter(named().map(|(name, column)| format!("{name}|{}", column.type_name())));
    site.check_all(
        "SELECT name, type FROM system.columns WHERE database = currentDatabase() AND name LIKE 'c%'",
        types,
    );
    let reads = Vec::from_iter(named().map(|(name, column)| column.read(&name))).join(", ");
    let found = site.sql(&format!("SELECT {reads} FROM events ORDER BY id"));
    assert_eq!(found.len(), rows.len());
    for (found, row) in found.iter().zip(rows) {
        for ((cell, value), column) in found.split('|').zip(row).zip(columns) {
            assert_eq!(cell, value.expected, "{} as {}", value.json, column.type_name());
        }
    }
}

/// Half of the rows build the table, and half are appended to it.
fn check(via: Via, columns: &[Column<'_>], options: &str, count: usize) {
    let rows = random_rows(columns, count, &mut seeded(&format!("{via:?}")));
    let record = |(id, row): (usize, &Vec<Value>)| {
        let members = row.iter().enumerate().map(|(index, value)| format!(r#","c{index}":{}"#, value.json));
        format!(r#"{{"id":{id}{}}}"#, String::from_iter(members))
    };
    let mut feed = Feed::new(via);
    for half in Vec::from_iter(rows.iter().enumerate().map(record)).chunks(count / 2) {
        feed.add(half);
        feed.sync(&format!("--mode append {options}"), 0);
    }
    check_rows(&feed, columns, &rows);
}

fn inferred_types_give_every_value_back(via: Via) {
    check(via, &columns(&generators::inferred(), &["Nullable(T)", "Array(Nullable(T))"]), "", 2 * ROWS);
}

fn chosen_types_give_every_value_back(via: Via) {
    let kinds = generators::chosen();
    let columns = columns(&kinds, &["T", "Nullable(T)", "Array(T)", "Array(Nullable(T))"]);
    check(via, &columns, &type_options(&columns), ROWS);
}

fn low_cardinality_gives_every_value_back(via: Via) {
    let kinds = [generators::string(), generators::uuid()];
    let wrappings = [
        "LowCardinality(T)",
        "LowCardinality(Nullable(T))",
        "Array(LowCardinality(T))",
        "Array(LowCardinality(Nullable(T)))",
    ];
    let columns = columns(&kinds, &wrappings);
    check(via, &columns, &type_options(&columns), 4 * ROWS);
}

for_each!([
    inferred_types_give_every_value_back,
    chosen_types_give_every_value_back,
    low_cardinality_gives_every_value_back,
] {
    file: (Via::File),
    airbyte: (Via::Airbyte),
});

#[test]
fn csv_cells_give_every_value_back() {
    let (inferred, chosen) = (generators::inferred(), generators::chosen());
    for (kinds, is_typed) in [(inferred, false), (chosen, true)] {
        let columns = columns(&kinds, &["Nullable(T)"]);
        let rows = random_rows(&columns, ROWS, &mut seeded("csv"));
        let quote = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
        let cell = |Value { json, .. }: &Value| match json.as_bytes()[0] {
            b'n' => String::new(),
            b'"' => quote(&serde_json::from_str::<String>(json).unwrap()),
            b'{' => quote(json),
            _ => json.clone(),
        };
        let mut text = format!("id{}\n", String::from_iter((0..columns.len()).map(|index| format!(",c{index}"))));
        for (id, row) in rows.iter().enumerate() {
            text += &format!("{id},{}\n", Vec::from_iter(row.iter().map(cell)).join(","));
        }
        let site = Site::new();
        site.write("events.csv", text);
        site.run(&format!("sync events.csv{}", if is_typed { type_options(&columns) } else { String::new() }), 0);
        check_rows(&site, &columns, &rows);
    }
}

#[test]
fn low_cardinality_takes_more_values_than_two_bytes_can_number() {
    let feed =
        Feed::new(Via::File).with(&Vec::from_iter((0..70_000).map(|id| format!(r#"{{"id":{id},"s":"v{id}"}}"#))));
    feed.sync("--type s=LowCardinality(String)", 0);
    feed.check("SELECT countIf(s = concat('v', toString(id))) FROM events", &["70000"]);
}
