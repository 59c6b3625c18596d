//! The shell blocks of the README and of `docs/`, run as they are written, with the real binary.

mod stage;

use std::collections::BTreeMap;
use std::path::Path;

use crate::support::Site;
use stage::Stage;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// How the commands that are run start. Any other must be in [`LEFT_OUT`].
const RUN: [&str; 9] =
    ["chferry ", "/opt/chferry/bin/chferry ", "*/10 ", "api", "curl ", "echo ", "export ", "kcat ", "source-faker "];

/// How the commands that cannot run here start, and why. None of them may call chferry.
const LEFT_OUT: [(&str, &str); 7] = [
    ("cargo ", "it builds"),
    ("scripts/", "it builds, or runs tests"),
    ("docker ", "it needs Docker"),
    ("sudo ", "it needs root, or systemd"),
    ("cat >~/.tofurc", "it changes the user's settings"),
    ("export CHFERRY_TOKEN=", "it is for tofu"),
    ("tofu ", "server::terraform applies that example"),
];

/// Each of these goes on from the one before, with its server and its tables.
const SERVER_PAGES: [&str; 6] = ["server", "apply", "pools", "views", "jobs", "queries"];

#[test]
fn every_command_works_as_it_is_written() {
    let mut pages = BTreeMap::new();
    let root = Path::new(ROOT);
    for path in root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path()).chain([root.join("README.md")])
    {
        if path.extension().is_some_and(|extension| extension == "md") {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            pages.insert(name, std::fs::read_to_string(path).unwrap());
        }
    }
    // It keeps the shared ClickHouse alive between the pages.
    let _site = Site::new();
    let mut ran = follow(&SERVER_PAGES.map(|name| pages.remove_entry(name).unwrap()));
    ran += pages.into_iter().map(|page| follow(&[page])).sum::<usize>();
    assert!(ran >= 60, "only {ran} commands were found");
}

/// Runs the pages' commands on one stage, and counts them.
fn follow(pages: &[(String, String)]) -> usize {
    let (mut stage, mut ran) = (None, 0);
    for (name, page) in pages {
        for (command, output) in commands(page) {
            let is_setting = |word: &&str| word.split_once('=').is_some_and(|(name, _)| name == name.to_uppercase());
            let program = Vec::from_iter(command.split(' ').skip_while(is_setting)).join(" ") + " ";
            if let Some((_, why)) = LEFT_OUT.iter().find(|(start, _)| program.starts_with(start)) {
                println!("{name}: left out, since {why}: {command}");
                assert!(!calls_chferry(&command), "{name}: put the call of chferry on a line of its own: {command}");
                continue;
            }
            assert!(RUN.iter().any(|start| program.starts_with(start)), "{name}: no rule is for: {command}");
            let stage = stage.get_or_insert_with(|| Stage::set_for(pages));
            let printed = stage.run(&command);
            assert!(output.is_empty() || printed == output, "{name}: {command} prints\n{printed}");
            ran += 1;
        }
    }
    ran
}

fn calls_chferry(command: &str) -> bool {
    let words = Vec::from_iter(command.split('#').next().unwrap().split_whitespace());
    let commands =
        ["sync", "discover", "check", "verify", "status", "drop", "query", "local", "serve", "apply", "airbyte"];
    words.windows(2).any(|pair| pair[0].ends_with("chferry") && commands.contains(&pair[1]))
}

/// Each block's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

/// Each command of a page, with its output if a `console` block shows that.
fn commands(page: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (language, block) in blocks(page) {
        if language == "console" {
            let session = block.strip_prefix("$ ").and_then(|session| session.split_once('\n'));
            found.extend(session.map(|(command, output)| (command.into(), output.into())));
        } else if language == "sh" {
            let mut command = String::new();
            for line in block.lines().map(str::trim) {
                command += line.split("  #").next().unwrap().trim_end();
                let is_in_document = command.contains("<<END") && line != "END";
                if command.ends_with(['\\', '|']) || command.matches('\'').count() % 2 == 1 || is_in_document {
                    command.push('\n');
                } else if !command.is_empty() {
                    found.push((std::mem::take(&mut command), String::new()));
                }
            }
            assert_eq!(command, "", "a command does not end");
        } else {
            assert!(!block.starts_with("chferry "), "a block of commands is not marked `sh`: {block}");
        }
    }
    found
}
