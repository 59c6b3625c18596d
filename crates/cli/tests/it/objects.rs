//! `--objects`: an object as text, as ClickHouse's JSON type, or as a column for each member.

use serde_json::json;

use crate::support::{Connector, Site, StreamSpec, for_each};

const RECORDS: [&str; 3] = [
    r#"{"id":1,"user":{"name":"ann","seen":"2024-01-02","home":{"zip":"007"}}}"#,
    r#"{"id":2,"user":{"name":"bob","visits":[1,2]}}"#,
    r#"{"id":3,"user":null}"#,
];

/// A source with one stream, `people`.
enum People {
    File,
    Connector(Connector),
}

impl People {
    fn add(&mut self, site: &Site, records: &[&str]) {
        match self {
            Self::File => site.append("people.jsonl", records.join("\n") + "\n"),
            Self::Connector(connector) => {
                connector.append(site, "people", &Vec::from_iter(records.iter().map(ToString::to_string)))
            }
        }
    }

    fn sync(&self) -> String {
        match self {
            Self::File => "sync people.jsonl".into(),
            Self::Connector(connector) => format!("sync {}", connector.source()),
        }
    }
}

fn people(is_declared: bool) -> (Site, People) {
    let site = Site::new();
    let stream = StreamSpec::new("people")
        .field("id", json!({"type": "integer"}))
        .field("user", json!({"type": ["null", "object"]}));
    let mut people = if is_declared { People::Connector(Connector::new(&site, [stream])) } else { People::File };
    people.add(&site, &RECORDS);
    (site, people)
}

fn objects_are_text_by_default((site, people): (Site, People)) {
    site.run(&people.sync(), 0);
    site.check_columns("people", &["id|Nullable(Int64)", "user|Nullable(String)"]);
    site.check("SELECT user FROM people WHERE id > 1 ORDER BY id", &[r#"{"name":"bob","visits":[1,2]}"#, "NULL"]);
}

fn the_json_type_keeps_dates_as_text((site, people): (Site, People)) {
    site.run(&format!("{} --objects json", people.sync()), 0);
    site.check_columns("people", &["id|Nullable(Int64)", "user|Nullable(JSON)"]);
    let sql = "SELECT user.name, user.home.zip, user.seen, dynamicType(user.seen) FROM people WHERE id = 1";
    site.check(sql, &["ann|007|2024-01-02|String"]);
    site.check("SELECT id FROM people WHERE user IS NULL", &["3"]);
}

fn an_object_that_the_json_type_would_refuse_or_alter_is_rescued((site, mut people): (Site, People)) {
    let odd = [
        r#"{"a":1,"a":2}"#,
        r#"{"a.b":1,"a":{"b":2}}"#,
        r#"{"n":123456789012345678901234567890}"#,
        r#"{"s":"\ud83c"}"#,
        r#"{"n":[9007199254740993,0.5]}"#,
        r#"{"n":[[true],[1]]}"#,
    ];
    for (id, object) in (4..).zip(odd) {
        people.add(&site, &[&format!(r#"{{"id":{id},"user":{object}}}"#)]);
    }
    site.run(&format!("{} --objects json", people.sync()), 3);
    site.check_columns("people", &["id|Nullable(Int64)", "user|Nullable(JSON)"]);
    site.check_all("SELECT __rescued FROM people WHERE id > 3", odd.map(|object| format!(r#"{{"user":{object}}}"#)));
}

fn flattening_gives_each_member_a_column_also_later((site, mut people): (Site, People)) {
    site.run(&format!("{} --objects flatten --mode append", people.sync()), 0);
    people.add(&site, &[r#"{"id":4,"user":{"home":{"floor":3}}}"#]);
    site.run(&people.sync(), 0);
    site.check(
        "SELECT id, `user.name`, `user.seen`, `user.home.zip`, user_visits, `user.home.floor` FROM people ORDER BY id",
        &[
            "1|ann|2024-01-02|007|[]|NULL",
            "2|bob|NULL|NULL|[1,2]|NULL",
            "3|NULL|NULL|NULL|[]|NULL",
            "4|NULL|NULL|NULL|[]|3",
        ],
    );
}

fn a_flattened_member_can_be_excluded((site, mut people): (Site, People)) {
    people.add(&site, &[r#"{"id":4,"user":[{"name":"ann"}]}"#]);
    site.run(&format!("{} --objects flatten --exclude user.name", people.sync()), 3);
    site.check("SELECT record, reason LIKE '%cannot be flattened%' FROM people__rejects", &["|1"]);
    site.check("SELECT count(), countIf(toString(tuple(*)) LIKE '%ann%') FROM people", &["3|0"]);
}

fn another_choice_needs_a_rebuild((site, people): (Site, People)) {
    site.run(&format!("{} --mode dedup --key id", people.sync()), 0);
    site.run(&format!("{} --objects json", people.sync()), 2).says("--resync");
    site.run(&format!("{} --objects json --resync", people.sync()), 0);
    site.check("SELECT user.name FROM people__current ORDER BY id", &["ann", "bob", "NULL"]);
}

for_each!([
    objects_are_text_by_default,
    the_json_type_keeps_dates_as_text,
    an_object_that_the_json_type_would_refuse_or_alter_is_rescued,
    flattening_gives_each_member_a_column_also_later,
    a_flattened_member_can_be_excluded,
    another_choice_needs_a_rebuild,
] {
    a_file: (people(false)),
    a_connector: (people(true)),
});
