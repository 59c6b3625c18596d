use std::os::unix::fs::PermissionsExt;

use chferry_core::source::Extent;
use chferry_core::{Error, ErrorKind};
use serde_json::json;

use crate::fixture::{Fixture, assert_has, holds_in_time, in_environment, incremental};
use crate::recorder::Recorder;

fn with_spec() -> Fixture {
    let fixture = Fixture::new(&[incremental("a")]);
    let by_code = json!({"title": "Code", "properties": {"code": {"type": "string", "airbyte_secret": true}}});
    fixture.spec(json!({
        "required": ["account"],
        "properties": {
            "days": {"type": "integer", "default": 7},
            "account": {"type": "string", "description": "See <a href=\"x\">your\nprofile</a>."},
            "login": {"type": "object", "oneOf": [by_code]},
        },
    }));
    fixture
}

#[test]
fn a_missing_or_invalid_config_lists_the_fields() {
    let fields = "give --config a JSON file with these fields:
  account (string, required): See your profile.
  days (integer, optional, default 7)
  login (object, optional)
    either Code:
      code (string, optional, secret)";
    let check = |fixture: &Fixture, complaint: &str| {
        let error = fixture.discover().unwrap_err();
        assert_has(&error, complaint);
        assert_eq!((error.kind(), error.hint()), (ErrorKind::Usage, Some(fields)));
    };
    let mut fixture = with_spec();
    fixture.on("discover", "trace config_error 'no such account'; exit 1");
    for (config, complaint) in [
        ("{\"account\":", "not valid JSON"),
        ("[]", "not a JSON object"),
        (r#"{"days":"7"}"#, "`account` is missing; `days` must be of type integer"),
        (r#"{"account":"${NOT_SET_ANYWHERE}"}"#, "${NOT_SET_ANYWHERE}, which is not set"),
        (r#"{"account":"x"}"#, "no such account"),
    ] {
        fixture.write("config.json", config);
        check(&fixture, complaint);
    }
    fixture.options.config = Some(fixture.path("absent.json"));
    check(&fixture, "absent.json");
    fixture.options.config = None;
    check(&fixture, "needs --config");
}

#[test]
fn a_cached_spec_does_not_refuse_a_config_for_a_changed_program() {
    let fixture = with_spec();
    fixture.discover().unwrap_err();
    fixture.spec(json!({}));
    assert_eq!(fixture.discover().unwrap().len(), 1);
}

#[test]
fn the_connector_gets_a_private_copy_that_is_removed() {
    let fixture = Fixture::new(&[incremental("a")]);
    fixture.write("cache/airbyte/runs/from-a-power-cut/config.json", "{}");
    fixture.on("read", r#"ls -l "$config" >listing; echo rewritten >"$config""#);
    fixture.sync(&mut fixture.plan(Extent::New));
    assert!(fixture.text("listing").starts_with("-rw-------"));
    assert_eq!(fixture.text("config.json"), "{}");
    assert_eq!(fixture.path("cache/airbyte/runs").read_dir().unwrap().count(), 0);
}

#[test]
fn secrets_are_masked_in_logs_traces_and_errors() {
    let fixture = with_spec();
    fixture
        .write("config.json", r#"{"account":"acme","login":{"code":"hush/one"},"api_key":"hush-two","password":"ab"}"#);
    fixture.on(
        "read",
        r#"log WARN 'acme ?c=hush%2Fone'; echo 'about ab: hush-two'; control '{"api_key":"hush-three"}'
        echo hush-three >&2; control '{"api_key":"hush-four"'; trace system_error 'hush/one, hush-three'; exit 1"#,
    );
    let error = fixture.read(&mut fixture.plan(Extent::New)).1.unwrap_err();
    assert_eq!(error.causes(), ["****, ****"]);
    let shown = fixture.reports("").concat();
    assert!(!shown.contains("hush"), "{shown}");
    assert_has(&shown, "acme ?c=****");
    assert_has(&shown, "about ****: ****");
    assert_has(&shown, "not valid JSON, so it was not saved");
}

#[test]
fn a_secret_in_a_state_is_stored_as_a_reference() {
    let fixture = Fixture::new(&[incremental("a")]);
    fixture.write("config.json", r#"{"token":"hush-one"}"#);
    fixture.on("read", r#"state a '{"next":"/items?page=2&t=hush-one"}'"#);
    let mut plan = fixture.plan(Extent::New);
    fixture.sync(&mut plan);
    assert!(!plan.streams[0].position.as_ref().unwrap().to_string().contains("hush"));
    fixture.write("config.json", r#"{"token":"hush-two"}"#);
    fixture.sync(&mut plan);
    assert_eq!(fixture.json("read-2-state")[0]["stream"]["stream_state"]["next"], "/items?page=2&t=hush-two");
}

#[test]
fn a_rotated_token_is_saved_passed_on_and_used_even_if_the_run_fails() {
    let mut fixture = Fixture::new(&[incremental("a")]);
    let mut plan = fixture.plan(Extent::New);
    fixture.write("real.json", r#"{"keep":1,"auth":{"id":"x","token":"one"}}"#);
    std::fs::set_permissions(fixture.path("real.json"), PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("real.json", fixture.path("link.json")).unwrap();
    fixture.options.config = Some(fixture.path("link.json"));
    fixture.options.on_config_change = Some(r#"grep token >>"$CHFERRY_CONFIG.log""#.to_owned());
    fixture
        .on("discover", r#"control '{"auth":{"token":"two"},"__injected_declarative_manifest":{}}'; cat discover.out"#);
    fixture.on("read", r#"for n in 1 2; do control '{"keep":1,"auth":{"id":"x","token":"three"}}'; done; exit 1"#);
    fixture.read(&mut plan).1.unwrap_err();

    let config = |token| json!({"keep": 1, "auth": {"id": "x", "token": token}});
    assert_eq!((fixture.json("read-1-config"), fixture.json("real.json")), (config("two"), config("three")));
    assert!(fixture.path("link.json").is_symlink());
    assert_eq!(fixture.path("real.json").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fixture.text("link.json.log"), "    \"token\": \"two\"\n    \"token\": \"three\"\n");
}

#[test]
fn a_token_that_is_still_in_the_pipe_is_saved_when_the_output_fails() {
    let fixture = Fixture::new(&[incremental("a")]);
    fixture
        .on("read", r#"record a 1; until [ -e blocked ]; do sleep 0.01; done; control '{"token":"new"}'; touch sent"#);
    let mut plan = fixture.plan(Extent::New);
    plan.workers = 1.try_into().unwrap();
    let (blocked, sent) = (fixture.path("blocked"), fixture.path("sent"));
    let output = Recorder::before_batch(move || {
        std::fs::write(&blocked, "")?;
        assert!(holds_in_time(|| sent.exists()));
        Err(Error::new("the server is gone"))
    });
    assert_eq!(fixture.read_into(&plan, &output).unwrap_err().message(), "the server is gone");
    assert_eq!(fixture.json("config.json"), json!({"token": "new"}));
}

#[test]
fn a_config_that_cannot_be_saved_is_an_error_unless_the_hook_takes_it() {
    for hook_works in [false, true] {
        let mut fixture = Fixture::new(&[]);
        let store = format!("cat >{}", fixture.path("stored").display());
        fixture.options.on_config_change =
            Some(if hook_works { store } else { "echo vault is sealed >&2; false".into() });
        fixture.on("discover", r#"rm config.json; mkdir config.json; control '{"token":"new"}'; cat discover.out"#);
        let outcome = fixture.discover();
        if hook_works {
            outcome.unwrap();
            assert_eq!(fixture.json("stored"), json!({"token": "new"}));
        } else {
            assert_has(outcome.unwrap_err(), "could not be saved");
        }
        assert_has(
            fixture.reports("Warning").concat(),
            if hook_works { "could not be saved" } else { "vault is sealed" },
        );
    }
}

#[test]
fn the_environment_reaches_the_config_but_not_its_file_and_ours_reaches_no_child() {
    let variables = [("CHFERRY_TO", "http://user:hush@host"), ("KEY", "hush-key"), ("TOKEN", "hush-old")];
    in_environment(
        |_| variables.map(|(name, value)| (name, value.to_owned())).into(),
        || {
            let fixture = Fixture::new(&[incremental("a")]);
            fixture.write("config.json", r#"{"key":"k=${KEY}","token":"${TOKEN}","plain":"$${KEY} ${} $5"}"#);
            fixture.on(
                "read",
                r#"env >environment; control '{"key":"k=hush-key","moved":"k=hush-key","token":"${new}"}'"#,
            );
            fixture.sync(&mut fixture.plan(Extent::New));
            let plain = "${KEY} ${} $5";
            assert_eq!(
                fixture.json("read-1-config"),
                json!({"key": "k=hush-key", "token": "hush-old", "plain": plain})
            );
            let saved =
                json!({"key": "k=${KEY}", "token": "$${new}", "plain": format!("${plain}"), "moved": "k=${KEY}"});
            assert_eq!(fixture.json("config.json"), saved);
            assert!(!fixture.text("environment").contains("CHFERRY_"));
            assert_has(fixture.text("environment"), "DO_NOT_TRACK=1");
        },
    );
}
