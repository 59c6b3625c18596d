//! Airbyte's own code at the other end: `source-faker`, and the protocol's models.

use std::process::{Command, Stdio};

use chferry_services::answer_of;

use super::*;

/// From the environment that a sync of this connector installs.
fn faker(platform: &Platform, arguments: &str) -> Command {
    let folder = chferry_embedded::cache_dir().join("airbyte/python/airbyte-source-faker-7.2.1");
    if !(folder.join(".ready").exists() && folder.join("bin/python").exists()) {
        platform.run("discover airbyte+pypi:airbyte-source-faker==7.2.1 --config faker.json", 0);
    }
    let mut command = Command::new(folder.join("bin/source-faker"));
    command.args(arguments.split(' ')).current_dir(platform.path("")).env("DO_NOT_TRACK", "1");
    command
}

#[test]
fn source_faker_is_piped_in_in_all_four_modes() {
    let platform = Platform::new();
    platform
        .site
        .write("faker.json", json!({"count": 60, "seed": 7, "records_per_slice": 25, "parallelism": 1}).to_string());
    let discovered =
        messages(&answer_of(&mut faker(&platform, "discover --config faker.json"), "").unwrap(), "catalog").remove(0);
    let pipe = |generation: u64, modes: &[(&str, &str, &str)]| {
        let configure = |(name, sync_mode, mode): &(&str, &str, &str)| {
            let mut configured = keyed(stream(name, mode, ""), &["id"], &["updated_at"]);
            configured["stream"] =
                discovered["streams"].as_array().unwrap().iter().find(|it| it["name"] == *name).unwrap().clone();
            configured["sync_mode"] = json!(sync_mode);
            if *mode == "overwrite" { refresh(configured, generation) } else { configured }
        };
        let call = platform.call_write(&Vec::from_iter(modes.iter().map(configure)));
        let mut source =
            faker(&platform, "read --config faker.json --catalog catalog.json").stdout(Stdio::piped()).spawn().unwrap();
        let ended = call
            .reading(source.stdout.take().unwrap())
            .exits(0)
            .never_says("could not be rows")
            .never_says("did not fit");
        assert!(source.wait().unwrap().success());
        let states = messages(&ended.stdout, "state");
        assert!(
            !states.is_empty()
                && states
                    .iter()
                    .all(|state| state["sourceStats"]["recordCount"] == state["destinationStats"]["recordCount"]),
            "{states:?}"
        );
    };
    let (users, products) = (("users", "incremental", "append_dedup"), ("products", "full_refresh", "overwrite"));
    pipe(1, &[users, products, ("purchases", "incremental", "append")]);
    let purchases = platform.sql("SELECT count() * 2 FROM purchases").concat();
    pipe(2, &[users, products, ("purchases", "full_refresh", "append")]);
    platform.check_ids("users FINAL", 1..=60);
    platform.check_ids("products", 1..=60);
    platform.check("SELECT count(), count() > 0 FROM purchases", &[&format!("{purchases}|1")]);
    crate::layouts::check_engine(&platform, "users", "ReplacingMergeTree(updated_at) ORDER BY id");
}

#[test]
fn every_kind_of_message_is_valid_by_airbytes_models() {
    let platform = Platform::new();
    let mut output = platform.run("airbyte spec", 0).stdout;
    assert_eq!(
        messages(&output, "spec")[0]["supported_destination_sync_modes"],
        json!(["overwrite", "append", "append_dedup"])
    );
    output += &platform.run("airbyte check --config absent.json", 0).says("FAILED").stdout;
    let input = [row("t", 1), record("t", json!({"id": "one"})), state("t", 1)];
    output += &platform.send(&[stream("t", "append", "id:integer")], &input, 0).stdout;
    output += &platform.send(&[refresh(stream("t", "append", "id:integer"), 2)], &input, 1).stdout;
    let mut validate = Command::new("uv");
    validate.args(
        "run --quiet --no-project --with airbyte-protocol-models-pdv2==0.18.0 --with jsonschema python -c".split(' '),
    );
    let kinds =
        answer_of(validate.arg(include_str!("validate.py")).arg(platform.path("config.json")), &output).unwrap();
    assert_eq!(kinds.trim(), "CONNECTION_STATUS LOG SPEC STATE TRACE");
}
