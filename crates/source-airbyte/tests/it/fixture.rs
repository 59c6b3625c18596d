//! A folder with a connector whose commands are small shell scripts. `stand-ins/connector` has their vocabulary.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chferry_core::source::{Extent, ReadPlan, Source, Stream, StreamPlan};
use chferry_core::{Context, Report, Result, Shape, ShapeRules, Stop};
use chferry_source_airbyte::{AirbyteOptions, AirbyteSource};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::recorder::Recorder;

const HOME: &str = "CONNECTOR_HOME";
const STAND_INS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stand-ins");

pub struct Fixture {
    home: PathBuf,
    pub options: AirbyteOptions,
    pub context: Context,
    reports: Arc<Mutex<Vec<String>>>,
    _folder: Option<TempDir>,
}

pub fn incremental(name: &str) -> Value {
    let mut stream = full_refresh(name);
    stream["supported_sync_modes"] = json!(["full_refresh", "incremental"]);
    stream["source_defined_cursor"] = true.into();
    stream
}

pub fn full_refresh(name: &str) -> Value {
    let schema = json!({"properties": {"id": {"type": "integer"}}});
    json!({"name": name, "json_schema": schema, "supported_sync_modes": ["full_refresh"]})
}

pub fn with(mut object: Value, members: Value) -> Value {
    object.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    object
}

impl Fixture {
    pub fn new(streams: &[Value]) -> Self {
        let folder = std::env::var_os(HOME).is_none().then(|| TempDir::new().unwrap());
        let home = folder.as_ref().map_or_else(|| std::env::var_os(HOME).unwrap().into(), |new| new.path().to_owned());
        let reports = Arc::<Mutex<Vec<String>>>::default();
        let kept = reports.clone();
        let reporter = Arc::new(move |report: Report<'_>| kept.lock().push(format!("{report:?}")));
        let options = AirbyteOptions { config: Some(home.join("config.json")), ..AirbyteOptions::default() };
        let fixture =
            Self { home, options, context: Context { stop: Stop::default(), reporter }, reports, _folder: folder };
        std::os::unix::fs::symlink(Path::new(STAND_INS).join("connector"), fixture.path("connector")).unwrap();
        fixture.write("config.json", "{}");
        fixture.spec(json!({}));
        fixture.prints("discover", json!({"type": "CATALOG", "catalog": {"streams": streams}}).to_string());
        fixture.on("read", "");
        fixture
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Empty if there is no such file.
    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Null if there is no such file.
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap_or_default()
    }

    pub fn on(&self, command: &str, script: &str) {
        self.write(&format!("{command}.sh"), script);
    }

    pub fn prints(&self, command: &str, output: impl AsRef<[u8]>) {
        self.write(&format!("{command}.out"), output);
        self.on(command, &format!("cat {command}.out"));
    }

    pub fn spec(&self, schema: Value) {
        self.prints("spec", json!({"type": "SPEC", "spec": {"connectionSpecification": schema}}).to_string());
    }

    pub fn commands(&self) -> Vec<String> {
        self.text("commands").lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
    }

    pub fn reports(&self, kind: &str) -> Vec<String> {
        self.reports.lock().iter().filter(|report| report.starts_with(kind)).cloned().collect()
    }

    pub fn source_named(&self, name: &str) -> AirbyteSource {
        AirbyteSource::new(name, self.options.clone(), self.path("cache")).unwrap()
    }

    pub fn source(&self) -> AirbyteSource {
        self.source_named(&format!("airbyte+exec:{}", self.path("connector").display()))
    }

    pub fn discover(&self) -> Result<Vec<Stream>> {
        self.source().discover(&self.context)
    }

    /// A first read of every stream.
    pub fn plan(&self, extent: Extent) -> ReadPlan {
        plan(self.discover().unwrap(), extent)
    }

    pub fn read_into(&self, plan: &ReadPlan, output: &Recorder) -> Result<()> {
        self.source().read(plan, output, &self.context)
    }

    /// Reads, and leaves the positions in `plan` for the next read.
    pub fn read(&self, plan: &mut ReadPlan) -> (Recorder, Result<()>) {
        let output = Recorder::default();
        let outcome = self.read_into(plan, &output);
        output.store_positions(plan);
        (output, outcome)
    }

    pub fn sync(&self, plan: &mut ReadPlan) -> Recorder {
        let (output, outcome) = self.read(plan);
        outcome.unwrap();
        output
    }

    /// Reads until `condition` holds, and then asks for a stop.
    pub fn read_until(&self, plan: &ReadPlan, condition: impl Fn(&Recorder) -> bool) -> (Recorder, Result<()>) {
        let output = Recorder::default();
        let outcome = std::thread::scope(|scope| {
            let reading = scope.spawn(|| self.read_into(plan, &output));
            let held = holds_in_time(|| condition(&output) || reading.is_finished());
            self.context.stop.request();
            assert!(held, "the condition never held");
            reading.join().unwrap()
        });
        (output, outcome)
    }
}

pub fn plan(streams: Vec<Stream>, extent: Extent) -> ReadPlan {
    let streams = streams.into_iter().map(|stream| {
        let shape = Shape::new(stream.fields.clone(), ShapeRules::default());
        StreamPlan { stream, extent, position: None, shape, can_restart: false }
    });
    ReadPlan {
        streams: streams.collect(),
        shared_position: None,
        follow: false,
        flush_every: Duration::from_secs(1),
        workers: 3.try_into().unwrap(),
        memory: 64 << 20,
        rate: None,
    }
}

pub fn holds_in_time(condition: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_mins(1);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

pub fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    !matches!(state.trim_ascii().first(), None | Some(b'Z'))
}

/// The calling test again, in a process that has the stand-ins on its PATH and its fixture in `home`. `None` if this
/// is that process.
pub fn own_process(home: &Path) -> Option<Command> {
    std::env::var_os(HOME).is_none().then(|| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap()]).env(HOME, home);
        command.env("PATH", format!("{STAND_INS}:{}", std::env::var("PATH").unwrap()));
        command
    })
}

/// Runs `test` in a process of its own, since a test cannot safely change its environment.
pub fn in_environment(variables: impl FnOnce(&Path) -> Vec<(&'static str, String)>, test: impl FnOnce()) {
    let home = TempDir::new().unwrap();
    let Some(mut command) = own_process(home.path()) else { return test() };
    let output = command.envs(variables(home.path())).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
