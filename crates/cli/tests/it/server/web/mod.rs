//! The web page, in real Chromium.

mod browser;

use serde_json::json;

use self::browser::{Browser, ENTER};
use crate::support::http::{Listener, Reply};
use crate::support::{Serve, Site, numbered, wait_until};

/// If it were ever parsed, the page would have an element with this id.
const MARKUP: &str = "<img id=parsed src=x onerror=alert(1)>";

struct Visit {
    browser: Browser,
    serve: Serve,
    site: Site,
}

#[test]
fn a_person_goes_from_nothing_to_a_chart() {
    let site = Site::new();
    let visit = Visit { browser: Browser::start(), serve: Serve::start(&site), site };
    visit.log_in();
    visit.add_destination();
    visit.sync_faker();
    visit.post_to_pool_and_query();
    visit.add_view_and_delete_rows();
    visit.markup_stays_text();
    assert_eq!(visit.browser.errors(), [] as [serde_json::Value; 0]);
    visit.another_site_can_do_nothing();
    visit.a_query_token_gets_only_the_console();
}

impl Visit {
    fn log_in(&self) {
        let Self { browser, serve, .. } = self;
        browser.go(&serve.url());
        browser.fill("Token", &format!("wrong{ENTER}"));
        browser.sees("This server has no such token.");
        browser.go(&format!("{}/#token={}", serve.url(), serve.token));
        browser.sees("Bring your first data");
        assert_eq!(browser.run("return [location.hash, document.cookie]", json!([])), json!(["#/", ""]));
    }

    fn add_destination(&self) {
        let Self { browser, site, .. } = self;
        browser.click("Destinations");
        browser.click("New destination");
        for (choice, port) in [("Use TLS", "8443"), ("Native", "9440"), ("Use TLS", "9000")] {
            browser.click(choice);
            assert_eq!(browser.value_of("Port"), port);
        }
        let (port, (user, password)) = (site.server.port().to_string(), site.server.credentials());
        browser.fill("Port", &port);
        browser.click("HTTP");
        assert_eq!(browser.value_of("Port"), port);
        browser.fill("Name", "warehouse");
        browser.fill("Host", &format!("http://127.0.0.1{ENTER}"));
        browser.sees("Give a host name or an IP address alone");
        for (label, text) in [("Host", "127.0.0.1"), ("User", user), ("Password", password)] {
            browser.fill(label, text);
        }
        browser.click("Save");
        // The password is left blank here, and the sync below still logs in.
        browser.click("Edit");
        assert_eq!(browser.value_of("Password"), "");
        browser.fill("Database", &format!("{}{ENTER}", site.database));
        browser.sees(&format!("{user}\t{}", site.database));
    }

    fn sync_faker(&self) {
        let Self { browser, serve, site } = self;
        browser.click("Syncs");
        browser.click("New sync");
        browser.click("Airbyte");
        browser.fill("Name of the source", "faker");
        browser.fill("Connector", &format!("airbyte+pypi:airbyte-source-faker==7.2.1{ENTER}"));
        browser.fill("Count", "40");
        browser.fill("Parallelism", &format!("1{ENTER}"));
        browser.sees("3 streams");
        browser.click("3 streams");
        browser.click("users");
        browser.click("Overwrite");
        browser.click("Continue");
        browser.click("warehouse");
        browser.click("Manual");
        browser.click("Create sync");

        browser.click("Run now");
        browser.sees("Succeeded");
        site.check_tables(&["users"]);
        site.check_ids("users", 1..=40);
        browser.click("Pause");
        browser.sees("Resume");
        assert_eq!(serve.get("syncs/faker").is(200)["paused"], true);
        browser.click("Resume");
        site.sql("TRUNCATE users");
        browser.click("Resync");
        browser.click("Start the resync");
        browser.sees("Succeeded\tResync\t40");
        site.check_ids("users", 1..=40);

        site.write("numbers.jsonl", numbered(1..4).join("\n"));
        serve.create("sources", json!({"name": "numbers", "url": "numbers.jsonl"}));
        serve.create("syncs", json!({"name": "numbers", "source": "numbers"}));
        super::syncs::run(serve, "numbers", "run", json!({}));
        site.sql("ALTER TABLE numbers DELETE WHERE id = 2");
        browser.run("location.hash = '#/syncs/numbers'", json!([]));
        browser.sees("numbers → default");
        browser.click("Verify");
        browser.sees("id = 2");
        browser.click("Repair");
        browser.sees("1 row repaired");
        browser.click("Close");
        site.check_ids("numbers", 1..4);
    }

    fn post_to_pool_and_query(&self) {
        let Self { browser, site, .. } = self;
        browser.click("Pools");
        browser.click("New pool");
        browser.fill("Name", "events");
        browser.click("Add a column");
        browser.fill("Column name", "user");
        browser.fill("Path in the event", "it's.id");
        browser.click("INT64");
        browser.click("Create pool");
        browser.sees("curl");
        let line = browser.run("return document.querySelector('.snippet pre').textContent", json!([]));
        for _ in 0..2 {
            let mut shell = std::process::Command::new("sh");
            let posted = shell.args(["-c", line.as_str().unwrap()]).env("no_proxy", "*").output().unwrap();
            assert!(String::from_utf8_lossy(&posted.stdout).contains("\"statusCode\":200"), "{posted:?}");
        }
        site.wait_for("SELECT sum(user) FROM events", &["2"]);
        browser.click("Query");
        browser.sees("2 rows");
        browser.fill(
            "SQL",
            "SELECT 'users' AS what, toInt64(count()) AS n FROM users UNION ALL SELECT 'events', sum(user) FROM events",
        );
        browser.click("Run");
        browser.sees("users\t40");
        browser.sees("events\t2");
        assert_eq!(browser.run("return document.querySelector('.chart [role=img]').ariaLabel", json!([])), "n by what");
    }

