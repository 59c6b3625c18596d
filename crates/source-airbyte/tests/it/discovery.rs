use chferry_core::source::{Extent, Source};
use chferry_core::{DataType, ErrorKind, Scalar};
use chferry_source_airbyte::{AirbyteOptions, AirbyteSource};
use serde_json::json;

use crate::fixture::{Fixture, assert_has, full_refresh, incremental, with};

#[test]
fn an_address_has_the_config_and_no_version() {
    let address = |source: &str| {
        assert!(AirbyteSource::accepts(source));
        let options = AirbyteOptions { config: Some("/etc/x/../c.json".into()), ..AirbyteOptions::default() };
        AirbyteSource::new(source, options, "/nowhere".into()).map(|source| source.address())
    };
    for (source, connector) in [
        ("airbyte:source-stripe", "airbyte:source-stripe"),
        ("airbyte:/a/./manifest.yaml", "airbyte:/a/manifest.yaml"),
        ("airbyte+pypi:Airbyte_Source_Faker==7.2.1", "airbyte+pypi:airbyte-source-faker"),
        ("airbyte+exec:/opt/run", "airbyte+exec:/opt/run"),
        ("airbyte+docker:airbyte/source-x:1.2@sha256:ab", "airbyte+docker:airbyte/source-x"),
        ("airbyte+docker:host:5000/source-x", "airbyte+docker:host:5000/source-x"),
    ] {
        assert_eq!(address(source).unwrap(), format!("{connector} --config /etc/c.json"));
    }
    for wrong in ["airbyte:", "airbyte+pip:x", "airbyte+pypi:x>=1", "airbyte+docker:--help"] {
        assert_eq!(address(wrong).unwrap_err().kind(), ErrorKind::Usage);
    }
    assert!(!AirbyteSource::accepts("airbyte.jsonl"));
}

#[test]
fn options_are_stored_as_they_are_typed() {
    let options: AirbyteOptions = serde_json::from_value(json!({"poll_every": "90s"})).unwrap();
    assert_eq!(options.poll_every.unwrap().as_secs(), 90);
    assert_eq!(serde_json::to_value(options).unwrap()["poll_every"], "1m 30s");
    assert!(serde_json::from_value::<AirbyteOptions>(json!({"poll_every": "0s"})).is_err());
}

#[test]
fn json_schema_becomes_types() {
    let (nullable, text) = (DataType::nullable, DataType::nullable(Scalar::String));
    let cases = [
        (json!({"type": ["null", "integer"]}), nullable(Scalar::INT64)),
        (json!({"type": "number", "airbyte_type": "integer"}), nullable(Scalar::INT64)),
        (json!({"type": "number"}), nullable(Scalar::Float64)),
        (json!({"oneOf": [{"type": "null"}, {"type": "boolean"}]}), nullable(Scalar::Bool)),
        (json!({"type": "string", "format": "date"}), nullable(Scalar::Date32)),
        (json!({"type": "string", "format": "date-time"}), nullable(Scalar::TIMESTAMP)),
        (json!({"$ref": "WellKnownTypes.json#/definitions/TimestampWithTimezone"}), nullable(Scalar::TIMESTAMP)),
        (json!({"type": "string", "format": "time"}), text),
        (json!({"type": ["array", "null"], "items": {"type": ["null", "integer"]}}), DataType::array_of(Scalar::INT64)),
        (json!({"type": "array", "items": [{"type": "string"}]}), DataType::array_of(Scalar::String)),
        (json!({"type": "array", "items": {"type": "object"}}), text),
        (json!({"type": "array"}), text),
        (json!({"properties": {}}), nullable(Scalar::Json)),
        (json!({"type": ["string", "integer"]}), text),
        (json!({"type": "null"}), DataType::UNKNOWN),
        (json!({}), DataType::UNKNOWN),
        (json!(true), DataType::UNKNOWN),
    ];
    let properties: serde_json::Map<_, _> =
        cases.iter().map(|(schema, _)| (schema.to_string(), schema.clone())).collect();
    let fixture = Fixture::new(&[with(full_refresh("a"), json!({"json_schema": {"properties": properties}}))]);
    let fields = fixture.discover().unwrap().remove(0).fields;
    let found: Vec<_> = fields.into_iter().map(|field| (field.name, field.data_type)).collect();
    assert_eq!(found, cases.map(|(schema, data_type)| (schema.to_string(), data_type)));
}

