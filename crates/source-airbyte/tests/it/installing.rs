//! With stand-ins for `uv` and `docker`, and a small copy of the connector list.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;

use chferry_core::source::{Extent, Source};
use chferry_core::{Context, ErrorKind, Result};
use serde_json::{Value, json};

use crate::fixture::{Fixture, assert_has, holds_in_time, in_environment, incremental, plan};
use crate::recorder::Recorder;

const MIRROR: &str = "CHFERRY_AIRBYTE_REGISTRY";
const LIST: &str = "mirror/registries/v0/oss_registry.json";
const COMPONENTS_ZIP: &[u8] = include_bytes!("../stand-ins/components.zip");

/// Discovers, as a sync that remembers `memory`, and gives what it would remember next.
fn discover(fixture: &Fixture, source: &str, memory: &Value) -> Result<Value> {
    let mut source = fixture.source_named(source);
    source.recall(memory);
    assert_eq!(source.discover(&fixture.context)?[0].name, "a");
    Ok(source.memory())
}

fn with_index(index: &str) -> Fixture {
    let fixture = Fixture::new(&[incremental("a")]);
    fixture.write("index", index);
    fixture
}

fn publish(fixture: &Fixture, version: &str) {
    let listing = |name: &str, language: &str| {
        json!({
            "dockerRepository": format!("airbyte/{name}"),
            "dockerImageTag": version,
            "language": language,
            "remoteRegistries": {"pypi": {"enabled": true, "packageName": format!("airbyte-{name}")}},
            "connectorBuildOptions": {"baseImage": "docker.io/airbyte/source-declarative-manifest:7.1.0@sha256:ab"},
        })
    };
    let sources =
        [listing("source-shop", "manifest-only"), listing("source-py", "python"), listing("source-db", "java")];
    fixture.write(LIST, json!({"sources": sources, "destinations": []}).to_string());
    fixture
        .write(&format!("mirror/metadata/airbyte/source-shop/{version}/manifest.yaml"), format!("release: {version}"));
}

/// Serves a folder on loopback for as long as this process lives.
fn serve(folder: &Path) -> String {
    let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), folder.to_owned());
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let lines = BufReader::new(&connection).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let file = std::fs::read(folder.join(&request[0].split(' ').nth(1).unwrap()[1..]));
            let (status, body) = file.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
            write!(connection, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())
                .unwrap();
            connection.write_all(&body).unwrap();
        }
    });
    address
}

fn check_listed_connectors() {
    let mut fixture = with_index("3.11 airbyte-cdk 7.2.0\n3.11 airbyte-cdk 7.1.0\n3.11 airbyte-source-py 1.0.0");
    publish(&fixture, "1.0.0");
    let names = ["airbyte:source-shop", "airbyte:source-py", "airbyte:source-db"];
    let pins = names.map(|name| discover(&fixture, name, &Value::Null).unwrap());
    assert_eq!(pins[0], json!({"runs_as": "manifest", "version": "1.0.0", "cdk": "7.1.0"}));
    assert_eq!(pins[1], json!({"runs_as": "pypi", "package": "airbyte-source-py", "version": "1.0.0"}));
    assert_eq!(pins[2], json!({"runs_as": "docker", "image": "airbyte/source-db:1.0.0"}));
    assert_eq!(fixture.text("discover-1-manifest-path"), "release: 1.0.0");

    let unlisted = discover(&fixture, "airbyte:shop", &Value::Null).unwrap_err();
    assert_eq!((unlisted.kind(), unlisted.hint()), (ErrorKind::Usage, Some("similar names: source-shop")));

    std::fs::remove_dir_all(fixture.path("mirror")).unwrap();
    fixture.write("uv-calls", "");
    for (name, pin) in names.iter().zip(&pins) {
        assert_eq!(discover(&fixture, name, pin).unwrap(), *pin);
    }
    assert_eq!(fixture.text("uv-calls"), "");
    assert_has(discover(&fixture, names[0], &Value::Null).unwrap_err().hint().unwrap(), MIRROR);

    publish(&fixture, "2.0.0");
    fixture.write("mirror/metadata/airbyte/source-shop/2.0.0/components.zip", COMPONENTS_ZIP);
    fixture.write("commands", "");
    fixture.options.upgrade = true;
    assert_eq!(discover(&fixture, names[0], &pins[0]).unwrap()["version"], "2.0.0");
    assert_eq!(fixture.text("discover-1-manifest-path"), "release: 2.0.0");
    assert_eq!(fixture.text("discover-1-components-path"), "PAGE_SIZE = 100\n");
}

#[test]
fn a_mirror_may_be_a_base_address() {
    in_environment(
        |home| vec![(MIRROR, serve(home) + "/mirror/"), ("NO_PROXY", "127.0.0.1".into())],
        check_listed_connectors,
    );
}

#[test]
fn a_mirror_may_be_the_list_itself_on_disk() {
    in_environment(|home| vec![(MIRROR, home.join(LIST).display().to_string())], check_listed_connectors);
}

