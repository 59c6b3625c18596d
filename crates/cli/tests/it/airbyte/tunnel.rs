//! The SSH tunnel: the system's `ssh`, to a server that the test starts on loopback.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use super::*;
use crate::support::{Relay, signal, wait_until};
use crate::transports::{Over, feed_with_certificates, front};

struct Bastion {
    server: Child,
    port: u16,
}

impl Bastion {
    fn start(site: &Site, open_ports: &[u16]) -> Self {
        let mut uv = Command::new("uv");
        uv.args("run --quiet --no-project --with asyncssh==2.* python -c".split(' ')).arg(include_str!("bastion.py"));
        uv.args(open_ports.iter().map(u16::to_string)).current_dir(site.path(""));
        let mut server = uv.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(server.stdout.take().unwrap()).lines().next().expect("the bastion starts");
        Self { server, port: port.unwrap().parse().unwrap() }
    }

    fn settings(&self, method: &str, secret: &str, value: &str) -> Value {
        json!({"tunnel_method": method, "tunnel_host": "127.0.0.1", "tunnel_port": self.port, "tunnel_user": "ferry", secret: value})
    }
}

impl Drop for Bastion {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.server.wait();
    }
}

/// The ids of the `ssh` processes that work in the test's folder.
fn tunnels(platform: &Platform) -> Vec<u32> {
    let is_ours = |process: &std::fs::DirEntry| {
        process.path().join("cwd").read_link().is_ok_and(|folder| folder.starts_with(platform.path("data/tunnels")))
    };
    let processes = std::fs::read_dir("/proc").unwrap().flatten().filter(is_ours);
    processes.filter_map(|process| process.file_name().to_str()?.parse().ok()).collect()
}

#[test]
fn rows_go_through_a_tunnel_that_is_reopened_and_dies_with_us() {
    let feed = feed_with_certificates(Site::new());
    let (native, tls) =
        (Relay::start(format!("127.0.0.1:{}", feed.server.native_port()), None), front(&feed, Over::Http, false));
    let bastion = Bastion::start(&feed, &[native.port, tls.port]);
    let read = |name: &str| std::fs::read_to_string(feed.path(name)).unwrap();
    let by_key = |key: &str, host_key: &str| {
        let mut settings = bastion.settings("SSH_KEY_AUTH", "ssh_key", &read(key));
        settings["tunnel_host_key"] = read(host_key).into();
        settings
    };
    let platform = Platform::new().with("flush_seconds", 0.1).with("protocol", "clickhouse").with("port", native.port);
    let platform = platform.with("tunnel_method", by_key("user", "host.pub"));
    let streams = [stream("t", "append", "id:integer")];
    let mut running = platform.call_write(&streams).short_lease().piped().start();
    let mut input = running.input();
    for id in 1..=2 {
        input.write_all(lines(&[row("t", id), state("t", id)]).as_bytes()).unwrap();
        running.wait_until_it_prints(&format!(r#""id":{id},"#));
        if id == 1 {
            signal(tunnels(&platform)[0], libc::SIGTERM);
        }
    }
    running.end_with(libc::SIGKILL).never_says("PRIVATE KEY");
    let has_key = || std::fs::read_dir(platform.path("data/tunnels/runs")).unwrap().count() > 0;
    wait_until("the tunnel and its key are gone", || tunnels(&platform).is_empty() && !has_key());

    // With a password, and with TLS from end to end.
    let platform = platform.with("protocol", "https").with("port", tls.port);
    let platform =
        platform.with("tunnel_method", bastion.settings("SSH_PASSWORD_AUTH", "tunnel_user_password", "it's $ecret"));
    let call = platform.call_write(&streams).env("SSL_CERT_FILE", feed.path("ca.pem"));
    call.input(lines(&[row("t", 3)])).exits(0).never_says("$ecret");
    platform.check_ids("t", 1..=3);
    assert!(platform.path("data/tunnels/known_hosts").exists());

    let mut platform = platform;
    for (settings, words) in [
        (bastion.settings("SSH_PASSWORD_AUTH", "tunnel_user_password", "other"), "Permission denied"),
        (by_key("stranger", "host.pub"), "Permission denied"),
        (by_key("user", "stranger.pub"), "Host key verification failed"),
    ] {
        platform = platform.with("tunnel_method", settings);
        let problem = platform.problem().unwrap();
        assert!(problem.contains("cannot open an SSH tunnel") && problem.contains(words), "{problem}");
    }
}