#[test]
fn nested_keys_and_cursors_become_fields() {
    let meta = json!({"type": "object", "properties": {"at": {"type": "string", "format": "date-time"}}});
    let fixture = Fixture::new(&[with(
        incremental("a"),
        json!({
            "json_schema": {"properties": {"meta": meta}},
            "source_defined_primary_key": [["meta", "id"], ["region"]],
            "default_cursor_field": ["meta", "at"],
        }),
    )]);
    let meta = r#"{"id":7,"at":"1970-01-01T00:00:01Z"}"#;
    fixture.prints(
        "read",
        format!(r#"{{"type":"RECORD","record":{{"stream":"a","data":{{"meta":{meta},"region":"eu"}}}}}}"#),
    );
    let mut plan = fixture.plan(Extent::New);
    let stream = &plan.streams[0].stream;
    assert_eq!(stream.key, ["meta.id", "region"]);
    assert_eq!(stream.cursor.as_deref(), Some("meta.at"));

    let expected = json!({"meta": meta, "meta.id": 7, "region": "eu", "meta.at": 1_000_000});
    assert_eq!(fixture.sync(&mut plan).rows(0), [expected]);
    let configured = &fixture.json("read-1-catalog")["streams"][0];
    assert_eq!(configured["primary_key"], json!([["meta", "id"], ["region"]]));
    assert_eq!(configured["cursor_field"], json!(["meta", "at"]));
}

#[test]
fn a_stream_without_a_cursor_of_its_own_needs_the_users() {
    let fixture = Fixture::new(&[with(incremental("a"), json!({"source_defined_cursor": false}))]);
    let mut plan = fixture.plan(Extent::New);
    assert_has(fixture.read(&mut plan).1.unwrap_err().hint().unwrap(), "--cursor a:FIELD");
    plan.streams[0].stream.cursor = Some("id".to_owned());
    fixture.sync(&mut plan);
    assert_eq!(fixture.json("read-1-catalog")["streams"][0]["cursor_field"], json!(["id"]));
}

#[test]
fn later_syncs_run_only_discover_and_read() {
    let fixture = Fixture::new(&[incremental("a")]);
    let mut plan = fixture.plan(Extent::New);
    assert_eq!(fixture.commands(), ["spec", "discover"]);
    fixture.write("commands", "");
    fixture.sync(&mut plan);
    assert_eq!(fixture.commands(), ["discover", "read"]);
}

#[test]
fn check_gives_the_connectors_reason() {
    let fixture = Fixture::new(&[]);
    let answer =
        |status| json!({"type": "CONNECTION_STATUS", "connectionStatus": {"status": status, "message": "401"}});
    fixture.prints("check", answer("SUCCEEDED").to_string());
    fixture.source().check(&fixture.context).unwrap();
    fixture.prints("check", answer("FAILED").to_string());
    assert_eq!(fixture.source().check(&fixture.context).unwrap_err().to_string(), "the connector's check failed: 401");
}

#[test]
fn a_program_that_is_no_connector_is_named_as_such() {
    let fixture = Fixture::new(&[]);
    fixture.on("spec", "exit 1");
    fixture.on("discover", "echo hello");
    assert_eq!(
        fixture.discover().unwrap_err().to_string(),
        "the connector's `discover` gave no CATALOG message: hello"
    );
    let discover = |name| {
        let mut source = fixture.source_named(&format!("airbyte+exec:{}", fixture.path(name).display()));
        source.discover(&fixture.context).unwrap_err()
    };
    assert_eq!(discover("absent").kind(), ErrorKind::Usage);
    assert_has(discover("config.json").hint().unwrap(), "chmod +x");
}