    fn add_view_and_delete_rows(&self) {
        let Self { browser, site, .. } = self;
        browser.click("Views");
        browser.click("New view");
        browser.fill("Name", "twice");
        browser.fill("Query", &format!("SELECT user * 2 AS n FROM {}.events", site.database));
        browser.fill("Into", &format!("{}.doubled{ENTER}", site.database));
        browser.sees("Live");
        site.check("SELECT sum(n) FROM doubled", &["4"]);

        browser.click("Jobs");
        browser.click("New job");
        browser.fill("Table", &format!("{}.users", site.database));
        browser.fill("Where", "id > 33");
        browser.click("Continue");
        browser.sees("Delete 7 rows");
        site.check_ids("users", 1..=40);
        browser.click("Delete 7 rows");
        browser.sees("Succeeded");
        site.check_ids("users", 1..=33);
    }

    fn markup_stays_text(&self) {
        let Self { browser, serve, site } = self;
        let shows_as_text = || {
            browser.sees(MARKUP);
            assert_eq!(browser.run("return document.getElementById('parsed')", json!([])), json!(null));
        };
        let file = format!("{MARKUP}.jsonl");
        site.write(&file, format!("{}\n{}\n{MARKUP}\n", json!({"n": 1, MARKUP: MARKUP}), json!({"n": MARKUP})));
        serve.create("sources", json!({"name": MARKUP, "url": site.path(&file)}));
        browser.click("Syncs");
        browser.click("New sync");
        browser.click("Saved source");
        browser.click(MARKUP);
        browser.click("Continue");
        browser.sees("1 stream");
        shows_as_text();
        browser.click("Continue");
        browser.click("Check");
        browser.sees("Everything works.");

        serve.create("syncs", json!({"name": MARKUP, "source": MARKUP, "types": ["n=Nullable(Int64)"]}));
        browser.click("Syncs");
        browser.click(MARKUP);
        browser.click("Run now");
        browser.sees("1 value rescued, 1 record rejected");
        shows_as_text();
        for window in ["Rescued values", "Rejected records", "Log"] {
            browser.click(window);
            if window == "Log" {
                browser.click("Show details, such as SQL");
            }
            let text = || browser.run("return document.querySelector('dialog')?.innerText ?? ''", json!([]));
            wait_until(&format!("{window} has the markup"), || text().as_str().unwrap().contains(MARKUP));
            shows_as_text();
            browser.click("Close");
        }
        browser.click("Query");
        browser.sees("2 rows");
        shows_as_text();

        std::fs::remove_file(site.path(&file)).unwrap();
        browser.click("Syncs");
        browser.click(MARKUP);
        browser.click("Run now");
        browser.sees("Failed");
        browser.click("Syncs");
        browser.sees("1 sync is failing");
        shows_as_text();
    }

    /// The other site is on another port, where even a cookie would be shared.
    fn another_site_can_do_nothing(&self) {
        let Self { browser, serve, .. } = self;
        let parses = "try { document.body.innerHTML = '<b>'; return true } catch { return false }";
        assert_eq!(browser.run(parses, json!([])), false);
        let other = Listener::start(|_| Some(Reply::ok("content-type", "text/html", "<body>another site</body>")));
        browser.go(&format!("http://127.0.0.1:{}/", other.port));
        let attempts = "
            const [url] = arguments, pause = `${url}/api/v1/syncs/faker/pause`;
            await fetch(pause, {method: 'POST', mode: 'no-cors', credentials: 'include'}).catch(() => {});
            const read = await fetch(`${url}/api/v1/syncs`, {credentials: 'include'}).then(() => true, () => false);
            const frame = document.body.appendChild(Object.assign(document.createElement('iframe'), {src: url}));
            await new Promise((loaded) => { frame.onload = loaded });
            return [read, localStorage.length];";
        assert_eq!(browser.run(attempts, json!([serve.url()])), json!([false, 0]));
        assert_eq!(serve.get("syncs/faker").is(200)["paused"], false);
        browser.send("/frame", json!({"id": 0})).unwrap();
        assert_eq!(browser.run("return document.title.includes('chferry')", json!([])), false);

        browser.go(&format!("{}/#token=someone-elses", serve.url()));
        browser.sees("3 syncs");
    }

    fn a_query_token_gets_only_the_console(&self) {
        let browser = &self.browser;
        browser.click("Tokens");
        browser.click("New token");
        browser.fill("Name", &format!("dashboard{ENTER}"));
        browser.sees("Copy it now.");
        let token = browser.run("return document.querySelector('.snippet pre').textContent", json!([]));
        browser.click("Close");
        browser.click("Log out");
        browser.fill("Token", &format!("{}{ENTER}", token.as_str().unwrap()));
        browser.sees(".users");
        assert_eq!(browser.run("return document.querySelector('nav').innerText", json!([])), "SQL");
        self.serve.delete("tokens/dashboard").is(204);
        browser.click("Run");
        browser.sees("Log in");
    }
}
