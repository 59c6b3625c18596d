//! The first download, and each way that it can fail. Every test has an empty cache of its own.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use tempfile::tempdir;

use crate::support::*;

/// A user that finds its `npm` in `<dir>/bin` first, and leaves as soon as it has attached.
fn user_in(dir: &Path) -> Command {
    fs::create_dir_all(dir.join("bin")).unwrap();
    let mut command = User::command(&dir.join("data"));
    command.env_remove("CHFERRY_LIBCHDB").env("CHFERRY_CACHE_DIR", dir.join("cache"));
    command.env("PATH", format!("{}/bin:{}", dir.display(), env::var("PATH").unwrap()));
    command.stdin(Stdio::null()).stderr(Stdio::piped());
    command
}

#[track_caller]
fn assert_refusal(command: &mut Command, phrases: &[&str]) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success());
    for phrase in phrases {
        assert!(stderr.contains(phrase), "no {phrase:?} in: {stderr}");
    }
}

#[test]
fn after_a_killed_download_two_users_at_once_download_once() {
    let dir = tempdir().unwrap();
    let (calls, cache) = (dir.path().join("calls"), dir.path().join("cache"));
    let mut victim = user_in(dir.path());
    let real_path = env::var("PATH").unwrap();
    write_script(&dir.path().join("bin/npm"), &format!("echo >>{calls:?}; PATH={real_path:?} exec npm \"$@\""));

    let mut victim = victim.stderr(Stdio::null()).spawn().unwrap();
    wait_until("the download is under way", || bytes_under(&cache) > 10_000_000);
    victim.kill().unwrap();
    victim.wait().unwrap();

    let users = [(), ()].map(|()| user_in(dir.path()).spawn().unwrap());
    let outputs = std::thread::scope(|scope| {
        users.map(|user| scope.spawn(|| user.wait_with_output().unwrap())).map(|waiter| waiter.join().unwrap())
    });
    assert!(outputs.iter().all(|output| output.status.success()), "{outputs:?}");
    assert_eq!(fs::read_to_string(&calls).unwrap().lines().count(), 2);
    let progress = outputs.map(|output| String::from_utf8(output.stderr).unwrap()).concat();
    for finished in ["Download", "Verify", "Unpack"].map(|phase| format!("{phase} 177817999 177817999")) {
        assert!(progress.contains(&finished), "no {finished:?}");
    }

    let later = user_in(dir.path()).output().unwrap();
    assert!(later.status.success() && later.stderr.is_empty(), "{later:?}");
}

#[test]
fn without_npm_the_error_says_how_to_get_it() {
    let dir = tempdir().unwrap();
    let mut user = user_in(dir.path());
    assert_refusal(user.env("PATH", dir.path()), &["npm is not installed", "apt install npm", "CHFERRY_LIBCHDB"]);
}

#[test]
fn a_mirror_that_is_down_is_named() {
    let dir = tempdir().unwrap();
    let (mirror, port) = listen_on_any_port();
    std::thread::spawn(move || mirror.incoming().for_each(drop));
    let address = format!("http://127.0.0.1:{port}/");
    let mut user = user_in(dir.path());
    user.env("NPM_CONFIG_REGISTRY", &address)
        .env("npm_config_registry", &address)
        .env("npm_config_noproxy", "127.0.0.1");
    assert_refusal(&mut user, &["cannot download", &address, "CHFERRY_LIBCHDB"]);
}

#[test]
fn an_archive_with_another_digest_is_not_kept() {
    let dir = tempdir().unwrap();
    let mut user = user_in(dir.path());
    write_script(&dir.path().join("bin/npm"), r#"for last; do :; done; echo forged >"$last/lib.tgz""#);
    assert_refusal(&mut user, &["SHA-512", "CHFERRY_LIBCHDB"]);
    assert_eq!(bytes_under(&dir.path().join("cache")), 0);
}

#[test]
fn a_library_on_disk_is_used_or_refused_but_never_replaced_by_a_download() {
    let dir = tempdir().unwrap();
    let library = dir.path().join("libchdb.so");
    let user = || {
        let mut user = user_in(dir.path());
        user.current_dir(&dir).env("CHFERRY_LIBCHDB", "libchdb.so");
        user
    };
    assert_refusal(&mut user(), &["libchdb.so, which is not a file"]);
    fs::write(&library, "text").unwrap();
    assert_refusal(&mut user(), &["cannot load", "too short", "CHFERRY_LIBCHDB"]);

    let engine = attach(&dir.path().join("other"));
    let maps = fs::read_to_string(format!("/proc/{}/maps", engine.pid())).unwrap();
    let mapping = maps.lines().find(|line| line.contains("libchdb")).unwrap();
    fs::remove_file(&library).unwrap();
    std::os::unix::fs::symlink(&mapping[mapping.find('/').unwrap()..], &library).unwrap();
    assert!(user().output().unwrap().status.success());
    assert!(!dir.path().join("cache").exists());
}
