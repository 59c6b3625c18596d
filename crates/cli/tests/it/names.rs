//! Names are kept as they are, unless ClickHouse refuses them.

use crate::support::{Connector, Feed, Site, StreamSpec, Via, for_each, numbered};

fn keywords_spaces_and_quotes_are_kept(via: Via) {
    let record = |n| format!(r#"{{"from":1,"index":{n},"interval":3,"unit price":4,"a`b":5,"c\\d'e":6,"größe":7}}"#);
    let mut feed = Feed::new(via).with(&[record(1)]);
    feed.sync("--mode dedup --key from", 0);
    feed.add(&[record(2)]);
    feed.sync("", 0);
    feed.check("SELECT * FROM events__current FORMAT JSONEachRow", &[&record(2)]);
    feed.run(&format!("verify {}", feed.source()), 0).never_says("not compared");
}

fn dotted_arrays_of_different_lengths_land_whole(via: Via) {
    let record = [r#"{"host.name":"h","net.ports":[80,443],"net.zones":["z"]}"#];
    let mut feed = Feed::new(via).with(&record);
    feed.sync("--mode append", 0);
    feed.add(&record);
    feed.sync("", 0);
    feed.check_columns(
        "events",
        &["host.name|Nullable(String)", "net_ports|Array(Nullable(Int64))", "net_zones|Array(Nullable(String))"],
    );
    feed.check("SELECT `host.name`, net_ports, net_zones FROM events", &["h|[80,443]|['z']"; 2]);
}

fn refused_and_reserved_names_change_the_same_way_on_every_run(via: Via) {
    let feed = Feed::new(via).with(&[r#"{"id":0,"":1,"_row_exists":2,"__batch":3,"__rescued":4,"_part":5,"ID":6}"#]);
    for _ in 0..2 {
        feed.sync("", 0);
        feed.check(
            "SELECT id, _, _row_exists_, __batch_, __rescued_, _part, ID, __rescued FROM events",
            &["0|1|2|3|4|5|6|"],
        );
    }
    feed.run(&format!("verify {}", feed.source()), 0).never_says("not compared");
}

for_each!([
    keywords_spaces_and_quotes_are_kept,
    dotted_arrays_of_different_lengths_land_whole,
    refused_and_reserved_names_change_the_same_way_on_every_run,
] {
    file: (Via::File),
    airbyte: (Via::Airbyte),
});

#[test]
fn a_stream_named_like_sql_is_overwritten_in_a_database_with_a_hyphen() {
    const NAME: &str = "Order FORMAT Values";
    let site = Site::new();
    let mut connector = Connector::new(&site, [StreamSpec::new(NAME)]);
    for ids in [0..3, 3..7] {
        connector.replace(&site, NAME, &numbered(ids.clone()));
        site.write(&format!("{NAME}.jsonl"), numbered(ids.clone()).join("\n"));
        for (source, suffix) in [(connector.source(), "a"), (format!("'{NAME}.jsonl'"), "f")] {
            site.run(&format!("sync {source} --into {{db}}-{suffix}"), 0);
            site.check_ids(&format!("`{}-{suffix}`.`{NAME}`", site.database), ids.clone());
        }
    }
}

#[test]
fn a_stream_whose_name_is_too_long_keeps_one_table_and_its_companions() {
    let (site, name) = (Site::new(), "é".repeat(120));
    let mut connector = Connector::new(&site, [StreamSpec::new(&name).key("id")]);
    for id in [r#"{"id":1}"#, r#"{"id":2}"#] {
        connector.append(&site, &name, &[id, r#"{"id":null}"#]);
        let summary = site.run(&format!("sync {} --mode dedup --json", connector.source()), 3).json();
        site.check(&format!("SELECT min(id) FROM {}", summary["streams"][0]["read_from"].as_str().unwrap()), &["1"]);
    }
    site.check("SELECT count() FROM system.tables WHERE database = currentDatabase() AND name LIKE 'é%'", &["3"]);
}
