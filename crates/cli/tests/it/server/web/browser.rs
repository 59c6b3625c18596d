//! Headless Chromium, driven through WebDriver. Things are found by the words that a person would look for.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::Agent;

use crate::support::{DEADLINE, wait_until};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const ENTER: &str = "\u{E007}";
const SELECT_ALL_AND_DELETE: &str = "\u{E009}a\u{E000}\u{E003}";

/// Takes a selector and a text, and gives the first such thing that is in view and whose text or label that is.
const FIND: &str = "
    const scope = [...document.querySelectorAll('dialog[open]')].pop() ?? document.body;
    const names = (it) => [it.ariaLabel, it.textContent, it.querySelector('strong')?.textContent, it.labels?.[0]?.textContent];
    const fits = (it) => (it.closest('select') ?? it).checkVisibility() && !it.ariaBusy && names(it).includes(arguments[1]);
    return [...scope.querySelectorAll(arguments[0])].find(fits) ?? null;";

pub struct Browser {
    driver: Child,
    agent: Agent,
    session: String,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        // It picks a port that is free for IPv6, and gives up if that one is taken for IPv4.
        let (driver, port) = (0..20).find_map(|_| start_driver()).expect("chromedriver starts");
        let config = Agent::config_builder().proxy(None).http_status_as_error(false).timeout_global(Some(DEADLINE));
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self { driver, agent: config.build().into(), session, _profile: profile };

        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1280,900";
        let mut flags = Vec::from_iter(flags.split(' ').map(String::from));
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        flags.push(format!("--user-data-dir={}", browser._profile.path().display()));
        // SAFETY: it only reads the process's user.
        flags.extend((unsafe { libc::geteuid() } == 0).then(|| "--no-sandbox".into()));
        let wishes = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let started = browser.send("", json!({"capabilities": {"alwaysMatch": wishes}})).unwrap();
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    pub fn send(&self, command: &str, body: Value) -> Result<Value, Value> {
        let mut response = self.agent.post(format!("{}{command}", self.session)).send(body.to_string()).unwrap();
        let mut reply: Value = serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap();
        if response.status().is_success() { Ok(reply["value"].take()) } else { Err(reply["value"]["message"].take()) }
    }

    pub fn go(&self, url: &str) {
        self.send("/url", json!({"url": url})).unwrap();
    }

    /// A promise that it returns is awaited.
    pub fn run(&self, script: &str, arguments: Value) -> Value {
        self.send("/execute/sync", json!({"script": script, "args": arguments})).unwrap()
    }

    pub fn text(&self) -> String {
        self.run("return document.body.innerText", json!([])).as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn sees(&self, text: &str) {
        wait_until(&format!("the page says {text:?}"), || self.text().contains(text));
    }

    #[track_caller]
    pub fn click(&self, text: &str) {
        self.act("button, a, label, option, [type=checkbox]", text, "click", json!({}));
    }

    #[track_caller]
    pub fn fill(&self, label: &str, text: &str) {
        self.act("input, textarea", label, "value", json!({"text": format!("{SELECT_ALL_AND_DELETE}{text}")}));
    }

    pub fn value_of(&self, label: &str) -> Value {
        let control = self.run(FIND, json!(["input, textarea", label]));
        self.run("return arguments[0].value", json!([control]))
    }

    /// The page may redraw between finding a thing and using it, so both are tried again.
    #[track_caller]
    fn act(&self, selector: &str, text: &str, command: &str, body: Value) {
        wait_until(&format!("{text:?} takes a {command}"), || {
            let found = self.run(FIND, json!([selector, text]));
            found[ELEMENT]
                .as_str()
                .is_some_and(|id| self.send(&format!("/element/{id}/{command}"), body.clone()).is_ok())
        });
    }

    /// Script errors and breaches of the content security policy since the last call.
    pub fn errors(&self) -> Vec<Value> {
        let entries = self.send("/se/log", json!({"type": "browser"})).unwrap();
        entries.as_array().unwrap().iter().filter(|entry| entry["source"] != "network").cloned().collect()
    }
}

fn start_driver() -> Option<(Child, String)> {
    let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut driver = driver.expect("chromedriver is installed: scripts/test sees to it");
    let said = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
    let mut said = said.inspect(|line| println!("{line}"));
    let port = said.find_map(|line| Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned()));
    if port.is_none() {
        driver.wait().unwrap();
    }
    Some((driver, port?))
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let script = json!({"script": "return document.body.innerText", "args": []});
            println!("the page: {:?}", self.send("/execute/sync", script));
        }
        let _ = self.agent.delete(&self.session).call();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