#[test]
fn a_package_stays_at_its_version_until_an_upgrade() {
    in_environment(
        |_| vec![],
        || {
            let mut fixture = with_index("3.11 airbyte-source-x 1.0");
            let source = "airbyte+pypi:airbyte-source-x";
            let pin = discover(&fixture, source, &Value::Null).unwrap();
            fixture.write("index", "3.11 airbyte-source-x 3.0\n3.11 airbyte-source-x 2.0");
            assert_eq!(discover(&fixture, source, &pin).unwrap()["version"], "1.0");
            assert_eq!(discover(&fixture, &format!("{source}==2.0"), &pin).unwrap()["version"], "2.0");
            fixture.options.upgrade = true;
            assert_eq!(discover(&fixture, source, &pin).unwrap()["version"], "3.0");
            assert_has(discover(&fixture, &format!("{source}==9"), &pin).unwrap_err(), "No solution found");
        },
    );
}

#[test]
fn a_package_gets_the_python_that_it_needs() {
    in_environment(
        |_| vec![],
        || {
            let fixture = with_index(
                "3.11 source-old 1.0 airbyte-cdk==0.90.0\n3.10 source-old 1.0 airbyte-cdk==0.90.0\n\
             3.11 source-new 0.1.dev7\n3.12 source-new 2.0",
            );
            for (package, python) in [("source-old", "3.10"), ("source-new", "3.12")] {
                fixture.write("uv-calls", "");
                discover(&fixture, &format!("airbyte+pypi:{package}"), &Value::Null).unwrap();
                let calls = fixture.text("uv-calls");
                assert_has(
                    calls.lines().find(|call| call.starts_with("venv")).unwrap(),
                    &format!("--python {python} "),
                );
            }
        },
    );
}

#[test]
fn an_interrupted_install_is_redone_once_for_all_who_wait() {
    in_environment(
        |_| vec![],
        || {
            let fixture = with_index("3.11 source-x 1.0");
            let installs = || fixture.text("uv-calls").matches("pip install").count();
            let run = |context: &Context| fixture.source_named("airbyte+pypi:source-x==1.0").discover(context);
            fixture.write("stall", "");
            std::thread::scope(|scope| {
                let stalled = scope.spawn(|| run(&fixture.context));
                holds_in_time(|| installs() == 1);
                fixture.context.stop.request();
                assert_eq!(stalled.join().unwrap().unwrap_err().message(), "interrupted");
                std::fs::remove_file(fixture.path("stall")).unwrap();
                for _ in 0..3 {
                    scope.spawn(|| run(&Context::silent()).unwrap());
                }
            });
            assert_eq!(installs(), 2);
        },
    );
}

#[test]
fn a_local_manifest_runs_with_the_components_beside_it() {
    in_environment(
        |_| vec![],
        || {
            let fixture = with_index("3.11 airbyte-cdk 7.2.0");
            fixture.write("api/manifest.yaml", "streams: []");
            fixture.write("api/components.py", "PAGE_SIZE = 5");
            fixture.on("discover", "echo $AIRBYTE_ENABLE_UNSAFE_CODE >allowed; cat discover.out");
            let source = format!("airbyte:{}", fixture.path("api/manifest.yaml").display());
            assert_eq!(discover(&fixture, &source, &Value::Null).unwrap()["cdk"], "7.2.0");
            assert_eq!(fixture.text("discover-1-components-path"), "PAGE_SIZE = 5");
            assert_eq!(fixture.text("allowed"), "true\n");
        },
    );
}

#[test]
fn an_image_reads_from_a_volume_and_its_container_is_removed() {
    in_environment(
        |_| vec![],
        || {
            let fixture = Fixture::new(&[incremental("a")]);
            fixture.write("config.json", r#"{"token":"hush"}"#);
            fixture.on("read", "record a 1");
            let mut source = fixture.source_named("airbyte+docker:acme/source-x:1.0");
            let (plan, output) = (plan(source.discover(&fixture.context).unwrap(), Extent::New), Recorder::default());
            source.read(&plan, &output, &fixture.context).unwrap();
            assert_eq!((output.ids(0), fixture.json("read-1-config")), (vec![1], json!({"token": "hush"})));

            let calls = fixture.text("docker-calls");
            let [.., run, removal] = calls.lines().collect::<Vec<_>>()[..] else { panic!("{calls}") };
            assert_has(run, "acme/source-x:1.0 read --config /airbyte/tmp/config.json");
            assert_has(run, &format!("--name {} ", removal.strip_prefix("rm --force ").unwrap()));

            fixture.write("offline", "");
            assert_has(source.check(&fixture.context).unwrap_err().hint().unwrap(), "docker info");
        },
    );
}

#[test]
fn a_missing_tool_gets_its_install_command() {
    in_environment(
        |home| vec![("PATH", home.display().to_string())],
        || {
            let fixture = with_index("");
            for (source, cure) in [("airbyte+pypi:source-x", "pip install uv"), ("airbyte+docker:x", "get.docker.com")]
            {
                assert_has(discover(&fixture, source, &Value::Null).unwrap_err().hint().unwrap(), cure);
            }
        },
    );
}
